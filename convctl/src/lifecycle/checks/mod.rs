//! Works out, without I/O, what holds a version. The next step is that of the first check that holds.

mod composition;
mod rules;
mod storage;

use std::collections::BTreeMap;

use conversion_api::TargetKind;
use conversion_migration::{Hindrance, Unsearched};
use kube::core::Version;

use super::{Commands, Observed, Step, Topic};
use crate::output::{count, examples, object_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Clear,
    Holds,
    /// What it is about was not read.
    Unknown,
}

#[derive(Debug)]
pub struct Check {
    pub topic: Topic,
    pub state: State,
    pub detail: String,
    /// What clears it, or has cleared it.
    pub step: Step,
    /// What must be done before that step, or in its place.
    pub first: Option<Step>,
}

impl Check {
    fn of(topic: Topic, step: Step) -> Self {
        Self { topic, state: State::Unknown, detail: "not seen".to_owned(), step, first: None }
    }

    fn clear(self, detail: impl Into<String>) -> Self {
        Self { state: State::Clear, detail: detail.into(), ..self }
    }

    fn holds(self, detail: impl Into<String>) -> Self {
        Self { state: State::Holds, detail: detail.into(), ..self }
    }

    fn after(self, first: impl Into<Option<Step>>) -> Self {
        Self { first: first.into(), ..self }
    }
}

/// One version's way out.
pub struct Retirement<'r> {
    observed: &'r Observed,
    version: &'r str,
    /// The version that takes over.
    successor: Option<&'r str>,
    commands: Commands<'r>,
}

impl<'r> Retirement<'r> {
    /// Without a `successor`, that is the storage version, or else the newest other one, a served one if possible.
    pub fn new(observed: &'r Observed, version: &'r str, successor: Option<&'r str>, commands: Commands<'r>) -> Self {
        let rank = |it: &&str| (*it == observed.storage(), observed.is_served(it), Version::parse(it).priority());
        let successor = successor.or_else(|| observed.versions().filter(|it| *it != version).max_by_key(rank));
        Self { observed, version, successor, commands }
    }

    pub fn is_present(&self) -> bool {
        self.observed.target.schemas.version(self.version).is_some()
    }

    pub fn checks(&self) -> Vec<Check> {
        let mut checks = vec![self.stored_versions(), self.owner_references(), self.field_managers()];
        if self.is_present() {
            checks.extend([self.conversion(), self.storage(), self.deprecated(), self.served()]);
        }
        if self.observed.target.kind == TargetKind::Xrd {
            checks.extend(self.of_compositions());
        } else {
            // Most clusters have no Crossplane.
            checks.extend(Some(self.emitted()).filter(|check| check.state == State::Holds));
        }
        checks.extend(self.of_rules());
        checks.sort_by_key(|check| check.topic);
        checks
    }

    pub fn removal(&self) -> Step {
        let description =
            format!("remove {} from the {}, here and in its manifest", self.version, self.observed.target.kind);
        Step::new(description, self.commands.remove_version(self.version))
    }

    /// The version that is stored once this one is not.
    fn next_storage(&self) -> &'r str {
        let storage = self.observed.storage();
        self.successor.filter(|_| storage == self.version || self.observed.crds.is_none()).unwrap_or(storage)
    }

    fn deprecated(&self) -> Check {
        let version = self.version;
        let description = format!("mark {version} as deprecated, so that the apiserver warns each of its clients");
        let check = Check::of(Topic::Deprecated, Step::new(description, self.commands.deprecate(version)));
        match (self.observed.is_deprecated(version), self.observed.is_served(version)) {
            (true, _) => check.clear(format!("{version} is deprecated")),
            (false, false) => check.clear(format!("{version} has no client to warn")),
            (false, true) => check.holds(format!("the clients of {version} get no warning")),
        }
    }

    fn owner_references(&self) -> Check {
        let (version, storage) = (self.version, self.next_storage());
        let description = format!(
            "rewrite those ownerReferences to {storage}, or the garbage collector cannot find their owners without {version}"
        );
        let rewrite = Step::new(description, self.commands.convctl("migrate-storage", "--owner-references"));
        let check = Check::of(Topic::OwnerReferences, rewrite);
        let Some(dependents) = &self.observed.dependents else { return check };
        let mut kinds = BTreeMap::new();
        for dependent in dependents.found.iter().filter(|it| it.versions.contains(version)) {
            kinds.entry(dependent.resource()).or_insert((dependent, 0)).1 += 1;
        }
        let failed = dependents.unsearched.iter().find(|it| it.hindrance == Hindrance::Failed);
        if let Some(Unsearched { name, failure, .. }) = failed.filter(|_| kinds.is_empty()) {
            let mend = Step::new(
                format!("wait until {name} can be listed, or mend what keeps them from it"),
                self.commands.list(name),
            );
            return check.holds(format!("{name} could not be searched: {}", failure.summary)).after(mend);
        }
        if kinds.is_empty() {
            let seen = if self.observed.unseen.is_empty() { "" } else { " that could be seen" };
            return check.clear(format!("no ownerReference{seen} names {version}"));
        }
        let objects = count(kinds.values().map(|(_, objects)| objects).sum(), "object");
        let named =
            kinds.iter().map(|(kind, (it, _))| format!("{kind} {}", object_name(it.namespace.as_deref(), &it.name)));
        check.holds(format!("the ownerReferences of {objects} name {version}, such as {}", examples(named)))
    }

    fn served(&self) -> Check {
        let (version, storage) = (self.version, self.next_storage());
        let description = format!("move every client and manifest off {version}, and then stop serving it");
        let check = Check::of(Topic::Served, Step::new(description, self.commands.serve(version, false)));
        if !self.observed.is_served(version) {
            return check.clear(format!("{version} is not served"));
        }
        let first = self.serving(storage).filter(|_| storage == self.observed.storage());
        check.holds(format!("clients can still use {version}")).after(first)
    }

    fn field_managers(&self) -> Check {
        let version = self.version;
        let description =
            format!("clear the managedFields entries at {version}, which break server-side apply without it");
        let check = Check::of(Topic::FieldManagers, Step::new(description, self.commands.migrate()));
        let Some(usage) = &self.observed.usage else { return check };
        let names: Vec<&str> = usage.managers_at(version).iter().map(|manager| manager.name.as_str()).collect();
        if names.is_empty() {
            return check.clear(format!("no object's managedFields name {version}"));
        }
        let first = self.observed.rules().and_then(|_| self.against_loss(self.observed.storage()));
        check.holds(format!("managedFields name {version} for {}", examples(names))).after(first)
    }
}
