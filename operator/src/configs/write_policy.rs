//! Keeps unsafe writes refused for as long as a target is not wired, and says so in its config's conditions.

use std::time::Duration;

use conversion_api::status::is_true;
use conversion_api::{Config, Reason, TargetKind};
use jiff::{SignedDuration, Timestamp};

use super::{Decision, Observed};
use crate::admission::unwired;
use crate::conditions::{Cause, Check, enumerate, find};
use crate::context::Context;
use crate::writes::RequestError;

pub const WRITES_REFUSED: &str = "WritesRefused";
/// An apiserver reloads its policies once a second, and a condition's time is cut to whole seconds.
const RELOAD: SignedDuration = SignedDuration::from_secs(3);
const RELOAD_POLL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(30);

/// What a pass has left of the policy.
#[derive(Debug, Default)]
pub enum PolicyState {
    #[default]
    Absent,
    InForce,
    /// It could not be made, for this reason.
    Unavailable(String),
    /// It was about these CRDs.
    Removed(Vec<String>),
}

/// Failing to make the policy fails nothing: Kubernetes before 1.30 has none, and wiring is the better remedy.
pub async fn sync(
    context: &Context,
    observed: &Observed,
    decision: &Decision,
    is_applied: bool,
) -> Result<PolicyState, RequestError> {
    let (client, target) = (&context.client, &observed.reference);
    let may_exist = context.caches.policies.iter().any(|cache| cache.get(&unwired::name(target)).is_some())
        || observed.claimants.iter().any(|config| is_true(&config.status.conditions, WRITES_REFUSED));
    let writes: Vec<_> = decision.differing.iter().filter(|crd| crd.is_unwired).map(|crd| &crd.writes).collect();
    if writes.is_empty() {
        return Ok(if may_exist {
            PolicyState::Removed(unwired::allow(client, target).await?)
        } else {
            PolicyState::Absent
        });
    }
    // Wiring takes effect sooner than a new policy would. An old one stays until the next pass has seen the wiring.
    if is_applied && decision.wiring.is_some() && target.kind == TargetKind::Crd {
        return Ok(if may_exist { PolicyState::InForce } else { PolicyState::Absent });
    }
    Ok(match unwired::refuse(client, target, &writes).await {
        Ok(()) => PolicyState::InForce,
        Err(error) => PolicyState::Unavailable(error.to_string()),
    })
}

impl PolicyState {
    /// The condition [`WRITES_REFUSED`], if the config should have it.
    pub fn condition(&self, config: &Config, decision: &Decision, now: Timestamp) -> Option<Check> {
        let previous = find(&config.status.conditions, WRITES_REFUSED);
        match self {
            Self::InForce => {
                let refused = decision.differing.iter().filter(|crd| crd.is_unwired).map(|crd| {
                    let updates = if crd.writes.every_update { ", and every update" } else { "" };
                    format!("{} at {}{updates}", crd.writes.crd, enumerate(&crd.writes.versions, ", "))
                });
                let refused = refused.collect::<Vec<_>>().join("; ");
                Some(Ok(Cause::new(
                    Reason::NotWired,
                    format!("until they can be converted, writes are refused: {refused}"),
                )))
            }
            Self::Unavailable(error) => {
                let message =
                    format!("writes can lose fields until {} is wired, so hold them back: {error}", config.target);
                Some(Err(Cause::new(Reason::PolicyUnavailable, message)))
            }
            Self::Absent | Self::Removed(_) => {
                let previous = previous?;
                let elapsed = now.duration_since(previous.last_transition_time.0).abs();
                let lingers = previous.status == "True"
                    || Reason::of(previous) == Some(Reason::ResumingWrites) && elapsed < RELOAD;
                lingers.then(|| Err(resuming()))
            }
        }
    }
}

pub fn resuming() -> Cause {
    Cause::new(Reason::ResumingWrites, "the apiserver is about to stop refusing writes")
}

/// When a config with this reason for [`WRITES_REFUSED`] must be looked at again, as no watch would tell.
pub fn revisit(reason: Reason) -> Option<Duration> {
    match reason {
        Reason::ResumingWrites => Some(RELOAD_POLL),
        Reason::PolicyUnavailable => Some(RETRY),
        _ => None,
    }
}
