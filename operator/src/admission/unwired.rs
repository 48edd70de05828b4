//! Has the apiserver refuse the writes that would lose fields because a target is not wired yet.
//!
//! That is a ValidatingAdmissionPolicy and not a webhook, because it is needed most while no pod is ready.

use conversion_api::names::WAITS_FOR_ANNOTATION;
use conversion_api::{TargetKind, TargetRef};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::registration::{Registration, name_for};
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
    let (kind, name) = metadata.annotations.as_ref()?.get(WAITS_FOR_ANNOTATION)?.split_once('/')?;
    let kind = TargetKind::ALL.into_iter().find(|known| known.to_string() == kind)?;
    Some(TargetRef { kind, name: name.to_owned() })
}

pub async fn refuse(client: &Client, target: &TargetRef, writes: &[&UnsafeWrites]) -> Result<(), RequestError> {
    let (name, annotations) = (name(target), json!({WAITS_FOR_ANNOTATION: format!("{}/{}", target.kind, target.name)}));
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (resource, spec) in resources().into_iter().zip([policy(target, writes), binding]) {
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

fn policy(target: &TargetRef, writes: &[&UnsafeWrites]) -> Value {
    let mut rules = Vec::new();
    for UnsafeWrites { crd, versions, every_update } in writes {
        let Some((plural, group)) = crd.split_once('.') else { continue };
        let resources = ["", "/status", "/scale"].map(|subresource| format!("{plural}{subresource}"));
        let rule = |versions: Value, operations: &[&str]| {
            let mut rule = json!({"apiGroups": [group], "resources": resources, "operations": operations});
            rule["apiVersions"] = versions;
            rule
        };
        rules.push(rule(json!(versions), &["CREATE", "UPDATE"]));
        rules.extend(every_update.then(|| rule(json!(["*"]), &["UPDATE"])));
    }
    let message = format!(
        "{target} is not wired to its conversion webhook yet, so this write would lose fields; \
         retry when its {} is Ready",
        target.kind.config_kind(),
    );
    json!({
        // Under `Equivalent` a rule about one version would match them all.
        "matchConstraints": {"matchPolicy": "Exact", "resourceRules": rules},
        "validations": [{
            // Finalizers must still be removable.
            "expression": "oldObject != null && has(oldObject.metadata.deletionTimestamp)",
            "message": message,
            // The default is `Invalid`, which makes a forcing client delete the object and create it again.
            "reason": "Forbidden",
        }],
    })
}
