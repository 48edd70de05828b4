//! The ways of spelling one rule: to compare it, to hash it, and to show it to a person.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::{Block, Rule, RuleSet, Rules};
use crate::document::RawJson;
use crate::json;

impl Rule {
    /// What the rule says, without what makes no difference: its `reason`, how its numbers and defaults are spelled, and
    /// the order of nested rules that do not depend on one another. Two rules that are equal in this form convert alike.
    /// `sets` are those that it may include.
    #[must_use]
    pub fn canonical(&self, sets: &[RuleSet]) -> Self {
        let mut rule = self.clone();
        rule.reason = None;
        for (_, list) in rule.nested_mut() {
            if let Some(rules) = list.rules() {
                *list = Self::canonical_list(&rules, sets).into();
            }
        }
        let mut spelled = json::to_value(&rule);
        json::normalize_numbers(&mut spelled);
        Self::deserialize(spelled).unwrap_or(rule)
    }

    /// The [`canonical`](Self::canonical) form of each rule, in an order that two equivalent lists share.
    pub fn canonical_list(rules: &[Self], sets: &[RuleSet]) -> Vec<Self> {
        let canonical = rules.iter().flat_map(Self::split_up).map(|rule| rule.canonical(sets));
        let (ordered, mut free): (Vec<_>, Vec<_>) = canonical.partition(|rule| rule.depends_on_order(sets));
        free.sort_by_cached_key(|rule| json::to_value(rule).to_string());
        free.extend(ordered);
        free
    }

    /// Whether it acts on what earlier rules wrote, or puts such a rule into the list that it stands in.
    fn depends_on_order(&self, sets: &[RuleSet]) -> bool {
        let (mut pending, mut included) = (vec![self.clone()], HashSet::new());
        while let Some(rule) = pending.pop() {
            match rule.block() {
                Some(Block::Fill(_) | Block::Omit(_) | Block::ListItem(_)) => return true,
                Some(Block::Switch(_)) => pending.extend(rule.nested()),
                Some(Block::Include(include)) if include.at.is_empty() || include.at.iter().any(|path| path == ".") => {
                    let set = sets.iter().find(|set| set.name == include.rule_set && included.insert(&set.name));
                    pending.extend(set.into_iter().flat_map(|set| set.rules.clone()));
                }
                _ => {}
            }
        }
        false
    }

    /// The rule as a person would write it: without the parameters that have their default, at any depth.
    pub fn short_form(&self) -> Value {
        let (mut rule, key) = (self.clone(), self.strategy.block_key());
        for (_, list) in rule.nested_mut() {
            list.shorten();
        }
        let mut short = json::to_value(&rule);
        for parameter in self.parameter_names() {
            let mut shorter = short.clone();
            shorter[key].as_object_mut().and_then(|block| block.remove(&parameter));
            if Self::deserialize(&shorter).is_ok_and(|same| same == rule) {
                short = shorter;
            }
        }
        short
    }

    /// The block of the [`short_form`](Self::short_form), in the order in which it reads best.
    pub fn short_parameters(&self) -> Vec<(String, Value)> {
        let block = self.short_form()[self.strategy.block_key()].take();
        self.parameter_names()
            .into_iter()
            .filter_map(|name| block.get(&name).map(|it| (name.clone(), it.clone())))
            .collect()
    }

    /// In the order of the block's fields.
    fn parameter_names(&self) -> Vec<String> {
        let block = RawJson::of(&self.block()).into_node().into_object().unwrap_or_default();
        block.fields.into_iter().map(|(name, _)| name.into_owned()).collect()
    }
}

impl Rules {
    /// Whether the two differ at most in what they say to a reader or a check: `unmappedFieldReason`, the `reason` of
    /// any rule, `hidden` and `accept`.
    pub fn differ_only_in_remarks(&self, other: &Self) -> bool {
        self == other || self.without_remarks() == other.without_remarks()
    }

    fn without_remarks(&self) -> Self {
        let mut rules = Self { unmapped_field_reason: None, ..self.without_declarations() };
        let lists = rules.spokes.iter_mut().map(|spoke| &mut spoke.rules);
        for rule in lists.chain(rules.rule_sets.iter_mut().map(|set| &mut set.rules)).flatten() {
            rule.reason = None;
            rule.nested_mut().into_iter().for_each(|(_, list)| list.remove_reasons());
        }
        rules
    }

    /// The rules with every literal spelled as [`json::Standard`] does, since stamps hold hashes of their text, and
    /// the keys of a literal object are written in its order.
    pub(crate) fn in_standard_spelling(&self) -> Self {
        Self::deserialize(json::to_value(self)).unwrap_or_else(|_| self.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn are_alike(a: &Rules, b: &Rules) -> bool {
        a.differ_only_in_remarks(b)
    }

    fn rules(remark: Option<&str>, literal: &str) -> Rules {
        let rule = |strategy: &str, key: &str, parameters: Value| {
            let mut rule = json!({"strategy": strategy, key: parameters});
            if let Some(remark) = remark {
                rule["reason"] = json!(remark);
            }
            rule
        };
        let value = json!({"reason": literal, "rules": [{"reason": literal}]});
        let constant = rule("Constant", "constant", json!({"path": "a", "existsOn": "Hub", "value": value}));
        let switch = rule("Switch", "switch", json!({"cases": [{"rules": [constant]}]}));
        let each = rule("ForEach", "forEach", json!({"hubItemsPath": "b", "spokeItemsPath": "b", "rules": [switch]}));
        let rules = json!({
            "hubVersion": "v2",
            "unmappedFieldReason": remark,
            "spokes": [{"version": "v1", "rules": [each]}],
            "ruleSets": [{"name": "shared", "rules": [switch]}],
        });
        serde_json::from_value(rules).unwrap()
    }

    #[test]
    fn remarks_count_at_no_depth_and_a_literals_reason_does() {
        assert!(are_alike(&rules(None, "a"), &rules(Some("why"), "a")));
        assert!(are_alike(&rules(Some("why not"), "a"), &rules(Some("why"), "a")));
        assert!(!are_alike(&rules(None, "a"), &rules(None, "b")));
        assert!(!are_alike(&rules(None, "a"), &Rules { strict: true, ..rules(None, "a") }));
    }
}
