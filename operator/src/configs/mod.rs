//! The config controller. It is keyed by target, so that the configs that name one target are judged together, and a
//! target is looked after for as long as it points at us, with or without a config.
//!
//! A pass is [`observe`], then [`gates`] and [`decide`], which are pure, then the writes, then [`report`]. Every write
//! leaves a state that the next pass can read off the cluster, so the operator may be killed between any two.

mod decide;
mod early_writes;
mod findings;
mod gates;
mod generated;
mod observe;
mod packaged;
mod report;
mod revisions;
mod rewire;
#[cfg(test)]
mod tests;
mod unsafe_writes;
mod write_policy;

use std::sync::Arc;
use std::time::Instant;

use conversion_api::status::ConfigStatus;
use conversion_api::{Config, ConversionRevision, Reason, TargetRef};
use conversion_engine::Preservation;
use jiff::Timestamp;

pub use gates::server_readiness;
pub use revisions::Revisions;

use crate::admission::preservation;
use crate::conditions::{self, READY};
use crate::context::Context;
use crate::events::Notice;
use crate::queue::{RESYNC, Revisit};
use crate::writes::{RequestError, Subject, has_finalizer};
use decide::{Change, Decision};
use observe::Observed;
use report::Achieved;
use write_policy::{PolicyState, WRITES_REFUSED};

pub async fn reconcile(context: Arc<Context>, target: TargetRef) -> anyhow::Result<Revisit> {
    let observed = match observe::observe(&context, target.clone()).await {
        Ok(observed) => observed,
        Err(error) => return report_failed_read(&context, &target, &error).await.and(Err(error)),
    };
    // The wiring that there is must be kept up, whether or not that works.
    let packaged = if context.settings.packaged_rules { packaged::sync(&context, &observed).await } else { Ok(()) };
    let decision = context.analysing(|| decide::decide(&observed, &context.settings)).await;
    let kind = observed.reference.kind;

    let (mut subjects, mut labelled) = (Vec::new(), Ok(()));
    for (config, labels) in observed.claimants.iter().zip(&decision.labels) {
        let mut subject = Subject::new(&context.client, kind.config_resource(), &config.metadata);
        if !config.is_deleting() {
            let is_needed = decision.is_owner(config) && !has_finalizer(&config.metadata, kind.finalizer());
            match subject.hold(kind.finalizer(), labels).await {
                Err(error) if is_needed || error.is_conflict() => return Err(error.into()),
                // A label must not keep the wiring from being repaired.
                held => labelled = labelled.and(held),
            }
        }
        subjects.push(subject);
    }

    let mut failure = match apply(&context, &observed, &decision).await {
        Err(error) if error.is_conflict() => return Err(error.into()),
        result => result.err(),
    };
    let write_policy =
        write_policy::sync(&context, &observed, &decision, failure.is_none()).await.unwrap_or_else(|error| {
            failure.get_or_insert(error);
            PolicyState::InForce
        });
    let early_writes = early_writes::search(&context.client, &observed, &decision, &write_policy).await;
    let achieved = Achieved { failure: failure.as_ref().map(ToString::to_string), write_policy, early_writes };
    let mut revisit = RESYNC;
    for (config, subject) in observed.claimants.iter().zip(&mut subjects) {
        if failure.is_none() && decision.releases(config) {
            subject.release(kind.finalizer()).await?;
            continue;
        }
        if failure.is_none() && decision.is_owner(config) {
            for notice in report::notices(&observed, &decision) {
                notice.record(&context.client, &subject.resource, &subject.metadata).await;
            }
        }
        let status = report::report(config, &observed, &decision, &achieved, Timestamp::now());
        let refused = conditions::find(&status.conditions, WRITES_REFUSED);
        revisit = refused.and_then(|refused| write_policy::revisit(Reason::of(refused)?)).unwrap_or(revisit);
        write_status(&context, config, subject, &status, &decision).await?;
    }
    match generated::crds(&observed, decision.wiring.as_ref()).filter(|_| decision.wiring.is_some()) {
        Some(crds) => context.metrics.propagated(&observed.reference, crds.iter().all(|crd| crd.propagated)),
        None => context.metrics.forget_propagation(&observed.reference),
    }
    if let Some(reason) = decision.owner.as_ref().and_then(|owner| owner.gates.analysis_failure()) {
        context.metrics.analysis_failed(&observed.reference, reason);
    }
    if let Some(error) = failure {
        return Err(error.into());
    }

    context.revisions.tidy(&observed.reference, &decision).await?;
    packaged.and(labelled)?;
    if observed.claimants.is_empty() {
        context.metrics.forget_target(&observed.reference);
    }
    Ok((!observed.claimants.is_empty() || decision.wiring.is_some()).then_some(revisit))
}

