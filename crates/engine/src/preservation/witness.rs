//! Keeps server-side apply from erasing what is still applied.
//!
//! To learn what an applier has dropped, the apiserver converts both the whole object and the part that is still owned
//! to each manager's version, keeps of the whole the paths that the part has too, and converts that back. A field that
//! does not survive is erased. A rule that joins fields, or tests one, may give the part other paths than the whole.
//!
//! So in those conversions each such field also gets an annotation named for its path: a witness. Exactly those of the
//! part survive, and if any has not, the survivors put their fields back. No read shows a witness.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::address::keys_of;
use super::entry::{Entry, FORMAT, MAX_PATH_LENGTH, Occurrence, Segment, Selector, is_in_envelope, place_of};
use super::fingerprint::canonical;
use crate::document::{List, Node, Object, RawJson};
use crate::kind::Kind;
use crate::plan::{Checksum, Reliance, Version, digest};
use crate::schema::{ListType, Schema};

pub(super) const PREFIX: &str = "applying";

#[derive(Serialize, Deserialize)]
struct Witness {
    v: u32,
    of: String,
    /// Empty in one that lasts until the trip is back where it began.
    toward: String,
    /// Empty in the seal, which is named for all that were made with it, and so survives only if the part was the whole.
    path: Vec<Segment>,
    /// A leaf's value, or an empty container.
    is: RawJson,
}

/// Goes with the witnesses, and says where their trip began.
#[derive(Serialize, Deserialize)]
struct Origin {
    v: u32,
    from: String,
    had_uid: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource_version: Option<String>,
}

/// The witnesses that an object carries.
#[derive(Default)]
pub(super) struct Witnesses {
    origin: Option<Origin>,
    all: Vec<Witness>,
    resource_version: Option<String>,
}

impl Witnesses {
    /// `name` is the annotation's key, without our prefix.
    pub fn read(&mut self, name: &str, text: &str) {
        if name == PREFIX {
            self.origin = serde_json::from_str(text).ok();
        } else {
            self.all.extend(serde_json::from_str(text).ok());
        }
    }

    /// Forgets those of an earlier write. An applier that changes its version and drops its last annotation stores them.
    pub fn date(&mut self, resource_version: Option<String>) {
        let began_with = self.origin.as_ref().and_then(|origin| origin.resource_version.as_ref());
        if began_with.zip(resource_version.as_ref()).is_some_and(|(earlier, now)| earlier != now) {
            *self = Self::default();
        }
        self.resource_version = resource_version;
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_origin(&self) -> bool {
        self.origin.is_some()
    }

    pub fn began_at(&self, version: &str) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.from == version)
    }

    /// Whether an object that has no uid is what the apiserver has left of one that had.
    pub fn began_with_uid(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.had_uid)
    }

    /// Where a trip begins, notes the objects around hidden fields. Those fields will bring them back in any case.
    pub fn note_parents<'e>(&mut self, object: &mut Node<'_>, version: &str, entries: impl Iterator<Item = &'e Entry>) {
        let fields = entries.filter(|entry| self.origin.is_none() && entry.is_plain_field());
        let parents: HashSet<_> = fields
            .flat_map(|entry| (2..entry.path.len().min(entry.anchor + 1)).map(|length| &entry.path[..length]))
            .collect();
        for path in parents {
            if object.find(&path.iter().filter_map(Segment::key).collect::<Vec<_>>()).is_some() {
                self.add_parent(version, path);
            }
        }
    }

    /// The same for a part that has lost its annotations: any of its empty objects may have hidden fields.
    pub fn note_empty_objects(&mut self, node: &mut Node<'_>, version: &str, path: &mut Vec<Segment>) {
        if self.origin.is_some() || is_in_envelope(path) || path.len() >= MAX_PATH_LENGTH {
            return;
        }
        if path.len() > 1 && is_emptied(node) {
            self.add_parent(version, path);
        }
        for (key, field) in node.as_object().into_iter().flat_map(|object| &mut object.fields) {
            path.push(Segment::Key(key.to_string()));
            self.note_empty_objects(field, version, path);
            path.pop();
        }
    }

    fn add_parent(&mut self, version: &str, path: &[Segment]) {
        let (of, is) = (version.to_owned(), RawJson::of_value(&serde_json::json!({})));
        self.all.push(Witness { v: FORMAT, of, toward: String::new(), path: path.to_vec(), is });
    }

    /// Whether the part that set out from this version had this object.
    pub fn has_parent(&self, version: &str, path: &[Segment]) -> bool {
        self.all.iter().any(|witness| witness.of == version && witness.toward.is_empty() && witness.path == path)
    }

    /// `is_part` says that the object is known not to be the whole.
    pub fn record(&mut self, object: &mut Node<'_>, from: &Version, toward: &str, reliance: &Reliance, is_part: bool) {
        let mut walk = Walk { path: Vec::new(), found: Vec::new(), seal: Checksum::default(), is_part };
        walk.visit(object, &from.schema, Some(reliance), false);
        self.all.retain(|witness| witness.of != from.name || witness.toward != toward);
        if !walk.found.is_empty() {
            walk.found.push((Vec::new(), RawJson::of_value(&walk.seal.short().into())));
        }
        self.all.extend(walk.found.into_iter().map(|(path, is)| Witness {
            v: FORMAT,
            of: from.name.clone(),
            toward: toward.to_owned(),
            path,
            is,
        }));
    }

    /// Uses up those that were made on leaving `to` for `from`.
    pub fn put_back(&mut self, object: &mut Node<'_>, to: &Version, from: &str, is_part: bool) {
        let own: Vec<_> = self.all.extract_if(.., |witness| witness.of == to.name && witness.toward == from).collect();
        let is_whole = !is_part && own.iter().any(|witness| witness.path.is_empty());
        for Witness { path, is, .. } in own.into_iter().filter(|witness| !is_whole && !witness.path.is_empty()) {
            if path.len() <= MAX_PATH_LENGTH && !is_in_envelope(&path) {
                fill(object, &to.schema, &path, is);
            }
        }
    }

    pub fn into_annotations(self, from: &str, has_uid: bool) -> Vec<(String, String)> {
        let json = "an annotation always serialises";
        let origin = self.origin.unwrap_or_else(|| Origin {
            v: FORMAT,
            from: from.to_owned(),
            had_uid: has_uid,
            resource_version: self.resource_version,
        });
        let annotation = |witness: &Witness| {
            let seal = witness.path.is_empty().then_some(&witness.is);
            let place = serde_json::to_string(&(&witness.of, &witness.toward, &witness.path, seal)).expect(json);
            (format!("{PREFIX}-{}", digest(&place)), serde_json::to_string(witness).expect(json))
        };
        self.all
            .iter()
            .map(annotation)
            .chain([(PREFIX.to_owned(), serde_json::to_string(&origin).expect(json))])
            .collect()
    }
}

