//! A user's terminal: `convctl` and `kubectl` on the path, one kubeconfig, and an editor that changes nothing.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::{process::Command, time::timeout};

use crate::Bed;

const DEADLINE: Duration = Duration::from_mins(4);

#[derive(Clone)]
pub struct Shell {
    /// Its home, and its working directory.
    directory: PathBuf,
    kubeconfig: PathBuf,
    process_group: i32,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// An administrator's, in a directory of this name.
    pub fn new(bed: &Bed, name: &str) -> Result<Self> {
        let directory = bed.scratch_dir().join(format!("shell-{name}"));
        fs::create_dir_all(directory.join("bin"))?;
        symlink(&bed.product().convctl, directory.join("bin/convctl"))?;
        symlink(bed.kubectl()?, directory.join("bin/kubectl"))?;
        Ok(Self { directory, kubeconfig: bed.kubeconfig().to_owned(), process_group: bed.process_group() })
    }

    #[must_use]
    pub fn with_kubeconfig(&self, kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), ..self.clone() }
    }

    pub fn write(&self, file: &str, content: &Value) -> Result<PathBuf> {
        let path = self.directory.join(file);
        fs::create_dir_all(path.parent().unwrap_or(&self.directory))?;
        fs::write(&path, content.to_string())?;
        Ok(path)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.directory.join(file)).with_context(|| format!("cannot read {file}"))
    }

    pub async fn run(&self, command: &str) -> Result<Ran> {
        let ended = Command::new("/bin/sh")
            .args(["-c", command])
            .env_clear()
            .envs([("HOME", &self.directory), ("KUBECONFIG", &self.kubeconfig)])
            .env("PATH", format!("{}/bin:/usr/bin:/bin", self.directory.display()))
            .env("EDITOR", "true")
            .current_dir(&self.directory)
            .process_group(self.process_group)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = timeout(DEADLINE, ended).await.with_context(|| format!("`{command}` did not end"))??;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Ran { command: command.to_owned(), code: output.status.code(), stdout, stderr })
    }

    /// Runs a `convctl` command with `-o json`, which must exit with this code.
    pub async fn json(&self, command: &str, code: i32) -> Result<Value> {
        self.run(&format!("convctl {command} -o json")).await?.exits(code)?.json()
    }
}

impl Ran {
    pub fn exits(&self, code: i32) -> Result<&Self> {
        ensure!(self.code == Some(code), "expected the exit code {code} of {self:#?}");
        Ok(self)
    }

    /// On standard output or standard error.
    pub fn says(&self, text: &str) -> Result<&Self> {
        ensure!(self.stdout.contains(text) || self.stderr.contains(text), "expected `{text}` from {self:#?}");
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("expected JSON from {self:#?}"))
    }
}
