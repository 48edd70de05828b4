//! Schemas and configs in a few words of YAML, for the tests of the commands that write rules.
#![expect(clippy::unwrap_used, reason = "a helper of tests")]

use serde_json::{Value, json};

use crate::project::{Project, items};

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}:\n{text}"))
}

/// A type's name, `[item]` for a list, `{$values: value}` for a map, or an object's fields. Any other key that
/// starts with `$` is a keyword.
pub fn schema(sketch: &Value) -> Value {
    let Value::Object(entries) = sketch else {
        return match sketch.get(0) {
            Some(item) => json!({"type": "array", "items": schema(item)}),
            None => json!({"type": sketch}),
        };
    };
    let mut node = json!({"type": "object"});
    for (key, value) in entries {
        match key.strip_prefix('$') {
            Some("values") => node["additionalProperties"] = schema(value),
            Some("items") => (node["type"], node["items"]) = (json!("array"), schema(value)),
            Some(keyword) => node[keyword] = value.clone(),
            None => node["properties"][key] = schema(value),
        }
    }
    node
}

/// Looms with these sketches as the `spec` of v1, v2 and so on, of which v2 is the hub.
pub fn project(specs: &[&str], config: &str) -> Project {
    let fields: Vec<Value> = specs.iter().map(|spec| schema(&yaml(spec))["properties"].clone()).collect();
    Project::with(&fields, yaml(config))
}

/// Each rule as `{Strategy: block}`, at any depth and in a fixed order. Each of a map of renames is a rule.
pub fn brief(rules: &Value) -> Value {
    let shorten = |rule: &Value| {
        let (key, block) = rule.as_object().unwrap().iter().find(|(_, value)| value.is_object()).unwrap();
        let mut block = block.clone();
        if key == "renames" {
            let rename = |(hub, spoke)| json!({"FieldRename": {"hubPath": hub, "spokePath": spoke}});
            return block.as_object().unwrap().iter().map(rename).collect();
        }
        if let Some(nested) = block.get_mut("rules") {
            *nested = brief(nested);
        }
        vec![json!({key[..1].to_uppercase() + &key[1..]: block})]
    };
    let mut rules: Vec<Value> = items(rules).flat_map(shorten).collect();
    rules.sort_by_key(Value::to_string);
    rules.into()
}

/// The config with the `#` taken from each rule that it offers, and without `hidden`.
pub fn with_guesses(config: &str) -> Value {
    let mut is_offered = false;
    let mut switch_on = |line: &str| {
        let code = line.trim_start().strip_prefix("# ").unwrap_or_default();
        is_offered = code.starts_with("- ") || code == "rules:" || is_offered && code.starts_with(' ');
        if is_offered { line.replacen("# ", "", 1) } else { line.to_owned() }
    };
    let mut config = yaml(&config.lines().map(|line| switch_on(line) + "\n").collect::<String>());
    for spoke in config["spec"]["spokes"].as_array_mut().unwrap() {
        spoke.as_object_mut().unwrap().remove("hidden");
    }
    config
}
