//! Runs the rules on the observations, and gives up each link that one of them contradicts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use conversion_engine::language::Block;
use conversion_engine::{
    Analysis, Finding, Path, Plan, Preservation, Rule, RuleUse, Rules, Schemas, Spoke, Strategy, UnconvertibleValue,
    analyze, duration_seconds, quantity_value,
};
use serde_json::Value;

use super::columns::{Columns, without_index};
use super::link::{Link, Role};
use super::observe::Observation;
use super::{Learner, assemble};
use crate::agreement::spelling::{Mismatch, MismatchKind, document, is_zero, mismatches};
use crate::inference::{self, Both, Proposal};
use crate::leaves;
use crate::versions::Version;
use crate::views::without_kept_data;
use conversion_engine::schema::Schema;

pub struct Verifier<'v> {
    learner: &'v Learner<'v>,
    columns: &'v Columns<'v>,
    /// Of the two versions alone.
    schemas: Schemas,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Fill and Omit are still to come.
    BeforeLiterals,
    Complete,
}

/// What the rules make of one observation.
pub struct Converted {
    pub object: Value,
    pub mismatches: Vec<(Path, Mismatch)>,
    faults: Vec<UnconvertibleValue>,
    /// The fields that the rules would have written without those.
    excused: Vec<Path>,
}

/// Where the reference gives something else than the rules.
pub struct Unexplained {
    pub from: String,
    pub to: String,
    pub path: Path,
    pub mismatch: Mismatch,
    pub object: Value,
}

#[derive(Default)]
pub struct Verdict {
    /// One for each observation.
    pub results: Vec<Converted>,
    pub unexplained: Vec<Unexplained>,
    /// By the rule and the cause.
    unconvertible: BTreeMap<(RuleUse, String), String>,
}

impl Converted {
    pub fn is_excused(&self, path: &Path) -> bool {
        self.excused.iter().any(|it| it.overlaps(path))
    }
}

impl Verdict {
    pub fn absorb(&mut self, other: Self) {
        self.unexplained.extend(other.unexplained);
        self.unconvertible.extend(other.unconvertible);
    }

    pub fn notes(&self) -> Vec<String> {
        self.unconvertible.values().cloned().collect()
    }
}

impl<'v> Verifier<'v> {
    pub fn new(learner: &'v Learner<'v>, columns: &'v Columns<'v>) -> Self {
        let mut schemas = learner.target.target.schemas.clone();
        schemas.versions.retain(|it| columns.versions.iter().any(|version| version.name == it.name));
        schemas.storage_version.clone_from(&columns.versions[0].name);
        Self { learner, columns, schemas }
    }

    fn analyze(&self, learned: Vec<Rule>) -> Analysis {
        let ([hub, spoke], given) = (self.columns.versions, self.learner.given);
        let kept = given.spokes.iter().filter(|it| it.version == spoke.name).flat_map(|it| it.rules.clone());
        let rules = Rules {
            hub_version: hub.name.clone(),
            spokes: vec![Spoke {
                version: spoke.name.clone(),
                against: None,
                hidden: None,
                rules: kept.chain(learned).collect(),
            }],
            rule_sets: given.rule_sets.clone(),
            preservation: Preservation::Annotations,
            ..Rules::default()
        };
        analyze(&rules, &self.schemas)
    }

    /// The fields that the user's own rules deal with.
    pub fn taken(&self) -> Both<Vec<Path>> {
        self.analyze(Vec::new()).spokes.first().map(inference::taken).unwrap_or_default()
    }

    pub fn proposals(&self, links: &[Link]) -> Vec<Proposal> {
        assemble::rules(self.columns, links)
    }

    /// Gives up links until their rules are valid.
    fn plan(&self, links: &mut Vec<Link>) -> Result<Plan> {
        loop {
            let proposals = self.proposals(links);
            let mut analysis = self.analyze(inference::written(&proposals));
            if let Some(plan) = analysis.plan.take() {
                return Ok(plan);
            }
            let kept = analysis.spokes.first().map_or(0, |spoke| spoke.rules.len().saturating_sub(proposals.len()));
            let blamed: BTreeSet<usize> = analysis
                .errors()
                .filter_map(|error| {
                    weakest(links, error, error.rule.and_then(|it| proposals.get(it.checked_sub(kept)?)))
                })
                .collect();
            if blamed.is_empty() {
                bail!("no rules can join these versions: {}", crate::output::examples(analysis.errors()));
            }
            retreat(links, &blamed);
        }
    }

    /// Whether the reference leaves out a value that it makes up on the way back, which an Omit can follow.
    fn is_omitted(&self, link: &Link, from: usize, mismatch: &Mismatch) -> bool {
        let [own, other] = [from, 1 - from].map(|side| self.columns.column(side, &link.paths[side]));
        let is_made_up = |row: usize| other[row].is_empty() && own[row].first() == mismatch.ours.as_ref();
        link.role == Role::Move && mismatch.theirs.is_none() && self.columns.rows(1 - from).into_iter().any(is_made_up)
    }

