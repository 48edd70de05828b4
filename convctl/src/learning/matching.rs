//! Finds, for each field, the field of the other version that its values go to.

use conversion_engine::Path;

use super::columns::{Column, Columns, INDEX};
use super::conditions::{self, Condition};
use super::link::{Link, Role};
use super::texts;
use super::values::{Fit, Trial};
use crate::agreement::spelling::{is_zero, mean_the_same};
use crate::inference::Both;
use crate::leaves;

/// For each field, so many of those that are set in the same objects are tried.
const MAX_CANDIDATES: usize = 24;
/// Fewer conversions could fit a sibling by chance.
const MIN_CONDITIONAL: usize = 8;

/// The fields of one direction that do not simply stay.
struct Changes<'c> {
    columns: &'c Columns<'c>,
    from: usize,
    rows: Vec<usize>,
    sources: Vec<&'c Path>,
    /// Each with the rows in which it is set.
    destinations: Vec<(&'c Path, Vec<bool>)>,
}

/// No field is in two of them, unless their conditions differ. Fields in `taken` have rules already.
pub fn links(columns: &Columns<'_>, taken: &Both<Vec<Path>>) -> Vec<Link> {
    let changes = [0, 1].map(|from| Changes::of(columns, from));
    let (mut whole, mut partial) = (Vec::new(), Vec::new());
    for direction in &changes {
        whole.extend(direction.staying());
        for (destination, _) in &direction.destinations {
            whole.extend(texts::links(columns, direction.from, &direction.sources, destination));
        }
        for source in &direction.sources {
            let fits = direction.fits(source, &direction.candidates(source), &direction.rows);
            if fits.iter().any(|fit| fit.misses == 0) {
                whole.extend(fits.into_iter().filter(|fit| fit.misses == 0).map(|fit| fit.link));
            } else {
                partial.push((direction, *source, fits));
            }
        }
    }
    let mut chosen = Chosen { links: Vec::new(), taken };
    // What depends on a sibling in one direction can look unconditional in the other, so that goes first.
    let firm = ranked(whole);
    for (direction, source, fits) in partial.iter().filter(|(_, _, fits)| !fits.is_empty()) {
        direction.by_sibling(source, fits, &firm).into_iter().for_each(|link| chosen.add(link));
    }
    for link in firm {
        chosen.add(link);
    }
    // A rule may be unable to convert what it missed. If it gives something else, it is contradicted later.
    let usual = partial.into_iter().flat_map(|(_, _, fits)| fits).filter(|fit| fit.link.seen > fit.misses);
    for link in ranked(usual.map(|fit| fit.link).collect()) {
        chosen.add(link);
    }
    chosen.links
}

/// The best supported first, counting both directions. Two that are as good for one field cancel out.
fn ranked(found: Vec<Link>) -> Vec<Link> {
    let mut merged = std::collections::BTreeMap::<_, Link>::new();
    for link in found {
        let key = (link.role == Role::Literal, link.fields.clone());
        let seen = merged.get(&key).map_or(0, |earlier| earlier.seen) + link.seen;
        // Values may look unchanged from one side, where the other shows a table.
        let mut kept = merged.remove(&key).filter(|earlier| earlier.role != Role::Move).unwrap_or_else(|| link.clone());
        let others: Vec<_> =
            link.rules.into_iter().filter(|rule| link.role == kept.role && !kept.rules.contains(rule)).collect();
        kept.rules.extend(others);
        merged.insert(key, Link { seen, ..kept });
    }
    let mut links: Vec<Link> = merged.into_values().collect();
    let rank = |link: &Link| (link.role == Role::Literal, !link.stays(), std::cmp::Reverse(link.seen));
    links.sort_by_key(rank);
    let is_rival = |one: &Link, other: &Link| {
        one.is_pair() && one.fields != other.fields && (0..2).any(|side| one.fields[side] == other.fields[side])
    };
    let unrivalled = |alike: &[Link]| {
        alike
            .iter()
            .filter(|one| one.stays() || one.role == Role::Item || !alike.iter().any(|other| is_rival(one, other)))
            .cloned()
            .collect::<Vec<_>>()
    };
    links.chunk_by(|one, other| rank(one) == rank(other)).flat_map(unrivalled).collect()
}

struct Chosen<'c> {
    links: Vec<Link>,
    taken: &'c Both<Vec<Path>>,
}

impl Chosen<'_> {
    fn add(&mut self, link: Link) {
        let is_list = |link: &Link, side: usize| {
            link.role == Role::Item && link.rules.iter().any(|rule| super::assemble::list_side(rule) == Some(side))
        };
        let clashes = |other: &Link| {
            let are_apart = link
                .condition
                .as_ref()
                .zip(other.condition.as_ref())
                .is_some_and(|(one, other)| one.paths == other.paths && one.tests != other.tests);
            let shares = |side: usize| {
                !is_list(&link, side)
                    && !is_list(other, side)
                    && link.fields[side].iter().any(|it| other.touches(side, it))
            };
            other.is_pair() && !are_apart && (0..2).any(shares)
        };
        let is_taken = !link.stays() && (0..2).any(|side| self.taken[side].iter().any(|path| link.touches(side, path)));
        let is_wanted = match link.role {
            // It goes with the rule that joins its field to others.
            Role::Literal => self
                .links
                .iter()
                .any(|it| it.role == Role::Change && (0..2).all(|side| it.touches(side, &link.paths[side]))),
            _ => !self.links.iter().any(clashes),
        };
        self.links.extend((is_wanted && !is_taken && !link.rules.is_empty()).then_some(link));
    }
}

