//! Conversions as a user sees them: through the apiserver, served by pods that the operator made.

use anyhow::{Context, Result, ensure};
use e2e::{Bed, DEFAULT_SERVER, OPERATOR_NAMESPACE, Replica, Widgets, eventually, rename, shared};
use futures::{StreamExt, TryStreamExt};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams},
};
use serde_json::{Value, json};

/// Each version with its names for the spec's and the status's renamed field.
const VERSIONS: [(&str, &str, &str); 2] = [("v1", "size", "state"), ("v2", "capacity", "phase")];

#[test]
fn every_verb_works_at_both_versions() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "verbs");
        widgets.install().await?;
        for ((version, size, state), (other, other_size, other_state)) in
            [(VERSIONS[0], VERSIONS[1]), (VERSIONS[1], VERSIONS[0])]
        {
            let name = format!("made-at-{version}");
            let (here, there) = (widgets.widget(version, &name), widgets.widget(other, &name));

            let created = widgets.create(version, &name, &json!({size: 1, "note": "kept"})).await?;
            assert_eq!(created["spec"], json!({size: 1, "note": "kept"}));
            assert_eq!(there.get().await?["spec"], json!({other_size: 1, "note": "kept"}));
            let stored = bed.stored(&widgets.group, "widgets", &format!("default/{name}")).await?;
            assert_eq!(stored["apiVersion"], widgets.api_version("v2"));
            assert_eq!(stored["spec"], json!({"capacity": 1, "note": "kept"}));

            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(&widgets.group, other, "Widget"));
            let api = Api::<DynamicObject>::namespaced_with(bed.client(), "default", &kind);
            let since = created["metadata"]["resourceVersion"].as_str().unwrap();
            here.patch(&json!({"spec": {size: 2}})).await?;
            let watched = eventually("a watch event", async || {
                match api.watch(&WatchParams::default().disable_bookmarks(), since).await?.boxed().try_next().await? {
                    Some(WatchEvent::Modified(widget)) => Ok(widget),
                    event => anyhow::bail!("the watch gave {event:?}"),
                }
            });
            assert_eq!(watched.await?.data["spec"], json!({other_size: 2, "note": "kept"}));

            here.patch_status(&json!({"status": {state: "Running"}})).await?;
            let listed = there.siblings().await?.into_iter().find(|widget| widget["metadata"]["name"] == name).unwrap();
            assert_eq!((&listed["spec"][other_size], &listed["status"]), (&json!(2), &json!({other_state: "Running"})));
        }
        Ok(())
    })
}

#[test]
fn two_managers_apply_at_different_versions() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "apply");
        widgets.install().await?;
        let apply = async |manager, version, spec: Value| {
            widgets.widget(version, "w").apply_as(manager, &widgets.manifest(version, "w", &spec)).await
        };
        apply("old", "v1", json!({"size": 1})).await?;
        assert_eq!(apply("new", "v2", json!({"note": "a"})).await?["spec"], json!({"capacity": 1, "note": "a"}));
        assert_eq!(apply("old", "v1", json!({"size": 2})).await?["spec"], json!({"size": 2, "note": "a"}));
        assert_eq!(apply("old", "v1", json!({})).await?["spec"], json!({"note": "a"}), "a dropped field is deleted");
        apply("new", "v2", json!({"capacity": 3})).await?;
        assert_eq!(widgets.widget("v1", "w").get().await?["spec"], json!({"size": 3}));
        Ok(())
    })
}

#[test]
fn awkward_values_come_back_exactly() -> Result<()> {
    shared(async |bed| {
        let fields = [
            ("big", json!({"type": "integer"}), json!(9_007_199_254_740_993_i64)),
            ("object", json!({"type": "object", "properties": {"a": {"type": "string"}}}), json!({})),
            ("list", json!({"type": "array", "items": {"type": "string"}}), json!([])),
            ("nothing", json!({"type": "string", "nullable": true}), Value::Null),
            ("text", json!({"type": "string"}), json!("naïve 日本語 🦀 \u{2028} <&> \"\\\n")),
            ("fraction", json!({"type": "number"}), json!(0.1 + 0.2)),
        ];
        // Each value is there twice: once moved by a rule, and once left alone.
        let mut widgets = Widgets::new(bed, "exact");
        let (mut old, mut new) = (json!({}), json!({}));
        for (name, schema, value) in fields {
            for (version, spec) in [("v1", &mut old), ("v2", &mut new)] {
                for field in [name.to_owned(), format!("{name}-{version}")] {
                    widgets.spec_fields(version)[&field] = schema.clone();
                    spec[&field] = value.clone();
                }
            }
            widgets.rules().push(rename(&format!("spec.{name}-v2"), &format!("spec.{name}-v1")));
        }
        widgets.install().await?;

        assert_eq!(widgets.create("v1", "from-old", &old).await?["spec"], old);
        assert_eq!(widgets.widget("v2", "from-old").get().await?["spec"], new);
        widgets.create("v2", "from-new", &new).await?;
        assert_eq!(widgets.widget("v1", "from-new").get().await?["spec"], old);
        Ok(())
    })
}