    /// Gives up links until no observation contradicts one.
    pub fn settle<'o>(
        &self,
        links: &mut Vec<Link>,
        observations: impl IntoIterator<Item = &'o Observation>,
        stage: Stage,
    ) -> Result<Verdict> {
        let (observations, versions): (Vec<_>, _) = (observations.into_iter().collect(), self.columns.versions);
        loop {
            let (plan, current) = (self.plan(links)?, &*links);
            let convert = |index: usize| convert(&plan, versions, current, observations[index]);
            let results = self.learner.workers.map("conversions", 0..observations.len(), convert)?;
            let (mut blamed, mut verdict) = (BTreeSet::new(), Verdict::default());
            for (observation, result) in observations.iter().zip(&results) {
                let (from, to) = (observation.from, 1 - observation.from);
                let mut listed = BTreeSet::new();
                let is_ignored = |it: &Mismatch| self.learner.ignored.iter().any(|path| it.field.is_under(path));
                for (path, mismatch) in
                    result.mismatches.iter().filter(|(_, it)| it.kind != MismatchKind::Spelling && !is_ignored(it))
                {
                    let writers = || (0..links.len()).filter(|index| links[*index].touches(to, path));
                    if result.is_excused(path) {
                        // The reference converts it, so the next rule, which rounds, may be the one.
                        let has_fraction =
                            |link: &Link| fractions(link, versions[from], observation).any(|it| it > 1e-9);
                        blamed
                            .extend(writers().filter(|index| links[*index].may_round && has_fraction(&links[*index])));
                    } else if !writers().any(|index| is_half(&links[index], versions[from], observation, mismatch)) {
                        // No version can hold a number that is out of its range, so no rule need follow it there.
                        let is_invalid =
                            |it: &Value| it.is_number() && !self.columns.schema(to, path).validate(it).is_empty();
                        if !mismatch.theirs.as_ref().is_some_and(is_invalid)
                            || mismatch.ours.as_ref().is_some_and(is_invalid)
                        {
                            let waits = |index: &usize| {
                                stage == Stage::BeforeLiterals && self.is_omitted(&links[*index], from, mismatch)
                            };
                            blamed.extend(
                                contradicted(links, writers().collect(), path, mismatch)
                                    .into_iter()
                                    .filter(|index| !waits(index)),
                            );
                        }
                        if listed.insert(path) {
                            let ([from, to], object) =
                                ([from, to].map(|side| versions[side].name.clone()), observation.objects[from].clone());
                            verdict.unexplained.push(Unexplained {
                                from,
                                to,
                                path: path.clone(),
                                mismatch: mismatch.clone(),
                                object,
                            });
                        }
                    }
                }
                for UnconvertibleValue { used, path, cause, .. } in &result.faults {
                    let note = || {
                        format!(
                            "a rule cannot convert every {path} of {}: {cause}; such a value is preserved",
                            used.from
                        )
                    };
                    verdict.unconvertible.entry((used.clone(), cause.clone())).or_insert_with(note);
                }
            }
            if blamed.is_empty() {
                return Ok(Verdict { results, ..verdict });
            }
            retreat(links, &blamed);
        }
    }
}

fn convert(
    plan: &Plan,
    versions: Both<&Version>,
    links: &[Link],
    Observation { from, objects, .. }: &Observation,
) -> Converted {
    let to = versions[1 - from];
    let (mut object, faults) = plan
        .trace(&objects[*from], &to.api_version)
        .map(|it| (without_kept_data(it.object), it.faults))
        .unwrap_or_default();
    let has_failed = |link: &&Link| {
        link.is_pair() && faults.iter().any(|fault| link.fields[*from].iter().any(|field| is_at(&fault.path, field)))
    };
    to.schema.prune(&mut object);
    let found = mismatches(&to.schema, &object, &objects[1 - from]).into_iter();
    Converted {
        mismatches: found.map(|it| (without_index(it.field.in_schema(&to.schema)), it)).collect(),
        object,
        excused: links.iter().filter(has_failed).flat_map(|link| link.fields[1 - from].clone()).collect(),
        faults,
    }
}

/// Whether a place in an object, such as `spec.ports[0].name`, overlaps a field.
fn is_at(place: &str, field: &Path) -> bool {
    let mut pieces = place.split('[');
    let first = pieces.next().unwrap_or_default().to_owned();
    let text =
        pieces.fold(first, |text, piece| format!("{text}[{}", piece.trim_start_matches(|c: char| c.is_ascii_digit())));
    Path::parse(&text)
        .is_ok_and(|path| path.iter().zip(field.iter()).all(|(key, wanted)| key == wanted || Path::is_each(wanted)))
}

