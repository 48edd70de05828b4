//! The result of a run. Its serialised form is the JSON report.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use conversion_engine::RuleUse;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::selection::Sampled;
use crate::versions::Version;
use crate::yaml::Location;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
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
    /// Whether a conversion between two served versions could use it.
    #[serde(skip)]
    pub is_served: bool,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Issue>,
    /// On how many objects each rule acted.
    #[serde(skip)]
    pub matches: BTreeMap<String, usize>,
    #[serde(skip)]
    pub location: Option<Location>,
    /// A supplied object that has some issue.
    #[serde(skip)]
    pub object: Option<Value>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Issue>,
    /// Whether both versions are served. If not, what would be a warning is a notice.
    #[serde(skip)]
    pub is_served: bool,
    /// The rules that dealt with some value.
    #[serde(skip)]
    pub succeeded: BTreeSet<RuleUse>,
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
    /// The rule that it is about, with its place in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip)]
    pub used: Option<RuleUse>,
    /// Only `--fail-on notice` fails on it.
    #[serde(skip)]
    pub is_notice: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IssueType {
    Error,
    /// A result has an undeclared field, or one of the wrong type.
    InvalidResult,
    UnacknowledgedLoss,
    GoldenMismatch,
    /// A rule could convert none of the values that it met.
    FailingRule,
    /// A CEL rule's result has a key that is none of its paths.
    UnclaimedKey,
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
    /// A rule could not convert a value, and preservation kept it.
    Unconvertible,
    /// A result breaks one of its version's `x-kubernetes-validations`.
    BrokenValidation,
}

impl IssueType {
    /// A type whose outcome is a pass is a warning or a notice.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Error | Self::RefusedPartial => Outcome::Error,
            Self::InvalidResult
            | Self::UnacknowledgedLoss
            | Self::GoldenMismatch
            | Self::StoredChange
            | Self::FailingRule
            | Self::UnclaimedKey => Outcome::Fail,
            Self::AcknowledgedLoss | Self::AcceptedChange => Outcome::Loss,
            Self::UnconvertedPartial
            | Self::RejectedResult
            | Self::AddedDefault
            | Self::InvalidSample
            | Self::Unconvertible
            | Self::BrokenValidation => Outcome::Pass,
        }
    }
}

impl Issue {
    pub fn new(kind: IssueType, field: String, from: &str, to: &str, detail: String) -> Self {
        let cause = field.replace(|c: char| c.is_ascii_digit(), "") + &detail;
        let (from, to) = (from.to_owned(), to.to_owned());
        let is_notice = matches!(kind, IssueType::Unconvertible | IssueType::BrokenValidation);
        Self {
            field,
            from,
            to,
            kind,
            detail,
            sample: None,
            occurrences: None,
            object: None,
            cause,
            rule: None,
            used: None,
            is_notice,
        }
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
            notices: Vec::new(),
            is_served: true,
            succeeded: BTreeSet::new(),
            unconvertible: 0,
            converted: None,
        }
    }

    pub fn add(&mut self, kind: IssueType, field: impl Into<String>, detail: String) -> &mut Issue {
        self.push(Issue::new(kind, field.into(), &self.from, &self.to, detail))
    }

    pub fn push(&mut self, issue: Issue) -> &mut Issue {
        let outcome = issue.kind.outcome();
        if issue.is_notice || outcome == Outcome::Pass && !self.is_served {
            return self.notices.push_mut(issue);
        }
        self.result = self.result.max(outcome);
        if outcome == Outcome::Pass { self.warnings.push_mut(issue) } else { self.issues.push_mut(issue) }
    }

    pub fn between(from: &Version, to: &Version) -> Self {
        Self { is_served: from.served && to.served, ..Self::new(&from.name, &to.name) }
    }

    pub fn into_all(self) -> impl Iterator<Item = Issue> {
        self.issues.into_iter().chain(self.warnings).chain(self.notices)
    }

    /// That an invalid object is still invalid says nothing about the rules.
    pub fn forget_broken_validations(&mut self) {
        self.notices.retain(|notice| notice.kind != IssueType::BrokenValidation);
    }

    /// Makes an error of each result that the apiserver would not take back.
    pub fn fail_on_rejected_results(&mut self) {
        let is_rejected = |it: &mut Issue| matches!(it.kind, IssueType::RejectedResult | IssueType::BrokenValidation);
        let rejected: Vec<_> =
            self.warnings.extract_if(.., is_rejected).chain(self.notices.extract_if(.., is_rejected)).collect();
        for issue in rejected {
            self.push(Issue { kind: IssueType::Error, is_notice: false, ..issue });
        }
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
        Self {
            file,
            asserted_version,
            paths: Vec::new(),
            warnings: Vec::new(),
            notices: Vec::new(),
            matches: BTreeMap::new(),
            location: None,
            object: None,
        }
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

    pub fn all_notices(&self) -> impl Iterator<Item = &Issue> {
        self.notices.iter().chain(self.paths.iter().flat_map(|path| &path.notices))
    }
}

impl Report {
    /// Each rule's id comes with whether it is between served versions.
    pub fn new(meta: Meta, samples: Vec<SampleReport>, rule_ids: Vec<(String, bool)>) -> Self {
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
        let coverage = |(rule_id, is_served): (String, bool)| Coverage {
            is_served,
            matched_samples: samples.iter().filter_map(|sample| sample.matches.get(&rule_id)).sum(),
            rule_id,
        };
        Self {
            meta,
            summary,
            rule_coverage: rule_ids.into_iter().map(coverage).collect(),
            samples,
            warnings: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn has_failures(&self) -> bool {
        self.summary.unacknowledged_loss + self.summary.errors > 0
    }

    pub fn has_warnings(&self) -> bool {
        !self.warnings.is_empty()
            || self.rule_coverage.iter().any(|rule| rule.matched_samples == 0 && rule.is_served)
            || self.samples.iter().any(|sample| sample.all_warnings().next().is_some())
    }

    pub fn has_notices(&self) -> bool {
        !self.notices.is_empty()
            || self.rule_coverage.iter().any(|rule| rule.matched_samples == 0)
            || self.samples.iter().any(|sample| sample.all_notices().next().is_some())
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
            Self::FailingRule => "failing-rule",
            Self::UnclaimedKey => "unclaimed-key",
            Self::Unconvertible => "unconvertible",
            Self::BrokenValidation => "broken-validation",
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
