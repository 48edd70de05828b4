//! Go durations, such as `1h30m`.

use bigdecimal::BigDecimal;

use super::scalar::{Fraction, MAX_NUMBER_LENGTH, integer, leading_decimal, split_sign};
use crate::error::ValueError;

pub(crate) const SECOND: i64 = 1_000_000_000;

fn too_long() -> ValueError {
    ValueError::new("a duration cannot be longer than about 292 years")
}

pub(crate) fn parse_nanoseconds(text: &str) -> Result<i64, ValueError> {
    let malformed = || ValueError::new("the text is not a duration, such as 90s or 1h30m");
    let (negative, mut rest) = split_sign(text);
    if rest == "0" {
        return Ok(0);
    }
    if rest.is_empty() || rest.len() > MAX_NUMBER_LENGTH {
        return Err(malformed());
    }
    let mut total: i64 = 0;
    while !rest.is_empty() {
        let (amount, after) = leading_decimal(rest).ok_or_else(malformed)?;
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit() || c == '.').unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return Err(malformed()),
        };
        let part = integer(&(amount * BigDecimal::from(if negative { -unit } else { unit })), Fraction::Truncate);
        total = part.ok().and_then(|part| total.checked_add(part)).ok_or_else(too_long)?;
        rest = after;
    }
    Ok(total)
}

/// A Go duration in seconds, if the text is one.
#[expect(clippy::cast_precision_loss, reason = "it is for comparing, and conversion is exact")]
pub fn duration_seconds(text: &str) -> Option<f64> {
    Some(parse_nanoseconds(text).ok()? as f64 / SECOND as f64)
}

/// So many of a unit, which is in nanoseconds, as Go prints that.
pub(crate) fn print(count: i64, unit: i64) -> Result<String, ValueError> {
    let nanoseconds = count.checked_mul(unit).ok_or_else(too_long)?;
    let (sign, total, second) =
        (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs(), SECOND.unsigned_abs());
    let decimal = |amount: u64, places: u32| {
        let (whole, fraction) = (amount / 10_u64.pow(places), amount % 10_u64.pow(places));
        let fraction = format!(".{fraction:0width$}", width = places as usize);
        format!("{whole}{}", fraction.trim_end_matches('0').trim_end_matches('.'))
    };
    let (minutes, seconds) = (total / second / 60, decimal(total % (60 * second), 9));
    Ok(match (total, minutes) {
        (1..1_000, _) => format!("{sign}{total}ns"),
        (1_000..1_000_000, _) => format!("{sign}{}\u{b5}s", decimal(total, 3)),
        (1_000_000..1_000_000_000, _) => format!("{sign}{}ms", decimal(total, 6)),
        (_, 0) => format!("{sign}{seconds}s"),
        (_, ..60) => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    })
}
