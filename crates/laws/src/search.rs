//! Plays the histories of a range of seeds.

use std::ops::Range;

use crate::{Counts, History, Kinds, SEEDS_PER_WORLD, play, shrink, tell};

const GROUP: &str = "laws.example.test";

/// The counts of the histories that held, and the seeds of the first `most_breaches` that did not.
pub fn search(seeds: Range<u64>, most_breaches: usize) -> (Counts, Vec<u64>) {
    let (mut counts, mut breaches, mut kinds) = (Counts::default(), Vec::new(), Kinds::new(GROUP));
    for seed in seeds {
        if seed.is_multiple_of(SEEDS_PER_WORLD) {
            kinds = Kinds::new(GROUP);
        }
        match play(&History::draw(seed), &mut kinds) {
            Ok(more) => counts += more,
            Err(_) => breaches.push(seed),
        }
        if breaches.len() >= most_breaches {
            break;
        }
    }
    (counts, breaches)
}

/// The history of a seed, shrunk if it breaks a law.
pub fn explain(seed: u64) -> String {
    let mut kinds = Kinds::new(GROUP);
    let history = shrink(History::draw(seed), &mut kinds);
    format!("Seed {seed}\n{}", tell(&history, &mut kinds))
}
