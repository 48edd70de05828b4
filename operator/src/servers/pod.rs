//! The pod template of a server.

use conversion_api::names;
use conversion_api::server::{Image, Rollout, non_empty};
use conversion_api::{ConversionWebhookServer, revision};
use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, HTTPGetAction, PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ResourceRequirements,
    SecretVolumeSource, SecurityContext, TopologySpreadConstraint, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use crate::flags::Settings;
use crate::hardening;

/// The webhook server's default for `--max-request-bytes`.
const LARGEST_REQUEST: f64 = 64.0 * 1024.0 * 1024.0;
/// Requests in flight take three times the largest, and the rest of the process needs room too.
const MEMORY_PER_REQUEST_BYTE: f64 = 4.0;

pub fn template(server: &ConversionWebhookServer, settings: &Settings, format: i32) -> PodTemplateSpec {
    let spec = &server.spec;
    let mut labels = spec.pod_labels.clone().unwrap_or_default();
    labels.extend(names::identity_labels(server.name()));
    let secret = SecretVolumeSource { secret_name: Some(names::serving_secret(server.name())), ..Default::default() };
    let mut volumes = hardening::volumes(Volume { name: "tls".to_owned(), secret: Some(secret), ..Default::default() });
    volumes.extend(spec.extra_volumes.iter().flatten().cloned());
    let account =
        non_empty(spec.service_account_name.as_ref()).map_or_else(|| names::service(server.name()), str::to_owned);
    let host_network = spec.host_network.filter(|is_on| *is_on);
    PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(labels),
            annotations: spec.pod_annotations.clone(),
            ..Default::default()
        }),
        spec: Some(PodSpec {
            service_account_name: Some(account),
            image_pull_secrets: spec.image_pull_secrets.clone(),
            node_selector: spec.node_selector.clone(),
            tolerations: spec.tolerations.clone(),
            affinity: spec.affinity.clone(),
            priority_class_name: non_empty(spec.priority_class_name.as_ref()).map(str::to_owned),
            topology_spread_constraints: spread(server),
            security_context: Some(overridden(hardening::pod_context(), spec.pod_security_context.as_ref())),
            termination_grace_period_seconds: spec.rollout.as_ref().map(Rollout::grace_seconds),
            runtime_class_name: non_empty(spec.runtime_class_name.as_ref()).map(str::to_owned),
            host_network,
            dns_policy: non_empty(spec.dns_policy.as_ref())
                .or(host_network.and(Some("ClusterFirstWithHostNet")))
                .map(str::to_owned),
            containers: vec![container(server, settings, format)],
            volumes: Some(volumes),
            ..Default::default()
        }),
    }
}

fn overridden<T: Clone + DeepMerge>(mut usual: T, own: Option<&T>) -> T {
    if let Some(own) = own {
        usual.merge_from(own.clone());
    }
    usual
}

/// Selects the server's pods.
pub fn selector(server: &ConversionWebhookServer) -> LabelSelector {
    LabelSelector { match_labels: Some(names::identity_labels(server.name())), match_expressions: None }
}

/// By default the pods of each rollout prefer different nodes. Zones are left out, because the scheduler then ranks no
/// node that lacks their label.
fn spread(server: &ConversionWebhookServer) -> Option<Vec<TopologySpreadConstraint>> {
    let is_wanted = server.spec.rollout.as_ref().is_none_or(|rollout| rollout.default_topology_spread != Some(false));
    server.spec.topology_spread_constraints.clone().filter(|given| !given.is_empty()).or_else(|| {
        is_wanted.then(|| {
            vec![TopologySpreadConstraint {
                topology_key: "kubernetes.io/hostname".to_owned(),
                max_skew: 1,
                when_unsatisfiable: "ScheduleAnyway".to_owned(),
                label_selector: Some(selector(server)),
                match_label_keys: Some(vec!["pod-template-hash".to_owned()]),
                ..Default::default()
            }]
        })
    })
}

