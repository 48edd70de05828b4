//! Kept data through changes: what `convctl test --live` foresees, a migration rewrites, and `convctl retire` waits for.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use e2e::{Bed, Shell, Widgets, eventually, rename, retiring, shared};
use serde_json::{Value, json};

use crate::convctl::{allow, items};
use crate::lifecycle::Retirement;

/// Waits until the config fits the CRD as it now is, and the apiserver serves that CRD with its latest wiring.
async fn settle(widgets: &Widgets<'_>) -> Result<()> {
    static MARKS: AtomicUsize = AtomicUsize::new(0);
    let wait_for_config = async || {
        eventually("the config to fit the CRD", async || {
            let config = widgets.live_config().wait_for_condition("Ready", "True").await?;
            let crd = widgets.live_crd().get().await?;
            ensure!(config["status"]["observedCRDGeneration"] == crd["metadata"]["generation"], "{config:#}");
            Ok(crd)
        })
        .await
    };
    // A deprecation warning is no part of a revision, and shows which state of the CRD answers.
    let mark = format!("mark-{}", MARKS.fetch_add(1, Ordering::Relaxed));
    let mut versions = wait_for_config().await?["spec"]["versions"].take();
    let stored = versions.as_array_mut().unwrap().iter_mut().find(|it| it["storage"] == true).unwrap();
    (stored["deprecated"], stored["deprecationWarning"]) = (json!(true), json!(mark));
    let version = stored["name"].as_str().unwrap().to_owned();
    widgets.live_crd().patch(&json!({"spec": {"versions": versions}})).await?;
    eventually("the apiserver to take up the CRD", async || {
        let probe = widgets.manifest(&version, "probe", &json!({}));
        let (_, warnings) = widgets.widget(&version, "probe").dry_run(&probe).await?;
        ensure!(warnings.iter().any(|warning| warning.contains(&mark)), "{warnings:?}");
        Ok(())
    })
    .await?;
    wait_for_config().await.map(drop)
}

async fn apply(bed: &Bed, widgets: &Widgets<'_>) -> Result<()> {
    bed.apply(&widgets.crd).await?;
    bed.apply(&widgets.config).await?;
    settle(widgets).await
}

/// `v1alpha1` is stored, the hub `v1` adds `zone`, and `v2` adds `tier`. One Widget has all three.
async fn growing<'b>(bed: &'b Bed, name: &str) -> Result<(Widgets<'b>, Value)> {
    let mut widgets = Widgets::new(bed, name);
    let version = |name: &str, fields: &[&str]| {
        let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": name, "served": true, "storage": name == "v1alpha1", "schema": {"openAPIV3Schema": schema}})
    };
    widgets.crd["spec"]["versions"] = json!([
        version("v1alpha1", &["note"]),
        version("v1", &["note", "zone"]),
        version("v2", &["note", "zone", "tier"]),
    ]);
    widgets.config["spec"] = json!({
        "targetCRD": {"name": widgets.target}, "hubVersion": "v1", "preservation": "Annotations",
        "spokes": [{"version": "v1alpha1"}, {"version": "v2"}],
    });
    apply(bed, &widgets).await?;
    let spec = json!({"note": "a", "zone": "eu", "tier": "gold"});
    widgets.create("v2", "w", &spec).await?;
    Ok((widgets, spec))
}

fn status_fields<'w>(widgets: &'w mut Widgets<'_>, version: usize) -> &'w mut Value {
    &mut widgets.crd["spec"]["versions"][version]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
}

