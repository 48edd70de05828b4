//! The `metadata` of an `x-kubernetes-embedded-resource`. The apiserver reads it into Go's `ObjectMeta` and writes that
//! out again, whatever the schema declares.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value, json};

use super::{Kind, Schema};
use crate::values::names::{is_dns_label, is_valid_slot};

/// Go writes these even when they are zero. It leaves out any other field that is.
const POINTERS: [&str; 4] = ["deletionGracePeriodSeconds", "controller", "blockOwnerDeletion", "fieldsV1"];
const OWNER_IDENTITY: [&str; 4] = ["apiVersion", "kind", "name", "uid"];

static OBJECT_META: LazyLock<Schema> = LazyLock::new(|| {
    let [text, integer, flag] = ["string", "integer", "boolean"].map(|kind| json!({"type": kind}));
    let time = json!({"type": "string", "format": "date-time"});
    let map = json!({"type": "object", "additionalProperties": text});
    let list = |fields: Value| json!({"type": "array", "items": {"type": "object", "properties": fields}});
    let mut owners = list(json!({
        "apiVersion": text, "kind": text, "name": text, "uid": text, "controller": flag, "blockOwnerDeletion": flag,
    }));
    owners["items"]["required"] = json!(OWNER_IDENTITY);
    let fields = json!({
        "name": text, "generateName": text, "namespace": text, "selfLink": text, "uid": text, "resourceVersion": text,
        "generation": {"type": "integer", "minimum": 0}, "deletionGracePeriodSeconds": integer,
        "creationTimestamp": time, "deletionTimestamp": time, "labels": map, "annotations": map,
        "finalizers": {"type": "array", "items": text},
        "ownerReferences": owners,
        "managedFields": list(json!({
            "manager": text, "operation": text, "apiVersion": text, "time": time, "fieldsType": text, "subresource": text,
            "fieldsV1": {"x-kubernetes-preserve-unknown-fields": true},
        })),
    });
    Schema { is_object_meta: true, ..Schema::parse(&json!({"type": "object", "properties": fields})) }
});

impl Schema {
    /// `x-kubernetes-embedded-resource`.
    pub fn is_embedded_resource(&self) -> bool {
        self.is_embedded
    }

    /// What the schema itself says of these three fields still gives defaults and constraints.
    pub(super) fn into_embedded(mut self) -> Self {
        for key in ["apiVersion", "kind"] {
            self.properties.entry(key.to_owned()).or_insert_with(|| Self::of_kind(Kind::String));
        }
        let metadata = match self.properties.get("metadata") {
            Some(declared) => OBJECT_META.constrained_by(declared),
            None => Self { nullable: true, ..OBJECT_META.clone() },
        };
        self.properties.insert("metadata".to_owned(), Arc::new(metadata));
        Self { kind: Kind::Object, is_embedded: true, ..self }
    }

    fn constrained_by(&self, declared: &Self) -> Self {
        let mut properties = self.properties.clone();
        for (key, inner) in &declared.properties {
            properties.extend(self.field(key).map(|own| (key.clone(), Arc::new(own.constrained_by(inner)))));
        }
        let Self { nullable, default, has_defaults_inside, .. } = declared.clone();
        Self { properties, nullable, default, has_defaults_inside, all_of: vec![declared.clone()], ..self.clone() }
    }
}

/// What becomes of a field of the wrong type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Malformed {
    /// As on a read.
    Dropped,
    /// For validation to refuse, as on a write.
    Left,
}

/// Makes `metadata` what the apiserver would hold. Returns whether a field was malformed.
pub(crate) fn coerce_metadata(metadata: &mut Value, malformed: Malformed) -> bool {
    if metadata.is_null() {
        *metadata = Map::new().into();
    }
    let Some(fields) = metadata.as_object_mut() else { return true };
    let mut found = false;
    fields.retain(|key, value| {
        let Some(schema) = OBJECT_META.properties.get(key).filter(|_| !value.is_null()) else { return false };
        let Some(written) = through_go(value, schema) else {
            found = true;
            return malformed == Malformed::Left;
        };
        *value = written;
        !is_left_out(key, value)
    });
    found
}

