//! Go durations, such as `1h30m`.

use bigdecimal::BigDecimal;

use super::scalar::{Fraction, MAX_NUMBER_LENGTH, integer, leading_decimal, split_sign};
use crate::error::ValueError;

const SECOND: i64 = 1_000_000_000;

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

pub(crate) fn print_seconds(seconds: i64) -> Result<String, ValueError> {
    seconds.checked_mul(SECOND).ok_or_else(too_long)?;
    let (sign, total) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
    Ok(match (total / 3600, total / 60 % 60, total % 60) {
        (0, 0, seconds) => format!("{sign}{seconds}s"),
        (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
    })
}
