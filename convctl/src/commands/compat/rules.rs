//! The changes to a config that show without converting anything.

use std::collections::BTreeSet;

use conversion_engine::{Path, Preservation, Side, SpokeReport, Strategy};

use super::State;
use super::change::{Change, Class};
use crate::commands::diff::{Claim, Delta, Operand, SpokeDelta};
use crate::leaves;

pub(super) fn compare(old: &State<'_>, new: &State<'_>) -> Vec<Change> {
    let change =
        |class, version: &str, message| Change::new(new.file, class, version, new.location_of(version), message);
    let Some((_, before)) = &old.config else { return Vec::new() };
    let mut spokes: BTreeSet<&str> = before.rules.spokes.iter().map(|it| &*it.version).collect();
    spokes.retain(|name| !new.has_webhook && new.versions.get(name).is_ok());
    let Some((file, after)) = &new.config else {
        return spokes
            .into_iter()
            .map(|name| change(Class::RuleRemoved, name, "the config is gone".to_owned()))
            .collect();
    };
    let delta = Delta::between(before, after);
    if let Some(hub) = &delta.hub_version_change {
        // Every rule is then written anew, and only what objects become can be compared.
        let message = format!("the hub was {}, and is {}", hub.from, hub.to);
        return vec![Change::new(new.file, Class::HubChanged, "", file.document.location("/spec/hubVersion"), message)];
    }
    let mut changes = Vec::new();
    for name in delta.spokes_removed.iter().filter(|name| spokes.contains(name.as_str())) {
        changes.push(change(Class::RuleRemoved, name, "its spoke is gone".to_owned()));
    }
    for spoke in &delta.spokes {
        for lost in spoke.lossless_changes.iter().filter(|it| it.change.from) {
            let direction = if lost.direction == "hubToSpoke" { "from the hub" } else { "to the hub" };
            changes.push(change(
                Class::LosslessToLossy,
                &spoke.version,
                format!("conversion {direction} now loses data"),
            ));
        }
        if spoke.against_change.is_none() {
            let found = changed_rules(spoke, before, after).into_iter();
            changes.extend(found.map(|(class, path, message)| change(class, &spoke.version, message).at(path)));
        }
    }
    for set in delta.rule_sets.iter().filter(|set| !set.rules_removed.is_empty()) {
        if let Some(index) = after.rules.rule_sets.iter().position(|it| it.name == set.name) {
            let (location, message) = (
                file.document.location(&format!("/spec/ruleSets/{index}")),
                format!("the rule set {} has changed", set.name),
            );
            changes.push(Change::new(new.file, Class::MappingChanged, "", location, message));
        }
    }
    for name in spokes {
        changes.extend(coverage(name, [old, new], [before, after]));
    }
    changes
}

/// A rule that is gone counts as changed if a new one speaks of the same fields.
fn changed_rules(spoke: &SpokeDelta, before: &Operand, after: &Operand) -> Vec<(Class, Option<Path>, String)> {
    let paths = |claim: &Claim| -> [Vec<Path>; 2] {
        [&claim.hub_paths, &claim.spoke_paths].map(|paths| paths.iter().filter_map(|it| Path::parse(it).ok()).collect())
    };
    let [old_sets, new_sets] = [before, after].map(|it| it.rules.rule_sets.iter().flat_map(|set| &set.rules).count());
    let has_moved = |claim: &Claim, added: &Claim| {
        added.strategy == Strategy::Include && new_sets > old_sets
            || claim.strategy == Strategy::Include && new_sets < old_sets
    };
    let judge = |claim: &Claim| {
        let (own, strategy) = (paths(claim), claim.strategy.as_str());
        let overlaps = |added: &&Claim| {
            own.iter()
                .zip(paths(added))
                .any(|(own, other)| own.iter().any(|path| other.iter().any(|it| it.overlaps(path))))
                || own.iter().all(Vec::is_empty) && added.strategy == claim.strategy
        };
        let successor = spoke.rule_claims_added.iter().filter(overlaps).min_by_key(|it| it.strategy != claim.strategy);
        let (class, message) = match successor.map(|it| it.strategy) {
            Some(same) if same == claim.strategy => (Class::MappingChanged, format!("its {strategy} rule has changed")),
            // Into a rule set, or out of one. Converted objects show whether it still does the same.
            _ if spoke.rule_claims_added.iter().any(|added| has_moved(claim, added)) => return None,
            Some(other) => (Class::StrategyChanged, format!("its rule was {strategy}, and is {}", other.as_str())),
            None => (Class::RuleRemoved, format!("its {strategy} rule is gone")),
        };
        Some((class, own.iter().rev().flatten().next().cloned(), message))
    };
    spoke.rule_claims_removed.iter().filter_map(judge).collect()
}

/// The fields that one version has begun, or ceased, to show of the other.
fn coverage(name: &str, states: [&State<'_>; 2], operands: [&Operand; 2]) -> Vec<Change> {
    let [Some((old_spoke, before)), Some((spoke, after))] = operands.map(|it| it.spoke(name)) else {
        return Vec::new();
    };
    let hub = operands[1].rules.counterpart(spoke);
    let mut changes = Vec::new();
    for (side, of, at) in [(Side::Hub, hub, name), (Side::Spoke, name, hub)] {
        let unshown = |report: &SpokeReport| -> BTreeSet<Path> {
            let uncovered = if side == Side::Hub { &report.uncovered_hub } else { &report.uncovered_spoke };
            uncovered.iter().chain(report.hidden.on(side)).filter_map(|it| Path::parse(it).ok()).collect()
        };
        let has = |state: &State<'_>, path: &Path| {
            state.versions.get(of).is_ok_and(|it| leaves::at(&it.schema, path).is_some())
        };
        let only_in = |one: &SpokeReport, other: &SpokeReport| {
            let (mut paths, other) = (unshown(one), unshown(other));
            let all = paths.clone();
            paths.retain(|path| {
                !other.iter().any(|it| path.starts_with(it)) && !all.iter().any(|it| it != path && path.starts_with(it))
            });
            paths.into_iter().filter(|_| operands[0].rules.counterpart(old_spoke) == hub)
        };
        // A new field that is preserved has lost nothing.
        let is_preserved = operands[1].rules.preservation != Preservation::None;
        let lost = only_in(after, before).filter(|path| has(states[0], path) || !is_preserved);
        let gained = only_in(before, after).filter(|path| has(states[1], path));
        let found = lost.map(|path| (Class::CoverageLost, path, format!("{at} has no place for it")));
        for (class, path, message) in
            found.chain(gained.map(|path| (Class::CoverageGained, path, format!("{at} now shows it"))))
        {
            changes.push(Change::new(states[1].file, class, of, states[1].location_of(name), message).at(Some(path)));
        }
    }
    changes
}
