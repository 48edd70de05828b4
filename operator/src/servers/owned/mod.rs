//! The objects that a server owns: where they are, and whether they are really its own.

mod drift;
mod write;

use std::fmt;

use conversion_api::{ConversionWebhookServer, names, watch};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::DynamicObject;
use kube::core::{ApiResource, GroupVersionKind};
use kube::{Api, Client, Resource};

pub use write::{Manifest, Write};

use crate::writes::RequestError;

/// In the order in which leftovers are deleted. Secrets cannot be listed, so they go while the rest still marks their
/// namespace; a Certificate goes before them, or cert-manager would fill its Secret again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnedKind {
    Certificate,
    Secret,
    Autoscaler,
    Budget,
    Service,
    Deployment,
    Binding,
    Account,
}

impl OwnedKind {
    pub const WATCHED: [Self; 7] = [
        Self::Certificate,
        Self::Autoscaler,
        Self::Budget,
        Self::Service,
        Self::Deployment,
        Self::Binding,
        Self::Account,
    ];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Certificate => ApiResource::from_gvk(&GroupVersionKind::gvk("cert-manager.io", "v1", "Certificate")),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::Autoscaler => ApiResource::erase::<HorizontalPodAutoscaler>(&()),
            Self::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::Binding => ApiResource::erase::<ClusterRoleBinding>(&()),
            Self::Account => ApiResource::erase::<ServiceAccount>(&()),
        }
    }
}

/// The place of an object, which may be empty or hold someone else's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub kind: OwnedKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl Slot {
    pub fn new(kind: OwnedKind, namespace: &str, name: String) -> Self {
        Self { kind, namespace: Some(namespace.to_owned()), name }
    }

    /// The metadata of the server's object in this slot.
    pub fn metadata(&self, server: &ConversionWebhookServer) -> ObjectMeta {
        let owner = server.controller_owner_ref(&());
        ObjectMeta {
            name: Some(self.name.clone()),
            namespace: self.namespace.clone(),
            labels: Some(names::identity_labels(server.name())),
            owner_references: owner.map(|owner| vec![OwnerReference { block_owner_deletion: Some(true), ..owner }]),
            ..ObjectMeta::default()
        }
    }

    pub async fn get(&self, client: &Client) -> Result<Option<DynamicObject>, RequestError> {
        match self.api(client).get(&self.name).await {
            Err(error) if watch::is_absent(&error) => Ok(None),
            result => result.map(Some).map_err(RequestError::during(format!("get {self}"))),
        }
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.kind.resource()),
            None => Api::all_with(client.clone(), &self.kind.resource()),
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind.resource().kind, self.name)
    }
}

/// Whether the object is the server's. One that has lost its owner, to a restore from a backup or to an orphaning
/// deletion, still is if it bears the server's labels.
pub fn is_owned_by(object: &ObjectMeta, server: &ConversionWebhookServer) -> bool {
    let has_label =
        |(key, value): (String, String)| object.labels.as_ref().and_then(|all| all.get(&key)) == Some(&value);
    object.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == server.metadata.uid.as_ref())
        || is_orphan(object) && names::identity_labels(server.name()).into_iter().all(has_label)
}

pub fn is_orphan(object: &ObjectMeta) -> bool {
    object.owner_references.as_ref().is_none_or(Vec::is_empty)
}

/// A server that is being deleted looks after its orphans, but must not take them with it.
pub fn adopts(server: &ConversionWebhookServer) -> bool {
    server.metadata.deletion_timestamp.is_none()
}

/// [`adopts`], by the apiserver's word now.
pub async fn still_adopts(client: &Client, server: &ConversionWebhookServer) -> Result<bool, RequestError> {
    let live = Api::<ConversionWebhookServer>::all(client.clone()).get_metadata_opt(server.name()).await;
    let live = live.map_err(RequestError::during(format!("get ConversionWebhookServer {}", server.name())))?;
    Ok(live.is_some_and(|live| live.metadata.uid == server.metadata.uid && live.metadata.deletion_timestamp.is_none()))
}
