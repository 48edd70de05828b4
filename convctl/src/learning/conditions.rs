//! Fields on whose value it may depend what happens to those beside them.

use std::collections::BTreeMap;

use conversion_engine::Path;
use conversion_engine::language::When;
use serde_json::Value;

use super::columns::Columns;
use crate::agreement::spelling::is_zero;
use crate::inference::Both;
use crate::leaves;

/// A field with more values counts only as set or not.
const MAX_CASES: usize = 12;
/// The nearest so many fields are tried.
const MAX_SIBLINGS: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// The deciding field, on each side that it is known for.
    pub paths: Both<Option<Path>>,
    pub tests: Both<Test>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Equals(Value),
    Present,
    Absent,
}

/// The rows of each case of one field.
pub struct Partition<'p> {
    pub path: &'p Path,
    pub cases: Vec<(Test, Vec<usize>)>,
}

/// Those of the fields in `scope`, the nearest to `near` first. `rows` must have one item in each list around it.
pub fn partitions<'p>(
    columns: &'p Columns<'_>,
    from: usize,
    scope: &Path,
    near: &Path,
    rows: &[usize],
) -> Vec<Partition<'p>> {
    let is_sibling = |path: &Path| {
        leaves::scope(path) == *scope
            && !leaves::is_key(path)
            && !leaves::is_in_metadata(path)
            && path.len() > scope.len()
    };
    let mut siblings: Vec<_> = columns.all(from).filter(|(path, _)| is_sibling(path)).collect();
    let shared = |path: &Path| path.iter().zip(near.iter()).take_while(|(one, other)| one == other).count();
    siblings.sort_by_key(|(path, _)| (std::cmp::Reverse(shared(path)), path.len()));
    let partition = |(path, column): (&'p Path, &[Vec<Value>])| {
        let mut cases = BTreeMap::<Option<String>, (Test, Vec<usize>)>::new();
        for &row in rows {
            let value = column[row].first();
            let new = || (value.cloned().map_or(Test::Absent, Test::Equals), Vec::new());
            cases.entry(value.map(Value::to_string)).or_insert_with(new).1.push(row);
        }
        let mut cases: Vec<_> = cases.into_values().collect();
        if cases.len() > MAX_CASES || cases.len() * 3 > rows.len() {
            let (present, absent) = rows.iter().partition(|row| !column[**row].is_empty());
            cases = vec![(Test::Absent, absent), (Test::Present, present)];
        }
        cases.retain(|(_, rows)| !rows.is_empty());
        (cases.len() > 1).then_some(Partition { path, cases })
    };
    siblings.into_iter().take(MAX_SIBLINGS).filter_map(partition).collect()
}

impl Condition {
    /// From one side alone.
    pub fn on(side: usize, path: &Path, test: Test) -> Self {
        Self { paths: [0, 1].map(|it| (it == side).then(|| path.clone())), tests: [test.clone(), test] }
    }

    /// With the deciding field at `other` on the other side, where the reference gives it the values that these rows show.
    pub fn on_both(columns: &Columns<'_>, from: usize, paths: &Both<Path>, test: &Test, rows: &[usize]) -> Self {
        let mut tests = [test.clone(), test.clone()];
        if let Test::Equals(own) = test {
            let given = rows.first().and_then(|row| columns.column(1 - from, &paths[1 - from])[*row].first());
            tests[1 - from] = given.or(is_zero(own).then_some(own)).cloned().map_or(Test::Absent, Test::Equals);
        }
        Self { paths: paths.clone().map(Some), tests }
    }

    /// `None` if a field is outside `base`.
    pub fn when(&self, base: &Both<Path>) -> Option<When> {
        let relative = |side: usize| {
            self.paths[side].as_ref().map(|path| path.strip_prefix(&base[side][..]).ok_or(())).transpose()
        };
        let paths = [relative(0).ok()?, relative(1).ok()?];
        if let ([Some(hub), Some(spoke)], [Test::Equals(one), Test::Equals(other)]) = (paths, &self.tests)
            && (hub, one) == (spoke, other)
        {
            return Some(When::builder().path(Path::from_iter(hub).to_string()).equals(one.clone()).build());
        }
        let [hub, spoke] = [0, 1].map(|side| Some(expression(paths[side]?, &self.tests[side])));
        Some(When::builder().maybe_hub(hub).maybe_spoke(spoke).build())
    }
}

/// CEL for a test of the field at `path` below `self`.
pub fn expression(path: &[String], test: &Test) -> String {
    let select = |mark: &str| -> String {
        let is_plain = |key: &str| {
            key.starts_with(char::is_alphabetic)
                && key.chars().all(|c| c.is_ascii_alphanumeric())
                && !["in", "true", "false", "null", "namespace"].contains(&key)
        };
        let step = |key: &String| {
            if is_plain(key) { format!(".{mark}{key}") } else { format!("[{mark}{}]", Value::from(&**key)) }
        };
        ["self".to_owned()].into_iter().chain(path.iter().map(step)).collect()
    };
    match test {
        Test::Equals(Value::String(word)) if !word.contains(|c: char| c == '\'' || c == '\\' || c.is_control()) => {
            format!("{} == '{word}'", select(""))
        }
        Test::Equals(value) => format!("{} == {value}", select("")),
        Test::Present => format!("{}.hasValue()", select("?")),
        Test::Absent => format!("!{}.hasValue()", select("?")),
    }
}
