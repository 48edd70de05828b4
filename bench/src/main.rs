//! `cargo xtask bench`: what conversion costs, on loopback, beside another webhook server if one is given.

mod costly;
mod flood;
mod growth;
mod list;
mod load;
mod memory;
mod own;
mod reviews;
mod scale;
mod server;
mod stalls;
mod standalone;
mod table;
mod tree;
mod wait;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use conversion_testbed::{Authority, Cluster, Product, Size};
use conversion_workloads::Workload;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use server::Server;

/// How many objects are sent to the apiserver at once while a part sets up.
const SETUP_CONCURRENCY: usize = 8;
/// With 1,000 CRDs of two versions, an apiserver holds about 2 GiB.
const CONTROL_PLANE_MIB: u32 = 8 << 10;

/// Measures the webhook server and the operator on loopback, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure. By default, all but `scale` and `own`.
    parts: Vec<Part>,
    /// Another webhook server with the same flags, to measure in turn with ours.
    #[arg(long, value_name = "BINARY")]
    peer: Option<PathBuf>,
    /// Take our binaries from this directory, and build none.
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// How many turns each server gets at each case. The median counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=25))]
    rounds: u8,
    /// How long a turn lasts.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..=60_000))]
    turn_ms: u64,
    /// For `own`: files with a CRD, its config, and one object at two versions.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// CPU and latency of reviews.
    Reviews,
    /// What preservation adds.
    Preservation,
    /// Reviews of an object of your own, by your rules.
    Own,
    /// Ten times the object size, rules or configs.
    Growth,
    /// An uncached list through the apiserver.
    List,
    /// Large and costly reviews, and slow and idle clients.
    Flood,
    /// A replica's memory among many CRDs.
    Memory,
    /// A standalone replica's memory, and how soon it is ready.
    Standalone,
    /// The operator with 1,000 configs.
    Scale,
    /// convctl on a repository of many CRDs and manifests.
    Tree,
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut options = Options::parse();
    conversion_serving::raise_open_file_limit();
    if options.parts.is_empty() {
        options.parts =
            Part::value_variants().iter().copied().filter(|part| !matches!(part, Part::Scale | Part::Own)).collect();
    }
    options.peer = options.peer.map(std::fs::canonicalize).transpose()?;
    let product = options.binaries.as_deref().map_or_else(|| Product::build(&[]), Product::in_directory)?;
    for part in &options.parts {
        // What one part leaves in a cluster would weigh on the next.
        let bench = async || -> Result<_> {
            let cluster = Cluster::start_sized(
                "bench",
                product.clone(),
                Size { memory_mib: CONTROL_PLANE_MIB, ..Size::default() },
            )
            .await?;
            Ok(Bench { cluster, authority: Authority::new("bench")?, options: &options })
        };
        match part {
            Part::Reviews => reviews::against_peer(&bench().await?).await,
            Part::Preservation => reviews::preservation(&bench().await?).await,
            Part::Own => own::run(&bench().await?).await,
            Part::Growth => growth::run(&bench().await?).await,
            Part::List => list::run(&bench().await?).await,
            Part::Flood => flood::run(&bench().await?).await,
            Part::Memory => memory::run(&bench().await?).await,
            Part::Standalone => standalone::run(&bench().await?).await,
            Part::Scale => scale::run(&bench().await?).await,
            Part::Tree => tree::run(&product.convctl, options.rounds),
        }?;
    }
    Ok(())
}

/// A cluster with no operator, where servers are started by hand.
struct Bench<'o> {
    cluster: Cluster,
    authority: Authority,
    options: &'o Options,
}

impl Bench<'_> {
    fn turn(&self) -> Duration {
        Duration::from_millis(self.options.turn_ms)
    }

    /// Declares a server, and assigns these workloads to it.
    async fn install(&self, server: &str, workloads: &[Workload]) -> Result<()> {
        self.cluster.apply(&server_manifest(server)).await?;
        self.apply_all(workloads.iter().map(Workload::crd)).await?;
        self.apply_all(workloads.iter().map(|workload| workload.config(server))).await
    }

    async fn apply_all(&self, manifests: impl Iterator<Item = Value>) -> Result<()> {
        let apply = async |manifest: Value| self.cluster.apply(&manifest).await.map(drop);
        stream::iter(manifests).map(apply).buffer_unordered(SETUP_CONCURRENCY).try_collect().await
    }

    /// A replica of ours, once it has loaded this many targets.
    async fn ours(&self, server: &str, targets: usize) -> Result<Server> {
        Server::start(self, server::OURS, &self.cluster.product().webhook_server, server, targets).await
    }

    /// Ours, and then the peer's if there is one.
    async fn contenders(&self, server: &str, targets: usize) -> Result<Vec<Server>> {
        let mut servers = vec![self.ours(server, targets).await?];
        if let Some(peer) = &self.options.peer {
            servers.push(Server::start(self, "peer", peer, server, targets).await?);
        }
        Ok(servers)
    }
}

fn server_manifest(name: &str) -> Value {
    let (metadata, spec) = (json!({"name": name}), json!({"replicas": 1}));
    json!({"apiVersion": "terasky.com/v1alpha1", "kind": "ConversionWebhookServer", "metadata": metadata, "spec": spec})
}
