//! Conversions between scalar types. Arithmetic is decimal, and integers never pass through a float.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::error::ValueError;
use crate::json::{decimal, number, plain_enum};
use crate::kind::Kind;

/// Longer text is refused as a number, which keeps arithmetic on it cheap.
pub(super) const MAX_NUMBER_LENGTH: usize = 400;

/// What becomes of a fraction where a whole number is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum Fraction {
    /// The value cannot be converted.
    #[default]
    Error,
    /// It is cut off.
    Truncate,
    /// The value is rounded, and a half away from zero.
    Round,
}

pub(crate) fn integer(value: &BigDecimal, fraction: Fraction) -> Result<i64, ValueError> {
    let whole = match fraction {
        Fraction::Error if !value.is_integer() => {
            return Err(ValueError::new("the value is not whole").showing(value.normalized()));
        }
        Fraction::Error | Fraction::Truncate => value.with_scale_round(0, RoundingMode::Down),
        Fraction::Round => value.with_scale_round(0, RoundingMode::HalfUp),
    };
    whole.to_i64().ok_or_else(|| ValueError::new("the value does not fit in a 64-bit integer"))
}

pub(crate) fn text(value: Value) -> Result<String, ValueError> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(decimal(&number).normalized().to_plain_string()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => Err(ValueError::new("expected a string, number or boolean")),
    }
}

pub(crate) fn coerce(value: Value, to: Kind, fraction: Fraction) -> Result<Value, ValueError> {
    let as_decimal = |value: &Value| match value {
        Value::String(text) => {
            parse_float(text.trim()).ok_or_else(|| ValueError::new("the text is not a number").showing(value))
        }
        Value::Number(number) => Ok(decimal(number)),
        Value::Bool(flag) => Ok(u8::from(*flag).into()),
        _ => Err(ValueError::new("expected a string, number or boolean")),
    };
    match to {
        Kind::Integer => integer(&as_decimal(&value)?, fraction).map(Value::from),
        Kind::Number => number(&as_decimal(&value)?),
        Kind::Boolean => match text(value)?.trim() {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
            other => Err(ValueError::new("the value is neither true nor false").showing(other)),
        },
        Kind::IntOrString | Kind::Any if Kind::of(&value).is_some_and(|kind| to.holds(kind)) => Ok(value),
        _ => text(value).map(Value::String),
    }
}

/// Reads what Go's `ParseFloat` does, short of infinity and NaN.
fn parse_float(text: &str) -> Option<BigDecimal> {
    if text.len() > MAX_NUMBER_LENGTH {
        return None;
    }
    let text = &without_underscores(text)?;
    match text.parse::<f64>() {
        // The float vouches for the syntax and the range; the digits are then read exactly.
        Ok(0.0) => Some(BigDecimal::zero()),
        Ok(float) if float.is_finite() => text.parse().ok(),
        Ok(_) => None,
        Err(_) => Number::from_f64(parse_hexadecimal(&text.to_ascii_lowercase())?).as_ref().map(decimal),
    }
}

/// An underscore may stand between two digits, or after `0x`.
fn without_underscores(text: &str) -> Option<String> {
    let radix = if text.contains(['x', 'X']) { 16 } else { 10 };
    let separates = |(at, _): (usize, &str)| {
        text[..at].ends_with(|c: char| c.is_digit(radix) || matches!(c, 'x' | 'X'))
            && text[at + 1..].starts_with(|c: char| c.is_digit(radix))
    };
    text.match_indices('_').all(separates).then(|| text.replace('_', ""))
}

fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    let (digits, exponent) = unsigned.strip_prefix("0x")?.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(16).map(f64::from));
    let mantissa = digits.reduce(|sum, digit| Some(sum? * 16.0 + digit?))??;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(4 * i32::try_from(fraction.len()).ok()?)?;
    Some(if negative { -mantissa } else { mantissa } * 2f64.powi(exponent))
}

/// Whether the text starts with a minus, and what follows any sign.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Splits unsigned digits, with at most one point, from what follows them.
pub(super) fn leading_decimal(text: &str) -> Option<(BigDecimal, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let is_valid = digits.len() <= MAX_NUMBER_LENGTH && digits.parse::<f64>().is_ok();
    Some((is_valid.then(|| digits.parse().ok())??, rest))
}
