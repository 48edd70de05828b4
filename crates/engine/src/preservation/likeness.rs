//! Tells which item of a list, as it is now, is which of the list as it was.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::address::keys_of;
use super::columns::{Column, ColumnSums, Columns};
use super::entry::MAX_PATH_LENGTH;
use super::fingerprint::{canonical, has_one_spelling};
use crate::document::{Node, RawJson};
use crate::json::is_default;
use crate::plan::Checksum;
use crate::schema::{ListType, Schema};

/// Telling edited items apart compares each with each, so it is not tried on more than this many in a row.
const MAX_EDITED_IN_A_ROW: usize = 512;

/// One item: its values without zeros and defaults, its zeros, and its keys or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Row(u64, u64, u64);

/// What has become of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate<T> {
    Is(T),
    Removed,
    /// It may be one of the items that are new or changed.
    Unknown,
}

/// All that a client can see of a list, in sums.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Likeness {
    rows: Vec<Row>,
    /// Of the names of the keys, since other keys give other sums.
    #[serde(default, skip_serializing_if = "is_default")]
    keys: u64,
    #[serde(rename = "down")]
    sums: ColumnSums,
    #[serde(skip)]
    columns: Columns,
    /// Of each item, the field and the value of each leaf.
    #[serde(skip)]
    cells: Vec<Vec<(Checksum, Checksum)>>,
}

#[derive(Default)]
struct Reader {
    cells: Vec<(Checksum, Checksum)>,
    zeros: Checksum,
    /// The inner items and map entries, which no client leaves out for being zero.
    presence: Checksum,
    position: u64,
    columns: Columns,
}

/// Where a value lies in its item.
#[derive(Clone, Copy, Default)]
struct Spot {
    column: Column,
    place: Checksum,
    depth: usize,
    /// It is its field's default, or lies inside one.
    is_default: bool,
}

impl Spot {
    fn inside(self, column: Column, step: u64) -> Self {
        Self { column, place: self.place.then_number(step), depth: self.depth + 1, ..self }
    }
}

impl Reader {
    fn read(&mut self, node: &mut Node<'_>, schema: &Schema, mut spot: Spot) {
        let may_open = spot.depth < MAX_PATH_LENGTH;
        if schema.foreign_default.as_ref().is_some_and(|default| node.equals(default)) {
            // A client that never set it leaves it out as it would a zero, and yet can tell items apart by it.
            self.note_zero(spot.inside(spot.column, 0));
            spot.is_default = true;
        }
        spot.is_default = spot.is_default || schema.default.as_ref().is_some_and(|default| node.equals(default));
        if let Some(object) = may_open.then(|| node.as_object()).flatten() {
            self.note_zero(spot);
            for (key, field) in &mut object.fields {
                // The apiserver prunes the others.
                let declared = schema.properties.get(&**key);
                if let Some(schema) = declared.or_else(|| schema.other_fields()) {
                    let key = Checksum::default().then(key);
                    let inner = spot.inside(spot.column.field(declared.map(|_| key)), key.short());
                    self.read(field, schema, inner);
                    if declared.is_none() {
                        self.note_presence(inner);
                    }
                }
            }
        } else if let Some(list) = may_open.then(|| node.as_list()).flatten() {
            self.note_zero(spot);
            for (position, item) in (0..).zip(&mut list.items) {
                let inner = spot.inside(spot.column, position);
                self.read(item, schema.item(), inner);
                self.note_presence(inner);
            }
        } else if !node.is_null() {
            let respelled = (!has_one_spelling(node)).then(|| canonical(node));
            let value = match (&respelled, &*node) {
                (None, Node::Json(text)) => text,
                (respelled, _) => respelled.as_ref().map_or("", RawJson::get),
            };
            if matches!(value, "\"\"" | "0" | "false") {
                return self.note_zero(spot);
            }
            let cell = spot.place.then(value);
            self.columns.add(spot.column, cell.then_number(self.position), spot.is_default);
            if !spot.is_default {
                self.cells.push((spot.place, cell));
            }
        }
    }

