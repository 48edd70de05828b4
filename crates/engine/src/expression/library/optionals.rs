//! Optional values.

use cel::common::types::{CelList, CelOptional, CelTimestamp};
use cel::common::value::{CowVal, Val};

use super::call::optional;
use super::{Call, Function, Outcome, built_in_global, built_in_member, global, member};
use crate::expression::meter::{size, spend};

/// Takes a value, and the keys that lead from it to another.
pub(in crate::expression) const SELECT: &str = "@select";

pub(super) const FUNCTIONS: &[Function] = &[
    built_in_global("optional.none", 0..=0),
    built_in_global("optional.of", 1..=1),
    global("optional.ofNonZeroValue", 1..=1, of_non_zero),
    global("optional.unwrap", 1..=1, |call| present(&call)),
    built_in_member("hasValue", 0..=0),
    built_in_member("or", 1..=1),
    built_in_member("orValue", 1..=1),
    built_in_member("value", 0..=0),
    member("first", 0..=0, |call| Ok(optional(call.list(0)?.first().cloned()))),
    member("last", 0..=0, |call| Ok(optional(call.list(0)?.last().cloned()))),
    member("unwrapOpt", 0..=0, |call| present(&call)),
    global(SELECT, 2..=usize::MAX, |call| select(&call)),
];

/// Go's zero time is the start of the year 1. The crate's is that of 1970.
fn of_non_zero<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    const YEAR_ONE: (i64, u32) = (-62_135_596_800, 0);
    let Some(moment) = call.get::<CelTimestamp>(0) else { return call.built_in() };
    let is_zero = (moment.inner().timestamp(), moment.inner().timestamp_subsec_nanos()) == YEAR_ONE;
    Ok(optional((!is_zero).then(|| moment.clone_as_boxed())))
}

fn select<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    let found = call.arguments[1..].iter().try_fold(call.arguments[0].as_ref(), |value, key| {
        let value = value.downcast_ref::<CelOptional>().map_or(Some(value), CelOptional::option)?;
        match value.as_indexer()?.get(key.as_ref()) {
            Ok(CowVal::Borrowed(field)) => Some(field),
            _ => None,
        }
    });
    spend(|| found.map_or(0, size))?;
    Ok(optional(found.map(Val::clone_as_boxed)))
}

fn present<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    let mut values = Vec::new();
    for item in call.list(0)? {
        let item = item.downcast_ref::<CelOptional>().ok_or_else(|| call.failure("an item is not an optional"))?;
        values.extend(item.option().map(Val::clone_as_boxed));
    }
    Ok(CowVal::owned(CelList::from(values)))
}
