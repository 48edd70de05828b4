//! Every source of a server's certificate, and changes of leaf and root under traffic.

use anyhow::{Context, Result, ensure};
use e2e::{
    Authority, Bed, KeyPair, OPERATOR_NAMESPACE, Object, Operator, Replica, Traffic, Widgets, condition, eventually,
    fresh, http, server_manifest, shared, wait_for_reason,
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

fn secret(bed: &Bed, server: &str, suffix: &str) -> Object {
    bed.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/{server}-webhook-server-{suffix}"))
}

fn host(server: &str) -> String {
    format!("{server}-webhook-server.{OPERATOR_NAMESPACE}.svc")
}

fn decode(base64: &Value) -> String {
    String::from_utf8(serde_json::from_value::<ByteString>(base64.clone()).unwrap_or_default().0).unwrap()
}

/// Fills a Secret as an issuer would.
async fn fill(bed: &Bed, name: &str, annotations: Value, pair: &KeyPair, root: Option<String>) -> Result<Object> {
    let mut data =
        json!({"tls.crt": ByteString(pair.certificate.clone().into()), "tls.key": ByteString(pair.key.clone().into())});
    if let Some(root) = root {
        data["ca.crt"] = json!(ByteString(root.into()));
    }
    let metadata = json!({"name": name, "namespace": OPERATOR_NAMESPACE, "annotations": annotations});
    bed.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "data": data}),
    )
    .await
}

