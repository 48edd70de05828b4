//! Reads and writes the Secrets that hold certificates.

use conversion_api::names::FIELD_MANAGER;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use crate::writes::RequestError;

pub async fn load(client: &Client, namespace: &str, name: &str) -> Result<Option<Secret>, RequestError> {
    let found = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await;
    found.map_err(RequestError::during(format!("get Secret {namespace}/{name}")))
}

/// Creates a Secret, or replaces the version that it was read at. Of several writers only one succeeds, and the others
/// find its keys when they read again.
pub async fn save(client: &Client, secret: &Secret) -> Result<(), RequestError> {
    let (namespace, name) = (secret.namespace().unwrap_or_default(), secret.name_any());
    let api = Api::<Secret>::namespaced(client.clone(), &namespace);
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
    let saved = match secret.metadata.resource_version {
        Some(_) => api.replace(&name, &params, secret).await,
        None => api.create(&params, secret).await,
    };
    saved.map(drop).map_err(RequestError::during(format!("save Secret {namespace}/{name}")))
}
