//! Tests generated objects, and reports each kind of issue once, with a smallest object that has it.

use std::collections::BTreeMap;

use anyhow::Result;
use conversion_engine::RuleUse;
use conversion_sampler::shrink;
use serde_json::Value;

use super::partial::Parts;
use super::report::{Issue, IssueType, Outcome, PathReport, SampleReport};
use super::trip::Tester;
use crate::generated::{Generator, repaired};
use crate::versions::Version;
use crate::workers::Workers;

/// Objects are tested this many at a time, so that memory does not grow with their number.
const BATCH: usize = 512;
/// On each path. Further failures are listed without an object.
const MAX_SHRUNK: usize = 5;
/// Likewise, for the values that a rule could not convert.
const MAX_SHRUNK_VALUES: usize = 20;
const SECOND_CHANCES: usize = 200;

pub struct Fuzzer<'f> {
    tester: &'f Tester<'f>,
    generator: Generator,
    /// A rejected result is a failure, and so gets a smallest object too.
    validates_output: bool,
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
    pub fn new(tester: &'f Tester<'f>, kind: &str, seed: u64, validates_output: bool) -> Self {
        Self { tester, generator: Generator::new(tester.rules, kind, seed), validates_output }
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
        let new_tally = |to: &&Version| Tally { path: PathReport::between(from, to), kinds: BTreeMap::new() };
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

    /// Whether a rule can convert what its own other direction gives. Generated text rarely has the form that it wants.
    pub fn works_on_the_way_back(&self, used: &RuleUse) -> bool {
        let [Ok(from), Ok(to)] = [&used.from, &used.to].map(|name| self.tester.versions.get(name)) else {
            return false;
        };
        (0..SECOND_CHANCES)
            .any(|index| self.tester.round_trip(&self.admitted(to, index), to, from).succeeded.contains(used))
    }

    fn object(&self, version: &Version, index: usize) -> Value {
        if is_partial(index) { self.generator.partial(version, index) } else { self.generator.whole(version, index) }
    }

    fn admitted(&self, version: &Version, index: usize) -> Value {
        let mut object = self.object(version, index);
        version.admit(&mut object);
        object
    }

    fn test_one(&self, from: &Version, destinations: &[&Version], index: usize) -> Vec<PathReport> {
        let object = self.admitted(from, index);
        let fits_schema = from.schema.validate(&object).is_empty();
        let is_valid = fits_schema && from.validations().check(&object).is_empty();
        let mut stand_in = (fits_schema && !is_valid).then(|| repaired(from, object.clone())).flatten();
        if let Some(object) = &mut stand_in {
            drop(from.admit(object));
        }
        let test = |to: &&Version| {
            let mut path = self.tester.round_trip(&object, from, to);
            path.converted = None;
            if !is_valid {
                // That an invalid object is still invalid says nothing about the rules.
                let is_refusal =
                    |it: &Issue| matches!(it.kind, IssueType::RejectedResult | IssueType::BrokenValidation);
                path.warnings.retain(|warning| !is_refusal(warning));
                path.notices.retain(|notice| !is_refusal(notice));
                let of_stand_in =
                    stand_in.iter().flat_map(|object| self.tester.round_trip(object, from, to).into_all());
                path.notices.extend(of_stand_in.filter(is_refusal).map(|it| Issue { is_notice: true, ..it }));
            }
            if !is_partial(index) {
                for issue in Parts::of(self.tester, &object, [from, to], self.generator.seed_of(index)).issues() {
                    if !self.tester.accepted.covers(&issue) {
                        path.push(issue);
                    }
                }
            }
            path
        };
        destinations.iter().map(test).collect()
    }

    fn smallest(&self, issue: Issue, index: usize, from: &Version, to: &Version) -> Issue {
        let mut object = self.object(from, index);
        if issue.kind == IssueType::BrokenValidation {
            object = repaired(from, self.admitted(from, index)).unwrap_or(object);
        }
        let object = shrink(&from.schema, object, |it| self.tester.find_again(&issue, it, [from, to]).is_some());
        let issue = self.tester.find_again(&issue, &object, [from, to]).unwrap_or(issue);
        Issue { object: Some(object), ..issue }
    }

    fn finish(&self, Tally { mut path, kinds }: Tally, from: &Version, to: &Version) -> PathReport {
        let mut values = 0..MAX_SHRUNK_VALUES;
        // Failures sort first.
        for (position, Occurrences { mut example, index, count, .. }) in kinds.into_values().enumerate() {
            if matches!(example.kind, IssueType::RefusedPartial | IssueType::UnconvertedPartial) {
                let object = self.admitted(from, index);
                example = Parts::of(self.tester, &object, [from, to], self.generator.seed_of(index)).smallest(example);
            } else if position < MAX_SHRUNK && example.kind.outcome() >= Outcome::Fail
                || matches!(example.kind, IssueType::Unconvertible | IssueType::BrokenValidation)
                    && values.next().is_some()
                || self.validates_output && example.kind == IssueType::RejectedResult && values.next().is_some()
            {
                example = self.smallest(example, index, from, to);
            }
            path.push(Issue { occurrences: Some(count), ..example });
        }
        path
    }
}

fn is_partial(index: usize) -> bool {
    index % 5 == 4
}

impl Tally {
    fn add(&mut self, mut tested: PathReport, index: usize) {
        self.path.timing_micros += tested.timing_micros;
        self.path.fields_converted += tested.fields_converted;
        self.path.unconvertible += tested.unconvertible;
        self.path.matched(std::mem::take(&mut tested.rules_matched));
        self.path.succeeded.append(&mut tested.succeeded);
        for issue in tested.into_all() {
            let first = || Occurrences { example: issue.clone(), index, count: 1, latest: index };
            let seen = self.kinds.entry((issue.kind, issue.cause.clone())).or_insert_with(first);
            seen.count += usize::from(seen.latest != index);
            seen.latest = index;
            let is_notice = seen.example.is_notice && issue.is_notice;
            // A whole object is the better example: it can be applied.
            if is_partial(seen.index) && !is_partial(index) {
                (seen.example, seen.index) = (issue, index);
            }
            seen.example.is_notice = is_notice;
        }
    }
}
