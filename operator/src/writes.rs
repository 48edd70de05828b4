//! What the operator's requests share: how a failure is worded, and writes to a cluster-scoped object. Each of those
//! carries the `resourceVersion` that was observed, so a decision made on an outdated object fails instead of landing.

use std::collections::BTreeMap;
use std::fmt::Display;

use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_LABEL};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::{ApiResource, PartialObjectMeta};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::{Value, json};

/// A request that failed. Its text is fit for a condition's message.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {}", explain(.cause))]
pub struct RequestError {
    action: String,
    cause: Box<kube::Error>,
}

impl RequestError {
    /// For `map_err`. `action` completes "cannot ...".
    pub fn during(action: impl Display) -> impl FnOnce(kube::Error) -> Self {
        move |cause| Self { action: action.to_string(), cause: Box::new(cause) }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(&*self.cause, kube::Error::Api(status) if status.code == 409)
    }

    /// Whether the object, or its whole API, does not exist.
    pub fn is_absent(&self) -> bool {
        conversion_api::watch::is_absent(&self.cause)
    }
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 404 && status.reason != "NotFound" => {
            "its API is not installed".to_owned()
        }
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(RequestError::is_conflict)
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// Whether an object that has no owner to show it is the operator's, to change and to delete.
pub fn has_our_label(metadata: &ObjectMeta) -> bool {
    metadata.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY_LABEL)).is_some_and(|by| by == FIELD_MANAGER)
}

pub fn has_finalizer(metadata: &ObjectMeta, finalizer: &str) -> bool {
    metadata.finalizers.iter().flatten().any(|present| present == finalizer)
}

/// A cluster-scoped object that is being written to. It follows its own writes' `resourceVersion`s.
pub struct Subject {
    api: Api<PartialObjectMeta<DynamicObject>>,
    pub resource: ApiResource,
    pub metadata: ObjectMeta,
}

impl Subject {
    pub fn new(client: &Client, resource: ApiResource, metadata: &ObjectMeta) -> Self {
        Self { api: Api::all_with(client.clone(), &resource), resource, metadata: metadata.clone() }
    }

    /// Adds the finalizer, and sets or removes labels, unless all is so already.
    pub async fn hold(&mut self, finalizer: &str, labels: &[(&str, Option<String>)]) -> Result<(), RequestError> {
        let present = |key: &str| self.metadata.labels.as_ref()?.get(key);
        let labels: BTreeMap<_, _> =
            labels.iter().filter(|(key, value)| present(key) != value.as_ref()).cloned().collect();
        let mut finalizers = self.metadata.finalizers.clone().unwrap_or_default();
        if !has_finalizer(&self.metadata, finalizer) {
            finalizers.push(finalizer.to_owned());
        } else if labels.is_empty() {
            return Ok(());
        }
        self.merge("add the finalizer and labels to", json!({"metadata": {"finalizers": finalizers, "labels": labels}}))
            .await
    }

    pub async fn release(&mut self, finalizer: &str) -> Result<(), RequestError> {
        let rest: Vec<_> = self.metadata.finalizers.iter().flatten().filter(|present| *present != finalizer).collect();
        let patch = json!({"metadata": {"finalizers": rest}});
        self.merge("remove the finalizer of", patch).await
    }

    /// A JSON merge patch. `action` completes "cannot ... <the object>".
    pub async fn merge(&mut self, action: &str, mut patch: Value) -> Result<(), RequestError> {
        patch["metadata"]["resourceVersion"] = json!(self.metadata.resource_version);
        let patched = self.api.patch(self.name(), &patch_params(), &Patch::Merge(patch)).await;
        self.follow(action, patched)
    }

    /// A forced server-side apply.
    pub async fn apply(&mut self, action: &str, mut object: Value) -> Result<(), RequestError> {
        object["metadata"]["resourceVersion"] = json!(self.metadata.resource_version);
        let patched = self.api.patch(self.name(), &patch_params().force(), &Patch::Apply(object)).await;
        self.follow(action, patched)
    }

    /// Replaces the whole status, including what an earlier operator left in it.
    pub async fn set_status(&mut self, status: &impl Serialize) -> Result<(), RequestError> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.metadata.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).expect("the operations are well-formed"));
        let patched = self.api.patch_status(self.name(), &patch_params(), &patch).await;
        self.follow("write the status of", patched)
    }

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn follow(
        &mut self,
        action: &str,
        result: kube::Result<PartialObjectMeta<DynamicObject>>,
    ) -> Result<(), RequestError> {
        let action = format!("{action} {} {}", self.resource.kind, self.name());
        self.metadata = result.map_err(RequestError::during(action))?.metadata;
        Ok(())
    }
}
