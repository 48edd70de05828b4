//! What a rule names and holds, and rules made from it: with other paths, or with hub and spoke exchanged.

use super::{Block, FieldRename, NestedRules, Rule, When};
use crate::side::Side;

impl Rule {
    /// The paths that the rule's own parameters name on one side, as they are written. Those in a condition, an
    /// expression, a JSON patch or a nested rule are not among them; [`analyze`](crate::analyze) resolves those.
    pub fn paths(&self, side: Side) -> Vec<String> {
        let mut paths = Vec::new();
        self.clone().edit_paths(&mut |own, path| paths.extend((own == side).then(|| path.clone())));
        paths
    }

    /// The rule with each of its [`paths`](Self::paths) replaced by what `place` gives. `None` if `place` gives none, or
    /// moves a field that the rule also names in another way, as a CEL rule does.
    pub fn with_paths(&self, mut place: impl FnMut(Side, &str) -> Option<String>) -> Option<Self> {
        let (mut rule, mut is_placed) = (self.clone(), true);
        rule.edit_paths(&mut |side, path| match place(side, path) {
            Some(new) if new == *path || self.can_move(side) => *path = new,
            _ => is_placed = false,
        });
        is_placed.then_some(rule)
    }

    /// The rules directly inside this one, without any that cannot be read.
    pub fn nested(&self) -> Vec<Self> {
        self.clone().into_nested().iter().flat_map(|(_, list)| list.readable()).collect()
    }

    /// The rule with `rules` inside it in place of those that it has. `None` unless it holds exactly one list of rules.
    pub fn with_nested(&self, rules: Vec<Self>) -> Option<Self> {
        let mut rule = self.clone();
        let [(_, list)] = <[_; 1]>::try_from(rule.nested_mut()).ok()?;
        *list = rules.into();
        Some(rule)
    }

    pub(crate) fn into_nested(mut self) -> Vec<(String, NestedRules)> {
        self.nested_mut().into_iter().map(|(pointer, list)| (pointer, std::mem::take(list))).collect()
    }

    pub(super) fn language_version(&self) -> i32 {
        self.nested().iter().map(Self::language_version).fold(self.own_language_version(), i32::max)
    }

    /// A FieldRename for each entry of a Renames, or else the rule itself.
    pub fn split_up(&self) -> Vec<Self> {
        let Some(Block::Renames(renames)) = self.block() else { return vec![self.clone()] };
        let single = |(hub, spoke): (&String, &String)| {
            Self::from(FieldRename::builder().hub_path(hub).spoke_path(spoke).build()).with_options_of(self)
        };
        renames.0.iter().map(single).collect()
    }

    fn with_options_of(mut self, other: &Self) -> Self {
        (self.when, self.reason) = (other.when.clone(), other.reason.clone());
        (self.acknowledge_lossy, self.preserve) = (other.acknowledge_lossy, other.preserve);
        self
    }

    /// The names of the rule sets that this rule, or one nested in it, includes.
    pub fn included_sets(&self) -> Vec<String> {
        match self.block() {
            Some(Block::Include(include)) => vec![include.rule_set.clone()],
            _ => self.nested().iter().flat_map(Self::included_sets).collect(),
        }
    }

    /// The rule that converts the same way once the spoke has become the hub. `rename_set` names the mirrored
    /// copy of each rule set that is included. `None` if the rule, or one nested in it, is malformed or does
    /// what no rule can do the other way round.
    pub fn mirrored(&self, rename_set: &dyn Fn(&str) -> String) -> Option<Self> {
        let mut rule =
            self.mirrored_block().filter(|_| self.strategies_with_a_block().count() == 1)?.with_options_of(self);
        rule.when = rule.when.map(When::mirrored);
        if let Some(name) = rule.included_set_mut() {
            *name = rename_set(name);
        }
        for (_, list) in rule.nested_mut() {
            *list = list.rules()?.iter().map(|inner| inner.mirrored(rename_set)).collect::<Option<Vec<_>>>()?.into();
        }
        Some(rule)
    }
}
