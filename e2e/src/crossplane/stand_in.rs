//! Does what the real Crossplane was seen to do with versions: it makes CRDs and revisions, composes, and binds claims.
//!
//! It works at the referenceable version alone, refuses a Composition for another, compares a composite's `claimRef`
//! with the claim's `apiVersion`, and copies a claim's fields, pins and annotations over the composite's.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use conversion_api::names::sha256_hex;
use conversion_testbed::{Object, condition};
use kube::Client;
use serde_json::{Value, json};

use super::{GROUP, XRD};

const PAUSE: Duration = Duration::from_millis(250);
const NAME_LABEL: &str = "crossplane.io/composition-name";
const FINALIZER: &str = "apiextensions.crossplane.io/stand-in";
const OWN_OBJECTS: [&str; 7] = [
    "crossplane",
    "compositionRef",
    "compositionSelector",
    "compositionRevisionRef",
    "compositionRevisionSelector",
    "claimRef",
    "resourceRef",
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

async fn list(client: &Client, api_version: &str, kind: &str) -> Result<Vec<Value>> {
    Object::new(client.clone(), api_version, kind, "any").siblings().await
}

fn reference_to(owner: &Value) -> Value {
    let (kind, metadata) = (&owner["kind"], &owner["metadata"]);
    json!({"apiVersion": owner["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true})
}

fn referenceable(xrd: &Value) -> String {
    let version = items(&xrd["spec"]["versions"]).find(|version| version["referenceable"] == true);
    format!("{}/{}", text(&xrd["spec"]["group"]), version.map_or("", |version| text(&version["name"])))
}

pub async fn run(client: Client) {
    let mut defined = HashMap::new();
    loop {
        // As in any controller, what fails is tried again.
        pass(&client, &mut defined).await.ok();
        tokio::time::sleep(PAUSE).await;
    }
}

async fn pass(client: &Client, defined: &mut HashMap<String, Value>) -> Result<()> {
    let own = format!("{GROUP}/v1");
    let (compositions, revisions) =
        (list(client, &own, "Composition").await?, list(client, &own, "CompositionRevision").await?);
    for composition in &compositions {
        revise(client, composition, &revisions).await?;
    }
    for xrd in list(client, &own, XRD).await? {
        let (uid, generation) = (text(&xrd["metadata"]["uid"]), &xrd["metadata"]["generation"]);
        if defined.get(uid) != Some(generation) {
            define(client, &xrd).await?;
            defined.insert(uid.to_owned(), generation.clone());
        }
        let controller = Controller { client, xrd: &xrd, compositions: &compositions, revisions: &revisions };
        controller.reconcile_all().await.ok();
    }
    Ok(())
}

/// Overwrites the CRDs from the XRD, and says in its status which version is watched.
pub async fn define(client: &Client, xrd: &Value) -> Result<()> {
    let (spec, mut controllers) = (&xrd["spec"], json!({}));
    let composite_scope = if spec["scope"] == "Namespaced" { "Namespaced" } else { "Cluster" };
    let kinds = [
        ("names", composite_scope, "compositeResourceType"),
        ("claimNames", "Namespaced", "compositeResourceClaimType"),
    ];
    for (names, scope, controller) in kinds.map(|(names, scope, controller)| (&spec[names], scope, controller)) {
        let Some(plural) = names["plural"].as_str() else { continue };
        let versions: Vec<_> = items(&spec["versions"]).map(crd_version).collect();
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", text(&spec["group"])), "ownerReferences": [reference_to(xrd)]},
            "spec": {"group": spec["group"], "names": names, "scope": scope, "versions": versions, "conversion": spec["conversion"]},
        });
        let live = Object::of(client.clone(), &crd)?;
        let written = match live.find().await? {
            Some(_) => live.replace(&crd).await?,
            None => live.create(&crd).await?,
        };
        ensure!(condition(&written, "Established")["status"] == "True", "{plural} is not established yet");
        controllers[controller] = json!({"apiVersion": referenceable(xrd), "kind": names["kind"]});
    }
    let status = json!({"conditions": [{"type": "Established", "status": "True"}], "controllers": controllers});
    Object::of(client.clone(), xrd)?.patch_status(&json!({"status": status})).await.map(drop)
}

fn crd_version(version: &Value) -> Value {
    let mut schema = version["schema"].clone();
    let sections = &mut schema["openAPIV3Schema"]["properties"];
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    for field in OWN_OBJECTS {
        sections["spec"]["properties"][field] = open.clone();
    }
    sections["spec"]["properties"]["compositionUpdatePolicy"] = json!({"type": "string"});
    sections["status"]["properties"]["conditions"] = json!({"type": "array", "items": open});
    json!({
        "name": version["name"],
        "served": version["served"],
        "storage": version["referenceable"],
        "deprecated": version["deprecated"],
        "subresources": {"status": {}},
        "schema": schema,
    })
}

fn revisions_of<'r>(composition: &Value, revisions: &'r [Value]) -> impl Iterator<Item = &'r Value> {
    revisions.iter().filter(|it| it["metadata"]["ownerReferences"][0]["uid"] == composition["metadata"]["uid"])
}

