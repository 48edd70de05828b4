//! A controller's work queue. A key waits at most once, never runs twice at a time, and backs off when it fails.
//!
//! kube's `Controller` keys on objects that exist. Ours are also targets that are missing or have several configs.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use crate::context::{Context, lock};
use crate::metrics::ControllerMetrics;
use crate::writes::is_conflict;

/// Spreads the keys that one change affects at 50 a second.
pub const FAN_OUT_INTERVAL: Duration = Duration::from_millis(20);
/// How often a settled object is looked at again.
pub const RESYNC: Duration = Duration::from_mins(5);

const PASS_TIMEOUT: Duration = Duration::from_mins(1);
/// The least time between two passes over one key. It merges bursts, and slows a fight with another controller.
const REST: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// When to reconcile a key again even if nothing changes. `None` forgets it.
pub type Revisit = Option<Duration>;

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
    metrics: ControllerMetrics,
}

impl<K: Clone + Eq + Hash + Display + Send + 'static> Queue<K> {
    pub fn new(metrics: ControllerMetrics) -> Self {
        Self { schedule: Mutex::new(Schedule(HashMap::new())), changed: Notify::new(), metrics }
    }

    pub fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    pub fn add_after(&self, key: K, delay: Duration) {
        lock(&self.schedule).add(key, Instant::now() + delay);
        self.changed.notify_one();
    }

    /// Reconciles keys as they fall due. Dropping the future cancels the passes under way.
    pub async fn run<F>(&self, context: &Arc<Context>, reconcile: impl Fn(Arc<Context>, K) -> F)
    where
        F: Future<Output = anyhow::Result<Revisit>> + Send + 'static,
    {
        let mut passes = JoinSet::new();
        loop {
            while passes.len() < context.settings.workers
                && let Some(key) = lock(&self.schedule).start(Instant::now())
            {
                let span = tracing::info_span!("reconcile", controller = self.metrics.name, object = %key);
                let pass = supervise(reconcile(Arc::clone(context), key.clone())).instrument(span);
                let started = Instant::now();
                passes.spawn(pass.map(move |outcome| (key, outcome, started.elapsed())));
            }
            self.metrics.set_depth(lock(&self.schedule).overdue(Instant::now()));
            let next = lock(&self.schedule).next().map_or_else(|| Instant::now() + RESYNC, |(_, due)| due);
            tokio::select! {
                Some(Ok((key, outcome, took))) = passes.join_next() => {
                    self.metrics.record_pass(outcome.label(), took);
                    lock(&self.schedule).finish(key, outcome, Instant::now());
                }
                () = sleep_until(next), if passes.len() < context.settings.workers => {}
                () = self.changed.notified() => {}
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    Done(Revisit),
    /// Something changed under the pass, which is routine.
    Outdated,
    Failed,
}

impl Outcome {
    fn label(self) -> &'static str {
        match self {
            Self::Done(_) => "success",
            Self::Outdated => "requeue",
            Self::Failed => "error",
        }
    }
}

async fn supervise(pass: impl Future<Output = anyhow::Result<Revisit>>) -> Outcome {
    let result = match timeout(PASS_TIMEOUT, AssertUnwindSafe(pass).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(anyhow!("the pass panicked")),
        Err(_) => Err(anyhow!("the pass did not end within {PASS_TIMEOUT:?}")),
    };
    match result {
        Ok(revisit) => Outcome::Done(revisit),
        Err(error) if is_conflict(&error) => {
            tracing::debug!(%error, "an object changed during the pass");
            Outcome::Outdated
        }
        Err(error) => {
            tracing::error!(%error, "the pass failed and will be retried");
            Outcome::Failed
        }
    }
}

struct Schedule<K>(HashMap<K, Entry>);

#[derive(Default)]
struct Entry {
    due: Option<Instant>,
    resting_until: Option<Instant>,
    running: bool,
    failures: u32,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    fn add(&mut self, key: K, at: Instant) {
        let entry = self.0.entry(key).or_default();
        entry.due = Some(entry.due.map_or(at, |due| due.min(at)));
    }

    fn waiting(&self) -> impl Iterator<Item = (&K, Instant)> {
        let idle = self.0.iter().filter(|(_, entry)| !entry.running);
        idle.filter_map(|(key, entry)| Some((key, entry.due?.max(entry.resting_until.or(entry.due)?))))
    }

    fn next(&self) -> Option<(&K, Instant)> {
        self.waiting().min_by_key(|(_, due)| *due)
    }

    fn overdue(&self, now: Instant) -> usize {
        self.waiting().filter(|(_, due)| *due <= now).count()
    }

    fn start(&mut self, now: Instant) -> Option<K> {
        let key = self.next().filter(|(_, due)| *due <= now)?.0.clone();
        let entry = self.0.get_mut(&key)?;
        (entry.due, entry.running) = (None, true);
        Some(key)
    }

    fn finish(&mut self, key: K, outcome: Outcome, now: Instant) {
        let Some(entry) = self.0.get_mut(&key) else { return };
        (entry.running, entry.resting_until) = (false, Some(now + REST));
        let revisit = if let Outcome::Done(revisit) = outcome {
            entry.failures = 0;
            revisit
        } else {
            entry.failures += 1;
            Some(LONGEST_BACKOFF.min(REST * 2u32.pow(entry.failures.min(16))))
        };
        match revisit {
            Some(delay) => self.add(key, now + delay),
            None if entry.due.is_none() => drop(self.0.remove(&key)),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use conversion_api::{TargetKind, TargetRef};

    use super::*;
    use crate::flags::Settings;
    use crate::metrics::Metrics;

    #[tokio::test]
    async fn one_change_reaches_fifty_targets_a_second_of_both_kinds_together() {
        // The client is never called, because nothing polls the watches or runs the queues.
        let mut config = kube::Config::new("http://127.0.0.1".parse().unwrap());
        config.root_cert = Some(Vec::new());
        let client = kube::Client::try_from(config).unwrap();
        let caches = crate::triggers::watch(&client).0;
        let context = Context::new(
            client,
            Settings::example(),
            caches,
            Metrics::register(&mut prometheus_client::registry::Registry::default()),
        );
        let before = Instant::now();
        context.queue_targets((0..200).map(|n| TargetRef { kind: TargetKind::ALL[n % 2], name: n.to_string() }));
        let after = Instant::now();

        let due_by =
            |time| lock(&context.crd_queue.schedule).overdue(time) + lock(&context.xrd_queue.schedule).overdue(time);
        for seconds in 1..=4 {
            let (elapsed, expected) =
                (Duration::from_millis(seconds * 1000 - 1), usize::try_from(seconds * 50).unwrap());
            assert!(due_by(before + elapsed) <= expected && due_by(after + elapsed) >= expected, "second {seconds}");
        }
    }

    #[test]
    fn a_key_added_during_its_pass_runs_once_more_after_a_rest() {
        let (mut schedule, now) = (Schedule(HashMap::new()), Instant::now());
        schedule.add("a", now + RESYNC);
        schedule.add("a", now);
        assert_eq!(schedule.start(now), Some("a"));
        schedule.add("a", now);
        schedule.add("a", now);
        assert_eq!(schedule.start(now), None);
        schedule.finish("a", Outcome::Done(None), now);
        assert_eq!(schedule.start(now), None);
        assert_eq!(schedule.start(now + REST), Some("a"));
        schedule.finish("a", Outcome::Done(None), now + REST);
        assert!(schedule.0.is_empty());
    }

    #[test]
    fn failures_back_off_up_to_a_limit_and_success_starts_afresh() {
        let (mut schedule, mut now) = (Schedule(HashMap::new()), Instant::now());
        schedule.add("a", now);
        let mut wait_after = |outcome| {
            schedule.start(now).unwrap();
            schedule.finish("a", outcome, now);
            let wait = schedule.next().unwrap().1 - now;
            now += wait;
            wait
        };
        let waits: Vec<_> = (0..40).map(|_| wait_after(Outcome::Failed)).collect();
        assert_eq!([waits[0], waits[1], waits[39]], [REST * 2, REST * 4, LONGEST_BACKOFF]);
        assert_eq!(wait_after(Outcome::Done(Some(RESYNC))), RESYNC);
        assert_eq!(wait_after(Outcome::Outdated), REST * 2);
    }
}
