//! The one pass over an object's text, which serde_json has already found to be JSON.
//!
//! Knowing that, passing over a value is a matter of counting brackets, at a fraction of the cost of checking it
//! again. Text that is not JSON gives some node or none, and never a panic.
#![expect(clippy::inline_always, reason = "a call costs as much as passing a short string")]

use std::borrow::Cow;
use std::collections::HashSet;

use super::keyed::key_bit;
use super::{List, Node, Object, RawJson, Shape, unquote};
use crate::budget;

const BYTES_PASSED_PER_UNIT: usize = 100;
/// Only in a text this large can spare room in many small objects add up.
const LARGE_TEXT: usize = 16 << 10;

/// Parses a whole resource, if it is an object. `shape_for` is given the `apiVersion`, which the apiserver writes first.
pub(crate) fn parse_resource<'a, 's>(
    json: RawJson<&'a str>,
    shape_for: impl Fn(&str) -> Option<&'s Shape>,
) -> Option<Node<'a>> {
    let mut shape: Option<&Shape> = None;
    let mut scanner = Scanner::new(json.text());
    (scanner.peek()? == b'{').then_some(())?;
    scanner
        .object(|scanner, key| {
            let node = scanner.value(|| shape?.field(key))?;
            if key == "apiVersion" {
                shape = node.as_str().and_then(|api_version| shape_for(&api_version));
            }
            Some(node)
        })
        .filter(|_| scanner.settle())
}

/// Opens one level of text that is known to be JSON.
pub(super) fn open(text: &str) -> Option<Node<'_>> {
    let shape = Shape::default();
    let mut scanner = Scanner::new(text);
    scanner.value(|| Some(&shape)).filter(|_| scanner.settle())
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    values: usize,
    /// How many values the budget has memory for.
    room: usize,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, at: 0, values: 0, room: budget::bytes_left() / budget::VALUE_BYTES }
    }

    /// Charges for what it has opened, and returns whether that fits.
    fn settle(&self) -> bool {
        budget::spend(self.values + self.at / BYTES_PASSED_PER_UNIT).ok();
        budget::occupy(self.values * budget::VALUE_BYTES).is_ok()
    }

    /// Opens a container if there is a shape for it, and otherwise borrows the value's text.
    #[inline]
    fn value<'s>(&mut self, shape: impl FnOnce() -> Option<&'s Shape>) -> Option<Node<'a>> {
        self.values += 1;
        if self.values > self.room {
            self.settle();
            return None;
        }
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => drop(self.pass_string()?),
            b'{' | b'[' => match shape() {
                Some(shape) if first == b'{' => return self.shaped_object(shape),
                Some(shape) => return self.list(shape.each()),
                None => self.pass_container()?,
            },
            _ => self.pass_literal(),
        }
        Some(Node::Json(self.text.get(start..self.at)?.into()))
    }

    fn shaped_object(&mut self, shape: &Shape) -> Option<Node<'a>> {
        self.object(|scanner, key| scanner.value(|| shape.field(key)))
    }

    fn object(&mut self, mut value: impl FnMut(&mut Self, &str) -> Option<Node<'a>>) -> Option<Node<'a>> {
        self.at += 1;
        let mut fields = Vec::with_capacity(8);
        let mut bits = 0_u64;
        while self.peek()? != b'}' {
            let key = self.key()?;
            let node = value(self, &key)?;
            bits |= key_bit(&key);
            fields.push((key, node));
        }
        if (bits.count_ones() as usize) < fields.len() {
            drop_repeated_keys(&mut fields);
        }
        if self.text.len() > LARGE_TEXT {
            fields.shrink_to_fit();
        }
        self.at += 1;
        Some(Node::Object(Object { fields, ..Object::default() }))
    }

    fn list(&mut self, each: Option<&Shape>) -> Option<Node<'a>> {
        self.at += 1;
        let mut items = Vec::new();
        while self.peek()? != b']' {
            let mut item = self.value(|| each)?;
            if let Node::Object(object) = &mut item {
                object.origin = u32::try_from(items.len()).ok();
            }
            items.push(item);
        }
        self.at += 1;
        Some(Node::List(List { items, ..List::default() }))
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Cow<'a, str>> {
        let start = self.at;
        if self.pass_string()? {
            unquote(self.text.get(start..self.at)?).map(Cow::Owned)
        } else {
            self.text.get(start + 1..self.at - 1).map(Cow::Borrowed)
        }
    }

    /// Moves past space and separators, and returns the next byte.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Returns whether the string has an escape.
    #[inline(always)]
    fn pass_string(&mut self) -> Option<bool> {
        let (bytes, mut has_escape) = (self.text.as_bytes(), false);
        let mut at = next_quote_or_backslash(bytes, self.at + 1)?;
        while bytes[at] == b'\\' {
            (at, has_escape) = (next_quote_or_backslash(bytes, at + 2)?, true);
        }
        self.at = at + 1;
        Some(has_escape)
    }

    fn pass_container(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b'"' => {
                    self.pass_string()?;
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return Some(());
            }
        }
    }

    fn pass_literal(&mut self) {
        let rest = self.text.as_bytes().iter().skip(self.at + 1);
        self.at += 1 + rest.take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count();
    }
}

