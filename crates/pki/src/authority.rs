//! The built-in issuer: ECDSA P-256 throughout, a long-lived root, and leaves renewed with a third of their life left.

use std::time::SystemTime;

use conversion_api::validation::Lifetime;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::{Credential, CredentialError};

const ROOT_LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
/// Allows for an apiserver whose clock is behind ours.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    #[error("cannot issue a certificate: {0}")]
    Sign(#[from] rcgen::Error),
    #[error("the new key pair {0}")]
    Unreadable(#[from] CredentialError),
}

/// What a leaf should be like.
pub struct LeafRequest {
    /// In lowercase.
    pub dns_names: Vec<String>,
    pub lifetime: Lifetime,
}

/// A credential, and when it should be replaced.
pub struct Current {
    pub credential: Credential,
    pub renew_at: Timestamp,
}

/// `existing` if it can still sign and has over a third of its life left, or else a new root.
pub fn ensure_root(existing: Option<Credential>, name: &str, now: Timestamp) -> Result<Current, IssueError> {
    let current = |credential: Credential| {
        let life = credential.leaf.not_after.duration_since(credential.leaf.not_before);
        Current { renew_at: credential.leaf.not_after - life / 3, credential }
    };
    let can_sign = |root: &Credential| root.leaf.is_signed_by(&root.leaf) && issuer(root).is_ok();
    if let Some(kept) = existing.filter(can_sign).map(current).filter(|root| now < root.renew_at) {
        return Ok(kept);
    }
    // The time tells successive roots apart for whoever reads a bundle.
    let mut params = params(&format!("{name} {}", now.as_second()), Vec::new(), ROOT_LIFE, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    let pem = params.self_signed(&key)?.pem();
    Ok(current(Credential::from_pem(pem.as_bytes(), key.serialize_pem().as_bytes(), b"")?))
}

/// `existing` if it is from `root`, is as requested and is not due, or else a new leaf.
pub fn ensure_leaf(
    existing: Option<Credential>,
    root: &Credential,
    request: &LeafRequest,
    now: Timestamp,
) -> Result<Current, IssueError> {
    let life = SignedDuration::from_secs(request.lifetime.duration.unwrap_or(Lifetime::DEFAULT_DURATION).as_secs());
    // However `renewBefore` is set, a leaf is kept for a tenth of its life.
    let early = request.lifetime.renew_before.unwrap_or(life / 3).min(life - life / 10);
    let current = |credential: Credential| Current { renew_at: credential.leaf.not_after - early, credential };
    let as_requested = |issued: &Credential| {
        issued.root == root.leaf
            && issued.leaf.dns_names == request.dns_names
            && issued.leaf.not_after.duration_since(issued.leaf.not_before) == life + BACKDATE
    };
    if let Some(kept) = existing.filter(as_requested).map(current).filter(|leaf| now < leaf.renew_at) {
        return Ok(kept);
    }
    let mut params = params("conversion webhook", request.dns_names.clone(), life, now)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let pem = params.signed_by(&key, &issuer(root)?)?.pem();
    Ok(current(Credential::from_pem(pem.as_bytes(), key.serialize_pem().as_bytes(), root.leaf.to_pem().as_bytes())?))
}

fn issuer(root: &Credential) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
    Issuer::from_ca_cert_der(root.leaf.der(), KeyPair::from_pem(&String::from_utf8_lossy(&root.key))?)
}

fn params(
    name: &str,
    dns_names: Vec<String>,
    life: SignedDuration,
    now: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(dns_names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = SystemTime::from(now - BACKDATE).into();
    params.not_after = SystemTime::from(now + life).into();
    Ok(params)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 500);
    pub const HOST: &str = "main-webhook-server.conv.svc";
    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn request() -> LeafRequest {
        LeafRequest { dns_names: vec![HOST.into(), "*.wild.svc".into()], lifetime: Lifetime::default() }
    }

    pub fn root() -> Credential {
        ensure_root(None, "main", NOW).unwrap().credential
    }

    pub fn leaf_of(root: &Credential) -> Credential {
        ensure_leaf(None, root, &request(), NOW).unwrap().credential
    }

    #[test]
    fn a_leaf_is_kept_until_a_third_of_its_life_is_left_or_the_request_changes() {
        let signer = root();
        let leaf = leaf_of(&signer);
        let kept =
            |root, request, now| ensure_leaf(Some(leaf.clone()), root, &request, now).unwrap().credential == leaf;
        assert!(kept(&signer, request(), NOW + DAY * 59));
        assert!(!kept(&signer, request(), NOW + DAY * 60));
        let stranger = root();
        assert!(!kept(&stranger, request(), NOW));
        assert!(!kept(&signer, LeafRequest { dns_names: vec![HOST.into()], ..request() }, NOW));
        let lifetime =
            |duration, renew_before| LeafRequest { lifetime: Lifetime { duration, renew_before }, ..request() };
        assert!(!kept(&signer, lifetime(Some(DAY * 365), None), NOW));
        assert!(kept(&signer, lifetime(None, Some(DAY)), NOW + DAY * 88));
        assert!(kept(&signer, lifetime(None, Some(DAY * 89)), NOW + DAY * 8));
    }

    #[test]
    fn a_root_is_replaced_late_in_life_or_if_it_cannot_sign() {
        let signer = root();
        let kept = |root: &Credential, now| ensure_root(Some(root.clone()), "main", now).unwrap().credential == *root;
        assert!(kept(&signer, NOW + DAY * 6 * 365));
        assert!(!kept(&signer, NOW + DAY * 7 * 365));
        assert!(!kept(&leaf_of(&signer), NOW));
    }
}