async fn revise(client: &Client, composition: &Value, revisions: &[Value]) -> Result<()> {
    let (metadata, mut spec) = (&composition["metadata"], composition["spec"].clone());
    let hash = sha256_hex(json!([metadata["labels"], spec]).to_string().as_bytes());
    let name = format!("{}-{}", text(&metadata["name"]), &hash[..7]);
    if revisions.iter().any(|revision| revision["metadata"]["name"] == name) {
        return Ok(());
    }
    let mut labels = metadata["labels"].clone();
    labels[NAME_LABEL] = metadata["name"].clone();
    spec["revision"] = json!(revisions_of(composition, revisions).count() + 1);
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": [reference_to(composition)]});
    let revision = json!({"apiVersion": composition["apiVersion"], "kind": "CompositionRevision", "metadata": metadata, "spec": spec});
    Object::of(client.clone(), &revision)?.create(&revision).await.map(drop)
}

struct Controller<'c> {
    client: &'c Client,
    xrd: &'c Value,
    compositions: &'c [Value],
    revisions: &'c [Value],
}

impl Controller<'_> {
    async fn reconcile_all(&self) -> Result<()> {
        for names in ["names", "claimNames"] {
            let Some(kind) = self.xrd["spec"][names]["kind"].as_str() else { continue };
            for object in list(self.client, &referenceable(self.xrd), kind).await? {
                let live = Object::of(self.client.clone(), &object)?;
                let result =
                    if names == "names" { self.compose(&live, &object).await } else { self.bind(&live, &object).await };
                let status = if result.is_ok() { "True" } else { "False" };
                let synced =
                    json!({"type": "Synced", "status": status, "observedGeneration": object["metadata"]["generation"]});
                if *condition(&object, "Synced") != synced {
                    live.patch_status(&json!({"status": {"conditions": [synced]}})).await.ok();
                }
            }
        }
        Ok(())
    }

    async fn update(live: &Object, seen: &Value, mut wanted: Value) -> Result<()> {
        let is_deleting = seen["metadata"]["deletionTimestamp"].is_string();
        let mut finalizers: Vec<_> =
            items(&seen["metadata"]["finalizers"]).filter(|it| *it != FINALIZER).cloned().collect();
        finalizers.extend((!is_deleting).then(|| json!(FINALIZER)));
        wanted["metadata"]["finalizers"] = finalizers.into();
        if wanted != *seen {
            live.replace(&wanted).await?;
        }
        Ok(())
    }

    async fn compose(&self, live: &Object, seen: &Value) -> Result<()> {
        let mut composite = seen.clone();
        if seen["metadata"]["deletionTimestamp"].is_string() {
            return Self::update(live, seen, composite).await;
        }
        let spec = &mut composite["spec"];
        let revision =
            self.select(if self.xrd["spec"]["scope"] == "Namespaced" { &mut spec["crossplane"] } else { spec })?;
        Self::update(live, seen, composite).await?;
        ensure!(
            revision["spec"]["compositeTypeRef"]["apiVersion"] == seen["apiVersion"],
            "the Composition is not compatible"
        );
        let mut part = revision["spec"]["pipeline"][0]["input"].clone();
        part["metadata"]["name"] = json!(format!("{}-part", text(&seen["metadata"]["uid"])));
        part["metadata"]["namespace"] = seen["metadata"]["namespace"].clone();
        part["metadata"]["ownerReferences"] = json!([reference_to(seen)]);
        Object::of(self.client.clone(), &part)?.apply_as(&format!("{GROUP}/composed"), &part).await.map(drop)
    }

    /// Fills in the references to a Composition and a revision, and returns the revision.
    fn select(&self, pins: &mut Value) -> Result<&Value> {
        let (spec, api_version) = (&self.xrd["spec"], referenceable(self.xrd));
        let selector = pins["compositionSelector"]["matchLabels"].as_object().cloned();
        let matches = |it: &&Value| {
            it["spec"]["compositeTypeRef"]["apiVersion"] == api_version
                && selector.iter().flatten().all(|(key, value)| it["metadata"]["labels"][key] == *value)
        };
        let default = if selector.is_none() { &spec["defaultCompositionRef"] } else { &Value::Null };
        let named =
            [&spec["enforcedCompositionRef"], &pins["compositionRef"], default].into_iter().find(|it| it.is_object());
        let any = || self.compositions.iter().rfind(matches).map(|it| &it["metadata"]);
        let name = named.or_else(any).context("no Composition is compatible")?["name"].clone();
        pins["compositionRef"] = json!({"name": name});
        let pinned =
            pins["compositionRevisionRef"]["name"].as_str().filter(|_| pins["compositionUpdatePolicy"] == "Manual");
        let revision = if let Some(pinned) = pinned {
            self.revisions.iter().find(|it| it["metadata"]["name"] == pinned)
        } else {
            let composition =
                self.compositions.iter().find(|it| it["metadata"]["name"] == name).context("it is gone")?;
            revisions_of(composition, self.revisions).max_by_key(|it| it["spec"]["revision"].as_u64())
        };
        let revision = revision.context("there is no revision")?;
        pins["compositionRevisionRef"] = json!({"name": revision["metadata"]["name"]});
        Ok(revision)
    }

    async fn bind(&self, live: &Object, seen: &Value) -> Result<()> {
        let (api_version, metadata, kind) =
            (&seen["apiVersion"], &seen["metadata"], &self.xrd["spec"]["names"]["kind"]);
        let name = format!("{}-bound", text(&metadata["name"]));
        let live_composite = Object::new(self.client.clone(), text(api_version), text(kind), &name);
        let composite = live_composite.find().await?.unwrap_or_default();
        let own = json!({"apiVersion": api_version, "kind": seen["kind"], "namespace": metadata["namespace"], "name": metadata["name"]});
        ensure!(
            [&own, &Value::Null].contains(&&composite["spec"]["claimRef"]),
            "the composite is not bound to this claim"
        );
        if metadata["deletionTimestamp"].is_string() {
            if !composite.is_null() {
                live_composite.delete().await?;
            }
            return Self::update(live, seen, seen.clone()).await;
        }

        let (mut claim, mut spec) = (seen.clone(), seen["spec"].as_object().cloned().unwrap_or_default());
        let is_enforced = self.xrd["spec"]["enforcedCompositionRef"].is_object();
        let is_manual = composite["spec"]["compositionUpdatePolicy"] == "Manual";
        for (field, is_claims) in
            [("compositionRef", !is_enforced), ("compositionRevisionRef", is_manual), ("resourceRef", false)]
        {
            if !is_claims {
                spec.remove(field);
            }
            let is_copied = !is_claims || field == "compositionRef" && !spec.contains_key(field);
            if let Some(value) = composite["spec"].get(field).filter(|_| is_copied) {
                claim["spec"][field] = value.clone();
            }
        }
        claim["spec"]["resourceRef"] = json!({"apiVersion": api_version, "kind": kind, "name": name});
        Self::update(live, seen, claim).await?;

        spec.insert("claimRef".to_owned(), own);
        let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| !key.contains("kubernetes.io/"));
        let mut wanted = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        if !annotations.is_empty() {
            wanted["metadata"]["annotations"] = annotations.into();
        }
        live_composite.apply_as(&format!("{GROUP}/claim"), &wanted).await.map(drop)
    }
}
