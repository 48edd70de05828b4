//! Gives the node bed a machine of its own: network, mount, PID, UTS, IPC and cgroup namespaces, and child cgroups.
//!
//! When the first process of a PID namespace ends, the kernel kills the others, and the mounts, interfaces and
//! iptables rules go with them. That process dies with the caller, so only the cgroups need removing.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result, ensure};

use super::{NODE_IP, POD_GATEWAY, SERVICE_RANGE};
use crate::{janitor::Janitor, product::cache_dir, workspace_root};

const HIERARCHIES: &str = "/sys/fs/cgroup";
/// The node mounts its own over these.
const HIDDEN: [&str; 3] = ["/run", "/var/lib", "/var/log"];
/// Set inside, so that the bed can refuse to start anywhere else.
const MARKER: &str = "CONVERSION_NODE_BED";
/// A cgroup namespace is rooted where its maker is, so this moves first.
const ENTER: &str = r#"set -e
while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done
exec unshare --net --mount --pid --uts --ipc --cgroup --mount-proc --kill-child "$@""#;
/// A cgroup is busy until its last process has died.
const REMOVE_CGROUPS: &str = r#"for cgroup; do
  for _ in $(seq 600); do
    [ -d "$cgroup" ] || break
    find "$cgroup" -depth -type d -delete || sleep 0.1
  done
done"#;

pub(super) fn is_isolated() -> bool {
    env::var_os(MARKER).is_some()
}

pub(super) fn check_machine() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "the node bed needs root");
    ensure!(Path::new(HIERARCHIES).join("memory").is_dir(), "the node bed needs cgroup v1, or the hybrid layout");
    for needed in [workspace_root().to_owned(), cache_dir()] {
        let hidden = HIDDEN.iter().any(|directory| needed.starts_with(directory));
        ensure!(!hidden, "the node cannot see {}: it has its own {}", needed.display(), HIDDEN.join(", "));
    }
    Ok(())
}

/// Runs a command line in isolation. All that it started has ended when this returns.
pub(super) fn run(command_line: &[OsString]) -> Result<ExitStatus> {
    let cgroups = Cgroups::create()?;
    Command::new("setpriv")
        .args(["--pdeathsig=KILL", "sh", "-c", ENTER, "node-bed"])
        .args(&cgroups.directories)
        .args(["--", "bash", "-c", include_str!("isolate.sh"), "node-bed"])
        .args(command_line)
        .envs([(MARKER, "1"), ("NODE_IP", NODE_IP), ("POD_GATEWAY", POD_GATEWAY), ("SERVICE_RANGE", SERVICE_RANGE)])
        .status()
        .context("cannot run setpriv, of util-linux")
}

/// A child of this process's cgroup in each version 1 hierarchy, so that the caller's limits hold for the pods.
struct Cgroups {
    directories: Vec<PathBuf>,
    _janitor: Janitor,
}

impl Cgroups {
    fn create() -> Result<Self> {
        let name = format!("conversion-node-bed-{:08x}", fastrand::u32(..));
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let directories: Vec<PathBuf> = memberships
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
            .filter(|(controllers, _)| !controllers.is_empty())
            .map(|(controllers, path)| format!("{HIERARCHIES}/{}{path}", controllers.trim_start_matches("name=")))
            .map(|parent| Path::new(&parent).join(&name))
            .collect();
        let janitor = Janitor::start(REMOVE_CGROUPS, &directories)?;
        for directory in &directories {
            fs::create_dir(directory).with_context(|| format!("cannot create {}", directory.display()))?;
            // A new cpuset has no processor and no memory.
            for setting in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|name| directory.join(name).exists()) {
                fs::write(directory.join(setting), fs::read(directory.with_file_name(setting))?)?;
            }
        }
        Ok(Self { directories, _janitor: janitor })
    }
}
