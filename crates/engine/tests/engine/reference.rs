//! Runs the examples in `docs/reference/rules.md`, and checks that it covers the language.
//!
//! An example is a YAML block with `rules`, a `hub` object and a `spoke` object. Each must convert to the other,
//! unless `returns` shows how the one that comes first differs when it comes back. The schemas are read off the
//! objects; a `<!-- schema: ... -->` comment before the block overrides some of them, by JSON pointer.

use conversion_engine::{Code, Strategy, analyze};
use serde_json::{Value, json};

use crate::fixture::{HUB, SPOKE, plan, versions, yaml};

const REFERENCE: &str = include_str!("../../../../docs/reference/rules.md");

fn add_shape(shape: &mut Value, value: &Value) {
    match value {
        Value::Object(fields) => {
            *shape = if shape.is_null() { json!({}) } else { shape.take() };
            fields.iter().for_each(|(key, field)| add_shape(&mut shape[key], field));
        }
        Value::Array(items) => {
            *shape = if shape.is_null() { json!([null]) } else { shape.take() };
            for item in items {
                add_shape(&mut shape[0], item);
            }
        }
        Value::Number(number) => *shape = if number.is_f64() { "number" } else { "integer" }.into(),
        Value::Bool(_) => *shape = "boolean".into(),
        _ => *shape = "string".into(),
    }
}

fn check(block: &str, overrides: &Value) {
    let example = yaml(block);
    let (first, second) =
        if block.find("\nhub:") < block.find("\nspoke:") { ("hub", "spoke") } else { ("spoke", "hub") };
    let returns = example.get("returns").unwrap_or(&example[first]);
    let mut shapes = json!({});
    for (side, object) in [(first, &example[first]), (second, &example[second]), (first, returns)] {
        add_shape(&mut shapes[side], object);
    }
    for (pointer, shape) in overrides.as_object().into_iter().flatten() {
        *shapes.pointer_mut(pointer).unwrap() = shape.clone();
    }
    let rules = json!({"hubVersion": "v2", "ruleSets": example.get("ruleSets").unwrap_or(&json!([])), "spokes": [{"version": "v1", "rules": example["rules"]}]});
    let plan = plan(analyze(
        &serde_json::from_value(rules).unwrap(),
        &versions(&[("v2", &shapes["hub"]), ("v1", &shapes["spoke"])]),
    ));

    let version = |side: &str| if side == "hub" { HUB } else { SPOKE };
    let whole = |side: &str, fragment: &Value| {
        let mut object = fragment.clone();
        object["apiVersion"] = version(side).into();
        object["metadata"]["name"] = "example".into();
        object
    };
    let there = plan.convert_value(&whole(first, &example[first]), version(second)).unwrap();
    assert_eq!(there, whole(second, &example[second]), "{block}");
    assert_eq!(plan.convert_value(&there, version(first)).unwrap(), whole(first, returns), "{block}");
}

fn examples() -> impl Iterator<Item = (&'static str, Value)> {
    let parts: Vec<&str> = REFERENCE.split("```").collect();
    let blocks = (1..parts.len()).step_by(2).filter_map(move |index| {
        let comment = parts[index - 1].trim_end().strip_suffix("-->").and_then(|text| text.rsplit_once("<!-- schema:"));
        Some((parts[index].strip_prefix("yaml")?, comment.map_or(Value::Null, |(_, overrides)| yaml(overrides))))
    });
    blocks.filter(|(block, _)| block.contains("\nhub:"))
}

#[test]
fn every_example_converts_as_shown() {
    for (block, overrides) in examples() {
        check(block, &overrides);
    }
}

#[test]
fn every_strategy_has_an_example_and_every_code_a_row() {
    for strategy in Strategy::ALL {
        let key = format!(" {}:", strategy.as_str().to_lowercase());
        assert!(examples().any(|(block, _)| block.to_lowercase().contains(&key)), "{strategy}");
    }
    for code in Code::ALL {
        assert!(REFERENCE.contains(&format!("| `{code}` |")), "{code}");
    }
}
