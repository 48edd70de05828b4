//! What a config declares for the checks alone. None of it changes how an object converts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Rules, null_as_default};
use crate::side::Side;

/// The fields of each side that the other side does not show. A path covers what is inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hidden {
    /// Fields of the hub, or of the version that the spoke is against. `[]` enters a list's items or a map's values.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10000))]
    pub hub: Vec<String>,
    /// Fields of the spoke.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10000))]
    pub spoke: Vec<String>,
}

impl Hidden {
    /// The list of one side.
    pub fn on(&self, side: Side) -> &[String] {
        if side == Side::Hub { &self.hub } else { &self.spoke }
    }

    /// Whether neither side hides anything.
    pub fn is_empty(&self) -> bool {
        self.hub.is_empty() && self.spoke.is_empty()
    }
}

/// A warning that has been looked at, and that is no longer reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    /// The finding's code, such as RejectedValue.
    pub code: String,
    /// The field that the finding names. Leave it out for a finding that names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// More such fields, that share the code and the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10000))]
    pub paths: Vec<String>,
    /// Why it is acceptable.
    #[schemars(length(min = 1))]
    pub reason: String,
}

impl Acceptance {
    /// The codes of what only objects show, and `convctl test` reports. Analysis checks just that their fields exist.
    pub const CODES_OF_TESTS: [&str; 5] =
        ["RejectedResult", "AddedDefault", "UnconvertedPartial", "Unconvertible", "BrokenValidation"];

    /// `path`, and then `paths`.
    pub fn all_paths(&self) -> impl Iterator<Item = &String> {
        self.path.iter().chain(&self.paths)
    }
}

impl Rules {
    /// Rules that convert alike, without `hidden` and `accept`. They are not `strict` if that needed `accept` to hold.
    #[must_use]
    pub fn without_declarations(&self) -> Self {
        let mut rules = self.clone();
        rules.strict &= std::mem::take(&mut rules.accept).is_empty();
        rules.spokes.iter_mut().for_each(|spoke| spoke.hidden = None);
        rules
    }
}
