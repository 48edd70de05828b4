//! `convctl plan`: from files alone, all the steps to storing a version and retiring the old ones.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};
use kube::core::Version;
use serde::Serialize;

use crate::Verdict;
use crate::cluster::Access;
use crate::input::TargetFlags;
use crate::lifecycle::{Check, Commands, Observed, Retirement, State, Step, Topic};
use crate::output::{self, ReportFormat, line, shell_word};

#[derive(Debug, Args)]
pub struct Flags {
    /// The version to store
    #[arg(long, value_name = "VERSION")]
    to: String,
    #[command(flatten)]
    target: TargetFlags,
    /// The CRDConversionConfig or XRDConversionConfig
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Count as done the steps that only a cluster could tell of
    #[arg(long)]
    assume_verified: bool,
    /// A package ships the target, so change its file and not the cluster
    #[arg(long)]
    package_managed: bool,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Done,
    Ready,
    Blocked,
    Unknown,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    /// The version that it helps to retire.
    version: String,
    status: Status,
    #[serde(flatten)]
    step: Step,
    gate: &'static str,
    check: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'r> {
    resource_kind: String,
    resource: &'r str,
    to: &'r str,
    steps: Vec<Row>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (file, config) = flags.target.load_for(flags.config.as_deref())?;
    let (manifest, to) = (file.document.source.name.clone(), flags.to.as_str());
    let observed = Observed::new(file.target, file.document.value, config);
    if let Err(error) = observed.require_version(to) {
        output::tell(format_args!("error: {error}"));
        return Ok(Verdict::FoundProblems);
    }
    let is_packaged = flags.package_managed || observed.target.package().is_some();
    let (access, target) = (&Access::current(), &observed.target);
    let commands = Commands { access, target, manifest: is_packaged.then_some(&manifest) };
    let steps = steps(&observed, commands, flags);
    let report = Report { resource_kind: target.kind.to_string(), resource: &target.name, to, steps };
    flags.output.print(&report, || report.table(is_packaged))?;
    Ok(Verdict::Passed)
}

/// The stored version first, and then the hub and those that are on their way out.
fn retiring<'o>(observed: &'o Observed, to: &str) -> Vec<&'o str> {
    let priority = |version: &str| Version::parse(version).priority();
    let is_leaving = |version: &&str| {
        *version == observed.storage()
            || observed.rules().is_some_and(|(_, rules)| rules.hub_version == *version)
            || observed.is_deprecated(version)
            || !observed.is_served(version) && priority(version) < priority(to)
    };
    let mut versions: Vec<&str> = observed.versions().filter(|version| *version != to).filter(is_leaving).collect();
    versions.sort_by_key(|version| (Reverse(*version == observed.storage()), priority(version)));
    versions
}

fn steps(observed: &Observed, commands: Commands<'_>, flags: &Flags) -> Vec<Row> {
    let retiring = retiring(observed, &flags.to);
    // With nothing to retire, objects may still have to be rewritten.
    let other = observed.versions().find(|version| *version != flags.to).filter(|_| retiring.is_empty());
    let (mut rows, mut seen, mut so_far) = (Vec::new(), BTreeSet::new(), Status::Done);
    let mut later: Option<Observed> = None;
    for version in retiring.into_iter().chain(other) {
        let observed = later.as_ref().unwrap_or(observed);
        let commands = Commands { target: &observed.target, ..commands };
        let retirement = Retirement::new(observed, version, Some(&flags.to), commands);
        let mut checks = retirement.checks();
        // These are about the target, whichever version goes.
        checks.retain(
            |check| if check.topic <= Topic::StoredVersions { seen.insert(check.topic) } else { other.is_none() },
        );
        let checks = checks.into_iter().flat_map(|Check { topic, state, first, step, .. }| {
            first.into_iter().chain([step]).map(move |step| (topic.name(), topic.gate(), state, step))
        });
        let last = [
            ("removal", "nothing holds the version", Some(retirement.removal())),
            ("tidying", "the version is gone", retirement.tidying()),
        ];
        let last = last.into_iter().filter_map(|(name, gate, step)| Some((name, gate, State::Holds, step?)));
        for (name, gate, state, step) in checks.chain(last.filter(|_| other.is_none())) {
            let status = match (state, so_far) {
                (State::Clear, _) => Status::Done,
                (State::Holds, Status::Done) => Status::Ready,
                (State::Unknown, Status::Done) if flags.assume_verified => Status::Done,
                (State::Unknown, Status::Done | Status::Unknown) => Status::Unknown,
                _ => Status::Blocked,
            };
            so_far = if status == Status::Done { so_far } else { status };
            let check = commands.convctl("retire", &format!("--version {}", shell_word(version)));
            rows.push(Row { name, version: version.to_owned(), status, step, gate, check });
        }
        later = Some(without(observed, version, &flags.to));
    }
    rows
}

/// The versions and spokes that are left once one is retired. Patches address both by position.
fn without(observed: &Observed, version: &str, to: &str) -> Observed {
    let (mut target, mut config) = (observed.target.clone(), observed.config.clone());
    target.schemas.versions.retain(|it| it.name != version);
    to.clone_into(&mut target.schemas.storage_version);
    if let Some(Ok(rules)) = config.as_mut().map(|config| &mut config.rules) {
        if rules.hub_version == version {
            to.clone_into(&mut rules.hub_version);
        }
        let hub = rules.hub_version.clone();
        rules.spokes.retain(|spoke| spoke.version != version && spoke.version != hub);
    }
    Observed::new(target, observed.definition.clone(), config)
}

impl Report<'_> {
    fn table(&self, is_packaged: bool) -> Result<String> {
        let mut text = format!("{} {}: the steps to {}.\n", self.resource_kind, self.resource, self.to);
        for (index, Row { name, status, step, gate, check, .. }) in self.steps.iter().enumerate() {
            writeln!(
                text,
                "\n{}. {} {name}: {}",
                index + 1,
                format!("{status:?}").to_uppercase(),
                line(&step.description)
            )?;
            if *status != Status::Done {
                writeln!(text, "   gate:  {gate}\n   run:   {}\n   check: {check}", line(&step.command))?;
            }
        }
        if self.steps.is_empty() {
            writeln!(text, "\nThere is no other version.")?;
        } else if is_packaged {
            writeln!(text, "\nPublish the package after each edit, and wait until the cluster has it.")?;
        }
        Ok(text)
    }
}
