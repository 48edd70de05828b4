//! Admission's own certificate. Whatever its source, replicas present a copy that changes only when the
//! registrations trust its root, as the fleet's pods do.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_LABEL};
use conversion_api::validation::Lifetime;
use conversion_pki::authority::{LeafRequest, ensure_leaf, ensure_root};
use conversion_pki::{Certificate, Credential, Serving};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::ObjectMeta;

use super::AdmissionFlags;
use super::registration::Registration;
use crate::secrets;
use crate::writes::{RequestError, has_our_label};

pub struct Kept {
    pub serving: Serving,
    /// Why the source has no usable certificate, while the copy still is one.
    pub renewal: Result<()>,
    pub revisit_at: Timestamp,
}

/// The Secrets whose change calls for another pass.
pub fn secret_names(flags: &AdmissionFlags) -> [String; 2] {
    [serving_name(flags), flags.cert_secret.clone().unwrap_or_else(|| root_name(flags))]
}

pub fn serving_name(flags: &AdmissionFlags) -> String {
    format!("{}-serving", flags.service)
}

pub fn root_name(flags: &AdmissionFlags) -> String {
    format!("{}-ca", flags.service)
}

/// Reads the copy, and brings it up to date.
///
/// A follower does the latter only if there is no usable copy. It cannot wait for the leader, which may be the pod
/// that it is to replace, with admission off.
pub async fn keep(
    client: &Client,
    flags: &AdmissionFlags,
    namespace: &str,
    registered: &[Registration],
    is_leader: bool,
    now: Timestamp,
) -> Result<Kept> {
    let (secrets, host) = (Secrets { client, namespace }, flags.service(namespace).host());
    let copy = secrets.get_own(&serving_name(flags)).await?;
    let stored = Serving::from_secret(&copy);
    let usable = stored.as_ref().filter(|stored| stored.presented.check(&host, now).is_ok());
    if let Some(serving) = usable.filter(|_| !is_leader) {
        return Ok(Kept { revisit_at: serving.presented.expiry(), serving: serving.clone(), renewal: Ok(()) });
    }

    let mut revisit_at = Timestamp::MAX;
    let issued = match (&flags.cert_secret, &flags.cert_dir) {
        (Some(name), _) => {
            let issued = Credential::from_secret(secrets::load(client, namespace, name).await?.as_ref());
            let checked = issued.and_then(|issued| issued.checked(&host, now));
            checked.map_err(|error| anyhow::anyhow!("Secret {namespace}/{name} {error}"))
        }
        (None, Some(dir)) => from_files(dir, &host, now).await,
        (None, None) => {
            let root_secret = secrets.get_own(&root_name(flags)).await?;
            let root = ensure_root(Credential::from_secret(Some(&root_secret)).ok(), "admission root", now)?;
            secrets.save(root_secret, root.credential.to_data()).await?;
            let request = LeafRequest { dns_names: vec![host.clone()], lifetime: Lifetime::default() };
            let leaf = ensure_leaf(usable.map(|usable| usable.presented.clone()), &root.credential, &request, now)?;
            revisit_at = root.renew_at.min(leaf.renew_at);
            Ok(leaf.credential)
        }
    };

    let (issued, renewal) = match issued {
        Ok(issued) => (Some(issued), Ok(())),
        Err(error) if usable.is_some() => (None, Err(error)),
        Err(error) => return Err(error),
    };
    let mut serving = stored.or_else(|| issued.clone().map(Serving::new)).context("there is no certificate")?;
    let all_trust = |root: &Certificate| registered.iter().all(|registration| registration.trusts(root));
    revisit_at = revisit_at.min(serving.advance(issued.as_ref(), all_trust, &host, now));
    secrets.save(copy, serving.to_data()).await?;
    Ok(Kept { serving, renewal, revisit_at })
}

async fn from_files(dir: &Path, host: &str, now: Timestamp) -> Result<Credential> {
    let read = async |name: &str| match tokio::fs::read(dir.join(name)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read {}", dir.join(name).display())),
    };
    let issued = Credential::from_pem(&read("tls.crt").await?, &read("tls.key").await?, &read("ca.crt").await?);
    let checked = issued.and_then(|issued| issued.checked(host, now));
    checked.map_err(|error| anyhow::anyhow!("{} {error}", dir.display()))
}

struct Secrets<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Secrets<'_> {
    /// The live Secret, or an empty one to create.
    async fn get_own(&self, name: &str) -> Result<Secret> {
        let Some(live) = secrets::load(self.client, self.namespace, name).await? else {
            let label = (MANAGED_BY_LABEL.to_owned(), FIELD_MANAGER.to_owned());
            let (name, namespace) = (Some(name.to_owned()), Some(self.namespace.to_owned()));
            let metadata = ObjectMeta { name, namespace, labels: Some([label].into()), ..ObjectMeta::default() };
            return Ok(Secret { metadata, type_: Some("kubernetes.io/tls".to_owned()), ..Secret::default() });
        };
        ensure!(
            has_our_label(&live.metadata),
            "Secret {}/{name} is not the operator's; delete it, or give --admission-service another name",
            self.namespace,
        );
        Ok(live)
    }

    async fn save(&self, secret: Secret, data: BTreeMap<String, ByteString>) -> Result<(), RequestError> {
        if secret.data.as_ref() == Some(&data) {
            return Ok(());
        }
        secrets::save(self.client, &Secret { data: Some(data), ..secret }).await
    }
}
