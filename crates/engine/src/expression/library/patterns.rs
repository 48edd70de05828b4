//! Regular expressions. The crate's `matches` would compile its pattern on every call, and not as Go does.

use std::sync::Arc;

use cel::ExecutionError;

use super::call::plain;
use super::{Call, Function, Outcome, global, member};
use crate::expression::meter::spend;
use crate::values::pattern::Pattern;

/// Each takes the text, and then the pattern.
pub(in crate::expression) const FUNCTIONS: &[Function] = &[
    global("matches", 2..=2, |call| matches(&call)),
    member("matches", 1..=1, |call| matches(&call)),
    member("find", 1..=1, |call| plain(find(&call, 1)?.pop().unwrap_or_default())),
    member("findAll", 1..=2, |call| plain(find(&call, call.limit(2)?)?)),
];

const COMPILING_A_BYTE: u64 = 1_000;
/// A pattern may be refused only when its program has grown to the greatest size allowed.
const COMPILING_IN_VAIN: u64 = 100_000;
/// A step is one byte of text at one place in the program. Few searches take more than a small part of them.
const STEPS_PER_UNIT: u64 = 100;

fn pattern(call: &Call<'_, '_>) -> Result<Arc<Pattern>, ExecutionError> {
    if let Some(pattern) = &call.pattern {
        return Ok(pattern.clone());
    }
    let source = call.text(1)?;
    spend(|| (1 + source.len() as u64) * COMPILING_A_BYTE)?;
    let compiled = Pattern::compile(source);
    // The program's size is known only now.
    spend(|| compiled.as_ref().map_or(COMPILING_IN_VAIN, Pattern::cost))?;
    compiled.map(Arc::new).map_err(|error| call.failure(&format!("the pattern is not valid: {error}")))
}

fn spend_on_search(pattern: &Pattern, bytes: usize) -> Result<(), ExecutionError> {
    spend(|| 1 + pattern.cost().saturating_mul(1 + bytes as u64) / STEPS_PER_UNIT)
}

fn matches<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    let (text, pattern) = (call.text(0)?, pattern(call)?);
    spend_on_search(&pattern, text.len())?;
    plain(pattern.is_match(text))
}

fn find<'c>(call: &'c Call<'_, '_>, limit: usize) -> Result<Vec<&'c str>, ExecutionError> {
    let (text, pattern) = (call.text(0)?, pattern(call)?);
    let (mut ranges, mut found, mut left) = (pattern.find_all(text), Vec::new(), text.len());
    while found.len() < limit {
        // Each search may read to the end of the text before it settles on a short match.
        spend_on_search(&pattern, left)?;
        let Some(range) = ranges.next() else { break };
        left = text.len() - range.end;
        found.extend(text.get(range));
    }
    Ok(found)
}
