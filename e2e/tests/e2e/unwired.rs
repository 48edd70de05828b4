//! Writes to a target that has a valid config and no wiring yet.

use anyhow::{Result, bail, ensure};
use e2e::{
    Bed, Object, Shell, Widgets, XWidgets, condition, eventually, fresh, server_manifest, shared, wait_for_reason,
    xrd_api,
};
use serde_json::{Value, json};

fn assert_says_to_retry(result: Result<Value>) {
    let refusal = format!("{:#}", result.unwrap_err());
    assert!(refusal.contains("would lose fields; retry"), "{refusal}");
}

/// The apiserver takes up a policy a moment after it is written.
async fn wait_until_refused(bed: &Bed, manifest: &Value) -> Result<()> {
    eventually("the write to be refused", async || match Object::of(bed.client(), manifest)?.dry_run(manifest).await {
        Err(error) if error.to_string().contains("would lose fields; retry") => Ok(()),
        other => bail!("it gave {other:?}"),
    })
    .await
}

async fn wait_until_no_policy_names(bed: &Bed, target: &str) -> Result<()> {
    eventually("the policy to go", async || {
        for kind in ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"] {
            let all = bed.object("admissionregistration.k8s.io/v1", kind, "any").siblings().await?;
            ensure!(!json!(all).to_string().contains(target), "there is a {kind}");
        }
        Ok(())
    })
    .await
}

#[test]
fn a_write_that_would_lose_fields_is_refused_until_it_can_be_converted() -> Result<()> {
    shared(async |bed| {
        let server = bed.apply(&server_manifest("late", &json!({"replicas": 0}))).await?;
        let widgets = Widgets::new(bed, "late").on("late");
        bed.allow_migration("late", &json!({"crds": [widgets.target]})).await?;
        bed.apply(&widgets.crd).await?;
        widgets.create("v1", "early", &json!({"size": 1})).await?;
        let config = bed.apply(&widgets.config).await?;
        let judged = config.wait_for_condition("Validated", "True").await?;
        assert_eq!(condition(&judged, "WritesRefused")["status"], "True");
        wait_until_refused(bed, &widgets.manifest("v1", "new", &json!({"size": 2}))).await?;

        let mut stored = widgets.manifest("v2", "stored", &json!({"capacity": 3}));
        stored["metadata"]["finalizers"] = json!(["example.test/hold"]);
        bed.apply(&stored).await?.patch(&json!({"spec": {"note": "the stored version is safe"}})).await?;
        let (old_view, release) = (widgets.widget("v1", "stored"), json!({"metadata": {"finalizers": null}}));
        assert_says_to_retry(old_view.patch(&release).await);
        assert_says_to_retry(old_view.patch_status(&json!({"status": {"state": "up"}})).await);
        assert_eq!(old_view.siblings().await?.len(), 2);
        old_view.delete().await?;
        old_view.patch(&release).await?;
        old_view.wait_until_gone().await?;

        server.patch(&json!({"spec": {"replicas": 1}})).await?;
        let ready = config.wait_for_condition("Ready", "True").await?;
        assert_eq!(condition(&ready, "WritesRefused"), &Value::Null);
        wait_until_no_policy_names(bed, &widgets.target).await?;
        widgets.wait_until_converting().await?;

        let found = wait_for_reason(&config, "UnconvertedWrites", "WrittenBeforeWiring").await?;
        assert!(found.contains("fields: widgets default/early. "), "{found}");
        bed.events("late", "WrittenBeforeWiring", 1).await?;
        Shell::new(bed, "late")?.run("convctl status").await?.says("widgets default/early")?;
        // As if the operator had been killed between wiring the target and saying so.
        config.patch_status(&json!({"status": {"wiring": null, "conditions": null}})).await?;
        assert_eq!(wait_for_reason(&config, "UnconvertedWrites", "WrittenBeforeWiring").await?, found);
        let checked = json!({"conversion.terasky.com/unconverted-writes-checked": "true"});
        config.patch(&json!({"metadata": {"annotations": checked}})).await?;
        config.wait_for("the condition to go", |live| condition(live, "UnconvertedWrites").is_null()).await.map(drop)
    })
}

#[test]
fn objects_stored_in_an_old_version_take_no_update_and_the_refusal_goes_with_a_valid_config() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "serverless").on("nowhere");
        widgets.store_as("v1");
        bed.apply(&widgets.crd).await?;
        widgets.create("v1", "old", &json!({"size": 1})).await?;
        widgets.store_as("v2");
        bed.apply(&widgets.crd).await?;
        let config = bed.apply(&widgets.config).await?;
        let judged = config.wait_for_condition("Validated", "False").await?;
        assert_eq!(condition(&judged, "WritesRefused")["status"], "True");
        let update = widgets.manifest("v2", "old", &json!({"note": "prunes size"}));
        wait_until_refused(bed, &update).await?;
        widgets.create("v2", "new", &json!({"capacity": 1})).await?;

        config.patch(&json!({"spec": {"spokes": [{"version": "v1"}]}})).await?;
        wait_until_no_policy_names(bed, &widgets.target).await?;
        bed.apply(&widgets.config).await?.wait_for_condition("WritesRefused", "True").await?;
        config.delete().await?;
        config.wait_until_gone().await?;
        wait_until_no_policy_names(bed, &widgets.target).await
    })
}

#[test]
fn an_xrds_objects_wait_for_crossplane_and_an_operator_without_policies_still_wires() -> Result<()> {
    fresh("unwired", async |bed| {
        bed.apply(&xrd_api(&["v1", "v2"])).await?;
        bed.start_operator(&[]).await?;
        bed.ready_server("main", &json!({"default": true})).await?;
        let composites = XWidgets::new(bed, "copied", "v1");
        bed.apply(&composites.xrd).await?;
        composites.generate_crds().await?;
        let config = bed.apply(&composites.config).await?;
        wait_for_reason(&config, "Applied", "Propagating").await?;
        assert_eq!(condition(&config.get().await?, "WritesRefused")["status"], "True");
        wait_until_refused(bed, &composites.claims.manifest("v1", "claim", &json!({"size": 1}))).await?;
        composites.generate_crds().await?;
        config.wait_for_condition("Ready", "True").await?;
        composites.claims.wait_until_converting().await?;

        // A policy is removed even if its config went while no operator ran.
        let orphan = Widgets::new(bed, "orphan").on("nowhere");
        bed.apply(&orphan.crd).await?;
        bed.apply(&orphan.config).await?.wait_for_condition("WritesRefused", "True").await?;
        bed.kill_operator().await?;
        orphan.live_config().patch(&json!({"metadata": {"finalizers": null}})).await?;
        orphan.live_config().delete().await?;
        bed.start_operator(&[]).await?;
        wait_until_no_policy_names(bed, &orphan.target).await?;

        let role = bed.object("rbac.authorization.k8s.io/v1", "ClusterRole", "conversion-operator-manager-role");
        let mut rules = role.get().await?["rules"].take();
        rules.as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "validatingadmissionpolicies");
        role.patch(&json!({"rules": rules})).await?;
        bed.start_operator(&[]).await?;
        let widgets = Widgets::new(bed, "unprotected").on("nowhere");
        bed.apply(&widgets.crd).await?;
        let why = wait_for_reason(&bed.apply(&widgets.config).await?, "WritesRefused", "PolicyUnavailable").await?;
        assert!(why.contains("forbidden"), "{why}");
        widgets.on("main").install().await
    })
}
