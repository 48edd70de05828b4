//! The stored format: what one annotation holds. `docs/reference/preservation.md` describes it, and it never changes
//! without a new [`FORMAT`].

use std::cell::Cell;
use std::fmt;

use serde::de::{MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::fingerprint::Fingerprint;
use super::referent::Referent;
use crate::document::{RawJson, Tag};
use crate::json::is_default;
use crate::kind::Kind;
use crate::path::Path;
use crate::plan::{Checksum, DropCause, digest};
use crate::schema::Schema;
use crate::values::names::is_valid_slot;

pub(super) const FORMAT: u32 = 1;
pub(super) const MAX_PATH_LENGTH: usize = 128;
/// The apiserver reads no reply that is nested over 10,000 levels deep, and a review adds a few.
const MAX_DEPTH: usize = 9_990;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(rename = "v")]
    pub format: u32,
    /// The version that the data belongs to.
    pub of: String,
    /// The version that cannot show it.
    #[serde(rename = "in")]
    pub hidden_in: String,
    /// A digest of the object's kind and name.
    #[serde(rename = "for", default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    /// A digest of the object's uid, for an entry under `status`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<String>,
    pub path: Vec<Segment>,
    /// How much of the path must still exist. The rest is created.
    pub anchor: usize,
    /// What conversion alone gives at the path, if anything. Anything else there is an edit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub over: Option<Fingerprint>,
    /// What the reference that it lies in must still name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub names: Option<Referent>,
    #[serde(rename = "do")]
    pub change: Change,
    /// For each segment that is an item, what finds it in this conversion. Empty if none is an item.
    #[serde(skip)]
    pub pins: Vec<Pin>,
    #[serde(skip)]
    pub state: Cell<State>,
    /// Whatever is at the path is known to be no edit.
    #[serde(skip)]
    pub replaces: Cell<bool>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pin {
    pub tag: Cell<Option<Tag>>,
    pub rank: Cell<Option<Rank>>,
}

/// An item's position, and the length of its list.
pub(super) type Rank = (usize, usize);

/// What became of an entry when it was last resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// It is not restored: a client has removed its place, or has made an edit that it would undo. Each entry starts so.
    #[default]
    Edited,
    /// Its place holds another value than it was made over.
    Differs,
    Applied,
    Dropped(DropCause),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Change {
    Set(RawJson),
    Unset,
    /// The path names a list item that conversion does not give.
    Insert {
        at: usize,
        item: RawJson,
    },
    Order(Vec<Selector>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(super) enum Segment {
    Key(String),
    Item(Selector),
}

/// The derived reader would write an error message for each item that it first tries as a key.
impl<'de> Deserialize<'de> for Segment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct KeyOrItem;
        impl<'de> Visitor<'de> for KeyOrItem {
            type Value = Segment;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a key or a selector")
            }

            fn visit_str<E>(self, key: &str) -> Result<Segment, E> {
                Ok(Segment::Key(key.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, selector: A) -> Result<Segment, A::Error> {
                Selector::deserialize(MapAccessDeserializer::new(selector)).map(Segment::Item)
            }
        }
        from.deserialize_any(KeyOrItem)
    }
}

impl Segment {
    pub fn key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    fn after(&self, place: Checksum) -> Checksum {
        match self {
            Self::Key(key) => place.then(key),
            Self::Item(Selector::Content(occurrences)) => occurrences
                .iter()
                .fold(place, |place, Occurrence(digest, nth, _)| place.then(digest).then_number(*nth as u64)),
            Self::Item(selector) => place.then(&serde_json::to_string(selector).expect("a selector always serialises")),
        }
    }
}

/// Names a list item, never by its index alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Selector {
    /// The one item that has these fields.
    Keys(Map<String, Value>),
    /// An item by all that is visible of it, and then by that without default values.
    Content(Vec<Occurrence>),
    /// The item of a list that a rule wrapped round one object.
    Only(()),
    /// An item that is not there, told from others like it by its former position.
    Absent(usize),
}

/// A digest, which of the items that have it, and how many do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Occurrence(pub String, pub usize, pub usize);

pub(super) fn is_in_envelope(path: &[Segment]) -> bool {
    matches!(path.first().and_then(Segment::key), Some("apiVersion" | "kind" | "metadata"))
}

pub(super) fn place_of(path: &[Segment]) -> Checksum {
    path.iter().fold(Checksum::default(), |place, segment| segment.after(place))
}

