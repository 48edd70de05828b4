//! A field of each item of a list, which the other version keeps in an annotation or a label with a computed key.
//!
//! Keys are always computed from the items of the version that has the field, so other rules may reshape the list.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::text::{SCALARS, join_items, split_items};
use super::{Fitting, Lower, invalid};
use crate::budget;
use crate::compile::{Field, Lowering, Use};
use crate::document::{List, Node};
use crate::error::{RuleError, ValueError};
use crate::finding::{Code, Note};
use crate::kind::Kind;
use crate::language::{ItemMetadata, Rules, Serialization};
use crate::path::{EACH, Path};
use crate::plan::reply::{set_slot, take_slot};
use crate::plan::step::{Action, Edited, Editor};
use crate::side::Pair;
use crate::values::template::Template;

impl Lower for ItemMetadata {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        if !cx.is_at_root() {
            let message = "a nested rule cannot reach the object's metadata";
            return cx.refuse("", Code::InvalidParameter, message, "make it a top-level rule, with the whole path");
        }
        let (side, (list, field)) = (self.exists_on, self.claim(cx)?);
        let (parameter, map, key) = match &self.annotation {
            Some(key) => ("annotation", "annotations", key),
            None => ("label", "labels", self.label.as_ref()?),
        };
        let template = Template::compile(key).map_err(|error| {
            let message = format!("the template is not valid: {error}");
            cx.refuse::<()>(parameter, Code::InvalidParameter, message, "write it like example.org/{{.name}}")
        });
        let slots = Arc::new(Slots {
            map,
            template: template.ok()?,
            lower_case: self.lower_case,
            text: self.text_form(cx, &field)?,
            inside: field.path[list.path.len() + 1..].iter().collect(),
            list: list.path.clone(),
            fitting: Fitting::new(cx, &field),
        });
        let (storing, loading) = (Arc::clone(&slots), slots);
        let editor: Editor = Box::new(move |list, result| storing.store(list, result));
        cx.step(side, Action::Edit { read: Some(list.path), editor, is_last: false });
        cx.step(
            side.other(),
            Action::Edit { read: None, editor: Box::new(move |_, result| loading.load(result)), is_last: false },
        );
        cx.note_pair(&Pair::oriented(side, field.full, Path::from_iter(["metadata", map, key])));
        // The key is made from the whole item and its place, which a part of an object may lack.
        cx.note_reads(side, &[list.full]);
        cx.lossy(side, "nothing shows that each item gets a key of its own");
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let keys = (self.annotation.is_some() == self.label.is_some())
            .then(|| invalid("", "it is not clear where the value goes", "give one of `annotation` and `label`"));
        let forms = (self.separator.is_some() && self.serialization.is_some())
            .then(|| invalid("serialization", "a list with a separator has no other form", "remove `serialization`"));
        keys.into_iter().chain(forms).collect()
    }
}

impl ItemMetadata {
    /// Returns the list, and the field of its items.
    fn claim(&self, cx: &mut Lowering<'_>) -> Option<(Field, Field)> {
        let (side, path) = (self.exists_on, cx.parse_path("path", &self.path)?);
        let [outer, inside @ [_, ..]] = path.split(|key| key == EACH).collect::<Vec<_>>()[..] else {
            let message = format!("{path} is not a field of the items of one list");
            return cx.refuse("path", Code::UnknownPath, message, "write it like spec.owners[].roles");
        };
        cx.list(side, &self.path);
        let list = cx.resolve(side, "path", outer.iter().collect())?;
        cx.expect_kind(&list, &[Kind::Array])?;
        let field = inside.iter().try_fold(list.each(), |object, key| cx.field_of(&object, "path", key))?;
        cx.claim_field(&field, Use::Extracts);
        Some((list, field))
    }

    fn text_form(&self, cx: &mut Lowering<'_>, field: &Field) -> Option<Text> {
        if let Some(separator) = &self.separator {
            cx.expect_kind(field, &[Kind::Array]).and_then(|()| cx.expect_kind(&field.each(), &SCALARS))?;
            return Some(Text::Joined(separator.clone(), field.schema.item().kind));
        }
        let usual = if field.schema.kind == Kind::String { Serialization::String } else { Serialization::Json };
        let serialization = self.serialization.unwrap_or(usual);
        match serialization {
            Serialization::String => cx.expect_kind(field, &[Kind::String, Kind::IntOrString])?,
            Serialization::Presence => cx.expect_kind(field, &[Kind::Boolean])?,
            Serialization::Json => {}
        }
        Some(Text::Serialized(serialization))
    }
}

