//! Takes one object through a history, in the stand-in and in the model, and holds each against the other.

use std::{collections::BTreeSet, rc::Rc};

use serde_json::{Value, json};

use crate::{
    Case, Change, Counts, Kind, Request, StandIn, Twin, VERSIONS, Verb, Version, World, Write,
    clients::{Clients, Intent, Occasion},
    judge::{Judge, one_sided_defaults},
    managers_of,
    model::{
        cases::{Allowance, Allowances},
        view::{fill_defaults, held_by},
    },
    stand_in::{Refusal, first_null, managed_fields},
    world::Form,
};

/// Past this many entries of updates, the apiserver merges the oldest. The stand-in does not.
const MOST_UPDATERS: usize = 10;

#[derive(Clone, Debug)]
pub struct Breach {
    /// The same for breaches of one kind.
    pub summary: String,
    pub details: Vec<String>,
}

impl Breach {
    pub fn new(summary: &str, detail: String) -> Self {
        Self { summary: summary.to_owned(), details: vec![detail] }
    }
}

/// A write that was made.
pub struct Exchange {
    pub request: Request,
    /// For a server-side apply: the twin before it, the twin's manifest, and the twin's object afterwards.
    pub twin: Option<(Twin, Value, Value)>,
}

#[derive(Clone)]
pub struct Run {
    pub kind: Rc<Kind>,
    pub name: String,
    pub stand_in: StandIn,
    pub counts: Counts,
    /// The request of the last write, whether or not it went well.
    pub(crate) last_request: Option<Request>,
    twin: Twin,
    clients: Clients,
    /// Since the object was as here, it has been written only at this version, with no webhook to see it.
    unseen: Option<(Version, Value)>,
    /// Gathered over every world so far, since what a default has stored stays.
    one_sided_defaults: BTreeSet<String>,
}

impl Run {
    pub fn new(kind: Rc<Kind>, name: &str) -> Self {
        Self {
            one_sided_defaults: one_sided_defaults(&kind.world),
            kind,
            name: name.to_owned(),
            stand_in: StandIn::new(),
            counts: Counts::default(),
            last_request: None,
            twin: Twin::new(),
            clients: Clients::default(),
            unseen: None,
        }
    }

    /// `None` if the write cannot be made here. `order` is as in [`StandIn::order`].
    pub fn write(&mut self, write: &Write, order: usize) -> Result<Option<Exchange>, Breach> {
        let kind = self.kind.clone();
        (self.last_request, self.stand_in.order) = (None, order);
        let Some(occasion) = self.occasion(&kind, write)? else { return Ok(None) };
        let (mut clients, mut twin) = (self.clients.clone(), self.twin.clone());
        let Ok(intent) = clients.intend(&occasion) else {
            return Ok(self.skip("it would leave open which item of a keyless list is which"));
        };
        let Request { verb, manager, is_status, .. } = intent.request;
        let mut twin_apply = None;
        if verb == Verb::Apply {
            twin.apply(&kind.twin_schema, manager, write.version, &intent.meaning);
            twin_apply = Some((self.twin.clone(), intent.meaning.clone(), twin.object.clone()));
        } else {
            twin.update(&kind.twin_schema, manager, write.version, intent.meaning.clone());
        }
        if first_null(&twin.object).is_some() {
            return Ok(self.skip("a CRD with one version refuses the apply too"));
        }
        let mut expected = twin.object.clone();
        let section = occasion.lineage[0];
        fill_defaults(&section.children, write.version, &mut expected[&section.name]);
        fill_defaults(&kind.world.sections, kind.world.storage, &mut expected);
        let allowances = self.allowances(&occasion, &intent, &expected);
        let live = occasion.live.unwrap_or_default();

        self.last_request = Some(intent.request.clone());
        let dropped = kind.dropped.get();
        match self.stand_in.send(&kind, &intent.request) {
            Ok(()) => {}
            Err(Refusal::Null(key)) if is_refused_without_conversion(&kind.world, &live, &key) => {
                return Ok(self.skip("a CRD with one version refuses the apply too"));
            }
            Err(Refusal::Null(_)) if intent.has_moved => {
                self.counts.count_cases(&[Case::MovedApplier].into());
                return Ok(self.skip("the apply of an applier that has moved is refused for a null"));
            }
            Err(Refusal::Null(key)) => return Err(Breach::new("an apply was refused for a null", format!("at {key}"))),
            Err(Refusal::Other(message)) => return Err(Breach::new("a write failed", message)),
        }
        if write.version != kind.world.storage || kind.world.is_guarded {
            self.unseen = None;
        } else if self.unseen.as_ref().is_none_or(|(version, _)| *version != write.version) {
            self.unseen =
                Some((write.version, if live.is_null() { expected.clone() } else { self.twin.object.clone() }));
        }
        (self.clients, self.twin) = (clients, twin);
        let has_lost_owners = intent.drops_annotations && is_status && !kind.world.is_guarded && {
            let visible = held_by(&kind.world.sections, &[write.version], &self.twin.object);
            self.twin.disown_hidden(&kind.twin_schema, write.version, &visible)
        };
        let name = if verb == Verb::Create { "create" } else { write.client.name() };
        self.counts.count_write(name, is_status);
        let summary = if verb == Verb::Apply {
            "an apply did other than on one version"
        } else {
            "a write did other than it said"
        };
        let mut cases = self.settle(expected, &allowances, summary)?;
        if (cases.contains(&Case::EditedItem) || cases.contains(&Case::IdenticalItems))
            && !intent.drops_annotations
            && kind.dropped.get() == dropped
        {
            return Err(Breach::new("hidden data was dropped and not counted", format!("{cases:?}")));
        }
        cases.extend(has_lost_owners.then_some(Case::DroppedAnnotations));
        cases.extend(intent.gives_up_fields.then_some(Case::MovedApplier));
        self.counts.count_cases(&cases);
        Ok(Some(Exchange { request: intent.request, twin: twin_apply }))
    }

