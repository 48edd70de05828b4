//! Checks a server's name and spec.

use std::sync::LazyLock;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Selector;
use regex::Regex;

use super::{Problem, is_dns_label, is_object_name};
use crate::server::{Certificate, CertificateSource, ServerSpec, non_empty};
use crate::{ConversionWebhookServer, names};

/// The webhook server's default for `--shutdown-timeout`.
const SHUTDOWN_SECONDS: i64 = 30;

/// The flags that `extraArgs` may not override.
const MANAGED_FLAGS: [&str; 7] = [
    "webhook-server-name",
    "tls-cert-dir",
    "conversion-bind-address",
    "metrics-bind-address",
    "enable-xrd-support",
    "enable-crd-support",
    "cache-label-selector",
];

/// The grammar of a reference in the OCI distribution project: an optional host, a path, a tag and a digest.
static IMAGE_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(?::[0-9]+)?";
    let part = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let tag = r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
    let digest = r"sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}";
    Regex::new(&format!("^(?:{host}/)?{part}(?:/{part})*(?::{tag})?(?:@(?:{digest}))?$")).expect("the pattern is valid")
});

/// What the installer has decided for all servers.
#[derive(Clone, Debug)]
pub struct ServerPolicy {
    /// Where a server without `spec.namespace` runs. Always allowed.
    pub operator_namespace: String,
    /// The other namespaces where servers may run. Empty allows all.
    pub allowed_namespaces: Vec<String>,
    pub default_image: String,
}

impl ServerPolicy {
    pub fn allows_namespace(&self, namespace: &str) -> bool {
        namespace == self.operator_namespace
            || self.allowed_namespaces.is_empty()
            || self.allowed_namespaces.iter().any(|allowed| allowed == namespace)
    }
}

/// Every error in one server. For conflicts between servers, see [`crate::assignment::rival_defaults`].
pub fn validate_server(server: &ConversionWebhookServer, policy: &ServerPolicy) -> Vec<Problem> {
    let spec = &server.spec;
    let mut problems = Vec::new();
    if let Some(error) = &spec.unreadable {
        problems.push(Problem::new("spec", format!("cannot be read: {error}")));
    }
    let service = server.service_ref(&policy.operator_namespace);
    if !is_dns_label(&service.name) || !service.name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let limit = names::MAX_LABEL_LENGTH - names::SERVICE_SUFFIX.len();
        let message = format!(
            "it becomes part of a Service's name; use at most {limit} lowercase letters, digits and hyphens, \
             starting with a letter"
        );
        problems.push(Problem::new("metadata.name", message));
    }
    if !is_dns_label(&service.namespace) {
        problems.push(Problem::new("spec.namespace", format!("{:?} cannot be a namespace's name", service.namespace)));
    } else if !policy.allows_namespace(&service.namespace) {
        let allowed = policy.allowed_namespaces.join(", ");
        let message = format!("servers may not run in {}; leave it out or use one of: {allowed}", service.namespace);
        problems.push(Problem::new("spec.namespace", message));
    }
    if let Some(reference) = spec.image.as_ref().map(|image| image.reference(&policy.default_image))
        && !is_image_reference(&reference)
    {
        let message = format!("{reference:?} is not an image reference; give repository, tag and digest separately");
        problems.push(Problem::new("spec.image", message));
    }
    problems.extend(check_extra_args(spec));
    problems.extend(check_volumes(spec));
    problems.extend(check_rollout(spec));
    if spec.pod_ports()[0] == spec.pod_ports()[1] {
        problems.push(Problem::new("spec.ports", "conversions and metrics cannot share a port; change one"));
    }
    problems.extend(spec.cache_selector.as_ref().and_then(check_selector));
    problems.extend(check_certificate(server));
    problems
}

/// Whether `text` is an OCI image reference.
pub fn is_image_reference(text: &str) -> bool {
    IMAGE_REFERENCE.is_match(text)
}

fn check_extra_args(spec: &ServerSpec) -> impl Iterator<Item = Problem> {
    spec.extra_args.iter().flatten().enumerate().filter_map(|(index, arg)| {
        let flag = arg.strip_prefix('-')?.trim_start_matches('-').split('=').next()?;
        let message = format!("the operator sets --{flag} itself; remove it");
        MANAGED_FLAGS.contains(&flag).then(|| Problem::new(format!("spec.extraArgs[{index}]"), message))
    })
}

