//! The rules that some strategies hold.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Rule, Strategy};
use crate::finding::pointer_segment;
use crate::json;

/// Rules inside a rule. A CRD's schema cannot recurse, so the apiserver lets anything through here. They stay
/// JSON until analysis, where a malformed one is a finding instead of a config that cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Option<Vec<Value>>")]
pub struct NestedRules(Vec<Value>);

impl From<Option<Vec<Value>>> for NestedRules {
    fn from(rules: Option<Vec<Value>>) -> Self {
        let mut rules = rules.unwrap_or_default();
        // The short and the long form of a rule then have one hash.
        for rule in &mut rules {
            visit(rule, name_strategy);
        }
        Self(rules)
    }
}

impl From<Vec<Rule>> for NestedRules {
    fn from(rules: Vec<Rule>) -> Self {
        Self(rules.iter().map(json::to_value).collect())
    }
}

impl NestedRules {
    /// The rules, or `None` if one of them cannot be read.
    pub fn rules(&self) -> Option<Vec<Rule>> {
        self.0.iter().map(|rule| Rule::deserialize(rule).ok()).collect()
    }

    /// The rules that can be read.
    pub(super) fn readable(&self) -> impl Iterator<Item = Rule> {
        self.0.iter().filter_map(|rule| Rule::deserialize(rule).ok())
    }

    /// Puts each rule in its short form. One with a misspelt key stays as it is, for its author to find that key.
    pub(super) fn shorten(&mut self) {
        let well_spelt = self.parse().map(|parsed| parsed.ok().filter(|(_, unknown)| unknown.is_empty()));
        let short: Vec<_> = well_spelt.map(|parsed| parsed.map(|(rule, _)| rule.short_form())).collect();
        for (old, new) in self.0.iter_mut().zip(short) {
            *old = new.unwrap_or_else(|| old.take());
        }
    }

    /// Works on the JSON in place, because the rules may be malformed or past a limit.
    pub(super) fn remove_reasons(&mut self) {
        self.0.iter_mut().for_each(|rule| visit(rule, |rule| drop(rule.remove("reason"))));
    }

    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each rule, with the pointers to any keys in it that mean nothing.
    pub(crate) fn parse(&self) -> impl Iterator<Item = Result<(Rule, Vec<String>), serde_json::Error>> {
        self.0.iter().map(|rule| {
            let mut unknown = Vec::new();
            let rule = serde_ignored::deserialize(rule, |path| unknown.push(pointer(&path)))?;
            Ok((rule, unknown))
        })
    }
}

/// Edits a rule and those inside it. It goes only where rules can be, because a literal may look like one.
fn visit(rule: &mut Value, edit: fn(&mut Map<String, Value>)) {
    let Some(rule) = rule.as_object_mut() else { return };
    edit(rule);
    for block in rule.values_mut() {
        items(block, "rules").for_each(|inner| visit(inner, edit));
        for parts in ["cases", "branches"] {
            items(block, parts).flat_map(|part| items(part, "rules")).for_each(|inner| visit(inner, edit));
        }
    }
}

fn name_strategy(rule: &mut Map<String, Value>) {
    if !rule.contains_key("strategy")
        && let [only] = Strategy::ALL.iter().filter(|it| rule.contains_key(it.block_key())).collect::<Vec<_>>()[..]
    {
        rule.insert("strategy".to_owned(), only.as_str().into());
    }
}

fn items<'v>(object: &'v mut Value, key: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

fn pointer(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}/{index}", pointer(parent)),
        Path::Map { parent, key } => format!("{}/{}", pointer(parent), pointer_segment(key)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => pointer(parent),
    }
}

impl JsonSchema for NestedRules {
    fn schema_name() -> Cow<'static, str> {
        "NestedRules".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": super::any_object(generator)})
    }
}
