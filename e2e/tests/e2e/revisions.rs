//! When a target keeps the revision that it is wired to.

use anyhow::{Result, ensure};
use conversion_api::{Revision, Target};
use e2e::{Bed, Shell, Widgets, admitting, condition, eventually, fresh, wait_for_reason};
use serde_json::{Value, json};

#[test]
fn editing_a_remark_does_not_rewire() -> Result<()> {
    admitting(async |bed| {
        let mut widgets = Widgets::new(bed, "remarked");
        widgets.install().await?;
        let (config, before) = (widgets.live_config(), widgets.live_crd().get().await?);
        widgets.rules()[0]["reason"] = json!("v2 counts in other units");
        let (_, warnings) = config.apply_with_warnings(&widgets.config).await?;
        let status = config.wait_for_condition("Ready", "True").await?["status"].take();
        assert_eq!(widgets.live_crd().get().await?, before);
        assert_eq!(status["schemaHash"], status["lastAppliedPlanHash"]);
        assert_eq!(warnings, [""; 0]);
        Ok(())
    })
}

/// Adds patterns that are too large to run, which use up the budget for a config without taking long.
fn make_costly(widgets: &mut Widgets<'_>) {
    for version in ["v1", "v2"] {
        for n in 0..50 {
            let pattern = format!("{n}{}", "(a{1000})".repeat(30));
            widgets.spec_fields(version)[format!("text{n}")] = json!({"type": "string", "pattern": pattern});
        }
    }
}

/// Leaves a target as a release without a budget did, with the wiring that `other` has been given.
async fn wire_by_hand(bed: &Bed, widgets: &Widgets<'_>, other: &Widgets<'_>) -> Result<String> {
    let crd = bed.apply(&widgets.crd).await?;
    let rules = serde_json::from_value(widgets.config["spec"].clone())?;
    let revision = Revision::new(&Target::from_value(&crd.get().await?)?, &rules);
    let path = format!("/convert/{}/{}", widgets.target, revision.id());
    let mut conversion = other.live_crd().get().await?["spec"]["conversion"].take();
    conversion["webhook"]["clientConfig"]["service"]["path"] = json!(path);
    let annotations = json!({"conversion.terasky.com/managed-by": widgets.config["metadata"]["name"]});
    bed.apply(&json!(revision.to_stored()?)).await?;
    crd.patch(&json!({"metadata": {"annotations": annotations}, "spec": {"conversion": conversion}})).await?;
    Ok(path)
}

#[test]
fn only_rules_that_were_wired_over_the_budget_may_stay_over_it() -> Result<()> {
    fresh("budget", async |bed| {
        bed.start_operator(&[]).await?;
        bed.ready_server("main", &json!({"default": true})).await?;
        let (mut grown, mut old, mut new) =
            (Widgets::new(bed, "grown"), Widgets::new(bed, "old"), Widgets::new(bed, "new"));
        grown.install().await?;
        bed.kill_operator().await?;
        make_costly(&mut old);
        old.config["spec"]["driftPolicy"] = json!("FailClosed");
        let path = wire_by_hand(bed, &old, &grown).await?;
        make_costly(&mut new);
        bed.apply(&new.crd).await?;
        let (config, refused) = (bed.apply(&old.config).await?, bed.apply(&new.config).await?);

        bed.start_admitting_operator(&[]).await?;
        let live = config.wait_for("a verdict", |live| live["status"]["phase"].is_string()).await?;
        assert_eq!(condition(&live, "Validated")["status"], "True", "{:#}", live["status"]);
        let live = config.wait_for_condition("Ready", "True").await?;
        assert!(live["status"]["warnings"].to_string().contains("OverBudget"), "{:#}", live["status"]);
        old.wait_until_converting().await?;
        let replica = bed.replicas("main", 1).await?.remove(0);
        eventually("the replica to accept the config", async || {
            let entries = replica.registry().await?;
            let entry = entries.iter().find(|entry| entry["xrd"] == old.target);
            ensure!(entry.is_some_and(|entry| entry["planHash"].is_string()), "it has {entry:?}");
            Ok(())
        })
        .await?;

        let (shell, crd) = (Shell::new(bed, "budget")?, &old.target);
        old.live_crd().patch_status(&json!({"status": {"storedVersions": ["v1", "v2"]}})).await?;
        shell.run(&format!("convctl migrate-storage --crd {crd} --settle 0")).await?.exits(0)?;

        old.rules()[0]["reason"] = json!("a remark changes nothing");
        let (_, warnings) = config.apply_with_warnings(&old.config).await?;
        assert!(warnings.iter().any(|warning| warning.contains("OverBudget")), "{warnings:?}");
        config.wait_for_condition("Ready", "True").await?;
        old.rules().reverse();
        assert!(format!("{:#}", config.apply(&old.config).await.unwrap_err()).contains("OverBudget"));
        assert_eq!(old.wired_path().await?, path);

        assert!(wait_for_reason(&refused, "Validated", "Invalid").await?.contains("OverBudget"));
        assert_eq!(new.wired_service().await?, Value::Null);
        make_costly(&mut grown);
        bed.apply(&grown.crd).await?;
        assert!(wait_for_reason(&grown.live_config(), "Stale", "PostApplyInvalid").await?.contains("OverBudget"));
        Ok(())
    })
}
