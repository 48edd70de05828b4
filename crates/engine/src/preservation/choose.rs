//! Decides which entries may be restored: as many as leave the view as the client wrote it.

use std::collections::{HashSet, VecDeque};

use super::address::is_omitted_when_empty;
use super::diff::{Diff, Grain};
use super::entry::{Entry, Segment, State};
use super::hop::{PreservingHop, Start, defaulted, restored};
use crate::budget;
use crate::document::{Node, Tag};
use crate::plan::DropCause;
use crate::schema::Schema;

const MAX_TRIALS: usize = 512;
const MIN_TRIALS: usize = 16;
const MAX_TRIED_BYTES: usize = 8 << 20;

/// How many sets of entries may be tried against one edited object of this size. Each try costs three conversions.
pub(super) fn trials_for(bytes: usize) -> usize {
    (MAX_TRIED_BYTES / bytes.max(1)).clamp(MIN_TRIALS, MAX_TRIALS)
}

/// The result of restoring some entries, and what its way back gives.
struct Trial<'a> {
    restored: Node<'a>,
    returned: Node<'a>,
}

pub(super) struct Restored<'a> {
    /// What the way back gives.
    pub returned: Node<'a>,
    /// That is just the view, so this conversion hides nothing.
    pub is_exact: bool,
}

pub(super) struct EntryChooser<'c, 'a, 't> {
    hop: &'c PreservingHop<'a, 't>,
    start: &'c mut Start<'a>,
    /// Entries that cannot show in the view. Every trial has them.
    unseen: &'c [&'c Entry],
}

impl<'c, 'a, 't> EntryChooser<'c, 'a, 't> {
    /// Leaves the result in `start`.
    pub fn restore(
        hop: &'c PreservingHop<'a, 't>,
        start: &'c mut Start<'a>,
        unseen: &'c [&'c Entry],
        entries: &[&'c Entry],
    ) -> Restored<'a> {
        let mut chooser = Self { hop, start, unseen };
        let mut best = chooser.try_with(entries);
        let is_exact = chooser.view_diff().between(Some(&mut chooser.start.view), Some(&mut best.returned)).is_none();
        if !is_exact {
            let applied: Vec<_> = entries.iter().copied().filter(|entry| entry.state.get() == State::Applied).collect();
            let none = chooser.try_with(&[]);
            if let Some(spoiled) = chooser.spoiled_items(&best, &none) {
                let (accepted, untried) = chooser.search(&applied, &spoiled, &none);
                for entry in &applied {
                    entry.state.set(State::Edited);
                }
                for entry in &untried {
                    entry.state.set(State::Dropped(DropCause::Limit));
                }
                best = chooser.try_with(&accepted);
            }
        }
        chooser.start.converted = best.restored;
        Restored { returned: best.returned, is_exact }
    }

    /// Splits the entries until those that clash are found, and returns the others and any left untried. One that is
    /// refused may be fine once another is in.
    fn search(
        &mut self,
        entries: &[&'c Entry],
        spoiled: &HashSet<Tag>,
        none: &Trial<'a>,
    ) -> (Vec<&'c Entry>, Vec<&'c Entry>) {
        let mut sorted = entries.to_vec();
        sorted.sort_by_cached_key(|entry| (entry.path.len(), field_of(entry).collect::<Vec<_>>()));
        let (mut accepted, mut refused, mut has_progressed) = (Vec::new(), Vec::new(), false);
        let mut pending = VecDeque::from(split(&sorted, spoiled));
        while let Some(left) = self.hop.trials.get().checked_sub(1).filter(|_| !budget::is_exhausted()) {
            if pending.is_empty() && std::mem::take(&mut has_progressed) {
                pending.extend(refused.drain(..));
            }
            let Some(group) = pending.pop_front() else { break };
            self.hop.trials.set(left);
            let trial = self.try_with(&[&accepted[..], &group].concat());
            match self.spoiled_items(&trial, none).map(|spoiled| split(&group, &spoiled)) {
                None => {
                    accepted.extend(group);
                    has_progressed = true;
                }
                Some(parts) if parts.is_empty() => refused.push(group),
                Some(parts) => pending.extend(parts),
            }
        }
        (accepted, pending.into_iter().flatten().collect())
    }

    fn try_with(&mut self, entries: &[&Entry]) -> Trial<'a> {
        let delta = self.hop.resolve(self.start, [self.unseen, entries].concat());
        let restored = restored(self.start.converted.clone(), delta);
        Trial { returned: self.hop.rehearse(self.hop.back, restored.clone()), restored }
    }

    fn view_diff(&self) -> Diff<'a> {
        Diff::of_round_trip(&self.hop.from.schema, &[], Grain::Leaves)
    }

    /// `None` if the trial is faithful to the view. Otherwise the items in which it is not, as far as they are known.
    fn spoiled_items(&self, trial: &Trial<'a>, none: &Trial<'a>) -> Option<HashSet<Tag>> {
        self.changes_the_view(trial, none).or_else(|| self.would_refuse_the_view(trial))
    }

    /// Rules alone may not bring the view back either. Only a difference that the entries cause counts.
    fn changes_the_view(&self, trial: &Trial<'a>, none: &Trial<'a>) -> Option<HashSet<Tag>> {
        let comparison = Comparison { wanted: &self.start.view, unaided: &none.returned, aided: &trial.returned };
        comparison.spoiled_items(&self.view_diff(), &self.hop.from.schema)
    }

    /// The view's own entries will face the same test when the result is read, and must pass it.
    fn would_refuse_the_view(&self, trial: &Trial<'a>) -> Option<HashSet<Tag>> {
        let PreservingHop { from, to, there, .. } = self.hop;
        let unaided = &self.hop.rehearse(there, defaulted(&trial.returned, &from.schema));
        let aided = self.start.defaulted.as_ref().unwrap_or(&self.start.converted);
        Comparison { wanted: &trial.restored, unaided, aided }.spoiled_items(&Diff::of_siblings(&to.schema), &to.schema)
    }
}

