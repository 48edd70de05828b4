//! Reads all that the report needs. Only the servers must be readable; whatever else is not is noted, and left out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use conversion_api::{Config, ConversionWebhookServer, StorageMigration, Target, TargetKind, TargetRef, names};
use conversion_engine::RawJson;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::ResourceExt;
use kube::api::ApiResource;
use serde::Deserialize;

use super::report::Pod;
use crate::cluster::{Cluster, Collection, RequestError};
use crate::diagnostic::choose_from;
use crate::lifecycle;
use crate::lifecycle::crossplane::{Crossplane, read_members};

const REQUESTS_AT_ONCE: usize = 16;
/// A NetworkPolicy drops the apiserver's packets silently, and must not cost a minute for each pod.
const POD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Observed {
    pub servers: Vec<ConversionWebhookServer>,
    /// By server, if they could be listed.
    pub pods: BTreeMap<String, Vec<Pod>>,
    pub configs: Vec<Config>,
    /// The targets that any config names, if all configs could be listed.
    pub claimed: Option<BTreeSet<String>>,
    /// Those that could be looked up; `None` if one does not exist.
    pub targets: BTreeMap<TargetRef, Option<Target>>,
    /// The composites and claims of each XRD that are not Synced because of a version.
    pub left_behind: BTreeMap<TargetRef, Vec<String>>,
    pub migrations: Vec<StorageMigration>,
    pub unseen: BTreeSet<RequestError>,
}

pub async fn observe(cluster: &Cluster, only: Option<&str>) -> Result<Observed> {
    let mut observed = Observed { servers: servers(cluster, only).await?, ..Observed::default() };
    for kind in TargetKind::ALL {
        let configs = observed.seen(cluster.configs(kind).await);
        observed.configs.extend(configs.into_iter().flatten());
    }
    let claimed = observed.configs.iter().map(|config| config.target.name.clone()).collect();
    observed.claimed = observed.unseen.is_empty().then_some(claimed);
    observed.configs.retain(|config| only.is_none_or(|server| depends_on(config, server)));

    let wanted: BTreeSet<TargetRef> = observed.configs.iter().map(|config| config.target.clone()).collect();
    let found = stream::iter(&wanted).map(|target| cluster.find_target(target)).buffered(REQUESTS_AT_ONCE);
    for (reference, found) in wanted.iter().zip(found.collect::<Vec<_>>().await) {
        let found = observed.seen(found);
        observed.targets.extend(found.map(|target| (reference.clone(), target)));
    }

    let xrds: Vec<Target> =
        observed.targets.values().flatten().filter(|it| it.kind == TargetKind::Xrd).cloned().collect();
    let found = stream::iter(&xrds).map(|xrd| left_behind(cluster, xrd)).buffered(REQUESTS_AT_ONCE);
    for (xrd, found) in xrds.iter().zip(found.collect::<Vec<_>>().await) {
        let found = observed.seen(found);
        observed.left_behind.extend(found.map(|names| (xrd.reference(), names)));
    }

    let migrations = cluster.list(Collection::of(ApiResource::erase::<StorageMigration>(&()))).await;
    observed.migrations = observed.seen(RequestError::absent_as_none(migrations)).flatten().unwrap_or_default();
    observed
        .migrations
        .retain(|migration| only.is_none() || migration.spec.target().is_some_and(|it| wanted.contains(&it)));

    let proxy = cluster.without_retries(POD_TIMEOUT)?;
    for server in observed.servers.clone() {
        observed.read_pods(cluster, &proxy, &server).await;
    }
    Ok(observed)
}

async fn left_behind(cluster: &Cluster, xrd: &Target) -> Result<Vec<String>, RequestError> {
    let definition = cluster.find_definition(&xrd.reference()).await?.unwrap_or_default();
    let xrd = lifecycle::Observed::new(xrd.clone(), definition, None).with_crds(cluster).await?;
    // Compositions are large, and seldom needed.
    if read_members(cluster, &xrd).await?.iter().all(|member| member.is_synced) {
        return Ok(Vec::new());
    }
    Ok(Crossplane::read(cluster, &xrd).await?.left_behind(xrd.storage()).iter().map(ToString::to_string).collect())
}

