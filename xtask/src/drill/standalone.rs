//! The drill's kind as a vendor ships it: the rules in the CRD, and a server of its own.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use conversion_testbed::{Cluster, OPERATOR_NAMESPACE, Object, documents, output_of};
use serde_json::{Value, json};

use super::{
    fleet::{SERVER, wait_until_converting},
    kind::{self, Version},
};

/// What `convctl package` prints.
fn package(cluster: &Cluster, config: &Value, storage: Version, part: &str) -> Result<Vec<Value>> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("crd.json"), kind::crd(storage).to_string())?;
    fs::write(directory.path().join("config.json"), config.to_string())?;
    let mut convctl = Command::new(&cluster.product().convctl);
    convctl.current_dir(&directory).args(["package", "--crd=crd.json", "--config=config.json", "--standalone"]);
    convctl.args(["--name", SERVER, "--namespace", OPERATOR_NAMESPACE, "--image=webhook-server", "--only", part]);
    documents(&output_of(&mut convctl)?)
}

pub async fn apply_crd(cluster: &Cluster, config: &Value, storage: Version) -> Result<Object> {
    cluster.apply(package(cluster, config, storage, "crds")?.first().context("convctl printed no CRD")?).await
}

/// Waits until the kind converts. Returns the Deployment and the CRD.
pub async fn install(cluster: &Cluster, config: &Value, storage: Version) -> Result<(Object, Object)> {
    let crd = apply_crd(cluster, config, storage).await?;
    for object in package(cluster, config, storage, "server")? {
        cluster.apply(&object).await?;
    }
    wait_until_converting(cluster, storage).await?;
    Ok((cluster.object("apps/v1", "Deployment", &format!("{OPERATOR_NAMESPACE}/{SERVER}")), crd))
}

pub fn secret(cluster: &Cluster) -> Object {
    cluster.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/{SERVER}"))
}

/// Takes a private key out of a standalone server's Secret, and waits until the pods have another leaf.
pub async fn reissue(secret: &Object, key: &str) -> Result<()> {
    let leaf = secret.get().await?["data"]["tls.crt"].take();
    secret.patch(&json!({"data": {key: null}})).await?;
    secret.wait_for("another leaf", |live| live["data"]["tls.crt"] != leaf).await.map(drop)
}
