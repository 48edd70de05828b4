//! A change to the world, which must leave every view as it was.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Breach, Run};
use crate::{
    Case, Change, Kind, VERSIONS, Version, World, managers_of,
    model::{
        cases::Allowances,
        view::{fill_defaults, held_by},
    },
    stand_in::managed_fields,
    view_check::{Leeway, one_sided_defaults},
    world::{Form, Kind as FieldKind, Leaf},
};

impl Run {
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
            Change::RemoveField { field, version } => self.twin.strand(*version, field),
            Change::Unserve { version } => self.clear_managers(*version),
            _ => {}
        }
        if let Change::RemoveField { field, .. } | Change::AddDefault { field, .. } | Change::AddField { field, .. } =
            change
        {
            self.reshaped_fields.push(field.clone());
        }
        self.one_sided_defaults.extend(one_sided_defaults(&next.world));
        self.clients.exports.clear();
        self.kind = next;
    }

    fn check_change(&mut self, change: &Change, concerned: &[String]) -> Result<(), Breach> {
        if self.has_ended || self.stand_in.stored.is_none() {
            return Ok(());
        }
        let world = &self.kind.world;
        let mut expected = held_by(&world.sections, &world.versions().collect::<Vec<_>>(), &self.twin.object);
        fill_defaults(&world.sections, world.storage, &mut expected);
        let mut allowed = Allowances { sections: &world.sections, old: &expected, new: &expected, found: Vec::new() };
        for field in concerned {
            allowed.lost_field(Case::ChangedField, field);
        }
        if let Some((version, earlier)) = &self.unseen {
            allowed.earlier_annotations(Case::UnseenWrites, *version, earlier);
            for field in &self.reshaped_fields {
                allowed.edited_and_reshaped(*version, earlier, field);
            }
        }
        let managers = self.stand_in.stored.as_ref().map(managers_of).unwrap_or_default();
        let is_status_updater = |manager: &crate::Manager| {
            manager.is_update && manager.is_status && manager.api_version.ends_with(VERSIONS[world.storage])
        };
        if let Change::AddField { field, .. } = change
            && self.has_disowned_fields
            && !managers.iter().any(is_status_updater)
        {
            allowed.lost_field(Case::DroppedAnnotations, field);
        }
        let allowances = allowed.found;
        self.counts.count_change(change.name());
        let summary = format!("a change altered the object: {}", change.name());
        let cases = match (self.settle(expected.clone(), &allowances, Leeway::default(), &summary), change) {
            // With the field go its rules, and what is kept of it may be in a spelling that only they could read.
            (Err(_), Change::RemoveField { field, .. }) if is_respelled(&self.kind.world, field) => {
                let ignored = [field.clone(), format!("{field}Alt")].into();
                let cases = self.settle(expected, &allowances, Leeway { ignored, ..Leeway::default() }, &summary)?;
                self.has_ended = true;
                &cases | &[Case::ChangedField].into()
            }
            (settled, _) => settled?,
        };
        self.counts.count_cases(&cases);
        Ok(())
    }

    /// A manager of a version that is gone would fail every apply, so a version's managers go when it is unserved.
    fn clear_managers(&mut self, version: Version) {
        self.twin.remove_managers(version);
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
}

fn is_respelled(world: &World, name: &str) -> bool {
    let field = world.lineage(name).pop();
    field.is_some_and(|field| {
        field
            .all()
            .iter()
            .any(|inner| inner.forms.contains(&Some(Form::Other)) || inner.kind == FieldKind::Leaf(Leaf::Pools))
    })
}
