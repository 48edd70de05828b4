//! Loops with two variables, written as the crate's loops with one, and the order in which a loop visits a map.

use std::collections::HashMap;

use cel::common::ast::{ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, MapEntryExpr, MapExpr, operators};
use cel::common::types::{CelInt, CelList, CelMap, CelMapKey, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::parser::Macro;
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::tree::{ACCUMULATOR, boolean, call, children, integer, list, node, variable, with_variable};

const ENTRY: &str = "@entry";
const ENTRIES: &str = "@entries";
const IN_ORDER: &str = "@inOrder";
const MERGE: &str = "@merge";

/// A macro's name, the numbers of arguments that it takes, and how to write it with two variables.
type Form = (&'static str, &'static [usize], Option<fn(Loop) -> IdedExpr>);

/// Those with two arguments, and those with no writer here, are the crate's.
pub(super) const MACROS: [Form; 12] = [
    ("all", &[2, 3], Some(|it| it.quantify(true))),
    ("exists", &[2, 3], Some(|it| it.quantify(false))),
    ("existsOne", &[2, 3], Some(Loop::exists_one)),
    ("exists_one", &[2, 3], Some(Loop::exists_one)),
    ("transformList", &[3, 4], Some(Loop::transform_list)),
    ("transformMap", &[3, 4], Some(Loop::transform_map)),
    ("transformMapEntry", &[3, 4], Some(Loop::transform_entries)),
    ("filter", &[2], None),
    ("map", &[2, 3], None),
    ("optFlatMap", &[2], None),
    ("optMap", &[2], None),
    ("sortBy", &[2], None),
];

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    for (name, counts, write) in MACROS {
        let Some(write) = write else { continue };
        for count in counts.iter().filter(|count| **count > 2) {
            env.add_macro(Macro::receiver(name, *count, move |helper, target, arguments| {
                let first = arguments[0].id;
                let it = Loop::read(target.take(), std::mem::take(arguments));
                let it = it.ok_or_else(|| helper.new_error(first, "the loop needs two different variable names"))?;
                Ok(Some(helper.next_expr(write(it).expr)))
            }))?;
        }
    }
    env.add_overload(ENTRIES, ENTRIES, vec![DYN_TYPE], entries)?;
    env.add_overload(IN_ORDER, IN_ORDER, vec![DYN_TYPE], in_order)?;
    env.add_overload(MERGE, MERGE, vec![LIST_TYPE], merge)
}

/// The crate's own order of a map's keys changes from one run to the next.
pub(super) fn fix_order(expression: &mut IdedExpr) {
    children(expression).into_iter().for_each(fix_order);
    if let Expr::Comprehension(it) = &mut expression.expr
        && !matches!(it.iter_range.expr, Expr::List(_))
    {
        it.iter_range = call(IN_ORDER, vec![std::mem::take(&mut it.iter_range)]);
    }
}

pub(super) struct Loop {
    range: IdedExpr,
    names: [String; 2],
    filter: Option<IdedExpr>,
    body: IdedExpr,
}

impl Loop {
    fn read(range: Option<IdedExpr>, mut arguments: Vec<IdedExpr>) -> Option<Self> {
        let body = arguments.pop()?;
        let mut arguments = arguments.into_iter();
        let (Expr::Ident(key), Expr::Ident(value)) = (arguments.next()?.expr, arguments.next()?.expr) else {
            return None;
        };
        (key != value).then_some(Self { range: range?, names: [key, value], filter: arguments.next(), body })
    }

    /// `all` if it starts from true, else `exists`.
    fn quantify(self, start: bool) -> IdedExpr {
        let (combine, is_undecided) = if start {
            (operators::LOGICAL_AND, variable(ACCUMULATOR))
        } else {
            (operators::LOGICAL_OR, call(operators::LOGICAL_NOT, vec![variable(ACCUMULATOR)]))
        };
        let step = call(combine, vec![variable(ACCUMULATOR), with_entry(&self.names, self.body)]);
        fold(self.range, boolean(start), call(operators::NOT_STRICTLY_FALSE, vec![is_undecided]), step)
    }

