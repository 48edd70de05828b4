//! The types of JSON values, as schemas name them.

use std::fmt;

use serde_json::Value;

/// The type of a value, or the types that a schema allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// `type: object`.
    Object,
    /// `type: array`.
    Array,
    /// `type: string`.
    String,
    /// `type: integer`.
    Integer,
    /// `type: number`, which includes integers.
    Number,
    /// `type: boolean`.
    Boolean,
    /// `x-kubernetes-int-or-string`.
    IntOrString,
    /// The schema gives no type.
    #[default]
    Any,
}

impl Kind {
    /// Whether it is exactly one of string, integer, number and boolean.
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::String | Self::Integer | Self::Number | Self::Boolean)
    }

    /// Whether every value of kind `other` is also of this kind.
    pub fn holds(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Any, _) | (Self::Number, Self::Integer) | (Self::IntOrString, Self::Integer | Self::String)
            )
    }

    /// The narrowest kind of a value, or `None` for null.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() != 0.0) => Self::Number,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Object => "an object",
            Self::Array => "a list",
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::IntOrString => "an integer or string",
            Self::Any => "untyped",
        })
    }
}
