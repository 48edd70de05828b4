//! The entries that an object carries: taken out of its annotations before conversion, and put back after.

use super::entry::{Entry, FORMAT, Stamp};
use super::fingerprint::digest;
use crate::document::Node;
use crate::plan::{Fault, Version};

/// What the key of every annotation that holds preserved data starts with.
pub const PRESERVED_PREFIX: &str = "preserved.conversion.terasky.com/";

/// Marks a view whose hidden data did not fit.
const INCOMPLETE: &str = "incomplete";
/// The apiserver's limit on the keys and values of all of an object's annotations.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// A longer stamp is forged, and would be copied into every entry.
const DIGEST_LENGTH: usize = 16;

#[derive(Default)]
pub(crate) struct Stash {
    pub(super) entries: Vec<Entry>,
    /// Annotations in a later format, by key. They travel untouched until a replica can read them.
    unread: Vec<(String, String)>,
    owner: Option<String>,
    uid: Option<String>,
    /// Entries that were corrupt, belonged to another object, or did not fit the schema.
    pub discarded: usize,
}

#[derive(serde::Deserialize)]
struct Header {
    v: u32,
}

impl Stash {
    /// `is_stored` says that the object is at the storage version, where no view is incomplete.
    pub fn take_from(object: &mut Node<'_>, is_stored: bool) -> Result<Self, Fault> {
        let uid = text_at(object, &["metadata", "uid"]).map(|uid| digest(&uid));
        let mut stash = Self { owner: owner_of(object), uid, ..Self::default() };
        let Some(annotations) = object.find(&["metadata", "annotations"]).and_then(Node::as_object) else {
            return Ok(stash);
        };
        let mut ours: Vec<_> =
            annotations.fields.extract_if(.., |(key, _)| key.starts_with(PRESERVED_PREFIX)).collect();
        if !ours.is_empty() {
            drop_empty_maps(object);
        }
        ours.sort_by(|a, b| a.0.cmp(&b.0));
        let mut stamps = Vec::new();
        for (key, value) in ours {
            let text = value.as_str().unwrap_or_default();
            // A mark that was copied or typed in must not make the object unreadable.
            if key[PRESERVED_PREFIX.len()..] == *INCOMPLETE
                && !is_stored
                && stash.owner.as_ref().is_none_or(|owner| *owner == text)
            {
                return Err(Fault::new(
                    "this view of the object is incomplete, because what it hides is too large for annotations, and \
                     writing it would lose that; read and write the object at its storage version",
                ));
            }
            if key[PRESERVED_PREFIX.len()..].starts_with(Stamp::PREFIX)
                && let Ok(stamp @ Stamp { format: FORMAT, .. }) = serde_json::from_str(&text)
                && stamp.under.len() == DIGEST_LENGTH
            {
                stamps.push(stamp);
                continue;
            }
            match serde_json::from_str::<Entry>(&text) {
                Ok(entry) if entry.format == FORMAT && stash.owns(&entry) => stash.entries.push(entry),
                _ if serde_json::from_str(&text).is_ok_and(|Header { v }| v > FORMAT) => {
                    stash.unread.push((key.into_owned(), text.into_owned()));
                }
                _ => stash.discarded += 1,
            }
        }
        for entry in &mut stash.entries {
            if let Some(stamp) = stamps.iter().find(|stamp| stamp.is_for(entry)) {
                entry.under.clone_from(&stamp.under);
            }
        }
        Ok(stash)
    }

    /// Controllers copy annotations from one object to another. Server-side apply sends objects without a uid.
    fn owns(&self, entry: &Entry) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        agree(&self.owner, &entry.owner) && agree(&self.uid, &entry.uid)
    }

    pub(super) fn add(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            let uid = self.uid.clone().filter(|_| entry.is_status());
            self.entries.push(Entry { owner: self.owner.clone(), uid, ..entry });
        }
    }

    /// The versions that entries belong to and are hidden in.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (entry.of.as_str(), entry.hidden_in.as_str()))
    }

    pub fn retain_versions(&mut self, keep: impl Fn(&str) -> bool) {
        self.entries.retain(|entry| keep(&entry.of));
    }

    pub(super) fn take(&mut self, of: &str, hidden_in: &str) -> Vec<Entry> {
        self.entries.extract_if(.., |entry| entry.of == of && entry.hidden_in == hidden_in).collect()
    }

    pub(super) fn take_fitting(&mut self, of: &Version, hidden_in: &str) -> Vec<Entry> {
        let mut entries = self.take(&of.name, hidden_in);
        entries.retain_mut(|entry| {
            let was_cut = entry.fit(&of.schema);
            self.discarded += usize::from(was_cut != Some(false));
            was_cut.is_some()
        });
        entries
    }

    /// Returns how many entries it wrote, or `None`, having written nothing, if they do not fit.
    pub fn put_on(self, object: &mut Node<'_>) -> Option<usize> {
        let mut stamps: Vec<Stamp> = Vec::new();
        for entry in self.entries.iter().filter(|entry| !entry.under.is_empty()) {
            if !stamps.iter().any(|stamp| stamp.is_for(entry)) {
                stamps.push(Stamp::of(entry));
            }
        }
        let entries = self.entries.iter().map(|entry| encode(&entry.name(), entry));
        let all = entries.chain(stamps.iter().map(|stamp| encode(&stamp.name(), stamp))).chain(self.unread);
        Some(annotate(object, all.collect())? - stamps.len())
    }

    /// Returns `None` if even the mark does not fit.
    pub fn mark_incomplete(object: &mut Node<'_>) -> Option<usize> {
        let owner = owner_of(object).unwrap_or_default();
        annotate(object, vec![(format!("{PRESERVED_PREFIX}{INCOMPLETE}"), owner)])
    }
}

fn encode(name: &str, value: &impl serde::Serialize) -> (String, String) {
    ([PRESERVED_PREFIX, name].concat(), serde_json::to_string(value).expect("an annotation always serialises"))
}

fn text_at(object: &mut Node<'_>, path: &[&str]) -> Option<String> {
    Some(object.find(path)?.as_str()?.into_owned()).filter(|text| !text.is_empty())
}

fn owner_of(object: &mut Node<'_>) -> Option<String> {
    let name = text_at(object, &["metadata", "name"])?;
    Some(digest(&format!("{}/{name}", text_at(object, &["kind"]).unwrap_or_default())))
}

fn annotate(object: &mut Node<'_>, mut added: Vec<(String, String)>) -> Option<usize> {
    if added.is_empty() {
        return Some(0);
    }
    added.sort();
    added.dedup_by(|a, b| a.0 == b.0);
    let annotations = ["metadata", "annotations"].into_iter().try_fold(object.as_object()?, |parent, key| {
        let slot = parent.slot(key);
        if slot.is_null() {
            *slot = Node::implied_object();
        }
        slot.as_object()
    })?;
    let present: usize =
        annotations.fields.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, |text| text.len())).sum();
    if present + added.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        return None;
    }
    let count = added.len();
    annotations.fields.extend(added.into_iter().map(|(key, value)| (key.into(), Node::string(&value))));
    Some(count)
}

pub(super) fn drop_empty_maps(object: &mut Node<'_>) {
    if let Some(metadata) = object.find(&["metadata"]).and_then(Node::as_object) {
        metadata.fields.retain(|(key, map)| {
            !(matches!(&**key, "annotations" | "labels") && matches!(map, Node::Object(map) if map.fields.is_empty()))
        });
    }
}
