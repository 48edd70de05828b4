//! The result of a run. Its serialised form is the JSON report.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub meta: Meta,
    pub summary: Summary,
    pub samples: Vec<SampleReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_coverage: Vec<Coverage>,
    /// About the run as a whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub resource_kind: String,
    pub resource: String,
    pub config: String,
    pub hub_version: String,
    pub served_versions: Vec<String>,
    pub generated_at: String,
    pub duration_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fuzz: Option<Fuzzing>,
}

#[derive(Debug, Serialize)]
pub struct Fuzzing {
    /// Of each version.
    pub objects: u32,
    pub seed: u64,
}

/// All but `samples` count paths.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub samples: usize,
    pub paths_tested: usize,
    pub pass: usize,
    pub acknowledged_loss: usize,
    pub unacknowledged_loss: usize,
    pub errors: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub rule_id: String,
    pub matched_samples: usize,
}

/// One supplied object, or all the generated objects of one version.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SampleReport {
    pub file: String,
    pub asserted_version: String,
    pub paths: Vec<PathReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Issue>,
    /// On how many objects each rule acted.
    #[serde(skip)]
    pub matches: BTreeMap<String, usize>,
}

/// The way to one version and back.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PathReport {
    pub from: String,
    pub to: String,
    pub result: Outcome,
    pub timing_micros: u128,
    pub fields_converted: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules_matched: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub issues: Vec<Issue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Issue>,
    /// Values that no rule could convert, and that preservation kept.
    #[serde(skip_serializing_if = "is_zero")]
    pub unconvertible: u64,
    /// The object at `to`, unless it was refused or `to` is its own version.
    #[serde(skip)]
    pub converted: Option<Value>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Pass,
    Loss,
    Fail,
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Issue {
    pub field: String,
    pub from: String,
    pub to: String,
    #[serde(rename = "type")]
    pub kind: IssueType,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<String>,
    /// How many generated objects had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occurrences: Option<usize>,
    /// The smallest generated object found that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
    /// With `kind`, what is the same in every object that has this issue.
    #[serde(skip)]
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IssueType {
    Error,
    /// A result has an undeclared field, or one of the wrong type.
    InvalidResult,
    UnacknowledgedLoss,
    GoldenMismatch,
    /// A rule refuses a part of an object that it takes whole, so a server-side apply would fail.
    RefusedPartial,
    /// A value that a stored object shows today would be lost or changed.
    StoredChange,
    AcknowledgedLoss,
    AcceptedChange,
    /// As `RefusedPartial`, but preservation keeps the values.
    UnconvertedPartial,
    /// A result can be read, but would fail validation if written back.
    RejectedResult,
    /// A field that was absent comes back with the other version's default.
    AddedDefault,
    InvalidSample,
}

impl IssueType {
    /// A type whose outcome is a pass is a warning.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Error | Self::RefusedPartial => Outcome::Error,
            Self::InvalidResult | Self::UnacknowledgedLoss | Self::GoldenMismatch | Self::StoredChange => Outcome::Fail,
            Self::AcknowledgedLoss | Self::AcceptedChange => Outcome::Loss,
            Self::UnconvertedPartial | Self::RejectedResult | Self::AddedDefault | Self::InvalidSample => Outcome::Pass,
        }
    }
}

impl Issue {
    pub fn new(kind: IssueType, field: String, from: &str, to: &str, detail: String) -> Self {
        let cause = field.replace(|c: char| c.is_ascii_digit(), "") + &detail;
        let (from, to) = (from.to_owned(), to.to_owned());
        Self { field, from, to, kind, detail, sample: None, occurrences: None, object: None, cause }
    }
}

impl PathReport {
    pub fn new(from: &str, to: &str) -> Self {
        Self {
            from: from.to_owned(),
            to: to.to_owned(),
            result: Outcome::Pass,
            timing_micros: 0,
            fields_converted: 0,
            rules_matched: Vec::new(),
            issues: Vec::new(),
            warnings: Vec::new(),
            unconvertible: 0,
            converted: None,
        }
    }

    pub fn add(&mut self, kind: IssueType, field: impl Into<String>, detail: String) -> &mut Issue {
        self.push(Issue::new(kind, field.into(), &self.from, &self.to, detail))
    }

