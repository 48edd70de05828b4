//! Lists as sets.

use cel::ExecutionError;

use super::call::{Item, plain};
use super::{Call, Function, global};
use crate::expression::meter::{size, spend};

pub(super) const FUNCTIONS: &[Function] = &[
    global("sets.contains", 2..=2, |call| plain(found(&call, 1, 0)?.all(|found| found))),
    global("sets.intersects", 2..=2, |call| plain(found(&call, 1, 0)?.any(|found| found))),
    global("sets.equivalent", 2..=2, |call| plain(found(&call, 1, 0)?.chain(found(&call, 0, 1)?).all(|found| found))),
];

/// A comparison allocates nothing, so it is much quicker than other operations.
const COMPARISONS_PER_UNIT: u64 = 10;

/// For comparing each item of one list with each of another. A comparison ends with the smaller of its two values.
pub(super) fn spend_on_pairs(left: &[Item<'_>], right: &[Item<'_>]) -> Result<(), ExecutionError> {
    let passes = |count: usize, items: &[Item<'_>]| {
        (count as u64).saturating_mul(items.iter().map(|item| size(item.as_ref())).sum())
    };
    spend(|| passes(left.len(), right).min(passes(right.len(), left)) / COMPARISONS_PER_UNIT)
}

/// For each item of the argument at `wanted`, whether the argument at `among` has it.
fn found(call: &Call<'_, '_>, wanted: usize, among: usize) -> Result<impl Iterator<Item = bool>, ExecutionError> {
    let (wanted, among) = (call.list(wanted)?, call.list(among)?);
    spend_on_pairs(wanted, among)?;
    Ok(wanted.iter().map(move |wanted| among.iter().any(|item| item.equals(wanted.as_ref()))))
}
