//! The StorageMigration controller. It is keyed by target, so that one pass sees all of a target's migrations and lets
//! only one of them work.
//!
//! A pass is short: rewriting goes on in a task of its own ([`runs`]), and hooks are polled. Each step is recorded in
//! the status before it can have an effect, so the operator may be killed at any point.

mod decide;
mod gates;
mod hooks;
mod metrics;
mod pass;
mod report;
mod retirement;
mod runs;

use std::sync::Arc;

use conversion_api::{StorageMigration, TargetRef};
use kube::{Api, ResourceExt};
use prometheus_client::registry::Registry;

pub use hooks::HookPolicy;

use crate::context::Context;
use crate::queue::Revisit;
use crate::writes::RequestError;
use metrics::MigrationMetrics;
use pass::Pass;
use runs::Runs;

/// What the controller keeps between passes.
pub struct Migrations {
    policy: HookPolicy,
    /// Where `ownerReferences` may be rewritten.
    owner_reference_kinds: Vec<String>,
    runs: Runs,
    metrics: MigrationMetrics,
}

impl Migrations {
    pub fn new(policy: HookPolicy, owner_reference_kinds: Vec<String>, registry: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            policy,
            owner_reference_kinds,
            runs: Runs::default(),
            metrics: MigrationMetrics::register(registry),
        })
    }

    /// Dropping the future stops all rewriting, as a leader that steps down must.
    pub async fn run(self: &Arc<Self>, context: &Arc<Context>) {
        let _stop = self.runs.stop_on_drop();
        context.caches.migrations.synced().await;
        context.migration_queue.run(context, |context, target| Arc::clone(self).reconcile(context, target)).await;
    }

    async fn reconcile(self: Arc<Self>, context: Arc<Context>, target: TargetRef) -> anyhow::Result<Revisit> {
        let migrations = observe(&context, &target).await?;
        self.runs
            .stop_unless(&target, |uid| migrations.iter().any(|migration| migration.uid().as_deref() == Some(uid)));
        self.metrics.forget_others(&target, &migrations.iter().map(ResourceExt::name_any).collect::<Vec<_>>());

        let mut passes: Vec<_> = migrations.into_iter().map(|one| Pass::new(&self, &context, &target, one)).collect();
        // The one at work comes first, so that the next can start in the pass in which it ends.
        passes.sort_by_key(|pass| !pass.is_at_work());
        let (mut at_work, mut revisit) = (None, None);
        for pass in &mut passes {
            let due = pass.advance(at_work.as_deref()).await?;
            revisit = revisit.into_iter().chain(due).min();
            at_work = at_work.or_else(|| pass.is_at_work().then(|| pass.migration.name_any()));
        }
        Ok(revisit)
    }
}

/// The target's live migrations, oldest first.
async fn observe(context: &Context, target: &TargetRef) -> Result<Vec<StorageMigration>, RequestError> {
    let api = Api::<StorageMigration>::all(context.client.clone());
    let mut migrations = Vec::new();
    for cached in context.caches.migrations.filter(|migration| migration.target == *target) {
        let live = api.get_opt(&cached.name).await;
        migrations.extend(live.map_err(RequestError::during(format!("get StorageMigration {}", cached.name)))?);
    }
    migrations.retain(|live| live.metadata.deletion_timestamp.is_none() && live.spec.target().as_ref() == Some(target));
    migrations.sort_by_key(ResourceExt::creation_timestamp);
    Ok(migrations)
}
