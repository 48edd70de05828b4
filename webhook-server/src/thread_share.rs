//! Gives reviews threads of their own, and each target only a share of them. A thread costs about as much as
//! converting a small object, but without one a review holds up other connections for as long as it takes.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout_at};
use tokio_util::sync::CancellationToken;

use crate::effort::{Level, Stop};

pub const LARGE_BYTES: usize = 128 << 10;
/// How many of a target's small reviews are set apart untried after a costly one, and how many objects are
/// taken to need what one of their size did.
const WARY_REVIEWS: u32 = 100;
/// The apiserver has given up by then.
pub const DEADLINE: Duration = Duration::from_secs(30);
const THREADS_OF_TARGET: usize = 2;
/// What one target may have waiting or at work, so that it leaves connections and memory to the others.
const QUEUE_KIB: u32 = 24 << 10;
/// What a review counts as there, at least and at most.
const REVIEW_KIB: (u32, u32) = (256, 16 << 10);

/// Each takes memory that the budget does not count.
static THREADS: Semaphore = Semaphore::const_new(8);

/// One target's share.
#[derive(Debug)]
pub struct ThreadShare {
    wary_for: AtomicU32,
    last_costly: Mutex<Option<CostlyObject>>,
    queue: Arc<Semaphore>,
    threads: Arc<Semaphore>,
    full_allowance: Mutex<()>,
}

#[derive(Debug)]
struct CostlyObject {
    bytes: usize,
    level: Level,
    uses_left: u32,
}

impl Default for ThreadShare {
    fn default() -> Self {
        Self {
            wary_for: AtomicU32::new(0),
            last_costly: Mutex::default(),
            queue: Arc::new(Semaphore::new(QUEUE_KIB as usize)),
            threads: Arc::new(Semaphore::new(THREADS_OF_TARGET)),
            full_allowance: Mutex::default(),
        }
    }
}

impl ThreadShare {
    /// Whether to try a review of this size on the thread that read it.
    pub fn may_try_inline(&self, bytes: usize) -> bool {
        bytes <= LARGE_BYTES && self.wary_for.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    }

    pub fn record_costly(&self) {
        self.wary_for.store(WARY_REVIEWS, Relaxed);
    }

    /// What the last costly object needed, if this one has about its size.
    pub fn likely_level(&self, bytes: usize) -> Option<Level> {
        let mut last = self.last_costly.lock().expect("no panic under this lock");
        let alike = last.as_mut().filter(|last| last.bytes.abs_diff(bytes) <= bytes / 16)?;
        alike.uses_left = alike.uses_left.checked_sub(1)?;
        Some(alike.level)
    }

    pub fn record_level(&self, bytes: usize, level: Level) {
        if level != Level::Light {
            let object = CostlyObject { bytes, level, uses_left: WARY_REVIEWS };
            *self.last_costly.lock().expect("no panic under this lock") = Some(object);
        }
    }

    /// Blocks until no other object of this target has the engine's full allowance.
    pub fn turn_for_full_allowance(&self) -> MutexGuard<'_, ()> {
        self.full_allowance.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on another thread. Its token is cancelled at the deadline, or when this future is dropped.
    pub async fn set_apart<T: Send + 'static>(
        &self,
        bytes: usize,
        started: Instant,
        work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
    ) -> Result<T, Stop> {
        let kib = u32::try_from(bytes >> 10).unwrap_or(u32::MAX).clamp(REVIEW_KIB.0, REVIEW_KIB.1);
        let place = Arc::clone(&self.queue).try_acquire_many_owned(kib).map_err(|_| Stop::Busy)?;
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let run = async {
            let permits = (place, Arc::clone(&self.threads).acquire_owned().await, THREADS.acquire().await);
            spawn_blocking(move || {
                let _permits = permits;
                work(&abandoned)
            })
            .await
        };
        timeout_at((started + DEADLINE).into(), run).await.map_err(|_| Stop::Abandoned)?.map_err(|_| Stop::Crashed)
    }
}

#[cfg(test)]
mod tests {
    use futures::{executor::block_on, poll};
    use tokio::sync::oneshot;

    use super::*;

    fn until_abandoned(abandoned: &CancellationToken) {
        block_on(abandoned.cancelled());
    }

    #[test]
    fn large_reviews_are_set_apart_and_so_are_those_after_a_small_costly_one() {
        let share = ThreadShare::default();
        assert!(!share.may_try_inline(LARGE_BYTES + 1) && share.may_try_inline(LARGE_BYTES));
        share.record_costly();
        assert_eq!((0..=WARY_REVIEWS).find(|_| share.may_try_inline(1)), Some(WARY_REVIEWS));
    }

    #[tokio::test]
    async fn a_target_with_a_full_queue_is_refused_and_holds_up_no_other() {
        let (flooded, other, now) = (ThreadShare::default(), ThreadShare::default(), Instant::now());
        let mut queued: Vec<_> =
            (0..QUEUE_KIB / REVIEW_KIB.0).map(|_| Box::pin(flooded.set_apart(1, now, until_abandoned))).collect();
        for review in &mut queued {
            assert!(poll!(tokio::task::unconstrained(review)).is_pending());
        }
        assert_eq!(flooded.set_apart(1, now, |_| 7).await, Err(Stop::Busy));
        assert_eq!(other.set_apart(1, now, |_| 7).await, Ok(7));
    }

    #[tokio::test]
    async fn work_is_told_when_its_request_is_dropped() {
        let (share, (sender, token)) = (ThreadShare::default(), oneshot::channel());
        let (_finish, finished) = std::sync::mpsc::channel::<()>();
        let request = share.set_apart(1, Instant::now(), move |abandoned| {
            sender.send(abandoned.clone()).unwrap();
            finished.recv().ok();
        });
        let abandoned = tokio::select! {
            _ = request => panic!("the work has not finished"),
            abandoned = token => abandoned.unwrap(),
        };
        assert!(abandoned.is_cancelled());
    }

    #[tokio::test]
    async fn a_review_is_given_up_at_the_deadline() {
        let started = Instant::now().checked_sub(DEADLINE).unwrap();
        assert_eq!(ThreadShare::default().set_apart(1, started, until_abandoned).await, Err(Stop::Abandoned));
    }
}
