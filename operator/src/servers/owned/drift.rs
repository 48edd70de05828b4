//! Tells an edit of an object from what the apiserver itself does to a manifest.

use conversion_engine::quantity_value;
use serde_json::{Value, json};

/// Whether `live` has everything in `wanted`, allowing for what the apiserver does to what it is sent: it adds
/// defaults, leaves out empty values and respells quantities.
pub fn covers(live: &Value, wanted: &Value, quantities: bool) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => fields.iter().all(|(key, field)| {
            covers(&live[key], field, quantities || matches!(key.as_str(), "resources" | "sizeLimit" | "divisor"))
        }),
        (Value::Array(live), Value::Array(wanted)) if wanted.iter().all(Value::is_object) => {
            wanted.iter().all(|item| live.iter().any(|candidate| covers(candidate, item, quantities)))
        }
        (Value::Null, _) => [json!(""), json!(0), json!(false), json!([])].contains(wanted),
        (Value::String(live), Value::String(wanted)) if quantities && live != wanted => {
            quantity_value(live).zip(quantity_value(wanted)).is_some_and(|(a, b)| (a - b).abs() <= b.abs() * 1e-12)
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_respelling_are_not_drift_but_edits_are() {
        let wanted = json!({"args": ["a"], "env": [{"name": "A", "value": ""}], "resources": {"cpu": "0.5", "memory": "1024Mi"}});
        let live = json!({
            "args": ["a"],
            "env": [{"name": "INJECTED"}, {"name": "A"}],
            "resources": {"cpu": "500m", "memory": "1Gi"},
            "imagePullPolicy": "Always",
        });
        assert!(covers(&live, &wanted, false));
        for (field, edited) in [
            ("args", json!(["a", "b"])),
            ("args", Value::Null),
            ("env", json!([{"name": "A", "value": "1"}])),
            ("resources", json!({"cpu": "500m", "memory": "1G"})),
        ] {
            let mut live = live.clone();
            live[field] = edited;
            assert!(!covers(&live, &wanted, false), "{live}");
        }
    }
}
