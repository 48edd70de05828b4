//! One hop of a route: converts the object, restores what was kept for the destination, and keeps what that version cannot hold.

use std::cell::{Cell, OnceCell};

use super::address::Addresser;
use super::aside::{self, Aside};
use super::basis::made_up_sum;
use super::choose::{EntryChooser, Restored};
use super::delta::Delta;
use super::diff::{Diff, Grain, remove};
use super::entry::{Entry, Segment, State, place_of};
use super::fingerprint::canonical;
use super::kept_data::{KeptData, drop_empty_maps};
use super::owners::Owners;
use super::restore::Resolver;
use super::stamp::{Group, Stamp};
use crate::budget::{self, Allowance};
use crate::document::Node;
use crate::error::{RuleError, ValueError};
use crate::path::Path;
use crate::plan::scope::Tally;
use crate::plan::{Direction, DropCause, Pass, Version};
use crate::schema::{KnownDefaults, Schema};

pub(super) struct PreservingHop<'a, 't> {
    pub from: &'a Version,
    pub to: &'a Version,
    pub there: &'a Direction,
    pub back: &'a Direction,
    /// A digest of the rules and schemas that join the two versions.
    pub under: &'a str,
    pub defaults: &'a KnownDefaults,
    pub pass: Pass<'a, 't>,
    pub grain: Grain,
    /// What is hidden will be stored, and so may outlive the rules.
    pub is_for_storage: bool,
    pub is_for_apply: bool,
    pub is_guarded: bool,
    /// The source's fields that are not to be kept.
    pub unpreserved: &'a [Path],
    /// Fields that the rules write, and that the destination will not keep.
    pub unheld: &'t [&'a Path],
    /// Whether a hidden field stays although the object around it, at this depth, is gone from the view.
    pub outlives_parent: &'t dyn Fn(&Entry, usize) -> bool,
    pub owners: &'t Owners<'a>,
    /// The version that the object came in, and the directions that lead there from the destination.
    pub source: &'a Version,
    pub way_to_source: &'t dyn Fn() -> Vec<&'a Direction>,
    pub way_from_source: &'t dyn Fn() -> Vec<&'a Direction>,
    /// The object as it was there, if that is not the view.
    pub source_view: Option<&'t Node<'a>>,
    /// How many more times the chooser may convert the object.
    pub trials: &'t Cell<usize>,
    /// What the way back would cost for the items that are set aside. It is charged all the same, or an object could be
    /// stored that is too large to be read.
    pub spared: Cell<Allowance>,
}

/// An object as it came to this hop (`view`), and as conversion gives it so far.
pub(super) struct Start<'a> {
    pub view: Node<'a>,
    pub converted: Node<'a>,
    /// `converted` as it would be had the apiserver defaulted the view, if that differs. Entries are addressed
    /// in this form, so that they are found whether or not it has.
    pub defaulted: Option<Node<'a>>,
}

/// What it means if restoring an entry would show in the view.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It cannot: the view has no place for the field, and no rule reads it.
    Unseen,
    /// The client has edited the view, and the edit wins.
    Judged,
    /// What the entry relied on has changed, and it rightly shows now.
    Outdated,
    /// Either, since its stamp does not say.
    Unknown,
}

