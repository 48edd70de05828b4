//! etcd, kube-apiserver and kube-controller-manager as child processes.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{Process, Programs, audit, http, sandbox::Sandbox, setup};

/// Loopback, so that nothing that dials a ClusterIP can leave the machine.
const SERVICE_RANGE: &str = "127.96.0.0/20";
/// The node lifecycle controller is left out: it would mark our node dead, which sends no heartbeats.
const CONTROLLERS: &str = "clusterrole-aggregation,deployment,disruption,endpoint,endpointslice,garbagecollector,\
                           horizontalpodautoscaling,job,namespace,replicaset,root-ca-cert-publisher,serviceaccount";

/// How much of a control plane there is.
#[derive(Clone, Copy)]
pub struct Size {
    /// With several, the operator and the pods reach them through a load balancer.
    pub apiservers: usize,
    /// For each process. One that needs more does little but collect garbage.
    pub memory_mib: u32,
}

impl Default for Size {
    fn default() -> Self {
        Self { apiservers: 1, memory_mib: 1536 }
    }
}

impl Size {
    /// Collecting garbage less often saves much of their CPU.
    fn go_settings(self) -> [(&'static str, String); 2] {
        [("GOGC", "600".to_owned()), ("GOMEMLIMIT", format!("{}MiB", self.memory_mib))]
    }
}

pub(crate) struct ControlPlane {
    pub sandbox: Arc<Sandbox>,
    pub programs: Programs,
    /// An administrator's.
    pub kubeconfig: PathBuf,
    pub client: Client,
    /// The administrator and the controller manager use the first.
    pub apiservers: Vec<Apiserver>,
    /// Where ServiceAccounts connect: to the only apiserver, or to the balancer.
    pub address: SocketAddr,
    size: Size,
    etcd_address: SocketAddr,
    _etcd: Process,
    controller_manager: Mutex<Option<Process>>,
}

/// One of a cluster's apiservers, which share its etcd.
pub struct Apiserver {
    /// An administrator's client. It retries a 429, as kubectl does.
    pub client: Client,
    /// An administrator's client that retries nothing.
    pub strict_client: Client,
    /// It logs to `<name>.log`.
    pub name: String,
    address: SocketAddr,
    process: Mutex<Option<Process>>,
    is_ready: AtomicBool,
}

impl Apiserver {
    async fn new(kubeconfig: &std::path::Path, number: usize, address: SocketAddr) -> Result<Self> {
        let mut config = setup::client_config(kubeconfig).await?;
        config.cluster_url = format!("https://{address}").parse()?;
        let client = Client::try_from(config.clone())?;
        config.default_retry = false;
        Ok(Self {
            client,
            strict_client: Client::try_from(config)?,
            name: if number == 0 { "kube-apiserver".to_owned() } else { format!("kube-apiserver-{number}") },
            address,
            process: Mutex::default(),
            is_ready: AtomicBool::new(false),
        })
    }
}

impl ControlPlane {
    /// Starts etcd, and writes what the other two need.
    pub async fn prepare(sandbox: Arc<Sandbox>, programs: Programs, size: Size) -> Result<Self> {
        let (address, etcd_address, peer) = (sandbox.free_address()?, sandbox.free_address()?, sandbox.free_address()?);
        let etcd = sandbox.spawn(
            "etcd",
            sandbox.command(&programs.program("etcd")?).envs(size.go_settings()).args([
                "--data-dir=etcd",
                "--logger=zap",
                "--unsafe-no-fsync",
                &format!("--listen-client-urls=http://{etcd_address}"),
                &format!("--advertise-client-urls=http://{etcd_address}"),
                &format!("--listen-peer-urls=http://{peer}"),
                &format!("--initial-advertise-peer-urls=http://{peer}"),
                &format!("--initial-cluster=default=http://{peer}"),
            ]),
        )?;

        sandbox.write("audit-policy.json", audit::policy().to_string())?;
        sandbox.write("egress.json", egress_selector(&sandbox).to_string())?;
        let kubeconfig = setup::write_credentials(&sandbox, address, &[])?;
        let mut apiservers = vec![Apiserver::new(&kubeconfig, 0, address).await?];
        for number in 1..size.apiservers {
            apiservers.push(Apiserver::new(&kubeconfig, number, sandbox.free_address()?).await?);
        }
        Ok(Self {
            client: apiservers[0].client.clone(),
            address: if size.apiservers > 1 { sandbox.free_address()? } else { address },
            sandbox,
            programs,
            kubeconfig,
            apiservers,
            size,
            etcd_address,
            _etcd: etcd,
            controller_manager: Mutex::default(),
        })
    }

