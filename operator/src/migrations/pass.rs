//! One pass over one migration: takes the steps that [`decide`] gives, as far as they go without waiting.

use std::time::Duration;

use conversion_api::migration::MigrationStatus;
use conversion_api::{Reason, StorageMigration, TargetRef};
use conversion_migration::{DependentKinds, Error, Options};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::core::ApiResource;

use super::Migrations;
use super::decide::{self, Step};
use super::gates::{self, cause_of};
use super::report::{self, Standing};
use super::runs::State;
use crate::conditions::Cause;
use crate::context::Context;
use crate::queue::Revisit;
use crate::writes::{RequestError, Subject};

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
            Err(Cause::new(Reason::AnotherMigration, format!("waiting for StorageMigration {other} to end")))
        });
        let Some(steps) = decide::steps_left(&self.migration.spec, &self.status) else {
            self.status.observed_generation = self.migration.metadata.generation;
            self.status
                .conditions
                .iter_mut()
                .for_each(|each| each.observed_generation = self.migration.metadata.generation);
            return self.write_status().await.map(|()| None);
        };
        let result =
            if self.status.completion_time.is_some() { Ok(()) } else { self.apply(turn.clone(), &steps).await };
        let (standing, revisit) = match result {
            Ok(()) if self.migration.spec.retire_versions.is_empty() => (Standing::Succeeded(None), None),
            Ok(()) => {
                let (retired, revisit) = self.retire(turn).await;
                (Standing::Succeeded(Some(retired)), revisit)
            }
            Err(Halt::At(standing)) => {
                let revisit = decide::revisit(&standing);
                (standing, revisit)
            }
            Err(Halt::Unsaved(error)) => return Err(error),
        };
        self.save(&standing).await?;
        Ok(revisit)
    }

    /// Takes the steps in turn, up to the first that has to wait.
    async fn apply(&mut self, turn: Result<(), Cause>, steps: &[Step]) -> Result<(), Halt> {
        turn?;
        for step in steps {
            match step {
                Step::Check => {
                    self.validate_hooks()?;
                    self.check_target().await?;
                    self.check_hooks().await?;
                }
                Step::Hook(stage) => self.run_hook(*stage).await?,
                Step::Rewrite => self.rewrite().await?,
            }
        }
        Ok(())
    }

    async fn check_target(&mut self) -> Result<(), Halt> {
        gates::conversion_ready(self.context, self.target)?;
        if self.migration.spec.owner_references && self.shared.owner_reference_kinds.is_empty() {
            let message = "the operator may rewrite ownerReferences in no kind; name the kinds in the chart's value \
                           migration.ownerReferences, or use convctl migrate-storage --owner-references";
            return Err(Cause::new(Reason::MissingRights, message).into());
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
        let said = match self.shared.runs.poll(self.target, &self.uid, &self.options()) {
            State::Idle => return Err(Halt::At(self.start_run().await?)),
            State::Running(latest) => (latest, None),
            State::Ended(latest, result) => (latest, Some(result)),
        };
        decide::record_run(&mut self.status, self.target, said, Timestamp::now()).map_err(Halt::At)
    }

    async fn start_run(&mut self) -> Result<Standing, Halt> {
        if self.status.start_time.is_some() {
            self.check_target().await?;
        }
        self.status.start_time.get_or_insert(Time(Timestamp::now()));
        let standing = decide::running(&self.status, self.target, None, false);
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
