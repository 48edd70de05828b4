//! The cluster under test, reached as its administrator would: through a kubeconfig, kubectl and helm.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Object, Package, Programs, eventually};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

/// Longer than any `--timeout` that the suite passes.
const COMMAND_DEADLINE: Duration = Duration::from_mins(10);

pub struct Cluster {
    /// Retries nothing, so that traffic sees every failure.
    pub strict_client: Client,
    pub client: Client,
    kubeconfig: PathBuf,
    programs: Programs,
    caches: TempDir,
}

impl Cluster {
    pub async fn connect(kubeconfig: PathBuf) -> Result<Self> {
        let file = Kubeconfig::read_from(&kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let client = Client::try_from(config.clone())?;
        config.default_retry = false;
        let (programs, caches) = (Programs::find_or_install(&[Package::NODE, Package::HELM])?, tempfile::tempdir()?);
        Ok(Self { strict_client: Client::try_from(config)?, client, kubeconfig, programs, caches })
    }

    pub fn object(&self, api_version: &str, kind: &str, name: &str) -> Object {
        Object::new(self.client.clone(), api_version, kind, name)
    }

    pub fn crd(&self, name: &str) -> Object {
        self.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
    }

    /// Tries until the apiserver takes it: a kind or an admission endpoint may be a moment old.
    pub async fn apply(&self, manifest: &Value) -> Result<Object> {
        let object = Object::of(self.client.clone(), manifest)?;
        eventually(&format!("{} to be applied", object.path()), async || object.apply(manifest).await).await?;
        Ok(object)
    }

    /// Deletes it once admission agrees, and waits until it is gone.
    pub async fn remove(&self, object: &Object) -> Result<()> {
        let delete = async || if object.find().await?.is_some() { object.delete().await } else { Ok(()) };
        eventually(&format!("{} to be deleted", object.path()), delete).await?;
        object.wait_until_gone().await
    }

    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let request = kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let mut list: Value =
            self.client.request(request.list(&kube::api::ListParams::default().labels(selector))?).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.succeed(&self.programs.program("kubectl")?, args).await
    }

    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        self.succeed(&self.programs.program("helm")?, args).await
    }

    /// Runs a line of shell that calls helm, as a user would after copying it from a message.
    pub async fn helm_line(&self, line: &str) -> Result<String> {
        let (script, helm) = (format!(r#"PATH="${{0%/*}}:$PATH"; {line}"#), self.programs.program("helm")?);
        self.succeed(Path::new("sh"), &["-c", &script, &helm.to_string_lossy()]).await
    }

    /// The program's standard output. If it fails, the error holds all that it printed.
    pub async fn succeed(&self, program: &Path, args: &[&str]) -> Result<String> {
        let mut command = Command::new(program);
        command.args(args).env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.caches.path());
        let what = format!("`{} {}`", program.file_name().unwrap_or_default().display(), args.join(" "));
        let running = timeout(COMMAND_DEADLINE, command.stdin(Stdio::null()).kill_on_drop(true).output());
        let Output { status, stdout, stderr } = running.await.with_context(|| format!("{what} did not end"))??;
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        ensure!(status.success(), "{what} failed ({status}):\n{stdout}{stderr}");
        Ok(stdout.into_owned())
    }

    /// The pods, events and logs of these namespaces, to explain a failure.
    pub async fn describe(&self, namespaces: &[&str]) -> String {
        let mut report = String::new();
        for namespace in namespaces {
            for args in [
                ["get", "pods,jobs", "--output=wide"].as_slice(),
                &["events"],
                &["logs", "--selector=!no-such-label", "--prefix", "--tail=30", "--ignore-errors"],
            ] {
                let text = self.kubectl(&[&["--namespace", namespace], args].concat()).await;
                let text = text.unwrap_or_else(|error| format!("{error:#}"));
                writeln!(report, "--- {namespace}: {}\n{text}", args.join(" ")).ok();
            }
        }
        report
    }
}
