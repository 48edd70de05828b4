//! Works out, without I/O, what is amiss. The operator's conditions count, and so does the live state that they
//! describe, because an operator that is down leaves its last good news standing.

use std::collections::BTreeSet;

use conversion_api::migration::MigrationPhase;
use conversion_api::server::CertificateSource;
use conversion_api::status::Phase;
use conversion_api::validation::Lifetime;
use conversion_api::{Config, ConversionWebhookServer, Reason, Route, StorageMigration, Target, Wiring};
use conversion_engine::Code;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::observe::Observed;
use super::report::{self, Loaded, Pod, Problem, Report};
use crate::output::{count, examples};

const SERVER: &str = "ConversionWebhookServer";
const CHECK_OPERATOR: &str = "if it lasts, check that the operator runs and leads, and read its log";
/// For a certificate whose renewal is not ours to schedule.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);
/// The reasons of a migration that works, is done, or waits for a step of the user's.
const UNDER_WAY: [Reason; 9] = [
    Reason::Succeeded,
    Reason::Settling,
    Reason::Rewriting,
    Reason::HookRunning,
    Reason::AnotherMigration,
    Reason::StillStorageVersion,
    Reason::NotMigrated,
    Reason::StillServed,
    Reason::ClearingManagers,
];

struct Reporter<'j> {
    observed: &'j Observed,
    /// `kubectl`, with the flags for this cluster.
    kubectl: &'j str,
    now: Timestamp,
    problems: Vec<Problem>,
}

pub fn report(observed: &Observed, kubectl: &str, now: Timestamp) -> Report {
    let mut reporter = Reporter { observed, kubectl, now, problems: Vec::new() };
    if observed.servers.is_empty() {
        reporter.raise(
            SERVER,
            "NoServer",
            "there is none, so nothing converts",
            "create one with `spec.default: true`",
        );
    }
    Report {
        servers: observed.servers.iter().map(|server| reporter.server(server)).collect(),
        configs: observed.configs.iter().map(|config| reporter.config(config)).collect(),
        migrations: observed.migrations.iter().map(|migration| reporter.migration(migration)).collect(),
        problems: reporter.problems,
        unseen: observed.unseen.iter().cloned().collect(),
    }
}

