//! Bounds an expression's work, which the `cel` crate does not.
//!
//! The tree is rewritten so that a value is charged for its size before it is copied or given to a function, and a
//! loop for its body before it starts. A function whose work or result can exceed its arguments spends the rest itself.

use std::cell::Cell;

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelDouble, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::library::Opaque;
use super::library::optionals::SELECT;
use super::tree;
use super::tree::{ACCUMULATOR, children};
use crate::budget;
use crate::error::ValueError;

/// For one evaluation. A unit is about one operation, one item, or ten bytes.
const BUDGET: u64 = 2_000_000;
pub(super) const BYTES_PER_UNIT: u64 = budget::BYTES_PER_UNIT as u64;
/// What an evaluation makes is gone when it ends, so a unit needs little of the object's memory. It takes up to 32 bytes.
const MEMORY_PER_UNIT: usize = 4;

const CHARGE: &str = "@charge";
const CHARGE_LOOK: &str = "@chargeLook";
const CHARGE_INDEX: &str = "@chargeIndex";
const CHARGE_LOOP: &str = "@chargeLoop";

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
    /// `BUDGET`, or what is left for the object.
    static LIMIT: Cell<u64> = const { Cell::new(0) };
}

/// `cost` is that of the expression's own nodes.
pub(super) fn metered<T>(cost: u64, evaluate: impl FnOnce() -> T) -> Result<T, ValueError> {
    budget::spend(1)?;
    SPENT.set(cost);
    LIMIT.set(BUDGET.min(budget::work_left().min(budget::bytes_left() / MEMORY_PER_UNIT) as u64));
    let result = evaluate();
    let spent = usize::try_from(SPENT.get().min(BUDGET)).unwrap_or(usize::MAX);
    budget::spend(spent)?;
    budget::borrowing(|| budget::occupy(spent * MEMORY_PER_UNIT))?;
    // `||` and `exists` can swallow the error that a charge raised.
    if SPENT.get() > BUDGET {
        return Err(ValueError::new(format!("the expression costs more than the limit of {BUDGET}")));
    }
    Ok(result)
}

pub(super) fn spend(cost: impl FnOnce() -> u64) -> Result<(), ExecutionError> {
    if SPENT.get() <= LIMIT.get() {
        SPENT.set(SPENT.get().saturating_add(cost()));
    }
    if SPENT.get() > LIMIT.get() { Err(ExecutionError::function_error("cost", "limit exceeded")) } else { Ok(()) }
}

/// What copying or comparing a value costs.
pub(super) fn size(value: &dyn Val) -> u64 {
    let bytes = |length: usize| length as u64 / BYTES_PER_UNIT;
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        bytes(text.inner().len())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(value.as_ref())).sum()
    } else if let Some(data) = value.downcast_ref::<CelBytes>() {
        bytes(data.inner().len())
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(0, size)
    } else {
        value.downcast_ref::<Opaque>().map_or(0, |opaque| bytes(opaque.bytes()))
    }
}

/// Each of these returns its first argument.
pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE], charge)?;
    env.add_overload(CHARGE_LOOK, CHARGE_LOOK, vec![DYN_TYPE], charge_look)?;
    env.add_overload(CHARGE_INDEX, CHARGE_INDEX, vec![DYN_TYPE], charge_index)?;
    env.add_overload(CHARGE_LOOP, CHARGE_LOOP, vec![DYN_TYPE, INT_TYPE], charge_loop)
}

fn charge<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    spend(|| size(arguments[0].as_ref()))?;
    Ok(arguments.swap_remove(0))
}

/// Looking into a list or a map is free. Looking into an optional copies, and counting characters reads them all.
fn charge_look<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    if parts(arguments[0].as_ref()).is_some() { Ok(arguments.swap_remove(0)) } else { charge(arguments) }
}

/// Refuses a double that is no integer, for which the crate would copy the whole list into its error.
fn charge_index<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    match arguments[0].downcast_ref::<CelDouble>().map(|index| *index.inner()) {
        Some(index) if index.fract() != 0.0 || index.abs() >= 2_f64.powi(63) => {
            Err(ExecutionError::function_error("index", "it is not an integer"))
        }
        _ => charge(arguments),
    }
}

/// The second argument is the cost of one round.
fn charge_loop<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let round = arguments[1].downcast_ref::<CelInt>().map_or(0, |round| round.inner().unsigned_abs());
    spend(|| round.saturating_mul(parts(arguments[0].as_ref()).unwrap_or(0) as u64))?;
    charge(arguments)
}

