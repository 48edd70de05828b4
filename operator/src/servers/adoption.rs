//! Taking over a server that the TeraSky operator ran, without a gap for the targets that it wired.

use conversion_api::{Reason, Route};
use conversion_pki::Credential;
use jiff::Timestamp;

use super::Observed;
use crate::conditions::Cause;
use crate::flags::Settings;

/// Under any registry, because a mirror keeps the path. A copy under another name fails the pods' startup probe.
const TERASKY_REPOSITORY: &str = "terasky-oss/declarative-conversion-webhook-server";

/// Why the pods must be left as they are. That image cannot read revisions, so new pods of it would never start.
pub fn foreign_image(observed: &Observed, settings: &Settings) -> Option<Cause> {
    let image = observed.server.spec.image.clone().unwrap_or_default().reference(&settings.policy.default_image);
    let (_, version) = image.split_once(TERASKY_REPOSITORY)?;
    (version.is_empty() || version.starts_with([':', '@'])).then(|| {
        let message = format!(
            "{image} is the TeraSky operator's image; remove spec.image, or set it to this operator's webhook server. \
             Until then the pods are left as they are, and targets keep their wiring"
        );
        Cause::new(Reason::TeraSkyImage, message)
    })
}

/// The certificate to stay with for now. The TeraSky operator's pods mount the issuer's Secret itself, so they would
/// present whatever a new source put there before any target trusted it.
pub fn inherited_certificate(observed: &Observed, now: Timestamp) -> Option<Credential> {
    let pair = Credential::from_secret(observed.secret(&observed.slots.issued_secret)).ok()?;
    (may_run_terasky_pods(observed) && pair.check(&observed.service.host(), now).is_ok()).then_some(pair)
}

/// Whether a target is still wired as the TeraSky operator does it, and no rollout of ours has finished yet.
pub fn may_run_terasky_pods(observed: &Observed) -> bool {
    observed.server.status.as_ref().is_none_or(|status| status.revision_format.is_none())
        && observed.callers.present.iter().any(|caller| caller.wiring.route == Route::Newest)
}
