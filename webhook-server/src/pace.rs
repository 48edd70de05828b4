//! Decides which reviews get a thread of their own. That costs about as much as converting a small object, but
//! without one a review holds up other connections for as long as it takes.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

const LARGE_BYTES: usize = 128 << 10;
/// Far more than a review below that size takes, unless its rules are costly.
const SLOW: Duration = Duration::from_millis(20);
/// How many of a target's reviews are set apart after a slow one.
const WARY_REVIEWS: u32 = 1000;

/// What is known of one target's reviews.
#[derive(Debug, Default)]
pub struct Pace {
    wary_for: AtomicU32,
}

impl Pace {
    pub fn needs_own_thread(&self, bytes: usize) -> bool {
        bytes > LARGE_BYTES || self.wary_for.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    pub fn record(&self, bytes: usize, took: Duration) {
        if bytes <= LARGE_BYTES && took > SLOW {
            self.wary_for.store(WARY_REVIEWS, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_reviews_are_set_apart_and_so_are_those_after_a_small_slow_one() {
        let pace = Pace::default();
        pace.record(LARGE_BYTES + 1, SLOW * 100);
        pace.record(LARGE_BYTES, SLOW);
        assert!(pace.needs_own_thread(LARGE_BYTES + 1) && !pace.needs_own_thread(LARGE_BYTES));

        pace.record(1, SLOW * 2);
        assert!((0..WARY_REVIEWS).all(|_| pace.needs_own_thread(1)));
        assert!(!pace.needs_own_thread(1));
    }
}
