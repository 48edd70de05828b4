//! What the controllers share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use conversion_api::watch::{Cache, MigrationRef};
use conversion_api::{Config, ConversionWebhookServer, TargetKind, TargetRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;

use crate::configs::Revisions;
use crate::flags::Settings;
use crate::metrics::Metrics;
use crate::queue::{self, Queue};
use crate::servers::{SecretWatches, Usage};

/// A server can have hundreds of configs and targets, so their changes are gathered for this long.
const SERVER_BATCH: Duration = Duration::from_secs(1);
/// And this much longer for each config in the cluster, since they then come in greater bursts.
const SERVER_BATCH_PER_CONFIG: Duration = Duration::from_millis(5);

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub caches: Caches,
    pub metrics: Metrics,
    pub server_queue: Arc<Queue<String>>,
    pub crd_queue: Queue<TargetRef>,
    pub xrd_queue: Queue<TargetRef>,
    pub migration_queue: Queue<TargetRef>,
    pub revisions: Revisions,
    pub secret_watches: SecretWatches,
    pub usage: Usage,
    analysis_turn: tokio::sync::Mutex<()>,
}

impl Context {
    pub fn new(client: Client, settings: Settings, caches: Caches, metrics: Metrics) -> Self {
        let server_queue = Arc::new(Queue::new(metrics.controller("conversionwebhookserver")));
        Self {
            crd_queue: Queue::new(metrics.controller("crdconversionconfig")),
            xrd_queue: Queue::new(metrics.controller("xrdconversionconfig")),
            migration_queue: Queue::new(metrics.controller("storagemigration")),
            revisions: Revisions::new(client.clone(), caches.revisions.clone()),
            secret_watches: SecretWatches::new(client.clone(), Arc::clone(&server_queue)),
            usage: Usage::default(),
            analysis_turn: tokio::sync::Mutex::default(),
            server_queue,
            client,
            settings,
            caches,
            metrics,
        }
    }

    /// Runs what analyses rules. One analysis can take a good part of the memory limit, so they take turns, and long
    /// enough to starve the other tasks of its thread. The result should hold no plan.
    pub async fn analysing<T>(&self, task: impl FnOnce() -> T) -> T {
        let _turn = self.analysis_turn.lock().await;
        tokio::task::block_in_place(task)
    }

    /// Has these targets reconciled, at a pace that the apiserver can bear however many they are.
    pub fn queue_targets(&self, targets: impl IntoIterator<Item = TargetRef>) {
        for (position, target) in (0..).zip(targets) {
            let queue = match target.kind {
                TargetKind::Crd => &self.crd_queue,
                TargetKind::Xrd => &self.xrd_queue,
            };
            queue.add_after(target, queue::FAN_OUT_INTERVAL * position);
        }
    }

    /// Has the migrations of this target reconciled, if it has any.
    pub fn queue_migrations(&self, target: &TargetRef) {
        if !self.caches.migrations.filter(|migration| migration.target == *target).is_empty() {
            self.migration_queue.add(target.clone());
        }
    }

    pub fn queue_all_servers(&self) {
        self.queue_servers(self.caches.servers.all().iter().map(|server| server.name().to_owned()));
    }

    pub fn queue_servers(&self, servers: impl IntoIterator<Item = String>) {
        let configs = self.caches.crd_configs.count() + self.caches.xrd_configs.count();
        let delay = SERVER_BATCH + SERVER_BATCH_PER_CONFIG * configs.try_into().unwrap_or(u32::MAX);
        for server in servers {
            self.server_queue.add_after(server, delay);
        }
    }
}

/// The cluster as the watches last saw it.
pub struct Caches {
    pub servers: Cache<ConversionWebhookServer>,
    pub crd_configs: Cache<Config>,
    pub xrd_configs: Cache<Config>,
    pub crds: Cache<ObjectMeta>,
    pub xrds: Cache<ObjectMeta>,
    pub revisions: Cache<ObjectMeta>,
    pub migrations: Cache<MigrationRef>,
    /// One cache for each kind that servers own, holding only objects with our label.
    pub owned: Vec<Cache<ObjectMeta>>,
    /// Our MutatingWebhookConfigurations.
    pub guards: Cache<ObjectMeta>,
    /// Our ValidatingAdmissionPolicies, and their bindings.
    pub policies: [Cache<ObjectMeta>; 2],
}

impl Caches {
    pub fn configs(&self, kind: TargetKind) -> &Cache<Config> {
        match kind {
            TargetKind::Crd => &self.crd_configs,
            TargetKind::Xrd => &self.xrd_configs,
        }
    }

    pub fn all_configs(&self) -> Vec<Arc<Config>> {
        [self.crd_configs.all(), self.xrd_configs.all()].concat()
    }

    pub fn claimants(&self, target: &TargetRef) -> Vec<Arc<Config>> {
        self.configs(target.kind).filter(|config| config.target == *target)
    }

    pub fn targets(&self, kind: TargetKind) -> &Cache<ObjectMeta> {
        match kind {
            TargetKind::Crd => &self.crds,
            TargetKind::Xrd => &self.xrds,
        }
    }

    /// Waits for what no decision is safe without. `owned` and `policies` only prompt passes and tidying, so
    /// cert-manager's API being down holds nothing up.
    pub async fn synced(&self) {
        self.servers.synced().await;
        self.revisions.synced().await;
        for kind in TargetKind::ALL {
            self.configs(kind).synced().await;
            self.targets(kind).synced().await;
        }
    }
}

/// Locks state that every update leaves consistent, so that one pass's panic does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
