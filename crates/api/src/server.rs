//! `ConversionWebhookServer`: a fleet of identical webhook pods. Doc comments here are `kubectl explain` text.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, LocalObjectReference, PodSecurityContext, ResourceRequirements, SecurityContext, Toleration,
    TopologySpreadConstraint, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::ServerStatus;
use crate::{ServiceRef, names};

/// The pods, Service and certificate of one webhook fleet.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "terasky.com", version = "v1alpha1", kind = "ConversionWebhookServer", status = "ServerStatus")]
#[kube(shortname = "cws", category = "conversion", derive = "PartialEq")]
#[kube(doc = "A fleet of identical pods that answer the apiserver's conversion requests.")]
#[kube(printcolumn = r#"{"name":"Default","type":"boolean","jsonPath":".spec.default"}"#)]
#[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.readyReplicas"}"#)]
#[kube(printcolumn = r#"{"name":"Endpoint","type":"string","jsonPath":".status.endpoint"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ServerSpec {
    /// Serve the configs that have no webhookServerRef, unless a sharding pool does. At most one server may set it.
    pub default: Option<bool>,
    /// Join the pool that shares out the configs that have no webhookServerRef.
    pub sharding: Option<Sharding>,
    /// The existing namespace where the pods run. Defaults to the operator's.
    pub namespace: Option<String>,
    /// The number of pods. Ignored under autoscaling.
    #[schemars(range(min = 0), extend("default" = 2))]
    pub replicas: Option<i32>,
    /// Let a HorizontalPodAutoscaler decide the number of pods.
    pub autoscaling: Option<Autoscaling>,
    /// The webhook server's image. Parts that are left out come from the operator's default image.
    pub image: Option<Image>,
    /// Secrets in the pods' namespace for pulling the image.
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// The container's requests and limits. Claims are ignored.
    pub resources: Option<ResourceRequirements>,
    /// The pods' node selector.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The pods' tolerations.
    pub tolerations: Option<Vec<Toleration>>,
    /// The pods' affinity.
    pub affinity: Option<Affinity>,
    /// The pods' priority class.
    pub priority_class_name: Option<String>,
    /// The pods' topology spread constraints.
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// An existing account, whose permissions you provide. By default the operator makes a read-only one.
    pub service_account_name: Option<String>,
    /// Flags to append to those that the operator sets, which they may not repeat.
    pub extra_args: Option<Vec<String>>,
    /// The container's environment.
    pub extra_env: Option<Vec<EnvVar>>,
    /// Volumes besides tls and tmp.
    pub extra_volumes: Option<Vec<Volume>>,
    /// Mounts besides /tls and /tmp.
    pub extra_volume_mounts: Option<Vec<VolumeMount>>,
    /// Labels for the pods. The three that select them cannot be overridden.
    pub pod_labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods.
    pub pod_annotations: Option<BTreeMap<String, String>>,
    /// Watch only the configs with these labels. Others are not wired to this server.
    pub cache_selector: Option<LabelSelector>,
    /// Where the serving certificate comes from. By default the operator issues it.
    pub certificate: Option<Certificate>,
    /// The Service that the apiserver calls.
    pub service: Option<Service>,
    /// Make a PodDisruptionBudget for the pods.
    pub pod_disruption_budget: Option<DisruptionBudget>,
    /// How pods are replaced. Without it, they are as in any Deployment.
    pub rollout: Option<Rollout>,
    /// How long a pod may take to start.
    pub startup_probe: Option<StartupProbe>,
    /// Run the pods in their nodes' network, for a cluster whose apiserver cannot reach the addresses of pods.
    pub host_network: Option<bool>,
    /// The pods' DNS policy. Under hostNetwork it defaults to ClusterFirstWithHostNet.
    #[schemars(extend("enum" = ["", "ClusterFirst", "ClusterFirstWithHostNet", "Default"]))]
    pub dns_policy: Option<String>,
    /// The ports that the pods listen on. Under hostNetwork they must be free on the nodes.
    pub ports: Option<Ports>,
    /// The pods' runtime class.
    pub runtime_class_name: Option<String>,
    /// Fields that replace those of the pods' restricted security context.
    pub pod_security_context: Option<PodSecurityContext>,
    /// Fields that replace those of the container's restricted security context.
    pub security_context: Option<SecurityContext>,
    /// Annotations for the Deployment.
    pub deployment_annotations: Option<BTreeMap<String, String>>,
    /// Why the stored spec could not be read, in which case it holds only what assignment needs.
    #[serde(skip)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sharding {
    /// Whether this server is in the pool, which it is unless this is false.
    pub enabled: Option<bool>,
    /// This server's share of the targets, relative to the other members' weights.
    #[schemars(range(min = 1, max = 10_000), extend("default" = 1))]
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.minReplicas <= self.maxReplicas",
    "message": "minReplicas may not exceed maxReplicas",
}]))]
pub struct Autoscaling {
    /// The fewest pods.
    #[schemars(range(min = 1))]
    pub min_replicas: i32,
    /// The most pods.
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    /// The average CPU use to aim for, as a percentage of the request. 0 means 75.
    #[serde(rename = "targetCPUUtilizationPercentage")]
    #[schemars(range(min = 0), extend("default" = 75))]
    pub target_cpu_utilization_percentage: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The image's name, without tag or digest.
    pub repository: Option<String>,
    /// The tag. Ignored if there is a digest.
    pub tag: Option<String>,
    /// The digest, such as sha256:0123...
    pub digest: Option<String>,
    /// The container's imagePullPolicy.
    #[schemars(extend("enum" = ["", "Always", "IfNotPresent", "Never"]))]
    pub pull_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.issuerRef) ? 1 : 0) + (has(self.secretName) ? 1 : 0) + \
             (has(self.openShiftServiceCA) && self.openShiftServiceCA ? 1 : 0) <= 1",
    "message": "set at most one of issuerRef, secretName and openShiftServiceCA",
}]))]
pub struct Certificate {
    /// Have this cert-manager issuer sign the certificate.
    pub issuer_ref: Option<IssuerRef>,
    /// Use this Secret of yours, in the pods' namespace: tls.crt, tls.key and optionally ca.crt.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// Have OpenShift's service CA sign the certificate.
    #[serde(rename = "openShiftServiceCA")]
    pub openshift_service_ca: Option<bool>,
    /// Names to use instead of the generated ones. The name that the apiserver checks is always added.
    pub dns_names: Option<Vec<String>>,
    /// How long a certificate lasts, such as 2160h, which is the default.
    pub duration: Option<String>,
    /// How long before it expires a certificate is renewed. Defaults to a third of its life.
    pub renew_before: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.group) && !(self.group in ['', 'cert-manager.io']) || self.kind in ['Issuer', 'ClusterIssuer']",
    "message": "kind must be Issuer or ClusterIssuer, unless group names an external issuer",
}]))]
pub struct IssuerRef {
    /// The issuer's name.
    pub name: String,
    /// An Issuer must be in the pods' namespace.
    #[schemars(extend("default" = "ClusterIssuer"))]
    pub kind: Option<String>,
    /// The API group of an external issuer. Defaults to cert-manager.io.
    pub group: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Service {
    /// With any type but ClusterIP, the metrics port moves to an internal Service of its own.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["", "ClusterIP", "NodePort", "LoadBalancer"], "default" = "ClusterIP"))]
    pub type_: Option<String>,
    /// The port for conversion requests. 0 means 443.
    #[schemars(range(min = 0, max = 65_535), extend("default" = 443))]
    pub port: Option<i32>,
    /// Annotations for the Service.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.minAvailable) && has(self.maxUnavailable))",
    "message": "set only one of minAvailable and maxUnavailable",
}]))]
pub struct DisruptionBudget {
    /// The number or percentage of pods that an eviction must leave.
    pub min_available: Option<IntOrString>,
    /// The number or percentage of pods that evictions may take.
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How long a pod serves on once it is told to stop. Defaults to 5.
    #[schemars(range(min = 0, max = 300))]
    pub pre_stop_sleep_seconds: Option<i32>,
    /// When a pod that has been told to stop is killed. Defaults to 45.
    #[schemars(range(min = 0))]
    pub termination_grace_period_seconds: Option<i64>,
    /// The number or percentage of pods that may be missing. Defaults to 0.
    pub max_unavailable: Option<IntOrString>,
    /// The number or percentage of pods that may be added. Defaults to 1.
    pub max_surge: Option<IntOrString>,
    /// Whether pods prefer different nodes, where topologySpreadConstraints is not set. Defaults to true.
    pub default_topology_spread: Option<bool>,
}

