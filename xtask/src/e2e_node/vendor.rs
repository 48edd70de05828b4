//! A vendor's chart, with a CRD in `crds/` and the standalone chart as a dependency, from its install to its uninstall.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Object, eventually};
use serde_json::{Value, json};

use super::{
    backups::Backups,
    cluster::Cluster,
    fleet::Fleet,
    kit::{Kit, NEXT_TAG, STANDALONE_CHART},
    step,
};
use crate::{
    drill::standalone::reissue,
    image::{VERSION, WEBHOOK_SERVER},
    quickstart,
};

pub const NAMESPACE: &str = "vendor";
pub const GROUP: &str = "vendor.example.com";
const SERVER: &str = "backups-conversion";

/// What one release of the vendor's has. Only v2 shows `encrypted`.
#[derive(Clone)]
struct Release {
    crd: Value,
    config: Value,
}

impl Release {
    fn first() -> Result<Self> {
        let (mut crd, mut config) =
            (quickstart::manifest("crd.yaml", GROUP)?, quickstart::manifest("config.yaml", GROUP)?);
        let spec = &mut crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        spec["properties"]["encrypted"] = json!({"type": "boolean"});
        config["spec"]["preservation"] = json!("Annotations");
        Ok(Self { crd, config })
    }

    /// v3 is v1, with `days` for `keepDays`.
    fn with_v3(mut self) -> Result<Self> {
        for list in [&mut self.crd["spec"]["versions"], &mut self.config["spec"]["spokes"]] {
            let item = list[0].to_string().replace(r#""v1""#, r#""v3""#).replace("keepDays", "days");
            list.as_array_mut().context("the example has no list")?.push(serde_json::from_str(&item)?);
        }
        Ok(self)
    }

    fn storing(mut self, name: &str) -> Self {
        for version in self.crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            version["storage"] = json!(version["name"] == name);
        }
        self
    }
}

struct Vendor<'c> {
    cluster: &'c Cluster,
    kit: &'c Kit,
    chart: &'c Path,
    kind: Backups<'c>,
}

pub async fn run(cluster: &Cluster, kit: &Kit) -> Result<()> {
    let (directory, first) = (tempfile::tempdir()?, Release::first()?);
    let vendor = Vendor { cluster, kit, chart: directory.path(), kind: Backups::shipped(cluster, GROUP) };
    step("A vendor's chart is installed, with the standalone chart as a dependency");
    vendor.install(&first).await?;
    let traffic = vendor.kind.traffic().await?;

    step("The vendor's CRD gains a version, stores it and goes back, under traffic");
    let second = first.clone().with_v3()?;
    vendor.apply(&second).await?;
    let read = eventually("v3 to be served", async || vendor.held("v3").get().await).await?;
    ensure!(read["spec"]["days"] == 4, "at v3 it is {}", read["spec"]);
    for storage in ["v3", "v2"] {
        vendor.apply(&second.clone().storing(storage)).await?;
        vendor.check_held().await?;
        let migrate = ["migrate-storage", "--crd", &vendor.kind.target(), "--prune-stored-versions", "--settle=3s"];
        cluster.succeed(&kit.convctl(), &migrate).await?;
        vendor.check_held().await?;
    }
    vendor.apply(&first).await?;
    vendor.check_held().await?;
    traffic.check().await?;

    step("The vendor's pods are upgraded and their root is replaced, under traffic");
    let mut pods = Fleet::find(cluster, NAMESPACE, SERVER, &format!("{WEBHOOK_SERVER}:{VERSION}")).await?;
    vendor.helm("upgrade", &[&format!("--set={STANDALONE_CHART}.image.tag={NEXT_TAG}")]).await?;
    pods.wait_until_replaced(&format!("{WEBHOOK_SERVER}:{NEXT_TAG}")).await?;
    reissue(&cluster.object("v1", "Secret", &format!("{NAMESPACE}/{SERVER}")), "root.key").await?;
    // The apiserver meets the new certificate only on a new connection.
    pods.evict_one(&format!("{WEBHOOK_SERVER}:{NEXT_TAG}")).await?;
    vendor.check_held().await?;
    traffic.check().await?;

    drop(traffic);
    cluster.remove(&cluster.crd(&vendor.kind.target())).await?;
    cluster.helm(&["uninstall", NAMESPACE, "--namespace", NAMESPACE, "--wait"]).await.map(drop)
}

