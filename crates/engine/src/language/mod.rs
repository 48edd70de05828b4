//! Rules as users write them. These are wire types: analysis gives them their meaning.

mod mirror;
mod rule;
mod when;

pub(crate) use rule::NestedRules;
pub use rule::{Rule, Strategy};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
pub(crate) use when::When;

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spoke {
    /// A version of the target.
    pub version: String,
    /// Another spoke, which takes the hub's place in this spoke's rules, so that a chain of versions states each change once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<String>,
    /// Fields that no rule names are copied if both versions declare them.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleSet {
    /// What Include calls it.
    pub name: String,
    /// Their paths start wherever the set is included.
    pub rules: Vec<Rule>,
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnmappedFieldPolicy {
    #[default]
    Error,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preservation {
    #[default]
    None,
    Annotations,
    Guarded,
}

impl Preservation {
    pub fn is_on(self) -> bool {
        self != Self::None
    }
}

impl Rules {
    /// The version that a spoke's rules call the hub.
    pub fn counterpart<'r>(&'r self, spoke: &'r Spoke) -> &'r str {
        spoke.against.as_deref().unwrap_or(&self.hub_version)
    }
}

/// Defaults are left out of the serialised form, so that adding a parameter changes no revision's hash.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `rules:` with nothing after it is null in YAML, which the apiserver reads as absent.
fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Tells an explicit null from an absent key.
pub(crate) fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// The schema of a literal. A CRD may not hold the empty schema that `Value` would give.
pub(crate) fn any_json(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true, "nullable": true})
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
