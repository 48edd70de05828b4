//! Leader election on a Lease, with the name and timings that client-go's users expect.
//!
//! kube-lease-manager is not used. It compares the holder's `renewTime` with the local clock, so a node whose clock is
//! ahead would lead beside the holder. Here a Lease expires only once it has been seen unchanged for its duration.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::writes::RequestError;

const LEASE: &str = "declarative-conversion-operator.terasky.com";
const LEASE_SECONDS: u8 = 15;
/// A leader that cannot renew for this long stops, well before another may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub async fn delete_lease(client: &Client, namespace: &str) -> Result<(), RequestError> {
    let deleted = Api::<Lease>::namespaced(client.clone(), namespace).delete_opt(LEASE, &DeleteParams::default()).await;
    deleted.map(drop).map_err(RequestError::during(format!("delete Lease {namespace}/{LEASE}")))
}

pub struct Leadership {
    leases: Api<Lease>,
    identity: String,
}

/// The Lease as last read, and since when it has been so. Expiry is judged on this process's clock alone.
type Sighting = Option<(LeaseSpec, Instant)>;

impl Leadership {
    pub fn new(client: Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| std::process::id().to_string());
        let identity = format!("{host}_{:x}", Timestamp::now().as_nanosecond());
        Self { leases: Api::namespaced(client, namespace), identity }
    }

    /// Waits for the Lease, then runs `work` until it ends or the Lease is lost, which is an error.
    pub async fn lead(&self, work: impl Future<Output = ()>) -> anyhow::Result<()> {
        tracing::info!(identity = self.identity, "waiting to lead");
        let mut sighting = None;
        let mut renewed = loop {
            let started = Instant::now();
            if timeout(RENEW_DEADLINE, self.claim(&mut sighting)).await == Ok(Some(true)) {
                break started;
            }
            sleep(RETRY).await;
        };
        let renew = async {
            loop {
                sleep(RETRY).await;
                let (started, deadline) = (Instant::now(), renewed + RENEW_DEADLINE);
                match timeout_at(deadline, self.claim(&mut sighting)).await {
                    Ok(Some(true)) => renewed = started,
                    Ok(None) if Instant::now() + RETRY < deadline => {}
                    _ => break,
                }
            }
        };
        tokio::select! {
            () = work => Ok(()),
            () = renew => bail!("lost the Lease {LEASE}"),
        }
    }

    /// Frees the Lease if this process holds it, so that another need not wait for it to expire.
    pub async fn resign(&self) {
        let free = async {
            loop {
                let Some(mut lease) = self.leases.get_opt(LEASE).await? else { return Ok(()) };
                let Some(spec) = lease.spec.as_mut().filter(|spec| self.holds(spec)) else { return Ok(()) };
                spec.holder_identity = None;
                match self.leases.replace(LEASE, &PostParams::default(), &lease).await {
                    // A renewal that was cancelled may still land.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if !matches!(timeout(RETRY * 2, free).await, Ok(Ok(()))) {
            tracing::warn!("cannot free the Lease; the next leader will wait for it to expire");
        }
    }

    fn holds(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// Takes or renews the Lease: whether this process now holds it, or `None` if that could not be told.
    async fn claim(&self, sighting: &mut Sighting) -> Option<bool> {
        self.try_claim(sighting).await.inspect_err(|error| tracing::warn!(%error, "cannot claim the Lease")).ok()
    }

    async fn try_claim(&self, sighting: &mut Sighting) -> kube::Result<bool> {
        let named =
            || Lease { metadata: ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() }, spec: None };
        let mut lease = self.leases.get_opt(LEASE).await?.unwrap_or_else(named);
        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime(Timestamp::now()));
        if !self.holds(spec) {
            sighting.take_if(|(seen, _)| seen != spec);
            let (_, since) = sighting.get_or_insert_with(|| (spec.clone(), Instant::now()));
            let held = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            let duration = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS.into());
            if held && since.elapsed() < Duration::from_secs(duration.unsigned_abs().into()) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(LEASE_SECONDS.into()));
        match lease.metadata.resource_version {
            Some(_) => self.leases.replace(LEASE, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }
}
