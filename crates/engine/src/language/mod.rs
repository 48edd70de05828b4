//! Rules as typed data. Nothing here looks at a schema or converts an object.
//!
//! Rules are usually read from YAML or JSON with serde. To build one in code, build the parameter block of its strategy,
//! and turn that into a [`Rule`]:
//!
//! ```
//! use conversion_engine::language::{Block, FieldRename, Rule};
//! use conversion_engine::Side;
//!
//! let rule = Rule::from(FieldRename::builder().hub_path("spec.retentionDays").spoke_path("spec.keepDays").build());
//! assert_eq!(rule.paths(Side::Spoke), ["spec.keepDays"]);
//!
//! let mirrored = rule.mirrored(&str::to_owned).unwrap();
//! assert!(matches!(mirrored.block(), Some(Block::FieldRename(rename)) if rename.hub_path == "spec.keepDays"));
//! ```

#![expect(clippy::duplicated_attributes, reason = "bon takes `into` once for each type")]

mod declarations;
mod edit;
mod forms;
mod nested;
mod parameters;
mod rule;
mod table;
mod when;

pub use declarations::{Acceptance, Hidden};
pub use nested::NestedRules;
pub use parameters::*;
pub use rule::{Block, Rule, Strategy};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
pub(crate) use table::strategy_table;
pub use when::When;

use crate::json::{is_default, plain_enum};
pub use crate::values::scalar::Fraction;

/// The part of a config's spec that decides how objects convert.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    /// The version that rules are written against. It need be neither served nor the storage version.
    pub hub_version: String,
    /// The other versions, each with the rules that join it to the hub.
    #[schemars(length(min = 1))]
    pub spokes: Vec<Spoke>,
    /// Named lists of rules, for the Include strategy to use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rule_sets: Vec<RuleSet>,
    /// Whether data that one version cannot hold is kept in annotations, and restored on the way back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preservation: Preservation,
    /// What identifies the items of lists whose schemas do not say, so that an item keeps its hidden fields when edited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub list_keys: Vec<ListKeys>,
    /// What to do about a field that has no rule and no place in the other version.
    #[serde(default)]
    pub unmapped_field_policy: UnmappedFieldPolicy,
    /// Why such fields may be dropped. Required with the policy Warn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmapped_field_reason: Option<String>,
    /// Makes errors of the warnings about data that would be lost or rejected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strict: bool,
    /// Single warnings that are known and accepted, so that strict can hold for the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub accept: Vec<Acceptance>,
}

/// A version other than the hub, and its rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spoke {
    /// A version of the target.
    pub version: String,
    /// Another spoke, which takes the hub's place in this spoke's rules, so that a chain of versions states each change once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<String>,
    /// The fields that only one of the two versions shows. Once it is given, any other such field is reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Hidden>,
    /// Fields that no rule names are copied if both versions declare them.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
}

/// A list of rules that Include can apply in several places.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleSet {
    /// What Include calls it.
    pub name: String,
    /// Their paths start wherever the set is included.
    pub rules: Vec<Rule>,
}

/// The fields that identify the items of one list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListKeys {
    /// The list, from the object's root. `[]` enters the items of a list or the values of a map on the way.
    pub path: String,
    /// The fields of an item that together identify it.
    #[schemars(length(min = 1))]
    pub keys: Vec<String>,
    /// The version that this is about. Left out, it is every version that has this list with these fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// What to do about a field that has no rule and no place in the other version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum UnmappedFieldPolicy {
    /// The config is not valid.
    #[default]
    Error,
    /// The field is dropped, with a warning.
    Warn,
}

/// What becomes of data that a version cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum Preservation {
    /// It is dropped.
    #[default]
    None,
    /// It is kept in annotations, and restored on the way back.
    Annotations,
    /// As `Annotations`, and an admission webhook puts back the annotations that a client drops.
    Guarded,
}

impl Preservation {
    /// Whether anything is preserved.
    pub fn is_on(self) -> bool {
        self != Self::None
    }
}

impl Rules {
    /// Whether the version is the hub or a spoke.
    pub fn has_version(&self, version: &str) -> bool {
        self.hub_version == version || self.spokes.iter().any(|spoke| spoke.version == version)
    }

    /// The version that a spoke's rules call the hub.
    pub fn counterpart<'r>(&'r self, spoke: &'r Spoke) -> &'r str {
        spoke.against.as_deref().unwrap_or(&self.hub_version)
    }

    /// The earliest version of the rule language in which these rules mean what they do here. An engine that knows only
    /// an earlier one would refuse or misread them.
    pub fn language_version(&self) -> i32 {
        let lists = self.spokes.iter().map(|spoke| &spoke.rules).chain(self.rule_sets.iter().map(|set| &set.rules));
        lists.flatten().map(Rule::language_version).max().unwrap_or(1)
    }
}

/// `rules:` with nothing after it is null in YAML, which the apiserver reads as absent.
fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Tells an explicit null from an absent key.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// The schema of a literal. A CRD may not hold the empty schema that `Value` would give.
fn any_json(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true, "nullable": true})
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
