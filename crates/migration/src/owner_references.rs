//! Rewrites the `ownerReferences` that name an old version of a target, and nothing else in their objects.

use std::collections::BTreeSet;

use conversion_api::migration::{FailedObject, OwnerReferenceProgress};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::Interval;

use crate::dependents::{Dependent, DependentKinds, Owners, find_dependents};
use crate::failure::{has_code, is_gone, is_outage};
use crate::run::MAX_FAILED_OBJECTS;
use crate::{Crd, Error, Failure, Options};

const CONFLICT_RETRIES: usize = 20;

pub(crate) struct Rewriter<'a> {
    client: &'a Client,
    options: &'a Options,
    owners: Owners,
    storage: &'a str,
}

impl<'a> Rewriter<'a> {
    pub fn new(client: &'a Client, crds: &'a [Crd], options: &'a Options) -> Option<Self> {
        let first = crds.first()?;
        let owners = Owners { group: first.group.clone(), kinds: crds.iter().map(|crd| crd.kind.clone()).collect() };
        Some(Self { client, options, owners, storage: &first.storage_version })
    }

    fn is_old(&self, version: &str) -> bool {
        let retire = &self.options.retire;
        version != self.storage && (retire.is_empty() || retire.iter().any(|it| it == version))
    }

    /// Of all kinds, one that cannot be searched is a warning. Of those that were named, it is an error.
    pub async fn run(
        &self,
        kinds: &DependentKinds,
        pace: &mut Interval,
        warnings: &mut Vec<String>,
    ) -> Result<OwnerReferenceProgress, Error> {
        let scope = (kinds, self.options.namespace.as_deref());
        let dependents = find_dependents(self.client, &self.owners, scope, |version| self.is_old(version)).await;
        let mut forbidden = BTreeSet::new();
        for unsearched in dependents.unsearched {
            let (action, failure) = (format!("search {} for ownerReferences", unsearched.name), unsearched.failure);
            match kinds {
                DependentKinds::Only(_) => return Err(Error::Objects { action, failure }),
                DependentKinds::All if unsearched.is_forbidden => _ = forbidden.insert(unsearched.name),
                DependentKinds::All => warnings.push(format!("cannot {action}: {}", failure.summary)),
            }
        }
        if !forbidden.is_empty() {
            let names = Vec::from_iter(forbidden).join(", ");
            warnings.push(format!("ownerReferences were left in the kinds that may not be listed: {names}"));
        }
        let mut progress = OwnerReferenceProgress::default();
        for dependent in dependents.found {
            pace.tick().await;
            match self.rewrite(&dependent).await {
                Ok(is_written) => progress.rewritten += i64::from(is_written),
                Err(error) if is_gone(&error, &dependent.kind.resource.plural) => {}
                Err(error) if is_outage(&error) => {
                    let action = format!("rewrite the ownerReferences of {} {}", dependent.resource(), dependent.name);
                    return Err(Error::Objects { action, failure: Failure::of(&error) });
                }
                Err(error) => {
                    let message = format!("one of the {}: {}", dependent.resource(), Failure::of(&error).summary);
                    let failed = FailedObject { namespace: dependent.namespace, name: dependent.name, message };
                    progress.failed += 1;
                    if progress.failed_objects.len() < MAX_FAILED_OBJECTS {
                        progress.failed_objects.push(failed);
                    }
                }
            }
        }
        Ok(progress)
    }

    /// Returns whether there was still anything to rewrite.
    async fn rewrite(&self, dependent: &Dependent) -> kube::Result<bool> {
        let (api, mut conflicts) =
            (dependent.kind.api(self.client, dependent.namespace.as_deref()), 0..CONFLICT_RETRIES);
        loop {
            let before = api.get(&dependent.name).await?.metadata;
            let mut references = before.owner_references.clone().unwrap_or_default();
            for reference in &mut references {
                if self.owners.version_in(reference).is_some_and(|version| self.is_old(version)) {
                    reference.api_version = format!("{}/{}", self.owners.group, self.storage);
                }
            }
            if references == before.owner_references.as_deref().unwrap_or_default() {
                return Ok(false);
            }
            match self.patch(dependent, &before, "ownerReferences", json!(references)).await {
                Err(error) if has_code(&error, 409) && conflicts.next().is_some() => {}
                Ok(written) if !self.options.dry_run => {
                    return self.restore_managers(dependent, &before, written).await.map(|()| true);
                }
                result => return result.map(|_| true),
            }
        }
    }

    /// The write made us the manager of each reference, so its controller could no longer remove it by an apply.
    async fn restore_managers(
        &self,
        dependent: &Dependent,
        before: &ObjectMeta,
        mut now: ObjectMeta,
    ) -> kube::Result<()> {
        let mut wanted = before.managed_fields.clone().unwrap_or_default();
        let is_new = |manager: &Option<String>| before.managed_fields.iter().flatten().all(|it| it.manager != *manager);
        for _ in 0..CONFLICT_RETRIES {
            if wanted.is_empty() || now.managed_fields.as_ref() == Some(&wanted) {
                break;
            }
            match self.patch(dependent, &now, "managedFields", json!(wanted)).await {
                Err(error) if has_code(&error, 409) => {}
                result => return result.map(drop),
            }
            // Someone has written since, so only our own entry is known to be out of place.
            now = dependent.kind.api(self.client, dependent.namespace.as_deref()).get(&dependent.name).await?.metadata;
            wanted = now.managed_fields.clone().unwrap_or_default();
            wanted.retain(|it| it.manager.as_ref() != Some(&self.options.field_manager) || !is_new(&it.manager));
        }
        Ok(())
    }

    async fn patch(
        &self,
        dependent: &Dependent,
        seen: &ObjectMeta,
        key: &str,
        value: Value,
    ) -> kube::Result<ObjectMeta> {
        let Options { dry_run, field_manager, .. } = self.options;
        let params =
            PatchParams { dry_run: *dry_run, field_manager: Some(field_manager.clone()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": seen.resource_version, key: value}}));
        let api = dependent.kind.api(self.client, dependent.namespace.as_deref());
        Ok(api.patch(&dependent.name, &params, &patch).await?.metadata)
    }
}
