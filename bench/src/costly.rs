//! Configs and objects that are small to write and costly to compile or convert.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::{Bench, load::Review, server::Server};

/// A kind with two versions and preservation.
pub struct Kind {
    pub name: String,
    /// The fields of `spec` at v1, and at the hub v2.
    fields: [Value; 2],
    stored: &'static str,
    rules: Vec<Value>,
}

impl Kind {
    /// Each pattern repeats a Unicode class.
    pub fn patterns(count: usize) -> Self {
        let rule = |index| {
            let body = json!({"hubPath": format!("spec.b{index}"), "pattern": r"^(?P<x>\pL{1,150})$",
                "spokeFields": {"x": format!("spec.a{index}")}, "joinTemplate": "{{.x}}"});
            json!({"strategy": "ScalarToFields", "scalarToFields": body})
        };
        Self::of_strings(format!("patterns-{count}"), count, (0..count).map(rule).collect())
    }

    /// Each rule names a field that does not exist, among as many that do.
    pub fn misspelt(count: usize) -> Self {
        let rule = |index| rename(&format!("spec.bb{index}"), &format!("spec.a{index}"));
        Self::of_strings(format!("misspelt-{count}"), count, (0..count).map(rule).collect())
    }

    pub fn enum_rows(count: usize) -> Self {
        let values = |prefix: &str| (0..count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>();
        let rows: Vec<_> =
            values("a").iter().zip(values("b")).map(|(spoke, hub)| json!({"hub": hub, "spoke": spoke})).collect();
        let rule = json!({"strategy": "EnumRemap", "enumRemap": {"path": "spec.level", "mapping": rows}});
        let fields = ["a", "b"].map(|prefix| json!({"level": {"type": "string", "enum": values(prefix)}}));
        Self { name: format!("enum-{count}"), fields, stored: "v2", rules: vec![rule] }
    }

    /// For each item, CEL compares every number of a list with every other.
    pub fn cel_per_item(name: &str) -> Self {
        let cel = json!({"hubPaths": ["xs"], "spokePaths": ["num"], "spokeToHub": r#"{"xs": [self.num]}"#,
            "hubToSpoke": r#"{"num": size(self.xs.filter(x, self.xs.exists(y, y > x)))}"#});
        let fields =
            [json!({"num": {"type": "integer"}}), json!({"xs": {"type": "array", "items": {"type": "integer"}}})];
        let rules = vec![for_each("spec.items", &json!({"strategy": "CEL", "cel": cel}))];
        Self { name: name.to_owned(), fields: fields.map(|item| json!({"items": list_of(&item)})), stored: "v2", rules }
    }

    /// v1 shows a port only in the mode `tls`, and keeps the others hidden. Another list has a field renamed.
    pub fn ports(name: &str) -> Self {
        let fields = [("securePort", "a"), ("port", "b")].map(|(port, other)| {
            let text = json!({"type": "string"});
            let mut ports = list_of(&json!({"name": text, "mode": text, port: {"type": "integer"}}));
            ports["items"]["required"] = json!(["name"]);
            ports["x-kubernetes-list-type"] = json!("map");
            ports["x-kubernetes-list-map-keys"] = json!(["name"]);
            json!({"ports": ports, "others": list_of(&json!({other: text}))})
        });
        let mut secure = rename("port", "securePort");
        secure["when"] = json!({"path": "mode", "equals": "tls"});
        let rules = vec![for_each("spec.ports", &secure), for_each("spec.others", &rename("b", "a"))];
        Self { name: name.to_owned(), fields, stored: "v1", rules }
    }

    fn of_strings(name: String, count: usize, rules: Vec<Value>) -> Self {
        let fields = ["a", "b"].map(|prefix| {
            (0..count)
                .map(|index| (format!("{prefix}{index}"), json!({"type": "string"})))
                .collect::<Map<_, _>>()
                .into()
        });
        Self { name, fields, stored: "v2", rules }
    }

    pub async fn install(&self, bench: &Bench<'_>, server: &str) -> Result<()> {
        bench.install(server, &[]).await?;
        bench.cluster.apply(&self.crd()).await?;
        bench.cluster.apply(&self.config(server)).await.map(drop)
    }

    pub fn crd(&self) -> Value {
        let version = |(name, fields): (&str, &Value)| {
            let root = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
            json!({"name": name, "served": true, "storage": name == self.stored, "schema": {"openAPIV3Schema": root}})
        };
        let versions: Vec<_> = ["v1", "v2"].into_iter().zip(&self.fields).map(version).collect();
        let names = json!({"kind": "Thing", "plural": "things"});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.target()},
            "spec": {"group": self.group(), "scope": "Namespaced", "names": names, "versions": versions},
        })
    }

