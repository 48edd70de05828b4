//! The whole life of a version. Whatever retires one here is a command that `convctl retire` printed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use e2e::{Bed, Object, Shell, Traffic, Widgets, eventually, rename, retiring};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::convctl::items;

/// A user who retires `v1` by pasting what `convctl retire` advises.
pub struct Retirement {
    pub shell: Shell,
    /// `--crd NAME` or `--xrd NAME`.
    pub target: String,
}

impl Retirement {
    /// The report, once the operator has caught up with the last step.
    pub async fn advice(&self, version: &str) -> Result<Value> {
        eventually("the config to be applied", async || self.try_advice(version).await).await
    }

    async fn try_advice(&self, version: &str) -> Result<Value> {
        let ran = self.shell.run(&format!("convctl retire {} --version {version} -o json", self.target)).await?;
        let report = ran.json()?;
        ran.exits(i32::from(report["removable"] != true))?;
        // Another test's kind cannot be listed for a moment after each change.
        ensure!(!holds(&report).contains(&"conversion") && !report.to_string().contains("be searched"), "{report:#}");
        Ok(report)
    }

    /// Checks what holds `v1` and what the next step is about, and takes that step.
    pub async fn follow(&self, held_by: &[&str], about: &str) -> Result<Value> {
        let report = self.advice("v1").await?;
        assert_eq!(holds(&report), held_by, "{report:#}");
        let next = |key: &str| report["next"][key].as_str().with_context(|| format!("no next step in {report:#}"));
        assert!(next("description")?.contains(about), "{report:#}");
        self.run(next("command")?).await?;
        Ok(report)
    }

    /// Takes every step that is left, and waits wherever the advice is only to look. Returns the steps' descriptions.
    pub async fn follow_to_the_end(&self) -> Result<Vec<String>> {
        let mut taken = Vec::new();
        loop {
            let step = eventually("a step to take", async || {
                let report = self.try_advice("v1").await?;
                ensure!(!report["next"]["command"].to_string().contains(" describe "), "{report:#}");
                Ok(report["next"].clone())
            })
            .await?;
            let Some((description, command)) = step["description"].as_str().zip(step["command"].as_str()) else {
                return Ok(taken);
            };
            ensure!(!taken.iter().any(|it| it == description), "the step `{description}` comes again after {taken:#?}");
            self.run(command).await?;
            taken.push(description.to_owned());
        }
    }

    pub async fn run(&self, command: &str) -> Result<()> {
        // There is one apiserver, and each test waits until it stores the new version.
        let settle = if command.contains("migrate-storage") { " --settle 0" } else { "" };
        println!("$ {command}\n{}", self.shell.run(&format!("{command}{settle}")).await?.exits(0)?.stdout);
        Ok(())
    }
}

pub fn holds(report: &Value) -> Vec<&str> {
    items(&report["checks"]).filter(|check| check["holds"] == true).filter_map(|check| check["name"].as_str()).collect()
}

/// What the specs of objects must be at the newest version, by name.
type Specs = BTreeMap<String, Value>;

/// A field manager that keeps applying one field to the object `shared`, and to some objects of its own.
struct Writer {
    traffic: Traffic,
    written: Arc<Mutex<Specs>>,
}

