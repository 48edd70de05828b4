//! Admission's own certificate, from each source, and its registrations.

use std::fs;

use anyhow::{Result, ensure};
use e2e::{
    ADMISSION_SERVICE, Authority, Bed, OPERATOR_NAMESPACE, Object, Operator, Traffic, Widgets, admitting, eventually,
    fresh, http, server_manifest,
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

fn host() -> String {
    format!("{ADMISSION_SERVICE}.{OPERATOR_NAMESPACE}.svc")
}

/// Edits a server's spec in a loop. Under `failurePolicy: Fail`, each edit needs a working handshake.
async fn validated_writes(bed: &Bed) -> Result<Traffic> {
    let manifest = server_manifest("edited", &json!({"replicas": 0}));
    bed.apply(&manifest).await?;
    let server = Object::of(bed.strict_client(), &manifest)?;
    Ok(Traffic::start(move |step| {
        let server = server.clone();
        async move { server.patch(&json!({"spec": {"podAnnotations": {"step": step.to_string()}}})).await.map(drop) }
    }))
}

/// The apiserver keeps its connections, so traffic alone would not show that `anchor` is trusted by then.
async fn wait_until_presenting(bed: &Bed, operator: &Operator, authority: &Authority, anchor: &str) -> Result<()> {
    eventually("the new certificate", async || http::tls(operator.admission, &host(), &authority.certificate()).await)
        .await?;
    for registration in bed.admission_registrations() {
        let bundle = registration.get().await?["webhooks"][0]["clientConfig"]["caBundle"].take();
        let bundle = String::from_utf8(serde_json::from_value::<ByteString>(bundle)?.0)?;
        ensure!(bundle.contains(anchor), "{} lacks the new root", registration.path());
    }
    Ok(())
}

#[test]
fn the_source_and_the_root_can_change_without_a_failed_write() -> Result<()> {
    fresh("admission-certificates", async |bed| {
        let built_in = Operator::start_admitting(bed, &[]).await?;
        bed.lead_admission_to(&[&built_in]).await?;
        let traffic = validated_writes(bed).await?;
        traffic.check().await?;
        drop(traffic);
        drop(built_in);

        // As cert-manager or OpenShift would fill it. The second issuer gives no ca.crt, so its leaf is the anchor.
        let fill = async |authority: &Authority, ca: &str| {
            let pair = authority.issue(&[&host()])?;
            let data = json!({"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": ca});
            let metadata = json!({"name": "issued", "namespace": OPERATOR_NAMESPACE});
            bed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
            anyhow::Ok(if ca.is_empty() { pair.certificate } else { ca.to_owned() })
        };
        let flags = ["--admission-cert-secret=issued", "--leader-elect"];
        let replicas = [Operator::start_admitting(bed, &flags).await?, Operator::start_admitting(bed, &flags).await?];
        bed.lead_admission_to(&[&replicas[0], &replicas[1]]).await?;
        let traffic = validated_writes(bed).await?;
        let (first, second) = (Authority::new("first")?, Authority::new("second")?);
        for (authority, ca) in [(&first, first.certificate()), (&second, String::new())] {
            let anchor = fill(authority, &ca).await?;
            for replica in &replicas {
                wait_until_presenting(bed, replica, authority, &anchor).await?;
            }
            traffic.check().await?;
        }
        assert!(
            replicas[0]
                .metrics()
                .await?
                .contains(r#"dco_manager_admission_certificate_expiry_timestamp_seconds{certificate="leaf"}"#)
        );
        drop((traffic, replicas));

        let (authority, dir) = (Authority::new("files")?, bed.scratch_dir().join("admission"));
        let operator = Operator::start_admitting(bed, &[&format!("--admission-cert-dir={}", dir.display())]).await?;
        bed.lead_admission_to(&[&operator]).await?;
        let (traffic, pair) = (validated_writes(bed).await?, authority.issue(&[&host()])?);
        fs::create_dir(&dir)?;
        for (name, pem) in [("ca.crt", authority.certificate()), ("tls.crt", pair.certificate), ("tls.key", pair.key)] {
            fs::write(dir.join(name), pem)?;
        }
        wait_until_presenting(bed, &operator, &authority, &authority.certificate()).await?;
        traffic.check().await.map(drop)
    })
}

/// With no operator running, these configs cost nothing.
async fn an_uninstall_counts_configs_page_by_page(bed: &Bed) -> Result<()> {
    let mut configs = Vec::new();
    for n in 0..55 {
        configs.push(bed.apply(&Widgets::new(bed, &format!("paged-{n}")).config).await?);
    }
    let refusal = bed.run_hook("pre-delete").await.unwrap_err().to_string();
    ensure!(refusal.contains("and 35 more"), "{refusal}");
    eventually("the second page in the audit log", async || {
        ensure!(
            bed.api_calls()?.iter().any(|call| call.user.ends_with("-uninstall") && call.uri.contains("continue="))
        );
        Ok(())
    })
    .await?;
    for config in configs {
        config.delete().await?;
    }
    Ok(())
}

#[test]
fn an_install_registers_only_once_its_service_leads_to_it_and_never_over_someone_else() -> Result<()> {
    fresh("admission-install", async |bed| {
        an_uninstall_counts_configs_page_by_page(bed).await?;
        let operator = Operator::start_admitting(bed, &[]).await?;
        bed.ready_server("default", &json!({"default": true})).await?;
        wait_for_log(&operator, "nothing is registered until Service").await?;
        for registration in bed.admission_registrations() {
            assert_eq!(registration.find().await?, None);
        }
        bed.lead_admission_to(&[&operator]).await?;

        let [validating, mutating] = bed.admission_registrations();
        let mut foreign = mutating.wait_for("the registration", |_| true).await?;
        (foreign["metadata"]["labels"], foreign["webhooks"]) = (json!({}), json!([]));
        let foreign = mutating.replace(&foreign).await?;
        wait_for_log(&operator, "it is not the operator's; delete it").await?;
        drop(operator);
        let without_admission = Operator::start(bed, &[]).await?;
        wait_for_log(&without_admission, "not deleting what is not the operator's").await?;
        validating.wait_until_gone().await?;
        assert_eq!(mutating.get().await?, foreign);
        Ok(())
    })
}

async fn wait_for_log(operator: &Operator, phrase: &str) -> Result<()> {
    eventually(&format!("the operator to log {phrase:?}"), async || {
        let log = operator.process.log();
        ensure!(log.contains(phrase), "{log}");
        Ok(())
    })
    .await
}

#[test]
fn a_changed_registration_is_put_right_and_a_settled_one_is_not_written() -> Result<()> {
    admitting(async |bed| {
        let [_, mutating] = bed.admission_registrations();
        let writes = || {
            Ok::<_, anyhow::Error>(
                bed.api_calls()?
                    .iter()
                    .filter(|call| call.is_write() && call.uri.contains("webhookconfigurations/conversion-operator"))
                    .count(),
            )
        };
        let (mut edited, before) = (mutating.get().await?, writes()?);
        // Harmless to the tests that run beside this one.
        edited["webhooks"][0]["admissionReviewVersions"] = json!(["v1", "v1beta1"]);
        mutating.replace(&edited).await?;
        mutating
            .wait_for("the repair", |live: &Value| live["webhooks"][0]["admissionReviewVersions"] == json!(["v1"]))
            .await?;

        eventually("the pass that the repair sets off", async || {
            let calls = bed.api_calls()?;
            let mut since_write = calls
                .iter()
                .rev()
                .filter(|call| call.name == "conversion-operator")
                .take_while(|call| !call.is_write());
            ensure!(since_write.any(|call| call.verb == "get") && writes()? > before);
            Ok(())
        })
        .await?;
        assert_eq!(writes()?, before + 1);
        Ok(())
    })
}
