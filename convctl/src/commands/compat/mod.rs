//! `convctl compat`: what a change to targets and configs would break, from one Git revision to another.

mod behaviour;
mod change;
mod patterns;
mod rules;
mod schemas;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use change::{Allowance, Change, Class, Gravity};
use clap::{Args, ValueHint};
use conversion_api::wiring::Conversion;
use conversion_engine::Rules;
use serde::Serialize;

use super::diff::Operand;
use crate::Verdict;
use crate::findings::{FileFinding, Format};
use crate::input::tree::{ByTarget, Exclusions, Inventory};
use crate::input::{ConfigFile, TargetFile, TargetFlags, git};
use crate::output::{self, count, line};
use crate::versions::Versions;
use crate::views::Views;
use crate::workers::Workers;
use crate::yaml::{self, Location};

#[derive(Debug, Args)]
pub struct Flags {
    /// The revision before, such as origin/main
    #[arg(long, value_name = "REV")]
    base: String,
    /// The revision after [default: the working tree]
    #[arg(long, value_name = "REV")]
    head: Option<String>,
    /// Compare only this config and its target [default: all below the working directory]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    exclusions: Exclusions,
    /// Accept the changes of a class, everywhere or at and under a path; repeatable
    #[arg(long, value_name = "CLASS[:PATH]", value_delimiter = ',', value_parser = Allowance::parse)]
    allow: Vec<Allowance>,
    /// Convert this many generated objects of each version under both revisions
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    fuzz: u32,
    /// Generate other objects than the usual ones
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

/// A target, and how it is converted, at one revision.
struct State<'s> {
    file: &'s TargetFile,
    versions: Versions,
    config: Option<(&'s ConfigFile, Operand)>,
    /// Some other webhook converts it.
    has_webhook: bool,
}

#[derive(Serialize)]
struct Report<'r> {
    base: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    head: Option<&'r str>,
    targets: usize,
    /// How many changes are breaking, and not allowed.
    breaking: usize,
    changes: Vec<Change>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let workers = Workers::new(0, true);
    let (base, head) = (flags.read(Some(&flags.base), &workers)?, flags.read(flags.head.as_deref(), &workers)?);
    head.ensure_readable()?;
    for (location, why) in &base.unreadable {
        output::warn(format_args!("at {}, {location} is passed over: {why}", flags.base));
    }
    let is_empty = base.targets.is_empty() && head.targets.is_empty();
    ensure!(
        !is_empty,
        "neither revision has a CRD or an XRD there; check the paths, which start at the working directory"
    );
    let mut changes = flags.compare(&base, &head, &workers)?;
    let mut seen = BTreeSet::new();
    changes.retain(|it| {
        seen.insert((it.target.clone(), it.class, it.version.clone(), it.path.clone(), it.message.clone()))
    });
    for change in &mut changes {
        change.allowed = flags.allow.iter().any(|allowance| allowance.covers(change));
    }
    changes.sort_by_key(|it| (it.target.clone(), it.gravity, it.class));
    let names: BTreeSet<&String> = base.targets.iter().chain(&head.targets).map(|it| &it.target.name).collect();
    let breaking = changes.iter().filter(|it| it.gravity == Gravity::Breaking && !it.allowed).count();
    let report = Report { base: &flags.base, head: flags.head.as_deref(), targets: names.len(), breaking, changes };
    report.print(flags.output)?;
    if let Some(broken) = report.changes.iter().find(|it| it.class == Class::InvalidConfig && !it.allowed)
        && breaking == 0
    {
        bail!("{}: {}", broken.location, broken.message);
    }
    Ok(Verdict::passed_if(breaking == 0))
}

impl Flags {
    fn read(&self, revision: Option<&str>, workers: &Workers) -> Result<Inventory> {
        let read = |path: &Path| git::inventory(revision, &[path.to_owned()], &self.exclusions, workers);
        let mut inventory = read(self.target.given().map_or(Path::new("."), |(_, path)| path))?;
        if let Some(path) = &self.config {
            let own = read(path)?;
            inventory.configs = own.configs;
            inventory.unreadable.extend(own.unreadable);
        } else if self.target.given().is_some() {
            let everything = read(Path::new("."))?;
            (inventory.configs, inventory.patched_webhooks) = (everything.configs, everything.patched_webhooks);
            inventory.add_packaged_rules();
        }
        Ok(inventory)
    }

