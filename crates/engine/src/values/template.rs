//! Go templates over scalars, in which an integer works wherever a float does, and whose work is bounded.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use bigdecimal::ToPrimitive;
use gotmpl::parse::{Expr, ListNode, Node, PipeNode};
use gotmpl::{MissingKey, TemplateError, Value};
use regex::Regex;

use crate::budget;
use crate::error::ValueError;

const MAX_SOURCE_BYTES: usize = 16 << 10;
/// For the result, and for any text made on the way.
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_ITERATIONS: u64 = 10_000;
const MAX_CALLS: u32 = 1_000;
const MAX_ARGUMENTS: usize = 32;
const FUNCTIONS: &str = "and call countCall eq ge gt index le len lt ne not or slice";
/// The other functions, which can return more text than they were given.
const GROWING: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];

thread_local! {
    static CALLS_LEFT: Cell<u32> = const { Cell::new(0) };
}

static CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{(-?\s*)(template|block)\s").expect("our own pattern is valid"));
static VERB: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%[-+# 0-9.]*(?:\[([0-9]+)\])?([a-zA-Z%])").expect("our own pattern is valid"));

/// The crate's own functions are private, so each is reached through a template named for it and its arity.
static BUILT_IN: LazyLock<gotmpl::Template> = LazyLock::new(|| {
    let define = |(name, arity): (&str, usize)| {
        let arguments: Vec<String> = (0..arity).map(|index| format!("(index . {index})")).collect();
        format!("{{{{define \"{name}{arity}\"}}}}{{{{{name} {}}}}}{{{{end}}}}", arguments.join(" "))
    };
    let source: String =
        GROWING.iter().flat_map(|name| (0..=MAX_ARGUMENTS).map(move |arity| (*name, arity))).map(define).collect();
    gotmpl::Template::new("built-in").parse(&source).expect("our own template is valid")
});

type Relation = fn(Ordering) -> bool;

/// With the most work that one run of it may take.
pub(crate) struct Template(gotmpl::Template, usize);

impl Template {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("it is longer than {MAX_SOURCE_BYTES} bytes"));
        }
        budget::spend(budget::PROGRAM + source.len() * budget::PROGRAM_BYTE).ok();
        let mut template =
            gotmpl::Template::new("joinTemplate").missing_key(MissingKey::Error).max_range_iters(MAX_ITERATIONS);
        for name in GROWING {
            template = template.func(name, move |arguments| call_built_in(name, arguments));
        }
        let orders: [(&str, Relation); 6] = [
            ("eq", Ordering::is_eq),
            ("ne", Ordering::is_ne),
            ("lt", Ordering::is_lt),
            ("le", Ordering::is_le),
            ("gt", Ordering::is_gt),
            ("ge", Ordering::is_ge),
        ];
        for (name, holds) in orders {
            template = template.func(name, move |arguments| compare(name, holds, arguments));
        }
        // Templates that call each other can branch without end, and the crate limits only their depth.
        let counted = CALL.replace_all(source, "{{${1}countCall}}{{${2} ");
        let template = template.func("countCall", |_| count_call().map(|()| Value::String("".into())));
        let template = template.parse(&counted).map_err(|error| error.to_string())?;
        // The crate looks a function up only when it is called.
        let bodies = template.templates().into_iter().chain([template.name()]).filter_map(|name| template.lookup(name));
        bodies.into_iter().try_for_each(check_functions)?;
        // The crate does not say how often a loop has gone round.
        let rounds = if source.contains("range") { MAX_ITERATIONS } else { 1 };
        Ok(Self(
            template,
            source.len().saturating_mul(usize::try_from(rounds).unwrap_or(usize::MAX)) / budget::BYTES_PER_UNIT,
        ))
    }

    pub fn render(&self, fields: &serde_json::Map<String, serde_json::Value>) -> Result<String, ValueError> {
        let data = fields
            .iter()
            .map(|(name, value)| Ok((name.as_str().into(), scalar(value)?)))
            .collect::<Result<_, ValueError>>()?;
        budget::spend(self.1)?;
        let mut out = Bounded(String::new());
        CALLS_LEFT.set(MAX_CALLS);
        let result = self.0.execute_fmt(&mut out, &Value::Map(std::sync::Arc::new(data)));
        budget::spend((MAX_CALLS - CALLS_LEFT.get()) as usize * (budget::FIELD + self.1))?;
        result.map_err(|error| ValueError::new("the template failed, or went past a limit").showing(error))?;
        let placeholder = "<no value>";
        if out.0.contains(placeholder)
            && !fields.values().any(|value| value.as_str().is_some_and(|text| text.contains(placeholder)))
        {
            return Err(ValueError::new("the template prints a field that is absent"));
        }
        Ok(out.0)
    }
}

