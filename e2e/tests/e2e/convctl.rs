//! convctl against a cluster. `retire` is in `lifecycle`.

use anyhow::{Result, ensure};
use e2e::{Bed, Shell, TERASKY, Widgets, eventually, fresh, rename, shared};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

/// One more than a page.
const MANY: usize = 201;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn column<'v>(list: &'v Value, key: &str) -> Vec<&'v str> {
    items(list).map(|item| item[key].as_str().unwrap_or_default()).collect()
}

/// Lets the ServiceAccount `default/<account>` do this, and nothing else that another call has not allowed.
pub async fn allow(bed: &Bed, account: &str, role: &str, rules: &Value) -> Result<()> {
    let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": format!("{account}-{role}")}));
    bed.apply(
        &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": "default"}}),
    )
    .await?;
    bed.apply(&json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": rules})).await?;
    bed.apply(&json!({
        "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": account}],
    }))
    .await
    .map(drop)
}

/// The test bed's kubeconfig, with the contexts `good`, `down` (nothing listens) and `denied` (no rights).
async fn three_contexts(bed: &Bed, account: &str) -> Result<Value> {
    let read = |path: &std::path::Path| anyhow::Ok(serde_json::from_str::<Value>(&std::fs::read_to_string(path)?)?);
    allow(bed, account, "nothing", &json!([])).await?;
    let (mut kubeconfig, powerless) = (read(bed.kubeconfig())?, read(&bed.kubeconfig_for("default", account).await?)?);
    let context = |name, cluster, user| json!({"name": name, "context": {"cluster": cluster, "user": user}});
    let contexts = [
        context("good", "testbed", "testbed"),
        context("down", "down", "testbed"),
        context("denied", "testbed", "denied"),
    ];
    (kubeconfig["contexts"], kubeconfig["current-context"]) = (json!(contexts), json!("good"));
    let mut down = kubeconfig["clusters"][0].clone();
    (down["name"], down["cluster"]["server"]) = (json!("down"), json!(format!("https://{}", bed.free_address()?)));
    kubeconfig["clusters"].as_array_mut().unwrap().push(down);
    kubeconfig["users"].as_array_mut().unwrap().push(json!({"name": "denied", "user": powerless["users"][0]["user"]}));
    Ok(kubeconfig)
}

