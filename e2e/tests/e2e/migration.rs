//! StorageMigration: what it writes, what it refuses, and how it resumes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{
    Bed, DEFAULT_SERVER, Object, Shell, Widgets, XWidgets, condition, eventually, forbid_updates, fresh, shared,
    wait_for_reason, xrd_api,
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

const FULL_SCALE: usize = 10_000;

fn numbered(widgets: &Widgets<'_>, count: usize) -> Vec<Value> {
    (0..count).map(|n| widgets.manifest("v1", &name(n), &json!({"size": n}))).collect()
}

fn name(n: usize) -> String {
    format!("w{n:06}")
}

/// Each entry of `managedFields` as its manager and version.
fn managers(object: &Value) -> Vec<String> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let text = |value: &Value| value.as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned();
    let mut managers: Vec<_> =
        entries.map(|entry| format!("{} {}", text(&entry["manager"]), text(&entry["apiVersion"]))).collect();
    managers.sort();
    managers
}

async fn wait_until_refused(object: &Object) -> Result<()> {
    eventually("updates to be refused", async || {
        let manifest = object.get().await?;
        let identity = json!({"name": manifest["metadata"]["name"], "namespace": manifest["metadata"]["namespace"]});
        let no_change = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": identity});
        let refusal = object.dry_run(&no_change).await.err().context("it was accepted")?.to_string();
        ensure!(
            refusal.contains("ValidatingAdmissionPolicy") || refusal.contains("failed calling webhook"),
            "{refusal}"
        );
        Ok(())
    })
    .await
}

/// Makes every update of one Widget fail, as when an admission webhook is down. A migration cannot get past its page.
async fn raise_barrier(bed: &Bed, widgets: &Widgets<'_>, n: usize) -> Result<Object> {
    let webhook = json!({
        "name": "barrier.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "matchConditions": [{"name": "one", "expression": format!("request.name == '{}'", name(n))}],
        "rules": [{"apiGroups": [widgets.group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["widgets"]}],
    });
    let (kind, metadata) = ("ValidatingWebhookConfiguration", json!({"name": widgets.group}));
    let barrier = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [webhook]});
    let barrier = bed.apply(&barrier).await?;
    wait_until_refused(&widgets.widget("v1", &name(n))).await?;
    Ok(barrier)
}

fn is_held_at(migration: &Value, n: usize) -> bool {
    let expected = format!("cannot rewrite Widget {}: an admission webhook does not answer", name(n));
    condition(migration, "Ready")["message"].as_str().is_some_and(|message| message.starts_with(&expected))
}

