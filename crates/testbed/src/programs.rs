//! Finds the programs that the beds run, and installs Kubernetes and Helm from conda-forge if they are missing.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{output_of, product::cache_dir};

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Programs that are used together, and where to get them.
pub struct Package {
    /// Under `target/testbed`.
    directory: &'static str,
    programs: &'static [&'static str],
    conda_specs: &'static [&'static str],
}

impl Package {
    pub const CONTROL_PLANE: Self = Self {
        directory: "kubernetes-1.34",
        programs: &["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"],
        conda_specs: &["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
    };
    /// A whole cluster, with a node.
    pub const NODE: Self = Self {
        directory: "kubernetes-node-1.34",
        programs: &[
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kube-proxy",
            "kubelet",
            "kubectl",
        ],
        conda_specs: &["kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34", "etcd"],
    };
    pub const SYFT: Self = Self { directory: "syft", programs: &["syft"], conda_specs: &["syft"] };
    pub const HELM: Self = Self { directory: "helm-4", programs: &["helm"], conda_specs: &["kubernetes-helm=4"] };
}

/// The directories that hold the programs, in order of preference.
pub struct Programs(Vec<PathBuf>);

impl Programs {
    /// Looks in `KUBEBUILDER_ASSETS` and `PATH`. If one program of a package is missing there, all of them come from
    /// `target/testbed`. It blocks while it installs.
    pub fn find_or_install(packages: &[Package]) -> Result<Self> {
        let mut found = Self(["KUBEBUILDER_ASSETS", "PATH"].into_iter().flat_map(directories_in).collect());
        for package in packages {
            if package.programs.iter().any(|name| found.program(name).is_err()) {
                let prefix = cache_dir().join(package.directory);
                found.install_once(package, &prefix)?;
                found.0.insert(0, prefix.join("bin"));
            }
        }
        Ok(found)
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        self.0
            .iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
            .with_context(|| format!("cannot find {name}"))
    }

    fn install_once(&self, package: &Package, prefix: &Path) -> Result<()> {
        fs::create_dir_all(cache_dir())?;
        let lock = File::create(cache_dir().join("install.lock"))?;
        lock.lock()?;
        let complete = prefix.join("complete");
        if complete.exists() {
            return Ok(());
        }
        let installer = INSTALLERS.iter().find_map(|name| self.program(name).ok()).with_context(|| {
            format!(
                "the test bed needs {}: put them on PATH or in KUBEBUILDER_ASSETS, or put one of {} on PATH to have them installed",
                package.programs.join(", "),
                INSTALLERS.join(", "),
            )
        })?;
        if prefix.exists() {
            fs::remove_dir_all(prefix)?;
        }
        eprintln!("Installing {} from conda-forge into {}", package.conda_specs.join(", "), prefix.display());
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        output_of(Command::new(installer).args(create).arg(prefix).args(package.conda_specs))?;
        Ok(fs::write(complete, "")?)
    }
}

fn directories_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}
