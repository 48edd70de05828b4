//! Paces the reads of a target that requests cause.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// The least time between two look-ups of one target.
pub const LOOKUP_INTERVAL: Duration = Duration::from_millis(250);

/// When the last look-up began, and whether it got an answer.
#[derive(Default)]
pub struct LastLookup(Option<(Instant, bool)>);

impl LastLookup {
    /// Waits until another may begin. `false` if one that began after the request `arrived` has been answered: requests that
    /// arrive together share one read.
    pub async fn begin(&mut self, arrived: Instant) -> bool {
        match self.0 {
            Some((began, true)) if began >= arrived => return false,
            Some((began, _)) => sleep_until(began + LOOKUP_INTERVAL).await,
            None => {}
        }
        self.0 = Some((Instant::now(), false));
        true
    }

    pub fn record_answer(&mut self) {
        self.0 = self.0.map(|(began, _)| (began, true));
    }
}
