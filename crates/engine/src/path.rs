//! Field paths, as rules spell them: `spec.size`, `metadata.annotations["example.org/a.b"]`, or `.` for the value itself.

use std::fmt;
use std::ops::Deref;

/// The segment that stands for every item of a list or value of a map. It prints as `[]`.
pub(crate) const EACH: &str = "\0";

const MAX_SEGMENTS: usize = 64;

/// A sequence of object keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<String>);

/// Why text is not a path.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// As in `a..b`.
    #[error("it has an empty segment")]
    EmptySegment,
    /// As in `a[0]`.
    #[error("a `[` must open a quoted key, as in a[\"b.c\"]")]
    BadBracket,
    /// It is past the limit of 64 segments.
    #[error("it has more than {MAX_SEGMENTS} segments")]
    TooLong,
}

impl Path {
    /// Reads a path. `[]` is read as "each item", which only some parameters allow.
    pub fn parse(text: &str) -> Result<Self, PathError> {
        if text == "." {
            return Ok(Self::default());
        }
        let mut segments = Vec::new();
        let mut rest = text;
        loop {
            if let Some(after) = rest.strip_prefix("[]") {
                segments.push(EACH.to_owned());
                rest = after;
            } else if let Some(quoted) = rest.strip_prefix('[') {
                let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
                segments.push(strings.next().and_then(Result::ok).ok_or(PathError::BadBracket)?);
                rest = quoted[strings.byte_offset()..].strip_prefix(']').ok_or(PathError::BadBracket)?;
            } else {
                if !segments.is_empty() {
                    rest = rest.strip_prefix('.').ok_or(PathError::BadBracket)?;
                }
                let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                if key.is_empty() {
                    return Err(PathError::EmptySegment);
                }
                segments.push(key.to_owned());
                rest = after;
            }
            if segments.len() > MAX_SEGMENTS {
                return Err(PathError::TooLong);
            }
            if rest.is_empty() {
                return Ok(Self(segments));
            }
        }
    }

    /// The path of a field of the object at this path.
    #[must_use]
    pub fn child(&self, key: &str) -> Self {
        self.iter().map(String::as_str).chain([key]).collect()
    }

    /// The path of every item of the list, or every value of the map, at this path.
    #[must_use]
    pub fn each(&self) -> Self {
        self.child(EACH)
    }

    /// Whether a key of a path stands for every item of a list or value of a map.
    pub fn is_each(key: &str) -> bool {
        key == EACH
    }

    /// This path followed by more keys.
    #[must_use]
    pub fn join(&self, rest: &[String]) -> Self {
        self.iter().chain(rest).collect()
    }

    /// Whether one path is the other, or lies inside it.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    /// Whether this path, from an object's root, is in the part that every kind has.
    pub(crate) fn is_in_envelope(&self) -> bool {
        matches!(self.first().map(String::as_str), Some("apiVersion" | "kind" | "metadata"))
    }

    /// Whether this path, from an object's root, is one that no conversion may change.
    pub(crate) fn is_fixed(&self) -> bool {
        self.is_in_envelope() && !matches!(self.get(1).map(String::as_str), Some("annotations" | "labels"))
    }

    /// Whether this is one annotation or label of the object.
    pub(crate) fn is_metadata_slot(&self) -> bool {
        matches!(&self[..], [metadata, map, _] if metadata == "metadata" && (map == "annotations" || map == "labels"))
    }
}

impl Deref for Path {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<S: AsRef<str>> FromIterator<S> for Path {
    fn from_iter<I: IntoIterator<Item = S>>(keys: I) -> Self {
        Self(keys.into_iter().map(|key| key.as_ref().to_owned()).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str(".");
        }
        for (position, key) in self.iter().enumerate() {
            if key == EACH {
                f.write_str("[]")?;
            } else if key.is_empty() || key.contains(['.', '[']) {
                write!(f, "[{}]", serde_json::Value::from(key.as_str()))?;
            } else {
                write!(f, "{}{key}", if position == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_prints_as_it_was_written() {
        for (text, length) in [(".", 0), ("spec.a", 2), (r#"a["b.c"].d"#, 3), (r#"["x\"[.]"]"#, 1), ("a[].b[]", 4)] {
            let path = Path::parse(text).unwrap();
            assert_eq!((path.to_string().as_str(), path.len()), (text, length));
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", "a.", ".a", "a..b"] {
            assert_eq!(Path::parse(text), Err(PathError::EmptySegment), "{text}");
        }
        for text in ["a[0]", "a[\"b", "a[\"b\"]c", "a[*]"] {
            assert_eq!(Path::parse(text), Err(PathError::BadBracket), "{text}");
        }
        assert_eq!(Path::parse(&["a"; 65].join(".")), Err(PathError::TooLong));
    }
}