/// The last of each stays, as with any other reader. Otherwise a rule would change one and the client see another.
fn drop_repeated_keys(fields: &mut Vec<(Cow<'_, str>, Node<'_>)>) {
    if !fields.is_sorted_by(|a, b| a.0 < b.0) {
        let mut seen = HashSet::new();
        fields.reverse();
        fields.retain(|(key, _)| seen.insert(key.clone()));
        fields.reverse();
    }
}

/// Looks at eight bytes at a time, which is most of a typical string. `memchr` is slower on text this short.
#[inline(always)]
fn next_quote_or_backslash(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is the top bit of the first byte that equals `byte`.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    while let Some(chunk) = bytes.get(at..)?.first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let found = matches(word, b'"') | matches(word, b'\\');
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::path::EACH;

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |rng: &mut fastrand::Rng| -> String {
            let characters = ['a', '"', '\\', '{', '}', '[', ']', ',', ':', ' ', '\n', '\0', 'é', '𝄞', '#', '!'];
            (0..rng.usize(..20)).map(|_| characters[rng.usize(..characters.len())]).collect()
        };
        match rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0 => json!([null, true, false, 0, -1.5e-9, u64::MAX])[rng.usize(..6)].clone(),
            1..4 => text(rng).into(),
            4 | 5 => (0..rng.usize(..4)).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..rng.usize(..4)).map(|_| (text(rng), random(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn any_json_opened_to_any_depth_is_the_value_that_serde_reads() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (value, mut shape) = (random(&mut rng, 4), Shape::default());
            shape.open(&vec![EACH.to_owned(); rng.usize(..5)]);
            for text in [format!("{value}"), format!("{value:#}").replace('\n', " \t\r\n")] {
                let expected: Value = serde_json::from_str(&text).unwrap();
                let (node, mut written) = (Scanner::new(&text).value(|| Some(&shape)).unwrap(), Vec::new());
                node.write(&mut written);
                let mut copied = Vec::new();
                node.write_from(&text, &mut copied);
                assert_eq!(copied, written, "{text}");
                assert_eq!(node.to_value().ok().as_ref(), Some(&expected), "{text}");
                assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), expected, "{text}");
            }
        }
    }

    #[test]
    fn of_a_repeated_key_only_the_last_is_kept() {
        for (text, expected) in
            [(r#"{"a":1,"a":2}"#, r#"{"a":2}"#), (r#"{"b":1,"a":2,"\u0062":3}"#, r#"{"a":2,"b":3}"#)]
        {
            assert_eq!(RawJson::of_node(&open(text).unwrap()).get(), expected);
        }
    }

    #[test]
    fn a_container_that_is_cut_short_anywhere_is_no_node() {
        let text = r#"{"a\"\\":[1,{"é":"\u00e9 and more"},[]],"b":null}"#;
        for (end, _) in text.char_indices() {
            assert!(open(&text[..end]).is_none(), "{end}");
        }
    }
}
