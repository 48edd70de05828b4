//! Has the apiserver refuse the writes that would lose fields because a target is not wired yet.
//!
//! That is a ValidatingAdmissionPolicy and not a webhook, because it is needed most while no pod is ready.

use conversion_api::TargetRef;
use conversion_api::names::WAITS_FOR_ANNOTATION;
use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec, Validation,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::ApiResource;
use serde_json::json;

use super::registration::{Registration, name_for};
use super::webhooks::owned;
use crate::writes::RequestError;

pub(super) const NAME_PREFIX: &str = "conversion-wait-";

/// The writes to one CRD's objects that need conversion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsafeWrites {
    pub crd: String,
    /// The versions that differ from the storage version.
    pub versions: Vec<String>,
    /// Whether objects may be stored in one of those. An update at any version would then prune them.
    pub every_update: bool,
}

/// The policy's kind, then the binding's.
pub fn resources() -> [ApiResource; 2] {
    [ApiResource::erase::<ValidatingAdmissionPolicy>(&()), ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&())]
}

pub fn name(target: &TargetRef) -> String {
    name_for(NAME_PREFIX, target)
}

/// The target of the policy or binding that has this metadata.
pub fn target_of(metadata: &ObjectMeta) -> Option<TargetRef> {
    TargetRef::in_annotation(metadata, WAITS_FOR_ANNOTATION)
}

pub async fn refuse(client: &Client, target: &TargetRef, writes: &[&UnsafeWrites]) -> Result<(), RequestError> {
    let (name, annotations) = (name(target), json!({WAITS_FOR_ANNOTATION: format!("{}/{}", target.kind, target.name)}));
    let binding = ValidatingAdmissionPolicyBindingSpec {
        policy_name: name.clone(),
        validation_actions: owned(&["Deny"]),
        ..Default::default()
    };
    for (resource, spec) in resources().into_iter().zip([json!(policy(target, writes)), json!(binding)]) {
        Registration::read(client, resource, &name).await?.set_spec(client, &annotations, spec).await?;
    }
    Ok(())
}

/// Removes the refusal, and returns the CRDs that it was about.
pub async fn allow(client: &Client, target: &TargetRef) -> Result<Vec<String>, RequestError> {
    let mut crds = Vec::new();
    for resource in resources().into_iter().rev() {
        let registration = match Registration::read(client, resource, &name(target)).await {
            Err(error) if error.is_absent() => continue,
            read => read?,
        };
        let rules = registration.spec()["matchConstraints"]["resourceRules"].as_array().into_iter().flatten();
        crds.extend(
            rules.filter_map(|rule| {
                Some(format!("{}.{}", rule["resources"][0].as_str()?, rule["apiGroups"][0].as_str()?))
            }),
        );
        registration.remove(client).await?;
    }
    Ok(crds)
}

fn policy(target: &TargetRef, writes: &[&UnsafeWrites]) -> ValidatingAdmissionPolicySpec {
    let mut rules = Vec::new();
    for UnsafeWrites { crd, versions, every_update } in writes {
        let Some((plural, group)) = crd.split_once('.') else { continue };
        let resources = ["", "/status", "/scale"].map(|subresource| format!("{plural}{subresource}"));
        let rule = |versions: Vec<String>, operations: &[&str]| NamedRuleWithOperations {
            api_groups: Some(owned(&[group])),
            api_versions: Some(versions),
            resources: Some(resources.to_vec()),
            operations: Some(owned(operations)),
            ..Default::default()
        };
        rules.push(rule(versions.clone(), &["CREATE", "UPDATE"]));
        rules.extend(every_update.then(|| rule(owned(&["*"]), &["UPDATE"])));
    }
    let message = format!(
        "{target} is not wired to its conversion webhook yet, so this write would lose fields; \
         retry when its {} is Ready",
        target.kind.config_kind(),
    );
    let validation = Validation {
        // Finalizers must still be removable.
        expression: "oldObject != null && has(oldObject.metadata.deletionTimestamp)".to_owned(),
        message: Some(message),
        // The default is `Invalid`, which makes a forcing client delete the object and create it again.
        reason: Some("Forbidden".to_owned()),
        message_expression: None,
    };
    // Under `Equivalent` a rule about one version would match them all.
    let matched =
        MatchResources { match_policy: Some("Exact".to_owned()), resource_rules: Some(rules), ..Default::default() };
    ValidatingAdmissionPolicySpec {
        match_constraints: Some(matched),
        validations: Some(vec![validation]),
        ..Default::default()
    }
}
