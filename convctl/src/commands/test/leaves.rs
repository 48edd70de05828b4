//! An object as server-side apply sees it: a set of leaves, each of which a manager may own alone.

use conversion_engine::schema::{ListType, Schema};
use serde_json::{Map, Value};

pub struct Leaves<'l> {
    schema: &'l Schema,
    object: &'l Value,
}

/// Is asked about each leaf in turn.
type Keep<'k> = &'k mut dyn FnMut() -> bool;

impl<'l> Leaves<'l> {
    pub fn of(schema: &'l Schema, object: &'l Value) -> Self {
        Self { schema, object }
    }

    pub fn count(&self) -> usize {
        let mut count = 0;
        self.walk(&mut || {
            count += 1;
            false
        });
        count
    }

    /// The object with only the leaves that are true in `kept`, and its identity.
    pub fn subset(&self, kept: &[bool]) -> Value {
        let mut kept = kept.iter();
        self.walk(&mut || kept.next() == Some(&true))
    }

    fn walk(&self, keep: Keep<'_>) -> Value {
        let mut root = fields(self.schema, self.object, &["apiVersion", "kind", "metadata"], keep);
        if let Some((schema, metadata)) = self.schema.field("metadata").zip(root.get_mut("metadata")) {
            *metadata = fields(schema, metadata, &["name", "namespace"], keep).into();
        }
        root.into()
    }
}

fn fields(schema: &Schema, object: &Value, fixed: &[&str], keep: Keep<'_>) -> Map<String, Value> {
    let field = |(key, value): (&String, &Value)| {
        let value = if fixed.contains(&key.as_str()) { value.clone() } else { part(schema.field(key)?, value, keep)? };
        Some((key.clone(), value))
    };
    object.as_object().into_iter().flatten().filter_map(field).collect()
}

/// `None` if no leaf of the value is kept.
fn part(schema: &Schema, value: &Value, keep: Keep<'_>) -> Option<Value> {
    match value {
        Value::Object(all) if !schema.atomic && !all.is_empty() => {
            Some(fields(schema, value, &[], keep)).filter(|kept| !kept.is_empty()).map(Value::from)
        }
        Value::Array(all) if schema.list_type != ListType::Atomic && !all.is_empty() => {
            let kept: Vec<Value> = all.iter().filter_map(|value| item(schema, value, keep)).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        _ => keep().then(|| value.clone()),
    }
}

/// A keyed item is a leaf itself, and its keys stay for as long as anything of it does.
fn item(list: &Schema, value: &Value, keep: Keep<'_>) -> Option<Value> {
    let is_kept = keep();
    match &list.list_type {
        ListType::Map(keys) if !list.item().atomic => {
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            let kept = fields(list.item(), value, &keys, keep);
            (is_kept || kept.keys().any(|key| !keys.contains(&key.as_str()))).then(|| kept.into())
        }
        _ => is_kept.then(|| value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn atomic_values_stay_whole_and_items_keep_their_keys() {
        let text = json!({"type": "string"});
        let record = json!({"type": "object", "properties": {"id": text, "dye": text}});
        let spec = json!({"type": "object", "properties": {
            "atomic": {"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
            "keyed": {"type": "array", "items": record, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]},
            "plain": {"type": "array", "items": record},
            "set": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        }});
        let schema = Schema::parse_root(&json!({"type": "object", "properties": {"spec": spec}}));
        let (thread, atomic) = (json!({"id": "a", "dye": "woad"}), json!({"a": "1", "b": "2"}));
        let spec = json!({"atomic": atomic, "keyed": [thread], "plain": [thread, thread], "set": ["x", "y"]});
        let object = json!({"kind": "Loom", "metadata": {"name": "floor"}, "spec": spec});
        let leaves = Leaves::of(&schema, &object);
        let alone =
            |leaf: usize| leaves.subset(&(0..leaves.count()).map(|it| it == leaf).collect::<Vec<_>>())["spec"].take();
        let expected = json!([
            {"atomic": atomic}, {"keyed": [{"id": "a"}]}, {"keyed": [thread]}, {"plain": [thread, thread]},
            {"set": ["x"]}, {"set": ["y"]},
        ]);
        assert_eq!((0..leaves.count()).map(alone).collect::<Value>(), expected);
        assert_eq!(leaves.subset(&[true; 6]), object);
        assert_eq!(leaves.subset(&[]), json!({"kind": "Loom", "metadata": {"name": "floor"}}));
    }
}
