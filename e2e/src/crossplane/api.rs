//! Crossplane's own kinds, with no more than the quirks that matter here.

use serde_json::{Value, json};

use super::{GROUP, XRD};

/// The CRD of XRDs, serving these of `v1` and `v2`. As in Crossplane, `v1` takes no conversion but a webhook, and `v2`
/// no claim.
pub fn xrd_api(served: &[&str]) -> Value {
    let open = |properties: Value, rule: &str| {
        json!({
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": properties,
            "x-kubernetes-validations": [{"rule": rule}],
        })
    };
    let version = |name: &str, default_scope: &str, conversion_rule: &str, spec_rule: &str| {
        let fields = json!({
            "scope": {"type": "string", "default": default_scope},
            "claimNames": open(json!({}), "true"),
            "enforcedCompositionRef": open(json!({"name": {"type": "string"}}), "self.name == oldSelf.name"),
            "conversion": open(json!({"strategy": {"type": "string"}}), conversion_rule),
        });
        let schema = json!({"type": "object", "properties": {"spec": open(fields, spec_rule), "status": open(json!({}), "true")}});
        json!({
            "name": name,
            "served": served.contains(&name),
            "storage": name == "v1",
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("compositeresourcedefinitions.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": XRD, "plural": "compositeresourcedefinitions"},
            "versions": [
                version("v1", "LegacyCluster", "self.strategy == 'Webhook'", "true"),
                version("v2", "Namespaced", "true", "!has(self.claimNames)"),
            ],
        },
    })
}

/// The CRDs of Compositions and of their revisions. Neither can change the version that it is for.
pub fn composition_apis() -> [Value; 2] {
    ["Composition", "CompositionRevision"].map(|kind| {
        let (plural, text) = (format!("{}s", kind.to_lowercase()), json!({"type": "string"}));
        let composes = json!({
            "type": "object",
            "properties": {"apiVersion": text, "kind": text},
            "x-kubernetes-validations": [{"rule": "self == oldSelf"}],
        });
        let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"compositeTypeRef": composes}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{GROUP}")},
            "spec": {
                "group": GROUP,
                "scope": "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        })
    })
}
