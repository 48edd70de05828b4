//! The chart as Helm renders it.

mod cluster;

use std::fs;
use std::path::Path;

use anyhow::Result;
use e2e::{chart, workspace_root};
use serde_json::{Value, json};

const F: &str = "declarative-conversion-operator";

struct Rendered(Vec<Value>);

impl Rendered {
    fn of(values: &Value) -> Self {
        Self(chart::render(values).unwrap())
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|manifest| manifest["kind"] == kind).collect()
    }

    fn named(&self, kind: &str, suffix: &str) -> Vec<&Value> {
        self.all(kind).into_iter().filter(|manifest| manifest["metadata"]["name"] == format!("{F}-{suffix}")).collect()
    }

    fn operator(&self) -> &Value {
        self.named("Deployment", "manager")[0]
    }

    fn flag(&self, name: &str) -> Option<&str> {
        chart::args(self.operator()).into_iter().rev().find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='))
    }

    fn server(&self) -> &Value {
        let servers = self.all("ConversionWebhookServer");
        assert_eq!(servers.len(), 1);
        &servers[0]["spec"]
    }

    fn pods(&self) -> Vec<&Value> {
        self.0.iter().map(|manifest| &manifest["spec"]["template"]).filter(|pod| pod.is_object()).collect()
    }
}

#[test]
fn the_packaged_chart_passes_strict_lint_and_installs_this_version_with_nothing_else_needed() -> Result<()> {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    chart::helm(|helm| _ = helm.arg("package").arg(chart::directory()).arg("--destination").arg(directory))?;
    let archive = directory.join(format!("{F}-{}.tgz", env!("CARGO_PKG_VERSION")));
    for form in [&chart::directory(), &archive] {
        chart::helm(|helm| _ = helm.args(["lint", "--strict", "--with-subcharts", "--kube-version=1.34.0"]).arg(form))?;
    }
    // The last two lead to the chart's lookups, which must do without a cluster.
    let servers = "--api-versions=terasky.com/v1alpha1/ConversionWebhookServer";
    let template = ["template", "--include-crds", "--kube-version=1.27.0", "--is-upgrade", servers];
    let yaml = chart::helm(|helm| _ = helm.args(template).arg(&archive))?;
    let packaged = Rendered(e2e::documents(&yaml)?);

    assert_eq!(packaged.all("CustomResourceDefinition").len(), fs::read_dir(workspace_root().join("crds"))?.count());
    assert_eq!(packaged.pods().len(), 3);
    for pod in packaged.pods() {
        assert_eq!(pod["spec"]["containers"][0]["image"], format!("{F}:{}", env!("CARGO_PKG_VERSION")));
    }
    assert_eq!(packaged.server()["image"]["repository"], "declarative-conversion-webhook-server");
    assert!(packaged.all("Certificate").is_empty() && packaged.all("ClusterIssuer").is_empty());
    Ok(())
}

#[test]
fn the_names_and_the_selector_that_an_upgrade_relies_on_stay() {
    let rendered = Rendered::of(&json!({"commonLabels": {"control-plane": "x", "app.kubernetes.io/name": "x"}}));
    let selector = json!({"app.kubernetes.io/name": F, "app.kubernetes.io/instance": "conversion", "control-plane": "controller-manager"});
    assert_eq!(rendered.operator()["spec"]["selector"], json!({"matchLabels": selector}));
    assert_eq!(rendered.operator()["spec"]["template"]["metadata"]["labels"], selector);
    for job in rendered.all("Job") {
        assert_eq!(job["spec"]["template"]["metadata"]["labels"]["control-plane"], Value::Null);
    }
    for (kind, suffix) in [
        ("Service", "manager-metrics"),
        ("Service", "webhook-service"),
        ("ServiceAccount", "manager"),
        ("ServiceAccount", "webhook-server"),
        ("ClusterRole", "manager-role"),
        ("ClusterRole", "webhook-server-role"),
        ("ClusterRoleBinding", "manager-rolebinding"),
        ("ClusterRoleBinding", "webhook-server-rolebinding"),
    ] {
        assert_eq!(rendered.named(kind, suffix).len(), 1, "{kind} {suffix}");
    }
}

