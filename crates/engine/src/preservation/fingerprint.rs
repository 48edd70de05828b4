//! Digests of values that are the same however the apiserver has respelled or defaulted them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::{Node, RawJson};
use crate::json::{self, normalize_numbers};
use crate::plan::digest;
use crate::schema::KnownDefaults;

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

impl KnownDefaults {
    pub(super) fn fingerprint(&self, node: &Node<'_>) -> Fingerprint {
        if let Some(text) = self.plain_text(node) {
            return Fingerprint(vec![digest(&text)]);
        }
        let Some(mut value) = normalized(node) else { return Fingerprint(vec![digest(canonical(node).get())]) };
        let mut digests = vec![digest(&json::print(&value))];
        if self.strip(&mut value) {
            digests.push(digest(&json::print(&value)));
        }
        Fingerprint(digests)
    }

    /// The canonical text of an object of plain values, none of which can be a default: the usual list item.
    fn plain_text(&self, node: &Node<'_>) -> Option<String> {
        let Node::Object(object) = node else { return None };
        let is_plain = |(key, field): &(Cow<'_, str>, Node<'_>)| has_one_spelling(field) && !self.has_one_for(key);
        let mut object = object.fields.iter().all(is_plain).then(|| object.clone())?;
        object.sort();
        Some(RawJson::of_node(&Node::Object(object)).into_text())
    }
}
