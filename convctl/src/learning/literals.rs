//! Finds the values that the reference makes up or leaves out, from where the other rules still differ from it.

use std::collections::{BTreeMap, BTreeSet};

use conversion_engine::language::{Fill, Omit, OmitEmpty};
use conversion_engine::{Path, Rule, Side};
use serde_json::Value;

use super::columns::{Columns, INDEX};
use super::conditions::{self, Condition};
use super::link::{Link, Role};
use super::values::{ENOUGH, Given};
use super::verify::Converted;
use crate::agreement::spelling::{is_zero, mean_the_same};
use crate::compare::values_at;
use crate::leaves;

/// Fewer conversions do not show that a value is always the same.
const MIN_SEEN: usize = 3;

/// A field that the reference writes where the rules so far do not.
struct Gap<'g> {
    columns: &'g Columns<'g>,
    from: usize,
    path: &'g Path,
    /// The path on the other side that is inside the same list item.
    anchor: Path,
    /// The conversions in which the rules leave it out, and give it a parent or none.
    rows: [Vec<usize>; 2],
}

/// `results` are what `links` make of each observation.
pub fn links(columns: &Columns<'_>, links: &[Link], results: &[Converted], ignored: &[Path]) -> Vec<Link> {
    let mut found = Vec::new();
    for from in 0..2 {
        let (rows, schema) = (columns.rows(from), &columns.versions[1 - from].schema);
        let missing = rows
            .iter()
            .flat_map(|row| &results[*row].mismatches)
            .filter(|(path, it)| it.ours.is_none() && !path.iter().any(|key| key.ends_with(INDEX)));
        let missing: BTreeMap<&Path, Option<&Value>> = missing.map(|(path, it)| (path, it.theirs.as_ref())).collect();
        for (path, example) in missing.into_iter().filter(|(path, _)| !ignored.iter().any(|it| path.starts_with(it))) {
            // Go makes up an empty struct for every field that is no pointer. Only a required one matters.
            let is_required = || {
                leaves::at(schema, &leaves::parent(path))
                    .is_some_and(|it| path.last().is_some_and(|key| it.required.contains(key)))
            };
            let is_empty = |it: &Value| it.is_null() || it.is_object() || it.is_array() && is_zero(it);
            if !example.is_some_and(is_empty) || is_required() {
                found.extend(
                    Gap::of(columns, from, path, links, results, &rows).into_iter().flat_map(|gap| gap.links(links)),
                );
            }
        }
        let all = columns.observations.iter().zip(results).filter(|(observation, _)| observation.from == from);
        let is_rejected_zero = |(path, it): &&(Path, crate::agreement::spelling::Mismatch)| {
            let zero = it.ours.as_ref().filter(|ours| it.theirs.is_none() && is_zero(ours));
            zero.zip(leaves::at(schema, path)).is_some_and(|(zero, schema)| !schema.validate(zero).is_empty())
        };
        let seen = all.filter(|(_, result)| result.mismatches.iter().any(|it| is_rejected_zero(&it))).count();
        if seen > 0 {
            let (root, rule) = (Path::default(), OmitEmpty::builder().exists_on(Side::Spoke).build());
            found.push(
                Link { seen, fields: Default::default(), ..Link::new(Role::Literal, [&root, &root], [rule]) }
                    .turned(from),
            );
        }
    }
    found
}

impl<'g> Gap<'g> {
    fn of(
        columns: &'g Columns<'g>,
        from: usize,
        path: &'g Path,
        links: &[Link],
        results: &[Converted],
        rows: &[usize],
    ) -> Option<Self> {
        let scope = leaves::scope(path);
        let beside = links.iter().filter(|link| link.is_pair() && leaves::scope(&link.paths[1 - from]) == scope);
        let depths =
            |link: &&Link| leaves::containers(&link.paths[0]).len().abs_diff(leaves::containers(&link.paths[1]).len());
        let anchor = if scope.is_empty() { scope.clone() } else { beside.min_by_key(depths)?.paths[from].clone() };
        let mut split = [Vec::new(), Vec::new()];
        for row in columns.single(1 - from, path, &columns.single(from, &anchor, rows)) {
            let has = |path: &Path| !values_at(&results[row].object, path).is_empty();
            if !has(path) && has(&scope) && !results[row].is_excused(path) {
                split[usize::from(!has(&leaves::parent(path)) && !leaves::is_in_metadata(path))].push(row);
            }
        }
        Some(Self { columns, from, path, anchor, rows: split })
    }