impl Reporter<'_> {
    fn raise(&mut self, object: &str, reason: &str, message: impl Into<String>, remedy: impl Into<String>) {
        let (object, reason) = (object.to_owned(), reason.to_owned());
        self.problems.push(Problem { object, reason, message: message.into(), remedy: remedy.into() });
    }

    /// Raises what keeps an object from being ready, if anything does.
    fn is_ready(&mut self, object: &str, generation: Option<i64>, conditions: &[Condition]) -> bool {
        match ready_condition(conditions).filter(|ready| ready.observed_generation == generation) {
            Some(ready) if ready.status == "True" => return true,
            Some(ready) => self.raise(object, &ready.reason, &ready.message, self.remedy(object, ready)),
            None => self.raise(object, "NotObserved", "the operator has not seen its present spec", CHECK_OPERATOR),
        }
        false
    }

    fn remedy(&self, object: &str, condition: &Condition) -> String {
        let remedy = match Reason::of(condition) {
            Some(Reason::ValidationFailed | Reason::SchemaDrift) => {
                "make the rules fit the schemas; `convctl validate` shows each fault"
            }
            Some(Reason::FailedClosed) => "make the rules fit the schemas, or set `driftPolicy: KeepServingStale`",
            Some(Reason::ResumingWrites) => "wait a few seconds",
            Some(Reason::Released) => "finish handing the target over, or take the annotation off",
            Some(Reason::ServerNotReady) => "mend the server first",
            Some(Reason::Propagating | Reason::NotEstablished) => "wait; if it lasts, see the target's own conditions",
            Some(Reason::MultipleServedVersions | Reason::MultipleStoredVersions) => {
                "`convctl retire` gives the steps for each old version"
            }
            Some(Reason::DeploymentNotAvailable | Reason::NoReadyEndpoints | Reason::RolloutStuck) => {
                "describe its pods, and read their logs"
            }
            Some(Reason::RollingOut | Reason::Draining) => "wait; if it lasts, describe its pods",
            Some(Reason::CertificateNotReady) => "mend the issuer, or the Secret that it fills",
            Some(Reason::ReadFailed | Reason::MissingRights) => "give the operator the right that the message names",
            _ => "put right what the message names",
        };
        format!("{remedy}. For more: {} describe {}", self.kubectl, object.to_lowercase())
    }

    fn server(&mut self, server: &ConversionWebhookServer) -> report::Server {
        let (object, status) = (format!("{SERVER}/{}", server.name()), server.status.clone().unwrap_or_default());
        let ready = self.is_ready(&object, server.metadata.generation, &status.conditions);
        let expiry = status.certificate_expiry_time.map(|time| time.0);
        let pods = self.observed.pods.get(server.name());
        let serving = || pods.into_iter().flatten().filter(|pod| !pod.terminating);
        if let Some(first) = serving().filter_map(|pod| pod.certificate_expiry_time).chain(expiry).min() {
            self.certificate(&object, server, first);
        }
        for pod in serving().filter(|pod| !pod.ready) {
            let message = pod.waiting.as_ref().map_or("it is not ready".to_owned(), |why| format!("it waits: {why}"));
            self.raise(&format!("Pod/{}", pod.name), "PodNotReady", message, self.on_pod("describe pod", pod));
        }
        if ready && pods.is_some() && serving().next().is_none() {
            self.raise(&object, "NoPods", "its status says ready, but it has no pod", CHECK_OPERATOR);
        }
        let wired = serving().flat_map(|pod| pod.loaded.iter().flatten()).filter(|entry| entry.wired);
        let mut orphans: BTreeSet<&String> = wired.map(|entry| &entry.target).collect();
        orphans.retain(|target| self.observed.claimed.as_ref().is_some_and(|claimed| !claimed.contains(*target)));
        for target in orphans {
            let message =
                format!("{target} is wired to it, but has no config, so its rules no longer follow its schemas");
            self.raise(&object, "NoConfig", message, "apply its config again");
        }
        report::Server {
            name: server.name().to_owned(),
            default: server.is_default(),
            ready,
            replicas: status.replicas.unwrap_or_default(),
            ready_replicas: status.ready_replicas.unwrap_or_default(),
            certificate_expiry_time: expiry,
            pods: pods.cloned(),
        }
    }

    fn on_pod(&self, verb: &str, pod: &Pod) -> String {
        format!("{} -n {} {verb} {}", self.kubectl, pod.namespace, pod.name)
    }

    fn certificate(&mut self, object: &str, server: &ConversionWebhookServer, expiry: Timestamp) {
        let lifetime = server.spec.certificate.as_ref().and_then(|it| Lifetime::of(it).ok()).unwrap_or_default();
        let renew_before = lifetime.renew_before.unwrap_or(lifetime.duration.unwrap_or(Lifetime::DEFAULT_DURATION) / 3);
        let (notice, remedy) = match server.certificate_source() {
            CertificateSource::BuiltIn => {
                (renew_before / 2, "check that the operator, which renews it, runs".to_owned())
            }
            CertificateSource::CertManager(_) => (renew_before / 2, "check cert-manager, and the operator".to_owned()),
            CertificateSource::OpenShift => (EXPIRY_NOTICE, "check the service CA, and the operator".to_owned()),
            CertificateSource::Secret(name) => (EXPIRY_NOTICE, format!("put a new pair in the Secret {name}")),
        };
        if expiry <= self.now {
            self.raise(object, "CertificateExpired", format!("its certificate expired at {expiry}"), remedy);
        } else if expiry.duration_since(self.now) < notice {
            self.raise(object, "CertificateExpiring", format!("its certificate expires at {expiry}"), remedy);
        }
    }

    fn config(&mut self, config: &Config) -> report::Config {
        let (object, looked_up) = (config.kind_and_name(), self.observed.targets.get(&config.target));
        let target = looked_up.and_then(Option::as_ref);
        let ready = if let Some(only) = target.and_then(|target| only_version_left(config, target)) {
            let remedy = format!("if no version is on its way: {} delete {}", self.kubectl, object.to_lowercase());
            self.raise(&object, "NothingToConvert", format!("{} has only {only}", config.target), remedy);
            false
        } else {
            self.is_ready(&object, config.metadata.generation, &config.status.conditions)
        };
        if ready && looked_up.is_some() {
            self.compare_with_live(&object, config, target);
        }
        if let Some(found) = config.status.conditions.iter().find(|it| it.type_ == "UnconvertedWrites") {
            self.raise(&object, &found.reason, &found.message, self.remedy(&object, found));
        }
        let left_behind = self.observed.left_behind.get(&config.target).filter(|names| !names.is_empty());
        if let Some((names, xrd)) = left_behind.zip(target) {
            let (objects, to) = (count(names.len(), "object"), &xrd.schemas.storage_version);
            let message = format!("Crossplane cannot reconcile {objects} at {to}, such as {}", examples(names));
            self.raise(
                &object,
                "LeftBehind",
                message,
                format!("move them with `convctl retarget --xrd {} --to {to}`", xrd.name),
            );
        }
        let lossy = config.status.spoke_statuses.iter().flat_map(|spoke| &spoke.warnings);
        for warning in lossy.filter(|warning| warning.contains(Code::LossyStorage.as_str())) {
            let (message, remedy) = warning.split_once("; ").unwrap_or((warning, "turn preservation on"));
            self.raise(
                &object,
                Code::LossyStorage.as_str(),
                message,
                remedy.rsplit_once(" [").unzip().0.unwrap_or(remedy),
            );
        }
        report::Config {
            kind: config.target.kind.config_kind(),
            name: config.name().to_owned(),
            target: config.target.name.clone(),
            ready,
            phase: config.status.phase.map(Phase::as_str),
            assigned_server: config.status.assigned_webhook_server.clone(),
            wiring: target.and_then(Target::wiring).map(|wiring| self.wiring(&config.target.name, wiring)),
            is_target_seen: looked_up.is_some(),
        }
    }

    /// For a config whose status says that it is ready.
    fn compare_with_live(&mut self, object: &str, config: &Config, target: Option<&Target>) {
        let (status, name) = (&config.status, &config.target);
        let judged = status.observed_crd_generation.or(status.observed_xrd_generation);
        if target.is_some_and(|target| target.wiring().is_none()) {
            let message = format!("{name} has lost its wiring, and objects that are written now may lose fields");
            self.raise(object, "WiringLost", message, CHECK_OPERATOR);
        } else if target.and_then(|target| target.metadata.generation) != judged {
            self.raise(object, "NotObserved", format!("the operator has not seen the present {name}"), CHECK_OPERATOR);
        }
    }

    fn wiring(&mut self, target: &str, wiring: &Wiring) -> report::Wiring {
        let (server, path) = (wiring.service.server(), wiring.route.path(target));
        let (mut loaded_on, mut missing_on) = (Vec::new(), Vec::new());
        let pods = self.observed.pods.get(server).into_iter().flatten().filter(|pod| pod.ready && !pod.terminating);
        for (pod, loaded) in pods.filter_map(|pod| Some((pod, pod.loaded.as_ref()?))) {
            let entry = loaded.iter().find(|entry| entry.target == target);
            if answers(entry, &wiring.route) {
                loaded_on.push(pod.name.clone());
                continue;
            }
            missing_on.push(pod.name.clone());
            let why = entry.and_then(|entry| entry.last_error.as_ref()).map(|error| format!(": {error}"));
            let message = format!("it has not loaded the rules for {path}{}", why.unwrap_or_default());
            let remedy = format!("if it lasts, read its log: {}", self.on_pod("logs", pod));
            self.raise(&format!("Pod/{}", pod.name), "RevisionNotLoaded", message, remedy);
        }
        let revision = wiring.route.revision().map(ToString::to_string);
        report::Wiring { server: server.to_owned(), path, revision, loaded_on, missing_on }
    }

    fn migration(&mut self, migration: &StorageMigration) -> report::Migration {
        let (name, status) = (migration.name_any(), migration.status.clone().unwrap_or_default());
        let object = format!("StorageMigration/{name}");
        let phase = status.phase.unwrap_or(MigrationPhase::Pending);
        if ready_condition(&status.conditions).is_none_or(|ready| !is_under_way(ready)) {
            self.is_ready(&object, migration.metadata.generation, &status.conditions);
        } else if let Some(retired) = status.conditions.iter().find(|it| it.type_ == "Retired" && it.status == "False")
            && !is_under_way(retired)
        {
            self.raise(&object, &retired.reason, &retired.message, self.remedy(&object, retired));
        }
        report::Migration {
            name,
            target: migration.spec.target().map(|target| target.name).unwrap_or_default(),
            phase: phase.as_str(),
            total: status.total.unwrap_or_default(),
            rewritten: status.rewritten.unwrap_or_default(),
            failed: status.failed.unwrap_or_default(),
        }
    }
}

fn ready_condition(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == "Ready")
}

fn answers(entry: Option<&Loaded>, route: &Route) -> bool {
    match route {
        Route::Closed => true,
        Route::Newest => entry.is_some_and(|entry| entry.ready),
        Route::Revision(id) => entry.is_some_and(|entry| entry.revisions.iter().any(|loaded| loaded == id.as_str())),
    }
}

/// The state in which retiring the last old version leaves a config.
fn only_version_left<'t>(config: &Config, target: &'t Target) -> Option<&'t str> {
    match target.schemas.versions.as_slice() {
        [only] if target.wiring().is_some() && !config.is_deleting() => Some(&only.name),
        _ => None,
    }
}

fn is_under_way(condition: &Condition) -> bool {
    Reason::of(condition).is_some_and(|reason| UNDER_WAY.contains(&reason))
}
