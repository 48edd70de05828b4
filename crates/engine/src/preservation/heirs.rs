//! Fits stored entries to the versions that the target has now.
//!
//! A field that several versions share is kept under the name of one. If that version loses the field, or goes, another
//! that has it takes the entry over.

use std::collections::{BTreeMap, HashSet};

use super::entry::{Change, Entry, Segment};
use super::kept_data::KeptData;
use super::stamp::Group;
use crate::document::RawJson;
use crate::plan::{DropCause, Hop, Plan, Version};

impl KeptData {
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
            if let Some(version) = version {
                keep_parents(entries, &unfit, version);
            }
            let mut heirs: Vec<_> = others().collect();
            heirs.sort_by(|a, b| b.name.cmp(&a.name));
            for heir in &heirs {
                let entries = unfit.extract_if(.., |entry| fits(entry, heir)).collect();
                handed.push(Group { stamp: stamp.clone(), heir: Some(heir.name.clone()), entries });
            }
            // A version without rules may be given some again.
            let is_waiting = version.is_none() && declared.contains(&stamp.of);
            // A whole value that none can hold goes to the one that holds the most of it.
            let mut cut_for = BTreeMap::<&String, Vec<Entry>>::new();
            let cause = if version.is_some() { DropCause::Schema } else { DropCause::RetiredVersion };
            unfit.retain(|entry| {
                let cuts = heirs.iter().filter(|_| !is_waiting && entry.over.is_none()).filter_map(|heir| {
                    let mut cut = entry.clone();
                    cut.fit(&heir.schema).map(|_| (heir, cut))
                });
                let Some((heir, cut)) = cuts.max_by_key(|(_, cut)| cut.text().len()) else { return true };
                cut_for.entry(&heir.name).or_default().push(cut);
                self.dropped.add(cause, 1);
                false
            });
            for (heir, entries) in cut_for {
                handed.push(Group { stamp: stamp.clone(), heir: Some(heir.clone()), entries });
            }
            if is_waiting {
                *entries = unfit;
            } else {
                self.dropped.add(cause, unfit.len());
            }
        }
        self.stored.extend(handed);
        self.follow_rules(plan, source);
        self.stored.retain(|group| !group.entries.is_empty());
    }

    /// A new route may have the rule that an entry was made by on a later step. Only there can the entry be judged.
    fn follow_rules(&mut self, plan: &Plan, source: &Version) {
        let mut handed = Vec::new();
        for Group { stamp, entries, .. } in self.stored.iter_mut().filter(|group| group.heir.is_none()) {
            let (Some(by), Some(own), Some(source)) =
                (&stamp.by, plan.position(&stamp.of), plan.position(&source.name))
            else {
                continue;
            };
            let hops = plan.hops(own, source);
            for (step, hop) in hops.iter().enumerate().skip(1) {
                let is_made_here = |entry: &mut Entry| {
                    let basis = plan.direction(*hop).reliance.basis(&entry.path);
                    let is_named = |earlier: &Hop| {
                        let reliance = &plan.direction(*earlier).reliance;
                        reliance.basis(&entry.path).has_rules || reliance.moves(&entry.path)
                    };
                    basis.has_rules && by.contains(&basis.sum) && !hops[..step].iter().any(is_named)
                };
                let heir = Some(plan.end(*hop, hop.from).name.clone());
                handed.push(Group {
                    stamp: stamp.clone(),
                    heir,
                    entries: entries.extract_if(.., is_made_here).collect(),
                });
            }
        }
        self.stored.extend(handed);
    }
}

/// A hidden object is kept by its leaves, so one that has lost the last of them needs an entry of its own.
fn keep_parents(entries: &mut Vec<Entry>, unfit: &[Entry], version: &Version) {
    let empty = Change::Set(RawJson::of_value(&serde_json::json!({})));
    let parent_of = |entry: &Entry| {
        let lengths =
            (entry.anchor + 1..entry.path.len()).rev().take_while(|length| entry.path[length - 1].key().is_some());
        lengths
            .map(|length| Entry {
                path: entry.path[..length].to_vec(),
                over: None,
                change: empty.clone(),
                ..entry.clone()
            })
            .find(|parent| parent.clone().fit(&version.schema).is_some())
    };
    let mut parents: Vec<_> = unfit.iter().filter_map(parent_of).collect();
    parents.sort_by_key(|parent| std::cmp::Reverse(parent.path.len()));
    let places = |entry: &Entry| (1..=entry.path.len()).map(|length| entry.path[..length].to_vec()).collect::<Vec<_>>();
    let mut taken: HashSet<Vec<Segment>> = entries.iter().flat_map(places).collect();
    for parent in parents {
        if !taken.contains(&parent.path) {
            taken.extend(places(&parent));
            entries.push(parent);
        }
    }
}
