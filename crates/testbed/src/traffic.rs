//! A client that keeps working while a test changes the cluster under it, and counts what goes wrong.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::{Object, eventually};

const PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const MAX_RETRIES: u32 = 300;

#[derive(Clone, Debug, Default)]
pub struct TrafficReport {
    pub succeeded: u64,
    /// Steps repeated after a 429, which the apiserver answers for a moment after any change to a CRD's spec.
    pub retried: u64,
    pub failures: Vec<String>,
}

/// Dropping it stops the loop.
pub struct Traffic {
    report: watch::Receiver<TrafficReport>,
    task: JoinHandle<()>,
}

impl Traffic {
    /// Calls `step` with 0, 1, 2, ... A step must be safe to repeat, and should use [`crate::Cluster::strict_client`].
    pub fn start<F>(step: impl Fn(u64) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send,
    {
        let (sender, report) = watch::channel(TrafficReport::default());
        let task = tokio::spawn(async move {
            for number in 0.. {
                let mut outcome = step(number).await;
                for _ in 0..MAX_RETRIES {
                    if !outcome.as_ref().is_err_and(is_too_many_requests) {
                        break;
                    }
                    sender.send_modify(|report| report.retried += 1);
                    sleep(RETRY_PAUSE).await;
                    outcome = step(number).await;
                }
                sender.send_modify(|report| match outcome {
                    Ok(()) => report.succeeded += 1,
                    Err(error) => report.failures.push(format!("step {number}: {error:#}")),
                });
                sleep(PAUSE).await;
            }
        });
        Self { report, task }
    }

    /// Starts a loop on one object with a number in its spec, given with that field's name at each of two versions. A
    /// step writes and lists at the first, reads at the second, and checks each value.
    pub async fn across_versions(old: (Object, &'static str), new: (Object, &'static str)) -> Result<Self> {
        let traffic = Self::start(move |step| {
            let ((old, old_field), (new, new_field)) = (old.clone(), new.clone());
            async move {
                let written = old.patch(&json!({"spec": {old_field: step}})).await?;
                let mut listed = old.siblings().await?.into_iter();
                let listed =
                    listed.find(|it| it["metadata"]["name"] == written["metadata"]["name"]).unwrap_or_default();
                for (object, field) in [(written, old_field), (listed, old_field), (new.get().await?, new_field)] {
                    ensure!(object["spec"][field] == step, "expected {field} {step} in {object}");
                }
                Ok(())
            }
        });
        traffic.check().await?;
        Ok(traffic)
    }

    pub fn report(&self) -> TrafficReport {
        self.report.borrow().clone()
    }

    /// Waits for five more steps, so that the cluster's present state has seen traffic. Fails if any step so far has,
    /// and prints how many 429s were tolerated.
    pub async fn check(&self) -> Result<TrafficReport> {
        let goal = self.report().succeeded + 5;
        let report = eventually("more traffic", async || {
            let report = self.report();
            ensure!(report.succeeded >= goal || !report.failures.is_empty(), "{report:?}");
            Ok(report)
        })
        .await?;
        println!("traffic: {} steps succeeded, {} retries after a 429", report.succeeded, report.retried);
        ensure!(report.failures.is_empty(), "requests failed: {report:#?}");
        Ok(report)
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn is_too_many_requests(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 429)
}
