//! Leaves out the zero values and empty containers that a version's schema rejects.

use serde_json::{Map, Value};

use super::Lower;
use crate::budget;
use crate::compile::{Field, Lowering};
use crate::document::{Keyed, Node};
use crate::finding::Code;
use crate::language::{Block, OmitEmpty, Rule};
use crate::path::Path;
use crate::plan::step::{Action, Edited, Editor};
use crate::schema::Schema;
use crate::side::Side;

/// Whether this rule leaves them out of every object of this side.
pub(in crate::compile) fn omits_empty(rule: &Rule, side: Side) -> bool {
    rule.when.is_none() && matches!(rule.block(), Some(Block::OmitEmpty(omit)) if omit.exists_on == side)
}

impl Lower for OmitEmpty {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        if cx.rule.depth > 1 {
            let message = "OmitEmpty is about the whole object, so it cannot be nested or included";
            return cx.refuse("", Code::InvalidParameter, message, "move it to the spoke's own `rules`");
        }
        let mut root = Schema::clone(cx.schema(self.exists_on));
        root.properties.retain(|key, _| !Path::from_iter([key]).is_in_envelope());
        let places = RejectedZeros::of(&root)?;
        let editor: Editor =
            Box::new(move |_, result| Edited { is_changed: places.omit_in(result), errors: Vec::new() });
        cx.step(self.exists_on.other(), Action::Edit { read: None, editor, is_last: true });
        cx.lossy(self.exists_on.other(), "an empty value comes back absent");
        Some(())
    }
}

/// The places in a schema, and the ways to them, at which the zero value is not valid.
struct RejectedZeros {
    zero: Option<Value>,
    fields: Keyed<RejectedZeros>,
    /// Items and map values are never left out themselves, since that would change their list or map.
    each: Option<Box<RejectedZeros>>,
}

impl RejectedZeros {
    fn of(schema: &Schema) -> Option<Self> {
        budget::spend(budget::FIELD).ok()?;
        let fields = schema.properties.iter().filter_map(|(key, field)| Some((key.clone(), Self::of(field)?)));
        let (fields, zero): (Keyed<_>, _) = (fields.collect(), schema.rejected_zero());
        let each = schema.items.as_ref().or(schema.values.as_ref()).and_then(|each| Self::of(each));
        let each = each.filter(Self::has_any_inside).map(Box::new);
        Some(Self { zero, fields, each }).filter(|found| found.zero.is_some() || found.has_any_inside())
    }

    fn has_any_inside(&self) -> bool {
        self.fields.iter().next().is_some() || self.each.is_some()
    }

    /// Returns whether anything went.
    fn omit_in(&self, node: &mut Node<'_>) -> bool {
        let mut is_changed = false;
        if !self.has_any_inside() || budget::spend(1).is_err() {
        } else if let Some(object) = node.as_object() {
            object.fields.retain_mut(|(key, field)| {
                let named = self.fields.get(key);
                is_changed |= named.or(self.each.as_deref()).is_some_and(|inner| inner.omit_in(field));
                let goes = named.and_then(|inner| inner.zero.as_ref()).is_some_and(|zero| is_zero(field, zero));
                is_changed |= goes;
                !goes
            });
        } else if let Some((each, list)) = self.each.as_ref().zip(node.as_list()) {
            list.open_items();
            list.items.iter_mut().for_each(|item| is_changed |= each.omit_in(item));
        }
        is_changed
    }
}

/// A container is not parsed just to learn that it is not empty.
fn is_zero(node: &mut Node<'_>, zero: &Value) -> bool {
    match zero {
        Value::Object(_) => node.as_object().is_some_and(|object| object.fields.is_empty()),
        Value::Array(_) => node.as_list().is_some_and(|list| list.items.is_empty()),
        _ => node.equals(zero),
    }
}

/// For a rule that takes a field out of the result: an object around it that must have fields goes with the last one.
pub(super) fn omit_parents_left_empty(cx: &mut Lowering<'_>, field: &Field) {
    for length in (1..field.path.len()).rev() {
        let path = Path::from_iter(&field.path[..length]);
        if cx.schema(field.side).at(&path).is_none_or(|parent| parent.min_size.unwrap_or(0) == 0) {
            break;
        }
        cx.step(field.side.other(), Action::Omit { path, value: Map::new().into() });
    }
}
