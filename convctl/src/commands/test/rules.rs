//! What a run shows about single rules.

use std::collections::{BTreeSet, HashMap};

use conversion_engine::RuleUse;
use serde_json::Value;

use super::accepted::AcceptedFindings;
use super::report::{Issue, IssueType, SampleReport};
use crate::yaml::Document;

/// Where in its file each rule's block is.
pub struct RuleLines {
    file: String,
    /// By JSON pointer into `spec`.
    lines: HashMap<String, usize>,
}

impl RuleLines {
    pub fn of(config: &Document) -> Self {
        let (mut pending, mut lines) = (vec![(String::new(), &config.value["spec"])], HashMap::new());
        while let Some((pointer, value)) = pending.pop() {
            match value {
                Value::Object(fields) => {
                    pending.extend(fields.iter().map(|(key, it)| (format!("{pointer}/{key}"), it)));
                }
                Value::Array(items) => {
                    pending.extend(items.iter().zip(0..).map(|(it, at)| (format!("{pointer}/{at}"), it)));
                }
                _ => continue,
            }
            let line = config.source.position(config.locate(&format!("/spec{pointer}")).start).0;
            lines.insert(pointer, line);
        }
        Self { file: config.source.name.clone(), lines }
    }

    /// `file:line`.
    pub fn place(&self, pointer: &str) -> String {
        let line = self.lines.get(pointer).or_else(|| self.lines.get(pointer.rsplit_once('/')?.0));
        line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

/// Makes a failure of each unconvertible value whose rule dealt with no value at all in that direction.
/// `works_elsewhere` may know of one outside the reports.
pub fn fail_those_that_never_work(
    reports: &mut [SampleReport],
    accepted: &AcceptedFindings,
    works_elsewhere: impl Fn(&RuleUse) -> bool,
) {
    let paths = || reports.iter().flat_map(|report| &report.paths);
    let failed = paths().flat_map(|path| &path.notices).filter_map(|notice| notice.used.clone());
    let mut failing: BTreeSet<RuleUse> = failed.collect();
    failing.retain(|used| !paths().any(|path| path.succeeded.contains(used)) && !works_elsewhere(used));
    for path in reports.iter_mut().flat_map(|report| &mut report.paths) {
        let is_failing = |notice: &mut Issue| notice.used.as_ref().is_some_and(|used| failing.contains(used));
        for notice in path.notices.extract_if(.., is_failing).collect::<Vec<_>>() {
            let detail = format!(
                "{}; it converted none of the values that it met, so correct it, or add a sample that it can convert",
                notice.detail
            );
            path.push(Issue { kind: IssueType::FailingRule, is_notice: false, detail, ..notice });
        }
        path.notices.retain(|notice| !accepted.covers(notice));
    }
}
