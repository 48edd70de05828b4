//! What rules make of the partial objects that server-side apply sends, and what a user should know of that.

use std::sync::Arc;

use super::facts::SpokeFacts;
use crate::document::Node;
use crate::finding::{Code, Note, Place};
use crate::kind::Kind;
use crate::path::Path;
use crate::plan::Reliance;
use crate::plan::step::Function;
use crate::schema::{ListType, Schema};
use crate::side::{Pair, Side};

/// A default has no owner, so apply takes it out before it converts. A function that fails gets another try with the
/// defaults of the fields that it reads.
pub(super) fn retry_with_defaults(function: &mut Function, reads: &[Path], source: &Arc<Schema>) {
    let defaulted = reads.iter().filter_map(|path| Some((path.clone(), source.at(path)?.clone())));
    let defaulted: Vec<_> =
        defaulted.filter(|(_, schema)| schema.default.is_some() || schema.has_defaults_inside).collect();
    if defaulted.is_empty() {
        return;
    }
    let inner = std::mem::replace(function, Box::new(|_| Ok(Vec::new())));
    *function = Box::new(move |source| {
        inner(source).or_else(|error| {
            let mut source = source.clone();
            for (path, schema) in &defaulted {
                if let (Some((key, parent)), Some(default), None) =
                    (path.split_last(), &schema.default, source.find(path))
                    && let Some(parent) = source.find(parent).and_then(Node::as_object)
                {
                    *parent.slot(key.clone()) = Node::from_value(default);
                }
                source.find(path).map(|found| schema.default_node(found));
            }
            inner(&mut source).map_err(|_| error)
        })
    });
}

/// Whether server-side apply tracks several fields in a value of this schema.
pub(super) fn has_several_leaves(schema: &Schema) -> bool {
    match schema.kind {
        Kind::Array => schema.list_type != ListType::Atomic,
        Kind::Object | Kind::Any if !schema.atomic => {
            schema.other_fields().is_some()
                || schema.properties.len() > 1
                || schema.properties.values().any(|field| has_several_leaves(field))
        }
        _ => false,
    }
}

impl SpokeFacts {
    /// Notes two values that become one another, if they are lists or apply splits them differently.
    pub(super) fn note_containers(&mut self, paths: &Pair<Path>, schemas: Pair<&Arc<Schema>>, place: &Place) {
        let is_identified = |side: Side| !schemas[side].item_keys().is_empty() || schemas[side].item().requires("name");
        if Side::BOTH.iter().all(|side| schemas[*side].kind == Kind::Array && !is_identified(*side)) {
            self.keyless.push((paths.clone(), place.clone()));
        }
        if (&schemas.hub.list_type, schemas.hub.atomic) == (&schemas.spoke.list_type, schemas.spoke.atomic) {
            return;
        }
        for side in Side::BOTH {
            self.reliance[side].at(&paths[side]).needs_whole = true;
            if has_several_leaves(schemas[side]) && !has_several_leaves(schemas[side.other()]) {
                self.report_folded(side, &paths[side], &paths[side.other()], place);
            }
        }
    }

    /// `several` is on `side`.
    pub(super) fn report_folded(&mut self, side: Side, several: &Path, one: &Path, place: &Place) {
        let (own, other) = (&self.versions[side], &self.versions[side.other()]);
        let message = format!(
            "{one} of {other} is one value to server-side apply, so while an object has a field manager at {other}, \
             a part of it that an applier at {own} drops may stay"
        );
        let remedy = format!(
            "remove such a field with a patch, or move every client to {own}; then list this finding in `accept`"
        );
        self.report(place, Note::warning(Code::FoldedFields, message, remedy).about(several));
    }

    pub(super) fn report_keyless_lists(&mut self) {
        for (paths, place) in std::mem::take(&mut self.keyless) {
            let hides = |side: &Side| {
                let items = paths[*side].each();
                self.reliance[*side].find(&items).is_some_and(|items| items.inside.values().any(Reliance::hides))
                    || self.dropped[*side].iter().any(|path| path.starts_with(&items))
            };
            let Some(side) = Side::BOTH.into_iter().find(hides) else { continue };
            let (path, own, other) = (&paths[side], &self.versions[side], &self.versions[side.other()]);
            let message = format!(
                "the items of {path} have fields of {own} that {other} hides, and no keys, so an item that is edited at \
                 {other} may lose them"
            );
            let remedy = "name what identifies an item in `listKeys`, or give the list `x-kubernetes-list-type: map` and \
                          `x-kubernetes-list-map-keys`";
            self.report(&place, Note::warning(Code::KeylessList, message, remedy).about(path));
        }
    }
}
