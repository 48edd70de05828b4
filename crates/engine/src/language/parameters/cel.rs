//! Fields computed by an expression for each direction.

use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::language::Rule;
use crate::side::Side;

/// Computes fields with a CEL expression for each direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Cel {
    /// The hub's fields: read by hubToSpoke, and written by spokeToHub.
    #[schemars(length(min = 1))]
    pub hub_paths: Vec<String>,
    /// The spoke's fields: read by spokeToHub, and written by hubToSpoke.
    #[schemars(length(min = 1))]
    pub spoke_paths: Vec<String>,
    /// CEL over `self` or `object` that gives a map from the spoke's paths to their values.
    pub hub_to_spoke: String,
    /// CEL over `self` or `object` that gives a map from the hub's paths to their values.
    pub spoke_to_hub: String,
}

impl Parameters for Cel {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_paths, &mut self.spoke_paths);
        swap(&mut self.hub_to_spoke, &mut self.spoke_to_hub);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        self.hub_paths.iter_mut().for_each(|path| edit(Side::Hub, path));
        self.spoke_paths.iter_mut().for_each(|path| edit(Side::Spoke, path));
    }

    /// The expressions name the fields too.
    fn can_move(&self, _: Side) -> bool {
        false
    }
}
