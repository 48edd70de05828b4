//! The entries that an object carries: taken out of its annotations before conversion, and put back after.

use super::entry::{Entry, FORMAT};
use super::outline::Outline;
use super::stamp::{Group, Stamp};
use super::witness;
use super::witness::Witnesses;
use crate::document::Node;
use crate::error::ValueError;
use crate::plan::{DropCause, Dropped, digest};
use crate::values::names::MAX_ANNOTATION_BYTES;

/// What the key of every annotation that holds preserved data starts with.
pub const PRESERVED_PREFIX: &str = "preserved.conversion.terasky.com/";

/// Marks a view whose hidden data did not fit: as an annotation or, if there is no room even for that, as a label.
const INCOMPLETE: &str = "preserved.conversion.terasky.com/incomplete";

/// A longer stamp is forged.
const DIGEST_LENGTH: usize = 16;
/// Each pair of versions costs a conversion, and the most spokes that a config may have give half as many.
const MAX_GROUPS: usize = 128;

#[derive(Default)]
pub(super) struct KeptData {
    /// What the object came with, and has not been restored yet.
    pub stored: Vec<Group>,
    /// What this conversion has hidden.
    pub fresh: Vec<Group>,
    pub outline: Option<Outline>,
    pub witnesses: Witnesses,
    /// Annotations in a later format, by name. They travel untouched until a replica can read them.
    pub unread: Vec<(String, String)>,
    pub owner: Option<String>,
    /// For a composite, its claim, whose entries count as its own.
    pub claim: Option<String>,
    pub uid: Option<String>,
    pub dropped: Dropped,
}

#[derive(serde::Deserialize)]
struct Header {
    v: u32,
}

impl KeptData {
    /// `is_stored` says that the object is at the storage version, where no view is incomplete.
    pub fn take_from(object: &mut Node<'_>, is_stored: bool, claim: Option<String>) -> Result<Self, ValueError> {
        let uid = text_at(object, &["metadata", "uid"]).map(|uid| digest(&uid));
        let mut kept_data = Self { owner: owner_of(object), claim, uid, ..Self::default() };
        let mut ours = take_ours(object);
        ours.sort_by(|a, b| a.0.cmp(&b.0));
        let mut stamps = Vec::new();
        for (key, value) in &ours {
            let (name, text) = (&key[PRESERVED_PREFIX.len()..], value.as_str().unwrap_or_default());
            // A mark that was copied or typed in must not make the object unreadable.
            if key == INCOMPLETE && !is_stored && kept_data.owner.as_ref().is_none_or(|owner| *owner == text) {
                return Err(ValueError::new(
                    "this view of the object is incomplete, because the object is too large or costly to convert, and \
                     writing it would lose fields; read and write the object at its storage version",
                ));
            }
            if name.starts_with(witness::PREFIX) {
                kept_data.witnesses.read(name, &text);
            } else if name.starts_with(Stamp::PREFIX)
                && let Ok(stamp @ Stamp { format: FORMAT, .. }) = serde_json::from_str(&text)
                && stamp.under.len() == DIGEST_LENGTH
            {
                stamps.push(stamp);
            } else {
                kept_data.read_entry(name, &text);
            }
        }
        kept_data.outline = stamps.iter_mut().filter_map(|stamp| stamp.outline.take()).reduce(|first, _| first);
        for Group { stamp, .. } in &mut kept_data.stored {
            if let Some(found) = stamps.iter().position(|found| found.is_between(&stamp.of, &stamp.hidden_in)) {
                *stamp = stamps.remove(found);
            }
        }
        Ok(kept_data)
    }

    fn read_entry(&mut self, name: &str, text: &str) {
        match Entry::parse(text) {
            Some(entry) if self.owns(&entry) => {
                let known = self.stored.iter().rposition(|group| group.stamp.is_between(&entry.of, &entry.hidden_in));
                if let Some(known) = known {
                    self.stored[known].entries.push(entry);
                } else if self.stored.len() == MAX_GROUPS {
                    self.dropped.add(DropCause::Corrupt, 1);
                } else {
                    let stamp = Stamp::between(&entry.of, &entry.hidden_in);
                    self.stored.push(Group { stamp, heir: None, entries: vec![entry] });
                }
            }
            Some(_) => self.dropped.add(DropCause::OtherObject, 1),
            None if serde_json::from_str(text).is_ok_and(|Header { v }| v > FORMAT) => {
                self.unread.push((name.to_owned(), text.to_owned()));
            }
            None => self.dropped.add(DropCause::Corrupt, 1),
        }
    }

