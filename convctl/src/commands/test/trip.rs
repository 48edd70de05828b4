//! One object's way to another version and back, pruned and defaulted as the apiserver would.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use conversion_engine::schema::Schema;
use conversion_engine::{BrokenValidation, PRESERVED_PREFIX, Plan, Rules, SpokeReport, Strategy, Trace};
use serde_json::Value;

use super::accepted::AcceptedFindings;
use super::loss::{Loss, LossFinder};
use super::pairs::Pairs;
use super::report::{Issue, IssueType, Outcome, PathReport};
use super::rules::RuleLines;
use crate::compare::{Difference, Field, Step, quote};
use crate::input::Checked;
use crate::versions::{Version, Versions};

pub struct Tester<'t> {
    pub plan: &'t Plan,
    pub rules: &'t Rules,
    spokes: &'t [SpokeReport],
    pub accepted: AcceptedFindings,
    lines: RuleLines,
    pub versions: &'t Versions,
}

/// Whether the other version's defaults were filled in before the way back. No conversion can tell a default from an
/// edit, so only without them can the round trip be exact. With them it may add fields, but must change none.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Defaults {
    Without,
    With,
}

/// A default that only the other version has is rightly preserved, like any other value of its field.
fn forget_preserved_defaults(original: &Value, returned: &mut Value) {
    let known = &original["metadata"]["annotations"];
    if let Some(annotations) = returned.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.starts_with(PRESERVED_PREFIX) || known.get(key).is_some());
    }
}

impl<'t> Tester<'t> {
    pub fn new(checked: &'t Checked<'_>, versions: &'t Versions) -> Result<Self> {
        let (plan, (rules, analysis)) = (checked.plan()?, checked.analysed()?);
        let (accepted, lines) = (AcceptedFindings::of(rules, analysis), RuleLines::of(checked.document()));
        Ok(Self { plan, rules, spokes: &analysis.spokes, accepted, lines, versions })
    }

    /// The id of each rule that one of the conversions could use, and whether one between served versions could.
    pub fn rules_between(&self, pairs: &Pairs<'_>) -> Vec<(String, bool)> {
        let mut used = BTreeMap::<&str, bool>::new();
        for (from, to) in
            pairs.tested.iter().flat_map(|from| pairs.destinations(from).into_iter().map(move |to| (from, to)))
        {
            for spoke in self.spokes_along(&self.plan.route(&from.name, &to.name).unwrap_or_default()) {
                *used.entry(&spoke.version).or_default() |= from.served && to.served;
            }
        }
        let spokes = self.spokes.iter().filter_map(|spoke| Some((spoke, *used.get(spoke.version.as_str())?)));
        let ids = |(spoke, is_served): (&'t SpokeReport, bool)| {
            spoke.rules.iter().map(move |rule| (rule_id(&spoke.version, rule.index, rule.strategy), is_served))
        };
        spokes.flat_map(ids).collect()
    }

    /// The same issue in another object, which need not have been admitted.
    pub fn find_again(&self, issue: &Issue, object: &Value, [from, to]: [&Version; 2]) -> Option<Issue> {
        let mut object = object.clone();
        from.admit(&mut object);
        if issue.kind == IssueType::BrokenValidation && !from.validations().check(&object).is_empty() {
            return None;
        }
        self.round_trip(&object, from, to)
            .into_all()
            .find(|found| found.kind == issue.kind && found.cause == issue.cause)
    }

