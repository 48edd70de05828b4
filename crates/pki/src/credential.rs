//! A key pair as a Secret holds it, whoever issued it.

use std::collections::BTreeMap;

use conversion_api::names::sha256_hex;
use conversion_serving::{CertificateError, ServingCertificate};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate, X509Error};

pub(crate) const CHAIN: &str = "tls.crt";
pub(crate) const KEY: &str = "tls.key";
pub(crate) const ROOTS: &str = "ca.crt";

/// One X.509 certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: CertificateDer<'static>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub dns_names: Vec<String>,
}

impl Certificate {
    /// The certificates in PEM text, without whatever else it holds.
    pub fn read_all(pem: &[u8]) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem).map_while(Result::ok).filter_map(|der| Self::read(&der)).collect()
    }

    fn read(der: &CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok()?;
        let dns_names =
            alternatives.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
                _ => None,
            });
        // "Never expires" is written as the last second of 9999, which is past the last `Timestamp`.
        let [not_before, not_after] = [parsed.validity().not_before, parsed.validity().not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Some(Self { dns_names: dns_names.collect(), der: der.clone(), not_before, not_after })
    }

    pub fn to_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }

    pub fn fingerprint(&self) -> String {
        sha256_hex(&self.der)
    }

    pub fn is_in(&self, bundle: &[u8]) -> bool {
        CertificateDer::pem_slice_iter(bundle).map_while(Result::ok).any(|der| der == self.der)
    }

    pub(crate) fn der(&self) -> &CertificateDer<'static> {
        &self.der
    }

    pub(crate) fn is_signed_by(&self, issuer: &Self) -> bool {
        let (Ok((_, this)), Ok((_, issuer))) =
            (X509Certificate::from_der(&self.der), X509Certificate::from_der(&issuer.der))
        else {
            return false;
        };
        if !issuer.is_ca() || this.issuer() != issuer.subject() {
            return false;
        }
        match this.verify_signature(Some(issuer.public_key())) {
            // The apiserver verifies ECDSA with P-521 or SHA-512 itself, and only has to be given the right root.
            Err(X509Error::SignatureUnsupportedAlgorithm) => {
                is_signed_with_ecdsa(&this) && names_key_of(&this, &issuer)
            }
            verified => verified.is_ok(),
        }
    }

    fn covers(&self, host: &str) -> bool {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.dns_names
            .iter()
            .any(|name| name == host || name.strip_prefix("*.").is_some_and(|rest| Some(rest) == parent))
    }
}

fn is_signed_with_ecdsa(certificate: &X509Certificate<'_>) -> bool {
    const ECDSA_WITH_SHA2: &str = "1.2.840.10045.4.3.";
    certificate.signature_algorithm.algorithm.to_id_string().starts_with(ECDSA_WITH_SHA2)
}

fn names_key_of(certificate: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> bool {
    let named = certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(authority) => authority.key_identifier.as_ref(),
        _ => None,
    });
    issuer.extensions().iter().any(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(own) => named.is_some_and(|named| named.0 == own.0),
        _ => false,
    })
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    #[error("does not exist")]
    Missing,
    #[error("has no PEM certificate in {CHAIN}")]
    NoCertificate,
    #[error("has no RSA, ECDSA or Ed25519 key in {KEY} that matches its certificate")]
    NoKey,
    #[error("is not usable: {0}")]
    Algorithm(String),
    #[error("holds a certificate that expired at {0}")]
    Expired(Timestamp),
    #[error("holds a certificate that is not valid before {0}")]
    NotYetValid(Timestamp),
    #[error("holds a certificate that does not cover {0}")]
    WrongName(String),
}

/// A certificate chain, its matching key, and the certificate that a client must trust to accept it.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    chain: Vec<u8>,
    pub(crate) key: Vec<u8>,
    pub leaf: Certificate,
    pub root: Certificate,
}

impl Credential {
    pub fn from_secret(secret: Option<&Secret>) -> Result<Self, CredentialError> {
        let secret = secret.ok_or(CredentialError::Missing)?;
        Self::from_pem(entry(secret, CHAIN), entry(secret, KEY), entry(secret, ROOTS))
    }

    /// The root is the longest-lived of `roots` that vouches for the chain. Some issuers give none; the top of the chain
    /// then serves, because the apiserver accepts any certificate as a trust anchor.
    pub fn from_pem(chain: &[u8], key: &[u8], roots: &[u8]) -> Result<Self, CredentialError> {
        let [chain, key, roots] = [chain, key, roots].map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
        let certificates = Certificate::read_all(chain);
        let (leaf, top) = certificates.first().zip(certificates.last()).ok_or(CredentialError::NoCertificate)?;
        // Loaded just as the pods will load it.
        ServingCertificate::default().set_pem(chain, key).map_err(|error| match error {
            CertificateError::Algorithm(_) => CredentialError::Algorithm(error.to_string()),
            _ => CredentialError::NoKey,
        })?;
        let vouches = |root: &Certificate| certificates.iter().any(|link| link == root || link.is_signed_by(root));
        let root = Certificate::read_all(roots).into_iter().filter(vouches).max_by_key(|root| root.not_after);
        Ok(Self {
            chain: chain.to_vec(),
            key: key.to_vec(),
            leaf: leaf.clone(),
            root: root.unwrap_or_else(|| top.clone()),
        })
    }