fn check_rollout(spec: &ServerSpec) -> Option<Problem> {
    let (rollout, args) = (spec.rollout.as_ref()?, spec.extra_args.as_deref().unwrap_or_default());
    let given = |flag: &str| {
        args.iter().enumerate().rev().find_map(|(index, arg)| {
            let rest = arg.strip_prefix('-')?.trim_start_matches('-').strip_prefix(flag)?;
            let text = rest.strip_prefix('=').or(args.get(index + 1).map(String::as_str))?;
            Some(text.parse::<SignedDuration>().ok()?.as_secs())
        })
    };
    let draining = given("drain-period").unwrap_or(rollout.drain_seconds().into());
    let needed = draining.saturating_add(given("shutdown-timeout").unwrap_or(SHUTDOWN_SECONDS));
    if rollout.grace_seconds() <= needed {
        let message =
            format!("a pod needs {needed} s for preStopSleepSeconds and --shutdown-timeout; make it more than that");
        return Some(Problem::new("spec.rollout.terminationGracePeriodSeconds", message));
    }
    let amounts = rollout.limits().map(|limit| match limit {
        IntOrString::Int(pods) => u32::try_from(pods).ok(),
        IntOrString::String(text) => text.strip_suffix('%')?.parse().ok(),
    });
    let message = "maxUnavailable and maxSurge are each a number or a percentage such as 25%, and not both 0";
    (amounts.contains(&None) || amounts == [Some(0); 2]).then(|| Problem::new("spec.rollout", message))
}

fn check_volumes(spec: &ServerSpec) -> impl Iterator<Item = Problem> {
    let volumes = spec.extra_volumes.iter().flatten().enumerate();
    let volumes = volumes.filter(|(_, volume)| matches!(volume.name.as_str(), "tls" | "tmp")).map(|(index, _)| {
        Problem::new(format!("spec.extraVolumes[{index}].name"), "tls and tmp are taken; choose another name")
    });
    let mounts = spec.extra_volume_mounts.iter().flatten().enumerate();
    let mounts = mounts.filter(|(_, mount)| matches!(mount.mount_path.trim_end_matches('/'), "/tls" | "/tmp"));
    volumes.chain(mounts.map(|(index, _)| {
        Problem::new(format!("spec.extraVolumeMounts[{index}].mountPath"), "/tls and /tmp are taken; choose another")
    }))
}

/// Replicas put the selector into a query, where a stray comma or bracket would change its meaning.
fn check_selector(selector: &LabelSelector) -> Option<Problem> {
    let problem = |message: String| Some(Problem::new("spec.cacheSelector", message));
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| (key, std::slice::from_ref(value)));
    let expressions = selector.match_expressions.iter().flatten();
    for (key, values) in labels.chain(expressions.clone().map(|e| (&e.key, e.values.as_deref().unwrap_or_default()))) {
        let (prefix, name) = key.split_once('/').map_or((None, key.as_str()), |(prefix, name)| (Some(prefix), name));
        if name.is_empty() || !names::is_label_value(name) || !prefix.is_none_or(is_object_name) {
            return problem(format!("{key:?} cannot be a label's key"));
        }
        if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
            return problem(format!("{value:?} cannot be a label's value"));
        }
    }
    let mut set_tests = expressions.filter(|e| e.operator == "In" || e.operator == "NotIn");
    if let Some(empty) = set_tests.find(|e| e.values.as_ref().is_none_or(Vec::is_empty)) {
        return problem(format!("{} on {} needs at least one value", empty.operator, empty.key));
    }
    let error = Selector::try_from(selector.clone()).err()?;
    problem(format!("{error}; the operators are In, NotIn, Exists and DoesNotExist"))
}

fn check_certificate(server: &ConversionWebhookServer) -> Vec<Problem> {
    let Some(certificate) = &server.spec.certificate else { return Vec::new() };
    let mut problems: Vec<_> = Lifetime::of(certificate).err().into_iter().collect();
    if let (Ok(lifetime), CertificateSource::CertManager(_)) = (Lifetime::of(certificate), server.certificate_source())
    {
        for (field, given, minutes) in [("duration", lifetime.duration, 60), ("renewBefore", lifetime.renew_before, 5)]
        {
            if given.is_some_and(|given| given < SignedDuration::from_mins(minutes)) {
                let message = format!("cert-manager refuses less than {minutes}m; make it longer");
                problems.push(Problem::new(format!("spec.certificate.{field}"), message));
            }
        }
    }
    for (index, name) in certificate.dns_names.iter().flatten().enumerate() {
        if !is_object_name(&name.strip_prefix("*.").unwrap_or(name).to_ascii_lowercase()) {
            let field = format!("spec.certificate.dnsNames[{index}]");
            problems.push(Problem::new(field, format!("{name:?} is not a DNS name")));
        }
    }
    if let CertificateSource::Secret(name) = server.certificate_source()
        && (!is_object_name(name) || name == names::serving_secret(server.name()))
    {
        problems.push(Problem::new("spec.certificate.secretName", format!("{name:?} cannot be a Secret of yours")));
    }
    problems
}

/// A certificate's `duration` and `renewBefore`, where they are set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetime {
    pub duration: Option<SignedDuration>,
    pub renew_before: Option<SignedDuration>,
}

impl Lifetime {
    /// The default of cert-manager, and of the built-in issuer.
    pub const DEFAULT_DURATION: SignedDuration = SignedDuration::from_hours(90 * 24);
    const SHORTEST: SignedDuration = SignedDuration::from_secs(10);
    const LONGEST: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

