//! Registers the webhook of `preservation: Guarded` on a target's own objects. The fleet answers it, at the Service
//! and with the roots of the target's wiring, so it does not depend on the operator's admission.

use conversion_api::names::GUARD_PATH_PREFIX;
use conversion_api::{Target, TargetKind, TargetRef, Wiring};
use conversion_engine::{PRESERVED_PREFIX, Preservation};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use kube::Client;

use super::registration::{self, Registration};
use super::webhooks::{Webhook, rule};
use crate::writes::RequestError;

pub(super) const NAME_PREFIX: &str = "conversion-guard-";

/// Makes the registration match the target's wiring, or removes it. `served` is what the wired rules say. If that is not
/// known, the registration stays if it is there.
pub async fn sync(
    client: &Client,
    reference: &TargetRef,
    wired: Option<(&Target, &Wiring)>,
    served: Option<Preservation>,
) -> Result<(), RequestError> {
    let [_, mutating] = registration::resources();
    let registration = Registration::read(client, mutating, &name(reference)).await?;
    let is_guarded = served.map_or(registration.exists(), |served| served == Preservation::Guarded);
    match wired.filter(|_| is_guarded) {
        Some((target, wiring)) => registration.set(client, webhooks(target, wiring)).await,
        None => registration.remove(client).await,
    }
}

pub fn name(target: &TargetRef) -> String {
    registration::name_for(NAME_PREFIX, target)
}

fn webhooks(target: &Target, wiring: &Wiring) -> Vec<ValidatingWebhook> {
    let crds = match target.kind {
        TargetKind::Crd => std::slice::from_ref(&target.name),
        TargetKind::Xrd => &target.generated_crds,
    };
    let is_ours = format!("key.startsWith('{PRESERVED_PREFIX}')");
    let lacks = |object: &str, other: &str| {
        let (own, others) = (format!("{object}.metadata.annotations"), format!("{other}.metadata.annotations"));
        format!(
            "has({others}) && {others}.exists(key, {is_ours} \
             && !(has({own}) && key in {own} && {own}[key] == {others}[key]))"
        )
    };
    let changes_annotations = format!("{} || {}", lacks("object", "oldObject"), lacks("oldObject", "object"));
    let edits_what_they_rest_on = format!(
        "has(oldObject.metadata.annotations) && oldObject.metadata.annotations.exists(key, {is_ours}) \
         && [object, oldObject].exists(side, side.exists(key, !(key in ['metadata', 'status']) \
         && !(key in object && key in oldObject && object[key] == oldObject[key])))"
    );
    let drops_mark = format!("has(oldObject.metadata.labels) && oldObject.metadata.labels.exists(key, {is_ours})");
    let webhook = |name: &str, subresource: &str, concerns: &str, failure_policy: &str| {
        // Not CREATE: an object restored from a backup has to keep its annotations.
        let resources = crds.iter().filter_map(|crd| crd.split_once('.'));
        let rules = resources.map(|(plural, group)| rule(group, &format!("{plural}{subresource}"), &["UPDATE"]));
        let webhook = Webhook {
            name,
            path: &format!("{GUARD_PATH_PREFIX}{}", target.name),
            rules: rules.collect(),
            condition: Some(&format!("!has(oldObject.metadata.deletionTimestamp) && ({concerns})")),
            failure_policy,
            // Under `Equivalent` the objects would be converted first, and an edit made at another version undone.
            match_policy: "Exact",
        };
        webhook.at(&wiring.service, &wiring.ca_bundle)
    };
    // The condition lets only writes that could lose or forge a field get this far. A status write can only cost a
    // field its owner, which is not worth refusing it for.
    let concerns = format!("{changes_annotations} || {edits_what_they_rest_on} || {drops_mark}");
    vec![
        webhook("preservation.conversion.terasky.com", "", &concerns, "Fail"),
        webhook("status.preservation.conversion.terasky.com", "/status", &changes_annotations, "Ignore"),
    ]
}
