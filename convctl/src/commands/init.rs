//! `convctl init`: a first config, from the schemas alone.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Args;
use conversion_api::Target;
use conversion_engine::{Path, Preservation, RuleSet, Rules, Spoke, analyze};

use crate::Verdict;
use crate::inference::Proposal;
use crate::inference::yaml::{Printer, scalar};
use crate::inference::{self, Definition, SharedRules, SpokeDraft};
use crate::input::{self, TargetFile, TargetFlags};
use crate::versions::Versions;
use crate::{output, yaml};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    file: TargetFlags,
    /// The name of the CRD or XRD, if the file holds several
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// The version to write rules against [default: the storage version]
    #[arg(long, value_name = "VERSION")]
    hub: Option<String>,
}

struct Draft<'d> {
    target: &'d Target,
    hub: &'d str,
    spokes: Vec<SpokeDraft<'d>>,
    sets: Vec<SharedRules>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let file = flags.read_target()?;
    let (target, schemas) = (&file.target, &file.target.schemas);
    ensure!(
        schemas.versions.len() > 1,
        "{} has one version, so there is nothing to convert; add the new one to spec.versions first",
        target.name
    );
    let hub = flags.hub.as_ref().unwrap_or(&schemas.storage_version);
    ensure!(!hub.is_empty(), "{} has no storage version; mark one, or pass --hub", target.name);
    Versions::of(&file).get(hub)?;

    let mut spokes = inference::draft_spokes(&Definition::of(&file), hub);
    let mut lists: Vec<_> = spokes.iter_mut().map(|spoke| &mut spoke.inferred.rules).collect();
    let sets = inference::share_repeated_rules(&mut lists);
    let draft = Draft { target, hub, spokes, sets };

    let analysis = analyze(&draft.rules(), schemas);
    output::print(&draft.to_yaml())?;
    for error in analysis.errors() {
        output::tell(format_args!("error: {error}"));
    }
    Ok(Verdict::passed_if(analysis.plan.is_some()))
}

impl Flags {
    fn read_target(&self) -> Result<TargetFile> {
        let (kind, path) = self.file.given().context("pass --crd FILE or --xrd FILE")?;
        let mut found = input::objects_of_kind(path, &[kind.kind()])?;
        let names = found.iter().map(yaml::Document::name).collect::<Vec<_>>().join(", ");
        found.retain(|object| self.target.as_ref().is_none_or(|wanted| object.name() == wanted));
        ensure!(found.len() == 1, "{} holds {names}; choose one of them with --target", yaml::file_name(path));
        TargetFile::new(found.swap_remove(0))
    }
}

impl Draft<'_> {
    fn rules(&self) -> Rules {
        let typed = |proposals: &[Proposal]| proposals.iter().map(Proposal::rule).collect();
        let spoke = |SpokeDraft { version, against, inferred }: &SpokeDraft<'_>| Spoke {
            version: (*version).to_owned(),
            against: Some((*against).to_owned()),
            rules: typed(&inferred.rules),
        };
        let set = |set: &SharedRules| RuleSet { name: set.name.clone(), rules: typed(&set.rules) };
        Rules {
            hub_version: self.hub.to_owned(),
            preservation: Preservation::Annotations,
            spokes: self.spokes.iter().map(spoke).collect(),
            rule_sets: self.sets.iter().map(set).collect(),
            ..Rules::default()
        }
    }

    fn to_yaml(&self) -> String {
        let (kind, name) = (self.target.kind, scalar(&self.target.name));
        let mut yaml = Printer::default();
        yaml.comment(0, 0, "Inferred from the schemas alone. Check each GUESS, then run `convctl test --fuzz 1000`.");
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
        for SpokeDraft { version, against, inferred } in &self.spokes {
            yaml.line(4, &format!("- version: {}", scalar(version)));
            if *against != self.hub {
                yaml.line(6, &format!("against: {}", scalar(against)));
            }
            for (owner, paths) in [against, version].into_iter().zip(&inferred.unmatched) {
                list_unmatched(&mut yaml, owner, paths);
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

/// A rename that inference missed shows as one field in each of a spoke's two lists.
fn list_unmatched(yaml: &mut Printer, version: &str, paths: &[Path]) {
    let mut by_parent = BTreeMap::<Path, Vec<String>>::new();
    for (name, parent) in paths.iter().filter_map(|path| path.split_last()) {
        by_parent.entry(parent.iter().collect()).or_default().push(Path::from_iter([name]).to_string());
    }
    if !by_parent.is_empty() {
        yaml.comment(6, 0, &format!("No counterpart was found for these fields of {version}:"));
    }
    for (parent, names) in by_parent {
        yaml.comment(6, 4, &format!("  {parent}: {}", names.join(", ")));
    }
}
