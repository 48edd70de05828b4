//! Scalars that change type or unit.

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use serde_json::{Number, Value};

use super::{Location, Lower, on_value};
use crate::compile::{Field, Lowering};
use crate::error::ValueError;
use crate::finding::{Code, Note};
use crate::json::{self, same_value};
use crate::kind::Kind;
use crate::language::{Duration, DurationUnit, NumericScale, Quantity, QuantityUnit, Rules, TypeCoerce};
use crate::schema::Schema;
use crate::side::{Pair, Side};
use crate::values::scalar::Fraction;
use crate::values::{duration, quantity, scalar};

const NUMERIC: [Kind; 2] = [Kind::Integer, Kind::Number];

impl TypeCoerce {
    fn location(&self) -> Location<'_> {
        Location([&self.path, &self.hub_path, &self.spoke_path])
    }
}

impl Lower for TypeCoerce {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = self.location().claim(cx)?;
        let kinds = [Kind::String, Kind::Integer, Kind::Number, Kind::Boolean, Kind::IntOrString];
        Pair::from_fn(|side| cx.expect_kind(&fields[side], &kinds)).both()?;
        for from in Side::BOTH {
            let (source, kind, fraction) =
                (&fields[from], fields[from.other()].schema.kind, self.on_fractional_integer);
            cx.transform(&fields, from, on_value(move |value| scalar::coerce(value, kind, fraction).map(Some)));
            if kind == Kind::Integer && fraction != Fraction::Error {
                cx.lossy(from, "fractions are rounded away");
            } else if !comes_back_exactly(&source.schema, kind) {
                cx.inexact(from, format!("the spelling of {} is not kept: \"007\" comes back as \"7\"", source.full));
            }
        }
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        self.location().check().into_iter().collect()
    }
}

impl Lower for NumericScale {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        Pair::from_fn(|side| cx.expect_kind(&fields[side], &NUMERIC)).both()?;
        let factor = json::decimal(&self.factor);
        if factor.is_zero() {
            return cx.refuse(
                "factor",
                Code::InvalidParameter,
                "a factor of 0 cannot be undone",
                "give the ratio of the two units",
            );
        }
        for from in Side::BOTH {
            let (factor, kind) = (factor.clone(), fields[from.other()].schema.kind);
            let fraction = self.on_fraction.unwrap_or(Fraction::Round);
            let divides = (from == Side::Hub) != self.inverted;
            cx.transform(
                &fields,
                from,
                on_value(move |value| {
                    let value = json::decimal(value.as_number().ok_or_else(|| ValueError::new("expected a number"))?);
                    let scaled = if divides { value / &factor } else { value * &factor };
                    if kind == Kind::Integer {
                        scalar::integer(&scaled, fraction).map(|n| Some(n.into()))
                    } else {
                        json::number(&scaled).map(Some)
                    }
                }),
            );
            if kind == Kind::Integer {
                cx.lossy(from, "the result is rounded to an integer");
            } else if factor_digits(&self.factor) != "1" {
                // Only a power of ten leaves the digits as they are.
                cx.inexact(from, "a result with more digits than a float holds is rounded");
            }
        }
        Some(())
    }
}

fn factor_digits(factor: &Number) -> String {
    json::decimal(factor).abs().normalized().into_bigint_and_exponent().0.to_string()
}

/// Lowers a rule between text and a whole number of some unit, and returns the side that has the text.
fn lower_unit(
    cx: &mut Lowering<'_>,
    fields: &Pair<Field>,
    parse: impl Fn(&str, &Schema) -> Result<i64, ValueError> + Send + Sync + 'static,
    print: impl Fn(i64) -> Result<String, ValueError> + Send + Sync + 'static,
) -> Option<Side> {
    let text = Side::hub_if(fields.hub.schema.kind != Kind::Integer);
    let checked = cx.expect_kind(&fields[text], &[Kind::String, Kind::IntOrString]);
    if checked.and(cx.expect_kind(&fields[text.other()], &[Kind::Integer])).is_none() {
        for from in Side::BOTH {
            cx.loses_silently(from);
        }
        return None;
    }
    let (takes_integers, schema) = (fields[text].schema.kind == Kind::IntOrString, fields[text.other()].schema.clone());
    cx.transform(
        fields,
        text,
        on_value(move |value| {
            let text = match value {
                Value::String(text) => text,
                Value::Number(number) if takes_integers => number.to_string(),
                _ => return Err(ValueError::new("expected a string")),
            };
            Ok(Some(parse(&text, &schema).map_err(|error| error.showing(&text))?.into()))
        }),
    );
    cx.transform(
        fields,
        text.other(),
        on_value(move |value| {
            let number = value.as_number().ok_or_else(|| ValueError::new("expected an integer"))?;
            Ok(Some(print(scalar::integer(&json::decimal(number), Fraction::Truncate)?)?.into()))
        }),
    );
    cx.lossy(text.other(), "the text comes out in its canonical spelling, whatever it was before");
    Some(text)
}

