//! Comparing, quoting and unquoting text, with a short cut for what nearly all keys and values look like.

/// `==`, without a call to compare memory in the usual cases: one is a copy of the other, or they end differently.
pub(crate) fn is_same_text(a: &str, b: &str) -> bool {
    std::ptr::eq(a, b) || (a.len() == b.len() && a.as_bytes().last() == b.as_bytes().last() && a == b)
}

pub(super) fn quote(text: &str, out: &mut Vec<u8>) {
    if text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        return serde_json::to_writer(out, text).expect("a string always serialises");
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// The text of a JSON string. `None` for half a surrogate pair, which JSON allows and no `String` can hold.
pub(super) fn unquote(quoted: &str) -> Option<String> {
    // JSON inside a string, such as a preserved field's, is full of escaped quotes and seldom has other escapes.
    let inner = quoted.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
    let other_escapes = inner.windows(2).filter(|pair| pair[0] == b'\\' && pair[1] != b'"').count();
    if other_escapes > 0 {
        return serde_json::from_str(quoted).ok();
    }
    let mut bytes = inner.to_vec();
    bytes.retain(|byte| *byte != b'\\');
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
