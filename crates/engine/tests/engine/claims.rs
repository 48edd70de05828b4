//! The references between a claim and its composite, and the kept data that Crossplane copies from one to the other.

use conversion_engine::schema::ClaimKinds;
use conversion_engine::{PRESERVED_PREFIX, Plan};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE};

/// The stored hub lacks `weight` and `colour`.
fn plan(rules: &Value) -> Plan {
    let hub = json!({"claimRef": {"apiVersion": "string", "name": "string"}, "resourceRef": "any"});
    let mut spoke = hub.clone();
    (spoke["weight"], spoke["colour"]) = (json!("integer"), json!("string"));
    let mut pair = Pair::of(&json!({"hub": hub, "spoke": spoke, "rules": rules})).preserving();
    for version in &mut pair.schemas.versions {
        version.schema[ClaimKinds::KEYWORD] = json!({"composite": "XWidget", "claim": "Widget"});
    }
    pair.plan()
}

fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn only_the_reference_of_each_kind_follows_the_version_and_a_stale_one_is_not_kept() {
    let (plan, other) = (plan(&json!([])), "other.test/v2");
    for (kind, named, [claim_ref, resource_ref]) in [
        ("XWidget", HUB, [SPOKE, HUB]),
        ("XWidget", "example.test/v0", [SPOKE, "example.test/v0"]),
        ("Widget", HUB, [HUB, SPOKE]),
        ("XWidget", other, [other, other]),
    ] {
        let spec = |claim: &str, composite: &str| json!({"claimRef": {"apiVersion": claim}, "resourceRef": {"apiVersion": composite}});
        let converted = plan.convert_value(&object(HUB, kind, "a", &spec(named, named)), SPOKE).unwrap();
        assert_eq!(converted, object(SPOKE, kind, "a", &spec(claim_ref, resource_ref)));
    }
}

#[test]
fn a_rule_on_a_reference_wins() {
    let remap = json!({"path": "spec.claimRef.apiVersion", "mapping": [{"hub": HUB, "spoke": "example.test/own"}]});
    let plan = plan(&json!([{"strategy": "EnumRemap", "enumRemap": remap}]));
    let composite = object(HUB, "XWidget", "a", &json!({"claimRef": {"apiVersion": HUB}}));
    assert_eq!(plan.convert_value(&composite, SPOKE).unwrap()["spec"]["claimRef"]["apiVersion"], "example.test/own");
}

#[test]
fn a_composite_takes_the_kept_data_of_its_own_claim_alone_and_the_guard_keeps_the_rest() {
    let plan = plan(&json!([]));
    let kept = |kind: &str, name: &str, spec: Value| {
        let stored = plan.convert_value(&object(SPOKE, kind, name, &spec), HUB).unwrap();
        stored["metadata"]["annotations"].as_object().cloned().unwrap_or_default()
    };
    let composite = |annotations: &[serde_json::Map<String, Value>]| {
        let mut composite = object(HUB, "XWidget", "x", &json!({"claimRef": {"name": "mine"}}));
        composite["metadata"]["annotations"] = annotations.iter().flat_map(Clone::clone).collect();
        composite
    };
    let shown = |composite: &Value| {
        let view = plan.convert_value(composite, SPOKE).unwrap();
        json!([view["spec"]["weight"], view["spec"]["colour"]])
    };
    let of_claim = |name: &str, weight: u8| kept("Widget", name, json!({"weight": weight}));
    assert_eq!(shown(&composite(&[of_claim("another", 1)])), json!([null, null]));

    let old = composite(&[of_claim("mine", 1), kept("XWidget", "x", json!({"colour": "red"}))]);
    assert_eq!(shown(&old), json!([1, "red"]));
    let forged = kept("XWidget", "x", json!({"colour": "forged"}));
    assert_eq!(shown(&plan.guard(&old, &composite(&[of_claim("mine", 2), forged]), false)), json!([2, "red"]));
    assert_eq!(shown(&plan.guard(&old, &composite(&[]), false)), json!([null, "red"]));
    let emptied = plan.guard(&composite(&[of_claim("mine", 1)]), &composite(&[]), false);
    assert!(!emptied.to_string().contains(PRESERVED_PREFIX));
}
