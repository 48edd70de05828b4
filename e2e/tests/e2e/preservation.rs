//! Preservation against the real apiserver. Every test runs once with each version as storage.

use anyhow::{Result, ensure};
use conversion_testbed::documents;
use e2e::{Bed, DEFAULT_SERVER, Widgets, eventually, shared};
use serde_json::{Value, json};

const PREFIX: &str = "preserved.conversion.terasky.com/";

const TARGET: &str = r"
v1:
  policy: &text {type: string}
  after: *text
  config: *text
  seconds: &integer {type: integer}
  mode: *text
  ports: &keyed
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [id]
    items: {type: object, required: [id], properties: {id: *integer, weight: *integer}}
  steps: {type: array, items: {type: object, properties: {run: *text}}}
v2:
  policy: *text
  after: *text
  config: {type: object, x-kubernetes-preserve-unknown-fields: true}
  timeout: *text
  mode: *text
  ports:
    <<: *keyed
    items: {type: object, required: [id], properties: {id: *integer, weight: *integer, tag: *text}}
  steps: {type: array, items: {type: object, properties: {run: *text, tag: *text}}}
  hidden: *text
  other: *text
rules:
  - {strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.config, spokePath: spec.config}}
  - {strategy: Duration, duration: {hubPath: spec.timeout, spokePath: spec.seconds}}
  - strategy: EnumRemap
    enumRemap: {path: spec.mode, mapping: [{hub: Turbo, spoke: fast}, {hub: Fast, spoke: fast}, {hub: Slow, spoke: slow}]}
  - strategy: FieldRename
    when: {hub: self.spec.policy != 'Always', spoke: self.spec.policy != 'Always'}
    fieldRename: {hubPath: spec.after, spokePath: spec.after}
";

fn widgets<'b>(bed: &'b Bed, name: &str, storage: &str) -> Result<Widgets<'b>> {
    let mut widgets = Widgets::new(bed, &format!("keep-{name}-{storage}"));
    let target = documents(TARGET)?.remove(0);
    for version in ["v1", "v2"] {
        widgets.spec_fields(version).as_object_mut().unwrap().extend(target[version].as_object().unwrap().clone());
    }
    for version in widgets.crd["spec"]["versions"].as_array_mut().unwrap() {
        version["storage"] = (version["name"] == storage).into();
    }
    let status = "/spec/versions/1/schema/openAPIV3Schema/properties/status/properties";
    widgets.crd.pointer_mut(status).unwrap()["detail"] = json!({"type": "string"});
    widgets.rules().extend(target["rules"].as_array().unwrap().clone());
    widgets.config["spec"]["preservation"] = "Annotations".into();
    Ok(widgets)
}

