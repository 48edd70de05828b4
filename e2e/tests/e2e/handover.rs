//! Taking a target from another webhook and handing it back, and the namespace that a server cannot do without.

use anyhow::{Result, ensure};
use e2e::{Widgets, admitting, condition, eventually, wait_for_reason};
use k8s_openapi::ByteString;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::convctl::items;

/// What a hand-written webhook does for a Widget.
fn by_hand(review: &Value) -> Value {
    let desired = &review["request"]["desiredAPIVersion"];
    let [from, to] = if desired.to_string().contains("/v2") { ["size", "capacity"] } else { ["capacity", "size"] };
    let convert = |object: &Value| {
        let mut object = object.clone();
        if let Some(value) = object.get_mut("spec").and_then(Value::as_object_mut).and_then(|spec| spec.remove(from)) {
            object["spec"][to] = value;
        }
        object["apiVersion"] = desired.clone();
        object
    };
    let objects: Vec<_> = items(&review["request"]["objects"]).map(convert).collect();
    let response =
        json!({"uid": review["request"]["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    json!({"apiVersion": review["apiVersion"], "kind": "ConversionReview", "response": response})
}

#[test]
fn a_target_is_taken_from_another_webhook_and_released_to_it_with_no_failed_request() -> Result<()> {
    admitting(async |bed| {
        let other = bed.stand_in(|request| Some((200, by_hand(request.body())))).await?;
        let client = json!({"url": format!("https://{}/", other.address), "caBundle": ByteString(other.root.clone().into()), "service": null});
        let theirs = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}}}});
        let mut widgets = Widgets::new(bed, "handover");
        widgets.config["spec"]["preservation"] = json!("Guarded");
        bed.apply(&widgets.crd).await?.patch(&theirs).await?;
        widgets.wait_until_converting().await?;
        let traffic = widgets.traffic().await?;

        let config = bed.apply(&widgets.config).await?;
        config.wait_for_condition("Ready", "True").await?;
        traffic.check().await?;
        let ours = widgets.wired_path().await?;
        widgets.live_crd().patch(&theirs).await?;
        assert_eq!(widgets.wired_path().await?, ours);

        config.patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/release": "true"}}})).await?;
        wait_for_reason(&config, "Released", "Released").await?;
        let is_ours = |entry: &Value| entry["manager"] == "declarative-conversion-operator";
        widgets
            .live_crd()
            .wait_for("the fields to be given up", |crd| !items(&crd["metadata"]["managedFields"]).any(is_ours))
            .await?;
        assert_eq!(widgets.wired_path().await?, ours);
        traffic.check().await?;

        let handed = widgets.live_crd().patch(&theirs).await?["spec"]["conversion"].take();
        assert_eq!(handed["webhook"]["clientConfig"]["url"], client["url"]);
        widgets.live_crd().wait_for("our marks to go", |crd| !crd["metadata"].to_string().contains("terasky")).await?;
        config.wait_for("the guard to go", |live| condition(live, "Applied")["status"] == "False").await?;
        let guards =
            bed.object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "any").siblings().await?;
        assert!(!json!(guards).to_string().contains(&widgets.group));
        traffic.check().await?;
        config.delete().await?;
        config.wait_until_gone().await?;
        traffic.check().await?;
        assert_eq!(widgets.live_crd().get().await?["spec"]["conversion"], handed);
        Ok(())
    })
}

#[test]
fn a_released_target_goes_on_converting_without_its_config() -> Result<()> {
    admitting(async |bed| {
        let mut widgets = Widgets::new(bed, "released");
        widgets.install().await?;
        let (ours, traffic) = (widgets.wired_path().await?, widgets.traffic().await?);
        widgets.config["metadata"]["annotations"] = json!({"conversion.terasky.com/release": "true"});
        let config = bed.apply(&widgets.config).await?;
        config.delete().await?;
        config.wait_until_gone().await?;
        assert_eq!(widgets.wired_path().await?, ours);
        traffic.check().await.map(drop)
    })
}

#[test]
fn the_namespace_of_a_server_that_is_needed_cannot_be_deleted() -> Result<()> {
    admitting(async |bed| {
        let namespace = bed.create_namespace("tenant-pods").await?;
        bed.ready_server("tenant-pods", &json!({"namespace": "tenant-pods"})).await?;
        let try_delete = async || namespace.delete_with(&DeleteParams::default().dry_run()).await;
        try_delete().await?;
        let widgets = Widgets::new(bed, "tenant-pods").on("tenant-pods");
        widgets.install().await?;
        let refusal = format!("{:#}", namespace.delete().await.unwrap_err());
        assert!(refusal.contains("runs here, and is still needed by CRDConversionConfig/tenant-pods"), "{refusal}");

        widgets.live_config().patch(&json!({"spec": {"webhookServerRef": null}})).await?;
        eventually("the target to move", async || {
            ensure!(widgets.wired_service().await?["namespace"] != "tenant-pods");
            try_delete().await
        })
        .await
    })
}
