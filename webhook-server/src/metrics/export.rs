//! Writes the `dco_webhook_*` series from the registry as it is at each scrape.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use conversion_api::{Route, validation::is_object_name, watch};
use conversion_engine::DropCause;
use conversion_serving::{Readiness, ServingCertificate, metrics_registry};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet},
    metrics::MetricType::{Counter, Gauge, Histogram},
};

use super::{BATCH_BUCKETS, BUCKETS, DirectionMetrics, TargetMetrics, UNKNOWN, Verdict};
use crate::registry::{Entry, LoadFailure, Registry};

pub fn exporter(
    registry: Arc<Registry>,
    readiness: Readiness,
    certificate: ServingCertificate,
) -> Arc<prometheus_client::registry::Registry> {
    let mut exporter = metrics_registry(watch::failures);
    exporter.register_collector(Box::new(Exporter { registry, readiness, certificate }));
    Arc::new(exporter)
}

#[derive(Debug)]
struct Exporter {
    registry: Arc<Registry>,
    readiness: Readiness,
    certificate: ServingCertificate,
}

type Targets<'a> = [(&'a str, &'a TargetMetrics)];

impl Collector for Exporter {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let entries = self.registry.snapshot();
        let help = "1 once the first sync is complete.";
        out.encode_descriptor("dco_webhook_ready", help, None, Gauge)?
            .encode_gauge(&u32::from(self.readiness.is_ready()))?;
        let help = "Targets in the registry, with or without a plan.";
        out.encode_descriptor("dco_webhook_registry_size", help, None, Gauge)?.encode_gauge(&entries.len())?;
        if let Some((took, targets)) = self.registry.first_sync.get() {
            let help = "How long the first sync took.";
            out.encode_descriptor("dco_webhook_initial_sync_duration_seconds", help, None, Gauge)?
                .encode_gauge(&took.as_secs_f64())?;
            let help = "Targets in the registry after it.";
            out.encode_descriptor("dco_webhook_initial_sync_targets", help, None, Gauge)?.encode_gauge(targets)?;
        }
        if let Some(validity) = self.certificate.validity() {
            let help = "When the certificate that this replica presents expires.";
            out.encode_descriptor("dco_webhook_certificate_expiry_timestamp_seconds", help, None, Gauge)?
                .encode_gauge(&validity.end.as_second())?;
            let help = "When that certificate became valid.";
            out.encode_descriptor("dco_webhook_certificate_start_timestamp_seconds", help, None, Gauge)?
                .encode_gauge(&validity.start.as_second())?;
        }

        // A config may name any text as its target. No CRD has such a name, so no review comes for it.
        let named = entries.iter().filter(|(target, _)| is_object_name(target) && ***target != *UNKNOWN);
        let entries: Vec<_> = named.map(|(target, entry)| (&**target, &**entry)).collect();
        states(&mut out, &entries)?;
        let mut targets: Vec<_> = entries.iter().map(|&(target, entry)| (target, &*entry.metrics)).collect();
        loads(&mut out, &targets)?;
        objects(&mut out, &entries)?;
        lossy(&mut out, &targets)?;
        preservation(&mut out, &targets)?;
        targets.push((UNKNOWN, &self.registry.unknown));
        reviews(&mut out, &targets)
    }
}

fn states(out: &mut DescriptorEncoder, entries: &[(&str, &Entry)]) -> fmt::Result {
    let help = "1 if the target has a plan.";
    let mut family = out.encode_descriptor("dco_webhook_registry_entry_loaded", help, None, Gauge)?;
    for &(target, entry) in entries {
        family.encode_family(&[("target", target)])?.encode_gauge(&u32::from(entry.plan(&Route::Newest).is_some()))?;
    }
    let help = "1 while the latest attempt to load the target has failed.";
    let mut family = out.encode_descriptor("dco_webhook_registry_entry_failing", help, None, Gauge)?;
    for (target, failure) in entries.iter().filter_map(|&(target, entry)| Some((target, entry.failure.as_ref()?))) {
        let labels = [("target", target), ("reason", LoadFailure::LABELS[failure.reason as usize])];
        family.encode_family(&labels)?.encode_gauge(&1_u32)?;
    }
    let help = "1 for each revision that is loaded.";
    let mut family = out.encode_descriptor("dco_webhook_registry_revision_loaded", help, None, Gauge)?;
    for &(target, entry) in entries {
        for revision in entry.revisions.keys() {
            family.encode_family(&[("target", target), ("revision", revision.as_str())])?.encode_gauge(&1_u32)?;
        }
    }
    Ok(())
}

