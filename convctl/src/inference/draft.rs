//! A whole config of proposed rules, and its text.

use conversion_api::Target;
use conversion_engine::{Analysis, Preservation, RuleSet, Rules, Side, Spoke, analyze};

use super::yaml::{Printer, scalar};
use super::{SharedRules, SpokeDraft, share_repeated_rules, written};

pub struct Draft<'d> {
    target: &'d Target,
    hub: &'d str,
    spokes: Vec<SpokeDraft<'d>>,
    sets: Vec<SharedRules>,
}

impl<'d> Draft<'d> {
    pub fn new(target: &'d Target, hub: &'d str, mut spokes: Vec<SpokeDraft<'d>>) -> Self {
        let sets =
            share_repeated_rules(&mut spokes.iter_mut().map(|spoke| &mut spoke.inferred.rules).collect::<Vec<_>>());
        Self { target, hub, spokes, sets }
    }

    pub fn analyze(&self) -> Analysis {
        let spoke = |SpokeDraft { version, against, inferred }: &SpokeDraft<'_>| Spoke {
            version: (*version).to_owned(),
            against: Some((*against).to_owned()),
            hidden: None,
            rules: written(&inferred.rules),
        };
        let set = |set: &SharedRules| RuleSet { name: set.name.clone(), rules: written(&set.rules) };
        let rules = Rules {
            hub_version: self.hub.to_owned(),
            preservation: Preservation::Annotations,
            spokes: self.spokes.iter().map(spoke).collect(),
            rule_sets: self.sets.iter().map(set).collect(),
            ..Rules::default()
        };
        analyze(&rules, &self.target.schemas)
    }

    /// `analysis` is this draft's, and `heading` a comment.
    pub fn to_yaml(&self, analysis: &Analysis, heading: &str) -> String {
        let (kind, name) = (self.target.kind, scalar(&self.target.name));
        let mut yaml = Printer::default();
        yaml.comment(0, 0, heading);
        yaml.line(0, &format!("apiVersion: {}", kind.config_resource().api_version));
        yaml.line(0, &format!("kind: {}", kind.config_kind()));
        yaml.line(0, "metadata:");
        yaml.line(2, &format!("name: {name}"));
        yaml.line(0, "spec:");
        yaml.line(2, &format!("target{kind}:"));
        yaml.line(4, &format!("name: {name}"));
        yaml.line(2, &format!("hubVersion: {}", scalar(self.hub)));
        yaml.comment(2, 0, "What one version cannot hold is kept in annotations, and restored on the way back.");
        yaml.line(2, "preservation: Annotations");
        yaml.line(2, "spokes:");
        for (index, SpokeDraft { version, against, inferred }) in self.spokes.iter().enumerate() {
            yaml.line(4, &format!("- version: {}", scalar(version)));
            if *against != self.hub {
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
            yaml.rules(6, &inferred.rules);
        }
        if !self.sets.is_empty() {
            yaml.line(2, "ruleSets:");
        }
        for set in &self.sets {
            yaml.line(4, &format!("- name: {}", scalar(&set.name)));
            yaml.rules(6, &set.rules);
        }
        yaml.into_text()
    }
}
