//! What the operator wants in a slot, and the writes that put it there.

use conversion_api::{ConversionWebhookServer, names};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use serde::Serialize;
use serde_json::{Value, json};

use super::drift::covers;
use super::{OwnedKind, Slot, adopts, is_orphan};
use crate::secrets;
use crate::writes::{RequestError, patch_params};

/// Lets a pass see that a field was taken out of a manifest, which comparing with the live object cannot show.
const MANIFEST_HASH: &str = "conversion.terasky.com/manifest-hash";
/// Holds `spec.replicas` between the operator letting go of it and the autoscaler's first write.
const HANDOVER_MANAGER: &str = "declarative-conversion-operator-handover";

/// The whole of what the operator wants in a slot.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub slot: Slot,
    pub object: Value,
    adopts: bool,
}

impl Manifest {
    /// Of the object's metadata only the annotations count. Nulls mean "unset".
    pub fn new(slot: &Slot, server: &ConversionWebhookServer, object: &impl Serialize) -> Self {
        let (resource, mut content) = (slot.kind.resource(), json!(object));
        let annotations = content["metadata"]["annotations"].take();
        content["apiVersion"] = json!(resource.api_version);
        content["kind"] = json!(resource.kind);
        content["metadata"] = json!(slot.metadata(server));
        content["metadata"]["annotations"] = annotations;
        drop_nulls(&mut content);
        content["metadata"]["annotations"][MANIFEST_HASH] =
            json!(names::sha256_hex(content.to_string().as_bytes())[..16]);
        Self { slot: slot.clone(), object: content, adopts: adopts(server) }
    }

    /// Whether this very manifest was the last that the operator applied to `live`.
    pub fn was_applied_to(&self, live: &DynamicObject) -> bool {
        let applied = live.metadata.annotations.as_ref().and_then(|annotations| annotations.get(MANIFEST_HASH));
        applied.map(String::as_str) == self.object["metadata"]["annotations"][MANIFEST_HASH].as_str()
    }

    /// The write that brings the slot up to date, if it needs one.
    pub fn write_over(&self, live: Option<&DynamicObject>) -> Option<Write> {
        let mut manifest = self.clone();
        if !self.adopts && live.is_some_and(|live| is_orphan(&live.metadata)) {
            manifest.object["metadata"]["ownerReferences"] = Value::Null;
            drop_nulls(&mut manifest.object);
        }
        if live.is_some_and(|live| covers(&json!(live), &manifest.object, false)) {
            return None;
        }
        // The garbage collector may have orphaned it since, and the write would give it its owner back.
        if let Some(live) = live {
            manifest.object["metadata"]["uid"] = json!(live.metadata.uid);
            manifest.object["metadata"]["resourceVersion"] = json!(live.metadata.resource_version);
        }
        Some(Write::Apply(manifest))
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub enum Write {
    Apply(Manifest),
    Save(Box<Secret>),
    /// Shares `spec.replicas` with a second manager, so that it keeps its value when the operator stops applying it.
    HandOverReplicas {
        deployment: Slot,
        replicas: i64,
    },
    Delete {
        slot: Slot,
        uid: Option<String>,
    },
}

impl Write {
    pub fn delete(slot: &Slot, object: &ObjectMeta) -> Self {
        Self::Delete { slot: slot.clone(), uid: object.uid.clone() }
    }

    pub fn asks_cert_manager(&self) -> bool {
        matches!(self, Self::Apply(manifest) if manifest.slot.kind == OwnedKind::Certificate)
    }

    pub async fn send(&self, client: &Client) -> Result<(), RequestError> {
        match self {
            Self::Apply(Manifest { slot, object, .. }) => apply(client, slot, &patch_params().force(), object).await,
            Self::Save(secret) => secrets::save(client, secret).await,
            // Not forced: a conflict means that the count has changed since it was read.
            Self::HandOverReplicas { deployment, replicas } => {
                let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas}});
                apply(client, deployment, &PatchParams::apply(HANDOVER_MANAGER), &object).await
            }
            Self::Delete { slot, uid } => {
                tracing::info!(%slot, "deleting");
                let same_object = Preconditions { uid: uid.clone(), resource_version: None };
                let deleted = slot
                    .api(client)
                    .delete_opt(&slot.name, &DeleteParams::background().preconditions(same_object))
                    .await;
                deleted.map(drop).map_err(RequestError::during(format!("delete {slot}")))
            }
        }
    }
}

async fn apply(client: &Client, slot: &Slot, params: &PatchParams, object: &Value) -> Result<(), RequestError> {
    tracing::info!(%slot, "applying");
    let applied = slot.api(client).patch(&slot.name, params, &Patch::Apply(object)).await;
    applied.map(drop).map_err(RequestError::during(format!("apply {slot}")))
}
