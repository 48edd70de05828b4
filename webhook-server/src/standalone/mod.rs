//! Serves the rules in the annotations of a few named CRDs, with no operator and none of its kinds.
//!
//! The replicas elect no leader. Each may write, each write fails if its object has changed since it was read, and all work
//! out the same result from the same objects.

mod rules;
mod store;
mod wiring;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use conversion_api::{
    ConversionRevision, Route, ServiceRef, TargetKind,
    events::{self, Event},
    watch::watch_by_name,
};
use conversion_pki::Serving;
use conversion_serving::ServingCertificate;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, api::ApiResource};
use tokio::{
    sync::{Mutex, Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use self::{rules::Crd, store::Store};
use crate::{
    effort::Stop, job::Call, loader::READ_TIMEOUT, lookup::LastLookup, registry::Registry, thread_share::LARGE_BYTES,
};

const RESYNC: Duration = Duration::from_mins(5);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub struct Settings {
    pub crds: Vec<String>,
    /// The Service that leads to these pods. Their Secret has its name.
    pub service: ServiceRef,
    /// Something else issues the certificate and wires the CRDs.
    pub is_read_only: bool,
}

pub struct Standalone {
    client: Client,
    settings: Settings,
    registry: Arc<Registry>,
    certificate: ServingCertificate,
    /// By CRD. The lock gives its entry one writer at a time.
    reads: BTreeMap<String, Mutex<LastLookup>>,
    changed: Notify,
    synced: watch::Sender<bool>,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct Memory {
    store: Option<Store>,
    /// The last complaint about each CRD, so that it is recorded once.
    complaints: BTreeMap<String, String>,
}

impl Standalone {
    /// Starts watching. The task ends only by a panic.
    pub fn start(
        client: Client,
        settings: Settings,
        registry: Arc<Registry>,
        certificate: ServingCertificate,
    ) -> (Arc<Self>, JoinHandle<()>) {
        let reads = settings.crds.iter().map(|name| (name.clone(), Mutex::default())).collect();
        let (changed, synced) = (Notify::new(), watch::Sender::new(false));
        let standalone = Arc::new(Self { client, settings, registry, certificate, reads, changed, synced });
        let own = Arc::clone(&standalone);
        let task = tokio::spawn(async move {
            tokio::join!(own.follow(), own.work());
        });
        (standalone, task)
    }

    pub async fn synced(&self) {
        self.synced.subscribe().wait_for(|synced| *synced).await.ok();
    }

    /// Settles a call's route. The CRD is read again first if the request shows that it may have changed.
    pub async fn resolve(&self, call: &mut Call, body: Vec<u8>) -> Result<Vec<u8>, Stop> {
        let (has_undeclared, body) = match &call.entry {
            Some(entry) if call.route == Route::Newest && !entry.schemas.is_empty() && call.is_loaded() => {
                let (schemas, bytes) = (Arc::clone(&entry.schemas), body.len());
                let check = move || (rules::has_undeclared(&schemas, &body), body);
                if bytes <= LARGE_BYTES {
                    check()
                } else {
                    Box::pin(entry.share.set_apart(bytes, call.started, |_| check())).await?
                }
            }
            _ => (false, body),
        };
        if has_undeclared || !call.is_loaded() {
            let looked_up = timeout(READ_TIMEOUT, Box::pin(self.look_up(&call.target))).await;
            call.reload_entry();
            if let Err(error) = looked_up.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!(object = call.target, error = format!("{error:#}"), "cannot look up a target");
                // The old rules would pass a new field through, and the apiserver would prune it.
                if has_undeclared {
                    return Err(Stop::Busy);
                }
            } else if !call.is_loaded() {
                // An apiserver that lags may name a stamp that this replica has never seen.
                call.route = Route::Newest;
            }
        }
        Ok(body)
    }

    async fn look_up(&self, target: &str) -> Result<()> {
        let (Some(lock), arrived) = (self.reads.get(target), Instant::now()) else { return Ok(()) };
        let mut last = lock.lock().await;
        if last.begin(arrived).await {
            self.load(target, None).await?;
            last.record_answer();
        }
        Ok(())
    }

    /// The caller holds the CRD's lock.
    async fn load(&self, name: &str, last_good: Option<ConversionRevision>) -> Result<Crd> {
        let crd =
            timeout(READ_TIMEOUT, Crd::fetch(&self.client, name)).await.context("the apiserver did not answer")??;
        let (crd, entry) = crd.compile(self.registry.get(name), last_good, &self.settings.service).await?;
        self.registry.set(name, entry);
        Ok(crd)
    }

    async fn follow(&self) {
        let Settings { crds, service, is_read_only } = &self.settings;
        let crds = crds.iter().map(|name| (TargetKind::Crd.resources().remove(0), None, name.clone()));
        let secret = (ApiResource::erase::<Secret>(&()), Some(service.namespace.clone()), service.name.clone());
        let watches = crds.chain((!is_read_only).then_some(secret)).map(|(resource, namespace, name)| {
            watch_by_name(self.client.clone(), resource, namespace, name, || self.changed.notify_one())
        });
        futures::future::join_all(watches).await;
    }

    async fn work(&self) {
        let (mut memory, mut retry) = (Memory::default(), FIRST_RETRY);
        loop {
            match timeout(READ_TIMEOUT * 4, self.pass(&mut memory)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(revisit) => {
                    retry = FIRST_RETRY;
                    timeout(revisit.min(RESYNC), self.changed.notified()).await.ok();
                }
                Err(error) => {
                    // Another replica was first.
                    if !error
                        .downcast_ref()
                        .is_some_and(|it| matches!(it, kube::Error::Api(status) if status.code == 409))
                    {
                        tracing::warn!(error = format!("{error:#}"), "cannot follow the cluster; trying again");
                    }
                    sleep(retry).await;
                    retry = LONGEST_RETRY.min(retry * 2);
                }
            }
        }
    }

    /// Returns when time alone will call for another.
    async fn pass(&self, memory: &mut Memory) -> Result<Duration> {
        let Settings { service, is_read_only, .. } = &self.settings;
        if memory.store.is_none() && !is_read_only {
            memory.store = Some(Store::read(&self.client, service, None).await?);
        }
        // One CRD that cannot be read must not keep the certificate from being renewed, or the others from being wired.
        let (mut crds, mut outcome) = (Vec::new(), Ok(()));
        for (name, lock) in &self.reads {
            let last_good = memory.store.as_ref().and_then(|store| store.last_good(name));
            let _writing = lock.lock().await;
            match self.load(name, last_good).await {
                Ok(crd) => crds.push(crd),
                Err(error) => outcome = outcome.and(Err(error.context(format!("cannot read {name}")))),
            }
        }
        let has_read_all = outcome.is_ok();
        let lingers = crds.iter().filter_map(|crd| crd.recheck_at).min();
        let revisit = lingers.map_or(RESYNC, |at| at.saturating_duration_since(Instant::now()));
        if *is_read_only {
            // It has nowhere to keep the last good rules, so a new pod must not replace those that still have them.
            let has_plan = |crd: &Crd| self.registry.get(&crd.name).is_some_and(|it| it.plan(&Route::Newest).is_some());
            if has_read_all && crds.iter().all(|crd| crd.target.is_none() || has_plan(crd)) {
                self.synced.send_replace(true);
            }
            return outcome.map(|()| revisit);
        }

        // After the CRDs: a bundle that another replica has put into one of them is then in the Secret too.
        let mut store = Store::read(&self.client, service, memory.store.as_ref()).await?;
        // One that is unread may be ours, and is not known to trust a new root.
        let unread = || (!has_read_all).then(Vec::new);
        let claimed =
            |serving: &Serving| wiring::claimed(&crds, service, serving).into_iter().chain(unread()).collect();
        let (serving, renew_at) = store.renew(&service.host(), claimed, Timestamp::now())?;
        store.remember(&crds);
        store.save(&self.client).await?;
        memory.store = Some(store);
        serving.presented.present(&self.certificate)?;
        if has_read_all {
            self.synced.send_replace(true);
        }

        // A replica that is not ready must not lead the apiserver here.
        let is_ready = *self.synced.borrow();
        for crd in crds.iter().filter(|_| is_ready) {
            let wired = wiring::sync(&self.client, crd, service, &serving).await;
            self.complain(crd, wired.as_ref().ok().cloned().flatten(), &mut memory.complaints).await;
            outcome = outcome.and(wired.map(drop));
        }
        outcome.map(|()| revisit.min(Timestamp::now().duration_until(renew_at).try_into().unwrap_or_default()))
    }

    /// `elsewhere` says what the CRD is wired to, if not to these pods.
    async fn complain(&self, crd: &Crd, elsewhere: Option<String>, known: &mut BTreeMap<String, String>) {
        let failure = self.registry.get(&crd.name).and_then(|entry| entry.failure.clone());
        let invalid =
            failure.map(|it| ("InvalidRules", format!("{}; the last good rules, if any, go on serving", it.message)));
        let Some(((reason, note), target)) =
            elsewhere.map(|note| ("WiredElsewhere", note)).or(invalid).zip(crd.target.as_ref())
        else {
            known.remove(&crd.name);
            return;
        };
        if known.insert(crd.name.clone(), note.clone()).is_none_or(|earlier| earlier != note) {
            let event = Event { is_warning: true, reason, note };
            events::record(&self.client, &TargetKind::Crd.resources()[0], &target.metadata, event).await;
        }
    }
}
