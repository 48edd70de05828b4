//! Writing one step's result into the output.

use serde_json::Value;

use super::reply::{check_room, check_slots};
use super::step::Placement;
use crate::document::{Identity, Node};
use crate::error::ValueError;
use crate::path::Path;

pub(super) enum Effect<'a> {
    Put(Node<'a>, Placement),
    Omit(&'a Value),
}

/// The object that the last write went into, and how many fields it had before the first of those.
#[derive(Default)]
pub(super) struct Siblings<'a>(Option<(&'a [String], usize)>);

impl<'a> Siblings<'a> {
    /// [`place`] for one of many writes, no two of which have one path.
    pub fn place(&mut self, output: &mut Node<'a>, path: &'a Path, effect: Effect<'a>) -> Result<bool, ValueError> {
        let earlier = self.0.take();
        let Some((key, parent)) = path.split_last() else { return place(output, path, effect) };
        match (output.find(parent), effect) {
            (Some(Node::Object(object)), Effect::Put(value, Placement::Set)) => {
                let sorted = earlier.filter(|(last, _)| *last == parent).map(|(_, sorted)| sorted);
                let sorted = sorted.unwrap_or_else(|| object.sort().fields.len());
                self.0 = Some((parent, sorted));
                *object.slot_among(sorted, key) = value;
                Ok(true)
            }
            (_, effect) => place(output, path, effect),
        }
    }
}

/// [`place`] for labels and annotations. A whole map is merged, since its other keys are not the rule's.
pub(super) fn place_in_metadata<'a>(
    output: &mut Node<'a>,
    path: &'a Path,
    effect: Effect<'a>,
) -> Result<bool, ValueError> {
    let Effect::Put(value, placement) = effect else { return place(output, path, effect) };
    let added = match path.get(2) {
        Some(key) => vec![(key.into(), value.clone())],
        None => value.clone().into_object()?.fields,
    };
    check_slots(&path[1], &added)?;
    let Some(present) = output.find(&path[..2]).and_then(Node::as_object) else {
        check_room(&path[1], &[], &added)?;
        return place(output, path, Effect::Put(value, placement));
    };
    check_room(&path[1], &present.fields, &added)?;
    if path.len() > 2 || placement != Placement::Set {
        return place(output, path, Effect::Put(value, placement));
    }
    for (key, value) in added {
        *present.slot(key) = value;
    }
    Ok(true)
}

/// Returns whether the output changed.
pub(super) fn place<'a>(output: &mut Node<'a>, path: &'a Path, effect: Effect<'a>) -> Result<bool, ValueError> {
    match effect {
        Effect::Put(value, Placement::Set) => *output.slot(path)? = value,
        Effect::Put(value, Placement::Append) => {
            let slot = output.slot(path)?;
            match slot.as_list() {
                Some(list) => list.items.push(value),
                None => *slot = Node::implied_list(value, Identity::Unknown),
            }
        }
        Effect::Put(value, Placement::Fill { create_parents }) => {
            let parent = &path[..path.len().saturating_sub(1)];
            let has_parent = output.find(parent).is_some_and(|parent| parent.as_object().is_some());
            if output.find(path).is_some() || !(has_parent || create_parents) {
                return Ok(false);
            }
            *output.slot(path)? = value;
        }
        Effect::Omit(value) => {
            return Ok(output.find(path).is_some_and(|found| found.equals(value)) && output.remove(path).is_some());
        }
    }
    Ok(true)
}
