//! Fits stored entries to the versions that the target has now.
//!
//! A field that several versions share is kept under the name of one. If that version loses the field, or goes, another
//! that has it takes the entry over.

use super::DropCause;
use super::entry::Entry;
use super::stamp::Group;
use super::stash::Stash;
use crate::plan::{Plan, Version};

impl Stash {
    /// `source` is the object's own version, and `declared` has every version of the target, with rules or not.
    pub fn fit_to(&mut self, plan: &Plan, source: &Version, declared: &[String]) {
        self.stored.retain(|group| group.stamp.of != source.name);
        let mut handed = Vec::new();
        for Group { stamp, heir, entries } in &mut self.stored {
            let version = plan.position(heir.as_deref().unwrap_or(&stamp.of)).map(|position| &plan.versions[position]);
            let is_unfit = |entry: &mut Entry| {
                let was_cut = version.and_then(|version| entry.fit(&version.schema));
                self.dropped.add(DropCause::Schema, (was_cut == Some(true)).into());
                was_cut.is_none()
            };
            let mut unfit: Vec<_> = entries.extract_if(.., is_unfit).collect();
            if unfit.is_empty() {
                continue;
            }
            let mut heirs: Vec<_> = plan.versions.iter().filter(|heir| heir.name != source.name).collect();
            heirs.sort_by(|a, b| b.name.cmp(&a.name));
            for heir in heirs {
                // A value that rules have respelled means something only under those rules.
                let fits = |entry: &mut Entry| entry.over.is_none() && entry.clone().fit(&heir.schema) == Some(false);
                let entries = unfit.extract_if(.., fits).collect();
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
