//! How each program of the node bed is configured and started.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::{KUBERNETES_SERVICE_IP, NODE_IP, PAUSE_IMAGE, POD_RANGE, SERVICE_RANGE};
use crate::{Process, Programs, sandbox::Sandbox, setup};

const CNI_DIRECTORIES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

pub(super) struct Daemons {
    pub sandbox: Sandbox,
    pub programs: Programs,
}

impl Daemons {
    /// Returns an administrator's kubeconfig.
    pub fn write_credentials(&self) -> Result<PathBuf> {
        setup::write_credentials(&self.sandbox, format!("{NODE_IP}:6443").parse()?, &[KUBERNETES_SERVICE_IP])
    }

    pub fn etcd(&self) -> Result<Process> {
        self.start("etcd", &["--data-dir=etcd", "--logger=zap"])
    }

    pub fn apiserver(&self) -> Result<Process> {
        let args = [
            "--etcd-servers=http://127.0.0.1:2379",
            &format!("--bind-address={NODE_IP}"),
            &format!("--advertise-address={NODE_IP}"),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            "--kubelet-preferred-address-types=InternalIP",
            "--kubelet-client-certificate=admin.crt",
            "--kubelet-client-key=admin.key",
        ];
        self.start("kube-apiserver", &[setup::APISERVER_FLAGS, &args].concat())
    }

    pub fn controller_manager(&self) -> Result<Process> {
        let args = [
            "--flex-volume-plugin-dir=/var/lib/kubelet/flex",
            // A busy machine must not pass for a dead node.
            "--node-monitor-grace-period=10m",
        ];
        self.start("kube-controller-manager", &[setup::CONTROLLER_MANAGER_FLAGS, &args].concat())
    }

    pub fn scheduler(&self) -> Result<Process> {
        self.start("kube-scheduler", &["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"])
    }

    pub fn containerd(&self) -> Result<Process> {
        let bridge = json!({
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": true,
            "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": POD_RANGE},
        });
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        self.sandbox.write("pods.conflist", network.to_string())?;
        // A JSON string is a TOML string.
        let (plugins, networks) = (json!(cni_plugins()?), json!(self.sandbox.dir));
        let config = format!(
            r#"version = 2
            [plugins."io.containerd.internal.v1.opt"]
            path = "/var/lib/containerd/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{PAUSE_IMAGE}"
            restrict_oom_score_adj = true
            cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}
            "#
        );
        self.sandbox.write("containerd.toml", config)?;
        self.start("containerd", &["--config=containerd.toml"])
    }

    pub fn kubelet(&self) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": NODE_IP,
            "authentication": {"x509": {"clientCAFile": "ca.crt"}},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            // It changes no setting of the machine, and asks for no more than its caller has.
            "protectKernelDefaults": true,
            "oomScoreAdj": 0,
            "maxOpenFiles": getrlimit(Resource::Nofile).maximum,
            "failSwapOn": false,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/flex",
            // An image that was collected could not be pulled again.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "100Mi"},
        });
        self.sandbox.write("kubelet.yaml", config.to_string())?;
        self.start("kubelet", &["--kubeconfig=kubeconfig", "--config=kubelet.yaml", &format!("--node-ip={NODE_IP}")])
    }

    pub fn proxy(&self) -> Result<Process> {
        let args = [
            "--kubeconfig=kubeconfig",
            "--proxy-mode=iptables",
            &format!("--cluster-cidr={POD_RANGE}"),
            // Leaves the machine's connection table as it is.
            "--conntrack-max-per-core=0",
            "--oom-score-adj=0",
        ];
        self.start("kube-proxy", &args)
    }

    fn start(&self, name: &str, args: &[&str]) -> Result<Process> {
        let mut command = self.sandbox.command(&self.programs.program(name)?);
        // For runc, iptables and mount.
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        self.sandbox.spawn(name, command.args(args))
    }
}

pub(super) fn cni_plugins() -> Result<PathBuf> {
    let mut candidates = env::var_os("CNI_PATH").map(PathBuf::from).into_iter().chain(CNI_DIRECTORIES.map(Into::into));
    candidates
        .find(|directory| directory.join("bridge").is_file())
        .context("the node bed needs the CNI plugins: install them, or name their directory in CNI_PATH")
}