    /// The spokes whose rules join two versions of the route.
    fn spokes_along(&self, route: &[&str]) -> Vec<&'t SpokeReport> {
        let spokes = self.rules.spokes.iter().zip(self.spokes);
        let joins = |spoke| route.contains(&self.rules.counterpart(spoke)) && route.contains(&spoke.version.as_str());
        spokes.filter(|(spoke, _)| joins(spoke)).map(|(_, report)| report).collect()
    }

    /// `object` must have been admitted at `from`.
    pub fn round_trip(&self, object: &Value, from: &Version, to: &Version) -> PathReport {
        let (mut report, started) = (self.there_and_back(object, from, to), Instant::now());
        if report.issues.iter().any(|issue| issue.kind == IssueType::UnacknowledgedLoss)
            && self.loses_only_what_a_later_hop_acknowledges(object, from, to)
        {
            report.acknowledge_losses();
        }
        for found in [&mut report.warnings, &mut report.notices] {
            // An unconvertible value stays until it is known whether its rule ever works.
            found.retain(|issue| issue.used.is_some() || !self.accepted.covers(issue));
        }
        report.timing_micros += started.elapsed().as_micros();
        report
    }

    fn there_and_back(&self, object: &Value, from: &Version, to: &Version) -> PathReport {
        let (mut report, started) = (PathReport::between(from, to), Instant::now());
        if from.name == to.name {
            report.rules_matched.push("(identity)".to_owned());
            report.fields_converted = scalars_in(object);
            return report;
        }
        if let Some(mut converted) = self.convert(object, to, "(conversion)", &mut report) {
            // Its apiVersion was set, not converted.
            report.fields_converted = scalars_in(&converted).saturating_sub(1);
            self.come_back(object, &converted, from, Defaults::Without, &mut report);
            if to.schema.apply_defaults(&mut converted) && report.result < Outcome::Fail {
                self.come_back(object, &converted, from, Defaults::With, &mut report);
            }
            for violation in to.schema.validate(&converted) {
                if !report.has_issue_at(&violation.path) {
                    let detail = format!("in {} it {}", to.name, violation.message);
                    report.add(IssueType::RejectedResult, violation.path, detail);
                }
            }
            report.notices.extend(broken_validations(
                to,
                &converted,
                IssueType::BrokenValidation,
                [&from.name, &to.name],
            ));
            report.converted = Some(converted);
        }
        report.timing_micros = started.elapsed().as_micros();
        report
    }

    /// Converts and prunes an object. `label` stands for the field in the report of a refusal.
    fn convert(&self, object: &Value, to: &Version, label: &str, report: &mut PathReport) -> Option<Value> {
        let mut trace = match self.plan.trace(object, &to.api_version) {
            Ok(trace) => trace,
            Err(error) => {
                report.add(IssueType::Error, label, error.to_string()).cause = error.summary();
                return None;
            }
        };
        report.unconvertible = report.unconvertible.max(trace.unconvertible.into());
        self.note_rules(&mut trace, report);
        for (spoke, index) in &trace.acted {
            let rule = self.rules.spokes.iter().find(|it| it.version == *spoke).and_then(|it| it.rules.get(*index));
            report.matched(rule.map(|rule| rule_id(spoke, *index, rule.strategy)));
        }
        let undeclared = to.prune_as_sent(&mut trace.object).into_iter();
        let undeclared = undeclared.map(|field| (field, "is not declared, so it is dropped".to_owned()));
        for (field, fault) in undeclared.chain(to.wrong_types(&trace.object)) {
            if report.has_issue_at(&field.to_string()) {
                continue;
            }
            let detail = format!("in {} it {fault}", to.name);
            report.add(IssueType::InvalidResult, field.to_string(), detail).cause = generalize(&field, &to.schema);
        }
        Some(trace.object)
    }

    /// Reports what single rules could not do.
    fn note_rules(&self, trace: &mut Trace, report: &mut PathReport) {
        report.succeeded.append(&mut trace.succeeded);
        let faults = trace.faults.iter().map(|fault| (IssueType::Unconvertible, fault));
        for (kind, fault) in faults.chain(trace.unclaimed.iter().map(|key| (IssueType::UnclaimedKey, key))) {
            let (rule, used) = (format!("{}, at {},", fault.rule, self.lines.place(&fault.used.at)), &fault.used);
            let (detail, cause) = if kind == IssueType::UnclaimedKey {
                let detail = format!(
                    "{rule} gives this key, which is not one of its paths in {}; correct the key, or list the path",
                    used.to
                );
                (detail, &fault.path)
            } else {
                (format!("{rule} cannot convert it from {} to {}: {}", used.from, used.to, fault.reason), &fault.cause)
            };
            let cause = format!("{} {} {cause}", used.at, used.from);
            if !report
                .issues
                .iter()
                .chain(&report.notices)
                .any(|known| known.cause == cause && known.field == fault.path)
            {
                let issue = report.add(kind, &fault.path, detail);
                (issue.cause, issue.rule, issue.used) = (cause, Some(fault.rule.clone()), Some(used.clone()));
            }
        }
    }

    /// Converts back, and reports how the result differs from the original.
    fn come_back(
        &self,
        original: &Value,
        converted: &Value,
        home: &Version,
        defaults: Defaults,
        report: &mut PathReport,
    ) {
        let Some(mut returned) = self.convert(converted, home, "(round-trip conversion)", report) else { return };
        if defaults == Defaults::With {
            forget_preserved_defaults(original, &mut returned);
        }
        home.admit(&mut returned);
        let route = self.plan.route(&report.from, &report.to).unwrap_or_default();
        let acknowledged = self.spokes_along(&route).into_iter().flat_map(|spoke| &spoke.acknowledged).collect();
        let loss_finder = LossFinder { acknowledged, exact: self.rules.preservation.is_on() };
        for (Difference { field, before, after }, loss) in loss_finder.losses(original, &returned) {
            if report.has_issue_at(&field.to_string()) {
                continue;
            }
            let kind = match loss {
                Loss::Acknowledged => IssueType::AcknowledgedLoss,
                Loss::Unacknowledged if defaults == Defaults::With && before.is_none() => IssueType::AddedDefault,
                Loss::Unacknowledged => IssueType::UnacknowledgedLoss,
            };
            let why = match defaults {
                Defaults::With => format!(" by the defaults of {}", report.to),
                Defaults::Without => String::new(),
            };
            let detail = format!("was {}, came back {}{why}", quote(before), quote(after));
            report.add(kind, field.to_string(), detail).cause = generalize(&field, &home.schema);
        }
    }

    /// A rule acknowledges a loss under the names of the two versions that it joins. On a longer route the field may
    /// have begun under a third name, so the route is judged again in two parts.
    fn loses_only_what_a_later_hop_acknowledges(&self, object: &Value, from: &Version, to: &Version) -> bool {
        let route = self.plan.route(&from.name, &to.name).unwrap_or_default();
        let [_, next, _, ..] = route.as_slice() else { return false };
        let Ok(next) = self.versions.get(next) else { return false };
        let first = self.there_and_back(object, from, next);
        let rest = first.converted.as_ref().map(|converted| self.round_trip(converted, next, to));
        first.result <= Outcome::Loss && rest.is_some_and(|rest| rest.result == Outcome::Loss)
    }
}

