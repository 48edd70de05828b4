//! Between JSON and CEL values.

use std::collections::HashMap;

use base64::Engine;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::Val;
use cel::objects::{Key, OptionalValue};
use serde_json::{Number, Value};

use crate::budget;
use crate::error::ValueError;
use crate::json::normalize_numbers;
use crate::kind::Kind;
use crate::schema::Schema;

/// Without a schema every number is a double. With one, a whole number is an integer unless declared a `number`.
pub(super) fn from_json<'v>(value: &'v Value, schema: Option<&Schema>) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Number(number) => {
            match number.as_i64().filter(|_| schema.is_some_and(|schema| schema.kind != Kind::Number)) {
                Some(integer) => Box::new(CelInt::from(integer)),
                None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
            }
        }
        Value::Array(items) => {
            let schema = schema.map(|schema| &**schema.item());
            Box::new(CelList::from(items.iter().map(|item| from_json(item, schema)).collect::<Vec<_>>()))
        }
        Value::Object(fields) => {
            let field = |(key, value): (&'v String, &'v Value)| {
                let schema = schema.map(|schema| &**schema.field(key).unwrap_or(Schema::anything()));
                (CelMapKey::from(key.as_str()), from_json(value, schema))
            };
            Box::new(CelMap::from(fields.iter().map(field).collect::<HashMap<_, _>>()))
        }
    }
}

pub(super) fn to_json(value: &cel::Value) -> Result<Value, ValueError> {
    let unwritable = || ValueError::new("the expression gives a value that JSON cannot hold");
    budget::hold(budget::VALUE_BYTES)?;
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(integer) => (*integer).into(),
        cel::Value::UInt(integer) => (*integer).into(),
        cel::Value::Float(float) => {
            let mut number = Value::Number(Number::from_f64(*float).ok_or_else(unwritable)?);
            normalize_numbers(&mut number);
            number
        }
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Bytes(bytes) => base64::engine::general_purpose::STANDARD.encode(&**bytes).into(),
        cel::Value::Timestamp(time) => time.to_rfc3339().replace("+00:00", "Z").into(),
        cel::Value::Duration(span) => span.num_nanoseconds().ok_or_else(unwritable)?.into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let mut fields = serde_json::Map::new();
            for (key, value) in &*map.map {
                let Key::String(key) = key else { return Err(unwritable()) };
                // An empty optional means that the field is absent.
                if let Some(value) = <&OptionalValue>::try_from(value).map_or(Some(value), OptionalValue::value) {
                    fields.insert(String::clone(key), to_json(value)?);
                }
            }
            fields.into()
        }
        _ => return Err(unwritable()),
    })
}
