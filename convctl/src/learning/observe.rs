//! Has the reference convert objects that show what it does with each field.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use conversion_engine::Path;
use conversion_engine::schema::Schema;
use fastrand::Rng;
use serde_json::Value;

use super::Learner;
use crate::agreement::spelling::{MismatchKind, mismatches};
use crate::compare::children;
use crate::generated::{Generator, Probes, Recipe, is_word};
use crate::inference::Both;
use crate::leaves::{self, Shape};
use crate::versions::Version;
use crate::views::without_kept_data;

/// Objects of each version. The first have most fields, and show which of them change.
const FULL: usize = 12;
/// These vary the fields that change, and those beside them.
const VARIED: usize = 200;
/// These have zeros, empty containers and values at the edge of their form.
const ODD: usize = 40;
/// These come from the generator that `test` uses.
const GENERATED: usize = 100;

/// One conversion that the reference made.
pub struct Observation {
    /// The side that it was given.
    pub from: usize,
    pub objects: Both<Value>,
    /// Its values are ordinary ones. Rules are fitted to these, and must hold for all.
    pub is_plain: bool,
}

#[derive(Debug)]
pub struct NothingConverted(String);

impl fmt::Display for NothingConverted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NothingConverted {}

pub struct Observer<'o> {
    learner: &'o Learner<'o>,
    versions: Both<&'o Version>,
    /// `None` if the reference cannot be asked.
    probes: Option<Both<Probes<'o>>>,
    rng: Rng,
    /// On each side, the fields that do not simply stay where they are, and all that lead to them.
    changing: Both<BTreeSet<Path>>,
    refusals: Both<Option<String>>,
    pub stashes: BTreeSet<String>,
}

impl<'o> Observer<'o> {
    pub fn new(learner: &'o Learner<'o>, versions: Both<&'o Version>) -> Result<Self> {
        let Learner { reference, target, samples, seed, .. } = learner;
        let probes = reference.pairs().is_none().then(|| Probes::discover(reference, versions, target, samples));
        let (changing, refusals, stashes) = Default::default();
        Ok(Self {
            learner,
            versions,
            probes: probes.transpose()?,
            rng: Rng::with_seed(*seed),
            changing,
            refusals,
            stashes,
        })
    }

    pub fn trace(&mut self) -> Result<Vec<Observation>> {
        let mut found = Vec::new();
        for from in 0..2 {
            let supplied = self.learner.samples.iter().chain(self.learner.reference.pairs().unwrap_or_default());
            let objects =
                supplied.filter(|it| it.version == self.versions[from].name).map(|it| it.object.clone()).collect();
            found.extend(self.convert(from, objects, true)?);
        }
        if self.probes.is_some() {
            for (count, is_full) in [(FULL, true), (VARIED, false)] {
                for from in 0..2 {
                    let objects = self.built(from, count, is_full, 0.0);
                    let seen = self.there_and_back(from, objects, true)?;
                    seen.iter().filter(|_| is_full).for_each(|observation| self.note_changes(observation));
                    found.extend(seen);
                }
            }
            found.extend(self.fresh(0)?);
        }
        for observation in &mut found {
            observation.objects.iter_mut().for_each(|object| self.remove_stashes(object));
        }
        if let Some(from) = (0..2).find(|from| !found.iter().any(|it| it.from == *from)) {
            let [from_name, to] = [from, 1 - from].map(|side| &self.versions[side].name);
            let why = self.refusals[from].as_deref().unwrap_or("there is no such object");
            let remedy = match self.probes {
                Some(_) => "check that it serves this kind, or pass objects that it accepts with --samples",
                None => "add a pair for these versions",
            };
            Err(NothingConverted(format!(
                "the reference converted nothing from {from_name} to {to}: {why}; {remedy}"
            )))?;
        }
        Ok(found)
    }

    /// Objects that no rule was fitted to.
    pub fn fresh(&mut self, round: u64) -> Result<Vec<Observation>> {
        let Learner { given, target, seed, .. } = self.learner;
        let generator = Generator::new(given, target.object_kind(), seed.wrapping_mul(31).wrapping_add(round + 1_000));
        let mut found = Vec::new();
        for from in 0..2 {
            let mut objects = self.built(from, ODD, false, 0.2);
            objects.extend(
                self.probes.iter().flat_map(|it| (0..GENERATED).map(|index| it[from].acceptable(&generator, index))),
            );
            found.extend(self.convert(from, objects, false)?);
        }
        Ok(found)
    }

