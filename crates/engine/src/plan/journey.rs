//! One object's way from its own version to the desired one.

use std::collections::BTreeSet;

use super::scope::Tally;
use super::{Failure, Fault, Hop, Log, Outcome, Pass, Plan};
use crate::document::Node;
use crate::preservation::{Layout, Tour, mark_incomplete, take_ours};
use crate::side::Side;

pub(crate) struct Journey<'p, 't> {
    pub plan: &'p Plan,
    /// The size of the object's text.
    pub bytes: usize,
    pub outcome: Outcome<'p>,
    log: Option<&'t mut Log>,
}

/// Whether a converted object could take its preserved data with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Whole,
    Overflowing,
}

impl<'p, 't> Journey<'p, 't> {
    pub fn new(plan: &'p Plan, bytes: usize, log: Option<&'t mut Log>) -> Self {
        Self { plan, bytes, outcome: Outcome::default(), log }
    }

    pub(super) fn travel(
        &mut self,
        object: &mut Node<'p>,
        (from, to): (usize, usize),
        layout: Layout,
        for_apiserver: bool,
    ) -> Result<Arrival, Box<Failure>> {
        let plan = self.plan;
        let namespace = object.find(&["metadata", "namespace"]).cloned();
        let storing = plan.versions[to].name == plan.storage;
        let pass = Pass { namespace: namespace.as_ref(), storing, rehearsal: false, for_apiserver };
        if plan.preserving.is_none() {
            for hop in plan.hops(from, to) {
                self.count(Some(hop), |tally| plan.leg(hop).run(object, pass, tally))?;
            }
            return Ok(Arrival::Whole);
        }
        let mut tour = Tour::start(self, object, (from, layout), pass)?;
        tour.recognise_items(object);
        tour.travel(object, to)?;
        let written = tour.finish(object);
        self.outcome.preserved = written.and_then(|count| count.try_into().ok()).unwrap_or_default();
        Ok(if written.is_some() { Arrival::Whole } else { Arrival::Overflowing })
    }

    /// Whatever a rule cannot convert is left out.
    pub(super) fn travel_without_kept_data(
        &mut self,
        object: &mut Node<'p>,
        (from, to): (usize, usize),
    ) -> Result<(), Box<Failure>> {
        let (plan, namespace) = (self.plan, object.find(&["metadata", "namespace"]).cloned());
        let pass = Pass { namespace: namespace.as_ref(), storing: false, rehearsal: true, for_apiserver: false };
        take_ours(object);
        plan.hops(from, to)
            .into_iter()
            .try_for_each(|hop| self.count(Some(hop), |tally| plan.leg(hop).run(object, pass, tally)))
    }

    /// Deals with an object whose preserved data does not fit: it may be read, but never stored.
    pub(super) fn give_up_preserving(&mut self, object: &mut Node<'_>) -> Result<(), Fault> {
        let is_no_map = |found: &mut Node<'_>| !found.is_null() && found.as_object().is_none();
        if [&["metadata"][..], &["metadata", "annotations"]].iter().any(|path| object.find(path).is_some_and(is_no_map))
        {
            return Err(Fault::new("metadata.annotations cannot take preserved fields; make it a map of strings"));
        }
        self.outcome.incomplete = true;
        let may_be_incomplete = self.outcome.to != Some(&self.plan.storage);
        may_be_incomplete.then(|| mark_incomplete(object)).flatten().ok_or_else(|| {
            Fault::new(
                "what this version cannot hold does not fit in the 256 KiB that annotations may take; \
                 make those fields smaller, or store a version that has them",
            )
        })
    }

    /// Runs a leg, and counts what happened if it is a `hop` of the route that was asked for.
    pub fn count(
        &mut self,
        hop: Option<Hop>,
        run: impl FnOnce(&mut Tally) -> Result<(), Box<Failure>>,
    ) -> Result<(), Box<Failure>> {
        let mut tally = Tally { acted: self.log.is_some().then(BTreeSet::new), ..Tally::default() };
        run(&mut tally)?;
        let Some(hop) = hop else { return Ok(()) };
        let lossy = self.plan.leg(hop).lossy;
        self.outcome.unconvertible += tally.unconvertible;
        self.outcome.lossy_hub_to_spoke |= lossy && hop.from == Side::Hub;
        self.outcome.lossy_spoke_to_hub |= lossy && hop.from == Side::Spoke;
        if let (Some(log), Some(rules)) = (self.log.as_deref_mut(), tally.acted) {
            log.acted.extend(rules.into_iter().map(|rule| (self.plan.versions[hop.spoke].name.clone(), rule)));
            log.faults.extend(tally.faults);
        }
        Ok(())
    }
}
