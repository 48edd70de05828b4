//! A target's versions, and what the apiserver does to an object of each.

use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use conversion_engine::schema::{Kind, Schema};
use conversion_engine::{Schemas, Validations};
use serde_json::Value;

use crate::compare::{Field, Step, differences, quote};
use crate::input::TargetFile;

const VALIDATIONS: &str = "x-kubernetes-validations";

#[derive(Debug)]
#[expect(clippy::struct_field_names, reason = "apiVersion is the name that Kubernetes uses")]
pub struct Version {
    pub name: String,
    pub api_version: String,
    pub served: bool,
    pub schema: Schema,
    source: Value,
    validations: OnceLock<Validations>,
}

impl Version {
    /// Its `x-kubernetes-validations`.
    pub fn validations(&self) -> &Validations {
        self.validations.get_or_init(|| Validations::of(&self.source))
    }

    /// Prunes an object, and returns the undeclared fields that held something.
    pub fn prune(&self, object: &mut Value) -> Vec<Field> {
        let whole = object.clone();
        self.schema.prune(object);
        let removed = differences(&whole, object).into_iter();
        removed.filter(|removed| removed.before != Some(&Value::Null)).map(|removed| removed.field).collect()
    }

    /// Does to an object what the apiserver does before it converts one, and returns the undeclared fields.
    pub fn admit(&self, object: &mut Value) -> Vec<Field> {
        let undeclared = self.prune_as_sent(object);
        self.schema.apply_defaults(object);
        undeclared
    }

    /// As [`Self::prune`]. Metadata passes through a Go struct too, which leaves out what is empty.
    pub fn prune_as_sent(&self, object: &mut Value) -> Vec<Field> {
        if let Some(fields) = object.as_object_mut()
            && let Some(metadata) = fields.entry("metadata").or_insert(serde_json::json!({})).as_object_mut()
        {
            metadata.retain(|_, value| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()));
        }
        self.prune(object)
    }

    /// Each value that is not of its declared type, and what it must be.
    pub fn wrong_types(&self, object: &Value) -> Vec<(Field, String)> {
        let mut found = Vec::new();
        find_wrong_types(&self.schema, object, &mut Field::default(), &mut found);
        found
    }
}

fn find_wrong_types(schema: &Schema, value: &Value, at: &mut Field, found: &mut Vec<(Field, String)>) {
    let may_be_null = schema.nullable || schema.default.is_some() || schema.kind == Kind::Any;
    if !Kind::of(value).map_or(may_be_null, |kind| schema.kind.holds(kind)) {
        return found.push((at.clone(), format!("must be {}, but is {}", schema.kind, quote(Some(value)))));
    }
    let mut descend = |step: Step, schema: &Schema, value: &Value| {
        at.0.push(step);
        find_wrong_types(schema, value, at, found);
        at.0.pop();
    };
    for (key, field) in value.as_object().into_iter().flatten() {
        if let Some(schema) = schema.field(key) {
            descend(Step::Key(key.clone()), schema, field);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        descend(Step::Index(index), schema.item(), item);
    }
}

/// In the target's order.
#[derive(Debug)]
pub struct Versions(Vec<Version>);

impl Versions {
    pub fn of(file: &TargetFile) -> Self {
        let mut versions = Self::new(file.group(), &file.target.schemas);
        // Crossplane copies these from an XRD since 2.2. In the target's schemas they would change its revision.
        for version in &mut versions.0 {
            let pointer = format!("{}/schema/openAPIV3Schema/{VALIDATIONS}", file.pointer_to(&version.name));
            if let Some(rules) = file.document.value.pointer(&pointer) {
                version.source[VALIDATIONS] = rules.clone();
            }
        }
        versions
    }

    pub fn new(group: &str, schemas: &Schemas) -> Self {
        let versions = schemas.versions.iter().map(|version| Version {
            name: version.name.clone(),
            api_version: format!("{group}/{}", version.name),
            served: version.served,
            schema: Schema::parse_root(&version.schema),
            source: version.schema.clone(),
            validations: OnceLock::new(),
        });
        Self(versions.collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Version> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Result<&Version> {
        self.iter().find(|version| version.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.iter().map(|version| version.name.as_str()).collect();
            anyhow!("the target has no version `{name}`; it has {}", known.join(", "))
        })
    }
}

/// The version that an object's `apiVersion` names.
pub fn version_of(object: &Value) -> Option<&str> {
    object["apiVersion"].as_str()?.rsplit('/').next().filter(|version| !version.is_empty())
}
