//! Sets of field paths, and what server-side apply does to a value with them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::schema::child;

/// Each step is spelled as in `fieldsV1`: `f:key`, `k:{"name":"a"}` or `v:"a"`.
pub(crate) type Path = Vec<String>;
pub(crate) type Set = BTreeSet<Path>;

/// A value inside another.
struct Part<'a> {
    step: String,
    value: &'a Value,
    schema: &'a Value,
    /// A declared property, as opposed to a map's entry or a list's item.
    is_named: bool,
}

fn item_step(item: &Value, list: &Value) -> String {
    match list["x-kubernetes-list-map-keys"][0].as_str() {
        Some(key) => format!("k:{}", json!({key: item[key]})),
        None => format!("v:{item}"),
    }
}

/// `None` for a scalar, a null or an atomic value.
fn parts<'a>(value: &'a Value, schema: &'a Value) -> Option<Vec<Part<'a>>> {
    match value {
        Value::Object(fields) if !is_atomic(schema) => Some(
            fields
                .iter()
                .map(|(key, value)| Part {
                    step: format!("f:{key}"),
                    value,
                    schema: child(schema, key).unwrap_or(&Value::Null),
                    is_named: schema["properties"].get(key).is_some(),
                })
                .collect(),
        ),
        Value::Array(items) if !is_atomic(schema) => Some(
            items
                .iter()
                .map(|value| Part { step: item_step(value, schema), value, schema: &schema["items"], is_named: false })
                .collect(),
        ),
        _ => None,
    }
}

fn is_atomic(schema: &Value) -> bool {
    schema["x-kubernetes-map-type"] == "atomic"
        || schema["type"] == "array" && schema["x-kubernetes-list-type"].is_null()
}

fn visit<'a>(value: &'a Value, schema: &'a Value, path: &mut Path, see: &mut impl FnMut(&Path, &Part<'a>)) {
    for part in parts(value, schema).unwrap_or_default() {
        path.push(part.step.clone());
        see(path, &part);
        visit(part.value, part.schema, path, see);
        path.pop();
    }
}

/// What applying this value would own. A declared object or list that has content is not itself a member.
pub(super) fn field_set(value: &Value, schema: &Value) -> Set {
    let mut set = Set::new();
    visit(value, schema, &mut Path::new(), &mut |path, part| {
        let is_container = !is_atomic(part.schema)
            && (part.value.is_array() || part.value.as_object().is_some_and(|fields| !fields.is_empty()));
        if !part.is_named || !is_container {
            set.insert(path.clone());
        }
    });
    set
}

/// The set, and each declared property on the way to one of its members.
pub(super) fn with_named_parents(set: &Set, root: &Value) -> Set {
    let mut completed = set.clone();
    for path in set {
        let mut schema = root;
        for (depth, step) in path.iter().enumerate() {
            let key = step.strip_prefix("f:");
            if key.is_some_and(|key| schema["properties"].get(key).is_some()) && !completed.contains(&path[..=depth]) {
                completed.insert(path[..=depth].to_vec());
            }
            schema = key.map_or(&schema["items"], |key| child(schema, key).unwrap_or(&Value::Null));
        }
    }
    completed
}

#[derive(Default)]
pub(crate) struct Comparison {
    /// Added or modified.
    pub changed: Set,
    pub removed: Set,
}

pub(crate) fn compare(old: &Value, new: &Value, schema: &Value) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.add([old, new], schema, &mut Path::new());
    comparison
}

impl Comparison {
    fn add(&mut self, values: [&Value; 2], schema: &Value, path: &mut Path) {
        if values[0] == values[1] {
            return;
        }
        let [old, new] = values.map(|value| parts(value, schema).unwrap_or_default());
        if old.is_empty() && new.is_empty() && !path.is_empty() {
            self.changed.insert(path.clone());
        }
        let lone = |part: &Part<'_>, set: &mut Set, path: &mut Path| {
            set.insert(path.clone());
            visit(part.value, part.schema, path, &mut |path, _| set.extend([path.clone()]));
        };
        let mut old: BTreeMap<_, _> = old.iter().map(|part| (&part.step, part)).collect();
        for part in &new {
            path.push(part.step.clone());
            match old.remove(&part.step) {
                Some(before) => self.add([before.value, part.value], part.schema, path),
                None => lone(part, &mut self.changed, path),
            }
            path.pop();
        }
        for part in old.into_values() {
            path.push(part.step.clone());
            lone(part, &mut self.removed, path);
            path.pop();
        }
    }
}

