//! Waiting that is itself timed, and so may not back off as the test bed's does.

use std::time::Duration;

use anyhow::Result;

const PAUSE: Duration = Duration::from_millis(5);

/// Repeats `attempt` until it succeeds. The caller sets the deadline.
pub async fn promptly<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}