    fn compare(&self, base: &Inventory, head: &Inventory, workers: &Workers) -> Result<Vec<Change>> {
        let configured: BTreeSet<&str> =
            base.configs.iter().chain(&head.configs).map(ConfigFile::target_name).collect();
        if let Some(path) = &self.config {
            let name = yaml::file_name(path);
            ensure!(!configured.is_empty(), "neither revision has a config in {name}");
            let is_found = base.targets.iter().chain(&head.targets).any(|it| configured.contains(&*it.target.name));
            ensure!(is_found, "neither revision has the target of {name}; pass it with --crd or --xrd");
        }
        let [base_index, head_index] = [base, head].map(Index::of);
        let mut changes = Vec::new();
        for old in base.targets.iter().filter(|it| self.config.is_none() || configured.contains(&*it.target.name)) {
            let Some(new) = head_index.target_like(old) else {
                changes.extend(schemas::of_removed(old));
                continue;
            };
            let configs = [base_index.config_of(old), head_index.config_of(new)];
            let [before, after] = configs.map(|config| config.map(|it| &it.document.value["spec"]));
            if old.document.value["spec"] == new.document.value["spec"] && before == after {
                continue;
            }
            let (old, new) = (State::of(old, configs[0], base), State::of(new, configs[1], head));
            changes.extend(schemas::compare(&old, &new));
            let unreadable = configs
                .into_iter()
                .zip([&old, &new])
                .position(|(config, state)| config.is_some() && state.config.is_none());
            match unreadable {
                None => changes.extend(rules::compare(&old, &new)),
                Some(0) => {}
                Some(_) => changes.extend(configs[1].map(|config| Change::of_invalid(config, &new))),
            }
            if unreadable.is_none() {
                let gained: Vec<&Change> = changes.iter().filter(|it| it.class == Class::CoverageGained).collect();
                let found = behaviour::Comparison { old: &old, new: &new, gained: &gained, workers }
                    .run(self.fuzz as usize, self.seed)?;
                changes.extend(found);
            }
        }
        Ok(changes)
    }
}

/// An inventory by the names of targets.
struct Index<'i> {
    targets: ByTarget<'i, TargetFile>,
    configs: ByTarget<'i, ConfigFile>,
}

impl<'i> Index<'i> {
    fn of(inventory: &'i Inventory) -> Self {
        Self { targets: inventory.targets_by_name(), configs: inventory.configs_by_target() }
    }

    fn target_like(&self, other: &TargetFile) -> Option<&'i TargetFile> {
        let copies = self.targets.get(&(other.target.kind, &*other.target.name))?;
        copies.iter().copied().min_by_key(|it| distance(&it.document.source.name, &other.document.source.name))
    }

    fn config_of(&self, file: &TargetFile) -> Option<&'i ConfigFile> {
        let copies = self.configs.get(&(file.target.kind, &*file.target.name))?;
        copies.iter().copied().min_by_key(|it| distance(&it.document.source.name, &file.document.source.name))
    }
}

/// Of several copies, the one whose path starts most alike is meant.
fn distance(one: &str, other: &str) -> usize {
    other.len() - one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}

impl<'s> State<'s> {
    fn of(file: &'s TargetFile, config: Option<&'s ConfigFile>, inventory: &Inventory) -> Self {
        let has_webhook =
            file.target.conversion != Conversion::None || inventory.patched_webhooks.contains(&file.target.name);
        let config = config.and_then(|config| Some((config, Operand::if_analysed(config, &file.target)?)));
        Self { file, versions: Versions::of(file), has_webhook: has_webhook && config.is_none(), config }
    }

    fn rules(&self) -> Option<&Rules> {
        self.config.as_ref().map(|(_, operand)| &operand.rules)
    }

    /// `None` if it is not known how objects convert.
    fn views(&self) -> Option<Views<'_>> {
        let plan =
            self.config.as_ref().map(|(_, operand)| operand.analysis.plan.as_ref().ok_or(())).transpose().ok()?;
        (!self.has_webhook).then_some(Views { versions: &self.versions, plan })
    }

    /// A version's spoke in the config, or else the version in the target.
    fn location_of(&self, version: &str) -> Location {
        let spoke = self.rules().and_then(|rules| rules.spokes.iter().position(|it| it.version == version));
        match (&self.config, spoke) {
            (Some((file, _)), Some(index)) => file.document.location(&format!("/spec/spokes/{index}")),
            (Some((file, _)), None) => file.document.location("/spec/spokes"),
            (None, _) => self.file.document.location(&self.file.pointer_to(version)),
        }
    }
}

impl Report<'_> {
    fn print(&self, format: Format) -> Result<()> {
        let head = self.head.unwrap_or("the working tree");
        let title = format!("compat: {}, from {} to {head}", count(self.targets, "target"), self.base);
        if let Some(format) = format.for_ci() {
            return format.print(&title, &self.changes.iter().map(Change::finding).collect::<Vec<FileFinding>>());
        }
        if format == Format::Json {
            return output::print(&output::json(self)?);
        }
        let mut text = String::new();
        for changes in self.changes.chunk_by(|one, other| one.target == other.target) {
            text.extend([&line(&changes[0].target), "\n"]);
            for change in changes {
                text.extend(["  ", &line(&change.to_string()), "\n"]);
                let object = change.object.as_ref().map(yaml::to_text).transpose()?.unwrap_or_default();
                text.extend(object.lines().map(|it| format!("      {}\n", line(it))));
            }
            text.push('\n');
        }
        let (all, breaking) = (count(self.changes.len(), "change"), self.breaking);
        let remedy = if breaking > 0 { "; pass --allow CLASS[:PATH] for those that you mean" } else { "" };
        output::print(&format!("{text}{}: {all}, {breaking} breaking{remedy}\n", line(&title)))
    }
}
