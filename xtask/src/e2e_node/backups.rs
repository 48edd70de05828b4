//! The quickstart's Backup kind, in an API group of the suite's choice.

use anyhow::{Result, ensure};
use conversion_testbed::{Object, Traffic, eventually};
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::quickstart;

pub struct Backups<'c> {
    cluster: &'c Cluster,
    group: &'static str,
    pub config_name: &'static str,
}

impl<'c> Backups<'c> {
    /// Applies the example's three files, and waits until what was written at v1 reads right at v2.
    pub async fn install(
        cluster: &'c Cluster,
        group: &'static str,
        config_name: &'static str,
        server: Option<&str>,
    ) -> Result<Self> {
        let backups = Self { cluster, group, config_name };
        cluster.apply(&backups.manifest("crd.yaml")?).await?.wait_for_condition("Established", "True").await?;
        let mut config = backups.manifest("config.yaml")?;
        config["metadata"]["name"] = json!(config_name);
        if let Some(server) = server {
            config["spec"]["webhookServerRef"] = json!({"name": server});
        }
        cluster.apply(&config).await?.wait_for_condition("Ready", "True").await?;
        // The apiserver takes up new wiring a moment after it is written.
        let backup = backups.manifest("backup.yaml")?;
        eventually("the apiserver to convert", async || {
            Object::of(cluster.client.clone(), &backup)?.apply(&backup).await?;
            backups.check_example().await
        })
        .await?;
        Ok(backups)
    }

    /// One whose CRD carries its rules, and so has no config.
    pub fn shipped(cluster: &'c Cluster, group: &'static str) -> Self {
        Self { cluster, group, config_name: "" }
    }

    pub fn target(&self) -> String {
        format!("backups.{}", self.group)
    }

    pub fn config(&self) -> Object {
        self.cluster.object("terasky.com/v1alpha1", "CRDConversionConfig", self.config_name)
    }

    pub fn example(&self, version: &str) -> Object {
        self.cluster.object(&self.api_version(version), "Backup", "default/nightly")
    }

    /// Reads the example's object at both versions.
    pub async fn check_example(&self) -> Result<()> {
        let (v1, v2) = (self.manifest("backup.yaml")?["spec"].take(), quickstart::spec_at_v2());
        for (version, expected) in [("v1", v1), ("v2", v2)] {
            let read = self.example(version).get().await?;
            ensure!(read["spec"] == expected, "at {version}, expected {expected} but read {}", read["spec"]);
        }
        Ok(())
    }

    /// Starts a loop that writes a Backup at v1 and reads it at v2.
    pub async fn traffic(&self) -> Result<Traffic> {
        let mut manifest = self.manifest("backup.yaml")?;
        manifest["metadata"]["name"] = json!("traffic");
        self.cluster.apply(&manifest).await?;
        let [old, new] = ["v1", "v2"].map(|version| {
            Object::new(self.cluster.strict_client.clone(), &self.api_version(version), "Backup", "default/traffic")
        });
        Traffic::across_versions((old, "keepDays"), (new, "retentionDays")).await
    }

    pub async fn store_at(&self, name: &str) -> Result<()> {
        self.change_versions(|version| version["storage"] = json!(version["name"] == name)).await
    }

    /// Stops serving all but the storage version, which frees the config, and deletes the config and the kind.
    pub async fn remove(self) -> Result<()> {
        self.change_versions(|version| version["served"] = version["storage"].clone()).await?;
        self.cluster.remove(&self.config()).await?;
        self.cluster.remove(&self.cluster.crd(&self.target())).await
    }

    async fn change_versions(&self, change: impl Fn(&mut Value)) -> Result<()> {
        let crd = self.cluster.crd(&self.target());
        let mut versions = crd.get().await?["spec"]["versions"].take();
        versions.as_array_mut().into_iter().flatten().for_each(change);
        let patch = json!({"spec": {"versions": versions}});
        eventually("the CRD to change", async || crd.patch(&patch).await).await.map(drop)
    }

    fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }

    fn manifest(&self, file: &str) -> Result<Value> {
        quickstart::manifest(file, self.group)
    }
}
