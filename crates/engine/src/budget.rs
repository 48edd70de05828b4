//! Bounds what compiling one config, or converting one object, may cost.
//!
//! Work is counted and not timed, so every replica and `convctl` come to the same verdict. Code that finds the budget
//! exhausted only has to stop soon: whatever it then returns is thrown away.

use std::cell::Cell;

use crate::error::ValueError;

/// A unit of work is about one operation, one value or this many bytes.
pub(crate) const BYTES_PER_UNIT: usize = 10;
/// What compiling charges for each of these. They also stand for the memory that the plan keeps.
pub(crate) const RULE: usize = 100;
pub(crate) const FIELD: usize = 10;
pub(crate) const FINDING: usize = 30;
pub(crate) const PROGRAM: usize = 1_000;
pub(crate) const PROGRAM_BYTE: usize = 20;
/// The memory of an opened value.
pub(crate) const VALUE_BYTES: usize = 64;

/// Work and memory that may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// In all.
    pub work: usize,
    /// For the values that one pass over an object opens or makes. A conversion holds a few such copies at once.
    pub bytes: usize,
}

impl Allowance {
    /// For converting one object.
    pub const OBJECT: Self = Self { work: 10_000_000, bytes: 16 << 20 };
    /// For compiling one config.
    pub(crate) const CONFIG: Self = Self { work: 4_000_000, bytes: usize::MAX };
    pub(crate) const UNLIMITED: Self = Self { work: usize::MAX, bytes: usize::MAX };
}

/// Which part of an allowance has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    Work,
    Memory,
}

impl From<Shortage> for ValueError {
    fn from(shortage: Shortage) -> Self {
        let Allowance { work, bytes } = Allowance::OBJECT;
        Self::new(match shortage {
            Shortage::Work => {
                format!("converting it takes over {work} units of work; make it smaller, or its rules cheaper")
            }
            Shortage::Memory => {
                format!("the values that its rules reach or make take over {} MiB; make it smaller", bytes >> 20)
            }
        })
    }
}

struct Meter {
    left: Cell<Allowance>,
    /// The memory that each pass starts with.
    for_pass: Cell<Option<usize>>,
    shortage: Cell<Option<Shortage>>,
}

thread_local! {
    static METER: Meter =
        const { Meter { left: Cell::new(Allowance::UNLIMITED), for_pass: Cell::new(None), shortage: Cell::new(None) } };
}

/// Puts the outer meter back, also after a panic.
struct Outer(Allowance, Option<usize>, Option<Shortage>);

impl Drop for Outer {
    fn drop(&mut self) {
        METER.with(|meter| {
            meter.left.set(self.0);
            meter.for_pass.set(self.1);
            meter.shortage.set(self.2);
        });
    }
}

/// Runs `task`, takes its work off the allowance, and says what ran out, if anything.
pub(crate) fn within<T>(allowance: &mut Allowance, task: impl FnOnce() -> T) -> (T, Option<Shortage>) {
    let _outer =
        METER.with(|meter| Outer(meter.left.replace(*allowance), meter.for_pass.take(), meter.shortage.take()));
    let result = task();
    METER.with(|meter| {
        allowance.work = meter.left.get().work;
        (result, meter.shortage.get())
    })
}

pub(crate) fn uncounted<T>(task: impl FnOnce() -> T) -> T {
    within(&mut { Allowance::UNLIMITED }, task).0
}

#[inline]
pub(crate) fn spend(work: usize) -> Result<(), ValueError> {
    Ok(take(work, 0)?)
}

/// Charges for making a value of this size.
#[inline]
pub(crate) fn hold(bytes: usize) -> Result<(), ValueError> {
    Ok(take(bytes / VALUE_BYTES, bytes)?)
}

#[inline]
fn take(work: usize, bytes: usize) -> Result<(), Shortage> {
    METER.with(|meter| {
        let left = meter.left.get();
        let shortage = match (left.work.checked_sub(work), left.bytes.checked_sub(bytes)) {
            (Some(work), Some(bytes)) if meter.shortage.get() != Some(Shortage::Memory) => {
                meter.left.set(Allowance { work, bytes });
                return Ok(());
            }
            (None, Some(_)) if meter.shortage.get() != Some(Shortage::Memory) => Shortage::Work,
            _ => Shortage::Memory,
        };
        meter.left.set(Allowance { work: 0, ..left });
        meter.shortage.set(Some(shortage));
        Err(shortage)
    })
}

/// Charges for memory alone, so that an object can still be opened when no work is left.
#[inline]
pub(crate) fn occupy(bytes: usize) -> Result<(), ValueError> {
    Ok(take(0, bytes)?)
}

pub(crate) fn work_left() -> usize {
    METER.with(|meter| meter.left.get().work)
}

pub(crate) fn bytes_left() -> usize {
    METER.with(|meter| meter.left.get().bytes)
}

pub(crate) fn is_exhausted() -> bool {
    METER.with(|meter| meter.shortage.get().is_some())
}

/// Runs a task whose values are soon dropped again.
pub(crate) fn borrowing<T>(task: impl FnOnce() -> T) -> T {
    let (bytes, result) = (bytes_left(), task());
    METER.with(|meter| meter.left.set(Allowance { bytes, ..meter.left.get() }));
    result
}

/// Each pass may take as much memory as the first, since it replaces what the one before made.
pub(crate) fn begin_pass() {
    METER.with(|meter| {
        let left = meter.left.get();
        let bytes = meter.for_pass.get().unwrap_or(left.bytes);
        meter.for_pass.set(Some(bytes));
        meter.left.set(Allowance { bytes, ..left });
    });
}

/// Gives back all memory, for an attempt that keeps nothing of the one before.
pub(crate) fn start_over(bytes: usize) {
    METER.with(|meter| {
        meter.for_pass.set(None);
        meter.left.set(Allowance { bytes, ..meter.left.get() });
    });
}
