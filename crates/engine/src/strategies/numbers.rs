//! Scalars that change type or unit.

use bigdecimal::{BigDecimal, One, Zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::{Lens, Location, on_value};
use crate::analysis::{Field, Lowering};
use crate::finding::{Code, Note};
use crate::language::{Rules, is_default};
use crate::plan::Fault;
use crate::schema::{Kind, Schema};
use crate::side::{Pair, Side};
use crate::values::scalar::{self, Fraction};
use crate::values::{duration, quantity};

const NUMERIC: [Kind; 2] = [Kind::Integer, Kind::Number];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TypeCoerce {
    /// The field, if it is at the same path in both versions.
    #[serde(default, skip_serializing_if = "is_default")]
    path: Option<String>,
    /// The field in the hub version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    hub_path: Option<String>,
    /// The field in the spoke version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    spoke_path: Option<String>,
    /// What becomes of a fraction on the way to an integer.
    #[serde(default)]
    on_fractional_integer: Fraction,
}

impl TypeCoerce {
    fn location(&self) -> Location<'_> {
        Location([&self.path, &self.hub_path, &self.spoke_path])
    }
}

impl Lens for TypeCoerce {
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
            } else if !scalar::comes_back_exactly(&source.schema, kind) {
                cx.inexact(from, format!("the spelling of {} is not kept: \"007\" comes back as \"7\"", source.full));
            }
        }
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        self.location().check().into_iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NumericScale {
    /// The field in the hub version.
    hub_path: String,
    /// The field in the spoke version.
    spoke_path: String,
    /// The hub's value is the spoke's times this.
    factor: Number,
    /// Turns the factor round: the spoke's value is the hub's times it.
    #[serde(default, skip_serializing_if = "is_default")]
    inverted: bool,
}

impl Lens for NumericScale {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        Pair::from_fn(|side| cx.expect_kind(&fields[side], &NUMERIC)).both()?;
        let factor = scalar::decimal(&self.factor);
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
            let divides = (from == Side::Hub) != self.inverted;
            cx.transform(
                &fields,
                from,
                on_value(move |value| {
                    let value = scalar::decimal(value.as_number().ok_or_else(|| Fault::new("expected a number"))?);
                    let scaled = if divides { value / &factor } else { value * &factor };
                    if kind == Kind::Integer {
                        scalar::integer(&scaled, Fraction::Round).map(|n| Some(n.into()))
                    } else {
                        scalar::number(&scaled).map(Some)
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

    fn finish_mirror(&self, block: &mut Map<String, Value>) {
        let factor = scalar::decimal(&self.factor);
        let reciprocal = (!factor.is_zero() && !self.inverted)
            .then(|| scalar::number(&(BigDecimal::one() / &factor)).ok())
            .flatten();
        match reciprocal
            .filter(|exact| exact.as_number().is_some_and(|exact| (scalar::decimal(exact) * &factor).is_one()))
        {
            Some(reciprocal) => block.insert("factor".to_owned(), reciprocal),
            None => block.insert("inverted".to_owned(), (!self.inverted).into()),
        };
    }
}

fn factor_digits(factor: &Number) -> String {
    scalar::decimal(factor).abs().normalized().into_bigint_and_exponent().0.to_string()
}

/// Lowers a rule between text and a whole number of some unit, and returns the side that has the text.
fn lower_unit(
    cx: &mut Lowering<'_>,
    fields: &Pair<Field>,
    parse: impl Fn(&str, &Schema) -> Result<i64, Fault> + Send + Sync + 'static,
    print: fn(i64) -> Result<String, Fault>,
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
                _ => return Err(Fault::new("expected a string")),
            };
            Ok(Some(parse(&text, &schema).map_err(|fault| fault.showing(&text))?.into()))
        }),
    );
    cx.transform(
        fields,
        text.other(),
        on_value(move |value| {
            let number = value.as_number().ok_or_else(|| Fault::new("expected an integer"))?;
            Ok(Some(print(scalar::integer(&scalar::decimal(number), Fraction::Truncate)?)?.into()))
        }),
    );
    cx.lossy(text.other(), "the text comes out in its canonical spelling, whatever it was before");
    Some(text)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Quantity {
    /// The field in the hub version.
    hub_path: String,
    /// The field in the spoke version.
    spoke_path: String,
}

impl Lens for Quantity {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        lower_unit(
            cx,
            &fields,
            |text, _| quantity::parse_thousandths(text),
            |value| Ok(quantity::print_thousandths(value)),
        )
        .map(drop)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Duration {
    /// The field in the hub version.
    hub_path: String,
    /// The field in the spoke version.
    spoke_path: String,
    /// What becomes of a part of a second.
    #[serde(default, skip_serializing_if = "is_default")]
    on_fractional_seconds: Fraction,
    /// Brings the seconds within the integer field's minimum, maximum and format.
    #[serde(default, skip_serializing_if = "is_default")]
    clamp: bool,
}

impl Lens for Duration {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let (fraction, clamp) = (self.on_fractional_seconds, self.clamp);
        let parse = move |text: &str, schema: &Schema| {
            let seconds = scalar::integer(&BigDecimal::new(duration::parse_nanoseconds(text)?.into(), 9), fraction)?;
            Ok(if clamp { scalar::clamp(seconds, schema) } else { seconds })
        };
        let text = lower_unit(cx, &fields, parse, duration::print_seconds)?;
        if clamp || fraction != Fraction::Error {
            cx.lossy(text, "the duration is rounded or clamped");
        }
        Some(())
    }
}
