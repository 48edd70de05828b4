//! Admission: refuses at `kubectl apply` what the reconcilers would only report later, and guards users' own objects.
//!
//! Each check reads what it needs, and then decides in a pure function. The apiserver applies the verdict.
//!
//! Every replica answers. The leader keeps the certificate and the registrations, and makes the latter only once the
//! apiserver has a replica to call, so a fresh install cannot lock itself out.

mod certificate;
mod configs;
mod flags;
pub mod preservation;
mod registration;
mod removal;
mod routes;
mod servers;
pub mod unwired;
mod webhooks;
mod wiring;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use conversion_api::watch::watch_by_name;
use conversion_serving::{BindError, Listener, ServingCertificate, Shutdown};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ApiResource;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use flags::AdmissionFlags;
pub use removal::remove;

use crate::context::Context;
use crate::queue::RESYNC;

/// For what cannot be watched, and after a failure.
const POLL: Duration = Duration::from_secs(2);
const PASS_TIMEOUT: Duration = Duration::from_mins(1);
/// Merges bursts, and slows a fight with another controller.
const REST: Duration = Duration::from_millis(200);

pub struct Admission {
    context: Arc<Context>,
    flags: AdmissionFlags,
    certificate: ServingCertificate,
    has_certificate: watch::Sender<bool>,
    is_leader: AtomicBool,
    changed: Arc<Notify>,
}

impl Admission {
    /// Starts answering, unless admission is off. Nothing is answered before the caches are synced.
    pub async fn start(context: &Arc<Context>, flags: AdmissionFlags, shutdown: &Shutdown) -> Result<Self, BindError> {
        let certificate = ServingCertificate::default();
        if flags.is_enabled() {
            let listener = Listener::bind(&flags.bind_address).await?.with_tls(certificate.clone());
            let (context, shutdown) = (Arc::clone(context), shutdown.clone());
            tokio::spawn(async move {
                context.caches.synced().await;
                listener.serve_routes(routes::routes(context), shutdown).await;
            });
        }
        let has_certificate = watch::Sender::new(!flags.is_enabled());
        Ok(Self {
            context: Arc::clone(context),
            flags,
            certificate,
            has_certificate,
            is_leader: AtomicBool::new(false),
            changed: Arc::default(),
        })
    }

    /// Resolves once requests can be answered, and at once if admission is off.
    pub async fn serving(&self) {
        self.has_certificate.subscribe().wait_for(|has| *has).await.ok();
    }

    /// To be called when this replica has become the leader.
    pub fn lead(&self) {
        self.is_leader.store(true, Ordering::Relaxed);
        self.changed.notify_one();
    }

    /// Keeps the certificate and the registrations as they should be, for ever.
    pub async fn run(&self) {
        let _watches = self.watch();
        let mut last_error = None;
        loop {
            let passed = timeout(PASS_TIMEOUT, self.pass()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            let error = passed.as_ref().err().map(|error| format!("{error:#}"));
            if error.is_some() && error != last_error {
                tracing::warn!(error, "admission is not as it should be; trying again");
            }
            last_error = error;
            let pause = passed.unwrap_or(POLL);
            sleep(REST).await;
            timeout(pause, self.changed.notified()).await.ok();
        }
    }

    /// Returns how long nothing needs doing unless something changes.
    async fn pass(&self) -> anyhow::Result<Duration> {
        let (client, namespace) = (&self.context.client, self.namespace());
        let is_leader = self.is_leader.load(Ordering::Relaxed);
        let registered = registration::read_all(client, &self.flags.registration).await?;
        if !self.flags.is_enabled() {
            for registration in registered.iter().filter(|_| is_leader) {
                registration.remove(client).await?;
            }
            return Ok(RESYNC);
        }

        let now = Timestamp::now();
        let kept = certificate::keep(client, &self.flags, namespace, &registered, is_leader, now).await?;
        let presented = &kept.serving.presented;
        presented.present(&self.certificate)?;
        self.context.metrics.set_admission_expiry([presented.leaf.not_after, presented.root.not_after]);
        self.has_certificate.send_replace(true);

        if is_leader {
            let service = self.flags.service(namespace);
            if registered.iter().any(|registration| !registration.exists()) {
                registration::require_endpoint(client, &service).await?;
            }
            let wanted = webhooks::of_operator(&self.flags, &service, &kept.serving.bundle());
            // Both are tried, so that a clash of one does not leave the other with an old bundle.
            let mut outcome = Ok(());
            for (registration, webhooks) in registered.iter().zip(wanted) {
                outcome = outcome.and(registration.set(client, webhooks).await);
            }
            outcome?;
        }
        kept.renewal?;
        let until_due = kept.revisit_at.duration_since(now).try_into().unwrap_or(POLL);
        Ok(if self.flags.cert_dir.is_some() { POLL } else { RESYNC }.min(until_due))
    }

    fn watch(&self) -> JoinSet<()> {
        let secrets = certificate::secret_names(&self.flags).into_iter().filter(|_| self.flags.is_enabled());
        let secrets = secrets.map(|name| (ApiResource::erase::<Secret>(&()), Some(self.namespace().to_owned()), name));
        let registrations = registration::resources().map(|resource| (resource, None, self.flags.registration.clone()));
        let watches = secrets.chain(registrations).map(|(resource, namespace, name)| {
            let changed = Arc::clone(&self.changed);
            watch_by_name(self.context.client.clone(), resource, namespace, name, move || changed.notify_one())
        });
        watches.collect()
    }

    fn namespace(&self) -> &str {
        &self.context.settings.policy.operator_namespace
    }
}

/// What admission says to one request.
#[derive(Debug, Default)]
struct Verdict {
    /// The request is refused if there is any.
    errors: Vec<String>,
    warnings: Vec<String>,
    /// JSON Patch operations.
    patch: Vec<serde_json::Value>,
}