impl<'a> PreservingHop<'a, '_> {
    /// Converts `object`, and restores the groups in turn. Each entry is left marked with what became of it.
    pub fn run(
        &self,
        object: &mut Node<'a>,
        groups: &[Group],
        kept_data: &mut KeptData,
        tally: &mut Tally,
    ) -> Result<(), Box<RuleError>> {
        let lists = if self.unheld.is_empty() { &self.there.reversible_lists[..] } else { &[] };
        let lists = aside::usable(lists, object, groups);
        let aside = Aside::take(object, lists.iter().map(|list| &list.from))?;
        self.spared.set(aside.cost_of_way_back(&lists));
        let view = object.clone();
        aside.put_back(object)?;
        self.there.run(object, self.pass, tally)?;
        let aside = Aside::take(object, lists.iter().map(|list| &list.to))?;
        let defaulted = (!groups.is_empty()).then(|| with_defaults(&view, &self.from.schema)).flatten();
        let defaulted = defaulted.map(|defaulted| self.rehearse(self.there, defaulted));
        let mut start = Start { view, converted: object.take(), defaulted };

        let (mut ruling, mut unjudged) = (None, Vec::new());
        for group in groups {
            ruling = self.restore_judged(&mut start, group, &mut unjudged);
            start.defaulted = None;
        }
        *object = start.converted.take();
        for path in self.unheld {
            remove(object, path);
        }
        let mut returned = match ruling.filter(|_| self.unheld.is_empty()) {
            Some(Restored { is_exact, returned }) => (!is_exact).then_some(returned),
            None => Some(self.rehearse(self.back, object.clone())),
        };
        let diff = Diff::of_round_trip(&self.from.schema, self.unpreserved, self.grain);
        let lost = returned.as_mut().and_then(|returned| diff.between(Some(&mut start.view), Some(returned)));
        let mut lost = lost.zip(returned);
        // The unjudged change the view, which is no loss to record. They also change what its items are known by, so
        // those are named afterwards, unless they would have moved by then.
        let is_due = unjudged.is_empty() || unjudged.iter().flatten().any(|entry| entry.may_move_items());
        if let Some((lost, returned)) = lost.take_if(|_| is_due) {
            self.record_loss(object, &lost, [returned], kept_data)?;
        }
        aside.put_back(object)?;
        self.spared.set(aside::NOTHING);
        for entries in unjudged {
            self.restore_unjudged(object, &mut start.view, entries);
        }
        if let Some((lost, returned)) = lost {
            self.record_loss(object, &lost, [self.rehearse(self.back, object.clone()), returned], kept_data)?;
        }
        Ok(())
    }

    fn standing(&self, entry: &Entry, stamp: &Stamp) -> Standing {
        let basis = self.back.reliance.basis(&entry.path);
        match &stamp.by {
            _ if self.from.passes(&entry.path) => Standing::Outdated,
            _ if basis.is_hidden && !basis.has_rules => Standing::Unseen,
            _ if !self.from.removed.is_empty() => Standing::Outdated,
            _ if stamp.under == self.under => Standing::Judged,
            Some(by) if by.contains(&basis.sum) => Standing::Judged,
            None if basis.has_rules || entry.over.is_some() => Standing::Unknown,
            Some(_) | None => Standing::Outdated,
        }
    }

    /// A value that a rule makes up says nothing of the view, so its coming, going or changing is no edit.
    pub fn allow_for_made_up_values(&self, group: &mut Group) {
        for entry in group.entries.iter_mut().filter(|_| group.stamp.under != self.under) {
            if self.back.reliance.basis(&entry.path).is_made_up {
                entry.replaces.set(true);
            } else if group.stamp.by.as_ref().is_some_and(|by| by.contains(&made_up_sum(&entry.path))) {
                entry.over = None;
            }
        }
    }

    /// Restores what leaves the view as it is, and adds to `unjudged` what is to be restored although it does not.
    fn restore_judged<'g>(
        &self,
        start: &mut Start<'a>,
        group: &'g Group,
        unjudged: &mut Vec<Vec<&'g Entry>>,
    ) -> Option<Restored<'a>> {
        let standings: Vec<_> = group.entries.iter().map(|entry| self.standing(entry, &group.stamp)).collect();
        let with = |wanted: &[Standing]| -> Vec<&Entry> {
            let standing = group.entries.iter().zip(&standings);
            standing.filter(|(_, standing)| wanted.contains(standing)).map(|(entry, _)| entry).collect()
        };
        let mut later = with(&[Standing::Outdated, Standing::Unknown]);
        if !later.is_empty() {
            // Their items are found now, before other entries change what those look like.
            self.resolve(start, later.clone());
            for entry in &later {
                entry.state.set(State::Edited);
            }
        }
        let (unseen, judged) = (with(&[Standing::Unseen]), with(&[Standing::Judged, Standing::Unknown]));
        let mut ruling = (!judged.is_empty()).then(|| EntryChooser::restore(self, start, &unseen, &judged));
        // One that outlives its parent changes the view, which the chooser would hold against every other.
        let left = unseen.iter().copied().filter(|entry| ruling.is_none() || entry.state.get() == State::Edited);
        let guide = start.defaulted.as_mut().filter(|_| ruling.is_none()).unwrap_or(&mut start.converted);
        if let Some(delta) = self.resolver().resolve(left.collect(), Some(guide), Some(&mut start.view)) {
            (start.converted, ruling) = (restored(start.converted.take(), Some(delta)), None);
        }
        let any_has_owner = OnceCell::new();
        later.retain(|entry| entry.state.get() != State::Applied && !self.was_cleared(entry, group, &any_has_owner));
        // What stands in the place of an unseen one can only have come from a version that has gained the field.
        let is_displaced = |entry: &&Entry| entry.state.get() == State::Differs && entry.over.is_none();
        if !later.is_empty() || !unjudged.is_empty() || unseen.iter().any(is_displaced) {
            // Their parents may be among those that come later.
            later.extend(unseen.into_iter().filter(|entry| entry.state.get() != State::Applied));
            unjudged.push(later);
        }
        ruling
    }

    /// No conversion sees a write at the stored version. But one that sets a field which that version has gained takes
    /// the field from its owner, and that tells a field that was set and cleared from one that was never touched.
    fn was_cleared(&self, entry: &Entry, group: &Group, any_has_owner: &OnceCell<bool>) -> bool {
        let has_owner = |entry: &Entry| self.owners.own(|version| version == entry.of, &entry.path);
        // A PUT of `/status` without our annotations takes every hidden field from its owner too, and clears none.
        let may_all_be_disowned = || {
            self.owners.has_status_updater_at(&self.source.name)
                && !any_has_owner.get_or_init(|| group.entries.iter().any(has_owner))
        };
        let is_gained = || {
            let keys: Path = entry.path.iter().map_while(Segment::key).collect();
            let is_mapped = self.from.name == self.source.name && self.back.reliance.moves(&entry.path);
            !self.source.passes(&entry.path) && (is_mapped || self.source.schema.at(&keys).is_some())
        };
        // The guard has seen every write but those of `/status`.
        (!self.is_guarded || entry.is_status())
            && group.stamp.owned.contains(&place_of(&entry.path).short())
            && is_gained()
            && self.owners.has_manager_at(&entry.of)
            && !has_owner(entry)
            && !may_all_be_disowned()
    }

    /// An edited annotation must not replace visible status, which takes another right than editing annotations.
    fn restore_unjudged(&self, object: &mut Node<'a>, view: &mut Node<'a>, mut entries: Vec<&Entry>) {
        let replacing: Vec<_> = entries.extract_if(.., |entry| entry.is_status() && entry.over.is_some()).collect();
        self.restore_outdated(object, view, entries);
        if replacing.is_empty() {
            return;
        }
        let visible_status = |object: &Node<'a>| {
            let directions = (self.way_to_source)().into_iter();
            directions
                .fold(object.clone(), |object, direction| self.rehearse(direction, object))
                .find(&["status"])
                .map(|found| canonical(found))
        };
        let mut tried = object.clone();
        self.restore_outdated(&mut tried, view, replacing.clone());
        if visible_status(&tried) == visible_status(object) {
            *object = tried;
        } else {
            let applied = replacing.into_iter().filter(|entry| entry.state.get() == State::Applied);
            applied.for_each(|entry| entry.state.set(State::Dropped(DropCause::Rules)));
        }
    }

    fn restore_outdated(&self, object: &mut Node<'a>, view: &mut Node<'a>, mut entries: Vec<&Entry>) {
        let delta = self.resolver().resolve(entries.clone(), Some(object), Some(view));
        *object = restored(object.take(), delta);

        // A value that a rule fills in where the view has none is no edit.
        entries.retain(|entry| entry.state.get() == State::Differs);
        let is_filled = |entry: &&Entry| entry.over.is_none() && self.back.reliance.basis(&entry.path).is_filled;
        let filled: Vec<_> = entries.iter().copied().filter(is_filled).collect();
        if !filled.is_empty() {
            self.restore_over(object, view, filled, view.clone());
        }
        // Nor is a default that the source has been given since.
        entries.retain(|entry| entry.state.get() == State::Differs);
        if !entries.is_empty() && self.source.schema.has_defaults_inside {
            let mut bare = self.source_view.unwrap_or(view).clone();
            self.source.schema.remove_defaults(&mut bare);
            let bare =
                (self.way_from_source)().into_iter().fold(bare, |object, direction| self.rehearse(direction, object));
            self.restore_over(object, view, entries.clone(), bare);
            entries.retain(|entry| entry.state.get() != State::Applied);
        }
        for entry in entries.into_iter().filter(|entry| self.back.reliance.basis(&entry.path).has_rules) {
            entry.state.set(State::Dropped(DropCause::Rules));
        }
    }

    /// Restores, over whatever the object has, those of the entries whose place in `bare` is as it was.
    fn restore_over(&self, object: &mut Node<'a>, view: &mut Node<'a>, mut entries: Vec<&Entry>, mut bare: Node<'a>) {
        let resolver = self.resolver();
        resolver.resolve(entries.clone(), Some(&mut bare), Some(view));
        entries.retain(|entry| entry.state.get() == State::Applied);
        for entry in &entries {
            entry.replaces.set(true);
        }
        let delta = resolver.resolve(entries, Some(object), Some(view));
        *object = restored(object.take(), delta);
    }

    /// Records how the way back differs from the view. `returned` is what that gives, the best guide first.
    fn record_loss(
        &self,
        object: &Node<'a>,
        delta: &Delta,
        returned: impl IntoIterator<Item = Node<'a>>,
        kept_data: &mut KeptData,
    ) -> Result<(), ValueError> {
        let defaulted = with_defaults(object, &self.to.schema).map(|defaulted| self.rehearse(self.back, defaulted));
        let entries = defaulted.into_iter().chain(returned).find_map(|mut guide| self.address(delta, &mut guide));
        let entries = entries.ok_or_else(|| ValueError::new("what the conversion hides cannot be recorded"))?;

        let mut stamp = Stamp { under: self.under.to_owned(), ..Stamp::between(&self.from.name, &self.to.name) };
        if self.is_for_storage {
            // What only the destination's own schema keeps out must never be taken for an edit, whatever changes.
            let relying = entries.iter().filter(|entry| self.to.removed.is_empty() && !self.to.passes(&entry.path));
            let sums = relying.flat_map(|entry| {
                let basis = self.there.reliance.basis(&entry.path);
                [basis.sum].into_iter().chain(basis.is_made_up.then(|| made_up_sum(&entry.path)))
            });
            stamp.by = Some(sums.collect());
        }
        kept_data.add(Group { stamp, heir: None, entries });
        Ok(())
    }

    pub(super) fn rehearse(&self, direction: &'a Direction, mut object: Node<'a>) -> Node<'a> {
        let pass = Pass { rehearsal: true, storing: false, ..self.pass };
        // A rehearsal lets every error of a rule pass, and the root is known to be an object.
        let _ = direction.run(&mut object, pass, &mut Tally::default());
        if std::ptr::eq(direction, self.back) {
            let Allowance { work, bytes } = self.spared.get();
            budget::spend(work).and_then(|()| budget::occupy(bytes)).ok();
        }
        object
    }

    fn address(&self, delta: &Delta, guide: &mut Node<'_>) -> Option<Vec<Entry>> {
        let mut addresser = Addresser::new(&self.from.name, &self.to.name, self.defaults, &self.there.reliance);
        addresser.address(delta, Some(guide), &self.from.schema, 0)?;
        Some(addresser.entries)
    }

    /// What those of the entries whose place is as it was would change in the converted object.
    pub(super) fn resolve(&self, start: &mut Start<'a>, entries: Vec<&Entry>) -> Option<Delta> {
        let guide = start.defaulted.as_mut().unwrap_or(&mut start.converted);
        Resolver { outlives_parent: &|_, _| false, ..self.resolver() }.resolve(
            entries,
            Some(guide),
            Some(&mut start.view),
        )
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver {
            defaults: self.defaults,
            outlives_parent: self.outlives_parent,
            null_is_empty: self.is_for_apply,
            depth: 0,
        }
    }
}

pub(super) fn restored(converted: Node<'_>, delta: Option<Delta>) -> Node<'_> {
    let Some(delta) = delta else { return converted };
    let mut restored = delta.apply(Some(converted)).unwrap_or_else(Node::implied_object);
    drop_empty_maps(&mut restored);
    restored
}

/// The object as the apiserver would default it, if that changes it.
fn with_defaults<'a>(object: &Node<'a>, schema: &Schema) -> Option<Node<'a>> {
    let mut object = schema.has_defaults_inside.then(|| object.clone())?;
    schema.default_node(&mut object).then_some(object)
}

pub(super) fn defaulted<'a>(object: &Node<'a>, schema: &Schema) -> Node<'a> {
    with_defaults(object, schema).unwrap_or_else(|| object.clone())
}
