//! Tracks a listener's connections, so that idle or slow clients cannot use it up.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const CLOSING_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Connections {
    open: Vec<Weak<Activity>>,
    limit: usize,
    idle_timeout: Duration,
    closing: CancellationToken,
}

impl Connections {
    pub fn new(limit: usize, idle_timeout: Duration) -> Self {
        Self { open: Vec::new(), limit, idle_timeout, closing: CancellationToken::new() }
    }

    /// Registers a connection. At the limit another one has to go: refusing the newcomer would let whoever came
    /// first lock the apiserver out.
    pub fn admit(&mut self) -> Arc<Activity> {
        if self.open.len() >= self.limit {
            self.open.retain(|activity| activity.upgrade().is_some_and(|open| !open.closing.is_cancelled()));
        }
        if self.open.len() >= self.limit
            && let Some(idlest) = self.open.iter().filter_map(Weak::upgrade).min_by_key(|open| open.last_used())
        {
            idlest.is_evicted.store(true, Ordering::SeqCst);
            idlest.closing.cancel();
        }
        let activity = Arc::new(Activity {
            opened: Instant::now(),
            last_request_micros: AtomicU64::new(0),
            idle_timeout: self.idle_timeout,
            closing: self.closing.child_token(),
            is_evicted: AtomicBool::new(false),
        });
        self.open.push(Arc::downgrade(&activity));
        activity
    }

    pub fn close_all(&self) {
        self.closing.cancel();
    }
}

/// When one connection was last used. A request costs one store, and no timer of its own.
pub(crate) struct Activity {
    opened: Instant,
    last_request_micros: AtomicU64,
    idle_timeout: Duration,
    closing: CancellationToken,
    is_evicted: AtomicBool,
}

impl Activity {
    /// How long a request in flight may go on once the connection has to close. One that makes room gets no time,
    /// or the limit would not bound memory.
    pub fn grace(&self) -> Duration {
        if self.is_evicted.load(Ordering::SeqCst) { Duration::ZERO } else { CLOSING_GRACE }
    }

    pub fn record_request(&self) {
        let micros = u64::try_from(self.opened.elapsed().as_micros()).unwrap_or(u64::MAX);
        self.last_request_micros.store(micros, Ordering::Relaxed);
    }

    fn last_used(&self) -> Instant {
        self.opened + Duration::from_micros(self.last_request_micros.load(Ordering::Relaxed))
    }

    /// Resolves when the connection is idle for too long, has to make room, or the listener stops.
    pub async fn should_close(&self) {
        let idle = async {
            while self.last_used().elapsed() < self.idle_timeout {
                tokio::time::sleep_until(self.last_used() + self.idle_timeout).await;
            }
        };
        self.closing.run_until_cancelled(idle).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_limit_the_longest_unused_connection_makes_room() {
        let mut connections = Connections::new(2, Duration::MAX);
        let (busy, idle) = (connections.admit(), connections.admit());
        while idle.opened.elapsed() < Duration::from_micros(10) {}
        busy.record_request();
        let newcomer = connections.admit();
        assert_eq!([&busy, &idle, &newcomer].map(|open| open.closing.is_cancelled()), [false, true, false]);
        assert_eq!([busy.grace(), idle.grace()], [CLOSING_GRACE, Duration::ZERO]);

        drop(busy);
        connections.admit();
        assert!(!newcomer.closing.is_cancelled(), "a closed connection leaves room");
    }

    #[tokio::test]
    async fn a_request_puts_off_the_idle_timeout() {
        let activity = Connections::new(1, Duration::from_millis(10)).admit();
        activity.last_request_micros.store(100_000, Ordering::Relaxed);
        activity.should_close().await;
        assert!(activity.opened.elapsed() > Duration::from_millis(100));
    }
}
