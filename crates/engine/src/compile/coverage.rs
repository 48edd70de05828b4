//! Walks two schemas side by side to the bottom, and decides the fate of whatever no rule claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::claims::{Claims, Use};
use super::constraints;
use super::facts::{Gap, GapKind, Requirement, SpokeFacts};
use crate::budget;
use crate::finding::Place;
use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::plan::carry::{Carry, Fields, WhenEmpty};
use crate::schema::{ListType, Schema};
use crate::side::{Pair, Side};

/// How far down a difference lies. Configs written for the TeraSky operator may run with differences that it
/// does not look deep enough to see, so those are warnings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Surface,
    /// Inside a list, a map or an object that keeps unknown fields.
    Deep,
}

pub(super) struct Walk<'w> {
    pub from: Side,
    pub claims: &'w Pair<Claims>,
    /// Where the walk starts in each version.
    pub prefix: &'w Pair<Path>,
    pub place: &'w Place,
    pub preserved: bool,
    pub facts: &'w mut SpokeFacts,
}

impl Walk<'_> {
    pub fn carry(&mut self, path: &Path, source: &Arc<Schema>, target: Option<&Arc<Schema>>, depth: Depth) -> Carry {
        if budget::spend(budget::FIELD + path.len()).is_err() {
            return Carry::Copy;
        }
        match self.claims[self.from].usage(path) {
            Some(Use::Drops) if !self.is_metadata_slot(path) => return Carry::Drop,
            Some(_) => return Carry::Moved,
            None => {}
        }
        let taken = self.claims[self.from.other()].usage(path).is_some();
        if taken && self.is_metadata_slot(path) {
            // A stale annotation would later load as a value that nobody set.
            return Carry::Moved;
        }
        let Some(target) = target.filter(|_| !taken) else { return self.leave_behind(path, source, depth) };
        let has_claims = Side::BOTH.iter().any(|side| !self.claims[*side].keys_below(path).is_empty());
        if !has_claims && (source == target || (target.is_schemaless() && target.kind == Kind::Any && target.nullable))
        {
            return Carry::Copy;
        }

        let seems_alike = surface_kind(source) == surface_kind(target) && source.kind != target.kind;
        let is_implicit = |schema: &Schema| schema.is_object_meta || schema.is_hollow;
        let depth = if seems_alike || is_implicit(source) || is_implicit(target) { Depth::Deep } else { depth };
        if source.kind != target.kind && depth == Depth::Surface && !self.preserved && !has_claims {
            self.gap(path, GapKind::OtherType(source.kind, target.kind), depth);
            return Carry::Drop;
        }
        let mut carry = self.carry_inside(path, source, target, depth);
        if target.is_object_meta && !source.is_object_meta {
            self.gap(path, GapKind::Metadata, depth);
        }
        if !target.kind.holds(source.kind) {
            self.gap(path, GapKind::OtherType(source.kind, target.kind), depth);
            if self.preserved {
                carry = Carry::IfKind(target.kind, Box::new(carry));
            }
        }
        if source.nullable && !target.nullable {
            self.gap(path, GapKind::Null, Depth::Deep);
            carry = Carry::NotNull(Box::new(carry));
        }
        carry
    }

    fn carry_inside(&mut self, path: &Path, source: &Arc<Schema>, target: &Arc<Schema>, depth: Depth) -> Carry {
        if source.kind == target.kind {
            let paths = Pair::from_fn(|side| self.prefix[side].join(path));
            if self.preserved {
                self.facts.note_containers(&paths, Pair::oriented(self.from, source, target), self.place);
            }
            for note in constraints::compare(self.from, source, target, &paths, self.facts) {
                self.facts.report(self.place, note);
            }
        }
        let items =
            |this: &mut Self| Carry::items(this.carry(&path.each(), source.item(), Some(target.item()), Depth::Deep));
        match (source.kind, target.kind) {
            (Kind::Any, _) if target.is_hollow && !source.is_hollow => {
                self.gap(&path.each(), GapKind::NoPlace(None), Depth::Deep);
                Carry::Hollow
            }
            (Kind::Array, Kind::Array | Kind::Any) | (Kind::Any, Kind::Array) => items(self),
            (Kind::Object | Kind::Any, Kind::Object | Kind::Any) => {
                let is_field = |side: &Side| path.last().or(self.prefix[*side].last()).is_some_and(|key| key != EACH);
                let when_empty = match target.min_size {
                    _ if !Side::BOTH.iter().all(is_field) => WhenEmpty::Keep,
                    Some(1..) => WhenEmpty::VanishIfEmptied,
                    _ if path.is_empty() => WhenEmpty::Keep,
                    _ => WhenEmpty::VanishIfMovedOut,
                };
                let fields = self.carry_fields(path, source, target, depth, when_empty);
                if source.kind == Kind::Any && target.kind == Kind::Any && target.items.is_some() {
                    Carry::FieldsOrItems(Box::new([fields, items(self)]))
                } else {
                    fields
                }
            }
            _ => Carry::Copy,
        }
    }

    fn carry_fields(
        &mut self,
        path: &Path,
        source: &Schema,
        target: &Schema,
        depth: Depth,
        when_empty: WhenEmpty,
    ) -> Carry {
        let depth = if source.is_plain_object() || target.is_plain_object() { depth } else { Depth::Deep };
        let claims = self.claims;
        let declared = source.properties.keys().chain(target.properties.keys()).map(String::as_str);
        let keys: BTreeSet<&str> =
            declared.chain(Side::BOTH.iter().flat_map(|side| claims[*side].keys_below(path))).collect();
        let mut named = BTreeMap::new();
        for key in keys {
            let Some(field) = source.field(key) else { continue };
            let inner = if source.properties.contains_key(key) { depth } else { Depth::Deep };
            let mut carry = self.carry(&path.child(key), field, target.field(key), inner);
            let must_stay =
                |fields: &&mut Fields| target.requires(key) && fields.when_empty == WhenEmpty::VanishIfMovedOut;
            if let Some(fields) = carry.fields_mut().filter(must_stay) {
                fields.when_empty = WhenEmpty::Keep;
            }
            named.insert(key.to_owned(), carry);
        }
        // A key that neither version declares passes through: it belongs to someone else, such as Crossplane.
        let others = source
            .other_fields()
            .map_or(Carry::Copy, |field| self.carry(&path.each(), field, target.other_fields(), depth));
        self.note_requirements(path, source, target);
        Carry::fields(named, others, when_empty)
    }

    fn note_requirements(&mut self, path: &Path, source: &Schema, target: &Schema) {
        let always_has =
            |schema: &Schema, key: &str| schema.properties.get(key).is_some_and(|field| field.default.is_some());
        for key in &target.required {
            let claimed = self.claims[self.from].usage(&path.child(key)).is_some();
            if !always_has(target, key) && (claimed || !(source.requires(key) || always_has(source, key))) {
                let side = self.from.other();
                let path = self.prefix[side].join(path).child(key);
                self.facts.requirements.push(Requirement { side, path, place: self.place.clone() });
            }
        }
    }

    /// The fate of a field that has no place in the other version.
    fn leave_behind(&mut self, path: &Path, source: &Arc<Schema>, depth: Depth) -> Carry {
        let claimed_inside = !self.claims[self.from].keys_below(path).is_empty();
        if !claimed_inside && !source.properties.is_empty() {
            self.facts.visibility[self.from].left_behind.insert(self.prefix[self.from].join(path));
        }
        if self.preserved {
            let reliance = self.facts.reliance[self.from].at(&self.prefix[self.from].join(path));
            reliance.is_hidden |= !claimed_inside;
            reliance.is_left_behind |= source.kind == Kind::Object || source.list_type != ListType::Atomic;
        }
        let has_fields = !source.properties.is_empty() && (source.is_plain_object() || claimed_inside);
        if !has_fields && !claimed_inside {
            let is_marker = source.is_plain_object();
            self.gap(path, GapKind::NoPlace(source.combinator()), if is_marker { Depth::Deep } else { depth });
        }
        let mut inside = Carry::Drop;
        if has_fields || claimed_inside {
            inside = self.carry_fields(path, source, &Schema::of_kind(Kind::Object), depth, WhenEmpty::Vanish);
        }
        // Crossplane adds its fields to these even in a version that does not declare them.
        let is_section = self.prefix[self.from].is_empty()
            && matches!(&path[..], [key] if key == "spec" || key == "status")
            && self.claims[self.from.other()].usage(path).is_none();
        if let (false, Some(fields)) = (is_section, inside.fields_mut()) {
            fields.others = Carry::Drop;
        }
        if source.newly_declared && !self.preserved {
            Carry::DropUnlessStoring
        } else if is_section || claimed_inside || inside.may_refuse() {
            // Server-side apply sends null for an object that it has emptied.
            Carry::NotNull(Box::new(Carry::IfKind(Kind::Object, Box::new(inside))))
        } else {
            Carry::Drop
        }
    }

    fn is_metadata_slot(&self, path: &Path) -> bool {
        self.prefix[self.from].is_empty() && path.is_metadata_slot()
    }

    fn gap(&mut self, path: &Path, kind: GapKind, depth: Depth) {
        let start = &self.prefix[self.from];
        self.facts.gaps.push(Gap {
            side: self.from,
            path: start.join(path),
            walked_from: start.len(),
            kind,
            depth,
            preserved: self.preserved,
            place: self.place.clone(),
        });
    }
}

/// The kind that a field seems to have, short of looking deep.
fn surface_kind(schema: &Schema) -> Kind {
    match schema.kind {
        _ if schema.open => Kind::Object,
        Kind::IntOrString => Kind::Any,
        kind => kind,
    }
}
