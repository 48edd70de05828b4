//! Stands in for the scheduler and the kubelet: each Pod with a `webhook-server` container runs as a local process.

mod container;
mod crash;
mod images;
mod pod;
mod volumes;

use std::{
    collections::{HashMap, HashSet},
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{ResourceExt, runtime::reflector::Store};
use serde_json::Value;
use tokio::task::JoinSet;

use self::images::Images;
use crate::{control_plane::ControlPlane, http};

pub(crate) const NODE_NAME: &str = "testbed";
const CONTAINER_NAME: &str = "webhook-server";
const TICK: Duration = Duration::from_millis(100);
/// The apiserver refuses loopback endpoints, so pods report addresses from this reserved range. Nothing dials them.
const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub(crate) struct Node {
    control_plane: Arc<ControlPlane>,
    images: Images,
    pods: Store<Pod>,
    secrets: Store<Secret>,
    /// Where each pod's ports really are, by its reported IP and port.
    addresses: Mutex<HashMap<(String, i32), SocketAddr>>,
    /// The names of pods whose container is killed and kept down.
    killed: Mutex<HashSet<String>>,
}

/// A webhook-server pod, and the loopback addresses that stand for its ports.
#[derive(Clone, Debug)]
pub struct Replica {
    pub namespace: String,
    pub name: String,
    /// HTTPS.
    pub conversion: SocketAddr,
    /// Probes, metrics and `/debug/registry`.
    pub metrics: SocketAddr,
}

impl Replica {
    pub async fn registry(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(http::get(self.metrics, "/debug/registry").await?.json()?)?)
    }

    pub async fn metrics(&self) -> Result<String> {
        http::get(self.metrics, "/metrics").await?.ok()
    }
}

impl Node {
    pub fn new(control_plane: Arc<ControlPlane>, program: PathBuf, pods: Store<Pod>, secrets: Store<Secret>) -> Self {
        let images = Images::new(program);
        Self { control_plane, images, pods, secrets, addresses: Mutex::default(), killed: Mutex::default() }
    }

    /// Runs every pod that appears. Dropping the future kills them.
    pub async fn run(self: Arc<Self>) {
        let (mut seen, mut workers) = (HashSet::new(), JoinSet::new());
        let mut next_ip = FIRST_POD_IP.to_bits();
        loop {
            for pod in self.pods.state() {
                if container::of(&pod).is_some() && seen.insert(pod.uid()) {
                    workers.spawn(pod::Worker::new(Arc::clone(&self), pod, Ipv4Addr::from_bits(next_ip)).run());
                    next_ip += 1;
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }

    pub fn local_address(&self, pod_ip: &str, port: i32) -> Option<SocketAddr> {
        self.addresses().get(&(pod_ip.to_owned(), port)).copied()
    }

    /// The pod's addresses, if it is ready and not being deleted.
    pub fn replica(&self, pod: &Pod) -> Option<Replica> {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        status.container_statuses.as_ref()?.first().filter(|container| container.ready)?;
        let address =
            |name| self.local_address(status.pod_ip.as_ref()?, container::named_port(container::of(pod)?, name)?);
        Some(Replica {
            namespace: pod.namespace()?,
            name: pod.name_any(),
            conversion: address("conversion")?,
            metrics: address("metrics")?,
        })
    }

    fn killed(&self) -> MutexGuard<'_, HashSet<String>> {
        self.killed.lock().expect("no panic under this lock")
    }

    fn addresses(&self) -> MutexGuard<'_, HashMap<(String, i32), SocketAddr>> {
        self.addresses.lock().expect("no panic under this lock")
    }
}
