//! Watches each server's few Secrets by name, so that the operator never lists Secrets or holds another's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use conversion_api::watch::watch_by_name;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::core::ApiResource;
use tokio::task::JoinSet;

use super::owned::Slot;
use crate::context::lock;
use crate::queue::Queue;

pub struct SecretWatches {
    client: Client,
    servers: Arc<Queue<String>>,
    watches: Mutex<BTreeMap<String, Watched>>,
}

struct Watched {
    secrets: Vec<Slot>,
    _tasks: JoinSet<()>,
}

impl SecretWatches {
    pub fn new(client: Client, servers: Arc<Queue<String>>) -> Self {
        Self { client, servers, watches: Mutex::default() }
    }

    /// From now on, reconciles `server` whenever one of exactly these Secrets changes.
    pub fn set(&self, server: &str, secrets: Vec<Slot>) {
        let mut watches = lock(&self.watches);
        if secrets.is_empty() {
            watches.remove(server);
        } else if watches.get(server).is_none_or(|watched| watched.secrets != secrets) {
            let tasks = secrets.iter().map(|secret| self.watch(server, secret)).collect();
            watches.insert(server.to_owned(), Watched { secrets, _tasks: tasks });
        }
    }

    fn watch(&self, server: &str, secret: &Slot) -> impl Future<Output = ()> + use<> {
        let (queue, server) = (Arc::clone(&self.servers), server.to_owned());
        let (resource, changed) = (ApiResource::erase::<Secret>(&()), move || queue.add(server.clone()));
        watch_by_name(self.client.clone(), resource, secret.namespace.clone(), secret.name.clone(), changed)
    }
}
