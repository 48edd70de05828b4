//! Kubernetes' syntax for label and annotation keys, and for label values.

/// The apiserver's limit on the keys and values of all of an object's annotations.
pub(crate) const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The remedy for a key that is not valid.
pub(crate) const KEY_SYNTAX: &str =
    "use up to 63 letters, digits, `-`, `_` and `.`, after an optional DNS name and `/`";

fn is_word(text: &str, longest: usize, inner: impl Fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest && text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(inner)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub(crate) fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| is_word(label, 253, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    text.len() <= 253 && text.split('.').all(is_label)
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_name(text)
}

pub(crate) fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(is_dns_name)
}

/// Whether the apiserver accepts this entry in `metadata.labels` or `metadata.annotations`, as `map` says.
pub(crate) fn is_valid_slot(map: &str, key: &str, value: &str) -> bool {
    // Case is ignored in an annotation's key.
    if map == "labels" {
        is_qualified_name(key) && is_label_value(value)
    } else {
        is_qualified_name(&key.to_lowercase())
    }
}
