//! The operator, the webhook server and convctl: built from this checkout, or taken from a directory.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Variables that cargo sets for the program it runs. Build scripts watch them, so a nested cargo that inherited
/// them would rebuild the dependencies.
const CARGO_RUN_VARIABLES: [&str; 3] = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lives in crates/testbed")
}

/// Where the test bed keeps what outlives a run: installed binaries and logs.
pub(crate) fn cache_dir() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .map_or(workspace_root().join("target"), |dir| workspace_root().join(dir))
        .join("testbed")
}

/// Cargo, for a program that cargo runs.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        if CARGO_RUN_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// The binaries under test.
#[derive(Clone, Debug)]
pub struct Product {
    pub operator: PathBuf,
    pub webhook_server: PathBuf,
    pub convctl: PathBuf,
}

impl Product {
    /// Binaries that are built already. One that is missing is noticed only when it is needed.
    pub fn in_directory(directory: &Path) -> Result<Self> {
        // They are run from other working directories.
        let directory = directory.canonicalize().with_context(|| format!("cannot find {}", directory.display()))?;
        Self::locate(|name| Ok(directory.join(name)))
    }

    /// Brings the binaries up to date, in the profile of the running program.
    ///
    /// Cargo picks the dependencies' features by what it is asked to build. A test passes its own target in
    /// `also_build`, so that the features are those that it was compiled with and nothing is compiled twice.
    pub fn build(also_build: &[&str]) -> Result<Self> {
        let mut cargo = cargo();
        cargo
            .current_dir(workspace_root())
            .args(["build", "--workspace", "--bin=conversion-operator", "--bin=webhook-server", "--bin=convctl"])
            .arg("--message-format=json-render-diagnostics")
            .args(also_build)
            .args((!cfg!(debug_assertions)).then_some("--release"))
            .stderr(Stdio::inherit());
        let output = cargo.output().context("cannot run cargo")?;
        ensure!(output.status.success(), "cannot build the binaries");

        let messages =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<Vec<Value>, _>>()?;
        Self::locate(|name| {
            let mut of_target = messages.iter().filter(|message| message["target"]["name"] == name);
            let path = of_target.find_map(|message| message["executable"].as_str());
            path.map(PathBuf::from).with_context(|| format!("cargo built no {name}"))
        })
    }

    fn locate(binary: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        Ok(Self {
            operator: binary("conversion-operator")?,
            webhook_server: binary("webhook-server")?,
            convctl: binary("convctl")?,
        })
    }
}
