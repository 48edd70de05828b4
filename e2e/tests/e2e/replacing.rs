//! The steps of docs/guides/replacing.md, from a hand-written webhook to ours.

use std::{fs, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use e2e::{Bed, Object, Shell, StandIn, Traffic, Widgets, documents, eventually, shared};
use k8s_openapi::ByteString;
use regex::Regex;
use serde_json::{Value, json};

use crate::convctl::items;

/// Where the hand-written webhook keeps a copy of the `v1` object, for the sake of `spec.legacy`.
const STASH: &str = "example.test/conversion-data";
const PRESERVED: &str = "preserved.conversion.terasky.com/";
const FILES: &str = "-c config.yaml --crd crd.json";
const MAX_SECONDS: u64 = 999_999;

/// Each at `v1` and at `v2`.
const RENAMES: [(&str, [&str; 2]); 2] = [("spec", ["size", "capacity"]), ("status", ["state", "phase"])];
const TIERS: [[&str; 2]; 2] = [["cheap", "Basic"], ["fast", "Premium"]];

fn take(object: &mut Value, parent: &str, field: &str) -> Option<Value> {
    object.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

fn seconds(duration: &Value) -> Option<u64> {
    static PARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^(?:([0-9]{1,4})h)?(?:([0-9]{1,4})m)?(?:([0-9]{1,6})s)?$").unwrap());
    let parts = PARTS.captures(duration.as_str().filter(|text| !text.is_empty())?)?;
    let part = |index: usize| parts.get(index).map_or(0, |digits| digits.as_str().parse::<u64>().unwrap());
    Some(part(1) * 3600 + part(2) * 60 + part(3))
}

fn duration(seconds: &Value) -> Option<String> {
    let total = seconds.as_u64().filter(|total| *total <= MAX_SECONDS)?;
    Some(match (total / 3600, total / 60 % 60, total % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    })
}

/// `None` if the object is refused.
fn convert(source: &Value, api_version: &str) -> Option<Value> {
    let is_upward = api_version.ends_with("/v2");
    let (from, to) = (usize::from(!is_upward), usize::from(is_upward));
    let mut object = source.clone();
    object["apiVersion"] = json!(api_version);
    for (parent, names) in RENAMES {
        if let Some(value) = take(&mut object, &format!("/{parent}"), names[from]) {
            object[parent][names[to]] = value;
        }
    }
    if let Some(tier) = object.pointer_mut("/spec/tier") {
        let names = TIERS.iter().find(|names| *tier == names[from])?;
        *tier = json!(names[to]);
    }
    if is_upward {
        if let Some(timeout) = take(&mut object, "/spec", "timeout") {
            object["spec"]["timeoutSeconds"] = json!(seconds(&timeout)?);
        }
        take(&mut object, "/spec", "legacy");
        let copy = json!({"apiVersion": source["apiVersion"], "kind": source["kind"], "spec": source["spec"]});
        object["metadata"]["annotations"][STASH] = json!(copy.to_string());
    } else {
        if let Some(timeout) = take(&mut object, "/spec", "timeoutSeconds") {
            object["spec"]["timeout"] = json!(duration(&timeout)?);
        }
        if let Some(stash) = take(&mut object, "/metadata/annotations", STASH) {
            let mut copy: Value = serde_json::from_str(stash.as_str()?).ok()?;
            if let Some(legacy) = take(&mut copy, "/spec", "legacy").filter(|_| object["spec"].is_object()) {
                object["spec"]["legacy"] = legacy;
            }
        }
    }
    Some(object)
}

fn by_hand(review: &Value) -> Value {
    let (request, uid) = (&review["request"], &review["request"]["uid"]);
    let api_version = request["desiredAPIVersion"].as_str().unwrap_or_default();
    let converted: Option<Vec<_>> = items(&request["objects"]).map(|object| convert(object, api_version)).collect();
    let response = match converted {
        Some(objects) => json!({"uid": uid, "result": {"status": "Success"}, "convertedObjects": objects}),
        None => json!({"uid": uid, "result": {"status": "Failure", "message": "invalid value"}}),
    };
    json!({"apiVersion": review["apiVersion"], "kind": "ConversionReview", "response": response})
}

fn add_fields(widgets: &mut Widgets<'_>) {
    for (side, version) in ["v1", "v2"].into_iter().enumerate() {
        widgets.spec_fields(version)["tier"] = json!({"type": "string", "enum": TIERS.map(|names| names[side])});
    }
    widgets.spec_fields("v1")["timeout"] = json!({"type": "string"});
    widgets.spec_fields("v1")["legacy"] = json!({"type": "string"});
    widgets.spec_fields("v2")["timeoutSeconds"] = json!({"type": "integer"});
}

/// Installs the CRD as kubebuilder's manifests do.
async fn install(bed: &Bed, widgets: &Widgets<'_>, old: &StandIn) -> Result<()> {
    let client =
        json!({"url": format!("https://{}/convert", old.address), "caBundle": ByteString(old.root.clone().into())});
    let mut crd = widgets.crd.clone();
    crd["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "system/serving-cert"});
    crd["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    bed.apply(&crd).await?;
    widgets.wait_until_converting().await
}

/// Each Widget's name, the version that it is created at, and its spec at `v1` and at `v2`.
fn population() -> [(&'static str, usize, [Value; 2]); 3] {
    let specs = |size: u8, [old, new]: [&str; 2]| {
        [
            json!({"size": size, "timeout": "1m30s", "tier": old, "note": "n"}),
            json!({"capacity": size, "timeoutSeconds": 90, "tier": new, "note": "n"}),
        ]
    };
    let mut holder = specs(1, TIERS[0]);
    holder[0]["legacy"] = json!("kept");
    [("holder", 0, holder), ("old", 0, specs(2, TIERS[1])), ("new", 1, specs(3, TIERS[0]))]
}

/// Starts a loop that writes one Widget at `v2`, and checks at `v1` both it and the field that only `holder` has.
async fn traffic_at_v2(bed: &Bed, widgets: &Widgets<'_>) -> Result<Traffic> {
    widgets.create("v2", "busy", &json!({"capacity": 0})).await?;
    let client = bed.strict_client();
    let objects = [("v2", "default/busy"), ("v1", "default/busy"), ("v1", "default/holder")]
        .map(|(version, name)| Object::new(client.clone(), &widgets.api_version(version), "Widget", name));
    Ok(Traffic::start(move |step| {
        let [new, old, holder] = objects.clone();
        async move {
            new.patch(&json!({"spec": {"capacity": step}})).await?;
            let (busy, holder) = (old.get().await?, holder.get().await?);
            ensure!(busy["spec"]["size"] == step, "expected the size {step} in {busy}");
            ensure!(holder["spec"]["legacy"] == "kept", "spec.legacy is lost from {holder}");
            Ok(())
        }
    }))
}

/// Reads the Widget through the old webhook, and adds to the stored one the annotations that ours would have written.
async fn carry_over(shell: &Shell, widgets: &Widgets<'_>, name: &str) -> Result<()> {
    let read = format!("kubectl get widgets.v1.{} {name} --namespace default -o json", widgets.group);
    let converted = shell.run(&format!("{read} | convctl convert {FILES} --to v2 -o json")).await?.exits(0)?.json()?;
    let metadata = &converted["metadata"];
    let mut annotations = metadata["annotations"].as_object().context("nothing is preserved")?.clone();
    annotations.retain(|key, _| key.starts_with(PRESERVED));
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}});
    widgets.widget("v2", name).patch(&patch).await.map(drop)
}

#[test]
fn a_hand_written_webhook_is_replaced_with_no_failed_request_and_no_lost_field() -> Result<()> {
    shared(async |bed| {
        let old = bed.stand_in(|request| Some((200, by_hand(request.body())))).await?;
        let mut widgets = Widgets::new(bed, "replacing");
        add_fields(&mut widgets);
        install(bed, &widgets, &old).await?;
        for (name, side, specs) in population() {
            widgets.create(["v1", "v2"][side], name, &specs[side]).await?;
        }
        let traffic = [widgets.traffic().await?, traffic_at_v2(bed, &widgets).await?];

        let shell = Shell::new(bed, "replacing")?;
        fs::write(shell.write("crd.json", &widgets.crd)?.with_file_name("ca.pem"), &old.root)?;
        let against = format!("--against https://{}/convert --against-ca ca.pem", old.address);
        let ignore = format!(r#"--ignore 'metadata.annotations["{STASH}"]'"#);
        shell.run(&format!("convctl learn --crd crd.json {against} > config.yaml")).await?.exits(0)?.says(&ignore)?;
        let test = format!("test {FILES} {against} {ignore}");
        shell.json(&format!("{test} --fuzz 200"), 0).await?;

        let report = shell.json(&format!("{test} --live"), 1).await?;
        let found: Vec<_> =
            items(&report["disagreements"]).map(|it| json!([it["field"], it["annotation"], it["holders"]])).collect();
        assert_eq!(found, [json!(["spec.legacy", STASH, ["default/holder"]])]);
        carry_over(&shell, &widgets, "holder").await?;
        shell.json(&format!("{test} --live"), 0).await?;

        let annotate = format!("kubectl annotate crd {} cert-manager.io/inject-ca-from-", widgets.target);
        shell.run(&annotate).await?.exits(0)?;
        // Short forms need revision format 2, for which the pods restart. Other tests use the default server.
        let server = bed.ready_server("replacing", &json!({})).await?;
        assert_eq!(server.get().await?["status"]["revisionFormat"], 1);
        let mut config = documents(&shell.read("config.yaml")?)?.remove(0);
        config["spec"]["webhookServerRef"] = json!({"name": "replacing"});
        bed.apply(&config).await?.wait_for_condition("Ready", "True").await?;
        assert_eq!(server.get().await?["status"]["revisionFormat"], 2);
        // Only our webhook leaves the stash in a view at v1.
        eventually("the apiserver to use our webhook", async || {
            let holder = widgets.widget("v1", "holder").get().await?;
            ensure!(holder["metadata"]["annotations"][STASH].is_string(), "it shows {holder}");
            Ok(())
        })
        .await?;
        // The steps that were under way at the switch end before the old webhook does.
        for traffic in &traffic {
            traffic.check().await?;
        }
        drop(old);

        for (name, _, specs) in population() {
            widgets.widget("v2", name).patch(&json!({"metadata": {"annotations": {STASH: null}}})).await?;
            for (version, spec) in ["v1", "v2"].into_iter().zip(specs) {
                assert_eq!(widgets.widget(version, name).get().await?["spec"], spec, "{name} at {version}");
            }
        }
        shell.json(&format!("test {FILES} --live --against-cluster"), 0).await?;
        for traffic in &traffic {
            traffic.check().await?;
        }
        Ok(())
    })
}
