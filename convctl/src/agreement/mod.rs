//! Converts objects with the rules and with a reference, and groups what differs by field.

mod report;
pub mod spelling;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use conversion_engine::{Path, Plan};
use conversion_sampler::shrink;
pub use report::{Agreement, Disagreement, Loss};
use serde_json::Value;
use spelling::{Mismatch, MismatchKind, document, is_zero, mismatches};

use crate::reference::{Answer, Reference};
use crate::versions::{Version, Versions};
use crate::views::without_kept_data;
use crate::workers::Workers;

/// Each takes some hundred reviews. The other fields show the smallest object that was met.
const MAX_SHRUNK: usize = 30;
/// Of the objects that hold a field only in an annotation.
const MAX_NAMED: usize = 20;
const MANY_REFUSALS: usize = 10;

pub struct Comparer<'c> {
    pub plan: &'c Plan,
    pub reference: &'c Reference,
    pub versions: &'c Versions,
    pub ignored: &'c [Path],
    pub workers: &'c Workers,
}

/// What the objects so far have shown.
#[derive(Default)]
pub struct Tally {
    totals: Agreement,
    disagreements: BTreeMap<(MismatchKind, Place), Disagreement>,
    losses: BTreeMap<Place, usize>,
    refusals: BTreeMap<String, usize>,
    /// For each two versions, how many objects the reference was given, and how many it converted.
    directions: BTreeMap<[String; 2], [usize; 2]>,
}

/// Two versions, and a field of the second.
type Place = (String, String, Path);

impl Tally {
    /// Counts an object for one field, and keeps the smallest.
    pub fn note(
        &mut self,
        [from, to]: [&Version; 2],
        path: &Path,
        mismatch: &Mismatch,
        object: &Value,
    ) -> &mut Disagreement {
        let (place, size) = ((from.name.clone(), to.name.clone(), path.clone()), size(object));
        let new = || Disagreement::new([from, to], path, mismatch, object, size);
        let group = self.disagreements.entry((mismatch.kind, place)).or_insert_with(new);
        group.count += 1;
        if size < group.size {
            group.show(mismatch, object, size);
        }
        group
    }
}

fn size(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(size).sum::<usize>(),
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        _ => 1,
    }
}

