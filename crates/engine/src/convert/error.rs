//! The error that a user reads when an object cannot be converted.

use std::fmt;

use crate::document::{Node, RawJson, parse_resource};
use crate::error::RuleError;
use crate::plan::version_of;

/// What kept an object from being converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConvertErrorKind {
    /// It is not a JSON object with an `apiVersion`.
    NotAnObject,
    /// Its version, or the desired one, is neither the hub nor a spoke.
    UnknownVersion,
    /// One of its values cannot be converted, or its preserved data cannot be used.
    Value,
    /// The object as a whole is past a limit of size, nesting or work.
    TooLarge,
}

/// A refused conversion. Its text names the object, the field and the rule, and may quote the value.
#[derive(Clone, Debug)]
pub struct ConvertError {
    /// The object's own version, if it has one.
    pub from: Option<String>,
    kind: ConvertErrorKind,
    to: String,
    object: String,
    cause: Box<RuleError>,
}

impl ConvertError {
    pub(super) fn new(object: RawJson<&str>, to: &str, kind: ConvertErrorKind, cause: Box<RuleError>) -> Self {
        let mut object = parse_resource(object, |_| None).unwrap_or(Node::NULL);
        let mut text = |path: &[&str]| Some(object.find(path)?.as_str()?.chars().take(253).collect::<String>());
        let from = text(&["apiVersion"]).map(|api_version| version_of(&api_version).to_owned());
        let noun = text(&["kind"]).unwrap_or_else(|| "object".to_owned());
        let object = match (text(&["metadata", "namespace"]), text(&["metadata", "name"])) {
            (Some(namespace), Some(name)) => format!("{noun} {namespace}/{name}"),
            (None, Some(name)) => format!("{noun} {name}"),
            (_, None) => format!("an unnamed {noun}"),
        };
        Self { from, kind, to: to.to_owned(), object, cause }
    }

    /// The kind of error, to match on.
    pub fn kind(&self) -> ConvertErrorKind {
        self.kind
    }

    /// The field that cannot be converted, such as `spec.ports[2].name`, if one field is the cause.
    pub fn path(&self) -> Option<&str> {
        Some(self.cause.path.as_str()).filter(|path| !path.is_empty())
    }

    /// The rule and the reason, with nothing taken from the object: safe to log.
    pub fn summary(&self) -> String {
        let RuleError { error, rule, .. } = &*self.cause;
        rule.as_ref().map_or_else(|| error.reason().to_string(), |rule| format!("{rule}: {}", error.reason()))
    }
}

impl fmt::Display for ConvertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RuleError { error, path, rule, .. } = &*self.cause;
        write!(f, "cannot convert {}", self.object)?;
        if let Some(from) = &self.from {
            write!(f, " from {from}")?;
        }
        write!(f, " to {}: ", self.to)?;
        if !path.is_empty() {
            write!(f, "{path}: ")?;
        }
        write!(f, "{error}")?;
        rule.as_ref().map_or(Ok(()), |rule| write!(f, "; correct the value, or change {rule}"))
    }
}

impl std::error::Error for ConvertError {}
