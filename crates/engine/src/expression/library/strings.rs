//! Strings. Positions count characters, not bytes.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelList, CelMap};
use cel::common::value::Val;

use super::call::plain;
use super::{Call, Function, Outcome, built_in_global, built_in_member, member};
use crate::expression::meter::{BYTES_PER_UNIT, spend};

pub(super) const FUNCTIONS: &[Function] = &[
    built_in_member("charAt", 1..=1),
    built_in_member("contains", 1..=1),
    built_in_member("endsWith", 1..=1),
    built_in_member("lowerAscii", 0..=0),
    built_in_member("startsWith", 1..=1),
    built_in_global("strings.quote", 1..=1),
    built_in_member("substring", 1..=2),
    built_in_member("trim", 0..=0),
    built_in_member("upperAscii", 0..=0),
    member("format", 1..=1, format),
    member("join", 0..=1, join),
    member("replace", 2..=3, replace),
    member("split", 1..=2, split),
];

/// A double has up to 309 digits before its point, and the crate refuses a precision over 100.
const A_DOUBLE: u64 = 31;
const A_CLAUSE: u64 = 12;

fn format<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    let clauses = call.text(0)?.matches('%').count() as u64;
    spend(|| clauses * A_CLAUSE + doubles(call.arguments[1].as_ref()) * A_DOUBLE)?;
    call.built_in()
}

fn doubles(value: &dyn Val) -> u64 {
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| doubles(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().values().map(|value| doubles(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelDouble>().is_some().into()
    }
}

fn spend_on_copies(count: usize, text: &str) -> Result<(), ExecutionError> {
    spend(|| (count as u64).saturating_mul(text.len() as u64) / BYTES_PER_UNIT)
}

fn join<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    spend_on_copies(call.list(0)?.len(), call.text(1).unwrap_or_default())?;
    call.built_in()
}

fn replace<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    spend_on_copies(call.text(0)?.matches(call.text(1)?).take(call.limit(3)?).count(), call.text(2)?)?;
    call.built_in()
}

fn split<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    let pieces = call.text(0)?.split(call.text(1)?).take(call.limit(2)?);
    spend(|| pieces.count() as u64)?;
    call.built_in()
}

#[derive(Clone, Copy)]
pub(super) enum End {
    First,
    Last,
}

/// The crate's search takes the product of the two lengths, and fails where the apiserver finds nothing.
pub(super) fn position<'b, 'v>(call: &Call<'b, 'v>, end: End) -> Outcome<'b, 'v> {
    let (text, wanted) = (call.text(0)?, call.text(1)?);
    let characters = |bytes: usize| text[..bytes].chars().count().cast_signed() as i64;
    let offset = match end {
        _ if call.arguments.len() > 2 => call.integer(2)?,
        End::First => 0,
        End::Last if wanted.is_empty() => characters(text.len()),
        End::Last => (characters(text.len()) - 1).max(0),
    };
    if wanted.is_empty() {
        return plain(offset);
    }
    let offset = usize::try_from(offset).map_err(|_| call.failure("the offset is negative"))?;
    let found = text.char_indices().nth(offset).and_then(|(start, _)| match end {
        End::First => text[start..].find(wanted).map(|found| start + found),
        End::Last => text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted),
    });
    plain(found.map_or(-1, characters))
}
