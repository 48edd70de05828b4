//! The certificate that a listener presents. It can be replaced while connections stay open.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use x509_parser::{
    oid_registry::{OID_EC_P256, OID_NIST_EC_P384, OID_NIST_EC_P521, OID_SIG_ED25519},
    public_key::PublicKey,
};

use crate::Chain;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    // The parser's own error is left out because it can quote a line of the key.
    #[error("{0} holds no valid PEM")]
    Parse(&'static str),
    #[error("tls.crt and tls.key are not a usable pair")]
    Pair(#[source] rustls::Error),
    #[error(
        "the certificate's key is {0}, which cannot be served; \
         use ECDSA P-256 or P-384, Ed25519, or RSA of 2048 to 4096 bits"
    )]
    Algorithm(String),
}

/// The current key pair. Clones share it. Handshakes fail until one is set.
#[derive(Clone, Debug, Default)]
pub struct ServingCertificate(Arc<ArcSwapOption<CertifiedKey>>);

impl ServingCertificate {
    /// Presents this pair from the next handshake on, and says whether it is new. On error the previous pair stays.
    pub fn set_pem(&self, chain: &[u8], key: &[u8]) -> Result<bool, CertificateError> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or(CertificateError::Parse("tls.crt"))?;
        if self.0.load().as_ref().is_some_and(|current| current.cert == chain) {
            return Ok(false);
        }
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| CertificateError::Parse("tls.key"))?;
        let unsupported = unsupported_algorithm(&chain[0]);
        let pair = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| unsupported.map_or(CertificateError::Pair(error), CertificateError::Algorithm))?;
        self.0.store(Some(Arc::new(pair)));
        Ok(true)
    }

    /// [`Self::set_pem`] from `tls.crt` and `tls.key` in `dir`.
    pub async fn load(&self, dir: &Path) -> Result<bool, CertificateError> {
        let read = async |name| {
            let path = dir.join(name);
            tokio::fs::read(&path).await.map_err(|source| CertificateError::Read { path, source })
        };
        self.set_pem(&read("tls.crt").await?, &read("tls.key").await?)
    }

    /// Loads `dir` again at every interval, for ever.
    pub async fn keep_reloading(self, dir: PathBuf, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            match self.load(&dir).await {
                Ok(true) => tracing::info!(dir = %dir.display(), "loaded a new certificate"),
                Ok(false) => {}
                Err(error) => tracing::warn!(error = %Chain(&error), "keeping the previous certificate"),
            }
        }
    }

    /// The leaf that is being presented, as DER.
    pub fn leaf(&self) -> Option<CertificateDer<'static>> {
        self.0.load().as_ref()?.cert.first().cloned()
    }

    /// From when until when that leaf is valid.
    pub fn validity(&self) -> Option<Range<Timestamp>> {
        let leaf = self.leaf()?;
        let validity = x509_parser::parse_x509_certificate(&leaf).ok()?.1.tbs_certificate.validity;
        // The year 9999, which stands for "never", ends a day after the last `Timestamp`.
        let [start, end] = [validity.not_before, validity.not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Some(start..end)
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .expect("ring supports TLS 1.2 and 1.3")
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

/// The kind of a certificate's key, if ring cannot sign with it. rustls says only that the key cannot be parsed.
fn unsupported_algorithm(leaf: &CertificateDer<'_>) -> Option<String> {
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf).ok()?;
    let (key, algorithm) = (leaf.public_key().parsed().ok()?, &leaf.public_key().algorithm);
    match key {
        PublicKey::RSA(_) => {
            (!(2048..=4096).contains(&key.key_size())).then(|| format!("RSA of {} bits", key.key_size()))
        }
        PublicKey::EC(_) => match algorithm.parameters.as_ref()?.as_oid().ok()? {
            curve if curve == OID_EC_P256 || curve == OID_NIST_EC_P384 => None,
            curve if curve == OID_NIST_EC_P521 => Some("ECDSA P-521".to_owned()),
            curve => Some(format!("ECDSA on the curve {curve}")),
        },
        _ => (algorithm.algorithm != OID_SIG_ED25519).then(|| format!("of the algorithm {}", algorithm.algorithm)),
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without cmake")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (String, String) {
        let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        (pair.cert.pem(), pair.signing_key.serialize_pem())
    }

    #[tokio::test]
    async fn a_half_written_renewal_leaves_the_previous_pair_in_place() {
        let (dir, certificate) = (tempfile::tempdir().unwrap(), ServingCertificate::default());
        let write = |name, text: &str| std::fs::write(dir.path().join(name), text).unwrap();
        let (old, new) = (pair(), pair());
        write("tls.crt", &old.0);
        write("tls.key", &old.1);
        assert!(certificate.load(dir.path()).await.unwrap());
        assert!(!certificate.load(dir.path()).await.unwrap());
        let old_leaf = certificate.leaf();

        write("tls.crt", "");
        assert!(matches!(certificate.load(dir.path()).await, Err(CertificateError::Parse("tls.crt"))));
        write("tls.crt", &new.0);
        assert!(matches!(certificate.load(dir.path()).await, Err(CertificateError::Pair(_))));
        assert_eq!(certificate.leaf(), old_leaf);

        write("tls.key", &new.1.replace('\n', "\r\n"));
        assert!(certificate.load(dir.path()).await.unwrap());
        assert_ne!(certificate.leaf(), old_leaf);
    }
}
