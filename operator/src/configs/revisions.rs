//! Keeps the stored revisions that targets are wired to, and deletes the rest.
//!
//! They have no owner reference, because foreground deletion of a config would then take them while they are in use.

use std::collections::HashMap;
use std::sync::Mutex;

use conversion_api::revision::RevisionError;
use conversion_api::watch::Cache;
use conversion_api::{Config, ConversionRevision, Revision, RevisionId, Target, TargetRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};

use super::decide::{Decision, last_good_revision};
use crate::context::lock;
use crate::writes::RequestError;

pub struct Revisions {
    api: Api<ConversionRevision>,
    cache: Cache<ObjectMeta>,
    /// Copies of the revisions in use. Once a config has changed, nothing else could recreate them.
    copies: Mutex<HashMap<TargetRef, HashMap<RevisionId, ConversionRevision>>>,
}

impl Revisions {
    pub fn new(client: Client, cache: Cache<ObjectMeta>) -> Self {
        Self { api: Api::all(client), cache, copies: Mutex::default() }
    }

    /// The revision that a target is wired to or, while it is closed or has lost its wiring, was last wired to.
    pub async fn wired(
        &self,
        target: Option<&Target>,
        config: Option<&Config>,
    ) -> Result<Option<ConversionRevision>, RequestError> {
        let Some(target) = target else { return Ok(None) };
        let is_about_target = |config: &&Config| {
            config.status.wiring.as_ref().map(|record| &record.target_uid) == target.metadata.uid.as_ref()
        };
        let live = target.wiring().and_then(|wiring| wiring.route.revision().cloned());
        let Some(id) = live.or_else(|| last_good_revision(config.filter(is_about_target)?)) else { return Ok(None) };
        Ok(self.get(id.as_str()).await?.map(copy_of))
    }

    /// Makes sure that the revision is stored, and that what has its name is intact.
    pub async fn store(&self, revision: &ConversionRevision) -> Result<(), RequestError> {
        let name = revision.name_any();
        // If the cache is behind, the creation conflicts and the pass is repeated.
        let stored = if self.cache.get(&name).is_some() { self.get(&name).await? } else { None };
        match stored {
            Some(stored) if stored.spec == revision.spec || is_intact(&stored) => return Ok(()),
            Some(_) => self.delete(&name).await?,
            None => {}
        }
        tracing::info!(revision = name, "storing");
        let created = self.api.create(&PostParams::default(), revision).await;
        created.map(drop).map_err(RequestError::during(format!("create ConversionRevision {name}")))
    }

    /// Recreates those of a target's pinned revisions that have gone, and deletes the obsolete ones. The decision's own
    /// revision has just been stored or read.
    pub async fn tidy(&self, target: &TargetRef, decision: &Decision) -> Result<(), RequestError> {
        let Decision { revision, pinned, obsolete, .. } = decision;
        let mut copies = HashMap::new();
        for id in pinned {
            if let Some(stored) = revision.as_ref().filter(|stored| stored.name_any() == id.as_str()) {
                copies.insert(id.clone(), stored.clone());
                continue;
            }
            let copy = lock(&self.copies).get(target).and_then(|copies| copies.get(id)).cloned();
            if let Some(copy) = copy {
                self.store(&copy).await?;
                copies.insert(id.clone(), copy);
            } else if let Some(stored) = self.get(id.as_str()).await?.filter(is_intact) {
                copies.insert(id.clone(), copy_of(stored));
            } else {
                tracing::error!(revision = %id, "a revision in use is gone; new pods cannot serve it until the config is valid");
            }
        }
        if copies.is_empty() {
            lock(&self.copies).remove(target);
        } else {
            lock(&self.copies).insert(target.clone(), copies);
        }
        for id in obsolete {
            self.delete(id.as_str()).await?;
        }
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<ConversionRevision>, RequestError> {
        self.api.get_opt(name).await.map_err(RequestError::during(format!("get ConversionRevision {name}")))
    }

    async fn delete(&self, name: &str) -> Result<(), RequestError> {
        let deleted = self.api.delete_opt(name, &DeleteParams::default()).await;
        deleted.map(drop).map_err(RequestError::during(format!("delete ConversionRevision {name}")))
    }
}

/// What would create the revision again.
fn copy_of(stored: ConversionRevision) -> ConversionRevision {
    let ObjectMeta { name, labels, annotations, .. } = stored.metadata;
    ConversionRevision {
        metadata: ObjectMeta { name, labels, annotations, ..ObjectMeta::default() },
        spec: stored.spec,
    }
}

/// After a downgrade, a revision that is too new to read is still good to the pods that can.
fn is_intact(stored: &ConversionRevision) -> bool {
    matches!(Revision::from_stored(stored), Ok(_) | Err(RevisionError::Format(_)))
}
