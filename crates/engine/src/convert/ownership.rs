//! Gives hidden fields back to their owners.
//!
//! The apiserver updates `managedFields` before admission. To it, a write that drops our annotations removes every
//! hidden field, and it takes those from their managers, though the fields then stay.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::document::parse_value;
use crate::json::same_value;
use crate::plan::{Plan, version_of};
use crate::preservation::PRESERVED_PREFIX;

/// `sent` is the client's object, and `stored` what will be stored in its place.
pub(super) fn give_back(plan: &Plan, old: &Value, sent: &Value, stored: &Value, guarded: &mut Value) {
    let identity = |entry: &Value| ["manager", "operation", "apiVersion", "subresource"].map(|key| entry[key].clone());
    let earlier = old["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut entries = guarded["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    let mut is_changed = false;
    // An applier has one entry, so a second, at the version that it has left, would take the place of its present one.
    let has_moved = |entry: &Value| {
        let is_same =
            |known: &Value| ["manager", "operation", "subresource"].iter().all(|key| known[key] == entry[key]);
        let mut present = sent["metadata"]["managedFields"].as_array().into_iter().flatten();
        entry["operation"] == "Apply"
            && present.any(|known| is_same(known) && known["apiVersion"] != entry["apiVersion"])
    };
    // An object may have any number of appliers, but has few versions.
    let mut views = HashMap::new();
    for entry in earlier.filter(|entry| entry["apiVersion"] != old["apiVersion"] && !has_moved(entry)) {
        let Some(version) = entry["apiVersion"].as_str().and_then(|it| plan.position(version_of(it))) else { continue };
        let convert = |object: &Value| {
            let mut object = object.clone();
            // The apiserver's own comparison had none either.
            object.get_mut("metadata")?.as_object_mut()?.remove("managedFields");
            plan.convert_value(&object, entry["apiVersion"].as_str()?).ok()
        };
        let [old, sent, stored] = views.entry(version).or_insert_with(|| [old, sent, stored].map(convert));
        let Some(lost) = taken(&entry["fieldsV1"], [old.as_ref(), sent.as_ref(), stored.as_ref()]) else { continue };
        match entries.iter_mut().find(|known| identity(known) == identity(entry)) {
            Some(known) => unite(&mut known["fieldsV1"], &lost),
            None => entries.push(with_fields(entry, lost)),
        }
        is_changed = true;
    }
    is_changed |= release_overruled(old, sent, &mut entries);
    if let Some(metadata) = guarded.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| is_changed) {
        metadata.insert("managedFields".to_owned(), entries.into());
    }
}

/// A client that sent other preserved annotations than the object keeps has not written them, and must not own them:
/// their hidden fields could then no longer be dropped by apply. Returns whether it did own any.
fn release_overruled(old: &Value, sent: &Value, entries: &mut Vec<Value>) -> bool {
    let [kept, written] = [old, sent].map(|object| &object["metadata"]["annotations"]);
    let is_overruled = |element: &str| {
        element.strip_prefix("f:").is_some_and(|key| key.starts_with(PRESERVED_PREFIX) && kept[key] != written[key])
    };
    let before = entries.clone();
    entries.retain_mut(|entry| {
        let owned = entry.pointer_mut("/fieldsV1/f:metadata/f:annotations").and_then(Value::as_object_mut);
        let Some(owned) = owned.filter(|owned| owned.keys().any(|element| is_overruled(element))) else { return true };
        owned.retain(|element, _| !is_overruled(element));
        // An empty set would stand for the map itself.
        let mut is_empty = owned.keys().all(|element| element == ".");
        for (parent, key) in [("/fieldsV1/f:metadata", "f:annotations"), ("/fieldsV1", "f:metadata")] {
            if let Some(parent) = entry.pointer_mut(parent).and_then(Value::as_object_mut).filter(|_| is_empty) {
                parent.remove(key);
                is_empty = parent.is_empty();
            }
        }
        !is_empty
    });
    *entries != before
}

/// Adds to a `fieldsV1` set. A member is `{}` while it has none inside, and from then on has the key `.`.
fn unite(set: &mut Value, more: &Value) {
    let (Some(set), Some(more)) = (set.as_object_mut(), more.as_object()) else { return };
    for (element, inside) in more {
        let Some(known) = set.get_mut(element) else {
            set.insert(element.clone(), inside.clone());
            continue;
        };
        let is_leaf = |fields: &Value| fields.as_object().is_some_and(Map::is_empty);
        if is_leaf(known) != is_leaf(inside) {
            unite(known, &serde_json::json!({".": {}}));
        }
        unite(known, inside);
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
    let wanted = parse_value(name).ok()?;
    value.as_array()?.iter().find(|item| match (kind, wanted.as_object()) {
        ("k", Some(keys)) => keys.iter().all(|(key, value)| same_value(&item[key], value)),
        _ => same_value(item, &wanted),
    })
}
