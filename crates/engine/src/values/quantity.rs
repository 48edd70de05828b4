//! Kubernetes quantities, as exact numbers of a unit.

use bigdecimal::BigDecimal;

use super::scalar::{Fraction, integer, leading_decimal, split_sign};
use crate::error::ValueError;

/// From 10⁻⁹ up, each a thousand times the one before.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    PowerOfTen(i32),
    PowerOf1024(usize),
}

/// What follows the number: `m`, `Gi`, `e3` or nothing.
pub(crate) fn unit(suffix: &str) -> Option<Unit> {
    if let Some((step, _)) = (0..).zip(DECIMAL).find(|(_, known)| *known == suffix) {
        Some(Unit::PowerOfTen(step * 3 - 9))
    } else if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
        Some(Unit::PowerOf1024(step + 1))
    } else {
        suffix.strip_prefix(['e', 'E'])?.parse().ok().map(Unit::PowerOfTen)
    }
}

impl Unit {
    fn size(self) -> Option<BigDecimal> {
        Some(match self {
            Self::PowerOfTen(exponent) => {
                BigDecimal::new(1.into(), -i64::from(i16::try_from(exponent).ok()?.clamp(-1000, 1000)))
            }
            Self::PowerOf1024(steps) => BigDecimal::from(1_i64 << (10 * steps)),
        })
    }
}

/// A Kubernetes quantity as a number, if the text is one.
pub fn quantity_value(text: &str) -> Option<f64> {
    amount(text).and_then(|amount| bigdecimal::ToPrimitive::to_f64(&amount.normalized()))
}

fn amount(text: &str) -> Option<BigDecimal> {
    let (negative, unsigned) = split_sign(text);
    let (amount, suffix) = leading_decimal(unsigned)?;
    Some(amount * unit(suffix)?.size()? * BigDecimal::from(if negative { -1 } else { 1 }))
}

/// How many of `wanted` the quantity is.
pub(crate) fn parse_as(text: &str, wanted: Unit, fraction: Fraction) -> Result<i64, ValueError> {
    let amount = amount(text).ok_or_else(|| ValueError::new("the text is not a quantity, such as 500m or 2Gi"))?;
    // Multiplied, because dividing keeps only so many digits. One 1024th is 5¹⁰ over 10¹⁰.
    let count = match wanted {
        Unit::PowerOfTen(exponent) => amount * BigDecimal::new(1.into(), exponent.into()),
        Unit::PowerOf1024(steps) => {
            (0..steps).fold(amount, |amount, _| amount * BigDecimal::new(5_i64.pow(10).into(), 10))
        }
    };
    if fraction == Fraction::Error && !count.is_integer() {
        let is_thousandth = matches!(wanted, Unit::PowerOfTen(-3));
        return Err(ValueError::new(if is_thousandth {
            "the quantity is finer than a thousandth"
        } else {
            "the quantity is not a whole number of the rule's unit"
        }));
    }
    integer(&count, fraction)
}

/// So many of a unit, in the canonical spelling of Kubernetes.
pub(crate) fn print(count: i64, unit: Unit) -> Result<String, ValueError> {
    let (base, suffixes) = match unit {
        _ if count == 0 => return Ok("0".to_owned()),
        Unit::PowerOfTen(exponent) => (1000, &DECIMAL[if exponent < 0 { 2 } else { 3 }..]),
        Unit::PowerOf1024(0) if count.unsigned_abs() < 1024 => (1000, &DECIMAL[3..]),
        Unit::PowerOf1024(0) if count % 1024 != 0 => return Ok(count.to_string()),
        Unit::PowerOf1024(0) => return print(count / 1024, Unit::PowerOf1024(1)),
        Unit::PowerOf1024(steps) => {
            // Kubernetes would read a larger one as the largest.
            count.checked_mul(1 << (10 * steps)).ok_or_else(|| ValueError::new("a quantity cannot be over 8Ei"))?;
            (1024, &BINARY[steps - 1..])
        }
    };
    let (mut amount, mut suffix) = (count, 0);
    while amount % base == 0 {
        (amount, suffix) = (amount / base, suffix + 1);
    }
    Ok(format!("{amount}{}", suffixes[suffix]))
}
