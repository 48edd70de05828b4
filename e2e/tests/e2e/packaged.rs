//! Rules in a target's own annotation: served by a standalone server, and by the operator.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Cluster, Replica, chart, workspace_root};
use e2e::{
    Authority, Bed, Crossplane, Object, Shell, TERASKY, Widgets, XWidgets, documents, eventually, fresh, shared,
    wait_for_reason,
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::convctl::items;
use crate::crossplane::assert_converts;

const RULES: &str = "conversion.terasky.com/rules";
const IMAGE: &str = "example.test/webhook-server";
const QUICK: &str = "--drain-period=3s";

fn chart_directory() -> PathBuf {
    workspace_root().join("charts/conversion-standalone")
}

fn render(namespace: &str, values: &Value) -> Result<Vec<Value>> {
    let flags = values.as_object().into_iter().flatten().map(|(key, value)| format!("--set-json={key}={value}"));
    let template = ["template", "vendor", "--kube-version=1.34.0", "--namespace", namespace];
    documents(&chart::helm(|helm| _ = helm.args(template).arg(chart_directory()).args(flags.clone()))?)
}

/// What `convctl package` prints.
async fn package(shell: &Shell, widgets: &Widgets<'_>, flags: &str) -> Result<Value> {
    shell.write("crd.json", &widgets.crd)?;
    shell.write("config.json", &widgets.config)?;
    shell.json(&format!("package -c config.json --crd crd.json {flags}"), 0).await
}

/// Installs the chart as `name`, in the namespace of that name or another.
async fn install(bed: &Bed, namespace: &str, name: &str, widgets: &Widgets<'_>, mut values: Value) -> Result<()> {
    (values["name"], values["crds"], values["image"]["repository"]) =
        (json!(name), json!([widgets.target]), json!(IMAGE));
    values["extraArgs"] = json!([QUICK]);
    bed.create_namespace(namespace).await?;
    for object in render(namespace, &values)? {
        bed.apply(&object).await?;
    }
    Ok(())
}

fn preserving<'b>(bed: &'b Bed, name: &str) -> Widgets<'b> {
    let mut widgets = Widgets::new(bed, name);
    widgets.config["spec"]["preservation"] = json!("Annotations");
    widgets.spec_fields("v2")["weight"] = json!({"type": "integer"});
    widgets
}

/// A third version, whose name for the size is `volume`.
fn add_v3(widgets: &mut Widgets<'_>) {
    let version = widgets.crd["spec"]["versions"][0].to_string().replace("\"v1\"", "\"v3\"").replace("size", "volume");
    let spoke = widgets.config["spec"]["spokes"][0].to_string().replace("\"v1\"", "\"v3\"").replace("size", "volume");
    for (list, item) in
        [(&mut widgets.crd["spec"]["versions"], version), (&mut widgets.config["spec"]["spokes"], spoke)]
    {
        list.as_array_mut().expect("it is a list").push(serde_json::from_str(&item).expect("it is JSON"));
    }
}

/// The Widget `held` has a field that only v2 shows.
async fn assert_held(widgets: &Widgets<'_>) -> Result<()> {
    eventually("a write at v1", async || widgets.widget("v1", "held").patch(&json!({"spec": {"size": 4}})).await)
        .await?;
    assert_eq!(widgets.widget("v2", "held").get().await?["spec"], json!({"capacity": 4, "weight": 7}));
    Ok(())
}

/// Until it converts, it must fail.
async fn wait_for_v3(widgets: &Widgets<'_>) -> Result<()> {
    let read = eventually("v3 to be served", async || widgets.widget("v3", "held").get().await).await?;
    assert_eq!(read["spec"], json!({"volume": 4}));
    Ok(())
}

