//! The memory of a standalone replica with one CRD, and how soon it is ready.

use std::{fs, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Object, documents, eventually, http, output_of};
use conversion_workloads::{ITEMS_IN_4_KB, Rules, Version, Workload};
use serde_json::json;

use crate::{
    Bench,
    server::{NAMESPACE, Usage},
    table,
    wait::promptly,
};

const NAME: &str = "standalone";
const READS: usize = 200;

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let (cluster, workload) = (&bench.cluster, Workload::new(NAME, Rules::Strategies));
    let file = cluster.scratch_dir().join("kind.yaml");
    fs::write(&file, format!("{}\n---\n{}", workload.crd(), workload.config(NAME)))?;
    let mut convctl = Command::new(&cluster.product().convctl);
    convctl.args(["package", "--standalone", "--only=crds", "--name", NAME, "--namespace", NAMESPACE]);
    let crd = documents(&output_of(convctl.arg("--crd").arg(&file).arg("--config").arg(&file))?)?.remove(0);
    cluster.apply(&crd).await?;
    let target = crd["metadata"]["name"].as_str().context("the CRD has no name")?;
    let metadata = json!({"name": NAME, "namespace": NAMESPACE});
    let spec = json!({"ports": [{"port": 443}]});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await?;

    table::start(
        "A standalone replica with one CRD",
        &["Start", "Seconds to ready", "Resident, MiB", "Of that, private"],
    );
    for start in ["The first, which issues the certificate", "A later one"] {
        let (address, probes, started) = (cluster.free_address()?, cluster.free_address()?, Instant::now());
        let mut process =
            cluster.spawn(&format!("{NAME}-{}", address.port()), &cluster.product().webhook_server, |it| {
                it.env("POD_NAMESPACE", NAMESPACE).args(["--standalone-service", NAME, "--crd", target]).args([
                    format!("--kubeconfig={}", cluster.kubeconfig().display()),
                    format!("--conversion-bind-address={address}"),
                    format!("--metrics-bind-address={probes}"),
                ]);
            })?;
        let is_ready = async || http::get(probes, "/readyz").await?.ok();
        process.wait_until(NAME, async || Ok(promptly(is_ready).await)).await?;
        let seconds = started.elapsed().as_secs_f64();

        cluster.route_service(NAMESPACE, NAME, vec![address]);
        let mut readers = Vec::new();
        for mut manifest in [Version::V1, Version::V2].map(|version| workload.object(version, ITEMS_IN_4_KB)) {
            manifest["metadata"] = json!({"name": NAME, "namespace": NAMESPACE});
            readers.push((Object::of(cluster.client(), &manifest)?, manifest));
        }
        eventually("the apiserver to convert", async || readers[0].0.apply(&readers[0].1).await).await?;
        for (object, manifest) in readers.iter().cycle().take(READS) {
            ensure!(object.get().await?["spec"] == manifest["spec"], "a read gave another object");
        }
        let usage = Usage::of(&process)?;
        table::row(start, [seconds, usage.resident_mib()?, usage.private_mib()?].map(Some));
    }
    Ok(())
}
