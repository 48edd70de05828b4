//! One installation's life, from `helm install` to `helm uninstall`. Each step builds on those before it.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Object, condition, documents, eventually, workspace_root};
use serde_json::{Value, json};

use super::{
    backups::Backups,
    cluster::Cluster,
    fleet::Fleet,
    hooks, inventory,
    kit::{CHART, Kit, NEXT_TAG},
    status, step, vendor,
};
use crate::image::{OPERATOR, VERSION, WEBHOOK_SERVER};

const TERASKY: &str = "terasky.com/v1alpha1";
const SERVERS_CRD: &str = "conversionwebhookservers.terasky.com";
const RELEASE: &str = "conversion";
const SYSTEM: &str = "conversion-system";
const TENANT: &str = "tenant";
pub const NAMESPACES: [&str; 4] = [SYSTEM, TENANT, hooks::NAMESPACE, vendor::NAMESPACE];
const HELM_FLAGS: [&str; 4] = ["--namespace", SYSTEM, "--wait", "--timeout=6m"];

/// The suite uninstalls the product and deletes its CRDs, so it must never meet a real installation.
pub async fn refuse_a_cluster_in_use(cluster: &Cluster) -> Result<()> {
    let crds = product_crds()?
        .into_iter()
        .chain(["example.com", "tenant.example.com", vendor::GROUP].map(|group| format!("backups.{group}")));
    let namespaces = NAMESPACES.map(|name| cluster.object("v1", "Namespace", name));
    for object in crds.map(|name| cluster.crd(&name)).chain(namespaces) {
        ensure!(object.find().await?.is_none(), "the suite needs an empty cluster, and this one has {}", object.path());
    }
    Ok(())
}

pub async fn run(cluster: &Cluster, kit: &Kit) -> Result<()> {
    let namespaces = create_namespaces(cluster).await?;
    hooks::create_accounts(cluster).await?;
    let before = eventually("a listing of the cluster", async || inventory::take(&cluster.client).await).await?;

    install(cluster, kit).await?;
    step("The example converts");
    let example = Backups::install(cluster, "example.com", "backups", None).await?;
    let (tenant_server, tenant_kind) = add_tenant(cluster).await?;
    let under_the_operator = async {
        disrupt(cluster, kit, &example, &tenant_kind).await?;
        hooks::run(cluster, &example).await
    };
    tokio::try_join!(Box::pin(under_the_operator), Box::pin(vendor::run(cluster, kit)))?;

    be_refused_an_uninstall(cluster, [&example, &tenant_kind]).await?;
    step("Deleting the configs and the tenant's server");
    tokio::try_join!(example.remove(), tenant_kind.remove())?;
    cluster.remove(&tenant_server).await?;
    uninstall(cluster, &before).await?;

    for object in product_crds()?.iter().map(|name| cluster.crd(name)).chain(namespaces) {
        object.delete().await?;
    }
    step("Every step passed");
    Ok(())
}

async fn create_namespaces(cluster: &Cluster) -> Result<Vec<Object>> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let mut namespaces = Vec::new();
    for name in NAMESPACES {
        let metadata = json!({"name": name, "labels": labels});
        namespaces.push(cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await?);
    }
    // What the cluster puts into every namespace belongs in the first listing.
    for namespace in NAMESPACES.into_iter().chain(["default"]) {
        for (kind, name) in [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")] {
            cluster.object("v1", kind, &format!("{namespace}/{name}")).wait_for("creation", |_| true).await?;
        }
    }
    Ok(namespaces)
}

async fn install(cluster: &Cluster, kit: &Kit) -> Result<()> {
    step("helm install --wait, with no values, under restricted Pod Security");
    cluster.helm(&[&["install", RELEASE, &kit.chart(CHART)], HELM_FLAGS.as_slice()].concat()).await?;
    // No wait here: that the server is ready by now is what --wait promises.
    let servers = cluster.object(TERASKY, "ConversionWebhookServer", "default").siblings().await?;
    let ready =
        |server: &Value| server["metadata"]["name"] == "default" && condition(server, "Ready")["status"] == "True";
    ensure!(matches!(&*servers, [only] if ready(only)), "expected one ready server, found {:#}", json!(servers));
    Ok(())
}

async fn add_tenant(cluster: &Cluster) -> Result<(Object, Backups<'_>)> {
    step("A tenant's server comes up in its own namespace, with no RBAC written by hand");
    let manifest = json!({
        "apiVersion": TERASKY,
        "kind": "ConversionWebhookServer",
        "metadata": {"name": TENANT},
        "spec": {"namespace": TENANT, "replicas": 1, "resources": {"requests": {"cpu": "50m"}}},
    });
    let server = cluster.apply(&manifest).await?;
    server.wait_for_condition("Ready", "True").await?;
    let kind = Backups::install(cluster, "tenant.example.com", "tenant-backups", Some(TENANT)).await?;
    let crd = cluster.crd(&kind.target()).get().await?;
    let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
    ensure!(service["namespace"] == TENANT, "the tenant's kind is wired to {service}");
    Ok((server, kind))
}

