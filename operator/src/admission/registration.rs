//! The objects that tell the apiserver which webhooks to call.

use anyhow::{Result, ensure};
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_ANNOTATION, MANAGED_BY_LABEL};
use conversion_api::{ConversionWebhookServer, ServiceRef, TargetKind};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, Preconditions};
use kube::core::Status;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AdmissionFlags, routes};
use crate::endpoints::ready_slices;
use crate::pki::Certificate;
use crate::writes::{RequestError, has_our_label, patch_params};

/// The validating kind, then the mutating one.
pub fn resources() -> [ApiResource; 2] {
    [ApiResource::erase::<ValidatingWebhookConfiguration>(&()), ApiResource::erase::<MutatingWebhookConfiguration>(&())]
}

/// One webhook configuration as it was read. It need not exist.
pub struct Registration {
    resource: ApiResource,
    name: String,
    /// Only if it is the operator's.
    live: Option<DynamicObject>,
    /// Someone else's has the name, and is never changed or deleted.
    is_taken: bool,
}

/// Both of the operator's own, in the order of [`resources`].
pub async fn read_all(client: &Client, name: &str) -> Result<[Registration; 2], RequestError> {
    let [validating, mutating] = resources();
    Ok([Registration::read(client, validating, name).await?, Registration::read(client, mutating, name).await?])
}

impl Registration {
    pub async fn read(client: &Client, resource: ApiResource, name: &str) -> Result<Self, RequestError> {
        let live = Api::<DynamicObject>::all_with(client.clone(), &resource).get_opt(name).await;
        let live = live.map_err(RequestError::during(format!("get {} {name}", resource.kind)))?;
        let is_taken = live.as_ref().is_some_and(|live| !has_our_label(&live.metadata));
        Ok(Self { resource, name: name.to_owned(), live: live.filter(|_| !is_taken), is_taken })
    }

    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    pub fn trusts(&self, root: &Certificate) -> bool {
        let mut webhooks = self.live.iter().filter_map(|live| live.data["webhooks"].as_array()).flatten();
        webhooks.all(|webhook| {
            ByteString::deserialize(&webhook["clientConfig"]["caBundle"]).is_ok_and(|bundle| root.is_in(&bundle.0))
        })
    }

    /// Writes only if a field that `webhooks` sets differs: defaults, and what a platform adds, are left alone.
    pub async fn set(&self, client: &Client, webhooks: Vec<Value>) -> Result<(), RequestError> {
        let failed = RequestError::during(format!("apply {} {}", self.resource.kind, self.name));
        if self.is_taken {
            let message =
                format!("it is not the operator's; delete it, or label it {MANAGED_BY_LABEL}={FIELD_MANAGER}");
            return Err(failed(kube::Error::Api(Status::failure(&message, "AlreadyExists").boxed())));
        }
        let live = self.live.as_ref().and_then(|live| live.data["webhooks"].as_array());
        if live.is_some_and(|live| webhooks.iter().all(|wanted| live.iter().any(|live| includes(live, wanted)))) {
            return Ok(());
        }
        tracing::info!(kind = self.resource.kind, name = self.name, "registering");
        let object = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"name": self.name, "labels": {MANAGED_BY_LABEL: FIELD_MANAGER}},
            "webhooks": webhooks,
        });
        let applied = self.api(client).patch(&self.name, &patch_params().force(), &Patch::Apply(object)).await;
        applied.map(drop).map_err(failed)
    }

    pub async fn remove(&self, client: &Client) -> Result<(), RequestError> {
        if self.is_taken {
            tracing::warn!(kind = self.resource.kind, name = self.name, "not deleting what is not the operator's");
        }
        let Some(live) = &self.live else { return Ok(()) };
        tracing::info!(kind = self.resource.kind, name = self.name, "unregistering");
        let this_one = DeleteParams::default().preconditions(Preconditions { uid: live.uid(), resource_version: None });
        let deleted = self.api(client).delete_opt(&self.name, &this_one).await;
        deleted.map(drop).map_err(RequestError::during(format!("delete {} {}", self.resource.kind, self.name)))
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource)
    }
}

fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, wanted)| includes(&live[key], wanted)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| includes(live, wanted))
        }
        _ => live == wanted,
    }
}

/// Fails unless the apiserver would have somewhere to send a request.
pub async fn require_endpoint(client: &Client, service: &ServiceRef) -> Result<()> {
    ensure!(
        !ready_slices(client, service).await?.is_empty(),
        "nothing is registered until Service {}/{} has a ready endpoint; --admission-service names it",
        service.namespace,
        service.name,
    );
    Ok(())
}

/// One entry of a registration's `webhooks`.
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

/// These operations on every version of a kind, without its subresources.
pub fn rule(group: &str, plural: &str, operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": operations})
}

/// The `webhooks` of the operator's two registrations, in the order of [`resources`].
pub fn operator_webhooks(flags: &AdmissionFlags, service: &ServiceRef, bundle: &[u8]) -> [Vec<Value>; 2] {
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
