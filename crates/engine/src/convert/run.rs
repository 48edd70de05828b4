//! Takes a parsed object along the route from its version to the desired one.

use crate::document::Node;
use crate::error::{RuleError, ValueError};
use crate::plan::{Conversion, Pass};
use crate::preservation::{Layout, PreservingRoute, mark_incomplete, take_ours};

/// Whether a converted object could take its preserved data with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Whole,
    Overflowing,
}

impl<'p> Conversion<'p, '_> {
    pub(super) fn run_to(
        &mut self,
        object: &mut Node<'p>,
        (from, to): (usize, usize),
        layout: Layout,
        for_apiserver: bool,
    ) -> Result<Arrival, Box<RuleError>> {
        let plan = self.plan;
        let namespace = object.find(&["metadata", "namespace"]).cloned();
        let storing = plan.versions[to].name == plan.storage;
        let pass = Pass { namespace: namespace.as_ref(), storing, rehearsal: false, for_apiserver };
        if plan.preserving.is_none() {
            for hop in plan.hops(from, to) {
                self.count(Some(hop), |tally| plan.direction(hop).run(object, pass, tally))?;
            }
            return Ok(Arrival::Whole);
        }
        let mut route = PreservingRoute::start(self, object, (from, layout), pass)?;
        route.recognise_items(object);
        route.run_to(object, to)?;
        let written = route.finish(object);
        self.outcome.preserved = written.and_then(|count| count.try_into().ok()).unwrap_or_default();
        Ok(if written.is_some() { Arrival::Whole } else { Arrival::Overflowing })
    }

    /// Whatever a rule cannot convert is left out.
    pub(super) fn run_without_kept_data(
        &mut self,
        object: &mut Node<'p>,
        (from, to): (usize, usize),
    ) -> Result<(), Box<RuleError>> {
        let (plan, namespace) = (self.plan, object.find(&["metadata", "namespace"]).cloned());
        let pass = Pass { namespace: namespace.as_ref(), storing: false, rehearsal: true, for_apiserver: false };
        take_ours(object);
        plan.hops(from, to)
            .into_iter()
            .try_for_each(|hop| self.count(Some(hop), |tally| plan.direction(hop).run(object, pass, tally)))
    }

    /// Deals with an object whose preserved data does not fit: it may be read, but never stored.
    pub(super) fn give_up_preserving(&mut self, object: &mut Node<'_>) -> Result<(), ValueError> {
        let is_no_map = |found: &mut Node<'_>| !found.is_null() && found.as_object().is_none();
        if [&["metadata"][..], &["metadata", "annotations"]].iter().any(|path| object.find(path).is_some_and(is_no_map))
        {
            return Err(ValueError::new("metadata.annotations cannot take preserved fields; make it a map of strings"));
        }
        self.outcome.incomplete = true;
        let may_be_incomplete = self.outcome.to != Some(&self.plan.storage);
        may_be_incomplete.then(|| mark_incomplete(object)).flatten().ok_or_else(|| {
            ValueError::new(
                "what this version cannot hold does not fit in the 256 KiB that annotations may take; \
                 make those fields smaller, or store a version that has them",
            )
        })
    }
}
