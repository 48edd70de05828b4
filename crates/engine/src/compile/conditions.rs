//! Lowering rules that apply only to some objects.

use std::sync::Arc;

use super::claims::Premise;
use super::lowering::Lowering;
use crate::budget;
use crate::expression::Expression;
use crate::finding::{Code, Note, Place};
use crate::language::When;
use crate::plan::condition::{Branch, Choice, Test};
use crate::plan::step::Source;
use crate::schema::Schema;
use crate::side::{Pair, Side};

impl Lowering<'_> {
    /// Compiles a condition on values of the present scope.
    pub fn tests(&mut self, when: &When, parameter: &str) -> Pair<Test> {
        Pair::from_fn(|side| self.test(when, side, parameter).unwrap_or(Test::Always))
    }

    fn test(&mut self, when: &When, side: Side, parameter: &str) -> Option<Test> {
        if let (Some(path), Some(value)) = (&when.path, &when.equals) {
            let parameter = below(parameter, "path");
            let path = self.parse_path(&parameter, path)?;
            return Some(Test::Equals(self.resolve(side, &parameter, path)?.path, value.clone()));
        }
        let source = Pair::new(&when.hub, &when.spoke)[side].as_ref()?;
        let schema = self.schema(side).clone();
        self.expression(&below(parameter, side.name()), source, &schema).map(Test::Cel)
    }

    pub fn expression(&mut self, parameter: &str, source: &str, schema: &Arc<Schema>) -> Option<Arc<Expression>> {
        budget::spend(budget::PROGRAM + source.len() * budget::PROGRAM_BYTE).ok()?;
        let (expression, failing) =
            Expression::compile(source, schema).map_err(|note| self.report(parameter, note)).ok()?;
        for note in failing {
            self.report(parameter, note);
        }
        Some(Arc::new(expression))
    }

    /// Lowers `case(n)` for each list of tests, such that only the first whose test holds will apply.
    pub fn choose(&mut self, cases: &[Pair<Test>], mut case: impl FnMut(&mut Self, usize)) {
        let choice = self.draft.choices.hub.len();
        for side in Side::BOTH {
            let cases: Vec<Test> = cases.iter().map(|tests| tests[side].clone()).collect();
            for test in &cases {
                self.note_reads(side, test.reads());
            }
            let source = Source { at: format!("{}/when", self.rule.source.at).into(), ..self.source(side) };
            let made = Choice { cases, source, within: self.draft.branch() };
            self.draft.choices[side].push(made);
        }
        for (index, tests) in cases.iter().enumerate() {
            let known = self.draft.premises.len();
            self.draft.premises.push(Premise::In(Branch { choice, case: index }));
            if let Test::Equals(path, value) = &tests.hub {
                self.draft.premises.push(Premise::Equals(path.clone(), value.clone()));
                self.draft.discriminators.push((path.clone(), self.rule.place.clone()));
            }
            case(self, index);
            self.draft.premises.truncate(known);
        }
    }

    /// Lowers a rule under its own `when`, which stands at `place`.
    pub(super) fn under_condition(&mut self, when: Option<&When>, place: &Place, mut lower: impl FnMut(&mut Self)) {
        let Some(when) = when else { return lower(self) };
        let block = std::mem::replace(&mut self.rule.place, place.clone());
        let tests = Pair::from_fn(|side| self.test(when, side, "").unwrap_or(Test::Always));
        self.rule.place = block;
        self.choose(std::slice::from_ref(&tests), |this, _| lower(this));

        let why = "its fields are dropped from objects that do not meet its condition";
        for from in Side::BOTH {
            match &tests[from] {
                _ if !self.rule.claims_on[from] || self.is_preserved() => {}
                Test::Always => {}
                Test::Cel(_) | Test::Branch(_) => self.lossy(from, why),
                Test::Equals(..) => {
                    self.loses_silently(from);
                    let remedy = format!(
                        "{}, or, if other rules cover the other objects, list this code in `accept`",
                        super::facts::how_to_preserve(self.facts.has_preservation)
                    );
                    self.facts.report(
                        place,
                        Note::warning(Code::ConditionalRule, format!("the rule is partial: {why}"), remedy),
                    );
                }
            }
        }
    }
}

fn below(parameter: &str, key: &str) -> String {
    if parameter.is_empty() { key.to_owned() } else { format!("{parameter}/{key}") }
}
