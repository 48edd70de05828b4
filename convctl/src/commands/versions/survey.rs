//! Every CRD in a cluster that has something to do about its versions. It reads none of our own resources.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use conversion_api::wiring::Conversion;
use conversion_api::{Target, TargetKind};
use conversion_engine::Schemas;
use futures::{StreamExt, stream};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, DynamicObject};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Flags;
use crate::Verdict;
use crate::cluster::{self, Cluster, Collection, RequestError};
use crate::lifecycle::{Commands, Observed};
use crate::output::{count, examples, line};

const CRDS_AT_ONCE: usize = 8;
/// The apiserver gives a webhook 30 s, and one that needs more than this is no use to a client.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
struct Report {
    /// How many there are in all.
    crds: usize,
    findings: Vec<Finding>,
    unseen: BTreeSet<String>,
}

#[derive(Serialize)]
struct Finding {
    crd: String,
    reason: &'static str,
    message: String,
    command: String,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let report = cluster::block_on(async {
        let (cluster, mut report) = (flags.access.connect().await?, Report::default());
        let impatient = cluster.without_retries(PATIENCE)?;
        let mut pages = cluster.pages(Collection::of(TargetKind::Crd.resources().swap_remove(0)));
        while let Some(page) = pages.next_values().await? {
            report.crds += page.len();
            let mut surveys =
                stream::iter(page).map(|crd| survey(&cluster, &impatient, crd, flags)).buffered(CRDS_AT_ONCE);
            while let Some(part) = surveys.next().await.transpose()? {
                report.findings.extend(part.findings);
                report.unseen.extend(part.unseen);
            }
        }
        Ok(report)
    })?;
    flags.output.print(&report, || report.table())?;
    Ok(Verdict::passed_if(report.findings.is_empty()))
}

async fn survey(cluster: &Cluster, impatient: &Cluster, mut definition: Value, flags: &Flags) -> Result<Report> {
    definition["kind"] = TargetKind::Crd.kind().into();
    let mut observed = Observed::new(Target::from_value(&definition)?, definition, None).with_crds(cluster).await?;
    let (crd, mut report) = (observed.target.clone(), Report::default());
    // Crossplane undoes changes to the CRDs that it makes.
    let owner = crd.generated_by.clone().map(|name| Target { kind: TargetKind::Xrd, name, ..crd.clone() });
    let commands = Commands { access: &flags.access, target: owner.as_ref().unwrap_or(&crd), manifest: None };
    let retire = |version: &str| commands.convctl("retire", &format!("--version {version}"));
    let mut findings = Vec::new();

    let old: Vec<&str> =
        crd.stored_versions.iter().map(String::as_str).filter(|it| *it != observed.storage()).collect();
    if let Some(first) = old.first() {
        let message =
            format!("it stores {}, and objects may still be stored as {}", observed.storage(), old.join(", "));
        findings.push(("OldStoredVersions", message, retire(first)));
    }
    let mut in_use = crd.schemas.versions.clone();
    in_use.retain(|it| it.served || it.name == observed.storage() || old.contains(&it.name.as_str()));
    let names = in_use.iter().map(|version| version.name.clone()).collect::<Vec<_>>().join(", ");
    if crd.conversion == Conversion::None {
        if (Schemas { versions: in_use, storage_version: String::new() }).versions_differ() {
            let message = format!("the schemas of {names} differ, and nothing converts between them");
            findings.push(("NoConversion", message, Commands { target: &crd, ..commands }.init()));
        }
    } else if in_use.len() > 1 {
        match probe(impatient, &observed).await {
            Ok(None) => {}
            Ok(Some(why)) => {
                findings.push((
                    "WebhookNotAnswering",
                    why,
                    Commands { target: &crd, ..commands }.on_target("describe"),
                ));
            }
            Err(failure) => _ = report.unseen.insert(failure.to_string()),
        }
    }
    let deprecated: Vec<String> = observed
        .versions()
        .filter(|it| observed.is_deprecated(it) && observed.is_served(it))
        .map(str::to_owned)
        .collect();
    if !deprecated.is_empty() && findings.iter().all(|(reason, ..)| *reason != "WebhookNotAnswering") {
        report
            .unseen
            .extend(observed.read_usage(cluster, None, flags.most()).await.err().map(|error| format!("{error:#}")));
    }
    if let Some(usage) = &observed.usage {
        report.unseen.extend(usage.is_sampled.then(|| format!("only a sample of {} was read", crd.name)));
        for (version, managers) in deprecated.iter().map(|version| (version, usage.managers_at(version))) {
            let last =
                managers.iter().filter_map(|it| it.last_write_time).max().map(|time| format!(", last at {time}"));
            let writers = examples(managers.iter().map(|it| &it.name));
            let message = format!("{version} is deprecated, and was written by {writers}{}", last.unwrap_or_default());
            findings.extend((!managers.is_empty()).then(|| ("DeprecatedVersionWritten", message, retire(version))));
        }
    }
    let finding = |(reason, message, command)| Finding { crd: crd.name.clone(), reason, message, command };
    Ok(Report { findings: findings.into_iter().map(finding).collect(), ..report })
}

/// Why the webhook does not answer, if it does not. A list may come from a cache, but a read of one object does not.
async fn probe(cluster: &Cluster, observed: &Observed) -> Result<Option<String>, RequestError> {
    let (crd, blame) = (
        &observed.target,
        |failure: RequestError| if failure.is_webhooks() { Ok(Some(failure.message)) } else { Err(failure) },
    );
    let Some(objects) = Collection::stored_by(crd) else { return Ok(None) };
    let metadata = match cluster.first::<DynamicObject>(objects.metadata_only()).await {
        Ok(Some(object)) => object.metadata,
        Ok(None) => return lacks_endpoints(cluster, &observed.definition).await,
        Err(failure) => return blame(failure),
    };
    for version in observed.versions().filter(|version| observed.is_served(version)) {
        let objects = Collection::defined_by(&crd.name, version).within_any(metadata.namespace.as_deref());
        if let Err(failure) = cluster.find::<IgnoredAny>(&objects, metadata.name.as_deref().unwrap_or_default()).await {
            return blame(failure);
        }
    }
    Ok(None)
}

/// Without an object, the apiserver cannot be made to call the webhook by a read.
async fn lacks_endpoints(cluster: &Cluster, crd: &Value) -> Result<Option<String>, RequestError> {
    let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
    let Some((namespace, name)) = service["namespace"].as_str().zip(service["name"].as_str()) else { return Ok(None) };
    let slices = Collection::of(ApiResource::erase::<EndpointSlice>(&())).within(namespace);
    let slices = cluster.list::<EndpointSlice>(slices.labelled(format!("kubernetes.io/service-name={name}"))).await?;
    let mut endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter().flatten());
    let has_one = endpoints.any(|endpoint| endpoint.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    Ok((!has_one).then(|| format!("the Service {namespace}/{name} of its webhook has no ready endpoint")))
}

impl Report {
    fn table(&self) -> Result<String> {
        let mut text = String::new();
        for Finding { crd, reason, message, command } in &self.findings {
            writeln!(text, "{crd}: {reason}: {}\n  -> {command}", line(message))?;
        }
        self.unseen.iter().try_for_each(|what| writeln!(text, "Not seen: {}.", line(what)))?;
        let affected: BTreeSet<_> = self.findings.iter().map(|finding| &finding.crd).collect();
        let gap = if text.is_empty() { "" } else { "\n" };
        writeln!(text, "{gap}There is something to do for {} of {}.", affected.len(), count(self.crds, "CRD"))?;
        Ok(text)
    }
}
