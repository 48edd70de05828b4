//! Learns rules from what a reference does, with no help from the names of fields.
//!
//! [`observe`] converts objects whose values occur once each. [`matching`] finds which field's values go where, and
//! [`literals`] what is made up or left out; each finding is a [`Link`]. [`assemble`] turns links into rules, and
//! [`verify`] runs those rules and gives up each link that an observation contradicts.

mod assemble;
mod columns;
mod conditions;
mod link;
mod literals;
mod matching;
mod observe;
mod tables;
mod texts;
mod values;
mod verify;

use std::collections::BTreeSet;

use anyhow::Result;
use columns::Columns;
use conversion_engine::{Path, Rules};
use link::Link;
use observe::Observer;
pub use verify::Unexplained;
use verify::{Stage, Verifier};

use crate::inference::{self, Both, Inferred, SpokeDraft};
use crate::input::TargetFile;
use crate::reference::Reference;
use crate::samples::Sample;
use crate::versions::{Version, Versions};
use crate::workers::Workers;
use crate::{leaves, output};

/// Rules are tried on fresh objects until a batch contradicts none, or this often.
const MAX_PROOFS: u64 = 4;

pub struct Learner<'l> {
    pub target: &'l TargetFile,
    pub versions: &'l Versions,
    pub reference: &'l Reference,
    pub samples: &'l [Sample],
    /// The rules to keep, and the hub.
    pub given: &'l Rules,
    /// What the reference does at these paths need not be explained.
    pub ignored: &'l [Path],
    pub seed: u64,
    pub workers: &'l Workers,
    pub progress: &'l dyn Fn(&str),
}

/// What was learned of one spoke.
pub struct Lesson<'l> {
    pub draft: SpokeDraft<'l>,
    pub unexplained: Vec<Unexplained>,
    /// The annotations in which the reference keeps a copy of fields.
    pub stashes: BTreeSet<String>,
    pub notes: Vec<String>,
    /// The leaves that have a counterpart, each with that one.
    linked: Vec<Both<Path>>,
}

impl<'l> Learner<'l> {
    /// Every version but the hub, nearest first.
    pub fn learn(&self) -> Result<Vec<Lesson<'l>>> {
        let hub = self.versions.get(&self.given.hub_version)?;
        let mut lessons: Vec<Lesson<'l>> = Vec::new();
        for [neighbour, name] in inference::outward_from(&hub.name, self.versions.iter().map(|it| it.name.as_str())) {
            let spoke = self.versions.get(name)?;
            if let Some(given) = self.given.spokes.iter().find(|it| it.version == name) {
                lessons.push(self.between([self.versions.get(self.given.counterpart(given))?, spoke])?);
                continue;
            }
            if let Some(pairs) = self.reference.pairs() {
                let has_pair = |other: &&str| {
                    pairs
                        .iter()
                        .filter(|it| it.version == name)
                        .any(|one| pairs.iter().any(|it| it.version == *other && it.is_twin_of(one)))
                };
                let against = [&hub.name, neighbour].into_iter().find(has_pair).unwrap_or(&hub.name);
                lessons.push(self.between([self.versions.get(against)?, spoke])?);
                continue;
            }
            let direct = self.between([hub, spoke])?;
            let is_worth_trying = neighbour != hub.name && direct.size() > 0;
            let better = match is_worth_trying.then(|| self.between([self.versions.get(neighbour)?, spoke])) {
                // A reference need not convert between two spokes.
                Some(Err(error)) if error.is::<observe::NothingConverted>() => None,
                chained => chained.transpose()?,
            };
            lessons.push(better.filter(|chained| chained.improves_on(&direct, &lessons)).unwrap_or(direct));
        }
        Ok(lessons)
    }

    fn between(&self, versions: Both<&'l Version>) -> Result<Lesson<'l>> {
        let [hub, spoke] = versions.map(|version| version.name.as_str());
        let step = |what: &str| (self.progress)(&format!("{spoke} and {hub}: {what}"));
        step("finding out which values the reference accepts");
        let mut observer = Observer::new(self, versions)?;
        step("tracing values");
        let observations = observer.trace()?;
        step(&format!("fitting rules to {}", output::count(observations.len(), "conversion")));
        let columns = Columns::of(versions, &observations);
        let verifier = Verifier::new(self, &columns);
        let mut links = matching::links(&columns, &verifier.taken());
        let results = verifier.settle(&mut links, &observations, Stage::BeforeLiterals)?.results;
        links.extend(literals::links(&columns, &links, &results, self.ignored));
        let mut verdict = verifier.settle(&mut links, &observations, Stage::Complete)?;

        let mut fresh = Vec::new();
        for round in 1..=MAX_PROOFS {
            step("trying the rules on fresh objects");
            fresh.extend(observer.fresh(round)?);
            let before = links.clone();
            let proof = verifier.settle(&mut links, &fresh, Stage::Complete)?;
            if links == before {
                verdict.absorb(proof);
                break;
            }
            // What has replaced a rule must hold for the earlier objects too.
            verdict = verifier.settle(&mut links, observations.iter().chain(&fresh), Stage::Complete)?;
        }
        let inferred = Inferred { rules: verifier.proposals(&links), ..Inferred::default() };
        let mut notes = verdict.notes();
        notes.extend(columns.never_seen());
        let linked = links
            .iter()
            .filter(|link| link.is_pair())
            .flat_map(Link::pairs)
            .filter(|it| !leaves::is_key(&it[0]))
            .collect();
        Ok(Lesson {
            draft: SpokeDraft { version: spoke, against: hub, inferred },
            unexplained: verdict.unexplained,
            stashes: observer.stashes,
            notes,
            linked,
        })
    }
}

impl Lesson<'_> {
    fn size(&self) -> usize {
        inference::count(&self.draft.inferred.rules)
    }

    /// Whether it says as much in fewer rules. `earlier` are those of the versions on its way to the hub.
    fn improves_on(&self, direct: &Self, earlier: &[Self]) -> bool {
        let unexplained = |lesson: &Self| {
            lesson
                .unexplained
                .iter()
                .map(|it| (it.to == lesson.draft.version, it.path.clone()))
                .collect::<BTreeSet<_>>()
                .len()
        };
        let reaches_hub = |[_, field]: &Both<Path>| {
            let (mut lesson, mut field) = (self, field.clone());
            loop {
                let Some([next, _]) = lesson.linked.iter().find(|it| it[1].overlaps(&field)) else { return false };
                let Some(further) = earlier.iter().find(|it| it.draft.version == lesson.draft.against) else {
                    return true;
                };
                (lesson, field) = (further, next.clone());
            }
        };
        self.size() < direct.size() && unexplained(self) <= unexplained(direct) && direct.linked.iter().all(reaches_hub)
    }
}