fn container(server: &ConversionWebhookServer, settings: &Settings, format: i32) -> Container {
    let spec = &server.spec;
    let image: Image = spec.image.clone().unwrap_or_default();
    let mut mounts = hardening::mounts("tls", "/tls");
    mounts.extend(spec.extra_volume_mounts.iter().flatten().cloned());
    let port = |name: &str, number: i32| ContainerPort {
        name: Some(name.to_owned()),
        container_port: number,
        protocol: Some("TCP".to_owned()),
        ..Default::default()
    };
    let PodSecurityContext { run_as_non_root, seccomp_profile, .. } =
        overridden(hardening::pod_context(), spec.pod_security_context.as_ref());
    let restricted = SecurityContext { run_as_non_root, seccomp_profile, ..hardening::container_context() };
    let [conversion, metrics] = spec.pod_ports();
    let timing = spec.startup_probe.as_ref().filter(|probe| probe.enabled != Some(false));
    let (period, failures) =
        timing.map_or((1, 60), |it| (it.period_seconds.unwrap_or(5), it.failure_threshold.unwrap_or(60)));
    Container {
        name: "webhook-server".to_owned(),
        image: Some(image.reference(&settings.policy.default_image)),
        image_pull_policy: non_empty(image.pull_policy.as_ref()).map(str::to_owned),
        args: Some(args(server, settings)),
        env: spec.extra_env.clone(),
        ports: Some(vec![port("conversion", conversion), port("metrics", metrics)]),
        resources: spec.resources.clone().map(|wanted| ResourceRequirements { claims: None, ..wanted }),
        volume_mounts: Some(mounts),
        // An image that cannot read our revisions never starts, so a finished rollout proves that every pod can.
        startup_probe: Some(probe(metrics, &format!("{}{format}", revision::FORMAT_PROBE_PREFIX), period, failures)),
        readiness_probe: Some(probe(metrics, "/readyz", 5, 3)),
        liveness_probe: Some(probe(metrics, "/healthz", 10, 3)),
        security_context: Some(overridden(restricted, spec.security_context.as_ref())),
        ..Default::default()
    }
}

fn probe(port: i32, path: &str, period_seconds: i32, failures: i32) -> Probe {
    let port = IntOrString::Int(port);
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.to_owned()), port, ..Default::default() }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..Default::default()
    }
}

fn args(server: &ConversionWebhookServer, settings: &Settings) -> Vec<String> {
    let [conversion, metrics] = server.spec.pod_ports();
    let mut args = vec![
        format!("--webhook-server-name={}", server.name()),
        "--tls-cert-dir=/tls".to_owned(),
        format!("--conversion-bind-address=:{conversion}"),
        format!("--metrics-bind-address=:{metrics}"),
        format!("--enable-xrd-support={}", settings.xrd_support),
        format!("--enable-crd-support={}", settings.crd_support),
    ];
    let restricts = |selector: &&LabelSelector| {
        selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() > 0
    };
    let selector = server.spec.cache_selector.as_ref().filter(restricts);
    args.extend(selector.map(|selector| format!("--cache-label-selector={}", json!(selector))));
    args.extend(affordable_request(server).map(|bytes| format!("--max-request-bytes={bytes:.0}")));
    args.extend(server.spec.rollout.as_ref().map(|rollout| format!("--drain-period={}s", rollout.drain_seconds())));
    args.extend(server.spec.extra_args.iter().flatten().cloned());
    args
}

/// The largest request that the memory limit has room for, if that is below the default. A larger one is then refused,
/// instead of getting the pod killed.
fn affordable_request(server: &ConversionWebhookServer) -> Option<f64> {
    let limit = conversion_engine::quantity_value(&server.spec.resources.as_ref()?.limits.as_ref()?.get("memory")?.0)?;
    Some(limit / MEMORY_PER_REQUEST_BYTE).filter(|bytes| (1.0..LARGEST_REQUEST).contains(bytes))
}
