//! Metrics, and what the chart builds on them; and traces.

mod exports;
mod monitors;
mod promtool;
mod queries;
mod traces;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Result, ensure};
use e2e::{
    Bed, DEFAULT_SERVER, Widgets, XWidgets, admitting, chart, documents, eventually, http, sample, shared,
    workspace_root,
};
use serde_json::{Value, json};

use self::{exports::Exports, promtool::promtool, queries::Query};

const ALERT_TESTS: &str = "e2e/tests/e2e/observability/alerts.test.yaml";

fn chart_file(name: &str) -> PathBuf {
    chart::directory().join("files").join(name)
}

fn read(path: &str) -> String {
    fs::read_to_string(workspace_root().join(path)).unwrap()
}

fn alerts() -> Vec<Value> {
    let file = documents(&fs::read_to_string(chart_file("alerts.yaml")).unwrap()).unwrap();
    file[0]["groups"][0]["rules"].as_array().unwrap().clone()
}

fn dashboard_queries() -> Vec<Query> {
    let files = fs::read_dir(chart_file("dashboards")).unwrap();
    let dashboards = files.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap());
    dashboards.flat_map(|dashboard| Query::of_dashboard(&dashboard)).collect()
}

#[test]
fn promtool_accepts_every_query_and_each_alert_fires_when_it_should() -> Result<()> {
    let tests = read(ALERT_TESTS);
    for alert in alerts() {
        let firing = format!("alertname={},severity={}", alert["alert"], alert["labels"]["severity"]);
        assert!(tests.contains(&firing), "no case of {ALERT_TESTS} expects {firing}");
    }
    promtool(&["check", "rules", "--lint-fatal", "/dev/stdin"], &fs::read_to_string(chart_file("alerts.yaml"))?)?;
    promtool(&["test", "rules", ALERT_TESTS], "")?;

    let record =
        |(number, query): (usize, &Query)| json!({"record": format!("panel:{number}"), "expr": query.expression});
    let rules: Vec<_> = dashboard_queries().iter().enumerate().map(record).collect();
    promtool(&["check", "rules", "/dev/stdin"], &json!({"groups": [{"name": "panels", "rules": rules}]}).to_string())
}

#[test]
fn each_alert_links_to_a_runbook_section_and_each_section_has_an_alert() {
    let runbooks = read("docs/runbooks.md");
    let sections: BTreeSet<_> = runbooks.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    let alerts = alerts();
    assert_eq!(alerts.iter().map(|alert| alert["alert"].as_str().unwrap()).collect::<BTreeSet<_>>(), sections);
    for alert in &alerts {
        let anchor = alert["alert"].as_str().unwrap().to_lowercase();
        assert_eq!(alert["annotations"]["runbook"], format!("docs/runbooks.md#{anchor}"));
    }
}

