//! `cargo xtask laws`: long runs of the model-based test, in process or on a real apiserver.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use conversion_laws::{Counts, SEEDS_PER_WORLD};
use conversion_laws_apiserver::play_world;
use conversion_testbed::{Cluster, Operator, Product, cargo};
use serde_json::json;

#[derive(clap::Args)]
pub struct Options {
    /// The seed of the first history. Without it, a random one is printed.
    #[arg(long)]
    seed: Option<u64>,
    /// How many consecutive seeds to play in process.
    #[arg(long, default_value_t = 10_000, conflicts_with = "apiserver")]
    histories: u64,
    /// Stop after this many breaches.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    breaches: u16,
    /// Play on a real apiserver, and check the stand-in against it.
    #[arg(long)]
    apiserver: bool,
    /// How long to keep starting histories on the apiserver. May be a fraction.
    #[arg(long, default_value = "10", value_parser = crate::drill::minutes, requires = "apiserver")]
    minutes: Duration,
    /// Take the operator, the server and convctl from this directory, and build nothing.
    #[arg(long, value_name = "DIRECTORY", requires = "apiserver")]
    binaries: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000_000));
    if options.apiserver {
        return tokio::runtime::Runtime::new()?.block_on(on_apiserver(seed, options));
    }
    // Only this package, so that the release build leaves out the Kubernetes client and the servers.
    let mut command = cargo();
    command.args(["run", "--release", "--package=conversion-laws", "--", &format!("--seed={seed}")]);
    Err(command
        .args([format!("--histories={}", options.histories), format!("--breaches={}", options.breaches)])
        .exec()
        .into())
}

async fn on_apiserver(mut seed: u64, options: &Options) -> Result<()> {
    println!("from seed {seed}");
    let product = options.binaries.as_deref().map_or_else(|| Product::build(&[]), Product::in_directory)?;
    let cluster = Cluster::start("laws", product).await?;
    println!("logs are in {}", cluster.log_dir().display());
    let _operator = Operator::start(&cluster, &[]).await?;
    let spec = json!({"default": true, "replicas": 1});
    let server = json!({"apiVersion": "terasky.com/v1alpha1", "kind": "ConversionWebhookServer", "metadata": {"name": "default"}, "spec": spec});
    cluster.apply(&server).await?.wait_for_condition("Ready", "True").await?;

    let (start, mut counts, mut breaches) = (Instant::now(), Counts::default(), 0);
    while breaches < options.breaches {
        match play_world(&cluster, seed).await {
            Ok(more) => counts += more,
            Err(error) => {
                println!("\n{error:#}\n");
                breaches += 1;
            }
        }
        println!("{:>5} s  {} histories", start.elapsed().as_secs(), counts.histories);
        seed += SEEDS_PER_WORLD;
        if start.elapsed() >= options.minutes {
            break;
        }
    }
    println!("\n{counts}{breaches} breaches");
    anyhow::ensure!(breaches == 0, "a law was broken, or the apiserver and its stand-in differ");
    Ok(())
}