async fn disrupt(cluster: &Cluster, kit: &Kit, example: &Backups<'_>, tenant_kind: &Backups<'_>) -> Result<()> {
    let traffic = [example.traffic().await?, tenant_kind.traffic().await?];
    let check_traffic = async || {
        for traffic in &traffic {
            traffic.check().await?;
        }
        anyhow::Ok(())
    };
    let [old_operator, old_server] = [OPERATOR, WEBHOOK_SERVER].map(|name| format!("{name}:{VERSION}"));
    let [new_operator, new_server] = [OPERATOR, WEBHOOK_SERVER].map(|name| format!("{name}:{NEXT_TAG}"));
    let mut operator = Fleet::find(cluster, SYSTEM, &format!("{CHART}-manager"), &old_operator).await?;
    let mut default = Fleet::find(cluster, SYSTEM, "default-webhook-server", &old_server).await?;
    let mut tenant = Fleet::find(cluster, TENANT, "tenant-webhook-server", &old_server).await?;

    step("helm upgrade, to other images and a newer CRD, under traffic");
    upgrade(cluster, kit, &hooks::values(&example.target())).await?;
    operator.wait_until_replaced(&new_operator).await?;
    default.wait_until_replaced(&new_server).await?;
    tenant.wait_until_replaced(&new_server).await?;
    check_traffic().await?;

    step("kubectl rollout restart of the operator and both servers, under traffic");
    for fleet in [&operator, &default, &tenant] {
        fleet.restart().await?;
    }
    operator.wait_until_replaced(&new_operator).await?;
    default.wait_until_replaced(&new_server).await?;
    tenant.wait_until_replaced(&new_server).await?;
    check_traffic().await?;

    step("Evicting a pod, under traffic");
    default.evict_one(&new_server).await?;
    check_traffic().await?;

    status::check(cluster, kit, [(example, &default), (tenant_kind, &tenant)]).await
}

/// Makes the installed CRD one of an earlier release, which lacks a field, and upgrades with values that set the field.
async fn upgrade(cluster: &Cluster, kit: &Kit, migration: &Value) -> Result<()> {
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/podAnnotations";
    let patch = json!([{"op": "remove", "path": field}]).to_string();
    cluster.kubectl(&["patch", "crd", SERVERS_CRD, "--type=json", "--patch", &patch]).await?;

    let values = json!({
        "image": {"manager": {"tag": NEXT_TAG}, "webhookServer": {"tag": NEXT_TAG}},
        "conversionWebhookServer": {"podAnnotations": {"example.com/upgraded": "yes"}},
        "migration": migration,
    });
    let args = ["upgrade", RELEASE, &kit.chart(CHART), "--set-json", &values.to_string()];
    cluster.helm(&[args.as_slice(), &HELM_FLAGS].concat()).await?;

    ensure!(cluster.crd(SERVERS_CRD).get().await?.pointer(field).is_some(), "the CRD was not upgraded");
    let deployment = cluster.object("apps/v1", "Deployment", &format!("{SYSTEM}/default-webhook-server"));
    let annotated = |it: &Value| it["spec"]["template"]["metadata"]["annotations"]["example.com/upgraded"] == "yes";
    deployment.wait_for("the value of the new field", annotated).await.map(drop)
}

async fn be_refused_an_uninstall(cluster: &Cluster, kinds: [&Backups<'_>; 2]) -> Result<()> {
    step("helm uninstall is refused while configs are wired");
    let outcome = cluster.helm(&[["uninstall", RELEASE].as_slice(), &HELM_FLAGS].concat()).await;
    // Helm 4 prints a hook's log as one quoted string. Only line breaks are undone, as a reader would.
    let refusal = format!("{:#}", outcome.err().context("the uninstall went through")?).replace("\\n", "\n");
    println!("    {}", refusal.trim().replace('\n', "\n    "));
    let words: BTreeSet<&str> = refusal.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    for kind in kinds {
        ensure!(words.contains(kind.config_name), "the refusal does not name the config {}", kind.config_name);
        kind.check_example().await?;
    }

    let advice = refusal.lines().find(|line| line.trim_start().starts_with("helm ") && line.contains(" rollback "));
    cluster.helm_line(advice.context("the refusal does not say how to keep the release")?).await?;
    let release: Value = serde_json::from_str(&cluster.helm(&["status", RELEASE, "-n", SYSTEM, "-o", "json"]).await?)?;
    let (status, tag) = (&release["info"]["status"], &release["config"]["image"]["manager"]["tag"]);
    ensure!(status == "deployed" && tag == NEXT_TAG, "after the advised rollback, the release is {status} at {tag}");
    Ok(())
}

async fn uninstall(cluster: &Cluster, before: &BTreeSet<String>) -> Result<()> {
    step("helm uninstall leaves only the CRDs");
    cluster.helm(&[["uninstall", RELEASE].as_slice(), &HELM_FLAGS].concat()).await?;
    let mut expected = before.clone();
    expected.extend(product_crds()?.iter().map(|name| format!("CustomResourceDefinition {name}")));
    // The apiserver registers the API group of every CRD.
    expected.insert("APIService v1alpha1.terasky.com".into());
    eventually("the garbage collector", async || {
        let after = inventory::take(&cluster.client).await?;
        let (left, lost) = (&after - &expected, &expected - &after);
        ensure!(left.is_empty() && lost.is_empty(), "left behind: {left:#?}\nmissing: {lost:#?}");
        Ok(())
    })
    .await?;
    println!("    the cluster has its {} objects again, and the CRDs", before.len());
    Ok(())
}

fn product_crds() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for file in fs::read_dir(workspace_root().join("crds"))? {
        let crds = documents(&fs::read_to_string(file?.path())?)?;
        names.extend(crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).map(str::to_owned));
    }
    Ok(names)
}
