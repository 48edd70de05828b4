//! Turns a delta into entries whose paths still mean the same place after a client has edited the object.

use std::cell::Cell;
use std::collections::HashMap;

use serde_json::{Map, Value};

use super::delta::{Delta, Items};
use super::entry::{Change, Entry, FORMAT, Occurrence, Pin, Rank, Segment, Selector};
use super::fingerprint::Fingerprint;
use super::referent::Referent;
use crate::document::{Identity, List, Node, Object, RawJson, Tag};
use crate::json::normalize_numbers;
use crate::kind::Kind;
use crate::plan::Reliance;
use crate::schema::{KnownDefaults, Schema};

/// The values of an item's keys, if it has them all.
pub(super) fn keys_of<K: AsRef<str>>(item: &mut Node<'_>, keys: &[K]) -> Option<Map<String, Value>> {
    let field = |key: &K| {
        let mut value = item.find(&[key])?.to_value().ok()?;
        normalize_numbers(&mut value);
        Some((key.as_ref().to_owned(), value))
    };
    let mut values = keys.iter().map(field).collect::<Option<Map<_, _>>>().filter(|keys| !keys.is_empty())?;
    values.sort_keys();
    Some(values)
}

type Positions<K> = HashMap<K, Vec<usize>>;

/// Names and finds the items of one list. Each index is built when it is first needed.
pub(super) struct Directory<'d> {
    defaults: &'d KnownDefaults,
    by_keys: HashMap<Vec<String>, Positions<Map<String, Value>>>,
    by_tag: Option<HashMap<Tag, usize>>,
    fingerprints: Vec<Fingerprint>,
    /// By exact digest, and by digest without defaults.
    by_content: [Positions<String>; 2],
}

impl<'d> Directory<'d> {
    pub fn new(defaults: &'d KnownDefaults) -> Self {
        let (by_keys, by_tag, fingerprints, by_content) = Default::default();
        Self { defaults, by_keys, by_tag, fingerprints, by_content }
    }

    fn with_keys(&mut self, list: &mut List<'_>, keys: &Map<String, Value>) -> &[usize] {
        let index = self.by_keys.entry(keys.keys().cloned().collect()).or_insert_with_key(|names| {
            let mut index = HashMap::<_, Vec<usize>>::new();
            for (position, item) in list.items.iter_mut().enumerate() {
                if let Some(keys) = keys_of(item, names) {
                    index.entry(keys).or_default().push(position);
                }
            }
            index
        });
        index.get(keys).map_or(&[], Vec::as_slice)
    }

    fn index_content(&mut self, list: &List<'_>) {
        for (position, item) in list.items.iter().enumerate().skip(self.fingerprints.len()) {
            let fingerprint = self.defaults.fingerprint(item);
            for (index, digest) in self.by_content.iter_mut().zip([fingerprint.exact(), fingerprint.without_defaults()])
            {
                index.entry(digest.to_owned()).or_default().push(position);
            }
            self.fingerprints.push(fingerprint);
        }
    }

    fn select(&mut self, list: &mut List<'_>, schema: &Schema, position: usize) -> Option<Selector> {
        if list.identity == Identity::Only && list.items.len() == 1 {
            return Some(Selector::Only(()));
        }
        let keys = match (schema.item_keys(), &list.identity) {
            (keys @ [_, ..], _) => keys.to_vec(),
            (_, Identity::Key(key)) => vec![key.to_string()],
            // By convention a required name identifies an item, whether or not the list says so.
            _ if schema.item().requires("name") => vec!["name".to_owned()],
            _ => Vec::new(),
        };
        if let Some(keys) =
            keys_of(list.items.get_mut(position)?, &keys).filter(|keys| self.with_keys(list, keys).len() == 1)
        {
            return Some(Selector::Keys(keys));
        }
        self.index_content(list);
        let fingerprint = &self.fingerprints[position];
        let occurrence = |(index, digest): (&Positions<String>, &str)| {
            let alike = &index[digest];
            Occurrence(digest.to_owned(), alike.partition_point(|earlier| *earlier < position), alike.len())
        };
        let mut occurrences: Vec<_> =
            self.by_content.iter().zip([fingerprint.exact(), fingerprint.without_defaults()]).map(occurrence).collect();
        occurrences.dedup();
        Some(Selector::Content(occurrences))
    }

