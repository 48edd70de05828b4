//! `cargo xtask e2e-node`: installs the packaged chart and the images in a cluster with real pods, and tests them.

mod backups;
mod cluster;
mod fleet;
mod hooks;
mod inventory;
mod kit;
mod status;
mod suite;
mod vendor;

use std::{env, ffi::OsString, path::PathBuf, process::Command, sync::LazyLock, time::Instant};

use anyhow::{Context, Result, ensure};
use conversion_testbed::NodeBed;
use tokio::runtime::Runtime;

use self::{cluster::Cluster, kit::Kit};
use crate::image::Profile;

#[derive(clap::Args)]
pub struct Options {
    /// The profile to build the binaries in.
    #[arg(long, value_enum, default_value_t = Profile::Dev)]
    profile: Profile,
    /// Take that profile's binaries from this directory, and build nothing.
    #[arg(long, value_name = "DIRECTORY")]
    binaries: Option<PathBuf>,
    /// Use the cluster in KUBECONFIG, not the node bed. It must be a throwaway one.
    #[arg(long, requires = "load_with", conflicts_with = "command")]
    existing_cluster: bool,
    /// A shell command that loads an image into that cluster, such as 'kind load image-archive'. The archive's path is
    /// added to it.
    #[arg(long, value_name = "COMMAND", requires = "existing_cluster")]
    load_with: Option<String>,
    /// Marks the second run of this program, inside the node bed's namespaces.
    #[arg(long, hide = true)]
    isolated: bool,
    /// Run this on the node bed in place of the suite, with the images loaded and KUBECONFIG set.
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<()> {
    if options.isolated {
        return Runtime::new()?.block_on(on_node_bed(&options.command));
    }
    let build = || Kit::build(options.profile, options.binaries.as_deref());
    if let Some(load_with) = &options.load_with {
        let kubeconfig = env::var_os("KUBECONFIG").context("--existing-cluster needs KUBECONFIG to name a file")?;
        let kit = build()?;
        return Runtime::new()?.block_on(test(kubeconfig.into(), &kit, load_with));
    }
    NodeBed::prepare()?;
    build()?;
    let again = [env::current_exe()?.into(), "e2e-node".into(), "--isolated".into(), "--".into()];
    let status = NodeBed::isolate(&[&again, options.command.as_slice()].concat())?;
    ensure!(status.success(), "the run on the node bed failed ({status})");
    Ok(())
}

async fn on_node_bed(command: &[OsString]) -> Result<()> {
    let kit = Kit::built()?;
    step("Starting the node bed");
    let bed = NodeBed::start().await?;
    println!("    its logs are in {}", bed.log_dir().display());
    let Some((program, args)) = command.split_first() else {
        return test(bed.kubeconfig().to_owned(), &kit, NodeBed::LOAD_IMAGE).await;
    };
    kit.load_images(NodeBed::LOAD_IMAGE)?;
    let status = Command::new(program).args(args).env("KUBECONFIG", bed.kubeconfig()).status();
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(status.success(), "{} failed ({status})", program.display());
    Ok(())
}

async fn test(kubeconfig: PathBuf, kit: &Kit, load_with: &str) -> Result<()> {
    let cluster = Cluster::connect(kubeconfig).await?;
    // Helm 3 does not wait for a custom resource.
    let helm = cluster.helm(&["version", "--short"]).await?;
    ensure!(
        !helm.starts_with("v3."),
        "the suite needs Helm 4: take Helm {} off PATH to have it installed",
        helm.trim()
    );
    suite::refuse_a_cluster_in_use(&cluster).await?;
    kit.load_images(load_with)?;
    let outcome = Box::pin(suite::run(&cluster, kit)).await;
    if outcome.is_err() {
        eprintln!("{}", cluster.describe(&suite::NAMESPACES).await);
    }
    outcome
}

fn step(title: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("==> [{:3} s] {title}", START.elapsed().as_secs());
}
