//! Looks for objects that were written at another version while nothing converted them. Their fields may be gone, but
//! their `managedFields` still name that version.

use std::time::Duration;

use conversion_api::Reason;
use conversion_api::names::UNCONVERTED_WRITES_CHECKED;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::{GroupVersionKind, PartialObjectMeta};
use kube::{Api, Client};

use super::unsafe_writes::Differing;
use super::write_policy::PolicyState;
use super::{Decision, Observed, rewire};
use crate::conditions::{Cause, find};

pub const UNCONVERTED_WRITES: &str = "UnconvertedWrites";
const PAGE_SIZE: u32 = 200;
const MAX_NAMED: usize = 10;
/// The config's status waits for the search.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The cause for [`UNCONVERTED_WRITES`]. Once a target is wired, later writes look the same, so what was found stays.
pub async fn search(
    client: &Client,
    observed: &Observed,
    decision: &Decision,
    write_policy: &PolicyState,
) -> Option<Cause> {
    let config = observed.claimants.iter().find(|config| decision.is_owner(config))?;
    if observed.target.is_none() || config.is_annotated(UNCONVERTED_WRITES_CHECKED) {
        return None;
    }
    if let Some(found) = find(&config.status.conditions, UNCONVERTED_WRITES) {
        return Some(Cause::new(Reason::WrittenBeforeWiring, &found.message));
    }
    // Most writes to a target that has lost its wiring were converted. That has an Event of its own.
    if decision.restores || config.status.wiring.as_ref().is_some_and(|record| record.last_restored_time.is_some()) {
        return None;
    }
    // The pass that wired the target may have ended before it could write what it found.
    let unreported = observed.writable().filter(|_| config.status.wiring.is_none()).and_then(rewire::wired_at);
    let unreported =
        unreported.filter(|time| Some(*time) >= config.metadata.creation_timestamp.as_ref().map(|it| it.0));
    let was_unwired = |crd: &&Differing| {
        crd.is_unwired
            || unreported.is_some()
            || matches!(write_policy, PolicyState::Removed(crds) if crds.contains(&crd.writes.crd))
    };
    let (until, mut found) = (unreported.unwrap_or_else(Timestamp::now), Vec::new());
    let search = async {
        for crd in decision.differing.iter().filter(was_unwired) {
            // The operator has the right only for the kinds that it may migrate.
            if let Err(error) = search_crd(client, crd, until, &mut found).await {
                tracing::debug!(crd = crd.writes.crd, %error, "cannot look for unconverted writes");
            }
        }
    };
    if tokio::time::timeout(TIME_LIMIT, search).await.is_err() {
        tracing::warn!("not every object was searched for unconverted writes");
    }
    let more = if found.len() > MAX_NAMED { " and more" } else { "" };
    found.truncate(MAX_NAMED);
    (!found.is_empty()).then(|| {
        let message = format!(
            "these objects were written at a version that is not stored before {} was wired, and may have lost fields: \
             {}{more}. Apply them again once this config is Ready, then annotate it with \
             {UNCONVERTED_WRITES_CHECKED}=true",
            config.target,
            found.join(", "),
        );
        Cause::new(Reason::WrittenBeforeWiring, message)
    })
}

async fn search_crd(client: &Client, crd: &Differing, now: Timestamp, found: &mut Vec<String>) -> kube::Result<()> {
    let (Some((plural, group)), Some(version)) = (crd.writes.crd.split_once('.'), &crd.list_at) else { return Ok(()) };
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &resource);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    while found.len() <= MAX_NAMED {
        let page = api.list(&params).await?;
        for ObjectMeta { namespace, name, managed_fields, .. } in page.items.into_iter().map(|object| object.metadata) {
            if managed_fields.iter().flatten().any(|entry| is_unconverted(entry, crd, now)) {
                let path: Vec<_> = namespace.into_iter().chain(name).collect();
                found.push(format!("{plural} {}", path.join("/")));
            }
        }
        let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else { break };
        params = params.continue_token(&token);
    }
    Ok(())
}

fn is_unconverted(entry: &ManagedFieldsEntry, crd: &Differing, now: Timestamp) -> bool {
    let version = entry.api_version.as_deref().and_then(|api_version| api_version.rsplit('/').next());
    let is_among = |versions: &[String]| versions.iter().any(|listed| Some(listed.as_str()) == version);
    let time = entry.time.as_ref().map(|time| time.0);
    // A version that was stored once may have been so at the time.
    is_among(&crd.writes.versions) && time <= Some(now) && (!is_among(&crd.stored_versions) || time > crd.edited_at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::admission::unwired::UnsafeWrites;

    #[test]
    fn a_write_counts_unless_its_version_may_have_been_stored_or_the_wiring_was_there() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let crd = Differing {
            writes: UnsafeWrites {
                crd: "kilns.pottery.test".into(),
                versions: vec!["v1".into(), "v3".into()],
                every_update: true,
            },
            is_unwired: true,
            list_at: None,
            stored_versions: vec!["v1".into(), "v2".into()],
            edited_at: Some(at(20)),
        };
        for (version, second, counts) in
            [("v1", 10, false), ("v1", 25, true), ("v2", 25, false), ("v3", 10, true), ("v3", 31, false)]
        {
            let entry = json!({"apiVersion": format!("pottery.test/{version}"), "time": at(second).to_string()});
            let entry = serde_json::from_value(entry).unwrap();
            assert_eq!(is_unconverted(&entry, &crd, at(30)), counts, "{version} at {second}");
        }
    }
}