#[test]
fn a_migration_waits_until_it_may_changes_only_storage_and_retires_the_version() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "retires");
        widgets.spec_fields("v2")["glaze"] = json!({"type": "string"});
        widgets.spec_fields("v1")["tier"] = json!({"type": "string"});
        widgets.spec_fields("v2")["tier"] = json!({"type": "string", "default": "basic"});
        widgets.config["spec"]["preservation"] = json!("Guarded");
        widgets.store_as("v1");
        let migration = bed.migration("retires", &widgets.retiring_v1(&json!({}))).await?;
        wait_for_reason(&migration, "Ready", "TargetNotFound").await?;
        bed.apply(&widgets.crd).await?;
        wait_for_reason(&migration, "Ready", "ConversionNotReady").await?;
        widgets.install().await?;
        wait_for_reason(&migration, "Ready", "StillStorageVersion").await?;
        for edit in [json!({"retireVersions": ["v2"]}), json!({"targetCRD": {"name": "others.example.test"}})] {
            let refusal = migration.patch(&json!({"spec": edit})).await.unwrap_err();
            assert!(format!("{refusal:#}").contains("cannot change"), "{refusal:#}");
        }

        let mut applied = widgets.manifest("v1", "applied", &json!({"size": 1, "note": "kept"}));
        applied["metadata"]["labels"] = json!({"team": "a"});
        widgets.widget("v1", "applied").apply_as("gitops", &applied).await?;
        widgets.widget("v1", "sized").apply_as("gitops", &widgets.manifest("v1", "sized", &json!({"size": 2}))).await?;
        widgets.create("v2", "hidden", &json!({"capacity": 3, "glaze": "celadon"})).await?;
        let mut leaving = widgets.manifest("v1", "leaving", &json!({"size": 4, "tier": "gold"}));
        leaving["metadata"]["finalizers"] = json!(["example.test/hold"]);
        bed.apply(&leaving).await?.delete().await?;
        let names = ["applied", "sized", "hidden", "leaving"];
        let mut before = Vec::new();
        for name in names {
            before.push(widgets.stored_as(bed, "v1", name).await?);
        }
        assert!(before[2]["metadata"]["annotations"].to_string().contains("celadon"), "{}", before[2]);

        widgets.store_as("v2");
        bed.apply(&widgets.crd).await?;
        let missing = wait_for_reason(&migration, "Ready", "MissingRights").await?;
        assert!(missing.contains("Add widgets.retires.example.test to the chart's value migration.crds"), "{missing}");
        assert!(
            missing.contains("{apiGroups: [retires.example.test], resources: [widgets], verbs: [get, list, patch]}")
        );
        bed.allow_migration("retires", &json!({"crds": [widgets.target]})).await?;
        let done = migration.wait_for_condition("Ready", "True").await?;
        assert_eq!((&done["status"]["phase"], &done["status"]["rewritten"]), (&json!("Succeeded"), &json!(4)));
        assert_eq!((condition(&done, "Reconciling"), condition(&done, "Stalled")), (&Value::Null, &Value::Null));
        assert_eq!(widgets.stored_versions().await?, json!(["v2"]));
        let specs = [
            json!({"capacity": 1, "note": "kept", "tier": "basic"}),
            json!({"capacity": 2, "tier": "basic"}),
            json!({"capacity": 3, "glaze": "celadon", "tier": "basic"}),
            json!({"capacity": 4, "tier": "gold"}),
        ];
        for ((name, before), spec) in names.into_iter().zip(&before).zip(specs) {
            let after = widgets.stored_as(bed, "v2", name).await?;
            assert_eq!(after["spec"], spec);
            for field in ["uid", "labels", "finalizers", "deletionTimestamp", "managedFields"] {
                assert_eq!(after["metadata"][field], before["metadata"][field], "{field} of {name}");
            }
        }
        bed.events("retires", "Succeeded", 1).await?;

        wait_for_reason(&migration, "Retired", "StillServed").await?;
        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        bed.apply(&widgets.crd).await?;
        let retired = migration.wait_for_condition("Retired", "True").await?;
        assert_eq!(retired["status"]["crds"][0]["managersCleared"], 3);
        for name in ["applied", "sized"] {
            assert_eq!(managers(&widgets.widget("v2", name).get().await?), ["gitops v2"]);
        }
        for (served, reason) in [(true, "StillServed"), (false, "Retired")] {
            widgets.crd["spec"]["versions"][0]["served"] = json!(served);
            bed.apply(&widgets.crd).await?;
            wait_for_reason(&migration, "Retired", reason).await?;
        }
        widgets.crd["spec"]["versions"].as_array_mut().unwrap().remove(0);
        bed.apply(&widgets.crd).await?;
        // The applier still owns its label and note, so leaving them out removes them. Nobody else owns its capacity.
        for name in ["applied", "sized"] {
            let manifest = widgets.manifest("v2", name, &json!({"capacity": 9}));
            let object = widgets.widget("v2", name);
            let after = eventually("an apply", async || object.apply_as("gitops", &manifest).await).await?;
            assert_eq!(after["spec"], json!({"capacity": 9, "tier": "basic"}));
            assert_eq!((&after["metadata"]["labels"], managers(&after)), (&Value::Null, vec!["gitops v2".to_owned()]));
        }
        Ok(())
    })
}

