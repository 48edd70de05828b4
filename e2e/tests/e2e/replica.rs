//! One webhook-server process, spoken to directly.

use std::{fs, net::SocketAddr, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use e2e::{
    Authority, Bed, OPERATOR_NAMESPACE, Process, Widgets, eventually,
    http::{self, Connection},
    rename, shared,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const HOST: &str = "replica.example.test";

/// An extra replica of the default server that no Service leads to.
struct Standalone {
    process: Process,
    conversion: SocketAddr,
    metrics: SocketAddr,
    tls_dir: PathBuf,
    authority: Authority,
}

impl Standalone {
    async fn spawn(bed: &Bed, name: &str, args: &[&str]) -> Result<Self> {
        let (conversion, metrics, tls_dir) = (bed.free_address()?, bed.free_address()?, bed.scratch_dir().join(name));
        let authority = write_certificate(&tls_dir)?;
        let kubeconfig = bed.kubeconfig_for(OPERATOR_NAMESPACE, "default-webhook-server").await?;
        let process = bed.spawn(name, &bed.product().webhook_server, |command| {
            command
                .args(["-webhook-server-name", "default", "-tls-cert-dir"])
                .arg(&tls_dir)
                .arg("--kubeconfig")
                .arg(kubeconfig)
                .args([format!("--conversion-bind-address={conversion}"), format!("--metrics-bind-address={metrics}")])
                .args(args);
        })?;
        Ok(Self { process, conversion, metrics, tls_dir, authority })
    }

    async fn start(bed: &Bed, name: &str, args: &[&str]) -> Result<Self> {
        let mut replica = Self::spawn(bed, name, args).await?;
        let probes = replica.metrics;
        replica.process.wait_until("readiness", async || http::get(probes, "/readyz").await?.ok()).await?;
        Ok(replica)
    }

    async fn connect(&self) -> Result<Connection> {
        Connection::over(http::tls(self.conversion, HOST, &self.authority.certificate()).await?).await
    }

    async fn metrics(&self) -> Result<String> {
        http::get(self.metrics, "/metrics").await?.ok()
    }
}

/// Writes a key pair from a new root.
fn write_certificate(dir: &std::path::Path) -> Result<Authority> {
    let authority = Authority::new("replica")?;
    let pair = authority.issue(&[HOST])?;
    fs::create_dir_all(dir)?;
    fs::write(dir.join("tls.crt"), pair.certificate)?;
    fs::write(dir.join("tls.key"), pair.key)?;
    Ok(authority)
}

fn succeeded(response: &Value) -> bool {
    response["result"]["status"] == "Success" && response["convertedObjects"][0]["spec"] == json!({"capacity": 1})
}

#[test]
fn malformed_and_oversized_requests_are_refused_and_harm_nothing() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "malformed");
        widgets.install().await?;
        let replica = Standalone::start(bed, "malformed", &["--max-request-bytes=1000000"]).await?;
        let (mut connection, path) = (replica.connect().await?, widgets.wired_path().await?);

        let truncated = widgets.review_body(1)[..100].to_owned();
        for body in ["", "not json", "{}", "[]", r#"{"request":null}"#, r#"{"request":{"objects":7}}"#, &truncated] {
            let reply = connection.post(&path, body.to_owned()).await?;
            assert_eq!(reply.status, 400, "{body}");
            assert!(reply.body.starts_with("the body is not a ConversionReview"), "{}", reply.body);
        }
        assert_eq!(connection.post(&path, vec![0xff; 64]).await?.status, 400);
        let nested =
            format!(r#"{{"request":{{"uid":"u","objects":[{}{}]}}}}"#, "[".repeat(200_000), "]".repeat(200_000));
        let reply = connection.post(&path, nested).await?.json()?;
        assert_eq!(
            (&reply["response"]["uid"], &reply["response"]["result"]["status"]),
            (&json!("u"), &json!("Failure"))
        );

        let oversized = connection.post(&path, widgets.review_body(50_000)).await?;
        assert_eq!(oversized.status, 413);
        assert!(oversized.body.contains("larger than 1000000 bytes"), "{}", oversized.body);

        let mut connection = replica.connect().await?;
        assert_eq!(connection.get(&path).await?.status, 405);
        assert_eq!(connection.get("/convert/").await?.status, 404);
        let large = connection.post(&path, widgets.review_body(2_000)).await?.json()?;
        assert_eq!(large["response"]["convertedObjects"].as_array().map(Vec::len), Some(2_000));
        assert!(succeeded(&large["response"]));
        Ok(())
    })
}

