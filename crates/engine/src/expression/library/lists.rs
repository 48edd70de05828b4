//! Lists.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::types::{CelInt, CelList, Kind};
use cel::common::value::{CowVal, Val};

use super::call::{Item, plain};
use super::strings::End;
use super::{Call, Function, Outcome, built_in_member, global, member, sets, strings};
use crate::expression::meter::{size, spend};

pub(super) const FUNCTIONS: &[Function] = &[
    built_in_member("flatten", 0..=1),
    built_in_member("reverse", 0..=0),
    built_in_member("slice", 2..=2),
    global("lists.range", 1..=1, |call| range(&call)),
    member("distinct", 0..=0, distinct),
    member("indexOf", 1..=2, |call| position(&call, End::First)),
    member("lastIndexOf", 1..=2, |call| position(&call, End::Last)),
    member("isSorted", 0..=0, |call| is_sorted(&call)),
    member("max", 0..=0, |call| extreme(&call, Ordering::Less)),
    member("min", 0..=0, |call| extreme(&call, Ordering::Greater)),
    member("sum", 0..=0, |call| sum(&call)),
    member("sort", 0..=0, |call| sort(call, 0)),
    // What the crate's `sortBy` macro calls.
    member("@sortByAssociatedKeys", 1..=1, |call| sort(call, 1)),
];

fn range<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    // Items that come from nothing cost more than a copy, to bound their memory.
    const AN_ITEM: u64 = 4;
    let length = call.integer(0)?.max(0);
    spend(|| length.unsigned_abs().saturating_mul(AN_ITEM))?;
    let items = (0..length).map(|item| Box::new(CelInt::from(item)) as Item<'v>);
    Ok(CowVal::owned(CelList::from(items.collect::<Vec<_>>())))
}

fn distinct<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    sets::spend_on_pairs(call.list(0)?, call.list(0)?)?;
    call.built_in()
}

/// `keys` is the position of the list that gives the order.
fn sort<'b, 'v>(call: Call<'b, 'v>, keys: usize) -> Outcome<'b, 'v> {
    let rounds = call.list(keys)?.len().max(1).ilog2();
    spend(|| size(call.arguments[keys].as_ref()) * u64::from(rounds))?;
    call.built_in()
}

fn position<'b, 'v>(call: &Call<'b, 'v>, end: End) -> Outcome<'b, 'v> {
    let (Some(list), [_, wanted]) = (call.get::<CelList>(0), &call.arguments[..]) else {
        return strings::position(call, end);
    };
    let (mut items, is_wanted) = (list.inner().iter(), |item: &Item<'v>| item.equals(wanted.as_ref()));
    let found = match end {
        End::First => items.position(is_wanted),
        End::Last => items.rposition(is_wanted),
    };
    plain(found.map_or(-1, |index| index.cast_signed() as i64))
}

fn comparable<'c, 'v>(call: &'c Call<'_, 'v>) -> Result<&'c [Item<'v>], ExecutionError> {
    let items = call.list(0)?;
    let has_order = items.iter().all(|item| item.as_comparer().is_some());
    if has_order { Ok(items) } else { Err(call.failure("an item is of a type that has no order")) }
}

/// None for two types that do not compare, which Kubernetes passes over.
fn order(left: &dyn Val, right: &dyn Val) -> Option<Ordering> {
    let is_number = |value: &dyn Val| matches!(value.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double);
    // The crate would copy both into its error.
    let are_alike = left.get_type() == right.get_type() || (is_number(left) && is_number(right));
    left.as_comparer().filter(|_| are_alike)?.compare(right).ok()
}

fn is_sorted<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    plain(comparable(call)?.is_sorted_by(|left, right| order(left.as_ref(), right.as_ref()) != Some(Ordering::Greater)))
}

/// `beaten` is how the best so far compares with a better one.
fn extreme<'b, 'v>(call: &Call<'b, 'v>, beaten: Ordering) -> Outcome<'b, 'v> {
    let items = comparable(call)?.iter();
    let best = items.reduce(|best, item| if order(best.as_ref(), item.as_ref()) == Some(beaten) { item } else { best });
    best.map(|best| CowVal::Owned(best.clone())).ok_or_else(|| call.failure("the list is empty"))
}

fn sum<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    let Some((first, others)) = call.list(0)?.split_first() else { return plain(0_i64) };
    let unsummable = || call.failure("the items must be numbers of one type, or durations");
    if !matches!(first.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double | Kind::Duration) {
        return Err(unsummable());
    }
    let mut total = first.clone();
    for item in others {
        let next = total.as_adder().ok_or_else(unsummable)?.add(item.as_ref())?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}
