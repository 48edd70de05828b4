//! Keeps the registry in step with the cluster: `follow` says when to look at a target, `observe` reads what there
//! is to know about it, and `compile` works out its entry. A request for a plan that is not loaded asks for a look too.

pub mod compile;
mod follow;
mod observe;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use conversion_api::{RevisionId, TargetKind};
use kube::{Client, core::Selector};
use tokio::{
    sync::{Semaphore, watch},
    task::{JoinError, JoinHandle, spawn_blocking},
    time::{Instant, timeout},
};

pub use self::observe::Observed;
use self::observe::{Caches, Inputs};
use crate::lookup::{LOOKUP_INTERVAL, LastLookup};
use crate::registry::Registry;

/// Well inside the 30 s that the apiserver gives a conversion.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// The engine bounds the memory of one analysis, so only one runs at a time.
static COMPILING: Semaphore = Semaphore::const_new(1);

/// What this replica answers for.
pub struct Scope {
    pub server: String,
    pub selector: Selector,
    /// XRDs first: Crossplane makes a CRD of the same name from each.
    pub kinds: Vec<TargetKind>,
    /// How many targets are read at once.
    pub workers: usize,
}

pub struct Loader {
    client: Client,
    scope: Scope,
    caches: Caches,
    registry: Arc<Registry>,
    /// A lock for each target, so that its entry has one writer at a time.
    progress: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Progress>>>>,
    /// When a name that the caches do not know may next be looked up. All such names share this allowance.
    next_stranger: Mutex<Instant>,
    synced: watch::Sender<bool>,
}

#[derive(Default)]
struct Progress {
    /// What the entry was last worked out from.
    inputs: Option<Inputs>,
    last_lookup: LastLookup,
    /// When the entry may need a change although no input has changed.
    recheck_at: Option<Instant>,
}

impl Loader {
    /// Starts watching. The task ends only by a panic.
    pub fn start(client: Client, scope: Scope, registry: Arc<Registry>) -> (Arc<Self>, JoinHandle<()>) {
        let (caches, changes) = Caches::watch(&client, &scope);
        let loader = Arc::new(Self {
            client,
            scope,
            caches,
            registry,
            progress: Mutex::default(),
            next_stranger: Mutex::new(Instant::now()),
            synced: watch::Sender::new(false),
        });
        (Arc::clone(&loader), tokio::spawn(follow::run(loader, changes)))
    }

    /// Resolves once everything has been listed, and each target read and tried.
    pub async fn synced(&self) {
        self.synced.subscribe().wait_for(|synced| *synced).await.ok();
    }

    /// Reads the live target because a request named a plan that is not loaded.
    ///
    /// The watches may be behind the apiserver that calls, so only a read that began after the request can say no.
    pub async fn look_up(&self, target: &str, revision: Option<&RevisionId>) {
        let arrived = Instant::now();
        if !self.caches.knows(target) && !self.admit_stranger(arrived) {
            return;
        }
        let lookup = async {
            let lock = self.lock_of(target);
            let mut progress = lock.lock().await;
            if progress.last_lookup.begin(arrived).await {
                self.load(target, &mut progress, revision).await?;
                progress.last_lookup.record_answer();
            }
            anyhow::Ok(())
        };
        if let Err(error) = timeout(READ_TIMEOUT, lookup).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            tracing::warn!(object = target, error = format!("{error:#}"), "cannot look up a target");
        }
    }

    fn admit_stranger(&self, now: Instant) -> bool {
        let mut next = self.next_stranger.lock().expect("no panic under this lock");
        let is_admitted = now >= *next;
        if is_admitted {
            *next = now + LOOKUP_INTERVAL;
        }
        is_admitted
    }

    /// Brings a target's entry up to date, if anything that it depends on has changed or a recheck is due.
    async fn refresh(&self, target: &str) -> Result<()> {
        let lock = self.lock_of(target);
        let mut progress = lock.lock().await;
        let inputs = self.caches.inputs(target, &self.scope.server);
        let is_current = progress.inputs.as_ref() == Some(&inputs) && !progress.is_due();
        let may_be_served = inputs.may_be_served(&self.scope.server, !*self.synced.borrow());
        if is_current || (!may_be_served && self.registry.get(target).is_none()) {
            progress.recheck_at.take_if(|_| !is_current);
            return Ok(());
        }
        self.load(target, &mut progress, None).await
    }

    async fn load(&self, target: &str, progress: &mut Progress, asked: Option<&RevisionId>) -> Result<()> {
        let inputs = self.caches.inputs(target, &self.scope.server);
        let previous = self.registry.get(target);
        let observing = self.observe(target, &inputs, previous.as_deref(), asked);
        let observed = timeout(READ_TIMEOUT, observing).await.context("the apiserver did not answer")??;
        let span = tracing::info_span!("load", object = target);
        let compiling =
            compile_in_turn(move || span.in_scope(|| compile::entry(previous.as_deref(), &observed, Instant::now())));
        progress.recheck_at = match compiling.await {
            Ok((entry, recheck_at)) => {
                self.registry.set(target, entry);
                recheck_at
            }
            // Not an error of this function: that would be retried, and would keep a new replica from turning ready.
            Err(error) => {
                tracing::error!(object = target, %error, "compiling the rules crashed; the entry stays as it was");
                None
            }
        };
        progress.inputs = Some(inputs);
        Ok(())
    }

    fn lock_of(&self, target: &str) -> Arc<tokio::sync::Mutex<Progress>> {
        Arc::clone(self.progress.lock().expect("no panic under this lock").entry(target.to_owned()).or_default())
    }

    /// Forgets the targets that are gone, and names those whose recheck is due.
    fn sweep(&self) -> Vec<String> {
        let mut due = Vec::new();
        self.progress.lock().expect("no panic under this lock").retain(|target, lock| {
            let Some(progress) = Arc::get_mut(lock).map(tokio::sync::Mutex::get_mut) else { return true };
            due.extend(progress.is_due().then(|| target.clone()));
            self.registry.get(target).is_some() || self.caches.knows(target)
        });
        due
    }
}

pub async fn compile_in_turn<T: Send + 'static>(compile: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let turn = COMPILING.acquire().await;
    // The thread keeps the turn, because it goes on when a look-up is given up.
    spawn_blocking(move || {
        let _turn = turn;
        compile()
    })
    .await
}

impl Progress {
    fn is_due(&self) -> bool {
        self.recheck_at.is_some_and(|at| at <= Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_analysis_keeps_others_waiting_even_if_its_caller_has_left() {
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        assert!(futures::FutureExt::now_or_never(compile_in_turn(move || finished.recv())).is_none());
        assert!(COMPILING.try_acquire().is_err());
        drop(finish);
        assert_eq!(compile_in_turn(|| 7).await.unwrap(), 7);
    }
}