#[test]
fn objects_that_cannot_be_written_are_named_and_nothing_is_lost() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "unwritable");
        widgets.spec_fields("v1")["mode"] = json!({"type": "string"});
        widgets.spec_fields("v2")["mode"] = json!({"type": "string"});
        let modes = json!({"path": "spec.mode", "mapping": [{"hub": "Fast", "spoke": "fast"}]});
        widgets.rules().push(json!({"strategy": "EnumRemap", "enumRemap": modes}));
        let specs =
            [("good", json!({"size": 1})), ("locked", json!({"note": "hunter2"})), ("odd", json!({"mode": "hunter2"}))];
        let manifests = specs.map(|(name, spec)| widgets.manifest("v1", name, &spec));
        widgets.store_old(bed, manifests.into_iter()).await?;
        forbid_updates(bed, "unwritable", (&widgets.group, "widgets"), "object.metadata.name == 'locked'").await?;
        wait_until_refused(&widgets.widget("v1", "locked")).await?;
        bed.allow_migration("unwritable", &json!({"crds": [widgets.target]})).await?;

        let migration = bed.migration("unwritable", &widgets.retiring_v1(&json!({"concurrency": 1}))).await?;
        let message = wait_for_reason(&migration, "Stalled", "ObjectsFailed").await?;
        assert!(message.contains("default/locked: ValidatingAdmissionPolicy unwritable refused it"), "{message}");
        let status = migration.get().await?["status"].take();
        let failed = &status["crds"][0]["failedObjects"];
        assert_eq!(failed[1]["name"], "odd");
        assert_eq!(failed[1]["message"], "the conversion webhook cannot convert an object (500)");
        assert_eq!(
            [&status["phase"], &status["rewritten"], &status["failed"]],
            [&json!("Failed"), &json!(1), &json!(2)]
        );
        assert!(!status.to_string().contains("hunter2"), "{status}");
        assert_eq!(widgets.stored_versions().await?, json!(["v1", "v2"]));
        widgets.stored_as(bed, "v2", "good").await?;
        widgets.stored_as(bed, "v1", "locked").await?;
        let series = r#"dco_manager_migration_objects_total{migration="unwritable",result="failed"}"#;
        assert!(bed.operator_series(series).await? >= Some(2.0));
        // An object that cannot be converted keeps the kind's watch cache, and so the garbage collector, retrying.
        widgets.widget("v1", "odd").delete().await.ok();
        Ok(())
    })
}

#[test]
fn storage_that_would_lose_a_field_is_refused() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "lossy-storage");
        widgets.spec_fields("v2")["glaze"] = json!({"type": "string"});
        widgets.rules().push(json!({"strategy": "Delete", "delete": {"path": "spec.glaze", "existsOn": "Hub"}, "acknowledgeLossy": true}));
        widgets.install().await?;
        widgets.create("v2", "w", &json!({"glaze": "celadon"})).await?;
        widgets.store_as("v1");
        bed.apply(&widgets.crd).await?;
        bed.allow_migration("lossy-storage", &json!({"crds": [widgets.target]})).await?;
        let migration = bed.migration("lossy-storage", &json!({"targetCRD": {"name": widgets.target}})).await?;
        assert!(wait_for_reason(&migration, "Ready", "LossyStorage").await?.contains("preservation"));
        assert_eq!(widgets.stored_as(bed, "v2", "w").await?["spec"]["glaze"], "celadon");
        migration.delete().await?;

        widgets.rules().pop();
        widgets.config["spec"]["preservation"] = json!("Annotations");
        bed.apply(&widgets.config).await?;
        eventually("the apiserver to convert by the new rules", async || {
            let probe = widgets.manifest("v2", "probe", &json!({"glaze": "ash"}));
            ensure!(widgets.widget("v2", "probe").apply(&probe).await?["spec"]["glaze"] == "ash");
            widgets.stored_as(bed, "v1", "probe").await
        })
        .await?;
        let migration = bed.migration("lossless-storage", &json!({"targetCRD": {"name": widgets.target}})).await?;
        migration.wait_for_condition("Ready", "True").await?;
        widgets.stored_as(bed, "v1", "w").await?;
        assert_eq!(widgets.widget("v2", "w").get().await?["spec"]["glaze"], "celadon");
        Ok(())
    })
}

#[test]
fn a_loss_on_the_way_to_the_hub_must_be_acknowledged() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "inexact");
        widgets.spec_fields("v1")["wait"] = json!({"type": "string"});
        widgets.spec_fields("v2")["wait"] = json!({"type": "integer"});
        widgets.rules().push(json!({"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.wait"}}));
        let widget = widgets.manifest("v1", "w", &json!({"wait": "007"}));
        widgets.store_old(bed, [widget].into_iter()).await?;
        bed.allow_migration("inexact", &json!({"crds": [widgets.target]})).await?;
        let migration = bed.migration("inexact", &widgets.retiring_v1(&json!({}))).await?;
        assert!(wait_for_reason(&migration, "Ready", "LossyStorage").await?.contains("acknowledgeLossy"));
        widgets.stored_as(bed, "v1", "w").await?;
        widgets.rules()[2]["acknowledgeLossy"] = json!(true);
        bed.apply(&widgets.config).await?;
        let done = migration.wait_for_condition("Ready", "True").await?;
        assert!(done["status"]["warnings"].to_string().contains("removed for good"), "{done}");
        Ok(())
    })
}

