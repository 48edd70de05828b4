//! Finds a table between two fields that have few values.

use std::collections::{BTreeMap, BTreeSet};

use conversion_engine::language::{EnumRemap, Row, Unmapped};
use conversion_engine::schema::{Kind, Schema};
use serde_json::Value;

use super::link::{Link, Role};
use super::values::{ENOUGH, Fit, Given, Trial};
use crate::agreement::spelling::{is_zero, mean_the_same};
use crate::generated::is_word;
use crate::leaves;

const MAX_ROWS: usize = 256;

/// What the reference makes of each value of a field, in one direction.
struct Table<'t> {
    entries: Vec<(&'t Value, Option<&'t Value>)>,
    /// Of a field that has neither an enum nor a boolean, the values that occurred once.
    others: Vec<(&'t Value, Option<&'t Value>)>,
    seen: usize,
}

impl<'t> Table<'t> {
    /// `None` if one value gave two results.
    fn of(trial: &'t Trial<'t>) -> Option<Self> {
        let ([sources, destinations], mut results) = (trial.cells(), BTreeMap::new());
        let rows = trial.columns.single(trial.from, trial.paths[0], trial.rows);
        for (value, result) in rows.iter().filter_map(|row| Some((sources[*row].first()?, destinations[*row].first())))
        {
            let (_, earlier, times) = results.entry(value.to_string()).or_insert((value, result, 0));
            *times += 1;
            if !mean_the_same(*earlier, result) || value.is_object() || result.is_some_and(Value::is_object) {
                return None;
            }
        }
        let (seen, is_closed) =
            (results.values().map(|it| it.2).sum(), is_closed(trial.columns.schema(trial.from, trial.paths[0])));
        let (entries, others): (Vec<_>, Vec<_>) = results
            .into_values()
            .partition(|(value, _, times)| is_closed || *times > 2 && !value.as_str().is_some_and(is_word));
        let [entries, others] =
            [entries, others].map(|list| list.into_iter().map(|(value, result, _)| (value, result)).collect());
        Some(Self { entries, others, seen })
    }

    fn get(&self, value: &Value) -> Option<Given<'t>> {
        self.entries.iter().chain(&self.others).find(|entry| entry.0 == value).map(|entry| entry.1)
    }

    /// What becomes of the values that have no row. `None` if no one policy says it.
    fn rest(&self, has_row: impl Fn(&Value) -> bool) -> Option<(Unmapped, Option<&'t Value>)> {
        let rest: Vec<_> = self.entries.iter().chain(&self.others).filter(|entry| !has_row(entry.0)).collect();
        let all = |expected: &dyn Fn(&'t Value) -> Option<&'t Value>| {
            rest.iter().all(|(value, result)| mean_the_same(expected(value), *result))
        };
        match rest.first().map(|entry| entry.1) {
            None => Some((Unmapped::Error, None)),
            _ if rest.iter().all(|entry| entry.1.is_none()) => Some((Unmapped::Drop, None)),
            _ if all(&Some) => Some((Unmapped::Keep, None)),
            Some(Some(first)) if all(&|_| Some(first)) => Some((Unmapped::Fallback, Some(first))),
            _ => None,
        }
    }
}

fn is_closed(schema: &Schema) -> bool {
    schema.kind == Kind::Boolean || !schema.enumeration.is_empty()
}

pub fn fit(trial: &Trial<'_>) -> Option<Fit> {
    let Trial { columns, from, paths: [source, destination], .. } = *trial;
    let forward = Table::of(trial).filter(|_| !leaves::is_key(source) && !leaves::is_key(destination))?;
    let dropped = forward.others.iter().filter(|it| it.1.is_none() && !forward.entries.is_empty());
    let results: BTreeSet<_> =
        forward.entries.iter().chain(dropped).map(|it| it.1.filter(|it| !is_zero(it)).map(Value::to_string)).collect();
    let is_telling =
        results.len() > 1 && (forward.seen >= ENOUGH.max(forward.entries.len() * 2) || source == destination);
    if !is_telling || forward.entries.len() > MAX_ROWS {
        return None;
    }
    let back_rows = columns.rows(1 - from);
    let reverse = Trial { columns, from: 1 - from, paths: [destination, source], rows: &back_rows };
    let backward = Table::of(&reverse).unwrap_or(Table { entries: Vec::new(), others: Vec::new(), seen: 0 });

    let schemas = [columns.schema(from, source), columns.schema(1 - from, destination)];
    let there = forward.entries.iter().filter_map(|(value, result)| Some([*value, (*result)?]));
    let back = backward.entries.iter().filter_map(|(value, result)| Some([(*result)?, *value]));
    let holds = |[one, other]: [&Value; 2]| {
        [
            forward.get(one).map(|it| mean_the_same(it, Some(other))),
            backward.get(other).map(|it| mean_the_same(it, Some(one))),
        ]
    };
    let mut rows: Vec<[&Value; 2]> = Vec::new();
    for row in there.chain(back) {
        let is_valid = schemas.iter().zip(row).all(|(schema, value)| schema.validate(value).is_empty());
        // A row works both ways, so it must not give a value where the reference gives none.
        let invents = |table: &Table<'_>, side: usize| table.get(row[side]) == Some(None) && !is_zero(row[1 - side]);
        if is_valid && !rows.contains(&row) && !invents(&forward, 0) && !invents(&backward, 1) {
            rows.push(row);
        }
    }
    // Of two rows with one value, the last counts.
    rows.sort_by_key(|row| !holds(*row).contains(&Some(false)));
    let (onward, onward_value) = forward.rest(|value| rows.iter().any(|row| row[0] == value))?;
    let (backward_policy, backward_value) =
        backward.rest(|value| rows.iter().any(|row| row[1] == value)).unwrap_or_default();

    let row = |[hub, spoke]: [&Value; 2]| Row::builder().hub(hub.clone()).spoke(spoke.clone()).build();
    let first = *rows.first()?;
    let fallback = onward_value
        .or(backward_value)
        .map(|_| row([backward_value.unwrap_or(first[0]), onward_value.unwrap_or(first[1])]));
    let [hub, spoke] = trial.paths.map(|path| Some(path.to_string()));
    let (path, hub, spoke) = if hub == spoke { (hub, None, None) } else { (None, hub, spoke) };
    let rule =
        EnumRemap::builder().maybe_path(path).maybe_hub_path(hub).maybe_spoke_path(spoke).maybe_fallback(fallback);
    let rule = rule
        .mapping(rows.into_iter().map(row).collect())
        .on_unmapped_hub_value(onward)
        .on_unmapped_spoke_value(backward_policy);
    Some(Fit { link: Link { seen: forward.seen, ..Link::new(Role::Change, trial.paths, [rule.build()]) }, misses: 0 })
}
