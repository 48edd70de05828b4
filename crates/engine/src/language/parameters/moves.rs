//! Moving a value whole, and applying nested rules inside it.

use std::collections::BTreeMap;
use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{NestedRules, Rule, When};
use crate::side::Side;

/// Moves a field, with all that is inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct FieldRename {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// Rules for what is inside the field. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

impl Parameters for FieldRename {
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
}

/// Moves several fields. Each key is a path of the hub, and its value is the path in the spoke.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Renames(pub BTreeMap<String, String>);

impl Parameters for Renames {
    fn mirrored(self) -> Option<Rule> {
        let inverse: BTreeMap<_, _> = self.0.iter().map(|(hub, spoke)| (spoke.clone(), hub.clone())).collect();
        (inverse.len() == self.0.len()).then(|| Self(inverse).into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        for (mut hub, mut spoke) in std::mem::take(&mut self.0) {
            edit(Side::Hub, &mut hub);
            edit(Side::Spoke, &mut spoke);
            self.0.insert(hub, spoke);
        }
    }

    fn language_version(&self) -> i32 {
        2
    }
}

/// Applies nested rules to each item of a list, or each value of a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct ForEach {
    /// The list or map in the hub version.
    pub hub_items_path: String,
    /// The list or map in the spoke version.
    pub spoke_items_path: String,
    /// Their paths start at the item; `.` is the item itself.
    #[serde(default)]
    pub rules: NestedRules,
    /// Leaves out the items that do not meet this condition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<When>,
}

impl Parameters for ForEach {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_items_path, &mut self.spoke_items_path);
        self.filter = self.filter.map(When::mirrored);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_items_path);
        edit(Side::Spoke, &mut self.spoke_items_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        vec![("rules".to_owned(), &mut self.rules)]
    }
}
