//! One thing that the reference does, before it is placed among the other rules.

use conversion_engine::language::FieldRename;
use conversion_engine::{Path, Rule};

use super::conditions::Condition;
use crate::inference::Both;

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub role: Role,
    /// They decide which list or object its rule goes inside.
    pub paths: Both<Path>,
    /// What it reads and writes.
    pub fields: Both<Vec<Path>>,
    /// Its rule, with paths from the object's root, and then those to try if that is contradicted.
    pub rules: Vec<Rule>,
    /// Its rule refuses a fraction, and the next ones round it.
    pub may_round: bool,
    /// What a value is divided by, if it is.
    pub divisor: Option<f64>,
    pub condition: Option<Condition>,
    /// In how many conversions it was seen.
    pub seen: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The value is unchanged. It may stay where it is.
    Move,
    Change,
    /// It joins two objects, and other rules go inside it.
    Reference,
    /// It takes one item out of a list, and leaves the list to other rules.
    Item,
    /// A Fill or an Omit, which claim no field.
    Literal,
}

impl Link {
    /// Until it is [`turned`](Self::turned), the side that the reference was given counts as the hub.
    pub fn new(role: Role, paths: Both<&Path>, rules: impl IntoIterator<Item = impl Into<Rule>>) -> Self {
        Self {
            role,
            paths: paths.map(Path::clone),
            fields: paths.map(|path| vec![path.clone()]),
            rules: rules.into_iter().map(Into::into).collect(),
            may_round: false,
            divisor: None,
            condition: None,
            seen: 0,
        }
    }

    pub fn rename([hub, spoke]: Both<&Path>) -> Rule {
        FieldRename::builder().hub_path(hub.to_string()).spoke_path(spoke.to_string()).build().into()
    }

    /// With the real hub first, given that it was made from this side.
    pub fn turned(mut self, from: usize) -> Self {
        if from == 1 {
            self.paths.reverse();
            self.fields.reverse();
            self.rules = self.rules.iter().filter_map(|rule| rule.mirrored(&str::to_owned)).collect();
        }
        self
    }

    /// Whether it needs no rule.
    pub fn stays(&self) -> bool {
        self.role == Role::Move && self.paths[0] == self.paths[1] && self.condition.is_none()
    }

    pub fn is_pair(&self) -> bool {
        self.role != Role::Literal
    }

    pub fn pairs(&self) -> Vec<Both<Path>> {
        let with_each =
            |hub: &Path| self.fields[1].iter().map(|spoke| [hub.clone(), spoke.clone()]).collect::<Vec<_>>();
        self.fields[0].iter().flat_map(with_each).collect()
    }

    pub fn touches(&self, side: usize, path: &Path) -> bool {
        self.fields[side].iter().any(|field| field.overlaps(path))
    }

    /// Gives up its rule for the next, if there is one.
    pub fn retreat(&mut self) {
        self.rules.drain(..self.rules.len().min(1));
        self.may_round = false;
        if self.role == Role::Move {
            self.role = Role::Change;
        }
    }
}
