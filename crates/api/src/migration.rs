//! StorageMigration, as users write it and as the operator reports on it. Doc comments here are `kubectl explain` text.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::TargetName;
use crate::{TargetKind, TargetRef};

pub const DEFAULT_CONCURRENCY: u16 = 4;
pub const DEFAULT_OBJECTS_PER_SECOND: u16 = 50;
/// An apiserver gives the deletion of a collection 60 s, in which it writes each object that has finalizers. It may also be
/// some seconds behind on the CRD.
pub const DEFAULT_SETTLE_SECONDS: u16 = 75;

/// The target to rewrite, and how.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "terasky.com", version = "v1alpha1", kind = "StorageMigration", status = "MigrationStatus")]
#[kube(shortname = "smig", category = "conversion")]
#[kube(doc = "Rewrites every object of a CRD or XRD in its storage version, so that older versions can be removed.")]
#[kube(printcolumn = r#"{"name":"Target","type":"string","jsonPath":".status.target"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Rewritten","type":"integer","jsonPath":".status.rewritten"}"#)]
#[kube(printcolumn = r#"{"name":"Failed","type":"integer","jsonPath":".status.failed"}"#)]
#[kube(printcolumn = r#"{"name":"Total","type":"integer","jsonPath":".status.total"}"#)]
#[kube(
    printcolumn = r#"{"name":"Retired","type":"string","jsonPath":".status.conditions[?(@.type==\"Retired\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct MigrationSpec {
    /// The CustomResourceDefinition whose objects to rewrite. Give this or targetXRD.
    #[serde(rename = "targetCRD")]
    pub target_crd: Option<TargetName>,
    /// The CompositeResourceDefinition whose composites and claims to rewrite. Give this or targetCRD.
    #[serde(rename = "targetXRD")]
    pub target_xrd: Option<TargetName>,
    /// The versions to be rid of. The migration waits while one of them is the storage version, and the condition
    /// Retired says when they can be removed from the target. Immutable.
    #[serde(default)]
    #[schemars(length(max = 32), inner(length(min = 1, max = 63)), extend("x-kubernetes-list-type" = "set"))]
    pub retire_versions: Vec<String>,
    /// Also rewrites, to the storage version, the ownerReferences that name another version of the target or, with
    /// retireVersions, one of those. It looks only in the kinds of the chart's value migration.ownerReferences.
    #[serde(default)]
    pub owner_references: bool,
    /// How many objects are written at a time.
    #[serde(default = "number::<DEFAULT_CONCURRENCY>")]
    #[schemars(with = "i32", range(min = 1, max = 64))]
    pub concurrency: u16,
    /// The most objects to rewrite in a second.
    #[serde(default = "number::<DEFAULT_OBJECTS_PER_SECOND>")]
    #[schemars(with = "i32", range(min = 1, max = 1000))]
    pub objects_per_second: u16,
    /// How long to wait before the first write, so that no apiserver still stores or serves an earlier version.
    /// Lower it only if the target's versions last changed minutes ago.
    #[serde(default = "number::<DEFAULT_SETTLE_SECONDS>")]
    #[schemars(with = "i32", range(min = 0, max = 3600))]
    pub settle_seconds: u16,
    /// The ServiceAccount of Job hooks that name none. Without it, the operator's default is used.
    #[schemars(length(max = 253))]
    pub service_account_name: Option<String>,
    /// Runs before any object is written, and stops the migration if it fails. Immutable once the migration has started.
    pub pre_hook: Option<Hook>,
    /// Runs after every object has been rewritten and storedVersions trimmed. Immutable once it has started.
    pub post_hook: Option<Hook>,
}

const fn number<const N: u16>() -> u16 {
    N
}

