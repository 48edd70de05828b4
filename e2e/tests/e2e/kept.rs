//! The laws of preservation, case by case, on the real apiserver.
//!
//! Each YAML file in `kept/` is a list of cases. A case has a title, a [`setup`] and its [`steps`], and runs on a CRD
//! of its own for each converter in `under` and each version in `stored`. `CASE=text` runs those whose title has it.

mod limits;
mod plain;
mod setup;
mod steps;

use std::{env, fs, path::Path};

use anyhow::{Result, ensure};
use e2e::{Bed, documents, shared};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use self::setup::Lockers;

/// A case mostly waits: for the operator, and for the two seconds by which a new CRD's first writes are delayed.
const AT_A_TIME: usize = 6;

#[test]
fn through_changes() -> Result<()> {
    run_file("changes")
}

#[test]
fn in_lists() -> Result<()> {
    run_file("lists")
}

#[test]
fn under_apply() -> Result<()> {
    run_file("apply")
}

#[test]
fn at_the_limits() -> Result<()> {
    run_file("limits")
}

fn run_file(file: &str) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/e2e/kept/{file}.yaml"));
    let cases = documents(&fs::read_to_string(path)?)?.remove(0);
    let wanted = env::var("CASE").unwrap_or_default();
    let runs: Vec<Value> = items(&cases).iter().flat_map(variants).collect();
    ensure!(!runs.is_empty(), "{file} has no cases");
    shared(async |bed| {
        let chosen = runs.iter().enumerate().filter(|(_, case)| text(&case["case"]).contains(&wanted));
        let outcomes = stream::iter(chosen).map(async |(number, case)| {
            let outcome = run(bed, &format!("kept-{file}-{number}"), case).await;
            let title = format!("{} ({}, {} stored)", text(&case["case"]), text(&case["under"]), text(&case["stored"]));
            println!("{} {title}", if outcome.is_ok() { "ok    " } else { "FAILED" });
            outcome.err().map(|error| format!("{title}: {error:#}"))
        });
        let failures: Vec<_> = outcomes.buffer_unordered(AT_A_TIME).filter_map(async |failure| failure).collect().await;
        ensure!(failures.is_empty(), "{} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
        Ok(())
    })
}

fn variants(case: &Value) -> Vec<Value> {
    let choices = |key: &str, default: &str| case[key].as_array().cloned().unwrap_or_else(|| vec![json!(default)]);
    let mut variants = Vec::new();
    for under in choices("under", "Annotations") {
        // A twin has one version to store.
        for stored in if under == "Twin" { vec![json!("v2")] } else { choices("stored", "v2") } {
            let mut variant = case.clone();
            (variant["under"], variant["stored"]) = (under.clone(), stored);
            variants.push(variant);
        }
    }
    variants
}

async fn run(bed: &Bed, name: &str, case: &Value) -> Result<()> {
    let mut lockers = Lockers::install(bed, name, case).await?;
    let outcome = lockers.run(&case["steps"]).await;
    outcome.and(lockers.remove().await)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON merge patch.
fn merge(into: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return into.clone_from(patch) };
    if !into.is_object() {
        *into = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            into.as_object_mut().unwrap().remove(key);
        } else {
            merge(&mut into[key], value);
        }
    }
}
