//! The whole test bed, and what a test can do to it.

use std::{
    fmt::Debug,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource,
    api::ListParams,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, UnixListener},
    process::Command,
    task::{JoinSet, spawn_blocking},
};

use crate::{
    ApiCall, Apiserver, Object, Package, Process, Product, Programs, Replica, Size, audit, balancer, chart,
    control_plane::{ControlPlane, egress_socket},
    egress::Egress,
    eventually,
    node::{NODE_NAME, Node},
    operator::{OPERATOR_NAME, OPERATOR_NAMESPACE},
    sandbox::Sandbox,
};

/// A running cluster with the chart's CRDs and RBAC, and no operator yet. Dropping it ends every process.
pub struct Cluster {
    pub(crate) control_plane: Arc<ControlPlane>,
    pub(crate) product: Product,
    pub(crate) egress: Arc<Egress>,
    _tasks: JoinSet<()>,
}

impl Cluster {
    /// `name` names the directory under `target/testbed/logs`.
    pub async fn start(name: &str, product: Product) -> Result<Self> {
        Self::start_sized(name, product, Size::default()).await
    }

    pub async fn start_sized(name: &str, product: Product, size: Size) -> Result<Self> {
        let programs = spawn_blocking(|| Programs::find_or_install(&[Package::CONTROL_PLANE])).await??;
        let manifests = spawn_blocking(|| chart::render(&Self::chart_values())).await??;
        let sandbox = Arc::new(Sandbox::new(name)?);
        let socket = UnixListener::bind(egress_socket(&sandbox))?;
        let control_plane = Arc::new(ControlPlane::prepare(sandbox, programs, size).await?);
        for apiserver in &control_plane.apiservers {
            control_plane.start_apiserver(apiserver).await?;
        }

        let (mut tasks, client) = (JoinSet::new(), &control_plane.client);
        if size.apiservers > 1 {
            tasks.spawn(balancer::serve(TcpListener::bind(control_plane.address).await?, Arc::clone(&control_plane)));
        }
        let (pods, secrets) = (mirror(client, &mut tasks), mirror(client, &mut tasks));
        let (services, slices) = (mirror(client, &mut tasks), mirror(client, &mut tasks));
        let node = Arc::new(Node::new(Arc::clone(&control_plane), product.webhook_server.clone(), pods, secrets));
        tasks.spawn(Arc::clone(&node).run());
        let egress = Arc::new(Egress { services, slices, node, processes: std::sync::Mutex::default() });
        tasks.spawn(Arc::clone(&egress).serve(socket));

        let cluster = Self { control_plane, product, egress, _tasks: tasks };
        cluster.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE_NAME}})).await?;
        cluster.create_namespace(OPERATOR_NAMESPACE).await?;
        // First, because the garbage collector takes up to 30 s to notice a kind that is added later.
        for manifest in manifests.iter().filter(|manifest| !chart::is_hook(manifest)) {
            if manifest["kind"] == "CustomResourceDefinition" || chart::is_rbac(manifest) {
                cluster.apply(manifest).await?;
            }
        }
        cluster.control_plane.start_controller_manager().await?;
        Ok(cluster)
    }

    /// The values that every cluster's CRDs and RBAC are rendered with.
    pub fn chart_values() -> Value {
        json!({"fullnameOverride": OPERATOR_NAME, "serviceAccount": {"name": OPERATOR_NAME}})
    }

    /// An administrator's client. It retries a 429, as kubectl does.
    pub fn client(&self) -> Client {
        self.control_plane.client.clone()
    }

    /// An administrator's client that retries nothing.
    pub fn strict_client(&self) -> Client {
        self.apiservers()[0].strict_client.clone()
    }

    /// The first is the one that every other method of the cluster uses.
    pub fn apiservers(&self) -> &[Apiserver] {
        &self.control_plane.apiservers
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    /// A kubeconfig with a ServiceAccount's rights.
    pub async fn kubeconfig_for(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        self.control_plane.kubeconfig_for(namespace, account).await
    }

    pub fn kubectl(&self) -> Result<PathBuf> {
        self.control_plane.programs.program("kubectl")
    }

    /// See [`Object::new`].
    pub fn object(&self, api_version: &str, kind: &str, name: &str) -> Object {
        Object::new(self.client(), api_version, kind, name)
    }

    /// Applies a manifest. For a CRD it also waits until the kind is served.
    pub async fn apply(&self, manifest: &Value) -> Result<Object> {
        let object = Object::of(self.client(), manifest)?;
        object.apply(manifest).await?;
        if manifest["kind"] == "CustomResourceDefinition" {
            object.wait_for_condition("Established", "True").await?;
        }
        Ok(object)
    }

    pub async fn create_namespace(&self, name: &str) -> Result<Object> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await
    }

    /// Waits until a server has exactly `count` ready pods that are not being deleted.
    pub async fn replicas(&self, server: &str, count: usize) -> Result<Vec<Replica>> {
        let of_server = ListParams::default().labels(&format!("app.kubernetes.io/instance={server}"));
        eventually(&format!("{count} ready replicas of {server}"), async || {
            let pods = Api::<Pod>::all(self.client()).list(&of_server).await?;
            let replicas: Vec<Replica> = pods.iter().filter_map(|pod| self.egress.node.replica(pod)).collect();
            let containers: Vec<_> =
                pods.iter().map(|pod| pod.status.as_ref().map(|status| &status.container_statuses)).collect();
            ensure!(replicas.len() == count, "its containers are {:#}", json!(containers));
            Ok(replicas)
        })
        .await
    }

    /// Makes local processes the endpoints of a Service, on each of its ports.
    pub fn route_service(&self, namespace: &str, name: &str, endpoints: Vec<SocketAddr>) {
        let mut processes = self.egress.processes.lock().expect("no panic under this lock");
        processes.insert((namespace.to_owned(), name.to_owned()), endpoints);
    }

    /// Every request that a ServiceAccount has made of the first apiserver so far, oldest first.
    pub fn api_calls(&self) -> Result<Vec<ApiCall>> {
        audit::read(&self.control_plane.audit_log(&self.apiservers()[0]))
    }

    /// A custom resource as etcd holds it. `name` is `<namespace>/<name>` for a namespaced kind.
    pub async fn stored(&self, group: &str, plural: &str, name: &str) -> Result<Value> {
        self.control_plane.read_etcd(&format!("/registry/{group}/{plural}/{name}")).await
    }

    /// Makes etcd forget every revision but the present one.
    pub async fn compact_etcd(&self) -> Result<()> {
        self.control_plane.compact_etcd().await
    }

    /// Kills the apiserver, starts it again and waits until it is ready.
    pub async fn restart_apiserver(&self) -> Result<()> {
        self.restart(&self.apiservers()[0]).await
    }

    /// [`Self::restart_apiserver`] for any of them.
    pub async fn restart(&self, apiserver: &Apiserver) -> Result<()> {
        self.control_plane.start_apiserver(apiserver).await
    }

    pub async fn restart_controller_manager(&self) -> Result<()> {
        self.control_plane.start_controller_manager().await
    }

    pub fn product(&self) -> &Product {
        &self.product
    }

    /// A loopback address for a process of the caller's.
    pub fn free_address(&self) -> Result<SocketAddr> {
        self.control_plane.sandbox.free_address()
    }

    /// Starts a program, with an empty environment, that cannot outlive the cluster. It logs to `<name>.log`.
    pub fn spawn(&self, name: &str, program: &Path, configure: impl FnOnce(&mut Command)) -> Result<Process> {
        let mut command = self.control_plane.sandbox.command(program);
        configure(&mut command);
        self.control_plane.sandbox.spawn(name, &mut command)
    }

    /// Holds a log for each process, also after the cluster has ended.
    pub fn log_dir(&self) -> &Path {
        &self.control_plane.sandbox.logs
    }

    /// A directory that ends with the cluster.
    pub fn scratch_dir(&self) -> &Path {
        &self.control_plane.sandbox.dir
    }

    /// The group of all the cluster's processes.
    pub fn process_group(&self) -> i32 {
        self.control_plane.sandbox.process_group()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // The tasks share the sandbox, and are only dropped some time after they are aborted.
        self.control_plane.sandbox.close();
    }
}

fn mirror<K>(client: &Client, tasks: &mut JoinSet<()>) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default()).default_backoff().reflect(writer);
    tasks.spawn(events.for_each(|_| async {}));
    store
}