fn loads(out: &mut DescriptorEncoder, targets: &Targets<'_>) -> fmt::Result {
    let help = "When a plan was last compiled.";
    let mut family = out.encode_descriptor("dco_webhook_registry_last_reload_timestamp_seconds", help, None, Gauge)?;
    for &(target, metrics) in targets.iter().filter(|(_, metrics)| read(&metrics.loads) > 0) {
        family.encode_family(&[("target", target)])?.encode_gauge(&metrics.last_load_second.load(Relaxed))?;
    }
    let mut family =
        out.encode_descriptor("dco_webhook_registry_reload", "Attempts to compile a plan.", None, Counter)?;
    for &(target, metrics) in targets {
        count(&mut family, &[("target", target), ("result", "success")], read(&metrics.loads))?;
        count(&mut family, &[("target", target), ("result", "error")], metrics.load_failures.iter().map(read).sum())?;
    }
    let help = "Failures to compile a plan.";
    let mut family = out.encode_descriptor("dco_webhook_registry_compile_errors", help, None, Counter)?;
    for &(target, metrics) in targets {
        for (reason, failures) in LoadFailure::LABELS.into_iter().zip(&metrics.load_failures) {
            count(&mut family, &[("target", target), ("reason", reason)], read(failures))?;
        }
    }
    Ok(())
}

fn objects(out: &mut DescriptorEncoder, entries: &[(&str, &Entry)]) -> fmt::Result {
    let mut family = out.encode_descriptor("dco_webhook_conversion_objects", "Objects handled.", None, Counter)?;
    for &(target, entry) in entries {
        let hub = entry.plan(&Route::Newest).map(|plan| plan.hub());
        for direction in entry.metrics.directions.load().iter() {
            let (from, to) = (direction.from.as_str(), direction.to.as_str());
            let route = match hub.filter(|_| from != UNKNOWN && to != UNKNOWN) {
                None => UNKNOWN,
                Some(_) if from == to => "identity",
                Some(hub) if from == hub => "hub_to_spoke",
                Some(hub) if to == hub => "spoke_to_hub",
                Some(_) => "spoke_to_spoke",
            };
            for (result, objects) in [("success", &direction.converted), ("error", &direction.failed)] {
                let labels = [
                    ("target", target),
                    ("from_version", from),
                    ("to_version", to),
                    ("result", result),
                    ("route", route),
                ];
                count(&mut family, &labels, objects.total())?;
            }
        }
    }
    let help = "Time to convert one object.";
    let mut family = out.encode_descriptor("dco_webhook_conversion_object_duration_seconds", help, None, Histogram)?;
    for &(target, entry) in entries {
        for direction in entry.metrics.directions.load().iter() {
            times(&mut family, target, direction, [("success", &direction.converted), ("error", &direction.failed)])?;
        }
    }
    let mut family =
        out.encode_descriptor("dco_webhook_conversion_batch_size", "Objects in a review.", None, Histogram)?;
    for (target, batches) in entries.iter().map(|(target, entry)| (*target, &entry.metrics.batches)) {
        let buckets: Vec<_> = BATCH_BUCKETS.into_iter().zip(batches.counts.iter().map(read)).collect();
        #[expect(clippy::cast_precision_loss, reason = "Prometheus holds every value as a float")]
        let sum = read(&batches.sum) as f64;
        family.encode_family(&[("target", target)])?.encode_histogram::<NoLabelSet>(
            sum,
            batches.total(),
            &buckets,
            None,
        )?;
    }
    Ok(())
}

fn lossy(out: &mut DescriptorEncoder, targets: &Targets<'_>) -> fmt::Result {
    let help = "Objects converted in a direction that the analysis found lossy.";
    let mut family = out.encode_descriptor("dco_webhook_lossy_conversion", help, None, Counter)?;
    for &(target, metrics) in targets {
        count(&mut family, &[("target", target), ("direction", "hub_to_spoke")], read(&metrics.lossy_hub_to_spoke))?;
        count(&mut family, &[("target", target), ("direction", "spoke_to_hub")], read(&metrics.lossy_spoke_to_hub))?;
    }
    Ok(())
}

