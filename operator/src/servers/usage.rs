//! Which targets point at which server, going by the targets themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use conversion_api::status::CalledService;
use conversion_api::watch::{self, FetchError};
use conversion_api::{Config, ConversionWebhookServer, ServiceRef, Target, TargetKind, TargetRef, Wiring, names};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use crate::conditions::enumerate;
use crate::context::{Context, lock};

/// How long a Service stays after the last target has left it. An apiserver finishes requests under the old wiring.
const LINGER: SignedDuration = SignedDuration::from_secs(10);

/// A CRD or an XRD that points at a server.
#[derive(Clone, Debug)]
pub struct Caller {
    pub target: TargetRef,
    pub wiring: Wiring,
    /// The kind of target that its rules are written for: XRD for a CRD that Crossplane made.
    pub config_kind: TargetKind,
}

/// Who depends on one server.
#[derive(Debug, Default)]
pub struct Callers {
    pub present: Vec<Caller>,
    /// Ports that callers have just left, and until when to keep them.
    pub lingering: BTreeMap<ServiceRef, Timestamp>,
}

impl Callers {
    /// No live object shows that a target has left, so the `recorded` status does, for whichever operator comes next.
    fn after(recorded: &[CalledService], present: Vec<Caller>, now: Timestamp) -> Self {
        // A status holds whole seconds.
        let latest =
            now + LINGER + SignedDuration::from_secs(1) - SignedDuration::from_nanos(now.subsec_nanosecond().into());
        let left =
            recorded.iter().filter(|called| present.iter().all(|caller| caller.wiring.service != called.service));
        let lingering = left.map(|called| {
            (called.service.clone(), called.kept_until.as_ref().map_or(latest, |until| until.0.min(latest)))
        });
        Self { lingering: lingering.filter(|(_, until)| now < *until).collect(), present }
    }

    pub fn to_record(&self) -> Vec<CalledService> {
        let called = |service: &ServiceRef| CalledService {
            service: service.clone(),
            kept_until: self.lingering.get(service).copied().map(Time),
        };
        self.services().collect::<BTreeSet<_>>().into_iter().map(called).collect()
    }

    pub fn services(&self) -> impl Iterator<Item = &ServiceRef> {
        self.present.iter().map(|caller| &caller.wiring.service).chain(self.lingering.keys())
    }
}

/// Why a server with these configs and callers may not be deleted, if it may not.
pub fn still_needed(assigned: &[Arc<Config>], callers: &Callers) -> Option<String> {
    let strays = callers.present.iter().map(|caller| &caller.target);
    let strays = strays.filter(|target| assigned.iter().all(|config| config.target != **target));
    let dependents: Vec<_> =
        assigned.iter().map(|config| config.kind_and_name()).chain(strays.map(ToString::to_string)).collect();
    (!dependents.is_empty()).then(|| {
        format!(
            "still needed by {}; move them to another server or delete them, or annotate this server with {}=true",
            enumerate(&dependents, ", "),
            names::ALLOW_FORCE_DELETE,
        )
    })
}

/// A target's UID and generation, which between them fix its wiring.
type UidAndGeneration = (Option<String>, Option<i64>);

fn uid_and_generation(target: &ObjectMeta) -> UidAndGeneration {
    (target.uid.clone(), target.generation)
}

#[derive(Default)]
pub struct Usage {
    wirings: Mutex<BTreeMap<TargetRef, (UidAndGeneration, Option<Wiring>)>>,
    /// Every server asks about every target, so they take turns and only the first reads it.
    turn: tokio::sync::Mutex<()>,
}

impl Usage {
    /// Fetches only the targets whose spec has changed since they were last read.
    pub async fn callers(
        &self,
        context: &Context,
        server: &ConversionWebhookServer,
        now: Timestamp,
    ) -> Result<Callers, FetchError> {
        let _turn = self.turn.lock().await;
        let candidates = candidates(context);
        lock(&self.wirings).retain(|target, _| candidates.contains_key(target));
        let mut present = Vec::new();
        for (target, (generation, config_kind)) in candidates {
            let wiring = self.wiring(context, &target, &generation).await?;
            present.extend(wiring.filter(|wiring| wiring.service.server() == server.name()).map(|wiring| Caller {
                target,
                wiring,
                config_kind,
            }));
        }

        Ok(Callers::after(server.status.as_ref().map_or(&[], |status| &status.called_services), present, now))
    }

