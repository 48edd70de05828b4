//! OpenAPI validation of a value, as the apiserver does it on a write. CEL validation rules are not run.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt;

use bigdecimal::ToPrimitive;
use serde_json::{Map, Number, Value};

use super::{Bound, Kind, ListType, Schema, embedded};
use crate::budget;
use crate::json::same_value;
use crate::path::Path;
use crate::values::formats;
use crate::values::pattern::Pattern;

/// One way in which a value breaks its schema. The message holds nothing of the value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// From the validated value, with list indices: `spec.ports[0].name`. Empty for the value itself.
    pub path: String,
    /// What the schema asks for. It may quote the value.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.path.is_empty() { "it" } else { &self.path }, self.message)
    }
}

thread_local! {
    // Validating many objects would otherwise be spent compiling the same few patterns.
    static PATTERNS: RefCell<HashMap<String, Option<Pattern>>> = RefCell::default();
}
const MAX_CACHED_BYTES: usize = 4 << 20;
/// Finding that a pattern is too large can take as long as compiling the largest.
const UNUSABLE_PATTERN: usize = 100_000;
const MAX_QUOTED_VALUES: usize = 20;

/// `None` for a pattern that cannot be run.
fn matches(pattern: &str, text: &str) -> Option<bool> {
    PATTERNS.with_borrow_mut(|patterns| {
        let size = |(source, compiled): (&String, &Option<Pattern>)| {
            source.len() + compiled.as_ref().map_or(0, Pattern::bytes)
        };
        if !patterns.contains_key(pattern) && patterns.iter().map(size).sum::<usize>() > MAX_CACHED_BYTES {
            patterns.clear();
        }
        // What a config costs must not depend on what this thread has cached.
        let compiled =
            patterns.entry(pattern.to_owned()).or_insert_with(|| budget::uncounted(|| Pattern::compile(pattern).ok()));
        let Some(compiled) = compiled else {
            budget::spend(UNUSABLE_PATTERN).ok();
            return None;
        };
        Some(compiled.charge_for(text).is_err() || compiled.is_match(text))
    })
}

/// The first few values, as JSON.
pub(crate) fn quote_values(values: &[Value]) -> String {
    let more = values.len().saturating_sub(MAX_QUOTED_VALUES);
    let quoted = Value::from(&values[..values.len() - more]);
    if more == 0 { quoted.to_string() } else { format!("{quoted} and {more} more") }
}

/// For a whole number. Go reads any other as a float, and takes that for an integer only while it is exact.
pub(super) fn is_int64(number: &Number) -> bool {
    number.is_i64() || number.as_f64().is_some_and(|float| float.abs() < 2_f64.powi(53))
}

/// The apiserver compares an integer with the whole part of a bound.
fn beside(number: &Number, bound: f64) -> (f64, f64) {
    (number.as_f64().unwrap_or_default(), if number.is_f64() { bound } else { bound.trunc() })
}

/// As the apiserver reckons: exactly for an integer, and otherwise within a relative error and up to 2⁵³ times.
fn is_multiple(number: &Number, step: f64) -> bool {
    if let Some(whole) = number.as_i64() {
        return step.to_i64().and_then(|step| whole.checked_rem(step)) == Some(0);
    }
    let number = number.as_f64().unwrap_or_default();
    let times = if step < 1.0 { 1.0 / step * number } else { number / step };
    let is_near = times >= 1.0 && times.fract() / (times + times.trunc()) < 1e-9;
    times.abs() < 2_f64.powi(53) && (times.fract() == 0.0 || is_near)
}

impl Schema {
    /// All that the apiserver would refuse in a value, other than by `x-kubernetes-validations`.
    pub fn validate(&self, value: &Value) -> Vec<Violation> {
        let mut found = Vec::new();
        self.validate_at(value, "", &mut found);
        found
    }