    /// Starts an apiserver, after killing it if it runs, and waits until it is ready.
    pub async fn start_apiserver(&self, apiserver: &Apiserver) -> Result<()> {
        let Apiserver { client, name, address, process, is_ready, .. } = apiserver;
        let args = [
            &format!("--etcd-servers=http://{}", self.etcd_address),
            &format!("--bind-address={}", address.ip()),
            &format!("--advertise-address={}", address.ip()),
            &format!("--secure-port={}", address.port()),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            // The `kubernetes` Service cannot have a loopback endpoint.
            "--endpoint-reconciler-type=none",
            "--egress-selector-config-file=egress.json",
            "--audit-policy-file=audit-policy.json",
            &format!("--audit-log-path={}", self.audit_log(apiserver).display()),
            "--audit-log-maxsize=0",
        ];
        let ready = async || setup::probe_apiserver(client).await;
        is_ready.store(false, Ordering::Relaxed);
        self.restart(process, ("kube-apiserver", name), &[setup::APISERVER_FLAGS, &args].concat(), ready).await?;
        is_ready.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn ready_addresses(&self) -> Vec<SocketAddr> {
        let ready = self.apiservers.iter().filter(|apiserver| apiserver.is_ready.load(Ordering::Relaxed));
        ready.map(|apiserver| apiserver.address).collect()
    }

    /// Starts the controller manager, after killing a running one. Only the first start has a sign of life to wait for.
    pub async fn start_controller_manager(&self) -> Result<()> {
        let controllers = format!("--controllers={CONTROLLERS}");
        let args = [setup::CONTROLLER_MANAGER_FLAGS, &[&controllers]].concat();
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), "default");
        let working = async || Ok(accounts.get("default").await?);
        let name = "kube-controller-manager";
        self.restart(&self.controller_manager, (name, name), &args, working).await
    }

    async fn restart<T>(
        &self,
        slot: &Mutex<Option<Process>>,
        (program, name): (&str, &str),
        args: &[&str],
        ready: impl AsyncFnMut() -> Result<T>,
    ) -> Result<()> {
        let mut slot = slot.lock().await;
        if let Some(running) = slot.as_mut() {
            running.kill().await?;
        }
        let process = self.sandbox.spawn(
            name,
            self.sandbox.command(&self.programs.program(program)?).envs(self.size.go_settings()).args(args),
        )?;
        slot.insert(process).wait_until(name, ready).await.map(drop)
    }

    /// Writes a kubeconfig that acts as a ServiceAccount, as a pod's mounted token does.
    pub async fn kubeconfig_for(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 7 * 86_400}});
        let issued: Value = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace)
            .create_subresource("token", account, &kube::api::PostParams::default(), &request)
            .await
            .with_context(|| format!("cannot get a token for the ServiceAccount {namespace}/{account}"))?;
        let user = json!({"token": issued["status"]["token"]});
        let name = format!("{account}-{:08x}.kubeconfig", fastrand::u32(..));
        self.sandbox.write(&name, setup::kubeconfig(&self.sandbox, self.address, &user, namespace))
    }

    /// The JSON that etcd holds under `key`.
    pub async fn read_etcd(&self, key: &str) -> Result<Value> {
        let request = json!({"key": BASE64_STANDARD.encode(key)}).to_string();
        let range = http::Connection::plain(self.etcd_address).await?.post("/v3/kv/range", request).await?.json()?;
        let value = range["kvs"][0]["value"].as_str().with_context(|| format!("etcd holds nothing under {key}"))?;
        Ok(serde_json::from_slice(&BASE64_STANDARD.decode(value)?)?)
    }

    pub async fn compact_etcd(&self) -> Result<()> {
        let mut etcd = http::Connection::plain(self.etcd_address).await?;
        let now = etcd.post("/v3/maintenance/status", "{}").await?.json()?["header"]["revision"].take();
        etcd.post("/v3/kv/compaction", json!({"revision": now}).to_string()).await?.ok().map(drop)
    }

    pub fn audit_log(&self, apiserver: &Apiserver) -> PathBuf {
        self.sandbox.dir.join(format!("{}.audit", apiserver.name))
    }
}

pub(crate) fn egress_socket(sandbox: &Sandbox) -> PathBuf {
    sandbox.dir.join("egress.sock")
}

fn egress_selector(sandbox: &Sandbox) -> Value {
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{
            "name": "cluster",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": egress_socket(sandbox)}}},
        }],
    })
}