#[test]
fn one_value_chooses_the_source_of_both_certificates() {
    let issued_by = |name: &str, kind: &str| json!({"name": name, "kind": kind});
    let in_each = |certificate: Value| json!({"admissionWebhook": {"certificate": certificate}, "conversionWebhookServer": {"certificate": certificate}});
    let issued_secret = format!("{F}-webhook-cert");
    for (values, issuer) in [
        (json!({"certManager": {"issuerRef": {"name": "vault"}}}), issued_by("vault", "ClusterIssuer")),
        (in_each(json!({"issuerRef": {"name": "own", "kind": "Issuer"}})), issued_by("own", "Issuer")),
        (
            json!({"certManager": {"selfSigned": {"enabled": true}}}),
            issued_by(&format!("{F}-selfsigned-issuer"), "ClusterIssuer"),
        ),
    ] {
        let rendered = Rendered::of(&values);
        assert_eq!(rendered.server()["certificate"]["issuerRef"], issuer);
        assert_eq!(rendered.named("Certificate", "webhook-cert")[0]["spec"]["issuerRef"], issuer);
        assert_eq!(rendered.flag("--admission-cert-secret"), Some(issued_secret.as_str()));
    }

    let openshift = Rendered::of(&json!({"openShiftServiceCA": {"enabled": true}}));
    assert_eq!(openshift.server()["certificate"], json!({"openShiftServiceCA": true}));
    assert_eq!(openshift.flag("--admission-cert-secret"), Some(issued_secret.as_str()));
    assert_eq!(
        openshift.named("Service", "webhook-service")[0]["metadata"]["annotations"],
        json!({"service.beta.openshift.io/serving-cert-secret-name": issued_secret}),
    );

    let own = Rendered::of(&in_each(json!({"secretName": "mine"})));
    assert_eq!(own.server()["certificate"], json!({"secretName": "mine"}));
    assert_eq!(own.flag("--admission-cert-secret"), Some("mine"));

    let built_in = Rendered::of(&json!({}));
    assert_eq!(built_in.server()["certificate"], json!({"duration": "2160h", "renewBefore": "360h"}));
    assert_eq!(built_in.flag("--admission-cert-secret"), None);
}

#[test]
fn values_reach_every_place_that_they_concern_and_stay_text() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let awkward = "a: \"b\"\n{{ .c }} # d";
    let rendered = Rendered::of(&json!({
        "imagePullSecrets": [{"name": "123"}],
        "image": {"registry": "registry.test/team", "manager": {"tag": 20_250_101}, "webhookServer": {"digest": digest}},
        "commonLabels": {"billed": true, "centre": 20_250_101},
        "manager": {"podAnnotations": {"note": awkward}, "extraArgs": [awkward], "webhookServerNamespaces": ["no"]},
        "conversionWebhookServer": {
            "name": "true",
            "namespace": "1234",
            "podAnnotations": {"note": awkward},
            "autoscaling": {"enabled": true},
            "podDisruptionBudget": {"maxUnavailable": "50%"},
        },
    }));
    for pod in rendered.pods() {
        assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "123"}]));
        assert_eq!(pod["spec"]["containers"][0]["image"], format!("registry.test/team/{F}:20250101"));
        assert_eq!([&pod["metadata"]["labels"]["billed"], &pod["metadata"]["labels"]["centre"]], ["true", "20250101"]);
    }
    assert_eq!(rendered.operator()["spec"]["template"]["metadata"]["annotations"]["note"], awkward);
    assert_eq!(chart::args(rendered.operator()).last(), Some(&awkward));

    let server = rendered.server();
    assert_eq!(server["imagePullSecrets"], json!([{"name": "123"}]));
    assert_eq!([&server["image"]["digest"], &server["image"]["tag"]], [&json!(digest), &Value::Null]);
    assert!(rendered.flag("--default-webhook-server-image").unwrap().ends_with(&format!("-server@{digest}")));
    assert_eq!([&server["replicas"], &server["autoscaling"]["maxReplicas"]], [&Value::Null, &json!(10)]);
    assert_eq!(server["podDisruptionBudget"], json!({"maxUnavailable": "50%"}));
    assert_eq!(server["podAnnotations"]["note"], awkward);

    let namespaces = |kind, suffix| -> Vec<_> {
        rendered.named(kind, suffix).iter().map(|manifest| manifest["metadata"]["namespace"].clone()).collect()
    };
    assert_eq!(namespaces("ServiceAccount", "webhook-server"), ["conversion-system", "1234"]);
    assert_eq!(namespaces("RoleBinding", "workloads"), ["conversion-system", "1234", "no"]);
    assert!(namespaces("ClusterRoleBinding", "workloads").is_empty());
    assert_eq!(rendered.flag("--webhook-server-namespaces"), Some("conversion-system,1234,no"));
}

