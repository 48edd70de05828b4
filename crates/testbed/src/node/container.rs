//! One run of a pod's container: the process, made from the pod's own spec, and its probes.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::{Container, EnvVar, Pod, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use tokio::time::{Instant, timeout};

use super::{CONTAINER_NAME, Node, volumes::Volumes};
use crate::{Process, http};

/// Far above a probe's own timeout, which a busy machine would miss.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn of(pod: &Pod) -> Option<&Container> {
    pod.spec.as_ref()?.containers.iter().find(|container| container.name == CONTAINER_NAME)
}

pub(super) fn named_port(container: &Container, name: &str) -> Option<i32> {
    let port = container.ports.iter().flatten().find(|port| port.name.as_deref() == Some(name))?;
    Some(port.container_port)
}

pub(super) struct Running {
    pub process: Process,
    /// `None` once it has passed.
    startup: Option<Prober>,
    readiness: Option<Prober>,
    liveness: Option<Prober>,
}

impl Running {
    pub async fn start(node: &Node, pod: &Pod, volumes: &Volumes, ports: &HashMap<i32, SocketAddr>) -> Result<Self> {
        let container = of(pod).context("the pod has no webhook-server container")?;
        let program = node.images.pull(container.image.as_deref().unwrap_or_default())?;
        let namespace = pod.namespace().unwrap_or_default();
        let account = pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref()).unwrap_or("default");

        let sandbox = &node.control_plane.sandbox;
        let mut command = sandbox.command(&program);
        command
            .args(container.args.iter().flatten().map(|arg| localise(arg, container, volumes, ports)))
            .envs(
                container.env.iter().flatten().filter_map(|variable| Some((&variable.name, value_of(variable, pod)?))),
            )
            .env("KUBECONFIG", node.control_plane.kubeconfig_for(&namespace, account).await?);
        let prober =
            |probe: &Option<Probe>| probe.as_ref().map(|probe| Prober::new(probe, container, ports)).transpose();
        Ok(Self {
            startup: prober(&container.startup_probe)?,
            readiness: prober(&container.readiness_probe)?,
            liveness: prober(&container.liveness_probe)?,
            process: sandbox.spawn(&format!("{namespace}.{}", pod.name_any()), &mut command)?,
        })
    }

    pub async fn is_ready(&mut self) -> bool {
        if self.startup.is_some() {
            return false;
        }
        let Some(probe) = &mut self.readiness else { return true };
        probe.poll().await;
        probe.has_passed && !probe.has_failed()
    }

    pub async fn is_live(&mut self) -> bool {
        self.startup.take_if(|probe| probe.has_passed);
        let Some(probe) = self.startup.as_mut().or(self.liveness.as_mut()) else { return true };
        probe.poll().await;
        !probe.has_failed()
    }
}

/// Points `--flag=:port` at the pod's loopback address for that port, and `--flag=/mount` at the volume's directory.
fn localise(arg: &str, container: &Container, volumes: &Volumes, ports: &HashMap<i32, SocketAddr>) -> String {
    let Some((flag, value)) = arg.split_once('=') else { return arg.to_owned() };
    if let Some(address) = value.strip_prefix(':').and_then(|port| ports.get(&port.parse().ok()?)) {
        return format!("{flag}={address}");
    }
    let mounted = container.volume_mounts.iter().flatten().find_map(|mount| {
        let below = std::path::Path::new(value).strip_prefix(&mount.mount_path).ok()?;
        Some(volumes.path(&mount.name).join(below))
    });
    mounted.map_or_else(|| arg.to_owned(), |path| format!("{flag}={}", path.display()))
}

fn value_of(variable: &EnvVar, pod: &Pod) -> Option<String> {
    match variable
        .value_from
        .as_ref()
        .and_then(|source| source.field_ref.as_ref())
        .map(|field| field.field_path.as_str())
    {
        Some("metadata.name") => Some(pod.name_any()),
        Some("metadata.namespace") => pod.namespace(),
        _ => variable.value.clone(),
    }
}

struct Prober {
    address: SocketAddr,
    path: String,
    period: Duration,
    failure_threshold: i32,
    due: Instant,
    failures: i32,
    has_passed: bool,
}

impl Prober {
    fn new(probe: &Probe, container: &Container, ports: &HashMap<i32, SocketAddr>) -> Result<Self> {
        let get = probe.http_get.as_ref().context("only HTTP probes are supported")?;
        let port = match &get.port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => named_port(container, name),
        };
        let seconds = |seconds: Option<i32>| Duration::from_secs(seconds.unwrap_or_default().unsigned_abs().into());
        Ok(Self {
            address: *port
                .and_then(|port| ports.get(&port))
                .context("a probe names a port that the container lacks")?,
            path: get.path.clone().unwrap_or_default(),
            period: seconds(probe.period_seconds),
            failure_threshold: probe.failure_threshold.unwrap_or(3),
            due: Instant::now() + seconds(probe.initial_delay_seconds),
            failures: 0,
            has_passed: false,
        })
    }

    fn has_failed(&self) -> bool {
        self.failures >= self.failure_threshold
    }

    /// Probes when it is due. The first success is looked for at every call, which spares each test a period.
    async fn poll(&mut self) {
        let is_due = Instant::now() >= self.due;
        if self.has_passed && !is_due {
            return;
        }
        let reply = timeout(PROBE_TIMEOUT, http::get(self.address, &self.path)).await;
        if matches!(reply, Ok(Ok(reply)) if reply.status < 400) {
            (self.has_passed, self.failures) = (true, 0);
        } else if is_due {
            self.failures += 1;
        }
        if is_due {
            self.due = Instant::now() + self.period;
        }
    }
}
