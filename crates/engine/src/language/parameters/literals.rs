//! Fields whose value comes from the rule and not from the other version, or goes nowhere.

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{Rule, any_json, present};
use crate::path::Path;
use crate::side::Side;

/// Gives a field that only one version has a fixed value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(Value, into))]
#[non_exhaustive]
pub struct DefaultValue {
    /// The field.
    pub path: String,
    /// The version that has the field.
    pub exists_on: Side,
    /// Written on every conversion to that version.
    #[schemars(schema_with = "any_json")]
    pub default: Value,
}

impl Parameters for DefaultValue {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(self.exists_on, &mut self.path);
    }
}

/// Gives a field that only one version has a fixed value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(Value, into))]
#[non_exhaustive]
pub struct Constant {
    /// The field.
    pub path: String,
    /// The version that has the field.
    pub exists_on: Side,
    /// Written on every conversion to that version.
    #[schemars(schema_with = "any_json")]
    pub value: Value,
}

impl Parameters for Constant {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(self.exists_on, &mut self.path);
    }
}

/// Drops a field that only one version has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Delete {
    /// The field.
    pub path: String,
    /// The version that has the field.
    pub exists_on: Side,
}

impl Parameters for Delete {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(self.exists_on, &mut self.path);
    }
}

/// Gives a value to fields that would otherwise be absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(Value, into))]
#[non_exhaustive]
pub struct Fill {
    /// The fields to fill, in order, once every other rule has written. They stay free for other rules.
    #[schemars(length(min = 1))]
    pub paths: Vec<String>,
    /// The version in which they are filled.
    pub exists_on: Side,
    /// The value to fill with.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_json")]
    pub value: Option<Value>,
    /// Instead of a value, a field of the other version to take it from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// Fills even where the field's parent is absent, by creating it. A label or an annotation never needs this.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub create_parents: bool,
}

impl Parameters for Fill {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        for path in &mut self.paths {
            edit(self.exists_on, path);
        }
        if let Some(from) = &mut self.from {
            edit(self.exists_on.other(), from);
        }
    }

    fn language_version(&self) -> i32 {
        if !self.create_parents && self.paths.iter().any(|path| Path::parse(path).is_ok_and(|it| it.is_metadata_slot()))
        {
            2
        } else {
            1
        }
    }
}

/// One version spells a value by leaving the field out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(Value, into))]
#[non_exhaustive]
pub struct Omit {
    /// The fields. They stay free for other rules, which see the value where the field is absent and its parent is not.
    #[schemars(length(min = 1))]
    pub paths: Vec<String>,
    /// The version that leaves them out.
    pub exists_on: Side,
    /// What an absent field means in that version.
    #[schemars(schema_with = "any_json")]
    pub value: Value,
}

impl Parameters for Omit {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        for path in &mut self.paths {
            edit(self.exists_on, path);
        }
    }
}

/// One version leaves out the zero values and empty containers that its schema rejects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OmitEmpty {
    /// The version that leaves them out.
    pub exists_on: Side,
}

impl Parameters for OmitEmpty {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other() }.into())
    }

    fn edit_paths(&mut self, _: &mut PathEdit<'_>) {}

    fn language_version(&self) -> i32 {
        2
    }
}
