//! A field that the other version keeps in an annotation or a label.

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::{is_default, plain_enum};
use crate::language::Rule;
use crate::side::Side;

/// How a value is written in an annotation or a label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum Serialization {
    /// As JSON.
    #[default]
    #[serde(rename = "JSON")]
    Json,
    /// As it is. Only a string can be.
    String,
    /// True is the key being there, whatever its value. Only a boolean can be.
    Presence,
}

/// A field of the hub is an annotation or a label at the spoke.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct HubField<const IS_LABEL: bool> {
    /// The field in the hub version.
    pub hub_path: String,
    /// The annotation's or label's key.
    pub key: String,
    /// How the value is written. JSON puts quotes round a string, which a label may not have.
    #[serde(default)]
    #[builder(default)]
    pub serialization: Serialization,
    /// Reads the field back on the way to the hub. Without it the value is lost.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub restore_on_reverse: bool,
}

/// A field of the hub is an annotation at the spoke.
pub type ToAnnotation = HubField<false>;
/// A field of the hub is a label at the spoke.
pub type ToLabel = HubField<true>;

impl<const IS_LABEL: bool> Parameters for HubField<IS_LABEL> {
    /// Without `restore_on_reverse` the value is lost in one direction, and the opposite strategy would lose it in the other.
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, key, serialization, restore_on_reverse: stash_on_reverse } = self;
        stash_on_reverse.then(|| {
            if IS_LABEL {
                SpokeField::<true> { spoke_path, key, serialization, stash_on_reverse }.into()
            } else {
                SpokeField::<false> { spoke_path, key, serialization, stash_on_reverse }.into()
            }
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
    }

    fn language_version(&self) -> i32 {
        if self.serialization == Serialization::Presence { 2 } else { 1 }
    }
}

/// A field of the spoke is an annotation or a label at the hub.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct SpokeField<const IS_LABEL: bool> {
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The annotation's or label's key.
    pub key: String,
    /// How the value is written. A label cannot be JSON.
    #[serde(default = "default_serialization::<IS_LABEL>")]
    #[builder(default = default_serialization::<IS_LABEL>())]
    pub serialization: Serialization,
    /// Writes the field back on the way to the hub. Without it the value is lost.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub stash_on_reverse: bool,
}

/// A field of the spoke is an annotation at the hub.
pub type FromAnnotation = SpokeField<false>;
/// A field of the spoke is a label at the hub.
pub type FromLabel = SpokeField<true>;

fn default_serialization<const IS_LABEL: bool>() -> Serialization {
    if IS_LABEL { Serialization::String } else { Serialization::Json }
}

impl<const IS_LABEL: bool> Parameters for SpokeField<IS_LABEL> {
    /// Without `stash_on_reverse` the value is lost in one direction, and the opposite strategy would lose it in the other.
    fn mirrored(self) -> Option<Rule> {
        let Self { spoke_path: hub_path, key, serialization, stash_on_reverse: restore_on_reverse } = self;
        restore_on_reverse.then(|| {
            if IS_LABEL {
                HubField::<true> { hub_path, key, serialization, restore_on_reverse }.into()
            } else {
                HubField::<false> { hub_path, key, serialization, restore_on_reverse }.into()
            }
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn language_version(&self) -> i32 {
        if self.serialization == Serialization::Presence { 2 } else { 1 }
    }
}

/// A field of each item of a list is an annotation or a label in the other version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct ItemMetadata {
    /// The field, such as spec.owners[].roles.
    pub path: String,
    /// The version that has the field.
    pub exists_on: Side,
    /// The annotation's key, as a Go template over the item's other fields and its position, `.index`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation: Option<String>,
    /// Instead of an annotation's, a label's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Puts the key in lower case.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub lower_case: bool,
    /// How the value is written. Left out, a string is written as it is, and anything else as JSON.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serialization: Option<Serialization>,
    /// Writes a list of scalars as its items, with this between them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub separator: Option<String>,
}

impl Parameters for ItemMetadata {
    fn mirrored(self) -> Option<Rule> {
        Some(Self { exists_on: self.exists_on.other(), ..self }.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(self.exists_on, &mut self.path);
    }

    fn language_version(&self) -> i32 {
        2
    }
}
