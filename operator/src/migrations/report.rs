//! A migration's phase, conditions and Events, from where it stands.

use conversion_api::migration::{CrdProgress, HookState, MigrationPhase, MigrationStatus};
use conversion_api::{Reason, StorageMigration};
use conversion_migration::Report;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::conditions::{Cause, Check, Conditions, READY, enumerate};
use crate::events::Notice;

const RETIRED: &str = "Retired";

#[derive(Clone, Debug)]
pub enum Standing {
    /// It goes on by itself once the cause is gone.
    Waiting(Cause),
    Working(Cause),
    Failed(Cause),
    /// With the condition `Retired`, if it has versions to retire.
    Succeeded(Option<Check>),
}

/// Fills in all of `status` that follows from the rest. `Reconciling` and `Stalled` are as Flux reads them.
pub fn summarise(status: &mut MigrationStatus, migration: &StorageMigration, standing: &Standing, now: Timestamp) {
    let sum = |count: fn(&CrdProgress) -> i64| (!status.crds.is_empty()).then(|| status.crds.iter().map(count).sum());
    (status.total, status.rewritten, status.failed) =
        (sum(|crd| crd.total), sum(|crd| crd.rewritten), sum(|crd| crd.failed));
    status.observed_generation = migration.metadata.generation;
    status.target = migration.spec.target().map(|target| target.name);
    status.phase = Some(match standing {
        Standing::Failed(_) => MigrationPhase::Failed,
        Standing::Succeeded(_) => MigrationPhase::Succeeded,
        _ if status.start_time.is_none() => MigrationPhase::Pending,
        _ if status.pre_hook.as_ref().is_some_and(|hook| hook.state != HookState::Succeeded) => MigrationPhase::PreHook,
        _ if status.migrated_time.is_none() => MigrationPhase::Migrating,
        _ => MigrationPhase::PostHook,
    });
    if matches!(standing, Standing::Failed(_) | Standing::Succeeded(_)) {
        status.completion_time.get_or_insert(Time(now));
    }

    let mut conditions = Conditions::new(&status.conditions, migration.metadata.generation, now);
    match standing {
        Standing::Succeeded(retired) => {
            let stored = status.crds.iter().map(|crd| format!("{} stores only {}", crd.name, crd.storage_version));
            conditions.set(READY, &Ok(Cause::new(Reason::Succeeded, enumerate(&stored.collect::<Vec<_>>(), ", and "))));
            if let Some(retired) = retired {
                conditions.set(RETIRED, retired);
            }
        }
        Standing::Waiting(cause) | Standing::Working(cause) | Standing::Failed(cause) => {
            conditions.set(READY, &Err(cause.clone()));
            let is_stalled = matches!(standing, Standing::Failed(_)) || cause.reason == Reason::InvalidHook;
            conditions.raise(if is_stalled { "Stalled" } else { "Reconciling" }, Some(cause));
            if !migration.spec.retire_versions.is_empty() {
                conditions.set(RETIRED, &Err(Cause::new(Reason::NotMigrated, "the migration has not succeeded")));
            }
        }
    }
    status.conditions = conditions.into_list();
}

pub fn objects_failed(report: &Report, consequence: &str) -> Cause {
    let (failed, dependents) = (report.failed(), report.owner_references.iter().flat_map(|it| &it.failed_objects));
    let named = report.progress.iter().flat_map(|crd| &crd.failed_objects).chain(dependents).take(5).map(|object| {
        let namespace = object.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        format!("{namespace}{}: {}", object.name, object.message)
    });
    let message = format!(
        "{failed} of the objects cannot be written, so {consequence}. {}. To see the apiserver's own words, run \
         convctl migrate-storage --dry-run",
        named.collect::<Vec<_>>().join("; "),
    );
    Cause::new(Reason::ObjectsFailed, message)
}

pub fn notices(before: &[Condition], after: &[Condition]) -> Vec<Notice> {
    let changes = [READY, RETIRED].into_iter().filter_map(|type_| Notice::of_condition(type_, before, after));
    // That one says nothing that `Ready` does not.
    changes.filter(|notice| notice.reason != Reason::NotMigrated).collect()
}
