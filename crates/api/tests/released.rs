//! What released binaries wrote, as `cargo xtask record` saved it in `fixtures/`, still opens whole.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail the test, like the tests themselves")]

use std::fs;
use std::path::{Path, PathBuf};

use conversion_api::validation::validate_config;
use conversion_api::{Config, ConversionWebhookServer, Revision, RevisionId, Target, TargetKind, crds, revision};
use conversion_engine::schema::Schema;
use conversion_engine::{Plan, analyze};
use serde_json::{Value, json};

struct Kind {
    file: String,
    target: Target,
    config: Value,
    revision: Value,
    /// Each object as it was stored, and as it read at the other versions.
    views: Vec<Value>,
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty(), "{} is empty", directory.display());
    entries
}

fn releases() -> Vec<PathBuf> {
    entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures"))
}

fn lines(file: &Path) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn kinds() -> impl Iterator<Item = Kind> {
    releases().into_iter().flat_map(|release| entries(&release.join("kinds"))).map(|file| {
        let mut lines = lines(&file);
        let views = lines.split_off(3);
        let [crd, config, revision] = lines.try_into().unwrap();
        Kind { file: file.display().to_string(), target: Target::from_value(&crd).unwrap(), config, revision, views }
    })
}

impl Kind {
    fn config(&self) -> Config {
        Config::from_json(TargetKind::Crd, &self.config.to_string()).unwrap()
    }

    /// Converts as the apiserver would have it done, which then prunes.
    fn convert(&self, plan: &Plan, object: &Value, api_version: &Value) -> Value {
        let api_version = api_version.as_str().unwrap();
        let mut converted = plan.convert_value(object, api_version).unwrap();
        let version = self.target.schemas.version(api_version.split_once('/').unwrap().1).unwrap();
        Schema::parse_root(&version.schema).prune(&mut converted);
        converted
    }

    /// From any view of an object to any other, directly and by way of a third, which this release then writes.
    fn assert_objects_open(&self, plan: &Plan) {
        assert!(self.views.iter().any(|view| view["metadata"]["annotations"].is_object()), "{}", self.file);
        for from in &self.views {
            let others = || self.views.iter().filter(|view| view["metadata"]["uid"] == from["metadata"]["uid"]);
            for (between, to) in others().flat_map(|between| others().map(move |to| (between, to))) {
                let read = self.convert(plan, &self.convert(plan, from, &between["apiVersion"]), &to["apiVersion"]);
                let route = [from, between, to].map(|view| view["apiVersion"].as_str().unwrap());
                for part in ["spec", "status"] {
                    assert_eq!(read[part], to[part], "{}: {} by {route:?}", self.file, from["metadata"]["name"]);
                }
            }
        }
    }
}

/// Later releases may add fields, and may lose none.
fn assert_holds(whole: &Value, part: &Value, path: &str) {
    match part {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_holds(&whole[key], field, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_holds(&whole[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(whole, part, "{path}"),
    }
}

/// The present CRD of this resource of ours keeps all of it.
fn assert_nothing_is_pruned(object: &Value) {
    let crd = crds().into_iter().find(|crd| object["kind"] == crd.spec.names.kind).unwrap();
    let mut pruned = object.clone();
    Schema::parse_root(&json!(crd.spec.versions[0].schema)["openAPIV3Schema"]).prune(&mut pruned);
    assert_eq!(&pruned, object);
}

#[test]
fn objects_open_under_their_config() {
    for kind in kinds() {
        let verdict = validate_config(&kind.config(), Some(&kind.target));
        assert_eq!(verdict.errors(), [""; 0], "{}", kind.file);
        kind.assert_objects_open(&verdict.analysis.unwrap().plan.unwrap());
    }
}

#[test]
fn a_wired_revision_opens_and_converts_as_it_did() {
    for kind in kinds() {
        assert_nothing_is_pruned(&kind.revision);
        let stored: conversion_api::ConversionRevision = serde_json::from_value(kind.revision.clone()).unwrap();
        let wired = kind.target.wiring().unwrap().route.revision().map(RevisionId::as_str);
        assert_eq!(wired, stored.metadata.name.as_deref(), "{}", kind.file);
        assert_eq!(revision::target_of(&stored.metadata), Some(kind.target.reference()));

        let opened = Revision::from_stored(&stored).unwrap();
        let present = Revision::new(&kind.target, &kind.config().rules.unwrap());
        assert_eq!((&opened.rules, &opened.schemas), (&present.rules, &present.schemas), "{}", kind.file);
        kind.assert_objects_open(&analyze(&opened.rules, &opened.schemas).plan.unwrap());
    }
}

#[test]
fn a_config_and_its_status_open() {
    for kind in kinds() {
        assert_nothing_is_pruned(&kind.config);
        let config = kind.config();
        assert_holds(&json!(config.status), &kind.config["status"], "status");
        let mut spec = json!(config.rules.unwrap());
        spec.as_object_mut().unwrap().extend(json!(config.serving).as_object().unwrap().clone());
        spec["targetCRD"] = json!({"name": config.target.name});
        assert_holds(&spec, &kind.config["spec"], "spec");
    }
}

#[test]
fn a_server_and_its_status_open() {
    for release in releases() {
        let written = lines(&release.join("server.jsonl")).remove(0);
        assert_nothing_is_pruned(&written);
        let server: ConversionWebhookServer = serde_json::from_value(written.clone()).unwrap();
        assert_holds(&json!(server), &written, "");
    }
}