/// The value without the set's members. An object or list that this empties becomes null.
pub(super) fn without(value: &Value, schema: &Value, set: &Set, path: &mut Path) -> Value {
    let Some(parts) = parts(value, schema) else { return value.clone() };
    let mut kept = Vec::new();
    for part in parts {
        path.push(part.step.clone());
        match set.range(path.clone()..).next().filter(|next| next.starts_with(path)).map(Vec::len) {
            Some(length) if length == path.len() => {}
            Some(_) => kept.push((part.step, without(part.value, part.schema, set, path))),
            None => kept.push((part.step, part.value.clone())),
        }
        path.pop();
    }
    match value {
        _ if kept.is_empty() => Value::Null,
        Value::Array(_) => kept.into_iter().map(|(_, item)| item).collect(),
        _ => kept.into_iter().map(|(step, field)| (step[2..].to_owned(), field)).collect(),
    }
}

pub(super) fn merge(live: &Value, applied: &Value, schema: &Value) -> Value {
    match (live, applied) {
        (Value::Object(live), Value::Object(applied)) if !is_atomic(schema) => {
            let mut merged = live.clone();
            for (key, value) in applied {
                let schema = child(schema, key).unwrap_or(&Value::Null);
                merged.insert(key.clone(), merge(live.get(key).unwrap_or(&Value::Null), value, schema));
            }
            merged.into()
        }
        (Value::Array(live), Value::Array(applied)) if !is_atomic(schema) => merge_items(live, applied, schema).into(),
        _ => applied.clone(),
    }
}

/// Applied items come in their own order. The others stay ahead of the shared item that they preceded.
fn merge_items(live: &[Value], applied: &[Value], schema: &Value) -> Vec<Value> {
    let find = |items: &[Value], item: &Value| {
        items.iter().position(|other| item_step(other, schema) == item_step(item, schema))
    };
    let (mut merged, mut rest, mut next) = (Vec::new(), live.iter().peekable(), 0);
    while rest.peek().is_some() || next < applied.len() {
        let next_shared = (next..applied.len()).find(|&index| find(live, &applied[index]).is_some());
        if let Some(item) = rest.peek().copied() {
            let position = find(applied, item);
            if position.is_none() {
                merged.push(item.clone());
            }
            let waits = position.is_some_and(|position| position > next) && position == next_shared;
            if !waits {
                rest.next();
            }
            if position.is_none() || position != next_shared && next_shared.is_some() {
                continue;
            }
        }
        if let Some(item) = applied.get(next) {
            merged.push(merge(find(live, item).map_or(&Value::Null, |index| &live[index]), item, &schema["items"]));
            next += 1;
        }
    }
    merged
}

pub(super) fn to_fields_v1(set: &Set) -> Value {
    let mut root = Value::Object(Map::new());
    for path in set {
        let has_children = set.range(path.clone()..).nth(1).is_some_and(|next| next.starts_with(path));
        *path.iter().fold(&mut root, |node, step| &mut node[step]) =
            if has_children { json!({".": {}}) } else { json!({}) };
    }
    root
}

pub(super) fn from_fields_v1(fields: &Value) -> Set {
    let mut set = Set::new();
    for (step, inner) in fields.as_object().into_iter().flatten().filter(|(step, _)| *step != ".") {
        if inner.as_object().is_some_and(|inner| inner.is_empty() || inner.contains_key(".")) {
            set.insert(vec![step.clone()]);
        }
        set.extend(from_fields_v1(inner).into_iter().map(|rest| [vec![step.clone()], rest].concat()));
    }
    set
}
