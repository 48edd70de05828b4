//! etcd, kube-apiserver and kube-controller-manager as child processes.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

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
/// Collecting garbage less often saves much of their CPU.
const GO_SETTINGS: [(&str, &str); 2] = [("GOGC", "600"), ("GOMEMLIMIT", "1536MiB")];

pub(crate) struct ControlPlane {
    pub sandbox: Arc<Sandbox>,
    pub programs: Programs,
    /// An administrator's.
    pub kubeconfig: PathBuf,
    pub client: Client,
    address: SocketAddr,
    etcd_address: SocketAddr,
    _etcd: Process,
    apiserver: Mutex<Option<Process>>,
    controller_manager: Mutex<Option<Process>>,
}

impl ControlPlane {
    /// Starts etcd, and writes what the other two need.
    pub async fn prepare(sandbox: Arc<Sandbox>, programs: Programs) -> Result<Self> {
        let (address, etcd_address, peer) = (sandbox.free_address()?, sandbox.free_address()?, sandbox.free_address()?);
        let etcd = sandbox.spawn(
            "etcd",
            sandbox.command(&programs.program("etcd")?).envs(GO_SETTINGS).args([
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
        Ok(Self {
            client: Client::try_from(setup::client_config(&kubeconfig).await?)?,
            sandbox,
            programs,
            kubeconfig,
            address,
            etcd_address,
            _etcd: etcd,
            apiserver: Mutex::default(),
            controller_manager: Mutex::default(),
        })
    }

    /// Starts the apiserver, after killing a running one, and waits until it is ready.
    pub async fn start_apiserver(&self) -> Result<()> {
        let args = [
            &format!("--etcd-servers=http://{}", self.etcd_address),
            &format!("--bind-address={}", self.address.ip()),
            &format!("--advertise-address={}", self.address.ip()),
            &format!("--secure-port={}", self.address.port()),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            // The `kubernetes` Service cannot have a loopback endpoint.
            "--endpoint-reconciler-type=none",
            "--egress-selector-config-file=egress.json",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=0",
        ];
        let ready = async || setup::probe_apiserver(&self.client).await;
        self.restart(&self.apiserver, "kube-apiserver", &[setup::APISERVER_FLAGS, &args].concat(), ready).await
    }

    /// Starts the controller manager, after killing a running one. Only the first start has a sign of life to wait for.
    pub async fn start_controller_manager(&self) -> Result<()> {
        let controllers = format!("--controllers={CONTROLLERS}");
        let args = [setup::CONTROLLER_MANAGER_FLAGS, &[&controllers]].concat();
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), "default");
        let working = async || Ok(accounts.get("default").await?);
        self.restart(&self.controller_manager, "kube-controller-manager", &args, working).await
    }

    async fn restart<T>(
        &self,
        slot: &Mutex<Option<Process>>,
        name: &str,
        args: &[&str],
        ready: impl AsyncFnMut() -> Result<T>,
    ) -> Result<()> {
        let mut slot = slot.lock().await;
        if let Some(running) = slot.as_mut() {
            running.kill().await?;
        }
        let process = self
            .sandbox
            .spawn(name, self.sandbox.command(&self.programs.program(name)?).envs(GO_SETTINGS).args(args))?;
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

    pub fn audit_log(&self) -> PathBuf {
        self.sandbox.dir.join("audit.log")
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
