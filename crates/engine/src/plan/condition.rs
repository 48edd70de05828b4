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
    Branch(Box<BranchTest>),
}

/// Whether one branch of a union is the one that is set.
#[derive(Clone, Debug)]
pub(crate) struct BranchTest {
    /// Every branch once, and then the discriminator, if `unless` needs it.
    pub reads: Arc<[Path]>,
    pub branches: usize,
    pub own: usize,
    /// The discriminator's values that choose another case with the same branch.
    pub unless: Vec<Value>,
}

impl BranchTest {
    fn holds(&self, source: &mut Node<'_>) -> Result<bool, ValueError> {
        let (branches, discriminator) = self.reads.split_at(self.branches);
        let Some(is_null) = source.find(&branches[self.own]).map(|own| own.is_null()) else { return Ok(false) };
        let set: Vec<_> = branches.iter().filter(|path| source.find(path).is_some_and(|it| !it.is_null())).collect();
        if let [one, other, ..] = set[..] {
            return Err(ValueError::new(format!("only one of {one} and {other} may be set")));
        }
        let said = discriminator.first().and_then(|path| source.find(path));
        // Server-side apply sends null for a branch that it has emptied.
        Ok((!is_null || set.is_empty()) && said.is_none_or(|said| !self.unless.iter().any(|value| said.equals(value))))
    }
}

impl Test {
    pub fn holds(&self, source: &mut Node<'_>) -> Result<bool, ValueError> {
        match self {
            Self::Always => Ok(true),
            Self::Equals(path, value) => Ok(source.find(path).is_some_and(|found| found.equals(value))),
            Self::Cel(expression) => expression.test(source),
            Self::Branch(test) => test.holds(source),
        }
    }

    pub fn reads(&self) -> &[Path] {
        match self {
            Self::Always => &[],
            Self::Equals(path, _) => std::slice::from_ref(path),
            Self::Cel(expression) => expression.reads(),
            Self::Branch(test) => &test.reads,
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