    pub fn of(certificate: &Certificate) -> Result<Self, Problem> {
        let parse = |field: &str, text: Option<&String>| {
            let Some(text) = non_empty(text) else { return Ok(None) };
            let duration = text.parse().ok().filter(|duration| (Self::SHORTEST..=Self::LONGEST).contains(duration));
            let message = format!("{text:?} is not a duration from 10s to 100 years; write it like 2160h or 1h30m");
            duration.map(Some).ok_or_else(|| Problem::new(format!("spec.certificate.{field}"), message))
        };
        let duration = parse("duration", certificate.duration.as_ref())?;
        let renew_before = parse("renewBefore", certificate.renew_before.as_ref())?;
        if renew_before.is_some_and(|before| before >= duration.unwrap_or(Self::DEFAULT_DURATION)) {
            return Err(Problem::new("spec.certificate.renewBefore", "make it shorter than the duration"));
        }
        Ok(Self { duration, renew_before })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn faulty_fields(name: &str, spec: Value) -> Vec<String> {
        let policy = ServerPolicy {
            operator_namespace: "conv".into(),
            allowed_namespaces: vec!["tenant".into()],
            default_image: "hook:1".into(),
        };
        let server = ConversionWebhookServer::new(name, serde_json::from_value(spec).unwrap());
        validate_server(&server, &policy).into_iter().map(|problem| problem.field).collect()
    }

    #[test]
    fn ordinary_specs_pass() {
        let spec = json!({
            "namespace": "tenant",
            "rollout": {"maxUnavailable": "25%", "maxSurge": 0},
            "image": {"repository": "Host.test:5000/a/b_c", "digest": format!("sha256:{}", "0".repeat(64))},
            "extraArgs": ["--zap-log-level", "debug", "tls-cert-dir"],
            "cacheSelector": {"matchExpressions": [{"key": "pottery.test/team", "operator": "Exists"}]},
            "certificate": {"duration": "1.5h", "renewBefore": "0h30m0s", "dnsNames": ["*.pottery.test"]},
        });
        assert_eq!(faulty_fields(&"a".repeat(48), spec), [""; 0]);
    }

    #[test]
    fn a_name_must_fit_a_service() {
        for name in ["a".repeat(49).as_str(), "a.b", "1a"] {
            assert_eq!(faulty_fields(name, json!({})), ["metadata.name"]);
        }
    }

    #[test]
    fn each_fault_names_its_field() {
        let expression =
            |operator: &str| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": []}]});
        for (spec, field) in [
            (json!({"namespace": "kube-system"}), "spec.namespace"),
            (json!({"rollout": {"preStopSleepSeconds": 15}}), "spec.rollout.terminationGracePeriodSeconds"),
            (
                json!({"rollout": {}, "extraArgs": ["--shutdown-timeout", "40s"]}),
                "spec.rollout.terminationGracePeriodSeconds",
            ),
            (json!({"rollout": {"maxSurge": "0%"}}), "spec.rollout"),
            (json!({"rollout": {"maxSurge": "two"}}), "spec.rollout"),
            (json!({"ports": {"metrics": 9443}}), "spec.ports"),
            (json!({"image": {"repository": "hook:1", "tag": "2"}}), "spec.image"),
            (json!({"image": {"digest": "abc"}}), "spec.image"),
            (json!({"extraArgs": ["-v", "-tls-cert-dir=/x"]}), "spec.extraArgs[1]"),
            (json!({"extraArgs": ["--enable-xrd-support"]}), "spec.extraArgs[0]"),
            (json!({"extraVolumes": [{"name": "tls"}]}), "spec.extraVolumes[0].name"),
            (
                json!({"extraVolumeMounts": [{"name": "a", "mountPath": "/tls/"}]}),
                "spec.extraVolumeMounts[0].mountPath",
            ),
            (json!({"cacheSelector": {"matchLabels": {"a": "b,c=d"}}}), "spec.cacheSelector"),
            (json!({"cacheSelector": expression("In")}), "spec.cacheSelector"),
            (json!({"cacheSelector": expression("Near")}), "spec.cacheSelector"),
            (json!({"certificate": {"duration": "90d"}}), "spec.certificate.duration"),
            (json!({"certificate": {"duration": "1h", "renewBefore": "60m"}}), "spec.certificate.renewBefore"),
            (json!({"certificate": {"issuerRef": {"name": "a"}, "duration": "59m"}}), "spec.certificate.duration"),
            (json!({"certificate": {"issuerRef": {"name": "a"}, "renewBefore": "4m"}}), "spec.certificate.renewBefore"),
            (json!({"rollout": {}, "extraArgs": ["--drain-period=40s"]}), "spec.rollout.terminationGracePeriodSeconds"),
            (json!({"certificate": {"dnsNames": ["a b"]}}), "spec.certificate.dnsNames[0]"),
            (json!({"certificate": {"secretName": "../a"}}), "spec.certificate.secretName"),
        ] {
            assert_eq!(faulty_fields("main", spec), [field]);
        }
    }
}
