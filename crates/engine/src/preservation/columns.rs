//! Tells a change of schema from an edit, by the values of each field down a list.
//!
//! The apiserver prunes a removed field from every item and fills in a new default. That changes the items' rows as an
//! edit would, but leaves the other columns as they were.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::entry::MAX_PATH_LENGTH;
use crate::plan::Checksum;
use crate::schema::Schema;

/// Each choice among the values that equal a new default is tried, if there are at most this many.
const MAX_TRIED_DEFAULTS: usize = 12;

/// A field of a list's items, without the positions and map keys on the way to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Column(Checksum);

impl Column {
    /// `None` stands for every key of a map.
    pub fn field(self, key: Option<Checksum>) -> Self {
        Self(self.0.then_number(key.map_or(0, Checksum::short)))
    }

    fn gather_declared(self, schema: &Schema, depth: usize, found: &mut HashSet<u64>) {
        found.insert(self.0.short());
        let named =
            schema.properties.iter().map(|(key, inner)| (self.field(Some(Checksum::default().then(key))), inner));
        let others = schema.other_fields().map(|inner| (self.field(None), inner));
        for (column, inner) in named.chain(others).chain(schema.items.iter().map(|item| (self, item))) {
            if depth < MAX_PATH_LENGTH {
                column.gather_declared(inner, depth + 1, found);
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Values {
    /// The sum of those that are not their field's default.
    chosen: Checksum,
    defaults: Vec<Checksum>,
}

impl Values {
    fn total(&self) -> Checksum {
        self.with_defaults(|_| true)
    }

    fn with_defaults(&self, is_taken: impl Fn(usize) -> bool) -> Checksum {
        let mut sum = self.chosen;
        self.defaults.iter().enumerate().filter(|(nth, _)| is_taken(*nth)).for_each(|(_, cell)| sum.include(*cell));
        sum
    }

    /// Whether these are the values that gave `total`, apart from defaults that were not written then.
    /// With too many to try, `is_likely` decides.
    fn may_have_given(&self, total: u64, is_likely: bool) -> bool {
        if self.defaults.len() > MAX_TRIED_DEFAULTS {
            return is_likely || [self.chosen, self.total()].iter().any(|sum| sum.short() == total);
        }
        (0..1_u32 << self.defaults.len())
            .any(|choice| self.with_defaults(|nth| choice >> nth & 1 == 1).short() == total)
    }
}

/// The columns of a list that is at hand.
#[derive(Clone, Debug, Default)]
pub(super) struct Columns(BTreeMap<u64, Values>);

impl Columns {
    pub fn add(&mut self, column: Column, cell: Checksum, is_default: bool) {
        let values = self.0.entry(column.0.short()).or_default();
        if is_default { values.defaults.push(cell) } else { values.chosen.include(cell) }
    }

    pub fn sums(&self) -> ColumnSums {
        let with_defaults = self.0.iter().filter(|(_, values)| !values.defaults.is_empty());
        ColumnSums {
            columns: self.0.iter().map(|(column, values)| (*column, values.chosen.short())).collect(),
            defaulted: with_defaults.map(|(column, values)| (*column, values.total().short())).collect(),
        }
    }
}

/// What is stored of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ColumnSums {
    /// Without default values.
    columns: BTreeMap<u64, u64>,
    /// With them, for each column that has any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    defaulted: BTreeMap<u64, u64>,
}

impl ColumnSums {
    /// Whether some columns differ `now`, and the items' present schema explains each that does.
    /// `has_moved` says that some item seems to stand elsewhere.
    pub fn differ_by_schema_alone(&self, now: &Columns, item: &Schema, has_moved: bool) -> bool {
        let none = Values::default();
        let declared = LazyCell::new(|| {
            let mut declared = HashSet::new();
            Column::default().gather_declared(item, 0, &mut declared);
            declared
        });
        let both = self.columns.keys().chain(now.0.keys().filter(|column| !self.columns.contains_key(column)));
        let both = both
            .map(|column| (column, self.columns.get(column).map_or(0, |sum| *sum), now.0.get(column).unwrap_or(&none)));
        let mut changed = both.filter(|(_, earlier, values)| *earlier != values.chosen.short()).peekable();
        changed.peek().is_some()
            && changed.all(|(column, earlier, values)| {
                let total = self.defaulted.get(column);
                values.may_have_given(*total.unwrap_or(&earlier), total.is_none() && !has_moved)
                    || !(now.0.contains_key(column) || declared.contains(column))
            })
    }
}