async fn servers(cluster: &Cluster, only: Option<&str>) -> Result<Vec<ConversionWebhookServer>> {
    let listed = cluster.list::<RawJson>(Collection::of(ApiResource::erase::<ConversionWebhookServer>(&()))).await;
    let listed = RequestError::absent_as_none(listed)?
        .context("the cluster has no kind ConversionWebhookServer; check the context, or install the operator")?;
    let servers: Result<Vec<_>, _> = listed.iter().map(|json| ConversionWebhookServer::from_json(json.get())).collect();
    let mut servers = servers.map_err(|error| RequestError::unreadable("a ConversionWebhookServer", error))?;
    if let Some(name) = only.filter(|_| !servers.is_empty()) {
        let names = || servers.iter().map(ConversionWebhookServer::name);
        ensure!(names().any(|known| known == name), "there is no server `{name}`; {}", choose_from(name, names()));
        servers.retain(|server| server.name() == name);
    }
    Ok(servers)
}

fn depends_on(config: &Config, server: &str) -> bool {
    let wired = config.status.wiring.as_ref().map(|wiring| wiring.service.server());
    [config.server_ref(), config.status.assigned_webhook_server.as_deref(), wired].contains(&Some(server))
}

/// The spec need not say, because the default is the operator's own namespace.
fn namespace_of(server: &ConversionWebhookServer) -> Option<&str> {
    server.status.as_ref()?.endpoint.as_ref()?.split('.').nth(1)
}

impl Observed {
    fn seen<T>(&mut self, answer: Result<T, RequestError>) -> Option<T> {
        answer.map_err(|failure| self.unseen.insert(failure)).ok()
    }

    async fn read_pods(&mut self, cluster: &Cluster, proxy: &Cluster, server: &ConversionWebhookServer) {
        let Some(namespace) = namespace_of(server) else { return };
        let labels: Vec<_> = names::identity_labels(server.name()).iter().map(|(k, v)| format!("{k}={v}")).collect();
        let pods = Collection::of(ApiResource::erase::<ApiPod>(&())).within(namespace).labelled(labels.join(","));
        let Some(pods) = self.seen(cluster.list::<ApiPod>(pods).await) else { return };
        // An evicted pod stays listed, beside the one that replaced it.
        let is_over = |pod: &ApiPod| matches!(phase(pod), Some("Failed" | "Succeeded"));
        let asked = stream::iter(pods.iter().filter(|pod| !is_over(pod))).map(|pod| ask(proxy, pod));
        let (pods, failures): (Vec<_>, Vec<_>) = asked.buffered(REQUESTS_AT_ONCE).unzip().await;
        self.unseen.extend(failures.into_iter().flatten());
        self.pods.insert(server.name().to_owned(), pods);
    }
}

fn phase(pod: &ApiPod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

/// The failure is one that hides what a serving pod has loaded.
async fn ask(proxy: &Cluster, pod: &ApiPod) -> (Pod, Option<RequestError>) {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Certificate {
        not_after: Timestamp,
    }
    let mut found = describe(pod);
    if phase(pod) != Some("Running") {
        return (found, None);
    }
    let mut ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.iter().flatten());
    let number = ports
        .find(|it| it.name.as_deref() == Some("metrics"))
        .map_or(names::METRICS_PORT.into(), |it| it.container_port);
    let (namespace, port) = (&found.namespace, format!("{}:{number}", found.name));
    match proxy.ask_pod(namespace, &port, "/debug/registry").await {
        Ok(loaded) => {
            let certificate = proxy.ask_pod::<Certificate>(namespace, &port, "/debug/certificate").await;
            found.certificate_expiry_time = certificate.ok().map(|certificate| certificate.not_after);
            found.loaded = Some(loaded);
            (found, None)
        }
        Err(_) if !found.ready || found.terminating => (found, None),
        Err(mut failure) => {
            if !failure.is_forbidden() {
                failure.message = format!("pod {}: {}", found.name, failure.message);
                failure.remedy = format!("let the apiserver reach port {number} of the pods, past any NetworkPolicy");
            }
            (found, Some(failure))
        }
    }
}

fn describe(pod: &ApiPod) -> Pod {
    let status = pod.status.clone().unwrap_or_default();
    let conditions = || status.conditions.iter().flatten();
    let waiting = status.container_statuses.iter().flatten().find_map(|it| it.state.clone()?.waiting?.reason);
    let unscheduled = || conditions().find(|it| it.type_ == "PodScheduled" && it.status == "False")?.reason.clone();
    Pod {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        ready: conditions().any(|it| it.type_ == "Ready" && it.status == "True"),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        certificate_expiry_time: None,
        loaded: None,
        waiting: waiting.or_else(unscheduled),
    }
}
