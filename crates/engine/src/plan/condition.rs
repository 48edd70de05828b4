//! A compiled `when`, for one direction.

use std::sync::Arc;

use serde_json::Value;

use crate::document::Node;
use crate::error::ValueError;
use crate::expression::Expression;
use crate::path::Path;

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Always,
    Equals(Path, Value),
    Cel(Arc<Expression>),
}

impl Test {
    pub fn holds(&self, source: &mut Node<'_>) -> Result<bool, ValueError> {
        match self {
            Self::Always => Ok(true),
            Self::Equals(path, value) => Ok(source.find(path).is_some_and(|found| found.equals(value))),
            Self::Cel(expression) => expression.test(source),
        }
    }

    pub fn reads(&self) -> &[Path] {
        match self {
            Self::Always => &[],
            Self::Equals(path, _) => std::slice::from_ref(path),
            Self::Cel(expression) => expression.reads(),
        }
    }
}

/// Picks the first case whose test holds. A plain `when` has one case.
#[derive(Debug)]
pub(crate) struct Choice {
    pub cases: Vec<Test>,
    pub source: super::step::Source,
    /// The choice is made only inside this branch of an earlier one.
    pub within: Option<Branch>,
}

/// One case of one of a scope's choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Branch {
    pub choice: usize,
    pub case: usize,
}
