//! `convctl status`: the servers, their configs and what each pod has loaded. `observe` reads the cluster, `problems`
//! finds what is amiss, and `table` shows it.

mod observe;
mod problems;
mod report;
mod table;

use anyhow::Result;
use clap::{Args, ValueEnum};
use jiff::Timestamp;

use crate::cluster::{self, Access};
use crate::{Verdict, output};

#[derive(Debug, Args)]
pub struct Flags {
    /// Show only this ConversionWebhookServer, and what depends on it
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Exit 1 also if something could not be seen
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    /// The table, and each target that each pod has loaded
    Wide,
    Json,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let observed =
        cluster::block_on(async { observe::observe(&flags.access.connect().await?, flags.server.as_deref()).await })?;
    let now = Timestamp::now();
    let report = problems::report(&observed, &flags.access.command("kubectl"), now);
    output::print(&match flags.output {
        Format::Table => table::render(&report, false, now),
        Format::Wide => table::render(&report, true, now),
        Format::Json => output::json(&report)?,
    })?;
    Ok(Verdict::passed_if(report.problems.is_empty() && (report.unseen.is_empty() || !flags.strict)))
}
