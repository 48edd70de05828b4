//! A config's status and Events, from what was observed, decided and achieved.

use conversion_api::status::{ConfigStatus, Phase, WiringRecord};
use conversion_api::{Config, Reason, RevisionId, Route, TargetKind, Wiring, names};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::decide::{Change, Owner, foreign_webhook, last_good_revision};
use super::early_writes::UNCONVERTED_WRITES;
use super::findings::{general_warnings, spoke_status};
use super::gates::{Gates, Invalidity};
use super::write_policy::{self, PolicyState, WRITES_REFUSED};
use super::{Decision, Observed, generated, rewire};
use crate::conditions::{Cause, Check, Conditions, READY};
use crate::events::Notice;

/// What came of a decision.
#[derive(Default)]
pub struct Achieved {
    /// Why its change was not made, if it was not.
    pub failure: Option<String>,
    pub write_policy: PolicyState,
    /// Names the objects that were written before the target was wired.
    pub early_writes: Option<Cause>,
}

pub fn report(
    config: &Config,
    observed: &Observed,
    decision: &Decision,
    achieved: &Achieved,
    now: Timestamp,
) -> ConfigStatus {
    let failure = achieved.failure.as_deref();
    let mut conditions = Conditions::new(&config.status.conditions, config.metadata.generation, now);
    let mut status = match &decision.owner {
        Some(owner) if owner.name == config.name() => {
            let wiring = if failure.is_some() { observed.wiring() } else { decision.wiring.as_ref() };
            let refused = achieved.write_policy.condition(config, decision, now);
            let mut status = report_gates(config, observed, owner, wiring, failure, refused.as_ref(), &mut conditions);
            conditions.raise(UNCONVERTED_WRITES, achieved.early_writes.as_ref());
            status.generated_crds = generated::report(observed, wiring, &mut conditions);
            report_wiring(&mut status, config, observed, wiring);
            if let Some(record) = status.wiring.as_mut().filter(|_| decision.restores && failure.is_none()) {
                record.last_restored_time = Some(Time(now));
            }
            status
        }
        Some(owner) => {
            let rival = format!("{}/{}", config.target.kind.config_kind(), owner.name);
            let cause = Cause::new(
                Reason::TargetConflict,
                format!("{rival} already converts {}; delete one of the two", config.target),
            );
            report_failure(Phase::Invalid, "Validated", cause, ConfigStatus::default(), &mut conditions)
        }
        None => {
            let cause = Cause::new(Reason::RevertFailed, failure.unwrap_or_default());
            report_failure(Phase::Failed, "Applied", cause, config.status.clone(), &mut conditions)
        }
    };
    let generation = observed.target.as_ref().and_then(|target| target.metadata.generation);
    match config.target.kind {
        TargetKind::Crd => status.observed_crd_generation = generation,
        TargetKind::Xrd => status.observed_xrd_generation = generation,
    }
    ConfigStatus { observed_generation: config.metadata.generation, conditions: conditions.into_list(), ..status }
}

fn report_failure(
    phase: Phase,
    type_: &str,
    cause: Cause,
    rest: ConfigStatus,
    conditions: &mut Conditions,
) -> ConfigStatus {
    let message = Some(cause.message.clone());
    let failed = Err(cause);
    conditions.set(READY, &failed);
    conditions.set(type_, &failed);
    ConfigStatus { phase: Some(phase), message, ..rest }
}

/// `wiring` is what the target really has now.
fn report_gates(
    config: &Config,
    observed: &Observed,
    Owner { gates, held, .. }: &Owner,
    wiring: Option<&Wiring>,
    failure: Option<&str>,
    refused: Option<&Check>,
    conditions: &mut Conditions,
) -> ConfigStatus {
    let obstacle = failure.map(|message| Cause::new(Reason::ApplyFailed, message)).or_else(|| gates.obstacle());
    let applied = applied(observed, wiring, failure);
    let is_wired = wiring.is_some_and(|wiring| wiring.route != Route::Closed);
    let lost_target = observed.target.is_none() && matches!(config.status.phase, Some(Phase::Applied | Phase::Stale));
    let stale = obstacle.as_ref().filter(|_| is_wired || lost_target).map(|cause| match &gates.invalidity {
        _ if gates.released.is_some() => cause.clone(),
        Some((Invalidity::Unsound, _)) if failure.is_none() => Cause::new(Reason::SchemaDrift, &cause.message),
        Some(_) if failure.is_none() => Cause::new(Reason::PostApplyInvalid, &cause.message),
        _ => cause.clone(),
    });
    let (phase, outcome) = match (&stale, obstacle, &applied) {
        (Some(stale), ..) => (Phase::Stale, Err(stale.clone())),
        (None, Some(cause), Err(closed)) if wiring.is_some() => {
            (Phase::Failed, Err(Cause::new(closed.reason, format!("{}: {}", closed.message, cause.message))))
        }
        (None, Some(cause), _) if gates.invalidity.is_some() => (Phase::Invalid, Err(cause)),
        (None, Some(cause), _) => (Phase::Pending, Err(cause)),
        (None, None, Err(_)) => (Phase::Pending, applied.clone()),
        (None, None, Ok(_)) => (Phase::Applied, applied.clone()),
    };

    // Whoever waits for `Ready` and then writes must not be refused.
    let is_refusing = refused
        .is_some_and(|refused| refused.as_ref().err().is_none_or(|cause| cause.reason == Reason::ResumingWrites));
    let delay = held.clone().or_else(|| (is_refusing && outcome.is_ok()).then(write_policy::resuming));
    conditions.set(READY, &delay.map_or_else(|| outcome.clone(), Err));
    conditions.set("Validated", &gates.validated());
    conditions.set(&format!("{}Healthy", config.target.kind), &gates.established);
    let server_ready = |service: conversion_api::ServiceRef| {
        Cause::new(Reason::ServerReady, format!("{} is ready", service.endpoint()))
    };
    conditions.set("WebhookServerReady", &gates.destination.clone().map(server_ready));
    conditions.set("Applied", &applied);
    conditions.raise("Stale", stale.as_ref());
    conditions.raise("TookOver", wiring.and_then(|_| took_over(observed)).as_ref());
    conditions.raise("Released", gates.released.as_ref());
    conditions.raise("DeletionBlocked", held.as_ref());
    if let Some(refused) = refused {
        conditions.set(WRITES_REFUSED, refused);
    }

    let (Ok(cause) | Err(cause)) = outcome;
    let analysis = gates.verdict.analysis.as_ref().filter(|analysis| !analysis.is_fatal());
    ConfigStatus {
        phase: Some(phase),
        message: Some(cause.message),
        schema_hash: gates.revision.as_ref().map(|(id, _)| id.plan_hash()),
        assigned_webhook_server: gates.server.clone(),
        overall_lossless: analysis.map(conversion_engine::Analysis::lossless),
        warnings: general_warnings(&gates.verdict),
        spoke_statuses: analysis
            .iter()
            .flat_map(|analysis| &analysis.spokes)
            .map(|spoke| spoke_status(spoke, gates.verdict.findings()))
            .collect(),
        ..ConfigStatus::default()
    }
}

