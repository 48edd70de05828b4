//! Kept data that Crossplane copies from a claim to its composite, along with the claim's other annotations.
//!
//! The two have one schema, so the claim's entries mean the same in the composite. The claim stays their only source.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::PRESERVED_PREFIX;
use super::kept_data::{owner_named, text_at};
use super::stamp::Stamp;
use crate::document::Node;
use crate::plan::Plan;
use crate::schema::ClaimKinds;

#[derive(Deserialize)]
struct Owned {
    #[serde(rename = "for")]
    owner: String,
}

fn annotations(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object["metadata"]["annotations"].as_object().into_iter().flatten()
}

fn is_entry_of(owner: &str, (key, text): (&String, &Value)) -> bool {
    let entry = text.as_str().filter(|_| key.starts_with(PRESERVED_PREFIX));
    entry.is_some_and(|text| serde_json::from_str(text).is_ok_and(|it: Owned| it.owner == owner))
}

impl Plan {
    /// What the entries of a composite's claim have as their owner.
    pub(super) fn claim_of(&self, object: &mut Node<'_>) -> Option<String> {
        let kinds = self.claim_kinds.as_ref()?;
        text_at(object, &["kind"]).filter(|kind| *kind == kinds.composite)?;
        Some(owner_named(&kinds.claim, &text_at(object, &["spec", ClaimKinds::CLAIM_REF, "name"])?))
    }

    fn claim_of_value(&self, object: &Value) -> Option<String> {
        let kinds = self.claim_kinds.as_ref().filter(|kinds| object["kind"] == kinds.composite)?;
        Some(owner_named(&kinds.claim, object["spec"][ClaimKinds::CLAIM_REF]["name"].as_str()?))
    }

    /// Whether this is a composite with kept data of its claim's. Crossplane would undo any change to that.
    pub fn keeps_data_of_claim(&self, object: &Value) -> bool {
        self.claim_of_value(object).is_some_and(|claim| annotations(object).any(|it| is_entry_of(&claim, it)))
    }

    /// The guard's result if either object has kept data of the claim's: that is as it was sent, and the composite's
    /// own is as it was.
    pub(crate) fn guard_claimed(&self, old: &Value, new: &Value) -> Option<Value> {
        let claim = self.claim_of_value(new).filter(|_| [old, new].iter().any(|it| self.keeps_data_of_claim(it)))?;
        let is_stamp = |key: &str| key.strip_prefix(PRESERVED_PREFIX).is_some_and(|it| it.starts_with(Stamp::PREFIX));
        let mut own: Vec<_> = annotations(old).filter(|it| it.0.starts_with(PRESERVED_PREFIX)).collect();
        own.retain(|it| !is_entry_of(&claim, *it));
        if own.iter().all(|(key, _)| is_stamp(key)) {
            own.clear();
        }
        let sent = annotations(new)
            .filter(|it| !it.0.starts_with(PRESERVED_PREFIX) || is_stamp(it.0) || is_entry_of(&claim, *it));
        let all: Map<_, _> = own.into_iter().chain(sent).map(|(key, text)| (key.clone(), text.clone())).collect();
        let mut guarded = new.clone();
        let metadata = guarded.get_mut("metadata")?.as_object_mut()?;
        if all.is_empty() {
            metadata.remove("annotations");
        } else {
            metadata.insert("annotations".to_owned(), all.into());
        }
        Some(guarded)
    }
}
