//! The server controller: keeps what a ConversionWebhookServer owns as its spec says, and reports on it.
//!
//! A pass is [`observe`], then [`decide`], which is pure, then the writes, then [`report`].

mod adoption;
mod certificates;
mod decide;
mod former;
mod manifests;
mod observe;
mod owned;
mod pod;
mod report;
mod secret_watches;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::Arc;

use conversion_api::status::ServerStatus;
use conversion_api::{ConversionWebhookServer, names, watch};
use jiff::Timestamp;
use kube::core::ApiResource;

pub use owned::OwnedKind;
pub use secret_watches::SecretWatches;
pub use usage::{Callers, Usage, generating_xrd, is_marked_wired, still_needed};

use crate::conditions;
use crate::context::Context;
use crate::events::Notice;
use crate::queue::{RESYNC, Revisit};
use crate::writes::{RequestError, Subject, has_finalizer};
use decide::{Decision, Deletion};
use observe::Observed;
use owned::Write;

pub async fn reconcile(context: Arc<Context>, name: String) -> anyhow::Result<Revisit> {
    let server = watch::fetch_server(&context.client, &name).await?;
    let is_released = |server: &ConversionWebhookServer| {
        server.metadata.deletion_timestamp.is_some() && !has_finalizer(&server.metadata, names::SERVER_FINALIZER)
    };
    let Some(server) = server.filter(|server| !is_released(server)) else {
        context.secret_watches.set(&name, Vec::new());
        context.metrics.set_expiry(&name, None);
        return Ok(None);
    };
    let resource = ApiResource::erase::<ConversionWebhookServer>(&());
    let mut subject = Subject::new(&context.client, resource, &server.metadata);
    subject.hold(names::SERVER_FINALIZER, &[]).await?;

    let now = Timestamp::now();
    let mut observed = observe::dependents(&context, server, now).await?;
    // First, so that a server can be deleted even if its namespace cannot be read.
    if decide::deletion(&observed) == Deletion::Released {
        subject.release(names::SERVER_FINALIZER).await?;
        return Ok(None);
    }
    let previous = observed.server.status.clone().unwrap_or_default();
    let former = former::renew_certificates(&context, &observed, now).await;
    if let Err(error) = observe::objects(&context, &mut observed).await {
        if let Some(expiry) = former.earliest_expiry(None) {
            context.metrics.set_expiry(&name, Some(expiry));
        }
        let generation = observed.server.metadata.generation;
        let conditions = conditions::after_failed_read(&previous.conditions, generation, error.to_string(), now);
        let called_services = observed.callers.to_record();
        let status = ServerStatus { observed_generation: generation, called_services, conditions, ..previous.clone() };
        write_status(&context, &mut subject, &previous, &status).await?;
        return Err(error.into());
    }
    let decision = decide::decide(&observed, &context.settings, now)?;
    context.secret_watches.set(&name, observed.secrets.keys().chain(&former.secrets).cloned().collect());
    context.metrics.set_expiry(&name, former.earliest_expiry(decision.certificate.expiry));
    context.queue_targets(decision.certificate.outdated_targets.iter().cloned());

    let failure = match apply(&context, &observed.server, &decision.writes).await {
        Err(error) if error.is_conflict() => return Err(error.into()),
        result => result.err(),
    };
    let status = report::report(&observed, &decision, failure.as_ref().map(ToString::to_string), now);
    write_status(&context, &mut subject, &previous, &status).await?;
    let until_deadline = decision.revisit_at.min(former.revisit_at).duration_since(now).try_into().unwrap_or_default();
    failure.map_or(Ok(Some(RESYNC.min(until_deadline))), |error| Err(error.into()))
}

/// Stops at the first failure, because later writes rely on earlier ones: a leaf on its root, pods on their account.
/// A Certificate is the exception: none relies on it, so a server can still be edited while cert-manager is down.
async fn apply(context: &Context, server: &ConversionWebhookServer, writes: &[Write]) -> Result<(), RequestError> {
    // What looks like an object to adopt may have been orphaned by a deletion that began after the server was read.
    // That deletion brings on another pass.
    if writes.is_empty() || owned::adopts(server) && !owned::still_adopts(&context.client, server).await? {
        return Ok(());
    }
    let mut outcome = Ok(());
    for write in writes {
        match write.send(&context.client).await {
            Err(error) if write.asks_cert_manager() => outcome = Err(error),
            sent => sent?,
        }
    }
    outcome
}

async fn write_status(
    context: &Context,
    subject: &mut Subject,
    previous: &ServerStatus,
    status: &ServerStatus,
) -> Result<(), RequestError> {
    if status != previous {
        subject.set_status(status).await?;
        if let Some(notice) = Notice::of_change(&previous.conditions, &status.conditions) {
            notice.record(&context.client, &subject.resource, &subject.metadata).await;
        }
    }
    Ok(())
}