    fn note_zero(&mut self, spot: Spot) {
        if !spot.is_default {
            self.zeros.include(spot.place);
        }
    }

    fn note_presence(&mut self, spot: Spot) {
        self.columns.add(spot.column, spot.place.then_number(self.position), spot.is_default);
        if !spot.is_default {
            self.presence.include(spot.place);
        }
    }
}

impl Likeness {
    pub fn of(items: &mut [Node<'_>], schema: &Schema) -> Self {
        let (mut likeness, mut reader) = (Self::default(), Reader::default());
        for item in items {
            reader.read(item, schema.item(), Spot::default());
            let (cells, mut values) =
                (std::mem::replace(&mut reader.cells, Vec::with_capacity(8)), std::mem::take(&mut reader.presence));
            for (_, cell) in &cells {
                values.include(*cell);
            }
            let keys = sum_of_keys(item, schema);
            likeness.rows.push(Row(values.short(), std::mem::take(&mut reader.zeros).short() >> 20, keys));
            likeness.cells.push(cells);
            reader.position += 1;
        }
        let mut names = Checksum::default();
        for name in schema.item_keys() {
            names.include(Checksum::default().then(name));
        }
        Self { keys: names.short(), sums: reader.columns.sums(), columns: reader.columns, ..likeness }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// For each earlier item, its position `now`. `schema` is the list's, and may have changed since.
    pub fn fates(&self, now: &Self, schema: &Schema) -> Vec<Fate<usize>> {
        let fates = self.recognise(now);
        let has_moved = fates.iter().enumerate().any(|(was, fate)| matches!(fate, Fate::Is(is) if *is != was));
        let is_unedited = {
            self.len() == now.len()
                && fates.iter().any(|fate| !matches!(fate, Fate::Is(_)))
                && self.sums.differ_by_schema_alone(&now.columns, schema.item(), has_moved)
        };
        if is_unedited { (0..self.len()).map(Fate::Is).collect() } else { fates }
    }

    fn recognise(&self, now: &Self) -> Vec<Fate<usize>> {
        if self.rows == now.rows {
            return (0..self.len()).map(Fate::Is).collect();
        }
        let mut fates = vec![Fate::Unknown; self.rows.len()];
        let mut is_new = vec![true; now.rows.len()];
        let keyed = |likeness: &Self| classes(&likeness.rows, |_, row| (row.2 != 0).then_some(row.2));
        let keyed_now = keyed(now);
        for (keys, earlier) in keyed(self).into_iter().filter(|_| self.keys == now.keys) {
            match (&earlier[..], keyed_now.get(&keys).map(Vec::as_slice)) {
                ([was], Some([is])) => (fates[*was], is_new[*is]) = (Fate::Is(*is), false),
                (_, None) if !keyed_now.is_empty() => earlier.iter().for_each(|was| fates[*was] = Fate::Removed),
                _ => {}
            }
        }
        let alike_now = classes(&now.rows, |at, row| is_new[at].then_some(row.0));
        for (values, mut earlier) in classes(&self.rows, |at, row| (fates[at] == Fate::Unknown).then_some(row.0)) {
            let Some(mut later) = alike_now.get(&values).filter(|later| later.len() == earlier.len()).cloned() else {
                continue;
            };
            let is_in_place = earlier == later;
            let mut by_zeros = [earlier.clone(), later.clone()];
            by_zeros[0].sort_by_key(|at| self.rows[*at].1);
            by_zeros[1].sort_by_key(|at| now.rows[*at].1);
            if by_zeros[0].iter().zip(&by_zeros[1]).all(|(was, is)| self.rows[*was].1 == now.rows[*is].1) {
                [earlier, later] = by_zeros;
            } else if !is_in_place && earlier.iter().any(|at| self.rows[*at].1 != self.rows[earlier[0]].1) {
                // Only their zeros told them apart, and those have been respelled.
                continue;
            }
            for (was, is) in earlier.into_iter().zip(later) {
                (fates[was], is_new[is]) = (Fate::Is(is), false);
            }
        }
        if !is_new.contains(&true) {
            fates.iter_mut().filter(|fate| **fate == Fate::Unknown).for_each(|fate| *fate = Fate::Removed);
        }
        fates
    }

    /// As [`Self::fates`], for two sides of one write. An item that has changed is followed if it stands where it
    /// stood, and is more like its former self than like any other.
    pub fn follow(mut self, mut now: Self) -> Vec<Fate<usize>> {
        let mut fates = self.recognise(&now);
        self.cells.iter_mut().chain(&mut now.cells).for_each(|cells| cells.sort_unstable());
        let mut formerly = vec![None; now.rows.len()];
        for (was, fate) in fates.iter().enumerate() {
            if let Fate::Is(is) = fate {
                formerly[*is] = Some(was);
            }
        }
        let recognised: Vec<_> =
            (0..).zip(&fates).map(|(at, fate)| matches!(fate, Fate::Is(_)).then_some(at)).collect();
        let runs_now = runs(&formerly);
        for (neighbours, earlier) in runs(&recognised) {
            let Some(later) = runs_now.get(&neighbours).filter(|later| later.len() == earlier.len()) else { continue };
            if earlier.len() > MAX_EDITED_IN_A_ROW {
                continue;
            }
            let shared = |was: usize, is: usize| {
                self.cells[was].iter().filter(|cell| now.cells[is].binary_search(cell).is_ok()).count()
            };
            for (was, is) in earlier.iter().copied().zip(later.iter().copied()) {
                let (own, sizes) = (shared(was, is), [self.cells[was].len(), now.cells[is].len()]);
                let places = |cells: &[(Checksum, Checksum)]| cells.iter().map(|cell| cell.0).collect::<Vec<_>>();
                let is_one_edit = sizes[0].max(sizes[1]) == own + 1
                    && (sizes[0] != sizes[1] || places(&self.cells[was]) == places(&now.cells[is]));
                let has_rival = earlier.iter().any(|other| *other != was && shared(*other, is) >= own)
                    || later.iter().any(|other| *other != is && shared(was, *other) >= own);
                let is_alike = is_one_edit || (own > 0 && own * 2 >= sizes[0].min(sizes[1]));
                if is_alike && !has_rival && fates[was] == Fate::Unknown {
                    fates[was] = Fate::Is(is);
                }
            }
        }
        fates
    }
}

/// 0 for an item without keys. Where the config names them, a typed client may leave out one that is zero.
fn sum_of_keys(item: &mut Node<'_>, list: &Schema) -> u64 {
    let keys = if let ListType::Map(names) = &list.list_type {
        keys_of(item, names)
    } else {
        let is_zero = |value: &serde_json::Value| value.is_null() || *value == "" || *value == 0 || *value == false;
        let each = list.list_keys.iter().filter_map(|name| keys_of(item, &[name])).flatten();
        (!list.list_keys.is_empty()).then(|| each.filter(|(_, value)| !is_zero(value)).collect())
    };
    keys.map_or(0, |keys| Checksum::default().then(&serde_json::Value::Object(keys).to_string()).short())
}

fn classes(rows: &[Row], class: impl Fn(usize, &Row) -> Option<u64>) -> HashMap<u64, Vec<usize>> {
    let mut classes = HashMap::<_, Vec<_>>::new();
    for (position, row) in rows.iter().enumerate() {
        if let Some(class) = class(position, row) {
            classes.entry(class).or_default().push(position);
        }
    }
    classes
}

/// The runs of unrecognised items, by the earlier positions of the recognised ones before and after.
fn runs(recognised: &[Option<usize>]) -> HashMap<[Option<usize>; 2], Vec<usize>> {
    let (mut runs, mut run, mut before) = (HashMap::new(), Vec::new(), None);
    for (position, item) in recognised.iter().enumerate() {
        if item.is_none() {
            run.push(position);
        } else {
            runs.insert([std::mem::replace(&mut before, *item), *item], std::mem::take(&mut run));
        }
    }
    runs.insert([before, None], run);
    runs
}
