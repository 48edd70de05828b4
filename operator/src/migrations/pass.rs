//! One pass over one migration: the pre-hook, the rewriting, the post-hook, as far as each can go without waiting.

use std::time::Duration;

use conversion_api::migration::{MigrationPhase, MigrationStatus};
use conversion_api::{StorageMigration, TargetRef};
use conversion_migration::{DependentKinds, Error, Options};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::core::ApiResource;

use super::Migrations;
use super::gates::{self, cause_of};
use super::hooks::Stage;
use super::report::{self, Standing};
use super::runs::State;
use crate::conditions::{self, Cause, READY};
use crate::context::Context;
use crate::queue::Revisit;
use crate::writes::{RequestError, Subject};

/// How often progress is recorded, and a hook looked at.
pub const POLL: Duration = Duration::from_secs(1);
/// How often an obstacle is looked at again. No watch tells of a new right, Secret or ServiceAccount.
pub const RECHECK: Duration = Duration::from_secs(5);

pub struct Pass<'a> {
    pub shared: &'a Migrations,
    pub context: &'a Context,
    pub target: &'a TargetRef,
    /// With the status that was last saved.
    pub migration: StorageMigration,
    pub uid: String,
    pub status: MigrationStatus,
    subject: Subject,
}

/// Why a pass ends short of success.
pub enum Halt {
    At(Standing),
    /// The status could not be saved.
    Unsaved(RequestError),
}

impl From<Cause> for Halt {
    fn from(obstacle: Cause) -> Self {
        Self::At(Standing::Waiting(obstacle))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        cause_of(&error).into()
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        shared: &'a Migrations,
        context: &'a Context,
        target: &'a TargetRef,
        migration: StorageMigration,
    ) -> Self {
        Self {
            subject: Subject::new(&context.client, ApiResource::erase::<StorageMigration>(&()), &migration.metadata),
            uid: migration.uid().unwrap_or_default(),
            status: migration.status.clone().unwrap_or_default(),
            shared,
            context,
            target,
            migration,
        }
    }

    /// Whether the target's other migrations must wait for this one.
    pub fn is_at_work(&self) -> bool {
        self.status.start_time.is_some() && self.status.completion_time.is_none()
            || self.shared.runs.is_running(self.target, &self.uid)
    }

    /// `at_work` names another migration of the target that is at work.
    pub async fn advance(&mut self, at_work: Option<&str>) -> Result<Revisit, RequestError> {
        let turn = at_work.map_or(Ok(()), |other| {
            Err(Cause::new("AnotherMigration", format!("waiting for StorageMigration {other} to end")))
        });
        if self.status.phase == Some(MigrationPhase::Failed) {
            self.status.observed_generation = self.migration.metadata.generation;
            self.status
                .conditions
                .iter_mut()
                .for_each(|each| each.observed_generation = self.migration.metadata.generation);
            return self.write_status().await.map(|()| None);
        }
        let result = if self.status.completion_time.is_some() { Ok(()) } else { self.work(turn.clone()).await };
        let (standing, revisit) = match result {
            Ok(()) if self.migration.spec.retire_versions.is_empty() => (Standing::Succeeded(None), None),
            Ok(()) => {
                let (retired, revisit) = self.retire(turn).await;
                (Standing::Succeeded(Some(retired)), revisit)
            }
            Err(Halt::At(standing @ Standing::Waiting(_))) => (standing, Some(RECHECK)),
            Err(Halt::At(standing @ Standing::Working(_))) => (standing, Some(POLL)),
            Err(Halt::At(standing)) => (standing, None),
            Err(Halt::Unsaved(error)) => return Err(error),
        };
        self.save(&standing).await?;
        Ok(revisit)
    }

    async fn work(&mut self, turn: Result<(), Cause>) -> Result<(), Halt> {
        turn?;
        if self.status.start_time.is_none() {
            // All that can be known to be wrong is found before the pre-hook has had its one run.
            self.validate_hooks()?;
            self.check_target().await?;
            self.check_hooks().await?;
        }
        if self.status.migrated_time.is_none() {
            self.run_hook(Stage::Pre).await?;
            self.rewrite().await?;
        }
        self.run_hook(Stage::Post).await
    }

