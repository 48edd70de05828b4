//! Makes a value that shows a fault as small as it can be while it still does.

use conversion_engine::pointer_segment;
use conversion_engine::schema::Schema;
use serde_json::{Value, json};

use crate::is_resource;

const MAX_TRIALS: usize = 5_000;

/// Removes fields and items, and simplifies scalars, for as long as `still_fails` holds. A valid value stays valid,
/// and a resource keeps its `apiVersion`, `kind` and name.
pub fn shrink(schema: &Schema, value: Value, still_fails: impl FnMut(&Value) -> bool) -> Value {
    let violations = schema.validate(&value).len();
    let mut shrinker = Shrinker { schema, smallest: value, violations, still_fails, trials: 0 };
    loop {
        let before = shrinker.smallest.clone();
        shrinker.visit("");
        if shrinker.smallest == before {
            return before;
        }
    }
}

struct Shrinker<'s, F> {
    schema: &'s Schema,
    smallest: Value,
    violations: usize,
    still_fails: F,
    trials: usize,
}

impl<F: FnMut(&Value) -> bool> Shrinker<'_, F> {
    /// Keeps the edit if the fault survives it.
    fn attempt(&mut self, pointer: &str, edit: impl FnOnce(&mut Value)) -> bool {
        self.trials += 1;
        if self.trials > MAX_TRIALS {
            return false;
        }
        let mut candidate = self.smallest.clone();
        edit(candidate.pointer_mut(pointer).expect("only existing values are visited"));
        let violations = self.schema.validate(&candidate).len();
        let kept = violations <= self.violations && (self.still_fails)(&candidate);
        if kept {
            (self.smallest, self.violations) = (candidate, violations);
        }
        kept
    }

    fn visit(&mut self, pointer: &str) {
        match self.smallest.pointer(pointer).cloned().unwrap_or_default() {
            Value::Object(fields) => {
                for key in fields.keys() {
                    let child = format!("{pointer}/{}", pointer_segment(key));
                    let remove = |parent: &mut Value| drop(parent.as_object_mut().map(|fields| fields.remove(key)));
                    let (is_identity, is_metadata) = match child.as_str() {
                        _ if !is_resource(self.schema) => (false, false),
                        "/apiVersion" | "/kind" | "/metadata/name" => (true, false),
                        other => (false, other == "/metadata"),
                    };
                    if !is_identity && (is_metadata || !self.attempt(pointer, remove)) {
                        self.visit(&child);
                    }
                }
            }
            Value::Array(items) => {
                for index in (0..items.len()).rev() {
                    let remove = |parent: &mut Value| drop(parent.as_array_mut().map(|items| items.remove(index)));
                    if !self.attempt(pointer, remove) {
                        self.visit(&format!("{pointer}/{index}"));
                    }
                }
            }
            scalar => {
                for simpler in simplest_like(&scalar).into_iter().take_while(|simpler| *simpler != scalar) {
                    if self.attempt(pointer, |value| *value = simpler) {
                        break;
                    }
                }
            }
        }
    }
}

/// Simplest first. Zero values come late, so that one in the result is there because it matters.
fn simplest_like(scalar: &Value) -> Vec<Value> {
    match scalar {
        Value::String(_) => vec![json!("a"), json!("b")],
        Value::Number(_) => vec![json!(1), json!(2), json!(-1), json!(0.5)],
        Value::Bool(_) => vec![json!(true)],
        _ => Vec::new(),
    }
}