fn with_each_storage(name: &str, test: impl AsyncFn(&Bed, &Widgets<'_>, &str) -> Result<()>) -> Result<()> {
    shared(async move |bed| {
        for storage in ["v1", "v2"] {
            let widgets = widgets(bed, name, storage)?;
            widgets.install().await?;
            test(bed, &widgets, storage).await.map_err(|error| error.context(format!("with {storage} stored")))?;
        }
        Ok(())
    })
}

async fn expect_spec(widgets: &Widgets<'_>, version: &str, name: &str, expected: Value) -> Result<()> {
    let spec = widgets.widget(version, name).get().await?["spec"].take();
    ensure!(spec == expected, "{name} at {version} is {spec}, not {expected}");
    Ok(())
}

/// Reads, changes and writes back, as a controller does.
async fn update(widgets: &Widgets<'_>, version: &str, name: &str, edit: impl FnOnce(&mut Value)) -> Result<Value> {
    let mut object = widgets.widget(version, name).get().await?;
    edit(&mut object["spec"]);
    widgets.widget(version, name).replace(&object).await
}

fn preserved(object: &Value) -> Vec<&str> {
    let keys = object["metadata"]["annotations"].as_object().into_iter().flatten();
    keys.filter_map(|(key, _)| key.strip_prefix(PREFIX)).collect()
}

#[test]
fn an_old_client_s_writes_lose_nothing_and_its_edits_win() -> Result<()> {
    with_each_storage("edits", async |_, widgets, _| {
        let ports = |ids: [u8; 2]| ids.map(|id| json!({"id": id, "tag": format!("port-{id}")}));
        let steps = |runs: [&str; 2]| runs.map(|run| json!({"run": run, "tag": format!("step-{run}")}));
        let mut spec = json!({
            "policy": "Always", "after": "5m", "timeout": "5m", "mode": "Turbo", "hidden": "h", "other": "o",
            "ports": ([ports([1, 2]), ports([3, 4])].concat()), "steps": ([steps(["a", "b"]), steps(["c", "d"])].concat()),
        });
        widgets.create("v2", "w", &spec).await?;
        expect_spec(widgets, "v2", "w", spec.clone()).await?;

        let written = update(widgets, "v1", "w", |view| view["note"] = "seen".into()).await?;
        ensure!(written["spec"].get("after").is_none() && written["spec"]["seconds"] == 300, "v1 shows {written}");
        spec["note"] = "seen".into();
        expect_spec(widgets, "v2", "w", spec.clone()).await?;

        update(widgets, "v1", "w", |view| {
            (view["mode"], view["seconds"]) = ("slow".into(), 60.into());
            for list in ["ports", "steps"] {
                view[list] = json!([view[list][3], view[list][1]]);
            }
        })
        .await?;
        (spec["mode"], spec["timeout"]) = ("Slow".into(), "1m0s".into());
        (spec["ports"], spec["steps"]) = (json!(ports([4, 2])), json!(steps(["d", "b"])));
        expect_spec(widgets, "v2", "w", spec.clone()).await?;

        widgets.widget("v2", "w").patch(&json!({"spec": {"hidden": null}})).await?;
        update(widgets, "v1", "w", |view| view["note"] = "again".into()).await?;
        spec.as_object_mut().unwrap().remove("hidden");
        spec["note"] = "again".into();
        expect_spec(widgets, "v2", "w", spec).await
    })
}

#[test]
fn hidden_status_outlives_old_writes_and_is_not_copied() -> Result<()> {
    with_each_storage("status", async |_, widgets, _| {
        let (old, new) = (widgets.widget("v1", "w"), widgets.widget("v2", "w"));
        widgets.create("v2", "w", &json!({"hidden": "h"})).await?;
        new.patch_status(&json!({"status": {"phase": "Up", "detail": "d"}})).await?;
        old.patch_status(&json!({"status": {"state": "Down"}})).await?;
        update(widgets, "v1", "w", |view| view["size"] = 1.into()).await?;
        let status = new.get().await?["status"].take();
        ensure!(status == json!({"phase": "Down", "detail": "d"}), "the status is {status}");

        let exported = old.get().await?;
        let copy_as = async |name: &str| {
            let mut copy = widgets.manifest("v1", name, &exported["spec"]);
            copy["metadata"]["annotations"] = exported["metadata"]["annotations"].clone();
            widgets.widget("v1", name).create(&copy).await?;
            let copy = widgets.widget("v2", name).get().await?;
            anyhow::Ok((copy["spec"]["hidden"].clone(), copy["status"]["detail"].clone()))
        };
        ensure!(copy_as("copy").await? == (Value::Null, Value::Null), "another object took the hidden fields");
        old.delete().await?;
        ensure!(copy_as("w").await? == ("h".into(), Value::Null), "a restored backup keeps its spec alone");
        Ok(())
    })
}

#[test]
fn one_bad_object_breaks_no_list_and_is_not_lost() -> Result<()> {
    with_each_storage("bad", async |bed, widgets, _| {
        for good in 0..10 {
            widgets.create("v1", &format!("good-{good}"), &json!({"config": "a: 1\n"})).await?;
        }
        widgets.create("v1", "bad", &json!({"config": "a: [unclosed", "size": 1})).await?;
        eventually("the list at v2", async || {
            let listed = widgets.widget("v2", "bad").siblings().await?;
            let parsed = listed.iter().filter(|widget| widget["spec"]["config"] == json!({"a": 1})).count();
            ensure!((listed.len(), parsed) == (11, 10), "it lists {listed:?}");
            Ok(())
        })
        .await?;
        update(widgets, "v2", "bad", |view| view["capacity"] = 2.into()).await?;
        expect_spec(widgets, "v1", "bad", json!({"config": "a: [unclosed", "size": 2})).await?;

        let mut metrics = String::new();
        for replica in bed.replicas(DEFAULT_SERVER, 2).await? {
            metrics += &replica.metrics().await?;
        }
        let counts =
            |line: &str| line.contains(&widgets.target) && line.contains("unconvertible") && !line.ends_with(" 0");
        ensure!(metrics.lines().any(counts), "no replica counted the value");
        Ok(())
    })
}

#[test]
fn null_keys_of_embedded_text_outlive_a_round_trip_and_an_apply() -> Result<()> {
    with_each_storage("nulls", async |_, widgets, _| {
        let spec = json!({"config": "# switched on by being named\nprotocols:\n  grpc:\n  http:\ndebug:\n"});
        let parsed = json!({"config": {"protocols": {"grpc": null, "http": null}, "debug": null}});
        for _ in 0..2 {
            widgets.widget("v1", "w").apply(&widgets.manifest("v1", "w", &spec)).await?;
            expect_spec(widgets, "v2", "w", parsed.clone()).await?;
            update(widgets, "v2", "w", |_| {}).await?;
            expect_spec(widgets, "v1", "w", spec.clone()).await?;
        }
        widgets.widget("v2", "w").apply_as("new", &widgets.manifest("v2", "w", &parsed)).await?;
        expect_spec(widgets, "v2", "w", parsed).await
    })
}

#[test]
fn a_manifest_that_moves_to_the_new_version_keeps_applying() -> Result<()> {
    with_each_storage("moves", async |bed, widgets, _| {
        let old = json!({"size": 1, "seconds": 60, "ports": [{"id": 1}]});
        widgets.widget("v1", "w").apply(&widgets.manifest("v1", "w", &old)).await?;
        for round in 0..20 {
            let spec = json!({"capacity": round, "timeout": "1m", "hidden": "h", "ports": [{"id": 1, "tag": "t"}]});
            let manifest = widgets.manifest("v2", "w", &spec);
            let (tried, _) = widgets.widget("v2", "w").dry_run(&manifest).await?;
            let applied = widgets.widget("v2", "w").apply(&manifest).await?;
            ensure!(tried["spec"] == spec && applied["spec"] == spec, "round {round} gave {applied}");
        }

        let mut connection = widgets.connect(&bed.replicas(DEFAULT_SERVER, 2).await?[0]).await?;
        let bare =
            |version: &str| json!({"apiVersion": widgets.api_version(version), "kind": "Widget", "metadata": {}});
        let mut without_metadata = bare("v1");
        without_metadata.as_object_mut().unwrap().remove("metadata");
        let request = json!({"uid": "u", "desiredAPIVersion": widgets.api_version("v2"), "objects": [bare("v1"), without_metadata]});
        let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
        let reply = connection.post(&widgets.wired_path().await?, review.to_string()).await?.json()?;
        ensure!(reply["response"]["convertedObjects"] == json!([bare("v2"), bare("v2")]), "it answered {reply}");
        Ok(())
    })
}

#[test]
fn managers_at_two_versions_each_remove_their_own_fields() -> Result<()> {
    with_each_storage("managers", async |_, widgets, _| {
        // The apiserver visits the managers' versions in random order, so one pass would prove little.
        for name in ["a", "b", "c", "d"] {
            let apply = async |version: &str, spec: Value| {
                widgets.widget(version, name).apply_as(version, &widgets.manifest(version, name, &spec)).await
            };
            apply("v1", json!({"size": 1, "note": "n", "seconds": 60, "ports": [{"id": 1, "weight": 5}]})).await?;
            apply("v2", json!({"hidden": "h", "other": "o", "mode": "Turbo", "ports": [{"id": 1, "tag": "t"}, {"id": 2, "tag": "u"}]})).await?;

            apply("v2", json!({"other": "o", "ports": [{"id": 2, "tag": "u"}]})).await?;
            let ports = json!([{"id": 1, "weight": 5}, {"id": 2, "tag": "u"}]);
            expect_spec(
                widgets,
                "v2",
                name,
                json!({"capacity": 1, "note": "n", "timeout": "1m0s", "other": "o", "ports": ports}),
            )
            .await?;

            apply("v1", json!({"size": 1})).await?;
            expect_spec(widgets, "v2", name, json!({"capacity": 1, "other": "o", "ports": [{"id": 2, "tag": "u"}]}))
                .await?;

            apply("v2", json!({"ports": [{"id": 2}]})).await?;
            expect_spec(widgets, "v2", name, json!({"capacity": 1, "ports": [{"id": 2}]})).await?;
            let view = widgets.widget("v1", name).get().await?;
            ensure!(preserved(&view).is_empty(), "something is still kept in {view}");
        }
        Ok(())
    })
}

#[test]
fn an_update_that_straddles_a_change_of_rules_takes_no_hidden_field_from_its_applier() -> Result<()> {
    shared(async |bed| {
        let mut widgets = widgets(bed, "straddle", "v2")?;
        widgets.install().await?;
        let (old, new) = (widgets.widget("v1", "w"), widgets.widget("v2", "w"));
        new.apply(&widgets.manifest("v2", "w", &json!({"hidden": "h", "other": "o"}))).await?;
        let mut view = old.get().await?;

        // Any change but that of a remark will do.
        widgets.rules()[0]["acknowledgeLossy"] = true.into();
        bed.apply(&widgets.config).await?;
        old.wait_for("the other rules", |live| live["metadata"]["annotations"] != view["metadata"]["annotations"])
            .await?;
        view["spec"]["note"] = "n".into();
        old.replace(&view).await?;

        let (applied, _) = new.dry_run(&widgets.manifest("v2", "w", &json!({"hidden": "changed"}))).await?;
        assert_eq!(applied["spec"], json!({"hidden": "changed", "note": "n"}));
        Ok(())
    })
}

#[test]
fn a_no_op_update_changes_nothing() -> Result<()> {
    shared(async |bed| {
        for storage in ["v1", "v2"] {
            let mut widgets = widgets(bed, "no-op", storage)?;
            // Dropping a default that only the written version has would make every update look like a change.
            let unstored = if storage == "v1" { "v2" } else { "v1" };
            widgets.spec_fields(unstored)["level"] = json!({"type": "integer", "default": 3});
            widgets.install().await?;
            let specs = [
                ("v1", json!({"config": "b: 1 # c\na: 2", "size": 1})),
                ("v2", json!({"timeout": "5m", "hidden": "h", "steps": [{"tag": "t"}]})),
            ];
            for (made_at, spec) in specs {
                widgets.create(made_at, made_at, &spec).await?;
                // The first write at a version is what adds its defaults.
                let settled = update(&widgets, unstored, made_at, |_| {}).await?;
                for version in ["v1", "v2", "v1", "v2"] {
                    let patched = widgets.widget(version, made_at).patch(&json!({})).await?;
                    for written in [patched, update(&widgets, version, made_at, |_| {}).await?] {
                        for field in ["resourceVersion", "generation"] {
                            assert_eq!(
                                written["metadata"][field], settled["metadata"][field],
                                "{field} at {version}, with {storage} stored"
                            );
                        }
                    }
                }
            }
        }
        Ok(())
    })
}

#[test]
fn too_much_hidden_data_breaks_no_list_and_is_never_lost() -> Result<()> {
    with_each_storage("large", async |_, widgets, storage| {
        // Client-side apply keeps a second copy of the manifest among the annotations.
        for (name, size, applied) in [("large", 300_000, 0), ("applied", 150_000, 150_000)] {
            let spec = json!({"hidden": "x".repeat(size), "capacity": 1});
            let mut manifest = widgets.manifest("v2", name, &spec);
            manifest["metadata"]["annotations"] =
                json!({"kubectl.kubernetes.io/last-applied-configuration": "y".repeat(applied)});
            let created = widgets.widget("v2", name).create(&manifest).await;
            if storage == "v1" {
                ensure!(created.is_err_and(|error| format!("{error:#}").contains("256 KiB")), "{name} was not refused");
                continue;
            }
            created?;
            eventually("the list at v1", async || {
                let listed = widgets.widget("v1", name).siblings().await?;
                let view = listed.iter().find(|widget| widget["metadata"]["name"] == name);
                ensure!(view.is_some_and(|view| preserved(view) == ["incomplete"] && view["spec"]["size"] == 1));
                Ok(())
            })
            .await?;
            let refused = update(widgets, "v1", name, |view| view["size"] = 2.into()).await;
            ensure!(refused.is_err_and(|error| format!("{error:#}").contains("incomplete")), "the view was written");
            expect_spec(widgets, "v2", name, spec).await?;
            widgets.widget("v2", name).delete().await?;
        }
        Ok(())
    })
}
