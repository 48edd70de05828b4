//! Notes, for preservation, which rules decide the fate of each field.

use super::Field;
use super::lowering::{Current, Lowering};
use super::partial::has_several_leaves;
use super::strategies::{Lower, block_of};
use crate::finding::Place;
use crate::language::{Rule, Strategy};
use crate::path::Path;
use crate::plan::Checksum;
use crate::side::{Pair, Side};

impl Lowering<'_> {
    /// The same for a rule and its mirror image, so that moving the hub changes nothing, and whatever its remarks.
    pub(super) fn checksum_of(&self, rule: &Rule) -> Checksum {
        let is_conditional = !self.draft.premises.is_empty();
        // A deleted field is hidden just as one with no rule is.
        let is_plain = rule.strategy == Strategy::Delete || block_of(rule).is_some_and(Lower::only_moves);
        if !self.rules.preservation.is_on() || (is_plain && rule.when.is_none() && !is_conditional) {
            return Checksum::default();
        }
        let mut sum = if is_conditional { self.rule.checksum } else { Checksum::default() };
        let mut rule = rule.clone();
        (rule.reason, rule.acknowledge_lossy) = (None, false);
        for _ in Side::BOTH {
            rule = rule.mirrored(&|_| String::new()).unwrap_or(rule);
            sum.include(Checksum::default().then(&serde_json::to_string(&rule).expect("rules always serialise")));
        }
        sum
    }

    pub fn note_reference(&mut self, field: &Field) {
        if self.rules.preservation.is_on() {
            self.facts.reliance[field.side].at(&field.full).is_reference = true;
        }
    }

    /// `reads` start at the present scope.
    pub fn note_reads(&mut self, side: Side, reads: &[Path]) {
        for path in reads.iter().map(|path| self.draft.prefix[side].join(path)) {
            self.rule.reads.push((side, path));
        }
    }

    pub(super) fn note_reliance(&mut self, rule: &Rule, place: &Place, lowered: &Current) {
        if lowered.checksum.is_empty() {
            return;
        }
        // A rule does something else once a field has another type.
        let mut sum = lowered.checksum;
        for ((_, path), schema) in &lowered.fields {
            sum.include(Checksum::default().then(&format!("{path} {}", schema.kind)));
        }
        let fields =
            Pair::from_fn(|side| lowered.fields.iter().filter(|((own, _), _)| *own == side).collect::<Vec<_>>());
        let is_several =
            |side: Side| fields[side].len() > 1 || fields[side].iter().any(|(_, schema)| has_several_leaves(schema));
        let is_one_to_one = Side::BOTH.iter().all(|side| fields[*side].len() == 1 && !is_several(*side));
        let is_unconditional = lowered.reads.is_empty() && self.draft.premises.is_empty();
        let needs_whole = !(is_unconditional && (is_one_to_one || rule.strategy == Strategy::Delete));
        for (side, path) in lowered.fields.keys().chain(&lowered.reads) {
            self.facts.reliance[*side].add_rule(path, sum);
            let reliance = self.facts.reliance[*side].at(path);
            reliance.needs_whole |= needs_whole;
            reliance.is_filled |= matches!(rule.strategy, Strategy::Fill | Strategy::Omit);
            reliance.is_made_up |=
                is_unconditional && matches!(rule.strategy, Strategy::Constant | Strategy::DefaultValue);
        }

        let makes_up = matches!(
            rule.strategy,
            Strategy::Fill | Strategy::Omit | Strategy::ObjectToScalar | Strategy::ScalarToObject
        );
        for side in Side::BOTH.into_iter().filter(|_| lowered.source.preserved && !makes_up) {
            if let ([((_, several), _), ..], [((_, one), _)]) = (&fields[side][..], &fields[side.other()][..])
                && is_several(side)
                && !is_several(side.other())
                && !block_of(rule).is_some_and(Lower::only_moves)
            {
                self.facts.report_folded(side, several, one, place);
            }
        }
    }
}
