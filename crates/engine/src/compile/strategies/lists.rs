//! Lists that the other version has in another shape: as one object, as a map, or with one item lifted out.

use std::collections::HashSet;
use std::sync::Arc;

use super::Lower;
use crate::compile::{Depth, Field, Lowering, Use};
use crate::document::{Identity, List, Node, Object};
use crate::error::ValueError;
use crate::finding::Code;
use crate::kind::Kind;
use crate::language::{Keyed, ListItem, Singleton};
use crate::plan::carry::Carry;
use crate::plan::step::{Action, Codec, Move, Null, Placement, Read};
use crate::schema::{ListType, Schema};
use crate::side::{Pair, Side};

impl<const LIST_ON_HUB: bool> Lower for Singleton<LIST_ON_HUB> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let (side, other) = (Side::hub_if(LIST_ON_HUB), Side::hub_if(!LIST_ON_HUB));
        let list = &fields[side];
        cx.expect_kind(list, &[Kind::Array])?;
        if self.empty_as_object {
            cx.expect_kind(&fields[other], &[Kind::Object])?;
        }
        // A null object stands for a null list, never for a null item.
        let object = Arc::new(Schema { nullable: false, ..Schema::clone(&fields[other].schema) });
        let items = Pair::oriented(side, list.each(), Field { schema: object, ..fields[other].clone() });
        let empty_as_object = self.empty_as_object;
        for (from, carry) in cx.contents(&items, &self.rules, Depth::Deep).into_sides() {
            let (carry, codec): (Carry, Codec) = if from == side {
                let needs_fields = fields[other].schema.min_size.is_some_and(|min| min > 0);
                let first: Codec = Box::new(move |list| {
                    let empty = || empty_as_object.then(|| Node::Object(Object::default()));
                    let mut first = list.into_items().ok().and_then(|items| items.into_iter().next().or_else(empty));
                    first.take_if(|item| needs_fields && item.as_object().is_some_and(|it| it.fields.is_empty()));
                    Ok(first)
                });
                (Carry::items(carry), first)
            } else {
                (carry, Box::new(|item| Ok(Some(Node::implied_list(item, Identity::Only)))))
            };
            cx.convey(&fields, from, carry, Some(codec));
        }
        if list.schema.max_size.is_none_or(|max| max > 1) {
            cx.lossy(side, format!("{} has no `maxItems: 1`, and all but its first item are dropped", list.full));
        } else if empty_as_object && list.schema.min_size.is_none_or(|min| min == 0) {
            cx.lossy(side, "an empty list comes back with an empty item");
        }
        Some(())
    }
}

impl<const LIST_ON_HUB: bool> Lower for Keyed<LIST_ON_HUB> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let (side, key) = (Side::hub_if(LIST_ON_HUB), &self.key_field);
        let (list, map) = (&fields[side], &fields[side.other()]);
        cx.expect_kind(list, &[Kind::Array])?;
        cx.expect_kind(map, &[Kind::Object])?;
        let (mut item, mut value) = (list.each(), map.each());
        Pair::from_fn(|on| cx.expect_kind(if on == side { &item } else { &value }, &[Kind::Object])).both()?;
        let key_field = cx.field_of(&item, "keyField", key)?;
        cx.expect_kind(&key_field, &[Kind::String, Kind::IntOrString])?;
        if map.schema.other_fields().is_none() {
            let message = format!("{} has only named fields, so it cannot hold arbitrary keys", map.full);
            return cx.refuse(
                &map.parameter,
                Code::TypeMismatch,
                message,
                "give it `additionalProperties` in place of `properties`",
            );
        }
        if value.schema.properties.contains_key(key) {
            cx.inexact(map.side, format!("a value's own `{key}` does not come back"));
        }
        // The key is carried as though the map's values had it too, and the codecs move it.
        Arc::make_mut(&mut value.schema).properties.insert(key.clone(), key_field.schema);
        for keyed in [&mut item, &mut value] {
            Arc::make_mut(&mut keyed.schema).required.push(key.clone());
        }

        for (from, carry) in cx.contents(&Pair::oriented(side, item, value), &self.rules, Depth::Deep).into_sides() {
            let key = key.clone();
            if from == side {
                cx.convey(&fields, from, Carry::items(carry), Some(Box::new(move |list| to_map(list, &key).map(Some))));
            } else {
                cx.convey(&fields, from, Carry::values(carry), Some(Box::new(move |map| to_list(map, &key).map(Some))));
            }
        }
        cx.lossy(map.side, "a map has no order, so the list comes out sorted by key");
        if !matches!(list.schema.list_type, ListType::Map(_)) {
            cx.loses_silently(side);
        }
        Some(())
    }
}