    fn exists_one(self) -> IdedExpr {
        let found = Self { filter: Some(self.body), body: boolean(true), ..self }.transform_list();
        call(operators::EQUALS, vec![call("size", vec![found]), integer(1)])
    }

    fn transform_list(self) -> IdedExpr {
        let mut step =
            call(operators::ADD, vec![variable(ACCUMULATOR), list(vec![with_entry(&self.names, self.body)])]);
        if let Some(filter) = self.filter {
            step = call(operators::CONDITIONAL, vec![with_entry(&self.names, filter), step, variable(ACCUMULATOR)]);
        }
        fold(self.range, list(Vec::new()), boolean(true), step)
    }

    fn transform_map(self) -> IdedExpr {
        let entry = MapEntryExpr { key: variable(&self.names[0]), value: self.body, optional: false };
        let entries = vec![IdedEntryExpr { id: 0, expr: EntryExpr::MapEntry(entry) }];
        Self { body: node(Expr::Map(MapExpr { entries })), ..self }.transform_entries()
    }

    /// Merges once at the end, as the crate would copy a growing map in every round.
    fn transform_entries(self) -> IdedExpr {
        call(MERGE, vec![self.transform_list()])
    }
}

fn with_entry([key, value]: &[String; 2], body: IdedExpr) -> IdedExpr {
    let part = |index| call(operators::INDEX, vec![variable(ENTRY), integer(index)]);
    with_variable(key, part(0), with_variable(value, part(1), body))
}

fn fold(range: IdedExpr, start: IdedExpr, goes_on: IdedExpr, step: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: call(ENTRIES, vec![range]),
        iter_var: ENTRY.to_owned(),
        iter_var2: None,
        accu_var: ACCUMULATOR.to_owned(),
        accu_init: start,
        loop_cond: goes_on,
        loop_step: step,
        result: variable(ACCUMULATOR),
    })))
}

fn sorted<'m, 'v>(map: &'m CelMap<'v>) -> impl Iterator<Item = (&'m (dyn Val + 'v), &'m (dyn Val + 'v))> {
    let mut entries: Vec<_> = map.inner().iter().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries.into_iter().map(|(key, value)| (key.inner(), value.as_ref()))
}

/// A map's keys, or any other value as it is.
fn in_order<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let range = arguments.pop().ok_or_else(ExecutionError::missing_argument_or_target)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    Ok(CowVal::owned(CelList::from(sorted(map).map(|(key, _)| key.clone_as_boxed()).collect::<Vec<_>>())))
}

/// Pairs of an index and an item, or of a key and a value.
fn entries<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let range = arguments.swap_remove(0);
    let pair = |key: Box<dyn Val + 'v>, value| Box::new(CelList::from(vec![key, value])) as Box<dyn Val + 'v>;
    let pairs: Vec<_> = if let Some(map) = range.downcast_ref::<CelMap>() {
        sorted(map).map(|(key, value)| pair(key.clone_as_boxed(), value.clone_as_boxed())).collect()
    } else if let Some(items) = range.downcast_ref::<CelList>() {
        (0..).zip(items.inner()).map(|(index, item)| pair(Box::new(CelInt::from(index)), item.clone())).collect()
    } else {
        return Err(ExecutionError::function_error("loop", "only a list or a map has entries"));
    };
    Ok(CowVal::owned(CelList::from(pairs)))
}

/// One map from a list of them.
fn merge<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let failed = |reason| ExecutionError::function_error("transformMapEntry", reason);
    let maps = arguments.swap_remove(0);
    let mut merged: HashMap<CelMapKey<'v>, Box<dyn Val + 'v>> = HashMap::new();
    for map in maps.downcast_ref::<CelList>().map_or(&[][..], CelList::inner) {
        for (key, value) in map.downcast_ref::<CelMap>().ok_or_else(|| failed("each round must give a map"))?.inner() {
            if merged.insert(key.clone(), value.clone()).is_some() {
                return Err(failed("two rounds give the same key"));
            }
        }
    }
    Ok(CowVal::owned(CelMap::from(merged)))
}
