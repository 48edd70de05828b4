//! A Widget kind that is ready to be migrated, and StorageMigrations for it.

use anyhow::{Result, ensure};
use conversion_testbed::{Cluster, Object, chart, eventually};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{Bed, TERASKY, Widgets};

impl Bed {
    /// Applies the rights that the chart's `migration` values add, under names that begin with `name`, and returns the
    /// operator's flags for them.
    pub async fn allow_migration(&self, name: &str, migration: &Value) -> Result<Vec<String>> {
        let mut values = Cluster::chart_values();
        (values["fullnameOverride"], values["migration"]) = (json!(name), migration.clone());
        let manifests = tokio::task::spawn_blocking(move || chart::render(&values)).await??;
        let prefix = format!("{name}-migration");
        let is_added =
            |manifest: &&Value| manifest["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(&prefix));
        for rights in manifests.iter().filter(is_added) {
            self.apply(rights).await?;
        }
        let is_added = |arg: &&str| arg.starts_with("--hook-") || arg.starts_with("--owner-reference-");
        Ok(manifests.iter().flat_map(chart::args).filter(is_added).map(str::to_owned).collect())
    }

    /// Creates or edits a StorageMigration that does not wait for other apiservers, unless `spec` says so.
    pub async fn migration(&self, name: &str, spec: &Value) -> Result<Object> {
        let mut spec = spec.clone();
        if spec["settleSeconds"].is_null() {
            spec["settleSeconds"] = json!(0);
        }
        self.apply(
            &json!({"apiVersion": TERASKY, "kind": "StorageMigration", "metadata": {"name": name}, "spec": spec}),
        )
        .await
    }
}

impl Widgets<'_> {
    /// Makes this the storage version in the CRD's manifest.
    pub fn store_as(&mut self, storage: &str) {
        for version in self.crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            version["storage"] = json!(version["name"] == storage);
        }
    }

    /// Stores these Widgets as `v1`, then makes `v2` the storage version and installs the config.
    pub async fn store_old(&mut self, bed: &Bed, manifests: impl Iterator<Item = Value>) -> Result<()> {
        self.store_as("v1");
        bed.apply(&self.crd).await?;
        eventually("the kind to be served", async || self.widget("v1", "any").siblings().await).await?;
        let create = async |manifest: Value| Object::of(bed.client(), &manifest)?.create(&manifest).await.map(drop);
        stream::iter(manifests).map(create).buffer_unordered(16).try_collect::<()>().await?;
        self.store_as("v2");
        self.install().await
    }

    /// The spec of a migration that retires `v1`. The keys of `more` are added.
    pub fn retiring_v1(&self, more: &Value) -> Value {
        let mut spec = json!({"targetCRD": {"name": self.target}, "retireVersions": ["v1"]});
        for (key, value) in more.as_object().into_iter().flatten() {
            spec[key] = value.clone();
        }
        spec
    }

    pub async fn stored_versions(&self) -> Result<Value> {
        Ok(self.live_crd().get().await?["status"]["storedVersions"].take())
    }

    /// The Widget in etcd, which must be stored as `version`.
    pub async fn stored_as(&self, bed: &Bed, version: &str, name: &str) -> Result<Value> {
        let stored = bed.stored(&self.group, "widgets", &format!("default/{name}")).await?;
        ensure!(stored["apiVersion"] == self.api_version(version), "etcd holds {stored}");
        Ok(stored)
    }
}

/// A ValidatingAdmissionPolicy and its binding, which refuse updates of `resource` for which `condition` holds.
pub async fn forbid_updates(bed: &Bed, name: &str, (group, resource): (&str, &str), condition: &str) -> Result<Object> {
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource]});
    let validation = json!({"expression": format!("!({condition})"), "messageExpression": "'refused ' + object.spec.?note.orValue('')"});
    let manifest = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    bed.apply(&manifest("ValidatingAdmissionPolicy", policy)).await?;
    bed.apply(&manifest("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})))
        .await
}
