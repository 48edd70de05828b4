//! Finds the rules that take a whole object, but not the parts of it that server-side apply sends for conversion.

use conversion_engine::RawJson;
use serde_json::Value;

use super::leaves::Leaves;
use super::report::{Issue, IssueType};
use super::trip::Tester;
use crate::versions::Version;

/// The chance that a leaf stays, for each part that is tried. A rule fails when one of its inputs is there and another
/// is not, which an even chance brings about most often. The others reach rules with many inputs.
const DENSITIES: [f32; 3] = [0.5, 0.85, 0.2];
const MAX_TRIALS: usize = 2_000;

/// The parts of one object, on their way to one version.
pub struct Parts<'p> {
    tester: &'p Tester<'p>,
    ends: [&'p Version; 2],
    leaves: Leaves<'p>,
    /// What already fails on the whole object, for which no part is to blame.
    of_whole: Vec<Issue>,
    seed: u64,
}

impl<'p> Parts<'p> {
    /// `object` must have been admitted at the first of `ends`.
    pub fn of(tester: &'p Tester<'p>, object: &'p Value, ends: [&'p Version; 2], seed: u64) -> Self {
        let mut parts = Self { tester, ends, leaves: Leaves::of(&ends[0].schema, object), of_whole: Vec::new(), seed };
        parts.of_whole = parts.faults(object);
        parts
    }

    pub fn issues(&self) -> Vec<Issue> {
        // A refusal hides whatever the later rules would do.
        if self.of_whole.iter().any(|issue| issue.kind == IssueType::RefusedPartial) {
            return Vec::new();
        }
        let mut issues: Vec<Issue> = self.draws().flat_map(|kept| self.faults(&self.leaves.subset(&kept))).collect();
        issues.retain(|issue| self.of_whole.iter().all(|known| known.cause != issue.cause));
        issues
    }

    /// One of [`Self::issues`], with a part that has it and from which no leaf can be taken.
    pub fn smallest(&self, issue: Issue) -> Issue {
        let same_issue = |kept: &[bool]| {
            let object = self.leaves.subset(kept);
            let found = self.faults(&object).into_iter().find(|found| found.cause == issue.cause)?;
            Some(Issue { object: Some(object), ..found })
        };
        let Some((mut smallest, mut kept)) = self.draws().find_map(|kept| Some((same_issue(&kept)?, kept))) else {
            return issue;
        };
        let (mut run, mut trials) = (kept.len().max(1), 0..MAX_TRIALS);
        loop {
            let before = kept.clone();
            for start in (0..kept.len()).step_by(run) {
                let mut fewer = kept.clone();
                fewer.iter_mut().skip(start).take(run).for_each(|leaf| *leaf = false);
                if let Some(found) = (fewer != kept && trials.next().is_some()).then(|| same_issue(&fewer)).flatten() {
                    (smallest, kept) = (found, fewer);
                }
            }
            if run == 1 && kept == before {
                return smallest;
            }
            run = run.div_ceil(2);
        }
    }

    fn draws(&self) -> impl Iterator<Item = Vec<bool>> {
        let (mut rng, count) = (fastrand::Rng::with_seed(self.seed), self.leaves.count());
        DENSITIES.into_iter().map(move |density| (0..count).map(|_| rng.f32() < density).collect())
    }

    fn faults(&self, object: &Value) -> Vec<Issue> {
        let (plan, [from, to]) = (self.tester.plan, self.ends);
        let issue = |kind, field: &str, detail, cause| Issue {
            cause,
            ..Issue::new(kind, field.to_owned(), &from.name, &to.name, detail)
        };
        let text = object.to_string();
        // Only an object that is nested too deeply is not read back, and its round trip reports that.
        let Ok(raw) = serde_json::from_str::<RawJson<&str>>(&text) else { return Vec::new() };
        if let Err(error) = plan.convert_for_apiserver(raw, &to.api_version, &mut Vec::new()) {
            let detail = format!("a server-side apply would fail on this part of an object: {error}");
            return vec![issue(IssueType::RefusedPartial, "(partial object)", detail, error.summary())];
        }
        let trace = self.tester.rules.preservation.is_on().then(|| plan.trace(object, &to.api_version).ok()).flatten();
        let unconverted = trace.into_iter().flat_map(|trace| trace.faults).map(|fault| {
            let detail = format!(
                "{} cannot take this part of an object, which server-side apply may send: {}; let the rule do \
                 without each field",
                fault.rule, fault.reason
            );
            issue(IssueType::UnconvertedPartial, &fault.path, detail, fault.rule)
        });
        unconverted.collect()
    }
}
