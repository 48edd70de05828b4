//! What the operator makes of a ConversionWebhookServer.

use anyhow::{Result, ensure};
use e2e::{
    Bed, HoldingProxy, OPERATOR_NAMESPACE, Object, Widgets, alone, condition, fresh, server_manifest, shared,
    wait_for_reason,
};
use kube::api::DeleteParams;
use serde_json::{Value, json};

/// The object of this kind that a server has in the operator's namespace.
fn owned(bed: &Bed, server: &str, api_version: &str, kind: &str) -> Object {
    bed.object(api_version, kind, &format!("{OPERATOR_NAMESPACE}/{server}-webhook-server"))
}

fn has(list: &Value, item: &Value) -> bool {
    list.as_array().unwrap().contains(item)
}

#[test]
fn every_knob_reaches_the_pod() -> Result<()> {
    shared(async |bed| {
        bed.create_namespace("knobs").await?;
        let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "knobs"}, "value": 7});
        bed.apply(&class).await?;
        let digest = format!("sha256:{}", "a".repeat(64));
        let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"team": "clay"}}});
        let spec = json!({
            "namespace": "knobs",
            "replicas": 1,
            "image": {"repository": "mirror.test/hook", "tag": "ignored", "digest": digest, "pullPolicy": "Never"},
            "imagePullSecrets": [{"name": "pull"}],
            "resources": {"requests": {"cpu": 1, "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
            "nodeSelector": {"disk": "fast"},
            "tolerations": [{"key": "busy", "operator": "Exists", "effect": "NoSchedule"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
            "priorityClassName": "knobs",
            "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
            "extraArgs": ["--zap-log-level", "debug"],
            "extraEnv": [{"name": "GLAZE", "value": "blue"}],
            "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            "podLabels": {"team": "clay", "app.kubernetes.io/instance": "other"},
            "podAnnotations": {"note": "héllo"},
            "cacheSelector": {"matchLabels": {"team": "clay"}},
            "service": {"type": "NodePort", "port": 444, "annotations": {"note": "public"}},
            "podDisruptionBudget": {"maxUnavailable": "50%"},
        });
        let server = bed.ready_server("knobs", &spec).await?;

        let name = bed.replicas("knobs", 1).await?.remove(0).name;
        let pod = bed.object("v1", "Pod", &format!("knobs/{name}")).get().await?;
        for field in ["imagePullSecrets", "nodeSelector", "affinity", "priorityClassName", "topologySpreadConstraints"]
        {
            assert_eq!(pod["spec"][field], spec[field], "{field}");
        }
        let container = &pod["spec"]["containers"][0];
        assert!(has(&pod["spec"]["tolerations"], &spec["tolerations"][0]));
        assert!(has(&pod["spec"]["volumes"], &spec["extraVolumes"][0]));
        assert!(has(&container["volumeMounts"], &spec["extraVolumeMounts"][0]));
        assert_eq!(pod["metadata"]["annotations"], spec["podAnnotations"]);
        assert_eq!(pod["metadata"]["labels"]["team"], "clay");
        assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/instance"], "knobs");
        assert_eq!(container["image"], format!("mirror.test/hook@{digest}"));
        assert_eq!(container["imagePullPolicy"], "Never");
        assert_eq!(container["env"], spec["extraEnv"]);
        assert_eq!(
            container["resources"],
            json!({"requests": {"cpu": "1", "memory": "64Mi"}, "limits": {"memory": "1Gi"}})
        );
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let args = json!([
            "--webhook-server-name=knobs",
            "--tls-cert-dir=/tls",
            "--conversion-bind-address=:9443",
            "--metrics-bind-address=:8443",
            "--enable-xrd-support=true",
            "--enable-crd-support=true",
            r#"--cache-label-selector={"matchLabels":{"team":"clay"}}"#,
            "--zap-log-level",
            "debug",
        ]);
        assert_eq!(container["args"], args);

        let service = bed.object("v1", "Service", "knobs/knobs-webhook-server").get().await?;
        assert_eq!(
            (&service["spec"]["type"], &service["metadata"]["annotations"]["note"]),
            (&json!("NodePort"), &json!("public"))
        );
        assert!(matches!(service["spec"]["ports"].as_array().unwrap().as_slice(), [only] if only["port"] == 444));
        let metrics = bed.object("v1", "Service", "knobs/knobs-server-metrics");
        assert_eq!(metrics.get().await?["spec"]["type"], "ClusterIP");
        let budget = bed.object("policy/v1", "PodDisruptionBudget", "knobs/knobs-webhook-server");
        assert_eq!(budget.get().await?["spec"]["maxUnavailable"], "50%");
        assert_eq!(server.get().await?["status"]["endpoint"], "https://knobs-webhook-server.knobs.svc:444");

        // What leaves the spec leaves the cluster.
        bed.ready_server("knobs", &json!({"namespace": "knobs"})).await?;
        let deployment = bed.object("apps/v1", "Deployment", "knobs/knobs-webhook-server").get().await?;
        assert_eq!(deployment["spec"]["template"]["spec"]["nodeSelector"], Value::Null);
        budget.wait_until_gone().await?;
        metrics.wait_until_gone().await?;
        server.delete().await
    })
}

#[test]
fn an_account_of_the_users_is_used_and_given_no_rights() -> Result<()> {
    shared(async |bed| {
        let server = bed.apply(&server_manifest("own-account", &json!({"serviceAccountName": "absent"}))).await?;
        let names_account = |server: &Value| condition(server, "Available")["message"].to_string().contains("absent");
        server.wait_for("the missing account to be named", names_account).await?;
        assert_eq!(owned(bed, "own-account", "v1", "ServiceAccount").find().await?, None);
        let bindings = bed.object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "any").siblings().await?;
        assert!(bindings.iter().all(|binding| binding["subjects"][0]["name"] != "absent"));
        server.delete().await
    })
}

