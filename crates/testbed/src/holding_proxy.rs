//! A way to the apiserver that holds one request back, so that a test can decide a race.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use http::Request;
use kube::{Client, client::Body};
use tokio::{sync::watch, task::JoinSet};

use crate::{Cluster, eventually, relay};

pub struct HoldingProxy {
    /// Leads through the proxy, with a ServiceAccount's rights.
    pub kubeconfig: PathBuf,
    /// The method and path to hold back. Each request that is being held has a receiver.
    blocked: watch::Sender<Option<String>>,
    _tasks: JoinSet<()>,
}

impl HoldingProxy {
    pub async fn start(cluster: &Cluster, namespace: &str, account: &str) -> Result<Self> {
        let blocked = watch::Sender::new(None);
        let shared = blocked.clone();
        let pass = move |upstream: Client, request: Request<Body>| {
            let what = Some(format!("{} {}", request.method(), request.uri().path()));
            let held = (*shared.borrow() == what).then(|| shared.subscribe());
            async move {
                if let Some(mut held) = held {
                    held.wait_for(|blocked| *blocked != what).await?;
                }
                Ok(upstream.send(request).await?)
            }
        };
        let (kubeconfig, tasks) = relay::start(cluster, namespace, account, pass).await?;
        Ok(Self { kubeconfig, blocked, _tasks: tasks })
    }

    pub fn block(&self, method: &str, path: &str) {
        self.blocked.send_replace(Some(format!("{method} {path}")));
    }

    /// Waits until a request is being held.
    pub async fn reached(&self) -> Result<()> {
        eventually("a request at the proxy", async || {
            ensure!(self.blocked.receiver_count() > 0, "nothing has asked for {:?}", *self.blocked.borrow());
            Ok(())
        })
        .await
    }

    pub fn lift(&self) {
        self.blocked.send_replace(None);
    }
}
