//! Where two conversions of one object differ, and whether a client that decodes into Go types could tell.

use std::collections::BTreeSet;

use conversion_engine::schema::{Kind, ListType, Schema};
use conversion_engine::{duration_seconds, quantity_value, same_value};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::compare::{Field, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MismatchKind {
    Value,
    /// The same items in another order.
    Order,
    /// A zero value against none, or two spellings of one duration, quantity, time or document.
    Spelling,
}

#[derive(Clone, Debug)]
pub struct Mismatch {
    pub field: Field,
    pub kind: MismatchKind,
    pub ours: Option<Value>,
    pub theirs: Option<Value>,
}

/// Of metadata only labels and annotations count, since the apiserver takes no other change.
pub fn mismatches(schema: &Schema, ours: &Value, theirs: &Value) -> Vec<Mismatch> {
    let mut found = Vec::new();
    collect(Some(schema), [Some(ours), Some(theirs)], &mut Field::default(), &mut found);
    found.retain(|mismatch| match &mismatch.field.0[..] {
        [Step::Key(first), Step::Key(map), _] if first == "metadata" => map == "labels" || map == "annotations",
        [Step::Key(first), ..] => first != "metadata",
        _ => true,
    });
    found
}

fn collect(schema: Option<&Schema>, values: [Option<&Value>; 2], at: &mut Field, found: &mut Vec<Mismatch>) {
    let [ours, theirs] = values;
    if ours == theirs {
        return;
    }
    let keys: BTreeSet<&String> =
        values.iter().filter_map(|it| it.and_then(Value::as_object)).flatten().map(|it| it.0).collect();
    let is_object = |value: Option<&Value>| value.is_none_or(|it| it.is_object() || it.is_null());
    let kind = match (ours, theirs) {
        _ if values.into_iter().all(is_object) && !keys.is_empty() => {
            for key in keys {
                at.0.push(Step::Key(key.clone()));
                let inner = schema.and_then(|it| it.field(key)).map(|it| &**it);
                collect(inner, values.map(|value| value?.get(key)), at, found);
                at.0.pop();
            }
            return;
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) if ours.len() == theirs.len() => {
            let before = found.len();
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                at.0.push(Step::Index(index));
                collect(schema.map(|it| &**it.item()), [Some(ours), Some(theirs)], at, found);
                at.0.pop();
            }
            if found[before..].iter().all(|it| it.kind == MismatchKind::Spelling) || in_order_of(ours, theirs).is_none()
            {
                return;
            }
            found.truncate(before);
            let is_ordered = schema.is_none_or(|it| it.list_type == ListType::Atomic);
            if is_ordered { MismatchKind::Order } else { MismatchKind::Spelling }
        }
        (Some(ours), Some(theirs)) if same_value(ours, theirs) => return,
        _ if mean_the_same(ours, theirs) => MismatchKind::Spelling,
        // Go reads a `number` into a float.
        (Some(Value::Number(ours)), Some(Value::Number(theirs)))
            if ours.as_f64() == theirs.as_f64() && schema.is_none_or(|it| it.kind != Kind::Integer) =>
        {
            MismatchKind::Spelling
        }
        _ => MismatchKind::Value,
    };
    found.push(Mismatch { field: at.clone(), kind, ours: ours.cloned(), theirs: theirs.cloned() });
}

/// The items of `other`, if each means the same as one of `model`'s.
fn in_order_of<'v>(model: &[Value], other: &'v [Value]) -> Option<Vec<&'v Value>> {
    let mut left: Vec<&Value> = other.iter().collect();
    let take = |item| {
        let alike = || left.iter().position(|it| mean_the_same(Some(item), Some(it)));
        left.iter().position(|it| *it == item).or_else(alike).map(|at| left.remove(at))
    };
    model.iter().map(take).collect::<Option<_>>().filter(|_| model.len() == other.len())
}

/// Puts lists in the order that they have in `model`, so that [`mismatches`] shows what differs inside their items.
pub fn reorder_like(model: &Value, value: &mut Value) {
    match (model, value) {
        (Value::Object(model), Value::Object(fields)) => {
            for (key, field) in fields {
                model.get(key).inspect(|model| reorder_like(model, field));
            }
        }
        (Value::Array(model), Value::Array(items)) if model != items => {
            if let Some(ordered) = in_order_of(model, items) {
                *items = ordered.into_iter().cloned().collect();
            }
            model.iter().zip(items).for_each(|(model, item)| reorder_like(model, item));
        }
        _ => {}
    }
}

/// Whether it is what Go writes for a field that was not set.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => ["", "0", "0s", "0001-01-01T00:00:00Z"].contains(&text.as_str()),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

pub fn mean_the_same(one: Option<&Value>, other: Option<&Value>) -> bool {
    match (one, other) {
        _ if one == other || one.is_none_or(is_zero) && other.is_none_or(is_zero) => true,
        (Some(Value::Object(one)), Some(Value::Object(other))) => {
            one.keys().chain(other.keys()).all(|key| mean_the_same(one.get(key), other.get(key)))
        }
        (Some(Value::Array(one)), Some(Value::Array(other))) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| mean_the_same(Some(one), Some(other)))
        }
        (Some(Value::String(one)), Some(Value::String(other))) => spell_the_same(one, other),
        (Some(Value::String(text)), Some(Value::Number(number)))
        | (Some(Value::Number(number)), Some(Value::String(text))) => {
            quantity_value(text).is_some() && quantity_value(text) == number.as_f64()
        }
        (Some(one), Some(other)) => same_value(one, other),
        _ => false,
    }
}

fn spell_the_same(one: &str, other: &str) -> bool {
    fn alike<T: PartialEq>(texts: [&str; 2], read: impl Fn(&str) -> Option<T>) -> bool {
        read(texts[0]).is_some_and(|first| read(texts[1]) == Some(first))
    }
    // Kubernetes' own type for times keeps whole seconds.
    let seconds = |text: &str| Some(text.parse::<Timestamp>().ok()?.as_second());
    // And its type for quantities rounds up to a billionth, and ends at 64 bits.
    let quantity = |text: &str| {
        let value = quantity_value(text)?;
        Some(if value.abs() <= 1e-9 {
            0.0
        } else {
            (value.abs().min(2_f64.powi(63)) * 1e9 - 1e-4).ceil().copysign(value)
        })
    };
    alike([one, other], duration_seconds)
        || alike([one, other], quantity)
        || alike([one, other], seconds)
        || document(one).zip(document(other)).is_some_and(|(one, other)| mean_the_same(Some(&one), Some(&other)))
}

/// The object or list that a text spells in JSON or YAML.
pub fn document(text: &str) -> Option<Value> {
    let is_possible = text.starts_with(['{', '[', '-']) || text.contains(": ") || text.contains(":\n");
    let value: Value =
        is_possible.then(|| serde_json::from_str(text).ok().or_else(|| serde_saphyr::from_str(text).ok()))??;
    (value.is_object() || value.is_array()).then_some(value)
}