fn parts(value: &dyn Val) -> Option<usize> {
    let items = value.downcast_ref::<CelList>().map(|list| list.inner().len());
    items.or_else(|| value.downcast_ref::<CelMap>().map(|map| map.inner().len()))
}

/// Returns the cost of the tree's own nodes.
pub(super) fn instrument(tree: &mut IdedExpr) -> u64 {
    let cost = rewrite(tree, &mut Vec::new());
    // The crate copies the result.
    *tree = tree::call(CHARGE, vec![std::mem::take(tree)]);
    cost
}

/// Returns the cost of the expression's own nodes. `bound` holds the variables of the loops around it.
fn rewrite(expression: &mut IdedExpr, bound: &mut Vec<String>) -> u64 {
    let outer = bound.len();
    if let Expr::Comprehension(it) = &expression.expr {
        bound.extend([it.iter_var.clone(), it.accu_var.clone()]);
    }
    let uses = uses(&expression.expr);
    let mut costs = Vec::new();
    for (position, child) in children(expression).into_iter().enumerate() {
        let charge = uses[position.min(1)].charge(&child.expr, bound);
        costs.push(rewrite(child, bound));
        if let Some(charge) = charge {
            *child = tree::call(charge, vec![std::mem::take(child)]);
        }
    }
    bound.truncate(outer);
    match &mut expression.expr {
        Expr::Literal(literal @ (LiteralValue::String(_) | LiteralValue::Bytes(_))) => {
            return size(literal.to_val().as_ref());
        }
        Expr::Comprehension(it) if !matches!(&it.iter_range.expr, Expr::List(list) if list.elements.is_empty()) => {
            let round = tree::integer((1 + costs[1..].iter().sum::<u64>()).cast_signed());
            it.iter_range = tree::call(CHARGE_LOOP, vec![std::mem::take(&mut it.iter_range), round]);
        }
        // Unlike a plain index, it copies what it finds.
        Expr::Call(call) if call.func_name == operators::OPT_INDEX => {
            *expression = tree::call(CHARGE, vec![std::mem::take(expression)]);
        }
        _ => {}
    }
    1 + costs.iter().sum::<u64>()
}

/// What an expression does with one of its children.
#[derive(Clone, Copy)]
enum Use {
    /// Makes something new of it, and so may repeat the work of the step before.
    Process,
    /// Keeps or compares it, which only matters if a variable holds it and so can offer it again.
    Take,
    Select,
    Look,
    Index,
    /// Another charge covers it.
    Free,
}

/// Of the first child, and of the others.
fn uses(parent: &Expr) -> [Use; 2] {
    match parent {
        Expr::Select(_) => [Use::Select; 2],
        Expr::Comprehension(_) => [Use::Free, Use::Take],
        Expr::Call(call) => match call.func_name.as_str() {
            "size" => [Use::Look; 2],
            operators::INDEX | operators::OPT_INDEX => [Use::Look, Use::Index],
            SELECT => [Use::Free; 2],
            // The crate appends in place only if it finds this step as its macros wrote it.
            operators::ADD if call.args.first().is_some_and(|first| is_accumulator(&first.expr)) => [Use::Free; 2],
            operators::ADD => [Use::Process; 2],
            "hasValue" | "value" | "or" | "orValue" => [Use::Take; 2],
            name if name.starts_with(char::is_alphabetic) => [Use::Process; 2],
            _ => [Use::Take; 2],
        },
        _ => [Use::Take; 2],
    }
}

impl Use {
    fn charge(self, child: &Expr, bound: &[String]) -> Option<&'static str> {
        let is_borrowed = match child {
            Expr::Ident(_) => !is_accumulator(child),
            Expr::Select(select) => !select.test,
            Expr::Call(call) => call.func_name == operators::INDEX,
            Expr::Literal(LiteralValue::Double(_)) => false,
            Expr::Literal(_) => return None,
            _ => false,
        };
        match self {
            Self::Process => Some(CHARGE),
            Self::Take => is_borrowed.then_some(CHARGE),
            Self::Select if !may_hold_optionals(child, bound) => None,
            Self::Select | Self::Look => is_borrowed.then_some(CHARGE_LOOK),
            Self::Index => Some(CHARGE_INDEX),
            Self::Free => None,
        }
    }
}

fn is_accumulator(expression: &Expr) -> bool {
    matches!(expression, Expr::Ident(name) if name == ACCUMULATOR)
}

/// The object holds none, and the name of a type, such as `net.IP`, must stay in one piece.
fn may_hold_optionals(expression: &Expr, bound: &[String]) -> bool {
    match expression {
        Expr::Ident(name) => bound.contains(name),
        Expr::Select(select) => may_hold_optionals(&select.operand.expr, bound),
        _ => true,
    }
}
