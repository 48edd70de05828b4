//! An XRD's whole life under Crossplane: the real one if the environment names it, and else the stand-in.

use anyhow::{Context, Result, ensure};
use e2e::{Bed, Crossplane, Object, Shell, XWidgets, condition, eventually, fresh, sample};
use serde_json::{Value, json};

use crate::convctl::items;
use crate::lifecycle::{Retirement, holds};

/// An XRD whose v1 is referenceable, and whose v2 has a further field `weight`.
struct Platform<'b> {
    bed: &'b Bed,
    kinds: XWidgets<'b>,
    user: Retirement,
    has_claims: bool,
}

impl<'b> Platform<'b> {
    /// With v1 alone. `more` is added to the XRD's spec.
    async fn install(bed: &'b Bed, name: &str, api_version: &str, more: &Value) -> Result<Self> {
        let mut kinds = XWidgets::new(bed, name, api_version);
        let spec = &mut kinds.xrd["spec"];
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        (spec["versions"][0]["referenceable"], spec["versions"][1]["referenceable"]) = (json!(true), json!(false));
        spec["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["weight"] =
            json!({"type": "integer"});
        let mut first = kinds.xrd.clone();
        first["spec"]["versions"].as_array_mut().unwrap().truncate(1);
        bed.apply(&first).await?;
        let user = Retirement { shell: Shell::new(bed, name)?, target: format!("--xrd {}", kinds.target) };
        Ok(Self { bed, kinds, user, has_claims: api_version == "v1" })
    }

    async fn add_v2(&mut self, preservation: &str) -> Result<Object> {
        self.kinds.config["spec"]["preservation"] = json!(preservation);
        self.bed.apply(&self.kinds.xrd).await?;
        let config = self.bed.apply(&self.kinds.config).await?;
        config.wait_for_condition("Ready", "True").await?;
        Ok(config)
    }

    /// A cluster-scoped composite cannot compose a namespaced object under every Crossplane.
    fn part_kind(&self) -> (&'static str, &'static str) {
        if self.has_claims { ("rbac.authorization.k8s.io/v1", "ClusterRole") } else { ("v1", "ConfigMap") }
    }

    /// Applies a Composition whose one part says who made it.
    async fn compose(&self, name: &str, version: &str, fuel: &str, maker: &str) -> Result<Object> {
        let (api_version, kind) = self.part_kind();
        let metadata = json!({"labels": {"maker": maker}, "annotations": {"reads": "spec.size"}});
        let part = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        self.bed
            .apply(&self.kinds.composition(name, version, &json!({"fuel": fuel, "xrd-api-version": version}), &part))
            .await
    }

    /// What users write: a claim or, without claims, a composite.
    fn manifest(&self, version: &str, name: &str, fields: &Value, pins: &Value) -> Value {
        let mut manifest = self.kinds.claims.manifest(version, name, fields);
        if self.has_claims {
            manifest["spec"].as_object_mut().unwrap().extend(pins.as_object().unwrap().clone());
        } else {
            (manifest["kind"], manifest["spec"]["crossplane"]) = (json!("XWidget"), pins.clone());
        }
        manifest
    }

    fn object(&self, version: &str, name: &str) -> Object {
        Object::of(self.bed.client(), &self.manifest(version, name, &json!({}), &json!({}))).unwrap()
    }

    async fn write(&self, version: &str, name: &str, fields: &Value, pins: &Value) -> Result<()> {
        let manifest = self.manifest(version, name, fields, pins);
        eventually("the kind to be served", async || self.object(version, name).apply_as("gitops", &manifest).await)
            .await
            .map(drop)
    }

    async fn composite(&self, version: &str, name: &str) -> Result<Object> {
        if !self.has_claims {
            return Ok(self.object(version, name));
        }
        let claim = self.object(version, name).get().await?;
        let bound = claim["spec"]["resourceRef"]["name"].as_str().context("the claim is not bound")?;
        Ok(self.bed.object(&self.kinds.claims.api_version(version), "XWidget", bound))
    }

    /// Waits until an object and its composite are Synced with these fields and no others, and returns the one part,
    /// which must be of this maker.
    async fn settled(&self, version: &str, name: &str, fields: &Value, maker: &str) -> Result<Value> {
        eventually(&format!("{name} to be made by {maker}"), async || {
            let composite = self.composite(version, name).await?.get().await?;
            for object in [&self.object(version, name).get().await?, &composite] {
                let is_whole =
                    ["size", "capacity", "note", "weight"].iter().all(|key| object["spec"][key] == fields[key]);
                ensure!(is_whole && condition(object, "Synced")["status"] == "True", "it is {object:#}");
            }
            let (api_version, kind) = self.part_kind();
            let mut parts = self.bed.object(api_version, kind, "any").siblings().await?;
            parts.retain(|part| part["metadata"]["ownerReferences"][0]["uid"] == composite["metadata"]["uid"]);
            ensure!(parts.len() == 1 && parts[0]["metadata"]["labels"]["maker"] == maker, "its parts are {parts:#?}");
            Ok(parts.remove(0))
        })
        .await
    }

    /// A field that the referenceable version lacks is set, changed and removed.
    async fn edit_a_newer_field(&self, name: &str, maker: &str) -> Result<()> {
        for fields in [
            json!({"capacity": 5, "weight": 1}),
            json!({"capacity": 5, "weight": 2}),
            json!({"capacity": 5}),
            json!({"capacity": 5, "weight": 6}),
        ] {
            self.write("v2", name, &fields, &json!({})).await?;
            self.settled("v2", name, &fields, maker).await?;
        }
        Ok(())
    }

    async fn retarget(&self, flags: &str, code: i32) -> Result<Value> {
        self.user.shell.json(&format!("retarget {} --to v2 {flags}", self.user.target), code).await
    }

    /// The check of this name, once it holds v1.
    async fn held_by(&self, check: &str) -> Result<Value> {
        eventually(&format!("{check} to hold v1"), async || {
            let report = self.user.advice("v1").await?;
            let found = items(&report["checks"]).find(|it| it["name"] == check && it["holds"] == true);
            found.cloned().with_context(|| format!("it is held by {:?}", holds(&report)))
        })
        .await
    }
}

async fn start(bed: &Bed) -> Result<Crossplane> {
    let crossplane = Crossplane::start(bed).await?;
    bed.start_admitting_operator(&[]).await?;
    bed.ready_server("main", &json!({"default": true})).await?;
    Ok(crossplane)
}

async fn whole_life(bed: &Bed, api_version: &str) -> Result<()> {
    let _crossplane = start(bed).await?;
    let mut platform =
        Platform::install(bed, "life", api_version, &json!({"defaultCompositionRef": {"name": "gas"}})).await?;
    platform.compose("gas", "v1", "gas", "first-gas").await?;
    platform.compose("wood", "v1", "wood", "wood").await?;
    let selector = json!({"matchLabels": {"fuel": "wood", "xrd-api-version": "v1"}});
    let objects = [
        ("manual", json!({"compositionUpdatePolicy": "Manual"}), "first-gas"),
        ("defaulted", json!({}), "gas"),
        ("pinned", json!({"compositionRef": {"name": "wood"}}), "wood"),
        ("selected", json!({"compositionSelector": selector}), "wood"),
    ];
    let mut parts = Vec::new();
    for (size, (name, pins, maker)) in objects.iter().enumerate() {
        let fields = json!({"size": size, "note": name});
        platform.write("v1", name, &fields, pins).await?;
        parts.push(platform.settled("v1", name, &fields, maker).await?);
        // The first stays at the first revision.
        platform.compose("gas", "v1", "gas", "gas").await?;
    }
    let config = platform.add_v2("Guarded").await?;
    // The garbage collector takes up to 30 s to notice a version, and this test may need less for all its steps.
    bed.restart_controller_manager().await?;
    platform.edit_a_newer_field("newer", "gas").await?;

    if platform.has_claims {
        let (claim, composite) = (platform.object("v2", "pinned"), platform.composite("v2", "pinned").await?);
        for (object, reference) in [(claim.get().await?, "resourceRef"), (composite.get().await?, "claimRef")] {
            assert_eq!(object["spec"][reference]["apiVersion"], platform.kinds.claims.api_version("v2"));
        }
    }

    let steps = platform.user.follow_to_the_end().await?;
    let position = |about: &str| {
        steps.iter().position(|step| step.contains(about)).with_context(|| format!("no `{about}` in {steps:#?}"))
    };
    let order = [
        "copy the Compositions",
        "storage version",
        "rewrite every",
        "delete the Compositions",
        "deprecated",
        "stop serving",
        "remove v1",
    ];
    assert!(order.map(position).into_iter().collect::<Result<Vec<_>>>()?.is_sorted(), "{steps:#?}");
    assert!(
        platform.user.shell.read("compositions-v2.yaml")?.contains("# Change: spec.size becomes spec.capacity in v2")
    );
    config.wait_until_gone().await?;
    let xrd = platform.kinds.live_xrd().get().await?;
    assert_eq!((items(&xrd["spec"]["versions"]).count(), xrd["spec"].get("conversion")), (1, None));

    platform.settled("v2", "newer", &json!({"capacity": 5, "weight": 6}), "gas").await?;
    platform.write("v2", "fresh", &json!({"capacity": 1}), &json!({})).await?;
    platform.settled("v2", "fresh", &json!({"capacity": 1}), "gas").await?;
    for (size, ((name, _, maker), before)) in objects.iter().zip(parts).enumerate() {
        let part = platform.settled("v2", name, &json!({"capacity": size, "note": name}), maker).await?;
        assert_eq!(part["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(part["metadata"]["ownerReferences"][0]["apiVersion"], platform.kinds.claims.api_version("v2"));
        let (object, composite) = (platform.object("v2", name), platform.composite("v2", name).await?);
        let edited = object.patch(&json!({"spec": {"capacity": 9}})).await?;
        let names_v1 = |text: &str| edited["spec"].to_string().contains(text);
        assert!(!names_v1(".test/v1") && !names_v1(r#""xrd-api-version":"v1""#), "{edited:#}");
        platform.settled("v2", name, &json!({"capacity": 9, "note": name}), maker).await?;
        object.delete().await?;
        for gone in [object, composite, Object::of(bed.client(), &with_kind(part, platform.part_kind()))?] {
            gone.wait_until_gone().await?;
        }
    }
    Ok(())
}

/// The items of a built-in kind's list do not say what they are.
fn with_kind(mut item: Value, (api_version, kind): (&str, &str)) -> Value {
    (item["apiVersion"], item["kind"]) = (json!(api_version), json!(kind));
    item
}

#[test]
fn a_namespaced_xrd_goes_from_v1_to_v2_by_the_printed_steps() -> Result<()> {
    fresh("life-namespaced", async |bed| whole_life(bed, "v2").await)
}

#[test]
fn a_legacy_xrd_with_claims_goes_from_v1_to_v2_by_the_printed_steps() -> Result<()> {
    fresh("life-legacy", async |bed| whole_life(bed, "v1").await)
}

#[test]
fn legacy_objects_move_only_to_a_clear_counterpart_and_what_is_left_behind_is_named() -> Result<()> {
    fresh("retarget", async |bed| {
        let _crossplane = start(bed).await?;
        let mut platform = Platform::install(bed, "moves", "v1", &json!({})).await?;
        platform.compose("kiln", "v1", "gas", "old").await?;
        let config = platform.add_v2("Annotations").await?;
        platform.edit_a_newer_field("a", "old").await?;
        platform.write("v1", "b", &json!({"size": 2}), &json!({})).await?;
        platform.settled("v1", "b", &json!({"size": 2}), "old").await?;
        let (shell, xrd) = (&platform.user.shell, &platform.kinds.target);
        shell.run(&format!("convctl retire --crd {xrd} --version v1")).await?.exits(2)?.says(&platform.user.target)?;
        let status = config.get().await?;
        assert_eq!(
            ["ConversionPropagated", "PackageManaged"].map(|it| &condition(&status, it)["status"]),
            ["True", "False"]
        );
        assert_eq!(
            status["status"]["generatedCRDs"][1],
            json!({"name": platform.kinds.claims.target, "propagated": true})
        );
        let metrics = bed.operator_metrics().await?;
        for series in ["conversion_propagated", "propagation_lag_seconds_count"] {
            assert!(sample(&metrics, &format!("dco_manager_{series}{{target=\"{xrd}\"}}")) >= Some(1.0), "{metrics}");
        }

        for name in ["oven", "forge"] {
            platform.compose(name, "v2", "gas", name).await?;
        }
        let before = platform.kinds.live_xrd().get().await?["spec"].take();
        assert!(platform.retarget("", 1).await?["refusals"][0].to_string().contains("any of forge, oven"));
        let tried = platform.retarget("--map kiln=forge --dry-run", 0).await?;
        assert_eq!(items(&tried["objects"]).filter(|it| it["state"] == "ToMove" && it["to"] == "forge").count(), 4);
        assert_eq!(platform.kinds.live_xrd().get().await?["spec"], before);

        for states in [["Moved", "Waiting"], ["Unchanged", "Waiting"]] {
            let report = platform.retarget("--map kiln=forge --canary 50%", 0).await?;
            let claims = items(&report["objects"]).filter(|it| it["kind"] == "Widget");
            assert_eq!(claims.map(|it| &it["state"]).collect::<Vec<_>>(), states, "{report:#}");
        }
        assert!(platform.held_by("synced").await?["detail"].to_string().contains("XWidget b-"));
        shell.run("convctl status").await?.exits(1)?.says("LeftBehind")?.says("convctl retarget")?;
        let status = shell.json(&format!("crossplane status {xrd}"), 0).await?;
        let used: Vec<_> = items(&status["compositions"]).map(|it| json!([it["name"], it["composites"]])).collect();
        assert_eq!(json!(used), json!([["forge", 1], ["kiln", 1], ["oven", 0]]));
        platform.retarget("--map kiln=forge", 0).await?;
        platform.settled("v2", "a", &json!({"capacity": 5, "weight": 6}), "forge").await?;

        // What a release that did not convert references has left in etcd.
        let stale = json!({"spec": {"claimRef": {"apiVersion": platform.kinds.claims.api_version("v1")}}});
        // A pass that is under way may put it right again.
        eventually("the claim to be unbound", async || {
            platform.composite("v2", "b").await?.patch(&stale).await?;
            ensure!(condition(&platform.object("v2", "b").get().await?, "Synced")["status"] == "False");
            Ok(())
        })
        .await?;
        platform.object("v2", "b").patch(&json!({"spec": {"capacity": 3}})).await?;
        let mend = platform.held_by("synced").await?["step"]["command"].take();
        assert!(mend.to_string().contains("migrate-storage"), "{mend}");
        platform.user.run(mend.as_str().unwrap()).await?;
        platform.settled("v2", "b", &json!({"capacity": 3}), "forge").await?;

        // Nothing is lost by going back.
        for (to, chosen, maker) in [("v1", "forge=kiln", "old"), ("v2", "kiln=forge", "forge")] {
            platform.user.advice(to).await?;
            platform.user.run(&format!("convctl retarget --xrd {xrd} --to {to} --map {chosen}")).await?;
            platform.settled("v2", "a", &json!({"capacity": 5, "weight": 6}), maker).await?;
        }

        let mut parent = XWidgets::new(bed, "parent", "v1").composition(
            "parent",
            "v1",
            &json!({}),
            &json!({"apiVersion": "a.test/v1", "kind": "Input"}),
        );
        parent["spec"]["pipeline"][0]["input"]["template"] =
            json!(format!("apiVersion: {}\nkind: XWidget", platform.kinds.claims.api_version("v1")));
        bed.apply(&parent).await?;
        assert!(platform.held_by("emitted").await?["detail"].to_string().contains("in parent"));
        let group = &platform.kinds.claims.group;
        parent["spec"]["pipeline"][0]["input"]["template"] =
            json!(format!("apiVersion: {group}/v2\nkind: XWidget\n---\napiVersion: {group}/v1\nkind: XOther"));
        bed.apply(&parent).await?;
        assert!(!holds(&platform.user.advice("v1").await?).contains(&"emitted"));

        let package = bed
            .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "package"}}))
            .await?
            .get()
            .await?;
        let owner = json!({"apiVersion": "pkg.invalid/v1", "kind": "ConfigurationRevision", "name": "kilns-1", "uid": package["metadata"]["uid"]});
        platform.kinds.live_xrd().patch(&json!({"metadata": {"ownerReferences": [owner]}})).await?;
        config.wait_for_condition("PackageManaged", "True").await?;
        shell
            .run(&format!("convctl retarget --xrd {xrd} --to v1 --map forge=kiln"))
            .await?
            .exits(1)?
            .says("kilns-1 would undo")
            .map(drop)
    })
}

#[test]
fn a_legacy_xrds_enforced_composition_is_recreated_under_its_name() -> Result<()> {
    fresh("enforced", async |bed| {
        let _crossplane = start(bed).await?;
        let mut platform =
            Platform::install(bed, "enforced", "v1", &json!({"enforcedCompositionRef": {"name": "only"}})).await?;
        let composition = platform.compose("only", "v1", "gas", "first").await?;
        for (name, policy) in [("automatic", "Automatic"), ("manual", "Manual")] {
            platform.write("v1", name, &json!({"size": 1}), &json!({"compositionUpdatePolicy": policy})).await?;
            platform.settled("v1", name, &json!({"size": 1}), "first").await?;
        }
        platform.compose("only", "v1", "gas", "only").await?;
        platform.settled("v1", "automatic", &json!({"size": 1}), "only").await?;
        platform.add_v2("Annotations").await?;
        assert!(
            platform.held_by("enforcedComposition").await?["step"].to_string().contains("to its newest revision first")
        );
        let newest = platform.composite("v1", "automatic").await?.get().await?["spec"]["compositionRevisionRef"].take();
        platform.object("v1", "manual").patch(&json!({"spec": {"compositionRevisionRef": newest}})).await?;
        platform.settled("v1", "manual", &json!({"size": 1}), "only").await?;
        assert!(platform.retarget("", 1).await?["refusals"][0].to_string().contains("recreate it under its name"));
        assert!(platform.user.follow_to_the_end().await?[0].contains("recreate only"));
        assert_eq!(
            composition.get().await?["spec"]["compositeTypeRef"]["apiVersion"],
            platform.kinds.claims.api_version("v2")
        );
        for name in ["automatic", "manual"] {
            platform.settled("v2", name, &json!({"capacity": 1}), "only").await?;
        }
        Ok(())
    })
}
