//! Which fields of one version the rules of one scope have taken charge of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::json::same_value;
use crate::path::Path;
use crate::plan::condition::Branch;

/// What a rule does with a field that it claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    /// Its value goes somewhere else.
    Moves,
    /// Its value goes nowhere.
    Drops,
    /// It takes one item from the list and appends it on the way back, which gets in no other rule's way.
    Appends,
    /// It takes a field out of each item of a list, whatever other rules do with that list.
    Extracts,
}

/// A fact about the objects to which a rule applies.
#[derive(Clone, Debug)]
pub(super) enum Premise {
    In(Branch),
    Equals(Path, Value),
}

impl Premise {
    fn excludes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::In(one), Self::In(other)) => one.choice == other.choice && one.case != other.case,
            (Self::Equals(path, one), Self::Equals(other_path, other)) => path == other_path && !same_value(one, other),
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub usage: Use,
    pub rule: Arc<str>,
    pub premises: Vec<Premise>,
}

impl Claim {
    fn can_meet(&self, other: &Self) -> bool {
        crate::budget::spend(1).ok();
        self.usage != Use::Appends
            && other.usage != Use::Appends
            && (self.usage == Use::Extracts) == (other.usage == Use::Extracts)
            && !self.premises.iter().any(|premise| other.premises.iter().any(|other| premise.excludes(other)))
    }
}

#[derive(Debug, Default)]
pub(super) struct Claims(BTreeMap<Path, Vec<Claim>>);

impl Claims {
    pub fn insert(&mut self, path: &Path, claim: Claim) {
        self.0.entry(path.clone()).or_default().push(claim);
    }

    /// An earlier claim on the same path that can apply to the same object.
    pub fn rival(&self, path: &Path, claim: &Claim) -> Option<&Claim> {
        self.0.get(path)?.iter().find(|earlier| earlier.can_meet(claim))
    }

    /// An earlier claim inside or around this path whose value moves, and that can apply to the same object.
    pub fn overlap(&self, path: &Path, claim: &Claim) -> Option<(&Path, &Claim)> {
        let around = (0..path.len()).filter_map(|length| self.0.get_key_value(&Path::from_iter(&path[..length])));
        around
            .chain(self.below(path))
            .flat_map(|(path, claims)| claims.iter().map(move |earlier| (path, earlier)))
            .find(|(_, earlier)| earlier.usage != Use::Drops && earlier.can_meet(claim))
    }

    pub fn usage(&self, path: &Path) -> Option<Use> {
        let moves = self.0.get(path)?.iter().any(|claim| claim.usage != Use::Drops);
        Some(if moves { Use::Moves } else { Use::Drops })
    }

    /// The keys directly under `path` that are claimed, or lead to a claim.
    pub fn keys_below(&self, path: &Path) -> BTreeSet<&str> {
        self.below(path).map(|(claimed, _)| claimed[path.len()].as_str()).collect()
    }

    fn below(&self, path: &Path) -> impl Iterator<Item = (&Path, &Vec<Claim>)> + use<'_> {
        use std::ops::Bound::{Excluded, Unbounded};
        let path = path.clone();
        self.0.range((Excluded(path.clone()), Unbounded)).take_while(move |(claimed, _)| claimed.starts_with(&path))
    }
}
