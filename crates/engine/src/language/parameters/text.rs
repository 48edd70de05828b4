//! One string that the other version has in parts.

use std::collections::BTreeMap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::Rule;
use crate::side::Side;

/// The hub has one string; the spoke has its parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct ScalarToFields {
    /// The string in the hub version.
    pub hub_path: String,
    /// An RE2 expression with a named group for each part.
    pub pattern: String,
    /// The spoke's field for each group.
    pub spoke_fields: BTreeMap<String, String>,
    /// A Go template that makes the string from the parts.
    pub join_template: String,
    /// Vouches that the pattern and the template undo each other.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub lossless_override: bool,
}

impl Parameters for ScalarToFields {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, pattern, spoke_fields: hub_fields, join_template, lossless_override } = self;
        Some(FieldsToScalar { hub_fields, pattern, spoke_path, join_template, lossless_override }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        self.spoke_fields.values_mut().for_each(|path| edit(Side::Spoke, path));
    }
}

/// The hub has separate fields; the spoke has them in one string.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct FieldsToScalar {
    /// The hub's field for each group.
    pub hub_fields: BTreeMap<String, String>,
    /// An RE2 expression with a named group for each part.
    pub pattern: String,
    /// The string in the spoke version.
    pub spoke_path: String,
    /// A Go template that makes the string from the parts.
    pub join_template: String,
    /// Vouches that the pattern and the template undo each other.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub lossless_override: bool,
}

impl Parameters for FieldsToScalar {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_fields: spoke_fields, pattern, spoke_path: hub_path, join_template, lossless_override } = self;
        Some(ScalarToFields { hub_path, pattern, spoke_fields, join_template, lossless_override }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        self.hub_fields.values_mut().for_each(|path| edit(Side::Hub, path));
        edit(Side::Spoke, &mut self.spoke_path);
    }
}

/// One version has a list; the other has its items in one string.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Joined<const LIST_ON_HUB: bool> {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// What stands between items. Nothing is escaped, so an item that holds it cannot be converted.
    pub separator: String,
}

/// The hub has a list; the spoke has its items in one string.
pub type ListJoin = Joined<true>;
/// The hub has one string; the spoke has its parts in a list.
pub type ListSplit = Joined<false>;

impl<const LIST_ON_HUB: bool> Parameters for Joined<LIST_ON_HUB> {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, spoke_path: hub_path, separator } = self;
        Some(if LIST_ON_HUB {
            Joined::<false> { hub_path, spoke_path, separator }.into()
        } else {
            Joined::<true> { hub_path, spoke_path, separator }.into()
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }
}