/// A notice for each of the version's `x-kubernetes-validations` that an object breaks.
pub fn broken_validations(version: &Version, object: &Value, kind: IssueType, [from, to]: [&str; 2]) -> Vec<Issue> {
    let notice = |broken: BrokenValidation| {
        let detail = format!("in {} it breaks a validation: {}", version.name, broken.message);
        Issue { is_notice: true, ..Issue::new(kind, broken.path.to_string(), from, to, detail) }
    };
    version.validations().check(object).into_iter().map(notice).collect()
}

fn rule_id(spoke: &str, index: usize, strategy: Strategy) -> String {
    format!("{spoke}:rule[{index}]:{strategy}")
}

fn scalars_in(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.values().map(scalars_in).sum(),
        Value::Array(items) => items.iter().map(scalars_in).sum(),
        _ => 1,
    }
}

/// A field without its list indices and map keys, so that one fault has one name in every object.
fn generalize(field: &Field, mut schema: &Schema) -> String {
    let mut name = String::new();
    for step in &field.0 {
        let (segment, inner) = match step {
            Step::Key(key) if schema.other_fields().is_none() || schema.properties.contains_key(key) => {
                (key.as_str(), schema.properties.get(key))
            }
            Step::Key(_) => ("*", schema.values.as_ref()),
            Step::Index(_) => ("*", schema.items.as_ref()),
        };
        name.extend([".", segment]);
        let Some(inner) = inner else { break };
        schema = inner;
    }
    name
}