    fn built(&mut self, from: usize, count: usize, is_full: bool, odd: f64) -> Vec<Value> {
        let Some(probes) = &self.probes else { return Vec::new() };
        let changing = &self.changing[from];
        let build = |index: usize| {
            let density: f64 = if is_full { [1.0, 0.9][index % 2] } else { [1.0, 0.8, 0.8, 0.5, 0.5, 0.25][index % 6] };
            let chance = |path: &Path, schema: &Schema| match Shape::of(schema) {
                Shape::Leaf => density,
                _ if is_full || changing.contains(path) || path.len() == 1 => density.sqrt().sqrt(),
                // Large objects are slow to check, and little is to be learned from these parts.
                _ => 0.15,
            };
            let second = [0.0, 0.0, 0.0, 0.3, 1.0][index % 5];
            probes[from].build(&Recipe { chance: &chance, second: &|_| second, odd, has_required: true }, &mut self.rng)
        };
        (0..count).map(build).collect()
    }

    /// What the reference gives has the forms that it wants, such as joined text, so that is converted back.
    fn there_and_back(&mut self, from: usize, objects: Vec<Value>, is_plain: bool) -> Result<Vec<Observation>> {
        let mut found = self.convert(from, objects, is_plain)?;
        let results =
            found.iter().enumerate().filter(|(index, _)| index % 7 < 4).map(|(_, it)| it.objects[1 - from].clone());
        found.extend(self.convert(1 - from, results.collect(), is_plain)?);
        Ok(found)
    }

    fn convert(&mut self, from: usize, mut objects: Vec<Value>, is_plain: bool) -> Result<Vec<Observation>> {
        for object in &mut objects {
            *object = without_kept_data(object.take());
            self.remove_stashes(object);
            self.versions[from].schema.prune(object);
            // A pair is compared as it was written.
            if self.probes.is_some() {
                self.versions[from].schema.apply_defaults(object);
            }
        }
        let answers = self.learner.reference.convert(&objects, self.versions[1 - from])?;
        let mut found = Vec::new();
        for (given, answer) in objects.into_iter().zip(answers) {
            let Ok(result) = answer.map_err(|why| self.refusals[from] = Some(why)) else { continue };
            let mut result = without_kept_data(result);
            self.stashes.extend(stashes_in(&given, &result));
            self.remove_stashes(&mut result);
            found.push(Observation {
                from,
                objects: if from == 0 { [given, result] } else { [result, given] },
                is_plain,
            });
        }
        Ok(found)
    }

    fn remove_stashes(&self, object: &mut Value) {
        if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !self.stashes.contains(key));
        }
    }

    fn note_changes(&mut self, Observation { from, objects, .. }: &Observation) {
        for side in 0..2 {
            let schema = &self.versions[side].schema;
            let changed = mismatches(schema, &objects[side], &objects[1 - side]).into_iter();
            for mismatch in changed.filter(|it| it.kind != MismatchKind::Spelling && it.ours.is_some()) {
                let path = mismatch.field.in_schema(schema);
                let inside = leaves::at(schema, &path).map(leaves::of).unwrap_or_default();
                for leaf in inside.into_iter().map(|(inner, _)| path.join(&inner)) {
                    self.changing[side].extend((1..=leaf.len()).map(|end| leaf[..end].iter().collect::<Path>()));
                }
            }
        }
        if let Some(probes) = &mut self.probes {
            probes[1 - from].remember_changes(&objects[*from], &objects[1 - from]);
        }
    }
}

/// The new annotations that hold a whole object in JSON, or a copy of what the result shows anyway. Neither is a mapping.
fn stashes_in(given: &Value, result: &Value) -> Vec<String> {
    fn texts<'v>(value: &'v Value, found: &mut BTreeSet<&'v str>) {
        found.extend(value.as_str());
        for (_, inner) in children(value) {
            texts(inner, found);
        }
    }
    let is_stash = |text: &Value| {
        let Some(copy @ Value::Object(_)) = text.as_str().and_then(|it| serde_json::from_str(it).ok()) else {
            return false;
        };
        let (mut copied, mut shown) = Default::default();
        texts(&copy, &mut copied);
        for key in &["spec", "status"] {
            texts(&result[key], &mut shown);
        }
        copy.get("spec").is_some() || copied.intersection(&shown).any(|text| is_word(text))
    };
    let annotations = result["metadata"]["annotations"].as_object().into_iter().flatten();
    let new = annotations.filter(|(key, _)| given["metadata"]["annotations"].get(key).is_none());
    new.filter(|(_, text)| is_stash(text)).map(|(key, _)| key.clone()).collect()
}
