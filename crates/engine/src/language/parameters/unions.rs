//! Objects in which one of several fields is set.

use std::collections::BTreeSet;
use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{NestedRules, Rule};
use crate::side::Side;

/// Converts a union: an object in which one of several fields is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct BranchMap {
    /// The union in the hub version. Its other fields are left to other rules.
    pub hub_path: String,
    /// The union in the spoke version.
    pub spoke_path: String,
    /// A field of both unions that names the branch that is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discriminator: Option<String>,
    /// The fields of which one is set.
    #[schemars(length(min = 1))]
    pub branches: Vec<Branch>,
}

impl BranchMap {
    /// A branch of this side that is listed more than once.
    pub(crate) fn repeated_branch(&self, side: Side) -> Option<&str> {
        let mut seen = BTreeSet::new();
        self.branches.iter().map(|branch| branch.key(side)).find(|key| !seen.insert(*key))
    }
}

impl Parameters for BranchMap {
    /// Two branches of the hub may share one of the spoke, but not the other way round.
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        for branch in &mut self.branches {
            swap(&mut branch.hub_branch, &mut branch.spoke_branch);
            swap(&mut branch.hub_discriminator_value, &mut branch.spoke_discriminator_value);
        }
        self.repeated_branch(Side::Hub).is_none().then(|| self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        let branches = self.branches.iter_mut().enumerate();
        branches.map(|(index, branch)| (format!("branches/{index}/rules"), &mut branch.rules)).collect()
    }

    fn language_version(&self) -> i32 {
        2
    }
}

/// One field of a union, as each version names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct Branch {
    /// The field of the hub's union.
    pub hub_branch: String,
    /// The field of the spoke's union.
    pub spoke_branch: String,
    /// What the hub's discriminator says of this branch. Left out, it is hubBranch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hub_discriminator_value: Option<String>,
    /// What the spoke's discriminator says of this branch. Left out, it is spokeBranch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spoke_discriminator_value: Option<String>,
    /// Rules for what is inside the branch. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

impl Branch {
    pub(crate) fn key(&self, side: Side) -> &str {
        if side == Side::Hub { &self.hub_branch } else { &self.spoke_branch }
    }

    pub(crate) fn discriminator_value(&self, side: Side) -> &str {
        let given = if side == Side::Hub { &self.hub_discriminator_value } else { &self.spoke_discriminator_value };
        given.as_deref().filter(|value| !value.is_empty()).unwrap_or(self.key(side))
    }
}
