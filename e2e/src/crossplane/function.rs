//! A composition function whose one desired resource is its input. It copies bytes, so it needs no generated code.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use conversion_testbed::Authority;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Response, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::stand_in::server_config;

pub const NAME: &str = "emit";
/// A flag for compression, and the length.
const FRAME_HEADER_BYTES: usize = 5;

#[derive(Message)]
struct RunRequest {
    #[prost(bytes = "vec", tag = "4")]
    input: Vec<u8>,
}

#[derive(Message)]
struct RunResponse {
    #[prost(message, optional, tag = "2")]
    desired: Option<State>,
}

#[derive(Clone, PartialEq, Message)]
struct State {
    #[prost(btree_map = "string, message", tag = "2")]
    resources: std::collections::BTreeMap<String, Resource>,
}

#[derive(Clone, PartialEq, Message)]
struct Resource {
    #[prost(bytes = "vec", tag = "1")]
    resource: Vec<u8>,
    #[prost(bool, tag = "3")]
    ready: bool,
}

/// Dropping it stops the server.
pub struct Function {
    pub address: SocketAddr,
    _tasks: JoinSet<()>,
}

impl Function {
    pub async fn start(address: SocketAddr, authority: &Authority) -> Result<Self> {
        let mut tls = server_config(authority, address)?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let (listener, acceptor) = (TcpListener::bind(address).await?, TlsAcceptor::from(Arc::new(tls)));
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service_fn(run)).await.ok()
                });
            }
        });
        Ok(Self { address, _tasks: tasks })
    }
}

async fn run(request: Request<Incoming>) -> Result<Response<impl Body<Data = Bytes, Error = Infallible>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let resource = RunRequest::decode(body.get(FRAME_HEADER_BYTES..).unwrap_or_default())?.input;
    let resources = [("part".to_owned(), Resource { resource, ready: true })].into();
    let message = RunResponse { desired: Some(State { resources }) }.encode_to_vec();
    let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
    let body = Full::new(Bytes::from(frame)).with_trailers(std::future::ready(Some(Ok(trailers))));
    Ok(Response::builder().header(CONTENT_TYPE, "application/grpc").body(body)?)
}
