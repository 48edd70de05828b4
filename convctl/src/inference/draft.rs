//! A whole config of proposed rules, and its text.

use conversion_api::Target;
use conversion_engine::{Analysis, RuleSet, Rules, Side, Spoke, analyze};
use serde_json::{Value, json};

use super::yaml::{Printer, scalar};
use super::{SharedRules, SpokeDraft, share_repeated_rules, written};

const SCHEMA_FILE: &str = "conversion-config.schema.json";

pub struct Draft<'d> {
    target: &'d Target,
    /// The hub, and any rules and settings that the user has already.
    given: &'d Rules,
    /// The config that those are from.
    manifest: &'d Value,
    spokes: Vec<SpokeDraft<'d>>,
    sets: Vec<SharedRules>,
}

impl<'d> Draft<'d> {
    pub fn new(target: &'d Target, given: &'d Rules, mut spokes: Vec<SpokeDraft<'d>>) -> Self {
        let used_names: Vec<&str> = given.rule_sets.iter().map(|set| set.name.as_str()).collect();
        let mut lists: Vec<_> = spokes.iter_mut().map(|spoke| &mut spoke.inferred.rules).collect();
        let sets = share_repeated_rules(&mut lists, &used_names);
        Self { target, given, manifest: &Value::Null, spokes, sets }
    }

    /// Keeps what else this config says.
    pub fn after(self, manifest: Option<&'d Value>) -> Self {
        Self { manifest: manifest.unwrap_or(self.manifest), ..self }
    }

    pub fn analyze(&self) -> Analysis {
        let spoke = |SpokeDraft { version, against, inferred }: &SpokeDraft<'_>| {
            let kept = self.given.spokes.iter().filter(|it| it.version == *version).flat_map(|it| it.rules.clone());
            let rules = kept.chain(written(&inferred.rules)).collect();
            Spoke { version: (*version).to_owned(), against: Some((*against).to_owned()), hidden: None, rules }
        };
        let mut rules = Rules { spokes: self.spokes.iter().map(spoke).collect(), ..self.given.clone() };
        rules
            .rule_sets
            .extend(self.sets.iter().map(|set| RuleSet { name: set.name.clone(), rules: written(&set.rules) }));
        analyze(&rules, &self.target.schemas)
    }

    /// `analysis` is this draft's, and `heading` a comment.
    pub fn to_yaml(&self, analysis: &Analysis, heading: &str) -> String {
        let (kind, name, spec) = (self.target.kind, &self.target.name, &self.manifest["spec"]);
        let mut yaml = Printer::default();
        yaml.line(0, &format!("# yaml-language-server: $schema={SCHEMA_FILE}"));
        yaml.comment(
            0,
            0,
            &format!("For help in your editor, run `convctl generate schema > {SCHEMA_FILE}` beside this file."),
        );
        yaml.comment(0, 0, heading);
        yaml.line(0, &format!("apiVersion: {}", kind.config_resource().api_version));
        yaml.line(0, &format!("kind: {}", kind.config_kind()));
        yaml.block(0, "metadata", self.manifest.get("metadata").unwrap_or(&json!({"name": name})));
        yaml.line(0, "spec:");
        yaml.block(2, &format!("target{kind}"), &json!({"name": name}));
        yaml.line(2, &format!("hubVersion: {}", scalar(&self.given.hub_version)));
        if spec.is_null() {
            yaml.comment(2, 0, "What one version cannot hold is kept in annotations, and restored on the way back.");
            yaml.line(2, "preservation: Annotations");
        }
        let printed = [&format!("target{kind}"), "hubVersion", "spokes", "ruleSets"];
        for (key, value) in spec.as_object().into_iter().flatten().filter(|(key, _)| !printed.contains(&key.as_str())) {
            yaml.entry(2, key, value);
        }
        yaml.line(2, "spokes:");
        for (index, SpokeDraft { version, against, inferred }) in self.spokes.iter().enumerate() {
            yaml.line(4, &format!("- version: {}", scalar(version)));
            if *against != self.given.hub_version {
                yaml.line(6, &format!("against: {}", scalar(against)));
            }
            let hidden = analysis.spokes.get(index).map(|report| report.hidden.clone()).unwrap_or_default();
            if hidden.is_empty() {
                yaml.line(6, "hidden: {}");
            } else {
                yaml.comment(6, 0, "What the other version does not show. A missing rule leaves a field in each list.");
                yaml.line(6, "hidden:");
            }
            for (side, key) in [(Side::Hub, "hub"), (Side::Spoke, "spoke")] {
                if !hidden.on(side).is_empty() {
                    yaml.entry(8, key, &hidden.on(side).into());
                }
            }
            let kept = items(&spec["spokes"]).iter().find(|it| it["version"] == *version);
            yaml.rules_after(6, kept.map(|it| items(&it["rules"])).unwrap_or_default(), &inferred.rules);
        }
        if !self.sets.is_empty() || !self.given.rule_sets.is_empty() {
            yaml.line(2, "ruleSets:");
        }
        for set in items(&spec["ruleSets"]) {
            yaml.item(4, set);
        }
        for set in &self.sets {
            yaml.line(4, &format!("- name: {}", scalar(&set.name)));
            yaml.rules(6, &set.rules);
        }
        yaml.into_text()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
