//! A config's life: validation, wiring, drift, repair and deletion.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, ensure};
use e2e::{Bed, Object, TERASKY, Traffic, Widgets, condition, eventually, rename, shared, wait_for_reason};
use serde_json::{Value, json};

const ALLOW_UNSAFE_DELETE: &str = "conversion.terasky.com/allow-unsafe-delete";

async fn conversion(widgets: &Widgets<'_>) -> Result<Value> {
    Ok(widgets.live_crd().get().await?["spec"]["conversion"].take())
}

async fn wired_revision(bed: &Bed, widgets: &Widgets<'_>) -> Result<Object> {
    let service = widgets.wired_service().await?;
    Ok(bed.object(TERASKY, "ConversionRevision", service["path"].as_str().unwrap().rsplit('/').next().unwrap()))
}

async fn wait_for_revisions(bed: &Bed, target: &str, count: usize) -> Result<()> {
    eventually(&format!("{count} revisions"), async || {
        let all = bed.object(TERASKY, "ConversionRevision", "any").siblings().await?;
        let found = all.iter().filter(|revision| revision["spec"]["target"]["name"] == target).count();
        ensure!(found == count, "there are {found}");
        Ok(())
    })
    .await
}

async fn assert_no_trace(widgets: &Widgets<'_>) -> Result<()> {
    let crd = widgets.live_crd().get().await?;
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    let text = crd.to_string();
    assert!(!text.contains("terasky") && !text.contains("declarative-conversion-operator"), "{crd:#}");
    Ok(())
}

#[test]
fn a_wired_config_reports_all_about_itself() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "reported");
        let config = bed.apply(&widgets.config).await?;
        assert!(wait_for_reason(&config, "Validated", "Invalid").await?.contains("does not exist"));
        widgets.install().await?;

        let (live, crd) = (config.get().await?, widgets.live_crd().get().await?);
        let (status, path) = (&live["status"], &widgets.wired_service().await?["path"]);
        assert_eq!((&status["phase"], &status["overallLossless"]), (&json!("Applied"), &json!(true)));
        assert_eq!((&status["webhookPath"], &status["assignedWebhookServer"]), (path, &json!("default")));
        assert_eq!(
            status["webhookURL"],
            format!("https://default-webhook-server.conversion-system.svc{}", path.as_str().unwrap())
        );
        assert_eq!(status["spokeStatuses"][0]["ruleResults"][0]["hubPaths"], json!(["spec.capacity"]));
        for kind in ["Validated", "CRDHealthy", "WebhookServerReady", "Applied"] {
            assert_eq!(condition(&live, kind)["status"], "True", "{kind}");
        }
        let marks = json!({"conversion.terasky.com/managed-by": "reported", "conversion.terasky.com/plan-hash": status["schemaHash"]});
        assert_eq!(crd["metadata"]["annotations"], marks);
        let labels =
            json!({"conversion.terasky.com/target": widgets.target, "conversion.terasky.com/server": "default"});
        assert_eq!(live["metadata"]["labels"], labels);
        bed.events("reported", "Applied", 1).await?;
        let applies = format!(
            r#"dco_manager_apply_duration_seconds_count{{config_kind="crd",target="{}",result="success"}}"#,
            widgets.target
        );
        assert_eq!(bed.operator_series(&applies).await?, Some(1.0));

        let error = config.patch(&json!({"spec": {"targetCRD": {"name": "other.example.test"}}})).await.unwrap_err();
        assert!(format!("{error:#}").contains("the target cannot change"), "{error:#}");
        Ok(())
    })
}

#[test]
fn an_invalid_config_never_touches_its_crd_or_disturbs_another() -> Result<()> {
    shared(async |bed| {
        let bystander = Widgets::new(bed, "bystander");
        bystander.install().await?;
        let traffic = bystander.traffic().await?;
        let mut widgets = Widgets::new(bed, "invalid");
        bed.apply(&widgets.crd).await?;
        let good = widgets.config["spec"].clone();

        let mismatched =
            json!({"strategy": "Delete", "fieldRename": {"hubPath": "spec.capacity", "spokePath": "spec.size"}});
        for (field, value, reason, text) in [
            ("spokes", json!([{"version": "v1"}]), "ValidationFailed", "spec.capacity"),
            ("spokes", json!([{"version": "v1", "rules": [mismatched]}]), "Invalid", "Delete"),
            ("hubVersion", json!("v9"), "Invalid", "v9"),
            ("webhookServerRef", json!({"name": "nowhere"}), "Invalid", "nowhere"),
            ("conversionReviewVersions", json!(["v7"]), "Invalid", "conversionReviewVersions"),
        ] {
            widgets.config["spec"] = good.clone();
            widgets.config["spec"][field] = value;
            let config = bed.apply(&widgets.config).await?;
            let message = wait_for_reason(&config, "Validated", reason).await?;
            assert!(message.contains(text), "{message}");
            assert_eq!(config.get().await?["status"]["phase"], "Invalid");
        }
        let failures = format!(
            r#"dco_manager_analyze_failures_total{{config_kind="crd",target="{}",reason="AnalyzeFailed"}}"#,
            widgets.target
        );
        assert!(bed.operator_series(&failures).await? >= Some(1.0));

        widgets.live_config().delete().await?;
        widgets.live_config().wait_until_gone().await?;
        assert!(bed.api_calls()?.iter().all(|call| !(call.is_write() && call.name == widgets.target)));
        eventually("its series to go", async || {
            ensure!(!bed.operator_metrics().await?.contains(&widgets.target));
            Ok(())
        })
        .await?;
        traffic.check().await.map(drop)
    })
}

