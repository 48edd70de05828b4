//! Kubernetes quantities of any size.

use std::cmp::Ordering;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use cel::ExecutionError;

use super::call::plain;
use super::{Call, Function, Opaque, Outcome, global, member};
use crate::expression::meter::spend;
use crate::values::quantity::{Unit, unit};
use crate::values::scalar::split_sign;

pub(super) const FUNCTIONS: &[Function] = &[
    global("quantity", 1..=1, |call| {
        let quantity = Quantity::parse(call.text(0)?)?;
        Ok(Opaque::Quantity(quantity.ok_or_else(|| call.failure("the text is not a quantity, such as 500m or 2Gi"))?)
            .into())
    }),
    global("isQuantity", 1..=1, |call| plain(Quantity::parse(call.text(0)?)?.is_some())),
    global("sign", 1..=1, |call| plain(receiver(&call)?.digits.cmp(&BigInt::ZERO) as i64)),
    member("add", 1..=1, |call| add(&call, Sign::Plus)),
    member("sub", 1..=1, |call| add(&call, Sign::Minus)),
    member("asApproximateFloat", 0..=0, |call| plain(receiver(&call)?.approximate())),
    member("asInteger", 0..=0, |call| {
        plain(receiver(&call)?.integer().ok_or_else(|| call.failure("the quantity is not held as an integer"))?)
    }),
    member("isInteger", 0..=0, |call| plain(receiver(&call)?.integer().is_some())),
];

/// Anything finer is rounded away from zero.
const FINEST_EXPONENT: i64 = -9;

/// `digits` × 10^`exponent`. Kubernetes' answers depend on that form as well as on the value: `1.0` is no integer.
#[derive(Clone, Debug)]
pub(in crate::expression) struct Quantity {
    digits: BigInt,
    exponent: i64,
    /// Whether Kubernetes would hold the digits in 64 bits. It gives no other quantity as an integer.
    is_small: bool,
}

/// Arithmetic on long numbers takes up to the square of their length.
fn spend_on_digits(digits: u64) -> Result<(), ExecutionError> {
    spend(|| 1 + digits / 4 + digits.saturating_mul(digits) / 1_000)
}

impl Quantity {
    /// None if the text is malformed.
    fn parse(text: &str) -> Result<Option<Self>, ExecutionError> {
        let (is_negative, unsigned) = split_sign(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let Some(unit) = unit(suffix).filter(|_| !text.is_empty() && !fraction.contains('.')) else { return Ok(None) };
        spend_on_digits(number.len() as u64)?;
        let Ok(mut digits) = format!("0{whole}{fraction}").parse::<BigInt>() else { return Ok(None) };
        let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
        let mut exponent = -(fraction.len().cast_signed() as i64);
        let is_small = match unit {
            Unit::PowerOfTen(power) => {
                exponent += i64::from(power);
                length <= 18 && exponent >= FINEST_EXPONENT
            }
            Unit::PowerOf1024(power) => {
                digits <<= 10 * power;
                fraction.is_empty() && length + 3 * power <= 14
            }
        };
        // Kubernetes reads `k` alone as zero, but not `Ei` alone.
        if !is_small && whole.is_empty() && fraction.is_empty() {
            return Ok(None);
        }
        let mut quantity = Self { digits, exponent, is_small };
        if !is_small && !quantity.digits.is_zero() {
            quantity = Self { digits: quantity.digits_at(FINEST_EXPONENT)?, exponent: FINEST_EXPONENT, is_small };
            let greatest = Self { is_small, ..Self::from(i64::MAX) };
            if matches!(unit, Unit::PowerOf1024(_)) && quantity.compare(&greatest)?.is_gt() {
                quantity = greatest;
            }
        }
        Ok(Some(if is_negative { Self { digits: -quantity.digits, ..quantity } } else { quantity }))
    }

    pub fn bytes(&self) -> usize {
        usize::try_from(self.digits.bits() / 8).unwrap_or(usize::MAX)
    }

    /// The digits that it has when written with another exponent.
    fn digits_at(&self, exponent: i64) -> Result<BigInt, ExecutionError> {
        if exponent == self.exponent || self.digits.is_zero() {
            return Ok(self.digits.clone());
        }
        spend_on_digits(self.digits.bits() / 3 + self.exponent.abs_diff(exponent))?;
        let value = BigDecimal::new(self.digits.clone(), -self.exponent);
        Ok(value.with_scale_round(-exponent, RoundingMode::Up).into_bigint_and_exponent().0)
    }

    pub fn compare(&self, other: &Self) -> Result<Ordering, ExecutionError> {
        let exponent = self.exponent.min(other.exponent);
        Ok(self.digits_at(exponent)?.cmp(&other.digits_at(exponent)?))
    }

    fn plus(&self, other: &Self) -> Result<Self, ExecutionError> {
        let are_small = self.is_small && other.is_small;
        if are_small && (self.digits.is_zero() || other.digits.is_zero()) {
            return Ok(if other.digits.is_zero() { self } else { other }.clone());
        }
        let exponent = self.exponent.min(other.exponent);
        let (left, right) = (self.digits_at(exponent)?, other.digits_at(exponent)?);
        let digits = &left + &right;
        let is_small = are_small && [&left, &right, &digits].iter().all(|digits| digits.to_i64().is_some());
        Ok(Self { digits, exponent, is_small })
    }

    fn integer(&self) -> Option<i64> {
        let (digits, exponent) = (self.digits.to_i64().filter(|_| self.is_small)?, u32::try_from(self.exponent).ok()?);
        if digits == 0 { Some(0) } else { digits.checked_mul(10_i64.checked_pow(exponent)?) }
    }

    fn approximate(&self) -> f64 {
        let ten_to = |power: i64| format!("1e{power}").parse().unwrap_or(f64::NAN);
        // Go's powers of ten are such products, which can differ from the nearest double in the last bit.
        let low = self.exponent % 32;
        self.digits.to_f64().unwrap_or(f64::NAN) * (ten_to(self.exponent - low) * ten_to(low))
    }
}

impl From<i64> for Quantity {
    fn from(integer: i64) -> Self {
        Self { digits: integer.into(), exponent: 0, is_small: true }
    }
}

impl PartialEq for Quantity {
    /// The meter reports a refused charge at the end, so this need not.
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_ok_and(Ordering::is_eq)
    }
}

fn receiver<'c>(call: &'c Call<'_, '_>) -> Result<&'c Quantity, ExecutionError> {
    if let Some(Opaque::Quantity(quantity)) = call.get(0) { Ok(quantity) } else { Err(call.mismatch()) }
}

fn add<'b, 'v>(call: &Call<'b, 'v>, sign: Sign) -> Outcome<'b, 'v> {
    let mut other = match call.get(1) {
        Some(Opaque::Quantity(other)) => other.clone(),
        _ => call.integer(1)?.into(),
    };
    if sign == Sign::Minus {
        other.digits = -other.digits;
    }
    Ok(Opaque::Quantity(receiver(call)?.plus(&other)?).into())
}
