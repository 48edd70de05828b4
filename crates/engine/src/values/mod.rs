//! The small languages that values are written in. Nothing here knows about rules.

pub(crate) mod cel;
pub(crate) mod duration;
pub(crate) mod names;
pub(crate) mod pattern;
pub(crate) mod quantity;
pub(crate) mod scalar;
pub(crate) mod template;

use std::collections::HashMap;
use std::io;

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Serializer, Value};

/// Deep equality as the apiserver sees it: `1` is `1.0`, but not `"1"`.
pub fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a == b || scalar::decimal(a) == scalar::decimal(b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
        }
        _ => a == b,
    }
}

/// Finds a value in a long list, as [`same_value`] would.
#[derive(Debug, PartialEq)]
pub(crate) struct ValueIndex(HashMap<Value, usize>);

impl ValueIndex {
    pub fn of<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        Self(values.into_iter().map(normalized).zip(0..).collect())
    }

    pub fn last_position(&self, value: &Value) -> Option<usize> {
        if value.is_string() { self.0.get(value) } else { self.0.get(&normalized(value)) }.copied()
    }

    pub fn contains(&self, value: &Value) -> bool {
        self.last_position(value).is_some()
    }
}

fn normalized(value: &Value) -> Value {
    let mut value = value.clone();
    normalize_numbers(&mut value);
    value
}

/// JSON as Go writes it: keys sorted, whole numbers without a point, and HTML's special characters escaped.
pub(crate) fn go_json(value: &Value) -> String {
    let value = normalized(value);
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, GoFloats)).expect("a JSON value can be written");
    let mut text = String::from_utf8(bytes).expect("JSON is UTF-8");
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    text
}

/// Go keeps to plain decimals over a wider range.
struct GoFloats;

impl Formatter for GoFloats {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        if (1e-6..1e21).contains(&value.abs()) {
            write!(writer, "{value}")
        } else {
            CompactFormatter.write_f64(writer, value)
        }
    }
}

/// Respells `1.0` as `1`, and rounds an integer past 63 bits, as a trip through the apiserver does.
pub(crate) fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() => {
            if let Ok(respelled) = scalar::number(&scalar::decimal(number)) {
                *value = respelled;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}
