//! The objects that a cluster holds, tested a page at a time.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use conversion_api::validation::is_object_name;

use super::Run;
use super::change::{Present, Proposed};
use super::report::{Issue, IssueType, Outcome, PathReport, SampleReport};
use super::samples::live_label;
use crate::cluster::{Cluster, Collection, RequestError};
use crate::samples::Sample;
use crate::versions::Version;
use crate::views::Views;
use serde_json::Value;

/// The report of each object, and warnings about the run as a whole.
pub(super) async fn test(run: &Run<'_>, cluster: &Cluster) -> Result<(Vec<SampleReport>, Vec<String>)> {
    let mut reports = round_trips(run, cluster).await?;
    let obstacle = match Present::of(run.target, cluster).await {
        Ok(present) if present.serves_storage() => {
            compare_stored(run, cluster, &present, &mut reports).await?;
            return Ok((reports, Vec::new()));
        }
        Ok(present) => format!("the cluster does not serve its storage version; serve {}", present.storage),
        // The round trips need only the right to list the objects.
        Err(error) if error.downcast_ref().is_some_and(RequestError::is_forbidden) => error.to_string(),
        Err(error) => return Err(error),
    };
    Ok((reports, vec![format!("stored objects were not compared with what they show today: {obstacle}")]))
}

async fn round_trips(run: &Run<'_>, cluster: &Cluster) -> Result<Vec<SampleReport>> {
    let (target, tester, pairs) = (&run.target.target, &run.tester, &run.pairs);
    // The hub need not be served, and a version that is about to be added is not in the cluster yet.
    let mut versions = pairs.served();
    versions.retain(|version| is_object_name(&version.name));
    versions.sort_by_key(|it| (it.name != tester.plan.hub(), it.name != target.schemas.storage_version));
    for version in &versions {
        let mut pages = cluster.pages(Collection::defined_by(&target.name, &version.name));
        let Some(mut page) = RequestError::absent_as_none(pages.next_values().await)? else { continue };
        let mut reports = Vec::new();
        while let Some(objects) = page {
            let samples: Vec<Sample> = objects.into_iter().map(|object| Sample::live(&version.name, object)).collect();
            let done = reports.len();
            reports.extend(run.workers.map("objects", done..done + samples.len(), |index| {
                let mut report = samples[index - done].test(tester, pairs);
                report.paths.iter_mut().for_each(|path| path.converted = None);
                report
            })?);
            page = pages.next_values().await?;
        }
        ensure!(!reports.is_empty(), "the cluster holds no {}; use --samples or --fuzz", run.target.object_kind());
        return Ok(reports);
    }
    let tried: Vec<&str> = versions.iter().map(|version| version.name.as_str()).collect();
    bail!("the cluster does not serve {} at {}; check the context", target.name, tried.join(" or "))
}

/// Lists at the storage version, which needs no webhook and shows the annotations as they are stored.
pub(super) async fn each_stored_page(
    run: &Run<'_>,
    cluster: &Cluster,
    visit: &mut dyn FnMut(&Version, Vec<Value>) -> Result<()>,
) -> Result<()> {
    let present = Present::of(run.target, cluster).await?;
    ensure!(present.serves_storage(), "the cluster does not serve its storage version; serve {}", present.storage);
    let version = run.tester.versions.get(&present.storage)?;
    let mut pages = cluster.pages(Collection::defined_by(&run.target.target.name, &present.storage));
    while let Some(objects) = pages.next_values().await? {
        visit(version, objects)?;
    }
    Ok(())
}

/// Lists at the storage version, because any conversion would write the kept data anew and so hide its age.
async fn compare_stored(
    run: &Run<'_>,
    cluster: &Cluster,
    present: &Present,
    reports: &mut Vec<SampleReport>,
) -> Result<()> {
    let proposed = Proposed {
        views: Views { versions: run.tester.versions, plan: Some(run.tester.plan) },
        storage: &run.target.target.schemas.storage_version,
        accepted: &run.flags.accept_change,
    };
    let positions: HashMap<String, usize> = reports.iter().map(|report| report.file.clone()).zip(0..).collect();
    let mut pages = cluster.pages(Collection::defined_by(&run.target.target.name, &present.storage));
    let mut done = 0;
    while let Some(objects) = pages.next_values().await? {
        let compare = |index: usize| present.compare(&proposed, &objects[index - done]);
        let found = run.workers.map("stored objects", done..done + objects.len(), compare)?;
        done += objects.len();
        for (object, issues) in objects.iter().zip(found).filter(|(_, issues)| !issues.is_empty()) {
            let label = live_label(object);
            let report = match positions.get(&label) {
                Some(position) => &mut reports[*position],
                None => reports.push_mut(SampleReport::new(label, &present.storage)),
            };
            let is_wanted = |issue: &Issue| issue.kind == IssueType::Error || run.pairs.may_end_at(&issue.to);
            issues.into_iter().filter(is_wanted).for_each(|issue| add_to_path(report, issue));
        }
    }
    Ok(())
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
