//! The entries of a registration's `webhooks`: which requests the apiserver sends where.

use conversion_api::names::MANAGED_BY_ANNOTATION;
use conversion_api::{ConversionWebhookServer, ServiceRef, TargetKind};
use k8s_openapi::ByteString;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{AdmissionFlags, routes};

pub struct Webhook<'a> {
    pub name: &'a str,
    pub path: &'a str,
    pub rules: Vec<Value>,
    /// CEL that says which requests the webhook is called for, so that no other can fail through it. Kubernetes 1.28
    /// refuses the syntax for optional values here.
    pub condition: Option<&'a str>,
    pub failure_policy: &'a str,
    pub match_policy: &'a str,
}

impl Webhook<'_> {
    pub fn at(self, service: &ServiceRef, bundle: &[u8]) -> Value {
        let ServiceRef { name, namespace, port } = service;
        let mut webhook = json!({
            "name": self.name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": self.failure_policy,
            "matchPolicy": self.match_policy,
            "rules": self.rules,
            "clientConfig": {
                "service": {"name": name, "namespace": namespace, "port": port, "path": self.path},
                "caBundle": ByteString(bundle.to_vec()),
            },
        });
        if let Some(expression) = self.condition {
            webhook["matchConditions"] = json!([{"name": "concerned", "expression": expression}]);
        }
        webhook
    }
}

/// These operations on every version of a kind, or of one of its subresources.
pub fn rule(group: &str, plural: &str, operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": operations})
}

/// The `webhooks` of the operator's two registrations, in the order of [`super::registration::resources`].
pub fn of_operator(flags: &AdmissionFlags, service: &ServiceRef, bundle: &[u8]) -> [Vec<Value>; 2] {
    let webhook = |name: &str, path: &str, rules, condition, failure_policy| {
        Webhook { name, path, rules, condition, failure_policy, match_policy: "Equivalent" }.at(service, bundle)
    };
    let on = |resource: &ApiResource, operations| rule(&resource.group, &resource.plural, operations);
    // In the registration, so that a finalizer or an override can be changed while no operator is up.
    let spec_changes = Some(
        "request.operation != 'UPDATE' || has(object.spec) != has(oldObject.spec) \
         || has(object.spec) && object.spec != oldObject.spec",
    );
    let validate = |resource: &ApiResource, operations| {
        let name = format!("v{}.{}", resource.kind.to_lowercase(), resource.group);
        webhook(
            &name,
            &routes::path("validate", resource),
            vec![on(resource, operations)],
            spec_changes,
            &flags.failure_policy,
        )
    };
    let (writes, configs) = (&["CREATE", "UPDATE"][..], TargetKind::ALL.map(TargetKind::config_resource));
    let mut validating: Vec<_> = configs.iter().map(|config| validate(config, writes)).collect();
    validating.push(validate(&ApiResource::erase::<ConversionWebhookServer>(&()), &["CREATE", "UPDATE", "DELETE"]));

    // The namespace controller asks again when it has emptied a namespace.
    let (namespaces, is_first) =
        (vec![rule("", "namespaces", &["DELETE"])], "!has(oldObject.metadata.deletionTimestamp)");
    validating.push(webhook(
        "namespaces.conversion.terasky.com",
        routes::KEEP_NAMESPACE,
        namespaces,
        Some(is_first),
        "Ignore",
    ));

    let label = |config: &ApiResource| {
        let name = format!("m{}.{}", config.kind.to_lowercase(), config.group);
        webhook(&name, &routes::path("mutate", config), vec![on(config, writes)], spec_changes, "Ignore")
    };
    let mut mutating: Vec<_> = configs.iter().map(label).collect();
    let targets = TargetKind::ALL.iter().map(|kind| on(&kind.resources()[0], &["UPDATE"])).collect();
    let is_wired =
        format!("has(oldObject.metadata.annotations) && '{MANAGED_BY_ANNOTATION}' in oldObject.metadata.annotations");
    mutating.push(webhook("wiring.conversion.terasky.com", routes::KEEP_WIRING, targets, Some(&is_wired), "Ignore"));
    [validating, mutating]
}
