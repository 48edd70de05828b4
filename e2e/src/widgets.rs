//! The kind that most tests convert. `v1` calls a field `spec.size`, and `v2`, which is stored, `spec.capacity`.

use anyhow::{Context, Result, ensure};
use conversion_testbed::{
    Object, Replica, Traffic,
    http::{self, Connection},
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::{Bed, TERASKY};

/// A FieldRename rule.
pub fn rename(hub_path: &str, spoke_path: &str) -> Value {
    json!({"strategy": "FieldRename", "fieldRename": {"hubPath": hub_path, "spokePath": spoke_path}})
}

/// One test's own Widget kind. Change `crd` and `config` before or between applies.
pub struct Widgets<'b> {
    bed: &'b Bed,
    /// `<name>.example.test`.
    pub group: String,
    /// The CRD's name.
    pub target: String,
    pub crd: Value,
    /// A CRDConversionConfig called `<name>`, for the default server.
    pub config: Value,
}

impl<'b> Widgets<'b> {
    /// Only builds the manifests.
    pub fn new(bed: &'b Bed, name: &str) -> Self {
        let group = format!("{name}.example.test");
        let target = format!("widgets.{group}");
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": target},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [version("v1", "size", "state"), version("v2", "capacity", "phase")],
            },
        });
        let config = json!({
            "apiVersion": TERASKY,
            "kind": "CRDConversionConfig",
            "metadata": {"name": name},
            "spec": {
                "targetCRD": {"name": target},
                "hubVersion": "v2",
                "spokes": [{"version": "v1", "rules": [rename("spec.capacity", "spec.size"), rename("status.phase", "status.state")]}],
            },
        });
        Self { bed, group, target, crd, config }
    }

    /// Pins the config to a server.
    #[must_use]
    pub fn on(mut self, server: &str) -> Self {
        self.config["spec"]["webhookServerRef"] = json!({"name": server});
        self
    }

    /// The `properties` of a version's `spec` in the CRD's manifest.
    pub fn spec_fields(&mut self, version: &str) -> &mut Value {
        let mut versions = self.crd["spec"]["versions"].as_array_mut().into_iter().flatten();
        let version = versions.find(|candidate| candidate["name"] == version).expect("the CRD has this version");
        &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    }

    /// The rules for `v1` in the config's manifest.
    pub fn rules(&mut self) -> &mut Vec<Value> {
        self.config["spec"]["spokes"][0]["rules"].as_array_mut().expect("the config has rules")
    }

    /// Applies both manifests, and waits until the config is ready and the apiserver converts.
    pub async fn install(&self) -> Result<()> {
        self.bed.apply(&self.crd).await?;
        self.bed.apply(&self.config).await?.wait_for_condition("Ready", "True").await?;
        self.wait_until_converting().await
    }

    /// The apiserver takes up a CRD's new wiring a moment after it is written.
    pub async fn wait_until_converting(&self) -> Result<()> {
        let (manifest, object) = (self.manifest("v1", "probe", &json!({"size": 1})), self.widget("v1", "probe"));
        conversion_testbed::eventually("the apiserver to convert", async || {
            let created = object.apply(&manifest).await?;
            // Where v1 is stored, only this read needs the webhook.
            let converted = self.widget("v2", "probe").get().await;
            object.delete().await?;
            let converted = converted?;
            ensure!(created["spec"]["size"] == 1 && converted["spec"]["capacity"] == 1, "it stored {converted}");
            Ok(())
        })
        .await
    }

    pub fn live_crd(&self) -> Object {
        self.bed.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &self.target)
    }

    pub fn live_config(&self) -> Object {
        self.bed.object(TERASKY, "CRDConversionConfig", self.config["metadata"]["name"].as_str().unwrap_or_default())
    }

    /// The live CRD's `spec.conversion.webhook.clientConfig.service`, or null.
    pub async fn wired_service(&self) -> Result<Value> {
        Ok(self.live_crd().get().await?["spec"]["conversion"]["webhook"]["clientConfig"]["service"].clone())
    }

    pub async fn wired_path(&self) -> Result<String> {
        Ok(self.wired_service().await?["path"].as_str().context("the CRD is not wired")?.to_owned())
    }

    /// Connects to a pod as the apiserver would, with the name and roots in the live CRD.
    pub async fn connect(&self, replica: &Replica) -> Result<Connection> {
        Connection::over(self.handshake(replica).await?).await
    }

    /// The stream under [`Self::connect`], for a request that is written by hand.
    pub async fn handshake(&self, replica: &Replica) -> Result<TlsStream<TcpStream>> {
        let mut client = self.live_crd().get().await?["spec"]["conversion"]["webhook"]["clientConfig"].take();
        let roots: ByteString = serde_json::from_value(client["caBundle"].take())?;
        let [name, namespace] = ["name", "namespace"].map(|key| client["service"][key].as_str().unwrap_or_default());
        let host = format!("{name}.{namespace}.svc");
        http::tls(replica.conversion, &host, &String::from_utf8(roots.0)?).await
    }

    /// A ConversionReview that asks for `count` Widgets of size 1 at `v2`.
    pub fn review_body(&self, count: usize) -> String {
        let objects = vec![self.manifest("v1", "w", &json!({"size": 1})); count];
        let request = json!({"uid": "review", "desiredAPIVersion": self.api_version("v2"), "objects": objects});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}).to_string()
    }

    /// Sends a review of one Widget, and returns its `response`.
    pub async fn review(&self, connection: &mut Connection, path: &str) -> Result<Value> {
        Ok(connection.post(path, self.review_body(1)).await?.json()?["response"].take())
    }

    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }

    /// A Widget in the namespace `default`.
    pub fn widget(&self, version: &str, name: &str) -> Object {
        self.bed.object(&self.api_version(version), "Widget", &format!("default/{name}"))
    }

    pub fn manifest(&self, version: &str, name: &str, spec: &Value) -> Value {
        let metadata = json!({"name": name, "namespace": "default"});
        json!({"apiVersion": self.api_version(version), "kind": "Widget", "metadata": metadata, "spec": spec})
    }

    pub async fn create(&self, version: &str, name: &str, spec: &Value) -> Result<Value> {
        self.widget(version, name).create(&self.manifest(version, name, spec)).await
    }

    /// Starts a loop that writes a Widget at `v1` and reads it at `v2`.
    pub async fn traffic(&self) -> Result<Traffic> {
        self.widget("v1", "traffic").apply(&self.manifest("v1", "traffic", &json!({"size": 0}))).await?;
        let client = self.bed.strict_client();
        let [old, new] = ["v1", "v2"]
            .map(|version| Object::new(client.clone(), &self.api_version(version), "Widget", "default/traffic"));
        Traffic::across_versions((old, "size"), (new, "capacity")).await
    }
}

fn version(name: &str, size: &str, state: &str) -> Value {
    let spec = json!({"type": "object", "properties": {size: {"type": "integer"}, "note": {"type": "string"}}});
    let status = json!({"type": "object", "properties": {state: {"type": "string"}}});
    json!({
        "name": name,
        "served": true,
        "storage": name == "v2",
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
    })
}
