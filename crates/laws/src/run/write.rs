//! A client's write, which must do to every view what it does to the twin.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Breach, Exchange, Run};
use crate::{
    Case, Kind, Request, StandIn, Twin, VERSIONS, Verb, Version, World, Write,
    clients::{Intent, Occasion},
    managers_of,
    model::{
        cases::{Allowance, Allowances, emptied_objects},
        view::{fill_defaults, flatten, held_by},
    },
    stand_in::{Refusal, first_null},
    view_check::Leeway,
    world::{Form, Kind as FieldKind, Leaf},
};

/// Past this many entries of updates, the apiserver merges the oldest. The stand-in does not.
const MOST_UPDATERS: usize = 10;

/// What the model makes of a write.
struct Forecast {
    twin: Twin,
    /// The twin's object, with the defaults that the write meets.
    expected: Value,
    allowances: Vec<Allowance>,
    emptied: BTreeSet<String>,
}

impl Run {
    /// `None` if the write cannot be made here. `order` is as in [`StandIn::order`].
    pub fn write(&mut self, write: &Write, order: usize) -> Result<Option<Exchange>, Breach> {
        let kind = self.kind.clone();
        (self.last_request, self.stand_in.order) = (None, order);
        let before = self.twin.clone();
        let Some(occasion) = self.occasion(&kind, write, &before.object)? else { return Ok(None) };
        let mut clients = self.clients.clone();
        let Ok(intent) = clients.intend(&occasion) else {
            return Ok(self.skip("it would leave open which item of a keyless list is which"));
        };
        let Request { verb, is_status, .. } = intent.request;
        if is_status && intent.replays.is_some() && !kind.world.is_guarded {
            return Ok(self.skip("earlier annotations in a PUT of /status would leave open who owns what"));
        }
        let forecast = self.forecast(&occasion, &intent, None);
        if first_null(&forecast.twin.object).is_some() {
            return Ok(self.skip("a CRD with one version refuses the apply too"));
        }
        let twin_apply =
            (verb == Verb::Apply).then(|| (before.clone(), intent.meaning.clone(), forecast.twin.object.clone()));

        self.last_request = Some(intent.request.clone());
        let dropped = kind.dropped.get();
        match self.stand_in.send(&kind, &intent.request) {
            Ok(()) => {}
            Err(Refusal::Null(key)) => return self.excuse_null(&occasion, &intent, &key),
            Err(Refusal::Other(message)) => return Err(Breach::new("a write failed", message)),
        }
        self.clients = clients;
        self.replayed_at.extend((intent.replays.is_some() && !kind.world.is_guarded).then_some(write.version));
        self.counts.count_write(if verb == Verb::Create { "create" } else { write.client.name() }, is_status);
        let mut cases = self.judge_write(&occasion, &intent, &forecast).or_else(|breach| {
            let mut orders = (0..StandIn::ORDERS).filter(|_| verb == Verb::Apply);
            let cases = orders.find_map(|order| {
                self.twin = before.clone();
                self.judge_write(&occasion, &intent, &self.forecast(&occasion, &intent, Some(order))).ok()
            });
            let cases = cases.or_else(|| self.judge_outside_items(&occasion, &intent, &forecast));
            cases.map(|cases| &cases | &[Case::ManagersAtSeveralVersions].into()).ok_or(breach)
        })?;
        // A write of `/status` cannot change annotations, so the guard cannot clear any.
        if write.version != kind.world.storage || (self.stand_in.was_guarded && !is_status) {
            self.unseen = None;
            self.reshaped_fields.retain(|_| write.version == kind.world.storage);
        } else if (!kind.world.is_guarded || is_status)
            && self.unseen.as_ref().is_none_or(|(version, _)| *version != write.version)
        {
            let earlier = if occasion.live.is_some() { before.object.clone() } else { forecast.expected };
            self.unseen = Some((write.version, earlier));
        }
        if (cases.contains(&Case::EditedItem) || cases.contains(&Case::IdenticalItems))
            && !intent.drops_annotations
            && !intent.has_moved
            && kind.dropped.get() == dropped
        {
            return Err(Breach::new("hidden data was dropped and not counted", format!("{cases:?}")));
        }
        cases.extend(intent.gives_up_fields.then_some(Case::MovedApplier));
        self.counts.count_cases(&cases);
        Ok(Some(Exchange { request: intent.request, twin: twin_apply }))
    }

