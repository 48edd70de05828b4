//! The primitives that every strategy lowers to. A step is one direction of a rule.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::carry::Carry;
use super::condition::Branch;
use crate::document::Node;
use crate::error::{RuleError, ValueError};
use crate::path::Path;

/// A function of one value. `None` writes nothing.
pub(crate) type Codec = Box<dyn for<'a> Fn(Node<'a>) -> Result<Option<Node<'a>>, ValueError> + Send + Sync>;

/// A function of the whole source, giving one result for each path that it writes. It may open the
/// source, and must not change it.
pub(crate) type Function =
    Box<dyn for<'a> Fn(&mut Node<'a>) -> Result<Vec<Option<Node<'a>>>, ValueError> + Send + Sync>;

/// Changes the result in place. It gets a copy of what its step reads in the source.
pub(crate) type Editor = Box<dyn for<'a> Fn(Option<Node<'a>>, &mut Node<'a>) -> Edited + Send + Sync>;

/// What an [`Editor`] did. An error is about one value, and does not keep it from dealing with the others.
#[derive(Default)]
pub(crate) struct Edited {
    pub is_changed: bool,
    pub errors: Vec<RuleError>,
}

/// Lists the keys that a rule computes from this source, and then has no claim to write.
pub(crate) type UnclaimedKeys = Box<dyn Fn(&mut Node<'_>) -> Vec<Path> + Send + Sync>;

/// The rule that a step or a choice came from.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// As messages name it.
    pub label: Arc<str>,
    /// Its place in the config.
    pub at: Arc<str>,
    /// The spoke's top-level rule.
    pub index: usize,
    /// Where its paths start, in the version that it converts from.
    pub scope: Path,
    /// What the rule cannot convert is preserved, so an error need not fail the object.
    pub preserved: bool,
}

pub(crate) struct Step {
    pub source: Source,
    pub within: Option<Branch>,
    pub action: Action,
}

impl Step {
    /// Its move, if that always sets one path to what another holds.
    pub(super) fn plain_move(&self) -> Option<&Move> {
        let Action::Move(action @ Move { read: Read::Copy | Read::Take, codec: None, .. }) = &self.action else {
            return None;
        };
        (self.within.is_none() && action.placement == Placement::Set).then_some(action)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.label)
    }
}

pub(crate) enum Action {
    /// Before anything is read: an absent field of the source counts as this value.
    Assume {
        path: Path,
        value: Value,
    },
    Move(Move),
    Compute {
        reads: Vec<Path>,
        writes: Vec<Path>,
        function: Function,
        placement: Placement,
    },
    /// Writes the object's own namespace.
    Namespace {
        to: Path,
    },
    /// A newly declared field that the rule might lose.
    RefuseToStore {
        path: Path,
    },
    /// Runs after the other steps have written, before or after those that fill and omit.
    Edit {
        read: Option<Path>,
        editor: Editor,
        is_last: bool,
    },
    /// Runs only in a trace.
    FindUnclaimed(UnclaimedKeys),
    /// After everything is written: a field that holds this value is left out.
    Omit {
        path: Path,
        value: Value,
    },
}

/// Reads one value, carries what is inside it, passes it through a codec and writes it.
pub(crate) struct Move {
    pub from: Path,
    pub to: Path,
    pub read: Read,
    pub carry: Carry,
    pub codec: Option<Codec>,
    pub null: Null,
    pub placement: Placement,
}

pub(crate) enum Read {
    Copy,
    /// Nothing else needs the value, so it is not copied.
    Take,
    /// Takes the first item that has these fields out of the list, before other rules see that list.
    Item(Map<String, Value>),
}

/// What a move does with null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Null {
    Write,
    Omit,
    /// Server-side apply writes null for a container that it has emptied, and takes one that is absent for dropped.
    WriteForApiserver,
    /// The codec has its own spelling of null.
    Encode,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Placement {
    Set,
    Append,
    /// Only where the output has no value yet.
    Fill {
        create_parents: bool,
    },
}

impl Action {
    pub fn reads(&self) -> &[Path] {
        match self {
            Self::Move(Move { from: path, .. }) | Self::Assume { path, .. } => std::slice::from_ref(path),
            Self::Compute { reads, .. } => reads,
            Self::Edit { read, .. } => read.as_slice(),
            Self::Namespace { .. } | Self::Omit { .. } | Self::RefuseToStore { .. } | Self::FindUnclaimed(_) => &[],
        }
    }

    pub fn writes(&self) -> &[Path] {
        match self {
            Self::Move(Move { carry: Carry::Drop, .. })
            | Self::Assume { .. }
            | Self::Edit { .. }
            | Self::FindUnclaimed(_)
            | Self::Omit { .. }
            | Self::RefuseToStore { .. } => &[],
            Self::Move(Move { to, .. }) | Self::Namespace { to } => std::slice::from_ref(to),
            Self::Compute { writes, .. } => writes,
        }
    }

    /// Whether it changes the source, and so must run before other steps read.
    pub fn prepares_source(&self) -> bool {
        matches!(self, Self::Assume { .. } | Self::Move(Move { read: Read::Item(_), .. }))
    }
}