impl Lower for Quantity {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let (unit, fraction) = (self.unit.size(), self.on_fraction);
        let parse = move |text: &str, _: &Schema| quantity::parse_as(text, unit, fraction);
        let text = lower_unit(cx, &fields, parse, move |count| quantity::print(count, unit))?;
        if fraction != Fraction::Error {
            cx.lossy(text, "the quantity is rounded");
        }
        Some(())
    }
}

impl Lower for Duration {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let (unit, fraction, clamp) = (self.unit.nanoseconds(), self.on_fractional_seconds, self.clamp);
        let parse = move |text: &str, schema: &Schema| {
            let count = scalar::integer(&(BigDecimal::from(duration::parse_nanoseconds(text)?) / unit), fraction)?;
            Ok(if clamp { clamp_to(count, schema) } else { count })
        };
        let text = lower_unit(cx, &fields, parse, move |count| duration::print(count, unit))?;
        if clamp || fraction != Fraction::Error {
            cx.lossy(text, "the duration is rounded or clamped");
        }
        Some(())
    }
}

impl QuantityUnit {
    fn size(self) -> quantity::Unit {
        use quantity::Unit::{PowerOf1024, PowerOfTen};
        match self {
            Self::Thousandths => PowerOfTen(-3),
            Self::Ones => PowerOfTen(0),
            Self::Bytes => PowerOf1024(0),
            Self::Ki => PowerOf1024(1),
            Self::Mi => PowerOf1024(2),
            Self::Gi => PowerOf1024(3),
            Self::Ti => PowerOf1024(4),
        }
    }
}

impl DurationUnit {
    fn nanoseconds(self) -> i64 {
        match self {
            Self::Nanoseconds => 1,
            Self::Milliseconds => duration::SECOND / 1000,
            Self::Seconds => duration::SECOND,
            Self::Minutes => 60 * duration::SECOND,
            Self::Hours => 3600 * duration::SECOND,
            Self::Days => 24 * 3600 * duration::SECOND,
        }
    }
}

fn clamp_to(value: i64, schema: &Schema) -> i64 {
    let (lowest, highest) = if schema.format.as_deref() == Some("int32") {
        (i32::MIN.into(), i32::MAX.into())
    } else {
        (i64::MIN, i64::MAX)
    };
    let min =
        schema.minimum.and_then(|min| if min.exclusive { min.value.floor() + 1.0 } else { min.value.ceil() }.to_i64());
    let max =
        schema.maximum.and_then(|max| if max.exclusive { max.value.ceil() - 1.0 } else { max.value.floor() }.to_i64());
    value.max(min.unwrap_or(lowest).max(lowest)).min(max.unwrap_or(highest).min(highest))
}

/// Whether every value of the schema that can be coerced to `via` is coerced back to itself.
fn comes_back_exactly(schema: &Schema, via: Kind) -> bool {
    let returns = |value: &Value| {
        let there = scalar::coerce(value.clone(), via, Fraction::Error);
        there
            .and_then(|there| scalar::coerce(there, schema.kind, Fraction::Error))
            .map_or(true, |back| same_value(&back, value))
    };
    let has_spellings = !matches!(schema.kind, Kind::Integer | Kind::Number | Kind::Boolean) && !via.holds(schema.kind);
    !has_spellings || (!schema.enumeration.is_empty() && schema.enumeration.iter().all(returns))
}