/// Those of `writers` that gave a value which the reference does not.
fn contradicted(links: &[Link], mut writers: Vec<usize>, path: &Path, mismatch: &Mismatch) -> Vec<usize> {
    // A map has no order, and an item that was taken out has no position.
    let has_no_order =
        |link: &Link| link.role == Role::Item || !link.stays() && link.paths.iter().any(|path| leaves::is_key(path));
    let is_open = mismatch.kind == MismatchKind::Order && writers.iter().any(|index| has_no_order(&links[*index]));
    let made_it_up = |index: &usize| match links[*index].rules[0].block() {
        Some(Block::Fill(fill)) => mismatch.ours.is_some() && (fill.from.is_some() || fill.value == mismatch.ours),
        Some(Block::Omit(omit)) => [&mismatch.ours, &mismatch.theirs].iter().any(|it| it.as_ref() == Some(&omit.value)),
        _ => false,
    };
    let literals: Vec<usize> = writers.iter().copied().filter(made_it_up).collect();
    // Where a rule had nothing to give, something else is missing, such as a Fill.
    let is_silent = mismatch.ours.as_ref().is_none_or(|it| is_zero(it) && !it.is_boolean() && !it.is_number());
    writers.retain(|index| {
        links[*index].is_pair()
            && !links[*index].stays()
            && !is_silent
            && !is_open
            && !keeps_more(&links[*index], path, mismatch)
    });
    if literals.is_empty() { writers } else { literals }
}

/// Whether a rule carries a whole document, of which the reference drops what its types do not know.
fn keeps_more(link: &Link, path: &Path, Mismatch { ours, theirs, .. }: &Mismatch) -> bool {
    let read = |text: &Option<Value>| document(text.as_ref()?.as_str()?);
    let only_lacks = |(ours, theirs): (Value, Value)| {
        mismatches(&Schema::default(), &ours, &theirs)
            .iter()
            .all(|it| it.kind == MismatchKind::Spelling || it.theirs.is_none())
    };
    let is_inside = theirs.is_none() && !link.paths.contains(path);
    link.rules[0].strategy == Strategy::EmbeddedDocument
        && (is_inside || read(ours).zip(read(theirs)).is_some_and(only_lacks))
}

/// Whether the two differ only in which way they round a half.
fn is_half(link: &Link, from: &Version, observation: &Observation, mismatch: &Mismatch) -> bool {
    let [ours, theirs] = [&mismatch.ours, &mismatch.theirs].map(|value| value.as_ref().map_or(Some(0), Value::as_i64));
    ours.zip(theirs).is_some_and(|(ours, theirs)| ours.abs_diff(theirs) == 1)
        && fractions(link, from, observation).any(|fraction| (fraction - 0.5).abs() < 1e-9)
}

/// What is left after the point when each value that a link was given is divided.
fn fractions(link: &Link, from: &Version, observation: &Observation) -> impl Iterator<Item = f64> + use<> {
    let read = if link.rules[0].strategy == Strategy::Duration { duration_seconds } else { quantity_value };
    let values =
        link.divisor.and_then(|divisor| {
            let given = leaves::flatten(&from.schema, &observation.objects[observation.from])
                .remove(&link.paths[observation.from])?;
            // A float cannot hold the last digits of a large integer.
            let whole = divisor.to_string().parse::<i64>().ok();
            let small = move |value: Value| {
                value.as_i64().zip(whole).and_then(|(it, by)| it.checked_rem(by)).map_or(value, Value::from)
            };
            Some(given.into_iter().map(small).filter_map(move |value| {
                Some((value.as_f64().or_else(|| read(value.as_str()?))? / divisor).fract().abs())
            }))
        });
    values.into_iter().flatten()
}

/// The least supported link that an error may be about.
fn weakest(links: &[Link], error: &Finding, rule: Option<&Proposal>) -> Option<usize> {
    let named: Vec<Path> =
        [&error.path, &error.other_path].into_iter().flatten().filter_map(|it| Path::parse(it).ok()).collect();
    let around = rule.map(|it| it.paths().to_vec()).unwrap_or_default();
    [named, around].iter().find_map(|paths| {
        let is_about =
            |link: &Link| !link.stays() && paths.iter().any(|path| (0..2).any(|side| link.touches(side, path)));
        (0..links.len())
            .filter(|index| is_about(&links[*index]))
            .min_by_key(|index| (links[*index].is_pair(), links[*index].seen))
    })
}

fn retreat(links: &mut Vec<Link>, blamed: &BTreeSet<usize>) {
    for index in blamed {
        links[*index].retreat();
    }
    links.retain(|link| !link.rules.is_empty());
}
