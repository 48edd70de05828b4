//! One object's way through every version that it keeps data of, and on to the desired one.
//!
//! Each kept value is restored at its own version and hidden anew from there. So what an object leaves with depends on
//! the present rules alone, whatever route and rules it was stored by.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::diff::Grain;
use super::entry::{Entry, Segment, State, place_of};
use super::hop::PreservingHop;
use super::kept_data::{KeptData, annotate, text_at};
use super::likeness::Fate;
use super::outline::Outline;
use super::owners::Owners;
use super::stamp::Group;
use super::{aside, choose, emptied};
use crate::budget;
use crate::document::{Node, Tags};
use crate::error::{RuleError, ValueError};
use crate::path::Path;
use crate::plan::{Conversion, DropCause, Dropped, Hop, Pass, Plan, Preserving};

/// How much room an object's kept data may take. Each is tried when the one before does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Leaves,
    Subtrees,
    /// Subtrees, with stamps that have only what they must.
    Bare,
}

/// What the apiserver may be converting the object for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A read or a write, or there is no apiserver.
    Plain,
    /// Server-side apply, which may send the whole object or a part.
    Apply,
    /// Server-side apply, which has taken away all that has no owner, the uid included.
    ApplyPart,
}

pub(crate) struct PreservingRoute<'j, 'a, 't> {
    conversion: &'j mut Conversion<'a, 't>,
    plan: &'a Plan,
    preserving: &'a Preserving,
    pass: Pass<'a, 'j>,
    layout: Layout,
    purpose: Purpose,
    pub(super) kept_data: KeptData,
    pub(super) tags: Tags,
    owners: Owners<'a>,
    trials: Cell<usize>,
    from: usize,
    at: usize,
    /// The object as it was before each hop that may yet be taken back.
    departures: Vec<(Hop, Node<'a>)>,
    /// The stored groups that have had their turn.
    pub(super) opened: Vec<Group>,
}

impl<'j, 'a, 't> PreservingRoute<'j, 'a, 't> {
    /// Takes the kept data off an object at the version `from`.
    pub fn start(
        conversion: &'j mut Conversion<'a, 't>,
        object: &mut Node<'a>,
        (from, layout): (usize, Layout),
        pass: Pass<'a, 'j>,
    ) -> Result<Self, ValueError> {
        let plan = conversion.plan;
        let preserving = plan.preserving.as_ref().expect("the plan preserves");
        let claim = plan.claim_of(object);
        let (mut kept_data, owners) =
            (KeptData::take_from(object, plan.versions[from].name == plan.storage, claim)?, Owners::of(object));
        // What comes from etcd, or goes there, has a uid and no resourceVersion.
        let purpose = match &kept_data.uid {
            _ if !pass.for_apiserver => Purpose::Plain,
            None if owners.is_empty() => Purpose::ApplyPart,
            Some(_)
                if text_at(object, &["metadata", "resourceVersion"]).is_some()
                    && owners.span_versions_with_an_applier() =>
            {
                Purpose::Apply
            }
            _ => Purpose::Plain,
        };
        kept_data.witnesses.date(text_at(object, &["metadata", "resourceVersion"]));
        let (trials, tags) = (Cell::new(choose::trials_for(conversion.bytes)), Tags::default());
        Ok(Self {
            conversion,
            plan,
            preserving,
            pass,
            layout,
            purpose,
            kept_data,
            tags,
            owners,
            trials,
            from,
            at: from,
            departures: Vec::new(),
            opened: Vec::new(),
        })
    }

    /// Finds the items that the entries belong to, before any rule has made two of them alike.
    pub fn recognise_items(&mut self, object: &mut Node<'a>) {
        let source = &self.plan.versions[self.from];
        let Some(outline) = self.kept_data.outline.take().filter(|outline| outline.at == source.name) else { return };
        let fates = outline.recognise(object, &self.preserving.views[self.from], &mut self.tags);
        let KeptData { stored, dropped, .. } = &mut self.kept_data;
        for group in stored {
            group.entries.retain(|entry| {
                outline.rank(entry);
                let fate = entry.pin(|name, _| fates.get(&name).copied());
                dropped.add(DropCause::UnknownItem, (fate == Fate::Unknown).into());
                fate == Fate::Is(())
            });
        }
    }

