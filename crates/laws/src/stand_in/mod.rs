//! A stand-in for the apiserver, for one object. It calls the engine wherever the apiserver calls a webhook.

mod fields;
mod managers;
mod schema;

use conversion_engine::PRESERVED_PREFIX;
pub(crate) use fields::{Comparison, Path, compare};
pub(crate) use managers::{FieldManager, Versions, managed_fields};
pub use managers::{Manager, managers_of};
pub(crate) use schema::{first_null, with_metadata};
use serde_json::{Value, json};

use crate::{Kind, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    MergePatch,
    JsonPatch,
    /// Server-side, and forced.
    Apply,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    pub version: Version,
    pub is_status: bool,
    pub manager: &'static str,
    pub body: Value,
}

pub(crate) enum Refusal {
    /// Validation met a null at this key.
    Null(String),
    Other(String),
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

#[derive(Clone, Debug)]
pub struct StandIn {
    /// As in etcd.
    pub stored: Option<Value>,
    pub uid: String,
    pub resource_version: String,
    /// Which order an apply visits the managers' versions in, of at most [`Self::ORDERS`].
    pub order: usize,
    /// The guard saw the last update.
    pub(crate) was_guarded: bool,
}

impl StandIn {
    pub const ORDERS: usize = 6;

    pub(crate) fn new() -> Self {
        Self {
            stored: None,
            uid: "0c5e0c4e-5f0b-4b5e-9d53-1f6d0a6b7c01".to_owned(),
            resource_version: "1".to_owned(),
            order: 0,
            was_guarded: false,
        }
    }

    pub fn read(&self, kind: &Kind, version: Version) -> Result<Value, String> {
        let mut object = self.stored.clone().ok_or("the object does not exist")?;
        decode(&mut object, kind);
        let mut object = kind.call_webhook(&object, &kind.api_version(version))?;
        coerce(&mut object, kind);
        object["metadata"]["resourceVersion"] = self.resource_version.as_str().into();
        Ok(object)
    }