#[test]
fn the_count_passes_to_an_autoscaler_and_back_without_a_dip() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("scaled", &json!({"replicas": 2})).await?;
        let deployment = owned(bed, "scaled", "apps/v1", "Deployment");
        let autoscaler = owned(bed, "scaled", "autoscaling/v2", "HorizontalPodAutoscaler");
        let pod_names = async || {
            Ok::<_, anyhow::Error>(bed.replicas("scaled", 2).await?.into_iter().map(|pod| pod.name).collect::<Vec<_>>())
        };
        let pods = pod_names().await?;

        bed.ready_server("scaled", &json!({"replicas": 5, "autoscaling": {"minReplicas": 1, "maxReplicas": 4}}))
            .await?;
        let spec = &autoscaler.get().await?["spec"];
        assert_eq!((&spec["minReplicas"], &spec["maxReplicas"]), (&json!(1), &json!(4)));
        assert_eq!(spec["metrics"][0]["resource"]["target"]["averageUtilization"], 75);
        assert_eq!(deployment.get().await?["spec"]["replicas"], 2);
        assert_eq!(pod_names().await?, pods);

        // The autoscaler's count outlasts a change that has the Deployment applied again.
        deployment.patch(&json!({"spec": {"replicas": 3}})).await?;
        server.patch(&json!({"spec": {"podAnnotations": {"a": "b"}}})).await?;
        let applied = deployment
            .wait_for("the annotation", |live| live["spec"]["template"]["metadata"]["annotations"]["a"] == "b")
            .await?;
        assert_eq!(applied["spec"]["replicas"], 3);

        bed.ready_server("scaled", &json!({"replicas": 1})).await?;
        assert_eq!(autoscaler.find().await?, None);
        assert_eq!(deployment.get().await?["spec"]["replicas"], 1);
        server.delete().await
    })
}

#[test]
fn an_edited_or_deleted_object_is_put_back() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("mended", &json!({})).await?;
        let (deployment, service) =
            (owned(bed, "mended", "apps/v1", "Deployment"), owned(bed, "mended", "v1", "Service"));
        deployment.patch(&json!({"spec": {"replicas": 0}})).await?;
        deployment.wait_for("the count to be put back", |live| live["spec"]["replicas"] == 1).await?;
        let uid = service.get().await?["metadata"]["uid"].clone();
        service.delete().await?;
        service.wait_for("a new Service", |live| live["metadata"]["uid"] != uid).await?;
        server.delete().await
    })
}