fn to_map<'a>(mut list: Node<'a>, key_field: &str) -> Result<Node<'a>, ValueError> {
    list.as_list().into_iter().for_each(List::open_items);
    let (mut map, mut seen) = (Object::default(), HashSet::new());
    for item in list.into_items()? {
        let mut item = item.into_object()?;
        let key = item.remove(key_field).ok_or_else(|| ValueError::new(format!("an item has no `{key_field}`")))?;
        let key = key.expect_str()?.into_owned();
        if !seen.insert(key.clone()) {
            return Err(ValueError::new(format!("two items have the same `{key_field}`")).showing(key));
        }
        map.fields.push((key.into(), Node::Object(item)));
    }
    Ok(Node::Object(map))
}

fn to_list<'a>(map: Node<'a>, key_field: &str) -> Result<Node<'a>, ValueError> {
    let mut entries = map.into_object()?.fields;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let items = entries.into_iter().map(|(key, value)| {
        let mut item = value.into_object()?;
        let slot = item.slot(key_field.to_owned());
        if !slot.is_null() && slot.as_str().as_ref() != Some(&key) {
            return Err(ValueError::new(format!("a value's own `{key_field}` differs from its key")).showing(key));
        }
        *slot = Node::string(&key);
        Ok(Node::Object(item))
    });
    Ok(Node::List(List {
        items: items.collect::<Result<_, _>>()?,
        implied: false,
        was_kept: false,
        identity: Identity::Key(key_field.to_owned().into()),
    }))
}

impl Lower for ListItem {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let side = self.list_on;
        let paths = Pair::new(("hubPath", &self.hub_path), ("spokePath", &self.spoke_path));
        let fields = Pair::from_fn(|on| cx.field(on, paths[on].0, paths[on].1)).both()?;
        let (list, lifted) = (&fields[side], &fields[side.other()]);
        cx.claim_field(lifted, Use::Moves);
        cx.expect_kind(list, &[Kind::Array])?;
        let item = list.each();
        for (key, value) in &self.marks {
            let mark = cx.field_of(&item, "match", key)?;
            cx.check_literal("match", value, &mark.schema, &mark.full);
        }
        if cx.schema(side.other()).at(&list.path).is_none() {
            cx.claim_field(list, Use::Appends);
            cx.hide_in_part(side, &list.full);
        }
        let value = if let Some(key) = &self.value_key {
            cx.field_of(&item, "valueKey", key)?
        } else {
            cx.expect_kind(lifted, &[Kind::Object])?;
            let mut unmarked = Schema::clone(&item.schema);
            unmarked.properties.retain(|key, _| !self.marks.contains_key(key));
            unmarked.required.retain(|key| !self.marks.contains_key(key));
            Field { schema: Arc::new(unmarked), ..item }
        };
        for (from, carry) in
            cx.contents(&Pair::oriented(side, value, lifted.clone()), &self.rules, Depth::Surface).into_sides()
        {
            let action =
                if from == side { self.lift(cx, list, lifted, carry) } else { self.append(cx, lifted, list, carry) };
            cx.step(from, Action::Move(action));
        }
        cx.lossy(side, "the item's position is forgotten, and so is whatever else of the list has no place");
        Some(())
    }
}

impl ListItem {
    fn lift(&self, cx: &mut Lowering<'_>, list: &Field, lifted: &Field, carry: Carry) -> Move {
        let (marks, value_key) = (self.marks.clone(), self.value_key.clone());
        let carry = match &value_key {
            Some(key) => Carry::field(key, carry),
            None => carry,
        };
        let codec: Codec = Box::new(move |item| {
            let mut item = item.into_object()?;
            item.fields.retain(|(key, _)| !marks.contains_key(&**key));
            Ok(match &value_key {
                Some(key) => item.remove(key),
                None => Some(Node::Object(item)),
            })
        });
        Move { read: Read::Item(self.marks.clone()), ..cx.moving(list, lifted, carry, Some(codec)) }
    }

    fn append(&self, cx: &mut Lowering<'_>, lifted: &Field, list: &Field, carry: Carry) -> Move {
        let (marks, value_key) = (self.marks.clone(), self.value_key.clone());
        let codec: Codec = Box::new(move |value| {
            let mut item = match &value_key {
                Some(key) => Object { fields: vec![(key.clone().into(), value)], ..Object::default() },
                None => value.into_object()?,
            };
            for (key, mark) in &marks {
                *item.slot(key.clone()) = Node::from_value(mark);
            }
            Ok(Some(Node::Object(item)))
        });
        Move { placement: Placement::Append, null: Null::Omit, ..cx.moving(lifted, list, carry, Some(codec)) }
    }
}