    /// The zero value of this type, such as `""` or `{}`, if the apiserver would refuse it here. There is none where the
    /// field has a default, since leaving it out would then give it another value.
    pub fn rejected_zero(&self) -> Option<Value> {
        let zero = match self.kind {
            Kind::Object => Map::new().into(),
            Kind::Array => Value::Array(Vec::new()),
            Kind::String | Kind::IntOrString => "".into(),
            Kind::Integer | Kind::Number => 0.into(),
            Kind::Boolean => false.into(),
            Kind::Any => return None,
        };
        let mut defaulted = Value::clone(&zero);
        self.apply_defaults(&mut defaulted);
        (self.default.is_none() && !self.validate(&defaulted).is_empty()).then_some(zero)
    }

    /// Calls `found` for each pattern in this schema that cannot be run, and so lets any text pass.
    /// `usable` has those that were compiled, and charged for, before.
    pub(crate) fn find_unusable_patterns<'s>(
        &'s self,
        path: &Path,
        usable: &mut HashMap<&'s str, bool>,
        found: &mut impl FnMut(&Path),
    ) {
        let compiles = |pattern: &&str| {
            budget::is_exhausted() || Pattern::compile(pattern).map_err(|_| budget::spend(UNUSABLE_PATTERN)).is_ok()
        };
        if self.pattern.as_ref().is_some_and(|pattern| !*usable.entry(pattern).or_insert_with_key(compiles)) {
            found(path);
        }
        for (key, inner) in self.inner_by_key() {
            inner.find_unusable_patterns(&path.child(key), usable, found);
        }
        for branch in self.one_of.iter().chain(&self.any_of).chain(&self.all_of).chain(self.not.as_deref()) {
            branch.find_unusable_patterns(path, usable, found);
        }
    }

    fn validate_at(&self, value: &Value, path: &str, found: &mut Vec<Violation>) {
        found.extend(self.own_faults(value).into_iter().map(|message| Violation { path: path.to_owned(), message }));
        match value {
            Value::Object(fields) => self.validate_fields(fields, path, found),
            Value::Array(items) if self.items.is_some() => {
                for (index, item) in items.iter().enumerate() {
                    self.item().validate_at(item, &format!("{path}[{index}]"), found);
                }
            }
            _ => {}
        }
        for branch in self.all_of.iter().filter(|_| !value.is_null()) {
            branch.validate_at(value, path, found);
        }
    }

    fn validate_fields(&self, fields: &Map<String, Value>, path: &str, found: &mut Vec<Violation>) {
        let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        for key in self.required.iter().filter(|key| !fields.contains_key(*key)) {
            found.push(Violation { path: below(key), message: "is required".to_owned() });
        }
        for (key, field) in fields {
            if let Some(schema) = self.properties.get(key).or(self.values.as_ref()) {
                schema.validate_at(field, &below(key), found);
            } else if self.is_closed {
                found.push(Violation { path: below(key), message: "is not allowed".to_owned() });
            }
        }
        if self.is_embedded {
            let message = "is missing, or is not valid in an embedded resource";
            found.extend(
                embedded::invalid_fields(fields)
                    .into_iter()
                    .map(|key| Violation { path: below(key), message: message.to_owned() }),
            );
        }
    }

    fn own_faults(&self, value: &Value) -> Vec<String> {
        budget::spend(1).ok();
        let has_format = || self.format.as_deref().is_some_and(formats::is_known);
        match Kind::of(value) {
            // No enum lets null pass, not even one that lists it.
            None if (self.nullable || self.kind == Kind::Any) && self.enumeration.is_empty() => return Vec::new(),
            None => return vec!["must not be null".to_owned()],
            Some(kind) if self.kind.holds(kind) => {}
            // An oversight of the apiserver's.
            Some(Kind::Array) if self.kind == Kind::String && has_format() => {}
            _ => return vec![format!("must be {}", self.kind)],
        }
        let mut faults = match value {
            Value::Number(number) => self.number_faults(number),
            Value::String(text) => self.text_faults(text),
            Value::Array(items) => self.list_faults(items),
            Value::Object(fields) => self.size_faults(Kind::Object, fields.len(), "fields"),
            _ => Vec::new(),
        };
        if !self.enumeration.is_empty() && !self.lists(value) {
            faults.push(format!("must be one of {}", quote_values(&self.enumeration)));
        }
        let passing = |branches: &[Self]| branches.iter().filter(|branch| branch.validate(value).is_empty()).count();
        if !self.one_of.is_empty() && passing(&self.one_of) != 1 {
            faults.push("must match exactly one branch of oneOf".to_owned());
        }
        if !self.any_of.is_empty() && passing(&self.any_of) == 0 {
            faults.push("must match a branch of anyOf".to_owned());
        }
        if self.not.as_ref().is_some_and(|not| not.validate(value).is_empty()) {
            faults.push("must not match the schema under `not`".to_owned());
        }
        faults
    }

    fn lists(&self, value: &Value) -> bool {
        // The apiserver casts a float to the type of each listed value.
        let whole = value.as_f64().filter(|_| value.is_f64()).and_then(|float| float.to_i64());
        self.lists_exactly(value) || whole.is_some_and(|whole| self.lists_exactly(&whole.into()))
    }

    fn lists_exactly(&self, value: &Value) -> bool {
        match &self.allowed {
            Some(index) => index.last_position(value).is_some(),
            None => self.enumeration.iter().any(|allowed| same_value(allowed, value)),
        }
    }

    fn number_faults(&self, number: &Number) -> Vec<String> {
        let mut faults = Vec::new();
        let is_past = |bound: &Bound, sign: f64| {
            let (number, limit) = beside(number, bound.value);
            number * sign > limit * sign || (bound.exclusive && number * sign >= limit * sign)
        };
        if let Some(min) = self.minimum.filter(|min| is_past(min, -1.0)) {
            faults.push(format!("must be {} {}", if min.exclusive { "above" } else { "at least" }, min.value));
        }
        if let Some(max) = self.maximum.filter(|max| is_past(max, 1.0)) {
            faults.push(format!("must be {} {}", if max.exclusive { "below" } else { "at most" }, max.value));
        }
        if let Some(step) = self.multiple_of.filter(|step| !is_multiple(number, *step)) {
            faults.push(format!("must be a multiple of {step}"));
        }
        if matches!(self.kind, Kind::Integer | Kind::IntOrString) && !is_int64(number) {
            faults.push("must fit in 64 bits".to_owned());
        }
        // Kubernetes 1.34 stores a larger one, but no typed client can read it.
        let range = f64::from(i32::MIN)..=f64::from(i32::MAX);
        if self.format.as_deref() == Some("int32") && number.as_f64().is_some_and(|number| !range.contains(&number)) {
            faults.push("must fit in 32 bits".to_owned());
        }
        faults
    }

    fn text_faults(&self, text: &str) -> Vec<String> {
        let mut faults = self.size_faults(Kind::String, text.chars().count(), "characters");
        if let Some(pattern) = self.pattern.as_ref().filter(|pattern| matches(pattern, text) == Some(false)) {
            faults.push(format!("must match {pattern}"));
        }
        if let Some(format) = self.format.as_ref().filter(|format| !formats::is_valid(format, text)) {
            faults.push(format!("must have the format {format}"));
        }
        faults
    }

    fn list_faults(&self, items: &[Value]) -> Vec<String> {
        let mut faults = self.size_faults(Kind::Array, items.len(), "items");
        let identities: HashSet<Vec<&Value>> = match &self.list_type {
            ListType::Atomic => return faults,
            ListType::Set => items.iter().map(|item| vec![item]).collect(),
            ListType::Map(keys) => items.iter().map(|item| keys.iter().map(|key| &item[key]).collect()).collect(),
        };
        if identities.len() < items.len() {
            faults.push("must not repeat an item or its keys".to_owned());
        }
        faults
    }

    fn size_faults(&self, kind: Kind, size: usize, unit: &str) -> Vec<String> {
        if !self.sized.holds(kind) {
            return Vec::new();
        }
        let size = size as u64;
        let too_few = self.min_size.filter(|min| size < *min).map(|min| format!("must have at least {min} {unit}"));
        let too_many = self.max_size.filter(|max| size > *max).map(|max| format!("must have at most {max} {unit}"));
        too_few.into_iter().chain(too_many).collect()
    }
}
