//! A hook that is a Job.
//!
//! The Job is created suspended, recorded in the status, and only then let go. So one that is not recorded has never
//! run and may be made again, and one that is recorded is never made again.

use std::collections::BTreeMap;

use conversion_api::migration::{HookState, JobRun};
use conversion_api::names::{self, FIELD_MANAGER};
use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapVolumeSource, Container, EnvVar, PodSecurityContext, PodSpec, PodTemplateSpec, ServiceAccount,
    Volume,
};
use kube::api::{ObjectMeta, Patch, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::policy::AllowedJob;
use super::{Halt, Pass, Seen, Stage, during, unavailable};
use crate::conditions::Cause;
use crate::hardening;
use crate::writes::patch_params;

const DIRECTORY: &str = "/etc/migration";
/// Leaves room for the stage and a hash in 63 characters, beside the suffix of a pod's name.
const MAX_PREFIX_LENGTH: usize = 40;

pub async fn check(client: &Client, job: &AllowedJob) -> Result<(), Cause> {
    let account = format!("ServiceAccount {}/{}", job.namespace, job.account);
    let found = Api::<ServiceAccount>::namespaced(client.clone(), &job.namespace).get_opt(&job.account).await;
    let found = found.map_err(during(format!("get {account}")))?;
    found.map(drop).ok_or_else(|| unavailable(format!("{account} does not exist; create it")))
}

pub async fn drive(pass: &mut Pass<'_>, stage: Stage, job: &AllowedJob) -> Result<Seen, Halt> {
    let recorded = pass.record(stage).as_ref().and_then(|record| record.job.clone());
    let run = if let Some(run) = recorded {
        run
    } else {
        let run = create_suspended(pass, stage, job).await?;
        pass.announce(stage, |record| record.job = Some(run.clone())).await?;
        run
    };
    let jobs = Api::<Job>::namespaced(pass.context.client.clone(), &run.namespace);
    let what = format!("Job {}/{}", run.namespace, run.name);
    let live = jobs.get_opt(&run.name).await.map_err(during(format!("get {what}")))?;
    let Some(live) = live.filter(|live| live.metadata.uid.as_ref() == Some(&run.uid)) else {
        return Ok(Seen::Failed(format!("has no known result, because {what} was deleted")));
    };
    if pass.record(stage).as_ref().is_some_and(|record| record.state == HookState::Launching) {
        let resume = Patch::Merge(json!({"metadata": {"uid": run.uid}, "spec": {"suspend": false}}));
        jobs.patch(&run.name, &patch_params(), &resume).await.map_err(during(format!("start {what}")))?;
        pass.set_state(stage, HookState::Running);
    }
    let conditions = live.status.and_then(|status| status.conditions).into_iter().flatten();
    let end = conditions.filter(|condition| condition.status == "True").find_map(|condition| {
        match condition.type_.as_str() {
            "Complete" => Some(Seen::Succeeded),
            "Failed" => Some(Seen::Failed(format!("failed as {what} ({})", condition.reason.unwrap_or_default()))),
            _ => None,
        }
    });
    Ok(end.unwrap_or_else(|| Seen::Running(format!("is running as {what}"))))
}

async fn create_suspended(pass: &Pass<'_>, stage: Stage, job: &AllowedJob) -> Result<JobRun, Halt> {
    let client = &pass.context.client;
    check(client, job).await?;
    let (migration, namespace) = (pass.migration.name_any(), job.namespace.clone());
    let name = name(&migration, &pass.run_id(stage), stage, job);
    let labels = BTreeMap::from([
        (names::MIGRATION_LABEL.to_owned(), names::label_value(&migration)),
        (names::HOOK_LABEL.to_owned(), stage.name().to_owned()),
    ]);
    let ours = (names::MANAGED_BY_LABEL.to_owned(), FIELD_MANAGER.to_owned());
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        labels: Some(labels.clone().into_iter().chain([ours]).collect()),
        owner_references: pass.migration.owner_ref(&()).map(|owner| vec![owner]),
        ..Default::default()
    };
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    let exists = |error: &kube::Error| matches!(error, kube::Error::Api(status) if status.is_already_exists());

    let files = config_map(&metadata, &pass.describe(stage).await?, job);
    if let Err(error) = Api::namespaced(client.clone(), &namespace).create(&params, &files).await
        && !exists(&error)
    {
        return Err(during(format!("create ConfigMap {namespace}/{name}"))(error).into());
    }
    let jobs = Api::<Job>::namespaced(client.clone(), &namespace);
    let created = match jobs.create(&params, &manifest(metadata, labels, job)).await {
        Err(error) if exists(&error) => jobs.get(&name).await,
        created => created,
    };
    let created = created.map_err(during(format!("create Job {namespace}/{name}")))?;
    if !created.owner_references().iter().any(|owner| owner.uid == pass.uid) {
        return Err(unavailable(format!("Job {namespace}/{name} is not this migration's; delete it")).into());
    }
    Ok(JobRun { namespace, name, uid: created.uid().unwrap_or_default() })
}

