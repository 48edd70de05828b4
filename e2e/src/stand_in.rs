//! A JSON server behind TLS on loopback, for tests that play AWX or someone else's webhook.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use conversion_testbed::Authority;
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::rustls::{ServerConfig, crypto::ring};

use crate::Bed;

/// Dropping it stops the server.
pub struct StandIn {
    pub address: SocketAddr,
    /// The root that its certificate chains to, as PEM.
    pub root: String,
    _tasks: JoinSet<()>,
}

/// A status and a body, or `None` never to answer.
pub type Answer = Option<(u16, Value)>;

impl Bed {
    /// A redirect leads to `/redirected/`.
    pub async fn stand_in(
        &self,
        answer: impl Fn(&Request<Value>) -> Answer + Send + Sync + 'static,
    ) -> Result<StandIn> {
        let (address, authority) = (self.free_address()?, Authority::new("stand-in")?);
        let tls = server_config(&authority, address)?;
        let (listener, acceptor) = (TcpListener::bind(address).await?, TlsAcceptor::from(Arc::new(tls)));
        let (answer, mut tasks) = (Arc::new(answer), JoinSet::new());
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (answer, handshake) = (Arc::clone(&answer), acceptor.accept(stream));
                connections.spawn(async move {
                    let service = service_fn(|request| serve(&*answer, request));
                    http1::Builder::new().serve_connection(TokioIo::new(handshake.await.ok()?), service).await.ok()
                });
            }
        });
        Ok(StandIn { address, root: authority.certificate(), _tasks: tasks })
    }
}

pub(crate) fn server_config(authority: &Authority, address: SocketAddr) -> Result<ServerConfig> {
    let pair = authority.issue(&[&address.ip().to_string()])?;
    let chain = vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes())?];
    #[expect(deprecated, reason = "ring is the provider that the workspace builds")]
    let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?)?)
}

async fn serve(
    answer: impl Fn(&Request<Value>) -> Answer,
    request: Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.ok().and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
    let answer = answer(&Request::from_parts(head, body.unwrap_or_default()));
    let Some((status, body)) = answer else { return std::future::pending().await };
    let response = Response::builder().status(status).header(header::LOCATION, "/redirected/");
    let response = response.header(header::CONTENT_TYPE, "application/json");
    Ok(response
        .body(if body.is_null() { String::new() } else { body.to_string() })
        .expect("the response is well-formed"))
}
