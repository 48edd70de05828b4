//! The condition under which a rule applies.

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{any_json, present};
use crate::finding::{Code, Note};

/// A test of the object being converted: either path and equals, or CEL for each side.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[builder(on(String, into), on(Value, into))]
#[non_exhaustive]
pub struct When {
    /// A field that both versions have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The value that the field must have. An absent field never matches.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_json")]
    pub equals: Option<Value>,
    /// CEL that must be true of `self` when converting from the hub. Left out, it is always true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    /// CEL that must be true of `self` when converting from the spoke. Left out, it is always true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spoke: Option<String>,
}

impl When {
    pub(super) fn mirrored(self) -> Self {
        Self { hub: self.spoke, spoke: self.hub, ..self }
    }

    pub(crate) fn check(&self) -> Option<Note> {
        let has_path = self.path.as_ref().is_some_and(|path| !path.trim().is_empty());
        let valid = if self.hub.is_some() || self.spoke.is_some() {
            self.path.is_none() && self.equals.is_none()
        } else {
            has_path && self.equals.is_some()
        };
        (!valid).then(|| {
            Note::error(
                Code::MalformedRule,
                "the condition is incomplete, or mixes its two forms",
                "give either `path` and `equals`, or CEL in `hub`, `spoke` or both",
            )
        })
    }
}
