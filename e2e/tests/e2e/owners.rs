//! The `ownerReferences` that name a retiring version, and the survey of a whole cluster's versions.

use anyhow::{Result, ensure};
use e2e::{Bed, Object, Shell, Widgets, eventually, fresh, wait_for_reason};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::convctl::items;
use crate::lifecycle::{Retirement, holds};

async fn child(bed: &Bed, kind: &str, name: &str, owner: &Value) -> Result<Object> {
    let (api_version, of) = (&owner["apiVersion"], &owner["metadata"]);
    let reference = json!({"apiVersion": api_version, "kind": "Widget", "name": of["name"], "uid": of["uid"], "blockOwnerDeletion": true});
    let metadata = json!({"name": name, "namespace": "default", "labels": {"a": "b"}, "ownerReferences": [reference]});
    bed.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"a": "Yg=="}})).await
}

/// A user who may read the target, its objects and its config, and nothing else.
async fn reader(bed: &Bed, shell: &Shell, group: &str) -> Result<Shell> {
    let rule = json!({"apiGroups": [group, "terasky.com", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]});
    bed.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": [rule]})).await?;
    let bind = "kubectl create clusterrolebinding reader --clusterrole reader --serviceaccount default:reader";
    shell.run(&format!("kubectl create serviceaccount reader && {bind}")).await?.exits(0)?;
    Ok(shell.with_kubeconfig(&bed.kubeconfig_for("default", "reader").await?))
}

