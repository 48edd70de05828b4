//! How a value gets from one schema to another where no rule speaks: what is copied, and what is left behind.

use std::collections::BTreeMap;

use super::condition::Test;
use super::scope::{Run, ScopeId};
use crate::document::{Keyed, List, Node, Object};
use crate::error::{RuleError, ValueError};
use crate::kind::Kind;
use crate::path::Path;

pub(super) const NEWLY_DECLARED: &str = "the field was added to the schema after the rules were checked, and storing it \
    would lose it; add a rule for it to the config, or turn on preservation";
const MAX_HOLLOW_DEPTH: usize = 128;

#[derive(Debug)]
pub(crate) enum Carry {
    Copy,
    /// The destination has no place for it.
    Drop,
    /// A rule has put it somewhere else.
    Moved,
    /// As `Drop`, for a field that was declared after the rules were checked: nobody has agreed to lose it.
    DropUnlessStoring,
    /// Dropped unless it is of this kind.
    IfKind(Kind, Box<Carry>),
    NotNull(Box<Carry>),
    Fields(Box<Fields>),
    Items(Box<Carry>),
    /// For a value without a type: the one if it is an object, the other if it is a list.
    FieldsOrItems(Box<[Carry; 2]>),
    /// Every object in it is emptied.
    Hollow,
    /// Leaves out the items, or map values, that fail the test, and then carries what is left.
    Filtered(Box<(Test, Carry)>),
    /// Nested rules apply.
    Scope(ScopeId),
}

#[derive(Debug)]
pub(crate) struct Fields {
    pub named: Keyed<Carry>,
    pub others: Carry,
    pub when_empty: WhenEmpty,
}

/// When an object that ends up with no fields is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhenEmpty {
    Keep,
    /// Its fields live elsewhere now, so it has no reason to exist. One that came empty stays.
    VanishIfMovedOut,
    /// Its schema forbids it to be empty. One that came empty stays.
    VanishIfEmptied,
    Vanish,
}

pub(super) enum Fate {
    Kept,
    Dropped,
    Moved,
}

impl Carry {
    /// Carries each value of a map.
    pub fn values(each: Self) -> Self {
        Self::fields(BTreeMap::new(), each, WhenEmpty::Keep)
    }

    /// Carries one field of an object, and copies the others.
    pub fn field(key: &str, carry: Self) -> Self {
        Self::fields([(key.to_owned(), carry)].into(), Self::Copy, WhenEmpty::Keep)
    }

    pub fn fields(mut named: BTreeMap<String, Self>, others: Self, when_empty: WhenEmpty) -> Self {
        if others.is_copy() {
            named.retain(|_, carry| !carry.is_copy());
            if named.is_empty() && when_empty != WhenEmpty::Vanish {
                return Self::Copy;
            }
        }
        Self::Fields(Box::new(Fields { named: named.into_iter().collect(), others, when_empty }))
    }

