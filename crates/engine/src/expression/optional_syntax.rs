//! Rewrites the uses of optionals that the crate evaluates too eagerly.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::library::optionals::SELECT;
use super::tree;
use super::tree::{children, literal_text};

pub(super) fn rewrite(expression: &mut IdedExpr) {
    children(expression).into_iter().for_each(rewrite);
    join_selections(expression);
    defer_alternative(expression);
}

/// Makes one call of `a.?b.?c.d`. The crate would copy `b` and then `c`, and fail if `c` is null.
fn join_selections(expression: &mut IdedExpr) {
    let is_call = |operand: &IdedExpr, names: [&str; 2]| matches!(&operand.expr, Expr::Call(call) if names.contains(&call.func_name.as_str()));
    let is_optional = is_call(expression, [operators::OPT_SELECT, operators::OPT_INDEX]);
    let is_test = matches!(&expression.expr, Expr::Select(select) if select.test);
    let (operand, key) = match &mut expression.expr {
        Expr::Select(select) if is_call(&select.operand, [SELECT, operators::OPT_INDEX]) => {
            (&mut *select.operand, select.field.clone())
        }
        Expr::Call(call) if is_optional => {
            let [operand, key] = &mut call.args[..] else { return };
            let Some(key) = literal_text(key) else { return };
            (operand, key.to_owned())
        }
        _ => return,
    };
    let mut arguments = match std::mem::take(operand).expr {
        Expr::Call(call) if call.func_name == SELECT => call.args,
        start => vec![tree::node(start)],
    };
    arguments.push(tree::node(Expr::Literal(LiteralValue::String(key.into()))));
    let selection = tree::call(SELECT, arguments);
    *expression = if is_test { tree::member_call(selection, "hasValue", Vec::new()) } else { selection };
}

/// The crate evaluates the argument of `or` and `orValue` even when it is not needed, and fails if that fails.
fn defer_alternative(expression: &mut IdedExpr) {
    const OPTIONAL: &str = "@optional";
    let Expr::Call(call) = &mut expression.expr else { return };
    let ask = |function| tree::member_call(tree::variable(OPTIONAL), function, Vec::new());
    let present = match call.func_name.as_str() {
        "or" => tree::variable(OPTIONAL),
        "orValue" => ask("value"),
        _ => return,
    };
    let (Some(optional), [alternative]) = (&mut call.target, &mut call.args[..]) else { return };
    let is_constant = matches!(alternative.expr, Expr::Literal(_) | Expr::List(_) | Expr::Map(_));
    if !is_constant || !children(alternative).is_empty() {
        let choice = tree::call(operators::CONDITIONAL, vec![ask("hasValue"), present, std::mem::take(alternative)]);
        *expression = tree::with_variable(OPTIONAL, std::mem::take(optional), choice);
    }
}
