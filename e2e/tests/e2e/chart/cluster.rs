//! The chart before an apiserver: its objects, its checks of an upgrade, and its uninstall hook.

use anyhow::{Result, ensure};
use e2e::{
    ADMISSION_SERVICE, Bed, Cluster, OPERATOR_NAMESPACE, Object, TERASKY, Widgets, chart, eventually, fresh,
    server_manifest,
};
use serde_json::{Value, json};

/// The test bed's values, with these on top.
fn values_with(extra: &Value) -> Value {
    let mut values = Cluster::chart_values();
    values.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    values
}

/// Stands in for another project's CRD.
fn open_crd(group: &str, kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// Has the apiserver refuse pods, and warn of workloads, that are not restricted.
async fn restrict_pods(bed: &Bed) -> Result<()> {
    let labels =
        json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
    bed.object("v1", "Namespace", OPERATOR_NAMESPACE).patch(&json!({"metadata": {"labels": labels}})).await?;
    let metadata = json!({"name": "root", "namespace": OPERATOR_NAMESPACE});
    let containers = json!([{"name": "root", "image": "root"}]);
    let root = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}});
    eventually("Pod Security", async || {
        let outcome = Object::of(bed.client(), &root)?.dry_run(&root).await;
        ensure!(outcome.is_err_and(|error| error.to_string().contains("violates PodSecurity")));
        Ok(())
    })
    .await
}

async fn every_template_is_accepted(bed: &Bed) -> Result<()> {
    for (group, kind, scope) in [
        ("cert-manager.io", "Certificate", "Namespaced"),
        ("cert-manager.io", "ClusterIssuer", "Cluster"),
        ("monitoring.coreos.com", "ServiceMonitor", "Namespaced"),
        ("monitoring.coreos.com", "PrometheusRule", "Namespaced"),
    ] {
        bed.apply(&open_crd(group, kind, scope)).await?;
    }
    let on = json!({"enabled": true});
    let own = json!({"certificate": {"secretName": "mine"}});
    let peers = json!({"allowedPeers": [{"namespaceSelector": {"matchLabels": {"team": "metrics"}}}]});
    let pods = |more: Value| {
        let nodes = json!({"matchExpressions": [{"key": "pool", "operator": "Exists"}]});
        let mut pods = json!({
            "extraArgs": ["--zap-devel"],
            "extraEnv": [{"name": "A", "value": "b"}],
            "extraVolumes": [{"name": "extra", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
            "podLabels": {"tier": 1},
            "podAnnotations": {"scrape": true},
            "nodeSelector": {"spot": false},
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [nodes]}}},
            "priorityClassName": "system-cluster-critical",
            "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}],
            "podDisruptionBudget": {"enabled": true},
        });
        pods.as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(more).unwrap());
        pods
    };
    let everything = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "commonLabels": {"centre": 7},
        "manager": pods(json!({"replicaCount": 2, "webhookServerNamespaces": ["default"]})),
        "conversionWebhookServer": pods(json!({"namespace": "default", "autoscaling": on, "sharding": on, "cacheSelector": {"matchLabels": {"a": "b"}}})),
        "networkPolicy": {"enabled": true, "metrics": peers, "webhookServerMetrics": peers},
        "metrics": {"serviceMonitor": on, "prometheusRule": on},
        "dashboards": on,
        "migration": {"crds": ["widgets.example.test"], "hooks": {"namespace": "default", "serviceAccounts": ["backup"]}},
    });

    let mut seen = Vec::new();
    for values in [
        json!({}),
        json!({"certManager": {"issuerRef": {"name": "vault"}}}),
        json!({"certManager": {"selfSigned": on}}),
        json!({"openShiftServiceCA": on}),
        json!({"admissionWebhook": own, "conversionWebhookServer": own}),
        everything,
    ] {
        for manifest in chart::render(&values_with(&values))? {
            if manifest["kind"] == "CustomResourceDefinition" || seen.contains(&manifest) {
                continue;
            }
            let object = Object::of(bed.client(), &manifest)?;
            let (_, warnings) = eventually("a dry run", async || object.dry_run(&manifest).await).await?;
            ensure!(warnings.is_empty(), "{} with {values}: {warnings:?}", object.path());
            seen.push(manifest);
        }
    }
    Ok(())
}

