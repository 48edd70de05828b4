//! Where each field of one version goes in the other, and by which rule. It is for people: no conversion reads it.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::Field;
use super::lowering::Lowering;
use crate::language::Strategy;
use crate::path::{EACH, Path};
use crate::plan::step::{Action, Move, Placement, Read};
use crate::side::{Pair, Side};

/// One thing that becomes of a field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Destination {
    /// The fields of the other version that it goes into. None if it is hidden there.
    pub paths: Vec<Path>,
    /// The index of the top-level rule, and the strategy of the innermost one. `None` where no rule speaks.
    pub rule: Option<(usize, Strategy)>,
    /// It holds only for objects that meet a condition.
    pub is_conditional: bool,
}

/// How much of a field's way a link tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// The field goes here too, where this is empty.
    Also,
    /// The value as a whole.
    Value,
    /// The fields inside keep their names.
    Inside,
}

#[derive(Clone, Debug, PartialEq)]
struct Link {
    to: Destination,
    reach: Reach,
    /// How deep its rule is nested.
    depth: usize,
}

/// Paths are from the object's root, and keyed by their side.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FieldMap {
    links: Pair<BTreeMap<Path, Vec<Link>>>,
    pub unplaced: Pair<BTreeSet<Path>>,
}

impl FieldMap {
    pub fn destinations(&self, side: Side, path: &Path) -> Vec<Destination> {
        let outer = (1..=path.len()).rev().map(|length| Path::from_iter(&path[..length]));
        let is_unplaced = outer.clone().any(|outer| self.unplaced[side].contains(&outer));
        let along = outer.filter_map(|outer| self.links[side].get_key_value(&outer));
        let follow = |start: &Path, Link { to, reach, .. }: &Link| match reach {
            Reach::Inside => {
                Destination { paths: to.paths.iter().map(|it| it.join(&path[start.len()..])).collect(), ..to.clone() }
            }
            Reach::Value | Reach::Also => to.clone(),
        };
        let mut found = BTreeSet::new();
        for (start, links) in along {
            found.extend(links.iter().filter(|link| link.reach == Reach::Also).map(|link| follow(start, link)));
            let decides = |link: &&Link| link.reach != Reach::Also && (!is_unplaced || link.to.paths.is_empty());
            // Of the links of one rule and those around it, the innermost knows most.
            let rank = |link: &Link| (link.depth, link.reach);
            let is_innermost = |link: &&Link| {
                let is_within = |other: &&Link| other.to.rule.map(|it| it.0) == link.to.rule.map(|it| it.0);
                let is_case = |other: &&Link| {
                    link.to.is_conditional && other.to.paths != link.to.paths && other.depth == link.depth
                };
                !links.iter().filter(is_within).filter(|other| !is_case(other)).any(|other| rank(other) > rank(link))
            };
            let chosen: Vec<_> =
                links.iter().filter(decides).filter(is_innermost).map(|link| follow(start, link)).collect();
            if !chosen.is_empty() {
                return chosen.into_iter().chain(found).collect::<BTreeSet<_>>().into_iter().collect();
            }
        }
        let paths = if is_unplaced { Vec::new() } else { vec![path.clone()] };
        [Destination { paths, rule: None, is_conditional: false }].into_iter().chain(found).collect()
    }

    pub fn mentions(&self, side: Side, path: &Path) -> bool {
        let next =
            [self.links[side].range(path..).next().map(|(next, _)| next), self.unplaced[side].range(path..).next()];
        next.into_iter().flatten().any(|next| next.starts_with(path))
    }
}

impl Lowering<'_> {
    fn link(&mut self, from: Side, source: Path, paths: Vec<Path>, reach: Reach) {
        let rule = self.rule.strategy.map(|strategy| (self.rule.source.index, strategy));
        let to = Destination { paths, rule, is_conditional: !self.draft.premises.is_empty() };
        self.facts.field_map.links[from].entry(source).or_default().push(Link { to, reach, depth: self.rule.depth });
    }

    pub(super) fn note_step(&mut self, from: Side, action: &Action) {
        let reach = match action {
            Action::Move(Move { placement: Placement::Fill { .. }, from: read, .. }) => {
                self.facts.visibility[from].read.insert(self.draft.prefix[from].join(read));
                Reach::Also
            }
            Action::Move(Move { read: Read::Item(_), .. }) => Reach::Also,
            Action::Move(_) | Action::Compute { .. } => Reach::Value,
            _ => return,
        };
        let written: Vec<Path> =
            action.writes().iter().map(|path| self.draft.prefix[from.other()].join(path)).collect();
        for read in action.reads() {
            // A field that an expression only looks at goes its own way too.
            let is_claimed = self.rule.fields.contains_key(&(from, self.draft.prefix[from].join(read)));
            let reach = if is_claimed { reach } else { Reach::Also };
            self.link(from, self.draft.prefix[from].join(read), written.clone(), reach);
        }
    }

    /// Notes two values whose fields have the same names, but for what nested rules say.
    pub(super) fn note_same_inside(&mut self, values: &Pair<Field>) {
        for from in Side::BOTH {
            // ListItem takes one item, and leaves the others where they are.
            if self.rule.strategy != Some(Strategy::ListItem) || !values[from].path.iter().any(|key| key == EACH) {
                self.link(from, values[from].full.clone(), vec![values[from.other()].full.clone()], Reach::Inside);
            }
        }
    }

    /// Notes two fields that become one another by a step that edits the result.
    pub fn note_pair(&mut self, paths: &Pair<Path>) {
        for from in Side::BOTH {
            self.link(from, paths[from].clone(), vec![paths[from.other()].clone()], Reach::Value);
            self.facts.written[from].insert(paths[from].clone());
        }
    }
}
