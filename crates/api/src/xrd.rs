//! The schema of the CRDs that Crossplane generates from an XRD.

use serde_json::{Map, Value, json};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// The keywords that Crossplane takes from an XRD's `spec` and `status`. Of `spec` it also takes [`KEEPS_UNKNOWN`].
const COPIED: [&str; 4] = ["properties", "required", "oneOf", "x-kubernetes-validations"];

const LEGACY_SPEC: &[&str] = &[
    "compositionRef",
    "compositionSelector",
    "compositionRevisionRef",
    "compositionRevisionSelector",
    "compositionUpdatePolicy",
    "resourceRefs",
    "claimRef",
    "writeConnectionSecretToRef",
];
const CLAIM_SPEC: &[&str] = &["resourceRef", "compositeDeletePolicy"];
const LEGACY_STATUS: &[&str] = &["conditions", "connectionDetails", "claimConditionTypes"];
/// Only some releases have these, so under the others an XRD may use their names for fields of its own.
const FORMER_LEGACY_SPEC: &[&str] = &["publishConnectionDetailsTo", "environmentConfigRefs"];
const FORMER_STATUS: &[&str] = &["crossplane"];

/// One schema stands for the composite's and the claim's. Crossplane's own fields replace any of the same name. Opaque
/// and alike in every version, they pass through conversion untouched.
pub(crate) fn generated_schema(declared: &Value, xrd: &Value) -> Value {
    let is_legacy = match xrd["spec"]["scope"].as_str() {
        Some(scope) => scope == "LegacyCluster",
        None => xrd["apiVersion"] == "apiextensions.crossplane.io/v1",
    };
    let section = |name: &str, fields: &[&str], former: &[&str]| {
        let is_copied = |keyword: &str| COPIED.contains(&keyword) || (name == "spec" && keyword == KEEPS_UNKNOWN);
        let mut section = entries(&declared["properties"][name]);
        section.retain(|keyword, _| is_copied(keyword));
        let is_free = |field: &&&str| {
            let mut versions = xrd["spec"]["versions"].as_array().into_iter().flatten();
            versions
                .all(|version| version["schema"]["openAPIV3Schema"]["properties"][name]["properties"][field].is_null())
        };
        let mut properties = entries(&declared["properties"][name]["properties"]);
        let own = fields.iter().chain(former.iter().filter(is_free));
        properties.extend(own.map(|field| ((*field).to_owned(), json!({KEEPS_UNKNOWN: true}))));
        section.extend([("type".to_owned(), "object".into()), ("properties".to_owned(), properties.into())]);
        Value::from(section)
    };
    let of_claim = if xrd["spec"]["claimNames"].is_object() { CLAIM_SPEC } else { &[] };
    let (spec, status) = if is_legacy {
        (section("spec", &[LEGACY_SPEC, of_claim].concat(), FORMER_LEGACY_SPEC), section("status", LEGACY_STATUS, &[]))
    } else {
        (section("spec", &[&["crossplane"], of_claim].concat(), &[]), section("status", &["conditions"], FORMER_STATUS))
    };
    json!({"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}})
}

fn entries(node: &Value) -> Map<String, Value> {
    node.as_object().cloned().unwrap_or_default()
}
