//! A report for people: `-` for what went, `+` for what came, and `~` for what changed.

use std::fmt::Display;

use super::Report;
use super::delta::{Change, Claim, RuleSetDelta, SpokeDelta};

const REORDERED: &str = "  ~ the order of Fill, Omit or ListItem rules, or of rules that hold them";

pub(super) fn render(report: &Report) -> String {
    let Report { resource_kind, resource, from, to, has_deltas, delta } = report;
    let mut lines = vec![format!("{resource_kind} {resource}: {from} -> {to}")];
    if !has_deltas {
        lines.push("no differences".to_owned());
    }
    lines.extend(delta.hub_version_change.iter().map(|change| changed("hubVersion", change)));
    lines.extend(delta.setting_changes.iter().map(|setting| changed(setting.setting, &setting.change)));
    lines.extend(listed("spoke", &delta.spokes_removed, &delta.spokes_added));
    lines.extend(delta.spokes.iter().flat_map(spoke));
    lines.extend(delta.rule_sets.iter().flat_map(rule_set));
    lines.join("\n") + "\n"
}

fn spoke(delta: &SpokeDelta) -> Vec<String> {
    let rules = |claims: &[Claim]| claims.iter().map(|claim| claim.rule.to_string()).collect::<Vec<_>>();
    let mut lines = vec![format!("\nspoke {}", delta.version)];
    lines.extend(delta.against_change.iter().map(|change| changed("against", change)));
    lines.extend(delta.hidden_change.iter().map(|change| changed("hidden", change)));
    lines.extend(listed("rule", &rules(&delta.rule_claims_removed), &rules(&delta.rule_claims_added)));
    lines.extend(delta.rules_reordered.then(|| REORDERED.to_owned()));
    lines.extend(delta.lossless_changes.iter().map(|it| changed(&format!("lossless {}", it.direction), &it.change)));
    lines.extend(listed("uncovered hub field", &delta.uncovered_hub_removed, &delta.uncovered_hub_added));
    lines.extend(listed("uncovered spoke field", &delta.uncovered_spoke_removed, &delta.uncovered_spoke_added));
    lines.extend(listed("error:", &delta.errors_removed, &delta.errors_added));
    lines.extend(listed("warning:", &delta.warnings_removed, &delta.warnings_added));
    lines
}

fn rule_set(delta: &RuleSetDelta) -> Vec<String> {
    let mut lines = vec![format!("\nrule set {}", delta.name)];
    lines.extend(listed("rule", &delta.rules_removed, &delta.rules_added));
    lines.extend(delta.rules_reordered.then(|| REORDERED.to_owned()));
    lines
}

fn changed(what: &str, Change { from, to }: &Change<impl Display>) -> String {
    format!("  ~ {what}: {from} -> {to}")
}

fn listed<T: Display>(what: &str, removed: &[T], added: &[T]) -> Vec<String> {
    let signed = removed.iter().map(|item| ('-', item)).chain(added.iter().map(|item| ('+', item)));
    signed.map(|(sign, item)| format!("  {sign} {what} {item}")).collect()
}
