//! What a stored object looks like at each version, under one set of schemas and rules.

use conversion_engine::{ConvertError, PRESERVED_PREFIX, Plan};
use serde_json::Value;

use crate::compare::{Difference, differences};
use crate::versions::{Version, Versions, version_of};

#[derive(Clone, Copy)]
pub struct Views<'v> {
    pub versions: &'v Versions,
    /// Without one, the apiserver only relabels objects.
    pub plan: Option<&'v Plan>,
}

impl Views<'_> {
    /// Whether objects can be converted to this version.
    pub fn reaches(&self, version: &str) -> bool {
        self.versions.get(version).is_ok() && self.plan.is_none_or(|plan| plan.route(plan.hub(), version).is_some())
    }

    /// A read of a stored object: it is pruned and defaulted in its own version, converted, and pruned again.
    pub fn read(&self, stored: &Value, at: &Version) -> Result<Value, ConvertError> {
        let mut object = stored.clone();
        if let Some(own) = version_of(stored).and_then(|name| self.versions.get(name).ok()) {
            own.schema.prune(&mut object);
            own.schema.apply_defaults(&mut object);
        }
        match self.plan {
            Some(plan) => object = plan.convert_value(&object, &at.api_version)?,
            None => object["apiVersion"] = at.api_version.as_str().into(),
        }
        at.schema.prune(&mut object);
        Ok(object)
    }

    /// What a client gets to work with: a read, less the annotations that hold kept data.
    pub fn shown(&self, stored: &Value, at: &Version) -> Result<Value, ConvertError> {
        self.read(stored, at).map(without_kept_data)
    }
}

/// The values of preservation's annotations.
pub fn kept_annotations(object: &Value) -> impl Iterator<Item = &str> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter(|(key, _)| key.starts_with(PRESERVED_PREFIX)).filter_map(|(_, text)| text.as_str())
}

pub fn has_kept_data(object: &Value) -> bool {
    kept_annotations(object).next().is_some()
}

pub fn without_kept_data(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        // The mark of an incomplete view may be a label.
        for map in ["annotations", "labels"] {
            if let Some(entries) = metadata.get_mut(map).and_then(Value::as_object_mut) {
                entries.retain(|key, _| !key.starts_with(PRESERVED_PREFIX));
            }
        }
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
    object
}

/// The values that are lost or changed. Fields and list items that only appear are left out.
pub fn alterations<'v>(before: &'v Value, after: &'v Value) -> Vec<Difference<'v>> {
    let mut found = differences(before, after);
    found.retain(|difference| match (difference.before, difference.after) {
        (None | Some(Value::Null), _) => false,
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            let mut after = after.iter();
            !before.iter().all(|item| after.any(|candidate| alterations(item, candidate).is_empty()))
        }
        _ => true,
    });
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_only_appears_alters_nothing() {
        let before = json!({"size": 1, "unset": null, "reeds": [{"dents": 8}, {"dents": 10}]});
        let altered = |after: Value| -> Vec<String> {
            alterations(&before, &after).iter().map(|difference| difference.field.to_string()).collect()
        };
        let grown = json!([{"dents": 8, "steel": true}, {"dents": 9}, {"dents": 10}]);
        assert_eq!(altered(json!({"size": 1, "unset": 2, "new": 3, "reeds": grown})), [""; 0]);
        assert_eq!(altered(json!({"size": 2, "reeds": [{"dents": 8}, {}]})), ["reeds[1].dents", "size"]);
        assert_eq!(altered(json!({"reeds": [{"dents": 10}, {"dents": 9}, {"dents": 8}]})), ["reeds", "size"]);
    }
}
