//! What the fate of each field of one version relies on, in one direction of one spoke.

use std::collections::BTreeMap;

use super::Checksum;
use super::entry::Segment;
use crate::path::EACH;

/// A trie of the source's paths. A field that is only copied or moved has nothing set.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent fact about the field")]
pub(crate) struct Reliance {
    pub inside: BTreeMap<String, Reliance>,
    /// The rules that do more than move this field.
    rules: Checksum,
    rules_inside: Checksum,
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

/// What one kept value relies on.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent fact about the value")]
pub(super) struct Basis {
    /// Stays the same through any change that does not concern the value.
    pub sum: u64,
    pub has_rules: bool,
    pub is_hidden: bool,
    pub is_made_up: bool,
    pub is_filled: bool,
}

/// What a stamp has besides the [`Basis`] of a field whose value a rule makes up.
pub(super) fn made_up_sum(path: &[Segment]) -> u64 {
    path.iter().filter_map(Segment::key).fold(Checksum::default(), Checksum::then).then_number(2).short()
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

    /// Whether a rule may put this field, or one around it, at another path.
    pub fn moves(&self, path: &[Segment]) -> bool {
        self.along(path).any(|node| node.is_moved)
    }

    pub(super) fn has_reference_at(&self, path: &[Segment]) -> bool {
        self.along(path).nth(path.len()).is_some_and(|node| node.is_reference)
    }

    pub(super) fn basis(&self, path: &[Segment]) -> Basis {
        let (mut rules, mut is_hidden, mut is_made_up) = (Checksum::default(), false, false);
        for (depth, node) in self.along(path).enumerate() {
            rules.include(node.rules);
            if depth == path.len() {
                rules.include(node.rules_inside);
            }
            is_hidden |= node.is_hidden;
            is_made_up |= node.is_made_up;
        }
        let is_filled = self.along(path).any(|node| node.is_filled);
        let sum = path.iter().filter_map(Segment::key).fold(rules, Checksum::then).then_number(is_hidden.into());
        Basis { sum: sum.short(), has_rules: !rules.is_empty(), is_hidden, is_made_up, is_filled }
    }

    /// From this node down, as far as the trie follows the path.
    fn along<'r>(&'r self, path: &'r [Segment]) -> impl Iterator<Item = &'r Self> {
        let mut path = path.iter();
        std::iter::successors(Some(self), move |node| node.field(path.next()?.key().unwrap_or(EACH)))
    }
}