    fn theirs(&self, row: usize) -> Option<&'g Value> {
        values_at(&self.columns.observations[row].objects[1 - self.from], self.path).first().map(|it| it.1)
    }

    /// What the reference gives in all of these rows: a value or none.
    fn constant(&self, rows: &[usize]) -> Option<Given<'g>> {
        let first = self.theirs(*rows.first()?);
        rows.iter().all(|row| self.theirs(*row) == first).then_some(first)
    }

    fn links(&self, others: &[Link]) -> Vec<Link> {
        let everywhere = [self.rows.concat(), self.rows[0].clone()];
        let tried = everywhere.iter().zip([true, false]).skip(usize::from(self.rows[1].is_empty()));
        let mut found = tried.filter(|(rows, _)| rows.len() >= MIN_SEEN).filter_map(|(rows, makes_parents)| {
            if let Some(value) = self.constant(rows) {
                // Go makes up a parent that holds only zeros, and a zero for each field without `omitempty`.
                let value =
                    value.filter(|it| !(is_zero(it) && (makes_parents || self.is_made_up_both_ways(others))))?;
                return Some(vec![
                    self.omit(value, others).unwrap_or_else(|| self.fill(Ok(value), makes_parents, rows)),
                ]);
            }
            self.copied(rows, makes_parents).or_else(|| self.by_sibling(rows, makes_parents))
        });
        found.next().unwrap_or_default()
    }

    /// With a value, or from a field.
    fn fill(&self, with: Result<&Value, &Path>, makes_parents: bool, rows: &[usize]) -> Link {
        let rule =
            Fill::builder().paths(vec![self.path.to_string()]).exists_on(Side::Spoke).create_parents(makes_parents);
        let rule = rule.maybe_value(with.ok().cloned()).maybe_from(with.err().map(ToString::to_string)).build();
        let seen = rows.iter().filter(|row| self.theirs(**row).is_some()).count();
        let link = Link::new(Role::Literal, [&self.anchor, self.path], [rule]);
        Link { fields: [Vec::new(), vec![self.path.clone()]], seen, ..link }.turned(self.from)
    }

    fn moved<'l>(&self, others: &'l [Link]) -> Option<&'l Link> {
        others
            .iter()
            .find(|link| link.role == Role::Move && link.condition.is_none() && link.paths[1 - self.from] == *self.path)
    }

    fn is_made_up_both_ways(&self, others: &[Link]) -> bool {
        self.moved(others).is_some_and(|link| {
            let [own, other] = [1 - self.from, self.from].map(|side| self.columns.column(side, &link.paths[side]));
            self.columns.rows(1 - self.from).into_iter().any(|row| own[row].len() < other[row].len())
        })
    }

    /// Where the way back leaves the same value out.
    fn omit(&self, value: &Value, others: &[Link]) -> Option<Link> {
        let (from, to) = (self.from, 1 - self.from);
        let moved = self.moved(others)?;
        let [own, other] = [to, from].map(|side| self.columns.column(side, &moved.paths[side]));
        let mut back = self.columns.single(to, self.path, &self.columns.rows(to));
        back.retain(|row| own[*row].first() == Some(value));
        let rule = Omit::builder().paths(vec![moved.paths[from].to_string()]).exists_on(Side::Hub).value(value.clone());
        let link = Link::new(Role::Literal, [&moved.paths[from], self.path], [rule.build()]);
        let seen = back.len() + self.rows[0].len();
        (back.len() > 1 && back.iter().all(|row| other[*row].is_empty())).then(|| Link { seen, ..link }.turned(from))
    }

    fn copied(&self, rows: &[usize], makes_parents: bool) -> Option<Vec<Link>> {
        let given: BTreeSet<String> =
            rows.iter().filter_map(|row| self.theirs(*row)).filter(|it| !is_zero(it)).map(Value::to_string).collect();
        let mut sources = self
            .columns
            .all(self.from)
            .filter(|(path, _)| leaves::scope(path) == leaves::scope(&self.anchor) && !leaves::is_key(path));
        let (source, _) = sources
            .find(|(_, column)| rows.iter().all(|row| mean_the_same(column[*row].first(), self.theirs(*row))))?;
        (given.len() > 1 || !given.is_empty() && rows.len() >= 2 * ENOUGH)
            .then(|| vec![self.fill(Err(source), makes_parents, rows)])
    }

    fn by_sibling(&self, rows: &[usize], makes_parents: bool) -> Option<Vec<Link>> {
        let is_worth_it = rows.len() >= 2 * ENOUGH
            && rows.iter().any(|row| self.theirs(*row).is_some_and(|it| !is_zero(it) || *it == "0s"));
        let scope = leaves::scope(&self.anchor);
        conditions::partitions(self.columns, self.from, &scope, self.path, rows)
            .into_iter()
            .filter(|_| is_worth_it)
            .find_map(|partition| {
                let values: Vec<_> =
                    partition.cases.iter().map(|(_, rows)| self.constant(rows)).collect::<Option<_>>()?;
                let seen = |value: &Given<'_>| {
                    partition
                        .cases
                        .iter()
                        .zip(&values)
                        .filter(|it| it.1 == value)
                        .map(|((_, rows), _)| rows.len())
                        .sum::<usize>()
                };
                values.iter().all(|value| seen(value) >= MIN_SEEN).then_some(())?;
                // If it is always filled, the commonest value needs no condition.
                let usual = values.iter().copied().max_by_key(seen).flatten().filter(|_| !values.contains(&None));
                let special = partition.cases.iter().zip(&values).filter(|(_, value)| **value != usual).filter_map(
                    |((test, rows), value)| {
                        let condition = Some(Condition::on(self.from, partition.path, test.clone()));
                        Some(Link { condition, ..self.fill(Ok((*value)?), makes_parents, rows) })
                    },
                );
                Some(
                    special
                        .chain(
                            usual.map(|value| Link { seen: seen(&usual), ..self.fill(Ok(value), makes_parents, rows) }),
                        )
                        .collect(),
                )
            })
    }
}

/// Two rules as one, if they differ only in their paths.
pub fn merged(one: &Rule, other: &Rule) -> Option<Rule> {
    use conversion_engine::language::Block;
    let rule: Rule = match (one.block()?, other.block()?) {
        (Block::Fill(one), Block::Fill(other))
            if (one.exists_on, &one.value, &one.from, one.create_parents)
                == (other.exists_on, &other.value, &other.from, other.create_parents) =>
        {
            let mut both = one.clone();
            both.paths.extend(other.paths.clone());
            both.into()
        }
        (Block::Omit(one), Block::Omit(other)) if (one.exists_on, &one.value) == (other.exists_on, &other.value) => {
            let mut both = one.clone();
            both.paths.extend(other.paths.clone());
            both.into()
        }
        _ => return None,
    };
    (one.when.is_none() && other.when.is_none()).then_some(rule)
}