#[test]
fn one_migration_works_at_a_time_and_starts_again_when_storage_has_moved() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "in-turn");
        // At one object a second, these outlast every deadline.
        let manifests = numbered(&widgets, 260);
        widgets.store_old(bed, manifests.into_iter()).await?;
        bed.allow_migration("in-turn", &json!({"crds": [widgets.target]})).await?;
        let first =
            bed.migration("in-turn-1", &widgets.retiring_v1(&json!({"objectsPerSecond": 1, "concurrency": 1}))).await?;
        eventually("the first write", async || widgets.stored_as(bed, "v2", &name(0)).await).await?;
        let second = bed.migration("in-turn-2", &widgets.retiring_v1(&json!({"settleSeconds": 3600}))).await?;
        assert!(wait_for_reason(&second, "Ready", "AnotherMigration").await?.contains("in-turn-1"));

        let series = r#"dco_manager_migration_phase{migration="in-turn-1",phase="Migrating"}"#;
        assert_eq!(bed.operator_series(series).await?, Some(1.0));
        first.delete().await?;
        wait_for_reason(&second, "Ready", "Settling").await?;
        assert_eq!(bed.operator_series(series).await?, None);
        let writes = || -> Result<usize> {
            Ok(bed.api_calls()?.iter().filter(|call| call.is_write() && call.uri.contains("/apis/in-turn.")).count())
        };
        let before = writes()?;
        // Only time can show that nothing happens. One object may have been under way, with two requests.
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert!(writes()? <= before + 2);

        let barrier = raise_barrier(bed, &widgets, 259).await?;
        bed.migration("in-turn-2", &widgets.retiring_v1(&json!({"objectsPerSecond": 1000}))).await?;
        let held = second.wait_for("the barrier", |it| is_held_at(it, 259)).await?;
        assert_eq!([&held["status"]["rewritten"], &held["status"]["total"]], [200, 260]);
        widgets.store_as("v1");
        bed.apply(&widgets.crd).await?;
        eventually("an object to be stored as v1 again", async || {
            widgets.widget("v1", &name(0)).patch(&json!({})).await?;
            widgets.stored_as(bed, "v1", &name(0)).await
        })
        .await?;
        widgets.store_as("v2");
        bed.apply(&widgets.crd).await?;
        barrier.delete().await?;
        second.wait_for_condition("Ready", "True").await?;
        widgets.stored_as(bed, "v2", &name(0)).await?;
        assert_eq!(widgets.stored_versions().await?, json!(["v2"]));
        Ok(())
    })
}

#[test]
fn the_managers_of_a_version_that_was_removed_too_early_can_still_be_cleared() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "too-early");
        widgets.install().await?;
        let mut old = widgets.manifest("v1", "w", &json!({"size": 1, "note": "kept"}));
        old["metadata"]["labels"] = json!({"team": "a"});
        widgets.widget("v1", "w").apply_as("gitops", &old).await?;
        widgets.crd["spec"]["versions"].as_array_mut().unwrap().remove(0);
        bed.apply(&widgets.crd).await?;
        let (widget, new) = (widgets.widget("v2", "w"), widgets.manifest("v2", "w", &json!({"capacity": 1})));
        eventually("applies to fail", async || {
            let refusal = widget.dry_run(&new).await.err().context("it was accepted")?.to_string();
            ensure!(refusal.contains(&widgets.api_version("v1")), "{refusal}");
            Ok(())
        })
        .await?;

        let migrate = format!("migrate-storage --crd {}", widgets.target);
        assert_eq!(Shell::new(bed, "too-early")?.json(&migrate, 0).await?["managersCleared"], 1);
        // The applier still owns its label, and no longer its note.
        let applied = widget.apply_as("gitops", &new).await?;
        assert_eq!(applied["spec"], json!({"capacity": 1, "note": "kept"}));
        assert_eq!((&applied["metadata"]["labels"], managers(&applied)), (&Value::Null, vec!["gitops v2".to_owned()]));
        Ok(())
    })
}

