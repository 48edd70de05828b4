//! Reads one object, past any cache.

use conversion_engine::RawJson;
use kube::core::ApiResource;
use kube::{Api, Client};

use super::Undecoded;
use crate::config::ConfigError;
use crate::target::TargetError;
use crate::validation::is_object_name;
use crate::{Config, ConversionWebhookServer, Target, TargetKind, TargetRef};

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot get {0}: {1}")]
    Get(String, Box<kube::Error>),
    #[error("cannot read {0}: {1}")]
    Json(String, serde_json::Error),
    #[error("cannot read {0}: {1}")]
    Target(TargetRef, TargetError),
    #[error(transparent)]
    Config(#[from] ConfigError),
}

/// The live target, or `None` if it or its whole API does not exist.
pub async fn fetch_target(client: &Client, target: &TargetRef) -> Result<Option<Target>, FetchError> {
    for resource in target.kind.resources() {
        if let Some(json) = fetch(client, &resource, &target.name).await? {
            let object =
                serde_json::from_str(json.get()).map_err(|error| FetchError::Json(target.to_string(), error))?;
            return Target::from_value(&object).map(Some).map_err(|error| FetchError::Target(target.clone(), error));
        }
    }
    Ok(None)
}

pub async fn fetch_config(client: &Client, kind: TargetKind, name: &str) -> Result<Option<Config>, FetchError> {
    let json = fetch(client, &kind.config_resource(), name).await?;
    Ok(json.map(|json| Config::from_json(kind, json.get())).transpose()?)
}

pub async fn fetch_server(client: &Client, name: &str) -> Result<Option<ConversionWebhookServer>, FetchError> {
    let json = fetch(client, &ApiResource::erase::<ConversionWebhookServer>(&()), name).await?;
    let server = json.map(|json| ConversionWebhookServer::from_json(json.get())).transpose();
    server.map_err(|error| FetchError::Json(format!("ConversionWebhookServer {name}"), error))
}

async fn fetch(client: &Client, resource: &ApiResource, name: &str) -> Result<Option<RawJson>, FetchError> {
    // The name is a user's text, and becomes part of the request's path.
    if !is_object_name(name) {
        return Ok(None);
    }
    match Api::<Undecoded>::all_with(client.clone(), resource).get(name).await {
        Ok(object) => Ok(Some(object.json)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(FetchError::Get(format!("{} {name}", resource.kind), Box::new(error))),
    }
}

/// Whether the object, or its whole API, does not exist. The latter is a bare 404 with no `NotFound` reason.
pub fn is_absent(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
