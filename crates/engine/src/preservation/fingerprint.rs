//! Digests of values that are the same however the apiserver has respelled or defaulted them.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::document::{Node, RawJson};
use crate::schema::Schema;
use crate::values::{normalize_numbers, same_value};

/// The first 64 bits of SHA-256, in hex.
pub(crate) fn digest(text: &str) -> String {
    let digits = Sha256::digest(text).into_iter().take(8).flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(16);
    hex.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
    hex
}

fn normalized(node: &Node<'_>) -> Option<Value> {
    let mut value = node.to_value().ok()?;
    normalize_numbers(&mut value);
    Some(value)
}

/// The value's JSON, with sorted keys and one spelling of each number and string.
pub(super) fn canonical(node: &Node<'_>) -> RawJson {
    let respelled = (!has_one_spelling(node)).then(|| normalized(node)).flatten();
    respelled.map_or_else(|| RawJson::of_node(node), |value| RawJson::of_value(&value))
}

/// A quick, sufficient test that a node is spelled as [`canonical`] would.
pub(super) fn has_one_spelling(node: &Node<'_>) -> bool {
    let Node::Json(text) = node else { return false };
    match text.as_bytes() {
        [b'"', ..] => !text.contains('\\'),
        [b'0'..=b'9', ..] => text.len() < 19 && text.bytes().all(|byte| byte.is_ascii_digit()),
        other => matches!(other, b"true" | b"false"),
    }
}

/// The digest of a value and then, if it differs, the digest of that value without default values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint(Vec<String>);

impl Fingerprint {
    pub fn exact(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub fn without_defaults(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.exact() == other.exact() || self.without_defaults() == other.without_defaults()
    }
}

/// Every default of every version, by field name. A version further along the route, or a later schema,
/// may fill one in before an object comes back, and that is no edit.
#[derive(Debug, Default)]
pub(crate) struct KnownDefaults(HashMap<String, Vec<Value>>);

impl KnownDefaults {
    pub fn of<'s>(schemas: impl Iterator<Item = &'s Schema>) -> Self {
        let mut known = Self::default();
        schemas.for_each(|schema| known.learn(schema));
        known
    }

    fn learn(&mut self, schema: &Schema) {
        for (key, field) in &schema.properties {
            if let Some(default) = &field.default {
                let known = self.0.entry(key.clone()).or_default();
                if !known.contains(default) {
                    known.push(default.clone());
                }
            }
        }
        for inner in schema.inner() {
            self.learn(inner);
        }
    }

    pub(super) fn fingerprint(&self, node: &Node<'_>) -> Fingerprint {
        if let Some(text) = self.plain_text(node) {
            return Fingerprint(vec![digest(&text)]);
        }
        let Some(mut value) = normalized(node) else { return Fingerprint(vec![digest(canonical(node).get())]) };
        let mut digests = vec![digest(&value.to_string())];
        if self.strip(&mut value) {
            digests.push(digest(&value.to_string()));
        }
        Fingerprint(digests)
    }

    /// The canonical text of an object of plain values, none of which can be a default: the usual list item.
    fn plain_text(&self, node: &Node<'_>) -> Option<String> {
        let Node::Object(object) = node else { return None };
        let is_plain =
            |(key, field): &(Cow<'_, str>, Node<'_>)| has_one_spelling(field) && !self.0.contains_key(&**key);
        let mut object = object.fields.iter().all(is_plain).then(|| object.clone())?;
        object.sort();
        Some(RawJson::of_node(&Node::Object(object)).into_text())
    }

    /// Where a name has several defaults, going from one to another is a real change, so none counts.
    fn is_default(&self, key: &str, value: &Value) -> bool {
        self.0.get(key).is_some_and(|known| matches!(&known[..], [only] if same_value(only, value)))
    }

    /// Returns whether anything went.
    fn strip(&self, value: &mut Value) -> bool {
        let mut stripped = false;
        match value {
            Value::Object(fields) => fields.retain(|key, field| {
                let goes = self.is_default(key, field) || {
                    stripped |= self.strip(field);
                    self.is_default(key, field)
                };
                stripped |= goes;
                !goes
            }),
            Value::Array(items) => items.iter_mut().for_each(|item| stripped |= self.strip(item)),
            _ => {}
        }
        stripped
    }
}
