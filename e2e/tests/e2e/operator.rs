//! The operator as a process: at rest, killed, replaced, and with the control plane restarting around it.

use anyhow::{Result, ensure};
use e2e::{
    Bed, OPERATOR_NAMESPACE, Operator, Tripwire, Widgets, condition, eventually, fresh, sample, server_manifest,
    wait_for_reason,
};
use serde_json::{Value, json};

/// The newest operator's writes. Each operator lists the revisions before it writes anything.
fn writes_since_start(bed: &Bed) -> Result<Vec<String>> {
    let calls = bed.api_calls()?;
    let newest_first = calls.iter().rev().filter(|call| call.user == Operator::USER);
    let since_start = newest_first.take_while(|call| !(call.verb == "list" && call.resource == "conversionrevisions"));
    Ok(since_start.filter(|call| call.is_write()).map(ToString::to_string).collect())
}

#[test]
fn a_settled_operator_makes_no_writes() -> Result<()> {
    fresh("settled", async |bed| {
        bed.start_operator(&[]).await?;
        // Values that the apiserver respells, drops or adds to.
        let spec = json!({
            "default": true,
            "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}},
            "extraEnv": [{"name": "EMPTY", "value": ""}],
            "autoscaling": {"minReplicas": 1, "maxReplicas": 2},
            "podDisruptionBudget": {"minAvailable": 0},
            "service": {"type": "NodePort"},
        });
        let server = bed.ready_server("main", &spec).await?;
        let (applied, mut stale, mut invalid) =
            (Widgets::new(bed, "applied"), Widgets::new(bed, "stale"), Widgets::new(bed, "invalid"));
        applied.install().await?;
        for (widgets, reason) in [(&mut stale, "SchemaDrift"), (&mut invalid, "ValidationFailed")] {
            bed.apply(&widgets.crd).await?;
            if reason == "SchemaDrift" {
                widgets.install().await?;
            }
            widgets.rules().clear();
            bed.apply(&widgets.config).await?;
            bed.events(widgets.config["metadata"]["name"].as_str().unwrap(), reason, 1).await?;
        }
        let phases = |live: &Value| [0, 1, 2].map(|n| live["status"]["assignedConfigs"][n]["phase"].clone());
        server.wait_for("every phase", |live| phases(live) == ["Applied", "Invalid", "Stale"]).await?;

        // A new process looks at everything, with no memory of what it wrote. Each touch has it look again.
        bed.start_operator(&[]).await?;
        let passes = async |controller: &str| {
            let series = format!(r#"controller_runtime_reconcile_total{{controller="{controller}",result="success"}}"#);
            Ok::<_, anyhow::Error>(bed.operator_series(&series).await?.unwrap_or_default())
        };
        let mut touches = 0;
        eventually("many passes", async || {
            touches += 1;
            for widgets in [&applied, &stale, &invalid] {
                widgets.live_crd().patch(&json!({"metadata": {"labels": {"touch": touches.to_string()}}})).await?;
            }
            ensure!(passes("crdconversionconfig").await? >= 15.0 && passes("conversionwebhookserver").await? >= 5.0);
            Ok(())
        })
        .await?;
        assert_eq!(writes_since_start(bed)?, [""; 0]);
        Ok(())
    })
}

/// Runs operators that are each killed at their first write, until `goal` holds. Returns the writes.
async fn one_write_at_a_time(
    bed: &Bed,
    widgets: &Widgets<'_>,
    goal: impl AsyncFn() -> Result<bool>,
) -> Result<Vec<String>> {
    let mut writes = Vec::new();
    while !goal().await? {
        ensure!(writes.len() < 60, "it does not converge: {writes:#?}");
        let mut tripwire = Tripwire::start(bed, OPERATOR_NAMESPACE, "conversion-operator").await?;
        bed.start_operator(&[&format!("--kubeconfig={}", tripwire.kubeconfig.display())]).await?;
        let reached = eventually("a write or the goal", async || {
            goal().await?.then_some(()).ok_or_else(|| anyhow::anyhow!("after {writes:#?}"))
        });
        let write = tokio::select! {
            write = tripwire.tripped() => Some(write?),
            reached = reached => reached.map(|()| None)?,
        };
        writes.extend(write);
        bed.kill_operator().await?;

        // At every point, wiring has its revision, and a config with the finalizer that will remove it.
        if let Some(path) = widgets.wired_service().await?["path"].as_str() {
            bed.object(e2e::TERASKY, "ConversionRevision", path.rsplit('/').next().unwrap()).get().await?;
            assert_eq!(
                widgets.live_config().get().await?["metadata"]["finalizers"],
                json!(["conversion.terasky.com/safe-revert-crd"])
            );
        }
    }
    Ok(writes)
}

#[test]
fn an_operator_killed_after_each_write_still_wires_and_reverts() -> Result<()> {
    fresh("killed", async |bed| {
        let mut widgets = Widgets::new(bed, "killed");
        bed.apply(&widgets.crd).await?;
        bed.apply(&server_manifest("main", &json!({"default": true}))).await?;
        let config = bed.apply(&widgets.config).await?;
        assert_eq!(config.get().await?["status"], json!({"observedGeneration": -1}));
        let is_ready = async || Ok(condition(&config.get().await?, "Ready")["status"] == "True");
        let wiring = one_write_at_a_time(bed, &widgets, is_ready).await?;
        for resource in ["secrets", "deployments", "conversionrevisions", "customresourcedefinitions"] {
            assert!(wiring.iter().any(|write| write.contains(resource)), "no write to {resource} in {wiring:#?}");
        }
        widgets.wait_until_converting().await?;

        widgets.crd["spec"]["versions"][0]["served"] = json!(false);
        bed.apply(&widgets.crd).await?;
        config.delete().await?;
        let revisions = bed.object(e2e::TERASKY, "ConversionRevision", "any");
        let is_gone = async || Ok(config.find().await?.is_none() && revisions.siblings().await?.is_empty());
        let revert = one_write_at_a_time(bed, &widgets, is_gone).await?;
        assert!(revert.iter().any(|write| write.contains("customresourcedefinitions")), "{revert:#?}");
        let crd = widgets.live_crd().get().await?;
        assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
        assert!(!crd.to_string().contains("declarative-conversion-operator"), "{crd:#}");
        Ok(())
    })
}

#[test]
fn one_replica_leads_hands_over_when_stopped_and_is_succeeded_when_killed() -> Result<()> {
    fresh("leaders", async |bed| {
        let lease = bed.object(
            "coordination.k8s.io/v1",
            "Lease",
            &format!("{OPERATOR_NAMESPACE}/declarative-conversion-operator.terasky.com"),
        );
        let wait_until_leading = async |operator: &Operator| {
            eventually("it to lead", async || {
                ensure!(sample(&operator.metrics().await?, "dco_manager_leader") == Some(1.0));
                Ok(())
            })
            .await
        };
        let mut first = Operator::start(bed, &["--leader-elect"]).await?;
        wait_until_leading(&first).await?;
        first.process.terminate();
        assert!(first.process.exited().await?.success());
        assert_eq!(lease.get().await?["spec"]["holderIdentity"], Value::Null);

        let mut second = Operator::start(bed, &["--leader-elect"]).await?;
        wait_until_leading(&second).await?;
        let mut third = Operator::start(bed, &["--leader-elect"]).await?;
        bed.ready_server("main", &json!({"default": true})).await?;
        let standby = third.metrics().await?;
        assert_eq!(sample(&standby, "dco_manager_leader"), Some(0.0));
        assert!(!standby.contains("controller_runtime_reconcile_total{"), "{standby}");

        second.process.kill().await?;
        Widgets::new(bed, "succeeded").install().await?;

        // A leader that finds another's name on the Lease stops.
        lease.patch(&json!({"spec": {"holderIdentity": "another"}})).await?;
        assert_eq!(third.process.exited().await?.code(), Some(1));
        Ok(())
    })
}

#[test]
fn two_operators_without_an_election_agree_on_one_root() -> Result<()> {
    fresh("unelected", async |bed| {
        let _both = (Operator::start(bed, &[]).await?, Operator::start(bed, &[]).await?);
        bed.ready_server("main", &json!({"default": true})).await?;
        Widgets::new(bed, "agreed").install().await?;
        let calls = bed.api_calls()?;
        let saved: Vec<_> =
            calls.iter().filter(|call| call.resource == "secrets" && call.is_write() && call.status < 300).collect();
        assert_eq!(saved.len(), 3, "{saved:#?}");
        Ok(())
    })
}

#[test]
fn deletions_are_held_and_a_restart_of_everything_recovers_without_stalling_collection() -> Result<()> {
    fresh("restarted", async |bed| {
        bed.start_operator(&[]).await?;
        let server = bed.ready_server("main", &json!({"default": true})).await?;
        let mut widgets = Widgets::new(bed, "restarted");
        // Stored as v1 while v2 is preferred, so that the garbage collector cannot list it without the webhook.
        widgets.crd["spec"]["versions"][0]["storage"] = json!(true);
        widgets.crd["spec"]["versions"][1]["storage"] = json!(false);
        widgets.install().await?;
        let owner = widgets.create("v1", "old", &json!({"size": 3})).await?;
        let owners = json!([{"apiVersion": owner["apiVersion"], "kind": "Widget", "name": "old", "uid": owner["metadata"]["uid"]}]);
        let metadata = json!({"name": "dependent", "namespace": "default", "ownerReferences": owners});
        let dependent = bed.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await?;

        for object in [&widgets.live_config(), &server] {
            object.delete().await?;
            object.wait_for_condition("DeletionBlocked", "True").await?;
        }

        let deployment = bed.object("apps/v1", "Deployment", &format!("{OPERATOR_NAMESPACE}/main-webhook-server"));
        let pod = bed.replicas("main", 1).await?.remove(0).name;
        bed.kill_operator().await?;
        deployment.patch(&json!({"spec": {"replicas": 0}})).await?;
        bed.object("v1", "Pod", &format!("{OPERATOR_NAMESPACE}/{pod}")).wait_until_gone().await?;
        bed.restart_apiserver().await?;
        bed.restart_controller_manager().await?;
        let earlier_calls = bed.api_calls()?.len();
        bed.start_operator(&[]).await?;

        bed.replicas("main", 1).await?;
        widgets.widget("v2", "old").wait_for("its conversion", |live| live["spec"] == json!({"capacity": 3})).await?;
        assert!(bed.api_calls()?[earlier_calls..].iter().all(|call| call.resource != "widgets"));
        wait_for_reason(&widgets.live_config(), "Ready", "MultipleServedVersions").await?;
        widgets.widget("v2", "old").delete().await?;
        dependent.wait_until_gone().await
    })
}