    /// Controllers copy annotations from one object to another. Server-side apply sends objects without a uid.
    fn owns(&self, entry: &Entry) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        (agree(&self.owner, &entry.owner) || self.claim == entry.owner) && agree(&self.uid, &entry.uid)
    }

    pub fn add(&mut self, mut group: Group) {
        for entry in &mut group.entries {
            (entry.owner, entry.uid) = (self.owner.clone(), self.uid.clone().filter(|_| entry.is_status()));
        }
        self.fresh.push(group);
    }

    pub fn take_fresh(&mut self, of: &str, hidden_in: &str) -> Option<Group> {
        let position = self.fresh.iter().position(|group| group.stamp.is_between(of, hidden_in))?;
        Some(self.fresh.remove(position))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.fresh.iter().chain(&self.stored).flat_map(|group| &group.entries)
    }

    /// Returns how many entries it wrote, or `None`, having written nothing, if they do not fit. With `is_bare`, the
    /// stamps have only what they must.
    pub fn put_on(&mut self, object: &mut Node<'_>, is_bare: bool) -> Option<usize> {
        let entries = self.entries().map(|entry| (entry.name(), entry.text()));
        let mut all: Vec<_> = entries.chain(self.unread.iter().cloned()).collect();
        let (count, mut outline) = (all.len(), self.outline.take());
        self.fresh.sort_by(|a, b| a.stamp.of.cmp(&b.stamp.of));
        for Group { stamp, entries, .. } in self.fresh.iter_mut().chain(&mut self.stored) {
            if is_bare {
                (stamp.by, stamp.owned, outline) = (None, Vec::new(), None);
            }
            if !entries.is_empty() && !stamp.under.is_empty() {
                stamp.outline = outline.take();
                all.push(stamp.name_and_text());
            }
        }
        annotate(object, all).map(|()| count)
    }
}

/// Marks a view whose hidden data did not fit. `None` if its metadata is malformed.
pub(crate) fn mark_incomplete(object: &mut Node<'_>) -> Option<()> {
    let owner = owner_of(object).unwrap_or_default();
    annotate(object, vec![(INCOMPLETE[PRESERVED_PREFIX.len()..].to_owned(), owner.clone())]).or_else(|| {
        *map_of(object, "labels")?.slot(INCOMPLETE) = Node::string(&owner);
        Some(())
    })
}

/// Takes out our annotations, and the label that stands in for one.
pub(crate) fn take_ours<'a>(object: &mut Node<'a>) -> Vec<(std::borrow::Cow<'a, str>, Node<'a>)> {
    let mut ours = Vec::new();
    if let Some(annotations) = object.find(&["metadata", "annotations"]).and_then(Node::as_object) {
        ours.extend(annotations.fields.extract_if(.., |(key, _)| key.starts_with(PRESERVED_PREFIX)));
    }
    let may_have_mark = |labels: &&mut Node<'_>| !matches!(labels, Node::Json(text) if !text.contains("incomplete"));
    if let Some(labels) = object.find(&["metadata", "labels"]).filter(may_have_mark).and_then(Node::as_object) {
        ours.extend(labels.remove(INCOMPLETE).map(|owner| (INCOMPLETE.into(), owner)));
    }
    if !ours.is_empty() {
        drop_empty_maps(object);
    }
    ours
}

pub(super) fn text_at(object: &mut Node<'_>, path: &[&str]) -> Option<String> {
    Some(object.find(path)?.as_str()?.into_owned()).filter(|text| !text.is_empty())
}

fn owner_of(object: &mut Node<'_>) -> Option<String> {
    let name = text_at(object, &["metadata", "name"])?;
    Some(owner_named(&text_at(object, &["kind"]).unwrap_or_default(), &name))
}

pub(super) fn owner_named(kind: &str, name: &str) -> String {
    digest(&format!("{kind}/{name}"))
}

fn map_of<'n, 'a>(object: &'n mut Node<'a>, map: &'static str) -> Option<&'n mut crate::document::Object<'a>> {
    ["metadata", map].into_iter().try_fold(object.as_object()?, |parent, key| {
        let slot = parent.slot(key);
        if slot.is_null() {
            *slot = Node::implied_object();
        }
        slot.as_object()
    })
}

/// Adds annotations of ours, given without the prefix. `None`, and none is added, if they do not all fit.
pub(super) fn annotate(object: &mut Node<'_>, mut added: Vec<(String, String)>) -> Option<()> {
    if added.is_empty() {
        return Some(());
    }
    added.sort();
    added.dedup_by(|a, b| a.0 == b.0);
    let annotations = map_of(object, "annotations")?;
    let present: usize =
        annotations.fields.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, |text| text.len())).sum();
    let needed: usize = added.iter().map(|(name, text)| PRESERVED_PREFIX.len() + name.len() + text.len()).sum();
    if present + needed > MAX_ANNOTATION_BYTES {
        drop_empty_maps(object);
        return None;
    }
    let annotation = |(name, text): (String, String)| ([PRESERVED_PREFIX, &name].concat().into(), Node::string(&text));
    annotations.fields.extend(added.into_iter().map(annotation));
    Some(())
}

pub(super) fn drop_empty_maps(object: &mut Node<'_>) {
    if let Some(metadata) = object.find(&["metadata"]).and_then(Node::as_object) {
        metadata.fields.retain(|(key, map)| {
            !(matches!(&**key, "annotations" | "labels") && matches!(map, Node::Object(map) if map.fields.is_empty()))
        });
    }
}
