//! The objects that a cluster holds, tested a page at a time.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use conversion_api::validation::is_object_name;
use conversion_api::{TargetKind, TargetRef};
use serde_json::Value;

use super::Run;
use super::change::{Present, Proposed};
use super::report::{Issue, IssueType, Outcome, PathReport, SampleReport};
use super::samples::live_label;
use super::selection::{Sampled, Selection};
use crate::cluster::{Cluster, RequestError};
use crate::samples::Sample;
use crate::versions::Version;
use crate::views::Views;

/// What a cluster's objects show.
#[derive(Default)]
pub(super) struct Tested {
    pub reports: Vec<SampleReport>,
    /// About the run as a whole.
    pub warnings: Vec<String>,
    pub sampled: Option<Sampled>,
}

pub(super) async fn test(run: &Run<'_>, cluster: &Cluster) -> Result<Tested> {
    let (reports, selection) = round_trips(run, cluster).await?;
    let mut tested = Tested { reports, sampled: selection.sampled, ..Tested::default() };
    if run.flags.verify_propagation {
        tested.reports.extend(unpropagated(run, cluster).await?);
    }
    let obstacle = match Present::of(run.target, cluster).await {
        Ok(present) if present.serves_storage() => {
            compare_stored(run, cluster, &present, &selection, &mut tested.reports).await?;
            return Ok(tested);
        }
        Ok(present) => format!("the cluster does not serve its storage version; serve {}", present.storage),
        // The round trips need only the right to list the objects.
        Err(error) if error.downcast_ref().is_some_and(RequestError::is_forbidden) => error.to_string(),
        Err(error) => return Err(error),
    };
    tested.warnings.push(format!("stored objects were not compared with what they show today: {obstacle}"));
    Ok(tested)
}

async fn round_trips(run: &Run<'_>, cluster: &Cluster) -> Result<(Vec<SampleReport>, Selection)> {
    let (target, tester, pairs) = (&run.target.target, &run.tester, &run.pairs);
    // The hub need not be served, and a version that is about to be added is not in the cluster yet.
    let mut versions = pairs.served();
    versions.retain(|version| is_object_name(&version.name));
    versions.sort_by_key(|it| (it.name != tester.plan.hub(), it.name != target.schemas.storage_version));
    for version in &versions {
        let (selection, mut reports) = (run.flags.selection.select(cluster, target, &version.name).await?, Vec::new());
        let mut test = |objects: Vec<Value>| {
            let samples: Vec<Sample> = objects.into_iter().map(|object| Sample::live(&version.name, object)).collect();
            let done = reports.len();
            reports.extend(run.workers.map("objects", done..done + samples.len(), |index| {
                let mut report = samples[index - done].test(tester, pairs);
                report.paths.iter_mut().for_each(|path| path.converted = None);
                report.object = report.object.filter(|_| run.flags.record_failures.is_some());
                report
            })?);
            Ok(())
        };
        if selection.each_page(cluster, &version.name, &mut test).await? {
            ensure!(!reports.is_empty(), "the cluster holds no {}; use --samples or --fuzz", run.target.object_kind());
            return Ok((reports, selection));
        }
    }
    let tried: Vec<&str> = versions.iter().map(|version| version.name.as_str()).collect();
    let scope = if run.flags.selection.is_used() { ", and that the kind has namespaces" } else { "" };
    bail!("the cluster does not serve {} at {}; check the context{scope}", target.name, tried.join(" or "))
}

/// An error for each CRD that Crossplane has made from the XRD, and that does not convert as the XRD says.
async fn unpropagated(run: &Run<'_>, cluster: &Cluster) -> Result<Vec<SampleReport>> {
    let (xrd, hub, mut reports) =
        (cluster.target(&run.target.target.reference()).await?, run.tester.plan.hub(), Vec::new());
    for name in &xrd.generated_crds {
        let crd = cluster.find_target(&TargetRef { kind: TargetKind::Crd, name: name.clone() }).await?;
        if !xrd.wiring().zip(crd).is_some_and(|(wiring, crd)| wiring.is_carried_by(&crd)) {
            let detail =
                format!("the CRD does not carry the XRD's wiring; see `convctl crossplane status {}`", xrd.name);
            let report = reports.push_mut(SampleReport::new(format!("crd:{name}"), hub));
            report.paths.push_mut(PathReport::new(hub, hub)).add(IssueType::Error, "spec.conversion", detail);
        }
    }
    Ok(reports)
}

/// Lists at the storage version, which needs no webhook and shows the annotations as they are stored.
pub(super) async fn each_stored_page(
    run: &Run<'_>,
    cluster: &Cluster,
    visit: &mut dyn FnMut(&Version, Vec<Value>) -> Result<()>,
) -> Result<Option<Sampled>> {
    let present = Present::of(run.target, cluster).await?;
    ensure!(present.serves_storage(), "the cluster does not serve its storage version; serve {}", present.storage);
    let version = run.tester.versions.get(&present.storage)?;
    let selection = run.flags.selection.select(cluster, &run.target.target, &version.name).await?;
    selection.each_page(cluster, &version.name, &mut |objects| visit(version, objects)).await?;
    Ok(selection.sampled)
}

/// Lists at the storage version, because any conversion would write the kept data anew and so hide its age.
async fn compare_stored(
    run: &Run<'_>,
    cluster: &Cluster,
    present: &Present,
    selection: &Selection,
    reports: &mut Vec<SampleReport>,
) -> Result<()> {
    let proposed = Proposed {
        views: Views { versions: run.tester.versions, plan: Some(run.tester.plan) },
        storage: &run.target.target.schemas.storage_version,
        accepted: &run.flags.accept_change,
    };
    let positions: HashMap<String, usize> = reports.iter().map(|report| report.file.clone()).zip(0..).collect();
    let mut done = 0;
    let mut compare_page = |objects: Vec<Value>| {
        let compare = |index: usize| present.compare(&proposed, &objects[index - done]);
        let found = run.workers.map("stored objects", done..done + objects.len(), compare)?;
        done += objects.len();
        for (object, issues) in objects.iter().zip(found).filter(|(_, issues)| !issues.is_empty()) {
            let label = live_label(object);
            let report = match positions.get(&label) {
                Some(position) => &mut reports[*position],
                None => reports.push_mut(SampleReport::new(label, &present.storage)),
            };
            report.object = run.flags.record_failures.is_some().then(|| object.clone());
            let is_wanted = |issue: &Issue| issue.kind == IssueType::Error || run.pairs.may_end_at(&issue.to);
            issues.into_iter().filter(is_wanted).for_each(|issue| add_to_path(report, issue));
        }
        Ok(())
    };
    selection.each_page(cluster, &present.storage, &mut compare_page).await.map(drop)
}

/// An issue belongs to the path that ends at its version.
fn add_to_path(report: &mut SampleReport, issue: Issue) {
    let path = match report.paths.iter().position(|path| path.to == issue.to) {
        Some(position) => &mut report.paths[position],
        None => report.paths.push_mut(PathReport::new(&report.asserted_version, &issue.to)),
    };
    // The round trip has mostly met the same refusal.
    if !(issue.kind == IssueType::Error && path.result == Outcome::Error) {
        path.push(Issue { sample: Some(report.file.clone()), ..issue });
    }
}
