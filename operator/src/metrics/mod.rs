//! The operator's Prometheus series. Those of a target or a server go when it does.

mod state;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use conversion_api::status::Phase;
use conversion_api::validation::is_object_name;
use conversion_api::{TargetKind, TargetRef};
use jiff::Timestamp;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};
use prometheus_client::registry::{Metric, Registry};

pub use self::state::State;
use crate::context::lock;

const APPLY_BUCKETS: [f64; 10] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0];
const PASS_BUCKETS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub leader: Gauge,
    analyze_failures: Family<Labels, Counter>,
    apply_duration: Family<Labels, Histogram>,
    phase_transitions: Family<Labels, Counter>,
    wiring_restored: Family<Labels, Counter>,
    propagated: Family<Labels, Gauge>,
    propagation_lag: Family<Labels, Histogram>,
    /// Since when each XRD's CRDs have lacked its wiring.
    behind_since: Mutex<HashMap<TargetRef, Instant>>,
    certificate_expiry: Family<Labels, Gauge>,
    admission_expiry: Family<Labels, Gauge>,
    reconciles: Family<Labels, Counter>,
    pass_duration: Family<Labels, Histogram>,
    queue_depth: Family<Labels, Gauge>,
    series_of: Mutex<HashMap<TargetRef, HashSet<Labels>>>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let apply_duration = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(APPLY_BUCKETS));
        registry.register(
            "dco_manager_apply_duration_seconds",
            "Time to write a target's wiring",
            apply_duration.clone(),
        );
        let pass_duration = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(PASS_BUCKETS));
        registry.register("controller_runtime_reconcile_time_seconds", "Time of a pass", pass_duration.clone());
        let wiring_restored: Family<Labels, Counter> =
            add(registry, "dco_manager_wiring_restored", "Times that removed wiring was put back");
        let help = "The same, under the TeraSky operator's name";
        registry.register("dco_manager_conversion_reverts", help, wiring_restored.clone());
        let propagation_lag = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(PASS_BUCKETS));
        let help = "Time until Crossplane had copied an XRD's wiring to its CRDs";
        registry.register("dco_manager_propagation_lag_seconds", help, propagation_lag.clone());
        Self {
            propagated: add(registry, "dco_manager_conversion_propagated", "1 if an XRD's CRDs all have its wiring"),
            propagation_lag,
            behind_since: Mutex::default(),
            leader: add(registry, "dco_manager_leader", "1 on the replica that reconciles"),
            analyze_failures: add(
                registry,
                "dco_manager_analyze_failures",
                "Passes that found a config's rules invalid",
            ),
            phase_transitions: add(registry, "dco_manager_phase_transitions", "Changes of a config's phase"),
            wiring_restored,
            certificate_expiry: add(
                registry,
                "dco_manager_certificate_expiry_timestamp_seconds",
                "When the leaf that a server presents, or its root, expires",
            ),
            admission_expiry: add(
                registry,
                "dco_manager_admission_certificate_expiry_timestamp_seconds",
                "When the leaf that admission presents, or its root, expires",
            ),
            reconciles: add(registry, "controller_runtime_reconcile", "Passes of each controller"),
            queue_depth: add(registry, "workqueue_depth", "Objects that are due and wait for a worker"),
            apply_duration,
            pass_duration,
            series_of: Mutex::default(),
        }
    }

    pub fn controller(&self, name: &'static str) -> ControllerMetrics {
        let depth = self.queue_depth.get_or_create_owned(&vec![("name", name.to_owned())]);
        let duration = self.pass_duration.get_or_create_owned(&vec![("controller", name.to_owned())]);
        ControllerMetrics { name, reconciles: self.reconciles.clone(), duration, depth }
    }

    pub fn analysis_failed(&self, target: &TargetRef, reason: &str) {
        self.analyze_failures.get_or_create(&self.labels(target, &[("reason", reason)])).inc();
    }

    pub fn applied(&self, target: &TargetRef, succeeded: bool, took: Duration) {
        let labels = self.labels(target, &[("result", if succeeded { "success" } else { "error" })]);
        self.apply_duration.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn phase_changed(&self, target: &TargetRef, from: Option<Phase>, to: Option<Phase>, reason: &str) {
        let [from, to] = [from, to].map(|phase| phase.map_or("None", Phase::as_str));
        let labels = self.labels(target, &[("from_phase", from), ("to_phase", to), ("reason", reason)]);
        self.phase_transitions.get_or_create(&labels).inc();
    }

    pub fn wiring_restored(&self, target: &TargetRef) {
        self.wiring_restored.get_or_create(&self.labels(target, &[])).inc();
    }

    /// Records whether the CRDs of a wired XRD have its wiring, and how long that took.
    pub fn propagated(&self, xrd: &TargetRef, is_propagated: bool) {
        let labels = vec![("target", xrd.name.clone())];
        lock(&self.series_of).entry(xrd.clone()).or_default().insert(labels.clone());
        self.propagated.get_or_create(&labels).set(is_propagated.into());
        let mut behind_since = lock(&self.behind_since);
        if !is_propagated {
            behind_since.entry(xrd.clone()).or_insert_with(Instant::now);
        } else if let Some(since) = behind_since.remove(xrd) {
            self.propagation_lag.get_or_create(&labels).observe(since.elapsed().as_secs_f64());
        }
    }

    pub fn forget_propagation(&self, target: &TargetRef) {
        // A CRD that Crossplane made has its XRD's name.
        if target.kind == conversion_api::TargetKind::Xrd {
            self.propagated.remove(&vec![("target", target.name.clone())]);
            lock(&self.behind_since).remove(target);
        }
    }

    pub fn forget_target(&self, target: &TargetRef) {
        for labels in lock(&self.series_of).remove(target).into_iter().flatten() {
            self.analyze_failures.remove(&labels);
            self.apply_duration.remove(&labels);
            self.phase_transitions.remove(&labels);
            self.wiring_restored.remove(&labels);
            self.propagated.remove(&labels);
            self.propagation_lag.remove(&labels);
        }
        lock(&self.behind_since).remove(target);
    }

    /// Sets when a server's leaf and root expire, or removes the series.
    pub fn set_expiry(&self, server: &str, leaf_and_root: Option<[Timestamp; 2]>) {
        for (index, certificate) in ["leaf", "root"].into_iter().enumerate() {
            let labels = vec![("server", server.to_owned()), ("certificate", certificate.to_owned())];
            if let Some(expiry) = leaf_and_root {
                self.certificate_expiry.get_or_create(&labels).set(expiry[index].as_second());
            } else {
                self.certificate_expiry.remove(&labels);
            }
        }
    }

    pub fn set_admission_expiry(&self, leaf_and_root: [Timestamp; 2]) {
        for (certificate, expiry) in ["leaf", "root"].into_iter().zip(leaf_and_root) {
            self.admission_expiry.get_or_create(&vec![("certificate", certificate.to_owned())]).set(expiry.as_second());
        }
    }

    fn labels(&self, target: &TargetRef, more: &[(&'static str, &str)]) -> Labels {
        let labels = target_labels(target, more);
        lock(&self.series_of).entry(target.clone()).or_default().insert(labels.clone());
        labels
    }
}

fn target_labels(target: &TargetRef, more: &[(&'static str, &str)]) -> Labels {
    let kind = match target.kind {
        TargetKind::Crd => "crd",
        TargetKind::Xrd => "xrd",
    };
    // A config may name any text as its target.
    let name = if is_object_name(&target.name) { target.name.as_str() } else { "invalid" };
    let all = [("config_kind", kind), ("target", name)].into_iter().chain(more.iter().copied());
    all.map(|(key, value)| (key, value.to_owned())).collect()
}

/// One controller's share of the series that controller-runtime's dashboards expect.
pub struct ControllerMetrics {
    pub name: &'static str,
    reconciles: Family<Labels, Counter>,
    duration: Histogram,
    depth: Gauge,
}

impl ControllerMetrics {
    pub fn record_pass(&self, result: &str, took: Duration) {
        self.duration.observe(took.as_secs_f64());
        self.reconciles.get_or_create(&vec![("controller", self.name.to_owned()), ("result", result.to_owned())]).inc();
    }

    pub fn set_depth(&self, depth: usize) {
        self.depth.set(depth.try_into().unwrap_or(i64::MAX));
    }
}