    fn occasion<'o>(&'o self, kind: &'o Kind, write: &'o Write) -> Result<Option<Occasion<'o>>, Breach> {
        let lineage = kind.world.lineage(&write.field);
        if lineage.is_empty() || !kind.world.served().any(|version| version == write.version) {
            return Ok(None);
        }
        let live = self.stand_in.stored.as_ref().map(|_| self.read(write.version)).transpose()?;
        let occasion = Occasion { kind, name: &self.name, write, lineage, live, model: &self.twin.object };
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
            allowed.earlier_annotations(Case::UnseenWrites, *unseen_at, earlier);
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

    /// Moves on to `next`, which is the kind after `change`, with the migrations that the change calls for.
    pub fn change(&mut self, change: &Change, next: Rc<Kind>) -> Result<(), Breach> {
        let concerned = change.concerns(&self.kind.world, &next.world);
        let migrates_afterwards = change.migrates_afterwards(&self.kind.world);
        if change.migrates_first() {
            self.migrate()?;
        }
        self.enter(change, next);
        if migrates_afterwards {
            self.migrate()?;
        }
        self.check_change(change, &concerned)
    }

    /// [`Self::change`], where a real migration has left the object as `stored`.
    pub fn change_as_stored(&mut self, change: &Change, next: Rc<Kind>, stored: Value) -> Result<(), Breach> {
        let concerned = change.concerns(&self.kind.world, &next.world);
        self.enter(change, next);
        self.stand_in.stored = Some(stored);
        self.check_change(change, &concerned)
    }

    fn migrate(&mut self) -> Result<(), Breach> {
        if self.stand_in.stored.is_none() {
            return Ok(());
        }
        self.stand_in.migrate(&self.kind).map_err(|message| Breach::new("a migration failed", message))?;
        self.unseen = None;
        Ok(())
    }

    fn enter(&mut self, change: &Change, next: Rc<Kind>) {
        match change {
            Change::RemoveField { field, version } => self.twin.disown(*version, Some(field)),
            Change::Unserve { version } => self.clear_managers(*version),
            _ => {}
        }
        self.one_sided_defaults.extend(one_sided_defaults(&next.world));
        self.clients.exports.clear();
        self.kind = next;
    }

    fn check_change(&mut self, change: &Change, concerned: &[String]) -> Result<(), Breach> {
        if self.stand_in.stored.is_none() {
            return Ok(());
        }
        let world = &self.kind.world;
        let mut expected = held_by(&world.sections, &world.versions().collect::<Vec<_>>(), &self.twin.object);
        fill_defaults(&world.sections, world.storage, &mut expected);
        let mut allowed = Allowances { sections: &world.sections, old: &expected, new: &expected, found: Vec::new() };
        for field in concerned {
            allowed.changed_field(field);
        }
        if let Some((version, earlier)) = &self.unseen {
            allowed.earlier_annotations(Case::UnseenWrites, *version, earlier);
        }
        let allowances = allowed.found;
        self.counts.count_change(change.name());
        let cases = self.settle(expected, &allowances, &format!("a change altered the object: {}", change.name()))?;
        self.counts.count_cases(&cases);
        Ok(())
    }

    /// A manager of a version that is gone would fail every apply, so a version's managers go when it is unserved.
    fn clear_managers(&mut self, version: Version) {
        self.twin.disown(version, None);
        let Some(stored) = &self.stand_in.stored else { return };
        let (leaving, mut managers): (Vec<_>, Vec<_>) =
            managers_of(stored).into_iter().partition(|manager| manager.api_version.ends_with(VERSIONS[version]));
        if let (Some(first), true) = (leaving.first(), managers.is_empty()) {
            // With no entry at all, the apiserver would stop tracking.
            let fields = [vec!["f:metadata".to_owned(), "f:name".to_owned()]].into();
            let api_version = self.kind.api_version(self.kind.world.storage);
            managers.push(crate::Manager {
                is_update: true,
                name: "migration".to_owned(),
                api_version,
                fields,
                ..first.clone()
            });
        }
        let mut stored = stored.clone();
        json_patch::merge(&mut stored, &json!({"metadata": {"managedFields": managed_fields(&managers)}}));
        self.stand_in.stored = Some(stored);
    }

    pub fn read(&self, version: Version) -> Result<Value, Breach> {
        self.stand_in.read(&self.kind, version).map_err(|message| Breach::new("a read failed", message))
    }

    fn settle(&mut self, expected: Value, allowances: &[Allowance], summary: &str) -> Result<BTreeSet<Case>, Breach> {
        let world = &self.kind.world;
        let objects =
            world.served().map(|version| Ok((version, self.read(version)?))).collect::<Result<Vec<_>, _>>()?;
        let settled = Judge::new(world, &self.one_sided_defaults, &objects).settle(expected, allowances);
        let (state, cases) = settled.map_err(|details| Breach { summary: summary.to_owned(), details })?;
        self.twin.replace(&self.kind.twin_schema, state);
        Ok(cases)
    }
}

/// An apply leaves a null where it empties an object that another manager owns. That takes no second version if the
/// owner is at the applier's, or if the object is just how some versions spell one value.
fn is_refused_without_conversion(world: &World, live: &Value, key: &str) -> bool {
    let is_one_value = world.fields().iter().any(|field| field.is_leaf() && field.key(Form::Other) == key);
    let step = format!("f:{key}");
    managers_of(live).iter().any(|manager| {
        (is_one_value || live["apiVersion"] == manager.api_version)
            && manager.fields.iter().any(|path| path.last() == Some(&step))
    })
}
