//! A pod's spans, as a collector receives them.

use std::{fs, net::SocketAddr};

use anyhow::{Result, ensure};
use e2e::{Authority, Bed, Replica, Widgets, eventually, shared};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value},
    trace::v1::{ResourceSpans, Span, status::StatusCode},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
    task::JoinSet,
};
use tonic::{
    Request, Response, Status,
    transport::{Certificate, Identity, Server, ServerTlsConfig},
};

const SERVER: &str = "traced";
const CALLER_SPAN: u8 = 0xca;
/// Reviews are told apart by the byte that their trace's id repeats.
const LONG: u8 = 0x11;
const FAILING: u8 = 0x22;
const UNSAMPLED: u8 = 0x33;

#[derive(Default)]
struct Received {
    batches: Vec<ResourceSpans>,
    /// While set, calls are counted and never answered.
    stalled_calls: Option<usize>,
}

#[derive(Clone, Default)]
struct Collector(watch::Sender<Received>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        if request.metadata().get("tenant").is_none_or(|tenant| tenant != "ours") {
            return Err(Status::unauthenticated("no tenant"));
        }
        if self.0.send_if_modified(|received| received.stalled_calls.as_mut().map(|calls| *calls += 1).is_some()) {
            std::future::pending::<()>().await;
        }
        self.0.send_modify(|received| received.batches.extend(request.into_inner().resource_spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    /// Serves with mutual TLS, and returns the variables that a client needs for that.
    fn serve(&self, bed: &Bed, address: SocketAddr, tasks: &mut JoinSet<Result<()>>) -> Result<Vec<Value>> {
        let authority = Authority::new("collector")?;
        let (own, client) =
            (authority.issue(&[&address.ip().to_string()])?, authority.issue(&["client.example.test"])?);
        let tls = ServerTlsConfig::new()
            .identity(Identity::from_pem(own.certificate, own.key))
            .client_ca_root(Certificate::from_pem(authority.certificate()));
        let service = TraceServiceServer::new(self.clone());
        let serving = Server::builder().tls_config(tls)?.add_service(service).serve(address);
        tasks.spawn(async { Ok(serving.await?) });

        let files = [
            ("TRACES_CERTIFICATE", authority.certificate()),
            ("CLIENT_CERTIFICATE", client.certificate),
            ("CLIENT_KEY", client.key),
        ];
        let variable = |(name, pem)| {
            let path = bed.scratch_dir().join(format!("collector-{name}"));
            fs::write(&path, pem)?;
            Ok(json!({"name": format!("OTEL_EXPORTER_OTLP_{name}"), "value": path}))
        };
        files.into_iter().map(variable).collect()
    }

    fn spans(&self) -> Vec<Span> {
        let received = self.0.borrow();
        received.batches.iter().flat_map(|batch| &batch.scope_spans).flat_map(|scope| scope.spans.clone()).collect()
    }
}

#[test]
fn spans_join_the_callers_trace_are_flushed_at_exit_and_never_hold_up_a_review() -> Result<()> {
    shared(async |bed| {
        let (collector, address, mut tasks) = (Collector::default(), bed.free_address()?, JoinSet::new());
        let mut variables = collector.serve(bed, address, &mut tasks)?;
        variables.extend([
            json!({"name": "OTEL_EXPORTER_OTLP_HEADERS", "value": "tenant=ours"}),
            json!({"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "cluster=bed"}),
            json!({"name": "OTEL_EXPORTER_OTLP_TIMEOUT", "value": "3600000"}),
            // So that only a full batch or the exit sends anything.
            json!({"name": "OTEL_BSP_SCHEDULE_DELAY", "value": "3600000"}),
            json!({"name": "OTEL_BSP_MAX_QUEUE_SIZE", "value": "128"}),
        ]);
        let args =
            [&format!("--otel-exporter-otlp-endpoint={address}"), "--otel-trace-sample-ratio=0", "--drain-period=0"];
        let server = bed.ready_server(SERVER, &json!({"extraArgs": args, "extraEnv": variables})).await?;
        let widgets = Widgets::new(bed, SERVER).on(SERVER);
        widgets.install().await?;

        let replica = bed.replicas(SERVER, 1).await?.remove(0);
        let mut failing: Value = serde_json::from_str(&widgets.review_body(50))?;
        failing["request"]["objects"][45]["apiVersion"] = widgets.api_version("secret-version").into();
        failing["request"]["objects"][45]["metadata"]["name"] = "secret-name".into();
        assert_eq!(review(&widgets, &replica, UNSAMPLED, &widgets.review_body(1)).await?, "Success");
        assert_eq!(review(&widgets, &replica, LONG, &widgets.review_body(50)).await?, "Success");
        assert_eq!(review(&widgets, &replica, FAILING, &failing.to_string()).await?, "Failure");
        assert_eq!(collector.spans(), []);
        let pod = bed.object("v1", "Pod", &format!("{}/{}", replica.namespace, replica.name));
        pod.delete().await?;
        pod.wait_until_gone().await?;
        check_spans(&collector, &widgets);

        collector.0.send_modify(|received| received.stalled_calls = Some(0));
        let replica = bed.replicas(SERVER, 1).await?.remove(0);
        eventually("reviews while the collector hangs", async || {
            let is_hanging = collector.0.borrow().stalled_calls > Some(0);
            // More spans than the queue holds.
            for _ in 0..6 {
                assert_eq!(review(&widgets, &replica, LONG, &widgets.review_body(32)).await?, "Success");
            }
            ensure!(is_hanging, "the collector has not been called");
            Ok(())
        })
        .await?;

        for object in [widgets.live_crd(), widgets.live_config(), server] {
            object.delete().await?;
        }
        Ok(())
    })
}

/// The status of a review that is sent as part of a trace.
async fn review(widgets: &Widgets<'_>, replica: &Replica, trace: u8, body: &str) -> Result<Value> {
    let hex = |byte: u8, times| format!("{byte:02x}").repeat(times);
    let parent = format!("00-{}-{}-{}", hex(trace, 16), hex(CALLER_SPAN, 8), hex((trace != UNSAMPLED).into(), 1));
    let (path, length) = (widgets.wired_path().await?, body.len());
    let headers = format!("host: localhost\r\nconnection: close\r\ntraceparent: {parent}\r\ncontent-length: {length}");
    let mut stream = widgets.handshake(replica).await?;
    stream.write_all(format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).await?;
    stream.flush().await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    let mut reply: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1)?;
    Ok(reply["response"]["result"]["status"].take())
}

fn check_spans(collector: &Collector, widgets: &Widgets<'_>) {
    let spans = collector.spans();
    assert_eq!(spans.len(), (1 + 32) + (1 + 32 + 1), "{spans:#?}");
    assert!(!format!("{spans:?}").contains("secret"), "{spans:#?}");
    let has_failed = |span: &Span| span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error);
    for (trace, result, failures) in [(LONG, "success", 0), (FAILING, "error", 2)] {
        let spans: Vec<_> = spans.iter().filter(|span| span.trace_id == [trace; 16]).collect();
        let (review, objects) = spans.split_last().unwrap();
        assert_eq!((review.name.as_str(), &review.parent_span_id[..]), ("ConversionReview", &[CALLER_SPAN; 8][..]));
        assert_eq!(texts(&review.attributes, ["target", "result"]), [widgets.target.as_str(), result]);
        assert!(objects.iter().all(|span| span.name == "Convert" && span.parent_span_id == review.span_id));
        let attributes = texts(&objects[0].attributes, ["target", "from_version", "to_version"]);
        assert_eq!(attributes, [widgets.target.as_str(), "v1", "v2"]);
        assert_eq!(spans.iter().filter(|span| has_failed(span)).count(), failures);
    }

    let batch = collector.0.borrow().batches[0].clone();
    let resource = batch.resource.unwrap().attributes;
    assert_eq!(
        texts(&resource, ["service.name", "server", "cluster"]),
        ["declarative-conversion-webhook-server", SERVER, "bed"]
    );
    assert_eq!(batch.scope_spans[0].scope.as_ref().unwrap().name, "declarative-conversion-operator/webhook-server");
}

fn texts<'a, const N: usize>(attributes: &'a [KeyValue], keys: [&str; N]) -> [&'a str; N] {
    keys.map(|key| {
        let attribute = attributes.iter().find(|attribute| attribute.key == key);
        match attribute.and_then(|attribute| attribute.value.as_ref()?.value.as_ref()) {
            Some(any_value::Value::StringValue(text)) => text.as_str(),
            other => panic!("{key} is {other:?}"),
        }
    })
}
