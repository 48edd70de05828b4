//! What the operator reports on servers and configs. Doc comments here are `kubectl explain` text.

use conversion_engine::{Lossless, Strategy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ServiceRef;

/// What the operator last saw of the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    /// The generation that this status describes; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// The number of pods.
    pub replicas: Option<i32>,
    /// The number of ready pods.
    pub ready_replicas: Option<i32>,
    /// Where the apiserver calls this server.
    pub endpoint: Option<String>,
    /// The newest format of ConversionRevision that every pod is known to read.
    pub revision_format: Option<i32>,
    /// When the pods' certificate or its root expires, whichever is first.
    pub certificate_expiry_time: Option<Time>,
    /// The configs that resolve to this server. What a pod has loaded is at its /debug/registry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assigned_configs: Vec<AssignedConfig>,
    /// The Services and ports that targets point at, or have just left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub called_services: Vec<CalledService>,
    /// Ready, and the conditions that it sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CalledService {
    /// The Service and its port.
    pub service: ServiceRef,
    /// Once the last target has left it, until when it stays for the requests under way.
    pub kept_until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssignedConfig {
    /// The config's name.
    pub name: String,
    /// The name of the config's target, be it an XRD or a CRD.
    pub xrd_name: String,
    /// The config's phase.
    pub phase: Option<String>,
}

// Validating, Validated and Reverting are never written, but stored objects may hold them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Validating,
    Validated,
    Invalid,
    Applied,
    Stale,
    Reverting,
    Failed,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Validating => "Validating",
            Self::Validated => "Validated",
            Self::Invalid => "Invalid",
            Self::Applied => "Applied",
            Self::Stale => "Stale",
            Self::Reverting => "Reverting",
            Self::Failed => "Failed",
        }
    }
}

/// What the operator last saw of the config and its target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    /// The generation that this status describes; -1 until the operator has seen the object.
    pub observed_generation: Option<i64>,
    /// The generation of the target CRD that was last read.
    #[serde(rename = "observedCRDGeneration")]
    pub observed_crd_generation: Option<i64>,
    /// The generation of the target XRD that was last read.
    #[serde(rename = "observedXRDGeneration")]
    pub observed_xrd_generation: Option<i64>,
    /// Applied: these rules are served. Stale: earlier wiring stays. Failed: conversions are refused. Pending and
    /// Invalid: not wired yet.
    pub phase: Option<Phase>,
    /// The reason for the phase.
    pub message: Option<String>,
    /// A hash of the present rules and schemas.
    pub schema_hash: Option<String>,
    /// The schemaHash that was last wired.
    pub last_applied_plan_hash: Option<String>,
    /// The server that this config resolves to.
    pub assigned_webhook_server: Option<String>,
    /// The path that the target is wired to.
    pub webhook_path: Option<String>,
    /// The URL that the target is wired to, without its port.
    #[serde(rename = "webhookURL")]
    pub webhook_url: Option<String>,
    /// The wiring to put back if something removes it from the target.
    pub wiring: Option<WiringRecord>,
    /// For an XRD, the CRDs that Crossplane makes from it.
    #[serde(rename = "generatedCRDs", default, skip_serializing_if = "Vec::is_empty")]
    pub generated_crds: Vec<GeneratedCrd>,
    /// Whether every spoke converts both ways without loss.
    pub overall_lossless: Option<bool>,
    /// Warnings that belong to no one spoke.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The analysis of each spoke, in the spec's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spoke_statuses: Vec<SpokeStatus>,
    /// Ready, and the conditions that it sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GeneratedCrd {
    /// The CRD's name.
    pub name: String,
    /// Whether it carries the XRD's wiring.
    #[serde(default)]
    pub propagated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WiringRecord {
    /// The target that was wired. One that is deleted and made again starts afresh.
    #[serde(rename = "targetUID")]
    pub target_uid: String,
    /// The Service that it was wired to.
    pub service: ServiceRef,
    /// The ConversionRevision of the last good rules.
    pub revision: Option<String>,
    /// When the wiring last had to be put back. Writes just before then may have lost fields.
    pub last_restored_time: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpokeStatus {
    /// The spoke's version.
    pub version: String,
    /// Whether each direction keeps every value.
    pub lossless: Lossless,
    /// Hub fields that neither the spoke nor a rule accounts for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields_uncovered_hub: Vec<String>,
    /// Spoke fields that neither the hub nor a rule accounts for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields_uncovered_spoke: Vec<String>,
    /// The analysis of each top-level rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rule_results: Vec<RuleResult>,
    /// What keeps this spoke from being served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// What may surprise you about this spoke.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleResult {
    /// The rule's position, from 0.
    pub index: i32,
    /// The rule's strategy.
    pub strategy: Strategy,
    /// The hub fields that the rule covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hub_paths: Vec<String>,
    /// The spoke fields that the rule covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spoke_paths: Vec<String>,
    /// Whether each direction keeps every value.
    pub lossless: Lossless,
    /// What is wrong with the rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// What may surprise you about the rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl ConfigStatus {
    /// Whether only a migration keeps the config's rules from being wired. Until then the earlier ones serve.
    pub fn waits_for_migration(&self) -> bool {
        let is_held = |it: &Condition| {
            it.type_ == "Stale" && crate::Reason::of(it) == Some(crate::Reason::MultipleStoredVersions)
        };
        self.phase == Some(Phase::Stale) && self.conditions.iter().any(is_held)
    }
}

/// Whether the condition of this type is present and true.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == type_ && condition.status == "True")
}
