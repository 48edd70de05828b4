//! `convctl retire`: what still holds a version, and the next step to removing it. It changes nothing.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, ensure};
use clap::Args;
use conversion_api::validation::is_object_name;
use serde::Serialize;

use crate::Verdict;
use crate::cluster::{self, Access, RequestError, TargetName};
use crate::lifecycle::{Check, Commands, FieldManager, Observed, Retirement, State, Step};
use crate::output::{ReportFormat, count, line, table};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    target: TargetName,
    /// The version to remove
    #[arg(long, value_name = "VERSION")]
    version: String,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'r> {
    resource_kind: String,
    resource: &'r str,
    version: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<&'r str>,
    /// Whether the target has the version.
    present: bool,
    removable: bool,
    checks: Vec<Row>,
    field_managers: Vec<&'r FieldManager>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    unseen: &'r BTreeSet<RequestError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Step>,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    holds: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unknown: bool,
    detail: String,
    /// What clears it, if it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Step>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (target, version) = (flags.target.reference()?, flags.version.as_str());
    ensure!(is_object_name(version), "`{version}` cannot be a version; pass its name alone, like v1beta1");
    let observed = cluster::block_on(async {
        let cluster = flags.access.connect().await?;
        let mut observed = Observed::read(&cluster, &target).await?;
        observed.read_usage(&cluster, Some(version), None).await?;
        observed.read_references(&cluster).await?;
        Ok(observed)
    })?;
    let report = Report::of(&observed, version, &flags.access);
    flags.output.print(&report, || report.table())?;
    Ok(Verdict::passed_if(report.removable))
}

impl From<Check> for Row {
    fn from(Check { topic, state, detail, step, first }: Check) -> Self {
        let holds = state == State::Holds;
        Self {
            name: topic.name(),
            holds,
            unknown: state == State::Unknown,
            detail,
            step: holds.then(|| first.unwrap_or(step)),
        }
    }
}

impl<'r> Report<'r> {
    fn of(observed: &'r Observed, version: &'r str, access: &Access) -> Self {
        let target = &observed.target;
        let retirement = Retirement::new(observed, version, None, Commands { access, target, manifest: None });
        let checks: Vec<Row> = retirement.checks().into_iter().map(Row::from).collect();
        let present = retirement.is_present();
        let mut warnings = Vec::new();
        if let Some(preserving) = observed.usage.as_ref().map(|usage| usage.preserving).filter(|objects| *objects > 0) {
            warnings.push(format!(
                "annotations on {} keep values that only {version} can show. Without {version} they stay, and \
                 nothing reads them",
                count(preserving, "object")
            ));
        }
        if !present {
            warnings.push(format!(
                "the {} has only {}",
                target.kind,
                observed.versions().collect::<Vec<_>>().join(", ")
            ));
        }
        warnings.extend(target.package().map(|revision| {
            format!("ConfigurationRevision {revision} undoes changes to the XRD and its Compositions; make them in that package")
        }));
        let last = || if present { Some(retirement.removal()) } else { retirement.tidying() };
        Self {
            resource_kind: target.kind.to_string(),
            resource: &target.name,
            version,
            config: observed.config.as_ref().map(conversion_api::Config::name),
            present,
            removable: !checks.iter().any(|check| check.holds),
            next: checks.iter().find_map(|check| check.step.clone()).or_else(last),
            checks,
            field_managers: observed.usage.iter().flat_map(|usage| usage.managers_at(version)).collect(),
            warnings,
            unseen: &observed.unseen,
        }
    }

    fn table(&self) -> Result<String> {
        let verdict = match (self.present, self.removable) {
            (true, true) => "can be removed",
            (true, false) => "cannot be removed yet",
            (false, true) => "is gone",
            (false, false) => "is gone, but something still needs it",
        };
        let doubt = if self.removable && !self.unseen.is_empty() { ", as far as could be seen" } else { "" };
        let mut text = format!("{} {}: {} {verdict}{doubt}.\n", self.resource_kind, self.resource, self.version);
        let check = |it: &Row| {
            let state = [(it.holds, "HOLDS"), (it.unknown, "?")].into_iter().find(|(is_so, _)| *is_so);
            [it.name.to_owned(), state.map_or("ok", |(_, word)| word).to_owned(), it.detail.clone()]
        };
        write!(text, "\n{}", table(["CHECK", "STATE", "DETAIL"], self.checks.iter().map(check)))?;
        if !self.field_managers.is_empty() {
            let title = format!("FIELD MANAGER AT {}", self.version);
            let header = [title.as_str(), "OBJECTS", "LAST WRITE", "FOR EXAMPLE"];
            write!(text, "\n{}", table(header, self.field_managers.iter().map(|manager| manager.cells())))?;
        }
        for failure in self.unseen {
            writeln!(text, "\nNot seen: {}.", line(&failure.to_string()))?;
        }
        for warning in &self.warnings {
            writeln!(text, "\nNote: {}.", line(warning))?;
        }
        match &self.next {
            Some(Step { description, command }) => writeln!(text, "\nNext: {}.\n\n  {command}", line(description))?,
            None => writeln!(text, "\nNothing is left to do.")?,
        }
        Ok(text)
    }
}
