//! An object while it is being converted: opened only where rules reach, and borrowed JSON text everywhere else.
//!
//! The parser opens what a [`Shape`] names, in one pass. Anything else opens on demand, so a shape
//! affects speed and never the result.

mod keyed;
mod parse;
mod raw;
mod shape;
mod tag;
mod text;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use keyed::Keyed;
pub(crate) use parse::parse_resource;
pub use raw::RawJson;
pub(crate) use raw::is_nested_deeper_than;
use serde_json::Value;
pub(crate) use shape::Shape;
pub(crate) use tag::{Tag, Tags};
pub(crate) use text::is_same_text;
use text::{quote, unquote};

use crate::budget;
use crate::error::ValueError;
use crate::json::{self, same_value};
use crate::kind::Kind;
use crate::path::EACH;

#[derive(Clone, Debug)]
pub(crate) enum Node<'a> {
    /// Any value, as valid JSON text with no space around it.
    Json(Cow<'a, str>),
    Object(Object<'a>),
    List(List<'a>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a> {
    pub fields: Vec<(Cow<'a, str>, Node<'a>)>,
    /// The list position that this object had when the conversion began, so that preservation can
    /// pair items exactly after a rule has filtered or reordered them.
    pub origin: Option<u32>,
    /// Which item this is, all the way from one end of a conversion to the other.
    pub tag: Option<Tag>,
    /// It exists only as the parent of something that a rule wrote.
    pub implied: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct List<'a> {
    pub items: Vec<Node<'a>>,
    /// It exists only as the wrapper of an item that a rule wrote.
    pub implied: bool,
    /// It was kept whole in an annotation, so no client has seen it since.
    pub was_kept: bool,
    pub identity: Identity,
}

/// What the rule that made a list knows about telling its items apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Identity {
    #[default]
    Unknown,
    /// The list was a map, whose keys are in this field.
    Key(Arc<String>),
    /// The list was one object.
    Only,
}

/// Past this many fields, a search by halves is tried first.
pub(crate) const FEW_FIELDS: usize = 24;
const FIELDS_SCANNED_PER_UNIT: usize = 50;
/// What a parsed object takes beyond its fields.
const PARSED_OBJECT_BYTES: usize = 256;
/// A `Value` is walked and dropped by recursion. This is serde_json's limit too.
const MAX_VALUE_DEPTH: usize = 127;

impl<'a> Object<'a> {
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node<'a>> {
        self.position(key).map(|position| &mut self.fields[position].1)
    }

    fn field(&self, key: &str) -> Option<&(Cow<'a, str>, Node<'a>)> {
        self.position(key).map(|position| &self.fields[position])
    }

    fn position(&self, key: &str) -> Option<usize> {
        // The apiserver sorts keys, but nothing promises it, so only a hit can be believed.
        if self.fields.len() > FEW_FIELDS {
            if let Ok(position) = self.fields.binary_search_by(|(name, _)| (**name).cmp(key)) {
                return Some(position);
            }
            budget::spend(self.fields.len() / FIELDS_SCANNED_PER_UNIT).ok();
        }
        self.fields.iter().position(|(name, _)| is_same_text(name, key))
    }

    /// A quick, sufficient test of equality: both have the same few fields, unopened and spelled alike.
    pub fn is_spelled_like(&self, other: &Object<'_>) -> bool {
        let count = self.fields.len();
        count == other.fields.len()
            && count <= FEW_FIELDS
            && self.fields.iter().zip(&other.fields).all(|((key, node), opposite)| {
                let twin = if is_same_text(key, &opposite.0) { Some(opposite) } else { other.field(key) };
                matches!((node, twin), (Node::Json(own), Some((_, Node::Json(twin)))) if is_same_text(own, twin))
            })
    }

    /// Sorts the fields, so that many can be looked up quickly with [`Self::get_sorted`].
    pub fn sort(&mut self) -> &mut Self {
        self.fields.sort_by(|a, b| a.0.cmp(&b.0));
        self
    }

    pub fn get_sorted(&mut self, key: &str) -> Option<&mut Node<'a>> {
        let position = self.fields.binary_search_by(|(name, _)| (**name).cmp(key)).ok()?;
        Some(&mut self.fields[position].1)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node<'a>> {
        self.position(key).map(|position| self.fields.remove(position).1)
    }

    /// The field's value, which is null if the field is new.
    pub fn slot(&mut self, key: impl Into<Cow<'a, str>>) -> &mut Node<'a> {
        let key = key.into();
        self.slot_at(self.position(&key), key)
    }

    /// [`Self::slot`] for a key that can only be among the first fields, which are sorted.
    pub fn slot_among(&mut self, sorted: usize, key: &'a str) -> &mut Node<'a> {
        self.slot_at(self.fields[..sorted].binary_search_by(|(name, _)| (**name).cmp(key)).ok(), key.into())
    }

    fn slot_at(&mut self, position: Option<usize>, key: Cow<'a, str>) -> &mut Node<'a> {
        let position = position.unwrap_or_else(|| {
            budget::occupy(budget::VALUE_BYTES + key.len()).ok();
            self.fields.push((key, Node::NULL));
            self.fields.len() - 1
        });
        &mut self.fields[position].1
    }
}

/// The value of some text, which may not be JSON.
pub(crate) fn parse_value(text: &str) -> Result<Value, ValueError> {
    let json: RawJson<&str> =
        serde_json::from_str(text).map_err(|error| ValueError::new("the text is not JSON").showing(error))?;
    Node::Json(json.text().into()).to_value()
}

impl<'a> Node<'a> {
    pub const NULL: Self = Self::Json(Cow::Borrowed("null"));

    pub fn from_value(value: &Value) -> Self {
        Self::made(json::print(value))
    }

    /// Past the budget nothing more is kept.
    fn made(json: String) -> Self {
        budget::spend(json.len() / budget::BYTES_PER_UNIT).ok();
        if budget::occupy(json.len()).is_ok() { Self::Json(json.into()) } else { Self::NULL }
    }

    /// About the memory that a copy of it takes once it is written out.
    pub fn weight(&self) -> usize {
        match self {
            Self::Json(text) => text.len(),
            Self::Object(object) => {
                object.fields.iter().map(|(key, field)| budget::VALUE_BYTES + key.len() + field.weight()).sum()
            }
            Self::List(list) => list.items.iter().map(|item| budget::VALUE_BYTES + item.weight()).sum(),
        }
    }

    pub fn string(text: &str) -> Self {
        let mut json = Vec::with_capacity(text.len() + text.len().min(1024) + 2);
        quote(text, &mut json);
        Self::made(String::from_utf8(json).expect("JSON is text"))
    }

    pub fn implied_object() -> Self {
        Self::Object(Object { implied: true, ..Object::default() })
    }

    pub fn implied_list(item: Self, identity: Identity) -> Self {
        Self::List(List { items: vec![item], implied: true, was_kept: false, identity })
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::NULL)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Json(text) if text == "null")
    }

    /// The narrowest kind of this value, or `None` for null.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Object(_) => Some(Kind::Object),
            Self::List(_) => Some(Kind::Array),
            Self::Json(text) => match text.as_bytes().first() {
                Some(b'{') => Some(Kind::Object),
                Some(b'[') => Some(Kind::Array),
                Some(b'"') => Some(Kind::String),
                Some(b't' | b'f') => Some(Kind::Boolean),
                _ => self.to_value().map_or(Some(Kind::Number), |value| Kind::of(&value)),
            },
        }
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let Self::Json(text) = self else { return None };
        let inner = text.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { unquote(text).map(Cow::Owned) } else { Some(inner.into()) }
    }

    pub fn expect_str(&self) -> Result<Cow<'_, str>, ValueError> {
        self.as_str().ok_or_else(|| self.is_not(Kind::String))
    }

    pub fn is_not(&self, wanted: Kind) -> ValueError {
        let found = self.kind().map_or_else(|| "null".to_owned(), |kind| kind.to_string());
        ValueError::new(format!("expected {wanted}, found {found}"))
    }

    pub fn as_object(&mut self) -> Option<&mut Object<'a>> {
        self.open('{');
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub fn as_list(&mut self) -> Option<&mut List<'a>> {
        self.open('[');
        if let Self::List(list) = self { Some(list) } else { None }
    }

    pub fn into_object(mut self) -> Result<Object<'a>, ValueError> {
        self.as_object().map(std::mem::take).ok_or_else(|| self.is_not(Kind::Object))
    }

    pub fn into_items(mut self) -> Result<Vec<Self>, ValueError> {
        self.as_list().map(|list| std::mem::take(&mut list.items)).ok_or_else(|| self.is_not(Kind::Array))
    }

    fn open(&mut self, bracket: char) {
        let opened = match self {
            Self::Json(Cow::Borrowed(text)) if text.starts_with(bracket) => parse::open(text),
            Self::Json(Cow::Owned(text)) if text.starts_with(bracket) => parse::open(text).map(Node::into_owned),
            _ => None,
        };
        if let Some(opened) = opened {
            *self = opened;
        }
    }

    fn into_owned(self) -> Node<'static> {
        match self {
            Self::Json(text) => Node::Json(text.into_owned().into()),
            Self::Object(Object { fields, origin, tag, implied }) => {
                let fields = fields.into_iter().map(|(key, node)| (key.into_owned().into(), node.into_owned()));
                Node::Object(Object { fields: fields.collect(), origin, tag, implied })
            }
            Self::List(List { items, implied, was_kept, identity }) => Node::List(List {
                items: items.into_iter().map(Self::into_owned).collect(),
                implied,
                was_kept,
                identity,
            }),
        }
    }

    /// The value at a path. A missing key, or anything but an object on the way, means absent.
    pub fn find<K: AsRef<str>>(&mut self, path: &[K]) -> Option<&mut Self> {
        path.iter().try_fold(self, |node, key| node.as_object()?.get_mut(key.as_ref()))
    }

    /// Whether anything is at a path, in which `[]` means any item or value.
    pub fn has(&mut self, path: &[String]) -> bool {
        let Some((first, rest)) = path.split_first() else { return true };
        if let Some(object) = self.as_object() {
            object.fields.iter_mut().any(|(key, field)| (key == first || first == EACH) && field.has(rest))
        } else {
            self.as_list().is_some_and(|list| list.items.iter_mut().any(|item| item.has(rest)))
        }
    }

    /// Opens every container on the way to the fields at this path.
    pub fn open_along(&mut self, path: &[String]) {
        let Some((first, rest)) = path.split_first() else { return };
        if let Some(object) = self.as_object() {
            for (_, field) in object.fields.iter_mut().filter(|(key, _)| key == first || first == EACH) {
                field.open_along(rest);
            }
        } else if let Some(list) = self.as_list() {
            for item in &mut list.items {
                item.open_along(rest);
            }
        }
    }

    /// The place at a path, creating parents. It holds null if it is new.
    pub fn slot(&mut self, path: &'a [String]) -> Result<&mut Self, ValueError> {
        path.iter().try_fold(self, |node, key| node.field(key.as_str()))
    }

    /// [`Self::slot`] for one key.
    pub fn field(&mut self, key: impl Into<Cow<'a, str>>) -> Result<&mut Self, ValueError> {
        if self.is_null() {
            *self = Self::implied_object();
        }
        Ok(self.as_object().ok_or_else(|| ValueError::new("its parent is not an object"))?.slot(key))
    }

    pub fn remove(&mut self, path: &[String]) -> Option<Self> {
        let (key, parent) = path.split_last()?;
        self.find(parent)?.as_object()?.remove(key)
    }

    pub fn to_value(&self) -> Result<Value, ValueError> {
        budget::borrowing(|| self.to_value_within(MAX_VALUE_DEPTH))
            .ok_or_else(|| ValueError::new("the value is nested over 128 levels deep, or is not representable"))
    }

    /// Containers are opened here, because serde_json takes one with a certain key for a [`RawJson`].
    fn to_value_within(&self, levels: usize) -> Option<Value> {
        Some(match self {
            Self::Json(text) if text.starts_with(['{', '[']) => {
                parse::open(text)?.to_value_within(levels.checked_sub(1)?)?
            }
            Self::Json(text) => {
                budget::spend(text.len() / budget::VALUE_BYTES).ok();
                match serde_json::from_str(text).ok()? {
                    Value::Number(number) => json::standard_number(&number)?.into(),
                    other => other,
                }
            }
            Self::Object(object) => {
                budget::occupy(PARSED_OBJECT_BYTES).ok()?;
                let mut fields = serde_json::Map::new();
                for (key, node) in &object.fields {
                    fields.insert(String::from(&**key), node.to_value_within(levels)?);
                }
                fields.sort_keys();
                Value::Object(fields)
            }
            Self::List(list) => list.items.iter().map(|item| item.to_value_within(levels)).collect::<Option<_>>()?,
        })
    }

    /// This value with only what lies at `paths`, and the objects that lead there.
    pub fn project<P: std::ops::Deref<Target = [String]>>(&mut self, paths: &[P]) -> Result<Value, ValueError> {
        if paths.iter().any(|path| path.is_empty()) || self.as_object().is_none() {
            return self.to_value();
        }
        let mut projected = serde_json::Map::new();
        for (key, node) in self.as_object().into_iter().flat_map(|object| &mut object.fields) {
            let mut inside = paths.iter().filter(|path| is_same_text(&path[0], key)).map(|path| &path[1..]).peekable();
            if inside.peek().is_some() {
                projected.insert(String::from(&**key), node.project(&inside.collect::<Vec<_>>())?);
            }
        }
        Ok(projected.into())
    }

    /// Deep equality, with numbers compared by value.
    pub fn equals(&self, value: &Value) -> bool {
        match (self.as_str(), value) {
            (Some(text), other) => other.as_str() == Some(&text),
            (None, _) => self.to_value().is_ok_and(|own| same_value(&own, value)),
        }
    }
}

impl List<'_> {
    /// Opens the items that are objects, noting where each stood.
    pub fn open_items(&mut self) {
        for (position, item) in (0..).zip(&mut self.items) {
            if let (true, Some(object)) = (matches!(item, Node::Json(_)), item.as_object()) {
                object.origin = Some(position);
            }
        }
    }
}
