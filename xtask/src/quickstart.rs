//! The example that the demo and the suite with real pods install.

use std::fs;

use anyhow::{Context, Result};
use conversion_testbed::{documents, workspace_root};
use serde_json::{Value, json};

pub const DIRECTORY: &str = "examples/quickstart";
/// The API group in its files.
pub const GROUP: &str = "example.com";

/// One of its files, with the Backup kind in this API group.
pub fn manifest(file: &str, group: &str) -> Result<Value> {
    let path = workspace_root().join(DIRECTORY).join(file);
    let yaml = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    documents(&yaml.replace(GROUP, group))?.pop().with_context(|| format!("{file} is empty"))
}

/// What the spec of `backup.yaml` must read as at v2.
pub fn spec_at_v2() -> Value {
    let volumes = json!([{"claimName": "database"}, {"claimName": "uploads"}]);
    json!({"schedule": "0 3 * * *", "retentionDays": 14, "mode": "Incremental", "volumes": volumes})
}
