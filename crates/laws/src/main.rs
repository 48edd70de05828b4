//! Long runs in process. `cargo xtask laws` builds this optimised, and starts it.

use std::process::ExitCode;

use clap::Parser;
use conversion_laws::{SEEDS_PER_WORLD, explain, search};

/// Plays seeded histories against the laws of preservation, and shrinks those that break one.
#[derive(Parser)]
struct Options {
    /// The seed of the first history. Without it, a random one is printed.
    #[arg(long)]
    seed: Option<u64>,
    /// How many consecutive seeds to play.
    #[arg(long, default_value_t = 10_000)]
    histories: u64,
    /// Stop after this many breaches.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    breaches: u16,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let first = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000_000));
    println!("from seed {first}");
    let (counts, breaches) = search(first..first.saturating_add(options.histories), options.breaches.into());
    // The histories of one world tend to break in one way.
    let mut explained = breaches.clone();
    explained.dedup_by_key(|seed| *seed / SEEDS_PER_WORLD);
    for seed in explained {
        println!("\n{}", explain(seed));
    }
    println!("\n{counts}{} breaches", breaches.len());
    if breaches.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
