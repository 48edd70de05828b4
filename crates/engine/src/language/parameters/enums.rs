//! Translating values through a table.

use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Parameters, PathEdit, edit_location};
use crate::json::{is_default, plain_enum};
use crate::language::{Rule, any_json};

/// Translates values through a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct EnumRemap {
    /// The field, if it is at the same path in both versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// The field in the hub version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hub_path: Option<String>,
    /// The field in the spoke version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spoke_path: Option<String>,
    /// Where a value is listed twice, its last row is used.
    pub mapping: Vec<Row>,
    /// What becomes of a hub value that is not listed.
    #[serde(default)]
    #[builder(default)]
    pub on_unmapped_hub_value: Unmapped,
    /// What becomes of a spoke value that is not listed.
    #[serde(default)]
    #[builder(default)]
    pub on_unmapped_spoke_value: Unmapped,
    /// The row that unlisted values are taken to be, under the policy Fallback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<Row>,
}

impl Parameters for EnumRemap {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        swap(&mut self.on_unmapped_hub_value, &mut self.on_unmapped_spoke_value);
        for row in self.mapping.iter_mut().chain(&mut self.fallback) {
            swap(&mut row.hub, &mut row.spoke);
        }
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit_location([&mut self.path, &mut self.hub_path, &mut self.spoke_path], edit);
    }
}

/// One value, as each version spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(Value, into))]
#[non_exhaustive]
pub struct Row {
    /// The value in the hub version.
    #[schemars(schema_with = "any_json")]
    pub hub: Value,
    /// The value in the spoke version.
    #[schemars(schema_with = "any_json")]
    pub spoke: Value,
}

/// What becomes of a value that the table does not list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum Unmapped {
    /// It cannot be converted.
    #[default]
    Error,
    /// The field is left out.
    Drop,
    /// It is copied as it is.
    Keep,
    /// It becomes the value of the fallback row.
    Fallback,
}
