//! Decides which old entry each new one continues, and so whose comments and place it has.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Change;
use super::layout::Entry;
use crate::compare::{Field, Step, children, leaves_of};

pub struct Origins<'o> {
    /// By their old fields.
    entries: BTreeMap<Field, &'o Entry>,
    /// For each new field, the old one that has given it its value.
    sources: BTreeMap<Field, Field>,
    /// For each new field, the old one that it continues. No old one is here twice.
    continued: BTreeMap<Field, Field>,
    taken: BTreeSet<Field>,
}

impl<'o> Origins<'o> {
    pub fn of(entries: Vec<(Field, &'o Entry)>, old: &Value, Change { value: new, moves }: &Change) -> Self {
        let mut sources = BTreeMap::new();
        for [from, to] in moves {
            sources.entry(to.clone()).or_insert_with(|| from.clone());
        }
        let moved: BTreeSet<&Field> = moves.iter().map(|[from, _]| from).collect();
        for (field, _) in leaves_of(new).into_iter().filter(|(it, _)| it.find(old).is_some() && !moved.contains(it)) {
            sources.entry(field.clone()).or_insert(field);
        }
        let root = Field::default();
        let (continued, taken) = ([(root.clone(), root.clone())].into(), [root.clone()].into());
        let mut origins = Self { entries: entries.into_iter().collect(), sources, continued, taken };
        let mut open = Vec::new();
        add_fields_inside(&root, new, &mut open);
        // What keeps its name has the first claim to its entry, and a mere namesake the last.
        let item_named = |origins: &Self, field: &Field| origins.item_named(field, old);
        for choose in
            [&Self::kept as &dyn Fn(&Self, &Field) -> Option<Field>, &Self::kept_or_moved, &Self::namesake, &item_named]
        {
            open.retain(|field| {
                let Some(old) = choose(&origins, field) else { return true };
                origins.taken.insert(old.clone());
                origins.continued.insert(field.clone(), old);
                false
            });
        }
        origins
    }

    fn is_free(&self, old: &Field) -> bool {
        self.entries.contains_key(old) && !self.taken.contains(old)
    }

    /// The new fields at or inside one, each with its source.
    fn inside<'s>(&'s self, field: &'s Field) -> impl Iterator<Item = (&'s Field, &'s Field)> {
        self.sources.range(field.clone()..).take_while(|(inner, _)| inner.0.starts_with(&field.0))
    }

    fn namesake(&self, field: &Field) -> Option<Field> {
        let (step, parent) = field.0.split_last()?;
        Some(self.continued.get(&Field(parent.to_vec()))?.then(step.clone())).filter(|old| self.is_free(old))
    }

    /// Where a list has become a map, an item that has only its key gives no value to tell it by.
    fn item_named(&self, field: &Field, old: &Value) -> Option<Field> {
        let (Step::Key(key), parent) = field.0.split_last()? else { return None };
        let list = self.continued.get(&Field(parent.to_vec()))?;
        let is_named = |item: &Value| item.as_object().is_some_and(|fields| fields.values().eq([key]));
        let position = list.find(old)?.as_array()?.iter().position(is_named)?;
        Some(list.then(Step::Index(position))).filter(|item| self.is_free(item))
    }

    fn kept(&self, field: &Field) -> Option<Field> {
        self.namesake(field).filter(|old| self.inside(field).any(|(_, source)| source.0.starts_with(&old.0)))
    }

    /// Otherwise the entry that most of the values inside have come from, at the same depth.
    fn kept_or_moved(&self, field: &Field) -> Option<Field> {
        self.kept(field).or_else(|| {
            let mut votes = BTreeMap::<Field, usize>::new();
            for (inner, source) in self.inside(field) {
                *votes.entry(self.counterpart(field, inner, source)).or_default() += 1;
            }
            votes.into_iter().filter(|(old, _)| self.is_free(old)).max_by_key(|(_, votes)| *votes).map(|(old, _)| old)
        })
    }

    /// What `source` is inside as `inner` is inside `field`. A key goes with a key, where a list has come or gone.
    fn counterpart(&self, field: &Field, inner: &Field, source: &Field) -> Field {
        let is_key = |step: &Step| matches!(step, Step::Key(_));
        let way = &inner.0[field.0.len()..];
        let same_depth = Field(source.0[..source.0.len().saturating_sub(way.len())].to_vec());
        if !field.0.last().is_some_and(is_key) || self.is_free(&same_depth) && same_depth.0.last().is_some_and(is_key) {
            return same_depth;
        }
        let mut keys = source.0.iter().enumerate().rev().filter(|(_, step)| is_key(step));
        let same_keys = keys.nth(way.iter().filter(|step| is_key(step)).count());
        same_keys.map(|(at, _)| Field(source.0[..=at].to_vec())).filter(|it| self.is_free(it)).unwrap_or(same_depth)
    }

    /// The old field and the entry that a new field continues.
    pub fn continued(&self, field: &Field) -> Option<(&Field, &'o Entry)> {
        self.continued.get(field).and_then(|old| Some((old, *self.entries.get(old)?)))
    }

    /// The old field and the entry whose spelling a scalar follows.
    pub fn source(&self, field: &Field) -> Option<(&Field, &'o Entry)> {
        self.sources.get(field).and_then(|old| Some((old, *self.entries.get(old)?))).or_else(|| self.continued(field))
    }

    /// Where the text has each entry that a new field is made from.
    pub fn offsets<'s>(&'s self, field: &'s Field) -> impl Iterator<Item = usize> {
        let sources = self.inside(field).filter_map(|(_, old)| self.entries.get(old).copied());
        self.continued(field).map(|(_, entry)| entry).into_iter().chain(sources).map(|entry| entry.name.start)
    }

    /// Each new field that continues an entry.
    pub fn all(&self) -> impl Iterator<Item = (&Field, &'o Entry)> {
        self.continued.iter().filter_map(|(field, old)| Some((field, *self.entries.get(old)?)))
    }

    /// The innermost old entry that the text at an offset belongs to.
    pub fn around(&self, offset: usize) -> Option<(&Field, &'o Entry)> {
        let around = self.entries.iter().filter(|(_, entry)| (entry.lead.start..entry.end).contains(&offset));
        around.max_by_key(|(field, _)| field.0.len()).map(|(field, entry)| (field, *entry))
    }
}

/// Each before those inside it.
fn add_fields_inside(field: &Field, value: &Value, fields: &mut Vec<Field>) {
    for (step, inner) in children(value) {
        let field = field.then(step);
        fields.push(field.clone());
        add_fields_inside(&field, inner, fields);
    }
}
