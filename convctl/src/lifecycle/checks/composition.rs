//! The checks that Crossplane can do without a version of an XRD.

use super::{Check, Retirement};
use crate::lifecycle::crossplane::{Counterparts, Crossplane, Member, Unmatched};
use crate::lifecycle::{Step, Topic};
use crate::output::{count, examples};

/// Begins the name under which Crossplane applies what a Composition emits.
const COMPOSER: &str = "apiextensions.crossplane.io/composed";

impl Retirement<'_> {
    pub(super) fn of_compositions(&self) -> Vec<Check> {
        let synced = self.is_present().then(|| self.synced());
        [self.named_composition(Topic::EnforcedComposition), self.named_composition(Topic::DefaultComposition)]
            .into_iter()
            .flatten()
            .chain([self.compositions(), self.emitted()])
            .chain(synced)
            .collect()
    }

    /// What the Compositions lack before `to` can be made referenceable.
    pub(super) fn before_switching(&self, to: &str) -> Option<Step> {
        let crossplane = self.observed.crossplane.as_ref()?;
        let has_none = crossplane.composing(to).is_empty() && !crossplane.composing(self.version).is_empty();
        let unmatched = Counterparts::new(crossplane, to).unmatched();
        if let Some(held) = unmatched.iter().find(|it| matches!(it, Unmatched::EnforcedRevision(_))) {
            return Some(Step::new(held.explain(to), self.commands.list(&self.observed.target.name)));
        }
        if let Some(Unmatched::Enforced(name)) = unmatched.iter().find(|it| matches!(it, Unmatched::Enforced(_))) {
            return Some(self.recreating(name, to));
        }
        if has_none || unmatched.iter().any(|it| matches!(it, Unmatched::Missing(_) | Unmatched::Revision(_))) {
            let description = format!("copy the Compositions for {to}, and have each copy use the fields of {to}");
            return Some(Step::new(description, self.commands.draft(to, "create")));
        }
        let first = unmatched.iter().find(|it| !matches!(it, Unmatched::NoRevisionYet(_)))?;
        Some(Step::new(first.explain(to), format!("{} --dry-run", self.commands.retarget(to))))
    }

    fn recreating(&self, name: &str, to: &str) -> Step {
        let description = format!(
            "recreate {name} under its name for {to}, because neither it nor the XRD's choice of it can be changed. No \
             composite is reconciled from then until the switch that follows"
        );
        Step::new(
            description,
            format!("{} && {}", self.commands.draft(to, "replace --force"), self.commands.retarget(to)),
        )
    }

    /// A check whose step is to move what still uses this version's Compositions.
    fn retargeting(&self, topic: Topic, what: &str) -> Check {
        let to = self.next_storage();
        Check::of(topic, Step::new(format!("move {what} to the Compositions for {to}"), self.commands.retarget(to)))
    }

    /// `None` if the XRD names none.
    fn named_composition(&self, topic: Topic) -> Option<Check> {
        let (version, to) = (self.version, self.next_storage());
        let role = if topic == Topic::EnforcedComposition { "enforced" } else { "default" };
        let name = self.observed.definition["spec"][format!("{role}CompositionRef")]["name"].as_str()?;
        let mut check = self.retargeting(topic, "the XRD's default");
        if topic == Topic::EnforcedComposition {
            check.step = self.recreating(name, to);
        }
        let Some(crossplane) = &self.observed.crossplane else { return Some(check) };
        Some(match crossplane.composition(name) {
            Some(named) if named.version == version => {
                check.holds(format!("the {role} Composition {name} is for {version}")).after(self.before_switching(to))
            }
            _ => check.clear(format!("the {role} Composition {name} is not for {version}")),
        })
    }

    fn synced(&self) -> Check {
        let check = self.retargeting(Topic::Synced, "the composites and claims");
        let Some(crossplane) = &self.observed.crossplane else { return check };
        let unsynced: Vec<&Member> = crossplane.unsynced().collect();
        let Some(first) = unsynced.first() else { return check.clear("every composite and claim is Synced") };
        let named = examples(unsynced.iter().map(ToString::to_string));
        let check = check.holds(format!("{} not Synced, such as {named}", count(unsynced.len(), "object")));
        let storage = self.observed.storage();
        if unsynced.iter().any(|member| crossplane.version_used_by(member).is_some_and(|it| it != storage)) {
            check.after(self.before_switching(storage))
        } else if crossplane.members.iter().any(|member| member.stale_reference.is_some()) {
            let description = "mend the references between claims and composites, which name another version";
            check.after(self.before_storing(storage).unwrap_or(Step::new(description, self.commands.migrate())))
        } else {
            let describe = self.commands.describe(&first.crd, first.namespace.as_deref(), &first.name);
            let description = if first.is_paused {
                format!(
                    "take the annotation crossplane.io/paused off {first}, so that Crossplane can follow the switch"
                )
            } else {
                format!("wait for Crossplane or, if that does not help, mend what {first} reports")
            };
            check.after(Step::new(description, describe))
        }
    }

    fn compositions(&self) -> Check {
        let version = self.version;
        let deleting =
            |command| Step::new(format!("delete the Compositions for {version}, here and in their manifests"), command);
        let check = Check::of(Topic::Compositions, deleting(self.commands.crossplane_status()));
        let Some(crossplane) = &self.observed.crossplane else { return check };
        let names = crossplane.composing(version);
        if names.is_empty() {
            return check.clear(format!("no Composition is for {version}"));
        }
        let detail = format!("for {version}: {}", names.join(", "));
        if is_in_use(crossplane, version) {
            let first = self.before_switching(self.next_storage());
            return self.retargeting(Topic::Compositions, "the composites and claims").holds(detail).after(first);
        }
        Check::of(Topic::Compositions, deleting(self.commands.on_compositions("delete", &names))).holds(detail)
    }

    pub(super) fn emitted(&self) -> Check {
        let (version, to) = (self.version, self.next_storage());
        let changing = |command| Step::new(format!("have the Compositions that emit this kind use {to}"), command);
        let check = Check::of(Topic::Emitted, changing(self.commands.on_compositions("get", &[])));
        let Some(crossplane) = &self.observed.crossplane else { return check };
        let names = crossplane.emitting(version);
        if !names.is_empty() {
            let edit = changing(self.commands.on_compositions("edit", &names));
            return check.holds(format!("this kind is named at {version} in {}", examples(names))).after(edit);
        }
        // A function's code, or a revision that a composite is pinned to, shows only in what it has written.
        let managers = self.observed.usage.iter().flat_map(|usage| usage.managers_at(version));
        let composed: Vec<_> = managers.filter(|it| it.name.starts_with(COMPOSER)).map(|it| &it.example).collect();
        if composed.is_empty() || !self.observed.is_served(version) {
            return check.clear(format!("no Composition emits this kind at {version}"));
        }
        let description = format!("have the function or the pinned revision that composes those objects use {to}");
        let owners = Step::new(description, self.commands.on_compositions("get", &[]));
        check
            .holds(format!("other composites compose objects at {version}, such as {}", examples(composed)))
            .after(owners)
    }
}

fn is_in_use(crossplane: &Crossplane, version: &str) -> bool {
    let is_named = |name: &Option<String>| {
        name.as_deref().and_then(|it| crossplane.composition(it)).is_some_and(|it| it.version == version)
    };
    let uses =
        |member: &Member| crossplane.version_used_by(member) == Some(version) || is_named(&member.pins.composition);
    crossplane.members.iter().filter(|member| !member.is_deleting).any(uses)
}