impl Entry {
    /// `None` for another format, and for text that we would not have written.
    pub fn parse(text: &str) -> Option<Self> {
        let mut entry = serde_json::from_str::<Self>(text)
            .ok()
            .filter(|entry| entry.format == FORMAT && entry.anchor <= entry.path.len())?;
        if let Change::Set(value) | Change::Insert { item: value, .. } = &entry.change
            && value.is_deeper_than(MAX_DEPTH.saturating_sub(entry.path.len()))
        {
            return None;
        }
        if entry.path.iter().any(|segment| segment.key().is_none()) {
            entry.pins = vec![Pin::default(); entry.path.len()];
        }
        Some(entry)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("an entry always serialises")
    }

    /// Each item that the path goes through: a name for the path up to it, its selector and its pin.
    pub fn items(&self) -> impl Iterator<Item = (u64, &Selector, &Pin)> {
        let mut place = Checksum::default().then(&self.of).then(&self.hidden_in);
        self.path.iter().zip(&self.pins).filter_map(move |(segment, pin)| {
            place = segment.after(place);
            if let Segment::Item(selector) = segment { Some((place.short(), selector, pin)) } else { None }
        })
    }

    /// Depends on the place and never on the value, so that server-side apply sees one field per leaf.
    pub fn name(&self) -> String {
        let place = (&self.of, &self.hidden_in, &self.path, matches!(self.change, Change::Insert { .. }));
        digest(&serde_json::to_string(&place).expect("a path always serialises"))
    }

    /// Whether this is, or lies in, a field that is outside any list, and for which conversion gives nothing.
    pub fn is_plain_field(&self) -> bool {
        let is_outside_lists = self.path.iter().take(self.anchor + 1).all(|segment| segment.key().is_some());
        self.over.is_none() && is_outside_lists && !is_in_envelope(&self.path)
    }

    /// Whether restoring it may change the positions of items that conversion gives.
    pub fn may_move_items(&self) -> bool {
        let is_item = matches!(self.path.last(), Some(Segment::Item(_))) && self.anchor + 1 == self.path.len();
        match &self.change {
            Change::Order(_) => true,
            Change::Set(value) => self.over.is_some() && value.is_container(),
            Change::Unset | Change::Insert { .. } => is_item,
        }
    }

    pub fn is_status(&self) -> bool {
        self.path.first().and_then(Segment::key) == Some("status")
    }

    /// An annotation is user input, and may be older than the schema: it may set only what that declares, with the
    /// declared types. Takes out the rest and returns whether there was any, or `None` if nothing is left.
    pub fn fit(&mut self, root: &Schema) -> Option<bool> {
        let schema = self.path.iter().try_fold(root, |schema, segment| match segment {
            Segment::Key(key) if matches!(schema.kind, Kind::Object | Kind::Any) => {
                schema.field(key).map(|field| &**field)
            }
            Segment::Item(_) if matches!(schema.kind, Kind::Array | Kind::Any) => Some(&**schema.item()),
            _ => None,
        });
        let schema = schema.filter(|_| self.path.len() <= MAX_PATH_LENGTH && self.may_be_written())?;
        let (Change::Set(text) | Change::Insert { item: text, .. }) = &mut self.change else { return Some(false) };
        match text.to_value() {
            Some(value) if schema.fits(&value) => Some(false),
            Some(mut value) => {
                *text = schema.keep_fitting(&mut value).then(|| RawJson::of_value(&value))?;
                Some(true)
            }
            // Only a part without a schema can be nested too deep to parse.
            None => matches!(schema.kind, Kind::Object | Kind::Array | Kind::Any).then_some(false),
        }
    }

    /// The apiserver refuses a reply that changes an object's identity, or has a malformed label.
    fn may_be_written(&self) -> bool {
        if !is_in_envelope(&self.path) {
            return self.path.first().and_then(Segment::key).is_some();
        }
        let keys: Path = self.path.iter().map_while(Segment::key).collect();
        match &self.change {
            _ if !keys.is_metadata_slot() || keys[2].starts_with(super::PRESERVED_PREFIX) => false,
            Change::Set(value) => {
                serde_json::from_str::<String>(value.get()).is_ok_and(|text| is_valid_slot(&keys[1], &keys[2], &text))
            }
            _ => true,
        }
    }
}
