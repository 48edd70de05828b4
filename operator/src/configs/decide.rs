//! Works out, without I/O, how a target should be wired. It goes by the live target; a config's status counts only as
//! the memory of wiring that someone has removed.

use std::collections::{BTreeMap, BTreeSet};

use conversion_api::config::DriftPolicy;
use conversion_api::wiring::Conversion;
use conversion_api::{
    Config, ConversionRevision, ConversionWebhookServer, Reason, RevisionId, Route, ServiceRef, Target, Wiring,
    assignment, names,
};
use conversion_engine::Preservation;
use conversion_pki::Certificate;

use super::gates::{Gates, Invalidity, wired_revision};
use super::unsafe_writes::{self, Differing};
use super::{Observed, rewire};
use crate::conditions::Cause;
use crate::flags::Settings;

/// Revisions kept besides those in use, for apiservers that are behind and for whoever looks into a change.
const HISTORY: usize = 3;

#[derive(Default)]
pub struct Decision {
    /// The look-up labels of each claimant.
    pub labels: Vec<[(&'static str, Option<String>); 2]>,
    /// The config whose rules count, unless there is none or it is being let go.
    pub owner: Option<Owner>,
    /// To store before the target is changed.
    pub revision: Option<ConversionRevision>,
    pub change: Option<Change>,
    /// The target's wiring once the change is made.
    pub wiring: Option<Wiring>,
    /// That of the rules which the wiring serves, if they can be read.
    pub preservation: Option<Preservation>,
    /// Whether the change puts back wiring that something removed.
    pub restores: bool,
    /// The CRDs whose objects need conversion, if the owner's rules are sound.
    pub differing: Vec<Differing>,
    /// Revisions that must exist.
    pub pinned: BTreeSet<RevisionId>,
    pub obsolete: Vec<RevisionId>,
}

pub struct Owner {
    pub name: String,
    pub gates: Gates,
    /// Why its deletion has to wait.
    pub held: Option<Cause>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Wire {
        wiring: Wiring,
        annotations: BTreeMap<String, String>,
    },
    /// Remove our wiring if it is there, and every other trace of us.
    Revert,
    /// Leave the wiring, and give up its fields, so that another manager can change them without a conflict.
    Disown,
}

impl Decision {
    pub fn is_owner(&self, config: &Config) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.name == config.name())
    }

    /// Whether the config's finalizer goes once the change is made.
    pub fn releases(&self, config: &Config) -> bool {
        config.is_deleting() && !self.is_owner(config)
    }
}

pub fn decide(observed: &Observed, settings: &Settings) -> Decision {
    let labels = observed.claimants.iter().map(|config| {
        config.lookup_labels(assignment::assign(config, observed.servers()).ok().map(ConversionWebhookServer::name))
    });
    let mut decision = Decision { labels: labels.collect(), ..Decision::default() };
    let owner = assignment::owner(&observed.claimants, observed.writable().and_then(Target::managed_by));
    let earlier = observed.wiring().cloned().or_else(|| remembered_wiring(owner?, observed));

    match owner {
        None => decision.wiring = earlier.map(|wiring| with_current_bundle(wiring, observed)),
        Some(config) if config.releases_target() => release(&mut decision, config, observed, settings),
        Some(config) => {
            let held = earlier.as_ref().and_then(|_| deletion_obstacle(config, observed));
            if config.is_deleting() && held.is_none() {
                decision.change =
                    observed.writable().filter(|target| rewire::has_traces(target)).map(|_| Change::Revert);
            } else {
                let gates = Gates::check(config, observed, settings);
                decision.restores = earlier.is_some() && observed.wiring().is_none();
                decision.wiring =
                    wiring(config, &gates, earlier, observed).map(|wiring| with_current_bundle(wiring, observed));
                if let (Some(_), Ok(rules)) = (&gates.revision, &config.rules) {
                    decision.differing = unsafe_writes::find(rules, observed);
                }
                decision.owner = Some(Owner { name: config.name().to_owned(), gates, held });
            }
        }
    }

    if let (Some(target), Some(wiring)) = (observed.writable(), &decision.wiring) {
        let annotations = annotations(target, wiring, owner);
        let is_marked = annotations.iter().all(|(key, value)| target.annotation(key) == Some(value));
        if target.wiring() != Some(wiring) || !is_marked {
            decision.change = Some(Change::Wire { wiring: wiring.clone(), annotations });
        }
    }
    choose_revisions(&mut decision, observed, owner);
    decision.preservation = match (&decision.revision, owner) {
        (Some(_), Some(Config { rules: Ok(rules), .. })) => Some(rules.preservation),
        _ => wired_revision(observed).map(|wired| wired.rules.preservation),
    };
    decision
}

