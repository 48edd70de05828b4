//! The strategies, one file to a family. Each lowers its parameters to the steps of [`crate::plan::step`].

pub(crate) mod cel;
pub(crate) mod embedded;
pub(crate) mod enums;
pub(crate) mod flow;
pub(crate) mod lists;
pub(crate) mod literals;
pub(crate) mod maps;
pub(crate) mod metadata;
pub(crate) mod moves;
pub(crate) mod numbers;
pub(crate) mod patch;
pub(crate) mod reference;
pub(crate) mod text;
pub(crate) mod wrap;

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::analysis::{Field, Lowering};
use crate::document::Node;
use crate::finding::{Code, Note};
use crate::language::{NestedRules, Rules};
use crate::plan::Fault;
use crate::plan::step::Codec;
use crate::schema::Schema;
use crate::side::{Pair, Side};
use crate::values::normalize_numbers;

/// A strategy's parameter block.
pub(crate) trait Lens {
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

    /// The lists of rules inside it, by parameter.
    fn nested(&self) -> Vec<(String, &NestedRules)> {
        Vec::new()
    }

    /// Changes what exchanging the words "hub" and "spoke" in the block's keys has not.
    fn finish_mirror(&self, _block: &mut Map<String, Value>) {}

    /// Whether any rule does the same with hub and spoke exchanged.
    fn has_mirror(&self) -> bool {
        true
    }
}

fn invalid(parameter: &str, message: impl Into<String>, remedy: impl Into<String>) -> (String, Note) {
    (parameter.to_owned(), Note::error(Code::InvalidParameter, message, remedy))
}

/// A codec that works on parsed values.
fn on_value(convert: impl Fn(Value) -> Result<Option<Value>, Fault> + Send + Sync + 'static) -> Codec {
    Box::new(move |node| Ok(convert(node.to_value()?)?.as_ref().map(Node::from_value)))
}

/// Fits a computed value to the field that it is written to, as the apiserver would on reading the reply.
/// Server-side apply does not prune, and preservation must see what pruning would take.
#[derive(Clone)]
struct Fitting {
    schema: Arc<Schema>,
    /// A value of the wrong type is a fault, since preservation can keep what it came from.
    is_preserved: bool,
}

impl Fitting {
    fn new(cx: &Lowering<'_>, field: &Field) -> Self {
        Self { schema: field.schema.clone(), is_preserved: cx.is_preserved() }
    }

    fn fit(&self, mut value: Value) -> Result<Option<Value>, Fault> {
        self.schema.prune(&mut value);
        normalize_numbers(&mut value);
        if self.is_preserved && !self.schema.fits(&value) {
            return Err(Fault::new("the converted value does not have the types that its schema declares"));
        }
        Ok((!value.is_null() || self.schema.nullable).then_some(value))
    }

    fn node(&self, value: Option<Value>) -> Result<Option<Node<'static>>, Fault> {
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
