//! A rule that inference proposes.

use conversion_engine::{Path, Strategy};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Both;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub(super) strategy: Strategy,
    pub(super) paths: Both<Path>,
    /// Those other than its paths and nested rules.
    pub(super) parameters: Vec<(&'static str, Value)>,
    pub(super) rules: Vec<Proposal>,
    /// What the rule rests on, unless the schemas leave no doubt.
    pub(super) guess: Option<String>,
}

impl Proposal {
    /// The parameter block without its nested rules, in the order in which it reads best.
    pub(super) fn block(&self) -> Vec<(&'static str, Value)> {
        let [hub, spoke] = self.paths.each_ref().map(|path| Value::from(path.to_string()));
        let mut block = match self.strategy {
            Strategy::Include => Vec::new(),
            Strategy::ForEach => vec![("hubItemsPath", hub), ("spokeItemsPath", spoke)],
            Strategy::EnumRemap | Strategy::TypeCoerce if hub == spoke => vec![("path", hub)],
            _ => vec![("hubPath", hub), ("spokePath", spoke)],
        };
        block.extend(self.parameters.iter().cloned());
        block
    }
}

/// As the rule that it proposes.
impl Serialize for Proposal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut block: Map<_, _> = self.block().into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        if !self.rules.is_empty() {
            block.insert("rules".to_owned(), json!(self.rules));
        }
        json!({"strategy": self.strategy, self.strategy.block_key(): block}).serialize(serializer)
    }
}

/// How many rules these are, with those nested in them.
pub(super) fn count(rules: &[Proposal]) -> usize {
    rules.iter().map(|rule| 1 + count(&rule.rules)).sum()
}
