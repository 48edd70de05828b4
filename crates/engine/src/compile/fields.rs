//! The fields that a rule names: looking them up, claiming them, and checking what goes into them.

use std::sync::Arc;

use serde_json::Value;

use super::claims::{Claim, Use};
use super::limits::MAX_KEYS;
use super::lowering::Lowering;
use crate::finding::{Code, Level, Note, suggest};
use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::schema::{Reserved, Schema};
use crate::side::{Pair, Side};
use crate::values::names::{KEY_SYNTAX, is_valid_slot};

/// A field that a rule names.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub side: Side,
    /// From the scope.
    pub path: Path,
    /// From the object's root.
    pub full: Path,
    pub schema: Arc<Schema>,
    /// The parameter that names it.
    pub parameter: String,
}

impl Field {
    /// An item of this list, or a value of this map.
    pub fn each(&self) -> Self {
        let each = Path::default().each();
        let schema = self.schema.at(&each).cloned().unwrap_or_else(|| Arc::clone(Schema::anything()));
        Self { path: self.path.each(), full: self.full.each(), schema, ..self.clone() }
    }

    /// The field under one key of this object, if the apiserver keeps that key.
    pub fn child(&self, key: &str) -> Option<Self> {
        let schema = self.schema.field(key)?.clone();
        Some(Self { path: self.path.child(key), full: self.full.child(key), schema, ..self.clone() })
    }
}

