//! What the apiserver does to an object before it validates it.

use serde_json::Value;

use super::{HOLLOW, Kind, Malformed, Schema, coerce_metadata};
use crate::budget::{self, Allowance};
use crate::document::{Node, RawJson};

impl Schema {
    /// Removes undeclared fields, and nulls that are neither nullable nor defaulted.
    pub fn prune(&self, value: &mut Value) {
        match value {
            _ if self.is_object_meta => _ = coerce_metadata(value, Malformed::Left),
            Value::Object(_) if self.is_schemaless() || self.is_closed => {}
            Value::Object(fields) => fields.retain(|key, field| {
                self.field(key).is_some_and(|schema| {
                    if field.is_null() && !schema.nullable {
                        return schema.default.is_some();
                    }
                    schema.prune(field);
                    true
                })
            }),
            Value::Array(items) => {
                // The apiserver lets a list pass for a string that has a format.
                let schema = if self.kind == Kind::String && self.format.is_some() { &*HOLLOW } else { self.item() };
                for item in items {
                    schema.prune(item);
                }
            }
            _ => {}
        }
    }

    /// Whether [`Self::prune`] would leave every key of an object. Without enough memory for one level of it, it is not known to.
    pub fn declares_all_of(&self, object: RawJson<&str>) -> bool {
        let (declares, shortage) =
            budget::within(&mut { Allowance::OBJECT }, || self.declares(Node::Json(object.get().into())));
        declares && shortage.is_none()
    }

    fn declares(&self, mut node: Node<'_>) -> bool {
        if self.is_object_meta || self.is_schemaless() || self.is_closed {
            return true;
        }
        budget::borrowing(|| {
            if let Some(object) = node.as_object() {
                object
                    .fields
                    .drain(..)
                    .all(|(key, field)| self.field(&key).is_some_and(|schema| schema.declares(field)))
            } else {
                node.as_list().is_none_or(|list| list.items.drain(..).all(|item| self.item().declares(item)))
            }
        })
    }

    /// Fills in defaults, where the parent exists. Returns whether anything changed.
    pub fn apply_defaults(&self, value: &mut Value) -> bool {
        let mut node = Node::from_value(value);
        let defaulted = self.default_node(&mut node).then(|| node.to_value().ok()).flatten();
        defaulted.map(|defaulted| *value = defaulted).is_some()
    }

    pub(crate) fn default_node(&self, node: &mut Node<'_>) -> bool {
        let mut changed = false;
        if let (true, false, Some(default)) = (node.is_null(), self.nullable, &self.default) {
            *node = Node::from_value(default);
            changed = true;
        }
        if !self.has_defaults_inside {
            return changed;
        }
        if let Some(object) = node.as_object() {
            for (key, schema) in &self.properties {
                if let Some(default) = schema.default.as_ref().filter(|_| object.get_mut(key).is_none()) {
                    object.fields.push((key.clone().into(), Node::from_value(default)));
                    changed = true;
                }
            }
            for (key, field) in &mut object.fields {
                changed |= self.field(key).is_some_and(|schema| schema.default_node(field));
            }
        } else if let Some(list) = node.as_list() {
            for item in &mut list.items {
                changed |= self.item().default_node(item);
            }
        }
        changed
    }

    /// Takes out each field that has its default value.
    pub(crate) fn remove_defaults(&self, node: &mut Node<'_>) {
        if !self.has_defaults_inside {
        } else if let Some(object) = node.as_object() {
            object.fields.retain_mut(|(key, field)| {
                let Some(schema) = self.field(key) else { return true };
                let is_default =
                    |field: &Node<'_>| schema.default.as_ref().is_some_and(|default| field.equals(default));
                let was_default = is_default(field);
                schema.remove_defaults(field);
                !was_default && !is_default(field)
            });
        } else if let Some(list) = node.as_list() {
            list.items.iter_mut().for_each(|item| self.item().remove_defaults(item));
        }
    }

    /// Takes out of the value whatever does not fit, and returns whether the value itself can stay.
    pub(crate) fn keep_fitting(&self, value: &mut Value) -> bool {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, field| self.field(key).is_some_and(|schema| schema.keep_fitting(field)));
            }
            Value::Array(items) => items.retain_mut(|item| self.item().keep_fitting(item)),
            _ => {}
        }
        Kind::of(value).is_none_or(|kind| self.kind.holds(kind))
    }

    /// Whether the value has only declared fields, each of its declared type. Server-side apply needs no more.
    pub(crate) fn fits(&self, value: &Value) -> bool {
        Kind::of(value).is_none_or(|kind| self.kind.holds(kind))
            && match value {
                _ if self.is_schemaless() => true,
                Value::Object(fields) => {
                    fields.iter().all(|(key, field)| self.field(key).is_some_and(|schema| schema.fits(field)))
                }
                Value::Array(items) => items.iter().all(|item| self.item().fits(item)),
                _ => true,
            }
    }
}
