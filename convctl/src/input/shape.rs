//! Checks a config against its own CRD, as the apiserver would, with a place and a remedy for each fault.

use std::sync::{Arc, OnceLock};

use conversion_api::TargetKind;
use conversion_engine::schema::{Kind, Schema};
use conversion_engine::{Code, Path, Strategy, closest_match, pointer_segment};
use serde_json::{Map, Value, json};

use crate::diagnostic::{Diagnostic, choose_from};
use crate::yaml::Document;

#[derive(Debug)]
pub struct ShapeError {
    pub pointer: String,
    pub diagnostic: Diagnostic,
    pub gravity: Gravity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gravity {
    /// An unknown or repeated key, or a value of the wrong type: the file does not hold a config.
    Unreadable,
    Invalid,
    /// In a nested rule, which the apiserver does not look at. The engine decides whether it matters.
    Nested,
}

/// The schema of a kind of config.
pub fn schema_of(kind: TargetKind) -> Arc<Schema> {
    static PARSED: [OnceLock<Arc<Schema>>; 2] = [const { OnceLock::new() }; 2];
    let parse = || {
        let crd = json!(conversion_api::config_crd(kind));
        Arc::new(Schema::parse_root(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))
    };
    Arc::clone(PARSED[usize::from(kind == TargetKind::Xrd)].get_or_init(parse))
}

pub fn check(config: &Document, schema: &Arc<Schema>) -> Vec<ShapeError> {
    let rule = Path::parse("spec.spokes[].rules[]").ok().and_then(|path| schema.at(&path));
    let mut checker =
        Checker { config, rule: rule.expect("a config has rules"), nested: false, shape_errors: Vec::new() };
    for (key, span) in &config.repeated_keys {
        let message = format!("the key `{key}` is repeated");
        let remedy = "keep one; if they are two items of a list, start the second with `- `";
        let diagnostic = Diagnostic::error(&config.source, span.clone(), Code::InvalidConfig, message, remedy);
        checker.shape_errors.push(ShapeError { pointer: String::new(), diagnostic, gravity: Gravity::Unreadable });
    }
    let mut fields = config.value.as_object().cloned().unwrap_or_default();
    // An exported config has a status, perhaps of another release. Applying it ignores that too.
    fields.remove("status");
    checker.fields(schema, &fields, "");
    checker.shape_errors
}

struct Checker<'c> {
    config: &'c Document,
    rule: &'c Schema,
    nested: bool,
    shape_errors: Vec<ShapeError>,
}