fn is_left_out(key: &str, value: &Value) -> bool {
    value.is_null() || (!POINTERS.contains(&key) && [json!(""), json!(0), json!({}), json!([])].contains(value))
}

/// `None` if Go cannot read it. Null is read as zero.
fn through_go(value: &Value, schema: &Schema) -> Option<Value> {
    Some(match (value, schema.kind) {
        (Value::String(text), Kind::String) if schema.format.is_some() => {
            let is_strict = crate::values::formats::is_valid("date-time", text) && !text.contains(['t', 'z']);
            match format!("{:.0}", text.parse::<jiff::Timestamp>().ok().filter(|_| is_strict)?) {
                zero if zero == "0001-01-01T00:00:00Z" => Value::Null,
                time if time.starts_with('-') => return None,
                time => time.into(),
            }
        }
        (Value::Number(number), Kind::Integer) if !super::validate::is_int64(number) => return None,
        (Value::Null, Kind::String) => "".into(),
        (Value::Null, Kind::Object) => through_go(&Map::new().into(), schema)?,
        (Value::Array(items), Kind::Array) => {
            items.iter().map(|item| through_go(item, schema.item())).collect::<Option<_>>()?
        }
        (Value::Object(fields), Kind::Object) => {
            let mut written: Map<_, _> = schema.required.iter().map(|key| (key.clone(), "".into())).collect();
            let is_map = schema.values.is_some();
            for (key, field) in fields.iter().filter(|(_, field)| is_map || !field.is_null()) {
                let Some(inner) = schema.field(key) else { continue };
                let field = through_go(field, inner)?;
                written.extend((is_map || !is_left_out(key, &field)).then(|| (key.clone(), field)));
            }
            written.into()
        }
        (value, kind) => Kind::of(value).is_some_and(|own| kind.holds(own)).then(|| value.clone())?,
    })
}

/// The fields that the apiserver refuses though validation by the schema lets them pass.
pub(super) fn invalid_fields(resource: &Map<String, Value>) -> Vec<&'static str> {
    let (text, metadata) = (|key: &str| resource.get(key)?.as_str(), resource.get("metadata").unwrap_or(&Value::Null));
    let holds = |key: &str, is_valid: &dyn Fn(&str) -> bool| metadata[key].as_str().is_none_or(is_valid);
    let has_valid = |map: &str| {
        let mut entries = metadata[map].as_object().into_iter().flatten();
        entries.all(|(key, value)| is_valid_slot(map, key, value.as_str().unwrap_or_default()))
    };
    let items = |key: &str| metadata[key].as_array().into_iter().flatten();
    let is_kind =
        |kind: &str| kind.starts_with(|c: char| c.is_ascii_alphabetic()) && is_dns_label(&kind.to_lowercase());
    let is_finalizer = |name: &Value| is_valid_slot("labels", name.as_str().unwrap_or_default(), "");
    let are_owners_valid = items("ownerReferences").all(|owner| OWNER_IDENTITY.iter().all(|key| owner[key] != ""))
        && items("ownerReferences").filter(|owner| owner["controller"] == true).count() < 2;
    let checks = [
        ("apiVersion", text("apiVersion").is_some_and(|text| !text.is_empty() && text.matches('/').count() < 2)),
        ("kind", text("kind").is_some_and(is_kind)),
        ("metadata.name", holds("name", &|name| !matches!(name, "." | "..") && !name.contains(['/', '%']))),
        ("metadata.generateName", holds("generateName", &|prefix| !prefix.contains(['/', '%']))),
        ("metadata.namespace", holds("namespace", &|namespace| namespace.is_empty() || is_dns_label(namespace))),
        ("metadata.creationTimestamp", !metadata["creationTimestamp"].is_array()),
        ("metadata.deletionTimestamp", !metadata["deletionTimestamp"].is_array()),
        ("metadata.labels", has_valid("labels")),
        ("metadata.annotations", has_valid("annotations")),
        ("metadata.finalizers", items("finalizers").all(is_finalizer)),
        ("metadata.ownerReferences", are_owners_valid),
    ];
    checks.into_iter().filter_map(|(path, is_valid)| (!is_valid).then_some(path)).collect()
}
