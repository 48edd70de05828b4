//! Runs a schema's `x-kubernetes-validations`, as the apiserver does when an object is created.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::Engine;
use cel::common::types::{CelBytes, CelDuration, CelList, CelMap, CelMapKey, CelOptional, CelTimestamp};
use cel::common::value::Val;
use chrono::{DateTime, TimeDelta};
use serde_json::Value;

use super::{Expression, TYPED, meter, translate};
use crate::finding::pointer_segment;
use crate::path::Path;
use crate::schema::Schema;
use crate::values::duration::parse_nanoseconds;

const OLD: &str = "oldSelf";
/// A field of such a name is written `__name__` in a rule.
const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null package \
    return true var void while";

/// The CEL rules of one version's schema. Those that compare with `oldSelf` hold, since nothing is being updated.
#[derive(Debug, Default)]
pub struct Validations {
    root: Place,
    unusable: Vec<Path>,
}

/// One rule that a value does not meet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokenValidation {
    /// The value that the rule is written on, as a JSON pointer.
    pub pointer: String,
    /// The same, with `[]` for list indices and map keys.
    pub path: Path,
    /// The rule's own message, or else the rule.
    pub message: String,
}

/// A node of the schema that has rules, or leads to some.
#[derive(Debug, Default)]
struct Place {
    path: Path,
    schema: Arc<Schema>,
    rules: Vec<(Expression, String)>,
    fields: BTreeMap<String, Place>,
    each: Option<Box<Place>>,
}

impl Validations {
    /// Compiles those of an `openAPIV3Schema`.
    pub fn of(schema: &Value) -> Self {
        let mut unusable = Vec::new();
        let root = Place::of(schema, &Arc::new(Schema::parse_root(schema)), Path::default(), &mut unusable);
        Self { root: root.unwrap_or_default(), unusable }
    }

    /// The fields that have a rule which cannot be run here, and so is left to the apiserver.
    pub fn unusable(&self) -> &[Path] {
        &self.unusable
    }

    /// The rules that an object breaks. It should be pruned and defaulted.
    pub fn check(&self, object: &Value) -> Vec<BrokenValidation> {
        let mut broken = Vec::new();
        self.root.check(object, "", &mut broken);
        broken
    }
}

impl Place {
    fn of(source: &Value, schema: &Arc<Schema>, path: Path, unusable: &mut Vec<Path>) -> Option<Self> {
        let mut rules = Vec::new();
        for rule in source["x-kubernetes-validations"].as_array().into_iter().flatten() {
            let text = rule["rule"].as_str().unwrap_or_default();
            let compile = |bound: &[&str]| {
                let compiled =
                    Expression::compile_with(text, schema, bound.iter().map(|it| (*it).to_owned()).collect());
                compiled.ok().filter(|(_, failing)| failing.is_empty()).map(|(expression, _)| expression)
            };
            let message = rule["message"].as_str().map_or_else(|| format!("failed rule: {text}"), str::to_owned);
            match compile(&[TYPED]).ok_or_else(|| compile(&[TYPED, OLD])) {
                Ok(expression) => rules.push((expression, message)),
                Err(Some(expression)) if rule["optionalOldSelf"] == true => rules.push((expression, message)),
                Err(Some(_)) => {}
                Err(None) => unusable.push(path.clone()),
            }
        }
        let field = |(key, inner): (&String, &Arc<Schema>)| {
            Some((key.clone(), Self::of(source["properties"].get(key)?, inner, path.child(key), unusable)?))
        };
        let fields: BTreeMap<_, _> = schema.properties.iter().filter_map(field).collect();
        let mut each = [(&schema.items, "items"), (&schema.values, "additionalProperties")].into_iter();
        let each = each.find_map(|(inner, key)| Self::of(&source[key], inner.as_ref()?, path.each(), unusable));
        let place = Self { path, schema: Arc::clone(schema), rules, fields, each: each.map(Box::new) };
        (!place.rules.is_empty() || !place.fields.is_empty() || place.each.is_some()).then_some(place)
    }

    fn check(&self, value: &Value, pointer: &str, broken: &mut Vec<BrokenValidation>) {
        for (expression, message) in self.rules.iter().filter(|_| !value.is_null()) {
            let mut context = expression.context.new_inner_scope();
            context.add_variable_as_val(TYPED, typed(value, &self.schema));
            context.add_variable_as_val(OLD, Box::new(CelOptional::from(None::<Box<dyn Val>>)));
            // A rule that cannot be evaluated refuses the object too.
            if !matches!(
                meter::metered(expression.cost, || context.resolve(&expression.tree)),
                Ok(Ok(cel::Value::Bool(true)))
            ) {
                broken.push(BrokenValidation {
                    pointer: pointer.to_owned(),
                    path: self.path.clone(),
                    message: message.clone(),
                });
            }
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            if let Some(place) = self.fields.get(key).or(self.each.as_deref()) {
                place.check(field, &format!("{pointer}/{}", pointer_segment(key)), broken);
            }
        }
        for (place, (index, item)) in self.each.iter().cycle().zip(value.as_array().into_iter().flatten().enumerate()) {
            place.check(item, &format!("{pointer}/{index}"), broken);
        }
    }
}

/// A value as a validation rule sees it: with escaped field names, without null fields, and with formats parsed.
fn typed<'v>(value: &'v Value, schema: &Schema) -> Box<dyn Val + 'v> {
    match value {
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(|item| typed(item, schema.item())).collect::<Vec<_>>()))
        }
        Value::Object(fields) => {
            let mut map = HashMap::new();
            for (key, field) in fields {
                let Some(inner) = schema.properties.get(key) else {
                    map.extend(
                        schema.values.as_ref().map(|inner| (CelMapKey::from(key.as_str()), typed(field, inner))),
                    );
                    continue;
                };
                for name in names_of(key).into_iter().filter(|_| !field.is_null()) {
                    map.insert(CelMapKey::from(name), typed(field, inner));
                }
            }
            Box::new(CelMap::from(map))
        }
        Value::String(text) => formatted(text, schema).unwrap_or_else(|| translate::from_json(value, Some(schema))),
        _ => translate::from_json(value, Some(schema)),
    }
}

fn formatted(text: &str, schema: &Schema) -> Option<Box<dyn Val>> {
    Some(match schema.format.as_deref()? {
        "date-time" => Box::new(CelTimestamp::from(DateTime::parse_from_rfc3339(text).ok()?)),
        "date" => Box::new(CelTimestamp::from(DateTime::parse_from_rfc3339(&format!("{text}T00:00:00Z")).ok()?)),
        "duration" => Box::new(CelDuration::from(TimeDelta::nanoseconds(parse_nanoseconds(text).ok()?))),
        "byte" => Box::new(CelBytes::from(base64::engine::general_purpose::STANDARD.decode(text).ok()?)),
        _ => return None,
    })
}

/// The names by which a rule can select a field.
fn names_of(key: &str) -> Vec<String> {
    if RESERVED.split_whitespace().any(|word| word == key) {
        return vec![format!("__{key}__"), key.to_owned()];
    }
    vec![
        key.replace("__", "__underscores__").replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__"),
    ]
}