fn check_functions(body: &ListNode) -> Result<(), String> {
    body.nodes.iter().try_for_each(|node| match node {
        Node::List(inner) => check_functions(inner),
        Node::Action(action) => check_pipe(&action.pipe),
        Node::Template(call) => call.pipe.iter().try_for_each(check_pipe),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            check_pipe(&branch.pipe)?;
            [&branch.body].into_iter().chain(&branch.else_body).try_for_each(check_functions)
        }
        _ => Ok(()),
    })
}

fn check_pipe(pipe: &PipeNode) -> Result<(), String> {
    pipe.commands.iter().flat_map(|command| &command.args).try_for_each(|argument| match argument {
        Expr::Identifier(_, name) if !FUNCTIONS.split(' ').chain(GROWING).any(|known| known == name) => {
            Err(format!("there is no function `{name}`"))
        }
        Expr::Pipe(_, inner) => check_pipe(inner),
        _ => Ok(()),
    })
}

fn scalar(value: &serde_json::Value) -> Result<Value, ValueError> {
    let mut value = value.clone();
    crate::json::normalize_numbers(&mut value);
    match value {
        serde_json::Value::String(text) => Ok(Value::String(text.into())),
        serde_json::Value::Bool(flag) => Ok(Value::Bool(flag)),
        serde_json::Value::Number(n) => {
            Ok(n.as_i64().map_or_else(|| Value::Float(n.as_f64().unwrap_or_default()), Value::Int))
        }
        _ => Err(ValueError::new("expected a string, number or boolean")),
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_TEXT_BYTES || budget::spend(text.len() / budget::VALUE_BYTES).is_err() {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

fn count_call() -> gotmpl::Result<()> {
    let left =
        CALLS_LEFT.get().checked_sub(1).ok_or_else(|| TemplateError::Exec(format!("more than {MAX_CALLS} calls")))?;
    CALLS_LEFT.set(left);
    Ok(())
}

fn call_built_in(name: &str, arguments: &[Value]) -> gotmpl::Result<Value> {
    count_call()?;
    let mut arguments = arguments.to_vec();
    if let ("printf", Some((Value::String(format), values))) = (name, arguments.split_first_mut()) {
        let mut position: usize = 0;
        for verb in VERB.captures_iter(format).filter(|verb| &verb[2] != "%") {
            position = verb.get(1).and_then(|index| index.as_str().parse().ok()).unwrap_or(position + 1);
            if let (true, Some(value)) = ("eEfFgG".contains(&verb[2]), values.get_mut(position.wrapping_sub(1))) {
                *value = float(value).map_or_else(|| value.clone(), Value::Float);
            }
            position = position.min(MAX_ARGUMENTS);
        }
    }
    let mut out = Bounded(String::new());
    BUILT_IN.execute_template_fmt(&mut out, &format!("{name}{}", arguments.len()), &Value::List(arguments.into()))?;
    Ok(Value::String(out.0.into()))
}

fn float(value: &Value) -> Option<f64> {
    match value {
        Value::Int(integer) => integer.to_f64(),
        Value::Uint(integer) => integer.to_f64(),
        Value::Float(float) => Some(*float),
        _ => None,
    }
}

fn compare(name: &str, holds: Relation, arguments: &[Value]) -> gotmpl::Result<Value> {
    let incomparable = || TemplateError::Exec(format!("{name} cannot compare these values"));
    let is_equality = matches!(name, "eq" | "ne");
    let (first, others) = arguments
        .split_first()
        .filter(|(_, others)| others.len() == 1 || (name == "eq" && !others.is_empty()))
        .ok_or_else(incomparable)?;
    for other in others {
        let order = match (first, other) {
            (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) if is_equality => Some(a.cmp(b)),
            (Value::Nil, Value::Nil) if is_equality => Some(Ordering::Equal),
            (Value::Nil, _) | (_, Value::Nil) if is_equality => Some(Ordering::Less),
            _ => float(first).zip(float(other)).and_then(|(a, b)| a.partial_cmp(&b)),
        };
        if holds(order.ok_or_else(incomparable)?) {
            return Ok(Value::Bool(true));
        }
    }
    Ok(Value::Bool(false))
}
