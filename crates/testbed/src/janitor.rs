//! Cleaning up however this process ends, SIGKILL included, where no destructor would run.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use anyhow::{Context, Result};

/// A shell that runs a script when its input closes: on drop, or when the kernel closes the pipe.
pub(crate) struct Janitor {
    /// It leads a group of its own, which Ctrl-C does not reach.
    pub process_group: i32,
    shell: Mutex<Child>,
}

impl Janitor {
    pub fn start(script: &str, args: &[impl AsRef<OsStr>]) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "testbed-janitor"])
            .args(args)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start sh")?;
        Ok(Self { process_group: shell.id().try_into()?, shell: Mutex::new(shell) })
    }

    /// Runs the script to its end, unless it has run already.
    pub fn clean_up(&self) {
        if let Ok(mut shell) = self.shell.lock() {
            // Waiting closes the pipe first.
            shell.wait().ok();
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.clean_up();
    }
}
