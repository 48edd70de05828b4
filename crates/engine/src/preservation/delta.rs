//! What must be done to one value to get another. List items are given by position.

use std::collections::HashSet;

use serde_json::Value;

use super::entry::Selector;
use crate::document::{List, Node, Object, RawJson, Tag};

#[derive(Clone, Debug)]
pub(super) enum Delta {
    Set(RawJson),
    Unset,
    Fields(Vec<(String, Delta)>),
    Items(Items),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Items {
    pub changed: Vec<(usize, Delta)>,
    /// The positions of some items, in the order in which they should stand.
    pub order: Vec<usize>,
    /// By ascending position.
    pub inserted: Vec<Insertion>,
}

#[derive(Clone, Debug)]
pub(super) struct Insertion {
    pub selector: Selector,
    pub at: usize,
    pub item: RawJson,
    /// The rest of an item that was inserted with only its keys.
    pub inside: Option<Delta>,
}

impl Items {
    pub fn into_delta(self) -> Option<Delta> {
        (!self.changed.is_empty() || self.reshapes()).then_some(Delta::Items(self))
    }

    fn reshapes(&self) -> bool {
        !self.order.is_empty() || !self.inserted.is_empty()
    }

    fn apply(self, list: &mut List<'_>) {
        let mut items: Vec<Option<Node<'_>>> = std::mem::take(&mut list.items).into_iter().map(Some).collect();
        for (position, delta) in self.changed {
            if let Some(item) = items.get_mut(position) {
                *item = delta.apply(item.take());
            }
        }
        // The ordered items change places among themselves, and any others stay where they are.
        let (mut places, moving): (Vec<usize>, Vec<Node<'_>>) =
            self.order.iter().filter_map(|position| Some((*position, items.get_mut(*position)?.take()?))).unzip();
        places.sort_unstable();
        for (place, item) in places.into_iter().zip(moving) {
            items[place] = Some(item);
        }
        list.items.extend(items.into_iter().flatten());
        for Insertion { at, item, inside, .. } in self.inserted {
            let item = Some(node(item));
            if let Some(item) = if let Some(inside) = inside { inside.apply(item) } else { item } {
                list.items.insert(at.min(list.items.len()), item);
            }
        }
    }
}

impl Delta {
    /// `None` is an absent value.
    pub fn apply(self, value: Option<Node<'_>>) -> Option<Node<'_>> {
        match self {
            Self::Set(new) => Some(node(new)),
            Self::Unset => None,
            Self::Fields(fields) => {
                let existed = value.is_some();
                let mut value =
                    value.filter(|value| !value.is_null()).unwrap_or_else(|| Node::Object(Object::default()));
                let Some(object) = value.as_object() else { return Some(value) };
                let (known, mut removed) = (object.sort().fields.len(), Vec::new());
                for (key, delta) in fields {
                    match object.fields[..known].binary_search_by(|(name, _)| (**name).cmp(&key)) {
                        Ok(at) => match delta.apply(Some(object.fields[at].1.take())) {
                            Some(field) => object.fields[at].1 = field,
                            None => removed.push(at),
                        },
                        Err(_) => object.fields.extend(delta.apply(None).map(|field| (key.into(), field))),
                    }
                }
                removed.sort_unstable();
                let mut positions = 0..;
                object.fields.retain(|_| positions.next().is_none_or(|at| removed.binary_search(&at).is_err()));
                (existed || !object.fields.is_empty()).then_some(value)
            }
            Self::Items(items) => {
                let existed = value.is_some();
                let mut value = value.filter(|value| !value.is_null()).unwrap_or_else(|| Node::List(List::default()));
                let Some(list) = value.as_list() else { return Some(value) };
                items.apply(list);
                (existed || !list.items.is_empty()).then_some(value)
            }
        }
    }

    /// Whether two deltas for `value` both change some part of it. Adds the tags of the items in which they do.
    pub fn overlaps(&self, other: &Self, mut value: Option<&mut Node<'_>>, items: &mut HashSet<Tag>) -> bool {
        match (self, other) {
            (Self::Fields(own), Self::Fields(other)) => shared(own, other).fold(false, |found, (key, own, other)| {
                own.overlaps(other, value.as_mut().and_then(|value| value.find(&[key])), items) | found
            }),
            (Self::Items(own), Self::Items(other)) => {
                let both_reshape = own.reshapes() && other.reshapes();
                shared(&own.changed, &other.changed).fold(both_reshape, |found, (position, own, other)| {
                    let mut item = value.as_mut().and_then(|value| value.as_list()?.items.get_mut(*position));
                    let overlaps = own.overlaps(other, item.as_deref_mut(), items);
                    items.extend(item.and_then(|item| item.tag()).filter(|_| overlaps));
                    overlaps | found
                })
            }
            _ => true,
        }
    }
}

/// Both lists are sorted, as a diff leaves them.
fn shared<'d, K: Ord>(
    own: &'d [(K, Delta)],
    other: &'d [(K, Delta)],
) -> impl Iterator<Item = (&'d K, &'d Delta, &'d Delta)> {
    own.iter().filter_map(|(key, delta)| {
        Some((key, delta, &other[other.binary_search_by(|(known, _)| known.cmp(key)).ok()?].1))
    })
}

/// Opened throughout, since items that open later take their position to be their origin, and these have none.
fn node(value: RawJson) -> Node<'static> {
    let container = value.is_container().then(|| value.to_value()).flatten();
    container.map_or_else(|| value.into_node(), opened)
}

fn opened(value: Value) -> Node<'static> {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, field)| (key.into(), opened(field))).collect();
            Node::Object(Object { fields, ..Object::default() })
        }
        Value::Array(items) => {
            Node::List(List { items: items.into_iter().map(opened).collect(), was_kept: true, ..List::default() })
        }
        scalar => Node::from_value(&scalar),
    }
}