/// Whether the apiserver converts through us. For an XRD that is so only once Crossplane has copied the wiring.
fn applied(observed: &Observed, wiring: Option<&Wiring>, failure: Option<&str>) -> Check {
    let target = &observed.reference;
    let Some(wiring) = wiring else {
        let untouched = || Cause::new(Reason::NotApplied, format!("{target} is not wired"));
        return Err(failure.map_or_else(untouched, |message| Cause::new(Reason::ApplyFailed, message)));
    };
    if wiring.route == Route::Closed {
        return Err(Cause::new(Reason::FailedClosed, "every conversion is refused, because driftPolicy is FailClosed"));
    }
    generated::propagation(&generated::crds(observed, Some(wiring)).unwrap_or_default())?;
    Ok(Cause::new(Reason::Applied, format!("{target} is wired to {}", wiring.service.endpoint())))
}

fn took_over(observed: &Observed) -> Option<Cause> {
    let target = observed.writable()?;
    let webhook = foreign_webhook(target).or_else(|| target.annotation(names::REPLACED_WEBHOOK_ANNOTATION))?;
    let message =
        format!("{} used the webhook at {webhook}; deleting this config will not bring that back", observed.reference);
    Some(Cause::new(Reason::ReplacedWebhook, message))
}

fn report_wiring(status: &mut ConfigStatus, config: &Config, observed: &Observed, wiring: Option<&Wiring>) {
    let uid = observed.writable().and_then(|target| target.metadata.uid.clone());
    let earlier = config.status.wiring.as_ref().filter(|record| Some(&record.target_uid) == uid.as_ref());
    let Some(wiring) = wiring else {
        // Wiring that could not be put back yet is not forgotten, unless it was given up.
        let earlier = earlier.filter(|_| !config.releases_target());
        status.wiring = earlier.cloned();
        status.webhook_path = earlier.and(config.status.webhook_path.clone());
        return;
    };
    let path = wiring.route.path(&config.target.name);
    let revision = wiring.route.revision().cloned().or_else(|| earlier.and(last_good_revision(config)));
    status.last_applied_plan_hash = revision.as_ref().map(RevisionId::plan_hash);
    status.webhook_url = Some(format!("https://{}{path}", wiring.service.host()));
    status.webhook_path = Some(path);
    status.wiring = Some(WiringRecord {
        target_uid: uid.unwrap_or_default(),
        service: wiring.service.clone(),
        revision: revision.as_ref().map(ToString::to_string),
        last_restored_time: earlier.and_then(|record| record.last_restored_time.clone()),
    });
}

/// What the decision's change, once made, has done that the owner's `Ready` condition would not show.
pub fn notices(observed: &Observed, decision: &Decision) -> Vec<Notice> {
    let is_wired = matches!(decision.change, Some(Change::Wire { .. }));
    let Some(target) = observed.writable().filter(|_| is_wired) else { return Vec::new() };
    let restored = decision.restores.then(|| {
        let writer = rewire::last_writer(target).unwrap_or("something");
        let message = format!(
            "{writer} overwrote the wiring of {}, which is now back. Writes in between may have lost fields. Leave \
             spec.conversion out of the manifest, and apply it instead of replacing it",
            observed.reference,
        );
        Cause::new(Reason::WiringRestored, message)
    });
    let causes = restored.into_iter().chain(foreign_webhook(target).and_then(|_| took_over(observed)));
    causes.map(|cause| Notice { warning: true, reason: cause.reason, note: cause.message }).collect()
}

/// The `reason` of `dco_manager_phase_transitions_total`: mostly that of `Ready`.
pub fn transition_reason<'a>(to: Option<Phase>, gates: Option<&Gates>, ready_reason: &'a str) -> &'a str {
    match (to, gates.and_then(|gates| gates.invalidity.as_ref())) {
        (Some(Phase::Applied), _) => "Applied",
        (Some(Phase::Invalid | Phase::Stale), Some((Invalidity::Malformed, _))) => "InvalidConfig",
        (Some(Phase::Invalid | Phase::Stale), Some((Invalidity::Unanalysable, _))) => "AnalyzeFailed",
        _ => ready_reason,
    }
}