impl Comparer<'_> {
    /// `objects` are of `from`, as the apiserver would send them.
    pub fn compare(&self, objects: &[Value], [from, to]: [&Version; 2], tally: &mut Tally) -> Result<()> {
        let mut pairs = Vec::new();
        for (object, answer) in objects.iter().zip(self.reference.convert(objects, to)?) {
            match answer {
                Ok(theirs) => pairs.push((object, theirs)),
                Err(refusal) => *tally.refusals.entry(refusal).or_default() += 1,
            }
        }
        let [given, converted] = tally.directions.entry([from.name.clone(), to.name.clone()]).or_default();
        (*given, *converted) = (*given + objects.len(), *converted + pairs.len());
        let returned = self.reference.convert(&pairs.iter().map(|(_, it)| it.clone()).collect::<Vec<_>>(), from)?;
        let compare = |index: usize| {
            let (object, theirs) = &pairs[index];
            (self.mismatches(object, theirs, to), self.only_we_keep(object, &returned[index], [from, to]))
        };
        let place = |path: Path| (from.name.clone(), to.name.clone(), path);
        for ((object, _), (found, kept)) in pairs.iter().zip(self.workers.map("objects", 0..pairs.len(), compare)?) {
            tally.totals.compared += 1;
            tally.totals.equal += usize::from(found.is_empty());
            tally.totals.equal_but_for_spelling +=
                usize::from(found.iter().all(|it| it.1.kind == MismatchKind::Spelling));
            for path in kept {
                *tally.losses.entry(place(path)).or_default() += 1;
            }
            let stashes = self.stashes(object, &found, to)?;
            let mut counted = BTreeSet::new();
            for (path, mismatch) in found.into_iter().filter(|(path, it)| counted.insert((it.kind, path.clone()))) {
                let group = tally.note([from, to], &path, &mismatch, object);
                if let Some(key) = stashes.get(&path) {
                    group.annotation = Some(key.clone());
                    let metadata = &object["metadata"];
                    let name = crate::output::object_name(
                        metadata["namespace"].as_str(),
                        metadata["name"].as_str().unwrap_or_default(),
                    );
                    group.holders.extend((group.holders.len() < MAX_NAMED).then_some(name));
                }
            }
        }
        Ok(())
    }

    /// With smallest objects.
    pub fn finish(&self, tally: Tally) -> Result<Agreement> {
        let mut agreement = tally.totals;
        for (position, ((kind, (from, to, path)), mut group)) in tally.disagreements.into_iter().enumerate() {
            // A stash would only be made unreadable.
            if kind != MismatchKind::Spelling
                && position < MAX_SHRUNK
                && group.annotation.is_none()
                && self.reference.pairs().is_none()
            {
                self.shrink(&mut group, &path, [self.versions.get(&from)?, self.versions.get(&to)?])?;
            }
            agreement.disagreements.push(group);
        }
        let loss = |((from, to, path), count): (Place, usize)| Loss { from, to, field: path.to_string(), count };
        agreement.lost_by_reference = tally.losses.into_iter().map(loss).collect();
        agreement.refused = tally.refusals.values().sum();
        agreement.commonest_refusal = tally.refusals.into_iter().max_by_key(|(_, count)| *count).map(|(why, _)| why);
        // A reference need not convert between two spokes, and a few samples may all be odd.
        let is_untested = |(ends, [given, converted]): &(&[String; 2], &[usize; 2])| {
            *converted == 0 && *given >= MANY_REFUSALS && ends.iter().any(|it| it == self.plan.hub())
        };
        if let Some(([from, to], _)) = tally
            .directions
            .iter()
            .find(is_untested)
            .filter(|_| agreement.compared > 0 && self.reference.pairs().is_none())
        {
            let why = agreement.commonest_refusal.unwrap_or_default();
            bail!(
                "nothing was compared from {from} to {to}: the reference refused all, as with: {why}; correct it, or pass --version-pair"
            );
        }
        Ok(agreement)
    }

    fn shrink(&self, group: &mut Disagreement, path: &Path, [from, to]: [&Version; 2]) -> Result<()> {
        let (mut failure, mut latest) = (None, None);
        let smallest = shrink(&from.schema, group.object.clone(), |object| {
            let mut object = object.clone();
            from.schema.apply_defaults(&mut object);
            let answer = failure.is_none().then(|| self.reference.convert_one(&object, to));
            let Some(Ok(theirs)) = answer.and_then(|it| it.map_err(|error| failure = Some(error)).ok()) else {
                return false;
            };
            let is_same = |(at, it): &(Path, Mismatch)| {
                (at, it.kind, it.ours.is_some(), it.theirs.is_some())
                    == (path, group.kind, group.rules.is_some(), group.reference.is_some())
            };
            self.mismatches(&object, &theirs, to).into_iter().find(is_same).map(|(_, it)| latest = Some(it)).is_some()
        });
        if let Some(mismatch) = latest {
            group.show(&mismatch, &smallest, 0);
        }
        failure.map_or(Ok(()), Err)
    }

    fn mismatches(&self, object: &Value, theirs: &Value, to: &Version) -> Vec<(Path, Mismatch)> {
        let mut ours = match self.plan.convert_value(object, &to.api_version) {
            Ok(ours) => without_kept_data(ours),
            Err(error) => {
                let (ours, theirs) = (Some(error.to_string().into()), Some("converted".into()));
                return vec![(
                    Path::default(),
                    Mismatch { field: crate::compare::Field::default(), kind: MismatchKind::Value, ours, theirs },
                )];
            }
        };
        to.schema.prune(&mut ours);
        self.counted(to, mismatches(&to.schema, &ours, &without_kept_data(theirs.clone())))
    }

    fn counted(&self, version: &Version, found: Vec<Mismatch>) -> Vec<(Path, Mismatch)> {
        let is_ignored = |it: &Mismatch| self.ignored.iter().any(|path| it.field.is_under(path));
        found.into_iter().filter(|it| !is_ignored(it)).map(|it| (it.field.in_schema(&version.schema), it)).collect()
    }

    /// The fields that a round trip through the reference loses or changes, and one through the rules does not.
    fn only_we_keep(&self, object: &Value, returned: &Answer, [from, to]: [&Version; 2]) -> BTreeSet<Path> {
        let lost_in = |back: &Value| -> BTreeSet<Path> {
            let found = self.counted(from, mismatches(&from.schema, &without_kept_data(object.clone()), back));
            let is_loss =
                |it: &Mismatch| it.kind == MismatchKind::Value && it.ours.as_ref().is_some_and(|it| !is_zero(it));
            found.into_iter().filter(|(_, it)| is_loss(it)).map(|(path, _)| path).collect()
        };
        let theirs = returned.as_ref().map(lost_in).unwrap_or_default();
        let there = (!theirs.is_empty()).then(|| self.plan.convert_value(object, &to.api_version).ok()).flatten();
        let back = there.and_then(|there| self.plan.convert_value(&there, &from.api_version).ok());
        back.map(|back| &theirs - &lost_in(&back)).unwrap_or_default()
    }

    /// For each field on which the two agree once some annotation is taken away, that annotation.
    fn stashes(&self, object: &Value, found: &[(Path, Mismatch)], to: &Version) -> Result<BTreeMap<Path, String>> {
        let mut stashes = BTreeMap::new();
        let differing = || {
            found
                .iter()
                .filter(|(path, it)| it.kind == MismatchKind::Value && path.first().is_some_and(|it| it != "metadata"))
        };
        if differing().next().is_none() || self.reference.pairs().is_some() {
            return Ok(stashes);
        }
        let plain = without_kept_data(object.clone());
        for (key, _) in plain["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, text)| text.as_str().and_then(document).is_some())
        {
            let mut bare = object.clone();
            bare["metadata"]["annotations"].as_object_mut().map(|all| all.remove(key));
            let Ok(theirs) = self.reference.convert_one(&bare, to)? else { continue };
            let left = self.mismatches(&bare, &theirs, to);
            let is_gone = |path: &Path| !left.iter().any(|(at, it)| at == path && it.kind == MismatchKind::Value);
            stashes.extend(differing().filter(|(path, _)| is_gone(path)).map(|(path, _)| (path.clone(), key.clone())));
        }
        Ok(stashes)
    }
}
