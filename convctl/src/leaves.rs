//! The fields of a schema that have no fields of their own, and an object's values at each.

use std::collections::BTreeMap;

use conversion_engine::Path;
use conversion_engine::schema::Schema;
use serde_json::Value;

/// The last key of the path that stands for a map's keys.
const KEY: &str = "\0key";

#[derive(Clone, Copy, Debug)]
pub enum Shape<'s> {
    Record,
    List(&'s Schema),
    Map(&'s Schema),
    Leaf,
}

impl PartialEq for Shape<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl<'s> Shape<'s> {
    pub fn of(schema: &'s Schema) -> Self {
        match (&schema.items, &schema.values) {
            _ if !schema.properties.is_empty() => Self::Record,
            (Some(item), _) => Self::List(item),
            (_, Some(value)) => Self::Map(value),
            _ => Self::Leaf,
        }
    }
}

/// A record's fields, without those that every kind has at its root.
pub fn fields<'s>(schema: &'s Schema, path: &Path) -> impl Iterator<Item = (&'s String, &'s Schema)> + use<'s> {
    let is_root = path.is_empty();
    let is_own = move |key: &str| !(is_root && ["apiVersion", "kind", "metadata"].contains(&key));
    schema.properties.iter().filter(move |(key, _)| is_own(key)).map(|(key, inner)| (key, &**inner))
}

pub fn at<'s>(schema: &'s Schema, path: &[String]) -> Option<&'s Schema> {
    let Some((key, rest)) = path.split_first() else { return Some(schema) };
    let inner = if Path::is_each(key) { schema.items.as_ref().or(schema.values.as_ref()) } else { schema.field(key) };
    Some(inner?.at(rest)?)
}

pub fn of(root: &Schema) -> Vec<(Path, &Schema)> {
    let (mut pending, mut found) = (vec![(Path::default(), root)], Vec::new());
    while let Some((path, schema)) = pending.pop() {
        match Shape::of(schema) {
            Shape::Record => pending.extend(fields(schema, &path).map(|(key, inner)| (path.child(key), inner))),
            Shape::List(inner) | Shape::Map(inner) => pending.push((path.each(), inner)),
            Shape::Leaf => found.push((path, schema)),
        }
    }
    found
}

/// The values at each leaf, in the order of their items. Each label and annotation, the name, the namespace and the
/// keys of each map count as leaves too.
pub fn flatten(root: &Schema, object: &Value) -> BTreeMap<Path, Vec<Value>> {
    fn collect(schema: &Schema, value: &Value, path: Path, found: &mut BTreeMap<Path, Vec<Value>>) {
        match (Shape::of(schema), value) {
            (_, Value::Null) => {}
            (Shape::Record, _) => {
                for (key, inner) in fields(schema, &path).filter(|(key, _)| value.get(key).is_some()) {
                    collect(inner, &value[key], path.child(key), found);
                }
            }
            (Shape::List(inner), Value::Array(items)) => {
                for it in items {
                    collect(inner, it, path.each(), found);
                }
            }
            (Shape::Map(inner), Value::Object(entries)) => {
                for (key, entry) in entries {
                    found.entry(path.each().child(KEY)).or_default().push(key.as_str().into());
                    collect(inner, entry, path.each(), found);
                }
            }
            _ => found.entry(path).or_default().push(value.clone()),
        }
    }
    let mut found = BTreeMap::new();
    collect(root, object, Path::default(), &mut found);
    let metadata = &object["metadata"];
    for key in ["name", "namespace"].into_iter().filter(|key| metadata[key].is_string()) {
        found.insert(Path::from_iter(["metadata", key]), vec![metadata[key].clone()]);
    }
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            found.insert(Path::from_iter(["metadata", map, key]), vec![value.clone()]);
        }
    }
    found
}

pub fn is_key(path: &[String]) -> bool {
    path.last().is_some_and(|last| last == KEY)
}

pub fn is_in_metadata(path: &[String]) -> bool {
    path.first().is_some_and(|first| first == "metadata")
}

/// The lists and maps that a path leads through, the outermost first.
pub fn containers(path: &Path) -> Vec<Path> {
    (0..path.len()).filter(|at| Path::is_each(&path[*at])).map(|at| path[..at].iter().collect()).collect()
}

/// The path of the innermost item that a path is in, or the root.
pub fn scope(path: &Path) -> Path {
    containers(path).last().map(Path::each).unwrap_or_default()
}

pub fn parent(path: &Path) -> Path {
    path[..path.len().saturating_sub(1)].iter().collect()
}

/// Changes each value at a path.
pub fn edit(value: &mut Value, path: &[String], change: &mut dyn FnMut(&mut Value)) {
    match (path.split_first(), value) {
        (None, value) => change(value),
        (Some((key, rest)), Value::Array(items)) if Path::is_each(key) => {
            for it in items.iter_mut() {
                edit(it, rest, change);
            }
        }
        (Some((key, rest)), Value::Object(entries)) if Path::is_each(key) => {
            entries.values_mut().for_each(|it| edit(it, rest, change));
        }
        (Some((key, rest)), value) => value.get_mut(key).into_iter().for_each(|inner| edit(inner, rest, change)),
    }
}