async fn wait_for_event(bed: &Bed, target: &str, text: &str) -> Result<()> {
    eventually(&format!("an Event that says `{text}`"), async || {
        let events = bed.object("events.k8s.io/v1", "Event", "default/any").siblings().await?;
        let says = |event: &Value| {
            event["regarding"]["name"] == target && event["note"].as_str().is_some_and(|it| it.contains(text))
        };
        ensure!(events.iter().any(says), "there is none");
        Ok(())
    })
    .await
}

/// Replaces both pods, and returns the new ones.
async fn replace_pods(bed: &Bed, name: &str, mark: &str) -> Result<Vec<Replica>> {
    let old: Vec<String> = bed.replicas(name, 2).await?.into_iter().map(|it| it.name).collect();
    let deployment = bed.object("apps/v1", "Deployment", &format!("{name}/{name}"));
    deployment.patch(&json!({"spec": {"template": {"metadata": {"annotations": {"mark": mark}}}}})).await?;
    eventually("new pods", async || {
        let new = bed.replicas(name, 2).await?;
        ensure!(new.iter().all(|it| !old.contains(&it.name)), "an old pod is ready");
        Ok(new)
    })
    .await
}

fn roots(crd: &Value) -> usize {
    let bundle: ByteString =
        serde_json::from_value(crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"].clone())
            .unwrap_or_default();
    String::from_utf8_lossy(&bundle.0).matches("BEGIN CERTIFICATE").count()
}

#[test]
fn the_chart_has_the_objects_that_convctl_prints() -> Result<()> {
    chart::helm(|helm| {
        let values = format!("--set=name=a,crds={{a.b}},image.repository={IMAGE}");
        helm.args(["lint", "--strict", "--kube-version=1.34.0", &values]).arg(chart_directory());
    })?;
    assert!(
        render("mill", &json!({"name": "looms", "crds": ["a.b"]}))
            .unwrap_err()
            .to_string()
            .contains("image.repository")
    );
    let misspelt = json!({"name": "a", "crds": ["a.b"], "image": {"repository": IMAGE}, "certficateSecret": "mine"});
    assert!(render("mill", &misspelt).unwrap_err().to_string().contains("certficateSecret"));
    shared(async |bed| {
        let (widgets, shell) = (Widgets::new(bed, "same"), Shell::new(bed, "same")?);
        for (flag, secret) in [("", ""), ("--certificate-secret mine", "mine")] {
            let flags = format!("--standalone --name looms --namespace mill --image {IMAGE}:7 --only server {flag}");
            let image = json!({"repository": IMAGE, "tag": 7});
            let values =
                json!({"name": "looms", "crds": [widgets.target], "image": image, "certificateSecret": secret});
            let printed = items(&package(&shell, &widgets, &flags).await?["items"]).cloned().collect();
            let [printed, rendered] = [printed, render("mill", &values)?].map(|mut objects: Vec<Value>| {
                objects.sort_by_key(|object| object["kind"].to_string());
                objects
            });
            assert_eq!(printed, rendered);
        }
        Ok(())
    })
}

#[test]
fn a_standalone_server_serves_through_upgrades_bad_rules_and_a_new_root() -> Result<()> {
    shared(async |bed| {
        let (mut widgets, shell) = (preserving(bed, "vendor"), Shell::new(bed, "vendor")?);
        let flags = "--standalone --name vendor --namespace vendor --only crds";
        let first = package(&shell, &widgets, flags).await?;
        let crd = bed.apply(&first).await?;
        assert!(widgets.create("v1", "early", &json!({"size": 1})).await.is_err(), "it was stored unconverted");
        install(bed, "vendor", "vendor", &widgets, json!({})).await?;
        widgets.wait_until_converting().await?;
        widgets.create("v2", "held", &json!({"capacity": 3, "weight": 7})).await?;
        assert_held(&widgets).await?;
        let traffic = widgets.traffic().await?;

        add_v3(&mut widgets);
        crd.apply(&package(&shell, &widgets, flags).await?).await?;
        wait_for_v3(&widgets).await?;
        widgets.store_as("v3");
        crd.apply(&package(&shell, &widgets, flags).await?).await?;
        eventually("v3 to be stored", async || {
            widgets
                .widget("v2", "held")
                .patch(&json!({"metadata": {"labels": {"write": fastrand::u32(..).to_string()}}}))
                .await?;
            ensure!(bed.stored(&widgets.group, "widgets", "default/held").await?["spec"]["volume"] == 4, "not yet");
            Ok(())
        })
        .await?;
        assert_held(&widgets).await?;
        widgets.store_as("v2");
        let good = package(&shell, &widgets, flags).await?;
        crd.apply(&good).await?;
        assert_held(&widgets).await?;
        traffic.check().await?;
        let report = shell.json(&format!("retire --crd {} --version v3 -o json", widgets.target), 1).await?;
        assert!(items(&report["checks"]).any(|it| it["detail"] == "v3 is a spoke" && it["holds"] == true), "{report}");
        let migrated = shell.run(&format!("convctl migrate-storage --crd {} --dry-run", widgets.target)).await?;
        assert!(!format!("{migrated:?}").contains("rules are not known"), "{migrated:?}");

        let bad =
            good["metadata"]["annotations"][RULES].as_str().context("no rules")?.replace("spec.size", "spec.sighs");
        crd.patch(&json!({"metadata": {"annotations": {RULES: bad}}})).await?;
        wait_for_event(bed, &widgets.target, "spec.sighs").await?;
        for replica in replace_pods(bed, "vendor", "under bad rules").await? {
            let entry = replica.registry().await?.remove(0);
            assert!(entry["ready"] == true && entry["lastError"].to_string().contains("spec.sighs"), "{entry}");
            assert!(
                replica.metrics().await?.contains(&format!("registry_entry_failing{{target=\"{}\"", widgets.target))
            );
        }
        assert_held(&widgets).await?;
        crd.apply(&good).await?;

        let secret = bed.object("v1", "Secret", "vendor/vendor");
        let before = secret.get().await?["data"].take();
        secret.delete().await?;
        secret.wait_for("its data to come back", |secret| secret["data"]["root.key"] == before["root.key"]).await?;
        secret.patch(&json!({"data": {"root.key": null}})).await?;
        secret
            .wait_for("a certificate of the new root", |secret| secret["data"]["tls.crt"] != before["tls.crt"])
            .await?;
        assert_eq!(roots(&crd.get().await?), 2);
        traffic.check().await?;
        assert_held(&widgets).await
    })
}

#[test]
fn two_servers_and_the_operator_share_a_crd_in_turn_with_no_failed_request() -> Result<()> {
    shared(async |bed| {
        let (widgets, shell) = (preserving(bed, "turns"), Shell::new(bed, "turns")?);
        let service = async || Ok::<_, anyhow::Error>(widgets.wired_service().await?["namespace"].take());
        // As from a chart's crds/ folder, which cannot know the namespace.
        let crd = bed
            .apply(&package(&shell, &widgets, "--standalone --name turns --namespace any --only crds").await?)
            .await?;
        install(bed, "turns", "turns", &widgets, json!({"replicaCount": 1})).await?;
        widgets.wait_until_converting().await?;
        widgets.create("v2", "held", &json!({"capacity": 3, "weight": 7})).await?;
        let (traffic, generation) = (widgets.traffic().await?, crd.get().await?["metadata"]["generation"].take());

        install(bed, "turns-too", "turns", &widgets, json!({"replicaCount": 1})).await?;
        wait_for_event(bed, &widgets.target, "hand-over-to=turns-too/turns").await?;
        assert_eq!((service().await?, &crd.get().await?["metadata"]["generation"]), (json!("turns"), &generation));

        let config = bed.apply(&widgets.config).await?;
        config.wait_for_condition("Ready", "True").await?;
        wait_for_event(bed, &widgets.target, "hand-over-to=turns/turns").await?;
        assert_eq!(service().await?, conversion_testbed::OPERATOR_NAMESPACE);
        traffic.check().await?;

        config.patch(&json!({"metadata": {"annotations": {"conversion.terasky.com/release": "true"}}})).await?;
        config.wait_for_condition("Released", "True").await?;
        let rules = crd.get().await?["metadata"]["annotations"][RULES].take();
        let guarded = rules.as_str().context("no rules")?.replace("Annotations", "Guarded");
        let injector = "cert-manager.io/inject-ca-from";
        for (annotations, said) in [
            (json!({"conversion.terasky.com/hand-over-to": "turns/turns", RULES: guarded}), "until it has valid rules"),
            (json!({injector: "turns/other", RULES: rules}), injector),
        ] {
            crd.patch(&json!({"metadata": {"annotations": annotations}})).await?;
            wait_for_event(bed, &widgets.target, said).await?;
            assert_eq!(service().await?, conversion_testbed::OPERATOR_NAMESPACE);
        }
        crd.patch(&json!({"metadata": {"annotations": {injector: null}}})).await?;
        let handed =
            crd.wait_for("the hand-over", |crd| crd["spec"]["conversion"].to_string().contains("\"turns\"")).await?;
        assert_eq!(
            handed["metadata"]["annotations"].as_object().map(|it| it.keys().map(String::as_str).collect()),
            Some(vec![RULES])
        );
        config.delete().await?;
        config.wait_until_gone().await?;
        traffic.check().await?;
        assert_eq!(service().await?, "turns");
        assert_held(&widgets).await
    })
}

#[test]
fn with_a_mounted_certificate_a_server_only_reads_and_notices_a_new_field_on_any_path() -> Result<()> {
    shared(async |bed| {
        let (mut widgets, shell) = (preserving(bed, "mounted"), Shell::new(bed, "mounted")?);
        let (authority, flags) =
            (Authority::new("mounted")?, "--standalone --name mounted --namespace mounted --only crds");
        let pair = authority.issue(&["mounted.mounted.svc"])?;
        // As OLM wires it.
        let wired = async |widgets: &Widgets<'_>| {
            let mut crd = package(&shell, widgets, flags).await?;
            let client = &mut crd["spec"]["conversion"]["webhook"]["clientConfig"];
            client["caBundle"] = json!(ByteString(authority.certificate().into()));
            client["service"]["path"] = json!(format!("/convert/{}", widgets.target));
            bed.apply(&crd).await
        };
        wired(&widgets).await?;
        install(bed, "mounted", "mounted", &widgets, json!({"certificateSecret": "pair", "replicaCount": 1})).await?;
        let (metadata, data) = (
            json!({"name": "pair", "namespace": "mounted"}),
            json!({"tls.crt": pair.certificate, "tls.key": pair.key}),
        );
        bed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
        widgets.wait_until_converting().await?;
        let calls = || -> Result<Vec<_>> {
            Ok(bed.api_calls()?.into_iter().filter(|it| it.user.ends_with(":mounted:mounted")).collect())
        };

        // A pod that may not watch is behind until a request shows it that.
        let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["get"]});
        bed.object("rbac.authorization.k8s.io/v1", "ClusterRole", "mounted:mounted")
            .patch(&json!({"rules": [rule]}))
            .await?;
        let pod = bed.replicas("mounted", 1).await?.remove(0);
        bed.object("v1", "Pod", &format!("mounted/{}", pod.name)).delete().await?;
        let pod = eventually("a pod whose watch is refused", async || {
            let new = bed.replicas("mounted", 1).await?.remove(0);
            ensure!(new.name != pod.name && calls()?.iter().any(|it| it.status == 403), "there is none");
            Ok(new)
        })
        .await?;
        widgets.spec_fields("v2")["height"] = json!({"type": "integer"});
        wired(&widgets).await?;
        let object = widgets.manifest("v2", "tall", &json!({"height": 9}));
        let request = json!({"uid": "1", "desiredAPIVersion": widgets.api_version("v1"), "objects": [object]});
        let path = format!("/convert/{}", widgets.target);
        let reply = widgets.connect(&pod).await?.post(&path, json!({"request": request}).to_string()).await?.json()?;
        let converted = &reply["response"]["convertedObjects"][0];
        assert!(
            converted["spec"].get("height").is_none() && converted["metadata"]["annotations"].is_object(),
            "{reply}"
        );
        assert!(!calls()?.iter().any(conversion_testbed::ApiCall::is_write));

        // One that cannot read either has the apiserver try again.
        bed.object("rbac.authorization.k8s.io/v1", "ClusterRole", "mounted:mounted")
            .patch(&json!({"rules": []}))
            .await?;
        let mut request = request;
        request["objects"][0]["spec"]["depth"] = json!(2);
        eventually("a refusal", async || {
            let reply = widgets.connect(&pod).await?.post(&path, json!({"request": request}).to_string()).await?;
            ensure!(reply.status == 429, "it answered {}", reply.status);
            Ok(())
        })
        .await?;
        Ok(())
    })
}

