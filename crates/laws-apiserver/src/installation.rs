//! A world's CRD and config in a cluster.

use std::cell::Cell;

use anyhow::{Result, ensure};
use conversion_api::{Revision, Target};
use conversion_engine::PRESERVED_PREFIX;
use conversion_laws::{Change, Kind, VERSIONS, Version, World};
use conversion_testbed::{Cluster, Object, eventually};
use kube::Client;
use serde_json::{Value, json};

use crate::twin::RealTwin;

pub const PLURAL: &str = "things";

pub struct Installation<'c> {
    pub cluster: &'c Cluster,
    pub group: String,
    pub twin: RealTwin<'c>,
    changes: u32,
    requests: Cell<usize>,
}

pub fn crd(group: &str, kind: &str, plural: &str, versions: &[Value]) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

impl<'c> Installation<'c> {
    pub async fn start(cluster: &'c Cluster, group: &str, world: &World) -> Result<Self> {
        let twin = RealTwin::install(cluster, group, world).await?;
        let mut installation = Self { cluster, group: group.to_owned(), twin, changes: 0, requests: Cell::new(0) };
        installation.change_to(world).await?;
        // An apiserver may refuse writes for a moment after the first wiring.
        installation.config().wait_for_condition("Ready", "True").await?;
        for _ in cluster.apiservers().iter().filter(|_| world.is_guarded) {
            installation.wait_for_guard(world).await?;
        }
        Ok(installation)
    }

    /// Of each apiserver in turn.
    pub fn client(&self) -> Client {
        let apiservers = self.cluster.apiservers();
        self.requests.update(|count| count + 1);
        apiservers[self.requests.get() % apiservers.len()].client.clone()
    }

    pub fn thing(&self, version: Version, name: &str) -> Object {
        let api_version = format!("{}/{}", self.group, VERSIONS[version]);
        Object::new(self.client(), &api_version, Kind::NAME, &format!("default/{name}"))
    }

    fn target(&self) -> String {
        format!("{PLURAL}.{}", self.group)
    }

    fn live_crd(&self) -> Object {
        self.cluster.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &self.target())
    }

    fn config(&self) -> Object {
        self.cluster.object("terasky.com/v1alpha1", "CRDConversionConfig", &self.group)
    }

    fn crd(&self, world: &World) -> Value {
        let version = |version: Version| {
            json!({
                "name": VERSIONS[version],
                "served": world.served().any(|served| served == version),
                "storage": version == world.storage,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": world.schema(version)},
            })
        };
        crd(&self.group, Kind::NAME, PLURAL, &world.versions().map(version).collect::<Vec<_>>())
    }

    fn probe(&self, world: &World) -> (Object, Value) {
        let api_version = format!("{}/{}", self.group, VERSIONS[world.storage]);
        let metadata = json!({"name": "probe", "namespace": "default"});
        (
            self.thing(world.storage, "probe"),
            json!({"apiVersion": api_version, "kind": Kind::NAME, "metadata": metadata}),
        )
    }

    pub async fn change(&mut self, change: &Change, old: &World, new: &World) -> Result<()> {
        if change.migrates_first() {
            self.migrate().await?;
        }
        if *change != Change::Migrate {
            self.change_to(new).await?;
        }
        if change.migrates_afterwards(old) {
            self.migrate().await?;
        }
        Ok(())
    }

    /// Applies the CRD and the config, and waits until the apiserver converts by them.
    async fn change_to(&mut self, world: &World) -> Result<()> {
        let (mut crd, mut spec) = (self.crd(world), world.config());
        let revision = Revision::new(&Target::from_value(&crd)?, &serde_json::from_value(spec.clone())?).id();
        spec["targetCRD"] = json!({"name": self.target()});
        let config = json!({"apiVersion": "terasky.com/v1alpha1", "kind": "CRDConversionConfig", "metadata": {"name": self.group}, "spec": spec});
        self.cluster.apply(&crd).await?;
        let config = self.cluster.apply(&config).await?;
        eventually("the new revision to be wired", async || {
            let path =
                self.live_crd().get().await?["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"].take();
            let is_wired = path.as_str().is_some_and(|path| path.ends_with(revision.as_str()));
            ensure!(is_wired, "the config's status is {:#}", config.get().await?["status"]);
            Ok(())
        })
        .await?;

        // The apiserver takes up a CRD's changes a moment later, and in order. A warning is one that a client can see.
        self.changes += 1;
        let mark = format!("change {}", self.changes);
        for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            (version["deprecated"], version["deprecationWarning"]) = (true.into(), mark.as_str().into());
        }
        self.cluster.apply(&crd).await?;
        for _ in self.cluster.apiservers() {
            let (probe, manifest) = self.probe(world);
            eventually("the apiserver to take up the CRD", async || {
                let (_, warnings) = probe.dry_run(&manifest).await?;
                ensure!(warnings.iter().any(|warning| warning.contains(&mark)), "it warns of {warnings:?}");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// At the stored version, only the guard would take a forged annotation out.
    async fn wait_for_guard(&self, world: &World) -> Result<()> {
        let ((probe, manifest), forged) = (self.probe(world), format!("{PRESERVED_PREFIX}forged"));
        eventually("the guard", async || {
            probe.create(&manifest).await?;
            let patched = probe.patch(&json!({"metadata": {"annotations": {&forged: "{}"}}})).await;
            probe.delete().await?;
            ensure!(patched?["metadata"]["annotations"][&forged].is_null(), "a forged annotation was stored");
            Ok(())
        })
        .await
    }

    async fn migrate(&self) -> Result<()> {
        let mut convctl = tokio::process::Command::new(&self.cluster.product().convctl);
        convctl.args(["migrate-storage", "--crd", &self.target(), "--settle=0s", "--prune-stored-versions"]);
        convctl.env("KUBECONFIG", self.cluster.kubeconfig());
        let output = convctl.output().await?;
        let [said, complained] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "the migration failed: {said}{complained}");
        Ok(())
    }

    /// The CRD goes first, since deleting its objects needs the webhook.
    pub async fn remove(self) -> Result<()> {
        self.live_crd().delete().await?;
        self.twin.remove().await?;
        self.live_crd().wait_until_gone().await?;
        self.config().delete().await
    }
}