    async fn check_target(&mut self) -> Result<(), Halt> {
        gates::conversion_ready(self.context, self.target)?;
        if self.migration.spec.owner_references && self.shared.owner_reference_kinds.is_empty() {
            let message = "the operator may rewrite ownerReferences in no kind; name the kinds in the chart's value \
                           migration.ownerReferences, or use convctl migrate-storage --owner-references";
            return Err(Cause::new("MissingRights", message).into());
        }
        self.status.warnings =
            conversion_migration::check(&self.context.client, self.target, &self.options()).await?.warnings;
        Ok(())
    }

    pub fn options(&self) -> Options {
        let spec = &self.migration.spec;
        Options {
            concurrency: spec.concurrency.into(),
            objects_per_second: spec.objects_per_second.into(),
            prune_stored_versions: true,
            settle: Duration::from_secs(spec.settle_seconds.into()),
            retire: spec.retire_versions.clone(),
            owner_references: spec
                .owner_references
                .then(|| DependentKinds::Only(self.shared.owner_reference_kinds.clone())),
            ..Options::default()
        }
    }

    async fn rewrite(&mut self) -> Result<(), Halt> {
        let (latest, result) = match self.shared.runs.poll(self.target, &self.uid, &self.options()) {
            State::Idle => return Err(Halt::At(self.start_run().await?)),
            State::Running(latest) => (latest, None),
            State::Ended(latest, result) => (latest, Some(result)),
        };
        let has_moved = !latest.progress.is_empty() && latest.progress != self.status.crds;
        if has_moved {
            self.status.crds = latest.progress;
        }
        let error = match result {
            None => return Err(Halt::At(self.running(latest.settling, has_moved))),
            Some(Err(error)) => error,
            Some(Ok(report)) => {
                let consequence = "storedVersions was left alone; mend them, and create the migration again";
                let failure = (report.failed() > 0).then(|| report::objects_failed(&report, consequence));
                (self.status.crds, self.status.warnings) = (report.progress, report.warnings);
                self.status.owner_references = report.owner_references;
                if let Some(failure) = failure {
                    return Err(Halt::At(Standing::Failed(failure)));
                }
                let Some(error) = report.prune_error else {
                    self.status.migrated_time = Some(Time(Timestamp::now()));
                    return Ok(());
                };
                error
            }
        };
        if matches!(error, Error::TargetChanged(_)) {
            self.status.crds.clear();
        }
        Err(error.into())
    }

    async fn start_run(&mut self) -> Result<Standing, Halt> {
        if self.status.start_time.is_some() {
            self.check_target().await?;
        }
        self.status.start_time.get_or_insert(Time(Timestamp::now()));
        let standing = self.running(None, false);
        self.save(&standing).await.map_err(Halt::Unsaved)?;
        let counters = self.shared.metrics.objects(&self.migration.name_any());
        self.shared.runs.start(
            self.context,
            (self.target, &self.uid),
            self.options(),
            self.status.crds.clone(),
            counters,
        );
        Ok(standing)
    }

    fn running(&self, settling: Option<Duration>, has_moved: bool) -> Standing {
        let ready = conditions::find(&self.status.conditions, READY);
        Standing::Working(match (settling, ready) {
            (Some(period), _) => {
                let seconds = period.as_secs();
                Cause::new("Settling", format!("giving every apiserver {seconds} s to take up the target's versions"))
            }
            // Trying again is no news until it gets somewhere.
            (None, Some(ready)) if ready.reason == "RequestFailed" && !has_moved => {
                Cause::new("RequestFailed", &ready.message)
            }
            (None, _) => Cause::new("Rewriting", format!("rewriting the objects of {}", self.target)),
        })
    }

    pub async fn save(&mut self, standing: &Standing) -> Result<(), RequestError> {
        report::summarise(&mut self.status, &self.migration, standing, Timestamp::now());
        self.write_status().await
    }

    async fn write_status(&mut self) -> Result<(), RequestError> {
        if self.migration.status.as_ref() != Some(&self.status) {
            self.subject.set_status(&self.status).await?;
            let before = self.migration.status.replace(self.status.clone()).unwrap_or_default();
            for notice in report::notices(&before.conditions, &self.status.conditions) {
                notice.record(&self.context.client, &self.subject.resource, &self.subject.metadata).await;
            }
        }
        self.shared.metrics.set_phase(self.target, &self.migration.name_any(), self.status.phase);
        Ok(())
    }
}
