//! Kubernetes quantities, as exact thousandths.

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

pub(crate) fn parse_thousandths(text: &str) -> Result<i64, ValueError> {
    let malformed = || ValueError::new("the text is not a quantity, such as 500m or 2Gi");
    let (negative, unsigned) = split_sign(text);
    let (amount, suffix) = leading_decimal(unsigned).ok_or_else(malformed)?;
    let unit = match unit(suffix).ok_or_else(malformed)? {
        Unit::PowerOfTen(exponent) => {
            let exponent = i16::try_from(exponent).map_err(|_| malformed())?;
            BigDecimal::new(1.into(), -i64::from(exponent.clamp(-1000, 1000)))
        }
        Unit::PowerOf1024(steps) => BigDecimal::from(1_i64 << (10 * steps)),
    };
    let thousandths = amount * unit * BigDecimal::from(if negative { -1000 } else { 1000 });
    if !thousandths.is_integer() {
        return Err(ValueError::new("the quantity is finer than a thousandth"));
    }
    integer(&thousandths, Fraction::Error)
}

pub(crate) fn print_thousandths(thousandths: i64) -> String {
    if thousandths == 0 {
        return "0".to_owned();
    }
    let (mut amount, mut suffix) = (thousandths, 2);
    while amount % 1000 == 0 {
        (amount, suffix) = (amount / 1000, suffix + 1);
    }
    format!("{amount}{}", DECIMAL[suffix])
}
