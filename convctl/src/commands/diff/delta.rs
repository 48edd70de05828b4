//! The differences between two configs. Every list is sorted, and left out of the JSON when empty.

use std::collections::BTreeSet;

use conversion_engine::{Finding, Rule, Severity, Side, Spoke, SpokeReport, Strategy};
use serde::Serialize;
use serde_json::{Value, json};

use super::Operand;

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub_version_change: Option<Change<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setting_changes: Vec<SettingChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spokes_added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spokes_removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spokes: Vec<SpokeDelta>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_sets: Vec<RuleSetDelta>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Change<T> {
    pub from: T,
    pub to: T,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct SettingChange {
    pub setting: &'static str,
    #[serde(flatten)]
    pub change: Change<Value>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct LosslessChange {
    pub direction: &'static str,
    #[serde(flatten)]
    pub change: Change<bool>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpokeDelta {
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_change: Option<Change<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden_change: Option<Change<Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncovered_hub_added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncovered_hub_removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncovered_spoke_added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncovered_spoke_removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_claims_added: Vec<Claim>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_claims_removed: Vec<Claim>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rules_reordered: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lossless_changes: Vec<LosslessChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors_added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors_removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings_added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings_removed: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub strategy: Strategy,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hub_paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spoke_paths: Vec<String>,
    pub rule: Value,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSetDelta {
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules_added: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules_removed: Vec<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rules_reordered: bool,
}

impl Delta {
    pub fn between(from: &Operand, to: &Operand) -> Self {
        let [before, after] =
            [from, to].map(|operand| sorted(operand.rules.spokes.iter().map(|spoke| spoke.version.clone())));
        let (spokes_added, spokes_removed) = added_and_removed(&before, &after);
        let settings = settings(from).into_iter().zip(settings(to));
        let set_names: BTreeSet<&String> =
            from.rules.rule_sets.iter().chain(&to.rules.rule_sets).map(|set| &set.name).collect();
        Self {
            hub_version_change: Change::of(from.rules.hub_version.clone(), to.rules.hub_version.clone()),
            setting_changes: settings
                .filter_map(|((setting, from), (_, to))| Some(SettingChange { setting, change: Change::of(from, to)? }))
                .collect(),
            spokes_added,
            spokes_removed,
            spokes: before.iter().filter_map(|version| SpokeDelta::between(from, to, version)).collect(),
            rule_sets: set_names.into_iter().filter_map(|name| RuleSetDelta::between(from, to, name)).collect(),
        }
    }
}

fn settings(Operand { config, rules, .. }: &Operand) -> [(&'static str, Value); 8] {
    [
        ("accept", json!(rules.accept)),
        ("conversionReviewVersions", json!(config.review_versions())),
        ("driftPolicy", json!(config.serving.drift_policy)),
        ("listKeys", json!(rules.list_keys)),
        ("preservation", json!(rules.preservation)),
        ("strict", json!(rules.strict)),
        ("unmappedFieldPolicy", json!(rules.unmapped_field_policy)),
        ("webhookServerRef", json!(config.server_ref())),
    ]
}

impl<T: PartialEq> Change<T> {
    fn of(from: T, to: T) -> Option<Self> {
        (from != to).then_some(Self { from, to })
    }
}

impl SpokeDelta {
    /// `None` if nothing changed, or a config lacks the spoke.
    fn between(from: &Operand, to: &Operand, version: &str) -> Option<Self> {
        let ((old, old_report), (new, new_report)) = (from.spoke(version)?, to.spoke(version)?);
        let findings = |severity| added_and_removed(&from.findings(version, severity), &to.findings(version, severity));
        let lossless = |direction, from, to| Some(LosslessChange { direction, change: Change::of(from, to)? });
        let (was, is) = (old_report.lossless, new_report.lossless);

        let unchanged = || Self { version: version.to_owned(), ..Self::default() };
        let mut delta = unchanged();
        delta.against_change = Change::of(from.rules.counterpart(old).to_owned(), to.rules.counterpart(new).to_owned());
        (delta.uncovered_hub_added, delta.uncovered_hub_removed) =
            added_and_removed(&old_report.uncovered_hub, &new_report.uncovered_hub);
        (delta.uncovered_spoke_added, delta.uncovered_spoke_removed) =
            added_and_removed(&old_report.uncovered_spoke, &new_report.uncovered_spoke);
        (delta.rule_claims_added, delta.rule_claims_removed) =
            added_and_removed(&claims(from, old, old_report), &claims(to, new, new_report));
        delta.rules_reordered = is_reordered(&canonical(from, &old.rules), &canonical(to, &new.rules));
        delta.hidden_change = Change::of(json!(old.hidden), json!(new.hidden));
        delta.lossless_changes.extend(lossless("hubToSpoke", was.hub_to_spoke, is.hub_to_spoke));
        delta.lossless_changes.extend(lossless("spokeToHub", was.spoke_to_hub, is.spoke_to_hub));
        (delta.errors_added, delta.errors_removed) = findings(Severity::Error);
        (delta.warnings_added, delta.warnings_removed) = findings(Severity::Warning);
        (delta != unchanged()).then_some(delta)
    }
}

impl RuleSetDelta {
    fn between(from: &Operand, to: &Operand, name: &str) -> Option<Self> {
        let [old, new] = [from, to].map(|operand| {
            operand.rules.rule_sets.iter().find(|set| set.name == name).map_or(&[][..], |set| &set.rules)
        });
        let (before, after) = (canonical(from, old), canonical(to, new));
        let (rules_added, rules_removed) = added_and_removed(&before, &after);
        let rules_reordered = is_reordered(&before, &after);
        (before != after).then(|| Self { name: name.to_owned(), rules_added, rules_removed, rules_reordered })
    }
}

impl Operand {
    pub fn spoke(&self, version: &str) -> Option<(&Spoke, &SpokeReport)> {
        self.rules.spokes.iter().zip(&self.analysis.spokes).find(|(spoke, _)| spoke.version == version)
    }

    fn findings(&self, version: &str, severity: Severity) -> Vec<String> {
        let is_wanted = |finding: &&Finding| finding.severity == severity && finding.spoke.as_deref() == Some(version);
        let describe = |finding: &Finding| format!("{} [{}]", without_rule_numbers(&finding.message), finding.code);
        sorted(self.analysis.findings.iter().filter(is_wanted).map(describe))
    }
}

/// Inserting a rule renumbers those after it, which is no difference.
fn without_rule_numbers(message: &str) -> String {
    let mut parts = message.split("rule ");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start());
    [first].into_iter().chain(rest).collect::<Vec<_>>().join("rule ")
}

fn claims(operand: &Operand, spoke: &Spoke, report: &SpokeReport) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (whole, report) in spoke.rules.iter().zip(&report.rules) {
        for rule in whole.split_up() {
            let listed = [(Side::Hub, &report.hub_paths), (Side::Spoke, &report.spoke_paths)];
            let [hub_paths, spoke_paths] = listed.map(|(side, listed)| {
                sorted(if whole.strategy == Strategy::Renames { rule.paths(side) } else { listed.clone() }.into_iter())
            });
            let (strategy, rule) = (rule.strategy, json!(rule.canonical(&operand.rules.rule_sets)));
            claims.push(Claim { strategy, hub_paths, spoke_paths, rule });
        }
    }
    claims.sort_by_cached_key(|claim| (claim.strategy.as_str(), claim.hub_paths.clone(), claim.rule.to_string()));
    claims
}

/// Whether the rules are the same, but in an order that can give another result.
fn is_reordered(before: &[Value], after: &[Value]) -> bool {
    before != after && added_and_removed(before, after) == Default::default()
}

fn canonical(operand: &Operand, rules: &[Rule]) -> Vec<Value> {
    Rule::canonical_list(rules, &operand.rules.rule_sets).iter().map(|rule| json!(rule)).collect()
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut items: Vec<String> = items.collect();
    items.sort();
    items
}

/// As multisets, keeping the order of each.
fn added_and_removed<T: Clone + PartialEq>(before: &[T], after: &[T]) -> (Vec<T>, Vec<T>) {
    let (mut added, mut removed) = (Vec::new(), std::collections::VecDeque::from_iter(before));
    for item in after {
        match removed.iter().position(|old| *old == item) {
            Some(position) => drop(removed.remove(position)),
            None => added.push(item.clone()),
        }
    }
    (added, removed.into_iter().cloned().collect())
}