#[test]
fn deletion_is_held_until_overridden_and_then_everything_is_collected() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("held", &json!({"podDisruptionBudget": {"minAvailable": 1}})).await?;
        let widgets = Widgets::new(bed, "held").on("held");
        widgets.install().await?;
        let listed = json!([{"name": "held", "xrdName": widgets.target, "phase": "Applied"}]);
        server.wait_for("the config to be listed", |live| live["status"]["assignedConfigs"] == listed).await?;
        let traffic = widgets.traffic().await?;

        server.delete().await?;
        assert!(
            wait_for_reason(&server, "DeletionBlocked", "ConfigsStillAssigned")
                .await?
                .contains("CRDConversionConfig/held")
        );
        server.patch(&json!({"spec": {"replicas": 2}})).await?;
        bed.replicas("held", 2).await?;

        // The config leaves, but for a server that does not exist, so its target still points here.
        widgets.live_config().patch(&json!({"spec": {"webhookServerRef": {"name": "nowhere"}}})).await?;
        let names_target =
            |live: &Value| condition(live, "DeletionBlocked")["message"].to_string().contains(&widgets.target);
        server.wait_for("the target to hold it", names_target).await?;
        traffic.check().await?;
        drop(traffic);
        widgets.live_crd().delete().await?;
        widgets.live_crd().wait_until_gone().await?;
        widgets.live_config().patch(&json!({"spec": {"webhookServerRef": {"name": "held"}}})).await?;
        wait_for_reason(&server, "DeletionBlocked", "ConfigsStillAssigned").await?;

        server
            .patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/allow-force-delete": "true"}}}))
            .await?;
        server.wait_until_gone().await?;
        let kinds = [
            ("apps/v1", "Deployment"),
            ("v1", "Service"),
            ("v1", "ServiceAccount"),
            ("policy/v1", "PodDisruptionBudget"),
        ];
        for (api_version, kind) in kinds {
            owned(bed, "held", api_version, kind).wait_until_gone().await?;
        }
        for suffix in ["tls", "serving", "ca"] {
            bed.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/held-webhook-server-{suffix}"))
                .wait_until_gone()
                .await?;
        }
        let binding = format!("{OPERATOR_NAMESPACE}:held-webhook-server");
        bed.object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &binding).wait_until_gone().await?;
        bed.replicas("held", 0).await.map(drop)
    })
}

#[test]
fn a_held_server_comes_back_after_foreground_deletion() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("foreground", &json!({})).await?;
        let widgets = Widgets::new(bed, "foreground").on("foreground");
        widgets.install().await?;
        let deployment = owned(bed, "foreground", "apps/v1", "Deployment");
        let uid = deployment.get().await?["metadata"]["uid"].clone();
        server.delete_with(&DeleteParams::foreground()).await?;
        deployment.wait_for("a new Deployment", |live| live["metadata"]["uid"] != uid).await?;
        widgets.wait_until_converting().await
    })
}

