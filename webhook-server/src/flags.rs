//! The command line.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use conversion_api::{
    ServiceRef, TargetKind,
    names::is_fleet_service,
    validation::{is_dns_label, is_object_name},
};
use conversion_serving::{BindAddress, CommonFlags, flags::duration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

use crate::{loader::Scope, source::Mode, standalone::Settings, traces::TracingFlags};

const SYNC_WORKERS: u8 = 8;
const SHORTEST_RELOAD_INTERVAL: Duration = Duration::from_millis(100);

/// Answers ConversionReviews for the configs that are assigned to one ConversionWebhookServer.
#[derive(Parser, Debug)]
#[command(version)]
pub struct Flags {
    /// The ConversionWebhookServer that this replica belongs to. Required, unless it is standalone.
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    webhook_server_name: String,

    /// Run with no operator, behind the Service of this name in the pod's namespace.
    #[arg(long, value_name = "NAME", requires = "crds", conflicts_with = "webhook_server_name")]
    standalone_service: Option<String>,

    /// A CRD whose annotation has the rules that a standalone server serves; repeatable.
    #[arg(long = "crd", value_name = "NAME", requires = "standalone_service")]
    crds: Vec<String>,

    /// Have a standalone server present the certificate in --tls-cert-dir, and write nothing to the cluster.
    #[arg(long, requires = "standalone_service")]
    read_only: bool,

    /// Directory with tls.crt and tls.key.
    #[arg(long, value_name = "DIR", default_value = "/tls")]
    pub tls_cert_dir: PathBuf,

    /// Where conversions are served, over HTTPS.
    #[arg(long, value_name = "ADDRESS", default_value = ":9443")]
    pub conversion_bind_address: BindAddress,

    /// Where probes, metrics and /debug/registry are served, over plain HTTP.
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    pub metrics_bind_address: BindAddress,

    /// How often the certificate is read again.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    cert_reload_interval: Duration,

    /// A LabelSelector as JSON. Only the configs that match it are watched.
    #[arg(long, value_name = "JSON", default_value = "", hide_default_value = true)]
    cache_label_selector: String,

    /// How long to keep serving after SIGTERM, while the cluster stops routing to this pod.
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub drain_period: Duration,

    /// The most time that requests in flight get after that.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub shutdown_timeout: Duration,

    /// Give up a request after this long, if that is under 30s; 0 is the default.
    #[arg(long, value_name = "DURATION", default_value = "0", hide_default_value = true, value_parser = duration)]
    pub request_timeout: Duration,

    /// How many targets are read at once; 0 is the default.
    #[arg(long, value_name = "N", default_value_t = SYNC_WORKERS)]
    initial_sync_workers: u8,

    /// The largest request body. Requests in flight take up to three times this much memory.
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    pub max_request_bytes: usize,

    #[command(flatten)]
    pub tracing: TracingFlags,

    #[command(flatten)]
    pub common: CommonFlags,
}

impl Flags {
    fn scope(&self) -> Result<Scope> {
        ensure!(!self.webhook_server_name.is_empty(), "--webhook-server-name is required");
        let selector = match self.cache_label_selector.trim() {
            "" => Selector::default(),
            json => selector(json).context("--cache-label-selector must be a LabelSelector as JSON")?,
        };
        let enabled =
            [(TargetKind::Xrd, self.common.enable_xrd_support), (TargetKind::Crd, self.common.enable_crd_support)];
        let kinds = enabled.into_iter().filter_map(|(kind, enabled)| enabled.then_some(kind)).collect();
        let workers = Some(self.initial_sync_workers).filter(|workers| *workers > 0).unwrap_or(SYNC_WORKERS).into();
        Ok(Scope { server: self.webhook_server_name.clone(), selector, kinds, workers })
    }

    /// A mistake found here is a failed start (exit 1), not a usage error (exit 2).
    pub fn mode(&self) -> Result<Mode> {
        let Some(name) = self.standalone_service.clone() else { return self.scope().map(Mode::Fleet) };
        let namespace = std::env::var("POD_NAMESPACE").ok().filter(|it| is_dns_label(it));
        let namespace = namespace.context("a standalone server needs its namespace in POD_NAMESPACE")?;
        ensure!(
            is_dns_label(&name) && !is_fleet_service(&name),
            "--standalone-service cannot be {name:?}; choose another name"
        );
        if let Some(crd) = self.crds.iter().find(|crd| !is_object_name(crd)) {
            bail!("--crd {crd:?} is not the name of a CRD; use <plural>.<group>");
        }
        let service = ServiceRef { name, namespace, port: 443 };
        Ok(Mode::Standalone(Settings { crds: self.crds.clone(), service, is_read_only: self.read_only }))
    }

    pub fn cert_reload_interval(&self) -> Duration {
        self.cert_reload_interval.max(SHORTEST_RELOAD_INTERVAL)
    }
}

fn selector(json: &str) -> Result<Selector> {
    Ok(serde_json::from_str::<LabelSelector>(json)?.try_into()?)
}
