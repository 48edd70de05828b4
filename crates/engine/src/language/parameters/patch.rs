//! RFC 6902 operations for each direction.

use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Parameters, PathEdit};
use crate::json::{is_default, plain_enum};
use crate::language::{Rule, any_json, present};

/// Applies RFC 6902 operations in each direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JsonPatch {
    /// Applied on the way to the spoke.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub hub_to_spoke: Vec<Operation>,
    /// Applied on the way to the hub.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub spoke_to_hub: Vec<Operation>,
    /// Vouches that the two lists undo each other.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub lossless_override: bool,
}

impl Parameters for JsonPatch {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_to_spoke, &mut self.spoke_to_hub);
        Some(self.into())
    }

    /// Only the schemas can tell which field a pointer lies in.
    fn edit_paths(&mut self, _: &mut PathEdit<'_>) {}
}

/// One RFC 6902 operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(Value, into))]
#[non_exhaustive]
pub struct Operation {
    /// The operation.
    pub op: Op,
    /// A JSON pointer. A negative index counts from the end of a list.
    pub path: String,
    /// The source of a move or copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// The value to add, replace with or test for.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_json")]
    pub value: Option<Value>,
}

/// What an RFC 6902 operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum Op {
    /// Inserts `value`.
    Add,
    /// Removes what is at `path`.
    Remove,
    /// Replaces what is at `path` with `value`.
    Replace,
    /// Moves what is at `from`.
    Move,
    /// Copies what is at `from`.
    Copy,
    /// Fails unless `value` is at `path`.
    Test,
}
