//! Works out, without I/O, the writes that bring an object's kept data up to the present versions and rules.
//!
//! Annotations and `/status` cannot be written together, and a run may end between two writes. So a write is chosen
//! only if the object still means the same after it.

use std::collections::BTreeSet;

use conversion_engine::schema::Schema;
use conversion_engine::{PRESERVED_PREFIX, Plan, VersionSchema, pointer_segment, same_value};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::Failure;

const ANNOTATIONS: &str = "/metadata/annotations";
const STATUS: &str = "/status";

/// The wired rules of a kind that keeps data in annotations, and the ways in which its objects can be written.
#[derive(Debug)]
pub(crate) struct Refresher {
    pub plan: Plan,
    /// Admission then decides what becomes of the annotations.
    pub is_guarded: bool,
    pub has_status_subresource: bool,
    /// The served versions other than the storage version.
    pub others: Vec<VersionSchema>,
}

pub(crate) struct Write {
    /// The object as it is afterwards.
    pub result: Value,
    pub to: Endpoint,
    /// The operations of a JSON patch. A merge patch could not set a null.
    pub operations: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Object,
    Status,
    /// The object at this version. The apiserver converts it there and back, and stores all of the result at once.
    Version(String),
}

pub(crate) fn has_kept_data(object: &ObjectMeta) -> bool {
    object.annotations.iter().flatten().any(|(key, _)| key.starts_with(PRESERVED_PREFIX))
}

impl Refresher {
    /// `None` once the object is as the plan would store it, or as near to that as the guard lets it come.
    pub fn next_write(&self, object: &Value) -> Result<Option<Write>, Failure> {
        // Migrating the claim rewrites that, and Crossplane copies it over.
        if self.plan.keeps_data_of_claim(object) {
            return Ok(None);
        }
        let wanted = self.plan.refresh(object).map_err(|error| Failure {
            summary: format!("its kept data cannot be opened ({})", error.summary()),
            message: error.to_string(),
        })?;
        let changed = changed_parts(object, &wanted);
        if changed.is_empty() {
            return Ok(None);
        }
        let is_safe = |write: &Write| {
            !changed_parts(object, &write.result).is_empty()
                && self.plan.refresh(&write.result).is_ok_and(|meant| self.shows_the_same(&meant, &wanted))
        };
        let mut at_once = self.others.iter().filter_map(|version| self.by_way_of(version, object));
        let first_safe = if self.has_status_subresource && changed.iter().any(|part| part == STATUS) {
            let status_first = Write::between(object, with_status(object, &wanted), Endpoint::Status);
            // An entry may find its list item by what the item holds. Then status and annotations must change together,
            // or the new entries must first stand beside the old.
            let annotations_first = [with_status(&wanted, object), with_further_annotations(object, &wanted)];
            let annotations_first = annotations_first.into_iter().filter(|_| !self.is_guarded);
            let annotations_first = annotations_first.map(|result| Write::between(object, result, Endpoint::Object));
            [status_first].into_iter().chain(at_once).chain(annotations_first).find(is_safe)
        } else {
            let mut direct = Write::between(object, wanted.clone(), Endpoint::Object);
            if self.is_guarded {
                direct.result = self.plan.guard(object, &wanted, false);
            }
            // The guard may hold on to annotations as they were written. It has no say in those that conversion writes.
            if changed_parts(&direct.result, &wanted).is_empty() {
                return Ok(Some(direct));
            }
            let complete = at_once.find(is_safe);
            if complete.is_none() && changed_parts(object, &direct.result).is_empty() {
                return Ok(None);
            }
            complete.or(Some(direct).filter(is_safe))
        };
        first_safe.map(Some).ok_or_else(|| {
            Failure::plain(
                "its kept data cannot be moved without risk, so it was left alone; serve a version that shows all of \
                 it, and patch the object once at that version",
            )
        })
    }

    /// At every version. The annotations themselves are not compared, since one value can be kept in several ways.
    fn shows_the_same(&self, one: &Value, other: &Value) -> bool {
        let group = one["apiVersion"].as_str().and_then(|own| own.split_once('/')).unwrap_or_default().0;
        self.plan.spokes().chain([self.plan.hub()]).all(|version| {
            let shown = [one, other].map(|object| self.plan.convert_value(object, &format!("{group}/{version}")).ok());
            match shown.map(|view| view.map(without_kept_data)) {
                [Some(one), Some(other)] => changed_parts(&one, &other).is_empty(),
                [one, other] => one.is_none() && other.is_none(),
            }
        })
    }

    /// `None` unless the object arrives, and the version's defaults leave it as it is.
    fn by_way_of(&self, version: &VersionSchema, object: &Value) -> Option<Write> {
        let own = object["apiVersion"].as_str()?;
        let mut there =
            self.plan.convert_value(object, &format!("{}/{}", own.split_once('/')?.0, version.name)).ok()?;
        if Schema::parse_root(&version.schema).apply_defaults(&mut there) {
            return None;
        }
        let result = self.plan.convert_value(&there, own).ok()?;
        Some(Write { result, to: Endpoint::Version(version.name.clone()), operations: Vec::new() })
    }
}

impl Write {
    fn between(object: &Value, result: Value, to: Endpoint) -> Self {
        let operation = |path: String| match result.pointer(&path) {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        };
        Self { operations: changed_parts(object, &result).into_iter().map(operation).collect(), result, to }
    }
}

