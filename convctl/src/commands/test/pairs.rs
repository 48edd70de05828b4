//! Which conversions are tested.

use anyhow::{Context, Result, ensure};
use conversion_engine::Plan;

use crate::versions::{Version, Versions};

pub struct Pairs<'v> {
    /// The hub and the spokes, served or not, in the target's order.
    pub tested: Vec<&'v Version>,
    /// Each has a source, unless any will do, and a destination. Empty if every conversion is wanted.
    wanted: Vec<(Option<&'v str>, &'v str)>,
    skip_identity: bool,
}

impl<'v> Pairs<'v> {
    pub fn select(flags: &'v [String], skip_identity: bool, versions: &'v Versions, plan: &Plan) -> Result<Self> {
        let has_rules = |version: &Version| plan.route(plan.hub(), &version.name).is_some();
        let mut pairs =
            Self { tested: versions.iter().filter(|it| has_rules(it)).collect(), wanted: Vec::new(), skip_identity };
        for flag in flags {
            let (from, to) =
                flag.split_once(':').map_or((None, flag.trim()), |(from, to)| (Some(from.trim()), to.trim()));
            for name in from.into_iter().chain([to]) {
                versions.get(name).context("--version-pair")?;
                ensure!(pairs.version(name).is_some(), "--version-pair: {name} is neither the hub nor a spoke");
            }
            pairs.wanted.push((from, to));
        }
        Ok(pairs)
    }

    pub fn served(&self) -> Vec<&'v Version> {
        self.tested.iter().copied().filter(|version| version.served).collect()
    }

    pub fn version(&self, name: &str) -> Option<&'v Version> {
        self.tested.iter().copied().find(|version| version.name == name)
    }

    pub fn may_end_at(&self, version: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|(_, destination)| *destination == version)
    }

    pub fn destinations(&self, from: &Version) -> Vec<&'v Version> {
        let is_wanted = |to: &&Version| {
            let names = |(source, destination): &(Option<&str>, &str)| {
                *destination == to.name && source.is_none_or(|source| source == from.name)
            };
            (self.wanted.is_empty() || self.wanted.iter().any(names)) && !(self.skip_identity && to.name == from.name)
        };
        self.tested.iter().copied().filter(is_wanted).collect()
    }
}
