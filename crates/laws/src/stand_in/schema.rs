//! What the apiserver does with a structural schema: pruning, defaulting, and checking types.

use serde_json::{Value, json};

/// The schema with the fields that every object has.
pub(crate) fn with_metadata(schema: &Value) -> Value {
    let text = json!({"type": "string"});
    let map = json!({"type": "object", "additionalProperties": text});
    let metadata = json!({
        "name": text, "namespace": text, "uid": text, "resourceVersion": text, "creationTimestamp": text,
        "generation": {"type": "integer"}, "labels": map, "annotations": map, "managedFields": {"type": "array"},
    });
    let mut schema = schema.clone();
    let properties = &mut schema["properties"];
    (properties["apiVersion"], properties["kind"]) = (text.clone(), text);
    properties["metadata"] = json!({"type": "object", "properties": metadata});
    schema
}

pub(super) fn child<'s>(schema: &'s Value, key: &str) -> Option<&'s Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))
}

/// Drops undeclared fields and nulls.
pub(super) fn prune(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            child(schema, key).inspect(|schema| prune(field, schema)).is_some() && !field.is_null()
        }),
        Value::Array(items) => {
            if let Some(schema) = schema.get("items") {
                for item in items {
                    prune(item, schema);
                }
            }
        }
        _ => {}
    }
}

pub(super) fn default(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default").filter(|_| fields.get(key).is_none_or(Value::is_null)) {
                    fields.insert(key.clone(), default.clone());
                }
            }
            fields.iter_mut().for_each(|(key, field)| default(field, child(schema, key).unwrap_or(&Value::Null)));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| default(item, &schema["items"])),
        _ => {}
    }
}

/// The field manager's check of an object, which lets nulls pass.
pub(super) fn check(value: &Value, schema: &Value) -> Result<(), String> {
    match (value, schema["type"].as_str().unwrap_or_default()) {
        (Value::Object(fields), "object") => fields.iter().try_for_each(|(key, field)| {
            let schema = child(schema, key).ok_or_else(|| format!(".{key}: field not declared in schema"))?;
            check(field, schema).map_err(|error| format!(".{key}{error}"))
        }),
        (Value::Array(items), "array") => items.iter().try_for_each(|item| {
            if schema["x-kubernetes-list-map-keys"][0].as_str().is_some_and(|key| item.get(key).is_none()) {
                return Err(": an item of a keyed list has no key".to_owned());
            }
            schema.get("items").map_or(Ok(()), |schema| check(item, schema))
        }),
        (Value::Null, _)
        | (Value::String(_), "string")
        | (Value::Number(_), "integer")
        | (Value::Bool(_), "boolean") => Ok(()),
        (_, expected) => Err(format!(": expected {expected}, got {value}")),
    }
}

/// The key of a null, which validation refuses.
pub(crate) fn first_null(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, field)| if field.is_null() { Some(key.as_str()) } else { first_null(field) })
        }
        Value::Array(items) => items.iter().find_map(first_null),
        _ => None,
    }
}
