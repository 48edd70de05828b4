//! A scratch directory with `crd.yaml`, `config.yaml` and `samples/`.
#![expect(clippy::unwrap_used, reason = "a helper of tests")]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const CRD: &str = include_str!("fixtures/crd.yaml");
pub const CONFIG: &str = include_str!("fixtures/config.yaml");
pub const LOOM: &str = include_str!("fixtures/loom.yaml");

pub struct Project(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The files of `fixtures/`.
    pub fn looms() -> Self {
        let project = Self::empty();
        project.write("crd.yaml", CRD).write("config.yaml", CONFIG).write("samples/loom.yaml", LOOM);
        project
    }

    /// Looms whose versions v1, v2 and so on have these fields in `spec`, and whose hub is v2.
    pub fn with(fields: &[Value], mut config: Value) -> Self {
        let versions = fields.iter().zip(1..).map(|(fields, number)| {
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
            json!({"name": format!("v{number}"), "served": true, "storage": number == 2, "schema": {"openAPIV3Schema": schema}})
        });
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "looms.weaving.test"},
            "spec": {"group": "weaving.test", "names": {"kind": "Loom"}, "versions": versions.collect::<Vec<_>>()},
        });
        config["targetCRD"] = json!({"name": "looms.weaving.test"});
        config["hubVersion"] = json!("v2");
        let config = json!({
            "apiVersion": "terasky.com/v1alpha1", "kind": "CRDConversionConfig", "metadata": {"name": "looms"}, "spec": config,
        });
        let project = Self::empty();
        project.write("crd.yaml", crd.to_string()).write("config.yaml", config.to_string());
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no `{old}`");
        self.write(file, text.replacen(old, new, 1))
    }

    /// Replaces `samples/loom.yaml`.
    pub fn sample(&self, version: &str, spec: &Value) -> &Self {
        self.write("samples/loom.yaml", loom(version, spec).to_string())
    }

    /// Arguments are split at spaces.
    pub fn convctl(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// As `convctl`, with a last argument that may hold spaces.
    pub fn convctl_and(&self, arguments: &str, last: &str) -> Run {
        Run::of(self.command(arguments).arg(last))
    }

    /// As `convctl`, with the config and the CRD added.
    pub fn run(&self, arguments: &str) -> Run {
        self.convctl(&format!("{arguments} -c config.yaml --crd crd.yaml"))
    }

    pub fn pipe(&self, input: &str, arguments: &str) -> Run {
        let input = File::open(self.write("input", input).path("input")).unwrap();
        Run::of(self.command(&format!("{arguments} -c config.yaml --crd crd.yaml")).stdin(input))
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_convctl"));
        command.current_dir(self.path("")).args(arguments.split_whitespace());
        // No test may find the clusters of whoever runs it.
        command.env_clear().env("HOME", self.path(""));
        command
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn tells(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }

    /// `type field` for each entry under `key` of each path in a test's JSON report.
    pub fn listed(&self, key: &str) -> Vec<String> {
        let report = self.json();
        let entries = items(&report["samples"]).flat_map(|it| items(&it["paths"])).flat_map(|path| items(&path[key]));
        entries.map(|it| format!("{} {}", it["type"].as_str().unwrap(), it["field"].as_str().unwrap())).collect()
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn loom(version: &str, spec: &Value) -> Value {
    json!({"apiVersion": format!("weaving.test/{version}"), "kind": "Loom", "metadata": {"name": "floor"}, "spec": spec})
}

/// A config's spec with one spoke, v1.
pub fn rules(rules: &Value) -> Value {
    json!({"spokes": [{"version": "v1", "rules": rules}]})
}

/// As `rules`, with preservation on.
pub fn preserving(list: &Value) -> Value {
    let mut config = rules(list);
    config["preservation"] = json!("Annotations");
    config
}
