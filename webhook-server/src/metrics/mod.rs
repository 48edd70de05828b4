//! One target's counters. Recording takes no lock and builds no label, and the series go when the entry does.

mod export;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use conversion_engine::{DropCause, Dropped, Outcome};
use jiff::Timestamp;

pub use self::export::exporter;
use crate::registry::LoadFailure;

/// Upper bounds, in seconds.
const BUCKETS: [f64; 11] = [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, f64::INFINITY];
/// Of the objects in a review.
const BATCH_BUCKETS: [f64; 11] = [1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1000.0, f64::INFINITY];
const UNKNOWN: &str = "unknown";

/// How a review ended.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Success,
    Error,
    BadRequest,
    NotRegistered,
    Panic,
    Overloaded,
}

impl Verdict {
    const LABELS: [&str; 6] = ["success", "error", "bad_request", "not_registered", "panic", "overloaded"];

    pub fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

/// Versions as a plan names them, never as a request does, which keeps the labels bounded.
#[derive(Clone, Copy, Debug)]
pub struct Direction<'p> {
    pub from: &'p str,
    pub to: &'p str,
}

impl<'p> Direction<'p> {
    pub const UNKNOWN: Self = Self { from: UNKNOWN, to: UNKNOWN };

    pub fn new(from: Option<&'p str>, to: Option<&'p str>) -> Self {
        Self { from: from.unwrap_or(UNKNOWN), to: to.unwrap_or(UNKNOWN) }
    }
}

#[derive(Debug, Default)]
pub struct TargetMetrics {
    /// The directions seen so far. There are few, so a search beats a hash.
    directions: ArcSwap<Vec<Arc<DirectionMetrics>>>,
    lossy_hub_to_spoke: AtomicU64,
    lossy_spoke_to_hub: AtomicU64,
    preserved: AtomicU64,
    discarded: AtomicU64,
    dropped: [AtomicU64; DropCause::ALL.len()],
    unconvertible: AtomicU64,
    incomplete: AtomicU64,
    guard_repairs: AtomicU64,
    batches: Histogram,
    loads: AtomicU64,
    load_failures: [AtomicU64; LoadFailure::LABELS.len()],
    last_load_second: AtomicI64,
    last_log_second: AtomicI64,
}

#[derive(Debug, Default)]
struct DirectionMetrics {
    from: String,
    to: String,
    converted: Histogram,
    failed: Histogram,
    reviews: [Histogram; Verdict::LABELS.len()],
}

#[derive(Debug, Default)]
struct Histogram {
    counts: [AtomicU64; BUCKETS.len()],
    /// In nanoseconds, or in objects.
    sum: AtomicU64,
}

impl Histogram {
    fn record_time(&self, took: Duration) {
        self.counts[BUCKETS.partition_point(|bound| *bound < took.as_secs_f64())].fetch_add(1, Relaxed);
        self.sum.fetch_add(took.as_nanos().try_into().unwrap_or_default(), Relaxed);
    }

    fn total(&self) -> u64 {
        self.counts.iter().map(|count| count.load(Relaxed)).sum()
    }
}

impl TargetMetrics {
    pub fn record_review(&self, direction: Direction<'_>, verdict: Verdict, took: Duration) {
        self.with(direction, |metrics| metrics.reviews[verdict as usize].record_time(took));
    }

    pub fn record_batch(&self, objects: usize) {
        let objects = u32::try_from(objects).unwrap_or(u32::MAX);
        self.batches.counts[BATCH_BUCKETS.partition_point(|bound| *bound < f64::from(objects))].fetch_add(1, Relaxed);
        self.batches.sum.fetch_add(objects.into(), Relaxed);
    }

    /// An object without an outcome has failed.
    pub fn record_object(&self, direction: Direction<'_>, outcome: Option<&Outcome<'_>>, took: Duration) {
        self.with(direction, |metrics| {
            (if outcome.is_some() { &metrics.converted } else { &metrics.failed }).record_time(took);
        });
        let Some(outcome) = outcome else { return };
        let events = [
            (&self.lossy_hub_to_spoke, outcome.lossy_hub_to_spoke.into()),
            (&self.lossy_spoke_to_hub, outcome.lossy_spoke_to_hub.into()),
            (&self.preserved, outcome.preserved),
            (&self.discarded, outcome.discarded),
            (&self.unconvertible, outcome.unconvertible),
            (&self.incomplete, outcome.incomplete.into()),
        ];
        for (counter, count) in events.into_iter().filter(|(_, count)| *count > 0) {
            counter.fetch_add(count.into(), Relaxed);
        }
        self.record_dropped(outcome.dropped);
    }

    pub fn record_guarded(&self, is_repair: bool, dropped: Dropped) {
        self.guard_repairs.fetch_add(is_repair.into(), Relaxed);
        self.record_dropped(dropped);
    }

    fn record_dropped(&self, dropped: Dropped) {
        for (cause, counter) in
            DropCause::ALL.into_iter().zip(&self.dropped).filter(|(cause, _)| dropped.of(*cause) > 0)
        {
            counter.fetch_add(dropped.of(cause).into(), Relaxed);
        }
    }

    #[cfg(test)]
    pub fn converted_objects(&self) -> u64 {
        self.directions.load().iter().map(|direction| direction.converted.total()).sum()
    }

    pub fn record_load(&self) {
        self.loads.fetch_add(1, Relaxed);
        self.last_load_second.store(Timestamp::now().as_second(), Relaxed);
    }

    pub fn record_load_failure(&self, reason: LoadFailure) {
        self.load_failures[reason as usize].fetch_add(1, Relaxed);
    }

    /// True once a second. The apiserver retries a failing object without pause, which would flood the log.
    pub fn may_log(&self) -> bool {
        let second = Timestamp::now().as_second();
        self.last_log_second.swap(second, Relaxed) != second
    }

    fn with(&self, Direction { from, to }: Direction<'_>, record: impl FnOnce(&DirectionMetrics)) {
        let matches = |metrics: &Arc<DirectionMetrics>| metrics.from == from && metrics.to == to;
        loop {
            if let Some(metrics) = self.directions.load().iter().find(|metrics| matches(metrics)) {
                return record(metrics);
            }
            self.directions.rcu(|known| {
                let new =
                    || Arc::new(DirectionMetrics { from: from.into(), to: to.into(), ..DirectionMetrics::default() });
                known.iter().cloned().chain((!known.iter().any(matches)).then(new)).collect::<Vec<_>>()
            });
        }
    }
}