async fn report_failed_read(context: &Context, target: &TargetRef, error: &anyhow::Error) -> anyhow::Result<()> {
    for config in context.caches.claimants(target) {
        let (previous, generation) = (&config.status, config.metadata.generation);
        let conditions =
            conditions::after_failed_read(&previous.conditions, generation, error.to_string(), Timestamp::now());
        let status = ConfigStatus { observed_generation: generation, conditions, ..previous.clone() };
        let mut subject = Subject::new(&context.client, target.kind.config_resource(), &config.metadata);
        write_status(context, &config, &mut subject, &status, &Decision::default()).await?;
    }
    Ok(())
}

/// Stores the revision, only then changes the target, and has the preservation guard follow the wiring.
async fn apply(context: &Context, observed: &Observed, decision: &Decision) -> Result<(), RequestError> {
    let was_read = |revision: &&ConversionRevision| {
        observed
            .wired_revision
            .as_ref()
            .is_some_and(|wired| (&wired.metadata.name, &wired.spec) == (&revision.metadata.name, &revision.spec))
    };
    if let Some(revision) = decision.revision.as_ref().filter(|revision| !was_read(revision)) {
        context.revisions.store(revision).await?;
    }
    change_target(context, observed, decision).await?;
    let wired = observed.writable().zip(decision.wiring.as_ref());
    // A guard that the cache has yet to see brings on another pass.
    let (guards, name) = (&context.caches.guards, preservation::name(&observed.reference));
    let is_unguarded = decision.preservation.is_some_and(|served| served != Preservation::Guarded);
    if is_unguarded && wired.is_some() && guards.is_synced() && guards.get(&name).is_none() {
        return Ok(());
    }
    preservation::sync(&context.client, &observed.reference, wired, decision.preservation).await
}

async fn change_target(context: &Context, observed: &Observed, decision: &Decision) -> Result<(), RequestError> {
    let (Some(target), Some(change)) = (&observed.target, &decision.change) else { return Ok(()) };
    let started = Instant::now();
    let result = match change {
        Change::Wire { wiring, annotations } => rewire::wire(&context.client, target, wiring, annotations).await,
        Change::Revert => rewire::revert(&context.client, target).await,
        Change::Disown => rewire::disown(&context.client, target).await,
    };
    if !result.as_ref().is_err_and(RequestError::is_conflict) {
        context.metrics.applied(&observed.reference, result.is_ok(), started.elapsed());
    }
    if result.is_ok() && decision.restores {
        context.metrics.wiring_restored(&observed.reference);
    }
    result
}

async fn write_status(
    context: &Context,
    config: &Config,
    subject: &mut Subject,
    status: &ConfigStatus,
    decision: &Decision,
) -> Result<(), RequestError> {
    if *status == config.status {
        return Ok(());
    }
    subject.set_status(status).await?;
    if status.phase != config.status.phase {
        let gates = decision.owner.as_ref().filter(|_| decision.is_owner(config)).map(|owner| &owner.gates);
        let ready = conditions::find(&status.conditions, READY).map_or("", |ready| &ready.reason);
        let reason = report::transition_reason(status.phase, gates, ready);
        context.metrics.phase_changed(&config.target, config.status.phase, status.phase, reason);
    }
    let (before, after) = (&config.status.conditions, &status.conditions);
    let early_writes = Notice::of_condition(early_writes::UNCONVERTED_WRITES, before, after);
    for notice in Notice::of_change(before, after)
        .into_iter()
        .chain(early_writes.map(|notice| Notice { warning: true, ..notice }))
    {
        notice.record(&context.client, &subject.resource, &subject.metadata).await;
    }
    Ok(())
}