    /// Converts the object to the version `to`, with all that it keeps restored and hidden anew.
    pub fn run_to(&mut self, object: &mut Node<'a>, to: usize) -> Result<(), Box<RuleError>> {
        self.kept_data.fit_to(self.plan, &self.plan.versions[self.from], &self.preserving.declared);
        if self.purpose != Purpose::Plain {
            let (KeptData { witnesses, stored, .. }, source) =
                (&mut self.kept_data, &self.plan.versions[self.from].name);
            witnesses.note_parents(object, source, stored.iter().flat_map(|group| &group.entries));
            if self.purpose == Purpose::ApplyPart {
                witnesses.note_empty_objects(object, source, &mut Vec::new());
            }
        }
        while let Some((version, group)) = self.next_group() {
            // The entries are judged by the rules on the side that the object came from.
            let outward = self.plan.hops(version, self.from)[0];
            self.go(object, self.plan.position_of(outward, outward.from.other()), to, None)?;
            self.go(object, version, to, Some(group))?;
        }
        self.go(object, to, to, None)?;
        self.hide_passing(object, to, |_| true)
    }

    /// Hides some of the fields that only pass through the present version, each on the way from one that has it.
    fn hide_passing(
        &mut self,
        object: &mut Node<'a>,
        to: usize,
        is_due: impl Fn(&Path) -> bool,
    ) -> Result<(), Box<RuleError>> {
        let (plan, here) = (self.plan, self.at);
        for passing in plan.versions[here].passing.chunk_by(|a, b| a.keeper == b.keeper) {
            let paths: Vec<&Path> = passing.iter().map(|field| &field.path).filter(|path| is_due(path)).collect();
            if paths.iter().any(|path| object.has(path)) {
                let there = plan.hops(here, passing[0].keeper)[0];
                self.run_hop(object, there, to, None, &[])?;
                self.run_hop(object, Hop { from: there.from.other(), ..there }, to, None, &paths)?;
            }
        }
        Ok(())
    }

    /// Whether all that is left to do lies beyond this hop.
    fn leaves_for_good(&self, hop: Hop, to: usize) -> bool {
        let route = |version: usize| self.plan.hops(self.at, version);
        let mut pending = self.kept_data.stored.iter().filter_map(|group| self.plan.position(group.version()));
        route(to).first() == Some(&hop)
            && pending.all(|version| matches!(route(version)[..], [first, _, ..] if first == hop))
    }