#[test]
fn rules_change_without_a_failed_request_and_old_revisions_are_pruned() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "revised");
        widgets.install().await?;
        let traffic = widgets.traffic().await?;
        for round in 0..5 {
            let before = widgets.wired_service().await?;
            let (old, new) = (format!("old{round}"), format!("new{round}"));
            widgets.spec_fields("v1")[&old] = json!({"type": "string"});
            widgets.spec_fields("v2")[&new] = json!({"type": "string"});
            widgets.rules().push(rename(&format!("spec.{new}"), &format!("spec.{old}")));
            widgets.install().await?;
            assert_ne!(widgets.wired_service().await?["path"], before["path"]);
            traffic.check().await?;
        }
        widgets.create("v1", "latest", &json!({"old4": "kept"})).await?;
        assert_eq!(widgets.widget("v2", "latest").get().await?["spec"], json!({"new4": "kept"}));
        wait_for_revisions(bed, &widgets.target, 4).await
    })
}

#[test]
fn a_field_whose_rule_changes_under_traffic_is_converted_by_the_old_rule_and_then_the_new() -> Result<()> {
    const HUB_FIELDS: [[&str; 2]; 2] = [["left", "right"], ["right", "left"]];
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "swapped");
        for (version, field) in [("v1", "first"), ("v1", "second"), ("v2", "left"), ("v2", "right")] {
            widgets.spec_fields(version)[field] = json!({"type": "integer"});
        }
        let mut install = async |[first, second]: [&str; 2]| {
            widgets.rules().truncate(2);
            widgets.rules().push(rename(&format!("spec.{first}"), "spec.first"));
            widgets.rules().push(rename(&format!("spec.{second}"), "spec.second"));
            widgets.install().await?;
            let sample = widgets.manifest("v1", first, &json!({"first": 1, "second": 2}));
            eventually("the apiserver to use these rules", async || {
                bed.apply(&sample).await?;
                ensure!(widgets.widget("v2", first).get().await?["spec"] == json!({first: 1, second: 2}));
                Ok(())
            })
            .await
        };
        install(HUB_FIELDS[0]).await?;

        // 0 under the old rules, 1 during the change, 2 under the new.
        let stage = Arc::new(AtomicUsize::new(0));
        let (client, seen) = (bed.strict_client(), Arc::clone(&stage));
        let [old, new] = ["v1", "v2"].map(|version| {
            Object::new(client.clone(), &format!("swapped.example.test/{version}"), "Widget", "default/left")
        });
        let traffic = Traffic::start(move |step| {
            let (old, new, stage) = (old.clone(), new.clone(), Arc::clone(&seen));
            async move {
                let (began, values) = (stage.load(SeqCst), [2 * step + 10, 2 * step + 11]);
                old.patch(&json!({"spec": {"first": values[0], "second": values[1]}})).await?;
                let stored = new.get().await?["spec"].take();
                let in_force = &HUB_FIELDS[began / 2..=stage.load(SeqCst).min(1)];
                let fits = |&[first, second]: &[&str; 2]| stored == json!({first: values[0], second: values[1]});
                ensure!(in_force.iter().any(fits), "{values:?} became {stored} in stage {began}");
                Ok(())
            }
        });
        traffic.check().await?;
        stage.store(1, SeqCst);
        install(HUB_FIELDS[1]).await?;
        stage.store(2, SeqCst);
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_config_turns_invalid_and_both_replicas_are_replaced_without_a_failed_request() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("outlived", &json!({"replicas": 2, "extraArgs": []})).await?;
        let mut widgets = Widgets::new(bed, "outlived").on("outlived");
        widgets.install().await?;
        let (traffic, old_pods) = (widgets.traffic().await?, bed.replicas("outlived", 2).await?);
        widgets.rules().clear();
        wait_for_reason(&bed.apply(&widgets.config).await?, "Stale", "SchemaDrift").await?;

        server.patch(&json!({"spec": {"podAnnotations": {"restarted": "yes"}}})).await?;
        for pod in old_pods {
            bed.object("v1", "Pod", &format!("{}/{}", pod.namespace, pod.name)).wait_until_gone().await?;
        }
        for pod in bed.replicas("outlived", 2).await? {
            let response = widgets.review(&mut widgets.connect(&pod).await?, &widgets.wired_path().await?).await?;
            assert_eq!(response["convertedObjects"][0]["spec"], json!({"capacity": 1}));
        }
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_revision_is_immutable_and_comes_back_even_when_the_config_has_moved_on() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "recreated");
        widgets.install().await?;
        let revision = wired_revision(bed, &widgets).await?;
        let stored = revision.get().await?;
        assert!(
            format!(
                "{:#}",
                revision.patch(&json!({"spec": {"format": conversion_api::revision::FORMAT + 1}})).await.unwrap_err()
            )
            .contains("immutable")
        );

        widgets.rules().clear();
        wait_for_reason(&bed.apply(&widgets.config).await?, "Stale", "SchemaDrift").await?;
        revision.delete().await?;
        assert_eq!(
            revision.wait_for("its return", |live| live["metadata"]["uid"] != stored["metadata"]["uid"]).await?["spec"],
            stored["spec"]
        );
        Ok(())
    })
}

