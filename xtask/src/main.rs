//! Developer tasks, run as cargo xtask.

mod check;
mod crds;
mod demo;
mod dist;
mod drill;
mod e2e_node;
mod image;
mod laws;
#[cfg(test)]
mod links;
mod quickstart;
mod record;

use std::{ffi::OsString, os::unix::process::CommandExt, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use conversion_testbed::cargo;

/// Developer tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure CPU, latency and memory, in a release build.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Run formatting, lints and every test that needs no cluster.
    Check,
    /// Write crds/ from the API types.
    Crds,
    /// Start a local cluster and the operator, and show an object being converted.
    Demo {
        /// Leave the cluster up until Ctrl-C, and print how to point kubectl at it.
        #[arg(long)]
        keep: bool,
    },
    /// Build the files of a release in target/dist.
    Dist(dist::Options),
    /// Write at every version while faults come at random, and check that no field is lost.
    Drill(drill::Options),
    /// Install the chart and the images in a cluster with real pods, and test them.
    E2eNode(e2e_node::Options),
    /// Assemble the images in target/images, with no container engine.
    Image(image::Options),
    /// Play seeded histories of writes and changes, and check the laws of preservation at each step.
    Laws(laws::Options),
    /// Have a release write objects, configs, revisions and Secrets, and save them as fixtures.
    Record(record::Options),
    /// Upgrade a cluster from an earlier release under traffic, and check that no request fails and no field is lost.
    Upgrade(drill::upgrade::Options),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Bench { args } => {
            Err(cargo().args(["run", "--release", "--bin=conversion-bench", "--"]).args(args).exec().into())
        }
        Task::Check => check::run(),
        Task::Crds => crds::write(),
        Task::Demo { keep } => tokio::runtime::Runtime::new()?.block_on(demo::run(keep)),
        Task::Dist(options) => dist::run(&options),
        Task::Drill(options) => return tokio::runtime::Runtime::new()?.block_on(drill::run(options)),
        Task::E2eNode(options) => e2e_node::run(&options),
        Task::Image(options) => image::run(&options),
        Task::Laws(options) => laws::run(&options),
        Task::Record(options) => tokio::runtime::Runtime::new()?.block_on(record::run(&options)),
        Task::Upgrade(options) => return tokio::runtime::Runtime::new()?.block_on(drill::upgrade::run(options)),
    }?;
    Ok(ExitCode::SUCCESS)
}
