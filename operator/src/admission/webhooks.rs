//! The entries of a registration's `webhooks`: which requests the apiserver sends where.

use conversion_api::names::MANAGED_BY_ANNOTATION;
use conversion_api::{ConversionWebhookServer, ServiceRef, TargetKind};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, ValidatingWebhook, WebhookClientConfig,
};
use kube::api::ApiResource;

use super::{AdmissionFlags, routes};

pub struct Webhook<'a> {
    pub name: &'a str,
    pub path: &'a str,
    pub rules: Vec<RuleWithOperations>,
    /// CEL that says which requests the webhook is called for, so that no other can fail through it. Kubernetes 1.28
    /// refuses the syntax for optional values here.
    pub condition: Option<&'a str>,
    pub failure_policy: &'a str,
    pub match_policy: &'a str,
}

impl Webhook<'_> {
    /// It serves a mutating registration too, whose entries have the same fields and one more that is left unset.
    pub fn at(self, service: &ServiceRef, bundle: &[u8]) -> ValidatingWebhook {
        let ServiceRef { name, namespace, port } = service.clone();
        let service = ServiceReference { name, namespace, port: Some(port), path: Some(self.path.to_owned()) };
        let condition =
            |expression: &str| MatchCondition { name: "concerned".to_owned(), expression: expression.to_owned() };
        ValidatingWebhook {
            name: self.name.to_owned(),
            admission_review_versions: owned(&["v1"]),
            side_effects: "None".to_owned(),
            failure_policy: Some(self.failure_policy.to_owned()),
            match_policy: Some(self.match_policy.to_owned()),
            rules: Some(self.rules),
            client_config: WebhookClientConfig {
                service: Some(service),
                ca_bundle: Some(ByteString(bundle.to_vec())),
                url: None,
            },
            match_conditions: self.condition.map(|expression| vec![condition(expression)]),
            ..Default::default()
        }
    }
}

/// These operations on every version of a kind, or of one of its subresources.
pub fn rule(group: &str, plural: &str, operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(owned(&[group])),
        api_versions: Some(owned(&["*"])),
        resources: Some(owned(&[plural])),
        operations: Some(owned(operations)),
        scope: None,
    }
}

pub fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().copied().map(str::to_owned).collect()
}

/// The `webhooks` of the operator's two registrations, in the order of [`super::registration::resources`].
pub fn of_operator(flags: &AdmissionFlags, service: &ServiceRef, bundle: &[u8]) -> [Vec<ValidatingWebhook>; 2] {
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
