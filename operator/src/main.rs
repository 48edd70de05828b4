//! The operator. [`servers`] turns each ConversionWebhookServer into pods, [`configs`] wires each CRD or XRD to them,
//! and [`migrations`] rewrites stored objects. Only the leader runs those three; every replica answers [`admission`].

mod admission;
mod conditions;
mod configs;
mod context;
mod endpoints;
mod events;
mod flags;
mod hardening;
mod install;
mod leadership;
mod metrics;
mod migrations;
mod queue;
mod secrets;
mod servers;
mod triggers;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use conversion_serving::{Listener, Readiness, Shutdown, connect, metrics_registry, metrics_routes, probe_routes};

use crate::admission::Admission;
use crate::context::Context;
use crate::flags::Flags;
use crate::leadership::Leadership;
use crate::metrics::Metrics;
use crate::migrations::Migrations;

/// How long the operator keeps answering requests after it is told to stop.
const DRAIN_PERIOD: Duration = Duration::from_secs(3);

fn main() -> anyhow::Result<()> {
    conversion_serving::runtime()?.block_on(run())
}

async fn run() -> anyhow::Result<()> {
    let flags: Flags = conversion_serving::flags::parse();
    flags.common.logs.init();
    let client = connect(&flags.common).await?;
    let settings = flags.settings(&client);
    if let Some(task) = &flags.task {
        return task.run(&client, &flags.admission, &settings.policy.operator_namespace).await;
    }
    let shutdown = Shutdown::on_signals(DRAIN_PERIOD)?;

    let (caches, changes) = triggers::watch(&client);
    let (readiness, mut registry) = (Readiness::default(), metrics_registry(conversion_api::watch::failures));
    registry.register_collector(Box::new(metrics::State::of(&caches)));
    let metrics = Metrics::register(&mut registry);
    let migrations = Migrations::new(flags.hooks.clone(), flags.owner_reference_kinds.clone(), &mut registry);
    let probes = Listener::bind(&flags.health_probe_bind_address).await?;
    tokio::spawn(probes.serve_routes(probe_routes(readiness.clone(), shutdown.clone()), shutdown.clone()));
    let scrapes = Listener::bind(&flags.metrics_bind_address).await?;
    tokio::spawn(scrapes.serve_routes(metrics_routes(Arc::new(registry)), shutdown.clone()));

    let context = Arc::new(Context::new(client.clone(), settings, caches, metrics));
    let admission = Admission::start(&context, flags.admission, &shutdown).await?;
    let leadership = flags.leader_elect.then(|| Leadership::new(client, &context.settings.policy.operator_namespace));
    let reconcile = async {
        context.caches.synced().await;
        if let Some(leadership) = &leadership {
            return leadership.lead(run_controllers(&context, &admission, &migrations)).await;
        }
        run_controllers(&context, &admission, &migrations).await;
        Ok(())
    };
    let turn_ready = async {
        tokio::join!(context.caches.synced(), admission.serving());
        readiness.set(true);
    };
    tokio::select! {
        result = reconcile => result?,
        () = triggers::run(&context, changes) => {}
        _ = async { tokio::join!(turn_ready, admission.run()) } => {}
        () = shutdown.draining() => {}
    }
    if let Some(leadership) = &leadership {
        leadership.resign().await;
    }
    shutdown.stopping().await;
    Ok(())
}

async fn run_controllers(context: &Arc<Context>, admission: &Admission, migrations: &Arc<Migrations>) {
    tracing::info!("reconciling");
    context.metrics.leader.set(1);
    admission.lead();
    tokio::join!(
        context.server_queue.run(context, servers::reconcile),
        context.crd_queue.run(context, configs::reconcile),
        context.xrd_queue.run(context, configs::reconcile),
        migrations.run(context),
    );
}