/// Applies the chart's Deployment, whose pods nothing runs here, and its server. The operator runs beside them with
/// the Deployment's arguments.
async fn install(bed: &Bed) -> Result<()> {
    let quick = json!({"replicaCount": 1, "extraArgs": ["--drain-period=0"]});
    for manifest in chart::render(&values_with(&json!({"conversionWebhookServer": quick})))? {
        if manifest["kind"] == "Deployment" {
            let args: Vec<_> = chart::args(&manifest).into_iter().filter(|arg| !arg.contains("bind-address")).collect();
            bed.start_admitting_operator(&args).await?;
        }
        if manifest["kind"] == "Deployment" || manifest["kind"] == "ConversionWebhookServer" {
            eventually("admission to allow it", async || bed.apply(&manifest).await).await?;
        }
    }
    bed.server("default").wait_for_condition("Ready", "True").await.map(drop)
}

/// The `tenant`, which runs in `default`, then gets the labels of the chart's server, as a copy of that would have.
async fn an_upgrade_neither_renames_nor_moves(bed: &Bed, tenant: &Object) -> Result<()> {
    let server = |values: Value| values_with(&json!({"conversionWebhookServer": values}));
    let is_refused = async |values: Value, expected: &str| {
        let refusal = bed.render_upgrade(values).await.unwrap_err().to_string();
        assert!(refusal.contains(expected), "{refusal}");
    };
    is_refused(values_with(&json!({"fullnameOverride": "other"})), r#"names begin with "conversion-operator""#).await;
    is_refused(server(json!({"name": "other"})), r#".name: the release's server is "default""#).await;
    is_refused(server(json!({"namespace": "default"})), r#".namespace: the server "default" runs in"#).await;
    bed.render_upgrade(server(json!({"create": false}))).await?;

    let labels = bed.server("default").get().await?["metadata"]["labels"].take();
    tenant.patch(&json!({"metadata": {"labels": labels}})).await?;
    bed.render_upgrade(server(json!({"namespace": OPERATOR_NAMESPACE}))).await?;
    is_refused(server(json!({"create": false})), r#".create: the server "tenant" runs in "default""#).await;
    Ok(())
}

/// The names of what the operator has made or needs, by kind.
async fn traces(bed: &Bed) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let namespaced = format!("{OPERATOR_NAMESPACE}/any");
    for (api_version, kind, any) in [
        (TERASKY, "ConversionWebhookServer", "any"),
        (TERASKY, "ConversionRevision", "any"),
        ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "any"),
        ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "any"),
        ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "any"),
        ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "any"),
        ("apps/v1", "Deployment", &namespaced),
        ("coordination.k8s.io/v1", "Lease", &namespaced),
        ("policy/v1", "PodDisruptionBudget", &namespaced),
        ("v1", "Pod", &namespaced),
        ("v1", "Secret", &namespaced),
        ("v1", "Service", &namespaced),
    ] {
        let objects = bed.object(api_version, kind, any).siblings().await?;
        found.extend(objects.iter().map(|object| format!("{kind} {}", object["metadata"]["name"].as_str().unwrap())));
    }
    Ok(found)
}

