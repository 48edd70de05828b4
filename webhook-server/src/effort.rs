//! Converts an object within the least of a few allowances that suffices, and reserves the memory for the larger ones.
//! The result is the same within each: one that is too small gives none.

use std::sync::MutexGuard;

use conversion_engine::{Allowance, ConvertError, Outcome, Plan, RawJson};
use conversion_serving::{Budget, Refusal, Reservation};
use tokio_util::sync::CancellationToken;

use crate::thread_share::ThreadShare;

/// For a whole review, on a thread that other connections need. It lasts a few milliseconds.
const INLINE: Allowance = Allowance { work: 50_000, bytes: 256 << 10 };
/// For an object on a thread of its own, with no reservation: the number of threads bounds that memory.
pub const LIGHT: Allowance = Allowance { work: 2_000_000, bytes: 1 << 20 };
const MEDIUM: Allowance = Allowance { bytes: 4 << 20, ..Allowance::OBJECT };
/// A conversion holds up to this many times its allowance of bytes.
const COPIES: usize = 4;

/// The allowances on a thread of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Light,
    Medium,
    Full,
}

/// Why work ended without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    NeedsThread,
    /// Other requests have what it needs.
    Busy,
    /// It would not fit in memory even alone.
    TooLarge,
    /// The client has left, or the deadline has passed.
    Abandoned,
    Crashed,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        if refusal == Refusal::Busy { Self::Busy } else { Self::TooLarge }
    }
}

/// What one review may use.
pub enum Effort<'e> {
    /// What is left.
    Inline(Allowance),
    Apart(Apart<'e>),
}

/// A request on a thread of its own.
pub struct Apart<'e> {
    pub budget: &'e Budget,
    pub share: &'e ThreadShare,
    pub body_bytes: usize,
    pub abandoned: &'e CancellationToken,
}

impl Effort<'_> {
    pub fn inline() -> Self {
        Self::Inline(INLINE)
    }

    /// Appends the converted object to `out`.
    pub fn convert<'p>(
        &mut self,
        plan: &'p Plan,
        object: RawJson<&str>,
        desired: &str,
        out: &mut Vec<u8>,
    ) -> Result<Result<Outcome<'p>, ConvertError>, Stop> {
        let apart = match self {
            Self::Inline(left) => return plan.convert_within(object, desired, out, left).ok_or(Stop::NeedsThread),
            Self::Apart(apart) => apart,
        };
        let mut attempt = |level| {
            let mut allowance = match level {
                Level::Light => LIGHT,
                Level::Medium => MEDIUM,
                Level::Full => {
                    return apart.with_full_allowance(None, || Some(plan.convert_for_apiserver(object, desired, out)));
                }
            };
            let _memory = apart.reserve(COPIES * allowance.bytes)?;
            Ok(plan.convert_within(object, desired, out, &mut allowance))
        };
        // A costly object tends to come again, and attempts that fail can cost more than the one that does not.
        let bytes = object.get().len();
        if let Some(Ok(Some(converted))) = apart.share.likely_level(bytes).map(&mut attempt) {
            return Ok(converted);
        }
        for level in [Level::Light, Level::Medium, Level::Full] {
            if let Some(converted) = attempt(level)? {
                apart.share.record_level(bytes, level);
                return Ok(converted);
            }
        }
        unreachable!("the full allowance always gives a result")
    }
}

impl Apart<'_> {
    /// Reserves memory for the next step, if anybody still waits for it.
    pub fn reserve(&self, memory: usize) -> Result<Reservation, Stop> {
        if self.abandoned.is_cancelled() {
            return Err(Stop::Abandoned);
        }
        if memory <= COPIES * LIGHT.bytes {
            return Ok(Reservation::default());
        }
        Ok(self.budget.reserve_for_work(self.body_bytes, memory)?)
    }

    /// `turn` is the target's, if the caller has it already.
    pub fn with_full_allowance<T>(
        &self,
        turn: Option<MutexGuard<'_, ()>>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Stop> {
        let _turn = turn.unwrap_or_else(|| self.share.turn_for_full_allowance());
        let _memory = self.reserve(COPIES * Allowance::OBJECT.bytes)?;
        Ok(work())
    }
}
