//! One replica of a ConversionWebhookServer. The `loader` keeps the `registry` in step with the cluster, and the
//! `endpoint` answers the apiserver from it. A replica writes nothing and coordinates with nobody. Where there is no
//! operator, `standalone` takes the place of the loader, and also issues the certificate and wires the CRDs.

mod debug;
mod effort;
mod endpoint;
mod flags;
mod guard;
mod job;
mod loader;
mod lookup;
mod metrics;
mod registry;
mod review;
mod source;
mod standalone;
mod thread_share;
mod traces;

use std::{process::ExitCode, sync::Arc, time::Instant};

use anyhow::{Context, Result};
use conversion_serving::{
    Budget, Listener, Readiness, ServingCertificate, Shutdown, connect, metrics_routes, probe_routes,
};

use crate::{endpoint::Endpoint, flags::Flags, registry::Registry, traces::Traces};

fn main() -> ExitCode {
    let flags: Flags = conversion_serving::flags::parse();
    flags.common.logs.init();
    let runtime = conversion_serving::runtime();
    match runtime.context("cannot start the runtime").and_then(|runtime| runtime.block_on(run(flags))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = format!("{error:#}"), "exiting");
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> Result<()> {
    let (mode, started) = (flags.mode()?, Instant::now());
    let traces = Traces::start(&flags.tracing, mode.server())?;
    let shutdown = Shutdown::on_signals(flags.drain_period)?;
    let certificate = ServingCertificate::default();
    if mode.mounts_certificate() {
        certificate.load(&flags.tls_cert_dir).await?;
        tokio::spawn(certificate.clone().keep_reloading(flags.tls_cert_dir.clone(), flags.cert_reload_interval()));
    }
    let client = connect(&flags.common).await?;
    let conversions = Listener::bind(&flags.conversion_bind_address).await?.with_tls(certificate.clone());

    // Probes are answered from the start, so that a slow first sync is not taken for a dead process.
    let (registry, readiness) = (Arc::new(Registry::default()), Readiness::default());
    let routes = probe_routes(readiness.clone(), shutdown.clone())
        .merge(metrics_routes(metrics::exporter(Arc::clone(&registry), readiness.clone(), certificate.clone())))
        .merge(debug::routes(Arc::clone(&registry), certificate.clone()));
    tokio::spawn(Listener::bind(&flags.metrics_bind_address).await?.serve_routes(routes, shutdown.clone()));

    let (source, following) = mode.start(client, Arc::clone(&registry), certificate);
    let serving = async {
        tokio::select! {
            () = source.synced() => {}
            () = shutdown.draining() => return,
        }
        registry.first_sync.get_or_init(|| (started.elapsed(), registry.snapshot().len()));
        readiness.set(true);
        tracing::info!(targets = registry.snapshot().len(), address = %flags.conversion_bind_address, "ready");
        let endpoint = Arc::new(Endpoint {
            registry,
            source,
            timeout: flags.request_timeout,
            budget: Arc::new(Budget::new(flags.max_request_bytes)),
            traces: traces.clone(),
        });
        conversions.serve(move |request| Arc::clone(&endpoint).handle(request), shutdown.clone()).await;
    };
    let overdue = async {
        shutdown.stopping().await;
        tokio::time::sleep(flags.shutdown_timeout).await;
    };
    let outcome = tokio::select! {
        () = serving => Ok(()),
        () = overdue => Ok(()),
        // Serving on would mean serving rules that no longer follow the cluster.
        ended = following => ended.context("the watches ended"),
    };
    if let Some(traces) = traces {
        traces.flush().await;
    }
    outcome
}