/// A conversion webhook that fails during the two writes after a dry run. It knows of writes by validating them too,
/// which the apiserver does after it has converted them.
#[derive(Default)]
struct Unreliable {
    failures_left: u8,
    /// Of each write, whether it was a dry run and whether it still had its `managedFields`.
    writes: Vec<(bool, bool)>,
}

impl Unreliable {
    fn answer(&mut self, review: &Value) -> Value {
        let request = &review["request"];
        let mut response = if review["kind"] == "AdmissionReview" {
            let is_dry_run = request["dryRun"] == true;
            self.writes.push((is_dry_run, !managers(&request["object"]).is_empty()));
            self.failures_left = if is_dry_run { 2 } else { self.failures_left.saturating_sub(1) };
            json!({"allowed": true})
        } else if self.failures_left > 0 {
            json!({"result": {"status": "Failure", "message": "down"}})
        } else {
            let mut objects = request["objects"].clone();
            for object in objects.as_array_mut().unwrap() {
                object["apiVersion"] = request["desiredAPIVersion"].clone();
            }
            json!({"result": {"status": "Success"}, "convertedObjects": objects})
        };
        response["uid"] = request["uid"].clone();
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
    }
}

#[test]
fn managed_fields_that_the_apiserver_erases_after_a_good_dry_run_are_put_back() -> Result<()> {
    shared(async |bed| {
        let webhook = Arc::new(Mutex::new(Unreliable::default()));
        let handle = Arc::clone(&webhook);
        let server = bed.stand_in(move |request| Some((200, handle.lock().unwrap().answer(request.body())))).await?;
        let client =
            json!({"url": format!("https://{}", server.address), "caBundle": ByteString(server.root.clone().into())});
        let mut widgets = Widgets::new(bed, "erased");
        widgets.crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        let crd = bed.apply(&widgets.crd).await?;
        let manifest = widgets.manifest("v1", "w", &json!({"note": "kept"}));
        eventually("the kind to be served", async || widgets.widget("v1", "w").apply_as("gitops", &manifest).await)
            .await?;
        let before = widgets.stored_as(bed, "v2", "w").await?;

        let rule = json!({"apiGroups": [widgets.group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["widgets"]});
        let validation = json!({"name": widgets.group, "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client, "rules": [rule]});
        let (kind, metadata) = ("ValidatingWebhookConfiguration", json!({"name": widgets.group}));
        let registration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [validation]});
        let registration = bed.apply(&registration).await?;
        eventually("writes to be validated", async || {
            widgets.widget("v2", "w").patch(&json!({})).await?;
            ensure!(!std::mem::take(&mut webhook.lock().unwrap().writes).is_empty());
            Ok(())
        })
        .await?;

        let report = Shell::new(bed, "erased")?.json(&format!("migrate-storage --crd {}", widgets.target), 0).await?;
        assert_eq!(report["succeeded"], 1);
        // The write loses them, and so does the first attempt to put them back.
        assert_eq!(webhook.lock().unwrap().writes, [(true, true), (false, false), (false, false), (false, true)]);
        let after = widgets.stored_as(bed, "v2", "w").await?;
        assert_eq!(managers(&after), ["gitops v1"]);
        assert_eq!(
            (&after["metadata"]["managedFields"], &after["spec"]),
            (&before["metadata"]["managedFields"], &before["spec"])
        );
        registration.delete().await?;
        crd.delete().await?;
        crd.wait_until_gone().await
    })
}

/// Changes and deletes Widgets all over the range until told to stop. It returns the size that each was left with.
async fn churn(
    widgets: &Widgets<'_>,
    count: usize,
    spared: usize,
    stop: &AtomicBool,
) -> Result<BTreeMap<usize, Option<usize>>> {
    let mut sizes = BTreeMap::new();
    for step in (1..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        // Odd ones are left to the migration alone.
        let n = step * 7919 % (count / 2) * 2;
        let (version, field) = [("v1", "size"), ("v2", "capacity")][step % 2];
        let widget = widgets.widget(version, &name(n));
        if n == spared || sizes.get(&n) == Some(&None) {
            continue;
        }
        if n.is_multiple_of(10) {
            widget.delete().await?;
            sizes.insert(n, None);
        } else {
            widget.patch(&json!({"spec": {field: count + step}})).await?;
            sizes.insert(n, Some(count + step));
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(sizes)
}

/// Waits for `holds` for as long as the migration keeps moving, and returns the operator's largest resident size.
async fn follow(bed: &Bed, migration: &Object, holds: impl Fn(&Value) -> bool) -> Result<f64> {
    let (mut rewritten, mut peak) = (Value::Null, 0f64);
    loop {
        let live = migration.wait_for("progress", |it| holds(it) || it["status"]["rewritten"] != rewritten).await?;
        peak = peak.max(bed.operator_series("process_resident_memory_bytes").await?.context("no resident size")?);
        if holds(&live) {
            return Ok(peak / 1e6);
        }
        rewritten = live["status"]["rewritten"].clone();
    }
}

async fn many_objects(bed: &Bed, count: usize) -> Result<()> {
    let (mut widgets, half) = (Widgets::new(bed, "many"), count / 4 * 2);
    let mut manifests = numbered(&widgets, count);
    for manifest in &mut manifests {
        manifest["metadata"]["annotations"] =
            json!({"ballast": "x".repeat(if count < FULL_SCALE { 64 } else { 8192 })});
    }
    widgets.store_old(bed, manifests.into_iter()).await?;
    bed.allow_migration("many", &json!({"crds": [widgets.target]})).await?;
    let barrier = raise_barrier(bed, &widgets, half).await?;

    let (started, stop) = (Instant::now(), AtomicBool::new(false));
    let migrate = async {
        let migration =
            bed.migration("many", &widgets.retiring_v1(&json!({"objectsPerSecond": 1000, "concurrency": 8}))).await?;
        let early = follow(bed, &migration, |it| it["status"]["rewritten"].as_u64() > Some(0)).await?;
        let midway = follow(bed, &migration, |it| is_held_at(it, half)).await?;
        bed.kill_operator().await?;
        let left = migration.get().await?["status"].take();
        assert!(left["crds"][0]["continue"].is_string() && left["failed"] == 0, "{left}");
        assert_eq!(widgets.stored_versions().await?, json!(["v1", "v2"]));
        let requests_for_early_object =
            || -> Result<usize> { Ok(bed.api_calls()?.iter().filter(|call| call.name == name(1)).count()) };
        let before_restart = requests_for_early_object()?;

        // The token expires once etcd has forgotten its revision, and a change of the CRD has emptied the watch cache.
        bed.compact_etcd().await?;
        widgets.live_crd().patch(&json!({"spec": {"names": {"shortNames": ["manywidgets"]}}})).await?;
        let token = left["crds"][0]["continue"].as_str().unwrap();
        eventually("the token to expire", async || {
            let api = kube::core::Request::new(format!("/apis/{}/widgets", widgets.api_version("v2")));
            let request = api.list(&kube::api::ListParams::default().limit(1).continue_token(token))?;
            let answer = bed.client().request::<Value>(request).await.map(drop);
            ensure!(matches!(&answer, Err(kube::Error::Api(status)) if status.code == 410), "{answer:?}");
            Ok(())
        })
        .await?;
        barrier.delete().await?;
        bed.start_operator(&[]).await?;
        let late = follow(bed, &migration, |it| it["status"]["completionTime"].is_string()).await?;
        stop.store(true, Ordering::Relaxed);
        println!(
            "{count} objects in {:.0?}; operator at {early:.1} MB after a page, {midway:.1} MB half-way, {late:.1} MB at the end",
            started.elapsed()
        );
        // Keeping either half would take 40 MB. With fewer objects the allocator's noise hides what is kept.
        let is_flat = midway.max(late) < early + 24.0;
        assert!(is_flat || count < FULL_SCALE, "memory grew from {early} MB to {midway} MB and {late} MB");
        let mut lists = bed.api_calls()?;
        lists.retain(|call| call.verb == "list" && call.uri.starts_with("/apis/many."));
        assert!(lists.len() >= count / 200 && lists.iter().all(|call| call.uri.contains("limit=200")), "{lists:?}");

        let status = migration.get().await?["status"].take();
        assert_eq!((&status["phase"], &status["failed"]), (&json!("Succeeded"), &json!(0)), "{status}");
        assert!(before_restart > 0 && requests_for_early_object()? == before_restart, "it began again");
        Ok(())
    };
    let (sizes, ()) = tokio::try_join!(churn(&widgets, count, half, &stop), migrate)?;

    assert_eq!(widgets.stored_versions().await?, json!(["v2"]));
    let deleted = sizes.values().filter(|size| size.is_none()).count();
    println!("meanwhile {} were changed and {deleted} deleted", sizes.len() - deleted);
    assert!(0 < deleted && deleted < sizes.len());
    let verify = async |n: usize| {
        let stored = widgets.stored_as(bed, "v2", &name(n)).await;
        if let Some(size) = sizes.get(&n).copied().unwrap_or(Some(n)) {
            let stored = stored?;
            ensure!(stored["spec"] == json!({"capacity": size}), "{} holds {}", name(n), stored["spec"]);
            ensure!(managers(&stored).iter().all(|manager| !manager.starts_with("storage-migration")));
        } else {
            ensure!(stored.is_err_and(|error| error.to_string().contains("holds nothing")), "{} is back", name(n));
        }
        Ok(())
    };
    stream::iter(0..count).map(verify).buffer_unordered(8).try_collect().await
}

async fn composites_and_claims(bed: &Bed) -> Result<()> {
    let mut composites = XWidgets::new(bed, "offered", "v1");
    let group = composites.claims.group.clone();
    let refer_to = |xrd: &mut Value, stored: &str| {
        for version in xrd["spec"]["versions"].as_array_mut().unwrap() {
            version["referenceable"] = json!(version["name"] == stored);
        }
    };
    bed.apply(&xrd_api(&["v1"])).await?;
    refer_to(&mut composites.xrd, "v1");
    eventually("XRDs to be served", async || bed.apply(&composites.xrd).await).await?;
    composites.generate_crds().await?;
    let composite =
        json!({"apiVersion": format!("{group}/v1"), "kind": "XWidget", "metadata": {"name": "x"}, "spec": {"size": 1}});
    for manifest in [composite, composites.claims.manifest("v1", "claim", &json!({"size": 2}))] {
        eventually("the kind to be served", async || bed.apply(&manifest).await).await?;
    }
    refer_to(&mut composites.xrd, "v2");
    bed.apply(&composites.xrd).await?;
    let migration =
        bed.migration("offered", &json!({"targetXRD": {"name": composites.target}, "retireVersions": ["v1"]})).await?;
    wait_for_reason(&bed.apply(&composites.config).await?, "Applied", "Propagating").await?;
    composites.generate_crds().await?;
    let missing = wait_for_reason(&migration, "Ready", "MissingRights").await?;
    assert!(missing.contains(&format!("Add widgets.{group} and xwidgets.{group} to")), "{missing}");
    bed.allow_migration("offered", &json!({"crds": [composites.target, composites.claims.target]})).await?;
    assert_eq!(migration.wait_for_condition("Ready", "True").await?["status"]["rewritten"], 2);
    assert_eq!(bed.stored(&group, "xwidgets", "x").await?["spec"], json!({"capacity": 1}));
    assert_eq!(composites.claims.stored_as(bed, "v2", "claim").await?["spec"], json!({"capacity": 2}));
    for crd in [&composites.target, &composites.claims.target] {
        let live = bed.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", crd).get().await?;
        assert_eq!(live["status"]["storedVersions"], json!(["v2"]));
    }
    Ok(())
}

/// Both need a cluster of their own, and can share it.
#[test]
fn an_xrd_migrates_and_so_do_many_objects_that_change_while_the_operator_is_killed() -> Result<()> {
    let count = std::env::var("MIGRATION_OBJECTS").map_or(Ok(600), |count| count.parse())?;
    fresh("migration", async |bed| {
        bed.start_operator(&[]).await?;
        bed.ready_server(DEFAULT_SERVER, &json!({"default": true})).await?;
        composites_and_claims(bed).await?;
        many_objects(bed, count).await
    })
}
