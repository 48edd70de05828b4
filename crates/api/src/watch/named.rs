//! Follows one object by its name.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::core::ApiResource;
use kube::{Api, Client};

use crate::watch;

const RECONNECT_PAUSE: Duration = Duration::from_secs(2);
/// How many reads stand in for a watch before it is tried again.
const POLLS: u32 = 15;

/// Calls `changed` whenever one object may have changed, for ever. It needs no right to list the object's kind.
pub async fn watch_by_name(
    client: Client,
    resource: ApiResource,
    namespace: Option<String>,
    name: String,
    changed: impl Fn() + Sync,
) {
    let api: Api<DynamicObject> = match &namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    watch::count_failures(&resource.kind, 0);
    let by_name = WatchParams::default().fields(&format!("metadata.name={name}"));
    loop {
        let follow = async {
            let mut events = api.watch_metadata(&by_name, "0").await?.boxed();
            // A deletion while there was no watch leaves no event.
            changed();
            while let Some(event) = events.try_next().await? {
                match event {
                    WatchEvent::Bookmark(_) => {}
                    WatchEvent::Error(status) => {
                        tracing::debug!(
                            kind = resource.kind,
                            name,
                            error = status.message,
                            "polling instead of watching"
                        );
                        poll(&api, &name, &changed).await;
                        break;
                    }
                    _ => changed(),
                }
            }
            Ok::<_, kube::Error>(())
        };
        if let Err(error) = follow.await {
            tracing::warn!(kind = resource.kind, namespace, name, %error, "a watch failed and will be retried");
            watch::count_failures(&resource.kind, 1);
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

/// Stands in for a while for a watch that the apiserver accepts and then cannot serve, as with an old etcd.
async fn poll(api: &Api<DynamicObject>, name: &str, changed: &impl Fn()) {
    let mut seen = None;
    for round in 0..POLLS {
        if round > 0 {
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
        let version = api.get_metadata_opt(name).await.ok().map(|found| found?.metadata.resource_version);
        if seen.as_ref() != Some(&version) {
            seen = Some(version);
            changed();
        }
    }
}