impl<'c> Changes<'c> {
    fn of(columns: &'c Columns<'c>, from: usize) -> Self {
        let rows = columns.rows(from);
        let differing = |side: usize| {
            let has_more = |(path, own): &(&Path, &Column)| {
                let other = columns.column(1 - side, path);
                let is_kept = |row: usize, value| {
                    other[row].iter().any(|it| {
                        it.is_string() == serde_json::Value::is_string(value) && mean_the_same(Some(it), Some(value))
                    })
                };
                rows.iter().any(|row| own[*row].iter().any(|value| !is_zero(value) && !is_kept(*row, value)))
            };
            let is_fixed = |path: &Path| leaves::is_in_metadata(path) && path.len() == 2;
            columns.all(side).filter(|(path, _)| !is_fixed(path)).filter(has_more).collect::<Vec<_>>()
        };
        let sources = differing(from)
            .into_iter()
            .map(|it| it.0)
            .filter(|path| !path.last().is_some_and(|key| key.ends_with(INDEX)));
        let destinations =
            differing(1 - from).into_iter().map(|(path, column)| (path, presence(column, &rows))).collect();
        Self { columns, from, sources: sources.collect(), destinations, rows }
    }

    fn staying(&self) -> Vec<Link> {
        let stays = |(path, _): (&Path, _)| {
            let trial = Trial { columns: self.columns, from: self.from, paths: [path, path], rows: &self.rows };
            Some(trial.unchanged().filter(|fit| fit.misses == 0)?.link.turned(self.from))
        };
        self.columns
            .all(self.from)
            .filter(|(path, _)| !leaves::is_in_metadata(path) && self.sources.binary_search(path).is_err())
            .filter_map(stays)
            .collect()
    }

    /// The same path, and then the fields whose presence is most like the source's.
    fn candidates(&self, source: &'c Path) -> Vec<&'c Path> {
        let column = self.columns.column(self.from, source);
        let own = presence(column, &self.rows);
        let telling: Vec<usize> = self
            .rows
            .iter()
            .copied()
            .filter(|row| column[*row].first().is_some_and(|it| !is_zero(it) && !it.is_boolean()))
            .take(12)
            .collect();
        let mut others: Vec<_> = self.destinations.iter().filter(|(path, _)| *path != source).collect();
        others.sort_by_cached_key(|(path, theirs)| {
            let values = self.columns.column(1 - self.from, path);
            let has_its_values = telling.iter().filter(|row| values[**row].contains(&column[**row][0])).count() > 1;
            (!has_its_values, own.iter().zip(theirs).filter(|(one, other)| one != other).count())
        });
        [source].into_iter().chain(others.into_iter().take(MAX_CANDIDATES).map(|it| it.0)).collect()
    }

    fn fits(&self, source: &Path, candidates: &[&Path], rows: &[usize]) -> Vec<Fit> {
        let trial = |destination: &&Path| {
            Trial { columns: self.columns, from: self.from, paths: [source, destination], rows }.best()
        };
        candidates.iter().filter_map(trial).collect()
    }

    /// A link for each case of the first sibling that says where the source goes, or that it goes nowhere.
    fn by_sibling(&self, source: &'c Path, partial: &[Fit], firm: &[Link]) -> Vec<Link> {
        let (from, column) = (self.from, self.columns.column(self.from, source));
        let mut rows = self.columns.single(from, source, &self.rows);
        rows.retain(|row| column[*row].iter().any(|it| !is_zero(it)));
        let mut candidates: Vec<&Path> = partial.iter().map(|fit| &fit.link.fields[1 - from][0]).collect();
        candidates.extend(
            self.candidates(source).into_iter().take(6).filter(|it| !candidates.contains(it)).collect::<Vec<_>>(),
        );
        for partition in conditions::partitions(self.columns, from, &leaves::scope(source), source, &rows) {
            let is_its_link = |link: &&Link| {
                link.is_pair() && link.paths[from] == *partition.path && link.fields[1 - from].len() == 1
            };
            let is_another = |link: &&Link| {
                partition.path != source && partial.iter().all(|fit| !fit.link.touches(1 - from, &link.paths[1 - from]))
            };
            let Some(decider) = firm.iter().find(is_its_link).filter(is_another) else { continue };
            let of_case = |(test, rows): &(_, Vec<usize>)| {
                let mut fits = self.fits(source, &candidates, rows);
                fits.retain(|fit| fit.link.seen > 0);
                match fits.iter().position(|fit| fit.misses == 0) {
                    Some(position) => {
                        let condition = Some(Condition::on_both(self.columns, from, &decider.paths, test, rows));
                        Some(Some(Link { condition, ..fits.swap_remove(position).link }))
                    }
                    None => fits.is_empty().then_some(None),
                }
            };
            let Some(cases) = partition.cases.iter().map(of_case).collect::<Option<Vec<_>>>() else { continue };
            let links: Vec<Link> = cases.into_iter().flatten().collect();
            let explained: usize = links.iter().map(|link| link.seen).sum();
            let is_all =
                partial.iter().all(|fit| explained * (fit.link.seen + fit.misses) * 2 >= fit.link.seen * rows.len());
            if is_all && explained >= MIN_CONDITIONAL {
                return links;
            }
        }
        Vec::new()
    }
}

fn presence(column: &Column, rows: &[usize]) -> Vec<bool> {
    rows.iter().map(|row| column[*row].iter().any(|it| !is_zero(it))).collect()
}
