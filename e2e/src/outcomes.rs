//! What the product has said: conditions, Events and metrics.

use anyhow::{Result, ensure};
use conversion_testbed::{Object, condition, eventually};
use serde_json::Value;

use crate::Bed;

/// Waits until a condition about the object's present generation has this reason, and returns the condition's message.
pub async fn wait_for_reason(object: &Object, kind: &str, reason: &str) -> Result<String> {
    let has_reason = |object: &Value| {
        let condition = condition(object, kind);
        condition["reason"] == reason && condition["observedGeneration"] == object["metadata"]["generation"]
    };
    let found = object.wait_for(&format!("{kind} with reason {reason}"), has_reason).await?;
    Ok(condition(&found, kind)["message"].as_str().unwrap_or_default().to_owned())
}

/// The value of a series, named with its labels, in a scrape of `/metrics`.
pub fn sample(scrape: &str, series: &str) -> Option<f64> {
    scrape.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

impl Bed {
    /// Waits until the cluster-scoped object of this name has `count` Events with this reason, and returns their notes.
    pub async fn events(&self, name: &str, reason: &str, count: usize) -> Result<Vec<String>> {
        eventually(&format!("{count} {reason} Events on {name}"), async || {
            let mut events = self.object("events.k8s.io/v1", "Event", "default/any").siblings().await?;
            events.retain(|event| event["regarding"]["name"] == name && event["reason"] == reason);
            ensure!(events.len() == count, "there are {events:#?}");
            Ok(events.iter().map(|event| event["note"].as_str().unwrap_or_default().to_owned()).collect())
        })
        .await
    }

    /// One of the operator's [`sample`]s.
    pub async fn operator_series(&self, series: &str) -> Result<Option<f64>> {
        Ok(sample(&self.operator_metrics().await?, series))
    }
}