    pub fn items(each: Self) -> Self {
        if each.is_copy() { Self::Copy } else { Self::Items(Box::new(each)) }
    }

    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Copy)
    }

    pub fn fields_mut(&mut self) -> Option<&mut Fields> {
        match self {
            Self::IfKind(_, inner) | Self::NotNull(inner) => inner.fields_mut(),
            Self::Fields(fields) => Some(fields),
            _ => None,
        }
    }

    /// Whether a newly declared field lies at or under this.
    pub fn may_refuse(&self) -> bool {
        match self {
            Self::DropUnlessStoring => true,
            Self::IfKind(_, inner) | Self::NotNull(inner) => inner.may_refuse(),
            Self::Fields(fields) => fields.named.iter().any(|(_, carry)| carry.may_refuse()),
            _ => false,
        }
    }

    /// Whether it can give an error for an object that is not being stored.
    pub(super) fn may_fail(&self) -> bool {
        match self {
            Self::Copy | Self::Drop | Self::Moved | Self::DropUnlessStoring => false,
            Self::IfKind(_, inner) | Self::NotNull(inner) | Self::Items(inner) => inner.may_fail(),
            Self::Fields(fields) => fields.others.may_fail() || fields.named.iter().any(|(_, carry)| carry.may_fail()),
            Self::FieldsOrItems(either) => either.iter().any(Self::may_fail),
            Self::Hollow | Self::Filtered(_) | Self::Scope(_) => true,
        }
    }

    /// Converts `node` in place. A value that is not of the expected kind is left as it is.
    pub(super) fn apply<'a>(&'a self, node: &mut Node<'a>, run: &mut Run<'a, '_>) -> Result<Fate, Box<RuleError>> {
        Ok(match self {
            Self::Copy => Fate::Kept,
            Self::Moved => Fate::Moved,
            Self::DropUnlessStoring if run.pass.storing => {
                return Err(ValueError::new(NEWLY_DECLARED).into());
            }
            Self::IfKind(wanted, inner) if node.kind().is_none_or(|kind| wanted.holds(kind)) => {
                inner.apply(node, run)?
            }
            Self::NotNull(inner) if !node.is_null() => inner.apply(node, run)?,
            Self::Drop | Self::DropUnlessStoring | Self::IfKind(..) | Self::NotNull(_) => Fate::Dropped,
            Self::Fields(fields) => node.as_object().map_or(Ok(Fate::Kept), |object| fields.apply(object, run))?,
            Self::Items(each) => node.as_list().map_or(Ok(Fate::Kept), |list| each.apply_to_items(list, run))?,
            Self::FieldsOrItems(either) => either[usize::from(node.kind() == Some(Kind::Array))].apply(node, run)?,
            Self::Hollow => {
                empty_objects(node, MAX_HOLLOW_DEPTH)?;
                Fate::Kept
            }
            Self::Filtered(filtered) => {
                let (test, rest) = &**filtered;
                if let Some(list) = node.as_list() {
                    list.open_items();
                    try_retain(&mut list.items, |position, item| {
                        test.holds(item).map_err(|error| Box::<RuleError>::from(error).in_item(position))
                    })?;
                } else if let Some(map) = node.as_object() {
                    try_retain(&mut map.fields, |_, (_, value)| Ok(test.holds(value)?))?;
                }
                rest.apply(node, run)?
            }
            Self::Scope(_) if node.is_null() => Fate::Kept,
            Self::Scope(scope) => run.scope(*scope, node)?,
        })
    }

    fn apply_to_items<'a>(&'a self, list: &mut List<'a>, run: &mut Run<'a, '_>) -> Result<Fate, Box<RuleError>> {
        list.open_items();
        try_retain(&mut list.items, |position, item| {
            let (origin, tag) =
                if let Node::Object(object) = item { (object.origin, object.tag) } else { (None, None) };
            let fate = self.apply(item, run).map_err(|failure| failure.in_item(position))?;
            if let (Fate::Kept, Some(object)) = (&fate, item.as_object()) {
                (object.origin, object.tag, object.implied) = (origin, tag.or(object.tag), false);
            }
            Ok(matches!(fate, Fate::Kept))
        })?;
        Ok(Fate::Kept)
    }
}

impl Fields {
    fn apply<'a>(&'a self, object: &mut Object<'a>, run: &mut Run<'a, '_>) -> Result<Fate, Box<RuleError>> {
        let (came_empty, mut moved_out) = (object.fields.is_empty(), false);
        try_retain(&mut object.fields, |_, (key, node)| {
            let carry = self.named.get(key).unwrap_or(&self.others);
            if carry.is_copy() {
                return Ok(true);
            }
            let fate = carry.apply(node, run).map_err(|failure| failure.under(&Path::from_iter([&key])))?;
            moved_out |= matches!(fate, Fate::Moved);
            Ok(matches!(fate, Fate::Kept))
        })?;
        Ok(match self.when_empty {
            _ if !object.fields.is_empty() => Fate::Kept,
            WhenEmpty::Keep => Fate::Kept,
            _ if moved_out => Fate::Moved,
            WhenEmpty::VanishIfMovedOut => Fate::Kept,
            WhenEmpty::VanishIfEmptied if came_empty => Fate::Kept,
            WhenEmpty::VanishIfEmptied | WhenEmpty::Vanish => Fate::Dropped,
        })
    }
}

fn empty_objects(node: &mut Node<'_>, levels: usize) -> Result<(), ValueError> {
    if let Some(object) = node.as_object() {
        object.fields.clear();
    } else if let Some(list) = node.as_list() {
        let levels =
            levels.checked_sub(1).ok_or_else(|| ValueError::new("its lists are nested over 128 levels deep"))?;
        list.open_items();
        list.items.iter_mut().try_for_each(|item| empty_objects(item, levels))?;
    }
    Ok(())
}

fn try_retain<T>(
    items: &mut Vec<T>,
    mut keep: impl FnMut(usize, &mut T) -> Result<bool, Box<RuleError>>,
) -> Result<(), Box<RuleError>> {
    let (mut result, mut position) = (Ok(()), 0);
    items.retain_mut(|item| {
        position += 1;
        result.is_err()
            || keep(position - 1, item).unwrap_or_else(|failure| {
                result = Err(failure);
                true
            })
    });
    result
}
