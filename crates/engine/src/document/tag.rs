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

    /// Tags each open item of each open list, and notes where it now stands.
    pub fn number_items(&mut self, node: &mut Node<'_>) {
        match node {
            Node::Json(_) => {}
            Node::Object(object) => {
                object.origin = None;
                object.fields.iter_mut().for_each(|(_, field)| self.number_items(field));
            }
            Node::List(list) => {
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
}
