//! `convctl analyze`: what each spoke hides and loses, and every finding.

pub mod fields;

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use conversion_engine::{Finding, Hidden, Severity, SpokeReport};
use serde::Serialize;

use super::validate;
use crate::Verdict;
use crate::diagnostic::Diagnostic;
use crate::findings::Format;
use crate::hidden::HiddenFields;
use crate::input::Checked;
use crate::output::{self, count, line};
use crate::versions::Versions;

#[derive(Debug, Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    check: validate::Flags,
    /// Also show where each field goes, and by which rule
    #[arg(long)]
    fields: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'r> {
    resource_kind: String,
    resource: &'r str,
    config: &'r str,
    hub_version: &'r str,
    lossless: bool,
    spokes: Vec<Row<'r>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    findings: &'r [Diagnostic],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    accepted: &'r [Finding],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fields: Vec<fields::Direction>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'r> {
    version: &'r str,
    lossless_hub_to_spoke: bool,
    lossless_spoke_to_hub: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    rules_evaluated: usize,
    #[serde(skip_serializing_if = "Hidden::is_empty")]
    hidden: &'r Hidden,
}

pub fn run(Flags { check: flags, fields }: &Flags) -> Result<Verdict> {
    let (config, target) = flags.inputs.load()?;
    if let Some(format) = flags.output.for_ci() {
        let checked = [config.inspect(Some(&target.target), flags.strict)];
        let verdict = validate::print_for_ci(format, "analyze", &checked)?;
        return checked[0].analysed().map(|_| verdict);
    }
    let checked = config.check(Some(&target.target), flags.strict)?;
    let (rules, analysis) = checked.analysed()?;
    let report = Report {
        resource_kind: config.kind.to_string(),
        resource: &target.target.name,
        config: config.name(),
        hub_version: &rules.hub_version,
        lossless: analysis.lossless(),
        spokes: analysis.spokes.iter().map(|spoke| Row::new(spoke, &checked)).collect(),
        findings: &checked.diagnostics,
        accepted: &analysis.accepted,
        fields: if *fields { fields::of(rules, analysis, &Versions::of(&target)) } else { Vec::new() },
    };
    output::print(&match flags.output {
        Format::Json => output::json(&report)?,
        _ => report.table(&HiddenFields::all(rules, analysis))? + &checked.render(),
    })?;
    Ok(Verdict::passed_if(checked.is_valid()))
}

impl<'r> Row<'r> {
    fn new(report: &'r SpokeReport, checked: &Checked<'_>) -> Self {
        let lines = |severity: Severity| {
            let own = checked.diagnostics.iter().filter(|found| found.spoke.as_ref() == Some(&report.version));
            own.filter(|found| found.severity == severity).map(ToString::to_string).collect()
        };
        Self {
            version: &report.version,
            lossless_hub_to_spoke: report.lossless.hub_to_spoke,
            lossless_spoke_to_hub: report.lossless.spoke_to_hub,
            errors: lines(Severity::Error),
            warnings: lines(Severity::Warning),
            rules_evaluated: report.rules.len(),
            hidden: &report.hidden,
        }
    }
}

impl Report<'_> {
    fn table(&self, hidden: &[HiddenFields<'_>]) -> Result<String> {
        let verdict = |lossless: bool, spoke: &Row<'_>, hidden: &[String]| match lossless {
            false => "lossy".to_owned(),
            true if spoke.hidden.is_empty() => "lossless".to_owned(),
            true if hidden.is_empty() => "all shown".to_owned(),
            true => format!("{} hidden, preserved", hidden.len()),
        };
        let rows = self.spokes.iter().map(|spoke| {
            [
                spoke.version.to_owned(),
                verdict(spoke.lossless_hub_to_spoke, spoke, &spoke.hidden.hub),
                verdict(spoke.lossless_spoke_to_hub, spoke, &spoke.hidden.spoke),
                spoke.rules_evaluated.to_string(),
                (spoke.errors.len() + spoke.warnings.len()).to_string(),
            ]
        });
        let Self { resource_kind, resource, config, hub_version, .. } = self;
        let table = output::table(["SPOKE", "FROM HUB", "TO HUB", "RULES", "FINDINGS"], rows);
        let mut text = format!("{resource_kind} {resource}, config {config}, hub {hub_version}\n\n{table}");
        for HiddenFields { of, at, paths, is_declared, .. } in hidden {
            let unlisted = if *is_declared { "" } else { ", and the config has no `hidden` for them" };
            writeln!(text, "\n{at} does not show these fields of {of}{unlisted}:")?;
            paths.iter().try_for_each(|path| writeln!(text, "  {}", line(path)))?;
        }
        self.fields.iter().try_for_each(|direction| write!(text, "\n{}", direction.table()))?;
        if !self.accepted.is_empty() {
            writeln!(text, "\n{} accepted", count(self.accepted.len(), "finding"))?;
        }
        Ok(text)
    }
}
