//! Draws structural schemas, and values that fit them more or less.

use conversion_engine::schema::Schema;
use fastrand::Rng;
use serde_json::{Value, json};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
const NAMES: [&str; 5] = ["a", "b", "c", "kind", "name"];
const JUNK_KEYS: [&str; 9] = ["a", "b", "z", "name", "kind", "apiVersion", "metadata", "labels", "creationTimestamp"];
const FORMATS: [&str; 12] =
    ["date", "date-time", "duration", "byte", "uuid", "ipv4", "ipv6", "cidr", "hostname", "uri", "email", "unheard-of"];
const TEXTS: [&str; 12] = [
    "",
    "a",
    "ab",
    "Ab c",
    "é",
    "1h",
    "2030-02-30",
    "2030-01-01T00:00:00+01:00",
    "10.0.0.1",
    "v1",
    "http://a b/%zz",
    "a@b.c (Al)",
];

pub struct Draw(pub Rng);

impl Draw {
    fn one_in(&mut self, times: u8) -> bool {
        self.0.u8(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn sometimes(&mut self, times: u8, node: &mut Value, keyword: &str, choices: &[Value]) {
        if self.one_in(times) {
            node[keyword] = self.pick(choices);
        }
    }

    pub fn schema(&mut self, depth: u8) -> Value {
        let mut node = match self.0.u8(..if depth == 0 { 5 } else { 16 }) {
            0..3 => self.scalar(),
            3 => json!({"x-kubernetes-int-or-string": true}),
            4 => json!({OPEN: true}),
            5 => json!({OPEN: true, "properties": self.properties(depth)}),
            6..9 => self.object(depth),
            9..12 => self.map(depth),
            12 => self.embedded(depth),
            _ => self.list(depth),
        };
        self.constrain(&mut node);
        self.combine(&mut node);
        self.sometimes(5, &mut node, "nullable", &[true.into()]);
        if self.one_in(5) {
            self.give_default(&mut node);
        }
        node
    }

    /// Like `schema`, with a few parts drawn anew, left out or added.
    pub fn revision_of(&mut self, schema: &Value, depth: u8) -> Value {
        let is_fixed = |keyword: &str| schema.get(keyword).is_some();
        if self.one_in(5) {
            return self.schema(depth);
        }
        let ties = ["default", "oneOf", "anyOf", "allOf", "not", "x-kubernetes-embedded-resource"];
        if depth == 0 || ties.into_iter().any(is_fixed) || schema["x-kubernetes-list-type"].is_string() {
            return schema.clone();
        }
        let mut revised = schema.clone();
        for inner in ["items", "additionalProperties"].into_iter().filter(|inner| schema[inner].is_object()) {
            revised[inner] = self.revision_of(&schema[inner], depth - 1);
        }
        if let Some(fields) = revised.get_mut("properties").and_then(Value::as_object_mut) {
            for field in fields.values_mut() {
                *field = self.revision_of(field, depth - 1);
            }
            if self.one_in(3) {
                fields.insert(self.pick(&NAMES).to_owned(), self.schema(depth - 1));
            }
        }
        if matches!(schema["type"].as_str(), Some("object" | "array")) && self.one_in(4) {
            revised[OPEN] = true.into();
        }
        revised
    }

    fn scalar(&mut self) -> Value {
        json!({"type": self.pick(&["string", "string", "integer", "number", "boolean"])})
    }

    fn properties(&mut self, depth: u8) -> Value {
        (0..self.0.u8(1..4)).map(|_| (self.pick(&NAMES), self.schema(depth - 1))).collect()
    }

    fn object(&mut self, depth: u8) -> Value {
        let mut node = json!({"type": "object"});
        if !self.one_in(5) {
            node["properties"] = self.properties(depth);
            self.sometimes(8, &mut node, "additionalProperties", &[true.into()]);
        }
        self.sometimes(3, &mut node, OPEN, &[true.into()]);
        self.sometimes(6, &mut node, "x-kubernetes-map-type", &["atomic".into(), "granular".into()]);
        node
    }

    fn map(&mut self, depth: u8) -> Value {
        let values = [self.schema(depth - 1), self.schema(depth - 1), true.into(), true.into(), false.into()];
        let mut node = json!({"type": "object", "additionalProperties": self.pick(&values)});
        self.sometimes(5, &mut node, OPEN, &[true.into()]);
        node
    }

    fn embedded(&mut self, depth: u8) -> Value {
        let mut node = json!({"type": "object", "x-kubernetes-embedded-resource": true, OPEN: true});
        if self.one_in(2) {
            node["properties"] = json!({"a": self.schema(depth - 1)});
            let name = json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 3}}});
            self.sometimes(2, &mut node["properties"], "metadata", &[json!({"type": "object"}), name]);
            node.as_object_mut().unwrap().retain(|keyword, _| keyword != OPEN || self.0.bool());
        }
        node
    }

    fn list(&mut self, depth: u8) -> Value {
        let mut node = json!({"type": "array", "items": self.schema(depth - 1)});
        match self.0.u8(..6) {
            0 => (node["x-kubernetes-list-type"], node["items"]) = ("set".into(), self.scalar()),
            1 => {
                let mut item = json!({"type": "object", "properties": self.properties(depth), "required": ["key"]});
                item["properties"]["key"] = json!({"type": self.pick(&["string", "integer"])});
                (node["x-kubernetes-list-type"], node["items"]) = ("map".into(), item);
                node["x-kubernetes-list-map-keys"] = json!(["key"]);
            }
            2 => node["x-kubernetes-list-type"] = "atomic".into(),
            _ => {}
        }
        self.sometimes(3, &mut node, OPEN, &[true.into()]);
        node
    }

    fn constrain(&mut self, node: &mut Value) {
        let mut constraints = self.constraints(node, 8);
        if matches!(node["type"].as_str(), Some("string" | "integer" | "boolean")) {
            self.sometimes(10, &mut constraints, "x-kubernetes-validations", &[json!([{"rule": "true"}])]);
        }
        node.as_object_mut().unwrap().append(constraints.as_object_mut().unwrap());
    }

    /// Keywords that suit `node`, each one time in `times`.
    fn constraints(&mut self, node: &Value, times: u8) -> Value {
        let (mut found, few) = (json!({}), [0, 1, 2, 3].map(Value::from));
        let mut draw = |keywords: &[&str], choices: &[Value]| {
            for keyword in keywords {
                self.sometimes(times, &mut found, keyword, choices);
            }
        };
        match node["type"].as_str() {
            Some("string") => {
                draw(&["minLength", "maxLength"], &few);
                draw(&["pattern"], &["^[a-z]+$", r"\d", r"^\pL*$"].map(Value::from));
                draw(&["format"], &FORMATS.map(Value::from));
                draw(&["enum"], &[json!(["a", "ab"]), json!(["", null])]);
            }
            Some("integer" | "number") => {
                draw(&["minimum", "maximum"], &[json!(0), json!(-1), json!(2), json!(1.5)]);
                draw(&["exclusiveMinimum", "exclusiveMaximum"], &[true.into()]);
                draw(&["multipleOf"], &[json!(2), json!(3)]);
                draw(&["enum"], &[json!([0, 1, 2])]);
            }
            Some("array") => draw(&["minItems", "maxItems"], &few),
            Some("boolean") => draw(&["enum"], &[json!([true])]),
            Some(_) => {
                draw(&["minProperties", "maxProperties"], &few);
                let names = node["properties"].as_object().into_iter().flatten().map(|(name, _)| json!([name]));
                draw(&["required"], &names.chain([json!([])]).collect::<Vec<_>>());
            }
            None => draw(&["maxLength", "minimum", "maxItems"], &few),
        }
        found
    }

    fn combine(&mut self, node: &mut Value) {
        if !self.one_in(6) {
            return;
        }
        let mut branches = [self.constraints(node, 3), self.constraints(node, 3)];
        let fields = node["properties"].as_object().into_iter().flatten();
        for (name, field) in fields.filter(|(name, _)| *name != "metadata").take(self.0.usize(..2)) {
            branches[0]["properties"] = json!({name: self.constraints(field, 3)});
        }
        if node["x-kubernetes-int-or-string"] == true && self.0.bool() {
            node["anyOf"] = json!([{"type": "integer"}, {"type": "string"}]);
            return;
        }
        match self.pick(&["oneOf", "anyOf", "allOf", "not"]) {
            "not" => node["not"] = branches[0].take(),
            combinator => node[combinator] = json!(branches),
        }
    }

    /// The apiserver refuses a CRD with a default that it would prune or reject, so this tests our verdicts too.
    fn give_default(&mut self, node: &mut Value) {
        let (schema, seed) = (Schema::parse(node), self.0.u64(..));
        let mut default = conversion_sampler::generate(&schema, seed);
        schema.prune(&mut default);
        if !default.is_null() && schema.validate(&default).is_empty() {
            node["default"] = default;
        }
    }

    /// A valid value, which is then changed at about one place in `times`.
    pub fn value(&mut self, schema: &Schema, times: u8) -> Value {
        let mut value = conversion_sampler::generate(schema, self.0.u64(..));
        if let Some(fields) = value.as_object_mut() {
            fields.values_mut().for_each(|field| self.disturb(field, times));
        }
        value
    }

    fn disturb(&mut self, value: &mut Value, times: u8) {
        match value {
            _ if self.one_in(times) => *value = if self.one_in(3) { Value::Null } else { self.junk(2) },
            Value::Object(fields) => {
                fields.retain(|_, _| !self.one_in(times));
                fields.values_mut().for_each(|field| self.disturb(field, times));
                if self.0.bool() {
                    fields.entry(self.pick(&JUNK_KEYS)).or_insert_with(|| self.junk(2));
                }
            }
            Value::Array(items) => {
                for item in items.iter_mut() {
                    self.disturb(item, times);
                }
                items.extend(items.first().filter(|_| self.one_in(times)).cloned());
            }
            _ => {}
        }
    }

    fn junk(&mut self, depth: u8) -> Value {
        match self.0.u8(..if depth == 0 { 5 } else { 9 }) {
            0 => Value::Null,
            1 => self.pick(&[json!(0), json!(1), json!(-2), json!(1.5), json!(3)]),
            2 => self.0.bool().into(),
            3 | 4 => self.pick(&TEXTS).into(),
            5 => (0..self.0.u8(..3)).map(|_| self.junk(depth - 1)).collect(),
            _ => (0..self.0.u8(..3)).map(|_| (self.pick(&JUNK_KEYS), self.junk(depth - 1))).collect(),
        }
    }
}