fn preservation(out: &mut DescriptorEncoder, targets: &Targets<'_>) -> fmt::Result {
    let help = "Fields that preservation dealt with.";
    let mut family = out.encode_descriptor("dco_webhook_preservation_fields", help, None, Counter)?;
    for &(target, metrics) in targets {
        for (event, fields) in [
            ("preserved", &metrics.preserved),
            ("discarded", &metrics.discarded),
            ("unconvertible", &metrics.unconvertible),
        ] {
            count(&mut family, &[("target", target), ("event", event)], read(fields))?;
        }
    }
    let help = "Kept values that were given up, other than for a client's edit.";
    let mut family = out.encode_descriptor("dco_webhook_preserved_dropped", help, None, Counter)?;
    for &(target, metrics) in targets {
        for (cause, values) in DropCause::ALL.into_iter().zip(&metrics.dropped) {
            count(&mut family, &[("target", target), ("cause", cause.as_str())], read(values))?;
        }
    }
    let help = "Objects whose hidden fields did not fit in their annotations.";
    let mut family = out.encode_descriptor("dco_webhook_preservation_incomplete_objects", help, None, Counter)?;
    for &(target, metrics) in targets {
        count(&mut family, &[("target", target)], read(&metrics.incomplete))?;
    }
    let help = "Updates whose preserved annotations the guard put back.";
    let mut family = out.encode_descriptor("dco_webhook_preservation_guard_repairs", help, None, Counter)?;
    for &(target, metrics) in targets {
        count(&mut family, &[("target", target)], read(&metrics.guard_repairs))?;
    }
    Ok(())
}

fn reviews(out: &mut DescriptorEncoder, targets: &Targets<'_>) -> fmt::Result {
    let mut family =
        out.encode_descriptor("dco_webhook_conversion_review_requests", "Reviews answered.", None, Counter)?;
    for &(target, metrics) in targets {
        let directions = metrics.directions.load();
        for (index, result) in Verdict::LABELS.into_iter().enumerate() {
            let total = directions.iter().flat_map(|direction| &direction.reviews[index].counts).map(read).sum();
            count(&mut family, &[("target", target), ("result", result)], total)?;
        }
    }
    let help = "Time from a review's headers to its reply.";
    let mut family = out.encode_descriptor("dco_webhook_conversion_review_duration_seconds", help, None, Histogram)?;
    for &(target, metrics) in targets {
        for direction in metrics.directions.load().iter() {
            times(&mut family, target, direction, Verdict::LABELS.into_iter().zip(&direction.reviews))?;
        }
    }
    let mut family = out.encode_descriptor("dco_webhook_conversion_panics", "Reviews that crashed.", None, Counter)?;
    for &(target, metrics) in targets {
        let panics = metrics.directions.load().iter().map(|it| it.reviews[Verdict::Panic as usize].total()).sum();
        count(&mut family, &[("target", target)], panics)?;
    }
    Ok(())
}

/// A series for each result that has occurred.
fn times<'h>(
    family: &mut MetricEncoder,
    target: &str,
    direction: &DirectionMetrics,
    results: impl IntoIterator<Item = (&'h str, &'h super::Histogram)>,
) -> fmt::Result {
    let label = match (direction.from.as_str(), direction.to.as_str()) {
        (UNKNOWN, UNKNOWN) => UNKNOWN.to_owned(),
        (from, to) => format!("{from}->{to}"),
    };
    for (result, histogram) in results {
        let buckets: Vec<_> = BUCKETS.into_iter().zip(histogram.counts.iter().map(read)).collect();
        let total = buckets.iter().map(|(_, count)| count).sum();
        if total > 0 {
            let seconds = Duration::from_nanos(read(&histogram.sum)).as_secs_f64();
            let labels = [("target", target), ("direction", &label), ("result", result)];
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(seconds, total, &buckets, None)?;
        }
    }
    Ok(())
}

fn count(family: &mut MetricEncoder, labels: &[(&str, &str)], value: u64) -> fmt::Result {
    family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
}

fn read(counter: &AtomicU64) -> u64 {
    counter.load(Relaxed)
}