impl MigrationSpec {
    /// `None` only for an object that the apiserver would not have accepted.
    pub fn target(&self) -> Option<TargetRef> {
        match (&self.target_crd, &self.target_xrd) {
            (Some(crd), None) => Some(TargetRef { kind: TargetKind::Crd, name: crd.name.clone() }),
            (None, Some(xrd)) => Some(TargetRef { kind: TargetKind::Xrd, name: xrd.name.clone() }),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// Runs a Job. Give this or awx.
    pub job: Option<JobHook>,
    /// Launches a job template on AWX or Ansible Automation Platform. Give this or job.
    pub awx: Option<AwxHook>,
    /// The hook fails if it has not succeeded after this long.
    #[serde(default = "default_deadline")]
    #[schemars(range(min = 1, max = 86400))]
    pub deadline_seconds: i32,
}

const fn default_deadline() -> i32 {
    600
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobHook {
    /// The image, as an OCI reference.
    #[schemars(length(max = 512))]
    pub image: String,
    /// A script in base64, to run instead of the image's entrypoint: by its #! line, or else by /bin/sh.
    #[schemars(length(max = 262_144))]
    pub script: Option<String>,
    /// The ServiceAccount, in the namespace of hooks. Without it, the migration's is used.
    #[schemars(length(max = 253))]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwxHook {
    /// The server, such as https://awx.example.com, or the root of its API if that is not /api/v2/.
    #[schemars(length(max = 2048))]
    pub url: String,
    /// The job template. It must prompt for variables on launch, and must not be sliced.
    #[serde(rename = "jobTemplateID")]
    #[schemars(range(min = 1))]
    pub job_template_id: i64,
    /// The Secret, in the namespace of hooks, that holds the token. If it has a ca.crt, only that is trusted.
    pub token_secret_ref: TokenSecret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TokenSecret {
    /// The Secret's name.
    #[schemars(length(max = 253))]
    pub name: String,
    /// The key that holds the token.
    #[serde(default = "default_token_key")]
    #[schemars(length(max = 253))]
    pub key: String,
}

fn default_token_key() -> String {
    "token".to_owned()
}

/// How far the migration has come. The operator resumes from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationStatus {
    /// The generation that this status describes; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// Pending, PreHook, Migrating, PostHook, and at last Succeeded or Failed.
    pub phase: Option<MigrationPhase>,
    /// The target's name.
    pub target: Option<String>,
    /// When the first hook was launched or, without one, rewriting was begun.
    pub start_time: Option<Time>,
    /// When every object had been rewritten and storedVersions trimmed.
    pub migrated_time: Option<Time>,
    /// When the migration succeeded or failed.
    pub completion_time: Option<Time>,
    /// The number of objects, as far as it is known yet.
    pub total: Option<i64>,
    /// The number of objects that are known to be stored in the storage version.
    pub rewritten: Option<i64>,
    /// The number of objects that could not be written. crds[].failedObjects names them.
    pub failed: Option<i64>,
    /// The progress of each CRD: for an XRD, the composite's and then the claim's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<CrdProgress>,
    /// What came of spec.ownerReferences.
    pub owner_references: Option<OwnerReferenceProgress>,
    /// The one run of spec.preHook.
    pub pre_hook: Option<HookStatus>,
    /// The one run of spec.postHook.
    pub post_hook: Option<HookStatus>,
    /// What may surprise you about this migration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Ready is true once the migration has succeeded. Reconciling, Stalled and Retired are present where they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MigrationPhase {
    Pending,
    PreHook,
    Migrating,
    PostHook,
    Succeeded,
    Failed,
}

impl MigrationPhase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::PreHook => "PreHook",
            Self::Migrating => "Migrating",
            Self::PostHook => "PostHook",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdProgress {
    /// The CRD's name.
    pub name: String,
    /// The CRD's uid. One that is deleted and made again starts afresh.
    pub uid: String,
    /// The CRD's generation, up to which its storage version is known not to have moved.
    pub generation: i64,
    /// The version that objects are rewritten in.
    pub storage_version: String,
    /// The versions that are served. Field managers are cleared of all others.
    pub served_versions: Vec<String>,
    /// Where the listing resumes.
    #[serde(rename = "continue")]
    pub continue_token: Option<String>,
    /// Whether the listing has reached its end.
    pub finished: bool,
    /// The number of objects, as far as it is known yet.
    pub total: i64,
    /// The number of objects that are known to be stored in the storage version.
    pub rewritten: i64,
    /// The number of objects that were deleted before their turn.
    pub gone: i64,
    /// The number of objects that could not be written.
    pub failed: i64,
    /// The number of objects whose managedFields named a version that is not served.
    pub managers_cleared: i64,
    /// The first 20 objects that could not be written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_objects: Vec<FailedObject>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReferenceProgress {
    /// The number of objects whose ownerReferences were rewritten.
    pub rewritten: i64,
    /// The number of objects that could not be written.
    pub failed: i64,
    /// The first 20 of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_objects: Vec<FailedObject>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailedObject {
    /// The object's namespace.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// What kind of refusal it met. The apiserver's own words are left out, because they can quote the object.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookStatus {
    /// Launching, Running, and at last Succeeded or Failed.
    pub state: HookState,
    /// When the operator set out to launch it.
    pub start_time: Time,
    /// The Job, for a Job hook.
    pub job: Option<JobRun>,
    /// The job on the server, for an AWX hook.
    pub awx: Option<AwxRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookState {
    Launching,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobRun {
    /// The Job's namespace.
    pub namespace: String,
    /// The Job's name.
    pub name: String,
    /// The Job's uid.
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwxRun {
    /// The job's id, once it is known.
    #[serde(rename = "jobID")]
    pub job_id: Option<i64>,
    /// The template's newest job before the launch. A launch that was not answered is looked for among later ones.
    #[serde(rename = "afterJobID")]
    pub after_job_id: i64,
    /// When the launch was last about to be requested.
    pub request_time: Time,
}
