//! Fits stored entries to the versions that the target has now.
//!
//! A field that several versions share is kept under the name of one. If that version loses the field, or goes, another
//! that has it takes the entry over.

use super::DropCause;
use super::entry::{Change, Entry};
use super::stamp::Group;
use super::stash::Stash;
use crate::plan::{Plan, Version};

impl Stash {
    /// `source` is the object's own version, and `declared` has every version of the target, with rules or not.
    pub fn fit_to(&mut self, plan: &Plan, source: &Version, declared: &[String]) {
        self.stored.retain(|group| group.stamp.of != source.name);
        let mut handed = Vec::new();
        let others = || plan.versions.iter().filter(|other| other.name != source.name);
        // A value that rules have respelled means something only under those rules.
        let fits =
            |entry: &mut Entry, heir: &Version| entry.over.is_none() && entry.clone().fit(&heir.schema) == Some(false);
        for Group { stamp, heir, entries } in &mut self.stored {
            let version = plan.position(heir.as_deref().unwrap_or(&stamp.of)).map(|position| &plan.versions[position]);
            let is_unfit = |entry: &mut Entry| {
                let whole = matches!(&entry.change, Change::Set(value) | Change::Insert { item: value, .. } if value.is_container())
                    .then(|| entry.change.clone());
                let was_cut = version.and_then(|version| entry.fit(&version.schema));
                if let (Some(true), Some(change)) = (was_cut, whole) {
                    let mut whole = Entry { change, ..entry.clone() };
                    if others().any(|heir| fits(&mut whole, heir)) {
                        *entry = whole;
                        return true;
                    }
                }
                self.dropped.add(DropCause::Schema, (was_cut == Some(true)).into());
                was_cut.is_none()
            };
            let mut unfit: Vec<_> = entries.extract_if(.., is_unfit).collect();
            if unfit.is_empty() {
                continue;
            }
            let mut heirs: Vec<_> = others().collect();
            heirs.sort_by(|a, b| b.name.cmp(&a.name));
            for heir in heirs {
                let entries = unfit.extract_if(.., |entry| fits(entry, heir)).collect();
                handed.push(Group { stamp: stamp.clone(), heir: Some(heir.name.clone()), entries });
            }
            match version {
                Some(_) => self.dropped.add(DropCause::Schema, unfit.len()),
                None if declared.contains(&stamp.of) => *entries = unfit,
                None => self.dropped.add(DropCause::RetiredVersion, unfit.len()),
            }
        }
        self.stored.extend(handed);
        self.stored.retain(|group| !group.entries.is_empty());
    }
}
