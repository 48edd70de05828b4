//! Takes one object through a history, in the stand-in and in the model, and holds each against the other.

mod change;
mod write;

use std::{collections::BTreeSet, rc::Rc};

use serde_json::Value;

use crate::{
    Case, Counts, Kind, Request, StandIn, Twin, Version,
    clients::Clients,
    model::cases::Allowance,
    view_check::{Leeway, ViewChecker, one_sided_defaults},
};

#[derive(Clone, Debug)]
pub struct Breach {
    /// The same for breaches of one kind.
    pub summary: String,
    pub details: Vec<String>,
}

impl Breach {
    pub fn new(summary: &str, detail: String) -> Self {
        Self { summary: summary.to_owned(), details: vec![detail] }
    }
}

/// A write that was made.
pub struct Exchange {
    pub request: Request,
    /// For a server-side apply: the twin before it, the twin's manifest, and the twin's object afterwards.
    pub twin: Option<(Twin, Value, Value)>,
}

#[derive(Clone)]
pub struct Run {
    pub kind: Rc<Kind>,
    pub name: String,
    pub stand_in: StandIn,
    pub counts: Counts,
    /// The request of the last write, whether or not it went well.
    pub(crate) last_request: Option<Request>,
    twin: Twin,
    clients: Clients,
    /// Since the object was as here, it has been written only at this version, with no webhook to see it.
    unseen: Option<(Version, Value)>,
    /// A PUT of `/status` has left hidden fields with no owner.
    has_disowned_fields: bool,
    /// A step has needed some [`Leeway`].
    has_ended: bool,
    /// Those that were removed, added or given a default since the last conversion to storage.
    reshaped_fields: Vec<String>,
    /// The versions at which a client has put back earlier annotations.
    replayed_at: BTreeSet<Version>,
    /// Gathered over every world so far, since what a default has stored stays.
    one_sided_defaults: BTreeSet<String>,
}

impl Run {
    pub fn new(kind: Rc<Kind>, name: &str) -> Self {
        Self {
            one_sided_defaults: one_sided_defaults(&kind.world),
            kind,
            name: name.to_owned(),
            stand_in: StandIn::new(),
            counts: Counts::default(),
            last_request: None,
            twin: Twin::new(),
            clients: Clients::default(),
            unseen: None,
            replayed_at: BTreeSet::new(),
            reshaped_fields: Vec::new(),
            has_ended: false,
            has_disowned_fields: false,
        }
    }

    pub fn read(&self, version: Version) -> Result<Value, Breach> {
        self.stand_in.read(&self.kind, version).map_err(|message| Breach::new("a read failed", message))
    }

    fn settle(
        &mut self,
        expected: Value,
        allowances: &[Allowance],
        leeway: Leeway,
        summary: &str,
    ) -> Result<BTreeSet<Case>, Breach> {
        let world = &self.kind.world;
        let objects =
            world.served().map(|version| Ok((version, self.read(version)?))).collect::<Result<Vec<_>, _>>()?;
        let mut checker = ViewChecker::new(world, &self.one_sided_defaults, &objects);
        checker.leeway = leeway;
        let settled = checker.settle(expected, allowances);
        let (state, cases) = settled.map_err(|details| Breach { summary: summary.to_owned(), details })?;
        self.twin.replace(&self.kind.twin_schema, state);
        Ok(cases)
    }
}
