//! Compiled rules: the steps of each direction, and the route between two versions.

pub(crate) mod carry;
mod checksum;
pub(crate) mod condition;
mod conversion;
mod direction;
mod dropped;
mod embedded;
mod outcome;
mod place;
mod references;
mod reliance;
mod renaming;
pub(crate) mod reply;
mod reversible;
pub(crate) mod scope;
pub(crate) mod step;

use std::sync::Arc;

pub(crate) use checksum::{Checksum, digest};
pub(crate) use conversion::Conversion;
pub(crate) use direction::{Direction, Pass};
pub use dropped::{DropCause, Dropped};
pub(crate) use embedded::EmbeddedResources;
pub(crate) use outcome::Log;
pub use outcome::{Outcome, Trace};
pub(crate) use reliance::Reliance;
pub(crate) use reversible::ReversibleList;

use crate::path::Path;
use crate::schema::{ClaimKinds, KnownDefaults, Schema};
use crate::side::{Pair, Side};

/// Converts objects between the versions of one target.
#[derive(Debug)]
pub struct Plan {
    /// The hub, then the spokes in the config's order.
    pub(crate) versions: Vec<Version>,
    pub(crate) storage: String,
    pub(crate) preserving: Option<Preserving>,
    /// Those of an XRD that offers a claim.
    pub(crate) claim_kinds: Option<Box<ClaimKinds>>,
}

/// What preservation needs to know of the target as a whole.
#[derive(Debug)]
pub(crate) struct Preserving {
    /// Every version of the target, with rules or not. Data of any other has been retired with it.
    pub declared: Vec<String>,
    pub defaults: KnownDefaults,
    /// For each spoke, a digest of its rules and of the schemas that they join.
    pub stamps: Vec<String>,
    pub is_guarded: bool,
    /// For each version, the schema by which list items are recognised: without passing fields, and with the defaults
    /// of other versions marked.
    pub views: Vec<Arc<Schema>>,
}

#[derive(Debug)]
pub(crate) struct Version {
    pub name: String,
    /// In a finished plan without preservation, the schema of anything.
    pub schema: Arc<Schema>,
    /// For a spoke: the version that its rules are written against, and both directions of those rules.
    pub link: Option<(usize, Pair<Direction>)>,
    /// Fields that `schema` has only so that they can pass between two versions that really have them. They are sorted
    /// by their keepers' names.
    pub passing: Vec<Passing>,
    /// Fields that `schema` has, and that the live one has lost since the rules were checked.
    pub removed: Vec<Path>,
}

#[derive(Debug)]
pub(crate) struct Passing {
    pub path: Path,
    /// The neighbour whose entries hold the field while an object is at this version.
    pub keeper: usize,
}

/// One spoke's rules, taken in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub spoke: usize,
    pub from: Side,
}

impl Plan {
    /// The hub's version.
    pub fn hub(&self) -> &str {
        &self.versions[0].name
    }

    /// The other versions, in the config's order.
    pub fn spokes(&self) -> impl Iterator<Item = &str> {
        self.versions[1..].iter().map(|version| version.name.as_str())
    }

    /// The versions that an object passes through, both ends included.
    pub fn route(&self, from: &str, to: &str) -> Option<Vec<&str>> {
        let from = self.position(from)?;
        let stops = self.hops(from, self.position(to)?).into_iter().map(|hop| self.end(hop, hop.from.other()));
        Some([&self.versions[from]].into_iter().chain(stops).map(|version| version.name.as_str()).collect())
    }

    pub(crate) fn position(&self, version: &str) -> Option<usize> {
        self.versions.iter().position(|known| known.name == version)
    }

    /// Up from one version to the first that the other descends from, and down again.
    pub(crate) fn hops(&self, from: usize, to: usize) -> Vec<Hop> {
        let lineage = |start: usize| {
            std::iter::successors(Some(start), |&version| self.versions[version].link.as_ref().map(|link| link.0))
        };
        let up = lineage(from).take_while(|version| !lineage(to).any(|shared| shared == *version));
        let mut hops: Vec<Hop> = up.map(|spoke| Hop { spoke, from: Side::Spoke }).collect();
        let turn = hops.len();
        let down = lineage(to).take_while(|version| !lineage(from).any(|shared| shared == *version));
        hops.extend(down.map(|spoke| Hop { spoke, from: Side::Hub }));
        hops[turn..].reverse();
        hops
    }

    fn link(&self, hop: Hop) -> &(usize, Pair<Direction>) {
        self.versions[hop.spoke].link.as_ref().expect("a hop is along a spoke's rules")
    }

    pub(crate) fn direction(&self, hop: Hop) -> &Direction {
        &self.link(hop).1[hop.from]
    }

    /// The version on one side of a hop.
    pub(crate) fn end(&self, hop: Hop, side: Side) -> &Version {
        &self.versions[self.position_of(hop, side)]
    }

    pub(crate) fn position_of(&self, hop: Hop, side: Side) -> usize {
        Pair::new(self.link(hop).0, hop.spoke)[side]
    }

    /// Both directions of every spoke.
    pub(crate) fn all_hops(&self) -> impl Iterator<Item = Hop> + use<> {
        (1..self.versions.len()).flat_map(|spoke| Side::BOTH.map(|from| Hop { spoke, from }))
    }
}

pub(crate) fn version_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or(api_version, |(_, version)| version)
}
