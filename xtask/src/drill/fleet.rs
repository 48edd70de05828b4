//! The server that converts the drill's kind.

use anyhow::{Result, ensure};
use conversion_testbed::{Cluster, Object, eventually};
use serde_json::{Value, json};

use super::kind::{self, VERSIONS, Version};

pub const SERVER: &str = "default";
pub const REPLICAS: usize = 2;

/// Under a running operator, waits until the kind converts. Returns the server and the CRD.
pub async fn install(cluster: &Cluster, config: &Value, storage: Version) -> Result<(Object, Object)> {
    let spec = json!({"default": true, "replicas": REPLICAS, "extraArgs": ["--cert-reload-interval=1s"]});
    let server = json!({"apiVersion": "terasky.com/v1alpha1", "kind": "ConversionWebhookServer", "metadata": {"name": SERVER}, "spec": spec});
    let (server, crd) = (cluster.apply(&server).await?, cluster.apply(&kind::crd(storage)).await?);
    cluster.apply(config).await?.wait_for_condition("Ready", "True").await?;
    wait_until_converting(cluster, storage).await?;
    Ok((server, crd))
}

pub async fn wait_until_converting(cluster: &Cluster, storage: Version) -> Result<()> {
    wait_for_fleet(cluster, REPLICAS).await?;
    // The apiserver takes up new wiring a moment after it is written.
    let version = (storage + VERSIONS.len() - 1) % VERSIONS.len();
    let spec = &[json!({"size": "1"}), json!({"capacity": "1"}), json!({"resources": {"capacity": "1"}})][version];
    let metadata = json!({"name": "probe", "namespace": "default"});
    let probe = json!({"apiVersion": kind::api_version(version), "kind": "Parcel", "metadata": metadata, "spec": spec});
    for apiserver in cluster.apiservers() {
        eventually("the apiserver to convert", async || {
            let stored = Object::of(apiserver.client.clone(), &probe)?.apply(&probe).await?;
            ensure!(stored["spec"] == probe["spec"], "it came back as {stored}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

pub async fn wait_for_fleet(cluster: &Cluster, count: usize) -> Result<()> {
    for replica in cluster.replicas(SERVER, count).await? {
        cluster.wait_until_routed(&replica, true).await?;
    }
    Ok(())
}

pub fn wired_path(crd: &Value) -> &Value {
    &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"]
}
