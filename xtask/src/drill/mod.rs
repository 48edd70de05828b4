//! `cargo xtask drill`: clients work at every version while faults come at random, and no field may be lost.

mod client;
mod edit;
mod faults;
mod fleet;
mod histories;
mod journal;
mod kind;
mod model;
mod report;
mod rollout;
mod schedule;
pub mod standalone;
pub mod upgrade;
mod writer;

use std::{cell::Cell, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use conversion_testbed::{Cluster, Product, Size};
use fastrand::Rng;
use futures::future::try_join_all;

use self::{
    client::Client,
    faults::Faults,
    journal::{Disturbance, Journal},
    kind::Preservation,
    report::Report,
    writer::Writer,
};

const APISERVERS: usize = 2;
const WRITERS: usize = 3;
const FIELDS_LOST: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    /// Chooses the faults and the writes. Without it, a random one is printed.
    #[arg(long)]
    seed: Option<u64>,
    /// How long to keep starting faults. May be a fraction.
    #[arg(long, default_value = "15", value_parser = minutes)]
    minutes: Duration,
    /// The config's spec.preservation. With None, fields must be lost.
    #[arg(long, value_enum, default_value = "Annotations", ignore_case = true)]
    preservation: Preservation,
    /// Serve the kind from a standalone server, with no operator.
    #[arg(long)]
    standalone: bool,
    /// Take the operator, the server and convctl from this directory, and build nothing.
    #[arg(long, value_name = "DIRECTORY")]
    binaries: Option<PathBuf>,
}

pub fn minutes(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse::<f64>()? * 60.0)?)
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("seed {seed}, preservation {:?}", options.preservation);
    let product = options.binaries.as_deref().map_or_else(|| Product::build(&[]), Product::in_directory)?;
    let cluster = Cluster::start_sized("drill", product, Size { apiservers: APISERVERS, ..Size::default() }).await?;
    println!("logs are in {}", cluster.log_dir().display());
    let mut rng = Rng::with_seed(seed);
    let faults = Faults::install(&cluster, &options, rng.fork()).await?;

    let journal = Journal::start();
    let ended = exercise(&cluster, &faults, &journal, rng, &options).await;
    verdict(&journal, ended)
}

fn verdict(journal: &Journal, ended: Result<()>) -> Result<ExitCode> {
    let report = Report::of(journal);
    println!("\n{report}");
    if report.has_lost_fields() {
        if let Err(error) = ended {
            eprintln!("the drill did not reach its end: {error:#}");
        }
        return Ok(ExitCode::from(FIELDS_LOST));
    }
    ended.context("the drill did not reach its end")?;
    Ok(if report.has_unexplained_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn exercise(
    cluster: &Cluster,
    faults: &Faults<'_>,
    journal: &Journal,
    mut rng: Rng,
    options: &Options,
) -> Result<()> {
    // Installing has just wired the CRD.
    journal.entries().disturbances.push((Disturbance::CrdChanged, Duration::ZERO..Duration::ZERO));
    let mut writers = Vec::new();
    for number in 1..=WRITERS {
        let client = Client::new(cluster, &format!("writer-{number}"), journal).await?;
        writers.push(Writer::start(client, journal, rng.fork()).await?);
    }
    let is_over = Cell::new(false);
    let injecting = async {
        faults.inject_until(options.minutes, journal).await?;
        is_over.set(true);
        Ok(())
    };
    let playing = async {
        // Their kinds come and go, which takes an operator.
        if !options.standalone {
            histories::play_until(&is_over, cluster, rng.u64(..1_000_000), &faults.outage, journal).await;
        }
        Ok(())
    };
    tokio::try_join!(injecting, playing, try_join_all(writers.iter_mut().map(|writer| writer.work_until(&is_over))))?;
    try_join_all(writers.iter_mut().map(Writer::audit)).await.map(drop)
}
