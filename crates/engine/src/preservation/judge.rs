//! Decides which entries may be restored: as many as leave the view as the client wrote it.

use std::collections::VecDeque;

use super::crossing::{Crossing, Start, defaulted, restored};
use super::diff::{Diff, Grain};
use super::entry::{Entry, Segment};
use crate::document::Node;
use crate::schema::Schema;

/// How many sets of entries are tried against one edited object. Each try costs two conversions.
const MAX_TRIALS: usize = 512;

/// The result of restoring some entries, and what its way back gives.
#[derive(Clone)]
pub(super) struct Trial<'a> {
    pub restored: Node<'a>,
    pub returned: Node<'a>,
}

pub(super) struct Ruling<'a> {
    pub best: Trial<'a>,
    /// How many entries the limit left untried.
    pub untried: usize,
    /// The way back gives just the view, so this conversion hides nothing.
    pub is_exact: bool,
}

pub(super) struct Judge<'c, 'a, 't> {
    pub crossing: &'c Crossing<'a, 't>,
    pub start: &'c mut Start<'a>,
}

impl<'a> Judge<'_, 'a, '_> {
    pub fn restore(mut self, entries: &[Entry]) -> Ruling<'a> {
        // The first try nearly always holds, so it takes the converted object itself, which the others make again.
        let delta = self.crossing.resolve(self.start, entries.iter().collect());
        let converted = self.start.converted.take();
        let mut all = self.trial(restored(converted, delta));
        if self.view_diff().between(Some(&mut self.start.view), Some(&mut all.returned)).is_none() {
            return Ruling { best: all, untried: 0, is_exact: true };
        }
        self.start.view.number_items();
        self.start.converted = self.crossing.rehearse(self.crossing.there, self.start.view.clone());
        let none = self.try_with(Vec::new());
        let (best, untried) = if self.is_faithful(&all, &none) { (all, 0) } else { self.bisect(entries, &none) };
        Ruling { best, untried, is_exact: false }
    }

    /// Halves until the entries at fault are found. One that is refused may be fine once another is in.
    fn bisect(&mut self, entries: &[Entry], none: &Trial<'a>) -> (Trial<'a>, usize) {
        // An edit tends to clash with one field of many items, so the same field of every item goes together.
        let mut sorted: Vec<&Entry> = entries.iter().collect();
        sorted.sort_by_cached_key(|entry| {
            (entry.path.len(), entry.path.iter().filter_map(Segment::key).collect::<Vec<_>>())
        });
        let (mut accepted, mut refused, mut pending) = (Vec::new(), Vec::new(), VecDeque::from([&sorted[..]]));
        let (mut best, mut has_progressed) = (none.clone(), false);
        for _ in 0..MAX_TRIALS {
            if pending.is_empty() && std::mem::take(&mut has_progressed) {
                pending.extend(refused.drain(..));
            }
            let Some(group) = pending.pop_front() else { break };
            let trial = self.try_with([&accepted, group].concat());
            if self.is_faithful(&trial, none) {
                accepted.extend(group);
                (best, has_progressed) = (trial, true);
            } else if group.len() > 1 {
                pending.extend(group.chunks(group.len().div_ceil(2)));
            } else {
                refused.push(group);
            }
        }
        (best, pending.iter().map(|group| group.len()).sum())
    }

    fn try_with(&mut self, entries: Vec<&Entry>) -> Trial<'a> {
        let delta = self.crossing.resolve(self.start, entries);
        self.trial(restored(self.start.converted.clone(), delta))
    }

    fn trial(&self, restored: Node<'a>) -> Trial<'a> {
        Trial { returned: self.crossing.rehearse(self.crossing.back, restored.clone()), restored }
    }

    fn view_diff(&self) -> Diff<'a> {
        Diff::of_round_trip(&self.crossing.from.schema, &[], Grain::Leaves)
    }

    fn is_faithful(&self, trial: &Trial<'a>, none: &Trial<'a>) -> bool {
        !self.changes_the_view(trial, none) && !self.would_refuse_the_view(trial, none)
    }

    /// Rules alone may not bring the view back either. Only a difference that the entries cause counts.
    fn changes_the_view(&self, trial: &Trial<'a>, none: &Trial<'a>) -> bool {
        let comparison = Comparison { wanted: &self.start.view, unaided: &none.returned, aided: &trial.returned };
        comparison.is_spoiled(&self.view_diff(), &self.crossing.from.schema)
    }

    /// The view's own entries will face the same test when the result is read, and must pass it.
    fn would_refuse_the_view(&self, trial: &Trial<'a>, none: &Trial<'a>) -> bool {
        let Crossing { from, to, there, .. } = self.crossing;
        let unaided = &self.crossing.rehearse(there, defaulted(&trial.returned, &from.schema));
        let aided = self.start.defaulted.as_ref().unwrap_or(&none.restored);
        Comparison { wanted: &trial.restored, unaided, aided }.is_spoiled(&Diff::of_siblings(&to.schema), &to.schema)
    }
}

/// An object, and its round trip without and with some entries restored at the far end.
struct Comparison<'n, 'a> {
    wanted: &'n Node<'a>,
    unaided: &'n Node<'a>,
    aided: &'n Node<'a>,
}

impl Comparison<'_, '_> {
    /// Whether `aided` differs from `wanted` at a place where it also differs from `unaided`.
    fn is_spoiled(&self, diff: &Diff<'_>, schema: &Schema) -> bool {
        let [mut wanted, mut unaided, mut aided] =
            [self.wanted, self.unaided, self.aided].map(|node| defaulted(node, schema));
        let caused = Diff::of_siblings(schema).between(Some(&mut unaided), Some(&mut aided));
        caused.is_some_and(|caused| {
            diff.between(Some(&mut wanted), Some(&mut aided)).is_some_and(|wrong| wrong.overlaps(&caused))
        })
    }
}
