//! Why an object could not be converted, from the bare reason up to the message that a user reads.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::document::{Node, RawJson, parse_resource};
use crate::path::Path;

const MAX_QUOTED_CHARS: usize = 200;

/// What is wrong with one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    /// Never holds anything of the object, so that it can be logged.
    reason: Cow<'static, str>,
    detail: Option<String>,
}

impl Fault {
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { reason: reason.into(), detail: None }
    }

    /// Adds text that may come from the object.
    pub fn showing(mut self, detail: impl fmt::Display) -> Self {
        self.detail = Some(detail.to_string().chars().take(MAX_QUOTED_CHARS).collect());
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.detail.as_ref().map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

/// A fault on its way out, gathering the path and rule at which it happened.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    fault: Fault,
    path: String,
    rule: Option<Arc<str>>,
    /// False once it has left a rule that opted out of preservation: an enclosing rule must not keep the value.
    excusable: bool,
}

impl From<Fault> for Box<Failure> {
    fn from(fault: Fault) -> Self {
        Self::new(Failure { fault, path: String::new(), rule: None, excusable: true })
    }
}

#[expect(clippy::unnecessary_box_returns, reason = "it stays boxed so that results on the hot path stay small")]
impl Failure {
    pub fn under(self: Box<Self>, path: &Path) -> Box<Self> {
        if path.is_empty() { self } else { self.after(path) }
    }

    pub fn in_item(self: Box<Self>, position: usize) -> Box<Self> {
        self.after(format_args!("[{position}]"))
    }

    fn after(mut self: Box<Self>, prefix: impl fmt::Display) -> Box<Self> {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{prefix}{dot}{}", self.path);
        self
    }

    /// `scope` is where the rule's paths start.
    pub fn excused(self: Box<Self>, scope: &Path) -> RuleFault {
        let Self { fault, path, rule, .. } = *self.under(scope);
        RuleFault { rule: rule.as_deref().unwrap_or_default().to_owned(), path, reason: fault.to_string() }
    }

    pub fn is_excusable(&self) -> bool {
        self.excusable
    }

    /// Names the rule, unless one nested in it is already named.
    pub fn in_rule(mut self: Box<Self>, rule: &Arc<str>, preserved: bool) -> Box<Self> {
        self.excusable &= preserved;
        self.rule.get_or_insert_with(|| rule.clone());
        self
    }
}

/// A value that a rule could not convert, and that preservation kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleFault {
    pub rule: String,
    pub path: String,
    /// It may quote the value.
    pub reason: String,
}

/// A refused conversion. Its text names the object, the field and the rule, and may quote the value.
#[derive(Clone, Debug)]
pub struct ConvertError {
    /// The object's own version, if it has one.
    pub from: Option<String>,
    to: String,
    object: String,
    failure: Box<Failure>,
}

impl ConvertError {
    pub(super) fn new(object: RawJson<&str>, to: &str, failure: Box<Failure>) -> Self {
        let mut object = parse_resource(object, |_| None).unwrap_or(Node::NULL);
        let mut text = |path: &[&str]| Some(object.find(path)?.as_str()?.chars().take(253).collect::<String>());
        let from = text(&["apiVersion"]).map(|api_version| super::version_of(&api_version).to_owned());
        let kind = text(&["kind"]).unwrap_or_else(|| "object".to_owned());
        let object = match (text(&["metadata", "namespace"]), text(&["metadata", "name"])) {
            (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
            (None, Some(name)) => format!("{kind} {name}"),
            (_, None) => format!("an unnamed {kind}"),
        };
        Self { from, to: to.to_owned(), object, failure }
    }

    /// The rule and the reason, with nothing taken from the object: safe to log.
    pub fn summary(&self) -> String {
        let Failure { fault, rule, .. } = &*self.failure;
        rule.as_ref().map_or_else(|| fault.reason.to_string(), |rule| format!("{rule}: {}", fault.reason))
    }
}

impl fmt::Display for ConvertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { fault, path, rule, .. } = &*self.failure;
        write!(f, "cannot convert {}", self.object)?;
        if let Some(from) = &self.from {
            write!(f, " from {from}")?;
        }
        write!(f, " to {}: ", self.to)?;
        if !path.is_empty() {
            write!(f, "{path}: ")?;
        }
        write!(f, "{fault}")?;
        rule.as_ref().map_or(Ok(()), |rule| write!(f, "; correct the value, or change {rule}"))
    }
}

impl std::error::Error for ConvertError {}
