//! `cargo xtask upgrade`: the drill's clients work while the cluster goes from an earlier release to this one.

use std::{cell::Cell, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use conversion_testbed::{Cluster, Product};
use fastrand::Rng;
use futures::future::try_join_all;

use super::{
    WRITERS,
    client::Client,
    journal::{Disturbance, Journal},
    kind::{self, Preservation, VERSIONS},
    minutes,
    rollout::{Release, Rollout},
    verdict,
    writer::Writer,
};

#[derive(clap::Args)]
pub struct Options {
    /// Holds the earlier release's conversion-operator and webhook-server.
    #[arg(long, value_name = "DIRECTORY")]
    from: PathBuf,
    /// Afterwards go back to the earlier release, as `helm rollback` does.
    #[arg(long)]
    roll_back: bool,
    /// Chooses the writes. Without it, a random one is printed.
    #[arg(long)]
    seed: Option<u64>,
    /// How long the clients work at each stage. May be a fraction.
    #[arg(long, default_value = "0.25", value_parser = minutes)]
    minutes: Duration,
    /// The config's spec.preservation. With None, fields must be lost.
    #[arg(long, value_enum, default_value = "Annotations", ignore_case = true)]
    preservation: Preservation,
    /// The storage version.
    #[arg(long, default_value = "v2", value_parser = VERSIONS)]
    stored: String,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("seed {seed}, preservation {:?}, {} stored", options.preservation, options.stored);
    let earlier = Release { tag: "earlier", product: Product::in_directory(&options.from)? };
    let present = Release { tag: "present", product: Product::build(&[])? };
    let cluster = Cluster::start("upgrade", present.product.clone()).await?;
    println!("logs are in {}", cluster.log_dir().display());
    let storage = VERSIONS.iter().position(|version| *version == options.stored).context("no such version")?;
    let config = kind::configs(options.preservation)?.remove(0);

    let journal = Journal::start();
    let installing = Rollout::install(&cluster, &journal, &earlier, &config, storage, options.minutes);
    let rollout = journal.during(Disturbance::CrdChanged, installing).await?;
    let way_back = options.roll_back.then_some(&earlier);
    let ended = exercise(&cluster, &journal, rollout, &present, way_back, Rng::with_seed(seed)).await;
    verdict(&journal, ended)
}

async fn exercise(
    cluster: &Cluster,
    journal: &Journal,
    mut rollout: Rollout<'_>,
    present: &Release,
    way_back: Option<&Release>,
    mut rng: Rng,
) -> Result<()> {
    let mut working = Vec::new();
    let mut start_writer =
        async |name: &str| Writer::start(Client::new(cluster, name, journal).await?, journal, rng.fork()).await;
    for number in 1..=WRITERS {
        working.push(start_writer(&format!("writer-{number}")).await?);
    }
    // After each stage one more client stops for good, so that some objects stay as that stage wrote them.
    let mut stopped = Vec::new();
    let mut stages = vec![Stage::Stay, Stage::ApplyCrds, Stage::Mix(present), Stage::Finish];
    stages.extend(way_back.into_iter().flat_map(|earlier| [Stage::Mix(earlier), Stage::Finish]));
    for (number, stage) in stages.into_iter().enumerate() {
        working.push(start_writer(&format!("stage-{number}")).await?);
        let is_over = Cell::new(false);
        let changing = async {
            match stage {
                Stage::Stay => rollout.stay().await,
                Stage::ApplyCrds => rollout.apply_crds(present).await?,
                Stage::Mix(release) => rollout.start(release).await?,
                Stage::Finish => rollout.finish().await?,
            }
            is_over.set(true);
            Ok(())
        };
        tokio::try_join!(changing, try_join_all(working.iter_mut().map(|writer| writer.work_until(&is_over))))?;
        stopped.extend(working.pop());
        try_join_all(working.iter_mut().chain(&mut stopped).map(Writer::audit)).await?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Stage<'r> {
    Stay,
    ApplyCrds,
    Mix(&'r Release),
    Finish,
}
