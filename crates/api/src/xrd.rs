//! The schema of the CRDs that Crossplane generates from an XRD.

use conversion_engine::schema::{ClaimKinds, Reserved};
use serde_json::{Map, Value, json};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// The keywords that Crossplane takes from an XRD's `spec` and `status`. Of `spec` it also takes [`KEEPS_UNKNOWN`].
const COPIED: [&str; 4] = ["properties", "required", "oneOf", "x-kubernetes-validations"];

/// Crossplane allows no more, whatever the XRD says.
const MAX_NAME_LENGTH: u64 = 63;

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

/// With a claim, Crossplane replaces these in one of its two CRDs only.
const OF_ONE_CRD: [&str; 4] = ["resourceRef", "compositeDeletePolicy", "resourceRefs", "claimRef"];

/// The keys of those of Crossplane's fields that are objects.
fn keys_of(field: &str) -> Option<&'static [&'static str]> {
    Some(match field {
        "compositionRef" | "compositionRevisionRef" => &["name"],
        "compositionSelector" | "compositionRevisionSelector" => &["matchLabels"],
        "claimRef" => &["apiVersion", "kind", "namespace", "name"],
        "resourceRef" => &["apiVersion", "kind", "name"],
        "writeConnectionSecretToRef" => &["name", "namespace"],
        "connectionDetails" => &["lastPublishedTime"],
        // All but `claimRef` and `writeConnectionSecretToRef`.
        "crossplane" => &LEGACY_SPEC[..6],
        _ => return None,
    })
}

/// Whether an XRD has Crossplane's own fields in `spec` itself, and not in `spec.crossplane`.
pub fn is_legacy(xrd: &Value) -> bool {
    match xrd["spec"]["scope"].as_str() {
        Some(scope) => scope == "LegacyCluster",
        None => xrd["apiVersion"] == "apiextensions.crossplane.io/v1",
    }
}

/// One schema stands for the composite's and the claim's. Crossplane's own fields replace any of the same name. Opaque
/// and alike in every version, they pass through conversion untouched.
pub(crate) fn generated_schema(declared: &Value, xrd: &Value) -> Value {
    let has_claim = xrd["spec"]["claimNames"].is_object();
    let section = |name: &str, fields: &[&str], former: &[&str]| {
        let is_copied = |keyword: &str| COPIED.contains(&keyword) || (name == "spec" && keyword == KEEPS_UNKNOWN);
        let mut section = entries(&declared["properties"][name]);
        section.retain(|keyword, _| is_copied(keyword));
        let declarations = |field: &str| -> Vec<Value> {
            let versions = xrd["spec"]["versions"].as_array().into_iter().flatten();
            versions
                .map(|it| it["schema"]["openAPIV3Schema"]["properties"][name]["properties"][field].clone())
                .collect()
        };
        let mut properties = entries(&declared["properties"][name]["properties"]);
        let mut reserve = |field: &str, reserved: Option<Reserved>| {
            let mut node = json!({KEEPS_UNKNOWN: true});
            if let Some(reserved) = reserved {
                node[Reserved::KEYWORD] = json!(reserved);
            }
            properties.insert(field.to_owned(), node);
        };
        for field in fields {
            let differs = || declarations(field).windows(2).any(|pair| pair[0] != pair[1]);
            let is_contested = has_claim && OF_ONE_CRD.contains(field) && differs();
            let keys = keys_of(field).map(|keys| Reserved::Keys(keys.iter().map(|key| (*key).to_owned()).collect()));
            reserve(field, is_contested.then_some(Reserved::Contested).or(keys));
        }
        for field in former.iter().filter(|field| declarations(field).iter().all(Value::is_null)) {
            reserve(field, Some(Reserved::MayBeAbsent));
        }
        section.extend([("type".to_owned(), "object".into()), ("properties".to_owned(), properties.into())]);
        Value::from(section)
    };
    let of_claim = if has_claim { CLAIM_SPEC } else { &[] };
    let (spec, status) = if is_legacy(xrd) {
        (section("spec", &[LEGACY_SPEC, of_claim].concat(), FORMER_LEGACY_SPEC), section("status", LEGACY_STATUS, &[]))
    } else {
        (section("spec", &[&["crossplane"], of_claim].concat(), &[]), section("status", &["conditions"], FORMER_STATUS))
    };
    let mut schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}});
    if let [Some(composite), Some(claim)] = ["names", "claimNames"].map(|names| xrd["spec"][names]["kind"].as_str()) {
        schema[ClaimKinds::KEYWORD] = json!(ClaimKinds { composite: composite.to_owned(), claim: claim.to_owned() });
    }
    let longest_name = declared["properties"]["metadata"]["properties"]["name"]["maxLength"].as_u64();
    if let Some(length) = longest_name.filter(|length| *length < MAX_NAME_LENGTH) {
        schema["properties"]["metadata"] = json!({"properties": {"name": {"type": "string", "maxLength": length}}});
    }
    schema
}

fn entries(node: &Value) -> Map<String, Value> {
    node.as_object().cloned().unwrap_or_default()
}
