//! Turns what the watches report into refreshes.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::{sync::Notify, time::timeout};

use super::{
    Loader,
    observe::{Affected, Changes},
};

/// How often failed refreshes are repeated, and rechecks looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Pending {
    targets: Mutex<BTreeSet<String>>,
    added: Notify,
}

pub(super) async fn run(loader: Arc<Loader>, changes: Changes) {
    let pending = Pending::default();
    // Side by side, because the caches only move while their streams are polled.
    tokio::join!(collect(&loader, changes, &pending), work(&loader, &pending));
}

async fn collect(loader: &Loader, mut changes: Changes, pending: &Pending) {
    while let Some(affected) = changes.next().await {
        let targets = match affected {
            Affected::Targets(targets) => targets,
            Affected::EveryConfig => loader.caches.configured_targets(),
        };
        pending.targets.lock().expect("no panic under this lock").extend(targets);
        pending.added.notify_one();
    }
}

async fn work(loader: &Loader, pending: &Pending) {
    loader.caches.synced().await;
    // A cache is synced before its stream has yielded all that it holds.
    let mut targets: BTreeSet<String> = loader.caches.configured_targets().into_iter().collect();
    targets.extend(loader.caches.managed_targets());
    loop {
        targets = refresh_all(loader, targets).await;
        if targets.is_empty() {
            loader.synced.send_replace(true);
        }
        timeout(SWEEP_INTERVAL, pending.added.notified()).await.ok();
        targets.append(&mut pending.targets.lock().expect("no panic under this lock"));
        targets.extend(loader.sweep());
    }
}

/// Returns the targets that could not be read.
async fn refresh_all(loader: &Loader, targets: BTreeSet<String>) -> BTreeSet<String> {
    let refresh = |target: String| async move {
        let error = loader.refresh(&target).await.err()?;
        tracing::warn!(object = target, error = format!("{error:#}"), "cannot read a target; trying again");
        Some(target)
    };
    stream::iter(targets)
        .map(refresh)
        .buffer_unordered(loader.scope.workers)
        .filter_map(std::future::ready)
        .collect()
        .await
}