#[test]
fn values_for_unusual_clusters_and_the_peers_later_ones_take_effect() {
    let (issuer, egress) =
        (json!({"name": "pca", "kind": "External", "group": "issuers.test"}), json!([{"ports": [{"port": 6443}]}]));
    let relabelings = json!([{"action": "labeldrop", "regex": "pod"}]);
    let rendered = Rendered::of(&json!({
        "features": {"crossplane": {"conversionGuard": {"enabled": false}}},
        "manager": {
            "hostNetwork": true, "ports": {"admission": 10260, "probes": 10261}, "runtimeClassName": "small",
            "podSecurityContext": {"runAsUser": 7}, "securityContext": {"readOnlyRootFilesystem": false},
            "updateStrategy": {"type": "Recreate"}, "deploymentAnnotations": {"a": 1}, "maxConcurrentReconciles": 9,
        },
        "certManager": {"issuerRef": issuer},
        "admissionWebhook": {"certificate": {"dnsNames": ["admission.test"]}},
        "conversionWebhookServer": {
            "hostNetwork": true, "ports": {"conversion": 10262}, "rollout": {"maxSurge": 2}, "startupProbe": null,
            "maxRequestBytes": 33_554_432, "requestTimeout": "9s", "extraArgs": ["-v"], "certificate": {"dnsNames": ["hook.test"]},
        },
        "networkPolicy": {"enabled": true, "egress": egress},
        "metrics": {
            "serviceMonitor": {"enabled": true, "namespace": "watchers", "relabelings": relabelings},
            "prometheusRule": {"enabled": true, "propagationLagFor": "2m", "workqueueDepthThreshold": 7, "reconcileErrorRateThreshold": "0.5"},
        },
    }));
    let (operator, server) = (rendered.operator(), rendered.server());
    let (pod, flags) = (
        &operator["spec"]["template"]["spec"],
        [
            "--admission-bind-address",
            "--health-probe-bind-address",
            "--max-concurrent-reconciles",
            "--enable-xrd-conversion-guard",
        ],
    );
    assert_eq!(flags.map(|name| rendered.flag(name)), [":10260", ":10261", "9", "false"].map(Some));
    assert_eq!(
        json!([pod["hostNetwork"], pod["dnsPolicy"], pod["runtimeClassName"]]),
        json!([true, "ClusterFirstWithHostNet", "small"])
    );
    let (outer, inner) = (&pod["securityContext"], &pod["containers"][0]["securityContext"]);
    assert_eq!(
        json!([outer["runAsUser"], outer["runAsNonRoot"], inner["readOnlyRootFilesystem"]]),
        json!([7, true, false])
    );
    assert_eq!([&operator["spec"]["strategy"]["type"], &operator["metadata"]["annotations"]["a"]], ["Recreate", "1"]);
    assert_eq!(server["extraArgs"], json!(["--max-request-bytes=33554432", "--request-timeout=9s", "-v"]));
    assert_eq!(
        json!([server["hostNetwork"], server["rollout"], server["startupProbe"]]),
        json!([true, {"maxSurge": 2}, null])
    );
    assert_eq!(
        [&server["certificate"]["issuerRef"], &server["certificate"]["dnsNames"]],
        [&issuer, &json!(["hook.test"])]
    );
    let certificate = &rendered.all("Certificate")[0]["spec"];
    assert_eq!([&certificate["issuerRef"], &certificate["dnsNames"][2]], [&issuer, &json!("admission.test")]);
    for (policy, port) in rendered.all("NetworkPolicy").into_iter().zip([10260, 10262]) {
        assert_eq!(
            [&policy["spec"]["egress"], &policy["spec"]["ingress"][0]["ports"][0]["port"]],
            [&egress, &json!(port)]
        );
    }
    for monitor in rendered.all("ServiceMonitor") {
        assert!(monitor["metadata"]["namespace"] == "watchers" && monitor["spec"]["namespaceSelector"].is_object());
        assert_eq!(monitor["spec"]["endpoints"][0]["relabelings"].as_array().unwrap().last(), Some(&relabelings[0]));
    }
    let rules = rendered.all("PrometheusRule")[0]["spec"]["groups"][0]["rules"].as_array().unwrap();
    let alert = |name: &str, key: &str| rules.iter().find(|it| it["alert"] == name).unwrap()[key].as_str().unwrap();
    assert_eq!(alert("ManagerPropagationLagging", "for"), "2m");
    assert!(
        alert("ManagerWorkqueueBacklog", "expr").ends_with("> 7")
            && alert("ManagerReconcileErrors", "expr").ends_with("> 0.5")
    );
}

