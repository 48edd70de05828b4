//! What the fate of each field of one version relies on, in one direction of one spoke.

use std::collections::BTreeMap;

use super::Checksum;
use crate::path::EACH;

/// A trie of the source's paths. A field that is only copied or moved has nothing set.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent fact about the field")]
pub(crate) struct Reliance {
    pub inside: BTreeMap<String, Reliance>,
    /// The rules that do more than move this field.
    pub rules: Checksum,
    pub rules_inside: Checksum,
    /// A rule names it.
    pub is_claimed: bool,
    /// That rule does not just drop it.
    pub is_moved: bool,
    /// A rule drops it, and makes up a value for it on the way back.
    pub is_made_up: bool,
    /// A rule gives it a value where it has none, in one direction.
    pub is_filled: bool,
    /// The destination has no place for any of it.
    pub is_hidden: bool,
    /// It is a container that the destination lacks, though rules may move fields out of it.
    pub is_left_behind: bool,
    /// A part of an object may convert to other paths here than the whole would.
    pub needs_whole: bool,
    /// It is a reference, and what is kept of it is about the object that it names.
    pub is_reference: bool,
}

impl Reliance {
    pub fn at(&mut self, path: &[String]) -> &mut Self {
        path.iter().fold(self, |node, key| node.inside.entry(key.clone()).or_default())
    }

    pub fn add_rule(&mut self, path: &[String], rule: Checksum) {
        let node = path.iter().fold(self, |node, key| {
            node.rules_inside.include(rule);
            node.inside.entry(key.clone()).or_default()
        });
        node.rules.include(rule);
    }

    pub fn find(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.inside.get(key))
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        self.inside.get(key).or_else(|| self.inside.get(EACH))
    }

    /// Whether this field, or one inside it, has no place in the destination.
    pub fn hides(&self) -> bool {
        self.is_hidden || self.inside.values().any(Self::hides)
    }
}
