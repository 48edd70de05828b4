//! `cargo xtask demo`: the product at work on a real control plane, checked as it is narrated.

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Cluster, Object, Operator, Product, condition, eventually};
use serde_json::{Value, json};

use crate::quickstart::{self, DIRECTORY, GROUP};

pub async fn run(keep: bool) -> Result<()> {
    step("Building the operator and the webhook server");
    let product = Product::build(&[])?;
    step("Starting etcd, kube-apiserver, kube-controller-manager and the operator, all on loopback");
    let cluster = Cluster::start("demo", product).await?;
    let _operator = Operator::start(&cluster, &[]).await?;

    let narrated =
        narrate(&cluster).await.with_context(|| format!("the demo failed; see {}", cluster.log_dir().display()));
    if narrated.is_ok() {
        println!("\nEverything read back as expected.");
    }
    if keep {
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!("    export KUBECONFIG={}", cluster.kubeconfig().display());
        println!("    {} get backups.v1.example.com nightly -o yaml", cluster.kubectl()?.display());
        println!("\nIts logs are in {}", cluster.log_dir().display());
        tokio::signal::ctrl_c().await?;
    }
    narrated
}

async fn narrate(cluster: &Cluster) -> Result<()> {
    let server = start_fleet(cluster).await?;
    wire(cluster).await?;
    convert(cluster).await?;
    show_registry(cluster).await?;
    try_to_delete(cluster, &server).await
}

async fn start_fleet(cluster: &Cluster) -> Result<Object> {
    step(&format!("Applying {DIRECTORY}/server.yaml: the operator issues a certificate and starts the pods"));
    let server = cluster.apply(&quickstart::manifest("server.yaml", GROUP)?).await?;
    for replica in cluster.replicas("default", 2).await? {
        println!("    pod {}/{} is ready", replica.namespace, replica.name);
    }
    let ready = server.wait_for_condition("Ready", "True").await?;
    println!("    the server answers at {}", text(&ready["status"]["endpoint"]));
    Ok(server)
}

async fn wire(cluster: &Cluster) -> Result<()> {
    step("Applying crd.yaml and config.yaml: the operator checks the rules against both schemas, then wires the CRD");
    let crd = cluster.apply(&quickstart::manifest("crd.yaml", GROUP)?).await?;
    let config =
        cluster.apply(&quickstart::manifest("config.yaml", GROUP)?).await?.wait_for_condition("Ready", "True").await?;
    let status = &config["status"];
    println!("    phase: {}, lossless: {}", text(&status["phase"]), status["overallLossless"]);
    let wiring = &crd.get().await?["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
    println!("    the CRD now calls {} at {}", text(&wiring["name"]), text(&wiring["path"]));
    ensure!(status["overallLossless"] == true, "the example's rules should be lossless");
    Ok(())
}

async fn convert(cluster: &Cluster) -> Result<()> {
    let backup = quickstart::manifest("backup.yaml", GROUP)?;
    step("Writing backup.yaml at v1");
    show(&backup)?;
    // The apiserver takes up new wiring a moment after it is written.
    eventually("the apiserver to convert", async || {
        let written = Object::of(cluster.client(), &backup)?.apply(&backup).await?;
        ensure!(written["spec"] == backup["spec"], "it came back as {written}");
        Ok(())
    })
    .await?;
    step("Reading it at v2");
    read_at_v2(cluster).await.and_then(|read| show(&read))
}

async fn read_at_v2(cluster: &Cluster) -> Result<Value> {
    let read = cluster.object("example.com/v2", "Backup", "default/nightly").get().await?;
    let expected = quickstart::spec_at_v2();
    ensure!(read["spec"] == expected, "expected the spec {expected}, but read {}", read["spec"]);
    Ok(read)
}

async fn show_registry(cluster: &Cluster) -> Result<()> {
    let replica = cluster.replicas("default", 2).await?.remove(0);
    step(&format!("Asking {} what it has loaded: GET /debug/registry", replica.name));
    let entries = eventually("the pod to see the wiring", async || {
        let entries = replica.registry().await?;
        let backups = entries.iter().find(|entry| entry["xrd"] == "backups.example.com");
        ensure!(backups.is_some_and(|entry| entry["ready"] == true && entry["wired"] == true), "it has {entries:#?}");
        Ok(entries)
    });
    indent(&serde_json::to_string_pretty(&entries.await?)?);
    Ok(())
}

async fn try_to_delete(cluster: &Cluster, server: &Object) -> Result<()> {
    step("Deleting the server while the CRD depends on it");
    server.delete().await?;
    let held = server.wait_for_condition("DeletionBlocked", "True").await?;
    println!("    refused: {}", text(&condition(&held, "DeletionBlocked")["message"]));
    let read = cluster.object("example.com/v1", "Backup", "default/nightly").get().await?;
    ensure!(read["spec"] == quickstart::manifest("backup.yaml", GROUP)?["spec"], "v1 now reads {}", read["spec"]);
    println!("    and the backup still converts");
    Ok(())
}

fn step(title: &str) {
    println!("\n==> {title}");
}

fn show(object: &Value) -> Result<()> {
    indent(&serde_saphyr::to_string(&json!({"apiVersion": object["apiVersion"], "spec": object["spec"]}))?);
    Ok(())
}

fn indent(lines: &str) {
    for line in lines.lines() {
        println!("    {line}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
