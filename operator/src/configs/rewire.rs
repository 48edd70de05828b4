//! The writes to a user's CRD or XRD. Each fails if the target has changed since it was judged.

use std::collections::BTreeMap;

use conversion_api::{Target, TargetKind, Wiring, names};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::Client;
use serde_json::{Value, json};

use super::decide::foreign_webhook;
use crate::writes::{RequestError, Subject};

pub async fn wire(
    client: &Client,
    target: &Target,
    wiring: &Wiring,
    annotations: &BTreeMap<String, String>,
) -> Result<(), RequestError> {
    tracing::info!(service = wiring.service.endpoint(), path = wiring.route.path(&target.name), "wiring");
    let mut subject = subject(client, target);
    let mut object = wiring.apply_object(target, annotations);
    if foreign_webhook(target).is_none() {
        return subject.apply("wire", object).await;
    }
    // An apply cannot remove another manager's `url`, which may not stand beside our `service`.
    object["spec"]["conversion"]["webhook"]["clientConfig"]["url"] = Value::Null;
    subject.merge("wire", object).await
}

/// Removes our wiring, if that is what the target has, and then our entries in `managedFields`.
///
/// An apply of nothing would leave behind whatever another manager also owns, and a lone `caBundle` is invalid.
pub async fn revert(client: &Client, target: &Target) -> Result<(), RequestError> {
    tracing::info!("reverting");
    let mut subject = subject(client, target);
    if is_wired_or_marked(target) {
        let mut patch = json!({"metadata": {"annotations": BTreeMap::from(names::TARGET_ANNOTATIONS.map(|key| (key, Value::Null)))}});
        if target.wiring().is_some() {
            // A CRD then defaults to `None`; an XRD refuses that value, and takes only the field's absence.
            patch["spec"] = json!({"conversion": null});
        }
        subject.merge("revert", patch).await?;
    }
    give_up_fields(subject).await
}

/// Removes our entries in `managedFields`, and nothing else.
pub async fn disown(client: &Client, target: &Target) -> Result<(), RequestError> {
    give_up_fields(subject(client, target)).await
}

async fn give_up_fields(mut subject: Subject) -> Result<(), RequestError> {
    if has_our_manager(&subject.metadata) {
        let mut others: Vec<_> =
            subject.metadata.managed_fields.iter().flatten().filter(|entry| !is_ours(entry)).cloned().collect();
        if others.is_empty() {
            // An empty list means "no change", and one empty entry "none".
            others.push(ManagedFieldsEntry::default());
        }
        subject.merge("give up the fields of", json!({"metadata": {"managedFields": others}})).await?;
    }
    Ok(())
}

/// Whether [`revert`] has anything to do.
pub fn has_traces(target: &Target) -> bool {
    is_wired_or_marked(target) || has_our_manager(&target.metadata)
}

fn is_wired_or_marked(target: &Target) -> bool {
    target.wiring().is_some() || names::TARGET_ANNOTATIONS.iter().any(|key| target.annotation(key).is_some())
}

pub fn has_our_manager(metadata: &ObjectMeta) -> bool {
    metadata.managed_fields.iter().flatten().any(is_ours)
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(names::FIELD_MANAGER)
}

/// When we last wrote the wiring, if it is a CRD's and names a revision.
pub fn wired_at(target: &Target) -> Option<Timestamp> {
    target.wiring().filter(|_| target.kind == TargetKind::Crd)?.route.revision()?;
    target
        .metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| is_ours(entry))
        .find_map(|it| Some(it.time.as_ref()?.0))
}

/// The manager, other than us, that last wrote the target's spec.
pub fn last_writer(target: &Target) -> Option<&str> {
    last_edit(target)?.manager.as_deref()
}

/// That manager's entry.
pub fn last_edit(target: &Target) -> Option<&ManagedFieldsEntry> {
    let entries = target.metadata.managed_fields.iter().flatten();
    let of_spec = entries.filter(|entry| {
        !is_ours(entry) && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
    });
    of_spec.max_by_key(|entry| entry.time.clone())
}

fn subject(client: &Client, target: &Target) -> Subject {
    Subject::new(client, target.resource().expect("the target is from the cluster"), &target.metadata)
}