#[test]
fn the_binaries_export_what_the_reference_lists_and_what_alerts_and_dashboards_name() -> Result<()> {
    let mut exports = Exports::default();
    // Admission has a series of its own, but it also prevents the mishaps that bring others about.
    admitting(async |bed| {
        let target = wire_an_xrd(bed).await?;
        let series = [
            "dco_manager_admission_certificate_expiry_timestamp_seconds".to_owned(),
            format!(r#"dco_manager_conversion_propagated{{target="{target}"}} 1"#),
            format!(r#"dco_manager_propagation_lag_seconds_count{{target="{target}"}}"#),
        ];
        exports.add(&scrape_until(async || bed.operator_metrics().await, &series).await?)
    })?;
    shared(async |bed| {
        for scrape in scrape_after_mishaps(bed).await? {
            promtool(&["check", "metrics"], &scrape)?;
            assert!(sample(&scrape, "process_resident_memory_bytes").is_some_and(|bytes| bytes > 1e6), "{scrape}");
            assert!(sample(&scrape, "process_cpu_seconds_total").is_some_and(|seconds| seconds > 0.0), "{scrape}");
            exports.add(&scrape)?;
        }
        Ok(())
    })?;

    exports.check_reference(&read("docs/reference/monitoring.md"))?;
    alerts().iter().map(Query::of_alert).chain(dashboard_queries()).try_for_each(|query| query.check(&exports))
}

/// Its CRD gets the wiring only after the operator has counted it as behind. Returns its name.
async fn wire_an_xrd(bed: &Bed) -> Result<String> {
    let composites = XWidgets::new(bed, "observed-xrd", "v2");
    crate::admission::establish(bed, &composites).await?;
    eventually("the config to be admitted", async || bed.apply(&composites.config).await).await?;
    let behind = format!(r#"dco_manager_conversion_propagated{{target="{}"}} 0"#, composites.target);
    scrape_until(async || bed.operator_metrics().await, &[behind]).await?;
    composites.generate_crds().await?;
    Ok(composites.target)
}

/// What the operator and a replica export once a target has been migrated, unwired by hand and left to drift.
async fn scrape_after_mishaps(bed: &Bed) -> Result<[String; 2]> {
    let mut widgets = Widgets::new(bed, "observed");
    bed.allow_migration("observed", &json!({"crds": [widgets.target]})).await?;
    let old = widgets.manifest("v1", "old", &json!({"size": 1}));
    widgets.store_old(bed, [old].into_iter()).await?;
    let migration = bed.migration("observed", &json!({"targetCRD": {"name": widgets.target}})).await?;
    migration.wait_for_condition("Ready", "True").await?;
    let path = widgets.wired_path().await?;
    let revision = path.rsplit('/').next().unwrap();
    widgets.live_crd().patch(&json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}})).await?;
    widgets.live_config().wait_for("a repair", |live| live["status"]["wiring"]["lastRestoredTime"].is_string()).await?;
    widgets.rules().clear();
    bed.apply(&widgets.config).await?;

    let target = format!(r#"target="{}""#, widgets.target);
    let config = format!(r#"config_kind="crd",{target},config="observed""#);
    let expected = [
        format!(r#"dco_manager_config_phase{{{config},phase="Stale"}} 1"#),
        format!(r#"dco_manager_revision_wired{{{config},server="default",revision="{revision}"}} 1"#),
        format!("dco_manager_wiring_last_restored_timestamp_seconds{{{config}}}"),
        format!(r#"dco_manager_analyze_failures_total{{config_kind="crd",{target},reason="ValidationErrors"}}"#),
        r#"dco_manager_migration_phase{migration="observed",phase="Succeeded"} 1"#.to_owned(),
        r#"dco_manager_migration_objects_total{migration="observed",result="rewritten"}"#.to_owned(),
        r#"dco_manager_server_ready{server="default"} 1"#.to_owned(),
        r#"dco_manager_server_ready_replicas{server="default"} 2"#.to_owned(),
        r#"dco_manager_certificate_expiry_timestamp_seconds{server="default",certificate="root"}"#.to_owned(),
    ];
    let operator = scrape_until(async || bed.operator_metrics().await, &expected).await?;

    let replica = bed.replicas(DEFAULT_SERVER, 2).await?.remove(0);
    let expected = [
        format!(r#"dco_webhook_registry_entry_failing{{{target},reason="ValidationErrors"}} 1"#),
        format!(r#"dco_webhook_registry_revision_loaded{{{target},revision="{revision}"}} 1"#),
    ];
    scrape_until(async || replica.metrics().await, &expected).await?;
    widgets.review(&mut widgets.connect(&replica).await?, &path).await?;
    let scrape = replica.metrics().await?;

    let entry = replica.registry().await?.into_iter().find(|entry| entry["xrd"] == widgets.target).unwrap();
    assert_eq!((&entry["config"], &entry["revisions"]), (&json!("CRDConversionConfig/observed"), &json!([revision])));
    let findings = entry["findings"].as_array().unwrap();
    assert!(findings.iter().any(|found| found["severity"] == "error" && found["path"] == "spec.capacity"), "{entry}");
    let presented = http::get(replica.metrics, "/debug/certificate").await?.json()?;
    let expiry = presented["notAfter"].as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>()?;
    let exported = format!("dco_webhook_certificate_expiry_timestamp_seconds {}", expiry.as_second());
    assert!(scrape.lines().any(|line| line == exported), "no {exported} in {scrape}");
    Ok([operator, scrape])
}

/// Waits for a scrape with these samples, each given up to its name, its labels or its value.
async fn scrape_until(scrape: impl AsyncFn() -> Result<String>, samples: &[String]) -> Result<String> {
    eventually("the samples", async || {
        let text = scrape().await?;
        for sample in samples {
            let mut rests = text.lines().filter_map(|line| line.strip_prefix(sample));
            ensure!(rests.any(|rest| rest.is_empty() || rest.starts_with([' ', '{'])), "no {sample} in\n{text}");
        }
        Ok(text)
    })
    .await
}
