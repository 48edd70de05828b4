//! Generated objects of a version.

mod forms;
mod hints;
mod probes;

use conversion_engine::{Path, Rules, pointer_segment};
use conversion_sampler::Sampler;
pub use forms::is_word;
pub use probes::{Probes, Recipe};
use serde_json::Value;

use crate::versions::Version;

/// Each round mends one broken validation.
const MAX_REPAIRS: usize = 40;

pub struct Generator {
    sampler: Sampler,
    /// The labels and annotations that rules delete. No schema lists them.
    deleted: Vec<Path>,
    kind: String,
    seed: u64,
}

impl Generator {
    pub fn new(rules: &Rules, kind: &str, seed: u64) -> Self {
        Self { sampler: hints::sampler_for(rules), deleted: hints::deleted_slots(rules), kind: kind.to_owned(), seed }
    }

    pub fn seed_of(&self, index: usize) -> u64 {
        // Spread out, so that neighbouring values of --seed share no objects.
        self.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(index as u64)
    }

    /// It fits the schema, but may break its `x-kubernetes-validations`.
    pub fn whole(&self, version: &Version, index: usize) -> Value {
        let mut object = self.identified(version, self.sampler.generate(&version.schema, self.seed_of(index)));
        for slot in self.deleted.iter().filter(|_| index % 3 == 1) {
            object[&slot[0]][&slot[1]][&slot[2]] = "true".into();
        }
        object
    }

    /// It may lack required fields.
    pub fn partial(&self, version: &Version, index: usize) -> Value {
        self.identified(version, self.sampler.generate_partial(&version.schema, self.seed_of(index)))
    }

    fn identified(&self, version: &Version, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".to_owned(), version.api_version.as_str().into());
            fields.insert("kind".to_owned(), self.kind.as_str().into());
        }
        object
    }
}

/// The object without the optional parts that break the version's `x-kubernetes-validations`. `None` if the apiserver
/// would still refuse it.
pub fn repaired(version: &Version, mut object: Value) -> Option<Value> {
    let broken = |object: &Value| {
        let mut object = object.clone();
        version.schema.apply_defaults(&mut object);
        version.schema.validate(&object).is_empty().then(|| version.validations().check(&object))
    };
    for _ in 0..MAX_REPAIRS {
        let before = broken(&object)?;
        let Some(pointer) = before.last().map(|last| last.pointer.clone()) else { return Some(object) };
        // A field inside the value may be enough. Otherwise the value goes, or the nearest one around it that may.
        let keys = object.pointer(&pointer).and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let inside = keys.map(|key| format!("{pointer}/{}", pointer_segment(key)));
        let around = std::iter::successors(Some(pointer.as_str()), |outer| Some(outer.rsplit_once('/')?.0));
        let mut candidates = inside.chain(around.map(str::to_owned)).filter_map(|pointer| without(&object, &pointer));
        object = candidates.find(|smaller| broken(smaller).is_some_and(|after| after.len() < before.len()))?;
    }
    None
}

fn without(object: &Value, pointer: &str) -> Option<Value> {
    let (parent, key) =
        pointer.rsplit_once('/').filter(|_| !["/apiVersion", "/kind", "/metadata"].contains(&pointer))?;
    let mut smaller = object.clone();
    match smaller.pointer_mut(parent)? {
        Value::Object(fields) => fields.remove(&key.replace("~1", "/").replace("~0", "~"))?,
        Value::Array(items) => items.remove(key.parse().ok().filter(|index| *index < items.len())?),
        _ => return None,
    };
    Some(smaller)
}
