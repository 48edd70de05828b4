//! `convctl test --against`: compares the rules with a reference, in place of the round trips.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;

use super::{FailOn, Format, Run, junit, live};
use crate::agreement::spelling::MismatchKind;
use crate::agreement::{Comparer, Disagreement, Tally};
use crate::findings::{FileFinding, Level};
use crate::generated::{Generator, Probes};
use crate::reference::{self, Reference};
use crate::samples::{self, Sample};
use crate::versions::Version;
use crate::{cluster, output};

/// Generated objects are compared this many at a time, so that memory does not grow with their number.
const BATCH: usize = 256;

#[derive(Debug, Args)]
#[group(id = "against")]
pub struct Flags {
    #[command(flatten)]
    pub reference: reference::Flags,
    /// Accept a zero value for none, and any spelling of a duration, a quantity, a time or a document
    #[arg(long)]
    ignore_spelling: bool,
}

impl Flags {
    pub fn is_ignoring(&self) -> bool {
        self.ignore_spelling || !self.reference.ignore.is_empty()
    }
}

/// Writes the report, and returns whether the two agree.
pub(super) fn compare(run: &Run<'_>, reference: &Reference) -> Result<bool> {
    let Run { flags, tester, pairs, workers, .. } = run;
    let is_alone = flags.record.is_none() && flags.golden.is_none() && flags.accept_change.is_empty();
    ensure!(is_alone, "--record, --golden and --accept-change cannot be used with a reference; test twice");
    ensure!(
        flags.record_failures.is_none() && !flags.validate_output && !flags.verify_propagation,
        "--record-failures, --validate-output and --verify-propagation cannot be used with a reference; test twice"
    );
    ensure!(
        reference.pairs().is_none() || flags.fuzz.is_none(),
        "pairs cannot convert generated objects; leave out --fuzz"
    );
    let access = flags.clusters.single()?;
    let (versions, ignored) = (tester.versions, &flags.against.reference.ignore[..]);
    let (comparer, mut tally) =
        (Comparer { plan: tester.plan, reference, versions, ignored, workers }, Tally::default());
    let others =
        |from: &Version| pairs.destinations(from).into_iter().filter(|to| to.name != from.name).collect::<Vec<_>>();
    let mut compare = |from: &Version, mut objects: Vec<Value>| {
        for object in &mut objects {
            // The other half of a pair is as it was written too.
            if reference.pairs().is_some() {
                from.prune_as_sent(object)
            } else {
                from.admit(object)
            };
        }
        others(from).into_iter().try_for_each(|to| comparer.compare(&objects, [from, to], &mut tally))
    };

    let supplied =
        flags.samples.as_ref().map(|it| samples::read(it, None, run.target)).transpose()?.unwrap_or_default();
    let mut by_version = BTreeMap::<&str, Vec<Value>>::new();
    for Sample { version, object, .. } in supplied.iter().chain(reference.pairs().unwrap_or_default()) {
        by_version.entry(version).or_default().push(object.clone());
    }
    for (version, objects) in by_version {
        compare(versions.get(version)?, objects)?;
    }
    let mut sampled = None;
    if flags.live {
        sampled =
            cluster::block_on(async { live::each_stored_page(run, &access.connect().await?, &mut compare).await })?;
    }
    if let Some(count) = flags.fuzz.map(|count| count as usize) {
        let generator = Generator::new(tester.rules, run.target.object_kind(), flags.seed);
        for from in &pairs.tested {
            let Some(to) = others(from).first().copied() else { continue };
            let [probes, _] = Probes::discover(reference, [from, to], run.target, &supplied)?;
            for start in (0..count).step_by(BATCH) {
                let batch = start..count.min(start + BATCH);
                compare(from, batch.map(|index| probes.acceptable(&generator, index)).collect())?;
            }
        }
    }

    let mut agreement = comparer.finish(tally)?;
    agreement.ensure_compared()?;
    agreement.sampled = sampled.map(|it| it.to_string());
    agreement.disagreements.retain(|it| it.kind != MismatchKind::Spelling || !flags.against.ignore_spelling);
    let text = match flags.output {
        Format::Table => agreement.table()?,
        Format::Json => output::json(&agreement)?,
        Format::Junit => junit::render_agreement(&run.target.target.name, &agreement),
        other => {
            let finding = |it: &Disagreement| {
                let (location, message) =
                    (run.config.document.location("/spec/spokes"), format!("{it}; as with {}", it.object));
                FileFinding::new(location, Level::Error, "disagreement", message)
            };
            other.render(&run.title(sampled), &agreement.disagreements.iter().map(finding).collect::<Vec<_>>())?
        }
    };
    flags.write(&text, &agreement.to_string())?;
    Ok(agreement.disagreements.is_empty() || flags.fail_on == FailOn::None)
}