#[test]
fn after_a_version_is_retired_each_child_is_collected_with_its_owner_and_none_before() -> Result<()> {
    fresh("owners", async |bed| {
        bed.start_operator(&[]).await?;
        bed.ready_server("main", &json!({"default": true})).await?;
        let mut widgets = Widgets::new(bed, "owners");
        let names = ["background", "foreground"];
        let manifests = names.map(|name| widgets.manifest("v1", name, &json!({"size": 1})));
        widgets.store_old(bed, manifests.into_iter()).await?;
        // Or the garbage collector would not know the kind for up to 30 s.
        bed.restart_controller_manager().await?;
        let mut children = Vec::new();
        for (name, kind) in names.into_iter().zip(["ConfigMap", "Secret"]) {
            let child = child(bed, kind, name, &widgets.widget("v1", name).get().await?).await?;
            children.push((child.get().await?, child));
        }
        let user = Retirement { shell: Shell::new(bed, "owners")?, target: format!("--crd {}", widgets.target) };
        let report = user.advice("v1").await?;
        assert!(
            report["checks"].to_string().contains("such as configmaps default/background, secrets default/foreground"),
            "{report:#}"
        );
        let unserve = format!("convctl versions {} --check-unserve v1", user.target);
        user.shell.run(&unserve).await?.exits(1)?.says("ownerReferences of 2 objects")?;

        let migration = bed.migration("owners", &widgets.retiring_v1(&json!({"ownerReferences": true}))).await?;
        assert!(wait_for_reason(&migration, "Ready", "MissingRights").await?.contains("migration.ownerReferences"));
        let flags = bed
            .allow_migration("owners", &json!({"crds": [widgets.target], "ownerReferences": ["configmaps"]}))
            .await?;
        bed.start_operator(&flags.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let done = migration.wait_for_condition("Ready", "True").await?;
        assert_eq!(done["status"]["ownerReferences"], json!({"rewritten": 1, "failed": 0}));
        migration.delete().await?;
        let report = user.advice("v1").await?;
        assert!(
            holds(&report).contains(&"ownerReferences") && !report.to_string().contains("configmaps"),
            "{report:#}"
        );

        assert!(user.follow_to_the_end().await?.iter().any(|step| step.contains("ownerReferences")));
        let retire = format!("convctl retire {} --version v1", user.target);
        reader(bed, &user.shell, &widgets.group)
            .await?
            .run(&retire)
            .await?
            .exits(0)?
            .says("as far as could be seen")?
            .says("secrets")?;

        // An orphan shows when the collector has caught up.
        let mut absent = widgets.widget("v2", names[0]).get().await?;
        absent["metadata"] = json!({"name": "absent", "uid": "00000000-0000-0000-0000-000000000000"});
        child(bed, "ConfigMap", "orphan", &absent).await?.wait_until_gone().await?;
        for ((mut before, child), (name, how)) in
            children.into_iter().zip(names.into_iter().zip([DeleteParams::background(), DeleteParams::foreground()]))
        {
            let after = child.get().await?;
            before["metadata"]["ownerReferences"][0]["apiVersion"] = json!(widgets.api_version("v2"));
            before["metadata"]["resourceVersion"] = after["metadata"]["resourceVersion"].clone();
            assert_eq!(after, before);
            widgets.widget("v2", name).delete_with(&how).await?;
            child.wait_until_gone().await?;
            widgets.widget("v2", name).wait_until_gone().await?;
        }
        Ok(())
    })
}

#[test]
fn versions_lists_each_crd_that_has_something_to_do_with_no_operator() -> Result<()> {
    fresh("survey", async |bed| {
        let shell = Shell::new(bed, "survey")?;
        assert_eq!(shell.json("versions", 0).await?["findings"], json!([]));
        let install = async |name: &str, has_object: bool, edit: &dyn Fn(&mut Value)| {
            let mut widgets = Widgets::new(bed, name);
            if name != "differing" {
                *widgets.spec_fields("v2") = widgets.spec_fields("v1").clone();
                widgets.crd["spec"]["versions"][1]["schema"] = widgets.crd["spec"]["versions"][0]["schema"].clone();
            }
            bed.apply(&widgets.crd).await?;
            if has_object {
                eventually("the kind", async || widgets.create("v1", "one", &json!({"size": 1})).await).await?;
            }
            edit(&mut widgets.crd["spec"]);
            bed.apply(&widgets.crd).await.map(drop)
        };
        let webhook = |spec: &mut Value| {
            let client = json!({"service": {"namespace": "default", "name": "absent"}});
            spec["conversion"] =
                json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        };
        let deprecate = |spec: &mut Value| spec["versions"][0]["deprecated"] = json!(true);
        install("alike", true, &|_| ()).await?;
        install("deprecated", true, &deprecate).await?;
        install("deprecated-unused", false, &deprecate).await?;
        install("differing", false, &|_| ()).await?;
        install("down", true, &webhook).await?;
        install("down-empty", false, &webhook).await?;
        install("moved", true, &|spec| {
            (spec["versions"][0]["storage"], spec["versions"][1]["storage"]) = (json!(true), json!(false));
        })
        .await?;
        let expected = [
            "deprecated DeprecatedVersionWritten",
            "differing NoConversion",
            "down WebhookNotAnswering",
            "down-empty WebhookNotAnswering",
            "moved OldStoredVersions",
        ];
        eventually("the apiserver to take up the webhooks", async || {
            let report = shell.json("versions", 1).await?;
            let brief = |it: &Value| {
                format!("{} {}", it["crd"].as_str().unwrap().split('.').nth(1).unwrap(), it["reason"].as_str().unwrap())
            };
            let mut found: Vec<_> = items(&report["findings"]).map(brief).collect();
            found.sort();
            ensure!(found == expected, "{report:#}");
            Ok(())
        })
        .await?;

        // Its one object is stored in another version now, so it cannot be listed, and may be anyone's child.
        let mut down = Widgets::new(bed, "down").live_crd().get().await?;
        (down["spec"]["versions"][0]["storage"], down["spec"]["versions"][1]["storage"]) = (json!(true), json!(false));
        let down = Object::of(bed.client(), &down)?.replace(&down).await?;
        let check = "convctl versions --crd widgets.deprecated-unused.example.test --check-unserve v1";
        eventually("the failed search to count", async || {
            shell.run(check).await?.exits(1)?.says("could not be searched").map(drop)
        })
        .await?;
        let mut mended = down.clone();
        (mended["spec"]["conversion"], mended["metadata"]["resourceVersion"]) = (Value::Null, Value::Null);
        Object::of(bed.client(), &down)?.replace(&mended).await?;
        eventually("the search to succeed", async || shell.run(check).await?.exits(0).map(drop)).await?;

        let file = shell.write("crd.json", &Widgets::new(bed, "deprecated").crd)?;
        let report = shell.json(&format!("versions --crd {} --check-unserve v1", file.display()), 1).await?;
        let v1 = &report["versions"][0];
        assert_eq!(
            (&v1["deprecated"], &v1["stored"], &v1["writers"][0]["example"]),
            (&json!(true), &json!(false), &json!("default/one"))
        );

        let alike = Widgets::new(bed, "alike");
        alike.widget("v2", "one").delete().await?;
        for name in ["a", "b"] {
            alike.create("v2", name, &json!({})).await?;
        }
        let check = format!("convctl versions --crd {} --check-unserve v1 --max-samples", alike.target);
        shell.run(&format!("{check} 2")).await?.exits(0)?;
        shell.run(&format!("{check} 1")).await?.exits(1)?.says("not every object was read").map(drop)
    })
}
