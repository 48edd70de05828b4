//! What the chart's hooks run: the steps of an upgrade and of an uninstall that Helm cannot take by itself.

mod argo;
mod crds;
mod dependents;
mod listing;
mod uninstall;

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use clap::Subcommand;
use kube::Client;
use tokio::time::{Instant, sleep, timeout_at};

use crate::admission::AdmissionFlags;

/// Less than the five minutes for which Helm waits, so that it has a reason to show.
const DEADLINE: Duration = Duration::from_mins(4);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Debug, Subcommand)]
pub enum Task {
    /// Create or update this release's CRDs, and wait until they are served.
    ApplyCrds,
    /// Stop the operator and remove all that it made, unless something still depends on it.
    Uninstall(uninstall::Uninstall),
}

impl Task {
    pub async fn run(&self, client: &Client, admission: &AdmissionFlags, namespace: &str) -> Result<()> {
        let steps = Steps { deadline: Instant::now() + DEADLINE };
        match self {
            Self::ApplyCrds => crds::apply(client, &steps).await,
            Self::Uninstall(uninstall) => uninstall.run(client, admission, namespace, &steps).await,
        }
    }
}

struct Steps {
    deadline: Instant,
}

impl Steps {
    /// Repeats a step until it succeeds. Even a denial may pass, because a hook's rights are as new as its pod.
    async fn take<T>(&self, what: &str, step: impl AsyncFn() -> Result<T>) -> Result<T> {
        tracing::info!("{what}");
        let mut last_error = None;
        while let Ok(outcome) = timeout_at(self.deadline, step()).await {
            let error = match outcome {
                Ok(value) => return Ok(value),
                Err(error) => format!("{error:#}"),
            };
            if last_error.as_ref() != Some(&error) {
                tracing::info!("not yet: {error}");
            }
            last_error = Some(error);
            sleep(RETRY).await;
        }
        let cause = last_error.unwrap_or_else(|| "the apiserver did not answer".to_owned());
        Err(anyhow!(cause)).with_context(|| format!("gave up {what}"))
    }
}
