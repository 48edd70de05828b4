//! Tests generated objects, and reports each kind of issue once, with a smallest object that has it.

use std::collections::BTreeMap;

use anyhow::Result;
use conversion_sampler::{Sampler, shrink};
use serde_json::Value;

use super::hints::sampler_for;
use super::partial::Parts;
use super::report::{Issue, IssueType, Outcome, PathReport, SampleReport};
use super::trip::{Tester, admit};
use super::workers::Workers;
use crate::versions::Version;

/// Objects are tested this many at a time, so that memory does not grow with their number.
const BATCH: usize = 512;
/// On each path. Further failures are listed without an object.
const MAX_SHRUNK: usize = 5;

pub struct Fuzzer<'f> {
    tester: &'f Tester<'f>,
    sampler: Sampler,
    kind: &'f str,
    seed: u64,
}

/// All the objects on one path.
struct Tally {
    path: PathReport,
    kinds: BTreeMap<(IssueType, String), Occurrences>,
}

struct Occurrences {
    example: Issue,
    /// The object that the example is from.
    index: usize,
    count: usize,
    latest: usize,
}

impl<'f> Fuzzer<'f> {
    pub fn new(tester: &'f Tester<'f>, kind: &'f str, seed: u64) -> Self {
        Self { tester, sampler: sampler_for(tester.rules), kind, seed }
    }

    /// `None` if there is no other version to go to.
    pub fn test(
        &self,
        from: &Version,
        to: &[&Version],
        objects: usize,
        workers: &Workers,
    ) -> Result<Option<SampleReport>> {
        let destinations: Vec<&Version> = to.iter().copied().filter(|to| to.name != from.name).collect();
        if destinations.is_empty() {
            return Ok(None);
        }
        let mut report = SampleReport::new(format!("fuzz:{}", from.name), &from.name);
        let new_tally = |to: &&Version| Tally { path: PathReport::new(&from.name, &to.name), kinds: BTreeMap::new() };
        let mut tallies: Vec<Tally> = destinations.iter().map(new_tally).collect();
        for start in (0..objects).step_by(BATCH) {
            let batch = start..objects.min(start + BATCH);
            let tested = workers.map(&from.name, batch.clone(), |index| self.test_one(from, &destinations, index))?;
            for (index, paths) in batch.zip(tested) {
                SampleReport::count_rules(&mut report.matches, &paths);
                tallies.iter_mut().zip(paths).for_each(|(tally, path)| tally.add(path, index));
            }
        }
        report.paths = tallies.into_iter().zip(destinations).map(|(tally, to)| self.finish(tally, from, to)).collect();
        Ok(Some(report))
    }

    fn seed_of(&self, index: usize) -> u64 {
        // Spread out, so that neighbouring values of --seed share no objects.
        self.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(index as u64)
    }

    fn object(&self, version: &Version, index: usize) -> Value {
        let generate = if is_partial(index) { Sampler::generate_partial } else { Sampler::generate };
        let mut object = generate(&self.sampler, &version.schema, self.seed_of(index));
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".to_owned(), version.api_version.as_str().into());
            fields.insert("kind".to_owned(), self.kind.into());
        }
        object
    }

    fn test_one(&self, from: &Version, destinations: &[&Version], index: usize) -> Vec<PathReport> {
        let mut object = self.object(from, index);
        admit(from, &mut object);
        let is_valid = from.schema.validate(&object).is_empty();
        let test = |to: &&Version| {
            let mut path = self.tester.round_trip(&object, from, to);
            path.converted = None;
            // That an invalid object is still invalid says nothing about the rules.
            path.warnings.retain(|warning| is_valid || warning.kind != IssueType::RejectedResult);
            if !is_partial(index) {
                for issue in Parts::of(self.tester, &object, [from, to], self.seed_of(index)).issues() {
                    path.push(issue);
                }
            }
            path
        };
        destinations.iter().map(test).collect()
    }

    fn finish(&self, Tally { mut path, kinds }: Tally, from: &Version, to: &Version) -> PathReport {
        // Failures sort first.
        for (position, Occurrences { mut example, index, count, .. }) in kinds.into_values().enumerate() {
            if matches!(example.kind, IssueType::RefusedPartial | IssueType::UnconvertedPartial) {
                let mut object = self.object(from, index);
                admit(from, &mut object);
                example = Parts::of(self.tester, &object, [from, to], self.seed_of(index)).smallest(example);
            } else if position < MAX_SHRUNK && example.kind.outcome() >= Outcome::Fail {
                example = self.smallest(example, index, from, to);
            }
            path.push(Issue { occurrences: Some(count), ..example });
        }
        path
    }

    fn smallest(&self, issue: Issue, index: usize, from: &Version, to: &Version) -> Issue {
        let same_issue = |object: &Value| {
            let mut object = object.clone();
            admit(from, &mut object);
            let issues = self.tester.round_trip(&object, from, to).issues;
            issues.into_iter().find(|found| found.kind == issue.kind && found.cause == issue.cause)
        };
        let object = shrink(&from.schema, self.object(from, index), |candidate| same_issue(candidate).is_some());
        let issue = same_issue(&object).unwrap_or(issue);
        Issue { object: Some(object), ..issue }
    }
}

fn is_partial(index: usize) -> bool {
    index % 5 == 4
}

impl Tally {
    fn add(&mut self, tested: PathReport, index: usize) {
        self.path.timing_micros += tested.timing_micros;
        self.path.fields_converted += tested.fields_converted;
        self.path.unconvertible += tested.unconvertible;
        self.path.matched(tested.rules_matched);
        for issue in tested.issues.into_iter().chain(tested.warnings) {
            let first = || Occurrences { example: issue.clone(), index, count: 1, latest: index };
            let seen = self.kinds.entry((issue.kind, issue.cause.clone())).or_insert_with(first);
            seen.count += usize::from(seen.latest != index);
            seen.latest = index;
            // A whole object is the better example: it can be applied.
            if is_partial(seen.index) && !is_partial(index) {
                (seen.example, seen.index) = (issue, index);
            }
        }
    }
}
