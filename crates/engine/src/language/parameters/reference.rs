//! References to other objects, which projects reshape in the same few ways.

use std::collections::BTreeMap;
use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{NestedRules, Rule};
use crate::side::Side;

/// Converts a reference to another object between its usual shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct Reference {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The version to write where only one side has apiVersion. A key is a group, `group/Kind`, `*/Kind`, or `*` for
    /// all others. A reference that no key fits gets no apiVersion.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub versions: BTreeMap<String, String>,
    /// Rules for the reference's other fields. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

impl Parameters for Reference {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        vec![("rules".to_owned(), &mut self.rules)]
    }

    fn language_version(&self) -> i32 {
        if self.versions.keys().any(|key| key.contains(['*', '/'])) { 2 } else { 1 }
    }
}
