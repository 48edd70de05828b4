//! Formatting, lints, and every test that needs no cluster.

use anyhow::{Result, ensure};
use conversion_testbed::{cargo, workspace_root};

/// Every integration test but `e2e`. Excluding that package instead would change the features of shared crates, and so
/// compile them a second time.
fn tests_without_a_cluster() -> Result<Vec<String>> {
    let output =
        cargo().current_dir(workspace_root()).args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let targets = packages.filter_map(|package| package["targets"].as_array()).flatten();
    let names = targets.filter(|target| target["kind"][0] == "test").filter_map(|target| target["name"].as_str());
    Ok(names.filter(|name| *name != "e2e").map(|name| format!("--test={name}")).collect())
}

pub fn run() -> Result<()> {
    let tests = format!("test --workspace --lib --bins {}", tests_without_a_cluster()?.join(" "));
    for command in ["fmt --check", "clippy --all-targets -- -D warnings", &tests, "test --workspace --doc"] {
        ensure!(
            cargo().current_dir(workspace_root()).args(command.split(' ')).status()?.success(),
            "cargo {command} failed"
        );
    }
    Ok(())
}