#[test]
fn drift_keeps_the_old_rules_or_refuses_conversions_as_the_policy_says() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "drifted");
        widgets.install().await?;
        let (config, wired) = (widgets.live_config(), conversion(&widgets).await?);
        let traffic = widgets.traffic().await?;
        widgets.spec_fields("v2")["colour"] = json!({"type": "string"});
        bed.apply(&widgets.crd).await?;
        assert!(wait_for_reason(&config, "Stale", "SchemaDrift").await?.contains("spec.colour"));
        assert_eq!(conversion(&widgets).await?, wired);
        traffic.check().await?;
        drop(traffic);
        let labels = format!(
            r#"config_kind="crd",target="{}",from_phase="Applied",to_phase="Stale",reason="SchemaDrift""#,
            widgets.target
        );
        assert_eq!(bed.operator_series(&format!("dco_manager_phase_transitions_total{{{labels}}}")).await?, Some(1.0));

        config.patch(&json!({"spec": {"driftPolicy": "FailClosed"}})).await?;
        wait_for_reason(&config, "Applied", "FailedClosed").await?;
        assert_eq!(config.get().await?["status"]["phase"], "Failed");
        eventually("conversions to be refused", async || {
            let refusal = widgets.widget("v1", "traffic").get().await.err().map(|error| format!("{error:#}"));
            ensure!(refusal.as_ref().is_some_and(|text| text.contains("FailClosed")), "{refusal:?}");
            Ok(())
        })
        .await?;

        widgets.spec_fields("v1")["colour"] = json!({"type": "string"});
        bed.apply(&widgets.crd).await?;
        wait_for_reason(&config, "Ready", "Applied").await?;
        widgets.wait_until_converting().await?;

        // A spoke that comes before its version is no drift.
        let wired = conversion(&widgets).await?;
        widgets.config["spec"]["spokes"].as_array_mut().unwrap().push(json!({"version": "v3"}));
        assert_eq!(bed.apply(&widgets.config).await?.get().await?["spec"]["driftPolicy"], "FailClosed");
        assert!(wait_for_reason(&config, "Stale", "SchemaDrift").await?.contains("v3"));
        assert_eq!(conversion(&widgets).await?, wired);
        Ok(())
    })
}

#[test]
fn a_blocked_deletion_keeps_serving_and_a_safe_one_leaves_nothing_behind() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "reverted");
        widgets.install().await?;
        let (config, crd) = (widgets.live_config(), widgets.live_crd());
        crd.patch_status(&json!({"status": {"storedVersions": ["v1", "v2"]}})).await?;
        let traffic = widgets.traffic().await?;
        config.delete().await?;
        wait_for_reason(&config, "DeletionBlocked", "MultipleServedVersions").await?;
        traffic.check().await?;
        drop(traffic);

        // Like a CA injector, another manager has come to share the bundle, which may not outlast the webhook.
        let bundle = json!({"webhook": {"clientConfig": {"caBundle": conversion(&widgets).await?["webhook"]["clientConfig"]["caBundle"]}}});
        let shared_bundle = json!({"apiVersion": widgets.crd["apiVersion"], "kind": widgets.crd["kind"], "spec": {"conversion": bundle}});
        crd.apply_as("injector", &shared_bundle).await?;
        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        bed.apply(&widgets.crd).await?;
        wait_for_reason(&config, "DeletionBlocked", "MultipleStoredVersions").await?;

        crd.patch_status(&json!({"status": {"storedVersions": ["v2"]}})).await?;
        config.wait_until_gone().await?;
        assert_no_trace(&widgets).await?;
        bed.apply(&widgets.crd).await?;
        wait_for_revisions(bed, &widgets.target, 0).await
    })
}

