//! Which changes of state are worth an Event.

use conversion_api::Reason;
use conversion_api::events::{self, Event};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::Client;
use kube::api::ApiResource;

use crate::conditions::{self, READY};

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
        events::record(
            client,
            resource,
            object,
            Event { is_warning: self.warning, reason: self.reason.as_str(), note: self.note },
        )
        .await;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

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