#[test]
fn test_and_diff_read_each_cluster_whatever_the_others_do() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "convctl-live");
        let (shell, kubeconfig) = (Shell::new(bed, "live")?, three_contexts(bed, "convctl-live").await?);
        let shell = shell.with_kubeconfig(&shell.write("fleet/east", &kubeconfig)?);
        shell.write("crd.json", &widgets.crd)?;
        shell.write("config.json", &widgets.config)?;
        let (test, diff) = ("test -c config.json --crd crd.json --live", "diff -c config.json --live");
        shell.run(&format!("convctl {test}")).await?.exits(2)?.says("does not serve")?;
        shell.run(&format!("convctl {diff}")).await?.exits(2)?.says("the cluster has no CRD")?;

        bed.apply(&widgets.crd).await?;
        let report = shell.json(diff, 1).await?;
        assert_eq!(report["from"], "cluster:(no CRDConversionConfig convctl-live)");
        assert_eq!(column(&report["spokes"][0]["ruleClaimsAdded"], "strategy"), ["FieldRename"; 2]);
        widgets.install().await?;
        assert_eq!(shell.json(diff, 0).await?["from"], "cluster:convctl-live");
        shell.run(&format!("convctl {test}")).await?.exits(2)?.says("holds no Widget")?;

        let create = async |n: usize| widgets.create("v2", &format!("w{n:03}"), &json!({"capacity": n})).await;
        stream::iter(0..MANY).map(create).buffer_unordered(4).try_collect::<Vec<_>>().await?;
        let report = shell.json(test, 0).await?;
        assert_eq!((&report["summary"]["samples"], &report["summary"]["pass"]), (&json!(MANY), &json!(2 * MANY)));
        assert_eq!(column(&report["samples"], "file").last(), Some(&"cluster:default/w200"));

        let fleet = shell.json(&format!("{test} --fail-on none --contexts down,good --contexts denied,god"), 1).await?;
        assert_eq!(column(&fleet["clusters"], "label"), ["down", "good", "denied", "god"]);
        assert_eq!(fleet["clusters"][1]["report"]["summary"], report["summary"]);
        let remedies =
            ["check the network", "", &format!("allows `list` on `{}`", widgets.target), "did you mean `good`?"];
        for (error, remedy) in column(&fleet["clusters"], "error").into_iter().zip(remedies) {
            assert!(error.contains(remedy) && error.is_empty() == remedy.is_empty(), "{error}");
        }
        let junit = shell.run(&format!("convctl {test} --contexts good,down -o junit")).await?;
        junit.exits(1)?.says(r#"<testsuites name="convctl fleet" tests="403" failures="0" errors="1""#)?;
        junit
            .says(r#"classname="good.convctl-live.v2""#)?
            .says(r#"<testcase name="down" classname="convctl.fleet""#)?;

        shell.write("fleet/west", &kubeconfig)?;
        shell.write("fleet/README.md", &json!("Not a kubeconfig."))?;
        let fleet = shell.json(&format!("{diff} --kubeconfig-dir fleet --contexts good"), 0).await?;
        assert_eq!(column(&fleet["clusters"], "label"), ["east:good", "west:good"]);

        // A change that would break the objects that exist: `note` is not a number in one of them.
        widgets.widget("v2", "w200").patch(&json!({"spec": {"note": "plenty"}})).await?;
        widgets.spec_fields("v1")["note"] = json!({"type": "integer"});
        widgets
            .rules()
            .push(json!({"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.note"}, "acknowledgeLossy": true}));
        shell.write("crd.json", &widgets.crd)?;
        shell.write("config.json", &widgets.config)?;
        let report = shell.json(test, 1).await?;
        let broken = items(&report["samples"]).filter(|it| column(&it["paths"], "result").contains(&"error"));
        assert_eq!(broken.map(|sample| &sample["file"]).collect::<Vec<_>>(), ["cluster:default/w200"]);
        let table = shell.run(&format!("convctl {diff} --contexts good,down -o table")).await?;
        table.exits(1)?.says("TypeCoerce")?.says("FLEET: 2 clusters, 2 failed")?;

        let complete = async |words: &str| {
            eventually("names within two seconds", async || {
                let names = shell.run(&format!("convctl __names -- {words}")).await?.stdout;
                ensure!(!names.is_empty());
                Ok(names)
            })
            .await
        };
        assert_eq!(complete("retire --crd widgets.convctl-li").await?.trim(), widgets.target);
        assert_eq!(complete("migrate-storage --context good --namespace=kube-sy").await?, "--namespace=kube-system\n");
        Ok(())
    })
}

