//! A value that one version has bare, and the other inside an object.

use std::borrow::Cow;

use serde_json::Value;

use super::Lower;
use crate::compile::{Depth, Field, Lowering};
use crate::document::{Node, Object};
use crate::finding::{Code, Note, suggest};
use crate::kind::Kind;
use crate::language::{NestedRules, Wrapped};
use crate::plan::carry::{Carry, WhenEmpty};
use crate::plan::step::{Action, Codec, Move, Null};
use crate::side::{Pair, Side};

impl<const OBJECT_ON_HUB: bool> Lower for Wrapped<OBJECT_ON_HUB> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let object_side = Side::hub_if(OBJECT_ON_HUB);
        let (object, bare) = (&fields[object_side], &fields[object_side.other()]);
        cx.expect_kind(object, &[Kind::Object])?;
        let inner = cx.field_of(object, "key", &self.key)?;
        let values = Pair::oriented(object_side, inner.clone(), bare.clone());
        for (from, carry) in cx.contents(&values, &NestedRules::default(), Depth::Deep).into_sides() {
            let action = if from == object_side {
                self.unwrapping(cx, object, bare, carry)
            } else {
                let null = if inner.schema.nullable { Null::Encode } else { Null::Omit };
                let wrap = self.wrapper(cx, object);
                Move { to: object.path.clone(), null, ..cx.moving(bare, &inner, carry, Some(wrap)) }
            };
            cx.step(from, Action::Move(action));
        }

        for key in object.schema.properties.keys().filter(|key| **key != self.key) {
            cx.hide(object_side, &object.full.child(key));
        }
        if object.schema.other_fields().is_some() {
            cx.hide_in_part(object_side, &object.full.each());
        }
        if object.schema.properties.keys().any(|key| *key != self.key) {
            cx.lossy(object_side, format!("the fields of {} other than `{}` are dropped", object.full, self.key));
        } else if object.schema.other_fields().is_some() {
            cx.inexact(object_side, format!("the keys of {} other than `{}` are dropped", object.full, self.key));
        }
        if object.schema.nullable && bare.schema.nullable {
            cx.inexact(object_side, format!("a null {} cannot be told from a null inside it", object.full));
        }
        Some(())
    }
}

impl<const OBJECT_ON_HUB: bool> Wrapped<OBJECT_ON_HUB> {
    fn unwrapping(&self, cx: &mut Lowering<'_>, object: &Field, bare: &Field, carry: Carry) -> Move {
        // The other fields are lost, which nobody has agreed to for one that is newer than the rules.
        let newer = object.schema.properties.iter().filter(|(_, field)| field.newly_declared && !cx.is_preserved());
        let named = newer.map(|(key, _)| (key.clone(), Carry::DropUnlessStoring)).chain([(self.key.clone(), carry)]);
        let carry = Carry::fields(named.collect(), Carry::Copy, WhenEmpty::Keep);
        let (key, nullable) = (self.key.clone(), bare.schema.nullable);
        let unwrap: Codec = Box::new(move |mut object| {
            Ok(object.as_object().and_then(|object| object.remove(&key)).filter(|value| nullable || !value.is_null()))
        });
        cx.moving(object, bare, carry, Some(unwrap))
    }

    fn wrapper(&self, cx: &mut Lowering<'_>, object: &Field) -> Codec {
        let mut defaults = self.defaults_for_other_keys.clone();
        defaults.remove(&self.key);
        for (key, value) in &defaults {
            if let Some(field) = object.child(key) {
                cx.check_literal("defaultsForOtherKeys", value, &field.schema, &field.full);
            } else {
                let message = format!("there is no field {}", object.full.child(key));
                let remedy = suggest(key, object.schema.properties.keys().map(String::as_str));
                cx.report("defaultsForOtherKeys", Note::strict(Code::InvalidLiteral, message, remedy));
            }
        }
        let mut defaults = Value::Object(defaults);
        object.schema.prune(&mut defaults);
        let defaults = defaults.as_object().into_iter().flatten();
        let defaults: Vec<_> = defaults.map(|(key, value)| (Cow::from(key.clone()), Node::from_value(value))).collect();
        let key = self.key.clone();
        Box::new(move |value| {
            let mut object = Object { fields: defaults.clone(), ..Object::default() };
            *object.slot(key.clone()) = value;
            Ok(Some(Node::Object(object)))
        })
    }
}
