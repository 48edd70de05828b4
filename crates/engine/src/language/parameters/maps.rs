//! Maps whose keys the rule knows.

use std::collections::BTreeMap;
use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::{is_default, plain_enum};
use crate::language::Rule;
use crate::side::Side;

/// What becomes of a key that no field stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum UnknownKey {
    /// The map cannot be converted.
    #[default]
    Error,
    /// The key is left out.
    Drop,
}

/// The hub has separate fields; the spoke has them in a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct FieldsToMap {
    /// The fields in the hub version.
    pub hub_paths: Vec<String>,
    /// The map in the spoke version.
    pub spoke_map_path: String,
    /// The map's key for a field, by the field's path. It defaults to the path's last segment.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub key_names: BTreeMap<String, String>,
    /// What becomes of a key that is none of these fields.
    #[serde(default)]
    #[builder(default)]
    pub on_unknown_spoke_key: UnknownKey,
}

impl Parameters for FieldsToMap {
    fn mirrored(self) -> Option<Rule> {
        Some(
            MapToFields {
                hub_map_path: self.spoke_map_path,
                spoke_paths: self.hub_paths,
                key_names: self.key_names,
                on_unknown_hub_key: self.on_unknown_spoke_key,
            }
            .into(),
        )
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        self.hub_paths.iter_mut().for_each(|path| edit(Side::Hub, path));
        edit(Side::Spoke, &mut self.spoke_map_path);
    }

    /// A field's path gives its key in the map.
    fn can_move(&self, side: Side) -> bool {
        side == Side::Spoke
    }
}

/// The hub has a map; the spoke has its entries as separate fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct MapToFields {
    /// The map in the hub version.
    pub hub_map_path: String,
    /// The fields in the spoke version.
    pub spoke_paths: Vec<String>,
    /// The map's key for a field, by the field's path. It defaults to the path's last segment.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub key_names: BTreeMap<String, String>,
    /// What becomes of a key that is none of these fields.
    #[serde(default)]
    #[builder(default)]
    pub on_unknown_hub_key: UnknownKey,
}

impl Parameters for MapToFields {
    fn mirrored(self) -> Option<Rule> {
        Some(
            FieldsToMap {
                hub_paths: self.spoke_paths,
                spoke_map_path: self.hub_map_path,
                key_names: self.key_names,
                on_unknown_spoke_key: self.on_unknown_hub_key,
            }
            .into(),
        )
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_map_path);
        self.spoke_paths.iter_mut().for_each(|path| edit(Side::Spoke, path));
    }

    /// A field's path gives its key in the map.
    fn can_move(&self, side: Side) -> bool {
        side == Side::Hub
    }
}

/// Renames keys of a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct MapKeyRename {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The spoke's key for each hub key. Other keys are kept.
    #[schemars(extend("minProperties" = 1))]
    pub renames: BTreeMap<String, String>,
}

impl MapKeyRename {
    pub(crate) fn inverse(&self) -> BTreeMap<String, String> {
        self.renames.iter().map(|(hub, spoke)| (spoke.clone(), hub.clone())).collect()
    }
}

impl Parameters for MapKeyRename {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        self.renames = self.inverse();
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }
}
