//! Fields whose value comes from the rule and not from the other version, or goes nowhere.

use serde_json::Value;

use super::empty::omit_parents_left_empty;
use super::{Fitting, Lower, invalid, on_value};
use crate::compile::{Field, Lowering, Use};
use crate::document::Node;
use crate::finding::{Code, Note};
use crate::language::{Constant, DefaultValue, Delete, Fill, Omit, Rules};
use crate::plan::carry::Carry;
use crate::plan::step::{Action, Function, Move, Placement};
use crate::side::Side;

impl Lower for DefaultValue {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        inject(cx, self.exists_on, &self.path, "default", &self.default)
    }
}

impl Lower for Constant {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        inject(cx, self.exists_on, &self.path, "value", &self.value)
    }
}

impl Lower for Delete {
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
        let is_fill = cx.rule.strategy == Some(crate::language::Strategy::Fill);
        let instead = if is_fill { "remove this rule" } else { "use Delete" };
        let preserve = crate::compile::facts::how_to_preserve(cx.facts.has_preservation);
        let remedy = format!("give the field a schema default and {instead}, or {preserve}");
        cx.report("", Note::warning(Code::InjectedValue, message, remedy).about(&field.full));
    }
}

impl Lower for Fill {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let side = self.exists_on;
        let source = match &self.from {
            Some(from) => Some(cx.field(side.other(), "from", from)?),
            None => None,
        };
        for (index, path) in self.paths.iter().enumerate() {
            let Some(field) = cx.field(side, &format!("paths/{index}"), path) else { continue };
            let is_slot = cx.is_at_root() && field.path.is_metadata_slot();
            let placement = Placement::Fill { create_parents: self.create_parents || is_slot };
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

impl Lower for Omit {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let side = self.exists_on;
        for (index, path) in self.paths.iter().enumerate() {
            let Some(field) = cx.field(side, &format!("paths/{index}"), path) else { continue };
            if !field.schema.fits(&self.value) {
                cx.check_literal("value", &self.value, &field.schema, &field.full);
            }
            cx.step(side, Action::Assume { path: field.path.clone(), value: self.value.clone() });
            cx.step(side.other(), Action::Omit { path: field.path.clone(), value: self.value.clone() });
            omit_parents_left_empty(cx, &field);
        }
        cx.lossy(
            side,
            format!("an explicit {} comes back absent, and an absent field of the other version explicit", self.value),
        );
        Some(())
    }
}