    /// `order` is as in [`Twin::apply`].
    fn forecast(&self, occasion: &Occasion<'_>, intent: &Intent, order: Option<usize>) -> Forecast {
        let (kind, Request { verb, manager, version, .. }) = (occasion.kind, &intent.request);
        let mut twin = self.twin.clone();
        if *verb == Verb::Apply {
            twin.apply(&kind.twin_schema, manager, *version, &intent.meaning, order);
        } else {
            twin.update(&kind.twin_schema, manager, *version, intent.meaning.clone());
        }
        let states = [self.twin.object.clone(), twin.object.clone()];
        let shown_at = |at| states.each_ref().map(|state| held_by(&kind.world.sections, &[at], state));
        twin.keep_unseen(&kind.twin_schema, &self.twin, manager, shown_at);
        let writer = format!("{manager} {}", VERSIONS[*version]);
        twin.disown_joined(&kind.twin_schema, &self.twin.object, &writer, &joined_fields(&kind.world));
        let (mut expected, section) = (twin.object.clone(), occasion.lineage[0]);
        if expected[&section.name].is_object() {
            fill_defaults(&section.children, *version, &mut expected[&section.name]);
        }
        fill_defaults(&kind.world.sections, kind.world.storage, &mut expected);
        let emptied = emptied_objects(&kind.world.sections, *version, &self.twin.object, &expected);
        Forecast { allowances: self.allowances(occasion, intent, &expected), twin, expected, emptied }
    }

    /// Leaves the twin as the versions show it.
    fn judge_write(
        &mut self,
        occasion: &Occasion<'_>,
        intent: &Intent,
        Forecast { twin, expected, allowances, emptied }: &Forecast,
    ) -> Result<BTreeSet<Case>, Breach> {
        let (kind, Request { verb, version, is_status, .. }) = (occasion.kind, &intent.request);
        self.twin = twin.clone();
        let has_lost_owners = intent.drops_annotations && *is_status && !kind.world.is_guarded && {
            let visible = held_by(&kind.world.sections, &[*version], &self.twin.object);
            self.twin.disown_hidden(&kind.twin_schema, *version, &visible)
        };
        self.has_disowned_fields |= has_lost_owners;
        let is_apply = *verb == Verb::Apply;
        let summary =
            if is_apply { "an apply did other than on one version" } else { "a write did other than it said" };
        let mut cases = match self.settle(expected.clone(), allowances, Leeway::default(), summary) {
            Err(_) if is_apply && !emptied.is_empty() => {
                let cases = self.settle(
                    expected.clone(),
                    allowances,
                    Leeway { emptied: emptied.clone(), ..Leeway::default() },
                    summary,
                )?;
                self.has_ended = true;
                &cases | &[Case::EmptiedObject].into()
            }
            settled => settled?,
        };
        let shown_at =
            |states: &[Value; 2], at| states.each_ref().map(|state| held_by(&kind.world.sections, &[at], state));
        if cases.contains(&Case::DroppedAnnotations) {
            let states = [expected.clone(), self.twin.object.clone()];
            self.twin.disown_changed(&kind.twin_schema, |at| Some(shown_at(&states, at)));
        }
        // The writer's defaults fill the section that this endpoint ignores too, until the write is stored.
        let mut states = [(); 2].map(|()| self.twin.object.clone());
        fill_defaults(&kind.world.sections, *version, &mut states[1]);
        if states[0] != states[1] {
            self.twin.disown_changed(&kind.twin_schema, |at| (at != *version).then(|| shown_at(&states, at)));
        }
        cases.extend(has_lost_owners.then_some(Case::DroppedAnnotations));
        Ok(cases)
    }

    /// When an applier moves while a third version has a manager, the apiserver may empty the items that they share.
    /// What a null there becomes on the way to the new version is not modelled.
    fn judge_outside_items(
        &mut self,
        occasion: &Occasion<'_>,
        intent: &Intent,
        forecast: &Forecast,
    ) -> Option<BTreeSet<Case>> {
        let live = occasion.live.as_ref().filter(|_| intent.has_moved)?;
        let mut versions: BTreeSet<_> = managers_of(live).into_iter().map(|manager| manager.api_version).collect();
        versions.insert(occasion.kind.api_version(intent.request.version));
        let fields = occasion.kind.world.fields();
        let shared = fields.iter().filter(|field| matches!(field.kind, FieldKind::Map | FieldKind::ListOrMap));
        let ignored = shared.flat_map(|field| [Form::Plain, Form::Other].map(|form| field.key(form))).collect();
        (versions.len() > 2).then_some(())?;
        self.has_ended = true;
        self.settle(forecast.expected.clone(), &forecast.allowances, Leeway { ignored, ..Leeway::default() }, "").ok()
    }

    fn excuse_null(&mut self, occasion: &Occasion<'_>, intent: &Intent, key: &str) -> Result<Option<Exchange>, Breach> {
        let (world, live) = (&occasion.kind.world, occasion.live.as_ref().unwrap_or(&Value::Null));
        if is_refused_without_conversion(world, live, &intent.request, key) {
            Ok(self.skip("a CRD with one version refuses the apply too"))
        } else if intent.has_moved {
            self.counts.count_cases(&[Case::MovedApplier].into());
            Ok(self.skip("the apply of an applier that has moved is refused for a null"))
        } else if cannot_leave_the_view(world, intent.request.version, key) {
            self.counts.count_cases(&[Case::EmptiedObject].into());
            Ok(self.skip("an apply that empties an object with hidden fields, renamed or in a list, is refused"))
        } else {
            Err(Breach::new("an apply was refused for a null", format!("at {key}")))
        }
    }

