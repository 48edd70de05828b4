//! A version's OpenAPI schema in typed form, and what the apiserver does with it: prune, default and validate.

mod admit;
mod claims;
mod defaults;
mod embedded;
mod foreign;
mod reserved;
mod validate;
mod versions;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

pub use crate::kind::Kind;
pub use claims::ClaimKinds;
pub(crate) use defaults::KnownDefaults;
pub(crate) use embedded::{Malformed, coerce_metadata};
pub use reserved::Reserved;
use serde::Deserialize;
use serde_json::{Value, json};
pub use validate::Violation;
pub(crate) use validate::quote_values;
pub(crate) use versions::{LIST_KEYS, NEWLY_DECLARED};
pub use versions::{Schemas, UnnamedVersion, VersionSchema};

use crate::json::ValueIndex;
use crate::path::{EACH, Path};

/// `x-kubernetes-list-type`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ListType {
    /// The list is one value, with one owner.
    #[default]
    Atomic,
    /// Items are identified by their values.
    Set,
    /// Items are identified by these keys.
    Map(Vec<String>),
}

/// One end of a numeric range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    /// The limit.
    pub value: f64,
    /// Whether the limit itself is outside the range.
    pub exclusive: bool,
}

/// One node of a schema. Descriptions and `x-kubernetes-validations` are not kept.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each mirrors an independent schema keyword")]
pub struct Schema {
    /// `type`.
    pub kind: Kind,
    /// `nullable`.
    pub nullable: bool,
    /// `properties`.
    pub properties: BTreeMap<String, Arc<Schema>>,
    /// `required`.
    pub required: Vec<String>,
    /// `additionalProperties`.
    pub values: Option<Arc<Schema>>,
    /// `items`.
    pub items: Option<Arc<Schema>>,
    /// `x-kubernetes-preserve-unknown-fields`.
    pub open: bool,
    /// `x-kubernetes-map-type: atomic`.
    pub atomic: bool,
    /// `x-kubernetes-list-type`.
    pub list_type: ListType,
    /// `default`.
    pub default: Option<Value>,
    /// `enum`. Empty if any value is allowed.
    pub enumeration: Vec<Value>,
    /// `format`.
    pub format: Option<String>,
    /// `pattern`.
    pub pattern: Option<String>,
    /// `minimum`, with `exclusiveMinimum`.
    pub minimum: Option<Bound>,
    /// `maximum`, with `exclusiveMaximum`.
    pub maximum: Option<Bound>,
    /// `multipleOf`.
    pub multiple_of: Option<f64>,
    /// `minLength`, `minItems` or `minProperties`, whichever suits the kind.
    pub min_size: Option<u64>,
    /// `maxLength`, `maxItems` or `maxProperties`, whichever suits the kind.
    pub max_size: Option<u64>,
    /// `oneOf`.
    pub one_of: Vec<Schema>,
    /// `anyOf`.
    pub any_of: Vec<Schema>,
    /// `allOf`.
    pub all_of: Vec<Schema>,
    /// `not`.
    pub not: Option<Box<Schema>>,
    /// The live schema has this field, but the one that the rules were checked against did not.
    pub(crate) newly_declared: bool,
    pub(crate) has_defaults_inside: bool,
    /// What the config says identifies the items of this list.
    pub(crate) list_keys: Vec<String>,
    /// A default that another version gives this field, where that has been asked for.
    pub(crate) foreign_default: Option<Value>,
    /// The kind of value that `min_size` and `max_size` are about.
    pub(crate) sized: Kind,
    /// Of a long `enumeration`.
    pub(crate) allowed: Option<Arc<ValueIndex>>,
    /// It stands for no schema at all, under which the apiserver empties every object.
    pub(crate) is_hollow: bool,
    /// `additionalProperties: false`, which refuses a key where others prune it.
    pub(crate) is_closed: bool,
    pub(crate) is_embedded: bool,
    /// The `metadata` of an embedded resource.
    pub(crate) is_object_meta: bool,
    pub(crate) reserved: Option<Reserved>,
}

static ANYTHING: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema { open: true, nullable: true, ..Schema::default() }));

static HOLLOW: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema { is_hollow: true, nullable: true, ..Schema::default() }));

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const FEW_VALUES: usize = 16;

/// Most fields of a real schema are one of these.
static BARE_SCALARS: LazyLock<[Arc<Schema>; 3]> =
    LazyLock::new(|| [Kind::String, Kind::Integer, Kind::Boolean].map(Schema::of_kind));

static RESOURCE_FIELDS: LazyLock<BTreeMap<String, Arc<Schema>>> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let map = json!({"type": "object", "additionalProperties": text});
    let metadata = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"name": text, "namespace": text, "labels": map, "annotations": map},
    });
    Schema::parse(&json!({"properties": {"apiVersion": text, "kind": text, "metadata": metadata}})).properties
});

