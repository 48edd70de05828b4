//! How much a config may ask for. Rule sets multiply rules, so a short config is no proof of little work.

use serde_json::Value;

use super::lowering::Lowering;
use crate::budget;
use crate::finding::{Code, Note, Place};

pub(super) const MAX_SPOKES: usize = 64;
pub(super) const MAX_NESTING: usize = 32;
/// In levels of JSON. A nested field takes two, so this is about 60 fields deep.
pub(super) const MAX_SCHEMA_DEPTH: usize = 124;
/// From the object's root. Where a schema stops, nothing else keeps paths, and the recursion along them, short.
pub(crate) const MAX_KEYS: usize = 128;
const MAX_RULES: usize = 20_000;
const MAX_MIB: usize = 16;

/// The size of one spoke's rules so far, counting a rule set at every place that includes it.
#[derive(Default)]
pub(super) struct WrittenOut {
    rules: usize,
    bytes: usize,
    /// A limit was passed and reported, and nothing more is lowered.
    is_over: bool,
}

impl Lowering<'_> {
    /// Counts a rule, and returns whether it may be lowered.
    pub(super) fn admit_rule(&mut self, place: &Place) -> bool {
        self.written_out.rules += 1;
        self.written_out.is_over |= budget::spend(budget::RULE).is_err();
        if self.written_out.rules > MAX_RULES || self.rule.depth > MAX_NESTING {
            self.give_up(place, &format!("there are over {MAX_RULES} rules or {MAX_NESTING} levels of them"));
        }
        !self.written_out.is_over
    }

    /// Counts the text of a rule set, or a path, and returns whether it may be used.
    pub(super) fn admit_bytes(&mut self, bytes: usize) -> bool {
        self.written_out.bytes += bytes;
        self.written_out.is_over |= budget::spend(bytes / budget::BYTES_PER_UNIT).is_err();
        if self.written_out.bytes > MAX_MIB << 20 {
            self.give_up(&self.rule.place.clone(), &format!("the rules and their paths take over {MAX_MIB} MiB"));
        }
        !self.written_out.is_over
    }

    fn give_up(&mut self, place: &Place, why: &str) {
        if !std::mem::replace(&mut self.written_out.is_over, true) {
            let message = format!("with rule sets written out, {why}");
            self.facts.report(place, Note::error(Code::LimitExceeded, message, "include less"));
        }
    }
}

pub(crate) fn is_deeper_than(value: &Value, limit: usize) -> bool {
    let deeper = |inner: &Value| limit == 0 || is_deeper_than(inner, limit - 1);
    match value {
        Value::Object(fields) => fields.values().any(deeper),
        Value::Array(items) => items.iter().any(deeper),
        _ => false,
    }
}
