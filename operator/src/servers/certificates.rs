//! Decides a server's certificate: gets it issued, whatever the source, and passes it on to the pods when that is safe.

use std::collections::BTreeMap;

use conversion_api::server::CertificateSource;
use conversion_api::validation::Lifetime;
use conversion_api::{Reason, TargetRef};
use conversion_pki::authority::{self, IssueError, LeafRequest};
use conversion_pki::{Certificate, Credential, CredentialError, Serving};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::owned::{Slot, Write, adopts, is_orphan, is_owned_by};
use super::{Observed, adoption, manifests};
use crate::conditions::{Cause, Check, enumerate};

/// What the other issuers write on a Secret to say whom they filled it for.
const CERT_MANAGER_MARK: &str = "cert-manager.io/certificate-name";
const OPENSHIFT_MARK: &str = "service.beta.openshift.io/originating-service-name";

pub struct CertificateDecision {
    pub writes: Vec<Write>,
    /// Slots that are needed and hold someone else's object. Nothing is written while there are any.
    pub clashes: Vec<Slot>,
    pub ready: Check,
    /// When the presented leaf and its root expire.
    pub expiry: Option<[Timestamp; 2]>,
    /// Targets whose `caBundle` is not the stored one.
    pub outdated_targets: Vec<TargetRef>,
    pub revisit_at: Timestamp,
}

impl CertificateDecision {
    fn not_ready(message: &str) -> Self {
        Self {
            writes: Vec::new(),
            clashes: Vec::new(),
            ready: Err(Cause::new(Reason::CertificateNotReady, message)),
            expiry: None,
            outdated_targets: Vec::new(),
            revisit_at: Timestamp::MAX,
        }
    }

    fn save(&mut self, observed: &Observed, slot: &Slot, data: BTreeMap<String, ByteString>) {
        let live = observed.secret(slot);
        let own = live.filter(|secret| is_owned_by(&secret.metadata, &observed.server));
        let fresh = slot.metadata(&observed.server);
        let mut metadata = own.map_or(&fresh, |secret| &secret.metadata).clone();
        if is_orphan(&metadata) && adopts(&observed.server) {
            metadata.owner_references = fresh.owner_references;
        }
        if own.is_some_and(|secret| secret.metadata == metadata && secret.data.as_ref() == Some(&data)) {
            return;
        }
        metadata.resource_version = live.and_then(|secret| secret.metadata.resource_version.clone());
        let type_ = Some("kubernetes.io/tls".to_owned());
        self.writes.push(Write::Save(Box::new(Secret { metadata, type_, data: Some(data), ..Secret::default() })));
    }
}

pub fn decide(
    observed: &Observed,
    operator_namespace: &str,
    now: Timestamp,
) -> Result<CertificateDecision, IssueError> {
    if !observed.is_placed() {
        return Ok(CertificateDecision::not_ready("the spec is invalid"));
    }
    let mut decision = CertificateDecision::not_ready("another object has a name that the certificate needs");
    decision.clashes = clashes(observed, operator_namespace);
    if decision.clashes.is_empty() {
        let issued = match adoption::inherited_certificate(observed, now) {
            Some(inherited) => Ok(inherited),
            None => have_issued(&mut decision, observed, operator_namespace, now)?,
        };
        let host = observed.service.host();
        pass_on(&mut decision, observed, &issued.and_then(|issued| issued.checked(&host, now)), now);
    }
    Ok(decision)
}

fn clashes(observed: &Observed, operator_namespace: &str) -> Vec<Slot> {
    let (server, slots) = (&observed.server, &observed.slots);
    let foreign = |slot: &Slot| observed.secret(slot).filter(|secret| !is_owned_by(&secret.metadata, server));
    let mut clashes = vec![(slots.serving_secret.clone(), foreign(&slots.serving_secret).is_some())];
    let source = server.certificate_source();
    if !matches!(source, CertificateSource::Secret(_)) {
        // Every issuer would overwrite it. One that an issuer filled for this server is the server's to reuse.
        let taken = foreign(&slots.issued_secret).is_some_and(|secret| !is_marked_by_an_issuer(secret, observed));
        clashes.push((slots.issued_secret.clone(), taken));
    }
    match source {
        CertificateSource::BuiltIn => {
            let root = observed.root_secret(operator_namespace);
            clashes.push((root.clone(), foreign(&root).is_some()));
        }
        CertificateSource::CertManager(_) => {
            clashes.push((slots.certificate.clone(), observed.is_taken(&slots.certificate)));
        }
        CertificateSource::OpenShift | CertificateSource::Secret(_) => {}
    }
    clashes.into_iter().filter_map(|(slot, taken)| taken.then_some(slot)).collect()
}

/// Whether the issuer that writes `mark` has filled the Secret for this server.
fn is_marked(secret: &Secret, mark: &str, observed: &Observed) -> bool {
    let requester = if mark == CERT_MANAGER_MARK { &observed.slots.certificate } else { &observed.slots.service };
    secret.metadata.annotations.as_ref().and_then(|annotations| annotations.get(mark)) == Some(&requester.name)
}