/// Widgets are written while only `v1` has `maxPods`, `legacy`, and the `times` and `cause` of the items of a list in
/// its status, which have no keys. The stored `v2` then gains `maxPods` and `times`.
async fn gaining<'b>(bed: &'b Bed, name: &str, preservation: &str) -> Result<Widgets<'b>> {
    let mut widgets = Widgets::new(bed, name);
    let (number, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    let faults = |fields: Value| json!({"type": "array", "items": {"type": "object", "properties": fields}});
    widgets.config["spec"]["preservation"] = json!(preservation);
    widgets.spec_fields("v1")["maxPods"] = number.clone();
    widgets.spec_fields("v1")["legacy"] = text.clone();
    status_fields(&mut widgets, 0)["faults"] = faults(json!({"part": text, "times": number, "cause": text}));
    status_fields(&mut widgets, 1)["faults"] = faults(json!({"part": text}));
    apply(bed, &widgets).await?;
    let widget = widgets.widget("v1", "w");
    widget
        .apply_as("gitops", &widgets.manifest("v1", "w", &json!({"size": 1, "maxPods": 20, "legacy": "oak"})))
        .await?;
    widget.patch_status(&json!({"status": {"faults": [{"part": "lid", "times": 2}]}})).await?;
    widgets.create("v1", "rusty", &json!({"size": 3})).await?;
    let rusty = json!({"status": {"faults": [{"part": "lid", "times": 2, "cause": "rust"}]}});
    widgets.widget("v1", "rusty").patch_status(&rusty).await?;
    widgets.create("v2", "plain", &json!({"capacity": 2})).await?;

    widgets.spec_fields("v2")["maxPods"] = number.clone();
    status_fields(&mut widgets, 1)["faults"] = faults(json!({"part": text, "times": number}));
    apply(bed, &widgets).await?;
    assert_eq!(widgets.stored_as(bed, "v2", "w").await?["spec"], json!({"capacity": 1}));
    Ok(widgets)
}

async fn assert_gained(bed: &Bed, widgets: &Widgets<'_>) -> Result<Value> {
    let stored = widgets.stored_as(bed, "v2", "w").await?;
    assert_eq!(stored["spec"], json!({"capacity": 1, "maxPods": 20}));
    assert_eq!(stored["status"], json!({"faults": [{"part": "lid", "times": 2}]}));
    let kept = stored["metadata"]["annotations"].to_string();
    assert!(kept.contains("oak") && !kept.contains("maxPods"), "{kept}");
    let rusty = widgets.stored_as(bed, "v2", "rusty").await?;
    assert_eq!(rusty["status"], stored["status"]);
    assert!(rusty["metadata"]["annotations"].to_string().contains("rust"), "{rusty}");
    Ok(stored)
}

/// Migrates with `migrate`, and checks that the old version's clients notice nothing.
async fn assert_migration_brings_gained_fields_in(
    bed: &Bed,
    widgets: &Widgets<'_>,
    migrate: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let before = widgets.widget("v1", "any").siblings().await?;
    migrate().await?;
    let stored = assert_gained(bed, widgets).await?;
    for (after, before) in widgets.widget("v1", "any").siblings().await?.iter().zip(&before) {
        for part in ["/metadata/name", "/spec", "/status", "/metadata/managedFields"] {
            assert_eq!(after.pointer(part), before.pointer(part), "{part}");
        }
    }

    let shell = Shell::new(bed, &format!("{}-again", widgets.group))?;
    let again = shell.json(&format!("migrate-storage --crd {} --settle 0", widgets.target), 0).await?;
    assert_eq!((&again["succeeded"], &again["keptDataRewritten"]), (&json!(3), &json!(0)));
    assert_eq!(widgets.stored_as(bed, "v2", "w").await?, stored);

    widgets.widget("v2", "w").patch(&json!({"spec": {"maxPods": null}})).await?;
    assert_eq!(widgets.widget("v1", "w").get().await?["spec"], json!({"size": 1, "legacy": "oak"}));
    Ok(())
}