#[test]
fn the_apiserver_may_send_v1beta1_reviews() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "beta");
        widgets.config["spec"]["conversionReviewVersions"] = json!(["v1beta1"]);
        widgets.install().await?;
        let wiring = widgets.live_crd().get().await?["spec"]["conversion"]["webhook"].take();
        assert_eq!(wiring["conversionReviewVersions"], json!(["v1beta1"]));
        widgets.create("v1", "w", &json!({"size": 4})).await?;
        assert_eq!(widgets.widget("v2", "w").get().await?["spec"], json!({"capacity": 4}));
        Ok(())
    })
}

#[test]
fn a_default_and_a_tenant_server_each_serve_only_their_own_configs() -> Result<()> {
    shared(async |bed| {
        bed.create_namespace("tenant").await?;
        bed.ready_server("tenant", &json!({"namespace": "tenant"})).await?;
        let (common, private) =
            (Widgets::new(bed, "tenancy-common"), Widgets::new(bed, "tenancy-private").on("tenant"));
        tokio::try_join!(common.install(), private.install())?;
        assert_eq!(common.wired_service().await?["namespace"], OPERATOR_NAMESPACE);
        assert_eq!(private.wired_service().await?["namespace"], "tenant");

        let (tenant, defaults) = (bed.replicas("tenant", 1).await?.remove(0), bed.replicas(DEFAULT_SERVER, 2).await?);
        assert_eq!(tenant.namespace, "tenant");
        let mut to_tenant = private.connect(&tenant).await?;
        assert_eq!(private.review(&mut to_tenant, &private.wired_path().await?).await?["result"]["status"], "Success");
        assert_eq!(common.review(&mut to_tenant, &common.wired_path().await?).await?["result"]["status"], "Failure");
        assert_eq!(targets_of(&tenant).await?, [private.target.as_str()]);
        for replica in defaults {
            let mut connection = common.connect(&replica).await?;
            assert_eq!(
                common.review(&mut connection, &common.wired_path().await?).await?["result"]["status"],
                "Success"
            );
            assert_eq!(
                private.review(&mut connection, &private.wired_path().await?).await?["result"]["status"],
                "Failure"
            );
            assert!(!targets_of(&replica).await?.contains(&private.target));
        }
        Ok(())
    })
}

#[test]
fn a_replica_does_not_read_the_targets_of_other_servers() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "not-mine");
        widgets.install().await?;
        bed.ready_server("aloof", &json!({})).await?;
        let mut calls = bed.api_calls()?;
        calls.retain(|call| call.user.ends_with(":aloof-webhook-server"));
        assert!(!calls.is_empty() && calls.iter().all(|call| call.name != widgets.target), "{calls:?}");
        Ok(())
    })
}

#[test]
fn a_replica_started_after_its_config_went_invalid_serves_the_last_good_rules() -> Result<()> {
    shared(async |bed| {
        bed.ready_server("last-good", &json!({})).await?;
        let mut widgets = Widgets::new(bed, "last-good").on("last-good");
        widgets.install().await?;
        widgets.create("v1", "w", &json!({"size": 5})).await?;
        widgets.rules()[0] = rename("spec.capacity", "spec.typo");
        bed.apply(&widgets.config).await?.wait_for_condition("Stale", "True").await?;

        let replica = replace_replica(bed, &widgets, "last-good").await?;
        let entry = replica.registry().await?.remove(0);
        assert_eq!(entry["ready"], true, "the wired revision is loaded before the pod turns ready");
        assert!(entry["lastError"].as_str().unwrap().contains("spec.typo"), "{entry}");
        assert_eq!(widgets.widget("v1", "w").get().await?["spec"], json!({"size": 5}));
        widgets.create("v1", "later", &json!({"size": 6})).await?;
        assert_eq!(widgets.widget("v2", "later").get().await?["spec"], json!({"capacity": 6}));
        Ok(())
    })
}