fn field_of(entry: &Entry) -> impl Iterator<Item = &str> {
    entry.path.iter().filter_map(Segment::key)
}

/// The parts in which to try again entries that have failed together. None if each of them is wrong.
///
/// An edit tends to clash with one field of many items, so the entries are sorted by field, and one trial settles
/// that field in every item.
fn split<'e>(group: &[&'e Entry], spoiled: &HashSet<Tag>) -> Vec<Vec<&'e Entry>> {
    let (suspects, others): (Vec<&Entry>, Vec<&Entry>) =
        group.iter().partition(|entry| entry.item_tag().is_some_and(|tag| spoiled.contains(&tag)));
    if !suspects.is_empty() && !others.is_empty() {
        return vec![others, suspects];
    }
    let items: HashSet<_> = suspects.iter().map(|entry| entry.item_tag()).collect();
    if group.len() == 1 || items.len() == group.len() {
        return Vec::new();
    }
    let fields: Vec<_> = group.chunk_by(|a, b| field_of(a).eq(field_of(b))).collect();
    if fields.len() > 1 {
        fields.chunks(fields.len().div_ceil(2)).map(<[_]>::concat).collect()
    } else {
        group.chunks(group.len().div_ceil(2).max(1)).map(<[_]>::to_vec).collect()
    }
}

/// An object, and its round trip without and with some entries restored at the far end.
struct Comparison<'n, 'a> {
    wanted: &'n Node<'a>,
    unaided: &'n Node<'a>,
    aided: &'n Node<'a>,
}

impl Comparison<'_, '_> {
    /// `Some` if `aided` differs from `wanted` at a place where it also differs from `unaided`.
    fn spoiled_items(&self, diff: &Diff<'_>, schema: &Schema) -> Option<HashSet<Tag>> {
        let [mut wanted, mut unaided, mut aided] = [self.wanted, self.unaided, self.aided].map(|node| {
            let mut node = defaulted(node, schema);
            omit_empty(&mut node, schema);
            node
        });
        let caused = Diff::of_siblings(schema).between(Some(&mut unaided), Some(&mut aided))?;
        let mut items = HashSet::new();
        diff.between(Some(&mut wanted), Some(&mut aided))?
            .overlaps(&caused, Some(&mut aided), &mut items)
            .then_some(items)
    }
}

/// A typed client leaves out empty lists and maps, and that is no edit.
///
/// The nodes that are compared have been opened to different depths, so this opens all that may hold an empty value.
fn omit_empty(node: &mut Node<'_>, schema: &Schema) {
    if schema.is_schemaless() || matches!(node, Node::Json(text) if !text.contains("[]") && !text.contains("{}")) {
        return;
    }
    if let Some(object) = node.as_object() {
        object.fields.retain_mut(|(key, field)| {
            let inner = schema.field(key).unwrap_or(Schema::anything());
            omit_empty(field, inner);
            !is_omitted_when_empty(field, inner)
        });
    } else if let Some(list) = node.as_list() {
        list.items.iter_mut().for_each(|item| omit_empty(item, schema.item()));
    }
}