#[test]
fn orphaned_objects_are_looked_after_and_then_adopted_by_a_server_of_the_same_name() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("orphaned", &json!({})).await?;
        let widgets = Widgets::new(bed, "orphaned").on("orphaned");
        widgets.install().await?;
        let traffic = widgets.traffic().await?;
        let deployment = owned(bed, "orphaned", "apps/v1", "Deployment");
        let secret =
            |suffix| bed.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/orphaned-webhook-server-{suffix}"));
        let (uid, root) = (deployment.get().await?["metadata"]["uid"].take(), secret("ca").get().await?["data"].take());

        server.delete_with(&DeleteParams::orphan()).await?;
        server.wait_for("the orphaning", |live| !has(&live["metadata"]["finalizers"], &json!("orphan"))).await?;
        server.patch(&json!({"spec": {"replicas": 2}})).await?;
        let scaled = deployment.wait_for("the new count", |live| live["spec"]["replicas"] == 2).await?;
        assert_eq!(scaled["metadata"]["ownerReferences"], Value::Null);
        server
            .patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/allow-force-delete": "true"}}}))
            .await?;
        server.wait_until_gone().await?;

        let owner = bed.ready_server("orphaned", &json!({"replicas": 2})).await?.get().await?["metadata"]["uid"].take();
        for object in [deployment.clone(), owned(bed, "orphaned", "v1", "Service"), secret("ca"), secret("serving")] {
            object.wait_for("its adoption", |live| live["metadata"]["ownerReferences"][0]["uid"] == owner).await?;
        }
        assert_eq!(deployment.get().await?["metadata"]["uid"], uid);
        assert_eq!(secret("ca").get().await?["data"], root);
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_pass_that_an_orphaning_deletion_overtakes_takes_nothing_back() -> Result<()> {
    alone(async |bed| {
        let proxy = HoldingProxy::start(bed, OPERATOR_NAMESPACE, "conversion-operator").await?;
        bed.start_operator(&[&format!("--kubeconfig={}", proxy.kubeconfig.display())]).await?;
        for (name, method) in [("overtaken-read", "GET"), ("overtaken-write", "PATCH")] {
            let server = bed.ready_server(name, &json!({})).await?;
            let holder = bed.apply(&Widgets::new(bed, name).on(name).config).await?;
            server.wait_for("its config", |live| live["status"]["assignedConfigs"][0]["name"] == name).await?;
            let deployment = owned(bed, name, "apps/v1", "Deployment");

            proxy.block(method, &deployment.path());
            server.patch(&json!({"spec": {"replicas": 2}})).await?;
            proxy.reached().await?;
            server.delete_with(&DeleteParams::orphan()).await?;
            server.wait_for("the orphaning", |live| !has(&live["metadata"]["finalizers"], &json!("orphan"))).await?;
            proxy.lift();

            let scaled = deployment.wait_for("the new count", |live| live["spec"]["replicas"] == 2).await?;
            let root = bed.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/{name}-webhook-server-ca"));
            for object in [scaled, root.get().await?] {
                assert_eq!(object["metadata"]["ownerReferences"], Value::Null, "{}", object["metadata"]["name"]);
            }
            holder.delete().await?;
            server.wait_until_gone().await?;
            deployment.delete().await?;
        }
        bed.kill_operator().await
    })
}

#[test]
fn another_owners_object_is_a_clash_and_is_left_alone() -> Result<()> {
    shared(async |bed| {
        let metadata = json!({"name": "clash-webhook-server", "namespace": OPERATOR_NAMESPACE});
        let account = bed.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"minAvailable": 9}});
        let budget = bed.apply(&budget).await?;
        let before = account.get().await?;

        let server = bed.apply(&server_manifest("clash", &json!({}))).await?;
        let message = wait_for_reason(&server, "Ready", "NameClash").await?;
        assert!(
            message.contains("ServiceAccount conversion-system/clash-webhook-server") && !message.contains("Budget"),
            "{message}"
        );
        assert_eq!(account.get().await?, before);
        assert_eq!(owned(bed, "clash", "apps/v1", "Deployment").find().await?, None);

        account.delete().await?;
        server.wait_for_condition("Ready", "True").await?;
        assert_eq!(budget.get().await?["spec"]["minAvailable"], 9);
        server.delete().await
    })
}

#[test]
fn a_bad_spec_is_a_condition_and_leaves_the_pods_alone() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("mistaken", &json!({})).await?;
        let deployment = owned(bed, "mistaken", "apps/v1", "Deployment");
        let before = deployment.get().await?["spec"].clone();
        for (spec, reason, text) in [
            (json!({"extraArgs": ["-tls-cert-dir=/x"]}), "InvalidSpec", "spec.extraArgs[0]"),
            (json!({"image": {"tag": "not a tag"}}), "InvalidSpec", "spec.image"),
            (json!({"podLabels": {"not a key": ""}}), "ApplyFailed", "not a key"),
        ] {
            bed.apply(&server_manifest("mistaken", &spec)).await?;
            let message = wait_for_reason(&server, "Ready", reason).await?;
            assert!(message.contains(text), "{message}");
            assert_eq!(deployment.get().await?["spec"], before);
        }
        server.delete().await?;

        for (name, spec, reason, text) in [
            ("dotted.name", json!({}), "InvalidSpec", "metadata.name"),
            ("homeless", json!({"namespace": "absent"}), "ApplyFailed", "\"absent\" not found"),
        ] {
            let server = bed.apply(&server_manifest(name, &spec)).await?;
            let message = wait_for_reason(&server, "Ready", reason).await?;
            assert!(message.contains(text), "{message}");
            server.delete().await?;
            server.wait_until_gone().await?;
        }
        Ok(())
    })
}

