//! The commands that clear what holds a version, for a POSIX shell. Each patch first tests the list entry that it changes, so a
//! command that has grown stale fails instead of changing another version.

use conversion_api::{Config, Target, TargetKind, packaged};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::Access;
use crate::output::shell_word;

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub description: String,
    pub command: String,
}

impl Step {
    pub fn new(description: impl Into<String>, command: String) -> Self {
        Self { description: description.into(), command }
    }
}

#[derive(Clone, Copy)]
pub struct Commands<'c> {
    pub access: &'c Access,
    pub target: &'c Target,
    /// The target's file, if it is to be edited there and not patched in the cluster.
    pub manifest: Option<&'c str>,
}

impl Commands<'_> {
    fn kubectl(&self, arguments: &str) -> String {
        format!("{} {arguments}", self.access.command("kubectl"))
    }

    /// An XRD is named with the API version that it was read in, because the newest refuses writes to some.
    fn target_word(&self) -> String {
        let Target { kind, name, api_version, .. } = self.target;
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        match kind {
            TargetKind::Crd => format!("crd/{name}"),
            TargetKind::Xrd => format!("compositeresourcedefinitions.{version}.{group}/{name}"),
        }
    }

    fn target_flag(&self) -> String {
        format!("--{}", self.target.kind.to_string().to_lowercase())
    }

    /// `convctl <command>` on the target in the cluster.
    pub fn convctl(&self, command: &str, flags: &str) -> String {
        let convctl = self.access.command(&format!("convctl {command}"));
        format!("{convctl} {} {} {flags}", self.target_flag(), shell_word(&self.target.name)).trim_end().to_owned()
    }

    pub fn crossplane_status(&self) -> String {
        format!("{} {}", self.access.command("convctl crossplane status"), shell_word(&self.target.name))
    }

    fn patch_target(&self, operations: &[Value]) -> String {
        self.manifest.map_or_else(|| self.patch(&self.target_word(), operations), edit)
    }

    fn patch(&self, object: &str, operations: &[Value]) -> String {
        self.kubectl(&format!("patch {object} --type=json -p {}", shell_word(&json!(operations).to_string())))
    }

    /// A test that the version is where it was seen, and then `change` of its pointer.
    fn on_version(&self, version: &str, change: impl Fn(&str) -> Value) -> [Value; 2] {
        let index = self.target.schemas.versions.iter().position(|it| it.name == version).unwrap_or_default();
        let entry = format!("/spec/versions/{index}");
        [json!({"op": "test", "path": format!("{entry}/name"), "value": version}), change(&entry)]
    }

    fn set_flag(&self, version: &str, flag: &str, value: bool) -> [Value; 2] {
        self.on_version(version, |entry| json!({"op": "add", "path": format!("{entry}/{flag}"), "value": value}))
    }

    pub fn serve(&self, version: &str, served: bool) -> String {
        self.patch_target(&self.set_flag(version, "served", served))
    }

    pub fn deprecate(&self, version: &str) -> String {
        self.patch_target(&self.set_flag(version, "deprecated", true))
    }

    /// The operations of a JSON patch that moves storage.
    pub fn storage_operations(&self, to: &str) -> Vec<Value> {
        let flag = if self.target.kind == TargetKind::Crd { "storage" } else { "referenceable" };
        [self.set_flag(&self.target.schemas.storage_version, flag, false), self.set_flag(to, flag, true)].concat()
    }

    pub fn move_storage(&self, to: &str) -> String {
        if self.target.kind == TargetKind::Xrd && self.manifest.is_none() {
            return self.retarget(to);
        }
        self.patch_target(&self.storage_operations(to))
    }

    pub fn retarget(&self, to: &str) -> String {
        self.convctl("retarget", &format!("--to {}", shell_word(to)))
    }

    /// Drafts Compositions, has them reviewed, and gives them to `kubectl <verb>`.
    pub fn draft(&self, to: &str, verb: &str) -> String {
        let file = format!("compositions-{to}.yaml");
        let (word, draft) = (shell_word(&file), self.retarget(to));
        format!("{draft} --draft > {word} && {} && {}", edit(&file), self.kubectl(&format!("{verb} -f {word}")))
    }

    pub fn remove_version(&self, version: &str) -> String {
        self.patch_target(&self.on_version(version, |entry| json!({"op": "remove", "path": entry})))
    }

    pub fn migrate(&self) -> String {
        self.convctl("migrate-storage", "--prune-stored-versions")
    }

    pub fn init(&self) -> String {
        format!(
            "{} | convctl init {} -",
            self.kubectl(&format!("get {} -o yaml", self.target_word())),
            self.target_flag()
        )
    }

    /// `kubectl <verb>` on the target.
    pub fn on_target(&self, verb: &str) -> String {
        self.kubectl(&format!("{verb} {}", self.target_word()))
    }

    /// Whether the config is only the target's annotation, which a standalone server serves.
    pub fn is_standalone(&self, config: &Config) -> bool {
        config.is_packaged() && config.metadata.uid.is_none() && packaged::is_served_elsewhere(self.target)
    }

    /// `command` changes a config in the cluster. A standalone server's rules are changed in their target.
    fn change(&self, config: &Config, command: String) -> String {
        if self.is_standalone(config) { self.on_target("edit") } else { command }
    }

    /// `kubectl <verb>` on a config.
    pub fn on_config(&self, verb: &str, config: &Config) -> String {
        if self.is_standalone(config) {
            return self.on_target(verb);
        }
        self.kubectl(&format!("{verb} {}", config_word(config)))
    }

    pub fn preserve(&self, config: &Config) -> String {
        let add = json!({"op": "add", "path": "/spec/preservation", "value": "Annotations"});
        self.change(config, self.patch(&config_word(config), &[add]))
    }

    pub fn remove_spoke(&self, config: &Config, index: usize, version: &str) -> String {
        let entry = format!("/spec/spokes/{index}");
        let test = json!({"op": "test", "path": format!("{entry}/version"), "value": version});
        self.change(config, self.patch(&config_word(config), &[test, json!({"op": "remove", "path": entry})]))
    }

    pub fn rehub(&self, config: &Config, hub: &str, without: Option<&str>) -> String {
        let without = without.map(|version| format!(" --without {version}")).unwrap_or_default();
        let get = self.kubectl(&format!("get {} {} -o yaml", config_word(config), self.target_word()));
        let (flag, apply) = (self.target_flag(), self.kubectl("apply -f -"));
        self.change(config, format!("{get} | convctl rehub -c - {flag} - --to {hub}{without} | {apply}"))
    }

    /// `kubectl <verb>` on Compositions.
    pub fn on_compositions(&self, verb: &str, names: &[&str]) -> String {
        self.kubectl(format!("{verb} compositions.apiextensions.crossplane.io {}", names.join(" ")).trim_end())
    }

    pub fn list(&self, resource: &str) -> String {
        self.kubectl(&format!("get {} --all-namespaces -o wide", shell_word(resource)))
    }

    pub fn describe(&self, crd: &str, namespace: Option<&str>, name: &str) -> String {
        let namespace = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        self.kubectl(&format!("describe {crd}/{name}{namespace}"))
    }
}

fn edit(file: &str) -> String {
    format!("${{EDITOR:-vi}} {}", shell_word(file))
}

fn config_word(config: &Config) -> String {
    config.kind_and_name().to_lowercase()
}