    fn occasion<'o>(&self, kind: &'o Kind, write: &'o Write, model: &'o Value) -> Result<Option<Occasion<'o>>, Breach> {
        let lineage = kind.world.lineage(&write.field);
        if self.has_ended || lineage.is_empty() || !kind.world.served().any(|version| version == write.version) {
            return Ok(None);
        }
        let live = self.stand_in.stored.as_ref().map(|_| self.read(write.version)).transpose()?;
        let occasion = Occasion { kind, name: self.name.clone(), write, lineage, live, model };
        let is_possible = occasion.live.as_ref().map_or(!occasion.is_status(), |live| {
            managers_of(live).iter().filter(|manager| manager.is_update).count() < MOST_UPDATERS
        });
        Ok(is_possible.then_some(occasion))
    }

    fn skip(&mut self, reason: &'static str) -> Option<Exchange> {
        self.last_request = None;
        self.counts.count_skipped(reason);
        None
    }

    fn allowances(&self, occasion: &Occasion<'_>, intent: &Intent, expected: &Value) -> Vec<Allowance> {
        let (world, Request { version, is_status, verb, .. }) = (&self.kind.world, &intent.request);
        let mut allowed =
            Allowances { sections: &world.sections, old: &self.twin.object, new: expected, found: Vec::new() };
        allowed.keyless_items(*version, world.is_guarded && !is_status);
        if let Some((unseen_at, earlier)) = self.unseen.as_ref().filter(|(unseen_at, _)| unseen_at == version) {
            allowed.respelled_and_moved(*unseen_at, earlier);
            allowed.earlier_annotations(Case::UnseenWrites, *unseen_at, earlier);
        }
        if *version == world.storage && (!world.is_guarded || *is_status) {
            let earlier = self.unseen.as_ref().map_or(&self.twin.object, |(_, earlier)| earlier);
            for field in &self.reshaped_fields {
                allowed.edited_and_reshaped(*version, earlier, field);
            }
        }
        // A client that has changed an annotation owns it, and no apply can then drop its field.
        for replayed_at in self.replayed_at.iter().filter(|_| *verb == Verb::Apply) {
            allowed.earlier_annotations(Case::DroppedAnnotations, *replayed_at, &self.twin.object);
        }
        if intent.drops_annotations && !world.is_guarded && !is_status {
            allowed.lost_annotations(*version);
            if let Some(earlier) = &intent.replays {
                allowed.earlier_annotations(Case::DroppedAnnotations, *version, earlier);
            }
        }
        if let (Verb::Apply, Some(live)) = (verb, &occasion.live) {
            let mut others = managers_of(live);
            others.retain(|manager| live["apiVersion"] != manager.api_version);
            allowed.units(*version, &others);
        }
        if intent.has_moved {
            allowed.moved_applier(*version);
        }
        allowed.found
    }
}

fn joined_fields(world: &World) -> Vec<(Version, &str)> {
    let images = world.fields().into_iter().filter(|field| field.kind == FieldKind::Leaf(Leaf::Image));
    let forms = images.flat_map(|field| world.versions().map(move |version| (version, field)));
    forms
        .filter(|(version, field)| field.forms[*version] == Some(Form::Other))
        .map(|(at, field)| (at, &*field.name))
        .collect()
}

/// An apply leaves a null where it empties an object that is still owned. That takes no second version if the owner is
/// the applier, is at its version or owns nothing inside, or if the object is just how some versions spell one value.
fn is_refused_without_conversion(world: &World, live: &Value, request: &Request, key: &str) -> bool {
    let applied = flatten(&request.body);
    let is_applied_empty = applied.keys().any(|path| {
        path.ends_with(&format!(".{key}")) && !applied.keys().any(|inner| inner != path && inner.starts_with(path))
    });
    let is_one_value = world.fields().iter().any(|field| field.is_leaf() && field.key(Form::Other) == key);
    let step = format!("f:{key}");
    is_applied_empty
        || managers_of(live).iter().any(|manager| {
            let owns_inside =
                manager.fields.iter().any(|path| path.split_last().is_some_and(|(_, parents)| parents.contains(&step)));
            (is_one_value || live["apiVersion"] == manager.api_version || !owns_inside)
                && manager.fields.iter().any(|path| path.last() == Some(&step))
        })
}

/// Whether this is an object with hidden fields that is renamed, or lies in a list.
fn cannot_leave_the_view(world: &World, version: Version, key: &str) -> bool {
    let fields = world.fields();
    let mut named = fields.iter().filter(|field| field.forms[version].is_some_and(|form| field.key(form) == key));
    named.any(|field| {
        field.all().iter().any(|inner| !inner.is_at(version))
            && world
                .lineage(&field.name)
                .iter()
                .any(|outer| outer.kind.has_key() || outer.forms.contains(&Some(Form::Other)))
    })
}
