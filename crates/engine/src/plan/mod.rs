//! Compiled rules, and the conversion of one object along the route between two versions.

pub(crate) mod carry;
pub(crate) mod condition;
mod error;
mod journey;
mod leg;
pub(crate) mod scope;
pub(crate) mod step;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use error::ConvertError;
pub(crate) use error::{Failure, Fault};
use journey::{Arrival, Journey};
pub(crate) use leg::{Leg, Pass};
use serde_json::Value;

use crate::document::{Node, RawJson, parse_resource, parse_value};
use crate::preservation::{Grain, KnownDefaults};
use crate::schema::Schema;
use crate::side::{Pair, Side};

const NOT_AN_OBJECT: &str = "it is not a JSON object";

/// Converts objects between the versions of one target.
#[derive(Debug)]
pub struct Plan {
    /// The hub, then the spokes in the config's order.
    pub(crate) versions: Vec<Version>,
    pub(crate) storage: String,
    pub(crate) preserving: Option<Preserving>,
}

/// What preservation needs to know of the target as a whole.
#[derive(Debug)]
pub(crate) struct Preserving {
    /// Every version of the target, with rules or not. Data of any other has been retired with it.
    pub declared: Vec<String>,
    pub defaults: KnownDefaults,
    /// For each spoke, a digest of its rules and of the schemas that they join.
    pub stamps: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Version {
    pub name: String,
    /// In a finished plan without preservation, the schema of anything.
    pub schema: Arc<Schema>,
    /// For a spoke: the version that its rules are written against, and both directions of those rules.
    pub link: Option<(usize, Pair<Leg>)>,
}

/// One spoke's rules, taken in one direction.
#[derive(Clone, Copy, Debug)]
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
    /// What the result hides did not fit in its annotations. It is marked, and cannot be converted again.
    pub incomplete: bool,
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
}

type Acted = BTreeSet<(String, usize)>;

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
        self.convert_text(object.into(), desired_api_version, out, None)
    }

    pub fn convert_value(&self, object: &Value, desired_api_version: &str) -> Result<Value, ConvertError> {
        self.trace(object, desired_api_version).map(|trace| trace.object)
    }

    pub fn trace(&self, object: &Value, desired_api_version: &str) -> Result<Trace, ConvertError> {
        let (text, mut out, mut acted) = (RawJson::of_value(object), Vec::new(), Acted::new());
        let outcome = self.convert_text(text.borrowed(), desired_api_version, &mut out, Some(&mut acted))?;
        let object = parse_value(&String::from_utf8_lossy(&out)).map_err(|_| {
            let fault = Fault::new("the result is nested over 128 levels deep");
            ConvertError::new(text.borrowed(), version_of(desired_api_version), fault.into())
        })?;
        Ok(Trace { object, acted, unconvertible: outcome.unconvertible })
    }

    fn convert_text(
        &self,
        text: RawJson<&str>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
        mut acted: Option<&mut Acted>,
    ) -> Result<Outcome<'_>, ConvertError> {
        let to = version_of(desired_api_version);
        let mut convert = || -> Result<_, Box<Failure>> {
            let mut grain = Grain::Leaves;
            loop {
                let mut journey =
                    Journey { plan: self, grain, outcome: Outcome::default(), acted: acted.as_deref_mut() };
                let (mut object, ends) = self.read(text, to, &mut journey.outcome)?;
                let arrival = ends.map_or(Ok(Arrival::Whole), |(from, to)| journey.travel(&mut object, from, to))?;
                if arrival == Arrival::Overflowing {
                    if std::mem::replace(&mut grain, Grain::Subtrees) == Grain::Leaves {
                        continue;
                    }
                    journey.give_up_preserving(&mut object)?;
                }
                return Ok((object, journey.outcome));
            }
        };
        let (mut object, outcome) = convert().map_err(|failure| ConvertError::new(text, to, failure))?;
        if let Some(root) = object.as_object() {
            *root.slot("apiVersion") = Node::string(desired_api_version);
            let metadata = root.slot("metadata");
            if metadata.is_null() {
                *metadata = Node::implied_object();
            }
        }
        object.write(out);
        Ok(outcome)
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

    pub(crate) fn leg(&self, hop: Hop) -> &Leg {
        &self.link(hop).1[hop.from]
    }

    /// The version on one side of a hop.
    pub(crate) fn end(&self, hop: Hop, side: Side) -> &Version {
        &self.versions[Pair::new(self.link(hop).0, hop.spoke)[side]]
    }
}

fn version_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or(api_version, |(_, version)| version)
}
