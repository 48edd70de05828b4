//! Lowering what lies inside a rule: the contents of a moved value, nested rules, and rule sets.

use std::sync::Arc;

use super::coverage::{Depth, Walk};
use super::draft::Draft;
use super::fields::Field;
use super::lowering::Lowering;
use crate::finding::{Code, Place};
use crate::language::{NestedRules, Rule};
use crate::path::{EACH, Path};
use crate::plan::carry::Carry;
use crate::plan::scope::ScopeId;
use crate::schema::Schema;
use crate::side::{Pair, Side};

/// A rule set that is being lowered.
pub(super) struct Inclusion {
    name: String,
    scope: ScopeId,
    schemas: Pair<Arc<Schema>>,
    prefix: Pair<Path>,
    /// The scope holds this set alone, so a recursive use can run it.
    is_reentrant: bool,
}

impl Lowering<'_> {
    /// How the inside of one value becomes the inside of the other: by nested rules, or else by name.
    pub fn contents(&mut self, values: &Pair<Field>, rules: &NestedRules, depth: Depth) -> Pair<Carry> {
        self.contents_by("rules", values, rules, depth)
    }

    /// [`Self::contents`] for rules that stand at another parameter.
    pub fn contents_by(
        &mut self,
        parameter: &str,
        values: &Pair<Field>,
        rules: &NestedRules,
        depth: Depth,
    ) -> Pair<Carry> {
        if !rules.is_empty() {
            return self.scope(values, |this| this.splice(parameter, rules));
        }
        self.note_same_inside(values);
        let (claims, prefix) = (Pair::default(), Pair::from_fn(|side| values[side].full.clone()));
        Pair::from_fn(|from| {
            let (place, preserved) = (&self.rule.place, self.rule.source.preserved);
            let mut walk = Walk { from, claims: &claims, prefix: &prefix, place, preserved, facts: &mut self.facts };
            walk.carry(&Path::default(), &values[from].schema, Some(&values[from.other()].schema), depth)
        })
    }

    /// Lowers rules whose paths start at these values.
    pub fn scope(&mut self, values: &Pair<Field>, lower: impl FnOnce(&mut Self)) -> Pair<Carry> {
        self.note_same_inside(values);
        let schemas = Pair::from_fn(|side| values[side].schema.clone());
        let id = self.open_scope(schemas, Pair::from_fn(|side| values[side].full.clone()), lower);
        Pair::from_fn(|_| Carry::Scope(id))
    }

    fn open_scope(&mut self, schemas: Pair<Arc<Schema>>, prefix: Pair<Path>, lower: impl FnOnce(&mut Self)) -> ScopeId {
        let id = self.scopes.len();
        self.scopes.push(None);
        let outer = std::mem::replace(&mut self.draft, Draft::new(id, schemas, prefix));
        let listed = std::mem::take(&mut self.rule.listed);
        lower(self);
        self.rule.listed = listed;
        for from in Side::BOTH {
            if self.draft.prefix[from].last().is_some_and(|key| key == EACH) && self.draft.may_vanish(from) {
                self.inexact(
                    from,
                    format!("an item of {} without the field that it stands for is dropped", self.draft.prefix[from]),
                );
            }
        }
        let inner = std::mem::replace(&mut self.draft, outer);
        self.scopes[id] = Some(inner.finish(&self.rule.place, self.rule.source.preserved, &mut self.facts));
        id
    }

    /// Runs `inspect` as though paths started at these values. It may not add steps or claims.
    pub fn looking_at<T>(&mut self, values: &Pair<Field>, inspect: impl FnOnce(&mut Self) -> T) -> T {
        let schemas = Pair::from_fn(|side| values[side].schema.clone());
        let draft = Draft::new(self.scopes.len(), schemas, Pair::from_fn(|side| values[side].full.clone()));
        let outer = std::mem::replace(&mut self.draft, draft);
        let result = inspect(self);
        self.draft = outer;
        result
    }

    /// Lowers nested rules into the present scope.
    pub fn splice(&mut self, parameter: &str, rules: &NestedRules) {
        let place = self.rule.place.below(parameter);
        for (index, parsed) in rules.parse().enumerate() {
            if let Ok((rule, _)) = parsed {
                self.splice_rule(&rule, &place.below(index));
            }
        }
    }

    fn splice_rule(&mut self, rule: &Rule, place: &Place) {
        for (side, paths) in self.lower(rule, place).into_sides() {
            self.rule.listed[side].extend(paths);
        }
    }

    /// Lowers a rule set into the present scope.
    ///
    /// A schema cannot recurse, so a tree's lower levels have none. A set that includes itself there
    /// takes them to be like the level at which it was last applied.
    pub fn include(&mut self, name: &str) -> Option<()> {
        let is_schemaless = Side::BOTH.iter().all(|side| self.schema(*side).is_schemaless());
        let Some(earlier) = self.inclusions.iter().rfind(|inclusion| inclusion.name == name) else {
            return self.splice_set(name, false);
        };
        if earlier.scope == self.draft.id || (earlier.prefix == self.draft.prefix && !earlier.is_reentrant) {
            let message = format!("the rule set `{name}` includes itself without moving to another field");
            return self.refuse(
                "ruleSet",
                Code::InvalidParameter,
                message,
                "include it `at` a path, or inside a ForEach",
            );
        }
        if !is_schemaless {
            return self.splice_set(name, false);
        }
        let id = if earlier.is_reentrant {
            earlier.scope
        } else {
            self.open_scope(earlier.schemas.clone(), earlier.prefix.clone(), |this| {
                this.splice_set(name, true);
            })
        };
        let whole = Pair::from_fn(|side| self.claim(side, "ruleSet", ".")).both()?;
        for from in Side::BOTH {
            self.convey(&whole, from, Carry::Scope(id), None);
        }
        Some(())
    }

    fn splice_set(&mut self, name: &str, is_reentrant: bool) -> Option<()> {
        let (position, set) = self.rules.rule_sets.iter().enumerate().find(|(_, set)| set.name == name)?;
        let size = serde_json::to_vec(&set.rules).expect("rules always serialise").len();
        self.admit_bytes(size).then_some(())?;
        let Draft { id, schemas, prefix, .. } = &self.draft;
        let (schemas, prefix) = (schemas.clone(), prefix.clone());
        self.inclusions.push(Inclusion { name: name.to_owned(), scope: *id, schemas, prefix, is_reentrant });
        for (index, rule) in set.rules.iter().enumerate() {
            let place = Place { pointer: format!("/ruleSets/{position}/rules/{index}"), ..self.rule.place.clone() };
            self.splice_rule(rule, &place);
        }
        self.inclusions.pop();
        Some(())
    }

    /// Whether the rule being lowered is one that a recursive set repeats, and was not opted out from outside.
    pub(super) fn is_recursing(&self) -> bool {
        self.rule.source.preserved && self.inclusions.iter().any(|inclusion| inclusion.is_reentrant)
    }
}
