//! The checks that need no schema.

use std::collections::HashSet;

use super::accept;
use super::limits::{MAX_NESTING, MAX_SPOKES};
use super::strategies::block_of;
use crate::finding::{Code, Finding, Note, Place, renew_suggestions, suggest};
use crate::language::{NestedRules, Rule, Rules, Strategy, UnmappedFieldPolicy};

/// Finds what is wrong with a config whatever its target looks like.
pub fn check_structure(rules: &Rules) -> Vec<Finding> {
    let mut findings = all_findings(rules);
    accept::set_aside(rules, &mut findings);
    findings
}

/// [`check_structure`], with what the config accepts.
pub(super) fn all_findings(rules: &Rules) -> Vec<Finding> {
    renew_suggestions();
    let mut checker = Checker { rules, findings: Vec::new() };
    checker.config();
    checker.findings
}

struct Checker<'r> {
    rules: &'r Rules,
    findings: Vec<Finding>,
}

impl Checker<'_> {
    fn report(&mut self, place: &Place, note: Note) {
        self.findings.push(note.at(place, self.rules.strict));
    }

    fn invalid(&mut self, place: &Place, message: impl Into<String>, remedy: impl Into<String>) {
        self.report(place, Note::error(Code::InvalidConfig, message, remedy));
    }

    fn config(&mut self) {
        let (rules, root) = (self.rules, Place::default());
        let has_reason = rules.unmapped_field_reason.as_ref().is_some_and(|reason| !reason.trim().is_empty());
        if rules.unmapped_field_policy == UnmappedFieldPolicy::Warn && !has_reason {
            let place = root.below("unmappedFieldPolicy");
            self.invalid(&place, "the policy Warn drops fields", "say why in `unmappedFieldReason`");
        }
        if rules.spokes.is_empty() {
            self.invalid(&root.below("spokes"), "there is no spoke", "list every version other than the hub");
        }
        if rules.spokes.len() > MAX_SPOKES {
            let message = format!("there are more than {MAX_SPOKES} spokes");
            return self
                .report(&root.below("spokes"), Note::error(Code::LimitExceeded, message, "retire old versions"));
        }
        self.spokes();
        let mut names = HashSet::new();
        for (index, set) in rules.rule_sets.iter().enumerate() {
            let place = root.below(format_args!("ruleSets/{index}"));
            if !names.insert(&set.name) {
                self.invalid(&place.below("name"), format!("two rule sets are named `{}`", set.name), "rename one");
            }
            for (index, rule) in set.rules.iter().enumerate() {
                self.rule(rule.clone(), &place.below(format_args!("rules/{index}")), 0, true);
            }
        }
    }

    fn spokes(&mut self) {
        let rules = self.rules;
        let find = |version: &str| rules.spokes.iter().find(|spoke| spoke.version == version);
        let mut seen = HashSet::new();
        for (index, spoke) in rules.spokes.iter().enumerate() {
            let (version, place) = (&spoke.version, Place::of_spoke(index, &spoke.version));
            if *version == rules.hub_version {
                self.invalid(&place.below("version"), format!("{version} is the hub"), "remove it from the spokes");
            } else if !seen.insert(version) {
                self.invalid(
                    &place.below("version"),
                    format!("{version} is listed twice"),
                    "merge the two lists of rules",
                );
            }
            let against = rules.counterpart(spoke);
            let chain = std::iter::successors(Some(spoke), |link| find(link.against.as_ref()?));
            if against != rules.hub_version && find(against).is_none() {
                let others = rules.spokes.iter().map(|other| other.version.as_str()).filter(|other| other != version);
                let others = others.chain([rules.hub_version.as_str()]);
                self.invalid(&place.below("against"), format!("`{against}` is not a spoke"), suggest(against, others));
            } else if chain.take(MAX_SPOKES + 1).count() > MAX_SPOKES {
                let message = format!("following `against` from {version} never reaches the hub");
                self.invalid(&place.below("against"), message, "write one spoke of the cycle against the hub");
            }
            for (index, rule) in spoke.rules.iter().enumerate() {
                self.rule(rule.clone(), &place.of_rule(index), 0, true);
            }
        }
    }

    fn rule(&mut self, rule: Rule, place: &Place, depth: usize, parent_preserved: bool) {
        let (strategy, key) = (rule.strategy, rule.strategy.block_key());
        let blocks: Vec<&str> = rule.strategies_with_a_block().map(Strategy::block_key).collect();
        if blocks != [key] {
            let has = if blocks.is_empty() { "no parameter block".to_owned() } else { blocks.join(" and ") };
            let message = format!("the strategy is {strategy}, but the rule has {has}");
            self.report(place, Note::error(Code::MalformedRule, message, format!("give it the block `{key}` alone")));
        }
        if let Some(note) = rule.when.as_ref().and_then(crate::language::When::check) {
            self.report(&place.below("when"), note);
        }
        let preserved = parent_preserved && rule.preserve != Some(false);
        if strategy == Strategy::CEL && !rule.acknowledge_lossy && !(preserved && self.rules.preservation.is_on()) {
            let preserve = super::facts::how_to_preserve(self.rules.preservation.is_on());
            let remedy = format!("set `acknowledgeLossy: true` on the rule, or {preserve}");
            self.report(place, Note::error(Code::UnacknowledgedLoss, "CEL always counts as lossy", remedy));
        }
        let Some(parameters) = block_of(&rule) else { return };
        let block = place.below(key);
        for (parameter, note) in parameters.check(self.rules) {
            self.report(&block.below(parameter), note);
        }
        for (parameter, nested) in rule.into_nested() {
            self.nested(&nested, &block.below(parameter), depth + 1, preserved);
        }
    }

    fn nested(&mut self, nested: &NestedRules, place: &Place, depth: usize, preserved: bool) {
        if depth > MAX_NESTING {
            let message = format!("rules are nested more than {MAX_NESTING} deep");
            return self.report(place, Note::error(Code::LimitExceeded, message, "use longer paths and fewer levels"));
        }
        for (index, parsed) in nested.parse().enumerate() {
            let place = place.below(index);
            match parsed {
                Ok((rule, unknown)) => {
                    for pointer in unknown {
                        let key = pointer.rsplit('/').next().unwrap_or_default();
                        let message = format!("a {} rule has no key `{key}`", rule.strategy);
                        let note = Note::strict(Code::UnknownKey, message, "correct or remove it: it has no effect");
                        self.report(&place.below(pointer.trim_start_matches('/')), note);
                    }
                    self.rule(rule, &place, depth, preserved);
                }
                Err(error) => {
                    let message = format!("the nested rule cannot be read: {error}");
                    self.report(&place, Note::error(Code::MalformedRule, message, "write it like a top-level rule"));
                }
            }
        }
    }
}
