//! The node bed: a one-node cluster whose pods are real, run by the kubelet and containerd and reached through
//! kube-proxy. It needs root. [`NodeBed::isolate`] runs a program in namespaces that end with it, and there that
//! program calls [`NodeBed::start`].

mod daemons;
mod isolation;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitStatus,
};

use anyhow::{Context, Result, ensure};
use kube::Client;
use tokio::process::Command;

use self::daemons::Daemons;
use crate::{Object, Package, Process, Programs, condition, sandbox::Sandbox, setup, write_image};

const NODE_IP: &str = "10.200.0.1";
const POD_RANGE: &str = "10.244.0.0/24";
const POD_GATEWAY: &str = "10.244.0.1";
const SERVICE_RANGE: &str = "10.96.0.0/24";
const KUBERNETES_SERVICE_IP: &str = "10.96.0.1";
const PAUSE_IMAGE: &str = "localhost/pause:node-bed";
const SYSTEM_PROGRAMS: [&str; 6] = ["containerd", "ctr", "runc", "iptables", "ip", "unshare"];

/// A running cluster with nothing installed in it.
pub struct NodeBed {
    kubeconfig: PathBuf,
    _processes: Vec<Process>,
    daemons: Daemons,
}

impl NodeBed {
    /// The command line that loads an image, once the archive's path is added.
    pub const LOAD_IMAGE: &str = "ctr --namespace k8s.io images import";

    /// Checks that this machine can run the bed, and installs Kubernetes, which cannot be done in isolation.
    pub fn prepare() -> Result<()> {
        isolation::check_machine()?;
        let programs = Programs::find_or_install(&[Package::NODE])?;
        for name in SYSTEM_PROGRAMS {
            programs.program(name).with_context(|| format!("the node bed needs {name} on PATH"))?;
        }
        daemons::cni_plugins().map(drop)
    }

    /// Runs a command line where it may call [`Self::start`]. Nothing is left afterwards, even if this process is
    /// killed. Call it from the main thread, because the namespaces end with the calling thread.
    pub fn isolate(command_line: &[OsString]) -> Result<ExitStatus> {
        isolation::run(command_line)
    }

    /// Starts the cluster, and waits until it can run a pod and route to a Service.
    pub async fn start() -> Result<Self> {
        ensure!(isolation::is_isolated(), "the node bed starts only under NodeBed::isolate");
        let daemons =
            Daemons { sandbox: Sandbox::new("node-bed")?, programs: Programs::find_or_install(&[Package::NODE])? };
        let kubeconfig = daemons.write_credentials()?;
        let client = Client::try_from(setup::client_config(&kubeconfig).await?)?;

        let (etcd, mut containerd, mut apiserver) = (daemons.etcd()?, daemons.containerd()?, daemons.apiserver()?);
        let pause = daemons.sandbox.dir.join("pause.tar");
        write_image(&pause, &[PAUSE_IMAGE.into()], &[daemons.programs.program("sleep")?], &["infinity"])?;
        let load = format!("{} {}", Self::LOAD_IMAGE, pause.display());
        containerd.wait_until("containerd", async || shell(&load).await).await?;
        apiserver.wait_until("kube-apiserver", async || setup::probe_apiserver(&client).await).await?;

        let (mut controller_manager, scheduler) = (daemons.controller_manager()?, daemons.scheduler()?);
        let (mut kubelet, mut proxy) = (daemons.kubelet()?, daemons.proxy()?);
        let node = Object::new(client, "v1", "Node", "node");
        let ready = async || {
            let node = node.get().await?;
            ensure!(condition(&node, "Ready")["status"] == "True", "{}", condition(&node, "Ready"));
            Ok(())
        };
        kubelet.wait_until("the node", ready).await?;
        let untainted = async || {
            let taints = node.get().await?["spec"]["taints"].take();
            ensure!(taints.is_null(), "its taints are {taints}");
            Ok(())
        };
        controller_manager.wait_until("the node to take pods", untainted).await?;
        let routed = format!("iptables --table nat --list-rules KUBE-SERVICES | grep -F {KUBERNETES_SERVICE_IP}/32");
        proxy.wait_until("kube-proxy", async || shell(&routed).await).await?;

        let processes = vec![kubelet, proxy, scheduler, controller_manager, apiserver, containerd, etcd];
        Ok(Self { kubeconfig, _processes: processes, daemons })
    }

    /// An administrator's. It works only inside the bed's namespaces.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Holds a log for each daemon, also after the cluster has ended.
    pub fn log_dir(&self) -> &Path {
        &self.daemons.sandbox.logs
    }
}

async fn shell(line: &str) -> Result<()> {
    let output = Command::new("sh").args(["-c", line]).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