/// The pointers of the parts that differ, of those that conversion may change.
fn changed_parts(before: &Value, after: &Value) -> Vec<String> {
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    let keys: BTreeSet<_> = keys.filter(|key| *key != "metadata").collect();
    let parts = keys.into_iter().map(|key| format!("/{}", pointer_segment(key)));
    let differs = |part: &String| match (before.pointer(part), after.pointer(part)) {
        (Some(before), Some(after)) => !same_value(before, after),
        // The apiserver stores no empty map in metadata.
        (Some(only), None) | (None, Some(only)) => !(part.starts_with("/metadata/") && *only == json!({})),
        (None, None) => false,
    };
    parts.chain([ANNOTATIONS, "/metadata/labels"].map(str::to_owned)).filter(differs).collect()
}

fn without_kept_data(mut object: Value) -> Value {
    if let Some(annotations) = object.pointer_mut(ANNOTATIONS).and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.starts_with(PRESERVED_PREFIX));
    }
    object
}

fn with_status(object: &Value, source: &Value) -> Value {
    let mut object = object.clone();
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        fields.extend(source.get("status").map(|status| ("status".to_owned(), status.clone())));
    }
    object
}

fn with_further_annotations(object: &Value, source: &Value) -> Value {
    let mut object = object.clone();
    if let Some(annotations) = object.pointer_mut(ANNOTATIONS).and_then(Value::as_object_mut) {
        let further = source.pointer(ANNOTATIONS).and_then(Value::as_object).into_iter().flatten();
        // A second stamp could be taken for that of the old entries.
        let is_entry = |key: &str| key.strip_prefix(PRESERVED_PREFIX).is_some_and(|name| !name.starts_with("under-"));
        for (key, value) in further.filter(|(key, _)| is_entry(key)) {
            annotations.entry(key).or_insert_with(|| value.clone());
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use conversion_engine::{Schemas, analyze};

    use super::*;

    /// `v1` has every field, in `spec` and in the items of `status.firings`. `v2` is stored, and has these.
    fn plan(stored_fields: &[&str]) -> Plan {
        let version = |name: &str, fields: &[&str]| {
            let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
            let record = json!({"type": "object", "properties": fields});
            let status = json!({"type": "object", "properties": {"firings": {"type": "array", "items": record}}});
            let schema = json!({"type": "object", "properties": {"spec": record, "status": status}});
            VersionSchema { name: name.into(), served: true, schema }
        };
        let versions = vec![version("v1", &["clay", "glaze", "cone"]), version("v2", stored_fields)];
        let rules = json!({"hubVersion": "v2", "preservation": "Annotations", "spokes": [{"version": "v1"}]});
        let schemas = Schemas { storage_version: "v2".into(), versions };
        analyze(&serde_json::from_value(rules).unwrap(), &schemas).plan.unwrap()
    }

    /// For a `v2` that has gained `glaze`.
    fn refresher() -> Refresher {
        Refresher {
            plan: plan(&["clay", "glaze"]),
            is_guarded: false,
            has_status_subresource: true,
            others: Vec::new(),
        }
    }

    /// Stores a kiln while `v2` has only `clay`, and refreshes it. No write may change what `v1` shows.
    fn writes(refresher: &Refresher, fields: &Value) -> Result<Vec<Endpoint>, Failure> {
        let metadata = json!({"name": "a", "uid": "1"});
        let kiln = json!({"apiVersion": "a.test/v1", "kind": "Kiln", "metadata": metadata, "spec": fields, "status": {"firings": [fields]}});
        let (mut stored, mut writes) = (plan(&["clay"]).convert_value(&kiln, "a.test/v2").unwrap(), Vec::new());
        while let Some(Write { result, to, operations }) = refresher.next_write(&stored)? {
            let fits = |operation: &Value| (operation["path"] == STATUS) == (to == Endpoint::Status);
            assert!(!refresher.has_status_subresource || operations.iter().all(fits));
            stored = result;
            writes.push(to);
            let shown = refresher.plan.convert_value(&stored, "a.test/v1").unwrap();
            assert_eq!([&shown["spec"], &shown["status"]], [&kiln["spec"], &kiln["status"]], "after {writes:?}");
            assert!(writes.len() <= 3);
        }
        assert_eq!([&stored["spec"]["glaze"], &stored["status"]["firings"][0]["glaze"]], [&fields["glaze"]; 2]);
        Ok(writes)
    }

    #[test]
    fn a_gained_field_reaches_the_status_before_its_annotation_goes() {
        let fields = json!({"clay": "red", "glaze": "ash"});
        assert_eq!(writes(&refresher(), &fields).unwrap(), [Endpoint::Status, Endpoint::Object]);
        let plain = Refresher { has_status_subresource: false, ..refresher() };
        assert_eq!(writes(&plain, &fields).unwrap(), [Endpoint::Object]);
    }

    #[test]
    fn a_field_that_stays_hidden_in_a_keyless_item_survives_every_write() {
        let fields = json!({"clay": "red", "glaze": "ash", "cone": "6"});
        assert_eq!(writes(&refresher(), &fields).unwrap(), [Endpoint::Object, Endpoint::Status, Endpoint::Object]);
        let mut guarded = Refresher { is_guarded: true, ..refresher() };
        assert!(writes(&guarded, &fields).unwrap_err().summary.contains("left alone"));
        guarded.others.push(VersionSchema { name: "v1".into(), served: true, schema: json!({}) });
        assert_eq!(writes(&guarded, &fields).unwrap(), [Endpoint::Version("v1".into())]);
    }

    #[test]
    fn under_the_guard_the_writes_come_to_an_end_with_no_other_version_served() {
        let guarded = Refresher { is_guarded: true, ..refresher() };
        let writes = writes(&guarded, &json!({"clay": "red", "glaze": "ash"})).unwrap();
        assert_eq!(writes[..2], [Endpoint::Status, Endpoint::Object]);
    }

    #[test]
    fn an_object_with_nothing_kept_needs_no_write() {
        assert_eq!(writes(&refresher(), &json!({"clay": "red"})).unwrap(), []);
    }
}
