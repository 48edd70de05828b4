//! Finds the fields that an expression reads, and the variables in it that mean nothing.

use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::tree::children;
use super::{TYPED, UNTYPED};
use crate::finding::{Code, Note, suggest};
use crate::path::Path;
use crate::schema::Schema;

/// Names that are not variables: types, and their namespaces.
const BUILT_IN_NAMES: &str = "bool bytes double dyn google int list map net null_type optional_type string type uint";

#[derive(Default)]
pub(super) struct Reads {
    pub paths: Vec<Path>,
    pub variables: Vec<&'static str>,
}

pub(super) fn find(tree: &mut IdedExpr, schema: &Arc<Schema>, mut bound: Vec<String>) -> Result<Reads, Note> {
    let mut reads = Reads::default();
    reads.visit(tree, schema, &mut bound)?;
    Ok(reads)
}

/// A cheap upper bound on the depth that operators can give the tree, taken before the parser recurses into it.
pub(super) fn longest_chain(source: &str) -> usize {
    let count = |part: &str| part.chars().filter(|c| "+-*/%.[<>=!?".contains(*c)).count();
    let (mut depth, mut open, mut longest) = (0, Vec::new(), 0);
    for part in source.split_inclusive([',', '(', '[', '{', ')', ']', '}']) {
        depth += count(part);
        longest = longest.max(depth);
        match part.chars().last() {
            Some('(' | '[' | '{') => open.push(depth),
            Some(',') => depth = open.last().copied().unwrap_or(depth),
            _ => depth = open.pop().unwrap_or(depth),
        }
    }
    longest
}

impl Reads {
    fn visit(&mut self, expression: &mut IdedExpr, schema: &Arc<Schema>, bound: &mut Vec<String>) -> Result<(), Note> {
        if let Some((name, path)) = selection(expression) {
            return self.record(name, path, schema, bound);
        }
        let outer = bound.len();
        if let Expr::Comprehension(it) = &mut expression.expr {
            self.visit(&mut it.iter_range, schema, bound)?;
            bound.extend([it.iter_var.clone(), it.accu_var.clone()]);
        }
        let range_is_done = usize::from(bound.len() > outer);
        children(expression).into_iter().skip(range_is_done).try_for_each(|child| self.visit(child, schema, bound))?;
        bound.truncate(outer);
        Ok(())
    }

    fn record(&mut self, name: &str, path: Path, schema: &Arc<Schema>, bound: &[String]) -> Result<(), Note> {
        if bound.iter().any(|variable| variable == name) || BUILT_IN_NAMES.split(' ').any(|known| known == name) {
            return Ok(());
        }
        let Some(variable) = [TYPED, UNTYPED].into_iter().find(|variable| *variable == name) else {
            return Err(Note::error(
                Code::InvalidParameter,
                format!("there is no variable `{name}`"),
                "start from `self`",
            ));
        };
        let unknown = (0..path.len()).find_map(|known| {
            let parent = schema.at(&path[..known]).filter(|parent| parent.field(&path[known]).is_none())?;
            let remedy = suggest(&path[known], parent.properties.keys().map(String::as_str));
            Some(Note::error(Code::UnknownPath, format!("`self` has no field {path}"), remedy))
        });
        if let (TYPED, Some(note)) = (variable, unknown) {
            return Err(note);
        }
        if !self.variables.contains(&variable) {
            self.variables.push(variable);
        }
        self.paths.push(path);
        Ok(())
    }
}

/// A name followed by nothing but field selections: `a.b`, `a.?b`, `a["b"]`.
fn selection(expression: &IdedExpr) -> Option<(&str, Path)> {
    let (operand, key) = match &expression.expr {
        Expr::Ident(name) => return Some((name, Path::default())),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call)
            if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&call.func_name.as_str()) =>
        {
            let [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] = &call.args[..] else {
                return None;
            };
            (operand, key.inner())
        }
        _ => return None,
    };
    selection(operand).map(|(name, path)| (name, path.child(key)))
}
