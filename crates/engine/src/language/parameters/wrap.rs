//! A value that one version has bare, and the other inside an object.

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::Value;

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{Rule, any_object};
use crate::side::Side;

/// One version has a bare value; the other has it inside an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Wrapped<const OBJECT_ON_HUB: bool> {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The object's key for the value.
    pub key: String,
    /// The object's other fields, when it is made from the value.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    #[builder(default)]
    pub defaults_for_other_keys: Map<String, Value>,
}

/// The hub has a scalar; the spoke has it inside an object.
pub type ScalarToObject = Wrapped<false>;
/// The hub has an object; the spoke has just one of its fields.
pub type ObjectToScalar = Wrapped<true>;

impl<const OBJECT_ON_HUB: bool> Parameters for Wrapped<OBJECT_ON_HUB> {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, spoke_path: hub_path, key, defaults_for_other_keys } = self;
        Some(if OBJECT_ON_HUB {
            Wrapped::<false> { hub_path, spoke_path, key, defaults_for_other_keys }.into()
        } else {
            Wrapped::<true> { hub_path, spoke_path, key, defaults_for_other_keys }.into()
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }
}
