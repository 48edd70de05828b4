//! The objects that a server's spec calls for, other than Secrets.

use std::collections::{BTreeMap, BTreeSet};

use conversion_api::names::{self, CONVERSION_PORT, METRICS_PORT};
use conversion_api::server::{Autoscaling, CertificateSource, IssuerRef, non_empty};
use conversion_api::validation::Lifetime;
use conversion_api::{ConversionWebhookServer, ServiceRef};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget,
    ResourceMetricSource,
};
use k8s_openapi::api::core::v1::{Service, ServiceAccount, ServicePort, ServiceSpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::DynamicObject;
use serde_json::json;

use super::owned::{Manifest, OwnedKind, Slot};
use super::pod;
use crate::flags::Settings;

const OPENSHIFT_SECRET_ANNOTATION: &str = "service.beta.openshift.io/serving-cert-secret-name";
const CONVERSION_PORT_NAME: &str = "conversion";

/// Where a server's objects are when it runs in one namespace.
pub struct Slots {
    pub account: Slot,
    pub binding: Slot,
    pub service: Slot,
    pub metrics_service: Slot,
    pub deployment: Slot,
    pub autoscaler: Slot,
    pub budget: Slot,
    pub certificate: Slot,
    pub issued_secret: Slot,
    pub serving_secret: Slot,
}

impl Slots {
    pub fn new(server: &str, namespace: &str) -> Self {
        let slot = |kind, name| Slot::new(kind, namespace, name);
        let name = names::service(server);
        Self {
            account: slot(OwnedKind::Account, name.clone()),
            binding: Slot { kind: OwnedKind::Binding, namespace: None, name: format!("{namespace}:{name}") },
            service: slot(OwnedKind::Service, name.clone()),
            metrics_service: slot(OwnedKind::Service, names::metrics_service(server)),
            deployment: slot(OwnedKind::Deployment, name.clone()),
            autoscaler: slot(OwnedKind::Autoscaler, name.clone()),
            budget: slot(OwnedKind::Budget, name),
            certificate: slot(OwnedKind::Certificate, names::certificate(server)),
            issued_secret: slot(OwnedKind::Secret, names::issued_secret(server)),
            serving_secret: slot(OwnedKind::Secret, names::serving_secret(server)),
        }
    }

    pub fn workload(&self) -> [&Slot; 7] {
        [
            &self.account,
            &self.binding,
            &self.service,
            &self.metrics_service,
            &self.deployment,
            &self.autoscaler,
            &self.budget,
        ]
    }

    pub fn certificates(&self) -> [&Slot; 3] {
        [&self.certificate, &self.issued_secret, &self.serving_secret]
    }
}

/// The names of a Service's conversion ports, by number.
pub fn conversion_ports(service: Option<&DynamicObject>) -> BTreeMap<i32, String> {
    let ports = service.and_then(|service| service.data["spec"]["ports"].as_array()).into_iter().flatten();
    let named =
        ports.filter_map(|port| Some((port["port"].as_i64()?.try_into().ok()?, port["name"].as_str()?.to_owned())));
    named.filter(|(_, name): &(i32, String)| name.starts_with(CONVERSION_PORT_NAME)).collect()
}

/// The ports to offer: the spec's, and those of `live` that are still `in_use`. Traffic finds its endpoints by the
/// port's name, so a port keeps its name for as long as it stays.
pub fn ports_to_offer(wanted: i32, mut live: BTreeMap<i32, String>, in_use: &BTreeSet<i32>) -> BTreeMap<i32, String> {
    live.retain(|port, _| *port == wanted || in_use.contains(port));
    let name =
        if live.is_empty() { CONVERSION_PORT_NAME.to_owned() } else { format!("{CONVERSION_PORT_NAME}-{wanted}") };
    live.entry(wanted).or_insert(name);
    live
}

/// The parts of a workload that depend on what is already there.
pub struct Shape {
    /// The revision format that the pods must read.
    pub format: i32,
    pub ports: BTreeMap<i32, String>,
    pub makes_account: bool,
    /// `None` leaves the count to the autoscaler.
    pub replicas: Option<i32>,
}

/// In the order in which to apply them.
pub fn workload(server: &ConversionWebhookServer, slots: &Slots, shape: &Shape, settings: &Settings) -> Vec<Manifest> {
    let mut wanted = Vec::new();
    if shape.makes_account {
        wanted.push(Manifest::new(&slots.account, server, &ServiceAccount::default()));
        wanted.push(Manifest::new(&slots.binding, server, &binding(&slots.account, &settings.server_role)));
    }
    let (service, metrics_service) = services(server, &shape.ports);
    wanted.push(Manifest::new(&slots.service, server, &service));
    wanted.extend(metrics_service.map(|service| Manifest::new(&slots.metrics_service, server, &service)));
    let (selector, template) = (pod::selector(server), pod::template(server, settings, shape.format));
    let strategy = server.spec.rollout.as_ref().map(|rollout| {
        let [max_unavailable, max_surge] = rollout.limits().map(Some);
        DeploymentStrategy { rolling_update: Some(RollingUpdateDeployment { max_surge, max_unavailable }), type_: None }
    });
    let spec = DeploymentSpec { replicas: shape.replicas, selector, template, strategy, ..Default::default() };
    let mut deployment = Deployment { spec, ..Default::default() };
    deployment.metadata.annotations.clone_from(&server.spec.deployment_annotations);
    wanted.push(Manifest::new(&slots.deployment, server, &deployment));
    if let Some(autoscaling) = &server.spec.autoscaling {
        wanted.push(Manifest::new(&slots.autoscaler, server, &autoscaler(autoscaling, &slots.deployment)));
    }
    if let Some(budget) = &server.spec.pod_disruption_budget {
        let spec = PodDisruptionBudgetSpec {
            selector: Some(pod::selector(server)),
            min_available: budget.min_available.clone(),
            max_unavailable: budget.max_unavailable.clone(),
            ..Default::default()
        };
        wanted.push(Manifest::new(
            &slots.budget,
            server,
            &PodDisruptionBudget { spec: Some(spec), ..Default::default() },
        ));
    }
    wanted
}

fn autoscaler(wanted: &Autoscaling, deployment: &Slot) -> HorizontalPodAutoscaler {
    let percent = wanted.target_cpu_utilization_percentage.filter(|percent| *percent != 0).unwrap_or(75);
    let target =
        MetricTarget { type_: "Utilization".to_owned(), average_utilization: Some(percent), ..Default::default() };
    let cpu = ResourceMetricSource { name: "cpu".to_owned(), target };
    let spec = HorizontalPodAutoscalerSpec {
        scale_target_ref: CrossVersionObjectReference {
            api_version: Some("apps/v1".to_owned()),
            kind: "Deployment".to_owned(),
            name: deployment.name.clone(),
        },
        min_replicas: Some(wanted.min_replicas),
        max_replicas: wanted.max_replicas,
        metrics: Some(vec![MetricSpec { type_: "Resource".to_owned(), resource: Some(cpu), ..Default::default() }]),
        behavior: None,
    };
    HorizontalPodAutoscaler { spec, ..Default::default() }
}

fn binding(account: &Slot, role: &str) -> ClusterRoleBinding {
    let (name, namespace) = (account.name.clone(), account.namespace.clone());
    ClusterRoleBinding {
        role_ref: RoleRef {
            api_group: "rbac.authorization.k8s.io".to_owned().into(),
            kind: "ClusterRole".to_owned(),
            name: role.to_owned(),
        },
        subjects: Some(vec![Subject { kind: "ServiceAccount".to_owned(), name, namespace, api_group: None }]),
        ..Default::default()
    }
}

/// The main Service, and one for the metrics port if the main one would publish it or has its number.
fn services(server: &ConversionWebhookServer, conversion_ports: &BTreeMap<i32, String>) -> (Service, Option<Service>) {
    let wanted = server.spec.service.clone().unwrap_or_default();
    let type_ = non_empty(wanted.type_.as_ref()).unwrap_or("ClusterIP");
    let mut annotations = wanted.annotations.unwrap_or_default();
    if server.certificate_source() == CertificateSource::OpenShift {
        annotations.insert(OPENSHIFT_SECRET_ANNOTATION.to_owned(), names::issued_secret(server.name()));
    }
    // By name, so that old pods and new ones are both reached while the ports change.
    let target = |name: &str, usual: u16| match server.spec.ports {
        Some(_) => IntOrString::String(name.to_owned()),
        None => IntOrString::Int(usual.into()),
    };
    let port = |name: &str, port: i32, target: IntOrString| ServicePort {
        name: Some(name.to_owned()),
        port,
        target_port: Some(target),
        protocol: Some("TCP".to_owned()),
        ..Default::default()
    };
    let service = |type_: &str, ports: Vec<ServicePort>| {
        let selector = Some(names::identity_labels(server.name()));
        let spec = ServiceSpec { type_: Some(type_.to_owned()), selector, ports: Some(ports), ..Default::default() };
        Service { spec: Some(spec), ..Default::default() }
    };
    let mut ports: Vec<_> = conversion_ports
        .iter()
        .map(|(number, name)| port(name, *number, target(CONVERSION_PORT_NAME, CONVERSION_PORT)))
        .collect();
    let metrics = port("metrics", METRICS_PORT.into(), target("metrics", METRICS_PORT));
    let metrics_service = if type_ == "ClusterIP" && !conversion_ports.contains_key(&METRICS_PORT.into()) {
        ports.push(metrics);
        None
    } else {
        Some(service("ClusterIP", vec![metrics]))
    };
    let mut main = service(type_, ports);
    main.metadata.annotations = Some(annotations);
    (main, metrics_service)
}

pub fn dns_names(server: &ConversionWebhookServer, service: &ServiceRef) -> Vec<String> {
    let given = server.spec.certificate.iter().flat_map(|certificate| certificate.dns_names.iter().flatten());
    let mut dns_names: Vec<_> = given.map(|name| name.to_ascii_lowercase()).collect();
    let (ServiceRef { name, namespace, .. }, host) = (service, service.host());
    if dns_names.is_empty() {
        dns_names = vec![name.clone(), format!("{name}.{namespace}"), host.clone(), format!("{host}.cluster.local")];
    } else if !dns_names.contains(&host) {
        dns_names.push(host);
    }
    dns_names
}

/// cert-manager has no Rust types of its own.
pub fn certificate(
    server: &ConversionWebhookServer,
    slots: &Slots,
    issuer: &IssuerRef,
    dns_names: &[String],
    lifetime: Lifetime,
) -> Manifest {
    let mut spec = json!({
        "secretName": slots.issued_secret.name,
        "issuerRef": {"name": issuer.name, "kind": issuer.kind.as_deref().unwrap_or("ClusterIssuer")},
        "dnsNames": dns_names,
        "duration": lifetime.duration.map(go_duration),
        "renewBefore": lifetime.renew_before.map(go_duration),
    });
    if let Some(group) = non_empty(issuer.group.as_ref()) {
        spec["issuerRef"]["group"] = group.into();
    }
    Manifest::new(&slots.certificate, server, &json!({"spec": spec}))
}

/// Whole seconds as Go prints them, so that cert-manager's own updates leave the field as it is.
fn go_duration(duration: SignedDuration) -> String {
    match (duration.as_hours(), duration.as_mins() % 60, duration.as_secs() % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_keeps_its_name_for_as_long_as_it_stays() {
        let ports = |pairs: &[(i32, &str)]| pairs.iter().map(|(port, name)| (*port, (*name).to_owned())).collect();
        let both = ports_to_offer(444, ports(&[(443, "conversion")]), &[443].into());
        assert_eq!(both, ports(&[(443, "conversion"), (444, "conversion-444")]));
        assert_eq!(ports_to_offer(444, both.clone(), &[443, 444].into()), both);
        assert_eq!(ports_to_offer(444, both, &[444].into()), ports(&[(444, "conversion-444")]));
        assert_eq!(ports_to_offer(444, BTreeMap::new(), &BTreeSet::new()), ports(&[(444, "conversion")]));
    }

    #[test]
    fn durations_are_spelled_as_in_go() {
        let spelled = [48 * 3600, 5400, 300, 45].map(|seconds| go_duration(SignedDuration::from_secs(seconds)));
        assert_eq!(spelled, ["48h0m0s", "1h30m0s", "5m0s", "45s"]);
    }
}