#[test]
fn the_operators_migration_moves_kept_values_into_fields_that_storage_has_gained() -> Result<()> {
    shared(async |bed| {
        let widgets = gaining(bed, "kept-operator", "Annotations").await?;
        bed.allow_migration("kept-operator", &json!({"crds": [widgets.target]})).await?;
        assert_migration_brings_gained_fields_in(bed, &widgets, async || {
            let migration = bed.migration("kept-operator", &json!({"targetCRD": {"name": widgets.target}})).await?;
            let ended = migration.wait_for("its end", |it| it["status"]["completionTime"].is_string()).await?;
            assert_eq!(ended["status"]["phase"], "Succeeded", "{ended:#}");
            Ok(())
        })
        .await?;
        let mut reads = bed.api_calls()?;
        reads.retain(|call| call.verb == "get" && call.uri.starts_with("/apis/kept-operator."));
        assert!(
            reads.iter().any(|call| call.name == "w") && reads.iter().all(|call| call.name != "plain"),
            "{reads:?}"
        );
        Ok(())
    })
}

#[test]
fn a_guarded_kind_is_migrated_too_after_a_run_that_could_not_write_status() -> Result<()> {
    shared(async |bed| {
        let (widgets, shell) = (gaining(bed, "kept-guarded", "Guarded").await?, Shell::new(bed, "kept-guarded")?);
        let migrate = format!("migrate-storage --crd {} --settle 0", widgets.target);
        let untouched = widgets.stored_as(bed, "v2", "w").await?;
        assert_eq!(shell.json(&format!("{migrate} --dry-run"), 0).await?["keptDataRewritten"], 2);
        assert_eq!(widgets.stored_as(bed, "v2", "w").await?, untouched);

        let rights = json!([
            {"apiGroups": [widgets.group], "resources": ["widgets"], "verbs": ["get", "list", "patch"]},
            {"apiGroups": ["apiextensions.k8s.io", "terasky.com"], "resources": ["*"], "verbs": ["get"]},
        ]);
        allow(bed, "kept-guarded", "objects", &rights).await?;
        let limited = shell.with_kubeconfig(&bed.kubeconfig_for("default", "kept-guarded").await?);
        assert_migration_brings_gained_fields_in(bed, &widgets, async || {
            eventually("the role to count", async || limited.json(&format!("{migrate} -n empty"), 0).await).await?;
            limited
                .run(&format!("convctl {migrate}"))
                .await?
                .exits(2)?
                .says("resources: [widgets/status], verbs: [patch]")?;
            shell.run(&format!("convctl {migrate}")).await?.exits(0)?.says("KEPT DATA: that of").map(drop)
        })
        .await
    })
}

#[test]
fn a_guarded_kind_that_serves_only_its_storage_version_is_migrated_as_far_as_is_safe() -> Result<()> {
    shared(async |bed| {
        let (mut widgets, shell) = (gaining(bed, "kept-alone", "Guarded").await?, Shell::new(bed, "kept-alone")?);
        let before = widgets.widget("v1", "rusty").get().await?;
        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        apply(bed, &widgets).await?;
        let migrate = format!("migrate-storage --crd {} --settle 0", widgets.target);
        for rewritten in [1, 0] {
            let report = shell.json(&migrate, 1).await?;
            let failed: Vec<_> = items(&report["objects"]).filter(|object| object["error"].is_string()).collect();
            assert!(matches!(failed[..], [only] if only["name"] == "rusty"), "{report:#}");
            assert!(failed[0]["error"].to_string().contains("serve a version"), "{report:#}");
            assert_eq!(report["keptDataRewritten"], rewritten);
        }
        let stored = widgets.stored_as(bed, "v2", "w").await?;
        assert_eq!((&stored["spec"]["maxPods"], &stored["status"]["faults"][0]["times"]), (&json!(20), &json!(2)));

        widgets.widget("v2", "w").patch(&json!({"spec": {"maxPods": null}})).await?;
        widgets.crd["spec"]["versions"][0]["served"] = json!(true);
        apply(bed, &widgets).await?;
        assert_eq!(widgets.widget("v1", "w").get().await?["spec"], json!({"size": 1, "legacy": "oak"}));
        shell.json(&migrate, 0).await?;
        assert_eq!(widgets.widget("v1", "rusty").get().await?["status"], before["status"]);
        Ok(())
    })
}

