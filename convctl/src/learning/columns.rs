//! The observations as a table: a row for each, and a column for each leaf of each side.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use conversion_engine::Path;
use conversion_engine::schema::Schema;
use serde_json::{Value, json};

use super::observe::Observation;
use crate::compare::values_at;
use crate::inference::Both;
use crate::versions::Version;
use crate::{leaves, output};

/// Stands in a label's or an annotation's key for the number at its end.
pub const INDEX: &str = "{{.index}}";

pub type Column = [Vec<Value>];
/// A number for each row.
type Counts = Rc<[usize]>;

pub struct Columns<'c> {
    pub versions: Both<&'c Version>,
    pub observations: &'c [Observation],
    values: Both<BTreeMap<Path, Vec<Vec<Value>>>>,
    empty: Vec<Vec<Value>>,
    text: Schema,
    counts: RefCell<HashMap<(usize, Path), Counts>>,
}

impl<'c> Columns<'c> {
    pub fn of(versions: Both<&'c Version>, observations: &'c [Observation]) -> Self {
        let empty = vec![Vec::new(); observations.len()];
        let values = [0, 1].map(|side| {
            let mut columns = BTreeMap::new();
            for (row, observation) in observations.iter().enumerate() {
                for (path, values) in leaves::flatten(&versions[side].schema, &observation.objects[side]) {
                    columns.entry(without_index(path)).or_insert_with(|| empty.clone())[row].extend(values);
                }
            }
            columns
        });
        Self {
            versions,
            observations,
            values,
            empty,
            text: Schema::parse(&json!({"type": "string"})),
            counts: RefCell::default(),
        }
    }

    pub fn all(&self, side: usize) -> impl Iterator<Item = (&Path, &Column)> {
        self.values[side].iter().map(|(path, column)| (path, &column[..]))
    }

    pub fn column(&self, side: usize, path: &Path) -> &Column {
        self.values[side].get(path).unwrap_or(&self.empty)
    }

    pub fn schema(&self, side: usize, path: &Path) -> &Schema {
        let is_text = leaves::is_key(path) || leaves::is_in_metadata(path);
        leaves::at(&self.versions[side].schema, path).filter(|_| !is_text).unwrap_or(&self.text)
    }

    /// The plain rows in which the reference was given this side.
    pub fn rows(&self, from: usize) -> Vec<usize> {
        let is_wanted = |row: &usize| self.observations[*row].from == from && self.observations[*row].is_plain;
        (0..self.observations.len()).filter(is_wanted).collect()
    }

    /// How many values each row has at a path, which need not be a leaf's.
    pub fn counts(&self, side: usize, path: &Path) -> Counts {
        let count = |it: &Observation| values_at(&it.objects[side], path).len();
        let mut known = self.counts.borrow_mut();
        Rc::clone(known.entry((side, path.clone())).or_insert_with(|| self.observations.iter().map(count).collect()))
    }

    /// Those of `rows` in which each list on the way to `path` has one item, so that no value can be mistaken.
    pub fn single(&self, side: usize, path: &Path, rows: &[usize]) -> Vec<usize> {
        let counts: Vec<_> = leaves::containers(path).iter().map(|list| self.counts(side, &list.each())).collect();
        rows.iter().copied().filter(|row| counts.iter().all(|count| count[*row] == 1)).collect()
    }

    /// Whether the reference ever gave several items here.
    pub fn gives_several(&self, side: usize, list: &Path) -> bool {
        let (items, lists) = (self.counts(side, &list.each()), self.counts(side, list));
        self.observations.iter().enumerate().any(|(row, it)| it.from != side && items[row] > lists[row])
    }

    /// A note for each side that has fields of which nothing is known.
    pub fn never_seen(&self) -> Vec<String> {
        let of_side = |side: usize| {
            let is_seen = |path: &Path| {
                let mut cells = self.column(side, path).iter().zip(self.observations);
                cells.any(|(values, observation)| observation.from == side && !values.is_empty())
            };
            let mut unseen: Vec<Path> =
                leaves::of(&self.versions[side].schema).into_iter().map(|it| it.0).filter(|it| !is_seen(it)).collect();
            unseen.sort();
            let (number, name) = (output::count(unseen.len(), "field"), &self.versions[side].name);
            (!unseen.is_empty()).then(|| {
                format!(
                    "{number} of {name} occurred in no object that the reference converted: {}",
                    output::examples(&unseen)
                )
            })
        };
        (0..2).filter_map(of_side).collect()
    }
}

/// Makes one column of `role.0` and `role.1`.
pub fn without_index(path: Path) -> Path {
    let [metadata, map, key] = &path[..] else { return path };
    let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
    if metadata != "metadata" || stem.len() + 1 != key.len() || !stem.ends_with(['/', '.', '-', '_']) {
        return path;
    }
    Path::from_iter([metadata, map, &format!("{stem}{INDEX}")])
}