impl Writer {
    /// The field is `field` at `version`, and `newest_field` at the newest one.
    async fn start(
        bed: &Bed,
        widgets: &Widgets<'_>,
        version: &str,
        [field, newest_field]: [&'static str; 2],
    ) -> Result<Self> {
        let (client, api_version) = (bed.strict_client(), widgets.api_version(version));
        eventually(&format!("{version} to be served"), async || widgets.widget(version, "any").siblings().await)
            .await?;
        let (manager, written) = (format!("client-of-{version}"), Arc::new(Mutex::new(Specs::new())));
        let record = Arc::clone(&written);
        let traffic = Traffic::start(move |step| {
            let (client, api_version, manager, record) =
                (client.clone(), api_version.clone(), manager.clone(), Arc::clone(&record));
            async move {
                let mut written = record.lock().await;
                for name in ["shared".to_owned(), format!("{manager}-{}", step % 7)] {
                    let metadata = json!({"name": name, "namespace": "default"});
                    let manifest = json!({"apiVersion": api_version, "kind": "Widget", "metadata": metadata, "spec": {field: step}});
                    let object = Object::of(client.clone(), &manifest)?;
                    object.apply_as(&manager, &manifest).await?;
                    written.insert(name.clone(), json!({newest_field: step}));
                    let listed = object.siblings().await?.into_iter().find(|it| it["metadata"]["name"] == name);
                    ensure!(
                        listed.as_ref().is_some_and(|it| it["spec"][field] == step),
                        "{step} is listed as {listed:?}"
                    );
                }
                Ok(())
            }
        });
        traffic.check().await?;
        Ok(Self { traffic, written })
    }

    /// Stops between two requests, and adds what it last wrote to `expected`. Fails if any request has.
    async fn stop(self, expected: &mut Specs) -> Result<()> {
        self.traffic.check().await?;
        let written = self.written.lock().await;
        let failures = self.traffic.report().failures;
        drop(self.traffic);
        ensure!(failures.is_empty(), "{failures:#?}");
        for (name, spec) in written.iter() {
            let fields = expected.entry(name.clone()).or_insert(json!({})).as_object_mut().unwrap();
            fields.extend(spec.as_object().unwrap().clone());
        }
        Ok(())
    }
}

async fn stored(bed: &Bed, widgets: &Widgets<'_>, name: &str) -> Result<Value> {
    bed.stored(&widgets.group, "widgets", &format!("default/{name}")).await
}

/// Waits until the apiserver stores this version, and no write that it began before is under way.
async fn wait_until_storing(bed: &Bed, widgets: &Widgets<'_>, version: &str, writers: [&Writer; 2]) -> Result<()> {
    eventually(&format!("{version} in etcd"), async || {
        ensure!(stored(bed, widgets, "shared").await?["apiVersion"] == widgets.api_version(version));
        Ok(())
    })
    .await?;
    for writer in writers {
        writer.traffic.check().await?;
    }
    Ok(())
}

/// The apiserver and etcd hold exactly these objects, at `version`, and none names `v1` any more.
async fn assert_holds(bed: &Bed, widgets: &Widgets<'_>, version: &str, expected: &Specs) -> Result<()> {
    let listed = widgets.widget(version, "any").siblings().await?;
    let spec = |object: &Value| (object["metadata"]["name"].as_str().unwrap().to_owned(), object["spec"].clone());
    assert_eq!(listed.iter().map(spec).collect::<Specs>(), *expected);
    for (name, spec) in expected {
        let stored = stored(bed, widgets, name).await?;
        assert_eq!((&stored["apiVersion"], &stored["spec"]), (&json!(widgets.api_version(version)), spec), "{name}");
        let managed_at: Vec<_> =
            items(&stored["metadata"]["managedFields"]).map(|entry| &entry["apiVersion"]).collect();
        assert!(!managed_at.is_empty() && !managed_at.contains(&&json!(widgets.api_version("v1"))), "{stored:#}");
    }
    assert_eq!(widgets.live_crd().get().await?["status"]["storedVersions"], json!([version]));
    Ok(())
}

#[test]
fn a_version_is_added_stored_and_the_old_one_removed_under_traffic() -> Result<()> {
    retiring(async |bed| {
        let mut widgets = Widgets::new(bed, "whole-life");
        widgets.spec_fields("v2")["weight"] = json!({"type": "integer"});
        let [mut v1, mut v2] = [0, 1].map(|index| widgets.crd["spec"]["versions"][index].take());
        (v1["storage"], v2["storage"], v2["served"]) = (json!(true), json!(false), json!(false));
        let rules = [rename("spec.size", "spec.capacity"), rename("status.state", "status.phase")];
        widgets.config["spec"] = json!({
            "targetCRD": {"name": widgets.target}, "hubVersion": "v1", "spokes": [{"version": "v2", "rules": rules}],
            "preservation": "Annotations", "driftPolicy": "FailClosed",
        });

        widgets.crd["spec"]["versions"] = json!([v1]);
        bed.apply(&widgets.crd).await?;
        let old = Writer::start(bed, &widgets, "v1", ["size", "capacity"]).await?;
        let applied = widgets.manifest("v1", "applied", &json!({"size": 3, "note": "kept"}));
        widgets.widget("v1", "applied").apply_as("gitops", &applied).await?;
        widgets.create("v1", "created", &json!({"size": 4})).await?;
        widgets.widget("v1", "created").patch_status(&json!({"status": {"state": "Up"}})).await?;
        let mut expected = Specs::from([
            ("applied".to_owned(), json!({"capacity": 3, "note": "kept"})),
            ("created".to_owned(), json!({"capacity": 4})),
        ]);

        widgets.crd["spec"]["versions"] = json!([v1, v2]);
        bed.apply(&widgets.crd).await?;
        bed.apply(&widgets.config).await?.wait_for_condition("Ready", "True").await?;
        old.traffic.check().await?;
        widgets.crd["spec"]["versions"][1]["served"] = json!(true);
        bed.apply(&widgets.crd).await?;
        let new = Writer::start(bed, &widgets, "v2", ["weight", "weight"]).await?;
        widgets.create("v2", "hidden", &json!({"capacity": 5, "weight": 6})).await?;
        expected.insert("hidden".to_owned(), json!({"capacity": 5, "weight": 6}));
        assert_eq!(stored(bed, &widgets, "hidden").await?["spec"], json!({"size": 5}));

        let user = Retirement { shell: Shell::new(bed, "whole-life")?, target: format!("--crd {}", widgets.target) };
        let report = user
            .follow(&["storage", "storedVersions", "deprecated", "served", "fieldManagers"], "v2 the storage")
            .await?;
        let gitops = items(&report["fieldManagers"]).find(|manager| manager["name"] == "gitops").unwrap();
        assert_eq!((&gitops["objects"], &gitops["example"]), (&json!(1), &json!("default/applied")));
        wait_until_storing(bed, &widgets, "v2", [&old, &new]).await?;
        assert_eq!(stored(bed, &widgets, "applied").await?["apiVersion"], widgets.api_version("v1"));

        user.follow(&["storedVersions", "deprecated", "served", "fieldManagers"], "rewrite every object").await?;
        user.follow(&["deprecated", "served", "fieldManagers"], "mark v1 as deprecated").await?;
        assert_eq!(stored(bed, &widgets, "applied").await?["spec"], expected["applied"]);
        old.stop(&mut expected).await?;
        user.follow(&["served", "fieldManagers"], "stop serving").await?;
        new.traffic.check().await?;
        user.follow(&["fieldManagers"], "clear the managedFields").await?;
        user.follow(&[], "remove v1").await?;
        new.traffic.check().await?;
        user.follow(&[], "delete the config").await?;
        widgets.live_config().wait_until_gone().await?;
        new.stop(&mut expected).await?;

        assert_eq!(user.advice("v1").await?.get("next"), None);
        let crd = widgets.live_crd().get().await?;
        assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
        assert_eq!(items(&crd["spec"]["versions"]).map(|version| &version["name"]).collect::<Vec<_>>(), ["v2"]);
        assert_holds(bed, &widgets, "v2", &expected).await?;
        let hidden = stored(bed, &widgets, "hidden").await?;
        assert_eq!(hidden["metadata"].get("annotations"), None);
        assert_eq!(stored(bed, &widgets, "created").await?["status"], json!({"phase": "Up"}));
        // The manager that last applied at v1 still owns the field that both versions have, so it can remove it.
        let applied = widgets.manifest("v2", "applied", &json!({"capacity": 9}));
        assert_eq!(widgets.widget("v2", "applied").apply_as("gitops", &applied).await?["spec"], json!({"capacity": 9}));
        Ok(())
    })
}

#[test]
fn the_hub_of_three_versions_is_removed_and_the_config_never_stops_fitting() -> Result<()> {
    retiring(async |bed| {
        let mut widgets = Widgets::new(bed, "old-hub");
        widgets.spec_fields("v1")["legacy"] = json!({"type": "string"});
        for version in ["v1", "v2"] {
            widgets.spec_fields(version)["weight"] = json!({"type": "integer"});
        }
        let [mut v1, mut v2] = [0, 1].map(|index| widgets.crd["spec"]["versions"][index].take());
        (v1["storage"], v2["storage"]) = (json!(true), json!(false));
        let v3: Value = serde_json::from_str(&v2.to_string().replace("v2", "v3").replace("weight", "mass"))?;
        widgets.crd["spec"]["versions"] = json!([v1, v2, v3]);
        let dropped = json!({"strategy": "Delete", "delete": {"path": "spec.legacy", "existsOn": "Hub"}, "acknowledgeLossy": true});
        let spokes = json!([
            {"version": "v2", "rules": [rename("spec.size", "spec.capacity"), rename("status.state", "status.phase"), dropped]},
            {"version": "v3", "against": "v2", "rules": [rename("spec.weight", "spec.mass")]},
        ]);
        widgets.config["spec"] = json!({"targetCRD": {"name": widgets.target}, "hubVersion": "v1", "spokes": spokes, "driftPolicy": "FailClosed"});
        bed.apply(&widgets.crd).await?;
        bed.apply(&widgets.config).await?.wait_for_condition("Ready", "True").await?;
        let old = widgets.manifest("v1", "old", &json!({"size": 3, "legacy": "oak"}));
        eventually("the apiserver to convert", async || {
            bed.apply(&old).await?;
            ensure!(widgets.widget("v3", "old").get().await?["spec"]["capacity"] == 3);
            Ok(())
        })
        .await?;
        let mut expected = Specs::from([("old".to_owned(), json!({"capacity": 3}))]);
        let at_v2 = Writer::start(bed, &widgets, "v2", ["weight", "mass"]).await?;
        let at_v3 = Writer::start(bed, &widgets, "v3", ["capacity", "capacity"]).await?;

        // The advice must lead to the same cluster when that is not the default one.
        let shell = Shell::new(bed, "old-hub")?;
        let kubeconfig = std::fs::read_to_string(bed.kubeconfig())?.replace("\"testbed\"", "\"it's a test\"");
        shell.write("my clusters", &serde_json::from_str(&kubeconfig)?)?;
        let target = format!("--crd {} --kubeconfig 'my clusters' --context \"it's a test\"", widgets.target);
        let user = Retirement { shell: shell.with_kubeconfig(&shell.write("empty", &json!({}))?), target };
        let middle = user.advice("v2").await?;
        assert!(middle["checks"].to_string().contains("the rules of v3 are written against it"), "{middle:#}");

        let everything = ["storage", "storedVersions", "deprecated", "served", "fieldManagers", "hub"];
        user.follow(&everything, "turn preservation on").await?;
        user.follow(&everything, "make v3 the storage version").await?;
        wait_until_storing(bed, &widgets, "v3", [&at_v2, &at_v3]).await?;
        user.follow(&everything[1..], "rewrite every object").await?;
        assert_eq!(widgets.widget("v1", "old").get().await?["spec"]["legacy"], "oak");
        user.follow(&everything[2..], "deprecated").await?;
        let report = user.follow(&everything[3..], "stop serving").await?;
        assert!(report["warnings"][0].as_str().unwrap().contains("1 object keep values that only v1"), "{report:#}");
        user.follow(&everything[4..], "clear the managedFields").await?;
        user.follow(&["hub"], "make v3 the hub").await?;
        user.follow(&["spokes"], "remove the spoke v1").await?;
        user.follow(&[], "remove v1").await?;

        assert_eq!(user.advice("v1").await?.get("next"), None);
        widgets.live_config().wait_for_condition("Ready", "True").await?;
        at_v2.stop(&mut expected).await?;
        at_v3.stop(&mut expected).await?;
        assert_holds(bed, &widgets, "v3", &expected).await
    })
}

#[test]
fn a_field_that_only_the_old_spoke_has_is_preserved_before_storage_moves_to_the_hub() -> Result<()> {
    retiring(async |bed| {
        let mut widgets = Widgets::new(bed, "lossy-spoke");
        widgets.spec_fields("v1")["legacy"] = json!({"type": "string"});
        let dropped = json!({"path": "spec.legacy", "existsOn": "Spoke"});
        widgets.rules().push(json!({"strategy": "Delete", "delete": dropped, "acknowledgeLossy": true}));
        widgets.crd["spec"]["versions"][0]["storage"] = json!(true);
        widgets.crd["spec"]["versions"][1]["storage"] = json!(false);
        bed.apply(&widgets.crd).await?;
        bed.apply(&widgets.config).await?.wait_for_condition("Ready", "True").await?;
        let user = Retirement { shell: Shell::new(bed, "lossy-spoke")?, target: format!("--crd {}", widgets.target) };
        let everything = ["storage", "storedVersions", "deprecated", "served"];
        user.follow(&everything, "only v1 has, so turn preservation on").await?;
        user.follow(&everything, "make v2 the storage version").await.map(drop)
    })
}
