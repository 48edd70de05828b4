//! A client's edit of what its version shows.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use serde_json::{Value, json};

use super::view::{for_each_field, is_zero, items, items_mut, set};
use crate::world::{Field, IDENTITY, KEY, Kind, Leaf, Version};

pub(super) const KEYS: [&str; 3] = ["a", "b", "c"];
/// How many values one write may need that no other has.
const VALUES_PER_WRITE: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A new value. A list or a map that is there gains an item.
    Set,
    Remove,
    AddItem,
    RemoveItem,
    SwapItems,
    Empty,
    Nothing,
    /// Adds or removes a label of the client's own.
    Label,
    Annotate,
}

/// Each choice depends on the seed and on the field's name, so it survives the shrinking of other fields.
pub(crate) struct Editor {
    version: Version,
    seed: u64,
    next_number: u32,
}

impl Editor {
    pub fn new(version: Version, serial: u32, seed: u64) -> Self {
        Self { version, seed, next_number: (serial + 1) * VALUES_PER_WRITE }
    }

    fn rng(&self, field: &Field, salt: u64) -> Rng {
        let mut hasher = DefaultHasher::new();
        (self.seed, &field.name, salt).hash(&mut hasher);
        Rng::with_seed(hasher.finish())
    }

    fn number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number
    }

    /// Acts on the last of `lineage`, and makes what is missing on the way there.
    pub fn edit(&mut self, lineage: &[&Field], action: Action, parent: &mut Value) {
        let Some((&field, inner)) = lineage.split_first() else { return };
        if !field.is_at(self.version) || matches!(action, Action::Nothing | Action::Label | Action::Annotate) {
            return;
        }
        let mut rng = self.rng(field, 0);
        let Some(value) = parent.get_mut(&field.name) else {
            if matches!(action, Action::Set | Action::AddItem) {
                parent[&field.name] = self.draw(field, 0);
            }
            return;
        };
        if !inner.is_empty() {
            let mut items = items_mut(field, value);
            let index = rng.usize(..items.len().max(1));
            return items.get_mut(index).map_or((), |item| self.edit(inner, action, item));
        }
        let count = value.as_array().map_or_else(|| items(field, value).len(), Vec::len);
        let (one, another) = (rng.usize(..count.max(1)), rng.usize(..count.max(1)));
        match (action, field.kind, value) {
            (Action::Remove, ..) => set(parent, &field.name, None),
            (Action::RemoveItem, _, Value::Array(items)) if count > 1 => drop(items.remove(one)),
            (Action::RemoveItem, Kind::Map | Kind::Leaf(Leaf::Tags), Value::Object(entries)) => {
                let key = entries.keys().nth(one).cloned();
                entries.retain(|other, _| Some(other) != key.as_ref());
            }
            (Action::SwapItems, _, Value::Array(items)) if count > 1 => {
                items.swap(one, if one == another { (one + 1) % count } else { another });
            }
            (Action::Empty, Kind::Map | Kind::Leaf(Leaf::Tags), value) => *value = json!({}),
            (Action::Empty, kind, Value::Array(items)) if !matches!(kind, Kind::Leaf(Leaf::Words | Leaf::Pools)) => {
                items.clear();
            }
            (Action::AddItem, Kind::Leaf(leaf), Value::Array(items)) => {
                let item = self.draw(field, 1)[0].take();
                let spelled = |item: &Value| leaf.respell(&json!([item]));
                if !items.iter().any(|other| spelled(other) == spelled(&item)) {
                    items.insert(rng.usize(..=count), item);
                }
            }
            (Action::AddItem, Kind::Leaf(Leaf::Tags), value) => json_patch::merge(value, &self.draw(field, 1)),
            (Action::Set | Action::AddItem, Kind::Leaf(_), value) => *value = self.draw(field, 1),
            (Action::Set | Action::AddItem, Kind::Object | Kind::Singleton, value) => {
                let mut filled = self.draw_item(field, 1);
                filled.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| value.get(key).is_none()));
                json_patch::merge(value, &filled);
            }
            (Action::Set | Action::AddItem, _, value) => self.add_item(field, value, 1),
            _ => {}
        }
    }

    fn draw(&mut self, field: &Field, salt: u64) -> Value {
        let mut rng = self.rng(field, salt);
        let mut value = match field.kind {
            Kind::Leaf(leaf) => {
                let number = if field.has_few_values { rng.u32(1..=2) } else { self.number() };
                let mut value = leaf.draw(number, &mut rng);
                // The joined form has no way to leave the tag out.
                while field.forms[self.version] == Some(crate::world::Form::Other) && leaf.respell(&value).is_none() {
                    value = leaf.draw(number, &mut rng);
                }
                return value;
            }
            Kind::Object | Kind::Singleton => return self.draw_item(field, salt),
            Kind::Map => json!({}),
            _ => json!([]),
        };
        (0..rng.usize(1..=3)).for_each(|_| self.add_item(field, &mut value, rng.u64(..)));
        value
    }

    fn draw_item(&mut self, container: &Field, salt: u64) -> Value {
        let mut item = json!({});
        for child in &container.children {
            if child.is_at(self.version)
                && (child.kind == Kind::Leaf(Leaf::Fixed) || self.rng(child, !salt).u8(..4) > 0)
            {
                item[&child.name] = self.draw(child, salt);
            }
        }
        item
    }

    fn add_item(&mut self, container: &Field, value: &mut Value, salt: u64) {
        let mut rng = self.rng(container, salt);
        let (key, mut item) = (KEYS[rng.usize(..KEYS.len())], self.draw_item(container, salt));
        let Value::Array(items) = value else {
            return set(value, key, value.get(key).cloned().or(Some(item)));
        };
        if container.kind.has_key() {
            item[KEY] = key.into();
        } else {
            if let Some(sibling) = rng.choice(items.iter()).filter(|_| rng.bool()) {
                // Alike but for one field, which some version may lack.
                let differing = &container.children[rng.usize(..container.children.len())].name;
                let own = std::mem::replace(&mut item, sibling.clone());
                if rng.bool() {
                    // Or alike only in the field that every version has.
                    let first = &container.children[0].name;
                    let shared = std::mem::replace(&mut item, own).get(first).cloned();
                    set(&mut item, first, shared);
                } else {
                    set(&mut item, differing, own.get(differing).cloned());
                }
            }
            item[IDENTITY] = self.number().into();
        }
        if !items.iter().any(|other| other[KEY] == key) {
            items.insert(rng.usize(..=items.len()), item);
        }
    }
}

/// What Go types with `omitempty` make of an object: zero values go, and every struct is there.
pub(crate) fn respell_as_go(fields: &[Field], version: Version, object: &mut Value) {
    for_each_field(fields, object, &mut |field, parent| match (field.kind, parent.get(&field.name)) {
        (Kind::Object, None) if field.is_at(version) => parent[&field.name] = json!({}),
        (Kind::Object | Kind::Singleton, _) => {}
        (_, Some(value)) if is_zero(value) => set(parent, &field.name, None),
        _ => {}
    });
}

/// Client-side apply: what the last manifest had and this one lacks goes, and lists are replaced.
pub(crate) fn merge_three_ways(live: &mut Value, last: &Value, next: &Value) {
    let (true, Value::Object(fields)) = (live.is_object(), next) else { return *live = next.clone() };
    for key in last.as_object().into_iter().flat_map(|last| last.keys()).filter(|key| !fields.contains_key(*key)) {
        set(live, key, None);
    }
    fields.iter().for_each(|(key, field)| merge_three_ways(&mut live[key], &last[key], field));
}