#[test]
fn the_schema_refuses_what_cannot_work() -> Result<()> {
    shared(async |bed| {
        for (spec, text) in [
            (json!({"autoscaling": {"minReplicas": 3, "maxReplicas": 2}}), "minReplicas may not exceed"),
            (json!({"podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}), "only one of"),
            (json!({"certificate": {"issuerRef": {"name": "a"}, "secretName": "b"}}), "at most one of"),
            (json!({"service": {"type": "ExternalName"}}), "supported values"),
        ] {
            let error = bed.apply(&server_manifest("refused", &spec)).await.err().unwrap();
            assert!(format!("{error:#}").contains(text), "{error:#}");
        }
        Ok(())
    })
}

#[test]
fn a_target_follows_its_server_to_another_port_and_namespace_without_a_failed_request() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("moved", &json!({})).await?;
        let widgets = Widgets::new(bed, "moved").on("moved");
        widgets.install().await?;
        let traffic = widgets.traffic().await?;

        server.patch(&json!({"spec": {"service": {"port": 444}}})).await?;
        let service = owned(bed, "moved", "v1", "Service");
        let only_new_port =
            |live: &Value| live["spec"]["ports"].as_array().unwrap().iter().all(|port| port["port"] != 443);
        let ports = service.wait_for("the old port to go", only_new_port).await?["spec"]["ports"].take();
        assert!(
            has(&ports, &json!({"name": "conversion-444", "port": 444, "targetPort": 9443, "protocol": "TCP"})),
            "{ports}"
        );
        assert_eq!(widgets.wired_service().await?["port"], 444);
        traffic.check().await?;

        // While the move is stuck, the certificate that is in use is still renewed.
        server.patch(&json!({"spec": {"namespace": "moved"}})).await?;
        wait_for_reason(&server, "Ready", "ApplyFailed").await?;
        let secret =
            |suffix| bed.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/moved-webhook-server-{suffix}"));
        let leaf = secret("serving").get().await?["data"]["tls.crt"].take();
        secret("tls").delete().await?;
        secret("serving").wait_for("a new leaf", |live| live["data"]["tls.crt"] != leaf).await?;
        let expiry = r#"dco_manager_certificate_expiry_timestamp_seconds{server="moved",certificate="leaf"}"#;
        assert!(bed.operator_series(expiry).await?.is_some());

        bed.create_namespace("moved").await?;
        for (api_version, kind) in [("v1", "Service"), ("apps/v1", "Deployment"), ("v1", "ServiceAccount")] {
            owned(bed, "moved", api_version, kind).wait_until_gone().await?;
        }
        assert_eq!(secret("serving").find().await?, None);
        assert_eq!(widgets.wired_service().await?["namespace"], "moved");
        traffic.check().await.map(drop)
    })
}

