//! The entries of one pair of versions, and the annotation that says how they were made.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, FORMAT};
use super::outline::Outline;
use crate::plan::digest;

/// An update makes its client the owner of each annotation that it changes, and an object may be read before a change
/// of rules, or from another release, and written after it. Were any of this inside the entries, the client would come
/// to own every hidden field, and their appliers could neither change nor remove them.
///
/// The first release knows the keys up to `under`, and drops the others when it writes the stamp again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stamp {
    #[serde(rename = "v")]
    pub format: u32,
    pub of: String,
    #[serde(rename = "in")]
    pub hidden_in: String,
    /// A digest of all the rules and both schemas. Empty if the entries came without a stamp.
    pub under: String,
    /// In a stored object, the sums of what each entry relied on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<BTreeSet<u64>>,
    /// The places of the entries whose fields had an owner when the object was stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owned: Vec<u64>,
    /// One stamp of an object has it, for the entries of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
}

impl Stamp {
    pub const PREFIX: &str = "under-";

    pub fn between(of: &str, hidden_in: &str) -> Self {
        Self { format: FORMAT, of: of.to_owned(), hidden_in: hidden_in.to_owned(), ..Self::default() }
    }

    pub fn is_between(&self, of: &str, hidden_in: &str) -> bool {
        self.of == of && self.hidden_in == hidden_in
    }

    /// The name depends on all of the text, so that no write changes a stamp's value, and owning one blocks nobody.
    pub fn name_and_text(&self) -> (String, String) {
        let json = "a stamp always serialises";
        let text = serde_json::to_string(self).expect(json);
        let name = if self.by.is_none() && self.outline.is_none() {
            // As the first release named it.
            digest(&serde_json::to_string(&(&self.of, &self.hidden_in, &self.under)).expect(json))
        } else {
            digest(&text)
        };
        ([Self::PREFIX, &name].concat(), text)
    }
}

pub(super) struct Group {
    pub stamp: Stamp,
    /// The version that takes the entries over, if their own has no rules any more.
    pub heir: Option<String>,
    pub entries: Vec<Entry>,
}

impl Group {
    /// The version at which the entries are restored.
    pub fn version(&self) -> &str {
        self.heir.as_deref().unwrap_or(&self.stamp.of)
    }
}
