//! One object's way through every version that it keeps data of, and on to the desired one.
//!
//! Each kept value is restored at its own version and hidden anew from there. So what an object leaves with depends on
//! the present rules alone, whatever route and rules it was stored by.

use std::cell::Cell;

use super::crossing::Crossing;
use super::diff::{Grain, remove};
use super::entry::{Entry, Segment, State, place_of};
use super::likeness::Fate;
use super::outline::Outline;
use super::owners::Owners;
use super::stamp::Group;
use super::stash::{Stash, annotate, text_at};
use super::{DropCause, Dropped, judge};
use crate::document::{Node, Tags};
use crate::path::Path;
use crate::plan::{Failure, Fault, Hop, Journey, Pass, Plan, Preserving};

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

pub(crate) struct Tour<'j, 'a, 't> {
    journey: &'j mut Journey<'a, 't>,
    plan: &'a Plan,
    preserving: &'a Preserving,
    pass: Pass<'a, 'j>,
    layout: Layout,
    purpose: Purpose,
    pub(super) stash: Stash,
    pub(super) tags: Tags,
    owners: Owners<'a>,
    trials: Cell<usize>,
    from: usize,
    at: usize,
    /// The stored groups that have had their turn.
    pub(super) opened: Vec<Group>,
}

impl<'j, 'a, 't> Tour<'j, 'a, 't> {
    /// Takes the kept data off an object at the version `from`.
    pub fn start(
        journey: &'j mut Journey<'a, 't>,
        object: &mut Node<'a>,
        (from, layout): (usize, Layout),
        pass: Pass<'a, 'j>,
    ) -> Result<Self, Fault> {
        let plan = journey.plan;
        let preserving = plan.preserving.as_ref().expect("a tour is of a plan that preserves");
        let (stash, owners) = (Stash::take_from(object, plan.versions[from].name == plan.storage)?, Owners::of(object));
        // What comes from etcd, or goes there, has a uid and no resourceVersion.
        let purpose = match &stash.uid {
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
        let (trials, tags) = (Cell::new(judge::trials_for(journey.bytes)), Tags::default());
        Ok(Self {
            journey,
            plan,
            preserving,
            pass,
            layout,
            purpose,
            stash,
            tags,
            owners,
            trials,
            from,
            at: from,
            opened: Vec::new(),
        })
    }

    /// Finds the items that the entries belong to, before any rule has made two of them alike.
    pub fn recognise_items(&mut self, object: &mut Node<'a>) {
        let source = &self.plan.versions[self.from];
        let Some(outline) = self.stash.outline.take().filter(|outline| outline.at == source.name) else { return };
        let is_current = |group: &Group| self.preserving.stamps.contains(&group.stamp.under);
        let fates =
            outline.recognise(object, &source.schema, !self.stash.stored.iter().all(is_current), &mut self.tags);
        let Stash { stored, dropped, .. } = &mut self.stash;
        for group in stored {
            group.entries.retain(|entry| {
                let fate = entry.pin(|name, _| fates.get(&name).copied());
                dropped.add(DropCause::UnknownItem, (fate == Fate::Unknown).into());
                fate == Fate::Is(())
            });
        }
    }

    /// Converts the object to the version `to`, with all that it keeps restored and hidden anew.
    pub fn travel(&mut self, object: &mut Node<'a>, to: usize) -> Result<(), Box<Failure>> {
        self.stash.fit_to(self.plan, &self.plan.versions[self.from], &self.preserving.declared);
        while let Some((version, group)) = self.next_group() {
            if self.at == version {
                let neighbour = self.plan.hops(version, self.from)[0];
                self.cross(object, neighbour, to, None, &[])?;
            }
            self.go(object, version, to, Some(group), &[])?;
        }
        self.go(object, to, to, None, &[])?;

        // Fields that only pass through this version are hidden last, each on the way from a version that has it.
        for passing in self.plan.versions[to].passing.chunk_by(|a, b| a.keeper == b.keeper) {
            let paths: Vec<&Path> = passing.iter().map(|field| &field.path).collect();
            if paths.iter().any(|path| object.has(path)) {
                self.go(object, passing[0].keeper, to, None, &[])?;
                self.go(object, to, to, None, &paths)?;
            }
        }
        Ok(())
    }

    /// The next version to visit, and its group. An entry may lie inside what those of the version that it is hidden
    /// in restore, so those go first. Among equals the order is the reverse of that in which passing fields are hidden.
    fn next_group(&mut self) -> Option<(usize, Group)> {
        let (plan, stored) = (self.plan, &mut self.stash.stored);
        let pending = || stored.iter().enumerate().filter(|(_, group)| plan.position(group.version()).is_some());
        let is_ready = |group: &Group| pending().all(|(_, other)| other.stamp.of != group.stamp.hidden_in);
        let (next, _) = pending().max_by_key(|(_, group)| {
            (is_ready(group), group.stamp.hidden_in == plan.versions[self.from].name, &group.stamp.of)
        })?;
        let group = stored.remove(next);
        Some((plan.position(group.version())?, group))
    }

    /// Goes to a version, and there restores `group` and hides `unheld`.
    fn go(
        &mut self,
        object: &mut Node<'a>,
        version: usize,
        to: usize,
        group: Option<Group>,
        unheld: &[&'a Path],
    ) -> Result<(), Box<Failure>> {
        if self.at == version {
            return Ok(());
        }
        let hops = self.plan.hops(self.at, version);
        let (last, earlier) = hops.split_last().expect("two versions have a hop between them");
        earlier.iter().try_for_each(|hop| self.cross(object, *hop, to, None, &[]))?;
        self.cross(object, *last, to, group, unheld)
    }

    fn cross(
        &mut self,
        object: &mut Node<'a>,
        hop: Hop,
        destination: usize,
        stored: Option<Group>,
        unheld: &[&'a Path],
    ) -> Result<(), Box<Failure>> {
        let plan = self.plan;
        let (from, to, there) = (plan.end(hop, hop.from), plan.end(hop, hop.from.other()), plan.leg(hop));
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
        self.tags.number_items(object);
        if self.purpose != Purpose::Plain && is_on_route {
            self.stash.witnesses.take_down(object, from, &to.name, &there.reliance, self.purpose == Purpose::ApplyPart);
        }
        let is_part = self.purpose == Purpose::ApplyPart && self.stash.witnesses.began_with_uid();
        let (owners, source) = (&self.owners, &plan.versions[self.from].name);
        // An applier that drops the last visible field of an object does not drop another manager's hidden one.
        let outlives_parent = |entry: &Entry| is_part || owners.own(|version| version != source, &entry.path);
        let crossing = Crossing {
            from,
            to,
            there,
            back: plan.leg(Hop { from: hop.from.other(), ..hop }),
            under: &self.preserving.stamps[hop.spoke - 1],
            defaults: &self.preserving.defaults,
            pass: if is_on_route { self.pass } else { Pass { rehearsal: true, storing: false, ..self.pass } },
            grain: if self.layout == Layout::Leaves { Grain::Leaves } else { Grain::Subtrees },
            is_for_apply: self.purpose != Purpose::Plain,
            is_for_storage: self.pass.storing,
            unpreserved: if is_toward { &there.unpreserved } else { &[] },
            unheld: &unheld,
            outlives_parent: &outlives_parent,
            owners,
            source: &plan.versions[self.from],
            way_to_source: &|| plan.hops(arrives_at, self.from).into_iter().map(|hop| plan.leg(hop)).collect(),
            trials: &self.trials,
        };
        let fresh = self.stash.take_fresh(&to.name, &from.name);
        let stored_from = usize::from(fresh.is_some());
        let mut groups: Vec<Group> = fresh.into_iter().chain(stored).collect();
        groups.iter_mut().for_each(|group| crossing.allow_for_made_up_values(group));
        let stash = &mut self.stash;
        self.journey.count(is_on_route.then_some(hop), |tally| crossing.cross(object, &groups, stash, tally))?;

        for entry in groups.iter().flat_map(|group| &group.entries) {
            if let State::Dropped(cause) = entry.state.get() {
                self.stash.dropped.add(cause, 1);
            }
        }
        self.opened.extend(groups.drain(stored_from..));
        if self.purpose != Purpose::Plain {
            self.stash.witnesses.put_back(object, to, &from.name, is_part);
        }
        self.at = arrives_at;
        Ok(())
    }

    /// Puts the kept data on the converted object. Returns how many entries that is, or `None` if they do not fit.
    pub fn finish(mut self, object: &mut Node<'a>) -> Option<usize> {
        let (source, version) = (&self.plan.versions[self.from], &self.plan.versions[self.at]);
        let has_removed = self.purpose != Purpose::Plain && self.remove_emptied_parents(object);
        if self.pass.storing {
            for Group { stamp, entries, .. } in &mut self.stash.fresh {
                let owned = entries.iter().filter(|entry| self.owners.own(|at| at == entry.of, &entry.path));
                stamp.owned = owned.map(|entry| place_of(&entry.path).short()).collect();
            }
        }
        // Apply compares two conversions, which replicas of two releases may have made, and takes an annotation that only
        // the second has for one that the applier adds. That would be a conflict with any client that has come to own it.
        let is_only_compared = self.purpose == Purpose::Apply && !self.stash.witnesses.began_at(&version.name);
        let is_bare = self.layout == Layout::Bare || is_only_compared;
        if !is_bare {
            self.stash.outline = Outline::of(object, &version.name, &version.schema, self.stash.entries());
        }
        let written = self.stash.put_on(object, is_bare);

        // Parts lose entries as a matter of course, and what they lose is not lost.
        let is_part = self.purpose == Purpose::ApplyPart && self.stash.witnesses.began_with_uid();
        self.journey.outcome.record(if is_part || self.purpose == Purpose::Apply {
            Dropped::default()
        } else {
            self.stash.dropped
        });
        let witnesses = self.stash.witnesses;
        let needs_origin = self.purpose == Purpose::Apply || has_removed || !witnesses.is_empty();
        if self.purpose != Purpose::Plain && needs_origin && !witnesses.began_at(&version.name) {
            // Without room for them, apply goes on as it would with any other webhook.
            annotate(object, witnesses.into_annotations(&source.name, self.stash.uid.is_some()));
        }
        written
    }

    /// In a part, takes out each object that is left with nothing but hidden fields. The apiserver would otherwise keep
    /// it as null when its applier drops it, and refuse the apply. Returns whether there was any.
    fn remove_emptied_parents(&self, object: &mut Node<'a>) -> bool {
        let version = &self.plan.versions[self.at].name;
        let mut has_removed = false;
        // Its owner is later looked up by this path, so every version must have it there.
        for entry in self.stash.entries().filter(|entry| entry.over.is_none() && entry.tags.is_empty()) {
            if self.plan.all_hops().any(|hop| self.plan.leg(hop).reliance.moves(&entry.path)) {
                continue;
            }
            let keys: Path = entry.path.iter().map_while(Segment::key).collect();
            for length in (1..keys.len()).rev() {
                let is_empty =
                    object.find(&keys[..length]).and_then(Node::as_object).is_some_and(|found| found.fields.is_empty());
                if is_empty
                    && (self.purpose == Purpose::ApplyPart || self.owners.own_inside(version, &entry.path[..length]))
                {
                    remove(object, &keys[..length]);
                    has_removed = true;
                }
            }
        }
        has_removed
    }
}
