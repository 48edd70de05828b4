//! Marks in one version's schema the defaults that only other versions give its fields.

use std::sync::Arc;

use super::Schema;

impl Schema {
    /// `others` are the other versions' schemas at the same path. Whatever needs no mark is shared with `self`.
    pub(crate) fn with_foreign_defaults(self: &Arc<Self>, others: &[&Arc<Self>]) -> Arc<Self> {
        let has_defaults = |other: &&&Arc<Self>| other.default.is_some() || other.has_defaults_inside;
        let others: Vec<_> = others.iter().filter(has_defaults).filter(|other| **other != self).collect();
        if others.is_empty() {
            return Arc::clone(self);
        }
        let mut marked = Self::clone(self);
        marked.foreign_default =
            others.iter().find_map(|other| other.default.clone()).filter(|_| self.default.is_none());
        for (key, field) in &mut marked.properties {
            *field = field.with_foreign_defaults(
                &others.iter().filter_map(|other| other.properties.get(key)).collect::<Vec<_>>(),
            );
        }
        if let Some(item) = &mut marked.items {
            *item =
                item.with_foreign_defaults(&others.iter().filter_map(|other| other.items.as_ref()).collect::<Vec<_>>());
        }
        if let Some(value) = &mut marked.values {
            *value = value
                .with_foreign_defaults(&others.iter().filter_map(|other| other.values.as_ref()).collect::<Vec<_>>());
        }
        Arc::new(marked)
    }
}