#[test]
fn retire_holds_a_version_until_a_migration_has_brought_in_what_storage_has_gained() -> Result<()> {
    retiring(async |bed| {
        let mut widgets = gaining(bed, "kept-retire", "Annotations").await?;
        let user = Retirement { shell: Shell::new(bed, "kept-retire")?, target: format!("--crd {}", widgets.target) };
        // Without a manager at v1, nothing else asks for a migration.
        for name in ["w", "rusty"] {
            widgets.widget("v2", name).patch(&json!({"metadata": {"managedFields": [{}]}})).await?;
        }
        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        apply(bed, &widgets).await?;

        let report = user.follow(&["keptData"], "rewrite the kept data").await?;
        assert!(
            report["checks"]
                .to_string()
                .contains("2 objects needs v1, such as status.faults[0].times of default/rusty at v2"),
            "{report:#}"
        );
        let report = user.follow(&[], "remove v1").await?;
        assert!(report["warnings"][0].as_str().unwrap().contains("2 objects keep values that only v1"), "{report:#}");
        user.follow(&[], "delete the config").await?;
        assert_gained(bed, &widgets).await.map(drop)
    })
}

#[test]
fn retiring_the_middle_version_by_the_advised_steps_loses_nothing() -> Result<()> {
    retiring(async |bed| {
        let (widgets, spec) = growing(bed, "kept-middle").await?;
        let user = Retirement { shell: Shell::new(bed, "kept-middle")?, target: format!("--crd {}", widgets.target) };
        let mut steps = Vec::new();
        while let Some(next) = user.advice("v1").await?.get("next") {
            let (description, command) = (next["description"].as_str().unwrap(), next["command"].as_str().unwrap());
            user.run(command).await?;
            steps.push(description.to_owned());
            settle(&widgets).await?;
            assert_eq!(widgets.widget("v2", "w").get().await?["spec"], spec, "after {steps:#?}");
            assert!(steps.len() < 12, "{steps:#?}");
        }
        assert!(steps.last().is_some_and(|last| last.starts_with("remove v1 from the CRD")), "{steps:#?}");
        let written = widgets.widget("v2", "w").patch(&json!({"spec": {"note": "b"}})).await?;
        assert_eq!(written["spec"], json!({"note": "b", "zone": "eu", "tier": "gold"}));
        Ok(())
    })
}

/// Runs `convctl test --live` on the manifests, and returns each issue as `OBJECT TYPE FIELD at VERSION`, and the report.
async fn test_live(shell: &Shell, widgets: &Widgets<'_>, flags: &str, code: i32) -> Result<(Vec<String>, String)> {
    shell.write("crd.json", &widgets.crd)?;
    shell.write("config.json", &widgets.config)?;
    let report = shell.json(&format!("test -c config.json --crd crd.json --live {flags}"), code).await?;
    let issues = items(&report["samples"]).flat_map(|it| items(&it["paths"])).flat_map(|path| items(&path["issues"]));
    let brief = |issue: &Value| {
        let [sample, kind, field, to] = ["sample", "type", "field", "to"].map(|key| issue[key].as_str().unwrap());
        format!("{} {kind} {field} at {to}", sample.trim_start_matches("cluster:default/"))
    };
    Ok((issues.map(brief).collect(), report.to_string()))
}

