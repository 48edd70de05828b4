//! A case's own kind, and what converts it.
//!
//! | Key | Meaning |
//! |---|---|
//! | `versions` | The fields of each version's `spec`, as a [`schema`]. Each also has `status.health`. |
//! | `stored`, `unserved` | A version. |
//! | `under` | A `preservation`; `Twin`, for a CRD with only `v2`; or `Plain`, for the [`plain`] `webhook`. |
//! | `config` | Merged into a spec whose hub is `v2`, and whose one spoke is `v1` with the case's `rules`. |
//! | `phase` | What the config comes to, if not `Applied`. |

use anyhow::{Result, ensure};
use e2e::{Bed, Object, StandIn, TERASKY, eventually};
use hyper::{Request, header};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{items, merge, plain, text};

const PROBE_ANNOTATION: &str = "preserved.conversion.terasky.com/probe";

pub struct Lockers<'b> {
    pub bed: &'b Bed,
    name: String,
    pub setup: Value,
    webhook: Option<StandIn>,
    changes: usize,
}

impl<'b> Lockers<'b> {
    pub async fn install(bed: &'b Bed, name: &str, setup: &Value) -> Result<Self> {
        let mut lockers = Self { bed, name: name.to_owned(), setup: setup.clone(), webhook: None, changes: 0 };
        lockers.change(&json!({})).await?;
        Ok(lockers)
    }

    /// Merges a patch into the setup, and waits until the apiserver works by the result.
    pub async fn change(&mut self, patch: &Value) -> Result<()> {
        merge(&mut self.setup, patch);
        if self.setup["under"] == "Plain" && (self.webhook.is_none() || patch.get("webhook").is_some()) {
            self.webhook = Some(plain::start(self.bed, text(&self.setup["webhook"])).await?);
        }
        let crd = self.bed.apply(&self.crd()).await?;
        if self.has_config() {
            self.bed.apply(&self.config()).await?;
            self.wait_for_operator(&crd).await?;
        }
        // The apiserver takes up a CRD a moment after it is written. A column that comes last shows when it has.
        self.changes += 1;
        crd.apply(&self.crd()).await?;
        let probe = self.locker(text(&self.setup["stored"]), "probe");
        probe.create(&self.manifest(text(&self.setup["stored"]), "probe")).await?;
        eventually("the apiserver to take up the CRD", async || {
            let table =
                Request::get(probe.path()).header(header::ACCEPT, "application/json;as=Table;g=meta.k8s.io;v=v1");
            let table: Value = self.bed.client().request(table.body(Vec::new())?).await?;
            ensure!(table["columnDefinitions"][1]["name"] == self.column(), "{table}");
            Ok(())
        })
        .await?;
        if self.setup["under"] == "Guarded" {
            wait_for_guard(&probe).await?;
        }
        probe.delete().await
    }

    async fn wait_for_operator(&self, crd: &Object) -> Result<()> {
        let status = eventually("the operator", async || {
            let (mut config, crd) = (self.live_config().get().await?, crd.get().await?);
            let status = config["status"].take();
            let is_current = status["observedGeneration"] == config["metadata"]["generation"]
                && status["observedCRDGeneration"] == crd["metadata"]["generation"];
            let is_ready =
                items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
            let has_errors = items(&status["spokeStatuses"]).iter().any(|spoke| spoke.get("errors").is_some());
            ensure!(is_current && (is_ready || has_errors || status["phase"] == "Invalid"), "{status:#}");
            Ok(status)
        })
        .await?;
        ensure!(
            status["phase"] == self.setup["phase"].as_str().unwrap_or("Applied"),
            "the config's status is {status}"
        );
        Ok(())
    }

    /// Some cases leave a kind that cannot be listed, which would stall the shared cluster's garbage collector.
    pub async fn remove(self) -> Result<()> {
        for live in self.locker(text(&self.setup["stored"]), "any").siblings().await? {
            if live["metadata"].get("finalizers").is_some() {
                Object::of(self.bed.client(), &live)?.patch(&json!({"metadata": {"finalizers": null}})).await?;
            }
        }
        Object::of(self.bed.client(), &self.crd())?.delete().await?;
        if self.has_config() {
            self.live_config().delete().await?;
        }
        Ok(())
    }

    fn has_config(&self) -> bool {
        self.setup["under"] != "Twin" && self.setup["under"] != "Plain"
    }

    pub fn live_config(&self) -> Object {
        self.bed.object(TERASKY, "CRDConversionConfig", &self.name)
    }

