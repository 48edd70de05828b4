//! Comparing and spelling JSON values as the apiserver does.

use std::collections::{BTreeMap, HashMap};
use std::io;

use bigdecimal::{BigDecimal, ToPrimitive};
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Number, Serializer, Value};

use crate::error::ValueError;

/// Deep equality as the apiserver sees it: `1` is `1.0`, but not `"1"`.
pub fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a == b || decimal(a) == decimal(b),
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

/// A value as serde_json writes it with its default features: keys sorted, and each number an `i64`, a `u64` or an `f64`.
///
/// Whoever embeds the engine may turn on `preserve_order` or `arbitrary_precision`. Whatever is hashed or stored is written
/// through this type, so that it comes out the same.
pub(crate) struct Standard<'v>(pub &'v Value);

impl Serialize for Standard<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) => match (number.as_u64(), negative(number), number.as_f64()) {
                (Some(whole), ..) => to.serialize_u64(whole),
                (_, Some(whole), _) => to.serialize_i64(whole),
                (.., Some(float)) => to.serialize_f64(float),
                _ => number.serialize(to),
            },
            Value::Array(items) => to.collect_seq(items.iter().map(Standard)),
            Value::Object(fields) if fields.keys().is_sorted() => {
                to.collect_map(fields.iter().map(|(key, field)| (key, Standard(field))))
            }
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (key, Standard(field))).collect::<BTreeMap<_, _>>().serialize(to)
            }
            other => other.serialize(to),
        }
    }
}

/// `-0` is a float.
fn negative(number: &Number) -> Option<i64> {
    number.as_i64().filter(|whole| *whole < 0)
}

/// The number as [`Standard`] spells it. `None` past the range of a float.
pub(crate) fn standard_number(number: &Number) -> Option<Number> {
    number
        .as_u64()
        .map(Number::from)
        .or_else(|| negative(number).map(Number::from))
        .or_else(|| Number::from_f64(number.as_f64()?))
}

/// The [`Standard`] text of a value.
pub(crate) fn print(value: &Value) -> String {
    serde_json::to_string(&Standard(value)).expect("a value always serialises")
}

/// The [`Standard`] value of one of our own types.
pub(crate) fn to_value(typed: &impl Serialize) -> Value {
    let value = serde_json::to_value(typed).and_then(|value| serde_json::to_value(Standard(&value)));
    value.expect("our types always serialise")
}

/// Turns the schema of an enum with documented variants into a plain list of names, as a CRD has it.
pub(crate) fn plain_enum(schema: &mut schemars::Schema) {
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        schema.insert("type".to_owned(), "string".into());
        schema.insert("enum".to_owned(), variants.iter().map(|variant| variant["const"].clone()).collect());
    }
}

/// JSON as Go writes it: keys sorted, whole numbers without a point, and HTML's special characters escaped.
pub(crate) fn go_json(value: &Value) -> String {
    let value = normalized(value);
    let mut bytes = Vec::new();
    Standard(&value)
        .serialize(&mut Serializer::with_formatter(&mut bytes, GoFloats))
        .expect("a JSON value can be written");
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
        Value::Number(spelled) if !spelled.is_i64() => {
            if let Ok(respelled) = number(&decimal(spelled)) {
                *value = respelled;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}

pub(crate) fn decimal(number: &Number) -> BigDecimal {
    number.as_i64().map_or_else(
        || {
            // Under `arbitrary_precision` an exponent may be of any size, and so would the arithmetic be.
            let text = standard_number(number).map_or_else(|| "1e999".to_owned(), |number| number.to_string());
            text.parse().expect("a JSON number is a decimal")
        },
        BigDecimal::from,
    )
}

/// An integer if it is one that fits, and otherwise the nearest float.
pub(crate) fn number(value: &BigDecimal) -> Result<Value, ValueError> {
    if let Some(whole) = value.is_integer().then(|| value.to_i64()).flatten() {
        return Ok(whole.into());
    }
    let float = value.to_scientific_notation().parse().ok().filter(|float: &f64| *float != 0.0);
    float
        .and_then(Number::from_f64)
        .map(Value::Number)
        .ok_or_else(|| ValueError::new("the value is out of a float's range"))
}

/// Defaults are left out of the serialised form, so that adding a field changes no stored hash.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
