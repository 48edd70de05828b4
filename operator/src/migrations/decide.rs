//! What a migration does next, and what a look at its rewriting means. Nothing here reads or writes the cluster.

use std::time::Duration;

use conversion_api::migration::{HookState, HookStatus, MigrationPhase, MigrationSpec, MigrationStatus};
use conversion_api::{Reason, TargetRef};
use conversion_migration::{Error, Report};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::gates::cause_of;
use super::hooks::Stage;
use super::report::{self, Standing};
use super::runs::Latest;
use crate::conditions::{self, Cause, READY};
use crate::queue::Revisit;

/// How often progress is recorded, and a hook looked at.
pub const POLL: Duration = Duration::from_secs(1);
/// How often an obstacle is looked at again. No watch tells of a new right, Secret or ServiceAccount.
pub const RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Finds all that can be known to be wrong, before the pre-hook has had its one run.
    Check,
    Hook(Stage),
    Rewrite,
}

/// The steps that are left, in order. `None` for a migration that has failed, which is never taken up again.
pub fn steps_left(spec: &MigrationSpec, status: &MigrationStatus) -> Option<Vec<Step>> {
    let is_due = |hook: &Option<HookStatus>| hook.as_ref().is_none_or(|hook| hook.state != HookState::Succeeded);
    let steps = [
        (Step::Check, status.start_time.is_none()),
        (Step::Hook(Stage::Pre), status.migrated_time.is_none() && spec.pre_hook.is_some() && is_due(&status.pre_hook)),
        (Step::Rewrite, status.migrated_time.is_none()),
        (Step::Hook(Stage::Post), spec.post_hook.is_some() && is_due(&status.post_hook)),
    ];
    let left = steps.into_iter().filter(|(_, is_left)| *is_left && status.completion_time.is_none());
    (status.phase != Some(MigrationPhase::Failed)).then(|| left.map(|(step, _)| step).collect())
}

/// Takes what a run has said into the status. `Ok` once every object is rewritten, and otherwise where that stands.
pub fn record_run(
    status: &mut MigrationStatus,
    target: &TargetRef,
    (latest, result): (Latest, Option<Result<Report, Error>>),
    now: Timestamp,
) -> Result<(), Standing> {
    let has_moved = !latest.progress.is_empty() && latest.progress != status.crds;
    if has_moved {
        status.crds = latest.progress;
    }
    let error = match result {
        None => return Err(running(status, target, latest.settling, has_moved)),
        Some(Err(error)) => error,
        Some(Ok(report)) => {
            let consequence = "storedVersions was left alone; mend them, and create the migration again";
            let failure = (report.failed() > 0).then(|| report::objects_failed(&report, consequence));
            (status.crds, status.warnings) = (report.progress, report.warnings);
            status.owner_references = report.owner_references;
            if let Some(failure) = failure {
                return Err(Standing::Failed(failure));
            }
            let Some(error) = report.prune_error else {
                status.migrated_time = Some(Time(now));
                return Ok(());
            };
            error
        }
    };
    if matches!(error, Error::TargetChanged(_)) {
        status.crds.clear();
    }
    Err(Standing::Waiting(cause_of(&error)))
}

pub fn running(status: &MigrationStatus, target: &TargetRef, settling: Option<Duration>, has_moved: bool) -> Standing {
    Standing::Working(match (settling, conditions::find(&status.conditions, READY)) {
        (Some(period), _) => {
            let seconds = period.as_secs();
            Cause::new(Reason::Settling, format!("giving every apiserver {seconds} s to take up the target's versions"))
        }
        // Trying again is no news until it gets somewhere.
        (None, Some(ready)) if Reason::of(ready) == Some(Reason::RequestFailed) && !has_moved => {
            Cause::new(Reason::RequestFailed, &ready.message)
        }
        (None, _) => Cause::new(Reason::Rewriting, format!("rewriting the objects of {target}")),
    })
}

pub fn revisit(standing: &Standing) -> Revisit {
    match standing {
        Standing::Waiting(_) => Some(RECHECK),
        Standing::Working(_) => Some(POLL),
        Standing::Failed(_) | Standing::Succeeded(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_step_that_the_status_records_is_never_taken_again() {
        let hook = json!({"job": {"image": "a"}});
        let spec = json!({"targetCRD": {"name": "kilns.pottery.test"}, "preHook": hook, "postHook": hook});
        let left =
            |status: &Value| steps_left(&from_value(spec.clone()).unwrap(), &from_value(status.clone()).unwrap());
        let (time, mut status) = (json!("2030-01-01T00:00:00Z"), json!({}));
        let (succeeded, all) = (
            json!({"state": "Succeeded", "startTime": time}),
            [Step::Check, Step::Hook(Stage::Pre), Step::Rewrite, Step::Hook(Stage::Post)],
        );
        let records =
            [("startTime", &time), ("preHook", &succeeded), ("migratedTime", &time), ("postHook", &succeeded)];
        for (done, (field, value)) in records.into_iter().enumerate() {
            assert_eq!(left(&status).unwrap(), all[done..], "{status}");
            status[field] = value.clone();
        }
        assert_eq!(left(&status), Some(Vec::new()));
        assert_eq!(left(&json!({"completionTime": time})), Some(Vec::new()));
        assert_eq!(left(&json!({"phase": "Failed"})), None);
    }
}
