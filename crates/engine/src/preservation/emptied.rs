//! An applier that drops the last visible field of an object must not drop another manager's hidden one with it.
//!
//! The object then leaves the applier's view, since the apiserver would keep it as null and refuse the apply, and the
//! hidden field outlives it.

use super::diff::remove;
use super::entry::{Entry, Segment};
use super::owners::Owners;
use crate::document::Node;
use crate::path::Path;
use crate::plan::{Plan, Version};

fn keys_of(path: &[Segment]) -> Path {
    path.iter().map_while(Segment::key).collect()
}

/// Apply drops an entry of a map whole, and takes one that is missing for one that its owner has dropped.
fn is_map_entry(version: &Version, keys: &[String]) -> bool {
    let parent = keys.split_last().and_then(|(_, parent)| version.schema.at(parent));
    parent.is_some_and(|parent| parent.values.is_some())
}

/// Whether a manager at another version than `source` owns an entry of `version`, whose path is gone from `depth` on.
pub(super) fn is_owned_elsewhere(
    plan: &Plan,
    owners: &Owners<'_>,
    [source, version]: [&Version; 2],
    (entry, depth): (&Entry, usize),
) -> bool {
    let keys = keys_of(&entry.path);
    if depth > keys.len() || is_map_entry(version, &keys[..depth]) {
        return false;
    }
    // A manager keeps its paths when its version loses their fields, so only declared ones count.
    let declares = |name: &str, path: &[String]| {
        let view = plan.position(name).zip(plan.preserving.as_ref()).map(|(at, preserving)| &preserving.views[at]);
        name != source.name && view.is_some_and(|view| view.at(path).is_some())
    };
    if !plan.moves(&entry.path[..keys.len()]) {
        return owners.own(|name| declares(name, &keys), &entry.path[..keys.len()]);
    }
    // Its owner may have another name for it.
    let parent = &entry.path[..entry.anchor.min(keys.len())];
    owners.own_inside(|name, key| declares(name, &keys_of(parent).child(key)), parent)
}

/// Takes out each empty object around the entry that `is_dropped`. Returns whether there was any.
pub(super) fn remove_parents(
    object: &mut Node<'_>,
    (plan, version): (&Plan, &Version),
    entry: &Entry,
    is_dropped: impl Fn(&[Segment]) -> bool,
) -> bool {
    let keys = keys_of(&entry.path);
    // Its owner is later looked up by this path, so every version must have the parents there.
    if !entry.is_plain_field() || plan.moves(&entry.path[..keys.len().saturating_sub(1).min(entry.anchor)]) {
        return false;
    }
    let is_atomic = |length: &usize| version.schema.at(&keys[..*length]).is_some_and(|schema| schema.atomic);
    let outside_atomic = (1..keys.len()).find(is_atomic).unwrap_or(keys.len());
    let mut has_removed = false;
    for parent in (1..outside_atomic).rev().map(|length| &keys[..length]) {
        let is_empty = object.find(parent).and_then(Node::as_object).is_some_and(|found| found.fields.is_empty());
        if is_empty && !is_map_entry(version, parent) && is_dropped(&entry.path[..parent.len()]) {
            remove(object, parent);
            has_removed = true;
        }
    }
    has_removed
}
