//! Works out, without I/O, what to write for a server.

use conversion_api::server::non_empty;
use conversion_api::{Reason, TargetKind, names};
use conversion_pki::authority::IssueError;
use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;
use serde_json::json;

use super::certificates::{self, CertificateDecision};
use super::manifests::{self, Shape, conversion_ports};
use super::owned::{Manifest, OwnedKind, Write, is_owned_by};
use super::usage::still_needed;
use super::{Observed, adoption};
use crate::conditions::{Cause, enumerate};
use crate::flags::Settings;

/// Someone else's object is not watched, so its going has to be polled for.
const CLASH_POLL: SignedDuration = SignedDuration::from_secs(10);

pub struct Decision {
    pub writes: Vec<Write>,
    /// Why the spec cannot be acted on.
    pub refusal: Option<Cause>,
    pub certificate: CertificateDecision,
    /// Whether the Deployment was already as the spec has it before these writes.
    pub deployment_current: bool,
    pub deletion: Deletion,
    pub revisit_at: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Deletion {
    NotAsked,
    Held(Cause),
    Released,
}

pub fn decide(observed: &Observed, settings: &Settings, now: Timestamp) -> Result<Decision, IssueError> {
    let mut certificate = certificates::decide(observed, &settings.policy.operator_namespace, now)?;
    let mut writes = std::mem::take(&mut certificate.writes);
    let mut revisit_at = observed.callers.lingering.values().copied().fold(certificate.revisit_at, Timestamp::min);

    let wanted = workload(observed, settings);
    let taken = wanted.iter().map(|manifest| &manifest.slot);
    let taken = taken.filter(|slot| observed.is_taken(slot));
    let clashes: Vec<_> = taken.chain(&certificate.clashes).collect();
    let refusal = if !observed.problems.is_empty() {
        Some(Cause::new(Reason::InvalidSpec, enumerate(&observed.problems, "; ")))
    } else if !clashes.is_empty() {
        revisit_at = revisit_at.min(now + CLASH_POLL);
        let clashes = enumerate(&clashes, ", ");
        let message =
            format!("not owned by this server, so left alone: {clashes}; delete that, or rename or move the server");
        Some(Cause::new(Reason::NameClash, message))
    } else if let Some(cause) = adoption::foreign_image(observed, settings) {
        Some(cause)
    } else {
        writes.extend(workload_writes(observed, &wanted));
        None
    };
    if observed.is_being_collected() {
        writes.clear();
    }

    let live = observed.owned(&observed.slots.deployment);
    let deployment_current = live.is_some_and(|live| wanted.iter().any(|manifest| manifest.was_applied_to(live)));
    Ok(Decision { writes, refusal, certificate, deployment_current, deletion: deletion(observed), revisit_at })
}

fn workload(observed: &Observed, settings: &Settings) -> Vec<Manifest> {
    let here = observed.callers.services().filter(|service| service.namespace == observed.service.namespace);
    let live = conversion_ports(observed.owned(&observed.slots.service));
    let ports = manifests::ports_to_offer(observed.service.port, live, &here.map(|service| service.port).collect());
    let shape = Shape {
        ports,
        makes_account: makes_account(observed),
        replicas: replicas(observed),
        format: needed_format(observed),
    };
    // Switching a kind off unwires nothing, so the pods must go on serving the targets that they have.
    let is_called_for = |kind| observed.callers.present.iter().any(|caller| caller.config_kind == kind);
    let settings = Settings {
        crd_support: settings.crd_support || is_called_for(TargetKind::Crd),
        xrd_support: settings.xrd_support || is_called_for(TargetKind::Xrd),
        ..settings.clone()
    };
    manifests::workload(&observed.server, &observed.slots, &shape, &settings)
}

/// Naming the account that the operator would make is the same as naming none, unless someone else has made it.
fn makes_account(observed: &Observed) -> bool {
    let account = &observed.slots.account;
    non_empty(observed.server.spec.service_account_name.as_ref())
        .is_none_or(|name| name == account.name && !observed.is_taken(account))
}

fn replicas(observed: &Observed) -> Option<i32> {
    let spec = &observed.server.spec;
    let Some(autoscaling) = &spec.autoscaling else { return Some(spec.replicas.unwrap_or(2)) };
    // An autoscaler leaves a count of zero alone, so that is raised before it is handed over.
    let ours = observed.owned(&observed.slots.deployment).and_then(replicas_that_we_own);
    (ours == Some(0)).then_some(autoscaling.min_replicas)
}

fn workload_writes(observed: &Observed, wanted: &[Manifest]) -> Vec<Write> {
    let slots = &observed.slots;
    let unwanted = slots.workload().into_iter().filter(|slot| wanted.iter().all(|manifest| manifest.slot != **slot));
    let mut unwanted: Vec<_> = unwanted.filter_map(|slot| Some((slot, observed.owned(slot)?))).collect();
    // Pods from before a change of account still run as the old one.
    if !observed.owned(&slots.deployment).is_some_and(|live| runs_only(live, wanted)) {
        unwanted.retain(|(slot, _)| !matches!(slot.kind, OwnedKind::Account | OwnedKind::Binding));
    }
    // First, so that an autoscaler is gone before the count is set.
    let mut writes: Vec<_> = unwanted.iter().map(|(slot, object)| Write::delete(slot, &object.metadata)).collect();

    for manifest in wanted {
        let mut live = observed.owned(&manifest.slot);
        match manifest.slot.kind {
            OwnedKind::Deployment if replicas(observed).is_none() => {
                let handover = |replicas| Write::HandOverReplicas { deployment: manifest.slot.clone(), replicas };
                writes.extend(live.and_then(replicas_that_we_own).map(handover));
            }
            // A binding's role is immutable.
            OwnedKind::Binding => {
                let outdated = live.take_if(|live| live.data["roleRef"] != manifest.object["roleRef"]);
                writes.extend(outdated.map(|live| Write::delete(&manifest.slot, &live.metadata)));
            }
            _ => {}
        }
        writes.extend(manifest.write_over(live));
    }

    let leftovers = observed.leftovers.iter().filter(|(_, object)| is_owned_by(&object.metadata, &observed.server));
    writes.extend(leftovers.map(|(slot, object)| Write::delete(slot, &object.metadata)));
    writes
}

fn runs_only(deployment: &DynamicObject, wanted: &[Manifest]) -> bool {
    wanted.iter().any(|manifest| manifest.was_applied_to(deployment))
        && is_observed(deployment)
        && has_no_old_pods(deployment)
}

/// Whether the Deployment's status is about its present spec.
pub fn is_observed(deployment: &DynamicObject) -> bool {
    deployment.data["status"]["observedGeneration"].as_i64() >= deployment.metadata.generation
}

pub fn has_no_old_pods(deployment: &DynamicObject) -> bool {
    deployment.data["status"]["replicas"] == deployment.data["status"]["updatedReplicas"]
}

/// No more is asked of the pods than their configs need, so that a server can stay on the image of an earlier release.
fn needed_format(observed: &Observed) -> i32 {
    observed.assigned.iter().map(|config| config.revision_format()).max().unwrap_or(1)
}

/// The newest revision format that every pod has proved that it reads, by passing its startup probe. During a rollout
/// that is the lower of what the old and the new pods prove.
pub fn revision_format(observed: &Observed, rolled_out: bool) -> Option<i32> {
    let previous =
        observed.server.status.as_ref().filter(|status| status.endpoint == Some(observed.service.endpoint()));
    // Pods that are draining still answer on open connections. Clusters that count them say so here.
    let deployment = observed.owned(&observed.slots.deployment);
    let finished =
        |live: &DynamicObject| is_observed(live) && live.data["status"]["terminatingReplicas"].as_i64() <= Some(0);
    let needed = Some(needed_format(observed));
    if rolled_out && deployment.is_some_and(finished) { needed } else { previous?.revision_format.min(needed) }
}

fn replicas_that_we_own(deployment: &DynamicObject) -> Option<i64> {
    let mut entries = deployment.metadata.managed_fields.iter().flatten();
    let ours = entries.find(|entry| entry.manager.as_deref() == Some(names::FIELD_MANAGER))?;
    json!(ours.fields_v1).pointer("/f:spec/f:replicas")?;
    deployment.data["spec"]["replicas"].as_i64()
}

pub fn deletion(observed: &Observed) -> Deletion {
    if observed.server.metadata.deletion_timestamp.is_none() {
        return Deletion::NotAsked;
    }
    match still_needed(&observed.assigned, &observed.callers) {
        _ if observed.server.allows_force_delete() => Deletion::Released,
        Some(message) => Deletion::Held(Cause::new(Reason::ConfigsStillAssigned, message)),
        None if observed.callers.lingering.is_empty() => Deletion::Released,
        None => Deletion::Held(Cause::new(
            Reason::Draining,
            "the last target has just left; requests under way get a few seconds",
        )),
    }
}
