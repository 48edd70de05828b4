//! One object's conversion while it is under way, and what has been counted so far.

use super::scope::Tally;
use super::{Hop, Log, Outcome, Plan};
use crate::error::{RuleError, RuleUse, UnconvertibleValue};
use crate::side::Side;

pub(crate) struct Conversion<'p, 't> {
    pub plan: &'p Plan,
    /// The size of the object's text.
    pub bytes: usize,
    pub outcome: Outcome<'p>,
    log: Option<&'t mut Log>,
}

impl<'p, 't> Conversion<'p, 't> {
    pub fn new(plan: &'p Plan, bytes: usize, log: Option<&'t mut Log>) -> Self {
        Self { plan, bytes, outcome: Outcome::default(), log }
    }

    /// Runs a direction, and counts what happened if it is a `hop` of the route that was asked for.
    pub fn count(
        &mut self,
        hop: Option<Hop>,
        run: impl FnOnce(&mut Tally) -> Result<(), Box<RuleError>>,
    ) -> Result<(), Box<RuleError>> {
        let mut tally = Tally { details: self.log.is_some().then(Box::default), ..Tally::default() };
        run(&mut tally)?;
        let Some(hop) = hop else { return Ok(()) };
        let lossy = self.plan.direction(hop).lossy;
        self.outcome.unconvertible += tally.unconvertible;
        self.outcome.lossy_hub_to_spoke |= lossy && hop.from == Side::Hub;
        self.outcome.lossy_spoke_to_hub |= lossy && hop.from == Side::Spoke;
        if let (Some(log), Some(details)) = (self.log.as_deref_mut(), tally.details) {
            let [from, to] = [hop.from, hop.from.other()].map(|side| &self.plan.end(hop, side).name);
            let used = |at: &str| RuleUse { at: at.to_owned(), from: from.clone(), to: to.clone() };
            let placed = |value: UnconvertibleValue| UnconvertibleValue { used: used(&value.used.at), ..value };
            log.acted.extend(details.acted.into_iter().map(|rule| (self.plan.versions[hop.spoke].name.clone(), rule)));
            log.succeeded.extend(details.succeeded.iter().map(|at| used(at)));
            log.faults.extend(details.faults.into_iter().map(placed));
            log.unclaimed.extend(details.unclaimed.into_iter().map(placed));
        }
        Ok(())
    }
}
