//! Rule sets have a hub side too, so one that turned rules include must be turned with them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use conversion_engine::{Rule, RuleSet, Rules, Spoke};

pub(super) struct MirroredSets<'r> {
    originals: &'r [RuleSet],
    /// The name of each mirrored set. It is the original's own, unless that is still needed.
    names: BTreeMap<String, String>,
}

impl<'r> MirroredSets<'r> {
    pub fn new(rules: &'r Rules, turned: &[&Spoke], kept: &[&Spoke]) -> Self {
        let originals = &rules.rule_sets[..];
        let mirrored = reachable(originals, turned.iter().flat_map(|spoke| &spoke.rules));
        let other_sets = originals.iter().filter(|set| !mirrored.contains(&set.name)).flat_map(|set| &set.rules);
        let still_needed = reachable(originals, kept.iter().flat_map(|spoke| &spoke.rules).chain(other_sets));

        let mut in_use: BTreeSet<String> = originals.iter().map(|set| set.name.clone()).collect();
        let mut names = BTreeMap::new();
        for original in mirrored {
            let mut name = original.clone();
            while still_needed.contains(&original) && !in_use.insert(name.clone()) {
                name.push_str("-mirrored");
            }
            names.insert(original, name);
        }
        Self { originals, names }
    }

    pub fn mirror(&self, rules: &[Rule]) -> Result<Vec<Rule>> {
        super::mirror(rules, &|name| self.names.get(name).map_or(name, String::as_str).to_owned())
    }

    /// All the sets of the new config.
    pub fn rule_sets(&self) -> Result<Vec<RuleSet>> {
        let mut sets = Vec::new();
        for original in self.originals {
            let mirrored = self.names.get(&original.name);
            if mirrored != Some(&original.name) {
                sets.push(original.clone());
            }
            if let Some(name) = mirrored {
                sets.push(RuleSet { name: name.clone(), rules: self.mirror(&original.rules)? });
            }
        }
        Ok(sets)
    }
}

/// The names of the sets that these rules include, directly or not.
fn reachable<'r>(sets: &'r [RuleSet], rules: impl Iterator<Item = &'r Rule>) -> BTreeSet<String> {
    let (mut pending, mut found): (Vec<&Rule>, _) = (rules.collect(), BTreeSet::new());
    while let Some(rule) = pending.pop() {
        for name in rule.included_sets().into_iter().filter(|name| found.insert(name.clone())) {
            pending.extend(sets.iter().filter(|set| set.name == name).flat_map(|set| &set.rules));
        }
    }
    found
}
