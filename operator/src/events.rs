//! Kubernetes Events. They are a courtesy, so failing to record one fails nothing.
//!
//! kube's `Recorder` is not used. It counts an Event with the same reason as a repeat of the earlier one, so the new message
//! would be lost, and it needs the right to patch Events, which the operator does not have.

use conversion_api::Reason;
use conversion_api::names::FIELD_MANAGER;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::core::ApiResource;
use kube::{Api, Client};

use crate::conditions::{self, READY};

/// The apiserver's limit.
const MAX_NOTE_BYTES: usize = 1024;
/// Reasons for a false condition that an ordinary course of events passes through. Any other is worth a warning.
const ROUTINE: [Reason; 11] = [
    Reason::RollingOut,
    Reason::Propagating,
    Reason::ResumingWrites,
    Reason::Draining,
    Reason::HookRunning,
    Reason::Settling,
    Reason::Rewriting,
    Reason::AnotherMigration,
    Reason::StillStorageVersion,
    Reason::StillServed,
    Reason::ClearingManagers,
];

/// Something worth telling the owner of an object.
#[derive(Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: Reason,
    pub note: String,
}

impl Notice {
    /// The change of state between two statuses, if there is one. `Ready` and its reason sum the state up.
    pub fn of_change(before: &[Condition], after: &[Condition]) -> Option<Self> {
        Self::of_condition(READY, before, after)
    }

    /// The change of one condition's status or reason, if there is one.
    pub fn of_condition(type_: &str, before: &[Condition], after: &[Condition]) -> Option<Self> {
        let now = conditions::find(after, type_)?;
        let same =
            conditions::find(before, type_).is_some_and(|was| (&was.status, &was.reason) == (&now.status, &now.reason));
        let reason = Reason::of(now)?;
        (!same).then(|| Self {
            warning: now.status != "True" && !ROUTINE.contains(&reason),
            reason,
            note: now.message.clone(),
        })
    }

    /// Logs the notice, and records it on a cluster-scoped object.
    pub async fn record(self, client: &Client, resource: &ApiResource, object: &ObjectMeta) {
        tracing::info!(reason = self.reason.as_str(), "{}", self.note);
        let event = Event {
            metadata: ObjectMeta { generate_name: Some("conversion-".to_owned()), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: Some(resource.api_version.clone()),
                kind: Some(resource.kind.clone()),
                name: object.name.clone(),
                uid: object.uid.clone(),
                ..ObjectReference::default()
            }),
            type_: Some(if self.warning { "Warning" } else { "Normal" }.to_owned()),
            action: Some("Reconcile".to_owned()),
            reason: Some(self.reason.to_string()),
            note: Some(conditions::shorten(self.note, MAX_NOTE_BYTES)),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(FIELD_MANAGER.to_owned()),
            reporting_instance: Some(std::env::var("HOSTNAME").unwrap_or_else(|_| FIELD_MANAGER.to_owned())),
            ..Event::default()
        };
        // Events about cluster-scoped objects live in the namespace `default`.
        if let Err(error) = Api::namespaced(client.clone(), "default").create(&PostParams::default(), &event).await {
            tracing::warn!(%error, "cannot record an Event");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conditions::{Cause, Conditions};

    #[test]
    fn an_ordinary_wait_is_no_warning() {
        for (reason, warning) in [(Reason::StillStorageVersion, false), (Reason::LossyStorage, true)] {
            let mut conditions = Conditions::new(&[], None, Timestamp::UNIX_EPOCH);
            conditions.set(READY, &Err(Cause::new(reason, "")));
            assert_eq!(Notice::of_change(&[], &conditions.into_list()).unwrap().warning, warning, "{reason}");
        }
    }
}
