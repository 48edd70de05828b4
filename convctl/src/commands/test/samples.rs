//! Tests the objects that a user supplies, or that a cluster holds.

use std::collections::HashSet;

use conversion_sampler::shrink;
use serde_json::Value;

use super::pairs::Pairs;
use super::report::{Issue, IssueType, PathReport, SampleReport};
use super::trip::{Tester, broken_validations};
use crate::samples::Sample;
use crate::versions::Version;

pub fn live_label(object: &Value) -> String {
    let parts = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
    format!("cluster:{}", parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
}

impl Sample {
    pub(super) fn live(version: &str, object: Value) -> Self {
        Self { label: live_label(&object), version: version.to_owned(), object, location: None }
    }

    pub(super) fn test(&self, tester: &Tester<'_>, pairs: &Pairs<'_>) -> SampleReport {
        let mut report = SampleReport::new(self.label.clone(), &self.version);
        if let Some(from) = pairs.version(&self.version) {
            let mut object = self.object.clone();
            report.warnings = Self::admit(from, &mut object);
            report.notices = broken_validations(from, &object, IssueType::InvalidSample, [&from.name; 2]);
            report.paths = pairs.destinations(from).iter().map(|to| tester.round_trip(&object, from, to)).collect();
            if !report.notices.is_empty() {
                report.paths.iter_mut().for_each(PathReport::forget_broken_validations);
            }
        } else {
            let mut path = PathReport::new(&self.version, tester.plan.hub());
            let detail = format!("{} is not a version with rules; correct the apiVersion", self.version);
            path.add(IssueType::Error, "(sample)", detail);
            report.paths.push(path);
        }
        for issue in report.paths.iter_mut().flat_map(|path| &mut path.issues) {
            issue.sample = Some(self.label.clone());
        }
        report.location.clone_from(&self.location);
        let is_clean =
            report.paths.iter().all(|it| it.issues.is_empty() && it.warnings.is_empty() && it.notices.is_empty());
        report.object = (!is_clean).then(|| self.object.clone());
        SampleReport::count_rules(&mut report.matches, &report.paths);
        report
    }

    /// Returns what the apiserver would drop from the sample, or reject it for.
    fn admit(version: &Version, object: &mut Value) -> Vec<Issue> {
        let name = &version.name;
        let dropped = version.admit(object).into_iter();
        let dropped = dropped.map(|field| (field.to_string(), format!("{name} does not declare it, so it is dropped")));
        let violations = version.schema.validate(object).into_iter();
        let rejected = violations.map(|fault| (fault.path, format!("in {name} it {}", fault.message)));
        dropped
            .chain(rejected)
            .map(|(field, detail)| Issue::new(IssueType::InvalidSample, field, name, name, detail))
            .collect()
    }
}

/// Gives the first sample that has each unconvertible value the smallest part of it that still has that.
pub fn add_smallest_objects(samples: &[Sample], reports: &mut [SampleReport], tester: &Tester<'_>) {
    let mut seen = HashSet::new();
    for (sample, report) in samples.iter().zip(reports) {
        for path in &mut report.paths {
            let [Ok(from), Ok(to)] = [&path.from, &path.to].map(|name| tester.versions.get(name)) else { continue };
            let found = path.issues.iter_mut().chain(&mut path.notices).filter(|issue| issue.used.is_some());
            for issue in found.filter(|issue| seen.insert(issue.cause.clone())) {
                let has_issue = |object: &Value| tester.find_again(issue, object, [from, to]).is_some();
                issue.object = Some(shrink(&from.schema, sample.object.clone(), has_issue));
            }
        }
    }
}