impl Schema {
    /// Reads a version's `openAPIV3Schema`. Every version has the same `apiVersion`, `kind` and `metadata`,
    /// whatever it declares; a version without a schema holds anything.
    pub fn parse_root(schema: &Value) -> Self {
        let mut root = Self::parse(schema);
        root.open |= root.kind == Kind::Any && root.properties.is_empty();
        root.properties.extend(RESOURCE_FIELDS.clone());
        Self { kind: Kind::Object, is_embedded: false, ..root }
    }

    /// Reads one node. A keyword with a value of the wrong type, which the apiserver would refuse, is passed over.
    pub fn parse(schema: &Value) -> Self {
        let flag = |key: &str| schema[key] == true;
        let text = |key: &str| schema[key].as_str().map(str::to_owned);
        let list = |key: &str| schema[key].as_array().map_or(&[][..], Vec::as_slice);
        let texts = |key: &str| list(key).iter().filter_map(Value::as_str).map(str::to_owned).collect();
        let branches = |key: &str| list(key).iter().map(Self::parse).collect();
        let child = |key: &str| schema[key].is_object().then(|| Self::parse(&schema[key]));

        let bound =
            |key: &str, exclusive: &str| Some(Bound { value: schema[key].as_f64()?, exclusive: flag(exclusive) });
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut node = Self {
            kind: match schema["type"].as_str() {
                _ if flag("x-kubernetes-int-or-string") => Kind::IntOrString,
                Some("object") => Kind::Object,
                Some("array") => Kind::Array,
                Some("string") => Kind::String,
                Some("integer") => Kind::Integer,
                Some("number") => Kind::Number,
                Some("boolean") => Kind::Boolean,
                _ => Kind::Any,
            },
            nullable: flag("nullable"),
            properties: properties.map(|(name, field)| (name.clone(), Self::parse(field).shared())).collect(),
            required: texts("required"),
            values: child("additionalProperties")
                .map(Self::shared)
                .or_else(|| flag("additionalProperties").then(|| Arc::clone(&HOLLOW))),
            items: child("items").map(|item| item.into_item(flag(KEEPS_UNKNOWN)).shared()),
            open: flag(KEEPS_UNKNOWN) && schema["additionalProperties"] != false,
            atomic: schema["x-kubernetes-map-type"] == "atomic",
            list_type: match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => ListType::Set,
                Some("map") => ListType::Map(texts("x-kubernetes-list-map-keys")),
                _ => ListType::Atomic,
            },
            default: schema.get("default").filter(|default| !default.is_null()).cloned(),
            enumeration: list("enum").to_vec(),
            format: text("format"),
            pattern: text("pattern"),
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: schema["multipleOf"].as_f64(),

            one_of: branches("oneOf"),
            any_of: branches("anyOf"),
            all_of: branches("allOf"),
            not: child("not").map(Box::new),
            newly_declared: flag(NEWLY_DECLARED),
            list_keys: texts(LIST_KEYS),
            allowed: (list("enum").len() > FEW_VALUES).then(|| Arc::new(ValueIndex::of(list("enum")))),
            is_closed: schema["additionalProperties"] == false,
            reserved: schema.get(Reserved::KEYWORD).and_then(|it| Reserved::deserialize(it).ok()),
            ..Self::default()
        };
        node.read_sizes(schema);
        let has_defaults = node.inner().any(|inner| inner.default.is_some() || inner.has_defaults_inside);
        node.has_defaults_inside = has_defaults;
        if flag("x-kubernetes-embedded-resource") { node.into_embedded() } else { node }
    }

    /// A node without a type may bound the sizes of several kinds, and a node with one ignores those of the others.
    fn read_sizes(&mut self, schema: &Value) {
        let keywords = [
            (Kind::String, ["minLength", "maxLength"]),
            (Kind::Array, ["minItems", "maxItems"]),
            (Kind::Object, ["minProperties", "maxProperties"]),
        ];
        for (sized, keys) in keywords {
            let [min_size, max_size] = keys.map(|key| schema[key].as_u64());
            if !self.kind.holds(sized) || min_size.or(max_size).is_none() {
            } else if self.sized == Kind::Any {
                (self.sized, self.min_size, self.max_size) = (sized, min_size, max_size);
            } else {
                self.all_of.push(Self { min_size, max_size, sized, ..Self::default() });
            }
        }
    }

    /// A list that keeps unknown fields keeps those of its items. No null is pruned from a list.
    fn into_item(mut self, is_list_open: bool) -> Self {
        self.nullable |= self.kind == Kind::Any && self.default.is_none();
        if is_list_open && !self.is_closed && matches!(self.kind, Kind::Object | Kind::Array | Kind::Any) {
            self.open = true;
            self.items = self.items.map(|item| Arc::unwrap_or_clone(item).into_item(true).shared());
        }
        self
    }

    fn shared(self) -> Arc<Self> {
        BARE_SCALARS.iter().find(|bare| ***bare == self).map_or_else(|| Arc::new(self), Arc::clone)
    }

    /// The schema of whatever lies inside a value that keeps unknown fields.
    pub(crate) fn anything() -> &'static Arc<Self> {
        &ANYTHING
    }

    pub(crate) fn of_kind(kind: Kind) -> Arc<Self> {
        Arc::new(Self { kind, ..Self::default() })
    }

    /// The schema of keys that `properties` does not name, if the apiserver keeps them.
    pub fn other_fields(&self) -> Option<&Arc<Self>> {
        self.values.as_ref().or_else(|| self.is_open().then(|| &*ANYTHING))
    }

    /// The schema of one key of this object, if the apiserver keeps that key.
    pub fn field(&self, key: &str) -> Option<&Arc<Self>> {
        self.properties.get(key).or_else(|| self.other_fields())
    }

    /// The schema of this list's items.
    pub fn item(&self) -> &Arc<Self> {
        self.items.as_ref().unwrap_or(if self.is_hollow { &HOLLOW } else { &ANYTHING })
    }

    /// The fields that identify this list's items, by the schema or else by the config.
    pub(crate) fn item_keys(&self) -> &[String] {
        if let ListType::Map(keys) = &self.list_type { keys } else { &self.list_keys }
    }

    /// The schema at a path, in which `[]` enters a list's items or a map's values.
    pub fn at(self: &Arc<Self>, path: &[String]) -> Option<&Arc<Self>> {
        path.iter().try_fold(self, |schema, key| match key.as_str() {
            EACH if schema.kind == Kind::Array => Some(schema.item()),
            EACH => schema.other_fields(),
            key => schema.field(key),
        })
    }

    /// The first of `oneOf`, `anyOf` and `allOf` that this node has.
    pub fn combinator(&self) -> Option<&'static str> {
        [("oneOf", &self.one_of), ("anyOf", &self.any_of), ("allOf", &self.all_of)]
            .into_iter()
            .find_map(|(name, branches)| (!branches.is_empty()).then_some(name))
    }

    /// The schemas of this one's fields, values and items.
    pub(crate) fn inner(&self) -> impl Iterator<Item = &Arc<Self>> {
        self.properties.values().chain(&self.values).chain(&self.items)
    }

    /// [`Self::inner`], each with its key in a path.
    pub(crate) fn inner_by_key(&self) -> impl Iterator<Item = (&str, &Arc<Self>)> {
        let named = self.properties.iter().map(|(key, inner)| (key.as_str(), inner));
        named.chain(self.values.iter().chain(&self.items).map(|inner| (EACH, inner)))
    }

    /// Whether this field, or one inside it, was declared after the rules were checked.
    pub(crate) fn has_newly_declared(&self) -> bool {
        self.newly_declared || self.inner().any(|inner| inner.has_newly_declared())
    }

    /// Those fields, for this one at `path`.
    pub(crate) fn newly_declared_paths(&self, path: &Path) -> Vec<Path> {
        if self.newly_declared {
            return vec![path.clone()];
        }
        self.inner_by_key()
            .filter(|(_, inner)| inner.has_newly_declared())
            .flat_map(|(key, inner)| inner.newly_declared_paths(&path.child(key)))
            .collect()
    }

    /// Adds the paths of the fields that this schema has and `other` has no place for.
    pub(crate) fn find_lacking(&self, other: &Self, path: &Path, found: &mut Vec<Path>) {
        let named = self.properties.iter().map(|(key, own)| (path.child(key), own, other.field(key)));
        let values = self.values.iter().map(|own| (path.each(), own, other.other_fields()));
        for (path, own, theirs) in
            named.chain(values).chain(self.items.iter().map(|own| (path.each(), own, Some(other.item()))))
        {
            match theirs.filter(|theirs| theirs.kind.holds(own.kind)) {
                Some(theirs) => own.find_lacking(theirs, &path, found),
                None => found.push(path),
            }
        }
    }

    fn is_open(&self) -> bool {
        self.open || (self.kind == Kind::Any && self.properties.is_empty() && !self.is_hollow && !self.is_closed)
    }

    /// Whether the schema says nothing about what is inside.
    pub(crate) fn is_schemaless(&self) -> bool {
        self.is_open() && self.properties.is_empty() && self.values.is_none() && self.items.is_none()
    }

    /// Whether server-side apply takes all that is inside for one field.
    pub(crate) fn is_one_value(&self) -> bool {
        self.atomic || (self.kind == Kind::Array && !matches!(self.list_type, ListType::Map(_)))
    }

    /// Whether this is an object that is wholly described by its named fields.
    pub(crate) fn is_plain_object(&self) -> bool {
        self.kind == Kind::Object && !self.open && self.values.is_none() && self.combinator().is_none()
    }

    pub(crate) fn requires(&self, key: &str) -> bool {
        self.required.iter().any(|required| required == key)
    }
}
