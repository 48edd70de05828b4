//! Gives hidden fields back to their owners.
//!
//! The apiserver updates `managedFields` before admission. To it, a write that drops our annotations removes every
//! hidden field, and it takes those from their managers, though the fields then stay.

use serde_json::{Map, Value};

use crate::plan::Plan;
use crate::values::same_value;

/// `sent` is the client's object, and `stored` what will be stored in its place.
pub(super) fn give_back(plan: &Plan, old: &Value, sent: &Value, stored: &Value, guarded: &mut Value) {
    let identity = |entry: &Value| ["manager", "operation", "apiVersion", "subresource"].map(|key| entry[key].clone());
    let earlier = old["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut entries = guarded["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    let mut is_changed = false;
    for entry in earlier.filter(|entry| entry["apiVersion"] != old["apiVersion"]) {
        let convert = |object: &Value| {
            let mut object = object.clone();
            // The apiserver's own comparison had none either.
            object.get_mut("metadata")?.as_object_mut()?.remove("managedFields");
            plan.convert_value(&object, entry["apiVersion"].as_str()?).ok()
        };
        let [old, sent, stored] = [old, sent, stored].map(convert);
        let Some(lost) = taken(&entry["fieldsV1"], [old.as_ref(), sent.as_ref(), stored.as_ref()]) else { continue };
        match entries.iter_mut().find(|known| identity(known) == identity(entry)) {
            Some(known) => json_patch::merge(&mut known["fieldsV1"], &lost),
            None => entries.push(with_fields(entry, lost)),
        }
        is_changed = true;
    }
    if let Some(metadata) = guarded.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| is_changed) {
        metadata.insert("managedFields".to_owned(), entries.into());
    }
}

fn with_fields(entry: &Value, fields: Value) -> Value {
    let mut entry = entry.clone();
    entry["fieldsV1"] = fields;
    entry
}

/// Those of the `owned` fields that the write only seemed to change.
fn taken(owned: &Value, values: [Option<&Value>; 3]) -> Option<Value> {
    let [Some(old), sent, Some(stored)] = values else { return None };
    let owned = owned.as_object().filter(|_| !sent.is_some_and(|sent| same_value(old, sent)))?;
    if owned.is_empty() {
        return same_value(old, stored).then(|| Map::new().into());
    }
    let inside = owned.iter().filter_map(|(element, fields)| match element.as_str() {
        "." => sent.is_none().then(|| (element.clone(), fields.clone())),
        _ => Some((element.clone(), taken(fields, values.map(|value| select(value?, element)))?)),
    });
    Some(inside.collect::<Map<_, _>>()).filter(|inside| !inside.is_empty()).map(Value::Object)
}

/// What an element of a `fieldsV1` path names.
fn select<'v>(value: &'v Value, element: &str) -> Option<&'v Value> {
    let (kind, name) = element.split_once(':')?;
    if kind == "f" {
        return value.get(name);
    }
    let wanted: Value = serde_json::from_str(name).ok()?;
    value.as_array()?.iter().find(|item| match (kind, wanted.as_object()) {
        ("k", Some(keys)) => keys.iter().all(|(key, value)| same_value(&item[key], value)),
        _ => same_value(item, &wanted),
    })
}