#[test]
fn migrate_storage_trims_stored_versions_only_after_rewriting_every_object() -> Result<()> {
    shared(async |bed| {
        let (mut widgets, shell) = (Widgets::new(bed, "convctl-migrate"), Shell::new(bed, "migrate")?);
        let store = |widgets: &mut Widgets<'_>, version: usize| {
            (0..2).for_each(|index| widgets.crd["spec"]["versions"][index]["storage"] = json!(index == version));
        };
        store(&mut widgets, 0);
        widgets.install().await?;
        for name in ["a", "b", "stuck"] {
            widgets.create("v1", name, &json!({"size": 1, "note": name})).await?;
        }
        let first_path = widgets.wired_path().await?;
        store(&mut widgets, 1);
        // A rule about the whole object that names `oldSelf` is not spared for an unchanged one.
        let rule = json!([{"rule": "!has(oldSelf.note) || oldSelf.note != 'stuck' || !has(self.note)", "message": "it is stuck"}]);
        widgets.crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] =
            rule;
        bed.apply(&widgets.crd).await?;
        let stored = async |name: &str| {
            anyhow::Ok(bed.stored(&widgets.group, "widgets", &format!("default/{name}")).await?["spec"].take())
        };
        let stored_versions = async || anyhow::Ok(widgets.live_crd().get().await?["status"]["storedVersions"].take());
        let migrate = format!("migrate-storage --crd {} --prune-stored-versions --settle 0", widgets.target);

        let dry = eventually("the new schema and its wiring", async || {
            ensure!(widgets.wired_path().await? != first_path);
            let dry = shell.json(&format!("{migrate} --dry-run"), 1).await?;
            ensure!(dry["succeeded"] == 2, "{dry:#}");
            Ok(dry)
        })
        .await?;
        assert_eq!((&dry["dryRun"], &dry["pruned"]), (&json!(true), &json!(false)));
        assert_eq!(stored("a").await?["size"], 1);
        shell.run(&format!("convctl {migrate} -n default")).await?.exits(2)?.says("leave the namespace out")?;
        let denied = shell.with_kubeconfig(&shell.write("kubeconfig", &three_contexts(bed, "convctl-migrate").await?)?);
        let refusal = denied.run(&format!("convctl {migrate} --context denied")).await?;
        refusal.exits(2)?.says("allows `get` on `customresourcedefinitions.apiextensions.k8s.io`")?;

        let table = shell.run(&format!("convctl {migrate}")).await?;
        table.exits(1)?.says("default/stuck")?.says("it is stuck")?.says("2 objects rewritten")?;
        assert_eq!(table.stderr, "", "only a terminal gets a progress bar");
        assert_eq!((&stored("a").await?["capacity"], &stored("stuck").await?["size"]), (&json!(1), &json!(1)));
        assert_eq!(stored_versions().await?, json!(["v1", "v2"]));

        widgets.widget("v2", "stuck").delete().await?;
        let objects = ["a", "b"].map(|name| json!({"namespace": "default", "name": name}));
        let expected = json!({
            "resourceKind": "CRD", "resource": widgets.target, "crd": widgets.target, "group": widgets.group,
            "kind": "Widget", "plural": "widgets", "storageVersion": "v2", "storedVersions": ["v2"],
            "namespaced": true, "dryRun": false, "fieldManager": "convctl", "objects": objects,
            "succeeded": 2, "gone": 0, "failed": 0, "managersCleared": 0, "keptDataRewritten": 0, "pruned": true,
        });
        assert_eq!(shell.json(&migrate, 0).await?, expected);
        assert_eq!(stored_versions().await?, json!(["v2"]));
        Ok(())
    })
}

/// Waits until `status` finds exactly these problems, and returns its report.
async fn status(shell: &Shell, reasons: &[&str]) -> Result<Value> {
    eventually(&format!("the problems {reasons:?}"), async || {
        let report = shell.json("status", i32::from(!reasons.is_empty())).await?;
        ensure!(column(&report["problems"], "reason") == reasons, "{report:#}");
        ensure!(!column(&report["problems"], "remedy").contains(&""), "{report:#}");
        Ok(report)
    })
    .await
}