    /// Whether a client that trusts the root would accept this for `host`.
    pub fn check(&self, host: &str, now: Timestamp) -> Result<(), CredentialError> {
        let not_before = self.leaf.not_before.max(self.root.not_before);
        if now >= self.expiry() {
            Err(CredentialError::Expired(self.expiry()))
        } else if now < not_before {
            Err(CredentialError::NotYetValid(not_before))
        } else if self.leaf.covers(host) {
            Ok(())
        } else {
            Err(CredentialError::WrongName(host.to_owned()))
        }
    }

    /// Itself, if it passes [`Self::check`].
    pub fn checked(self, host: &str, now: Timestamp) -> Result<Self, CredentialError> {
        self.check(host, now).map(|()| self)
    }

    /// Has a listener present it, from the next handshake on.
    pub fn present(&self, listener: &ServingCertificate) -> Result<(), CertificateError> {
        listener.set_pem(&self.chain, &self.key).map(drop)
    }

    pub fn expiry(&self) -> Timestamp {
        self.leaf.not_after.min(self.root.not_after)
    }

    /// The data of a `kubernetes.io/tls` Secret.
    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        let entries = [(CHAIN, self.chain.clone()), (KEY, self.key.clone()), (ROOTS, self.root.to_pem().into_bytes())];
        entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value))).collect()
    }
}

/// One entry of a Secret; empty if it is absent.
pub(crate) fn entry<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::super::authority::tests::{HOST, NOW, leaf_of, root};
    use super::*;

    #[test]
    fn the_root_is_the_one_that_signed_or_else_the_top_of_the_chain() {
        let (signer, stranger) = (root(), root());
        let issued = leaf_of(&signer);
        let root_given = |chain: &[u8], roots: &[&Credential]| {
            let roots: String = roots.iter().map(|root| root.leaf.to_pem()).collect();
            Credential::from_pem(chain, &issued.key, roots.as_bytes()).unwrap().root
        };
        assert_eq!(root_given(&issued.chain, &[&stranger, &signer, &stranger]), signer.leaf);
        assert_eq!(root_given(&issued.chain, &[&stranger]), issued.leaf);
        assert_eq!(root_given(&[issued.chain.clone(), signer.chain.clone()].concat(), &[]), signer.leaf);
    }

    #[test]
    fn a_root_whose_signature_cannot_be_verified_here_is_told_by_its_key_identifier() {
        let [leaf, signer, namesake] = [
            include_str!("samples/sha512-leaf.pem"),
            include_str!("samples/p521-root.pem"),
            include_str!("samples/p521-namesake.pem"),
        ]
        .map(|pem| Certificate::read_all(pem.as_bytes()).remove(0));
        assert!(leaf.is_signed_by(&signer));
        assert!(!leaf.is_signed_by(&namesake));
    }

    #[test]
    fn a_key_that_cannot_be_served_is_named() {
        for (leaf, algorithm) in [
            (include_str!("samples/p521-root.pem"), "ECDSA P-521"),
            (include_str!("samples/rsa-8192.pem"), "RSA of 8192 bits"),
        ] {
            let error = Credential::from_pem(leaf.as_bytes(), &root().key, b"").err().unwrap().to_string();
            assert!(error.contains(algorithm), "{error}");
        }
    }

    #[test]
    fn a_pair_must_match_be_current_and_cover_the_host() {
        let issued = leaf_of(&root());
        assert_eq!(Credential::from_pem(b"text", &issued.key, b"").err(), Some(CredentialError::NoCertificate));
        assert_eq!(Credential::from_pem(&issued.chain, &root().key, b"").err(), Some(CredentialError::NoKey));
        assert_eq!(issued.check(HOST, NOW), Ok(()));
        assert_eq!(issued.check("any.wild.svc", NOW), Ok(()));
        assert!(matches!(issued.check("two.deep.wild.svc", NOW), Err(CredentialError::WrongName(_))));
        assert!(matches!(issued.check(HOST, issued.leaf.not_after), Err(CredentialError::Expired(_))));
        assert!(matches!(
            issued.check(HOST, NOW - SignedDuration::from_hours(2)),
            Err(CredentialError::NotYetValid(_))
        ));
    }

    #[test]
    fn pem_is_read_as_editors_and_tools_save_it() {
        let issued = leaf_of(&root());
        for prefix in ["subject=hook\n", "\u{feff}"] {
            let saved = |pem: &[u8]| format!("{prefix}{}", str::from_utf8(pem).unwrap()).replace('\n', "\r\n");
            let read = Credential::from_pem(saved(&issued.chain).as_bytes(), saved(&issued.key).as_bytes(), b"");
            assert_eq!(read.unwrap().leaf, issued.leaf);
        }
    }
}