async fn bundle(widgets: &Widgets<'_>) -> Result<String> {
    Ok(decode(&widgets.live_crd().get().await?["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]))
}

async fn mounted_leaf(bed: &Bed, server: &str) -> Result<String> {
    Ok(decode(&secret(bed, server, "serving").get().await?["data"]["tls.crt"]))
}

/// The leaf, as base64, that a pod presents on a new connection, verified against `roots`.
async fn presented_leaf(pod: &Replica, host: &str, roots: &str) -> Result<String> {
    let stream = http::tls(pod.conversion, host, roots).await?;
    let chain = stream.get_ref().1.peer_certificates().context("no certificate")?;
    Ok(serde_json::from_value(json!(ByteString(chain[0].to_vec())))?)
}

/// Waits until the pod that is running presents a leaf that `is_wanted`. The apiserver keeps its connections, so it is
/// then made to verify that leaf by giving it a new kind to convert.
async fn wait_until_presented(bed: &Bed, server: &str, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    wait_until_presented_under(bed, server, "", is_wanted).await
}

/// Unlike the apiserver, our own client cannot trust a leaf without its signer, so it is told the `hidden_root`.
async fn wait_until_presented_under(
    bed: &Bed,
    server: &str,
    hidden_root: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let mounted = secret(bed, server, "serving")
        .wait_for("another leaf", |live| is_wanted(&decode(&live["data"]["tls.crt"])))
        .await?;
    let leaf = decode(&mounted["data"]["tls.crt"]).replace(['\r', '\n'], "");
    let version = mounted["metadata"]["resourceVersion"].as_str().unwrap();
    let newcomer = Widgets::new(bed, &format!("{server}-{version}")).on(server);
    let (pod, roots) = (bed.replicas(server, 1).await?.remove(0), decode(&mounted["data"]["ca.crt"]) + hidden_root);
    eventually("the pod to reload", async || {
        ensure!(leaf.contains(&presented_leaf(&pod, &host(server), &roots).await?), "it presents another leaf");
        Ok(())
    })
    .await?;
    newcomer.install().await
}

#[test]
fn the_built_in_leaf_and_then_the_root_rotate_without_a_restart_or_a_failed_request() -> Result<()> {
    shared(async |bed| {
        bed.ready_server("rotated", &json!({})).await?;
        let mut widgets = Widgets::new(bed, "rotated").on("rotated");
        widgets.install().await?;
        let (traffic, first_bundle) = (widgets.traffic().await?, bundle(&widgets).await?);
        let (crd, pod) = (widgets.live_crd(), bed.replicas("rotated", 1).await?.remove(0));
        let live_pod = bed.object("v1", "Pod", &format!("{}/{}", pod.namespace, pod.name));
        // An apiserver may need a new connection at any moment.
        let handshakes = Traffic::start(move |_| {
            let (crd, pod) = (crd.clone(), pod.clone());
            async move {
                let roots = decode(&crd.get().await?["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]);
                presented_leaf(&pod, &host("rotated"), &roots).await.map(drop)
            }
        });

        let leaf = mounted_leaf(bed, "rotated").await?;
        secret(bed, "rotated", "tls").delete().await?;
        wait_until_presented(bed, "rotated", |mounted| mounted != leaf).await?;
        assert_eq!(bundle(&widgets).await?, first_bundle);
        traffic.check().await?;

        // The bundle follows in every phase.
        widgets.rules().clear();
        wait_for_reason(&bed.apply(&widgets.config).await?, "Stale", "SchemaDrift").await?;
        let leaf = mounted_leaf(bed, "rotated").await?;
        secret(bed, "rotated", "ca").delete().await?;
        wait_until_presented(bed, "rotated", |mounted| mounted != leaf).await?;
        let new_root = decode(&secret(bed, "rotated", "ca").get().await?["data"]["tls.crt"]);
        assert_eq!(bundle(&widgets).await?, first_bundle + &new_root);
        handshakes.check().await?;
        assert_eq!(live_pod.get().await?["status"]["containerStatuses"][0]["restartCount"], 0);
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_built_in_leaf_is_renewed_by_the_clock_and_its_expiry_is_a_metric() -> Result<()> {
    shared(async |bed| {
        let server =
            bed.ready_server("renewed", &json!({"certificate": {"duration": "1m", "renewBefore": "54s"}})).await?;
        let series = r#"dco_manager_certificate_expiry_timestamp_seconds{server="renewed",certificate="leaf"}"#;
        let first = bed.operator_series(series).await?;
        assert!(first.is_some());
        eventually("a later expiry", async || {
            ensure!(bed.operator_series(series).await? > first);
            Ok(())
        })
        .await?;
        server.delete().await
    })
}

#[test]
fn a_new_root_is_not_presented_while_a_target_cannot_be_made_to_trust_it() -> Result<()> {
    shared(async |bed| {
        let issue = async |authority: &Authority| {
            let pair = authority.issue(&[&host("waiting")])?;
            fill(bed, "waiting-pair", json!({}), &pair, Some(authority.certificate())).await.map(|_| pair.certificate)
        };
        let old_leaf = issue(&Authority::new("old")?).await?;
        let server = bed.ready_server("waiting", &json!({"certificate": {"secretName": "waiting-pair"}})).await?;
        let widgets = Widgets::new(bed, "waiting").on("waiting");
        widgets.install().await?;
        let traffic = widgets.traffic().await?;

        let api_version = "admissionregistration.k8s.io/v1";
        let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"],
                          "resources": ["customresourcedefinitions"], "resourceNames": [widgets.target]});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "frozen"}]});
        let policy = json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "frozen"}, "spec": spec});
        let policy = bed.apply(&policy).await?;
        let spec = json!({"policyName": "frozen", "validationActions": ["Deny"]});
        bed.apply(&json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "frozen"}, "spec": spec})).await?;
        eventually("the freeze", async || {
            ensure!(widgets.live_crd().patch(&json!({})).await.is_err());
            Ok(())
        })
        .await?;

        let new_root = Authority::new("new")?;
        let new_leaf = issue(&new_root).await?;
        assert!(wait_for_reason(&widgets.live_config(), "Stale", "ApplyFailed").await?.contains("frozen"));
        let names_target =
            |live: &Value| condition(live, "CertificateReady")["message"].to_string().contains(&widgets.target);
        server.wait_for("the target to be named", names_target).await?;
        traffic.check().await?;
        // The pods' copy knows the new root, and has not even begun the countdown to presenting it.
        let copy = secret(bed, "waiting", "serving").get().await?["data"].take();
        assert!(decode(&copy["ca.crt"]).contains(&new_root.certificate()));
        assert_eq!(serde_json::from_str::<Value>(&decode(&copy["rotation.v1.json"]))?["trusted"], json!({}));
        assert_eq!(decode(&copy["tls.crt"]), old_leaf);

        policy.delete().await?;
        wait_until_presented(bed, "waiting", |mounted| mounted == new_leaf).await?;
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_users_secret_is_checked_and_a_bad_one_never_reaches_the_pods() -> Result<()> {
    shared(async |bed| {
        let server =
            bed.apply(&server_manifest("brought", &json!({"certificate": {"secretName": "brought-pair"}}))).await?;
        assert!(
            wait_for_reason(&server, "CertificateReady", "CertificateNotReady")
                .await?
                .contains("brought-pair does not exist")
        );
        let authority = Authority::new("theirs")?;
        let good = authority.issue(&[&host("brought")])?;
        let theirs = fill(bed, "brought-pair", json!({}), &good, Some(authority.certificate())).await?;
        server.wait_for_condition("Ready", "True").await?;

        let other = authority.issue(&["other.example.test"])?;
        let mismatched = KeyPair { key: other.key.clone(), ..good.clone() };
        for (pair, text) in [(other, "does not cover"), (mismatched, "matches its certificate")] {
            fill(bed, "brought-pair", json!({}), &pair, None).await?;
            server
                .wait_for(text, |live| condition(live, "CertificateReady")["message"].to_string().contains(text))
                .await?;
            assert_eq!(mounted_leaf(bed, "brought").await?, good.certificate);
        }
        assert_eq!(theirs.get().await?["metadata"]["ownerReferences"], Value::Null);

        let mut reads = bed.api_calls()?;
        reads.retain(|call| call.user == Operator::USER && call.resource == "secrets" && !call.is_write());
        assert!(!reads.is_empty() && reads.iter().all(|call| call.verb != "list" && !call.name.is_empty()));
        server.delete().await
    })
}

