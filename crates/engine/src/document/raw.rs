//! JSON that is kept as text.
//!
//! It stands in for serde_json's `RawValue`, which checks each text twice, and refuses an object whose first key is
//! [`MARKER`]. Anyone can store such a key, and that one object would fail every list that it is in.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Node;
use crate::json;

/// The name of the type for which serde_json reads and writes a value's text as it is.
const MARKER: &str = "$serde_json::private::RawValue";

/// One JSON value, valid and with no space around it. Only serde_json can read or write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawJson<Text = String>(Text);

impl<Text: AsRef<str>> RawJson<Text> {
    /// The JSON text.
    pub fn get(&self) -> &str {
        self.0.as_ref()
    }

    pub(crate) fn borrowed(&self) -> RawJson<&str> {
        RawJson(self.get())
    }

    pub(crate) fn is_container(&self) -> bool {
        self.get().starts_with(['{', '['])
    }

    pub(crate) fn is_deeper_than(&self, levels: usize) -> bool {
        is_nested_deeper_than(self.get().as_bytes(), levels)
    }

    /// `None` if it is nested too deep, or holds a number or a string that a `Value` cannot. Unlike
    /// serde_json's own reading of a `Value`, it takes every key for data.
    pub fn to_value(&self) -> Option<Value> {
        Node::Json(self.get().into()).to_value().ok()
    }
}

pub(crate) fn is_nested_deeper_than(json: &[u8], levels: usize) -> bool {
    // Counting brackets is many times faster than following strings. `[` and `{` differ in one bit.
    let opening = |chunk: &[u8]| usize::from(chunk.iter().map(|byte| u8::from(byte | 0x20 == b'{')).sum::<u8>());
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    json.len() > 2 * levels
        && json.chunks(u8::MAX.into()).map(opening).sum::<usize>() > levels
        && json.iter().any(|byte| {
            match byte {
                _ if std::mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = true,
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth -= 1,
                _ => {}
            }
            depth > levels
        })
}

impl<'a> RawJson<&'a str> {
    pub(crate) const NULL: Self = Self("null");

    pub(super) fn text(self) -> &'a str {
        self.0
    }
}

impl RawJson {
    pub(crate) fn of_value(value: &Value) -> Self {
        Self(json::print(value))
    }

    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).expect("our types always serialise"))
    }

    pub(crate) fn of_node(node: &Node<'_>) -> Self {
        if let Node::Json(text) = node {
            return Self(text.to_string());
        }
        let mut text = Vec::with_capacity(128);
        node.write(&mut text);
        Self(String::from_utf8(text).expect("a node is written from text"))
    }

    pub(crate) fn into_text(self) -> String {
        self.0
    }

    pub(crate) fn into_node(self) -> Node<'static> {
        Node::Json(self.0.into())
    }
}

impl<'a> From<&'a RawValue> for RawJson<&'a str> {
    fn from(value: &'a RawValue) -> Self {
        Self(value.get())
    }
}

impl<Text: AsRef<str>> Serialize for RawJson<Text> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut raw = serializer.serialize_struct(MARKER, 1)?;
        raw.serialize_field(MARKER, self.get())?;
        raw.end()
    }
}

impl<'de, Text: Deserialize<'de>> Deserialize<'de> for RawJson<Text> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(MARKER, TextVisitor(PhantomData))
    }
}

struct TextVisitor<Text>(PhantomData<Text>);

impl<'de, Text: Deserialize<'de>> Visitor<'de> for TextVisitor<Text> {
    type Value = RawJson<Text>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON text")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (IgnoredAny, text) = map.next_entry()?.ok_or_else(|| A::Error::missing_field(MARKER))?;
        Ok(RawJson(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_read_and_written_as_it_was_spelled_whatever_its_keys() {
        let marked = format!(r#"{{"{MARKER}": "1"}}"#);
        let list = format!("[1.0,{marked}]");
        let items: Vec<RawJson<&str>> = serde_json::from_str(&list).unwrap();
        assert_eq!([items[0].get(), items[1].get()], ["1.0", &marked]);
        assert_eq!(items[1].to_value(), Some(json!({MARKER: "1"})));
        assert_eq!(serde_json::to_string(&items).unwrap(), list);
    }

    #[test]
    fn what_is_not_json_is_refused() {
        for text in ["", "{", "[1,]", "01", "\"\t\"", "1 2"] {
            assert!(serde_json::from_str::<RawJson>(text).is_err(), "{text}");
        }
    }
}
