//! A real CRD with one version, which shows that the model's twin applies as the apiserver does.

use std::cell::Cell;

use anyhow::{Result, ensure};
use conversion_laws::{Twin, World};
use conversion_testbed::{Cluster, Object, eventually};
use serde_json::{Value, json};

use crate::installation::crd;

pub struct RealTwin<'c> {
    cluster: &'c Cluster,
    crd: Object,
    api_version: String,
    made: Cell<u32>,
}

impl<'c> RealTwin<'c> {
    pub async fn install(cluster: &'c Cluster, group: &str, world: &World) -> Result<Self> {
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": world.twin_schema()}});
        let crd = cluster.apply(&crd(group, "Twin", "twins", &[version])).await?;
        let twin = Self { cluster, crd, api_version: format!("{group}/v1"), made: Cell::new(0) };
        let probe = twin.manifest(&json!({}));
        eventually("the twin to be served", async || Object::of(cluster.client(), &probe)?.dry_run(&probe).await)
            .await?;
        Ok(twin)
    }

    fn manifest(&self, content: &Value) -> Value {
        let mut manifest = content.clone();
        (manifest["apiVersion"], manifest["kind"]) = (self.api_version.as_str().into(), "Twin".into());
        manifest["metadata"] = json!({"name": format!("twin-{}", self.made.get()), "namespace": "default"});
        manifest
    }

    /// Makes an object as `before`, with its managers, and applies to that.
    pub async fn check_apply(&self, manager: &str, before: &Twin, applied: &Value, expected: &Value) -> Result<()> {
        self.made.set(self.made.get() + 1);
        let manifest = self.manifest(applied);
        let object = Object::of(self.cluster.client(), &manifest)?;
        if before.object != json!({}) {
            let mut managers = before.managed_fields(&self.api_version);
            // With no entry at all, the apiserver would give every field to one manager.
            let fields = json!({"f:metadata": {"f:name": {}}});
            let keeper = json!({"manager": "keeper", "operation": "Update", "apiVersion": self.api_version, "fieldsType": "FieldsV1", "fieldsV1": fields});
            managers.as_array_mut().into_iter().for_each(|managers| managers.push(keeper.clone()));
            object.create(&self.manifest(&before.object)).await?;
            object.patch(&json!({"metadata": {"managedFields": managers}})).await?;
        }
        let result = object.apply_as(manager, &manifest).await?;
        let is_same = ["spec", "status"].iter().all(|section| result[section] == expected[section]);
        ensure!(is_same, "applying {applied} to a real twin gave {result}, and to the model's {expected}");
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        self.crd.delete().await
    }
}
