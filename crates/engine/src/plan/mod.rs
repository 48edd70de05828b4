//! Compiled rules, and the conversion of one object along the route between two versions.

mod attempts;
pub(crate) mod carry;
pub(crate) mod condition;
mod embedded;
mod error;
mod journey;
mod leg;
mod references;
mod reply;
pub(crate) mod scope;
pub(crate) mod step;

use std::collections::BTreeSet;
use std::sync::Arc;

use attempts::Request;
pub(crate) use embedded::EmbeddedResources;
pub use error::{ConvertError, RuleFault};
pub(crate) use error::{Failure, Fault};
pub(crate) use journey::Journey;
pub(crate) use leg::{Leg, Pass};
use serde_json::Value;

use crate::budget::Allowance;
use crate::document::{Node, RawJson, parse_resource, parse_value};
use crate::path::{EACH, Path};
use crate::preservation::{DropCause, Dropped, KnownDefaults, Segment};
use crate::schema::{ClaimKinds, Schema};
use crate::side::{Pair, Side};

const NOT_AN_OBJECT: &str = "it is not a JSON object";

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
    pub link: Option<(usize, Pair<Leg>)>,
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

impl Version {
    /// Whether a path is, or lies in, a field that only passes through this version.
    pub fn passes(&self, path: &[Segment]) -> bool {
        self.passing.iter().any(|field| {
            field.path.len() <= path.len()
                && field.path.iter().zip(path).all(|(key, segment)| key == EACH || segment.key() == Some(key))
        })
    }
}

/// One spoke's rules, taken in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub spoke: usize,
    pub from: Side,
}

/// What happened to one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome<'p> {
    /// `None` for a version that the plan does not know.
    pub from: Option<&'p str>,
    pub to: Option<&'p str>,
    /// Whether the route went toward a spoke by rules that can lose data.
    pub lossy_hub_to_spoke: bool,
    pub lossy_spoke_to_hub: bool,
    /// Values that a rule could not convert. They are preserved, and left out of the result.
    pub unconvertible: u32,
    /// The preserved-field annotations on the result.
    pub preserved: u32,
    /// Preserved-field annotations that were corrupt, were another object's, did not fit the schema, or were
    /// left untried after an edit that clashed with very many.
    pub discarded: u32,
    /// What the result hides did not fit in its annotations, or it was over its budget. It is marked, and cannot be converted again.
    pub incomplete: bool,
    /// Every kept value that was given up, other than for a client's edit.
    pub dropped: Dropped,
}

impl Outcome<'_> {
    /// A journey lives only as long as its object's text, and the versions' names as long as the plan.
    fn named_by(self, Outcome { from, to, .. }: Outcome<'_>) -> Outcome<'_> {
        let Self {
            lossy_hub_to_spoke,
            lossy_spoke_to_hub,
            unconvertible,
            preserved,
            discarded,
            incomplete,
            dropped,
            ..
        } = self;
        Outcome {
            from,
            to,
            lossy_hub_to_spoke,
            lossy_spoke_to_hub,
            unconvertible,
            preserved,
            discarded,
            incomplete,
            dropped,
        }
    }

    pub(crate) fn record(&mut self, dropped: Dropped) {
        let discarding = [DropCause::Corrupt, DropCause::OtherObject, DropCause::Schema, DropCause::Limit];
        (self.dropped, self.discarded) = (dropped, discarding.into_iter().map(|cause| dropped.of(cause)).sum());
    }
}

/// A conversion, with the rules that had a part in it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    pub object: Value,
    /// The spoke and index of each top-level rule that read or wrote something.
    pub acted: BTreeSet<(String, usize)>,
    /// As in [`Outcome`].
    pub unconvertible: u32,
    /// Why each of those values could not be converted.
    pub faults: Vec<RuleFault>,
    /// As in [`Outcome`].
    pub dropped: Dropped,
}

/// What a traced conversion notes as it goes.
#[derive(Default)]
pub(crate) struct Log {
    acted: BTreeSet<(String, usize)>,
    faults: Vec<RuleFault>,
}

/// What a conversion is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Conversion,
    Apiserver,
    Refresh,
}

impl Plan {
    pub fn hub(&self) -> &str {
        &self.versions[0].name
    }

    pub fn spokes(&self) -> impl Iterator<Item = &str> {
        self.versions[1..].iter().map(|version| version.name.as_str())
    }

    /// The versions that an object passes through, both ends included.
    pub fn route(&self, from: &str, to: &str) -> Option<Vec<&str>> {
        let from = self.position(from)?;
        let stops = self.hops(from, self.position(to)?).into_iter().map(|hop| self.end(hop, hop.from.other()));
        Some([&self.versions[from]].into_iter().chain(stops).map(|version| version.name.as_str()).collect())
    }

