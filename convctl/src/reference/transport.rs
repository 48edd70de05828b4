//! Carries one review to a reference and its answer back. Each runs on a thread of its own, so that one deadline fits all.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use conversion_api::validation::is_object_name;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use reqwest::{Certificate, Url};
use tokio::runtime::Runtime;

use crate::cluster::{self, Access, innermost};
use crate::compare::quote;
use crate::output::line;

const MAX_LOG_BYTES: usize = 2048;
const MAX_REPLY_MIB: usize = 64;
const MAX_REPLY_BYTES: usize = MAX_REPLY_MIB << 20;

pub enum Failure {
    /// This request failed, but the next may not.
    Dropped(String),
    Fatal(String),
}

type Reply = Result<Vec<u8>, Failure>;

pub struct Transport {
    /// For messages.
    pub name: String,
    requests: Sender<Vec<u8>>,
    replies: Receiver<Reply>,
    child: Option<Child>,
}

impl Transport {
    fn start(name: String, mut ask: impl FnMut(Vec<u8>) -> Reply + Send + 'static) -> Self {
        let ((requests, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || inbox.into_iter().try_for_each(|request| outbox.send(ask(request))));
        Self { name, requests, replies, child: None }
    }

    pub fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Reply {
        let sent = self.requests.send(request).map_err(|_| RecvTimeoutError::Disconnected);
        sent.and_then(|()| self.replies.recv_timeout(timeout)).unwrap_or_else(|_| {
            let hint = if self.child.is_some() { "check that it flushes each line, or " } else { "" };
            Err(Failure::Fatal(format!("it gave no answer in {timeout:?}; {hint}raise --against-timeout")))
        })
    }

    pub fn command(command: &str) -> Result<Self> {
        let words = shlex::split(command).context("--against-command has a quote that is not closed")?;
        let (program, arguments) = words.split_first().context("--against-command is empty; name a program")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot start `{program}`; correct --against-command"))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, output), log) = pipes.context("the command has no pipes")?;
        let mut log = Some(thread::spawn(move || end_of(log)));
        let mut output = BufReader::new(output);
        let ask = move |mut request: Vec<u8>| {
            request.push(b'\n');
            let mut reply = Vec::new();
            let read = input
                .write_all(&request)
                .and_then(|()| (&mut output).take(MAX_REPLY_BYTES as u64 + 1).read_until(b'\n', &mut reply));
            match read {
                Ok(0) | Err(_) => {
                    let said = log.take().and_then(|log| log.join().ok()).unwrap_or_default();
                    Err(Failure::Fatal(format!("it ended without an answer; it must answer line after line{said}")))
                }
                Ok(length) if length > MAX_REPLY_BYTES => Err(too_long()),
                Ok(_) => Ok(reply),
            }
        };
        let mut transport = Self::start(format!("the command `{program}`"), ask);
        transport.child = Some(child);
        Ok(transport)
    }

    pub fn http(url: &str, ca: Option<&Path>, server_name: Option<&str>) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = parsed.context("--against needs a URL such as https://localhost:9443/convert")?;
        let name = format!("the webhook at {}{}", url.origin().ascii_serialization(), url.path());
        #[expect(deprecated, reason = "ring is the one provider that is built in")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
        if let Some(path) = ca {
            let pem = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            client =
                client.tls_certs_only(roots.with_context(|| format!("{} holds no PEM certificate", path.display()))?);
        } else if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        if let Some(server_name) = server_name {
            let addresses = url.socket_addrs(|| None).with_context(|| format!("cannot find {name}"))?;
            url.set_host(Some(server_name)).context("--against-server-name is not a host name")?;
            client = client.resolve_to_addrs(server_name, &addresses);
        }
        let (client, runtime) = (client.build().context("cannot set up TLS; pass --against-ca")?, runtime()?);
        Ok(Self::start(name, move |request| {
            runtime.block_on(async {
                let sent = client.post(url.clone()).header("content-type", "application/json").body(request).send();
                let response = sent.await.map_err(|error| {
                    let remedy = "check --against, and for TLS --against-ca and --against-server-name";
                    Failure::Dropped(format!("{}; {remedy}", innermost(&error)))
                })?;
                read_body(http::Response::from(response), "check the URL's path").await
            })
        }))
    }

    /// The apiserver's proxy takes the review to the Service as it is, so nothing is stored.
    pub fn cluster(access: &Access, crd: &str) -> Result<Self> {
        let runtime = runtime()?;
        let (client, definition) = runtime.block_on(async {
            let cluster = access.connect().await?;
            let crd = cluster::reference(conversion_api::TargetKind::Crd, crd)?;
            anyhow::Ok((cluster.client()?, cluster.target_and_definition(&crd).await?.1))
        })?;
        let wiring = &definition["spec"]["conversion"]["webhook"]["clientConfig"];
        if let Some(url) = wiring["url"].as_str() {
            bail!("the cluster's {crd} is wired to a URL and not to a Service; pass --against {url}");
        }
        let service = &wiring["service"];
        let (namespace, name) = (service["namespace"].as_str().zip(service["name"].as_str()))
            .ok_or_else(|| anyhow!("the cluster's {crd} has no conversion webhook; check the context"))?;
        ensure!(is_object_name(namespace) && is_object_name(name), "{crd} is wired to no valid Service");
        let (port, path) = (service["port"].as_u64().unwrap_or(443), service["path"].as_str().unwrap_or("/"));
        let route = format!("/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy{path}");
        let remedy = format!("check that its pods are ready, and that you may create services/proxy in {namespace}");
        Ok(Self::start(format!("the Service {namespace}/{name}"), move |review| {
            runtime.block_on(async {
                let request = http::Request::post(&route).header("content-type", "application/json");
                let request = request.body(Body::from(review)).map_err(|error| Failure::Fatal(error.to_string()))?;
                let response = client.send(request).await.map_err(|error| Failure::Dropped(innermost(&error)))?;
                read_body(response, &remedy).await
            })
        }))
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Conversion code often logs each object, so only its last words are shown, and only if it ends.
fn end_of(mut log: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; MAX_LOG_BYTES]);
    while let Ok(length @ 1..) = log.read(&mut chunk) {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(MAX_LOG_BYTES));
    }
    String::from_utf8_lossy(&kept).lines().flat_map(|text| ["\n  ".to_owned(), line(text)]).collect()
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

fn too_long() -> Failure {
    Failure::Fatal(format!("its answer is over {MAX_REPLY_MIB} MiB; check that it is a conversion webhook"))
}

async fn read_body<B>(response: http::Response<B>, remedy: &str) -> Reply
where
    B: BodyExt<Error: std::error::Error + Send + Sync + 'static>,
{
    let status = response.status();
    let body = match Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await {
        Ok(body) => body.to_bytes().to_vec(),
        Err(error) if error.is::<LengthLimitError>() => return Err(too_long()),
        Err(error) => return Err(Failure::Dropped(innermost(&*error))),
    };
    if status.is_success() {
        return Ok(body);
    }
    let said = quote(Some(&String::from_utf8_lossy(&body).trim().into()));
    Err(Failure::Dropped(format!("it answered {status}, {said}; {remedy}")))
}
