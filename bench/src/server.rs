//! One webhook server under measurement. It is known only by the flags and routes that all such servers have.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{
    Process, eventually,
    http::{self, Connection},
};

use crate::{Bench, wait::promptly};

/// The label of our own server.
pub const OURS: &str = "ours";
pub const NAMESPACE: &str = "default";
/// The chart's limit for a replica.
pub const MEMORY_LIMIT_MIB: f64 = 256.0;

pub struct Server {
    /// Also the name of the Service that its certificate is for.
    pub label: &'static str,
    pub address: SocketAddr,
    pub time_to_ready: Duration,
    pub usage: Usage,
    probes: SocketAddr,
    roots: String,
    _process: Process,
}

impl Server {
    pub async fn start(
        bench: &Bench<'_>,
        label: &'static str,
        program: &Path,
        server: &str,
        targets: usize,
    ) -> Result<Self> {
        let (address, probes) = (bench.cluster.free_address()?, bench.cluster.free_address()?);
        let certificate = write_certificate(bench, label)?;
        let started = Instant::now();
        let mut process = bench.cluster.spawn(&format!("{label}-{}", address.port()), program, |command| {
            command.args([
                format!("--webhook-server-name={server}"),
                format!("--kubeconfig={}", bench.cluster.kubeconfig().display()),
                format!("--tls-cert-dir={}", certificate.display()),
                format!("--conversion-bind-address={address}"),
                format!("--metrics-bind-address={probes}"),
                "--enable-xrd-support=false".to_owned(),
            ]);
        })?;
        let is_ready = async || http::get(probes, "/readyz").await?.ok();
        process.wait_until(label, async || Ok(promptly(is_ready).await)).await?;
        let time_to_ready = started.elapsed();
        let registry = http::get(probes, "/debug/registry").await?.json()?;
        let (loaded, failed): (Vec<_>, Vec<_>) =
            registry.as_array().into_iter().flatten().partition(|entry| entry["ready"] == true);
        ensure!(loaded.len() == targets, "{label} loaded {} of {targets} targets: {failed:#?}", loaded.len());
        let (usage, roots) = (Usage::of(&process)?, bench.authority.certificate());
        Ok(Self { label, address, time_to_ready, usage, probes, roots, _process: process })
    }

    /// Waits until the target's rules are loaded or refused.
    pub async fn wait_until_tried(&self, target: &str) -> Result<()> {
        eventually(target, async || {
            let registry = http::get(self.probes, "/debug/registry").await?.json()?;
            ensure!(registry.as_array().into_iter().flatten().any(|entry| entry["xrd"] == target), "it has no entry");
            Ok(())
        })
        .await
    }

    pub async fn connect(&self) -> Result<Connection> {
        Connection::over(self.handshake().await?).await
    }

    pub async fn handshake(&self) -> Result<impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send + use<>> {
        http::tls(self.address, &host(self.label), &self.roots).await
    }
}

fn host(service: &str) -> String {
    format!("{service}.{NAMESPACE}.svc")
}

/// Returns a directory with `tls.crt` and `tls.key` for a Service.
pub fn write_certificate(bench: &Bench<'_>, service: &str) -> Result<PathBuf> {
    let (dir, pair) = (bench.cluster.scratch_dir().join(service), bench.authority.issue(&[&host(service)])?);
    fs::create_dir_all(&dir)?;
    fs::write(dir.join("tls.crt"), pair.certificate)?;
    fs::write(dir.join("tls.key"), pair.key)?;
    Ok(dir)
}

/// What the kernel has counted for a process.
pub struct Usage(procfs::process::Process);

impl Usage {
    pub fn of(process: &Process) -> Result<Self> {
        let id = process.id().context("the process has exited")?;
        Ok(Self(procfs::process::Process::new(id.cast_signed())?))
    }

    /// User and system time of all threads, to the clock tick.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = self.0.stat()?;
        Ok(Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second()))
    }

    pub fn resident_mib(&self) -> Result<f64> {
        mib(self.0.status()?.vmrss)
    }

    /// Without the pages of the program's files, which the kernel shares and can drop.
    pub fn private_mib(&self) -> Result<f64> {
        mib(self.0.status()?.rssanon)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        mib(self.0.status()?.vmhwm)
    }
}

fn mib(kib: Option<u64>) -> Result<f64> {
    Ok(f64::from(u32::try_from(kib.context("the process has exited")?)?) / 1024.0)
}
