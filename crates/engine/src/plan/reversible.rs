//! Lists whose items only have fields renamed, so that the way back is known to give each item as it was.
//!
//! Preservation finds what is lost by converting an object back. Of such a list it needs to convert only one item. The
//! rules prove which keys are safe, and each object is checked for the others.

use std::collections::{BTreeMap, BTreeSet};

use super::Direction;
use super::carry::{Carry, WhenEmpty};
use super::condition::Test;
use super::scope::Scope;
use super::step::{Action, Move, Step};
use crate::budget::{Allowance, VALUE_BYTES};
use crate::document::{Keyed, Node};
use crate::path::{EACH, Path};

#[derive(Debug)]
pub(crate) struct ReversibleList {
    pub from: Path,
    pub to: Path,
    /// The keys of an item that a rule or a schema has something to say about, and whether each is only renamed.
    is_renamed: Keyed<bool>,
    /// What the way back spends on each item.
    work: usize,
}

impl ReversibleList {
    /// Those among the rules for the whole object.
    pub fn all(there: &Direction, back: &Direction) -> Vec<Self> {
        let returning = moves_by_source(&back.scopes[0]);
        let list = |step: &Step| {
            let action = step.plain_move()?;
            let way_back = returning.get(&action.to).filter(|way_back| way_back.to == action.from)?;
            let scopes = [&there.scopes[item_scope(action)?], &back.scopes[item_scope(way_back)?]];
            let paths = [&action.from, &action.to];
            let is_alone = is_alone(there, action, paths) && is_alone(back, way_back, paths);
            let is_renamed = keys(scopes).filter(|_| is_alone && !paths.iter().any(|path| path.is_in_envelope()))?;
            Some(Self { from: action.from.clone(), to: action.to.clone(), is_renamed, work: scopes[1].work() })
        };
        there.scopes[0].steps.iter().filter_map(list).collect()
    }

    /// Whether the object has several items here, and all will come back as they are.
    pub fn holds_in(&self, object: &mut Node<'_>) -> bool {
        let blocks = |parent: &mut Node<'_>| parent.as_object().is_none();
        let is_safe = |(key, value): &(_, Node<'_>)| {
            self.is_renamed.get(AsRef::<str>::as_ref(key)).is_none_or(|is_renamed| *is_renamed && !value.is_null())
        };
        !(1..self.to.len()).any(|length| object.find(&self.to[..length]).is_some_and(blocks))
            && matches!(object.find(&self.from), Some(Node::List(list)) if list.items.len() > 1
                && list.items.iter().all(|item| matches!(item, Node::Object(item) if item.fields.iter().all(is_safe))))
    }

    /// What converting these items of the source back would take of the budget.
    pub fn cost_of_way_back(&self, items: &[Node<'_>]) -> Allowance {
        let fields = items.iter().flat_map(|item| if let Node::Object(item) = item { &item.fields[..] } else { &[] });
        let renamed = fields.filter(|(key, _)| self.is_renamed.get(key).is_some());
        Allowance { work: self.work * items.len(), bytes: renamed.map(|(key, _)| VALUE_BYTES + key.len()).sum() }
    }
}

fn moves_by_source(scope: &Scope) -> BTreeMap<&Path, &Move> {
    scope.steps.iter().filter_map(Step::plain_move).map(|action| (&action.from, action)).collect()
}

fn item_scope(action: &Move) -> Option<usize> {
    let Carry::Items(each) = &action.carry else { return None };
    if let Carry::Scope(id) = **each { Some(id) } else { None }
}

fn paths_of(step: &Step) -> impl Iterator<Item = &Path> {
    let own = match &step.action {
        Action::Omit { path, .. } | Action::RefuseToStore { path } => Some(path),
        _ => None,
    };
    step.action.reads().iter().chain(step.action.writes()).chain(own)
}

/// Whether nothing in the direction but `own` can see or change what is at these paths, or keep it from being written.
fn is_alone(direction: &Direction, own: &Move, paths: [&Path; 2]) -> bool {
    let Scope { choices, steps, rest, .. } = &direction.scopes[0];
    let others = steps.iter().filter(|step| !step.plain_move().is_some_and(|action| std::ptr::eq(action, own)));
    let tested = choices.iter().flat_map(|choice| &choice.cases).flat_map(Test::reads);
    let overlaps = |other: &Path| {
        paths.iter().any(|path| path.iter().zip(other.iter()).all(|(key, other)| key == other || other == EACH))
    };
    !rest.may_fail()
        && !steps.iter().any(|step| matches!(step.action, Action::Edit { .. }))
        && !others.flat_map(paths_of).chain(tested).chain(direction.resources.paths()).any(overlaps)
}

/// `None` unless both scopes leave an item alone that has none of the keys.
fn keys([there, back]: [&Scope; 2]) -> Option<Keyed<bool>> {
    let mut named = BTreeSet::new();
    let mut uses = BTreeMap::<&String, usize>::new();
    for scope in [there, back] {
        match &scope.rest {
            Carry::Fields(fields) if fields.others.is_copy() && fields.when_empty == WhenEmpty::Keep => {
                named.extend(fields.named.iter().map(|(key, _)| key));
            }
            Carry::Copy => {}
            _ => return None,
        }
        for step in &scope.steps {
            let Action::Move(Move { from, to, .. }) = &step.action else { return None };
            for key in [from.first()?, to.first()?] {
                *uses.entry(key).or_default() += 1;
            }
        }
        scope.choices.is_empty().then_some(())?;
    }
    let is_rename = |scope: &Scope, action: &Move| {
        let is_moved =
            |key: &str| matches!(&scope.rest, Carry::Fields(rest) if matches!(rest.named.get(key), Some(Carry::Moved)));
        // Once in each direction, so no other step has a part in it.
        matches!(&action.from[..], [key] if is_moved(key) && uses[key] == 2) && action.carry.is_copy()
    };
    let (leaving, returning) = (moves_by_source(there), moves_by_source(back));
    let is_renamed = |key: &String| {
        leaving.get(&Path::from_iter([key])).is_some_and(|action| {
            let way_back = returning.get(&action.to).filter(|way_back| way_back.to == action.from);
            is_rename(there, action) && way_back.is_some_and(|way_back| is_rename(back, way_back))
        })
    };
    named.extend(uses.keys().copied());
    Some(named.into_iter().map(|key| (key.clone(), is_renamed(key))).collect())
}
