//! What each strategy does, one file to a family. Each lowers its parameters, that is, turns them into the steps of
//! [`crate::plan::step`] for both directions.

mod cel;
mod embedded;
mod empty;
mod enums;
mod flow;
mod item_metadata;
mod lists;
mod literals;
mod maps;
mod metadata;
mod moves;
mod numbers;
mod patch;
mod reference;
mod text;
mod unions;
mod wrap;

use std::sync::Arc;

pub(super) use empty::omits_empty;
use serde_json::Value;

use crate::compile::{Field, Lowering};
use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Code, Note};
use crate::json::normalize_numbers;
use crate::kind::Kind;
use crate::language::{Block, Rule, Rules, strategy_table};
use crate::plan::step::Codec;
use crate::schema::Schema;
use crate::side::{Pair, Side};

/// Implemented by each strategy's parameter block.
pub(crate) trait Lower {
    /// Adds both directions of the rule. `None` means that it gave up, having reported why.
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()>;

    /// Whether the rule itself changes no value and leaves none out, whatever the rules nested in it do.
    fn only_moves(&self) -> bool {
        false
    }

    /// What is wrong whatever the schemas say, by parameter.
    fn check(&self, _rules: &Rules) -> Vec<(String, Note)> {
        Vec::new()
    }
}

macro_rules! dispatch {
    ($($(#[$doc:meta])* $name:ident, $field:ident = $key:literal: $block:ident;)*) => {
        /// The parameter block that matches the rule's strategy.
        pub(super) fn block_of(rule: &Rule) -> Option<&dyn Lower> {
            Some(match rule.block()? {
                $(Block::$name(block) => block,)*
            })
        }
    };
}

strategy_table!(dispatch);

/// For a remedy: the strategies that join a field of the hub and a field of the spoke that differ in type.
pub(super) fn strategies_between(hub: Kind, spoke: Kind) -> &'static str {
    use Kind::{Array, Boolean, IntOrString, Integer, Object, String};
    match (hub, spoke) {
        (Array, Object) => "SingletonArrayToObject or ArrayToMapByKey",
        (Object, Array) => "ObjectToSingletonArray or MapToArrayByKey",
        (Array, String) => "ListJoin or SingletonArrayToObject",
        (String, Array) => "ListSplit or ObjectToSingletonArray",
        (Array, _) => "SingletonArrayToObject",
        (_, Array) => "ObjectToSingletonArray",
        (Object, String) => "ObjectToScalar, FieldsToScalar or EmbeddedDocument",
        (String, Object) => "ScalarToObject, ScalarToFields or EmbeddedDocument",
        (Object, _) => "ObjectToScalar",
        (_, Object) => "ScalarToObject",
        (Integer, String | IntOrString) | (String | IntOrString, Integer) => "TypeCoerce, Duration or Quantity",
        (Boolean, _) | (_, Boolean) => "TypeCoerce or EnumRemap",
        _ => "TypeCoerce",
    }
}

fn invalid(parameter: &str, message: impl Into<String>, remedy: impl Into<String>) -> (String, Note) {
    (parameter.to_owned(), Note::error(Code::InvalidParameter, message, remedy))
}

/// A codec that works on parsed values.
fn on_value(convert: impl Fn(Value) -> Result<Option<Value>, ValueError> + Send + Sync + 'static) -> Codec {
    Box::new(move |node| Ok(convert(node.to_value()?)?.as_ref().map(Node::from_value)))
}

/// Fits a computed value to the field that it is written to, as the apiserver would on reading the reply.
/// Server-side apply does not prune, and preservation must see what pruning would take.
#[derive(Clone)]
struct Fitting {
    schema: Arc<Schema>,
    /// A value of the wrong type is an error, since preservation can keep what it came from.
    is_preserved: bool,
}

impl Fitting {
    fn new(cx: &Lowering<'_>, field: &Field) -> Self {
        Self { schema: field.schema.clone(), is_preserved: cx.is_preserved() }
    }

    fn fit(&self, mut value: Value) -> Result<Option<Value>, ValueError> {
        self.schema.prune(&mut value);
        normalize_numbers(&mut value);
        if self.is_preserved && !self.schema.fits(&value) {
            return Err(ValueError::new("the converted value does not have the types that its schema declares"));
        }
        Ok((!value.is_null() || self.schema.nullable).then_some(value))
    }

    fn node(&self, value: Option<Value>) -> Result<Option<Node<'static>>, ValueError> {
        Ok(value.map(|value| self.fit(value)).transpose()?.flatten().as_ref().map(Node::from_value))
    }
}

/// The path parameters of a rule that changes a value and may move it too: `path`, or `hubPath` and `spokePath`.
struct Location<'p>([&'p Option<String>; 3]);

impl Location<'_> {
    fn check(&self) -> Option<(String, Note)> {
        let valid = matches!(self.0, [Some(_), None, None] | [None, Some(_), Some(_)]);
        (!valid).then(|| {
            invalid("", "the field is not named, or is named twice", "give `path`, or both `hubPath` and `spokePath`")
        })
    }

    fn claim(&self, cx: &mut Lowering<'_>) -> Option<Pair<Field>> {
        match self.0 {
            [Some(path), ..] => Pair::from_fn(|side: Side| cx.claim(side, "path", path)).both(),
            [None, hub, spoke] => cx.claim_pair(hub.as_ref()?, spoke.as_ref()?),
        }
    }
}