    /// Spares a read of a target that its own controller has just read, unless another generation's wiring is known. That one
    /// says which server the target has left.
    pub fn note(&self, target: &Target) {
        let read = (uid_and_generation(&target.metadata), target.wiring().cloned());
        let mut wirings = lock(&self.wirings);
        if wirings.get(&target.reference()).is_none_or(|(_, wiring)| wiring.is_none()) {
            wirings.insert(target.reference(), read);
        }
    }

    /// The one server or none that a target pointed at when it had this metadata, if that has been read.
    pub fn servers_of(&self, target: &TargetRef, metadata: &ObjectMeta) -> Option<Vec<String>> {
        let wirings = lock(&self.wirings);
        let (_, wiring) = wirings.get(target).filter(|(read, _)| *read == uid_and_generation(metadata))?;
        Some(wiring.iter().map(|wiring| wiring.service.server().to_owned()).collect())
    }

    async fn wiring(
        &self,
        context: &Context,
        target: &TargetRef,
        generation: &UidAndGeneration,
    ) -> Result<Option<Wiring>, FetchError> {
        if let Some((_, wiring)) = lock(&self.wirings).get(target).filter(|(read, _)| read == generation) {
            return Ok(wiring.clone());
        }
        let (read, wiring) = match watch::fetch_target(&context.client, target).await {
            Ok(Some(fetched)) => (uid_and_generation(&fetched.metadata), fetched.wiring().cloned()),
            Err(error @ FetchError::Get(..)) => return Err(error),
            // Its own controller reports a target that cannot be read. It must not hold up every server.
            Ok(None) | Err(_) => (generation.clone(), None),
        };
        lock(&self.wirings).insert(target.clone(), (read, wiring.clone()));
        Ok(wiring)
    }
}

/// The targets that may be wired: those that a config names or that bear our mark, and the CRDs made from such XRDs.
fn candidates(context: &Context) -> BTreeMap<TargetRef, (UidAndGeneration, TargetKind)> {
    let claimed: BTreeSet<_> = context.caches.all_configs().iter().map(|config| config.target.clone()).collect();
    let mut candidates = BTreeMap::new();
    for kind in [TargetKind::Xrd, TargetKind::Crd] {
        for metadata in context.caches.targets(kind).all() {
            let target = TargetRef { kind, name: metadata.name.clone().unwrap_or_default() };
            let generated = generating_xrd(&metadata).is_some_and(|xrd| candidates.contains_key(&xrd));
            if generated || claimed.contains(&target) || is_marked_wired(&metadata) {
                let config_kind = if generated { TargetKind::Xrd } else { kind };
                candidates.insert(target, (uid_and_generation(&metadata), config_kind));
            }
        }
    }
    candidates
}

pub fn is_marked_wired(target: &ObjectMeta) -> bool {
    target.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(names::MANAGED_BY_ANNOTATION))
}

pub fn generating_xrd(crd: &ObjectMeta) -> Option<TargetRef> {
    let owner = crd.owner_references.iter().flatten().find(|owner| owner.kind == TargetKind::Xrd.kind())?;
    Some(TargetRef { kind: TargetKind::Xrd, name: owner.name.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_kept_ten_seconds_from_when_it_was_first_seen_without_callers() {
        let service = ServiceRef { name: names::service("main"), namespace: "conv".into(), port: 443 };
        let mut record = vec![CalledService { service, kept_until: None }];
        let kept_until = [100_500, 110_500, 111_000].map(|millisecond| {
            record = Callers::after(&record, Vec::new(), Timestamp::from_millisecond(millisecond).unwrap()).to_record();
            Some(record.first()?.kept_until.as_ref()?.0.as_millisecond())
        });
        assert_eq!(kept_until, [Some(111_000), Some(111_000), None]);
    }
}
