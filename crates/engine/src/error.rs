//! Why a value could not be converted: the bare reason, and then where and under which rule.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::path::Path;

const MAX_QUOTED_CHARS: usize = 200;

/// What is wrong with one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ValueError {
    /// Never holds anything of the object, so that it can be logged.
    reason: Cow<'static, str>,
    detail: Option<String>,
}

impl ValueError {
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { reason: reason.into(), detail: None }
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Adds text that may come from the object.
    pub fn showing(mut self, detail: impl fmt::Display) -> Self {
        self.detail = Some(detail.to_string().chars().take(MAX_QUOTED_CHARS).collect());
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.detail.as_ref().map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

/// An error on its way out, gathering the path and rule at which it happened.
#[derive(Clone, Debug)]
pub(crate) struct RuleError {
    pub error: ValueError,
    pub path: String,
    pub rule: Option<Arc<str>>,
    /// False once it has left a rule that opted out of preservation: an enclosing rule must not keep the value.
    excusable: bool,
}

impl From<ValueError> for Box<RuleError> {
    fn from(error: ValueError) -> Self {
        Self::new(RuleError { error, path: String::new(), rule: None, excusable: true })
    }
}

#[expect(clippy::unnecessary_box_returns, reason = "it stays boxed so that results on the hot path stay small")]
impl RuleError {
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

    /// `scope` is where the rule's paths start, and `at` its place in the config.
    pub fn excused(self: Box<Self>, scope: &Path, at: &str) -> UnconvertibleValue {
        let Self { error, path, rule, .. } = *self.under(scope);
        UnconvertibleValue {
            rule: rule.as_deref().unwrap_or_default().to_owned(),
            used: RuleUse { at: at.to_owned(), ..RuleUse::default() },
            path,
            reason: error.to_string(),
            cause: error.reason().to_owned(),
        }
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
pub struct UnconvertibleValue {
    /// The rule, as messages name it.
    pub rule: String,
    /// Which rule exactly, and in which direction.
    pub used: RuleUse,
    /// The field, from the object's root.
    pub path: String,
    /// It may quote the value.
    pub reason: String,
    /// The reason without anything of the value.
    pub cause: String,
}

/// One rule, nested or not, in one direction.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct RuleUse {
    /// A JSON pointer into the config's `spec`, to the rule's parameter block or to its condition.
    pub at: String,
    /// The version that it converted from.
    pub from: String,
    /// The version that it converted to.
    pub to: String,
}
