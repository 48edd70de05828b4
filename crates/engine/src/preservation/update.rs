//! Carries kept data from an object as it was to the object as an update leaves it.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::PRESERVED_PREFIX;
use super::entry::State;
use super::kept_data::KeptData;
use super::likeness::Fate;
use super::outline::{Outline, follow};
use super::route::{Layout, PreservingRoute};
use crate::document::{Node, RawJson};
use crate::plan::{Conversion, DropCause, Dropped, Pass, Plan, version_of};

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
    /// An object whose annotations are those of `old` that still apply to `new`.
    pub(crate) fn follow_update(&self, old: &Value, new: &Value) -> Option<(Value, Dropped)> {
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
        let mut conversion = Conversion::new(self, texts[0].get().len(), None);
        let mut route = PreservingRoute::start(&mut conversion, &mut before, (from, Layout::Leaves), pass).ok()?;
        route.recognise_items(&mut before);
        let mut fates = HashMap::new();
        follow(&mut before, Fate::Is(&mut after), schema, (&mut route.tags, &mut fates), 0);
        route.run_to(&mut before, from).ok()?;
        let (mut groups, tags, mut dropped) = (applied(&mut route), route.tags, route.kept_data.dropped);
        for group in &mut groups {
            group.entries.retain(|entry| {
                let fate = entry.pin(|_, tag| fates.get(&tag?).copied());
                dropped.add(DropCause::UnknownItem, (fate == Fate::Unknown).into());
                fate == Fate::Is(())
            });
        }

        let mut conversion = Conversion::new(self, texts[1].get().len(), None);
        let mut route = PreservingRoute::start(&mut conversion, &mut after, (from, Layout::Leaves), pass).ok()?;
        (route.kept_data.stored, route.tags) = (groups, tags);
        route.run_to(&mut after.clone(), from).ok()?;
        let stored = applied(&mut route);
        let mut kept_data = KeptData { stored, fresh: Vec::new(), ..route.kept_data };
        kept_data.outline = Outline::of(&mut after, &version.name, schema, kept_data.entries());
        kept_data.put_on(&mut after, false)?;
        Some((serde_json::json!({"metadata": after.find(&["metadata"])?.to_value().ok()?}), dropped))
    }
}

/// The stored entries that were restored, and those of versions without rules.
fn applied(route: &mut PreservingRoute<'_, '_, '_>) -> Vec<super::stamp::Group> {
    let mut groups = std::mem::take(&mut route.opened);
    for group in &mut groups {
        group.entries.retain(|entry| entry.state.get() == State::Applied);
    }
    groups.append(&mut route.kept_data.stored);
    groups
}

pub(crate) fn set_status(object: &mut Value, from: &Value) {
    let Some(fields) = object.as_object_mut() else { return };
    match from.get("status") {
        Some(status) => fields.insert("status".to_owned(), status.clone()),
        None => fields.remove("status"),
    };
}
