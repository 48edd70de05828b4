//! The replicas' Secret: their root, the certificate that they present, and the last good rules of each CRD.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use conversion_api::{ConversionRevision, Revision, ServiceRef, names::STANDALONE_MANAGER, validation::Lifetime};
use conversion_pki::{
    Certificate, Credential, Serving,
    authority::{LeafRequest, ensure_leaf, ensure_root},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::rules::Crd;

/// The keys of the root's pair, each with the key that a [`Credential`] gives it.
const ROOT_KEYS: [(&str, &str); 2] = [("root.crt", "tls.crt"), ("root.key", "tls.key")];
/// After a CRD's name. A later layout would take another.
const RULES_SUFFIX: &str = ".v1";
/// Of all CRDs together. A Secret holds 1 MiB, and the certificates must fit whatever the rules are.
const MAX_RULES_BYTES: usize = 900 << 10;

type Data = BTreeMap<String, ByteString>;

pub struct Store {
    /// As it was read.
    secret: Secret,
    data: Data,
}

impl Store {
    /// A Secret that someone has deleted or emptied gets back what was `known` of it, so that the root stays.
    pub async fn read(
        client: &Client,
        ServiceRef { name, namespace, .. }: &ServiceRef,
        known: Option<&Self>,
    ) -> Result<Self> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        let read = async {
            if let Some(secret) = secrets.get_opt(name).await? {
                return Ok(secret);
            }
            // Unlike a POST, an apply is allowed by a right to create just this name.
            let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
            secrets.patch(name, &PatchParams::apply(STANDALONE_MANAGER), &Patch::Apply(empty)).await
        };
        let secret = read.await.with_context(|| format!("cannot read the Secret {namespace}/{name}"))?;
        let data = secret.data.clone().filter(|data| !data.is_empty()).or_else(|| Some(known?.data.clone()));
        Ok(Self { data: data.unwrap_or_default(), secret })
    }

    pub fn last_good(&self, crd: &str) -> Option<ConversionRevision> {
        serde_json::from_slice(&self.data.get(&format!("{crd}{RULES_SUFFIX}"))?.0).ok()
    }

    /// Issues what is missing or due, and says when to do so again. `bundles` gives the `caBundle` of each CRD that calls.
    pub fn renew(
        &mut self,
        host: &str,
        bundles: impl Fn(&Serving) -> Vec<Vec<u8>>,
        now: Timestamp,
    ) -> Result<(Serving, Timestamp)> {
        let as_secret = |data: Data| Secret { data: Some(data), ..Secret::default() };
        let pair =
            ROOT_KEYS.iter().filter_map(|(own, usual)| Some(((*usual).to_owned(), self.data.get(*own)?.clone())));
        let root = ensure_root(Credential::from_secret(Some(&as_secret(pair.collect()))).ok(), "standalone root", now)?;
        let stored = Serving::from_secret(&as_secret(self.data.clone()));
        let request = LeafRequest { dns_names: vec![host.to_owned()], lifetime: Lifetime::default() };
        let leaf = ensure_leaf(stored.as_ref().map(|it| it.presented.clone()), &root.credential, &request, now)?;

        let mut serving = stored.unwrap_or_else(|| Serving::new(leaf.credential.clone()));
        let bundles = bundles(&serving);
        let all_trust = |root: &Certificate| bundles.iter().all(|bundle| root.is_in(bundle));
        let revisit_at =
            serving.advance(Some(&leaf.credential), all_trust, host, now).min(root.renew_at).min(leaf.renew_at);
        let mut pair = root.credential.to_data();
        self.data.extend(ROOT_KEYS.iter().filter_map(|(own, usual)| Some(((*own).to_owned(), pair.remove(*usual)?))));
        self.data.extend(serving.to_data());
        Ok((serving, revisit_at))
    }

    /// Those of other CRDs stay: during an upgrade, other replicas may have been told of more.
    pub fn remember(&mut self, crds: &[Crd]) {
        for (name, revision) in crds.iter().filter_map(|crd| Some((&crd.name, crd.revision.as_deref()?))) {
            // Two releases may spell one revision differently, and must not take turns at writing it.
            let is_alike = |kept: ConversionRevision| {
                kept.metadata.name == revision.metadata.name
                    || matches!([&kept, revision].map(Revision::from_stored), [Ok(kept), Ok(new)] if kept.converts_like(&new))
            };
            if self.last_good(name).is_some_and(is_alike) {
                continue;
            }
            let (key, text) = (format!("{name}{RULES_SUFFIX}"), json!(revision).to_string());
            self.data.remove(&key);
            if self.data.values().map(|value| value.0.len()).sum::<usize>() + text.len() <= MAX_RULES_BYTES {
                self.data.insert(key, ByteString(text.into_bytes()));
            } else {
                tracing::warn!(
                    object = name,
                    "the Secret has no room for the last good rules; serve fewer CRDs from one server"
                );
            }
        }
    }

    /// Fails if the Secret has changed since it was read.
    pub async fn save(&mut self, client: &Client) -> Result<()> {
        if self.secret.data.as_ref() != Some(&self.data) {
            let (namespace, name) = (self.secret.namespace().unwrap_or_default(), self.secret.name_any());
            let params = PostParams { field_manager: Some(STANDALONE_MANAGER.to_owned()), dry_run: false };
            let secret = Secret { data: Some(self.data.clone()), ..self.secret.clone() };
            let saved = Api::namespaced(client.clone(), &namespace).replace(&name, &params, &secret).await;
            self.secret = saved.with_context(|| format!("cannot write the Secret {namespace}/{name}"))?;
        }
        Ok(())
    }
}
