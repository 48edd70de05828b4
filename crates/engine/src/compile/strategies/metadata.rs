//! A field that the other version keeps in an annotation or a label.

use serde_json::Value;

use super::{Fitting, Lower, invalid, on_value};
use crate::compile::{Lowering, Use};
use crate::document::parse_value;
use crate::error::ValueError;
use crate::finding::{Code, Note};
use crate::json::go_json;
use crate::kind::Kind;
use crate::language::{HubField, Rules, Serialization, SpokeField};
use crate::path::Path;
use crate::plan::carry::Carry;
use crate::plan::step::{Action, Move, Null};
use crate::side::Side;
use crate::values::names::{KEY_SYNTAX, is_valid_slot};

impl<const IS_LABEL: bool> HubField<IS_LABEL> {
    fn slot(&self) -> Slot<'_> {
        Slot { is_label: IS_LABEL, key: &self.key, serialization: self.serialization }
    }
}

impl<const IS_LABEL: bool> Lower for HubField<IS_LABEL> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        self.slot().lower(cx, Side::Hub, &self.hub_path, true, self.restore_on_reverse)
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        self.slot().check().into_iter().collect()
    }
}

impl<const IS_LABEL: bool> SpokeField<IS_LABEL> {
    fn slot(&self) -> Slot<'_> {
        Slot { is_label: IS_LABEL, key: &self.key, serialization: self.serialization }
    }
}

impl<const IS_LABEL: bool> Lower for SpokeField<IS_LABEL> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        self.slot().lower(cx, Side::Spoke, &self.spoke_path, self.stash_on_reverse, true)
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let json_label = (IS_LABEL && self.serialization == Serialization::Json).then(|| {
            invalid(
                "serialization",
                "FromLabel cannot read JSON",
                "use `String` for a string, or else TypeCoerce with the label's path",
            )
        });
        self.slot().check().into_iter().chain(json_label).collect()
    }
}

impl Serialization {
    /// `None` if the value is said by there being no label or annotation.
    pub(super) fn write(self, value: Value) -> Result<Option<String>, ValueError> {
        match (self, value) {
            (Self::Json, value) => Ok(Some(go_json(&value))),
            (Self::String, Value::String(text)) => Ok(Some(text)),
            (Self::String, _) => Err(ValueError::new("only a string can be written as String")),
            (Self::Presence, Value::Bool(is_set)) => Ok(is_set.then(|| "true".to_owned())),
            (Self::Presence, _) => Err(ValueError::new("only a boolean can be written as Presence")),
        }
    }

    pub(super) fn read(self, text: Value, fitting: &Fitting) -> Result<Option<Value>, ValueError> {
        match (self, text.as_str()) {
            (Self::Json, Some(json)) => fitting.fit(parse_value(json)?),
            (Self::Presence, _) => Ok(Some(true.into())),
            _ => Ok(Some(text)),
        }
    }
}

#[derive(Clone, Copy)]
struct Slot<'p> {
    is_label: bool,
    key: &'p str,
    serialization: Serialization,
}

impl Slot<'_> {
    fn map(self) -> &'static str {
        if self.is_label { "labels" } else { "annotations" }
    }

    fn check(self) -> Option<(String, Note)> {
        (!is_valid_slot(self.map(), self.key, ""))
            .then(|| invalid("key", format!("`{}` is not a valid key", self.key), KEY_SYNTAX))
    }

    fn lower(self, cx: &mut Lowering<'_>, side: Side, path: &str, stores: bool, loads: bool) -> Option<()> {
        let Self { is_label, serialization, .. } = self;
        let field = cx.claim(side, &format!("{}Path", side.name()), path)?;
        if !cx.is_at_root() {
            let message = "a nested rule cannot reach the object's metadata";
            return cx.refuse(
                "",
                Code::InvalidParameter,
                message,
                "make it a top-level rule, or use ItemMetadata for a field of each item of a list",
            );
        }
        let slot = cx.resolve(side.other(), "key", Path::from_iter(["metadata", self.map(), self.key]))?;
        cx.claim_field(&slot, Use::Moves);
        match serialization {
            Serialization::String => cx.expect_kind(&field, &[Kind::String, Kind::IntOrString])?,
            Serialization::Json
                if is_label && stores && matches!(field.schema.kind, Kind::String | Kind::Object | Kind::Array) =>
            {
                let message = format!(
                    "{} as JSON is never a valid label value, so every object that has it will fail",
                    field.full
                );
                cx.report(
                    "serialization",
                    Note::strict(Code::TypeMismatch, message, "use `String` for a string, or an annotation"),
                );
            }
            Serialization::Json => {}
            Serialization::Presence => {
                cx.expect_kind(&field, &[Kind::Boolean])?;
                cx.lossy(side, "false comes back absent");
                cx.lossy(side.other(), format!("the value of `{}` comes back as \"true\"", self.key));
            }
        }

        if stores {
            let store = on_value(move |value| Ok(serialization.write(value)?.map(Value::from)));
            let action = match serialization {
                Serialization::Json => Move {
                    to: slot.path.clone(),
                    null: Null::Encode,
                    ..cx.moving(&field, &field, Carry::Copy, Some(store))
                },
                Serialization::String | Serialization::Presence => cx.moving(&field, &slot, Carry::Copy, Some(store)),
            };
            cx.step(side, Action::Move(action));
        } else {
            cx.discard(&field);
        }
        if loads {
            let fitting = Fitting::new(cx, &field);
            let load = on_value(move |text| serialization.read(text, &fitting));
            let action = cx.moving(&slot, &field, Carry::Copy, Some(load));
            cx.step(slot.side, Action::Move(action));
        }
        if !(stores && loads) {
            cx.lossy(Side::Spoke, format!("{} is not carried back", field.full));
        }
        Some(())
    }
}
