//! Plays the histories of the laws' model test on kinds of their own, while the drill's faults come.

use std::cell::Cell;

use conversion_laws::SEEDS_PER_WORLD;
use conversion_laws_apiserver::play_world_between_outages;
use conversion_testbed::Cluster;
use tokio::sync::RwLock;

use super::journal::{Failure, Journal};

pub async fn play_until(is_over: &Cell<bool>, cluster: &Cluster, seed: u64, outage: &RwLock<()>, journal: &Journal) {
    let mut seeds = (seed..).map(|world| world * SEEDS_PER_WORLD);
    while let Some(seed) = seeds.next().filter(|_| !is_over.get()) {
        let error = match play_world_between_outages(cluster, seed, outage).await {
            Ok(counts) => {
                journal.entries().histories += counts;
                continue;
            }
            Err(error) => error,
        };
        let message = format!("{error:#}");
        journal.say(&message);
        if error.is::<kube::Error>() {
            // Without a code or an apiserver, nothing excuses it.
            let (span, request) = (journal.now()..journal.now(), "a history of the laws".to_owned());
            journal.entries().failures.push(Failure { span, request, apiserver: None, code: None, message });
        } else {
            journal.entries().losses.push(message);
        }
    }
}