#[test]
fn a_live_test_fails_a_change_that_would_alter_what_a_stored_object_shows() -> Result<()> {
    shared(async |bed| {
        let (mut widgets, shell) = (Widgets::new(bed, "kept-live"), Shell::new(bed, "kept-live")?);
        widgets.config["spec"]["preservation"] = json!("Annotations");
        widgets.spec_fields("v2")["weight"] = json!({"type": "integer"});
        widgets.spec_fields("v2")["blob"] = json!({"type": "string"});
        apply(bed, &widgets).await?;
        widgets.create("v2", "w", &json!({"capacity": 3, "weight": 7})).await?;
        let (crd, config) = (widgets.crd.clone(), widgets.config.clone());

        widgets.spec_fields("v1")["weight"] = json!({"type": "integer"});
        assert_eq!(test_live(&shell, &widgets, "", 0).await?.0, [""; 0], "a field that appears alters nothing");

        widgets.crd = crd.clone();
        widgets.rules()[0] = rename("spec.weight", "spec.size");
        let (issues, report) = test_live(&shell, &widgets, "", 1).await?;
        assert_eq!(issues, ["w stored-change spec.size at v1"]);
        assert!(report.contains("at v1 it is 3 today, and would be 7"), "{report}");
        assert_eq!(test_live(&shell, &widgets, "--accept-change v2:spec.size", 1).await?.0, issues);
        let (accepted, _) = test_live(&shell, &widgets, "--accept-change v1:spec.size", 0).await?;
        assert_eq!(accepted, ["w accepted-change spec.size at v1"]);

        // A role that may only list still gets the round trips, and is told what it misses.
        let list = json!([{"apiGroups": [widgets.group], "resources": ["widgets"], "verbs": ["list"]}]);
        allow(bed, "kept-live", "list", &list).await?;
        let limited = shell.with_kubeconfig(&bed.kubeconfig_for("default", "kept-live").await?);
        let (_, report) = eventually("the role to count", async || test_live(&limited, &widgets, "", 0).await).await?;
        assert!(report.contains("stored objects were not compared") && report.contains("allows `get`"), "{report}");

        widgets.config = config;
        widgets.spec_fields("v2").as_object_mut().unwrap().remove("weight");
        let (issues, _) = test_live(&shell, &widgets, "--skip-identity", 1).await?;
        assert_eq!(issues, ["w stored-change spec.weight at v2"]);

        widgets.crd = crd;
        widgets.store_as("v1");
        assert_eq!(test_live(&shell, &widgets, "", 0).await?.0, [""; 0]);
        widgets.create("v2", "big", &json!({"blob": "x".repeat(270_000)})).await?;
        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        assert_eq!(test_live(&shell, &widgets, "", 1).await?.0, ["big error (conversion) at v1"]);
        let (issues, report) = test_live(&shell, &widgets, "--version-pair v2:v2", 1).await?;
        assert_eq!(issues, ["big error (stored object) at v1"], "storage counts, whichever pairs are asked for");
        assert!(report.contains("once it is stored as v1") && report.contains("256 KiB"), "{report}");
        widgets.widget("v2", "big").delete().await
    })
}

#[test]
fn a_live_test_opens_kept_data_as_it_is_stored() -> Result<()> {
    shared(async |bed| {
        let ((mut widgets, spec), shell) = (growing(bed, "kept-hub").await?, Shell::new(bed, "kept-hub")?);
        let preserving = widgets.config.clone();
        for (key, value) in [("preservation", "None"), ("unmappedFieldPolicy", "Warn"), ("unmappedFieldReason", "test")]
        {
            widgets.config["spec"][key] = json!(value);
        }
        widgets.store_as("v2");
        widgets.config["spec"]["hubVersion"] = json!("v2");
        widgets.config["spec"]["spokes"] = json!([{"version": "v1alpha1"}, {"version": "v1"}]);
        let (mut issues, _) = test_live(&shell, &widgets, "", 1).await?;
        issues.retain(|issue| issue.contains("stored-change"));
        let lost = ["spec.zone at v1", "spec.tier at v2", "spec.zone at v2"];
        assert_eq!(issues, lost.map(|place| format!("w stored-change {place}")));

        // Only the hub moves, and what the test promises then holds.
        widgets.store_as("v1alpha1");
        let spokes = std::mem::replace(&mut widgets.config, preserving)["spec"]["spokes"].take();
        (widgets.config["spec"]["hubVersion"], widgets.config["spec"]["spokes"]) = (json!("v2"), spokes);
        assert_eq!(test_live(&shell, &widgets, "", 0).await?.0, [""; 0]);
        apply(bed, &widgets).await?;
        assert_eq!(widgets.widget("v2", "w").get().await?["spec"], spec);
        Ok(())
    })
}
