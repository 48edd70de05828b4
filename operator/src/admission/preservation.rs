//! Registers the webhook of `preservation: Guarded` on a target's own objects. The fleet answers it, at the Service
//! and with the roots of the target's wiring, so it does not depend on the operator's admission.

use conversion_api::names::{GUARD_PATH_PREFIX, sha256_hex};
use conversion_api::{Config, Target, TargetKind, TargetRef, Wiring};
use conversion_engine::{PRESERVED_PREFIX, Preservation};
use kube::Client;
use serde_json::Value;

use super::registration::{self, Registration};
use super::webhooks::{Webhook, rule};
use crate::writes::RequestError;

pub(super) const NAME_PREFIX: &str = "conversion-guard-";

/// Makes the registration match the target's wiring, or removes it. Without readable rules it stays if it is there.
pub async fn sync(
    client: &Client,
    reference: &TargetRef,
    wired: Option<(&Target, &Wiring)>,
    owner: Option<&Config>,
) -> Result<(), RequestError> {
    let [_, mutating] = registration::resources();
    let registration = Registration::read(client, mutating, &name(reference)).await?;
    let rules = owner.and_then(|config| config.rules.as_ref().ok());
    let is_guarded = rules.map_or(registration.exists(), |rules| rules.preservation == Preservation::Guarded);
    match wired.filter(|_| is_guarded) {
        Some((target, wiring)) => registration.set(client, vec![webhook(target, wiring)]).await,
        None => registration.remove(client).await,
    }
}

/// The hash tells a CRD from an XRD, and long names from each other.
pub fn name(target: &TargetRef) -> String {
    let plural: String = target.name.chars().take_while(char::is_ascii_alphanumeric).take(63).collect();
    format!("{NAME_PREFIX}{}-{}", plural.to_ascii_lowercase(), &sha256_hex(target.to_string().as_bytes())[..10])
}

fn webhook(target: &Target, wiring: &Wiring) -> Value {
    let crds = match target.kind {
        TargetKind::Crd => std::slice::from_ref(&target.name),
        TargetKind::Xrd => &target.generated_crds,
    };
    // Not CREATE: an object restored from a backup has to keep its annotations.
    let rules =
        crds.iter().filter_map(|crd| crd.split_once('.')).map(|(plural, group)| rule(group, plural, &["UPDATE"]));
    let lacks = |object: &str, other: &str| {
        let (own, others) = (format!("{object}.metadata.annotations"), format!("{other}.metadata.annotations"));
        format!(
            "has({others}) && {others}.exists(key, key.startsWith('{PRESERVED_PREFIX}') \
             && !(has({own}) && key in {own} && {own}[key] == {others}[key]))"
        )
    };
    let condition = format!(
        "!has(oldObject.metadata.deletionTimestamp) && ({} || {})",
        lacks("object", "oldObject"),
        lacks("oldObject", "object"),
    );
    let webhook = Webhook {
        name: "preservation.conversion.terasky.com",
        path: &format!("{GUARD_PATH_PREFIX}{}", target.name),
        rules: rules.collect(),
        condition: Some(&condition),
        // The condition lets only writes that would lose or forge a field get this far.
        failure_policy: "Fail",
        // Under `Equivalent` the objects would be converted first, and an edit made at another version undone.
        match_policy: "Exact",
    };
    webhook.at(&wiring.service, &wiring.ca_bundle)
}
