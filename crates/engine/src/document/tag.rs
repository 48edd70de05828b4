//! Marks that list items bear through a conversion, whatever the rules do to their lists.

use std::num::NonZeroU32;

use super::{Node, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tag(NonZeroU32);

/// Gives out the tags of one object.
#[derive(Default)]
pub(crate) struct Tags(u32);

impl Tags {
    /// The object's tag, which is new if it had none.
    pub fn give(&mut self, object: &mut Object<'_>) -> Tag {
        *object.tag.get_or_insert_with(|| {
            self.0 += 1;
            Tag(NonZeroU32::MIN.saturating_add(self.0))
        })
    }

    /// Tags each open item of each open list, and notes where it now stands. Whatever an earlier rule only implied is
    /// from now on there, as it is for a client of this version.
    pub fn number_items(&mut self, node: &mut Node<'_>) {
        match node {
            Node::Json(_) => {}
            Node::Object(object) => {
                (object.origin, object.implied) = (None, false);
                object.fields.iter_mut().for_each(|(_, field)| self.number_items(field));
            }
            Node::List(list) => {
                list.implied = false;
                for (position, item) in (0..).zip(&mut list.items) {
                    self.number_items(item);
                    if let Node::Object(object) = item {
                        object.origin = Some(position);
                        self.give(object);
                    }
                }
            }
        }
    }
}

impl Node<'_> {
    pub fn tag(&self) -> Option<Tag> {
        if let Self::Object(object) = self { object.tag } else { None }
    }

    /// Gives a value that has been hidden and restored the marks that it had `earlier`.
    pub fn retag(&mut self, earlier: &mut Node<'_>) {
        match self {
            Self::Json(_) => {}
            Self::Object(now) => {
                let Some(earlier) = earlier.as_object().map(Object::sort) else { return };
                now.tag = now.tag.or(earlier.tag);
                for (key, field) in now.fields.iter_mut().filter(|(_, field)| !matches!(field, Node::Json(_))) {
                    if let Some(earlier) = earlier.get_sorted(key) {
                        field.retag(earlier);
                    }
                }
            }
            Self::List(now) => {
                let Some(earlier) = earlier.as_list() else { return };
                now.was_kept = earlier.was_kept;
                let is_as_long = now.items.len() == earlier.items.len();
                for (item, earlier) in now.items.iter_mut().zip(&mut earlier.items).filter(|_| is_as_long) {
                    if item.tag().is_none_or(|tag| Some(tag) == earlier.tag()) {
                        item.retag(earlier);
                    }
                }
            }
        }
    }
}