enum Text {
    Serialized(Serialization),
    /// With the separator, and the kind of the items.
    Joined(String, Kind),
}

/// The labels or annotations of one rule.
struct Slots {
    map: &'static str,
    template: Template,
    lower_case: bool,
    text: Text,
    list: Path,
    /// From an item to the field.
    inside: Path,
    fitting: Fitting,
}

impl Slots {
    /// `item` must be without the field, as it is on the way back.
    fn key(&self, index: usize, item: &mut Node<'_>) -> Result<String, ValueError> {
        budget::spend(budget::FIELD)?;
        let mut data = Map::new();
        for (key, field) in item.as_object().into_iter().flat_map(|object| &object.fields) {
            if field.kind().is_some_and(Kind::is_scalar) {
                data.insert(String::from(&**key), field.to_value()?);
            }
        }
        data.insert("index".to_owned(), index.into());
        let key = self.template.render(&data)?;
        Ok(if self.lower_case { key.to_lowercase() } else { key })
    }

    fn error(&self, index: usize, error: ValueError) -> RuleError {
        *Box::<RuleError>::from(error).under(&self.inside).in_item(index).under(&self.list)
    }

    fn store(&self, list: Option<Node<'_>>, result: &mut Node<'_>) -> Edited {
        let (mut edited, mut written) = (Edited::default(), HashMap::new());
        for (index, mut item) in list.and_then(|list| list.into_items().ok()).into_iter().flatten().enumerate() {
            let value = item.remove(&self.inside).filter(|value| !value.is_null());
            let key = self.key(index, &mut item);
            if value.is_none() && key.is_err() {
                continue;
            }
            match key.and_then(|key| self.store_one(key, value, &mut written, result)) {
                Ok(is_written) => edited.is_changed |= is_written,
                Err(error) => edited.errors.push(self.error(index, error)),
            }
        }
        edited
    }

    /// `written` has what each earlier item's key was given.
    fn store_one(
        &self,
        key: String,
        value: Option<Node<'_>>,
        written: &mut HashMap<String, Option<String>>,
        result: &mut Node<'_>,
    ) -> Result<bool, ValueError> {
        if !written.contains_key(&key) {
            // One that someone else has set would come back as a value.
            take_slot(result, self.map, &key);
        }
        let text = match (value.map(|value| value.to_value()).transpose()?, &self.text) {
            (None, _) => None,
            (Some(value), Text::Serialized(serialization)) => serialization.write(value)?,
            (Some(value), Text::Joined(separator, _)) => Some(join_items(value, separator)?),
        };
        match written.entry(key) {
            Entry::Occupied(earlier) if *earlier.get() == text => Ok(false),
            Entry::Occupied(earlier) => {
                Err(ValueError::new("two items have the same key, and different values").showing(earlier.key()))
            }
            Entry::Vacant(free) => {
                text.iter().try_for_each(|text| set_slot(result, self.map, free.key(), text))?;
                Ok(free.insert(text).is_some())
            }
        }
    }

    fn load(&self, result: &mut Node<'_>) -> Edited {
        let (mut edited, mut taken) = (Edited::default(), HashMap::new());
        let Some(mut list) = result.find(&self.list).map(Node::take) else { return edited };
        list.as_list().into_iter().for_each(List::open_items);
        for (index, item) in list.as_list().into_iter().flat_map(|list| &mut list.items).enumerate() {
            let Ok(key) = self.key(index, item) else { continue };
            let Some(text) = taken.entry(key).or_insert_with_key(|key| take_slot(result, self.map, key)) else {
                continue;
            };
            match text.to_value().and_then(|text| self.load_one(text, item)) {
                Ok(()) => edited.is_changed = true,
                Err(error) => edited.errors.push(self.error(index, error)),
            }
        }
        if let Some(place) = result.find(&self.list) {
            *place = list;
        }
        edited
    }

    fn load_one(&self, text: Value, item: &mut Node<'_>) -> Result<(), ValueError> {
        let value = match &self.text {
            Text::Serialized(serialization) => serialization.read(text, &self.fitting)?,
            Text::Joined(separator, kind) => Some(split_items(&text, separator, *kind)?),
        };
        if let Some(value) = value {
            *self.inside.iter().try_fold(item, |node, key| node.field(key.clone()))? = Node::from_value(&value);
        }
        Ok(())
    }
}
