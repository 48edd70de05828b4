//! A document that one version keeps as text.

use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::{is_default, plain_enum};
use crate::language::Rule;
use crate::side::Side;

/// One version has YAML or JSON text; the other has the parsed value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct EmbeddedDocument {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// How the text is written.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub format: Format,
}

impl Parameters for EmbeddedDocument {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }
}

/// The language of an embedded document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum Format {
    /// YAML 1.2.
    #[default]
    Yaml,
    /// JSON.
    Json,
}