/// Visits what server-side apply tracks as fields.
struct Walk {
    path: Vec<Segment>,
    found: Vec<(Vec<Segment>, RawJson)>,
    seal: Checksum,
    is_part: bool,
}

impl Walk {
    fn visit(&mut self, node: &mut Node<'_>, schema: &Schema, reliance: Option<&Reliance>, mut needs_whole: bool) {
        needs_whole |= reliance.is_some_and(|reliance| reliance.needs_whole);
        // All that is inside a hidden field is left behind with it.
        let is_hidden = |own: &Reliance| own.is_hidden || (own.is_claimed && own.is_left_behind);
        let inside = |key: &str| reliance.and_then(|own| own.field(key).or_else(|| is_hidden(own).then_some(own)));
        if !(needs_whole || reliance.is_some()) || is_in_envelope(&self.path) {
            return;
        }
        let empty = match node.kind() {
            _ if self.path.len() >= MAX_PATH_LENGTH => None,
            Some(Kind::Object) if !schema.atomic => Some(serde_json::json!({})),
            Some(Kind::Array) if schema.list_type != ListType::Atomic => Some(serde_json::json!([])),
            _ => None,
        };
        // A container that the apiserver has emptied has a path, but nothing that the destination could show for it.
        let is_emptied = is_emptied(node);
        let is_left_behind =
            reliance.is_some_and(|reliance| reliance.is_left_behind) && (is_emptied || empty.is_some());
        if !self.path.is_empty() && (needs_whole || (is_left_behind && (!self.is_part || is_emptied))) {
            self.seal.include(place_of(&self.path).then_number(is_emptied.into()));
            self.found.push((self.path.clone(), empty.as_ref().map_or_else(|| canonical(node), RawJson::of_value)));
        }
        if empty.is_none() {
        } else if let Some(object) = node.as_object() {
            for (key, field) in &mut object.fields {
                let Some(inner) = schema.field(key) else { continue };
                self.path.push(Segment::Key(key.to_string()));
                self.visit(field, inner, inside(key), needs_whole);
                self.path.pop();
            }
        } else if let Some(list) = node.as_list() {
            for item in &mut list.items {
                let Some(selector) = selector(item, schema) else { continue };
                self.path.push(Segment::Item(selector));
                self.visit(item, schema.item(), inside(crate::path::EACH), needs_whole);
                self.path.pop();
            }
        }
    }
}

fn is_emptied(node: &mut Node<'_>) -> bool {
    node.is_null() || node.as_object().is_some_and(|object| object.fields.is_empty())
}

fn selector(item: &mut Node<'_>, list: &Schema) -> Option<Selector> {
    match &list.list_type {
        ListType::Map(keys) => keys_of(item, keys).map(Selector::Keys),
        _ => Some(Selector::Content(vec![Occurrence(digest(canonical(item).get()), 0, 1)])),
    }
}

/// Makes a path exist. An annotation is user input, so it may add only what the schema declares.
fn fill(node: &mut Node<'_>, schema: &Schema, path: &[Segment], value: RawJson) -> Option<()> {
    let Some((first, rest)) = path.split_first() else {
        if node.is_null() && schema.fits(&value.to_value()?) {
            *node = value.into_node();
        }
        return Some(());
    };
    match first {
        Segment::Key(key) => {
            let inner = schema.field(key)?;
            if node.is_null() {
                *node = Node::Object(Object::default());
            }
            fill(node.as_object()?.slot(key.clone()), inner, rest, value)
        }
        Segment::Item(wanted) => {
            if node.is_null() && schema.kind == Kind::Array {
                *node = Node::List(List::default());
            }
            let items = &mut node.as_list()?.items;
            let found = items.iter_mut().position(|item| selector(item, schema).as_ref() == Some(wanted));
            if found.is_none() {
                let bare = if let Selector::Keys(keys) = wanted { keys.clone().into() } else { value.to_value()? };
                items.push(schema.item().fits(&bare).then(|| Node::from_value(&bare))?);
            }
            let position = found.unwrap_or(items.len() - 1);
            fill(&mut items[position], schema.item(), rest, value)
        }
    }
}
