//! A trie of the containers that a conversion will look into.

use super::{Keyed, Node};
use crate::path::EACH;

#[derive(Clone, Debug, Default)]
pub(crate) struct Shape {
    fields: Keyed<Shape>,
    /// For list items, and for fields that are not named.
    each: Option<Box<Shape>>,
}

impl Shape {
    /// Opens everything down to and including `path`, and returns the shape there.
    pub fn open(&mut self, path: &[String]) -> &mut Self {
        path.iter().fold(self, |shape, key| shape.open_field(key))
    }

    pub fn open_field(&mut self, key: &str) -> &mut Self {
        if key == EACH {
            return self.each.get_or_insert_default();
        }
        self.fields.get_or_default(key)
    }

    /// Opens in a node what the parser would have.
    pub fn open_in(&self, node: &mut Node<'_>) {
        if let Some(object) = node.as_object() {
            for (key, field) in &mut object.fields {
                self.field(key).inspect(|shape| shape.open_in(field));
            }
        } else if let Some((list, each)) = node.as_list().zip(self.each()) {
            list.items.iter_mut().for_each(|item| each.open_in(item));
        }
    }

    pub(super) fn field(&self, key: &str) -> Option<&Self> {
        self.fields.get(key).or_else(|| self.each())
    }

    pub(super) fn each(&self) -> Option<&Self> {
        self.each.as_deref()
    }
}
