//! A rule that inference proposes.

use conversion_engine::language::{Block, Include};
use conversion_engine::{Path, Rule, Side, Strategy};
use serde::{Serialize, Serializer};

use super::Both;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    /// The rule without its nested rules, and with `.` for each path. Sharing compares rules that differ in those.
    pub(super) template: Rule,
    pub(super) paths: Both<Path>,
    pub(super) rules: Vec<Proposal>,
    /// What the rule rests on, unless the schemas leave no doubt.
    pub(super) guess: Option<String>,
}

impl Proposal {
    pub(super) fn strategy(&self) -> Strategy {
        self.template.strategy
    }

    pub(super) fn as_include(&self) -> Option<&Include> {
        if let Some(Block::Include(include)) = self.template.block() { Some(include) } else { None }
    }

    /// The rule that it proposes.
    pub fn rule(&self) -> Rule {
        let [hub, spoke] = &self.paths;
        let placed = self.template.with_paths(|side, _| Some(if side == Side::Hub { hub } else { spoke }.to_string()));
        // An Include has its places already.
        let rule = placed.unwrap_or_else(|| self.template.clone());
        rule.with_nested(self.rules.iter().map(Self::rule).collect()).unwrap_or(rule)
    }
}

impl Serialize for Proposal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.rule().short_form().serialize(serializer)
    }
}

/// How many rules these are, with those nested in them.
pub(super) fn count(rules: &[Proposal]) -> usize {
    rules.iter().map(|rule| 1 + count(&rule.rules)).sum()
}
