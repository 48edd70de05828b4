//! A way to the apiserver on which a test decides when each request goes on.

use std::path::PathBuf;

use anyhow::Result;
use http::{Request, Response, header::HOST};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::{Client, client::Body};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{Cluster, setup::client_config};

/// Hands each request to `pass`, with a client that has a ServiceAccount's rights. Returns a kubeconfig that leads
/// here, and the tasks that serve it.
pub(crate) async fn start<F>(
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    pass: impl Fn(Client, Request<Body>) -> F + Clone + Send + Sync + 'static,
) -> Result<(PathBuf, JoinSet<()>)>
where
    F: Future<Output = Result<Response<Body>>> + Send + 'static,
{
    let upstream = Client::try_from(client_config(&cluster.kubeconfig_for(namespace, account).await?).await?)?;
    let address = cluster.free_address()?;
    let listener = TcpListener::bind(address).await?;
    let kubeconfig = cluster.scratch_dir().join(format!("relay-{}.kubeconfig", address.port()));
    let config = json!({
        "current-context": "relay",
        "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{address}")}}],
    });
    std::fs::write(&kubeconfig, config.to_string())?;

    let service = service_fn(move |request: Request<Incoming>| {
        let (upstream, pass) = (upstream.clone(), pass.clone());
        async move {
            let (mut head, body) = request.into_parts();
            head.headers.remove(HOST);
            pass(upstream, Request::from_parts(head, Body::from(body.collect().await?.to_bytes()))).await
        }
    });
    let mut tasks = JoinSet::new();
    tasks.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    Ok((kubeconfig, tasks))
}
