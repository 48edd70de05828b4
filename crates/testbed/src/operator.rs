//! The operator as a local process, with no more rights than its ServiceAccount has.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{Cluster, Object, Process, Product, eventually, http};

pub const OPERATOR_NAMESPACE: &str = "conversion-system";
pub const ADMISSION_SERVICE: &str = "conversion-operator-webhook-service";
/// Of its account and its registrations, and the prefix of the chart's other names.
pub(crate) const OPERATOR_NAME: &str = "conversion-operator";

/// A running operator. Dropping it kills it.
pub struct Operator {
    pub process: Process,
    /// Where admission is served, if it is on.
    pub admission: SocketAddr,
    metrics: SocketAddr,
}

impl Operator {
    /// The user that the operator is in [`Cluster::api_calls`].
    pub const USER: &str = "system:serviceaccount:conversion-system:conversion-operator";

    /// Starts an operator with admission off, and waits until it is ready. `args` come last, so they win.
    pub async fn start(cluster: &Cluster, args: &[&str]) -> Result<Self> {
        Self::launch(cluster, &cluster.product, "false", args).await
    }

    /// [`Self::start`] with admission on. It registers once [`Cluster::lead_admission_to`] has been called.
    pub async fn start_admitting(cluster: &Cluster, args: &[&str]) -> Result<Self> {
        Self::start_release(cluster, &cluster.product, args).await
    }

    /// [`Self::start_admitting`] with any release's binary.
    pub async fn start_release(cluster: &Cluster, release: &Product, args: &[&str]) -> Result<Self> {
        Self::launch(cluster, release, "true", args).await
    }

    async fn launch(cluster: &Cluster, release: &Product, enable_webhooks: &str, args: &[&str]) -> Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(1);
        let (admission, probes, metrics) = (cluster.free_address()?, cluster.free_address()?, cluster.free_address()?);
        let kubeconfig = cluster.kubeconfig_for(OPERATOR_NAMESPACE, OPERATOR_NAME).await?;
        let name = format!("operator-{}", STARTED.fetch_add(1, Ordering::Relaxed));
        let mut process = cluster.spawn(&name, &release.operator, |command| {
            command
                .envs([("POD_NAMESPACE", OPERATOR_NAMESPACE), ("ENABLE_WEBHOOKS", enable_webhooks)])
                .env("KUBECONFIG", kubeconfig)
                .arg(format!("--health-probe-bind-address={probes}"))
                .arg(format!("--metrics-bind-address={metrics}"))
                .arg(format!("--admission-bind-address={admission}"))
                .arg("--default-webhook-server-image=example.test/webhook-server:test")
                .arg(format!("--webhook-server-cluster-role={OPERATOR_NAME}-webhook-server-role"))
                .arg(format!("--admission-service={ADMISSION_SERVICE}"))
                .args(args);
        })?;
        process.wait_until("the operator", async || http::get(probes, "/readyz").await?.ok()).await?;
        Ok(Self { process, admission, metrics })
    }

    pub async fn metrics(&self) -> Result<String> {
        http::get(self.metrics, "/metrics").await?.ok()
    }
}

impl Cluster {
    /// Makes these operators the endpoints of the admission Service, and waits until the apiserver calls them.
    pub async fn lead_admission_to(&self, operators: &[&Operator]) -> Result<()> {
        self.route_service(
            OPERATOR_NAMESPACE,
            ADMISSION_SERVICE,
            operators.iter().map(|operator| operator.admission).collect(),
        );
        let labels = json!({"kubernetes.io/service-name": ADMISSION_SERVICE});
        let metadata = json!({"name": ADMISSION_SERVICE, "namespace": OPERATOR_NAMESPACE, "labels": labels});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 443}]}}),
        )
        .await?;
        self.apply(&json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": metadata,
            "addressType": "IPv4",
            // Only there to be seen: nothing dials it.
            "endpoints": [{"addresses": ["198.19.0.1"], "conditions": {"ready": true}}],
        }))
        .await?;

        let spec =
            json!({"targetCRD": {"name": "probes.example.test"}, "hubVersion": "v2", "spokes": [{"version": "v1"}]});
        let probe = json!({"apiVersion": "terasky.com/v1alpha1", "kind": "CRDConversionConfig", "metadata": {"name": "probe"}, "spec": spec});
        eventually("admission", async || {
            let outcome = Object::of(self.client(), &probe)?.dry_run(&probe).await;
            let (is_validated, is_mutated) = match &outcome {
                Ok((object, warnings)) => (!warnings.is_empty(), object["metadata"]["labels"].is_object()),
                Err(error) => (format!("{error:#}").contains("denied the request"), true),
            };
            ensure!(is_validated && is_mutated, "a dry run gave {outcome:?}");
            Ok(())
        })
        .await
    }

    /// The operator's ValidatingWebhookConfiguration and MutatingWebhookConfiguration.
    pub fn admission_registrations(&self) -> [Object; 2] {
        ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"]
            .map(|kind| self.object("admissionregistration.k8s.io/v1", kind, OPERATOR_NAME))
    }
}
