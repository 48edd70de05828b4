//! One object's way from its own version to the desired one.

use std::collections::BTreeSet;

use super::scope::Tally;
use super::{Acted, Failure, Fault, Hop, Outcome, Pass, Plan};
use crate::document::Node;
use crate::preservation::{Crossing, Grain, Stash};
use crate::side::Side;

pub(super) struct Journey<'p, 't> {
    pub plan: &'p Plan,
    pub grain: Grain,
    pub outcome: Outcome<'p>,
    pub acted: Option<&'t mut Acted>,
}

/// Whether a converted object could take its preserved data with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Whole,
    Overflowing,
}

impl<'p> Journey<'p, '_> {
    pub fn travel<'a>(&mut self, object: &mut Node<'a>, from: usize, to: usize) -> Result<Arrival, Box<Failure>>
    where
        'p: 'a,
    {
        let plan = self.plan;
        let namespace = object.find(&["metadata", "namespace"]).cloned();
        let pass =
            Pass { namespace: namespace.as_ref(), storing: plan.versions[to].name == plan.storage, rehearsal: false };
        let Some(preserving) = &plan.preserving else {
            for hop in plan.hops(from, to) {
                self.count(hop, |tally| plan.leg(hop).run(object, pass, tally))?;
            }
            return Ok(Arrival::Whole);
        };

        let mut stash = Stash::take_from(object, plan.versions[from].name == plan.storage)?;
        stash.retain_versions(|version| {
            version != plan.versions[from].name && preserving.declared.iter().any(|known| known == version)
        });
        let mut at = from;
        let mut go = |stash: &mut Stash, to: usize, orphans_from: Option<&str>| {
            let hops = plan.hops(std::mem::replace(&mut at, to), to);
            hops.iter().enumerate().try_for_each(|(index, hop)| {
                let crossing = Crossing {
                    from: plan.end(*hop, hop.from),
                    to: plan.end(*hop, hop.from.other()),
                    there: plan.leg(*hop),
                    back: plan.leg(Hop { from: hop.from.other(), ..*hop }),
                    stamp: &preserving.stamps[hop.spoke - 1],
                    defaults: &preserving.defaults,
                    pass,
                    grain: self.grain,
                };
                let orphans_from = orphans_from.filter(|_| index + 1 == hops.len());
                self.count(*hop, |tally| crossing.cross(object, stash, orphans_from, tally))
            })
        };
        for (of, hidden_in) in orphans(plan, &stash, from) {
            go(&mut stash, hidden_in, None)?;
            go(&mut stash, of, Some(&plan.versions[hidden_in].name))?;
        }
        go(&mut stash, to, None)?;

        self.outcome.discarded = stash.discarded.try_into().unwrap_or(u32::MAX);
        let written = stash.put_on(object);
        self.outcome.preserved = written.and_then(|count| count.try_into().ok()).unwrap_or_default();
        Ok(if written.is_some() { Arrival::Whole } else { Arrival::Overflowing })
    }

    /// Deals with an object whose preserved data does not fit: it may be read, but never stored.
    pub fn give_up_preserving(&mut self, object: &mut Node<'_>) -> Result<(), Fault> {
        let is_no_map = |found: &mut Node<'_>| !found.is_null() && found.as_object().is_none();
        if [&["metadata"][..], &["metadata", "annotations"]].iter().any(|path| object.find(path).is_some_and(is_no_map))
        {
            return Err(Fault::new("metadata.annotations cannot take preserved fields; make it a map of strings"));
        }
        self.outcome.incomplete = true;
        let may_be_incomplete = self.outcome.to != Some(&self.plan.storage);
        may_be_incomplete.then(|| Stash::mark_incomplete(object)).flatten().map(drop).ok_or_else(|| {
            Fault::new(
                "what this version cannot hold does not fit in the 256 KiB that annotations may take; \
                 make those fields smaller, or store a version that has them",
            )
        })
    }

    fn count(
        &mut self,
        hop: Hop,
        run: impl FnOnce(&mut Tally) -> Result<(), Box<Failure>>,
    ) -> Result<(), Box<Failure>> {
        let mut tally = Tally { acted: self.acted.is_some().then(BTreeSet::new), ..Tally::default() };
        run(&mut tally)?;
        let lossy = self.plan.leg(hop).lossy;
        self.outcome.unconvertible += tally.unconvertible;
        self.outcome.lossy_hub_to_spoke |= lossy && hop.from == Side::Hub;
        self.outcome.lossy_spoke_to_hub |= lossy && hop.from == Side::Spoke;
        if let (Some(acted), Some(rules)) = (self.acted.as_deref_mut(), tally.acted) {
            acted.extend(rules.into_iter().map(|rule| (self.plan.versions[hop.spoke].name.clone(), rule)));
        }
        Ok(())
    }
}

/// The pairs of versions that entries were made between, and that the config no longer joins directly: the hub
/// has changed since the object was stored. Each is visited, so that nothing stays hidden for good. A pair
/// comes after the one that restores the version in which it is hidden.
fn orphans(plan: &Plan, stash: &Stash, from: usize) -> Vec<(usize, usize)> {
    let pairs = stash.versions().filter_map(|(of, hidden_in)| plan.position(of).zip(plan.position(hidden_in)));
    let mut pending: Vec<(usize, usize)> = pairs.collect::<BTreeSet<_>>().into_iter().collect();
    pending.retain(|(of, hidden_in)| plan.hops(*hidden_in, *of).len() > 1);
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        let is_ready =
            |(_, hidden_in): &(usize, usize)| *hidden_in == from || pending.iter().all(|(of, _)| of != hidden_in);
        ordered.push(pending.remove(pending.iter().position(is_ready).unwrap_or_default()));
    }
    ordered
}
