//! Rewrites the `ownerReferences` that name an old version of a target, and nothing else in their objects.

use std::collections::BTreeSet;

use conversion_api::migration::{FailedObject, OwnerReferenceProgress};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::Interval;

use crate::dependents::{Dependent, DependentKinds, Hindrance, Owners, find_dependents};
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

    /// Of all kinds, one that may not be listed is a warning. Of those that were named, any that cannot be is an error.
    pub async fn run(
        &self,
        kinds: &DependentKinds,
        pace: &mut Interval,
        warnings: &mut Vec<String>,
    ) -> Result<OwnerReferenceProgress, Error> {
        let scope = (kinds, self.options.namespace.as_deref());
        let dependents = find_dependents(self.client, &self.owners, scope, |version| self.is_old(version)).await;
        let (mut progress, mut forbidden) = (OwnerReferenceProgress::default(), BTreeSet::new());
        let fail = |progress: &mut OwnerReferenceProgress, failed: FailedObject| {
            progress.failed += 1;
            progress.failed_objects.extend((progress.failed_objects.len() < MAX_FAILED_OBJECTS).then_some(failed));
        };
        for unsearched in dependents.unsearched {
            let (action, failure) = (format!("search {} for ownerReferences", unsearched.name), unsearched.failure);
            let message = format!("cannot {action}: {}", failure.summary);
            match unsearched.hindrance {
                _ if *kinds != DependentKinds::All => return Err(Error::Objects { action, failure }),
                Hindrance::Forbidden => _ = forbidden.insert(unsearched.name),
                Hindrance::Undiscovered => warnings.push(message),
                Hindrance::Failed => {
                    fail(&mut progress, FailedObject { namespace: None, name: unsearched.name, message });
                }
            }
        }
        if !forbidden.is_empty() {
            let names = Vec::from_iter(forbidden).join(", ");
            warnings.push(format!("ownerReferences were left in the kinds that may not be listed: {names}"));
        }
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
                    fail(&mut progress, FailedObject { namespace: dependent.namespace, name: dependent.name, message });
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
        for _ in 0..CONFLICT_RETRIES {
            if wanted.is_empty() || now.managed_fields.as_ref() == Some(&wanted) {
                break;
            }
            match self.patch(dependent, &now, "managedFields", json!(wanted)).await {
                Err(error) if has_code(&error, 409) => {}
                result => return result.map(drop),
            }
            // Someone has written since.
            now = dependent.kind.api(self.client, dependent.namespace.as_deref()).get(&dependent.name).await?.metadata;
            wanted = given_back(before, &now, &self.options.field_manager);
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

/// The present entries without one that we have added, and with each reference back at its earlier managers.
fn given_back(before: &ObjectMeta, now: &ObjectMeta, ours: &str) -> Vec<ManagedFieldsEntry> {
    let earlier = || before.managed_fields.iter().flatten();
    let mut entries = now.managed_fields.clone().unwrap_or_default();
    entries.retain(|it| it.manager.as_deref() != Some(ours) || earlier().any(|old| old.manager == it.manager));
    let identity =
        |it: &ManagedFieldsEntry| [&it.manager, &it.operation, &it.api_version, &it.subresource].map(Clone::clone);
    for old in earlier() {
        let owned = old.fields_v1.as_ref().and_then(|it| it.0["f:metadata"]["f:ownerReferences"].as_object());
        let remains = |key: &str| now.owner_references.iter().flatten().any(|reference| key.contains(&reference.uid));
        for (key, value) in owned.into_iter().flatten().filter(|(key, _)| remains(key)) {
            let at = entries.iter().position(|it| identity(it) == identity(old)).unwrap_or_else(|| {
                entries.push(ManagedFieldsEntry { fields_v1: None, ..old.clone() });
                entries.len() - 1
            });
            let fields = entries[at].fields_v1.get_or_insert(FieldsV1(json!({})));
            fields.0["f:metadata"]["f:ownerReferences"][key] = value.clone();
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_another_write_a_reference_still_goes_back_to_its_manager() {
        let reference = json!({"f:metadata": {"f:ownerReferences": {r#"k:{"uid":"7"}"#: {}}}});
        let object = |entries: Value| -> ObjectMeta {
            let owner = json!({"apiVersion": "a.test/v2", "kind": "Kiln", "name": "a", "uid": "7"});
            serde_json::from_value(json!({"ownerReferences": [owner], "managedFields": entries})).unwrap()
        };
        let entry = |manager: &str, fields: &Value| json!({"manager": manager, "fieldsV1": fields});
        let (before, since) = (object(json!([entry("parent", &reference)])), entry("other", &json!({"f:data": {}})));
        let entries = given_back(&before, &object(json!([since, entry("convctl", &reference)])), "convctl");
        assert_eq!(json!(entries), json!([since, entry("parent", &reference)]));
    }
}