#[test]
fn every_template_is_accepted_and_an_upgrade_or_uninstall_is_refused_while_it_would_strand_something() -> Result<()> {
    fresh("chart", async |bed| {
        restrict_pods(bed).await?;
        install(bed).await?;
        every_template_is_accepted(bed).await?;

        let mut widgets = Widgets::new(bed, "in-use");
        widgets.config["spec"]["preservation"] = json!("Guarded");
        widgets.install().await?;
        let tenant = bed.apply(&server_manifest("tenant", &json!({"replicas": 0, "namespace": "default"}))).await?;
        an_upgrade_neither_renames_nor_moves(bed, &tenant).await?;

        let refusal = bed.run_hook("pre-delete").await.unwrap_err().to_string();
        for expected in ["CRDConversionConfig in-use", "ConversionWebhookServer tenant", "rollback conversion"] {
            ensure!(refusal.contains(expected), "{refusal}");
        }
        ensure!(!refusal.contains("ConversionWebhookServer default"), "{refusal}");
        let mut calls = bed.api_calls()?.into_iter();
        ensure!(!calls.any(|call| call.user.ends_with("-uninstall") && call.is_write()));
        tenant.delete().await?;
        tenant.wait_until_gone().await?;

        let unwired = Widgets::new(bed, "unwired").on("nowhere");
        bed.apply(&unwired.crd).await?;
        bed.apply(&unwired.config).await?.wait_for_condition("WritesRefused", "True").await?;

        // From here on nothing answers admission or removes a finalizer, and nothing tidies up after the config.
        bed.kill_operator().await?;
        for config in [widgets.live_config(), unwired.live_config()] {
            config.patch(&json!({"metadata": {"finalizers": null}})).await?;
            config.delete().await?;
        }
        let refusal = bed.run_hook("pre-delete").await.unwrap_err().to_string();
        ensure!(refusal.contains(&format!("{}, which points at server default", widgets.target)), "{refusal}");
        widgets.live_crd().delete().await?;
        widgets.live_crd().wait_until_gone().await?;

        let before = traces(bed).await?;
        for made in [
            "ConversionRevision ",
            "MutatingWebhookConfiguration conversion-guard-",
            "ValidatingAdmissionPolicy ",
            "Lease ",
            "Secret ",
        ] {
            ensure!(before.iter().any(|trace| trace.starts_with(made)), "no {made} in {before:?}");
        }
        for _ in 0..2 {
            bed.run_hook("pre-delete").await?;
        }
        eventually("only what Helm deletes to be left", async || {
            let left = traces(bed).await?;
            ensure!(left == [format!("Service {ADMISSION_SERVICE}")], "{left:?}");
            Ok(())
        })
        .await
    })
}

#[test]
fn under_argo_cd_the_uninstall_removes_something_only_if_the_deletion_is_seen_to_cascade() -> Result<()> {
    fresh("argo", async |bed| {
        let server = bed.apply(&server_manifest("default", &json!({}))).await?;
        let is_job = |manifest: &Value| {
            manifest["kind"] == "Job" && manifest["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"
        };
        let mut manifest = chart::render(&Cluster::chart_values())?.into_iter().find(is_job).unwrap();
        manifest["spec"]["suspend"] = json!(true);
        manifest["metadata"]["labels"]["app.kubernetes.io/instance"] = json!("labelled");
        let job = Object::of(bed.client(), &manifest)?;
        job.apply_as("argocd-application-controller", &manifest).await?;
        let removes_nothing = async |why: &str| {
            let log = bed.run_hook("pre-delete").await?;
            ensure!(log.contains(why) && server.get().await?["metadata"]["deletionTimestamp"].is_null(), "{log}");
            Ok(())
        };
        removes_nothing("no Application in this cluster").await?;

        let mut applications = open_crd("argoproj.io", "Application", "Namespaced");
        applications["spec"]["versions"][0]["name"] = json!("v1alpha1");
        bed.apply(&applications).await?;
        let delete_application = async |name: &str, finalizers: &[&str]| {
            let metadata = json!({"name": name, "namespace": "default", "finalizers": finalizers});
            let application =
                json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata});
            bed.apply(&application).await?.delete().await
        };
        let hook = "pre-delete-finalizer.argocd.argoproj.io";
        delete_application("labelled", &[hook]).await?;
        delete_application("annotated", &[hook, "resources-finalizer.argocd.argoproj.io/background"]).await?;
        let config = bed.apply(&Widgets::new(bed, "kept").config).await?;
        removes_nothing("deleted without its resources").await?;

        let id = format!("default_annotated:batch/Job:{OPERATOR_NAMESPACE}/conversion-operator-uninstall");
        job.patch(&json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}})).await?;
        let refusal = bed.run_hook("pre-delete").await.unwrap_err().to_string();
        ensure!(refusal.contains("CRDConversionConfig kept"), "{refusal}");
        config.delete().await?;
        bed.run_hook("pre-delete").await?;
        assert_eq!(server.find().await?, None);
        Ok(())
    })
}
