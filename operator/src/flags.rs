//! The command line, and the settings that follow from it.

use clap::Parser;
use conversion_api::TargetKind;
use conversion_api::validation::ServerPolicy;
use conversion_serving::{BindAddress, CommonFlags};
use kube::Client;

use crate::admission::AdmissionFlags;
use crate::install::Task;
use crate::migrations::HookPolicy;

const WORKERS: u8 = 4;
const DEFAULT_IMAGE: &str = concat!("declarative-conversion-webhook-server:", env!("CARGO_PKG_VERSION"));

/// Runs conversion webhook servers, and wires CRDs and Crossplane XRDs to them.
#[derive(Debug, Parser)]
#[command(name = "conversion-operator", version)]
pub struct Flags {
    /// Where to serve /metrics over plain HTTP; 0 for nowhere.
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    pub metrics_bind_address: BindAddress,
    /// Where to serve /healthz and /readyz; 0 for nowhere.
    #[arg(long, default_value = ":8081", value_name = "ADDRESS")]
    pub health_probe_bind_address: BindAddress,
    /// Reconcile only while holding a Lease, so that several replicas can run.
    #[arg(long)]
    pub leader_elect: bool,
    /// The image for servers that do not name one.
    #[arg(long, default_value = DEFAULT_IMAGE, value_name = "IMAGE")]
    default_webhook_server_image: String,
    /// The ClusterRole to bind to the ServiceAccount that is made for each server.
    #[arg(long, default_value = "declarative-conversion-operator-webhook-server-role", value_name = "NAME")]
    webhook_server_cluster_role: String,
    /// The only namespaces, besides the operator's, where servers may run. By default, any.
    #[arg(long, default_value = "", value_name = "A,B,...", hide_default_value = true)]
    webhook_server_namespaces: String,
    /// Serve the rules that a CRD or an XRD carries in its own annotation.
    #[arg(long)]
    enable_packaged_rules: bool,
    /// Keep an XRD's wiring through someone else's write, as a CRD's is kept.
    #[arg(long, default_value_t = true)]
    enable_xrd_conversion_guard: bool,
    /// How many objects each controller works on at once; 0 is the default.
    #[arg(long, default_value_t = WORKERS, value_name = "N")]
    max_concurrent_reconciles: u8,
    /// The kinds in which a StorageMigration may rewrite ownerReferences, such as configmaps or deployments.apps.
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    pub owner_reference_kinds: Vec<String>,
    #[command(flatten)]
    pub admission: AdmissionFlags,
    #[command(flatten)]
    pub common: CommonFlags,
    #[command(flatten)]
    pub hooks: HookPolicy,
    /// Run to its end instead of the operator.
    #[command(subcommand)]
    pub task: Option<Task>,
}

/// What the installer has decided.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Settings {
    pub policy: ServerPolicy,
    pub server_role: String,
    pub xrd_support: bool,
    pub crd_support: bool,
    pub packaged_rules: bool,
    pub guards_xrd_wiring: bool,
    pub workers: usize,
}

impl Flags {
    pub fn settings(&self, client: &Client) -> Settings {
        let namespace = std::env::var("POD_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
        let allowed = self.webhook_server_namespaces.split(',').map(str::trim).filter(|name| !name.is_empty());
        let image = Some(self.default_webhook_server_image.as_str()).filter(|image| !image.is_empty());
        Settings {
            policy: ServerPolicy {
                operator_namespace: namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
                allowed_namespaces: allowed.map(str::to_owned).collect(),
                default_image: image.unwrap_or(DEFAULT_IMAGE).to_owned(),
            },
            server_role: self.webhook_server_cluster_role.clone(),
            xrd_support: self.common.enable_xrd_support,
            crd_support: self.common.enable_crd_support,
            packaged_rules: self.enable_packaged_rules,
            guards_xrd_wiring: self.enable_xrd_conversion_guard,
            workers: Some(self.max_concurrent_reconciles).filter(|workers| *workers > 0).unwrap_or(WORKERS).into(),
        }
    }
}

impl Settings {
    /// Why configs of this kind are not served, if they are not.
    pub fn switched_off(&self, kind: TargetKind) -> Option<String> {
        let (enabled, flag) = match kind {
            TargetKind::Crd => (self.crd_support, "--enable-crd-support"),
            TargetKind::Xrd => (self.xrd_support, "--enable-xrd-support"),
        };
        (!enabled).then(|| format!("{kind} support is switched off; start the operator with {flag}=true"))
    }

    #[cfg(test)]
    pub fn example() -> Self {
        let policy = ServerPolicy {
            operator_namespace: "conv".into(),
            allowed_namespaces: Vec::new(),
            default_image: DEFAULT_IMAGE.into(),
        };
        Self {
            policy,
            server_role: "reader".into(),
            xrd_support: true,
            crd_support: true,
            packaged_rules: false,
            guards_xrd_wiring: true,
            workers: 1,
        }
    }
}
