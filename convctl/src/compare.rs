//! Places in a value, and where two values differ.

use std::collections::BTreeSet;
use std::fmt;

use conversion_engine::schema::Schema;
use conversion_engine::{Path, pointer_segment, same_value};
use serde::{Serialize, Serializer};
use serde_json::Value;

const MAX_QUOTED_CHARS: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// A place in one object: `spec.ports[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field(pub Vec<Step>);

impl Field {
    #[must_use]
    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    #[must_use]
    pub fn inside(&self, outer: &[Step]) -> Self {
        Self([outer, &self.0].concat())
    }

    /// As a JSON pointer.
    pub fn pointer(&self) -> String {
        let segment = |step: &Step| match step {
            Step::Key(key) => format!("/{}", pointer_segment(key)),
            Step::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(segment).collect()
    }

    pub fn find<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(object, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
    }

    /// Whether it is at a path or inside it.
    pub fn is_under(&self, path: &Path) -> bool {
        let fits = |(step, key): (&Step, &String)| Path::is_each(key) || matches!(step, Step::Key(own) if own == key);
        self.0.len() >= path.len() && self.0.iter().zip(path.iter()).all(fits)
    }

    /// The path of the field in a schema, with `[]` for list indices and for the keys of maps other than metadata's.
    /// What the schema leaves open counts as one such map.
    pub fn in_schema(&self, schema: &Schema) -> Path {
        let (mut path, mut schema) = (Path::default(), Some(schema));
        for step in &self.0 {
            let is_own = path.first().is_some_and(|it| it != "metadata");
            if is_own && schema.is_none() {
                break;
            }
            let is_map = |key: &str| is_own && schema.is_some_and(|it| !it.properties.contains_key(key));
            (path, schema) = match step {
                Step::Key(key) if !is_map(key) => {
                    (path.child(key), schema.and_then(|it| it.properties.get(key)).map(|it| &**it))
                }
                _ => (path.each(), schema.and_then(|it| it.items.as_deref().or(it.values.as_deref()))),
            };
        }
        path
    }
}

/// Each step into a value, with what is there.
pub fn children(value: &Value) -> Vec<(Step, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (Step::Key(key.clone()), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (Step::Index(index), item)).collect(),
        _ => Vec::new(),
    }
}

/// The scalars and empty containers of a value.
pub fn leaves_of(value: &Value) -> Vec<(Field, &Value)> {
    let (mut pending, mut found) = (vec![(Field::default(), value)], Vec::new());
    while let Some((field, value)) = pending.pop() {
        let inside = children(value);
        if inside.is_empty() {
            found.push((field, value));
        } else {
            pending.extend(inside.into_iter().rev().map(|(step, inner)| (field.then(step), inner)));
        }
    }
    found
}

/// Every value of an object at a path, in which `[]` stands for each item or map value.
pub fn values_at<'v>(object: &'v Value, path: &[String]) -> Vec<(Field, &'v Value)> {
    path.iter().fold(vec![(Field::default(), object)], |found, key| {
        let inside = |(field, value): (Field, &'v Value)| {
            let steps = if Path::is_each(key) {
                children(value)
            } else {
                Vec::from_iter(value.get(key).map(|it| (Step::Key(key.clone()), it)))
            };
            steps.into_iter().map(move |(step, inner)| (field.then(step), inner))
        };
        found.into_iter().flat_map(inside).collect()
    })
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if key.is_empty() || key.contains(|c: char| c == '.' || c == '[' || c.is_control()) => {
                write!(f, "[{}]", Value::from(key.as_str()))
            }
            Step::Key(key) => write!(f, "{}{key}", if position == 0 { "" } else { "." }),
        })
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug)]
pub struct Difference<'v> {
    pub field: Field,
    pub before: Option<&'v Value>,
    pub after: Option<&'v Value>,
}

/// Objects are compared by key, lists of one length by index, and the rest as a whole.
pub fn differences<'v>(before: &'v Value, after: &'v Value) -> Vec<Difference<'v>> {
    let mut found = Vec::new();
    collect(Some(before), Some(after), &mut Field::default(), &mut found);
    found
}

fn collect<'v>(before: Option<&'v Value>, after: Option<&'v Value>, at: &mut Field, found: &mut Vec<Difference<'v>>) {
    if before == after {
        return;
    }
    let mut descend = |step: Step, before, after| {
        at.0.push(step);
        collect(before, after, at, found);
        at.0.pop();
    };
    match (before, after) {
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                descend(Step::Key(key.clone()), before.get(key), after.get(key));
            }
        }
        (Some(Value::Array(before)), Some(Value::Array(after))) if before.len() == after.len() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                descend(Step::Index(index), Some(before), Some(after));
            }
        }
        (Some(before), Some(after)) if same_value(before, after) => {}
        _ => found.push(Difference { field: at.clone(), before, after }),
    }
}

/// A value as short JSON, for a message.
pub fn quote(value: Option<&Value>) -> String {
    let text = value.map_or("absent".to_owned(), Value::to_string);
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
