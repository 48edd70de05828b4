//! The two config kinds as users write them, and [`Config`], which is either one as the programs use it.

use conversion_engine::{RawJson, Rules};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::ConfigStatus;
use crate::{TargetKind, TargetRef, names};

/// The target and its conversion rules.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "terasky.com", version = "v1alpha1", kind = "CRDConversionConfig", status = "ConfigStatus")]
#[kube(shortname = "crdcc", category = "conversion")]
#[kube(doc = "Rules that convert between the versions of a CustomResourceDefinition.")]
#[kube(printcolumn = r#"{"name":"CRD","type":"string","jsonPath":".spec.targetCRD.name"}"#)]
#[kube(printcolumn = r#"{"name":"Hub","type":"string","jsonPath":".spec.hubVersion"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Lossless","type":"boolean","jsonPath":".status.overallLossless"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct CrdConfigSpec {
    /// The CustomResourceDefinition to convert.
    #[serde(rename = "targetCRD")]
    pub target_crd: TargetName,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(flatten)]
    pub serving: Serving,
}

/// The target and its conversion rules.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "terasky.com", version = "v1alpha1", kind = "XRDConversionConfig", status = "ConfigStatus")]
#[kube(shortname = "xrdcc", category = "conversion")]
#[kube(doc = "Rules that convert between the versions of a Crossplane CompositeResourceDefinition.")]
#[kube(printcolumn = r#"{"name":"XRD","type":"string","jsonPath":".spec.targetXRD.name"}"#)]
#[kube(printcolumn = r#"{"name":"Hub","type":"string","jsonPath":".spec.hubVersion"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Lossless","type":"boolean","jsonPath":".status.overallLossless"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct XrdConfigSpec {
    /// The CompositeResourceDefinition to convert.
    #[serde(rename = "targetXRD")]
    pub target_xrd: TargetName,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(flatten)]
    pub serving: Serving,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetName {
    /// Its metadata.name, such as kilns.pottery.test. Immutable.
    #[schemars(length(min = 1, max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "the target cannot change; create another config for the new target",
    }]))]
    pub name: String,
}

// The part of a config's spec that says how its rules are served. It does not affect the revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Serving {
    /// The server to use. Without it, the sharding pool or else the default server is used.
    pub webhook_server_ref: Option<ServerName>,
    /// The ConversionReview versions that the apiserver may send, in order of preference: v1, v1beta1.
    #[schemars(extend("default" = ["v1"]))]
    pub conversion_review_versions: Option<Vec<String>>,
    /// What to do when the rules stop fitting a wired target. KeepServingStale serves the last good rules. FailClosed
    /// refuses every conversion, which can stall garbage collection.
    #[serde(default)]
    pub drift_policy: DriftPolicy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerName {
    /// A ConversionWebhookServer's name. Empty means unset.
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    #[default]
    KeepServingStale,
    FailClosed,
}

/// A config of either kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub metadata: ObjectMeta,
    pub target: TargetRef,
    pub serving: Serving,
    /// The rules, or why they could not be read: a newer release's strategy, say. Such a config still holds its
    /// target and its server, and gets a status.
    pub rules: Result<Rules, String>,
    pub status: ConfigStatus,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the config: {0}")]
    Decode(#[from] serde_json::Error),
    #[error("spec.target{0}.name is missing; set it to the name of the {0} to convert")]
    NoTarget(TargetKind),
}

impl Config {
    /// Reads the JSON of a config whose target is of this `kind`.
    pub fn from_json(kind: TargetKind, json: &str) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct Outline<'a> {
            #[serde(default)]
            metadata: ObjectMeta,
            #[serde(borrow)]
            spec: RawJson<&'a str>,
            #[serde(borrow)]
            status: Option<RawJson<&'a str>>,
        }
        #[derive(Deserialize)]
        struct Targets {
            #[serde(rename = "targetCRD")]
            crd: Option<TargetName>,
            #[serde(rename = "targetXRD")]
            xrd: Option<TargetName>,
        }
        let Outline { mut metadata, spec, status } = serde_json::from_str(json)?;
        metadata.managed_fields = None;
        let targets: Targets = serde_json::from_str(spec.get())?;
        let target = match kind {
            TargetKind::Crd => targets.crd,
            TargetKind::Xrd => targets.xrd,
        };
        Ok(Self {
            metadata,
            target: TargetRef { kind, name: target.ok_or(ConfigError::NoTarget(kind))?.name },
            serving: serde_json::from_str(spec.get())?,
            rules: serde_json::from_str(spec.get()).map_err(|error| error.to_string()),
            // The operator works the status out afresh, so one that cannot be read is as good as none.
            status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
        })
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The revision format that a server's pods must read to serve this config.
    pub fn revision_format(&self) -> i32 {
        self.rules.as_ref().map_or(1, Rules::language_version)
    }

    /// `CRDConversionConfig/<name>`, for messages.
    pub fn kind_and_name(&self) -> String {
        format!("{}/{}", self.target.kind.config_kind(), self.name())
    }

    /// The server that the config names, if it names one.
    pub fn server_ref(&self) -> Option<&str> {
        self.serving.webhook_server_ref.as_ref().map(|server| server.name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn review_versions(&self) -> Vec<String> {
        let versions = self.serving.conversion_review_versions.clone().filter(|versions| !versions.is_empty());
        versions.unwrap_or_else(|| vec!["v1".to_owned()])
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the operator has made it from its target's annotation.
    pub fn is_packaged(&self) -> bool {
        self.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(names::PACKAGED_LABEL))
    }

    pub fn allows_unsafe_delete(&self) -> bool {
        self.is_annotated(names::ALLOW_UNSAFE_DELETE)
    }

    /// Whether the target's wiring is left as it is, so that another webhook can take over.
    pub fn releases_target(&self) -> bool {
        self.is_annotated(names::RELEASE)
    }

    /// Whether this annotation is `"true"`.
    pub fn is_annotated(&self, key: &str) -> bool {
        self.metadata.annotations.as_ref().and_then(|all| all.get(key)).is_some_and(|value| value == "true")
    }

    /// The look-up labels that the config should have when assigned to `server`. `None` means "remove".
    pub fn lookup_labels(&self, server: Option<&str>) -> [(&'static str, Option<String>); 2] {
        [
            (names::TARGET_LABEL, Some(names::label_value(&self.target.name))),
            (names::SERVER_LABEL, server.map(names::label_value)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unreadable_rules_leave_the_rest_of_a_config_readable() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let json = format!(
            r#"{{"metadata": {{"name": "kilns"}}, "status": {{"phase": "Glazing"}},
                "spec": {{"targetCRD": {{"name": "kilns.pottery.test"}}, "webhookServerRef": {{"name": "main"}},
                          "hubVersion": "v2", "spokes": {deep}}}}}"#
        );
        let config = Config::from_json(TargetKind::Crd, &json).unwrap();
        assert_eq!((config.target.name.as_str(), config.server_ref()), ("kilns.pottery.test", Some("main")));
        assert!(config.rules.is_err());
        assert!(matches!(Config::from_json(TargetKind::Xrd, &json), Err(ConfigError::NoTarget(TargetKind::Xrd))));
    }
}
