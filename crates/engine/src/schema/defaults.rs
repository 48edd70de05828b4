//! Tells a value that the apiserver may have filled in from one that a client wrote.

use std::collections::HashMap;

use serde_json::Value;

use super::Schema;
use crate::json::same_value;

/// Every default of every version, by field name. A version further along the route, or a later schema,
/// may fill one in before an object comes back, and that is no edit.
#[derive(Debug, Default)]
pub(crate) struct KnownDefaults(HashMap<String, Vec<Value>>);

impl KnownDefaults {
    pub fn of<'s>(schemas: impl Iterator<Item = &'s Schema>) -> Self {
        let mut known = Self::default();
        schemas.for_each(|schema| known.learn(schema));
        known
    }

    fn learn(&mut self, schema: &Schema) {
        for (key, field) in &schema.properties {
            if let Some(default) = &field.default {
                let known = self.0.entry(key.clone()).or_default();
                if !known.contains(default) {
                    known.push(default.clone());
                }
            }
        }
        for inner in schema.inner() {
            self.learn(inner);
        }
    }

    /// Where a name has several defaults, going from one to another is a real change, so none counts.
    fn is_default(&self, key: &str, value: &Value) -> bool {
        self.0.get(key).is_some_and(|known| matches!(&known[..], [only] if same_value(only, value)))
    }

    /// Returns whether anything went.
    pub fn strip(&self, value: &mut Value) -> bool {
        let mut stripped = false;
        match value {
            Value::Object(fields) => fields.retain(|key, field| {
                let goes = self.is_default(key, field) || {
                    stripped |= self.strip(field);
                    self.is_default(key, field)
                };
                stripped |= goes;
                !goes
            }),
            Value::Array(items) => items.iter_mut().for_each(|item| stripped |= self.strip(item)),
            _ => {}
        }
        stripped
    }

    pub fn has_one_for(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }
}
