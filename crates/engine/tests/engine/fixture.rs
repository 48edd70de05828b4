//! Small targets and configs, written in YAML with a shorthand for schemas.
//!
//! A schema is a type's name (`?` makes it nullable), `[item]` for a list, or a map of fields. In a map, `*` gives
//! `additionalProperties`, `[]` makes it a list, and a key that starts with `$` is an OpenAPI keyword.

use conversion_engine::{Analysis, PRESERVED_PREFIX, Plan, Rules, Schemas, VersionSchema, analyze};
use serde_json::{Value, json};

pub const HUB: &str = "example.test/v2";
pub const SPOKE: &str = "example.test/v1";

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).unwrap()
}

pub fn schema(short: &Value) -> Value {
    match short {
        Value::String(name) => {
            let mut schema = match name.trim_end_matches('?') {
                "any" => json!({"x-kubernetes-preserve-unknown-fields": true}),
                "intOrString" => json!({"x-kubernetes-int-or-string": true}),
                kind => json!({"type": kind}),
            };
            if name.ends_with('?') {
                schema["nullable"] = true.into();
            }
            schema
        }
        Value::Array(item) => json!({"type": "array", "items": schema(&item[0])}),
        fields => {
            let mut object = json!({"type": "object"});
            for (key, value) in fields.as_object().unwrap() {
                match key.as_str() {
                    "*" => object["additionalProperties"] = schema(value),
                    "[]" => (object["type"], object["items"]) = ("array".into(), schema(value)),
                    "$open" => object["x-kubernetes-preserve-unknown-fields"] = true.into(),
                    "$keys" => {
                        object["x-kubernetes-list-type"] = "map".into();
                        object["x-kubernetes-list-map-keys"] = value.clone();
                    }
                    keyword if keyword.starts_with('$') => object[&keyword[1..]] = value.clone(),
                    field => object["properties"][field] = schema(value),
                }
            }
            object
        }
    }
}

/// Whole-object schemas in shorthand, by version. The first is stored.
pub fn versions(versions: &[(&str, &Value)]) -> Schemas {
    let version =
        |(name, short): &(&str, &Value)| VersionSchema { name: (*name).into(), served: true, schema: schema(short) };
    Schemas { storage_version: versions[0].0.into(), versions: versions.iter().map(version).collect() }
}

/// A hub `v2`, which is stored, and a spoke `v1`.
#[derive(Clone)]
pub struct Pair {
    pub schemas: Schemas,
    pub rules: Rules,
}

impl Pair {
    /// From the keys `hub` and `spoke` (the schemas of `spec`), `rules`, and `config` (the config's other fields).
    pub fn of(description: &Value) -> Self {
        let root = |side: &str| json!({"spec": description[side], "status": description.get(format!("{side}Status")).unwrap_or(&json!({}))});
        let mut config = json!({"hubVersion": "v2", "spokes": [{"version": "v1", "rules": description["rules"]}]});
        for (key, value) in description["config"].as_object().into_iter().flatten() {
            config[key] = value.clone();
        }
        Self {
            schemas: versions(&[("v2", &root("hub")), ("v1", &root("spoke"))]),
            rules: serde_json::from_value(config).unwrap(),
        }
    }

    pub fn preserving(mut self) -> Self {
        self.rules.preservation = conversion_engine::Preservation::Annotations;
        self
    }

    pub fn analyze(&self) -> Analysis {
        analyze(&self.rules, &self.schemas)
    }

    pub fn plan(&self) -> Plan {
        plan(self.analyze())
    }
}

pub fn plan(analysis: Analysis) -> Plan {
    let errors: Vec<String> = analysis.errors().map(ToString::to_string).collect();
    analysis.plan.unwrap_or_else(|| panic!("the config is invalid: {errors:#?}"))
}

/// A Widget with this `spec`. The keys `$annotations`, `$labels` and `$status` go where they belong, and a spec that
/// has only such keys is left out, unless one is `$emptySpec`.
pub fn widget(api_version: &str, spec: &Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": "Widget", "metadata": {"name": "w", "namespace": "shop"}, "spec": {}});
    let fields = spec.as_object().unwrap();
    for (key, value) in fields {
        match key.as_str() {
            "$annotations" | "$labels" => object["metadata"][&key[1..]] = value.clone(),
            "$status" => object["status"] = value.clone(),
            "$none" | "$emptySpec" => {}
            field => object["spec"][field] = value.clone(),
        }
    }
    if !fields.is_empty() && fields.keys().all(|key| key.starts_with('$') && key != "$emptySpec") {
        object.as_object_mut().unwrap().remove("spec");
    }
    object
}

/// The preserved-field annotations of an object, without their stamps.
pub fn preserved(object: &Value) -> Vec<(String, String)> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours = annotations
        .filter(|(key, _)| key.strip_prefix(PRESERVED_PREFIX).is_some_and(|name| !name.starts_with("under-")));
    ours.map(|(key, value)| (key.clone(), value.as_str().unwrap().to_owned())).collect()
}

/// The object without them and their stamps.
pub fn visible(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.starts_with(PRESERVED_PREFIX));
        if annotations.is_empty() {
            object["metadata"].as_object_mut().unwrap().remove("annotations");
        }
    }
    object
}
