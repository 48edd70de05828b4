//! What `preservation: Guarded` does with an update. Unlike a conversion, it sees the object as it was.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::entry::State;
use super::likeness::Fate;
use super::outline::{Outline, follow};
use super::ownership::give_back;
use super::stash::Stash;
use super::tour::{Layout, Tour};
use super::{DropCause, Dropped, PRESERVED_PREFIX};
use crate::budget::{self, Allowance};
use crate::document::{Node, RawJson};
use crate::plan::{Journey, Pass, Plan, version_of};

/// Gives `new` exactly the preserved annotations and labels that `old` has.
pub fn carry_over(old: &Value, new: &mut Value) {
    let Some(metadata) = new.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    for key in ["annotations", "labels"] {
        let sent = metadata.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
        let of = |map: &Map<String, Value>, ours: bool| -> Vec<_> {
            map.clone().into_iter().filter(|(key, _)| key.starts_with(PRESERVED_PREFIX) == ours).collect()
        };
        let kept = old["metadata"][key].as_object().map(|map| of(map, true)).unwrap_or_default();
        let map: Map<_, _> = of(&sent, false).into_iter().chain(kept).collect();
        if map.is_empty() && !sent.is_empty() {
            metadata.remove(key);
        } else if map != sent {
            metadata.insert(key.to_owned(), map.into());
        }
    }
}

impl Plan {
    /// The object as an update from `old` to `new` should leave it. Only annotations, labels and `managedFields` differ
    /// from `new`. `is_status` says that the update is of that subresource.
    ///
    /// Kept data is the old object's, whatever the client sent. It follows a list item that the update edits, and goes
    /// if the update removes its place. Its owners stay its owners.
    pub fn guard(&self, old: &Value, new: &Value, is_status: bool) -> Value {
        self.guard_counting(old, new, is_status).0
    }

    /// [`Self::guard`], and what it had to drop.
    pub fn guard_counting(&self, old: &Value, new: &Value, is_status: bool) -> (Value, Dropped) {
        if let Some(guarded) = self.guard_claimed(old, new).filter(|_| !is_status) {
            return (guarded, Dropped::default());
        }
        let (mut guarded, mut dropped) = (new.clone(), Dropped::default());
        carry_over(old, &mut guarded);
        let (mut allowance, carried) = (Allowance::OBJECT, guarded.clone());
        let ((), shortage) =
            budget::within(&mut allowance, || self.follow(old, new, is_status, (&mut guarded, &mut dropped)));
        if shortage.is_some() { (carried, Dropped::default()) } else { (guarded, dropped) }
    }

    fn follow(&self, old: &Value, new: &Value, is_status: bool, (guarded, dropped): (&mut Value, &mut Dropped)) {
        if guarded != new {
            let mut stored = if is_status { old.clone() } else { guarded.clone() };
            set_status(&mut stored, if is_status { new } else { old });
            give_back(self, old, new, &stored, guarded);
        }
        if !is_status && let Some((followed, counted)) = self.follow_update(old, guarded) {
            carry_over(&followed, guarded);
            *dropped = counted;
        }
    }

    /// An object whose annotations are those of `old` that still apply to `new`.
    fn follow_update(&self, old: &Value, new: &Value) -> Option<(Value, Dropped)> {
        let from = self.position(version_of(new.get("apiVersion")?.as_str()?))?;
        let (version, schema) = (&self.versions[from], &self.preserving.as_ref()?.views[from]);
        // A client's status is ignored where that is a subresource, and elsewhere conversion will judge it.
        let mut new = new.clone();
        set_status(&mut new, old);
        let texts = [old, &new].map(RawJson::of_value);
        let [mut before, mut after] = texts.each_ref().map(|text| Node::Json(text.get().into()));
        let namespace = before.find(&["metadata", "namespace"]).cloned();
        let pass = Pass { namespace: namespace.as_ref(), storing: false, rehearsal: true, for_apiserver: false };

        // First the old object: that drops what earlier writes have outdated, and finds the item of each entry.
        let mut journey = Journey::new(self, texts[0].get().len(), None);
        let mut tour = Tour::start(&mut journey, &mut before, (from, Layout::Leaves), pass).ok()?;
        tour.recognise_items(&mut before);
        let mut fates = HashMap::new();
        follow(&mut before, Fate::Is(&mut after), schema, (&mut tour.tags, &mut fates), 0);
        tour.travel(&mut before, from).ok()?;
        let (mut groups, tags, mut dropped) = (applied(&mut tour), tour.tags, tour.stash.dropped);
        for group in &mut groups {
            group.entries.retain(|entry| {
                let fate = entry.pin(|_, tag| fates.get(&tag?).copied());
                dropped.add(DropCause::UnknownItem, (fate == Fate::Unknown).into());
                fate == Fate::Is(())
            });
        }

        let mut journey = Journey::new(self, texts[1].get().len(), None);
        let mut tour = Tour::start(&mut journey, &mut after, (from, Layout::Leaves), pass).ok()?;
        (tour.stash.stored, tour.tags) = (groups, tags);
        tour.travel(&mut after.clone(), from).ok()?;
        let stored = applied(&mut tour);
        let mut stash = Stash { stored, fresh: Vec::new(), ..tour.stash };
        stash.outline = Outline::of(&mut after, &version.name, schema, stash.entries());
        stash.put_on(&mut after, false)?;
        Some((serde_json::json!({"metadata": after.find(&["metadata"])?.to_value().ok()?}), dropped))
    }
}

/// The stored entries that were restored, and those of versions without rules.
fn applied(tour: &mut Tour<'_, '_, '_>) -> Vec<super::stamp::Group> {
    let mut groups = std::mem::take(&mut tour.opened);
    for group in &mut groups {
        group.entries.retain(|entry| entry.state.get() == State::Applied);
    }
    groups.append(&mut tour.stash.stored);
    groups
}

fn set_status(object: &mut Value, from: &Value) {
    let Some(fields) = object.as_object_mut() else { return };
    match from.get("status") {
        Some(status) => fields.insert("status".to_owned(), status.clone()),
        None => fields.remove("status"),
    };
}
