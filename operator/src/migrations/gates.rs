//! What must hold before a migration starts, and before it goes on.

use std::collections::BTreeSet;

use conversion_api::status::Phase;
use conversion_api::{Reason, TargetRef};
use conversion_migration::Error;

use crate::conditions::{Cause, enumerate};
use crate::context::Context;

/// Whether a config's present rules convert the present target. A config whose deletion or new rules are held counts,
/// though it is not `Ready`, because migrating is what frees it.
pub fn conversion_ready(context: &Context, target: &TargetRef) -> Result<(), Cause> {
    let Some(cached) = context.caches.targets(target.kind).get(&target.name) else {
        return Err(cause_of(&Error::TargetNotFound(target.clone())));
    };
    let configs = context.caches.claimants(target);
    let is_ready = configs.iter().any(|config| {
        let status = &config.status;
        (status.phase == Some(Phase::Applied) || status.waits_for_migration())
            && status.observed_generation == config.metadata.generation
            && status.observed_crd_generation.or(status.observed_xrd_generation) == cached.generation
    });
    let message = match configs.first() {
        _ if is_ready => return Ok(()),
        Some(config) => format!("waiting for {} to be Ready", config.kind_and_name()),
        None => format!("{target} has no {}; create one, or use convctl migrate-storage", target.kind.config_kind()),
    };
    Err(Cause::new(Reason::ConversionNotReady, message))
}

pub fn cause_of(error: &Error) -> Cause {
    let Error::MissingRights(rules) = error else { return Cause::new(error.condition_reason(), error.to_string()) };
    let crds: Vec<_> = rules.iter().map(|rule| &rule.crd).collect::<BTreeSet<_>>().into_iter().collect();
    let message = format!(
        "the operator may not migrate this target. Add {} to the chart's value migration.crds, or these rules to a \
         ClusterRole of the operator's: {}",
        enumerate(&crds, " and "),
        enumerate(rules, ", "),
    );
    Cause::new(error.condition_reason(), message)
}
