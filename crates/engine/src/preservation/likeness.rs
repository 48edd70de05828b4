//! Tells which item of a list, as it is now, is which of the list as it was.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::Checksum;
use super::address::keys_of;
use super::entry::MAX_PATH_LENGTH;
use super::fingerprint::{canonical, has_one_spelling};
use crate::document::{Node, RawJson};
use crate::schema::Schema;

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
    /// For each field of an item, its values down the list; 0 for one with a default.
    columns: BTreeMap<u64, u64>,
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
    columns: BTreeMap<u64, Checksum>,
}

impl Reader {
    /// `column` leaves out the positions and map keys that `place` has.
    fn read(&mut self, node: &mut Node<'_>, schema: &Schema, column: Checksum, place: Checksum, depth: usize) {
        let may_open = depth < MAX_PATH_LENGTH;
        if schema.default.as_ref().is_some_and(|default| node.equals(default)) {
            self.columns.entry(column.short()).or_default();
        } else if let Some(object) = may_open.then(|| node.as_object()).flatten() {
            self.zeros.include(place);
            for (key, field) in &mut object.fields {
                // The apiserver prunes the others.
                let declared = schema.properties.get(&**key);
                if let Some(inner) = declared.or_else(|| schema.other_fields()) {
                    let key = Checksum::default().then(key).short();
                    let column = column.then_number(declared.map_or(0, |_| key));
                    self.read(field, inner, column, place.then_number(key), depth + 1);
                    if declared.is_none() {
                        self.presence.include(place.then_number(key));
                    }
                }
            }
        } else if let Some(list) = may_open.then(|| node.as_list()).flatten() {
            self.zeros.include(place);
            for (position, item) in (0..).zip(&mut list.items) {
                self.read(item, schema.item(), column, place.then_number(position), depth + 1);
                self.presence.include(place.then_number(position));
            }
        } else if !node.is_null() {
            let respelled = (!has_one_spelling(node)).then(|| canonical(node));
            let value = match (&respelled, &*node) {
                (None, Node::Json(text)) => text,
                (respelled, _) => respelled.as_ref().map_or("", RawJson::get),
            };
            if matches!(value, "\"\"" | "0" | "false") {
                return self.zeros.include(place);
            }
            let cell = place.then(value);
            self.cells.push((place, cell));
            let sum = self.columns.entry(column.short()).or_default();
            if schema.default.is_none() {
                sum.include(cell.then_number(self.position));
            }
        }
    }
}

impl Likeness {
    pub fn of(items: &mut [Node<'_>], schema: &Schema) -> Self {
        let (mut likeness, mut reader) = (Self::default(), Reader::default());
        for item in items {
            reader.read(item, schema.item(), Checksum::default(), Checksum::default(), 0);
            let (cells, mut values) =
                (std::mem::replace(&mut reader.cells, Vec::with_capacity(8)), std::mem::take(&mut reader.presence));
            cells.iter().for_each(|(_, cell)| values.include(*cell));
            let keys = keys_of(item, schema.item_keys()).map(serde_json::Value::Object);
            let keys = keys.map_or(0, |keys| Checksum::default().then(&keys.to_string()).short());
            likeness.rows.push(Row(values.short(), std::mem::take(&mut reader.zeros).short() >> 20, keys));
            likeness.cells.push(cells);
            reader.position += 1;
        }
        likeness.columns = reader.columns.into_iter().map(|(column, sum)| (column, sum.short())).collect();
        likeness
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// For each earlier item, its position `now`. After a change of schema, the apiserver may have pruned a field
    /// from every item or defaulted one, and that is no edit.
    pub fn fates(&self, now: &Self, schema_may_differ: bool) -> Vec<Fate<usize>> {
        let is_as_it_was = |(column, sum): (&u64, &u64)| {
            *sum == 0 || self.columns.get(column).is_some_and(|earlier| earlier == sum || *earlier == 0)
        };
        let mut fates = self.recognise(now);
        if schema_may_differ
            && self.rows.len() == now.rows.len()
            && now.columns.iter().all(is_as_it_was)
            && fates.iter().any(|fate| !matches!(fate, Fate::Is(_)))
        {
            fates = (0..self.rows.len()).map(Fate::Is).collect();
        }
        fates
    }

    fn recognise(&self, now: &Self) -> Vec<Fate<usize>> {
        if self.rows == now.rows {
            return (0..self.len()).map(Fate::Is).collect();
        }
        let mut fates = vec![Fate::Unknown; self.rows.len()];
        let mut is_new = vec![true; now.rows.len()];
        let keyed = |likeness: &Self| classes(&likeness.rows, |_, row| (row.2 != 0).then_some(row.2));
        let keyed_now = keyed(now);
        for (keys, earlier) in keyed(self) {
            match (&earlier[..], keyed_now.get(&keys).map(Vec::as_slice)) {
                ([was], Some([is])) => (fates[*was], is_new[*is]) = (Fate::Is(*is), false),
                // Keys that no item has now may only have been taken out of the config.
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
