//! Checks each call against the library, and links it to the code that answers it.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr, operators};
use cel::{Context, FunctionContext, IdedExpr};

use super::library::{Call, Function, Outcome, patterns, time};
use super::loops::MACROS;
use super::tree::{children, literal_text};
use super::{library, tree};
use crate::finding::{Code, Note, suggest};
use crate::values::pattern::Pattern;

type Linked = Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> + Send + Sync>;

fn invalid(message: String, remedy: impl Into<String>) -> Note {
    Note::error(Code::InvalidParameter, message, remedy.into())
}

fn failing_call(message: String, remedy: impl Into<String>) -> Note {
    Note::error(Code::FailingCall, message, remedy.into())
}

/// Leaves each function under its full name, so that no namespace looks like a variable.
pub(super) fn check(expression: &mut IdedExpr, failing: &mut Vec<Note>) -> Result<(), Note> {
    let problem = match &mut expression.expr {
        Expr::Call(call) if is_named(call) => {
            qualify(call);
            let text = call.args.first().and_then(literal_text);
            let refusal = text.and_then(|text| time::refusal(&call.func_name, text));
            match (function(call), refusal) {
                (None, _) => Some(unknown(call)?),
                (Some(_), reason) => reason.map(|reason| {
                    failing_call(format!("`{}` cannot read its argument: {reason}", call.func_name), "correct the text")
                }),
            }
        }
        Expr::Struct(message) => {
            Some(failing_call(format!("there is no message type `{}`", message.type_name), "write a map"))
        }
        _ => None,
    };
    if let Some(problem) = problem {
        failing.push(problem);
        *expression = tree::call(operators::DIVIDE, vec![tree::integer(1), tree::integer(0)]);
    }
    children(expression).into_iter().try_for_each(|child| check(child, failing))
}

/// As opposed to an operator, or a function that a macro wrote.
fn is_named(call: &CallExpr) -> bool {
    call.func_name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')
}

fn qualified_name(call: &CallExpr) -> Option<String> {
    let Expr::Ident(namespace) = &call.target.as_ref()?.expr else { return None };
    Some(format!("{namespace}.{}", call.func_name))
}

fn qualify(call: &mut CallExpr) {
    if let Some(name) = qualified_name(call).filter(|name| library::functions().any(|known| known.name == name)) {
        (call.func_name, call.target) = (name, None);
    } else if let Some(name) = call.func_name.strip_prefix('.') {
        call.func_name = name.to_owned();
    }
}

fn function(call: &CallExpr) -> Option<&'static Function> {
    library::functions().find(|known| {
        known.name == call.func_name
            && known.is_member == call.target.is_some()
            && known.arguments.contains(&call.args.len())
    })
}

/// Every way to call something: its name, whether it is a member, and its number of arguments.
fn shapes() -> impl Iterator<Item = (&'static str, bool, usize)> {
    let functions = library::functions().filter(|known| !known.name.starts_with('@'));
    let functions =
        functions.flat_map(|known| known.arguments.clone().map(|count| (known.name, known.is_member, count)));
    let macros = MACROS.into_iter().flat_map(|(name, counts, _)| counts.iter().map(move |count| (name, true, *count)));
    functions.chain(macros).chain([(operators::HAS, false, 1)])
}

/// An error if no function has that name in any namespace.
fn unknown(call: &CallExpr) -> Result<Note, Note> {
    let spell = |(name, is_member, count): (&str, bool, usize)| {
        format!("`{}{name}({})`", if is_member { "_." } else { "" }, vec!["_"; count].join(", "))
    };
    let name = &call.func_name;
    let known: Vec<_> = shapes().filter(|shape| shape.0 == name).map(spell).collect();
    let qualified = qualified_name(call).filter(|name| {
        let namespace = name.split('.').next();
        shapes().any(|shape| shape.0.split_once('.').map(|parts| parts.0) == namespace)
    });
    if known.is_empty() || qualified.is_some() {
        let name = qualified.as_ref().unwrap_or(name);
        let mut names: Vec<_> = shapes().map(|shape| shape.0).collect();
        names.sort_unstable();
        names.dedup();
        let is_misplaced = names.iter().any(|known| known.rsplit('.').next() == Some(&call.func_name));
        let (message, remedy) = (format!("there is no function `{name}`"), suggest(name, names));
        return if is_misplaced { Ok(failing_call(message, remedy)) } else { Err(invalid(message, remedy)) };
    }
    let written = spell((name, call.target.is_some(), call.args.len()));
    Ok(failing_call(format!("`{name}` cannot be called as {written}"), format!("write {}", known.join(" or "))))
}

/// The crate's overloads cannot be replaced, so a call that we answer gets a name of its own.
pub(super) fn link(expression: &mut IdedExpr, context: &mut Context<'_, '_>, linked: &mut usize) -> Result<(), Note> {
    children(expression).into_iter().try_for_each(|child| link(child, context, linked))?;
    let Expr::Call(call) = &mut expression.expr else { return Ok(()) };
    let Some(function @ Function { body: Some(body), .. }) = function(call) else { return Ok(()) };
    call.args.splice(..0, call.target.take().map(|target| *target));
    let takes_pattern = patterns::FUNCTIONS.iter().any(|known| known.name == function.name);
    let source = call.args.get(1).filter(|_| takes_pattern).and_then(literal_text);
    let pattern = source.map(Pattern::compile).transpose();
    let pattern =
        pattern.map_err(|error| invalid(format!("a pattern is not valid: {error}"), "write it in RE2 syntax"))?;
    let pattern = pattern.map(Arc::new);
    let answer: Linked = Box::new(move |caller| {
        body(Call {
            function,
            arguments: std::mem::take(&mut caller.args),
            context: caller.ptx,
            pattern: pattern.clone(),
        })
    });
    *linked += 1;
    call.func_name = format!("@{linked}");
    context.add_function(&call.func_name, answer).expect("the name is ours alone");
    Ok(())
}
