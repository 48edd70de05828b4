//! Comparing, quoting and unquoting text, with a short cut for what nearly all keys and values look like.

/// `==`, without a call to compare memory in the usual cases: one is a copy of the other, or they end differently.
pub(crate) fn is_same_text(a: &str, b: &str) -> bool {
    std::ptr::eq(a, b) || (a.len() == b.len() && a.as_bytes().last() == b.as_bytes().last() && a == b)
}

/// For each byte, whether JSON escapes it. Looking that up takes half the time of comparing, and every key is checked.
const IS_ESCAPED: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < b' ' as usize {
        table[byte] = true;
        byte += 1;
    }
    (table[b'"' as usize], table[b'\\' as usize]) = (true, true);
    table
};

#[inline]
pub(super) fn quote(text: &str, out: &mut Vec<u8>) {
    if text.bytes().any(|byte| IS_ESCAPED[usize::from(byte)]) {
        return escape(text, out);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// JSON inside a string, such as a preserved field's, is full of quotes and seldom needs other escapes.
#[inline(never)]
fn escape(text: &str, out: &mut Vec<u8>) {
    if text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'\\')) {
        return serde_json::to_writer(out, text).expect("a string always serialises");
    }
    let text = text.as_bytes();
    let start = out.len();
    out.resize(start + 2 * text.len() + 2, b'\\');
    let (quoted, mut end) = (&mut out[start..], 1);
    quoted[0] = b'"';
    for byte in text {
        end += usize::from(*byte == b'"');
        quoted[end] = *byte;
        end += 1;
    }
    quoted[end] = b'"';
    out.truncate(start + end + 1);
}

/// The text of a JSON string. `None` for half a surrogate pair, which JSON allows and no `String` can hold.
#[expect(clippy::needless_bitwise_bool, reason = "without branches, the scan is vectorised")]
pub(super) fn unquote(quoted: &str) -> Option<String> {
    let inner = quoted.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
    let pairs = inner.iter().zip(inner.get(1..).unwrap_or_default());
    if pairs.fold(false, |found, (byte, next)| found | ((*byte == b'\\') & (*next != b'"'))) {
        return serde_json::from_str(quoted).ok();
    }
    let (mut bytes, mut end) = (vec![0; inner.len()], 0);
    for byte in inner {
        bytes[end] = *byte;
        end += usize::from(*byte != b'\\');
    }
    bytes.truncate(end);
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_quoted_as_serde_does_and_comes_back() {
        let (mut rng, characters) = (fastrand::Rng::with_seed(1), ['a', '"', '\\', 'n', '\n', 'é']);
        for _ in 0..2000 {
            let text: String = (0..rng.usize(..6)).map(|_| characters[rng.usize(..characters.len())]).collect();
            let (mut quoted, expected) = (Vec::new(), serde_json::to_string(&text).unwrap());
            quote(&text, &mut quoted);
            assert_eq!((&quoted[..], unquote(&expected)), (expected.as_bytes(), Some(text)));
        }
    }
}
