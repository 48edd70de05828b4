//! The limits that take more than a case's steps to show.

use anyhow::{Result, ensure};
use e2e::{DEFAULT_SERVER, Shell, Widgets, admitting, sample, shared};
use serde_json::{Value, json};

use super::{setup::Lockers, text};

#[test]
fn an_annotation_that_is_nested_too_deeply_is_dropped_and_counted_and_breaks_no_list() -> Result<()> {
    shared(async |bed| {
        let open = json!({"schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!({"v1": {"shelves": "integer"}, "v2": {"shelves": "integer", "extras": open}});
        let setup = json!({"versions": versions, "stored": "v1", "under": "Annotations"});
        let mut lockers = Lockers::install(bed, "kept-deep", &setup).await?;
        let spec = json!({"shelves": 1, "extras": {"depth": 123_456_789}});
        lockers.run(&json!([{"create": "v2", "spec": spec}, {"create": "v2", "name": "sound", "spec": spec}])).await?;

        // One level more than the apiserver's JSON parser takes.
        let nested = "[".repeat(10_001) + &"]".repeat(10_001);
        let mut annotations = lockers.locker("v1", "it").get().await?["metadata"]["annotations"].take();
        let mut values = annotations.as_object_mut().unwrap().values_mut();
        let kept = values.find(|value| text(value).contains("123456789")).unwrap();
        *kept = text(kept).replace("123456789", &nested).into();
        let steps = json!([
            {"patch": "v1", "metadata": {"annotations": annotations}},
            {"reads": "v2", "name": "sound", "spec": spec},
            {"reads": "v2", "oneOf": [{"shelves": 1}, {"shelves": 1, "extras": {}}]},
        ]);
        let outcome = async {
            lockers.run(&steps).await?;
            lockers.run(&json!([{"lists": "v2", "names": ["it", "sound"]}])).await
        }
        .await;

        let series = format!(r#"dco_webhook_preserved_dropped_total{{target="{}",cause="corrupt"}}"#, lockers.target());
        let mut dropped = 0.0;
        for replica in bed.replicas(DEFAULT_SERVER, 2).await? {
            dropped += sample(&replica.metrics().await?, &series).unwrap_or_default();
        }
        outcome.and(lockers.remove().await)?;
        ensure!(dropped > 0.0, "no replica has {series}");
        Ok(())
    })
}

#[test]
fn choosing_to_fail_closed_warns_of_erased_field_managers() -> Result<()> {
    admitting(async |bed| {
        let mut widgets = Widgets::new(bed, "kept-closed");
        let shell = Shell::new(bed, "kept-closed")?;
        for (policy, is_warned) in [("KeepServingStale", false), ("FailClosed", true)] {
            widgets.config["spec"]["driftPolicy"] = Value::from(policy);
            let (_, warnings) = widgets.live_config().dry_run(&widgets.config).await?;
            assert_eq!(warnings.iter().any(|warning| warning.contains("managedFields")), is_warned, "{warnings:?}");

            shell.write("config.json", &widgets.config)?;
            let validated = shell.run("convctl validate -c config.json").await?;
            assert_eq!(validated.exits(0)?.says("managedFields").is_ok(), is_warned, "{validated:?}");
        }
        Ok(())
    })
}