impl Lowering<'_> {
    pub fn parse_path(&mut self, parameter: &str, text: &str) -> Option<Path> {
        let has_index = text.split('[').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '*'));
        let remedy = if has_index {
            "a path cannot pick items of a list; use ForEach for all of them, or ListItem for one"
        } else {
            "write keys with dots between them, and a key that has a dot in it as [\"a.b\"]"
        };
        Path::parse(text)
            .map_err(|error| {
                self.refuse::<()>(parameter, Code::UnknownPath, format!("`{text}` is not a path: {error}"), remedy)
            })
            .ok()
    }

    /// Looks a field up, without listing or claiming it.
    pub fn resolve(&mut self, side: Side, parameter: &str, path: Path) -> Option<Field> {
        let full = self.draft.prefix[side].join(&path);
        if full.len() > MAX_KEYS {
            let message = format!("with the paths of the rules around it, the path has more than {MAX_KEYS} keys");
            return self.refuse(parameter, Code::LimitExceeded, message, "reach less deep");
        }
        self.admit_bytes(full.iter().map(|key| size_of::<String>() + key.len()).sum()).then_some(())?;
        if path.is_empty() && self.is_at_root() {
            return self.refuse(parameter, Code::UnknownPath, "`.` is the whole object here", "name a field");
        }
        if self.is_at_root() && path.is_metadata_slot() && !is_valid_slot(&path[1], &path[2], "") {
            return self.refuse(parameter, Code::UnknownPath, format!("`{}` is not a valid key", path[2]), KEY_SYNTAX);
        }
        let mut schema = self.draft.schemas[side].clone();
        for (position, key) in path.iter().enumerate() {
            let Some(field) = schema.field(key).filter(|_| key != EACH).cloned() else {
                let parent = self.draft.prefix[side].join(&path[..position]);
                let has_items = schema.kind == Kind::Array || schema.values.is_some();
                let remedy = if key == EACH && (position + 1 == path.len() || !has_items) {
                    "leave out the `[]`".to_owned()
                } else if has_items {
                    format!("use ForEach to reach inside {parent}")
                } else if position == 0 && !self.is_at_root() && parent.first() == Some(key) {
                    format!("leave out the start of the path: here, paths start at {parent}")
                } else if schema.properties.is_empty() {
                    format!("end the path at {parent}, which has no fields")
                } else {
                    suggest(key, schema.properties.keys().map(String::as_str))
                };
                let message = format!("the {} version {} has no field {full}", side.name(), self.version(side));
                self.report(parameter, Note::error(Code::UnknownPath, message, remedy).about(&full));
                return None;
            };
            if schema.reserved.as_ref().is_some_and(|parent| !parent.has(key))
                || field.reserved.as_ref().is_some_and(Reserved::may_be_absent)
            {
                let message = format!("Crossplane owns {full}, and the CRD that it generates may have no such field");
                let note = Note::error(Code::ReservedField, message, "use a field that the XRD declares");
                self.report(parameter, note.about(&full));
            }
            schema = field;
        }
        Some(Field { side, path, full, schema, parameter: parameter.to_owned() })
    }

    /// Looks up a field that a parameter names, and leaves it free for other rules.
    pub fn field(&mut self, side: Side, parameter: &str, text: &str) -> Option<Field> {
        self.list(side, text);
        let path = self.parse_path(parameter, text)?;
        let field = self.resolve(side, parameter, path)?;
        self.rule.fields.insert((side, field.full.clone()), field.schema.clone());
        Some(field)
    }

    /// Looks up the field of `object` whose key a parameter gives.
    pub fn field_of(&mut self, object: &Field, parameter: &str, key: &str) -> Option<Field> {
        let Some(field) = object.child(key) else {
            let remedy = suggest(key, object.schema.properties.keys().map(String::as_str));
            return self.refuse(parameter, Code::UnknownPath, format!("{} has no field `{key}`", object.full), remedy);
        };
        Some(Field { parameter: parameter.to_owned(), ..field })
    }

    /// Adds a path to those that status shows for the rule.
    pub fn list(&mut self, side: Side, text: &str) {
        self.rule.listed[side].push(text.to_owned());
    }

    /// Takes charge of a field that a parameter names, and of all that is inside it.
    pub fn claim(&mut self, side: Side, parameter: &str, text: &str) -> Option<Field> {
        let field = self.field(side, parameter, text)?;
        self.claim_field(&field, Use::Moves);
        Some(field)
    }

    /// Claims the usual `hubPath` and `spokePath`.
    pub fn claim_pair(&mut self, hub_path: &str, spoke_path: &str) -> Option<Pair<Field>> {
        Pair::new(self.claim(Side::Hub, "hubPath", hub_path), self.claim(Side::Spoke, "spokePath", spoke_path)).both()
    }

    pub fn claim_field(&mut self, field: &Field, usage: Use) {
        let Field { side, path, full, parameter, .. } = field;
        self.rule.fields.insert((*side, full.clone()), field.schema.clone());
        if !self.is_preserved() && self.rules.preservation.is_on() && usage != Use::Appends {
            self.facts.unpreserved[*side].push(full.clone());
        }
        let scope = &self.draft.schemas[*side];
        if (0..=path.len()).any(|keys| scope.at(&path[..keys]).is_some_and(|parent| parent.is_object_meta)) {
            self.inexact(side.other(), format!("{full} is an embedded resource's metadata, which drops empty values"));
        }
        if self.is_at_root() && path.is_in_envelope() && !path.is_metadata_slot() {
            // Rules may read these, but no conversion takes them away.
            if path.is_fixed() {
                self.inexact(
                    side.other(),
                    format!("nothing is written to {full}, which the apiserver lets no conversion change"),
                );
            }
            return;
        }
        let claim = Claim { usage, rule: self.rule.source.label.clone(), premises: self.draft.premises.clone() };
        let claims = &self.draft.claims[*side];
        let what = format!("{} field {full}", side.name());
        if let Some(rival) = claims.rival(path, &claim) {
            let message = format!("{what} is already used by {}", rival.rule);
            let note =
                Note::error(Code::ConflictingRules, message, "keep one rule for it, or make them cases of a Switch");
            self.report(parameter, note.about(full));
        } else if let Some((other, rival)) = claims.overlap(path, &claim).filter(|_| usage != Use::Drops) {
            let other = self.draft.prefix[*side].join(other);
            let message = format!("{what} overlaps {other} of {}, so one write replaces the other", rival.rule);
            let remedy = "remove the inner rule, or nest it in the `rules` of a FieldRename of the outer field";
            self.report(parameter, Note::strict(Code::OverlappingRules, message, remedy).about(full));
            self.loses_silently(side.other());
        }
        self.rule.claims_on[*side] = true;
        if self.rules.preservation.is_on() {
            let is_kept = usage == Use::Drops && self.is_preserved();
            let reliance = self.facts.reliance[*side].at(full);
            reliance.is_claimed = true;
            reliance.is_moved |= usage != Use::Drops;
            reliance.is_left_behind |= is_kept;
            reliance.is_hidden |= is_kept && self.rule.checksum.is_empty();
            if is_kept {
                self.facts.dropped[*side].push(full.clone());
            }
        }
        self.facts.claimed[*side].insert(full.clone());
        self.draft.claims[*side].insert(path, claim);
    }

    /// Refuses the rule unless the field is of one of these kinds. An untyped field may be of any.
    pub fn expect_kind(&mut self, field: &Field, kinds: &[Kind]) -> Option<()> {
        let kind = field.schema.kind;
        if kind == Kind::Any || kinds.contains(&kind) {
            return Some(());
        }
        let wanted = kinds.iter().map(Kind::to_string).collect::<Vec<_>>().join(" or ");
        let message =
            format!("{} is {kind} in {}, where this rule needs {wanted}", field.full, self.version(field.side));
        let note = Note::error(Code::TypeMismatch, message, "name another field, or choose another strategy");
        self.report(&field.parameter, note.about(&field.full));
        None
    }

    /// Checks a value that the rule always writes as `path`. One of the wrong type can never work.
    pub fn check_literal(&mut self, parameter: &str, value: &Value, schema: &Schema, path: &Path) {
        let wrong_kind = Kind::of(value).is_some_and(|kind| !schema.kind.holds(kind));
        self.check_value(if wrong_kind { Level::Error } else { Level::Strict }, parameter, value, schema, path);
    }

    pub fn check_value(&mut self, level: Level, parameter: &str, value: &Value, schema: &Schema, path: &Path) {
        let problem = match schema.validate(value).first() {
            Some(violation) => violation.to_string(),
            None if schema.fits(value) => return,
            None => "it has fields that the schema does not declare".to_owned(),
        };
        let message = format!("{value} does not fit {path}: {problem}");
        self.report(parameter, Note::new(level, Code::InvalidLiteral, message, "correct the value").about(path));
    }

    /// Whether the schema of the field's parent requires it.
    pub fn is_required(&self, field: &Field) -> bool {
        let Some((key, parent)) = field.path.split_last() else { return true };
        self.schema(field.side).at(parent).is_some_and(|parent| parent.requires(key))
    }
}
