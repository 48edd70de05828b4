//! A place in a version's schema, with the description that the engine's typed schema leaves out.

use conversion_engine::Path;
use conversion_engine::schema::{Kind, Schema};
use serde_json::Value;

use crate::input::TargetFile;

/// The schemas of all of a target's versions, each beside its text in the file.
pub struct Definition<'d>(Vec<(&'d str, Schema, &'d Value)>);

impl<'d> Definition<'d> {
    pub fn of(file: &'d TargetFile) -> Self {
        let versions = file.target.schemas.versions.iter().enumerate().map(|(index, version)| {
            let source = &file.document.value["spec"]["versions"][index]["schema"]["openAPIV3Schema"];
            (version.name.as_str(), Schema::parse_root(&version.schema), source)
        });
        Self(versions.collect())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'d str> {
        self.0.iter().map(|(name, ..)| *name)
    }

    pub(super) fn root(&self, version: &str) -> Option<Field<'_>> {
        let (_, schema, source) = self.0.iter().find(|(name, ..)| *name == version)?;
        Some(Field { path: Path::default(), schema, source })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field<'s> {
    pub path: Path,
    pub schema: &'s Schema,
    source: &'s Value,
}

impl<'s> Field<'s> {
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn parent(&self) -> &[String] {
        self.path.split_last().map_or(&[], |(_, parent)| parent)
    }

    pub fn description(&self) -> &'s str {
        self.source["description"].as_str().unwrap_or_default()
    }

    /// The same field, as the start of paths.
    pub fn into_root(self) -> Self {
        Self { path: Path::default(), ..self }
    }

    /// Whether this is an object with named fields.
    pub fn is_record(&self) -> bool {
        self.schema.kind == Kind::Object && !self.schema.properties.is_empty()
    }

    pub fn is_list(&self) -> bool {
        self.schema.kind == Kind::Array
    }

    pub fn is_map(&self) -> bool {
        self.schema.kind == Kind::Object && self.schema.values.is_some()
    }

    pub fn child(&self, key: &str) -> Option<Self> {
        let schema = self.schema.properties.get(key)?;
        Some(Self { path: self.path.child(key), schema, source: &self.source["properties"][key] })
    }

    pub fn children(&self) -> impl Iterator<Item = Self> {
        self.schema.properties.keys().filter_map(|key| self.child(key))
    }

    /// An item of this list, or a value of this map.
    pub fn element(&self) -> Option<Self> {
        let (schema, keyword) = match self.schema.kind {
            Kind::Array => (self.schema.items.as_ref()?, "items"),
            Kind::Object => (self.schema.values.as_ref()?, "additionalProperties"),
            _ => return None,
        };
        Some(Self { path: self.path.each(), schema, source: &self.source[keyword] })
    }

    /// The element of a list or map, or else the field itself.
    pub fn content(&self) -> Self {
        self.element().unwrap_or_else(|| self.clone())
    }
}