/// Only the roots of wiring that is still ours are kept current, or it would stop working.
fn release(decision: &mut Decision, config: &Config, observed: &Observed, settings: &Settings) {
    decision.wiring = observed.wiring().cloned().map(|wiring| with_current_bundle(wiring, observed));
    decision.change = observed.writable().and_then(|target| match decision.wiring {
        Some(_) => rewire::has_our_manager(&target.metadata).then_some(Change::Disown),
        None => rewire::has_traces(target).then_some(Change::Revert),
    });
    if !config.is_deleting() {
        let gates = Gates::check(config, observed, settings);
        decision.owner = Some(Owner { name: config.name().to_owned(), gates, held: None });
    }
}

/// The wiring that the config last reported, if this very target has lost it and its server is still there.
fn remembered_wiring(config: &Config, observed: &Observed) -> Option<Wiring> {
    let record = config.status.wiring.as_ref()?;
    observed.writable().filter(|target| target.metadata.uid.as_ref() == Some(&record.target_uid))?;
    Some(Wiring {
        service: record.service.clone(),
        route: Route::parse(config.status.webhook_path.as_ref()?)?.1,
        ca_bundle: observed.bundles.get(&record.service.host())?.clone(),
        review_versions: vec!["v1".to_owned()],
    })
}

/// The last revision that the config's rules were served by.
pub fn last_good_revision(config: &Config) -> Option<RevisionId> {
    RevisionId::parse(config.status.wiring.as_ref()?.revision.as_ref()?)
}

/// The wiring that the target should have, but for its bundle. Once wired, a target is never unwired here.
fn wiring(config: &Config, gates: &Gates, earlier: Option<Wiring>, observed: &Observed) -> Option<Wiring> {
    if let (None, Some((revision, _)), Ok(service)) = (gates.obstacle(), &gates.revision, &gates.destination) {
        return Some(Wiring {
            service: service.clone(),
            route: Route::Revision(revision.clone()),
            ca_bundle: Vec::new(),
            review_versions: config.review_versions(),
        });
    }
    let mut wiring = earlier?;
    match config.serving.drift_policy {
        DriftPolicy::FailClosed if gates.has_drifted(observed) => wiring.route = Route::Closed,
        DriftPolicy::KeepServingStale if wiring.route == Route::Closed => {
            wiring.route = last_good_revision(config).map_or(Route::Closed, Route::Revision);
        }
        DriftPolicy::FailClosed | DriftPolicy::KeepServingStale => {}
    }
    // Any replica can load a stored revision, so a broken config need not keep its old server from being retired.
    // But a kind that is switched off is served only by the server that already has it.
    let format = observed.wired_revision.as_ref().map(|wired| wired.spec.format);
    let reads_it = |service: &ServiceRef| {
        let server = observed.servers().find(|server| server.name() == service.server());
        server.and_then(|server| server.status.as_ref()?.revision_format) >= format
    };
    if let Ok(service) = &gates.destination
        && reads_it(service)
        && wiring.route != Route::Newest
        && !matches!(gates.invalidity, Some((Invalidity::SwitchedOff, _)))
    {
        wiring.service = service.clone();
    }
    Some(wiring)
}