#[test]
fn a_large_review_is_told_to_retry_while_another_is_in_flight_and_small_ones_go_on() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "flood");
        widgets.install().await?;
        let replica = Standalone::start(bed, "flood", &["--max-request-bytes=8000000"]).await?;
        let (path, large) = (widgets.wired_path().await?, widgets.review_body(1) + &" ".repeat(5_000_000));

        // The interim reply shows that the replica has begun to read, and so has counted the body.
        let mut stalled = http::tls(replica.conversion, HOST, &replica.authority.certificate()).await?;
        let head =
            format!("POST {path} HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 5000000\r\n\r\n");
        stalled.write_all(head.as_bytes()).await?;
        stalled.read_exact(&mut [0; b"HTTP/1.1 100".len()]).await?;

        let refused = replica.connect().await?.post(&path, large.clone()).await?;
        assert_eq!((refused.status, refused.headers["retry-after"].to_str()?), (429, "1"));
        assert!(succeeded(&widgets.review(&mut replica.connect().await?, &path).await?));

        drop(stalled);
        let retried = eventually("room", async || replica.connect().await?.post(&path, large.clone()).await?.json());
        assert!(succeeded(&retried.await?["response"]));
        Ok(())
    })
}

#[test]
fn a_reply_has_the_version_of_its_request() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "reply-version");
        widgets.install().await?;
        let mut connection = widgets.connect(&bed.replicas("default", 2).await?[0]).await?;
        for version in ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"] {
            let body = widgets.review_body(1).replace("apiextensions.k8s.io/v1", version);
            let reply = connection.post(&format!("/convert/{}", widgets.target), body).await?.json()?;
            assert_eq!(reply["apiVersion"], version);
            assert!(succeeded(&reply["response"]), "{reply}");
        }
        Ok(())
    })
}