impl Checker<'_> {
    fn report(&mut self, pointer: &str, gravity: Gravity, code: Code, message: String, remedy: impl Into<String>) {
        let diagnostic = Diagnostic::error(&self.config.source, self.config.locate(pointer), code, message, remedy);
        let gravity = if self.nested { Gravity::Nested } else { gravity };
        self.shape_errors.push(ShapeError { pointer: pointer.to_owned(), diagnostic, gravity });
    }

    fn value(&mut self, schema: &Schema, value: &Value, pointer: &str, name: &str) {
        let code = code_at(pointer);
        let kind = Kind::of(value);
        if !kind.map_or(schema.nullable, |kind| schema.kind.holds(kind)) {
            let found = kind.map_or("empty".to_owned(), |kind| kind.to_string());
            let choices: Vec<_> = schema.enumeration.iter().filter_map(Value::as_str).collect();
            let choose = format!("write one of {}", choices.join(", "));
            let remedy = match schema.kind {
                _ if !choices.is_empty() => &choose,
                Kind::String if kind.is_some_and(Kind::is_scalar) => "put it in quotes",
                Kind::Array => "start each item with `- `",
                Kind::Object => "write its keys below it, indented",
                _ => "correct the value",
            };
            let message = format!("{name} must be {}, but is {found}", schema.kind);
            return self.report(pointer, Gravity::Unreadable, code, message, remedy);
        }
        match value {
            Value::Object(fields) => self.fields(schema, fields, pointer),
            Value::Array(items) if !items.is_empty() => self.items(schema.item(), items, pointer, name),
            Value::String(text) if !schema.enumeration.is_empty() && !schema.enumeration.contains(value) => {
                let remedy = choose_from(text, schema.enumeration.iter().filter_map(Value::as_str));
                self.report(pointer, Gravity::Invalid, code, format!("{name} cannot be `{text}`"), remedy);
            }
            _ => {
                for violation in schema.validate(value) {
                    let message = format!("{name} {}", violation.message);
                    self.report(pointer, Gravity::Invalid, code, message, "correct the value");
                }
            }
        }
    }

    fn items(&mut self, schema: &Schema, items: &[Value], pointer: &str, name: &str) {
        // A CRD cannot be recursive, so it leaves nested rules without a schema.
        let are_nested_rules = pointer.ends_with("/rules") && schema.kind == Kind::Object && schema.open;
        let (schema, outer) = (if are_nested_rules { self.rule } else { schema }, self.nested);
        self.nested |= are_nested_rules;
        for (index, item) in items.iter().enumerate() {
            self.value(schema, item, &format!("{pointer}/{index}"), &format!("each item of {name}"));
        }
        self.nested = outer;
    }

    fn fields(&mut self, schema: &Schema, fields: &Map<String, Value>, pointer: &str) {
        let mut meant = Vec::new();
        for (key, value) in fields {
            let pointer = format!("{pointer}/{}", pointer_segment(key));
            match schema.field(key) {
                Some(_) if value.is_null() => {}
                Some(field) => self.value(field, value, &pointer, &format!("`{key}`")),
                None => meant.extend(self.unknown_key(schema, fields, key, &pointer)),
            }
        }
        if std::ptr::eq(schema, self.rule) && fields.get("strategy").is_none_or(Value::is_null) {
            self.blocks(fields, pointer);
        }
        for key in schema.required.iter().filter(|key| !meant.contains(&key.as_str())) {
            let nullable = schema.field(key).is_some_and(|field| field.nullable);
            if fields.get(key).is_none_or(|value| value.is_null() && !nullable) {
                let message = format!("`{key}` is missing");
                self.report(pointer, Gravity::Invalid, code_at(pointer), message, "add it here; it is required");
            }
        }
    }

    /// A rule that names no strategy must have exactly one block.
    fn blocks(&mut self, rule: &Map<String, Value>, pointer: &str) {
        let keys = Strategy::ALL.iter().map(|strategy| strategy.block_key());
        let (message, remedy) =
            match keys.filter(|key| rule.get(*key).is_some_and(|it| !it.is_null())).collect::<Vec<_>>()[..] {
                [_] => return,
                // The unknown key is reported, and is probably the block.
                [] if rule.keys().any(|key| !self.rule.properties.contains_key(key)) => return,
                [] => (
                    "the rule has no parameter block".to_owned(),
                    "give it one, such as `fieldRename`, with its parameters indented below it",
                ),
                [one, other, ..] => (
                    format!("the rule has both `{one}` and `{other}`"),
                    "make each a rule of its own, starting with `- `",
                ),
            };
        self.report(pointer, Gravity::Invalid, Code::MalformedRule, message, remedy);
    }

    /// Returns the key that was probably meant.
    fn unknown_key<'s>(
        &mut self,
        schema: &'s Schema,
        fields: &Map<String, Value>,
        key: &str,
        pointer: &str,
    ) -> Option<&'s str> {
        let unused = schema.properties.keys().filter(|known| !fields.contains_key(*known)).map(String::as_str);
        let meant = closest_match(key, unused.clone());
        let declares = |parent: &&String| schema.field(parent).is_some_and(|inner| inner.properties.contains_key(key));
        let remedy = if let Some(parent) = fields.keys().find(declares) {
            format!("indent it under `{parent}`")
        } else if self.rule.properties.contains_key(key) && pointer.contains("/rules/") {
            "it is a key of the rule; indent it like the name of the rule's block".to_owned()
        } else if meant.is_some() || (1..=12).contains(&unused.clone().count()) {
            choose_from(key, unused)
        } else {
            "remove it".to_owned()
        };
        self.report(pointer, Gravity::Unreadable, Code::UnknownKey, format!("unknown key `{key}`"), remedy);
        meant
    }
}

fn code_at(pointer: &str) -> Code {
    if pointer.contains("/rules/") { Code::MalformedRule } else { Code::InvalidConfig }
}
