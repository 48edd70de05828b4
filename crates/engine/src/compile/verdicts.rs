//! What a rule says that it loses, and whether the config accepts that.

use super::facts::how_to_preserve;
use super::lowering::{Current, Lowering};
use crate::finding::{Code, Note, Place};
use crate::language::{Rule, Strategy};
use crate::side::Side;

impl Lowering<'_> {
    /// Settles a rule that has been lowered: what it loses must be acknowledged.
    pub(super) fn check_losses(&mut self, rule: &Rule, place: &Place, lowered: &Current) {
        let remedy = if self.rules.preservation.is_on() {
            "set `acknowledgeLossy: true` on the rule, or remove `preserve: false`"
        } else {
            "set `acknowledgeLossy: true` on the rule, or `preservation: Annotations` on the config"
        };
        let mut is_lossy = false;
        for from in Side::BOTH {
            let Some(why) = &lowered.loses[from] else { continue };
            is_lossy = true;
            if !lowered.acknowledged {
                let message = format!("{} is lossy from {}: {why}", rule.strategy, self.direction(from));
                self.facts.report(place, Note::error(Code::UnacknowledgedLoss, message, remedy));
            }
        }
        if rule.strategy == Strategy::ForEach && lowered.holds_lossy_rule && !lowered.acknowledged {
            self.facts.report(place, Note::error(Code::UnacknowledgedLoss, "ForEach holds a lossy rule", remedy));
        }
        for side in Side::BOTH {
            self.rule.claims_on[side] |= lowered.claims_on[side];
        }
        self.rule.holds_lossy_rule |= is_lossy || lowered.holds_lossy_rule;
        if lowered.acknowledged && (is_lossy || lowered.is_inexact) {
            self.facts.acknowledged.extend(lowered.fields.keys().map(|(_, path)| path.clone()));
        }
        if !lowered.source.preserved && self.is_recursing() {
            let message = "a recursive rule set cannot opt out of preservation";
            self.facts.report(
                place,
                Note::error(
                    Code::InvalidParameter,
                    message,
                    "move `preserve: false` to the Include that starts the recursion",
                ),
            );
        }
    }

    fn direction(&self, from: Side) -> String {
        format!("{} to {}", self.facts.versions[from], self.facts.versions[from.other()])
    }

    /// Converting from this side loses data, which the rule must acknowledge.
    pub fn lossy(&mut self, from: Side, why: impl Into<String>) {
        if !self.is_preserved() {
            self.facts.losses[from].insert(self.rule.place.rule);
            self.rule.loses[from].get_or_insert_with(|| why.into());
        }
    }

    /// As [`Self::lossy`], for a loss that working configs have never had to acknowledge.
    pub fn inexact(&mut self, from: Side, why: impl std::fmt::Display) {
        self.loses_silently(from);
        if !self.is_preserved() && !self.rule.acknowledged {
            let message = format!("from {}, {why}", self.direction(from));
            let preserve = how_to_preserve(self.facts.has_preservation);
            let remedy = format!("{preserve}, or set `acknowledgeLossy: true` on the rule");
            self.report("", Note::strict(Code::InexactRoundTrip, message, remedy));
        }
    }

    /// Makes the verdict honest for a loss that has been reported already.
    pub fn loses_silently(&mut self, from: Side) {
        if !self.is_preserved() {
            self.facts.losses[from].insert(self.rule.place.rule);
            self.rule.is_inexact = true;
        }
    }

    /// For a rule whose directions are written separately: it is lossy unless its author vouches for it.
    pub fn unverifiable(&mut self, lossless_override: bool) {
        if !lossless_override {
            for from in Side::BOTH {
                self.lossy(from, "nothing shows that its two directions agree");
            }
        }
        if !self.is_preserved() {
            let message = "analysis cannot tell whether this rule's two directions undo each other";
            let remedy = "check it with `convctl test --fuzz 1000`, then list this code in `accept`";
            self.report("", Note::warning(Code::UnverifiedRule, message, remedy));
        }
    }
}
