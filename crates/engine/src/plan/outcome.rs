//! What a conversion reports about itself.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{DropCause, Dropped};
use crate::error::{RuleUse, UnconvertibleValue};

/// What happened to one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome<'p> {
    /// `None` for a version that the plan does not know.
    pub from: Option<&'p str>,
    /// As `from`, for the desired version.
    pub to: Option<&'p str>,
    /// Whether the route went toward a spoke by rules that can lose data.
    pub lossy_hub_to_spoke: bool,
    /// Likewise, toward the hub.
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
    /// A conversion lives only as long as its object's text, and the versions' names as long as the plan.
    pub(crate) fn named_by(self, Outcome { from, to, .. }: Outcome<'_>) -> Outcome<'_> {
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
    /// The converted object.
    pub object: Value,
    /// The spoke and index of each top-level rule that read or wrote something.
    pub acted: BTreeSet<(String, usize)>,
    /// As in [`Outcome`].
    pub unconvertible: u32,
    /// Why each of those values could not be converted.
    pub faults: Vec<UnconvertibleValue>,
    /// The rules that met a value and dealt with it, and the conditions that held.
    pub succeeded: BTreeSet<RuleUse>,
    /// The keys in a CEL rule's result that are none of its paths, and so were not written. Each is the `path` here.
    pub unclaimed: Vec<UnconvertibleValue>,
    /// As in [`Outcome`].
    pub dropped: Dropped,
}

/// What a traced conversion notes as it goes.
#[derive(Default)]
pub(crate) struct Log {
    pub acted: BTreeSet<(String, usize)>,
    pub faults: Vec<UnconvertibleValue>,
    pub succeeded: BTreeSet<RuleUse>,
    pub unclaimed: Vec<UnconvertibleValue>,
}
