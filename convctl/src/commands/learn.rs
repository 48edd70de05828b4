//! `convctl learn`: a config that converts as another project's webhook does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use conversion_engine::{Path, Preservation, Rules};

use super::init::Start;
use crate::agreement::{Comparer, Tally};
use crate::cluster::Access;
use crate::inference::Draft;
use crate::input::{ConfigFile, TargetFile};
use crate::learning::{Learner, Unexplained};
use crate::reference::{self, NO_REFERENCE};
use crate::versions::Versions;
use crate::workers::Workers;
use crate::{Verdict, output, samples};

const HEADING: &str = "Learned from a reference. No conversion that it made contradicts a rule. Compare the two with \
    `convctl test --fuzz 1000 --against…`.";

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    start: Start,
    /// Keep this config's rules, and learn the rest
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with_all = ["hub", "target"])]
    config: Option<PathBuf>,
    /// Also convert the objects in this directory or file, and try their values in others
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    samples: Option<PathBuf>,
    /// Generate other objects than the usual ones
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    reference: reference::Flags,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (config, target, given) = flags.read()?;
    let reference = &flags.reference.open(&target, &flags.access)?.context(NO_REFERENCE)?;
    let samples = &flags.samples.as_ref().map(|it| samples::read(it, None, &target)).transpose()?.unwrap_or_default();
    let (versions, workers) = (&Versions::of(&target), &Workers::new(0, flags.quiet));
    let progress = &|step: &str| if flags.quiet { Default::default() } else { output::tell(step) };
    let learner = Learner {
        target: &target,
        versions,
        reference,
        samples,
        given: &given,
        ignored: &flags.reference.ignore,
        seed: flags.seed,
        workers,
        progress,
    };

    let (mut spokes, mut tally, mut notes, mut stashes) = (Vec::new(), Tally::default(), Vec::new(), BTreeSet::new());
    for lesson in learner.learn()? {
        for Unexplained { from, to, path, mismatch, object } in lesson.unexplained {
            tally.note([versions.get(&from)?, versions.get(&to)?], &path, &mismatch, &object);
        }
        spokes.push(lesson.draft);
        notes.extend(lesson.notes);
        stashes.extend(lesson.stashes.iter().map(|key| Path::from_iter(["metadata", "annotations", key])));
    }
    let draft = Draft::new(&target.target, &given, spokes).after(config.as_ref().map(|config| &config.document.value));
    let analysis = draft.analyze();
    output::print(&draft.to_yaml(&analysis, HEADING))?;

    for stash in &stashes {
        let flag = output::shell_word(&stash.to_string());
        notes.push(format!("the reference keeps a copy of fields in an annotation, which is no mapping; pass --ignore {flag} to `convctl test`"));
    }
    for note in &notes {
        output::tell(format_args!("note: {}", output::line(note)));
    }
    analysis.errors().for_each(|error| output::tell(format_args!("error: {error}")));
    let Some(plan) = &analysis.plan else { return Ok(Verdict::FoundProblems) };
    let ignored = &Vec::from_iter(stashes);
    let unexplained = Comparer { plan, reference, versions, ignored, workers }.finish(tally)?;
    if !unexplained.disagreements.is_empty() {
        output::tell(format_args!("UNEXPLAINED\n{}", unexplained.listing()?));
        let number = output::count(unexplained.disagreements.len(), "difference");
        output::tell(format_args!(
            "No rule explains {number}. Add rules and pass them with -c, or accept a difference with --ignore PATH."
        ));
    }
    Ok(Verdict::passed_if(unexplained.disagreements.is_empty()))
}

impl Flags {
    fn read(&self) -> Result<(Option<ConfigFile>, TargetFile, Rules)> {
        let Some(path) = &self.config else {
            let (target, hub_version) = self.start.read()?;
            return Ok((
                None,
                target,
                Rules { hub_version, preservation: Preservation::Annotations, ..Rules::default() },
            ));
        };
        let (config, target) = self.start.file.load_with(path)?;
        let target = target.context(crate::input::NO_TARGET)?;
        let rules = config.check(Some(&target.target), false)?.analysed()?.0.clone();
        Ok((Some(config), target, rules))
    }
}
