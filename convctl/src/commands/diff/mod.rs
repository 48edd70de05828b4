//! `convctl diff`: what changes from one config to another, judged against the same schemas.

mod delta;
mod live;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum, ValueHint};
use conversion_api::{Config, Target};
use conversion_engine::{Analysis, Rules};
pub use delta::{Claim, Delta, SpokeDelta};
use serde::Serialize;

use crate::Verdict;
use crate::cluster::LiveFlags;
use crate::input::{Checked, ConfigFile, NO_TARGET, TargetFlags};
use crate::{findings, output};

#[derive(Debug, Args)]
pub struct Flags {
    /// The config before, and then, with a second --config, the config after
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
    /// Take the config before, and the schemas, from the cluster
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    clusters: LiveFlags,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

impl Format {
    fn print(self, report: &impl Serialize, table: impl FnOnce() -> Result<String>) -> Result<()> {
        output::print(&match self {
            Self::Table => table()?,
            Self::Json => output::json(report)?,
            Self::Markdown => format!("### convctl diff\n\n{}", findings::code_block("text", &table()?)),
        })
    }
}

/// One of the two configs. It may have errors, as long as its spokes could be analysed.
pub struct Operand {
    label: String,
    config: Config,
    pub rules: Rules,
    pub analysis: Analysis,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    resource_kind: String,
    resource: String,
    from: String,
    to: String,
    has_deltas: bool,
    #[serde(flatten)]
    delta: Delta,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    const USAGE: &str =
        "pass --config twice, the config before and the one after; or once, with --live or a packaged target";
    let is_packaged = || flags.target.load(None).is_ok();
    match (flags.config.as_slice(), flags.live) {
        ([from, to], false) => flags.compare_files(Some(from), to),
        ([to], false) if is_packaged() => flags.compare_files(None, to),
        ([file], true) => {
            if flags.target.given().is_some() {
                output::warn("ignoring the target's file: --live takes the schemas from the cluster");
            }
            flags.compare_with_clusters(&ConfigFile::read(file, &[])?)
        }
        ([], true) => flags.compare_with_clusters(&flags.target.load(None)?.0),
        _ => bail!(USAGE),
    }
}

impl Flags {
    fn compare_files(&self, from: Option<&Path>, to: &Path) -> Result<Verdict> {
        self.clusters.ensure_unused()?;
        let ((from, target), (to, other)) = (self.load(from)?, self.load(Some(to))?);
        if target.name != other.name {
            bail!("{} is for {}, but {} is for {}", from.label, target.name, to.label, other.name);
        }
        self.print(&Report::between(from, to, &target))
    }

    fn compare_with_clusters(&self, file: &ConfigFile) -> Result<Verdict> {
        file.check(None, false)?.config()?;
        let fleet = self.clusters.on_each(&async |cluster| live::compare(file, cluster).await)?;
        if let Some(report) = fleet.only() {
            return self.print(report);
        }
        let failed = fleet.failed(|report| !report.has_deltas);
        self.output.print(&fleet, || fleet.table(failed, |report| Ok(table::render(report))))?;
        Ok(Verdict::passed_if(failed == 0))
    }

    fn load(&self, path: Option<&Path>) -> Result<(Operand, Target)> {
        let (file, target) = self.target.load(path)?;
        let target = target.context(NO_TARGET)?.target;
        Ok((Operand::of_file(&file, &target)?, target))
    }

    fn print(&self, report: &Report) -> Result<Verdict> {
        self.output.print(report, || Ok(table::render(report)))?;
        Ok(Verdict::passed_if(!report.has_deltas))
    }
}

impl Operand {
    /// As [`Self::of_file`], but it shows no errors.
    pub fn if_analysed(file: &ConfigFile, target: &Target) -> Option<Self> {
        let checked = file.inspect(Some(target), false);
        checked.if_analysed().filter(|_| checked.is_readable())?;
        Self::of_checked(checked).ok()
    }

    fn of_file(file: &ConfigFile, target: &Target) -> Result<Self> {
        Self::of_checked(file.check(Some(target), false)?)
    }

    fn of_checked(checked: Checked<'_>) -> Result<Self> {
        let label = checked.document().source.name.clone();
        let (rules, config) = (checked.analysed()?.0.clone(), checked.config()?.clone());
        let analysis = checked.analysis.context(NO_TARGET)?;
        Ok(Self { label, config, rules, analysis })
    }
}

impl Report {
    fn between(from: Operand, to: Operand, target: &Target) -> Self {
        let delta = Delta::between(&from, &to);
        Self {
            resource_kind: target.kind.to_string(),
            resource: target.name.clone(),
            from: from.label,
            to: to.label,
            has_deltas: delta != Delta::default(),
            delta,
        }
    }
}
