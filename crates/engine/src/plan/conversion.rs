//! One object's conversion while it is under way, and what has been counted so far.

use std::collections::BTreeSet;

use super::scope::Tally;
use super::{Hop, Log, Outcome, Plan};
use crate::error::RuleError;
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
        let mut tally = Tally { acted: self.log.is_some().then(BTreeSet::new), ..Tally::default() };
        run(&mut tally)?;
        let Some(hop) = hop else { return Ok(()) };
        let lossy = self.plan.direction(hop).lossy;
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
