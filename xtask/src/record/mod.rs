//! `cargo xtask record`: has a release's binaries write what later releases must open, and saves it as fixtures.
//!
//! Each file has one JSON object on a line. A kind's file has its CRD, its config, its revision, and then each object as
//! etcd holds it and as it reads at the other versions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Cluster, OPERATOR_NAMESPACE, Object, Operator, Product, documents, eventually};
use futures::future::try_join_all;
use serde_json::{Value, json};

const TERASKY: &str = "terasky.com/v1alpha1";

#[derive(clap::Args)]
pub struct Options {
    /// Holds the release's conversion-operator and webhook-server.
    #[arg(long, value_name = "DIRECTORY")]
    from: PathBuf,
    /// A directory that does not exist yet, under fixtures/.
    #[arg(long, value_name = "DIRECTORY")]
    into: PathBuf,
}

pub async fn run(Options { from, into }: &Options) -> Result<()> {
    ensure!(!into.exists(), "{} exists, and what a release wrote must never change", into.display());
    let cluster = Cluster::start("record", Product::in_directory(from)?).await?;
    cluster.run_hook("pre-upgrade").await?;
    let _operator = Operator::start(&cluster, &[]).await?;
    let spec = json!({"default": true, "replicas": 1, "extraArgs": ["--cert-reload-interval=200ms"]});
    let server = json!({"apiVersion": TERASKY, "kind": "ConversionWebhookServer", "metadata": {"name": "default"}, "spec": spec});
    let server = cluster.apply(&server).await?;
    server.wait_for_condition("Ready", "True").await?;

    let input = documents(include_str!("kinds.yaml"))?.remove(0);
    let kinds = try_join_all(list(&input["kinds"]).iter().map(|kind| record_kind(&cluster, kind))).await?;
    let secrets = record_secrets(&cluster).await?;
    fs::create_dir_all(into.join("kinds"))?;
    for (name, lines) in kinds {
        save(&into.join(format!("kinds/{name}.jsonl")), &lines)?;
    }
    save(&into.join("server.jsonl"), &[brief(server.get().await?)])?;
    save(&into.join("secrets.jsonl"), &secrets)
}

async fn record_kind(cluster: &Cluster, kind: &Value) -> Result<(String, Vec<Value>)> {
    let (name, storage) = (text(&kind["name"]), text(&kind["stored"]));
    let group = format!("{name}.example.test");
    let schemas = kind["versions"].as_object().context("a kind has versions")?;
    let versions = schemas.iter().map(|(version, properties)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        json!({"name": version, "served": true, "storage": version == storage, "subresources": {"status": {}}, "schema": schema})
    });
    let (target, names) = (format!("samples.{group}"), json!({"kind": "Sample", "plural": "samples"}));
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": versions.collect::<Vec<_>>()});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": target}, "spec": spec});
    let mut config = json!({"apiVersion": TERASKY, "kind": "CRDConversionConfig", "metadata": {"name": name}, "spec": kind["config"]});
    config["spec"]["targetCRD"] = json!({"name": target});
    let (crd, config) = (cluster.apply(&crd).await?, cluster.apply(&config).await?);
    let config = config.wait_for_condition("Ready", "True").await?;
    let revision = cluster.object(TERASKY, "ConversionRevision", text(&config["status"]["wiring"]["revision"]));
    let mut lines = Vec::from([crd.get().await?, config, revision.get().await?].map(brief));

    for written in list(&kind["objects"]) {
        let (name, version) = (text(&written["name"]), text(&written["version"]));
        let at = |version: &str| cluster.object(&format!("{group}/{version}"), "Sample", &format!("default/{name}"));
        let metadata = json!({"name": name, "namespace": "default"});
        let manifest = json!({"apiVersion": format!("{group}/{version}"), "kind": "Sample", "metadata": metadata, "spec": written["spec"]});
        // The apiserver takes up the wiring a moment after it is written.
        eventually(&format!("{name} to come back whole"), async || {
            at(version).apply(&manifest).await?;
            let live = at(version).patch_status(&json!({"status": written["status"]})).await?;
            ensure!(live["spec"] == written["spec"] && live["status"] == written["status"], "it reads {live}");
            Ok(())
        })
        .await?;
        lines.push(cluster.stored(&group, "samples", &format!("default/{name}")).await?);
        for version in schemas.keys().filter(|version| *version != storage) {
            lines.push(brief(at(version).get().await?));
        }
    }
    Ok((name.to_owned(), lines))
}

/// The root, the leaf and what the pods present, after one change of root so that the last has two.
async fn record_secrets(cluster: &Cluster) -> Result<Vec<Value>> {
    let secrets: [Object; 3] = ["ca", "tls", "serving"]
        .map(|suffix| cluster.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/default-webhook-server-{suffix}")));
    let [root, _, serving] = &secrets;
    let leaf = serving.get().await?["data"]["tls.crt"].take();
    root.delete().await?;
    serving.wait_for("another leaf", |live| live["data"]["tls.crt"] != leaf).await?;
    try_join_all(secrets.iter().map(async |secret| secret.get().await.map(brief))).await
}

fn brief(mut object: Value) -> Value {
    object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("managedFields"));
    object
}

fn save(path: &Path, objects: &[Value]) -> Result<()> {
    fs::write(path, objects.iter().map(|object| object.to_string() + "\n").collect::<String>())?;
    println!("wrote {}", path.display());
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
