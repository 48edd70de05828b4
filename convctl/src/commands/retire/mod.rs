//! `convctl retire`: what still holds a version, and the next step to removing it. It changes nothing.
//!
//! `observe` reads the cluster, `kept` tries each object without the version, `checks` judges what they found, and
//! `steps` words the commands.

mod checks;
mod kept;
mod observe;
mod steps;

use std::fmt::Write;

use anyhow::{Result, ensure};
use checks::Check;
use clap::Args;
use conversion_api::validation::is_object_name;
use observe::{FieldManager, Observed};
use serde::Serialize;
use steps::Step;

use crate::Verdict;
use crate::cluster::{self, Access, TargetName};
use crate::output::{self, ReportFormat, count, line, table};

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
    checks: Vec<Check>,
    field_managers: &'r [FieldManager],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Step>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (target, version) = (flags.target.reference()?, &flags.version);
    ensure!(is_object_name(version), "`{version}` cannot be a version; pass its name alone, like v1beta1");
    let observed =
        cluster::block_on(async { observe::observe(&flags.access.connect().await?, &target, version).await })?;
    let report = Report::of(&observed, &flags.access);
    output::print(&match flags.output {
        ReportFormat::Table => report.table()?,
        ReportFormat::Json => output::json(&report)?,
    })?;
    Ok(Verdict::passed_if(report.removable))
}

impl<'r> Report<'r> {
    fn of(observed: &'r Observed, access: &Access) -> Self {
        let (target, version) = (&observed.target, observed.version.as_str());
        let (checks, next) = checks::judge(observed, access);
        let present = target.schemas.version(version).is_some();
        let mut warnings = Vec::new();
        if observed.preserving > 0 {
            warnings.push(format!(
                "annotations on {} keep values that only {version} can show. Without {version} they stay, and \
                 nothing reads them",
                count(observed.preserving, "object")
            ));
        }
        if !present {
            let names: Vec<&str> = target.schemas.versions.iter().map(|it| it.name.as_str()).collect();
            warnings.push(format!("the {} has only {}", target.kind, names.join(", ")));
        }
        Self {
            resource_kind: target.kind.to_string(),
            resource: &target.name,
            version,
            config: observed.config.as_ref().map(conversion_api::Config::name),
            present,
            removable: !checks.iter().any(|check| check.holds),
            checks,
            field_managers: &observed.managers,
            warnings,
            next,
        }
    }

    fn table(&self) -> Result<String> {
        let verdict = match (self.present, self.removable) {
            (true, true) => "can be removed",
            (true, false) => "cannot be removed yet",
            (false, true) => "is gone",
            (false, false) => "is gone, but something still needs it",
        };
        let mut text = format!("{} {}: {} {verdict}.\n", self.resource_kind, self.resource, self.version);
        let check =
            |it: &Check| [it.name.to_owned(), if it.holds { "HOLDS" } else { "ok" }.to_owned(), it.detail.clone()];
        write!(text, "\n{}", table(["CHECK", "STATE", "DETAIL"], self.checks.iter().map(check)))?;
        if !self.field_managers.is_empty() {
            let manager = |it: &FieldManager| {
                let last = it.last_write_time.map(|time| time.to_string()).unwrap_or_default();
                [it.name.clone(), it.objects.to_string(), last, it.example.clone()]
            };
            let title = format!("FIELD MANAGER AT {}", self.version);
            let header = [title.as_str(), "OBJECTS", "LAST WRITE", "FOR EXAMPLE"];
            write!(text, "\n{}", table(header, self.field_managers.iter().map(manager)))?;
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
