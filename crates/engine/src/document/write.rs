//! Writes a node as JSON.

use std::ops::Range;

use super::text::quote;
use super::{Node, Object};

impl Node<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_from("", out);
    }

    /// The same bytes, sooner if it was parsed from `source`: fields that still stand as they do there are copied at once.
    pub fn write_from(&self, source: &str, out: &mut Vec<u8>) {
        match self {
            Self::Json(text) => out.extend_from_slice(text.as_bytes()),
            Self::Object(object) => write_object(object, source, out),
            Self::List(list) => {
                out.push(b'[');
                for (position, node) in list.items.iter().enumerate() {
                    if position > 0 {
                        out.push(b',');
                    }
                    node.write_from(source, out);
                }
                out.push(b']');
            }
        }
    }
}

fn write_object(object: &Object<'_>, source: &str, out: &mut Vec<u8>) {
    let (bytes, mut unwritten) = (source.as_bytes(), 0..0);
    out.push(b'{');
    for (position, (key, node)) in object.fields.iter().enumerate() {
        let span = span_of(key, node, source);
        if let Some(span) = &span
            && !unwritten.is_empty()
            && span.start == unwritten.end + 1
            && bytes[unwritten.end] == b','
        {
            unwritten.end = span.end;
            continue;
        }
        if !unwritten.is_empty() {
            out.extend_from_slice(&bytes[unwritten]);
        }
        if position > 0 {
            out.push(b',');
        }
        unwritten = span.unwrap_or_else(|| {
            quote(key, out);
            out.push(b':');
            node.write_from(source, out);
            0..0
        });
    }
    if !unwritten.is_empty() {
        out.extend_from_slice(&bytes[unwritten]);
    }
    out.push(b'}');
}

/// Where the source has `"key":value`, if both are borrowed from there. The parser borrows no key that has an escape.
#[inline]
fn span_of(key: &str, node: &Node<'_>, source: &str) -> Option<Range<usize>> {
    let Node::Json(value) = node else { return None };
    let offset = |part: &str| part.as_ptr().addr().checked_sub(source.as_ptr().addr());
    let (start, value_start) = (offset(key)?.checked_sub(1)?, offset(value)?);
    let field = source.as_bytes().get(start..value_start + value.len())?;
    let is_joined = value_start == start + key.len() + 3 && field[0] == b'"' && field[key.len() + 1..][..2] == *b"\":";
    is_joined.then_some(start..start + field.len())
}