    pub fn config(&self, server: &str) -> Value {
        json!({
            "apiVersion": "terasky.com/v1alpha1",
            "kind": "CRDConversionConfig",
            "metadata": {"name": self.name},
            "spec": {"targetCRD": {"name": self.target()}, "webhookServerRef": {"name": server}, "hubVersion": "v2",
                "preservation": "Annotations", "spokes": [{"version": "v1", "rules": self.rules}]},
        })
    }

    /// For [`Self::cel_per_item`]: a read at v1. Its answer is right only for an object within the budget.
    pub fn read_of_numbers(&self, items: usize, numbers: usize) -> Review {
        let object = self.object("v2", &json!({"items": vec![json!({"xs": vec![0; numbers]}); items]}));
        Review::at(&self.target(), &object, self.object("v1", &json!({"items": vec![json!({"num": 0}); items]})), 1)
    }

    /// For [`Self::ports`]: a write of many small items, which take far more memory than text.
    pub fn write_of_items(&self, items: usize) -> Review {
        let [v1, v2] = [("v1", "a"), ("v2", "b")]
            .map(|(version, key)| self.object(version, &json!({"others": vec![json!({key: "x"}); items]})));
        Review::at(&self.target(), &v2, v1, 1)
    }

    /// For [`Self::ports`]: a read at v2, after an edit at v1 that clashes with every hidden port.
    pub async fn read_after_clash(&self, server: &Server, ports: usize) -> Result<Review> {
        let object = |version: &str, key: &str, port: &Value| {
            let named = |index| {
                let mut port = port.clone();
                port["name"] = json!(format!("n{index}"));
                port
            };
            let others: Vec<_> = (0..ports * 17).map(|index| json!({key: format!("a{index}")})).collect();
            self.object(version, &json!({"ports": (0..ports).map(named).collect::<Vec<_>>(), "others": others}))
        };
        let written = object("v2", "b", &json!({"mode": "plain", "port": 80}));
        let write = Review::at(&self.target(), &written, object("v1", "a", &json!({"mode": "plain"})), 1);
        let mut stored = write.check(&write.send(&mut server.connect().await?).await?)?;
        stored["spec"] = object("v1", "a", &json!({"mode": "tls"}))["spec"].take();
        Ok(Review::at(&self.target(), &stored, object("v2", "b", &json!({"mode": "tls"})), 1))
    }

    fn object(&self, version: &str, spec: &Value) -> Value {
        let metadata = json!({"name": "one", "namespace": "default", "annotations": {"example.test/owner": "bench"}});
        json!({"apiVersion": format!("{}/{version}", self.group()), "kind": "Thing", "metadata": metadata, "spec": spec})
    }

    fn group(&self) -> String {
        format!("{}.bench.example.test", self.name)
    }

    pub fn target(&self) -> String {
        format!("things.{}", self.group())
    }
}

fn list_of(fields: &Value) -> Value {
    json!({"type": "array", "items": {"type": "object", "properties": fields}})
}

fn rename(hub: &str, spoke: &str) -> Value {
    json!({"strategy": "FieldRename", "fieldRename": {"hubPath": hub, "spokePath": spoke}})
}

fn for_each(path: &str, rule: &Value) -> Value {
    json!({"strategy": "ForEach", "forEach": {"hubItemsPath": path, "spokeItemsPath": path, "rules": [rule]}})
}
