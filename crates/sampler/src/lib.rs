//! Generates objects from a schema, and shrinks one that shows a fault.
//!
//! The same schema, options and seed always give the same value. It is valid unless the schema cannot be satisfied
//! within a few tries; CEL validation rules are not looked at. Its size does not grow with the schema's.

mod branches;
mod draw;
mod numbers;
mod pattern;
mod shrink;
pub mod texts;

use std::collections::BTreeMap;

use conversion_engine::schema::Schema;
use serde_json::Value;
pub use shrink::shrink;

/// A valid value. A resource gets a stand-in `apiVersion` and `kind`, for the caller to replace.
pub fn generate(schema: &Schema, seed: u64) -> Value {
    Sampler::default().generate(schema, seed)
}

/// A generator that can be told which values matter.
#[derive(Clone, Debug, Default)]
pub struct Sampler {
    hints: BTreeMap<String, Vec<Value>>,
}

impl Sampler {
    /// Makes fields of this name mostly take one of `values`, where it is valid. A map takes them as its keys.
    pub fn favour(&mut self, field: &str, values: impl IntoIterator<Item = Value>) {
        self.hints.entry(field.to_owned()).or_default().extend(values);
    }

    /// As [`generate`].
    pub fn generate(&self, schema: &Schema, seed: u64) -> Value {
        draw::Draw::new(self, seed, false).root(schema)
    }

    /// A value that may lack required fields, as server-side apply sends for conversion. List keys are always there.
    pub fn generate_partial(&self, schema: &Schema, seed: u64) -> Value {
        draw::Draw::new(self, seed, true).root(schema)
    }

    fn hints(&self, field: &str) -> &[Value] {
        self.hints.get(field).map_or(&[], Vec::as_slice)
    }
}

/// Whether a node has `apiVersion`, `kind` and `metadata` as the apiserver defines them.
fn is_resource(schema: &Schema) -> bool {
    schema.is_embedded_resource()
        || (RESOURCE_FIELDS.iter().all(|field| schema.properties.contains_key(*field))
            && schema.properties["metadata"].open)
}

const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

fn pick<'i, T>(rng: &mut fastrand::Rng, items: &'i [T]) -> &'i T {
    &items[rng.usize(..items.len())]
}