#[test]
fn status_shows_what_pods_have_loaded_and_what_the_operator_cannot_report() -> Result<()> {
    fresh("status", async |bed| {
        let (mut widgets, admin) = (Widgets::new(bed, "status"), Shell::new(bed, "status")?);
        status(&admin, &["NoServer"]).await?;
        bed.start_operator(&[]).await?;
        let server = bed.ready_server("main", &json!({"default": true})).await?;
        widgets.install().await?;
        let (pod, path) = (bed.replicas("main", 1).await?.remove(0).name, widgets.wired_path().await?);
        let revision = path.rsplit('/').next().unwrap();

        allow(bed, "viewer", "ours", &json!([{"apiGroups": ["terasky.com"], "resources": ["*"], "verbs": ["list"]}]))
            .await?;
        let viewer = admin.with_kubeconfig(&bed.kubeconfig_for("default", "viewer").await?);
        let unseen = status(&viewer, &[]).await?["unseen"].take();
        let missing = ["`get` on `customresourcedefinitions.apiextensions.k8s.io`", "`list` on `pods`"];
        assert!(
            items(&unseen).count() == 2 && missing.iter().all(|right| unseen.to_string().contains(right)),
            "{unseen:#}"
        );
        viewer.run("convctl status --strict").await?.exits(1)?.says("NOT SEEN")?;

        let rest = json!([
            {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["get"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
            {"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get"]},
        ]);
        allow(bed, "viewer", "rest", &rest).await?;
        let report = eventually("the rights", async || {
            let table = viewer.run("convctl status --strict --server main -o wide").await?;
            table.exits(0)?.says("89 days left")?.says(&revision[..12])?.says("1/1 pods")?;
            let report = viewer.json("status --strict", 0).await?;
            ensure!(report["servers"][0]["pods"][0]["certificateExpiryTime"].is_string(), "{report:#}");
            Ok(report)
        })
        .await?;
        let wiring = json!({"server": "main", "path": path, "revision": revision, "loadedOn": [pod], "missingOn": []});
        assert_eq!(report["configs"][0]["wiring"], wiring);
        let (main, loaded) = (&report["servers"][0], &report["servers"][0]["pods"][0]["loaded"][0]);
        assert_eq!((&loaded["target"], &loaded["revisions"]), (&json!(widgets.target), &json!([revision])));
        assert_eq!(main["pods"][0]["certificateExpiryTime"], main["certificateExpiryTime"]);

        widgets.rules()[0] = rename("spec.capacity", "spec.absent");
        bed.apply(&widgets.config).await?;
        status(&viewer, &["SchemaDrift"]).await?;
        widgets.rules()[0] = rename("spec.capacity", "spec.size");
        bed.apply(&widgets.config).await?;
        status(&viewer, &[]).await?;

        // From here on, every condition stays as good as it was.
        bed.kill_operator().await?;
        let rewire =
            async |conversion: Value| widgets.live_crd().patch(&json!({"spec": {"conversion": conversion}})).await;
        let unknown = path.replace(revision, &"0".repeat(32));
        rewire(json!({"webhook": {"clientConfig": {"service": {"path": unknown}}}})).await?;
        let report = status(&viewer, &["NotObserved", "RevisionNotLoaded"]).await?;
        assert_eq!(report["configs"][0]["wiring"]["missingOn"], json!([pod]));
        rewire(json!({"strategy": "None", "webhook": null})).await?;
        server.patch_status(&json!({"status": {"certificateExpiryTime": "2001-01-01T00:00:00Z"}})).await?;
        let spec = json!({"targetCRD": {"name": widgets.target}});
        bed.apply(&json!({"apiVersion": TERASKY, "kind": "StorageMigration", "metadata": {"name": "m"}, "spec": spec}))
            .await?;
        let report = status(&viewer, &["CertificateExpired", "WiringLost", "NotObserved"]).await?;
        assert_eq!(column(&report["migrations"], "phase"), ["Pending"]);
        let blocked = json!({
            "type": "Ready", "status": "False", "reason": "MissingRights", "message": "a right is missing",
            "observedGeneration": 1, "lastTransitionTime": "2001-01-01T00:00:00Z",
        });
        let blocked = json!({"status": {"phase": "Pending", "conditions": [blocked]}});
        bed.object(TERASKY, "StorageMigration", "m").patch_status(&blocked).await?;
        status(&viewer, &["CertificateExpired", "WiringLost", "MissingRights"]).await?;
        Ok(())
    })
}

#[test]
fn any_key_of_a_live_object_is_data() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "any-key");
        for version in ["v1", "v2"] {
            widgets.spec_fields(version)["open"] = json!({"x-kubernetes-preserve-unknown-fields": true});
        }
        widgets.install().await?;
        let (shell, spec) = (Shell::new(bed, "any-key")?, json!({"open": {"$serde_json::private::RawValue": "text"}}));
        shell.write("crd.json", &widgets.crd)?;
        shell.write("config.json", &widgets.config)?;
        shell.write("widget.json", &widgets.manifest("v2", "odd", &spec))?;
        shell.run("kubectl create -f widget.json").await?.exits(0)?;
        shell.run("convctl test -c config.json --crd crd.json --live").await?.exits(0).map(drop)
    })
}