    pub(crate) fn send(&mut self, kind: &Kind, request: &Request) -> Result<(), Refusal> {
        let api_version = kind.api_version(request.version);
        let live = self.stored.as_ref().map(|_| self.read(kind, request.version)).transpose()?;
        let empty = json!({"apiVersion": api_version, "kind": Kind::NAME});
        let mut new = self.manage_fields(kind, request, live.as_ref().unwrap_or(&empty))?;
        if let Some(live) = live {
            self.was_guarded = kind.world.is_guarded && concerns_the_guard(&live, &new, request.is_status);
            if self.was_guarded {
                new = kind.guard(&live, &new, request.is_status);
            }
            new = prepare_for_update(&live, new, request.is_status);
        } else {
            copy(&empty, &mut new, "status");
            let metadata = &mut new["metadata"];
            (metadata["uid"], metadata["generation"]) = (self.uid.as_str().into(), 1.into());
            metadata["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        }
        if let Some(key) = ["spec", "status"].iter().find_map(|section| first_null(&new[section])) {
            return Err(Refusal::Null(key.to_owned()));
        }
        Ok(self.store(kind, new)?)
    }

    fn manage_fields(&self, kind: &Kind, request: &Request, live: &Value) -> Result<Value, String> {
        let Request { verb, is_status, body, .. } = request;
        let api_version = kind.api_version(request.version);
        let schema = kind.schema(&api_version);
        schema::check(live, schema)?;
        let (is_update, name) = (*verb != Verb::Apply, request.manager.to_owned());
        let manager = FieldManager {
            versions: kind,
            managers: managers_of(live),
            writer: Manager { is_update, name, api_version, is_status: *is_status, fields: [].into() },
            ignored: if *is_status { &["metadata", "spec"] } else { &["status"] },
            order: self.order,
        };
        let mut new = live.clone();
        match verb {
            Verb::Create | Verb::Update => new = body.clone(),
            Verb::MergePatch => json_patch::merge(&mut new, body),
            Verb::JsonPatch => {
                let patch: json_patch::Patch =
                    serde_json::from_value(body.clone()).map_err(|error| error.to_string())?;
                json_patch::patch(&mut new, &patch).map_err(|error| error.to_string())?;
            }
            Verb::Apply => {
                let (mut new, managers) = manager.apply(live, body)?;
                // An apply that changes nothing leaves the live object, which has only the stored version's defaults.
                if new != *live {
                    schema::default(&mut new, schema);
                }
                new["metadata"]["managedFields"] = managed_fields(&managers);
                return Ok(new);
            }
        }
        decode(&mut new, kind);
        copy(&Value::Null, &mut new["metadata"], "managedFields");
        // The apiserver would let the write pass, and erase every manager.
        let managers = manager.update(live, &new).map_err(|error| format!("managedFields are lost: {error}"))?;
        new["metadata"]["managedFields"] = managed_fields(&managers);
        Ok(new)
    }

    /// Rewrites the object at the storage version, as a migration does.
    pub(crate) fn migrate(&mut self, kind: &Kind) -> Result<(), String> {
        let refreshed = kind.refresh(&self.read(kind, kind.world.storage)?)?;
        self.store(kind, refreshed)
    }

    fn store(&mut self, kind: &Kind, mut object: Value) -> Result<(), String> {
        copy(&Value::Null, &mut object["metadata"], "resourceVersion");
        let mut object = kind.call_webhook(&object, &kind.api_version(kind.world.storage))?;
        coerce(&mut object, kind);
        if self.stored.as_ref() != Some(&object) {
            self.stored = Some(object);
            self.resource_version = (self.resource_version.parse().unwrap_or(0_u64) + 1).to_string();
        }
        Ok(())
    }
}

impl Versions for Kind {
    fn schema(&self, api_version: &str) -> &Value {
        self.schemas.get(api_version).unwrap_or(&Value::Null)
    }

    fn convert(&self, object: &Value, api_version: &str) -> Result<Value, String> {
        let converted = self.call_webhook(object, api_version)?;
        let explain = |error| format!("failed to convert {object} to {api_version}: {error}");
        schema::check(&converted, self.schema(api_version)).map_err(explain)?;
        Ok(converted)
    }
}

/// Makes one key of `to` as it is in `from`.
pub(crate) fn copy(from: &Value, to: &mut Value, key: &str) {
    match (from.get(key), to.as_object_mut()) {
        (Some(value), _) => to[key] = value.clone(),
        (None, Some(fields)) => drop(fields.remove(key)),
        (None, None) => {}
    }
}

fn coerce(object: &mut Value, kind: &Kind) {
    let schema = kind.schema(object["apiVersion"].as_str().unwrap_or_default());
    schema::prune(object, schema);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
}

fn decode(object: &mut Value, kind: &Kind) {
    coerce(object, kind);
    let schema = kind.schema(object["apiVersion"].as_str().unwrap_or_default());
    schema::default(object, schema);
}

/// The `matchConditions` that the operator registers the guard with.
fn concerns_the_guard(old: &Value, new: &Value, is_status: bool) -> bool {
    let [kept, sent] = [old, new].map(|object| {
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.filter(|(key, _)| key.starts_with(PRESERVED_PREFIX)).collect::<Vec<_>>()
    });
    kept != sent || (!is_status && !kept.is_empty() && old["spec"] != new["spec"])
}

/// `/status` writes only the status and the managers, and the main endpoint everything but the status.
fn prepare_for_update(live: &Value, mut new: Value, is_status: bool) -> Value {
    if is_status {
        let mut kept = live.clone();
        copy(&new, &mut kept, "status");
        copy(&new["metadata"], &mut kept["metadata"], "managedFields");
        return kept;
    }
    copy(live, &mut new, "status");
    for key in ["uid", "creationTimestamp"] {
        copy(&live["metadata"], &mut new["metadata"], key);
    }
    let generation = live["metadata"]["generation"].as_u64().unwrap_or(1) + u64::from(new["spec"] != live["spec"]);
    new["metadata"]["generation"] = generation.into();
    new
}
