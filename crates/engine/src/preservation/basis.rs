//! What one kept value relies on: the rules on the way to its field, and whether the destination has a place for it.

use super::entry::Segment;
use crate::path::EACH;
use crate::plan::{Checksum, Plan, Reliance, Version};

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
    /// Whether a rule may put this field, or one around it, at another path.
    pub(super) fn moves(&self, path: &[Segment]) -> bool {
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

impl Version {
    /// Whether a path is, or lies in, a field that only passes through this version.
    pub(super) fn passes(&self, path: &[Segment]) -> bool {
        self.passing.iter().any(|field| {
            field.path.len() <= path.len()
                && field.path.iter().zip(path).all(|(key, segment)| key == EACH || segment.key() == Some(key))
        })
    }
}

impl Plan {
    /// Whether any rule may put this field, or one around it, at another path.
    pub(super) fn moves(&self, path: &[Segment]) -> bool {
        self.all_hops().any(|hop| self.direction(hop).reliance.moves(path))
    }
}
