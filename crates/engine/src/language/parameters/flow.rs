//! Rules that only arrange other rules: reuse, and exclusive cases.

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{NestedRules, Rule, When};
use crate::side::Side;

/// Applies a named rule set, here or at several paths.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Include {
    /// The name of one of the config's ruleSets.
    pub rule_set: String,
    /// Where to apply it: paths that both versions have, in which `[]` means each item. Left out, it applies here.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub at: Vec<String>,
}

impl Parameters for Include {
    /// [`Rule::mirrored`] names the mirrored set.
    fn mirrored(self) -> Option<Rule> {
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        for path in &mut self.at {
            for side in Side::BOTH {
                edit(side, path);
            }
        }
    }

    /// Each path is that of both versions.
    fn can_move(&self, _: Side) -> bool {
        false
    }
}

/// Applies the rules of the first case whose condition holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Switch {
    /// Tried in order. Cases may use the same fields; a field that only other cases use is dropped.
    #[schemars(length(min = 1))]
    pub cases: Vec<Case>,
    /// Vouches that an object always comes back through the case that it went by, and has no field of another.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub lossless_override: bool,
}

impl Parameters for Switch {
    fn mirrored(mut self) -> Option<Rule> {
        for case in &mut self.cases {
            case.when = case.when.take().map(When::mirrored);
        }
        Some(self.into())
    }

    fn edit_paths(&mut self, _: &mut PathEdit<'_>) {}

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        self.cases
            .iter_mut()
            .enumerate()
            .map(|(index, case)| (format!("cases/{index}/rules"), &mut case.rules))
            .collect()
    }
}

/// A condition, and the rules that apply under it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(NestedRules, into))]
#[non_exhaustive]
pub struct Case {
    /// Left out, the case takes every object that reaches it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<When>,
    /// Their paths start where the Switch's would.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}
