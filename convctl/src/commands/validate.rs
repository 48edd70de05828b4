//! `convctl validate`: would the cluster admit this config?

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::Verdict;
use crate::diagnostic::Diagnostic;
use crate::findings::{CiFormat, Format};
use crate::hidden::HiddenFields;
use crate::input::{Checked, ConfigFile, Inputs, TargetFile};
use crate::output;

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    pub inputs: Inputs,
    /// Make errors of the warnings about data that would be lost or rejected
    #[arg(long)]
    pub strict: bool,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    config: String,
    structurally_valid: bool,
    schema_validated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Diagnostic>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
    /// The reports of the file's other configs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Report>,
    #[serde(skip)]
    table: String,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let pairs = flags.inputs.load_all()?;
    if let Some(format) = flags.output.for_ci() {
        let checked =
            pairs.iter().map(|(config, file)| config.inspect(file.as_ref().map(|it| &it.target), flags.strict));
        return print_for_ci(format, "validate", &checked.collect::<Vec<_>>());
    }
    let reports = pairs.iter().map(|(config, target)| Report::of(config, target.as_ref(), flags.strict));
    let mut reports = reports.collect::<Result<Vec<_>>>()?;
    let is_valid = reports.iter().all(|report| report.errors.is_empty());
    output::print(&match flags.output {
        Format::Json => output::json(&Report { others: reports.split_off(1), ..reports.remove(0) })?,
        _ => reports.into_iter().map(|report| report.table).collect::<Vec<_>>().join("\n"),
    })?;
    Ok(Verdict::passed_if(is_valid))
}

/// The findings are printed even if a file is too wrong to be a config.
pub fn print_for_ci(format: CiFormat, command: &str, all: &[Checked<'_>]) -> Result<Verdict> {
    let findings: Vec<_> = all.iter().flat_map(|it| it.file_findings().chain(HiddenFields::findings(it))).collect();
    format.print(&format!("{command}: {}", output::examples(all.iter().map(|it| it.document().name()))), &findings)?;
    all.iter().try_for_each(Checked::ensure_readable)?;
    Ok(Verdict::passed_if(all.iter().all(Checked::is_valid)))
}

impl Report {
    fn of(config: &ConfigFile, target: Option<&TargetFile>, strict: bool) -> Result<Self> {
        let checked = config.check(target.map(|file| &file.target), strict)?;
        let structurally_valid = config.check(None, strict)?.is_valid();
        let schema_validated = target.is_some() && checked.is_valid();
        let analysed = schema_validated.then(|| checked.analysed()).transpose()?;
        let notices = analysed.map(|(rules, analysis)| HiddenFields::undeclared(rules, analysis)).unwrap_or_default();
        let mut table = format!("config: {}\nstructurally valid: {structurally_valid}\n", config.name());
        table.extend(target.map(|_| format!("schema validated: {schema_validated}\n")));
        table.extend(notices.iter().map(|notice| format!("notice: {}\n", output::line(notice))));
        Ok(Self {
            config: config.name().to_owned(),
            structurally_valid,
            schema_validated,
            errors: checked.errors().map(ToString::to_string).collect(),
            table: table + &checked.render(),
            findings: checked.diagnostics,
            notices,
            others: Vec::new(),
        })
    }
}