fn with_current_bundle(mut wiring: Wiring, observed: &Observed) -> Wiring {
    let Some(bundle) = observed.bundles.get(&wiring.service.host()) else { return wiring };
    // An injector that was set up after us adds its own root. Taking that out again would start an endless fight.
    let injected = observed.writable().and_then(Target::ca_injector).and(observed.wiring()).map(|live| &live.ca_bundle);
    let suffices = |live: &&Vec<u8>| Certificate::read_all(bundle).iter().all(|root| root.is_in(live));
    wiring.ca_bundle.clone_from(injected.filter(suffices).unwrap_or(bundle));
    wiring
}

fn annotations(target: &Target, wiring: &Wiring, owner: Option<&Config>) -> BTreeMap<String, String> {
    let fresh = [
        (names::MANAGED_BY_ANNOTATION, owner.map(|config| config.name().to_owned())),
        (names::PLAN_HASH_ANNOTATION, wiring.route.revision().map(RevisionId::plan_hash)),
        (names::REPLACED_WEBHOOK_ANNOTATION, foreign_webhook(target).map(str::to_owned)),
    ];
    let or_present = |(key, value): (&str, Option<String>)| {
        Some((key.to_owned(), value.or_else(|| target.annotation(key).map(str::to_owned))?))
    };
    fresh.into_iter().filter_map(or_present).collect()
}

pub fn foreign_webhook(target: &Target) -> Option<&str> {
    match &target.conversion {
        Conversion::Foreign(address) => Some(address),
        Conversion::None | Conversion::Ours(_) => None,
    }
}

/// Why the config may not go yet: without a webhook, the apiserver would only relabel objects and prune what is left.
fn deletion_obstacle(config: &Config, observed: &Observed) -> Option<Cause> {
    let target = observed.writable().filter(|_| config.is_deleting() && !config.allows_unsafe_delete())?;
    let all = || [target].into_iter().chain(&observed.generated);
    let versions = all().flat_map(|target| &target.schemas.versions);
    let served: BTreeSet<_> = versions.filter(|version| version.served).map(|version| version.name.as_str()).collect();
    let stored = all().flat_map(|target| target.stored_versions.iter().chain([&target.schemas.storage_version]));
    let in_use: BTreeSet<_> = stored.map(String::as_str).chain(served.iter().copied()).collect();
    let list = |versions: BTreeSet<&str>| Vec::from_iter(versions).join(", ");
    let (reason, problem) = if served.len() > 1 {
        (Reason::MultipleServedVersions, format!("serves {}; stop serving all but the storage version", list(served)))
    } else if in_use.len() > 1 {
        let remedy = "rewrite its objects in the one served version, and trim status.storedVersions";
        (Reason::MultipleStoredVersions, format!("serves or stores {}; {remedy}", list(in_use)))
    } else {
        return None;
    };
    let override_ =
        format!("or accept the loss of fields by annotating this config with {}=true", names::ALLOW_UNSAFE_DELETE);
    Some(Cause::new(reason, format!("{} {problem}, {override_}", config.target)))
}

fn choose_revisions(decision: &mut Decision, observed: &Observed, owner: Option<&Config>) {
    if owner.is_none() && decision.wiring.is_none() {
        decision.obsolete.clone_from(&observed.revisions);
        return;
    }
    let wirings = decision.wiring.iter().chain(observed.generated.iter().filter_map(Target::wiring));
    decision.pinned = wirings.filter_map(|wiring| wiring.route.revision().cloned()).collect();
    decision.pinned.extend(owner.and_then(last_good_revision).filter(|_| decision.wiring.is_some()));
    let sound = decision.owner.as_ref().and_then(|owner| owner.gates.revision.as_ref());
    decision.revision = sound.filter(|(id, _)| decision.pinned.contains(id)).map(|(_, stored)| stored.clone());
    let unpinned = observed.revisions.iter().filter(|id| !decision.pinned.contains(id));
    decision.obsolete = unpinned.skip(HISTORY).cloned().collect();
}