impl Vendor<'_> {
    async fn install(&self, release: &Release) -> Result<()> {
        let dependency = json!({"name": STANDALONE_CHART, "version": VERSION});
        let chart = json!({"apiVersion": "v2", "name": "backups", "version": "1.0.0", "dependencies": [dependency]});
        let values = json!({"name": SERVER, "crds": [self.kind.target()], "image": {"repository": WEBHOOK_SERVER}});
        fs::write(self.chart.join("Chart.yaml"), chart.to_string())?;
        fs::write(self.chart.join("values.yaml"), json!({STANDALONE_CHART: values}).to_string())?;
        for folder in ["charts", "crds"] {
            fs::create_dir(self.chart.join(folder))?;
        }
        fs::copy(self.kit.chart(STANDALONE_CHART), self.chart.join("charts/dependency.tgz"))?;
        self.package(release).await?;

        // From the first moment, a request either fails or is answered right.
        let metadata = json!({"name": "held", "namespace": "default"});
        let spec = json!({"schedule": "@daily", "keepDays": 4});
        let backup = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Backup", "metadata": metadata, "spec": spec});
        let first_answer = eventually("the first answer", async || self.held("v1").apply(&backup).await);
        let (_, written) = tokio::try_join!(self.helm("install", &[]), first_answer)?;
        ensure!(written["spec"]["keepDays"] == 4, "the first write came back as {}", written["spec"]);
        self.held("v2").patch(&json!({"spec": {"encrypted": true}})).await?;
        self.check_held().await
    }

    async fn helm(&self, command: &str, flags: &[&str]) -> Result<String> {
        let args = [command, NAMESPACE, &self.chart.to_string_lossy(), "--namespace", NAMESPACE, "--wait"];
        self.cluster.helm(&[&args, flags].concat()).await
    }

    /// Writes the chart's CRD, and returns its path.
    async fn package(&self, release: &Release) -> Result<String> {
        let [source, packaged] =
            ["source.json", "crds/backups.yaml"].map(|it| self.chart.join(it).display().to_string());
        fs::write(
            &source,
            json!({"apiVersion": "v1", "kind": "List", "items": [release.crd, release.config]}).to_string(),
        )?;
        let files = ["package", "--crd", &source, "--config", &source];
        let args =
            [files.as_slice(), &["--standalone", "--name", SERVER, "--namespace", NAMESPACE, "--only=crds"]].concat();
        fs::write(&packaged, self.cluster.succeed(&self.kit.convctl(), &args).await?)?;
        Ok(packaged)
    }

    async fn apply(&self, release: &Release) -> Result<()> {
        let file = self.package(release).await?;
        self.cluster.kubectl(&["apply", "--server-side", "--force-conflicts", "--filename", &file]).await.map(drop)
    }

    fn held(&self, version: &str) -> Object {
        self.cluster.object(&format!("{GROUP}/{version}"), "Backup", "default/held")
    }

    /// A client of v1 writes the object, and what it cannot see must stay.
    async fn check_held(&self) -> Result<()> {
        let mark = json!({"metadata": {"labels": {"write": fastrand::u32(..).to_string()}}});
        self.held("v1").patch(&mark).await?;
        let spec = self.held("v2").get().await?["spec"].take();
        ensure!(spec["retentionDays"] == 4 && spec["encrypted"] == true, "at v2 it is now {spec}");
        Ok(())
    }
}
