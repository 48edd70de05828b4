//! Finds what would break, or be stuck on a finalizer, without the operator and the chart's server.

use anyhow::Result;
use conversion_api::watch::fetch_target;
use conversion_api::{ConversionWebhookServer, TargetKind, TargetRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use kube::core::PartialObjectMeta;

use super::listing;
use crate::servers::{generating_xrd, is_marked_wired};
use crate::writes::RequestError;

/// Every config and every server but `own_server` or, once those are gone, every target that is still wired. Each is a
/// line for the user.
pub(super) async fn find(client: &Client, own_server: Option<&str>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for kind in TargetKind::ALL {
        let configs = names(client, &[kind.config_resource()], |_| true).await?;
        found.extend(configs.iter().map(|config| format!("{} {config}", kind.config_kind())));
    }
    let is_other = |server: &ObjectMeta| server.name.as_deref() != own_server;
    let others = names(client, &[ApiResource::erase::<ConversionWebhookServer>(&())], is_other).await?;
    found.extend(others.iter().map(|server| format!("ConversionWebhookServer {server}")));
    if found.is_empty() { wired_targets(client).await } else { Ok(found) }
}

/// Wiring outlives a config whose finalizer was removed by hand, and Crossplane unwires its CRDs in its own time.
async fn wired_targets(client: &Client) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for kind in TargetKind::ALL {
        let may_be_wired = |target: &ObjectMeta| is_marked_wired(target) || generating_xrd(target).is_some();
        for name in names(client, &kind.resources(), may_be_wired).await? {
            let reference = TargetRef { kind, name };
            let target = fetch_target(client, &reference).await?;
            let wiring = target.as_ref().and_then(|target| target.wiring());
            found.extend(
                wiring.map(|wiring| format!("{reference}, which points at server {}", wiring.service.server())),
            );
        }
    }
    Ok(found)
}

async fn names(
    client: &Client,
    versions: &[ApiResource],
    keep: impl Fn(&ObjectMeta) -> bool,
) -> Result<Vec<String>, RequestError> {
    let name = |object: PartialObjectMeta<DynamicObject>| Some(object.metadata).filter(&keep)?.name;
    listing::collect(client, versions, name).await
}
