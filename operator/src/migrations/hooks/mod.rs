//! Hooks, each of which runs at most once: its launch is recorded before it can have an effect, and a run whose end
//! cannot be known is a failure, never a second run. Only a launch that is found to have left no job is repeated.

mod awx;
mod awx_api;
mod job;
mod policy;

use conversion_api::Reason;
use conversion_api::migration::{Hook, HookState, HookStatus};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

pub use policy::HookPolicy;

use super::pass::{Halt, Pass};
use super::report::Standing;
use crate::conditions::Cause;
use crate::writes::RequestError;
use policy::Allowed;

/// The version of the JSON that describes a migration to its hooks.
const DESCRIPTION_FORMAT: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Pre,
    Post,
}

impl Stage {
    const BOTH: [Self; 2] = [Self::Pre, Self::Post];

    fn name(self) -> &'static str {
        match self {
            Self::Pre => "pre",
            Self::Post => "post",
        }
    }
}

/// What is known of a hook that has been launched. The text completes "the pre-hook ...".
enum Seen {
    Running(String),
    Succeeded,
    Failed(String),
}

impl Pass<'_> {
    pub fn validate_hooks(&self) -> Result<(), Cause> {
        Stage::BOTH.into_iter().try_for_each(|stage| self.allowed(stage).map(drop))
    }

    /// Looks for the accounts, Secrets and templates that the hooks name.
    pub async fn check_hooks(&self) -> Result<(), Cause> {
        for stage in Stage::BOTH {
            match self.allowed(stage)? {
                Some(Allowed::Job(job)) => job::check(&self.context.client, &job).await?,
                Some(Allowed::Awx(template)) => drop(awx::check(&self.context.client, &template).await?),
                None => {}
            }
        }
        Ok(())
    }

    /// Returns once the hook has succeeded, or at once if there is none.
    pub async fn run_hook(&mut self, stage: Stage) -> Result<(), Halt> {
        let seen = match self.allowed(stage)? {
            None => return Ok(()),
            Some(Allowed::Job(job)) => job::drive(self, stage, &job).await?,
            Some(Allowed::Awx(template)) => awx::drive(self, stage, &template).await?,
        };
        let hook = format!("the {}-hook", stage.name());
        match seen {
            Seen::Running(how) => {
                Err(Halt::At(Standing::Working(Cause::new(Reason::HookRunning, format!("{hook} {how}")))))
            }
            Seen::Succeeded => {
                self.set_state(stage, HookState::Succeeded);
                Ok(())
            }
            Seen::Failed(how) => {
                self.set_state(stage, HookState::Failed);
                let (reason, outcome) = match stage {
                    Stage::Pre => (Reason::PreHookFailed, "No object was written"),
                    Stage::Post => {
                        (Reason::PostHookFailed, "Every object had been rewritten, and storedVersions trimmed")
                    }
                };
                let message = format!("{hook} {how}. {outcome}. To try again, create the migration again");
                Err(Halt::At(Standing::Failed(Cause::new(reason, message))))
            }
        }
    }

    fn allowed(&self, stage: Stage) -> Result<Option<Allowed>, Cause> {
        let spec = &self.migration.spec;
        let operator_namespace = &self.context.settings.policy.operator_namespace;
        let allow =
            |hook: &Hook| self.shared.policy.allow(hook, spec.service_account_name.as_deref(), operator_namespace);
        let hook = if stage == Stage::Pre { &spec.pre_hook } else { &spec.post_hook };
        let allowed = hook.as_ref().map(allow).transpose();
        allowed.map_err(|problem| Cause::new(Reason::InvalidHook, format!("spec.{}Hook{problem}", stage.name())))
    }

    fn record(&mut self, stage: Stage) -> &mut Option<HookStatus> {
        match stage {
            Stage::Pre => &mut self.status.pre_hook,
            Stage::Post => &mut self.status.post_hook,
        }
    }

    fn set_state(&mut self, stage: Stage, reached: HookState) {
        if let Some(record) = self.record(stage) {
            record.state = reached;
        }
    }

    /// Saves that the hook is about to be launched.
    async fn announce(&mut self, stage: Stage, fill: impl FnOnce(&mut HookStatus)) -> Result<(), Halt> {
        let start_time = Time(Timestamp::now());
        self.status.start_time.get_or_insert(start_time.clone());
        fill(self.record(stage).get_or_insert(HookStatus {
            state: HookState::Launching,
            start_time,
            job: None,
            awx: None,
        }));
        let launching = Cause::new(Reason::HookRunning, format!("the {}-hook is being launched", stage.name()));
        self.save(&Standing::Working(launching)).await.map_err(Halt::Unsaved)
    }

    /// Unique to this hook of this migration.
    fn run_id(&self, stage: Stage) -> String {
        format!("{}-{}", self.uid, stage.name())
    }

    async fn describe(&self, stage: Stage) -> Result<Value, Halt> {
        let crds = conversion_migration::crds(&self.context.client, self.target).await?;
        let crds = crds.iter().map(|crd| {
            json!({
                "name": crd.name,
                "group": crd.group,
                "kind": crd.kind,
                "plural": crd.plural,
                "namespaced": crd.namespaced,
                "storageVersion": crd.storage_version,
                "storedVersions": crd.stored_versions,
            })
        });
        Ok(json!({
            "format": DESCRIPTION_FORMAT,
            "name": self.migration.name_any(),
            "hook": stage.name(),
            "runID": self.run_id(stage),
            "target": self.target,
            "retireVersions": self.migration.spec.retire_versions,
            "crds": crds.collect::<Vec<_>>(),
        }))
    }
}

fn unavailable(message: impl Into<String>) -> Cause {
    Cause::new(Reason::HookUnavailable, message)
}

/// For `map_err` on a request in the namespace of hooks. `action` completes "cannot ...".
fn during(action: String) -> impl FnOnce(kube::Error) -> Cause {
    move |error| {
        // Admission and quotas say 403 too.
        let is_rbac =
            matches!(&error, kube::Error::Api(status) if status.code == 403 && status.message.contains("User \""));
        let message = RequestError::during(action)(error).to_string();
        if !is_rbac {
            return unavailable(message);
        }
        let remedy = "The chart's value migration.hooks.namespace grants these rules there: {apiGroups: [batch], \
                      resources: [jobs], verbs: [get, create, patch]}, {apiGroups: [\"\"], resources: [configmaps], \
                      verbs: [create]}, {apiGroups: [\"\"], resources: [serviceaccounts, secrets], verbs: [get]}";
        Cause::new(Reason::MissingRights, format!("{message}. {remedy}"))
    }
}
