//! What each version shows of the model's object.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::edit::KEYS;
use crate::world::{DEFAULT, Field, Form, IDENTITY, KEY, Kind, Leaf, Version, World};

const FOREIGN_DEFAULT: &str = "another version's default";

/// The objects in a container's value, each with its JSON pointer from there.
pub(crate) fn items<'v>(field: &Field, value: &'v Value) -> Vec<(String, &'v Value)> {
    match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("/{index}"), item)).collect(),
        Value::Object(entries) if field.kind == Kind::Map => {
            entries.iter().map(|(key, item)| (format!("/{key}"), item)).collect()
        }
        Value::Object(_) => vec![(String::new(), value)],
        _ => Vec::new(),
    }
}

pub(crate) fn items_mut<'v>(field: &Field, value: &'v mut Value) -> Vec<&'v mut Value> {
    if value.is_object() && field.kind != Kind::Map {
        return vec![value];
    }
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(entries) => entries.values_mut().collect(),
        _ => Vec::new(),
    }
}

/// The same item in another state of its container.
pub(crate) fn counterpart<'v>(field: &Field, step: &str, item: &Value, other: &'v Value) -> Option<&'v Value> {
    let Value::Array(others) = other else { return other.pointer(step).filter(|found| found.is_object()) };
    let key = if field.kind.has_key() { KEY } else { IDENTITY };
    others.iter().find(|other| other[key] == item[key])
}

pub(crate) fn set(object: &mut Value, key: &str, value: Option<Value>) {
    match (value, object.as_object_mut()) {
        (Some(value), _) => object[key] = value,
        (None, Some(fields)) => drop(fields.remove(key)),
        (None, None) => {}
    }
}

/// Calls `change` with each field and the object that holds it or could, outer ones first.
pub(crate) fn for_each_field(fields: &[Field], object: &mut Value, change: &mut impl FnMut(&Field, &mut Value)) {
    for field in fields {
        change(field, object);
        if let Some(value) = object.get_mut(&field.name).filter(|_| !matches!(field.kind, Kind::Leaf(_))) {
            for item in items_mut(field, value) {
                for_each_field(&field.children, item, change);
            }
        }
    }
}

/// As much as these versions can hold between them, still in plain forms.
pub(crate) fn held_by(fields: &[Field], versions: &[Version], object: &Value) -> Value {
    let mut held = object.clone();
    for_each_field(fields, &mut held, &mut |field, parent| {
        let has = |form| versions.iter().any(|&version| field.forms[version] == Some(form));
        match field.kind {
            _ if has(Form::Plain) => {}
            _ if !has(Form::Other) => set(parent, &field.name, None),
            Kind::Leaf(leaf) => {
                set(parent, &field.name, parent.get(&field.name).and_then(|value| leaf.canonical(value)));
            }
            _ => {}
        }
    });
    held
}

pub(crate) fn fill_defaults(fields: &[Field], version: Version, object: &mut Value) {
    for_each_field(fields, object, &mut |field, parent| {
        if field.defaults[version] && field.is_at(version) && parent.get(&field.name).is_none() {
            parent[&field.name] = DEFAULT.into();
        }
        let has_tag = field.kind == Kind::Leaf(Leaf::Image) && field.forms[version] == Some(Form::Plain);
        if let Some(image) = parent.get_mut(&field.name).filter(|image| has_tag && image.get("tag").is_none()) {
            image["tag"] = DEFAULT.into();
        }
    });
}

/// The object as a version spells it.
pub(crate) fn view(world: &World, version: Version, object: &Value) -> Value {
    let mut view = spell(&world.sections, version, object);
    view["metadata"] = json!({"labels": {}, "annotations": {}});
    for field in world.sections[0].children.iter().filter(|field| field.forms[version] == Some(Form::Other)) {
        let place = match field.kind {
            Kind::Leaf(Leaf::Label) => "labels",
            Kind::Leaf(Leaf::Annotation) => "annotations",
            _ => continue,
        };
        let key = field.key(Form::Other);
        let moved = view.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(&key));
        set(&mut view["metadata"][place], &key, moved);
    }
    view
}

fn spell(fields: &[Field], version: Version, object: &Value) -> Value {
    let spell_field = |field: &Field| {
        let (form, value) = (field.forms[version]?, object.get(&field.name)?);
        let inner = |item: &Value| spell(&field.children, version, item);
        let spelled = match (field.kind, form) {
            (Kind::Leaf(_), Form::Plain) => value.clone(),
            (Kind::Leaf(leaf), Form::Other) => leaf.respell(value)?,
            (Kind::Object, _) | (Kind::Singleton, Form::Plain) => inner(value),
            (Kind::Singleton, Form::Other) => json!([inner(value)]),
            (Kind::Map, _) => value.as_object()?.iter().map(|(key, item)| (key.clone(), inner(item))).collect(),
            (Kind::ListOrMap, Form::Other) => {
                let entry = |item| {
                    let mut item = inner(item);
                    Some((item.as_object_mut()?.remove(KEY)?.as_str()?.to_owned(), item))
                };
                value.as_array()?.iter().filter_map(entry).collect()
            }
            _ => value.as_array()?.iter().map(inner).collect(),
        };
        Some((field.key(form), spelled))
    };
    let key = object.get(KEY).map(|key| (KEY.to_owned(), key.clone()));
    fields.iter().filter_map(spell_field).chain(key).collect::<Map<_, _>>().into()
}

/// What a client can tell an item of this list by, defaults apart.
pub(crate) fn exact_look(list: &Field, version: Version, item: &Value) -> Value {
    let mut item = item.clone();
    for_each_field(&list.children, &mut item, &mut |field, parent| {
        if !field.defaults[version] && parent.get(&field.name).is_some_and(|value| value == DEFAULT) {
            parent[&field.name] = FOREIGN_DEFAULT.into();
        }
    });
    let mut look = spell(&list.children, version, &item);
    remove_fields(&mut look, &|_, value| value == DEFAULT);
    look
}

/// The same, however the client spells zero values and the defaults of other versions.
pub(crate) fn look(list: &Field, version: Version, item: &Value) -> Value {
    let mut look = exact_look(list, version, item);
    remove_fields(&mut look, &|key, value| value == FOREIGN_DEFAULT || is_zero(value) && !KEYS.contains(&key));
    look
}

pub(crate) fn is_zero(value: &Value) -> bool {
    value == false || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

/// At any depth, inner ones first.
pub(crate) fn remove_fields(value: &mut Value, is_removed: &impl Fn(&str, &Value) -> bool) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            remove_fields(field, is_removed);
            !is_removed(key, field)
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| remove_fields(item, is_removed)),
        _ => {}
    }
}

/// Every value by its path, with objects and lists left empty.
pub(crate) fn flatten(value: &Value) -> BTreeMap<String, Value> {
    let (mut nodes, mut waiting) = (BTreeMap::new(), vec![(String::new(), value)]);
    while let Some((path, value)) = waiting.pop() {
        let node = match value {
            Value::Object(fields) => {
                waiting.extend(fields.iter().map(|(key, field)| (format!("{path}.{key}"), field)));
                json!({})
            }
            Value::Array(items) => {
                waiting.extend(items.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)));
                json!([])
            }
            scalar => scalar.clone(),
        };
        nodes.insert(path, node);
    }
    nodes
}