impl Rollout {
    pub fn drain_seconds(&self) -> i32 {
        self.pre_stop_sleep_seconds.unwrap_or(5)
    }

    pub fn grace_seconds(&self) -> i64 {
        self.termination_grace_period_seconds.unwrap_or(45)
    }

    /// How many pods may be missing, and how many added.
    pub fn limits(&self) -> [IntOrString; 2] {
        [(&self.max_unavailable, 0), (&self.max_surge, 1)]
            .map(|(own, usual)| own.clone().unwrap_or(IntOrString::Int(usual)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartupProbe {
    /// False leaves the timing as it is without this block. The probe stays, since it proves that an image can read the rules.
    pub enabled: Option<bool>,
    /// Defaults to 5.
    #[schemars(range(min = 1))]
    pub period_seconds: Option<i32>,
    /// Defaults to 60.
    #[schemars(range(min = 1))]
    pub failure_threshold: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ports {
    /// For conversion requests. Defaults to 9443.
    #[schemars(range(min = 1, max = 65_535))]
    pub conversion: Option<i32>,
    /// For probes and metrics. Defaults to 8443.
    #[schemars(range(min = 1, max = 65_535))]
    pub metrics: Option<i32>,
}

impl ServerSpec {
    /// Those that the pods listen on, for conversions and for metrics.
    pub fn pod_ports(&self) -> [i32; 2] {
        let Ports { conversion, metrics } = self.ports.clone().unwrap_or_default();
        [conversion.unwrap_or(names::CONVERSION_PORT.into()), metrics.unwrap_or(names::METRICS_PORT.into())]
    }
}

/// Who issues a server's certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CertificateSource<'a> {
    BuiltIn,
    CertManager(&'a IssuerRef),
    OpenShift,
    Secret(&'a str),
}

/// The text of an optional field. Manifests made from templates say `""` for "unset".
pub fn non_empty(field: Option<&String>) -> Option<&str> {
    field.map(String::as_str).filter(|text| !text.is_empty())
}

impl ConversionWebhookServer {
    /// Reads a stored server. A spec that does not decode is marked `unreadable`, so that the server still takes part
    /// in assignment and gets a status.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: ObjectMeta,
            spec: Option<Placement>,
            status: Option<ServerStatus>,
        }
        #[derive(Default, Deserialize)]
        struct Placement {
            default: Option<bool>,
            sharding: Option<Sharding>,
            namespace: Option<String>,
        }
        serde_json::from_str(json).or_else(|error| {
            let Outline { metadata, spec, status } = serde_json::from_str(json)?;
            let Placement { default, sharding, namespace } = spec.unwrap_or_default();
            let unreadable = Some(error.to_string());
            let spec = ServerSpec { default, sharding, namespace, unreadable, ..ServerSpec::default() };
            Ok(Self { metadata, spec, status })
        })
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn is_default(&self) -> bool {
        self.spec.default == Some(true)
    }

    /// This server's weight, if it is in the sharding pool.
    pub fn pool_weight(&self) -> Option<i32> {
        let sharding = self.spec.sharding.as_ref().filter(|sharding| sharding.enabled != Some(false))?;
        Some(sharding.weight.unwrap_or(1).max(1))
    }

    pub fn allows_force_delete(&self) -> bool {
        self.annotations().get(names::ALLOW_FORCE_DELETE).is_some_and(|value| value == "true")
    }

    /// Where the spec says that the apiserver should call this server.
    pub fn service_ref(&self, operator_namespace: &str) -> ServiceRef {
        ServiceRef {
            name: names::service(self.name()),
            namespace: non_empty(self.spec.namespace.as_ref()).unwrap_or(operator_namespace).to_owned(),
            port: self.spec.service.as_ref().and_then(|service| service.port).filter(|port| *port != 0).unwrap_or(443),
        }
    }

    pub fn certificate_source(&self) -> CertificateSource<'_> {
        match &self.spec.certificate {
            Some(Certificate { issuer_ref: Some(issuer), .. }) => CertificateSource::CertManager(issuer),
            Some(Certificate { secret_name: Some(name), .. }) => CertificateSource::Secret(name),
            Some(Certificate { openshift_service_ca: Some(true), .. }) => CertificateSource::OpenShift,
            _ => CertificateSource::BuiltIn,
        }
    }
}

impl Image {
    /// The reference to run, with missing parts taken from `default`.
    pub fn reference(&self, default: &str) -> String {
        let (default_repository, default_version) = split_reference(default);
        let repository = non_empty(self.repository.as_ref()).unwrap_or(default_repository);
        match (non_empty(self.digest.as_ref()), non_empty(self.tag.as_ref())) {
            (Some(digest), _) => format!("{repository}@{digest}"),
            (None, Some(tag)) => format!("{repository}:{tag}"),
            (None, None) if !split_reference(repository).1.is_empty() => repository.to_owned(),
            (None, None) => format!("{repository}{default_version}"),
        }
    }
}

/// Splits an image reference before its tag or digest. A colon before the last slash belongs to a port.
fn split_reference(reference: &str) -> (&str, &str) {
    let last_part = reference.rfind('/').unwrap_or(0);
    reference.split_at(reference[last_part..].find([':', '@']).map_or(reference.len(), |at| last_part + at))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn image_parts_combine_with_the_default() {
        for (image, expected) in [
            (json!({}), "host.test:5000/hook:1"),
            (json!({"tag": "2", "digest": ""}), "host.test:5000/hook:2"),
            (json!({"tag": "2", "digest": "sha256:ab"}), "host.test:5000/hook@sha256:ab"),
            (json!({"repository": "mirror.test/hook"}), "mirror.test/hook:1"),
            (json!({"repository": "mirror.test/hook:3"}), "mirror.test/hook:3"),
        ] {
            assert_eq!(serde_json::from_value::<Image>(image).unwrap().reference("host.test:5000/hook:1"), expected);
        }
    }

    #[test]
    fn a_server_that_does_not_decode_keeps_its_place() {
        let json = json!({"metadata": {"name": "main"}, "spec": {"default": true, "replicas": 1_u64 << 40}});
        let server = ConversionWebhookServer::from_json(&json.to_string()).unwrap();
        assert!(server.is_default());
        assert!(server.spec.unreadable.unwrap().contains("1099511627776"));
    }
}
