//! The walk down a schema that makes one value.

use conversion_engine::schema::{Kind, ListType, Schema};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{RESOURCE_FIELDS, Sampler, branches, is_resource, numbers, pick, texts};

/// How many optional values an object may get. Small objects isolate a rule; large ones show rules together.
const BUDGETS: [usize; 4] = [12, 40, 120, 300];
/// Past this many values nothing more is made, whatever the schema requires.
const MAX_VALUES: usize = 20_000;
/// A field with this many below it is set more often, and gets more of the budget.
const TRUNK_FIELDS: usize = 40;
const TRIES: usize = 24;

pub struct Draw<'s> {
    sampler: &'s Sampler,
    rng: Rng,
    partial: bool,
    /// The chance that an optional field is set.
    density: f64,
    made: usize,
}

impl<'s> Draw<'s> {
    pub fn new(sampler: &'s Sampler, seed: u64, partial: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { sampler, density: *pick(&mut rng, &[0.25, 0.5, 0.8, 1.0]), rng, partial, made: 0 }
    }

    pub fn root(mut self, schema: &Schema) -> Value {
        let budget = *pick(&mut self.rng, &BUDGETS);
        self.value(schema, "", budget)
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    /// Optional parts are added only while fewer than `until` values have been made.
    fn value(&mut self, schema: &Schema, name: &str, until: usize) -> Value {
        self.made += 1;
        if schema.nullable && schema.enumeration.is_empty() && self.chance(0.12) {
            return Value::Null;
        }
        let is_container = matches!(schema.kind, Kind::Object | Kind::Array);
        if is_container && schema.combinator().is_none() && schema.not.is_none() && schema.enumeration.is_empty() {
            return self.candidate(schema, name, until);
        }
        let mut candidate = Value::Null;
        for _ in 0..TRIES {
            let narrowed = branches::choose(schema, &mut self.rng);
            candidate = self.candidate(&narrowed, name, until);
            if self.made > MAX_VALUES || (self.partial && is_container) || schema.validate(&candidate).is_empty() {
                break;
            }
        }
        candidate
    }

    fn candidate(&mut self, schema: &Schema, name: &str, until: usize) -> Value {
        if !schema.enumeration.is_empty() {
            return pick(&mut self.rng, &schema.enumeration).clone();
        }
        let hints = self.sampler.hints(name);
        if !hints.is_empty() && self.chance(0.85) {
            let hint = pick(&mut self.rng, hints);
            if !hint.is_null() && !hint.is_object() && schema.validate(hint).is_empty() {
                return hint.clone();
            }
        }
        // A value equal to its default is where preservation has to tell "set" from "absent".
        if let Some(default) = schema.default.as_ref().filter(|_| schema.kind.is_scalar() && self.chance(0.2)) {
            return default.clone();
        }
        match schema.kind {
            Kind::Object => self.object(schema, name, &[], until),
            Kind::Any if !schema.properties.is_empty() => self.object(schema, name, &[], until),
            Kind::Any => self.anything(2),
            Kind::Array => self.list(schema, name, until),
            Kind::Boolean => self.rng.bool().into(),
            Kind::Number => numbers::number(schema, &mut self.rng),
            Kind::Integer => numbers::integer(schema, &mut self.rng),
            Kind::IntOrString if self.chance(0.35) => numbers::integer(schema, &mut self.rng),
            Kind::String | Kind::IntOrString => texts::text(schema, name, &mut self.rng).into(),
        }
    }

    /// Where a child's part of the budget ends. What it leaves unused goes to its siblings.
    fn share(&mut self, until: usize) -> usize {
        let left = until.saturating_sub(self.made);
        self.made + self.rng.usize(left / 2..=left)
    }

    fn object(&mut self, schema: &Schema, name: &str, list_keys: &[String], until: usize) -> Value {
        let resource = is_resource(schema);
        let mut fields = if resource { self.identity() } else { Map::new() };
        let (least, most) = size_range(schema);
        let density = match () {
            () if resource => 0.9,
            () if self.chance(0.06) => 0.0,
            () => self.density,
        };
        let mut declared: Vec<_> = schema.properties.iter().collect();
        declared.retain(|(key, _)| !(resource && RESOURCE_FIELDS.contains(&key.as_str())));
        self.rng.shuffle(&mut declared);
        declared.sort_by_key(|(key, _)| !schema.required.contains(key));
        for (key, field) in declared {
            let needed = list_keys.contains(key)
                || fields.len() < least
                || (schema.required.contains(key) && (!self.partial || self.chance(0.6)));
            // Otherwise the fields at the end of a long way down would almost never be reached.
            let is_trunk = density > 0.0 && count_fields(field, TRUNK_FIELDS) >= TRUNK_FIELDS;
            let density = if is_trunk { density.max(0.85) } else { density };
            let wanted = needed || (self.made < until && fields.len() < most && self.chance(density));
            if wanted && self.made < MAX_VALUES {
                let share = if is_trunk && self.chance(0.8) { until } else { self.share(until) };
                fields.insert(key.clone(), self.value(field, key, share));
            }
        }
        if let Some(other) = schema.other_fields() {
            let is_map = schema.values.is_some() || schema.properties.is_empty();
            let extra = if is_map { self.length(until) } else { usize::from(self.chance(0.3)) };
            let size = (fields.len() + extra).max(least).min(most);
            let mut required = schema.required.iter().filter(|key| !schema.properties.contains_key(*key)).cloned();
            while let Some(key) = required.next().or_else(|| self.new_key(schema, name, &fields, size)) {
                let share = self.share(until);
                fields.insert(key, self.value(other, "", share));
            }
        }
        fields.into()
    }

    /// A key that is neither taken nor declared, while the object has fewer than `size`.
    fn new_key(&mut self, schema: &Schema, name: &str, fields: &Map<String, Value>, size: usize) -> Option<String> {
        if fields.len() >= size || self.made > MAX_VALUES {
            return None;
        }
        let hints = self.sampler.hints(name);
        let hint = (!hints.is_empty() && self.chance(0.7)).then(|| pick(&mut self.rng, hints));
        let key = hint.and_then(Value::as_str).unwrap_or(*pick(&mut self.rng, texts::KEYS));
        let is_taken = fields.contains_key(key) || schema.properties.contains_key(key);
        Some(if is_taken { format!("key-{}", self.made) } else { key.to_owned() })
    }

    fn identity(&mut self) -> Map<String, Value> {
        let mut metadata = json!({"name": pick(&mut self.rng, texts::WORDS)});
        if self.rng.bool() {
            metadata["namespace"] = "default".into();
        }
        for map in ["labels", "annotations"] {
            if self.chance(0.25) {
                metadata[map] = json!({"example.test/team": pick(&mut self.rng, texts::WORDS)});
            }
        }
        let values = ["example.test/v1".into(), "Sample".into(), metadata];
        RESOURCE_FIELDS.map(str::to_owned).into_iter().zip(values).collect()
    }

    fn length(&mut self, until: usize) -> usize {
        let length = *pick(&mut self.rng, &[0, 1, 1, 1, 2, 2, 3, 4]);
        if self.made < until { length } else { length.min(1) }
    }

    fn list(&mut self, schema: &Schema, name: &str, until: usize) -> Value {
        let (least, most) = size_range(schema);
        let length = self.length(until).max(least).min(most);
        let mut items: Vec<Value> = Vec::new();
        for _ in 0..length.saturating_add(TRIES) {
            if items.len() >= length || self.made > MAX_VALUES {
                break;
            }
            let share = self.made + until.saturating_sub(self.made) / (length - items.len());
            let item = match &schema.list_type {
                ListType::Atomic if !items.is_empty() && self.chance(0.1) => {
                    self.made += 1;
                    pick(&mut self.rng, &items).clone()
                }
                ListType::Map(keys) if schema.item().combinator().is_none() => {
                    self.made += 1;
                    self.object(schema.item(), name, keys, share)
                }
                _ => self.value(schema.item(), name, share),
            };
            let is_repeat = |earlier: &Value| match &schema.list_type {
                ListType::Atomic => false,
                ListType::Set => *earlier == item,
                ListType::Map(keys) => keys.iter().all(|key| earlier[key] == item[key]),
            };
            if !items.iter().any(is_repeat) {
                items.push(item);
            }
        }
        items.into()
    }

    /// Any JSON. Only what is inside it can be null.
    fn anything(&mut self, depth: usize) -> Value {
        let inner = |draw: &mut Self| if draw.chance(0.1) { Value::Null } else { draw.anything(depth - 1) };
        let length = self.rng.usize(..3);
        self.made += 1;
        match self.rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0 => self.rng.bool().into(),
            1 => numbers::number(&Schema::default(), &mut self.rng),
            2 | 3 => texts::text(&Schema::default(), "", &mut self.rng).into(),
            4 => (0..length).map(|_| inner(self)).collect(),
            _ => (0..length).map(|_| (*pick(&mut self.rng, texts::KEYS), inner(self))).collect(),
        }
    }
}

/// How many fields lie below a node. Counting stops soon after `enough`.
fn count_fields(schema: &Schema, enough: usize) -> usize {
    let inner = schema.properties.values().chain(&schema.items).chain(&schema.values);
    inner.fold(schema.properties.len(), |count, inner| {
        if count >= enough { count } else { count + count_fields(inner, enough - count) }
    })
}

/// The least and most characters, items or fields.
pub fn size_range(schema: &Schema) -> (usize, usize) {
    let size = |size: u64| usize::try_from(size).unwrap_or(usize::MAX);
    (schema.min_size.map_or(0, size).min(MAX_VALUES), schema.max_size.map_or(usize::MAX, size))
}
