//! The objects that serve packaged CRDs with no operator. `charts/conversion-standalone` has the same, and a test holds that.

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use conversion_api::ServiceRef;
use conversion_api::names::{self, CONVERSION_PORT, METRICS_PORT};
use conversion_api::validation::{is_dns_label, is_image_reference, is_object_name};
use serde_json::{Value, json};

#[derive(Debug, Args)]
#[group(id = "server")]
pub struct Flags {
    /// Point the CRDs at a server of their own, and print that too
    #[arg(long)]
    standalone: bool,
    /// The name of the server's Deployment, Service and other objects
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The namespace of those
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// The webhook server's image
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Mount the certificate from this Secret, and leave the CRDs' caBundle to whatever fills it
    #[arg(long, value_name = "NAME")]
    certificate_secret: Option<String>,
    /// Print only this part
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Part {
    Crds,
    Server,
}

pub struct Server {
    pub service: ServiceRef,
    image: String,
    certificate_secret: Option<String>,
}

impl Flags {
    pub fn server(&self) -> Result<Option<Server>> {
        let Self { name, namespace, image, certificate_secret, only, .. } = self;
        if !self.standalone {
            let is_unused =
                only.is_none() && [name, namespace, image, certificate_secret].iter().all(|flag| flag.is_none());
            ensure!(is_unused, "--name, --namespace, --image, --certificate-secret and --only need --standalone");
            return Ok(None);
        }
        let (name, namespace) =
            name.clone().zip(namespace.clone()).context("--standalone needs --name and --namespace")?;
        ensure!(
            is_dns_label(&name) && name.starts_with(char::is_alphabetic),
            "--name becomes a Service's; use at most 63 lowercase letters, digits and hyphens, starting with a letter"
        );
        ensure!(
            !names::is_fleet_service(&name),
            "a Service called {name} would be taken for the operator's; choose another --name"
        );
        ensure!(is_dns_label(&namespace), "--namespace is not the name of a namespace");
        ensure!(
            certificate_secret.as_deref().is_none_or(is_object_name),
            "--certificate-secret is not the name of a Secret"
        );
        let image = image.clone().unwrap_or_default();
        ensure!(
            !self.prints_server() || is_image_reference(&image),
            "pass --image, with where you have pushed the webhook server"
        );
        Ok(Some(Server {
            service: ServiceRef { name, namespace, port: 443 },
            image,
            certificate_secret: certificate_secret.clone(),
        }))
    }

    pub fn prints_crds(&self) -> bool {
        self.only != Some(Part::Server)
    }

    pub fn prints_server(&self) -> bool {
        self.only != Some(Part::Crds)
    }
}

impl Server {
    pub fn only_reads(&self) -> bool {
        self.certificate_secret.is_some()
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "conversion-standalone", names::INSTANCE_LABEL: self.service.name})
    }

    /// They are JSON rather than Kubernetes' types, so that nothing is printed that was not set.
    pub fn objects(&self, crds: &[String]) -> Vec<Value> {
        let ServiceRef { name, namespace, port } = &self.service;
        let (labels, cluster_wide) = (self.labels(), format!("{namespace}:{name}"));
        let object = |api_version: &str, kind: &str, mut body: Value| {
            body["metadata"] = if kind.starts_with("Cluster") {
                json!({"name": cluster_wide, "labels": labels})
            } else {
                json!({"name": name, "namespace": namespace, "labels": labels})
            };
            (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
            body
        };
        let rights = |kind: &str, role: &str, rules: Vec<Value>| {
            let (group, subject) =
                ("rbac.authorization.k8s.io", json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}));
            let binding = json!({"roleRef": {"apiGroup": group, "kind": kind, "name": role}, "subjects": [subject]});
            let api_version = format!("{group}/v1");
            [
                object(&api_version, kind, json!({"rules": rules})),
                object(&api_version, &format!("{kind}Binding"), binding),
            ]
        };
        let verbs = if self.only_reads() { json!(["get", "watch"]) } else { json!(["get", "watch", "patch"]) };
        let mut on_crds = vec![
            json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": crds, "verbs": verbs}),
        ];
        let mut objects = vec![object("v1", "ServiceAccount", json!({}))];
        if !self.only_reads() {
            on_crds.push(json!({"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]}));
            let verbs = ["get", "watch", "create", "update", "patch"];
            objects.push(object("v1", "Secret", json!({})));
            objects.extend(rights(
                "Role",
                name,
                vec![json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": verbs})],
            ));
        }
        objects.extend(rights("ClusterRole", &cluster_wide, on_crds));
        let ports = json!([
            {"name": "conversion", "port": port, "targetPort": "conversion"},
            {"name": "metrics", "port": METRICS_PORT, "targetPort": "metrics"},
        ]);
        let selector = json!({"matchLabels": labels});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod(crds)});
        let strategy = json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
        objects.extend([
            object("v1", "Service", json!({"spec": {"selector": labels, "ports": ports}})),
            object(
                "apps/v1",
                "Deployment",
                json!({"spec": {"replicas": 2, "strategy": strategy, "selector": selector, "template": template}}),
            ),
            object("policy/v1", "PodDisruptionBudget", json!({"spec": {"maxUnavailable": 1, "selector": selector}})),
        ]);
        objects
    }

    fn pod(&self, crds: &[String]) -> Value {
        let mut args = vec![format!("--standalone-service={}", self.service.name)];
        args.extend(crds.iter().map(|crd| format!("--crd={crd}")));
        args.extend([
            format!("--conversion-bind-address=:{CONVERSION_PORT}"),
            format!("--metrics-bind-address=:{METRICS_PORT}"),
        ]);
        args.extend(
            self.only_reads()
                .then_some(["--read-only", "--tls-cert-dir=/tls"])
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
        let probe = |path: &str, seconds: u8| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": seconds, "timeoutSeconds": 5});
        let mut pod = json!({
            "serviceAccountName": self.service.name,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "topologySpreadConstraints": [{
                "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
                "matchLabelKeys": ["pod-template-hash"], "labelSelector": {"matchLabels": self.labels()},
            }],
            "containers": [{
                "name": "webhook-server",
                "image": self.image,
                "args": args,
                "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
                "ports": [{"name": "conversion", "containerPort": CONVERSION_PORT}, {"name": "metrics", "containerPort": METRICS_PORT}],
                "readinessProbe": probe("/readyz", 2),
                "livenessProbe": probe("/healthz", 10),
                // The limit is four times the largest request.
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            }],
        });
        if let Some(secret) = &self.certificate_secret {
            pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": secret}}]);
            pod["containers"][0]["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tls", "readOnly": true}]);
        }
        pod
    }
}
