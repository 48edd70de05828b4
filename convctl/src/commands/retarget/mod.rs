//! `convctl retarget`: makes a version of an XRD the referenceable one, and moves every composite and claim to the
//! counterpart of its Composition.
//!
//! Each write is worked out from what the cluster holds at the time, so a run may be interrupted and repeated. `switch`
//! changes the XRD, `moves` the objects, and `draft` prints copies of the Compositions.

mod draft;
mod moves;
mod report;
mod switch;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use conversion_api::{TargetKind, TargetRef};
use report::Report;
use tokio::time::{Instant, sleep};

use crate::Verdict;
use crate::cluster::{self, Access, Cluster, parse_duration};
use crate::lifecycle::crossplane::{Counterparts, Crossplane, DEFAULT_LABEL_KEY, Unmatched};
use crate::lifecycle::{Commands, Observed, Retirement};
use crate::output::{self, ReportFormat};

const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub struct Flags {
    /// The name of the Crossplane CompositeResourceDefinition in the cluster
    #[arg(short, long, value_name = "NAME")]
    xrd: String,
    /// The version that becomes referenceable
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Print copies of the Compositions for that version, and change nothing
    #[arg(long, conflicts_with_all = ["dry_run", "canary", "output"])]
    draft: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Move only the first composites, with their claims. The others are not reconciled until they are moved too
    #[arg(long, value_name = "N|N%", value_parser = parse_canary)]
    canary: Option<Canary>,
    /// Name the counterpart of a Composition, or of a revision that objects are held at. Repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_pair)]
    map: Vec<(String, String)>,
    /// The label in which Compositions, and the selectors of objects, have a version
    #[arg(long, value_name = "KEY", default_value = DEFAULT_LABEL_KEY, value_parser = NonEmptyStringValueParser::new())]
    label_key: String,
    /// How many objects to write at once, up to 256
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=256))]
    concurrency: u16,
    /// How long to wait until the objects are Synced, from when the last was written
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// The name to write under
    #[arg(long, value_name = "NAME", default_value = "convctl-retarget", value_parser = NonEmptyStringValueParser::new())]
    field_manager: String,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
}

#[derive(Clone, Copy, Debug)]
enum Canary {
    Count(usize),
    Percent(usize),
}

fn parse_canary(text: &str) -> Result<Canary, &'static str> {
    let parsed = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(Canary::Percent),
        None => text.parse().ok().filter(|count| *count > 0).map(Canary::Count),
    };
    parsed.ok_or("write a number above zero, or 1% to 100%")
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (old, new) =
        text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty()).ok_or("write OLD=NEW")?;
    Ok((old.to_owned(), new.to_owned()))
}

impl Flags {
    fn counterparts<'c>(&'c self, crossplane: &'c Crossplane) -> Counterparts<'c> {
        Counterparts::new(crossplane, &self.to).with(&self.label_key, &self.map)
    }

    fn tell(&self, progress: impl std::fmt::Display) {
        if !self.quiet {
            output::tell(progress);
        }
    }
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let xrd = cluster::reference(TargetKind::Xrd, &flags.xrd)?;
    cluster::block_on(async {
        let cluster = flags.access.connect().await?;
        if flags.draft {
            let (observed, crossplane) = read(&cluster, &xrd, flags).await?;
            return output::print(&draft::copies(&observed, &crossplane, flags)?).map(|()| Verdict::Passed);
        }
        let report = retarget(&cluster, &xrd, flags).await?;
        flags.output.print(&report, || report.table())?;
        Ok(Verdict::passed_if(report.is_clean()))
    })
}

async fn read(cluster: &Cluster, xrd: &TargetRef, flags: &Flags) -> Result<(Observed, Crossplane)> {
    let observed = Observed::read(cluster, xrd).await?;
    observed.require_version(&flags.to)?;
    let crossplane = Crossplane::read(cluster, &observed).await?;
    crossplane.unseen.clone().map_or(Ok(()), Err)?;
    for (old, _) in &flags.map {
        let is_used = crossplane.members.iter().any(|member| member.pins.composition.as_ref() == Some(old));
        if !is_used && crossplane.composition(old).is_none() && crossplane.revision(old).is_none() {
            output::warn(format_args!("--map: {xrd} has no Composition or revision `{old}`"));
        }
    }
    Ok((observed, crossplane))
}

async fn retarget<'f>(cluster: &Cluster, xrd: &TargetRef, flags: &'f Flags) -> Result<Report<'f>> {
    let deadline = Instant::now() + flags.timeout;
    let (observed, mut crossplane, unmatched) = loop {
        let (observed, crossplane) = read(cluster, xrd, flags).await?;
        let unmatched = flags.counterparts(&crossplane).unmatched();
        let is_early = !unmatched.is_empty() && unmatched.iter().all(|it| matches!(it, Unmatched::NoRevisionYet(_)));
        if !is_early || flags.dry_run || Instant::now() >= deadline {
            break (observed, crossplane, unmatched);
        }
        sleep(POLL).await;
    };
    let mut report = Report::new(flags, observed.storage());
    report.refusals = refusals(&observed, &crossplane, flags);
    report.refusals.extend(unmatched.iter().map(|why| why.explain(&flags.to)));
    if !report.refusals.is_empty() {
        return Ok(report);
    }
    let started = Instant::now();
    let observed = switch::switch(cluster, observed, &crossplane, flags, &mut report).await?;
    if report.refusals.is_empty() {
        moves::move_members(cluster, &observed, &mut crossplane, flags, &mut report).await?;
        report.seconds = started.elapsed().as_secs();
    }
    Ok(report)
}

/// Why the version cannot be made referenceable, other than for want of a counterpart.
fn refusals(observed: &Observed, crossplane: &Crossplane, flags: &Flags) -> Vec<String> {
    let (from, to) = (observed.storage(), flags.to.as_str());
    if from == to {
        return Vec::new();
    }
    let commands = Commands { access: &flags.access, target: &observed.target, manifest: None };
    let obstacle = Retirement::new(observed, from, Some(to), commands).obstacle_to_storing().map(|(why, step)| {
        format!("{}first {}: {}", why.map(|why| why + "; ").unwrap_or_default(), step.description, step.command)
    });
    let package = observed.target.package().map(|revision| {
        format!("ConfigurationRevision {revision} would undo the switch; make {to} referenceable in that package, and then run this")
    });
    let has_none =
        crossplane.members.is_empty() && crossplane.composing(to).is_empty() && !crossplane.composing(from).is_empty();
    let unusable = has_none.then(|| format!("no Composition is for {to}; make one with --draft"));
    obstacle.into_iter().chain(package).chain(unusable).collect()
}