#[test]
fn several_operators_always_elect_a_leader_and_a_null_leaves_a_budget_alone() {
    for (replicas, elects) in [("1", "false"), ("2", "true")] {
        let budget = json!({"enabled": true, "maxUnavailable": null});
        let manager =
            json!({"replicaCount": replicas, "leaderElection": {"enabled": false}, "podDisruptionBudget": budget});
        let rendered = Rendered::of(&json!({"manager": manager}));
        assert_eq!(rendered.flag("--leader-elect"), Some(elects));
        assert_eq!(rendered.named("PodDisruptionBudget", "manager")[0]["spec"]["minAvailable"], 1);
    }
}

#[test]
fn what_is_switched_off_is_left_out() {
    let rendered = Rendered::of(&json!({
        "crds": {"install": false},
        "rbac": {"create": false},
        "serviceAccount": {"create": false},
        "admissionWebhook": {"enabled": false},
        "conversionWebhookServer": {"create": false},
    }));
    let mut left: Vec<_> = rendered.0.iter().map(|manifest| manifest["metadata"]["name"].as_str().unwrap()).collect();
    left.sort_unstable();
    assert_eq!(left, ["manager", "manager-metrics", "uninstall", "uninstall"].map(|suffix| format!("{F}-{suffix}")));
    assert_eq!(rendered.flag("--enable-admission"), Some("false"));
}

#[test]
fn a_mistake_in_the_values_is_refused_by_name() {
    let both = json!({"secretName": "mine", "issuerRef": {"name": "vault"}});
    for (values, name) in [
        (json!({"manager": {"replicas": 2}}), "replicas"),
        (json!({"image": {"manager": {"tag": 1.1}}}), "tag"),
        (json!({"image": {"manager": null}}), "manager"),
        (json!({"fullnameOverride": "a".repeat(48)}), "fullnameOverride"),
        (json!({"conversionWebhookServer": {"certificate": {"duration": "90d"}}}), "duration"),
        (json!({"admissionWebhook": {"certificate": both}}), "admissionWebhook.certificate"),
        (
            json!({"openShiftServiceCA": {"enabled": true}, "certManager": {"issuerRef": {"name": "vault"}}}),
            "openShiftServiceCA.enabled",
        ),
    ] {
        let error = chart::render(&values).unwrap_err().to_string();
        assert!(error.contains(name), "{values}: {error}");
    }
}

#[test]
fn every_value_is_documented() -> Result<()> {
    fn leaves(schema: &Value, root: &Value, path: &str) -> Vec<String> {
        let schema = schema["$ref"].as_str().map_or(schema, |target| root.pointer(&target[1..]).unwrap());
        match schema["properties"].as_object() {
            Some(fields) => {
                fields.iter().flat_map(|(key, field)| leaves(field, root, &format!("{path}.{key}"))).collect()
            }
            None => vec![path[1..].to_owned()],
        }
    }
    /// `a.{b,c}` stands for `a.b` and `a.c`.
    fn expand(pattern: &str) -> Vec<String> {
        let Some((head, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
        let (choices, tail) = rest.split_once('}').unwrap();
        choices.split(',').flat_map(|choice| expand(&format!("{head}{choice}{tail}"))).collect()
    }

    let schema: Value = serde_json::from_slice(&fs::read(chart::directory().join("values.schema.json"))?)?;
    let page = fs::read_to_string(workspace_root().join("docs/reference/values.md"))?;
    let first_cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut documented: Vec<_> = first_cells.flat_map(expand).collect();
    let mut accepted = leaves(&schema, &schema, "");
    accepted.sort();
    documented.sort();
    assert_eq!(documented, accepted);
    Ok(())
}
