//! The results of analysis.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field_map::{Destination, FieldMap};
use crate::finding::{Code, Finding};
use crate::language::{Hidden, Strategy};
use crate::path::Path;
use crate::plan::Plan;
use crate::side::Side;

/// What [`analyze`](crate::analyze) found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Analysis {
    /// In a stable order: the config's own, then spoke by spoke.
    pub findings: Vec<Finding>,
    /// The warnings that the config's `accept` has taken out of `findings`.
    pub accepted: Vec<Finding>,
    /// One for each spoke, in the config's order. Empty if the config is too wrong to analyse.
    pub spokes: Vec<SpokeReport>,
    /// Present exactly when no finding is an error.
    pub plan: Option<Plan>,
}

impl Analysis {
    pub(super) fn fatal(findings: Vec<Finding>) -> Self {
        Self { findings, accepted: Vec::new(), spokes: Vec::new(), plan: None }
    }

    /// The findings that keep the config from giving a plan.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }

    /// The other findings.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_error())
    }

    /// Whether every spoke converts both ways without loss.
    pub fn lossless(&self) -> bool {
        !self.is_fatal() && self.spokes.iter().all(|spoke| spoke.lossless.both_ways())
    }

    /// Whether the config is wrong in a way that kept its spokes from being analysed at all.
    pub fn is_fatal(&self) -> bool {
        self.spokes.is_empty()
    }

    /// The finding that the storage version cannot hold all that the hub can, if there is one, accepted or not.
    pub fn lossy_storage(&self) -> Option<&Finding> {
        self.findings.iter().chain(&self.accepted).find(|finding| finding.code == Code::LossyStorage)
    }
}

/// Whether nothing is lost, in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lossless {
    /// Converting from the hub to the spoke loses nothing.
    pub hub_to_spoke: bool,
    /// Converting from the spoke to the hub loses nothing.
    pub spoke_to_hub: bool,
}

impl Lossless {
    /// Whether neither direction loses anything.
    pub fn both_ways(self) -> bool {
        self.hub_to_spoke && self.spoke_to_hub
    }
}

/// The analysis of one spoke.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SpokeReport {
    /// The spoke's version.
    pub version: String,
    /// For the whole route between it and the hub.
    pub lossless: Lossless,
    /// Fields with no rule and no place in the other version, sorted. With preservation they are kept.
    pub uncovered_hub: Vec<String>,
    /// As `uncovered_hub`, for the spoke's fields.
    pub uncovered_spoke: Vec<String>,
    /// One for each top-level rule, in order.
    pub rules: Vec<RuleReport>,
    /// The fields, of either version, under rules that lose data and say so.
    pub acknowledged: Vec<Path>,
    /// The outermost fields of each side that the other does not show, sorted.
    pub hidden: Hidden,
    pub(super) field_map: FieldMap,
}

impl SpokeReport {
    /// What becomes of a field of one side. In its path, `[]` stands for a list's items or a map's values.
    pub fn destinations(&self, side: Side, path: &Path) -> Vec<Destination> {
        self.field_map.destinations(side, path)
    }

    /// Whether this field, or one inside it, is hidden or has a rule of its own.
    pub fn mentions(&self, side: Side, path: &Path) -> bool {
        self.field_map.mentions(side, path)
    }

    pub(super) fn unknown(version: &str) -> Self {
        Self { version: version.to_owned(), ..Self::default() }
    }
}

/// The analysis of one top-level rule.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RuleReport {
    /// Its position among the spoke's rules, from 0.
    pub index: usize,
    /// Its strategy.
    pub strategy: Strategy,
    /// The rule's own path parameters.
    pub hub_paths: Vec<String>,
    /// As `hub_paths`, for the spoke.
    pub spoke_paths: Vec<String>,
    /// Whether it, and the rules nested in it, lose nothing.
    pub lossless: Lossless,
}
