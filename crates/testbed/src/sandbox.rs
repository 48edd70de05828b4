//! What one cluster takes from the machine: a loopback address, a directory and a process group.

use std::{
    fs::{self, File, Permissions},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicU16, Ordering},
};

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::{Process, janitor::Janitor, product::cache_dir};

/// Every process joins the janitor's group, so this ends them all.
const CLEAN_UP: &str = r#"rm -rf -- "$1"; kill -s KILL 0"#;
/// Below the range from which Linux gives ports to outgoing connections.
const FIRST_PORT: u16 = 20_000;

pub(crate) struct Sandbox {
    /// Private to this cluster, so that clusters side by side never race for a port.
    pub ip: Ipv4Addr,
    /// Under the system's temporary directory, because a socket's path must be short.
    pub dir: PathBuf,
    /// Outlives the cluster, until the next one of the same name.
    pub logs: PathBuf,
    next_port: AtomicU16,
    janitor: Janitor,
}

impl Sandbox {
    pub fn new(name: &str) -> Result<Self> {
        let logs = cache_dir().join("logs").join(name);
        if logs.exists() {
            fs::remove_dir_all(&logs)?;
        }
        fs::create_dir_all(&logs)?;
        // It holds an administrator's key.
        let private = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("conversion-testbed-").permissions(private).tempdir()?.keep();
        let janitor = Janitor::start(CLEAN_UP, &[&dir])?;
        Ok(Self {
            ip: Ipv4Addr::new(127, fastrand::u8(128..255), fastrand::u8(..), fastrand::u8(1..255)),
            dir,
            logs,
            next_port: AtomicU16::new(FIRST_PORT),
            janitor,
        })
    }

    /// An address that nothing listens on, and that this sandbox will not hand out again.
    pub fn free_address(&self) -> Result<SocketAddr> {
        let candidates =
            std::iter::repeat_with(|| SocketAddr::from((self.ip, self.next_port.fetch_add(1, Ordering::Relaxed))));
        let free = candidates.take(100).find(|address| TcpListener::bind(address).is_ok());
        free.with_context(|| {
            format!("cannot listen on {}; the test bed needs Linux, where all of 127/8 is loopback", self.ip)
        })
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A command with an empty environment, so that the caller's `KUBECONFIG` or proxy cannot lead it elsewhere.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.dir).stdin(Stdio::null());
        command.process_group(self.process_group()).kill_on_drop(true);
        command
    }

    /// Starts a [`Self::command`], appending its output to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let path = self.logs.join(format!("{name}.log"));
        let log = File::options().create(true).append(true).open(&path)?;
        let child =
            command.stdout(log.try_clone()?).stderr(log).spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Process::new(child, path))
    }

    pub fn process_group(&self) -> i32 {
        self.janitor.process_group
    }

    /// Kills every process and removes the directory.
    pub fn close(&self) {
        self.janitor.clean_up();
    }
}
