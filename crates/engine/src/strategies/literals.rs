//! Fields whose value comes from the rule and not from the other version, or goes nowhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fitting, Lens, invalid, on_value};
use crate::analysis::{Field, Lowering, Use};
use crate::document::Node;
use crate::finding::{Code, Note};
use crate::language::{Rules, any_json, is_default, present};
use crate::plan::carry::Carry;
use crate::plan::step::{Action, Function, Move, Placement};
use crate::side::Side;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DefaultValue {
    /// The field.
    path: String,
    /// The version that has the field.
    exists_on: Side,
    /// Written on every conversion to that version.
    #[schemars(schema_with = "any_json")]
    default: Value,
}

impl Lens for DefaultValue {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        inject(cx, self.exists_on, &self.path, "default", &self.default)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Constant {
    /// The field.
    path: String,
    /// The version that has the field.
    exists_on: Side,
    /// Written on every conversion to that version.
    #[schemars(schema_with = "any_json")]
    value: Value,
}

impl Lens for Constant {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        inject(cx, self.exists_on, &self.path, "value", &self.value)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delete {
    /// The field.
    path: String,
    /// The version that has the field.
    exists_on: Side,
}

impl Lens for Delete {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        drop_field(cx, self.exists_on, &self.path).map(drop)
    }
}

fn drop_field(cx: &mut Lowering<'_>, side: Side, path: &str) -> Option<Field> {
    cx.list(side.other(), path);
    let field = cx.field(side, "path", path)?;
    cx.claim_field(&field, Use::Drops);
    cx.discard(&field);
    cx.lossy(side, format!("{} is dropped", field.full));
    Some(field)
}

fn inject(cx: &mut Lowering<'_>, side: Side, path: &str, parameter: &str, value: &Value) -> Option<()> {
    let field = drop_field(cx, side, path)?;
    cx.check_literal(parameter, value, &field.schema, &field.full);
    warn_of_injection(cx, &field);
    // Server-side apply converts objects that lack `spec` or `status` altogether; those gain nothing.
    let section = field
        .path
        .first()
        .filter(|key| cx.is_at_root() && field.path.len() > 1 && cx.schema(side.other()).field(key).is_some())
        .cloned();
    write_literal(cx, &field, value, Placement::Set, section);
    Some(())
}

fn write_literal(cx: &mut Lowering<'_>, field: &Field, value: &Value, placement: Placement, needs: Option<String>) {
    let mut value = value.clone();
    field.schema.prune(&mut value);
    let literal = Node::from_value(&value);
    let function: Function = Box::new(move |source| {
        let applies = needs.as_ref().is_none_or(|key| source.find(&[key]).is_some());
        Ok(vec![applies.then(|| literal.clone())])
    });
    cx.step(
        field.side.other(),
        Action::Compute { reads: Vec::new(), writes: vec![field.path.clone()], function, placement },
    );
}

fn warn_of_injection(cx: &mut Lowering<'_>, field: &Field) {
    if !cx.is_preserved() && !cx.is_required(field) && field.schema.default.is_none() {
        let message = format!(
            "{} is made up on the way to {}, so server-side apply cannot remove it there",
            field.full,
            cx.version(field.side)
        );
        let remedy = "give the field a schema default and use Delete, or turn on preservation";
        cx.report("", Note::warning(Code::InjectedValue, message, remedy).about(&field.full));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fill {
    /// The fields to fill, in order, once every other rule has written. They stay free for other rules.
    #[schemars(length(min = 1))]
    paths: Vec<String>,
    /// The version in which they are filled.
    exists_on: Side,
    /// The value to fill with.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_json")]
    value: Option<Value>,
    /// Instead of a value, a field of the other version to take it from.
    #[serde(default, skip_serializing_if = "is_default")]
    from: Option<String>,
    /// Fills even where the field's parent is absent, by creating it.
    #[serde(default, skip_serializing_if = "is_default")]
    create_parents: bool,
}

impl Lens for Fill {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let (side, placement) = (self.exists_on, Placement::Fill { create_parents: self.create_parents });
        let source = match &self.from {
            Some(from) => Some(cx.field(side.other(), "from", from)?),
            None => None,
        };
        for (index, path) in self.paths.iter().enumerate() {
            let Some(field) = cx.field(side, &format!("paths/{index}"), path) else { continue };
            if let Some(source) = &source {
                if !field.schema.kind.holds(source.schema.kind) {
                    cx.expect_kind(source, &[field.schema.kind])?;
                }
                let fitting = Fitting::new(cx, &field);
                let action = cx.moving(source, &field, Carry::Copy, Some(on_value(move |value| fitting.fit(value))));
                cx.step(source.side, Action::Move(Move { placement, ..action }));
            } else if let Some(value) = &self.value {
                // An empty object may be there only for later paths to fill.
                if value.as_object().is_none_or(|fields| !fields.is_empty()) || !field.schema.fits(value) {
                    cx.check_literal("value", value, &field.schema, &field.full);
                }
                warn_of_injection(cx, &field);
                write_literal(cx, &field, value, placement, None);
            }
        }
        cx.lossy(side.other(), "a field that was absent may come back filled");
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let ambiguous = self.value.is_some() == self.from.is_some();
        ambiguous
            .then(|| invalid("", "it is not clear what to fill with", "give one of `value` and `from`"))
            .into_iter()
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Omit {
    /// The fields. They stay free for other rules, which see the value where the field is absent and its parent is not.
    #[schemars(length(min = 1))]
    paths: Vec<String>,
    /// The version that leaves them out.
    exists_on: Side,
    /// What an absent field means in that version.
    #[schemars(schema_with = "any_json")]
    value: Value,
}

impl Lens for Omit {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let side = self.exists_on;
        for (index, path) in self.paths.iter().enumerate() {
            let Some(field) = cx.field(side, &format!("paths/{index}"), path) else { continue };
            if !field.schema.fits(&self.value) {
                cx.check_literal("value", &self.value, &field.schema, &field.full);
            }
            cx.step(side, Action::Assume { path: field.path.clone(), value: self.value.clone() });
            cx.step(side.other(), Action::Omit { path: field.path, value: self.value.clone() });
        }
        cx.lossy(
            side,
            format!("an explicit {} comes back absent, and an absent field of the other version explicit", self.value),
        );
        Some(())
    }
}