    pub fn push(&mut self, issue: Issue) -> &mut Issue {
        let outcome = issue.kind.outcome();
        self.result = self.result.max(outcome);
        if outcome == Outcome::Pass { self.warnings.push_mut(issue) } else { self.issues.push_mut(issue) }
    }

    pub fn has_issue_at(&self, field: &str) -> bool {
        self.issues.iter().any(|issue| issue.field == field)
    }

    pub fn matched(&mut self, rules: impl IntoIterator<Item = String>) {
        for rule in rules {
            if !self.rules_matched.contains(&rule) {
                self.rules_matched.push(rule);
            }
        }
    }

    pub fn acknowledge_losses(&mut self) {
        for issue in self.issues.iter_mut().filter(|issue| issue.kind == IssueType::UnacknowledgedLoss) {
            issue.kind = IssueType::AcknowledgedLoss;
        }
        self.result = self.issues.iter().map(|issue| issue.kind.outcome()).fold(Outcome::Pass, Outcome::max);
    }
}

impl SampleReport {
    pub fn new(file: String, version: &str) -> Self {
        let asserted_version = version.to_owned();
        Self { file, asserted_version, paths: Vec::new(), warnings: Vec::new(), matches: BTreeMap::new() }
    }

    /// Counts one object, given all of its paths.
    pub fn count_rules(matches: &mut BTreeMap<String, usize>, paths: &[PathReport]) {
        for rule in paths.iter().flat_map(|path| &path.rules_matched).collect::<BTreeSet<_>>() {
            *matches.entry(rule.clone()).or_default() += 1;
        }
    }

    pub fn all_warnings(&self) -> impl Iterator<Item = &Issue> {
        self.warnings.iter().chain(self.paths.iter().flat_map(|path| &path.warnings))
    }
}

impl Report {
    pub fn new(meta: Meta, samples: Vec<SampleReport>, rule_ids: Vec<String>) -> Self {
        let paths = || samples.iter().flat_map(|sample| &sample.paths);
        let count = |outcome: Outcome| paths().filter(|path| path.result == outcome).count();
        let summary = Summary {
            samples: samples.len(),
            paths_tested: paths().count(),
            pass: count(Outcome::Pass),
            acknowledged_loss: count(Outcome::Loss),
            unacknowledged_loss: count(Outcome::Fail),
            errors: count(Outcome::Error),
        };
        let coverage = |rule_id: String| Coverage {
            matched_samples: samples.iter().filter_map(|sample| sample.matches.get(&rule_id)).sum(),
            rule_id,
        };
        Self {
            meta,
            summary,
            rule_coverage: rule_ids.into_iter().map(coverage).collect(),
            samples,
            warnings: Vec::new(),
        }
    }

    pub fn has_failures(&self) -> bool {
        self.summary.unacknowledged_loss + self.summary.errors > 0
    }

    pub fn has_warnings(&self) -> bool {
        !self.warnings.is_empty()
            || self.rule_coverage.iter().any(|rule| rule.matched_samples == 0)
            || self.samples.iter().any(|sample| sample.all_warnings().next().is_some())
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, paths_tested, pass, acknowledged_loss, unacknowledged_loss, errors } = self;
        let (samples, paths) = (crate::output::count(*samples, "sample"), crate::output::count(*paths_tested, "path"));
        write!(f, "SUMMARY: {samples}, {paths}: {pass} pass, {acknowledged_loss} acknowledged loss, ")?;
        write!(f, "{unacknowledged_loss} fail, {errors} error")
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, field, from, to, detail, .. } = self;
        write!(f, "{kind}: {field} ({from} -> {to}): {detail}")?;
        self.occurrences.map_or(Ok(()), |times| write!(f, " (in {})", crate::output::count(times, "object")))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Loss => "loss",
            Self::Fail => "fail",
            Self::Error => "error",
        })
    }
}

impl fmt::Display for IssueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::InvalidResult => "invalid-result",
            Self::UnacknowledgedLoss => "unacknowledged-loss",
            Self::GoldenMismatch => "golden-mismatch",
            Self::AcknowledgedLoss => "acknowledged-loss",
            Self::RefusedPartial => "refused-partial",
            Self::UnconvertedPartial => "unconverted-partial",
            Self::StoredChange => "stored-change",
            Self::AcceptedChange => "accepted-change",
            Self::RejectedResult => "rejected-result",
            Self::AddedDefault => "added-default",
            Self::InvalidSample => "invalid-sample",
        })
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for IssueType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
