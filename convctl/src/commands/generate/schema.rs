//! `convctl generate schema`: the JSON Schema of a config, for editors. Unlike the CRD's, it describes nested rules.

use anyhow::Result;
use conversion_api::TargetKind;
use serde_json::{Value, json};

use crate::{Verdict, output};

pub fn run() -> Result<Verdict> {
    output::print(&output::json(&schema())?).map(|()| Verdict::Passed)
}

fn schema() -> Value {
    let [mut spec, of_xrd] = [TargetKind::Crd, TargetKind::Xrd].map(|kind| {
        json!(conversion_api::config_crd(kind))["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
    });
    spec["properties"]["targetXRD"] = of_xrd["properties"]["targetXRD"].clone();
    if let Some(required) = spec["required"].as_array_mut() {
        required.retain(|key| key != "targetCRD");
    }
    let mut rule = spec["properties"]["spokes"]["items"]["properties"]["rules"]["items"].clone();
    translate(&mut spec);
    translate(&mut rule);
    let needs_target = |kind: TargetKind| {
        let target = json!({"required": [format!("target{kind}")]});
        json!({"if": {"properties": {"kind": {"const": kind.config_kind()}}}, "then": {"properties": {"spec": target}}})
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "CRDConversionConfig or XRDConversionConfig",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": TargetKind::Crd.config_resource().api_version},
            "kind": {"enum": TargetKind::ALL.map(TargetKind::config_kind)},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": {"type": "object"},
        },
        "allOf": TargetKind::ALL.map(needs_target),
        "definitions": {"rule": rule},
    })
}

/// From Kubernetes' dialect, in which an unknown key is pruned, to one in which it is an error.
fn translate(node: &mut Value) {
    let Some(keywords) = node.as_object_mut() else { return };
    if keywords.contains_key("properties") && !keywords.contains_key("x-kubernetes-preserve-unknown-fields") {
        keywords.insert("additionalProperties".to_owned(), false.into());
    }
    keywords.retain(|key, _| !key.starts_with("x-kubernetes-") && key != "nullable");
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                for (key, field) in fields {
                    if key == "rules" {
                        field["items"] = json!({"$ref": "#/definitions/rule"});
                    }
                    translate(field);
                }
            }
            ("items" | "additionalProperties", inner) => translate(inner),
            _ => {}
        }
    }
}