#[test]
fn metrics_count_reviews_under_labels_that_no_client_chooses() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "counted");
        widgets.install().await?;
        let replica = Standalone::start(bed, "counted", &[]).await?;
        let (mut connection, path) = (replica.connect().await?, widgets.wired_path().await?);
        connection.post(&path, widgets.review_body(3)).await?.ok()?;
        connection.post(&path, widgets.review_body(1).replace("test/v1", "test/made-up")).await?.ok()?;
        connection.post("/convert/made-up.example.test", widgets.review_body(1)).await?.ok()?;

        let (metrics, target) = (replica.metrics().await?, format!(r#"target="{}""#, widgets.target));
        for series in [
            format!(r#"conversion_review_requests_total{{{target},result="success"}} 1"#),
            format!(r#"conversion_review_requests_total{{{target},result="error"}} 1"#),
            r#"conversion_review_requests_total{target="unknown",result="not_registered"} 1"#.to_owned(),
            format!(r#"conversion_review_duration_seconds_count{{{target},direction="v1->v2",result="success"}} 1"#),
            format!(
                r#"conversion_objects_total{{{target},from_version="v1",to_version="v2",result="success",route="spoke_to_hub"}} 3"#
            ),
            format!(r#"conversion_object_duration_seconds_count{{{target},direction="v1->v2",result="success"}} 3"#),
            format!("conversion_panics_total{{{target}}} 0"),
            format!(
                r#"conversion_objects_total{{{target},from_version="unknown",to_version="v2",result="error",route="unknown"}} 1"#
            ),
            format!(r#"lossy_conversion_total{{{target},direction="spoke_to_hub"}} 0"#),
            format!(r#"registry_reload_total{{{target},result="success"}} 1"#),
            format!("registry_entry_loaded{{{target}}} 1"),
            "ready 1".to_owned(),
        ] {
            assert!(metrics.lines().any(|line| line == format!("dco_webhook_{series}")), "no {series} in\n{metrics}");
        }
        assert!(!metrics.contains("made-up"), "{metrics}");
        Ok(())
    })
}

#[test]
fn an_earlier_revision_is_loaded_on_demand_and_made_up_ones_cost_few_reads() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "on-demand");
        widgets.install().await?;
        let earlier = widgets.wired_path().await?;
        widgets.rules().push(rename("spec.note", "spec.note"));
        widgets.install().await?;
        assert_ne!(widgets.wired_path().await?, earlier);

        let replica = Standalone::start(bed, "on-demand", &[]).await?;
        assert!(succeeded(&widgets.review(&mut replica.connect().await?, &earlier).await?));

        let mut connections = Vec::new();
        for _ in 0..40 {
            connections.push(replica.connect().await?);
        }
        let started = Instant::now();
        let requests = connections.iter_mut().enumerate().map(async |(number, connection)| {
            widgets.review(connection, &format!("/convert/{}/abcd{number:028}", widgets.target)).await
        });
        for response in futures::future::try_join_all(requests).await? {
            assert_eq!(response["result"]["status"], "Failure");
        }
        let allowed = started.elapsed().as_millis() / 250 + 1;
        let reads = bed.api_calls()?.iter().filter(|call| call.name.starts_with("abcd0000")).count();
        assert!((1..=allowed).contains(&(reads as u128)), "{reads} reads where {allowed} are allowed");
        Ok(())
    })
}

#[test]
fn a_terminated_replica_turns_unready_serves_on_and_then_exits_cleanly() -> Result<()> {
    shared(async |bed| {
        let widgets = Widgets::new(bed, "drain");
        widgets.install().await?;
        let mut replica = Standalone::start(bed, "drain", &["--drain-period=1h"]).await?;
        let (mut kept_alive, path) = (replica.connect().await?, widgets.wired_path().await?);

        replica.process.terminate();
        eventually("unreadiness", async || {
            ensure!(http::get(replica.metrics, "/readyz").await?.status == 503);
            Ok(())
        })
        .await?;
        let last = kept_alive.post(&path, widgets.review_body(1)).await?;
        assert_eq!(last.headers["connection"], "close");
        assert!(succeeded(&last.json()?["response"]));
        assert!(succeeded(&widgets.review(&mut replica.connect().await?, &path).await?));

        replica.process.terminate();
        assert_eq!(replica.process.exited().await?.code(), Some(0));
        Ok(())
    })
}

#[test]
fn a_new_certificate_is_presented_without_closing_a_connection() -> Result<()> {
    shared(async |bed| {
        let mut replica = Standalone::start(bed, "reload", &["--cert-reload-interval=100ms"]).await?;
        let mut opened_before = replica.connect().await?;
        replica.authority = write_certificate(&replica.tls_dir)?;
        eventually("the new certificate", async || replica.connect().await).await?;
        assert_eq!(opened_before.get("/").await?.status, 404);
        Ok(())
    })
}

#[test]
fn a_replica_that_cannot_list_is_alive_but_never_ready() -> Result<()> {
    shared(async |bed| {
        let without_rights = format!("--kubeconfig={}", bed.kubeconfig_for("default", "default").await?.display());
        let mut replica =
            Standalone::spawn(bed, "no-rights", &[&without_rights, "--otel-exporter-otlp-endpoint=127.0.0.1:1"])
                .await?;
        eventually("a refused listing", async || {
            ensure!(replica.process.log().contains("forbidden"), "{}", replica.process.log());
            Ok(())
        })
        .await?;
        assert_eq!(http::get(replica.metrics, "/healthz").await?.status, 200);
        assert_eq!(http::get(replica.metrics, "/readyz").await?.status, 503);
        assert_eq!(http::get(replica.metrics, "/debug/registry").await?.body, "[]");
        assert!(replica.process.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
        replica.process.terminate();
        assert_eq!(replica.process.exited().await?.code(), Some(0));
        Ok(())
    })
}

#[test]
fn a_bad_command_line_exits_with_its_cause() -> Result<()> {
    shared(async |bed| {
        let cases = [
            ("--no-such-flag", 2, "--no-such-flag"),
            ("--webhook-server-name=", 1, "--webhook-server-name is required"),
            ("--cache-label-selector=team=clay", 1, "LabelSelector as JSON"),
            ("--tls-cert-dir=missing", 1, "missing/tls.crt"),
        ];
        for (number, (arg, code, cause)) in cases.into_iter().enumerate() {
            let mut replica = Standalone::spawn(bed, &format!("bad-flag-{number}"), &[arg]).await?;
            assert_eq!(replica.process.exited().await?.code(), Some(code), "{arg}");
            assert!(replica.process.log().contains(cause), "{}", replica.process.log());
        }
        Ok(())
    })
}

#[test]
fn an_embedded_converter_answers_with_the_same_bytes() -> Result<()> {
    shared(async |bed| {
        let mut widgets = Widgets::new(bed, "embedded");
        widgets.spec_fields("v2")["notes"] =
            json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        widgets.config["spec"]["preservation"] = json!("Annotations");
        widgets.install().await?;
        let replica = Standalone::start(bed, "embedded", &[]).await?;
        let (mut connection, path) = (replica.connect().await?, widgets.wired_path().await?);
        let (crd, rules) = (widgets.live_crd().get().await?, &widgets.config["spec"]);
        let converter = conversion_engine::Converter::new(&crd, &serde_json::from_value(rules.clone())?)?;

        for (from, expected) in [("v2", "preserved.conversion"), ("v9", "Failure")] {
            let (from, to) = (widgets.api_version(from), widgets.api_version("v1"));
            let object = format!(r#"{{"apiVersion":"{from}","spec":{{"notes":[{{"z":1.50,"a":2}}],"capacity":1}}}}"#);
            let review = format!(r#"{{"request":{{"uid":"u","desiredAPIVersion":"{to}","objects":[{object}]}}}}"#);
            let served = connection.post(&path, review.clone()).await?.ok()?;
            assert!(served.contains(expected), "{served}");
            assert_eq!(String::from_utf8(converter.answer(review.as_bytes())?.body)?, served);
        }
        Ok(())
    })
}