#[test]
fn an_unsafe_deletion_needs_the_override() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "forced");
        widgets.install().await?;
        let config = widgets.live_config();
        config.patch(&json!({"metadata": {"annotations": {ALLOW_UNSAFE_DELETE: "yes"}}})).await?;
        config.delete().await?;
        assert!(wait_for_reason(&config, "Ready", "MultipleServedVersions").await?.contains(ALLOW_UNSAFE_DELETE));
        config.patch(&json!({"metadata": {"annotations": {ALLOW_UNSAFE_DELETE: "true"}}})).await?;
        config.wait_until_gone().await?;
        assert_no_trace(&widgets).await
    })
}

#[test]
fn of_two_configs_for_one_target_one_wins_and_the_other_succeeds_it() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "raced");
        widgets.install().await?;
        let (traffic, wired) = (widgets.traffic().await?, conversion(&widgets).await?);
        let mut rival = widgets.config.clone();
        rival["metadata"]["name"] = json!("a-rival");
        rival["spec"]["conversionReviewVersions"] = json!(["v1beta1"]);
        let rival = bed.apply(&rival).await?;
        assert!(wait_for_reason(&rival, "Validated", "TargetConflict").await?.contains("CRDConversionConfig/raced"));
        assert_eq!(conversion(&widgets).await?, wired);

        widgets.live_config().delete().await?;
        widgets.live_config().wait_until_gone().await?;
        rival.wait_for_condition("Ready", "True").await?;
        assert_eq!(conversion(&widgets).await?["webhook"]["conversionReviewVersions"], json!(["v1beta1"]));
        traffic.check().await.map(drop)
    })
}

#[test]
fn taking_over_from_another_webhook_is_reported() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "taken-over");
        let url = format!("https://{}/convert", bed.free_address()?);
        widgets.crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}});
        widgets.install().await?;
        assert!(wait_for_reason(&widgets.live_config(), "TookOver", "ReplacedWebhook").await?.contains(&url));
        bed.events("taken-over", "ReplacedWebhook", 1).await?;

        widgets.live_config().patch(&json!({"metadata": {"annotations": {ALLOW_UNSAFE_DELETE: "true"}}})).await?;
        widgets.live_config().delete().await?;
        widgets.live_config().wait_until_gone().await?;
        assert_no_trace(&widgets).await
    })
}

#[test]
fn wiring_that_a_sync_from_git_removes_is_restored_and_reported() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "synced");
        widgets.install().await?;
        let (crd, wired) = (widgets.live_crd(), conversion(&widgets).await?);
        widgets.create("v1", "before", &json!({"size": 3})).await?;
        let mut with_none = widgets.crd.clone();
        with_none["spec"]["conversion"] = json!({"strategy": "None"});
        let restored = async |count| {
            crd.wait_for("the wiring to be back", |live| live["spec"]["conversion"] == wired).await?;
            bed.events("synced", "WiringRestored", count).await
        };

        // An apply, client-side or server-side, either leaves the wiring alone or is refused.
        crd.patch(&widgets.crd).await?;
        crd.apply_as("git", &widgets.crd).await?;
        assert!(crd.patch(&with_none).await.is_err() && crd.apply_as("git", &with_none).await.is_err());
        assert_eq!(conversion(&widgets).await?, wired);

        crd.replace(&widgets.crd).await?;
        assert!(restored(1).await?[0].contains("may have lost fields"));
        // Even rules that no longer fit are better than none.
        widgets.rules().clear();
        wait_for_reason(&bed.apply(&widgets.config).await?, "Stale", "SchemaDrift").await?;
        crd.replace(&with_none).await?;
        restored(2).await?;

        widgets.wait_until_converting().await?;
        assert_eq!(widgets.widget("v1", "before").get().await?["spec"], json!({"size": 3}));
        widgets
            .live_config()
            .wait_for("the time", |live| live["status"]["wiring"]["lastRestoredTime"].is_string())
            .await?;
        let series = format!(r#"dco_manager_wiring_restored_total{{config_kind="crd",target="{}"}}"#, widgets.target);
        assert_eq!(bed.operator_series(&series).await?, Some(2.0));
        Ok(())
    })
}