    pub fn find_tagged(&mut self, list: &List<'_>, tag: Tag) -> Option<usize> {
        let tagged = list.items.iter().enumerate().filter_map(|(position, item)| Some((item.tag()?, position)));
        self.by_tag.get_or_insert_with(|| tagged.collect()).get(&tag).copied()
    }

    /// Whether an item that [`Self::find`] misses may still be there, changed or beside its like.
    pub fn may_have(&mut self, list: &mut List<'_>, selector: &Selector) -> bool {
        match selector {
            Selector::Keys(keys) => !self.with_keys(list, keys).is_empty(),
            Selector::Content(_) => true,
            Selector::Only(()) | Selector::Absent(_) => false,
        }
    }

    /// The item that a selector names, unless it is gone, has changed, or can no longer be told from another.
    pub fn find(&mut self, list: &mut List<'_>, selector: &Selector) -> Option<usize> {
        match selector {
            Selector::Keys(keys) => <[usize; 1]>::try_from(self.with_keys(list, keys)).ok().map(|[position]| position),
            Selector::Only(()) => (list.items.len() == 1).then_some(0),
            Selector::Content(occurrences) => {
                self.index_content(list);
                self.by_content.iter().zip([occurrences.first()?, occurrences.last()?]).find_map(
                    |(index, Occurrence(digest, nth, among))| {
                        index.get(digest).filter(|alike| alike.len() == *among)?.get(*nth).copied()
                    },
                )
            }
            Selector::Absent(_) => None,
        }
    }
}

pub(super) struct Addresser<'d> {
    of: &'d str,
    hidden_in: &'d str,
    defaults: &'d KnownDefaults,
    path: Vec<Segment>,
    /// The depth, the tag and the rank of each item in `path`.
    items: Vec<(usize, Option<Tag>, Rank)>,
    reliance: &'d Reliance,
    /// Of the innermost reference in `path`.
    referent: Option<Referent>,
    pub entries: Vec<Entry>,
}

impl<'d> Addresser<'d> {
    pub fn new(of: &'d str, hidden_in: &'d str, defaults: &'d KnownDefaults, reliance: &'d Reliance) -> Self {
        Self {
            of,
            hidden_in,
            defaults,
            path: Vec::new(),
            items: Vec::new(),
            reliance,
            referent: None,
            entries: Vec::new(),
        }
    }

    /// `guide` is what conversion alone gives here. `None` if it lacks an item that the delta changes.
    pub fn address(
        &mut self,
        delta: &Delta,
        mut guide: Option<&mut Node<'_>>,
        schema: &Schema,
        anchor: usize,
    ) -> Option<()> {
        let own_anchor =
            if guide.as_deref().is_some_and(|guide| is_anchor(guide, schema)) { self.path.len() } else { anchor };
        let container = if matches!(delta, Delta::Fields(_)) { Kind::Object } else { Kind::Array };
        match delta {
            // The other version's default stands where the container was, so its leaves would have no place to go.
            Delta::Fields(_) | Delta::Items(_) if guide.as_deref().is_some_and(|it| it.kind() != Some(container)) => {
                let whole = RawJson::of_node(&delta.clone().apply(None)?);
                self.push(Change::Set(whole), guide.as_deref(), anchor);
            }
            Delta::Set(value) => self.push(Change::Set(value.clone()), guide.as_deref(), anchor),
            Delta::Unset => self.push(Change::Unset, guide.as_deref(), anchor),
            Delta::Fields(fields) => {
                let outer = self.referent;
                if let Some(reference) = guide.as_deref_mut().filter(|_| self.reliance.has_reference_at(&self.path)) {
                    self.referent = Some(Referent::of(reference, self.path.len()));
                }
                let mut object = guide.and_then(Node::as_object).map(Object::sort);
                for (key, delta) in fields {
                    self.path.push(Segment::Key(key.clone()));
                    let guide = object.as_deref_mut().and_then(|object| object.get_sorted(key));
                    self.address(delta, guide, schema.field(key).unwrap_or(Schema::anything()), own_anchor)?;
                    self.path.pop();
                }
                self.referent = outer;
            }
            Delta::Items(items) => self.address_items(items, guide.and_then(Node::as_list), schema, own_anchor)?,
        }
        Some(())
    }