#[test]
fn the_source_changes_from_built_in_to_cert_manager_to_openshift_and_back_under_traffic() -> Result<()> {
    fresh("issuers", async |bed| {
        bed.start_operator(&[]).await?;
        let server = bed.ready_server("main", &json!({"default": true})).await?;
        let widgets = Widgets::new(bed, "issued");
        widgets.install().await?;
        let traffic = widgets.traffic().await?;
        let issued = secret(bed, "main", "tls");

        let wanted = json!({"issuerRef": {"name": "vault"}, "dnsNames": ["hook.example.test"], "duration": "48h", "renewBefore": "90m"});
        server.patch(&json!({"spec": {"certificate": wanted}})).await?;
        assert!(wait_for_reason(&server, "Reconciled", "ApplyFailed").await?.contains("its API is not installed"));
        server.patch(&json!({"spec": {"service": {"annotations": {"example.test/edited": "meanwhile"}}}})).await?;
        let is_edited = |live: &Value| live["metadata"]["annotations"]["example.test/edited"] == "meanwhile";
        bed.object("v1", "Service", &format!("{OPERATOR_NAMESPACE}/main-webhook-server"))
            .wait_for("an edit that does not need the Certificate", is_edited)
            .await?;
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        bed.apply(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "certificates.cert-manager.io"},
            "spec": {
                "group": "cert-manager.io",
                "scope": "Namespaced",
                "names": {"kind": "Certificate", "plural": "certificates"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }))
        .await?;
        let certificate =
            bed.object("cert-manager.io/v1", "Certificate", &format!("{OPERATOR_NAMESPACE}/main-webhook-server-cert"));
        let expected = json!({
            "secretName": "main-webhook-server-tls",
            "issuerRef": {"name": "vault", "kind": "ClusterIssuer"},
            "dnsNames": ["hook.example.test", host("main")],
            "duration": "48h0m0s",
            "renewBefore": "1h30m0s",
        });
        assert_eq!(certificate.wait_for("its creation", |_| true).await?["spec"], expected);

        // Each renewal brings a new trust anchor: from an issuer that gives no root, then from a self-signed one.
        let secretive = Authority::new("secretive")?;
        let rootless = || secretive.issue(&[&host("main")]).map(|pair| (pair, None));
        let self_signed = || KeyPair::self_signed(&host("main")).map(|pair| (pair.clone(), Some(pair.certificate)));
        for (pair, root) in [rootless()?, rootless()?, self_signed()?, self_signed()?] {
            fill(
                bed,
                "main-webhook-server-tls",
                json!({"cert-manager.io/certificate-name": "main-webhook-server-cert"}),
                &pair,
                root,
            )
            .await?;
            wait_until_presented_under(bed, "main", &secretive.certificate(), |mounted| mounted == pair.certificate)
                .await?;
            assert!(bundle(&widgets).await?.contains(&pair.certificate));
            traffic.check().await?;
        }

        server.patch(&json!({"spec": {"certificate": {"issuerRef": null, "openShiftServiceCA": true}}})).await?;
        certificate.wait_until_gone().await?;
        issued.wait_until_gone().await?;
        let asks = |live: &Value| {
            live["metadata"]["annotations"]["service.beta.openshift.io/serving-cert-secret-name"]
                == "main-webhook-server-tls"
        };
        bed.object("v1", "Service", &format!("{OPERATOR_NAMESPACE}/main-webhook-server"))
            .wait_for("the request", asks)
            .await?;
        let signer = Authority::new("service-ca")?;
        let mut pair = signer.issue(&[&host("main")])?;
        pair.certificate += &signer.certificate();
        fill(
            bed,
            "main-webhook-server-tls",
            json!({"service.beta.openshift.io/originating-service-name": "main-webhook-server"}),
            &pair,
            None,
        )
        .await?;
        wait_until_presented(bed, "main", |mounted| mounted == pair.certificate).await?;
        assert!(bundle(&widgets).await?.contains(&signer.certificate()));

        server.patch(&json!({"spec": {"certificate": null}})).await?;
        wait_until_presented(bed, "main", |mounted| mounted != pair.certificate).await?;
        traffic.check().await.map(drop)
    })
}