    pub fn group(&self) -> String {
        format!("{}.example.test", self.name)
    }

    pub fn target(&self) -> String {
        format!("lockers.{}", self.group())
    }

    fn api_version(&self, version: &str) -> String {
        format!("{}/{}", self.group(), if self.setup["under"] == "Twin" { "v2" } else { version })
    }

    pub fn locker(&self, version: &str, name: &str) -> Object {
        self.bed.object(&self.api_version(version), "Locker", &format!("default/{name}"))
    }

    pub fn manifest(&self, version: &str, name: &str) -> Value {
        let metadata = json!({"name": name, "namespace": "default"});
        json!({"apiVersion": self.api_version(version), "kind": "Locker", "metadata": metadata})
    }

    fn column(&self) -> String {
        format!("Change{}", self.changes)
    }

    fn crd(&self) -> Value {
        let versions = self.setup["versions"].as_object().unwrap().iter();
        let versions =
            versions.filter(|(name, _)| self.setup["under"] != "Twin" || *name == "v2").map(|(name, spec)| {
                json!({
                    "name": name,
                    "served": self.setup["unserved"] != *name,
                    "storage": self.setup["stored"] == *name,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [{"name": self.column(), "type": "string", "jsonPath": ".kind"}],
                    "schema": {"openAPIV3Schema": schema(&json!({"spec": spec, "status": {"health": "string"}}))},
                })
            });
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.target()},
            "spec": {
                "group": self.group(),
                "scope": "Namespaced",
                "names": {"kind": "Locker", "plural": "lockers"},
                "versions": versions.collect::<Vec<_>>(),
            },
        });
        if let Some(StandIn { address, root, .. }) = &self.webhook {
            let client = json!({"url": format!("https://{address}/"), "caBundle": ByteString(root.clone().into())});
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
        crd
    }

    pub fn config(&self) -> Value {
        let mut spec = json!({
            "targetCRD": {"name": self.target()},
            "preservation": self.setup["under"],
            "hubVersion": "v2",
            "spokes": [{"version": "v1", "rules": items(&self.setup["rules"])}],
        });
        merge(&mut spec, self.setup.get("config").unwrap_or(&json!({})));
        json!({"apiVersion": TERASKY, "kind": "CRDConversionConfig", "metadata": {"name": self.name}, "spec": spec})
    }
}

/// The apiserver takes up a registration a moment after it is written. From then on no annotation can be forged.
async fn wait_for_guard(probe: &Object) -> Result<()> {
    eventually("the guard", async || {
        let annotate =
            async |value| probe.patch(&json!({"metadata": {"annotations": {PROBE_ANNOTATION: value}}})).await;
        let before = annotate(Value::Null).await?;
        let after = annotate(before["metadata"]["resourceVersion"].clone()).await?;
        ensure!(after["metadata"]["annotations"][PROBE_ANNOTATION] != before["metadata"]["resourceVersion"], "{after}");
        Ok(())
    })
    .await
}

/// Expands a shorthand: `integer`, `string=default`, `[item]`, `[item, {keywords}]`, `{schema: as it is}`, or an
/// object's fields. A field whose name ends in `!` is required, and one that ends in `*` is a key of its list.
fn schema(short: &Value) -> Value {
    match short {
        Value::String(kind) => match kind.split_once('=') {
            Some((kind, default)) => {
                json!({"type": kind, "default": serde_json::from_str(default).unwrap_or_else(|_| json!(default))})
            }
            None => json!({"type": kind}),
        },
        Value::Array(parts) => {
            let mut list = json!({"type": "array", "items": schema(&parts[0])});
            let names = parts[0].as_object().into_iter().flatten();
            let keys: Vec<_> = names.filter_map(|(name, _)| name.strip_suffix('*')).collect();
            if !keys.is_empty() {
                merge(&mut list, &json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}));
            }
            merge(&mut list, parts.get(1).unwrap_or(&json!({})));
            list
        }
        _ if short.get("schema").is_some() => short["schema"].clone(),
        _ => {
            let (mut object, mut required) = (json!({"type": "object"}), Vec::new());
            for (marked, field) in short.as_object().unwrap() {
                let (name, field) = (marked.trim_end_matches(['!', '*']), schema(field));
                required.extend((name != marked && field.get("default").is_none()).then_some(name));
                object["properties"][name] = field;
            }
            if !required.is_empty() {
                object["required"] = json!(required);
            }
            object
        }
    }
}
