//! `convctl generate`: objects for tests, a schema for editors, and manifests that help to roll out a version.

mod kyverno;
mod samples;
mod schema;

use anyhow::Result;
use clap::Subcommand;

use crate::Verdict;

#[derive(Debug, Subcommand)]
pub enum Generator {
    /// Print Kyverno policies that move composite resources to the Compositions of a version
    Kyverno(kyverno::Kyverno),
    /// Print or write objects that each version accepts
    Samples(samples::Flags),
    /// Print the JSON Schema of configs, for editors
    Schema,
}

pub fn run(generator: &Generator) -> Result<Verdict> {
    match generator {
        Generator::Kyverno(flags) => kyverno::run(flags),
        Generator::Samples(flags) => samples::run(flags),
        Generator::Schema => schema::run(),
    }
}