#[test]
fn once_a_replica_has_seen_a_field_that_has_no_rule_it_refuses_writes_that_would_lose_it() -> Result<()> {
    shared(async |bed| {
        bed.ready_server("ahead", &json!({})).await?;
        let mut widgets = Widgets::new(bed, "ahead").on("ahead");
        widgets.install().await?;
        widgets.spec_fields("v1")["colour"] = json!({"type": "string"});
        bed.apply(&widgets.crd).await?;
        widgets.live_config().wait_for_condition("Stale", "True").await?;

        // A write can still be accepted, without its colour, until the replica's watch brings the new schema.
        let coloured = widgets.manifest("v1", "coloured", &json!({"size": 1, "colour": "red"}));
        let refusal = eventually("the write to be refused", async || {
            let error = widgets.widget("v1", "coloured").apply(&coloured).await.err().context("it was accepted")?;
            ensure!(format!("{error:#}").contains("conversion webhook"), "{error:#}");
            Ok(format!("{error:#}"))
        });
        assert!(refusal.await?.contains("spec.colour"));
        assert_eq!(widgets.create("v1", "plain", &json!({"size": 2})).await?["spec"], json!({"size": 2}));
        Ok(())
    })
}

#[test]
fn a_cache_selector_limits_the_configs_but_never_drops_a_wired_target() -> Result<()> {
    shared(async |bed| {
        bed.ready_server("picky", &json!({"cacheSelector": {"matchLabels": {"team": "clay"}}})).await?;
        let (mut matching, other) =
            (Widgets::new(bed, "picky-in").on("picky"), Widgets::new(bed, "picky-out").on("picky"));
        matching.config["metadata"]["labels"] = json!({"team": "clay"});
        bed.apply(&other.crd).await?;
        bed.apply(&other.config).await?.wait_for_condition("WebhookServerReady", "False").await?;
        matching.install().await?;
        assert_eq!(targets_of(&bed.replicas("picky", 1).await?[0]).await?, [matching.target.as_str()]);
        assert_eq!(other.wired_service().await?, Value::Null);

        matching.live_config().patch(&json!({"metadata": {"labels": {"team": null}}})).await?;
        let entry = replace_replica(bed, &matching, "picky").await?.registry().await?.remove(0);
        assert_eq!((&entry["ready"], entry.get("config")), (&json!(true), None), "{entry}");
        assert_eq!(matching.create("v1", "w", &json!({"size": 1})).await?["spec"], json!({"size": 1}));
        Ok(())
    })
}

#[test]
fn no_request_fails_while_the_pods_roll_and_the_rules_change() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("rolling", &json!({"replicas": 2, "extraArgs": []})).await?;
        let mut widgets = Widgets::new(bed, "rolling").on("rolling");
        widgets.install().await?;
        let (before, first_path) = (bed.replicas("rolling", 2).await?, widgets.wired_path().await?);
        let traffic = widgets.traffic().await?;

        server.patch(&json!({"spec": {"podAnnotations": {"restarted": "once"}}})).await?;
        widgets.rules().push(rename("spec.note", "spec.note"));
        bed.apply(&widgets.config).await?.wait_for_condition("Ready", "True").await?;
        for replica in before {
            pod_of(bed, &replica).wait_until_gone().await?;
        }
        assert_ne!(widgets.wired_path().await?, first_path);
        traffic.check().await.map(drop)
    })
}

async fn targets_of(replica: &Replica) -> Result<Vec<String>> {
    Ok(replica.registry().await?.iter().map(|entry| entry["xrd"].as_str().unwrap().to_owned()).collect())
}

fn pod_of(bed: &Bed, replica: &Replica) -> e2e::Object {
    bed.object("v1", "Pod", &format!("{}/{}", replica.namespace, replica.name))
}

/// Deletes a server's only pod, and returns its successor once the first has ended and the apiserver reaches it.
async fn replace_replica(bed: &Bed, widgets: &Widgets<'_>, server: &str) -> Result<Replica> {
    let pod = pod_of(bed, &bed.replicas(server, 1).await?[0]);
    pod.delete().await?;
    pod.wait_until_gone().await?;
    let successor = bed.replicas(server, 1).await?.remove(0);
    widgets.wait_until_converting().await?;
    Ok(successor)
}
