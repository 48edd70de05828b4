//! A server's status. It describes what was observed: each write is seen, and reported, by the pass that it sets off.

use conversion_api::Reason;
use conversion_api::status::{AssignedConfig, ServerStatus};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::DynamicObject;
use serde_json::Value;

use super::decide::{has_no_old_pods, is_observed, revision_format};
use super::manifests::conversion_ports;
use super::{Decision, Deletion, Observed};
use crate::conditions::{self, Cause, Check, Conditions, READY};

const ROLLED_OUT: &str = "RolledOut";

/// `failure` is why a write of the decision failed, if one did.
pub fn report(observed: &Observed, decision: &Decision, failure: Option<String>, now: Timestamp) -> ServerStatus {
    let server = &observed.server;
    let deployment = observed.owned(&observed.slots.deployment);
    let refusal = decision.refusal.clone().or_else(|| failure.map(|message| Cause::new(Reason::ApplyFailed, message)));
    let rolled_out = rolled_out(observed, decision);
    let revision_format = revision_format(observed, rolled_out.is_ok());
    let checks = [
        (
            "Reconciled",
            refusal.map_or_else(|| Ok(Cause::new(Reason::Reconciled, "what the server owns is as specified")), Err),
        ),
        ("CertificateReady", decision.certificate.ready.clone()),
        ("Available", available(deployment)),
        ("ServiceReady", service_ready(observed)),
        (ROLLED_OUT, rolled_out),
    ];
    let held = match &decision.deletion {
        Deletion::Held(cause) => Some(cause),
        Deletion::NotAsked | Deletion::Released => None,
    };
    let conflict = (!observed.rival_defaults.is_empty()).then(|| {
        let rivals = conditions::enumerate(&observed.rival_defaults, ", ");
        Cause::new(
            Reason::MultipleDefaults,
            format!("spec.default is also set on {rivals}; clear it on all but one server"),
        )
    });

    let previous = server.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let mut conditions = Conditions::new(previous, server.metadata.generation, now);
    let obstacle = held.or(conflict.as_ref()).or_else(|| checks.iter().find_map(|(_, check)| check.as_ref().err()));
    conditions
        .set(READY, &obstacle.cloned().map_or_else(|| Ok(Cause::new(Reason::Ready, "the server is serving")), Err));
    for (type_, check) in &checks {
        conditions.set(type_, check);
    }
    conditions.raise("DefaultConflict", conflict.as_ref());
    conditions.raise("DeletionBlocked", held);

    let count = |field: &str| deployment?.data["status"][field].as_i64()?.try_into().ok();
    ServerStatus {
        observed_generation: server.metadata.generation,
        replicas: count("replicas"),
        ready_replicas: count("readyReplicas"),
        endpoint: observed.owned(&observed.slots.service).map(|_| observed.service.endpoint()),
        revision_format,
        certificate_expiry_time: decision.certificate.expiry.map(|[leaf, root]| Time(leaf.min(root))),
        assigned_configs: assigned_configs(observed),
        called_services: observed.callers.to_record(),
        conditions: conditions.into_list(),
    }
}

fn assigned_configs(observed: &Observed) -> Vec<AssignedConfig> {
    let summary = observed.assigned.iter().map(|config| AssignedConfig {
        name: config.name().to_owned(),
        xrd_name: config.target.name.clone(),
        phase: config.status.phase.map(|phase| phase.as_str().to_owned()),
    });
    let mut summary: Vec<_> = summary.collect();
    summary.sort_by(|a, b| a.name.cmp(&b.name));
    summary
}

/// The message of a Deployment's condition, if it has this status.
fn deployment_says<'a>(deployment: &'a DynamicObject, type_: &str, status: &str) -> Option<&'a str> {
    let mut conditions = deployment.data["status"]["conditions"].as_array()?.iter();
    let found: &Value = conditions.find(|condition| condition["type"] == type_ && condition["status"] == status)?;
    Some(found["message"].as_str().unwrap_or_default())
}

fn available(deployment: Option<&DynamicObject>) -> Check {
    let message = match deployment {
        None => "the Deployment does not exist yet",
        Some(live) if deployment_says(live, "Available", "True").is_some() => {
            return Ok(Cause::new(Reason::DeploymentAvailable, "enough pods are available"));
        }
        Some(live) => deployment_says(live, "ReplicaFailure", "True").unwrap_or("too few pods are available"),
    };
    Err(Cause::new(Reason::DeploymentNotAvailable, message))
}

fn service_ready(observed: &Observed) -> Check {
    let slot = &observed.slots.service;
    let Some(service) = observed.owned(slot) else {
        return Err(Cause::new(Reason::ServiceMissing, format!("{slot} does not exist yet")));
    };
    let port = observed.service.port;
    if conversion_ports(Some(service)).get(&port).is_some_and(|name| observed.ready_ports.contains(name)) {
        Ok(Cause::new(Reason::ServiceReady, format!("{slot} has a ready endpoint")))
    } else {
        Err(Cause::new(Reason::NoReadyEndpoints, format!("{slot} has no ready endpoint for port {port}")))
    }
}

fn rolled_out(observed: &Observed, decision: &Decision) -> Check {
    let server = &observed.server;
    // An autoscaler's every change leaves the Deployment's status behind for a moment, which is no rollout.
    let previous = server.status.as_ref().and_then(|status| conditions::find(&status.conditions, ROLLED_OUT));
    let was_so =
        previous.is_some_and(|was| was.status == "True" && was.observed_generation == server.metadata.generation);
    let live = observed.owned(&observed.slots.deployment).filter(|_| decision.deployment_current);
    if live.is_some_and(|live| (was_so || is_observed(live)) && has_no_old_pods(live)) {
        return Ok(Cause::new(Reason::RolledOut, "every pod is of the present spec"));
    }
    let stuck = live.and_then(|live| {
        deployment_says(live, "ReplicaFailure", "True").or(deployment_says(live, "Progressing", "False"))
    });
    Err(stuck.map_or_else(
        || Cause::new(Reason::RollingOut, "the pods are being brought up to the present spec"),
        |message| Cause::new(Reason::RolloutStuck, message),
    ))
}
