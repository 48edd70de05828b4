//! The objects that tell the apiserver which webhooks to call, and which policies to apply.

use anyhow::{Result, ensure};
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_LABEL, sha256_hex};
use conversion_api::{ServiceRef, TargetRef};
use conversion_pki::Certificate;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, Preconditions};
use kube::core::Status;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::endpoints::ready_slices;
use crate::writes::{RequestError, has_our_label, patch_params};

/// The validating kind, then the mutating one.
pub fn resources() -> [ApiResource; 2] {
    [ApiResource::erase::<ValidatingWebhookConfiguration>(&()), ApiResource::erase::<MutatingWebhookConfiguration>(&())]
}

/// The name of something that each target has its own of. The hash tells a CRD from an XRD, and long names apart.
pub fn name_for(prefix: &str, target: &TargetRef) -> String {
    let plural: String = target.name.chars().take_while(char::is_ascii_alphanumeric).take(63).collect();
    format!("{prefix}{}-{}", plural.to_ascii_lowercase(), &sha256_hex(target.to_string().as_bytes())[..10])
}

/// One webhook configuration, policy or binding as it was read. It need not exist.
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

    pub fn spec(&self) -> &Value {
        self.live.as_ref().map_or(&Value::Null, |live| &live.data["spec"])
    }

    pub fn trusts(&self, root: &Certificate) -> bool {
        let mut webhooks = self.live.iter().filter_map(|live| live.data["webhooks"].as_array()).flatten();
        webhooks.all(|webhook| {
            ByteString::deserialize(&webhook["clientConfig"]["caBundle"]).is_ok_and(|bundle| root.is_in(&bundle.0))
        })
    }

    /// Writes only if a field that `webhooks` sets differs: defaults, and what a platform adds, are left alone.
    pub async fn set(&self, client: &Client, webhooks: Vec<ValidatingWebhook>) -> Result<(), RequestError> {
        let live = self.live.as_ref().and_then(|live| live.data["webhooks"].as_array());
        if live.is_some_and(|live| webhooks.iter().all(|wanted| live.iter().any(|live| includes(live, &json!(wanted)))))
        {
            return Ok(());
        }
        self.apply(client, json!({"webhooks": webhooks})).await
    }

    /// [`Self::set`] for a policy or a binding.
    pub async fn set_spec(&self, client: &Client, annotations: &Value, spec: Value) -> Result<(), RequestError> {
        if includes(self.spec(), &spec) {
            return Ok(());
        }
        self.apply(client, json!({"metadata": {"annotations": annotations}, "spec": spec})).await
    }

    async fn apply(&self, client: &Client, mut object: Value) -> Result<(), RequestError> {
        let failed = RequestError::during(format!("apply {} {}", self.resource.kind, self.name));
        if self.is_taken {
            let message =
                format!("it is not the operator's; delete it, or label it {MANAGED_BY_LABEL}={FIELD_MANAGER}");
            return Err(failed(kube::Error::Api(Status::failure(&message, "AlreadyExists").boxed())));
        }
        tracing::info!(kind = self.resource.kind, name = self.name, "registering");
        object["apiVersion"] = json!(self.resource.api_version);
        object["kind"] = json!(self.resource.kind);
        object["metadata"]["name"] = json!(self.name);
        object["metadata"]["labels"] = json!({MANAGED_BY_LABEL: FIELD_MANAGER});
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