async fn let_the_operator_make_configs(bed: &Bed) -> Result<()> {
    let mut values = Cluster::chart_values();
    values["features"] = json!({"packagedRules": {"enabled": true}});
    let manifests = chart::render(&values)?;
    for role in manifests.iter().filter(|it| it["kind"] == "ClusterRole" && !chart::is_hook(it)) {
        bed.apply(role).await?;
    }
    let flag = "--enable-packaged-rules";
    ensure!(manifests.iter().any(|it| chart::args(it).contains(&flag)), "the chart does not pass {flag}");
    bed.start_admitting_operator(&[flag]).await
}

#[test]
fn the_operator_serves_packaged_rules_until_a_user_has_a_config() -> Result<()> {
    fresh("packaged", async |bed| {
        let_the_operator_make_configs(bed).await?;
        let (mut widgets, shell) = (preserving(bed, "packaged"), Shell::new(bed, "packaged")?);
        let crd = bed.apply(&package(&shell, &widgets, "").await?).await?;
        let made: Object = bed.object(TERASKY, "CRDConversionConfig", &format!("packaged.{}", widgets.target));
        wait_for_reason(&made, "Validated", "Invalid").await?;
        assert!(widgets.create("v1", "early", &json!({"size": 1})).await.is_err(), "it was stored unconverted");
        bed.ready_server("main", &json!({"default": true})).await?;
        widgets.wait_until_converting().await?;
        widgets.create("v2", "held", &json!({"capacity": 3, "weight": 7})).await?;
        assert_held(&widgets).await?;
        let traffic = widgets.traffic().await?;

        add_v3(&mut widgets);
        let next = package(&shell, &widgets, "").await?;
        crd.apply(&next).await?;
        wait_for_v3(&widgets).await?;
        for (rules, said) in [("{", "is no JSON object"), (r#"{"hubVerson": "v2"}"#, "were refused")] {
            crd.patch(&json!({"metadata": {"annotations": {RULES: rules}}})).await?;
            wait_for_event(bed, &widgets.target, said).await?;
        }
        crd.apply(&next).await?;

        let own = bed.apply(&widgets.config).await?;
        made.wait_until_gone().await?;
        own.wait_for_condition("Ready", "True").await?;
        own.delete().await?;
        own.wait_until_gone().await?;
        made.wait_for_condition("Ready", "True").await?;
        traffic.check().await?;
        assert_held(&widgets).await?;

        let (_crossplane, composites) = (Crossplane::start(bed).await?, XWidgets::new(bed, "packaged-x", "v2"));
        shell.write("xrd.json", &composites.xrd)?;
        shell.write("config.json", &composites.config)?;
        bed.apply(&shell.json("package -c config.json --xrd xrd.json", 0).await?).await?;
        assert_converts(bed, &composites.claims.group, "XWidget", Some("default"), "crossplane").await
    })
}