/// The hash covers the hook, so that one that was edited does not take up what an earlier attempt left.
fn name(migration: &str, run_id: &str, stage: Stage, job: &AllowedJob) -> String {
    let AllowedJob { account, run_as_user, image, script, deadline_seconds, .. } = job;
    let hash = names::sha256_hex(
        json!([run_id, account, run_as_user, image, script, deadline_seconds]).to_string().as_bytes(),
    );
    let prefix: String = migration.replace('.', "-").chars().take(MAX_PREFIX_LENGTH).collect();
    format!("{prefix}-{}-{}", stage.name(), &hash[..10])
}

fn config_map(metadata: &ObjectMeta, description: &Value, job: &AllowedJob) -> ConfigMap {
    ConfigMap {
        metadata: metadata.clone(),
        immutable: Some(true),
        data: Some([("migration.json".to_owned(), format!("{description:#}\n"))].into()),
        binary_data: job.script.clone().map(|script| [("script".to_owned(), ByteString(script))].into()),
    }
}

fn manifest(metadata: ObjectMeta, pod_labels: BTreeMap<String, String>, job: &AllowedJob) -> Job {
    let name = metadata.name.clone().unwrap_or_default();
    let files = ConfigMapVolumeSource { name, default_mode: Some(0o555), ..Default::default() };
    let files = Volume { name: "migration".to_owned(), config_map: Some(files), ..Default::default() };
    let pod = PodSpec {
        restart_policy: Some("Never".to_owned()),
        service_account_name: Some(job.account.clone()),
        enable_service_links: Some(false),
        security_context: Some(PodSecurityContext {
            run_as_user: job.run_as_user.map(i64::from),
            ..hardening::pod_context()
        }),
        containers: vec![container(job)],
        volumes: Some(hardening::volumes(files)),
        ..Default::default()
    };
    let spec = JobSpec {
        suspend: Some(true),
        backoff_limit: Some(1),
        active_deadline_seconds: Some(job.deadline_seconds.into()),
        // The retry never runs beside a first attempt that is still stopping.
        pod_replacement_policy: Some("Failed".to_owned()),
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(pod_labels), ..Default::default() }),
            spec: Some(pod),
        },
        ..Default::default()
    };
    Job { metadata, spec: Some(spec), status: None }
}

/// The script is only ever a file, so nothing in it is expanded or quoted.
fn container(job: &AllowedJob) -> Container {
    let script = format!("{DIRECTORY}/script");
    let command = job
        .script
        .as_ref()
        .map(|text| if text.starts_with(b"#!") { vec![script] } else { vec!["/bin/sh".to_owned(), script] });
    let variable =
        |name: &str, value: &str| EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None };
    Container {
        name: "hook".to_owned(),
        image: Some(job.image.clone()),
        command,
        env: Some(vec![variable("MIGRATION_FILE", &format!("{DIRECTORY}/migration.json")), variable("HOME", "/tmp")]),
        volume_mounts: Some(hardening::mounts("migration", DIRECTORY)),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        security_context: Some(hardening::container_context()),
        ..Default::default()
    }
}
