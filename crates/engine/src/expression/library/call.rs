//! What a function is given, and the ways in which it can answer.

use std::sync::Arc;

use cel::common::types::{CelBool, CelInt, CelList, CelOptional, CelString};
use cel::common::value::{CowVal, FromVal, Val};
use cel::{Context, ExecutionError};

use super::Function;
use crate::expression::{ENV, tree};
use crate::values::pattern::Pattern;

pub(in crate::expression) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
pub(super) type Item<'v> = Box<dyn Val + 'v>;

pub(in crate::expression) struct Call<'b, 'v> {
    pub function: &'static Function,
    /// A member's receiver comes first.
    pub arguments: Vec<CowVal<'b, 'v>>,
    pub context: &'b Context<'b, 'v>,
    /// Compiled beforehand, if the function takes a pattern and it is a literal.
    pub pattern: Option<Arc<Pattern>>,
}

impl<'b, 'v> Call<'b, 'v> {
    pub(super) fn get<'s, T: FromVal<'s, 'v>>(&'s self, position: usize) -> Option<&'s T> {
        self.arguments.get(position)?.downcast_ref()
    }

    pub(super) fn text(&self, position: usize) -> Result<&str, ExecutionError> {
        self.get::<CelString>(position).map(CelString::inner).ok_or_else(|| self.mismatch())
    }

    pub(super) fn integer(&self, position: usize) -> Result<i64, ExecutionError> {
        self.get::<CelInt>(position).map(|integer| *integer.inner()).ok_or_else(|| self.mismatch())
    }

    /// False if it is left out.
    pub(super) fn flag(&self, position: usize) -> Result<bool, ExecutionError> {
        let flag = self.get::<CelBool>(position).map(|flag| *flag.inner());
        flag.or((position >= self.arguments.len()).then_some(false)).ok_or_else(|| self.mismatch())
    }

    /// A greatest number of results. There is none if it is negative or left out.
    pub(super) fn limit(&self, position: usize) -> Result<usize, ExecutionError> {
        let limit = if position < self.arguments.len() { self.integer(position)? } else { -1 };
        Ok(usize::try_from(limit).unwrap_or(usize::MAX))
    }

    pub(super) fn list(&self, position: usize) -> Result<&[Item<'v>], ExecutionError> {
        self.get::<CelList>(position).map(CelList::inner).ok_or_else(|| self.mismatch())
    }

    pub(super) fn mismatch(&self) -> ExecutionError {
        let types = self.arguments.iter().map(|argument| argument.get_type().name().to_owned()).collect();
        if self.function.is_member {
            ExecutionError::no_such_member_overload(self.function.name, types)
        } else {
            ExecutionError::no_such_overload(self.function.name, types)
        }
    }

    pub(super) fn failure(&self, reason: &str) -> ExecutionError {
        ExecutionError::function_error(self.function.name, reason)
    }

    /// The answer of the crate's function of the same name.
    pub(super) fn built_in(self) -> Outcome<'b, 'v> {
        const NAMES: [&str; 4] = ["@receiver", "@first", "@second", "@third"];
        if !self.function.is_member {
            let overload = ENV.find_overload(self.function.name, &self.arguments).ok_or_else(|| self.mismatch())?;
            return overload(self.arguments);
        }
        // Only an expression can reach the crate's member functions.
        let others = NAMES.into_iter().take(self.arguments.len()).skip(1).map(tree::variable).collect();
        let call = tree::member_call(tree::variable(NAMES[0]), self.function.name, others);
        let mut scope = self.context.new_inner_scope();
        for (name, argument) in NAMES.into_iter().zip(self.arguments) {
            scope.add_variable_as_val(name, argument.into_owned());
        }
        cel::Value::resolve_val(&call, &scope).map(|answer| CowVal::Owned(answer.into_owned()))
    }
}

pub(super) fn plain<'b, 'v>(value: impl Into<cel::Value>) -> Outcome<'b, 'v> {
    Ok(CowVal::Owned(Box::<dyn Val>::try_from(value.into())?))
}

pub(super) fn optional<'b>(value: Option<Item<'_>>) -> CowVal<'b, '_> {
    CowVal::owned(value.map_or_else(CelOptional::none, CelOptional::of))
}