fn is_marked_by_an_issuer(secret: &Secret, observed: &Observed) -> bool {
    [CERT_MANAGER_MARK, OPENSHIFT_MARK].into_iter().any(|mark| is_marked(secret, mark, observed))
}

/// Asks the source for a certificate, and returns what it has issued so far.
fn have_issued(
    decision: &mut CertificateDecision,
    observed: &Observed,
    operator_namespace: &str,
    now: Timestamp,
) -> Result<Result<Credential, CredentialError>, IssueError> {
    let (server, slots) = (&observed.server, &observed.slots);
    let source = server.certificate_source();
    let secret = observed.secret(&observed.source_secret());
    let issued = Credential::from_secret(secret);
    let lifetime = server.spec.certificate.as_ref().and_then(|spec| Lifetime::of(spec).ok()).unwrap_or_default();
    let dns_names = manifests::dns_names(server, &observed.service);
    let certificate = observed.owned(&slots.certificate);
    if !matches!(source, CertificateSource::CertManager(_)) {
        decision.writes.extend(certificate.map(|certificate| Write::delete(&slots.certificate, &certificate.metadata)));
    }
    // A mistake in the spec must not have the certificate reissued with it.
    let misspelt = observed.problems.iter().any(|problem| problem.field.starts_with("spec.certificate"));
    // An issuer may refuse a Secret that an earlier one filled. The pods carry on with their copy.
    let make_way_for = |mark| {
        let ours =
            secret.filter(|secret| is_owned_by(&secret.metadata, server) || is_marked_by_an_issuer(secret, observed));
        ours.filter(|secret| !is_marked(secret, mark, observed))
            .map(|secret| Write::delete(&slots.issued_secret, &secret.metadata))
    };
    match source {
        CertificateSource::Secret(_) => {}
        CertificateSource::BuiltIn | CertificateSource::CertManager(_) if misspelt => {}
        CertificateSource::BuiltIn => {
            let root_slot = observed.root_secret(operator_namespace);
            let root = Credential::from_secret(observed.secret(&root_slot)).ok();
            let root = authority::ensure_root(root, &format!("{} root", server.name()), now)?;
            let leaf =
                authority::ensure_leaf(issued.ok(), &root.credential, &LeafRequest { dns_names, lifetime }, now)?;
            decision.save(observed, &root_slot, root.credential.to_data());
            decision.save(observed, &slots.issued_secret, leaf.credential.to_data());
            decision.revisit_at = root.renew_at.min(leaf.renew_at);
            return Ok(Ok(leaf.credential));
        }
        CertificateSource::CertManager(signer) => {
            decision.writes.extend(make_way_for(CERT_MANAGER_MARK));
            decision
                .writes
                .extend(manifests::certificate(server, slots, signer, &dns_names, lifetime).write_over(certificate));
        }
        CertificateSource::OpenShift => decision.writes.extend(make_way_for(OPENSHIFT_MARK)),
    }
    Ok(issued)
}

/// Updates the copy that the pods mount, and says whether the certificate is ready.
fn pass_on(
    decision: &mut CertificateDecision,
    observed: &Observed,
    issued: &Result<Credential, CredentialError>,
    now: Timestamp,
) {
    let (slot, host) = (&observed.slots.serving_secret, observed.service.host());
    let callers = || observed.callers.present.iter().filter(|caller| caller.wiring.service.host() == host);
    let lacking = |root: &Certificate| -> Vec<_> {
        callers().filter(|caller| !root.is_in(&caller.wiring.ca_bundle)).map(|caller| &caller.target).collect()
    };
    let stored = observed.secret(slot).and_then(Serving::from_secret);
    if let Some(stored) = &stored {
        let bundle = stored.bundle();
        let outdated = callers().filter(|caller| caller.wiring.ca_bundle != bundle);
        decision.outdated_targets = outdated.map(|caller| caller.target.clone()).collect();
        decision.expiry = Some([stored.presented.leaf.not_after, stored.presented.root.not_after]);
    }

    let source = observed.source_secret();
    decision.ready = match (issued, stored.as_ref().map(|stored| &stored.presented)) {
        (Err(error), _) => Err(Cause::new(Reason::CertificateNotReady, format!("{source} {error}"))),
        (Ok(issued), Some(presented)) if presented.check(&host, now).is_ok() => {
            let lacking = lacking(&issued.root);
            let message = if issued.leaf == presented.leaf || lacking.is_empty() {
                format!("the pods' certificate expires at {}", presented.expiry())
            } else {
                format!("a new certificate waits until these trust its root: {}", enumerate(&lacking, ", "))
            };
            Ok(Cause::new(Reason::CertificateReady, message))
        }
        (Ok(_), _) => Err(Cause::new(Reason::CertificateNotReady, format!("{source} is being copied for the pods"))),
    };
    if let Err(CredentialError::NotYetValid(start)) = issued {
        decision.revisit_at = decision.revisit_at.min(*start);
    }

    if let Some(mut serving) = stored.or_else(|| issued.clone().ok().map(Serving::new)) {
        let deadline = serving.advance(issued.as_ref().ok(), |root| lacking(root).is_empty(), &host, now);
        decision.revisit_at = decision.revisit_at.min(deadline);
        decision.save(observed, slot, serving.to_data());
    }
}
