//! Decides which reviews get a thread of their own. That costs about as much as converting a small object, but
//! without one a review holds up other connections for as long as it takes.

use std::{
    num::NonZero,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread::available_parallelism,
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tokio::{
    sync::Semaphore,
    task::{JoinError, spawn_blocking},
};

const LARGE_BYTES: usize = 128 << 10;
/// Far more CPU than a review below that size takes, unless its rules are costly.
const COSTLY: Duration = Duration::from_millis(20);
/// How many of a target's small reviews are set apart after a costly one.
const WARY_REVIEWS: u32 = 1000;

/// For each target, so that none waits for another. More than there are cores would only take memory, and CPU from
/// small reviews.
static THREADS: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, NonZero::get).clamp(2, 8));

/// What is known of one target's reviews.
#[derive(Debug)]
pub struct Pace {
    wary_for: AtomicU32,
    threads: Arc<Semaphore>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { wary_for: AtomicU32::new(0), threads: Arc::new(Semaphore::new(*THREADS)) }
    }
}

impl Pace {
    /// Runs the conversion of a review of this size.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        bytes: usize,
        convert: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        if bytes > LARGE_BYTES {
            return set_apart(Arc::clone(&self.threads), convert).await;
        }
        if self.wary_for.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return Ok(self.measure(convert));
        }
        set_apart(Arc::clone(&self.threads), move || self.measure(convert)).await
    }

    fn measure<T>(&self, convert: impl FnOnce() -> T) -> T {
        let (before, result) = (thread_cpu(), convert());
        if thread_cpu().saturating_sub(before) > COSTLY {
            self.wary_for.store(WARY_REVIEWS, Relaxed);
        }
        result
    }
}

async fn set_apart<T: Send + 'static>(
    threads: Arc<Semaphore>,
    convert: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let permit = threads.acquire_owned().await;
    spawn_blocking(move || {
        let _permit = permit;
        convert()
    })
    .await
}

/// Unlike the time of day, it stands still while the pod is throttled.
fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[tokio::test]
    async fn large_reviews_are_set_apart_and_so_are_those_after_a_small_costly_one() {
        let pace = Arc::new(Pace::default());
        let is_set_apart = async |bytes: usize, cost: Duration| {
            let work = move || {
                let end = thread_cpu() + cost;
                while thread_cpu() < end {}
                thread::current().id()
            };
            Arc::clone(&pace).run(bytes, work).await.unwrap() != thread::current().id()
        };
        assert!(is_set_apart(LARGE_BYTES + 1, COSTLY * 2).await);
        assert!(!is_set_apart(LARGE_BYTES, COSTLY * 2).await);
        assert!(is_set_apart(1, Duration::ZERO).await);

        pace.wary_for.store(0, Relaxed);
        assert!(!is_set_apart(1, Duration::ZERO).await);
    }
}