#[test]
fn the_installer_can_confine_servers_and_switch_a_kind_off() -> Result<()> {
    fresh("confined", async |bed| {
        bed.start_operator(&["--webhook-server-namespaces=allowed", "--enable-crd-support=false"]).await?;
        bed.create_namespace("allowed").await?;
        let rbac = "rbac.authorization.k8s.io/v1";
        let everywhere = bed.object(rbac, "ClusterRoleBinding", "conversion-operator-workloads");
        let binding = everywhere.get().await?;
        everywhere.delete().await?;
        for name in ["inside", "unwanted"] {
            let server = bed.apply(&server_manifest(name, &json!({"namespace": "allowed"}))).await?;
            assert!(wait_for_reason(&server, "Ready", "ReadFailed").await?.contains("forbidden"));
        }
        // A server that cannot be read does not keep its config from being judged or deleted.
        let widgets = Widgets::new(bed, "switched-off").on("inside");
        bed.apply(&widgets.crd).await?;
        let config = bed.apply(&widgets.config).await?;
        let message = wait_for_reason(&config, "Validated", "Invalid").await?;
        ensure!(message.contains("--enable-crd-support"), "{message}");
        config.delete().await?;
        config.wait_until_gone().await?;

        bed.server("unwanted").delete().await?;
        bed.server("unwanted").wait_until_gone().await?;
        for namespace in [OPERATOR_NAMESPACE, "allowed"] {
            let metadata = json!({"name": "workloads", "namespace": namespace});
            let (role, subjects) = (&binding["roleRef"], &binding["subjects"]);
            bed.apply(&json!({"apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects})).await?;
        }
        bed.ready_server("inside", &json!({"namespace": "allowed", "default": true})).await?;
        let outside = bed.apply(&server_manifest("outside", &json!({"namespace": "kube-system"}))).await?;
        assert!(wait_for_reason(&outside, "Ready", "InvalidSpec").await?.contains("spec.namespace"));
        assert!(bed.api_calls()?.iter().all(|call| !call.uri.contains("kube-system")));

        // With its server ready, only the switch keeps the kind from being wired.
        wait_for_reason(&bed.apply(&widgets.config).await?, "WebhookServerReady", "ServerReady").await?;
        assert_eq!(widgets.wired_service().await?, Value::Null);
        Ok(())
    })
}

#[test]
fn a_server_whose_last_target_left_while_no_operator_ran_is_still_kept_a_while() -> Result<()> {
    alone(async |bed| {
        let server = bed.ready_server("drained", &json!({})).await?;
        let widgets = Widgets::new(bed, "left").on("drained");
        widgets.install().await?;
        server.wait_for("its target", |live| live["status"]["calledServices"][0]["service"]["port"] == 443).await?;
        bed.kill_operator().await?;
        widgets.live_config().patch(&json!({"metadata": {"finalizers": null}})).await?;
        widgets.live_config().delete().await?;
        widgets.live_crd().patch(&json!({"spec": {"conversion": null}})).await?;
        server.delete().await?;

        bed.start_operator(&[]).await?;
        server.wait_until_gone().await?;
        bed.events("drained", "Draining", 1).await.map(drop)
    })
}

#[test]
fn a_server_takes_new_ports_and_pod_settings_with_no_failed_request() -> Result<()> {
    shared(async |bed| {
        let server = bed.ready_server("settings", &json!({})).await?;
        let widgets = Widgets::new(bed, "settings").on("settings");
        widgets.install().await?;
        let (traffic, old) = (widgets.traffic().await?, bed.replicas("settings", 1).await?.remove(0).name);
        let spec = json!({
            "ports": {"conversion": 10_260, "metrics": 10_261}, "hostNetwork": true, "startupProbe": {"periodSeconds": 2},
            "rollout": {"preStopSleepSeconds": 3, "defaultTopologySpread": false}, "deploymentAnnotations": {"a": "b"},
            "podSecurityContext": {"runAsUser": 7}, "securityContext": {"runAsGroup": 8},
            "extraArgs": ["--request-timeout=20s", "--shutdown-timeout=5s", "--initial-sync-workers=2"],
        });
        server.patch(&json!({"spec": spec})).await?;
        bed.object("v1", "Pod", &format!("{OPERATOR_NAMESPACE}/{old}")).wait_until_gone().await?;
        server.wait_for_condition("Ready", "True").await?;
        traffic.check().await?;

        let deployment =
            bed.object("apps/v1", "Deployment", &format!("{OPERATOR_NAMESPACE}/settings-webhook-server")).get().await?;
        let pod = &deployment["spec"]["template"]["spec"];
        for (pointer, expected) in [
            ("/dnsPolicy", json!("ClusterFirstWithHostNet")),
            ("/terminationGracePeriodSeconds", json!(45)),
            ("/securityContext/runAsUser", json!(7)),
            ("/securityContext/runAsNonRoot", json!(true)),
            ("/containers/0/securityContext/runAsGroup", json!(8)),
            ("/containers/0/securityContext/readOnlyRootFilesystem", json!(true)),
            ("/containers/0/startupProbe/periodSeconds", json!(2)),
            ("/containers/0/ports/0/containerPort", json!(10_260)),
            ("/topologySpreadConstraints", Value::Null),
        ] {
            assert_eq!(pod.pointer(pointer).unwrap_or(&Value::Null), &expected, "{pointer}");
        }
        assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"], json!({"maxUnavailable": 0, "maxSurge": 1}));
        assert_eq!(deployment["metadata"]["annotations"]["a"], "b");
        Ok(())
    })
}