    fn address_items(
        &mut self,
        items: &Items,
        mut list: Option<&mut List<'_>>,
        schema: &Schema,
        anchor: usize,
    ) -> Option<()> {
        let mut directory = Directory::new(self.defaults);
        for (position, delta) in &items.changed {
            let list = list.as_deref_mut()?;
            self.items.push((
                self.path.len(),
                list.items.get(*position).and_then(Node::tag),
                (*position, list.items.len()),
            ));
            self.path.push(Segment::Item(directory.select(list, schema, *position)?));
            self.address(delta, list.items.get_mut(*position), schema.item(), anchor)?;
            self.items.pop();
            self.path.pop();
        }
        if !items.order.is_empty() {
            let list = list?;
            let order =
                items.order.iter().map(|position| directory.select(list, schema, *position)).collect::<Option<_>>()?;
            self.push(Change::Order(order), None, anchor);
        }
        for insertion in &items.inserted {
            self.path.push(Segment::Item(insertion.selector.clone()));
            self.push(Change::Insert { at: insertion.at, item: insertion.item.clone() }, None, anchor);
            if let Some(inside) = &insertion.inside {
                self.address(inside, None, schema.item(), anchor)?;
            }
            self.path.pop();
        }
        Some(())
    }

    fn push(&mut self, change: Change, over: Option<&Node<'_>>, anchor: usize) {
        let mut pins = vec![Pin::default(); if self.items.is_empty() { 0 } else { self.path.len() }];
        for (depth, tag, rank) in &self.items {
            pins[*depth] = Pin { tag: Cell::new(*tag), rank: Cell::new(Some(*rank)) };
        }
        self.entries.push(Entry {
            format: FORMAT,
            of: self.of.to_owned(),
            hidden_in: self.hidden_in.to_owned(),
            owner: None,
            uid: None,
            path: self.path.clone(),
            anchor,
            over: over.map(|node| self.defaults.fingerprint(node)),
            names: self.referent.map(|referent| {
                if self.path[referent.depth()].key() == Some("apiVersion") { referent.of_any_name() } else { referent }
            }),
            change,
            pins,
            state: Cell::default(),
            replaces: Cell::default(),
        });
    }
}

/// Whether this is an empty list or map, which a typed client leaves out of what it writes back.
pub(super) fn is_omitted_when_empty(node: &Node<'_>, schema: &Schema) -> bool {
    match node {
        Node::Object(object) => object.fields.is_empty() && schema.values.is_some(),
        Node::List(list) => list.items.is_empty(),
        Node::Json(text) => text == "[]" || (text == "{}" && schema.values.is_some()),
    }
}

/// Whether what is hidden in a container should go when the container does. A parent that the client never saw
/// may come and go with the fields that rules put in it, unless it makes no sense without them.
fn is_anchor(node: &Node<'_>, schema: &Schema) -> bool {
    match node {
        _ if is_omitted_when_empty(node, schema) => false,
        Node::Object(object) => !object.implied || object.fields.iter().any(|(key, _)| schema.requires(key)),
        Node::List(list) => !list.implied,
        Node::Json(_) => true,
    }
}