    /// Whether the hop would keep a passing field in a whole value. Under another route no version could hold that.
    fn keeps_inside_whole(&self, hop: Hop) -> impl Fn(&Path) -> bool + use<'a> {
        let (from, to) = (&self.plan.end(hop, hop.from).schema, &self.plan.end(hop, hop.from.other()).schema);
        let by_leaves = self.layout == Layout::Leaves;
        move |path| {
            (1..=path.len()).map(|length| &path[..length]).any(|parent| {
                to.at(parent).is_none() && (!by_leaves || from.at(parent).is_some_and(|schema| schema.is_one_value()))
            })
        }
    }

    /// The next version to visit, and its group. An entry may lie inside what those of the version that it is hidden
    /// in restore, so those go first. Among equals the order is the reverse of that in which passing fields are hidden.
    fn next_group(&mut self) -> Option<(usize, Group)> {
        let (plan, stored) = (self.plan, &mut self.kept_data.stored);
        let pending = || stored.iter().enumerate().filter(|(_, group)| plan.position(group.version()).is_some());
        let waiting: BTreeSet<_> = pending().map(|(_, group)| &group.stamp.of).collect();
        let is_ready = |group: &Group| !waiting.contains(&group.stamp.hidden_in);
        let (next, _) = pending().max_by_key(|(_, group)| {
            (is_ready(group), group.stamp.hidden_in == plan.versions[self.from].name, &group.stamp.of)
        })?;
        let group = stored.remove(next);
        Some((plan.position(group.version())?, group))
    }

    /// Goes to a version, and there restores `group`.
    fn go(
        &mut self,
        object: &mut Node<'a>,
        version: usize,
        to: usize,
        mut group: Option<Group>,
    ) -> Result<(), Box<RuleError>> {
        for hop in if self.at == version { Vec::new() } else { self.plan.hops(self.at, version) } {
            if self.pass.storing && !self.plan.versions[self.at].passing.is_empty() && self.leaves_for_good(hop, to) {
                self.hide_passing(object, to, self.keeps_inside_whole(hop))?;
            }
            let is_last = self.plan.position_of(hop, hop.from.other()) == version;
            self.run_hop(object, hop, to, group.take_if(|_| is_last), &[])?;
        }
        Ok(())
    }

    fn run_hop(
        &mut self,
        object: &mut Node<'a>,
        hop: Hop,
        destination: usize,
        stored: Option<Group>,
        unheld: &[&'a Path],
    ) -> Result<(), Box<RuleError>> {
        // Each hop copies and compares the object several times.
        budget::spend(self.conversion.bytes / budget::VALUE_BYTES)?;
        let plan = self.plan;
        let (from, to, there) = (plan.end(hop, hop.from), plan.end(hop, hop.from.other()), plan.direction(hop));
        let arrives_at = plan.position_of(hop, hop.from.other());
        let is_direct = |start: usize| {
            (start, destination) == (self.at, arrives_at) || plan.hops(start, destination).contains(&hop)
        };
        // Off the route, nothing may fail. Away from the destination, nothing may be lost either: the way back needs it.
        let (is_on_route, is_toward) = (is_direct(self.from), is_direct(self.at));
        let unheld: Vec<&Path> =
            unheld.iter().copied().chain(to.removed.iter().filter(|_| arrives_at == destination)).collect();

        if self.at != self.from || !is_on_route {
            there.shape.open_in(object);
        }
        for path in &unheld {
            object.open_along(path);
        }
        if self.purpose != Purpose::Plain && is_on_route {
            self.kept_data.witnesses.record(
                object,
                from,
                &to.name,
                &there.reliance,
                self.purpose == Purpose::ApplyPart,
            );
        }
        self.tags.number_items(object);
        let way_back = Hop { from: hop.from.other(), ..hop };
        let departure = self.departures.pop_if(|(taken, _)| *taken == way_back);
        if departure.is_none() && plan.versions.len() > 2 {
            self.departures.push((hop, object.clone()));
        }
        let is_part = self.purpose == Purpose::ApplyPart && self.kept_data.witnesses.began_with_uid();
        let (owners, source) = (&self.owners, &plan.versions[self.from]);
        let outlives_parent = |entry: &Entry, depth: usize| {
            is_part || emptied::is_owned_elsewhere(plan, owners, [source, to], (entry, depth))
        };
        let (departures, start) = (&self.departures, self.from);
        let way_from_source = || plan.hops(start, arrives_at).into_iter().map(|hop| plan.direction(hop)).collect();
        let preserving = PreservingHop {
            from,
            to,
            there,
            back: plan.direction(way_back),
            under: &self.preserving.stamps[hop.spoke - 1],
            defaults: &self.preserving.defaults,
            pass: if is_on_route { self.pass } else { Pass { rehearsal: true, storing: false, ..self.pass } },
            grain: if self.layout == Layout::Leaves { Grain::Leaves } else { Grain::Subtrees },
            is_for_apply: self.purpose != Purpose::Plain,
            is_guarded: self.preserving.is_guarded,
            is_for_storage: self.pass.storing,
            unpreserved: if is_toward { &there.unpreserved } else { &[] },
            unheld: &unheld,
            outlives_parent: &outlives_parent,
            owners,
            source,
            way_to_source: &|| plan.hops(arrives_at, self.from).into_iter().map(|hop| plan.direction(hop)).collect(),
            way_from_source: &way_from_source,
            source_view: departures.first().map(|(_, object)| object),
            trials: &self.trials,
            spared: Cell::new(aside::NOTHING),
        };
        let fresh = self.kept_data.take_fresh(&to.name, &from.name);
        let stored_from = usize::from(fresh.is_some());
        let mut groups: Vec<Group> = fresh.into_iter().chain(stored).collect();
        for group in &mut groups {
            preserving.allow_for_made_up_values(group);
        }
        let kept_data = &mut self.kept_data;
        self.conversion.count(is_on_route.then_some(hop), |tally| preserving.run(object, &groups, kept_data, tally))?;

        // The items of a list that was kept whole on the way there have come back without their tags.
        if let Some((_, mut earlier)) = departure {
            object.retag(&mut earlier);
        }
        for entry in groups.iter().flat_map(|group| &group.entries) {
            if let State::Dropped(cause) = entry.state.get() {
                self.kept_data.dropped.add(cause, 1);
            }
        }
        self.opened.extend(groups.drain(stored_from..));
        if self.purpose != Purpose::Plain && is_on_route {
            self.kept_data.witnesses.put_back(object, to, &from.name, is_part);
        }
        self.at = arrives_at;
        Ok(())
    }

    /// Puts the kept data on the converted object. Returns how many entries that is, or `None` if they do not fit.
    pub fn finish(mut self, object: &mut Node<'a>) -> Option<usize> {
        let (source, version) = (&self.plan.versions[self.from], &self.plan.versions[self.at]);
        let is_back = match self.purpose {
            Purpose::Plain => false,
            Purpose::ApplyPart if !self.kept_data.witnesses.has_origin() => true,
            Purpose::Apply | Purpose::ApplyPart => self.kept_data.witnesses.began_at(&version.name),
        };
        let has_removed = is_back && self.remove_emptied_parents(object);
        if self.pass.storing {
            for Group { stamp, entries, .. } in &mut self.kept_data.fresh {
                let owned = entries.iter().filter(|entry| self.owners.own(|at| at == entry.of, &entry.path));
                stamp.owned = owned.map(|entry| place_of(&entry.path).short()).collect();
            }
        }
        // Apply compares two conversions, which replicas of two releases may have made, and takes an annotation that only
        // the second has for one that the applier adds. That would be a conflict with any client that has come to own it.
        let is_only_compared = self.purpose == Purpose::Apply && !self.kept_data.witnesses.began_at(&version.name);
        let is_bare = self.layout == Layout::Bare || is_only_compared;
        if !is_bare {
            self.kept_data.outline =
                Outline::of(object, &version.name, &self.preserving.views[self.at], self.kept_data.entries());
        }
        let written = self.kept_data.put_on(object, is_bare);

        // Parts lose entries as a matter of course, and what they lose is not lost.
        let is_part = self.purpose == Purpose::ApplyPart && self.kept_data.witnesses.began_with_uid();
        self.conversion.outcome.record(if is_part || self.purpose == Purpose::Apply {
            Dropped::default()
        } else {
            self.kept_data.dropped
        });
        let witnesses = self.kept_data.witnesses;
        let needs_origin = self.purpose == Purpose::Apply || has_removed || !witnesses.is_empty();
        if self.purpose != Purpose::Plain && needs_origin && !witnesses.began_at(&version.name) {
            // Without room for them, apply goes on as it would with any other webhook.
            annotate(object, witnesses.into_annotations(&source.name, self.kept_data.uid.is_some()));
        }
        written
    }

    /// Returns whether there was any.
    fn remove_emptied_parents(&self, object: &mut Node<'a>) -> bool {
        let version = &self.plan.versions[self.at];
        let is_dropped = |parent: &[Segment]| {
            !self.kept_data.witnesses.has_parent(&version.name, parent)
                && (self.purpose == Purpose::ApplyPart || self.owners.own_inside(|at, _| at == version.name, parent))
        };
        let mut found = false;
        for entry in self.kept_data.entries() {
            found |= emptied::remove_parents(object, (self.plan, version), entry, is_dropped);
        }
        found
    }
}
