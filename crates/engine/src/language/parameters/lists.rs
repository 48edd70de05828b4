//! Lists that the other version has in another shape: as one object, as a map, or with one item lifted out.

use std::mem::swap;

use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::Value;

use super::{Parameters, PathEdit};
use crate::json::is_default;
use crate::language::{NestedRules, Rule, any_object};
use crate::side::Side;

/// One version has a list of one; the other has the item.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct Singleton<const LIST_ON_HUB: bool> {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// Makes an empty list an empty object, instead of leaving the field out.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub empty_as_object: bool,
    /// Rules for what is inside the item. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

/// The hub has a list of one; the spoke has the item.
pub type SingletonArrayToObject = Singleton<true>;
/// The hub has an object; the spoke has it in a list of one.
pub type ObjectToSingletonArray = Singleton<false>;

impl<const LIST_ON_HUB: bool> Parameters for Singleton<LIST_ON_HUB> {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, spoke_path: hub_path, empty_as_object, rules } = self;
        Some(if LIST_ON_HUB {
            Singleton::<false> { hub_path, spoke_path, empty_as_object, rules }.into()
        } else {
            Singleton::<true> { hub_path, spoke_path, empty_as_object, rules }.into()
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        vec![("rules".to_owned(), &mut self.rules)]
    }
}

/// One version has a list of objects; the other has a map of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct Keyed<const LIST_ON_HUB: bool> {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The field of an item that is its key in the map.
    pub key_field: String,
    /// Rules for what is inside each item. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

/// The hub has a list of objects; the spoke has a map of them.
pub type ArrayToMapByKey = Keyed<true>;
/// The hub has a map of objects; the spoke has a list of them.
pub type MapToArrayByKey = Keyed<false>;

impl<const LIST_ON_HUB: bool> Parameters for Keyed<LIST_ON_HUB> {
    fn mirrored(self) -> Option<Rule> {
        let Self { hub_path: spoke_path, spoke_path: hub_path, key_field, rules } = self;
        Some(if LIST_ON_HUB {
            Keyed::<false> { hub_path, spoke_path, key_field, rules }.into()
        } else {
            Keyed::<true> { hub_path, spoke_path, key_field, rules }.into()
        })
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        vec![("rules".to_owned(), &mut self.rules)]
    }
}

/// One version has a particular item in a list; the other has it as a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into), on(NestedRules, into))]
#[non_exhaustive]
pub struct ListItem {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The version whose path is the list. The list's other items stay free for other rules.
    pub list_on: Side,
    /// The fields that mark the item. The first item that has them is taken; on the way back it is appended.
    #[serde(rename = "match")]
    #[schemars(schema_with = "any_object")]
    pub marks: Map<String, Value>,
    /// The item's field that holds the value. Left out, the value is the item without its marks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_key: Option<String>,
    /// Rules for what is inside the value. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub rules: NestedRules,
}

impl Parameters for ListItem {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        self.list_on = self.list_on.other();
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        vec![("rules".to_owned(), &mut self.rules)]
    }
}
