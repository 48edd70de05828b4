//! One leg of a conversion, with what was hidden put back and what gets hidden taken down.

use super::address::Addresser;
use super::delta::Delta;
use super::diff::{Diff, Grain};
use super::entry::Entry;
use super::fingerprint::KnownDefaults;
use super::judge::{Judge, Ruling};
use super::restore::Resolver;
use super::stash::{Stash, drop_empty_maps};
use crate::document::Node;
use crate::plan::scope::Tally;
use crate::plan::{Failure, Fault, Leg, Pass, Version};
use crate::schema::Schema;

pub(crate) struct Crossing<'a, 't> {
    pub from: &'a Version,
    pub to: &'a Version,
    pub there: &'a Leg,
    pub back: &'a Leg,
    /// A digest of the rules and schemas that join the two versions.
    pub stamp: &'a str,
    pub defaults: &'a KnownDefaults,
    pub pass: Pass<'a, 't>,
    pub grain: Grain,
}

/// An object as the client sent it, and as conversion alone gives it.
pub(super) struct Start<'a> {
    pub view: Node<'a>,
    pub converted: Node<'a>,
    /// `converted` as it would be had the apiserver defaulted the view, if that differs. Entries are addressed
    /// in this form, so that they are found whether or not it has.
    pub defaulted: Option<Node<'a>>,
}

impl<'a> Crossing<'a, '_> {
    /// Converts `object`. With `orphans_from`, it also restores what was hidden in that version, back when the
    /// config joined it directly to the destination.
    pub fn cross(
        &self,
        object: &mut Node<'a>,
        stash: &mut Stash,
        orphans_from: Option<&str>,
        tally: &mut Tally,
    ) -> Result<(), Box<Failure>> {
        object.number_items();
        let mut view = object.clone();
        self.there.run(object, self.pass, tally)?;
        stash.take(&self.from.name, &self.to.name);
        let hidden_in = [self.from.name.as_str()].into_iter().chain(orphans_from);
        let entries = hidden_in.flat_map(|hidden_in| stash.take_fitting(self.to, hidden_in));
        let (current, mut earlier): (Vec<Entry>, Vec<Entry>) = entries.partition(|entry| entry.under == self.stamp);

        let mut returned = None;
        if !current.is_empty() {
            let mut start = self.start(view, object.take());
            let Ruling { best, untried, is_exact } = Judge { crossing: self, start: &mut start }.restore(&current);
            (*object, returned, view) = (best.restored, Some(best.returned), start.view);
            stash.discarded += untried;
            if is_exact && earlier.is_empty() {
                return Ok(());
            }
        }
        // What other rules hid may rightly show under these, so it is not judged against the view. That would let
        // an edited annotation change visible status, which takes another right than editing annotations.
        earlier.retain(|entry| !entry.is_status() || entry.over.is_none());
        if !earlier.is_empty() {
            let mut start = self.start(view, object.take());
            let delta = self.resolve(&mut start, earlier.iter().collect());
            (*object, returned, view) = (restored(start.converted, delta), None, start.view);
        }

        let mut returned = returned.unwrap_or_else(|| self.rehearse(self.back, object.clone()));
        let diff = Diff::of_round_trip(&self.from.schema, &self.there.unpreserved, self.grain);
        if let Some(delta) = diff.between(Some(&mut view), Some(&mut returned)) {
            let defaulted = with_defaults(object, &self.to.schema).map(|defaulted| self.rehearse(self.back, defaulted));
            let entries =
                defaulted.into_iter().chain([returned]).find_map(|mut guide| self.address(&delta, &mut guide));
            stash.add(entries.ok_or_else(|| Fault::new("what the conversion hides cannot be recorded"))?);
        }
        Ok(())
    }

    fn start(&self, view: Node<'a>, converted: Node<'a>) -> Start<'a> {
        let defaulted = with_defaults(&view, &self.from.schema).map(|defaulted| self.rehearse(self.there, defaulted));
        Start { view, converted, defaulted }
    }

    pub(super) fn rehearse(&self, leg: &'a Leg, mut object: Node<'a>) -> Node<'a> {
        let pass = Pass { rehearsal: true, storing: false, ..self.pass };
        // A rehearsal lets every fault of a rule pass, and the root is known to be an object.
        let _ = leg.run(&mut object, pass, &mut Tally::default());
        object
    }

    fn address(&self, delta: &Delta, guide: &mut Node<'_>) -> Option<Vec<Entry>> {
        let (of, hidden_in, under) = (&self.from.name, &self.to.name, self.stamp);
        let mut addresser =
            Addresser { of, hidden_in, under, defaults: self.defaults, path: Vec::new(), entries: Vec::new() };
        addresser.address(delta, Some(guide), &self.from.schema, 0)?;
        Some(addresser.entries)
    }

    /// What those of the entries whose place is as it was would change in the converted object.
    pub(super) fn resolve(&self, start: &mut Start<'a>, entries: Vec<&Entry>) -> Option<Delta> {
        let guide = start.defaulted.as_mut().unwrap_or(&mut start.converted);
        let resolver = Resolver { defaults: self.defaults, stamp: self.stamp, depth: 0 };
        resolver.resolve(entries, Some(guide), Some(&mut start.view))
    }
}

pub(super) fn restored(converted: Node<'_>, delta: Option<Delta>) -> Node<'_> {
    let Some(delta) = delta else { return converted };
    let mut restored = delta.apply(Some(converted)).unwrap_or_else(Node::implied_object);
    drop_empty_maps(&mut restored);
    restored
}

/// The object as the apiserver would default it, if that changes it.
fn with_defaults<'a>(object: &Node<'a>, schema: &Schema) -> Option<Node<'a>> {
    let mut object = schema.has_defaults_inside.then(|| object.clone())?;
    schema.default_node(&mut object).then_some(object)
}

pub(super) fn defaulted<'a>(object: &Node<'a>, schema: &Schema) -> Node<'a> {
    with_defaults(object, schema).unwrap_or_else(|| object.clone())
}
