//! What admission refuses and warns of. Each refusal has a twin with admission off, which must end in a condition.

use anyhow::{Context, Result, ensure};
use e2e::{
    Bed, Object, Widgets, XWidgets, admitting, condition, eventually, rename, server_manifest, shared, wait_for_reason,
    xrd_api,
};
use kube::api::{DeleteParams, PropagationPolicy};
use serde_json::{Value, json};

/// A manifest, what its refusal says, and the condition and reason that it gets without admission.
struct Mistake {
    manifest: Value,
    says: &'static str,
    ends_in: (&'static str, &'static str, &'static str),
}

async fn mistakes(bed: &Bed) -> Result<Vec<Mistake>> {
    let mut mistakes = Vec::new();
    let mut config = async |name: &str, edit: fn(&mut Widgets<'_>), says, reason| {
        let mut widgets = Widgets::new(bed, &format!("refused-{name}"));
        edit(&mut widgets);
        bed.apply(&widgets.crd).await?;
        mistakes.push(Mistake { manifest: widgets.config, says, ends_in: ("Validated", "False", reason) });
        anyhow::Ok(())
    };
    config(
        "path",
        |widgets| widgets.rules()[0] = rename("spec.capacity", "spec.typo"),
        "spec.typo",
        "ValidationFailed",
    )
    .await?;
    config("uncovered", |widgets| drop(widgets.rules().remove(0)), "spec.capacity", "ValidationFailed").await?;
    config("block", |widgets| widgets.rules()[0]["strategy"] = json!("Delete"), "fieldRename", "Invalid").await?;
    config(
        "blocks",
        |widgets| widgets.rules()[0]["forEach"] = json!({"hubItemsPath": "a", "spokeItemsPath": "a", "rules": []}),
        "forEach",
        "Invalid",
    )
    .await?;
    config("hub", |widgets| widgets.config["spec"]["hubVersion"] = json!("v1"), "hub", "Invalid").await?;
    config("loop", spokes_against_each_other, "cycle", "Invalid").await?;
    config(
        "warn",
        |widgets| widgets.config["spec"]["unmappedFieldPolicy"] = json!("Warn"),
        "unmappedFieldReason",
        "Invalid",
    )
    .await?;
    config(
        "review",
        |widgets| widgets.config["spec"]["conversionReviewVersions"] = json!(["v7"]),
        "conversionReviewVersions",
        "Invalid",
    )
    .await?;

    let mut composites = XWidgets::new(bed, "refused-xrd", "v1");
    establish(bed, &composites).await?;
    composites.config["spec"]["spokes"][0]["rules"][0] = rename("spec.capacity", "spec.typo");
    let ends_in = ("Validated", "False", "ValidationFailed");
    mistakes.push(Mistake { manifest: composites.config, says: "spec.typo", ends_in });
    let ends_in = ("Validated", "False", "Invalid");
    mistakes.push(Mistake { manifest: composites.claims.config, says: "use an XRDConversionConfig", ends_in });

    let mut second = Widgets::new(bed, "refused-second");
    second.install().await?;
    second.config["metadata"]["name"] = json!("refused-second-too");
    let says = "CRDConversionConfig/refused-second";
    mistakes.push(Mistake { manifest: second.config, says, ends_in: ("Ready", "False", "TargetConflict") });

    for (name, spec, says) in [
        ("refused-flag", json!({"extraArgs": ["-tls-cert-dir=/x"]}), "spec.extraArgs[0]"),
        ("refused-image", json!({"image": {"repository": "Not An Image"}}), "spec.image"),
        ("refused-volume", json!({"extraVolumes": [{"name": "tls", "emptyDir": {}}]}), "spec.extraVolumes[0]"),
        ("refused-selector", json!({"cacheSelector": {"matchLabels": {"a,b": "c"}}}), "spec.cacheSelector"),
        ("refused-lifetime", json!({"certificate": {"duration": "1h", "renewBefore": "2h"}}), "renewBefore"),
        ("refused.name", json!({}), "metadata.name"),
    ] {
        mistakes.push(Mistake {
            manifest: server_manifest(name, &spec),
            says,
            ends_in: ("Reconciled", "False", "InvalidSpec"),
        });
    }
    Ok(mistakes)
}

fn spokes_against_each_other(widgets: &mut Widgets<'_>) {
    let versions = widgets.crd["spec"]["versions"].as_array_mut().unwrap();
    versions.push(versions[0].clone());
    versions[2]["name"] = json!("v1beta1");
    widgets.config["spec"]["spokes"] =
        json!([{"version": "v1", "against": "v1beta1"}, {"version": "v1beta1", "against": "v1"}]);
}

/// Installs the XRD API if the cluster lacks it, and then the XRD and its CRDs.
pub async fn establish(bed: &Bed, composites: &XWidgets<'_>) -> Result<()> {
    bed.apply(&xrd_api(&["v1", "v2"])).await?;
    eventually("the XRD API", async || bed.apply(&composites.xrd).await).await?;
    composites.generate_crds().await
}

/// Takes an XRD and its config as far as `Ready`.
pub async fn install_xrd(bed: &Bed, composites: &XWidgets<'_>) -> Result<()> {
    establish(bed, composites).await?;
    let config = bed.apply(&composites.config).await?;
    wait_for_reason(&config, "Applied", "Propagating").await?;
    composites.generate_crds().await?;
    config.wait_for_condition("Ready", "True").await.map(drop)
}

/// The message with which our webhook refuses a request.
fn refusal<T>(result: Result<T>) -> Result<String> {
    let error = result.err().context("it was admitted")?;
    let Some(kube::Error::Api(status)) = error.downcast_ref() else { return Err(error) };
    ensure!(status.message.contains(r#".terasky.com" denied the request"#), "{error:#}");
    Ok(status.message.clone())
}

#[test]
fn mistakes_are_refused_with_their_cause() -> Result<()> {
    admitting(async |bed| {
        for Mistake { manifest, says, .. } in mistakes(bed).await? {
            let message = refusal(bed.apply(&manifest).await).with_context(|| manifest["metadata"].to_string())?;
            assert!(message.contains(says), "no {says} in: {message}");
        }
        Ok(())
    })
}

#[test]
fn without_admission_the_same_mistakes_end_in_a_condition() -> Result<()> {
    shared(async |bed| {
        for Mistake { manifest, says, ends_in: (kind, status, reason) } in mistakes(bed).await? {
            let object = bed.apply(&manifest).await?.wait_for_condition(kind, status).await?;
            let condition = condition(&object, kind);
            assert_eq!(condition["reason"], reason, "{condition}");
            assert!(condition["message"].as_str().unwrap().contains(says), "no {says} in {condition}");
        }
        Ok(())
    })
}

#[test]
fn a_second_default_is_refused() -> Result<()> {
    admitting(async |bed| {
        let message = refusal(bed.apply(&server_manifest("usurper", &json!({"default": true}))).await)?;
        assert!(message.contains("already set on default"), "{message}");
        Ok(())
    })
}

#[test]
fn a_server_in_use_cannot_be_deleted_without_the_override() -> Result<()> {
    admitting(async |bed| {
        let server = bed.ready_server("in-use", &json!({})).await?;
        let widgets = Widgets::new(bed, "in-use").on("in-use");
        widgets.install().await?;
        let foreground =
            DeleteParams { propagation_policy: Some(PropagationPolicy::Foreground), ..DeleteParams::default() };
        let message = refusal(server.delete_with(&foreground).await)?;
        assert!(message.contains("CRDConversionConfig/in-use") && message.contains("allow-force-delete"), "{message}");
        assert_eq!(server.get().await?["metadata"].get("deletionTimestamp"), None);

        server
            .patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/allow-force-delete": "true"}}}))
            .await?;
        server.delete().await?;
        server.wait_until_gone().await
    })
}

/// The twins that need a cluster of their own, and the refusals that depend on the operator's flags.
#[test]
fn flags_and_other_objects_give_the_same_verdict_with_and_without_admission() -> Result<()> {
    e2e::fresh("admission-twins", async |bed| {
        let flags = ["--enable-crd-support=false", "--webhook-server-namespaces=allowed"];
        let in_use = bed.apply(&server_manifest("first", &json!({"default": true, "replicas": 0}))).await?;
        // By name, or a second default would unassign it, and the first could go before the conflict is seen.
        bed.apply(&Widgets::new(bed, "dependent").on("first").config).await?;
        let cases = [
            (
                server_manifest("elsewhere", &json!({"namespace": "default"})),
                "may not run in default",
                ("Reconciled", "False"),
            ),
            (Widgets::new(bed, "switched-off").config, "--enable-crd-support", ("Validated", "False")),
            (server_manifest("second", &json!({"default": true, "replicas": 0})), "first", ("DefaultConflict", "True")),
        ];

        bed.start_admitting_operator(&flags).await?;
        assert!(refusal(in_use.delete().await)?.contains("CRDConversionConfig/dependent"));
        for (manifest, says, _) in &cases {
            assert!(refusal(bed.apply(manifest).await)?.contains(says), "{says}");
        }
        in_use.wait_for("the finalizer", |server| server["metadata"]["finalizers"].is_array()).await?;

        // With no operator to ask, only what leaves the spec alone gets through.
        bed.kill_operator().await?;
        in_use.patch(&json!({"metadata": {"annotations": {"edited": "yes"}}})).await?;
        assert!(in_use.patch(&json!({"spec": {"replicas": 1}})).await.is_err());

        bed.start_operator(&flags).await?;
        for registration in bed.admission_registrations() {
            registration.wait_until_gone().await?;
        }
        eventually("the apiserver to forget the webhook", async || in_use.delete().await).await?;
        in_use.wait_for_condition("DeletionBlocked", "True").await?;
        for (manifest, says, (kind, status)) in cases {
            let object = bed.apply(&manifest).await?.wait_for_condition(kind, status).await?;
            assert!(condition(&object, kind)["message"].as_str().unwrap().contains(says), "{}", object["status"]);
        }
        Ok(())
    })
}

#[test]
fn objects_may_be_applied_in_any_order() -> Result<()> {
    admitting(async |bed| {
        let widgets = Widgets::new(bed, "any-order").on("any-order");
        let (config, warnings) = widgets.live_config().apply_with_warnings(&widgets.config).await?;
        assert_mentions(
            &warnings,
            &["widgets.any-order.example.test does not exist", "any-order, which does not exist"],
        );
        assert_eq!(config["metadata"]["labels"], json!({"conversion.terasky.com/target": widgets.target}));

        let (mut without_v1, mut edited) = (widgets.crd.clone(), widgets.config.clone());
        without_v1["spec"]["versions"].as_array_mut().unwrap().remove(0);
        bed.apply(&without_v1).await?;
        edited["spec"]["driftPolicy"] = json!("FailClosed");
        assert_mentions(&widgets.live_config().apply_with_warnings(&edited).await?.1, &["waits for a version"]);

        bed.apply(&widgets.crd).await?;
        bed.ready_server("any-order", &json!({})).await?;
        let config = widgets.live_config().wait_for_condition("Ready", "True").await?;
        assert_eq!(config["metadata"]["labels"]["conversion.terasky.com/server"], "any-order");
        Ok(())
    })
}

#[test]
fn warnings_tell_what_a_change_sets_off() -> Result<()> {
    admitting(async |bed| {
        let server = bed.ready_server("warned", &json!({})).await?;
        let mut widgets = Widgets::new(bed, "warned").on("warned");
        widgets.install().await?;
        let warnings_of =
            async |object: &Object, manifest: &Value| anyhow::Ok(object.apply_with_warnings(manifest).await?.1);

        widgets.rules().pop();
        widgets.config["spec"]["unmappedFieldPolicy"] = json!("Warn");
        widgets.config["spec"]["unmappedFieldReason"] = json!("status is rebuilt");
        assert_mentions(
            &warnings_of(&widgets.live_config(), &widgets.config).await?,
            &["will be rewired", "can lose data", "status.phase"],
        );

        let autoscaling = json!({"minReplicas": 1, "maxReplicas": 2});
        let picky = json!({"autoscaling": autoscaling, "cacheSelector": {"matchLabels": {"team": "clay"}}});
        let warnings = warnings_of(&server, &server_manifest("warned", &picky)).await?;
        assert_mentions(&warnings, &["spec.replicas (1) is ignored", "will not be wired: CRDConversionConfig/warned"]);

        let widgets = widgets.on("default");
        assert_mentions(
            &warnings_of(&widgets.live_config(), &widgets.config).await?,
            &["will move from server warned to default"],
        );
        Ok(())
    })
}

#[test]
fn a_config_that_no_longer_fits_can_still_change_all_but_its_rules_and_be_deleted() -> Result<()> {
    admitting(async |bed| {
        let mut widgets = Widgets::new(bed, "unfit");
        widgets.install().await?;
        widgets.spec_fields("v1")["colour"] = json!({"type": "string"});
        bed.apply(&widgets.crd).await?;
        let config = widgets.live_config();
        config.wait_for_condition("Stale", "True").await?;

        widgets.config["spec"]["driftPolicy"] = json!("FailClosed");
        let warnings = config.apply_with_warnings(&widgets.config).await?.1;
        assert_mentions(&warnings, &["still not valid", "spec.colour", "every conversion"]);
        let path_is_closed = async |is_closed: bool| {
            ensure!(widgets.wired_path().await?.ends_with("/closed") == is_closed);
            Ok(())
        };
        eventually("the target to close", async || path_is_closed(true).await).await?;
        config.patch(&json!({"spec": {"driftPolicy": "KeepServingStale"}})).await?;
        eventually("the target to open", async || path_is_closed(false).await).await?;
        let moved = config.patch(&json!({"spec": {"webhookServerRef": {"name": "default"}}})).await?;
        assert_eq!(moved["spec"]["webhookServerRef"]["name"], "default");

        let message = refusal(config.patch(&json!({"spec": {"conversionReviewVersions": ["v7"]}})).await)?;
        assert!(message.contains("conversionReviewVersions") && !message.contains("spec.colour"), "{message}");
        widgets.rules().reverse();
        assert!(refusal(config.apply(&widgets.config).await)?.contains("spec.colour"));

        config
            .patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/allow-unsafe-delete": "true"}}}))
            .await?;
        config.delete().await?;
        config.wait_until_gone().await?;
        assert_eq!(widgets.wired_service().await?, Value::Null, "the wiring guard lets the operator revert");
        Ok(())
    })
}

#[test]
fn the_wiring_survives_every_way_of_reapplying_a_crd() -> Result<()> {
    admitting(async |bed| {
        let widgets = Widgets::new(bed, "reapplied");
        widgets.install().await?;
        let (crd, traffic) = (widgets.live_crd(), widgets.traffic().await?);
        let wired = crd.get().await?;
        let foreign =
            json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/convert"}});
        for conversion in [Value::Null, json!({"strategy": "None"}), json!({"strategy": "Webhook", "webhook": foreign})]
        {
            let mut file = widgets.crd.clone();
            if !conversion.is_null() {
                file["spec"]["conversion"] = conversion;
            }
            let (applied, warnings) = crd.apply_with_warnings(&file).await?;
            if file["spec"].get("conversion").is_some() {
                assert_mentions(&warnings, &["spec.conversion was kept as CRDConversionConfig/reapplied"]);
            }
            // Each reply is the CRD as that write stored it, so there was no gap.
            for written in [applied, crd.replace(&file).await?, crd.patch(&file).await?] {
                assert_eq!(written["spec"]["conversion"], wired["spec"]["conversion"]);
                assert_eq!(written["metadata"]["annotations"], wired["metadata"]["annotations"]);
            }
        }
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_crd_config_does_not_keep_an_xrd_from_being_wired_and_a_full_update_does_not_unwire_it() -> Result<()> {
    admitting(async |bed| {
        for api_version in ["v1", "v2"] {
            let composites = XWidgets::new(bed, &format!("packaged-{api_version}"), api_version);
            // Admitted, because nothing shows yet that Crossplane will make this CRD.
            let mut misplaced = composites.claims.config.clone();
            misplaced["spec"]["targetCRD"]["name"] = json!(composites.target);
            bed.apply(&misplaced).await?.wait_for_condition("Validated", "False").await?;
            install_xrd(bed, &composites).await?;

            let xrd = composites.live_xrd();
            let (wired, written) = (xrd.get().await?, xrd.replace(&composites.xrd).await?);
            assert_eq!(written["spec"]["conversion"]["strategy"], "Webhook");
            assert_eq!(written["spec"]["conversion"], wired["spec"]["conversion"]);
            assert_eq!(written["metadata"]["annotations"], wired["metadata"]["annotations"]);
        }
        Ok(())
    })
}

fn assert_mentions(warnings: &[String], phrases: &[&str]) {
    for phrase in phrases {
        assert!(warnings.iter().any(|warning| warning.contains(phrase)), "no {phrase:?} in {warnings:#?}");
    }
}