    /// Converts one object's JSON text, and appends the result to `out`, which is unchanged on an error.
    pub fn convert(
        &self,
        object: &str,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        let object: RawJson<&str> = serde_json::from_str(object).map_err(|error| {
            ConvertError::new(
                RawJson::NULL,
                version_of(desired_api_version),
                Fault::new(NOT_AN_OBJECT).showing(error).into(),
            )
        })?;
        self.convert_raw(object, desired_api_version, out)
    }

    /// [`Self::convert`] for text that is known to be JSON, which is not checked a second time.
    pub fn convert_raw<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        self.convert_text(Request { text: object.into(), desired_api_version, usage: Use::Conversion }, out, None)
    }

    /// [`Self::convert_raw`] for a conversion webhook. It also recognises the objects that server-side apply sends, and
    /// gives them what the apiserver needs to work out which fields are still applied.
    pub fn convert_for_apiserver<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        self.convert_text(Request { text: object.into(), desired_api_version, usage: Use::Apiserver }, out, None)
    }

    /// [`Self::convert_for_apiserver`] if it can be done within an allowance below [`Allowance::OBJECT`], and otherwise
    /// `None`. The work is taken off the allowance. A server can so try cheaply before it sets a conversion apart.
    pub fn convert_within<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
        allowance: &mut Allowance,
    ) -> Option<Result<Outcome<'_>, ConvertError>> {
        self.try_text(Request { text: object.into(), desired_api_version, usage: Use::Apiserver }, out, allowance)
    }

    /// The object at its own version, with all that it keeps restored and hidden anew under these rules. A value that
    /// the version has gained a field for moves there.
    pub fn refresh(&self, object: &Value) -> Result<Value, ConvertError> {
        self.trace_for(object, object["apiVersion"].as_str().unwrap_or_default(), Use::Refresh)
            .map(|trace| trace.object)
    }

    pub fn convert_value(&self, object: &Value, desired_api_version: &str) -> Result<Value, ConvertError> {
        self.trace(object, desired_api_version).map(|trace| trace.object)
    }

    pub fn trace(&self, object: &Value, desired_api_version: &str) -> Result<Trace, ConvertError> {
        self.trace_for(object, desired_api_version, Use::Conversion)
    }

    fn trace_for(&self, object: &Value, desired_api_version: &str, usage: Use) -> Result<Trace, ConvertError> {
        let (text, mut out, mut log) = (RawJson::of_value(object), Vec::new(), Log::default());
        let outcome =
            self.convert_text(Request { text: text.borrowed(), desired_api_version, usage }, &mut out, Some(&mut log))?;
        let object = parse_value(&String::from_utf8_lossy(&out)).map_err(|_| {
            let fault = Fault::new("the result is nested over 128 levels deep");
            ConvertError::new(text.borrowed(), version_of(desired_api_version), fault.into())
        })?;
        let (Log { acted, faults }, Outcome { unconvertible, dropped, .. }) = (log, outcome);
        Ok(Trace { object, acted, unconvertible, faults, dropped })
    }

    /// Parses an object, and finds the two ends of its route unless it is already at `to`.
    fn read<'p, 'a>(
        &'p self,
        text: RawJson<&'a str>,
        to: &str,
        outcome: &mut Outcome<'p>,
    ) -> Result<(Node<'a>, Option<(usize, usize)>), Fault> {
        let mut object = parse_resource(text, |api_version| {
            let hops = self.hops(self.position(version_of(api_version))?, self.position(to)?);
            Some(&self.leg(*hops.first()?).shape)
        })
        .ok_or_else(|| Fault::new(NOT_AN_OBJECT))?;
        let api_version = object.find(&["apiVersion"]).and_then(|found| found.as_str());
        let from = version_of(api_version.as_deref().ok_or_else(|| Fault::new("it has no apiVersion"))?);
        let name = |version: &str| self.position(version).map(|position| self.versions[position].name.as_str());
        (outcome.from, outcome.to) = (name(from), name(to));
        let known = |version: &str| {
            let fault = || Fault::new("the config has no rules for this version; add it as a spoke").showing(version);
            self.position(version).ok_or_else(fault)
        };
        let ends = if from == to { None } else { Some((known(from)?, known(to)?)) };
        Ok((object, ends))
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

    fn link(&self, hop: Hop) -> &(usize, Pair<Leg>) {
        self.versions[hop.spoke].link.as_ref().expect("a hop is along a spoke's rules")
    }

    /// Whether any rule may put this field, or one around it, at another path.
    pub(crate) fn moves(&self, path: &[Segment]) -> bool {
        self.all_hops().any(|hop| self.leg(hop).reliance.moves(path))
    }

    pub(crate) fn leg(&self, hop: Hop) -> &Leg {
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
