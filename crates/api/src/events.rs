//! Kubernetes Events. They are a courtesy, so failing to record one fails nothing.
//!
//! kube's `Recorder` is not used. It counts an Event with the same reason as a repeat of the earlier one, so the new message
//! would be lost, and it needs the right to patch Events, which neither binary has.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{ApiResource, PostParams};
use kube::{Api, Client};

use crate::names::FIELD_MANAGER;

/// The apiserver's limit.
const MAX_NOTE_BYTES: usize = 1024;

pub struct Event<'e> {
    pub is_warning: bool,
    pub reason: &'e str,
    pub note: String,
}

/// Logs an event, and records it on a cluster-scoped object.
pub async fn record(
    client: &Client,
    resource: &ApiResource,
    object: &ObjectMeta,
    Event { is_warning, reason, note }: Event<'_>,
) {
    tracing::info!(reason, "{note}");
    let event = events::v1::Event {
        metadata: ObjectMeta { generate_name: Some("conversion-".to_owned()), ..ObjectMeta::default() },
        regarding: Some(ObjectReference {
            api_version: Some(resource.api_version.clone()),
            kind: Some(resource.kind.clone()),
            name: object.name.clone(),
            uid: object.uid.clone(),
            ..ObjectReference::default()
        }),
        type_: Some(if is_warning { "Warning" } else { "Normal" }.to_owned()),
        action: Some("Reconcile".to_owned()),
        reason: Some(reason.to_owned()),
        note: Some(shorten(note, MAX_NOTE_BYTES)),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(FIELD_MANAGER.to_owned()),
        reporting_instance: Some(std::env::var("HOSTNAME").unwrap_or_else(|_| FIELD_MANAGER.to_owned())),
        ..Default::default()
    };
    // Events about cluster-scoped objects live in the namespace `default`.
    if let Err(error) = Api::namespaced(client.clone(), "default").create(&PostParams::default(), &event).await {
        tracing::warn!(%error, "cannot record an Event");
    }
}

/// Cuts a text that is longer than a field may be.
pub fn shorten(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - 3));
        text.push_str("...");
    }
    text
}
