//! The Helm chart, rendered by Helm itself.

use std::{io::Write, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::{Cluster, OPERATOR_NAMESPACE, Package, Product, Programs, documents, output_of, workspace_root};

const RELEASE: &str = "conversion";

pub fn directory() -> PathBuf {
    workspace_root().join("charts/declarative-conversion-operator")
}

/// Runs Helm without the caller's kubeconfig and settings, and returns what it prints.
pub fn helm(configure: impl FnOnce(&mut Command)) -> Result<String> {
    let home = tempfile::tempdir()?;
    let mut helm = Command::new(Programs::find_or_install(&[Package::HELM])?.program("helm")?);
    configure(helm.env_clear().env("HOME", home.path()));
    output_of(&mut helm)
}

/// What the chart makes of these values in the operator's namespace, CRDs and hooks included.
pub fn render(values: &Value) -> Result<Vec<Value>> {
    template(values, &["--kube-version=1.34.0"])
}

fn template(values: &Value, flags: &[&str]) -> Result<Vec<Value>> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{values}")?;
    let yaml = helm(|helm| {
        helm.args(["template", RELEASE]).arg(directory()).arg("--include-crds").args(flags);
        helm.args(["--namespace", OPERATOR_NAMESPACE, "--values"]).arg(file.path());
    })?;
    Ok(documents(&yaml)?.into_iter().filter(Value::is_object).collect())
}

pub fn is_hook(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

/// Whether it is an account, a role or a binding.
pub fn is_rbac(manifest: &Value) -> bool {
    manifest["kind"] == "ServiceAccount" || manifest["apiVersion"] == "rbac.authorization.k8s.io/v1"
}

/// The arguments of a workload's container.
pub fn args(workload: &Value) -> Vec<&str> {
    let args = workload["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
    args.into_iter().flatten().filter_map(Value::as_str).collect()
}

impl Cluster {
    /// [`render`] as `helm upgrade` does it, where the chart can look at this cluster.
    pub async fn render_upgrade(&self, values: Value) -> Result<Vec<Value>> {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig().display());
        // Helm 3 does not ask the cluster for its kinds here, and Helm 4 ignores this.
        let kinds = "--api-versions=terasky.com/v1alpha1/ConversionWebhookServer";
        spawn_blocking(move || {
            template(&values, &["--is-upgrade", "--dry-run=server", "--disable-openapi-validation", &kubeconfig, kinds])
        })
        .await?
    }

    /// Runs the hook for a Helm event as a local process, with its Job's arguments and its own rights. It returns the
    /// log, as an error if the hook fails.
    pub async fn run_hook(&self, event: &str) -> Result<String> {
        self.run_hook_of(&self.product, event).await
    }

    /// [`Self::run_hook`] with any release's binary.
    pub async fn run_hook_of(&self, release: &Product, event: &str) -> Result<String> {
        let mut manifests = spawn_blocking(|| render(&Self::chart_values())).await??;
        manifests.retain(|manifest| {
            let events = manifest["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default();
            events.split(',').any(|candidate| candidate == event)
        });
        for rights in manifests.iter().filter(|manifest| is_rbac(manifest)) {
            self.apply(rights).await?;
        }
        let job = manifests.iter().find(|manifest| manifest["kind"] == "Job").context("the event has no Job")?;
        let account = job["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or_default();
        let kubeconfig = self.kubeconfig_for(OPERATOR_NAMESPACE, account).await?;
        let name = format!("{event}-{:08x}", fastrand::u32(..));
        let mut process = self.spawn(&name, &release.operator, |command| {
            command.env("KUBECONFIG", kubeconfig).args(args(job));
        })?;
        ensure!(process.exited().await?.success(), "{}", process.log());
        Ok(process.log())
    }
}
