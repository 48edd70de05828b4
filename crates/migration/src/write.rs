//! Rewrites one object.
//!
//! The write is a merge patch that holds the `resourceVersion` and nothing else, unless `managedFields` need clearing.
//! A merge patch cannot create an object, and the `resourceVersion` fails it after any other change. The apiserver
//! encodes the result in the storage version, and stores it if those bytes differ from etcd's.
//!
//! That converts nothing in an object that is already stored in it, so one with kept data is then read whole, and gets
//! the writes that [`kept`] works out. So is a claim or its composite, whose reference to the other may be stale.

use std::sync::Arc;
use std::time::Duration;

use conversion_engine::RawJson;
use conversion_engine::schema::ClaimKinds;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::Client;
use kube::api::{GetParams, Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::crd::Objects;
use crate::failure::{has_code, is_gone, is_outage};
use crate::kept::{self, Endpoint, Refresher};
use crate::managers::{Handover, owns_something, version_of};
use crate::{Crd, Error, Failure, Options, rights};

/// Names that only migrations write under. An entry of theirs was left by a run that was interrupted.
pub(crate) const OWN_MANAGERS: [&str; 2] = ["storage-migration", "convctl"];
const OUTAGE_RETRIES: u32 = 5;
const CONFLICT_RETRIES: u32 = 20;
/// Three at the most, and the same again after the apiserver has filled in defaults.
const MAX_KEPT_DATA_WRITES: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is stored in the storage version or, on a dry run, could be.
    Rewritten {
        cleared_managers: bool,
        /// Whether its kept data had to be rewritten for the present versions and rules.
        refreshed: bool,
    },
    /// It was deleted before its turn.
    Gone,
    Failed(Failure),
}

pub(crate) struct Writer<'a> {
    pub client: &'a Client,
    pub crd: &'a Crd,
    pub handover: &'a Handover,
    pub refresher: Option<&'a Arc<Refresher>>,
    pub claim_kinds: Option<&'a ClaimKinds>,
    pub options: &'a Options,
}

/// How far an object has come. It outlasts a failed attempt.
#[derive(Default)]
struct Done {
    next: Stage,
    cleared_managers: bool,
    refreshed: bool,
}

#[derive(Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Store,
    Refresh,
    End,
}

impl Stage {
    fn after_storing(object: &ObjectMeta) -> Self {
        if kept::has_kept_data(object) { Self::Refresh } else { Self::End }
    }
}

/// Why an attempt did not succeed.
enum AttemptError {
    Request(kube::Error),
    /// The write would cost the object its `managedFields`.
    WouldLoseManagers,
    LostManagers,
    StatusForbidden(kube::Error),
    KeptData(Failure),
}

impl From<kube::Error> for AttemptError {
    fn from(error: kube::Error) -> Self {
        Self::Request(error)
    }
}

impl Writer<'_> {
    /// An error means that the cluster is at fault, and that nothing is known of the object.
    pub async fn rewrite(&self, listed: &ObjectMeta) -> Result<Outcome, Error> {
        let (mut outages, mut conflicts) = (0..OUTAGE_RETRIES, 0..CONFLICT_RETRIES);
        let (mut done, mut is_outdated) = (Done::default(), false);
        loop {
            let failure = match self.attempt(listed, is_outdated, &mut done).await {
                Ok(()) => {
                    let Done { cleared_managers, refreshed, .. } = done;
                    return Ok(Outcome::Rewritten { cleared_managers, refreshed });
                }
                Err(AttemptError::Request(error)) if is_gone(&error, &self.crd.plural) => return Ok(Outcome::Gone),
                Err(AttemptError::Request(error)) if has_code(&error, 409) && conflicts.next().is_some() => {
                    is_outdated = true;
                    continue;
                }
                Err(AttemptError::Request(error)) if is_outage(&error) => {
                    let Some(attempt) = outages.next() else {
                        let action = format!("rewrite {} {}", self.crd.kind, name_of(listed));
                        return Err(Error::Objects { action, failure: Failure::of(&error) });
                    };
                    sleep(FIRST_PAUSE * 2u32.pow(attempt)).await;
                    continue;
                }
                Err(AttemptError::Request(error)) => {
                    if has_code(&error, 403) {
                        // Admission says 403 too.
                        rights::require(self.client, std::slice::from_ref(self.crd), self.options).await?;
                    }
                    Failure::of(&error)
                }
                Err(AttemptError::StatusForbidden(error)) => {
                    rights::require_status(self.client, self.crd, listed.namespace.as_ref()).await?;
                    Failure::of(&error)
                }
                Err(AttemptError::KeptData(failure)) => failure,
                Err(AttemptError::WouldLoseManagers) => match outages.next() {
                    Some(attempt) => {
                        sleep(FIRST_PAUSE * 2u32.pow(attempt)).await;
                        continue;
                    }
                    None => Failure::plain("the apiserver would erase its managedFields, so it was left alone"),
                },
                Err(AttemptError::LostManagers) => {
                    Failure::plain("the apiserver erased its managedFields while the conversion webhook was failing")
                }
            };
            return Ok(Outcome::Failed(failure));
        }
    }

    async fn attempt(&self, listed: &ObjectMeta, is_outdated: bool, done: &mut Done) -> Result<(), AttemptError> {
        if done.next == Stage::Store {
            *done = if is_outdated { self.store_again(listed).await? } else { self.store(listed).await? };
        }
        if let Some(kinds) = self.claim_kinds {
            self.mend_reference(kinds, listed).await?;
        }
        match self.refresher.filter(|_| done.next == Stage::Refresh) {
            Some(refresher) => self.refresh(refresher, listed, done).await,
            None => Ok(()),
        }
    }

    /// An object that was stored without our conversion of references can name the other at an earlier version.
    async fn mend_reference(&self, kinds: &ClaimKinds, listed: &ObjectMeta) -> Result<(), AttemptError> {
        let object = self.read_whole(listed).await?;
        let Some(pointer) = kinds.stale_reference(&object) else { return Ok(()) };
        let metadata = metadata_of(&object)?;
        let operations = [json!({"op": "replace", "path": pointer, "value": object["apiVersion"]})];
        let written = self.send(&metadata, &Endpoint::Object, &operations).await?;
        if self.options.dry_run { Ok(()) } else { self.mend_managers(entries(&metadata), written).await }
    }

    /// Whoever changed the object after it was listed has also stored it anew. That leaves only its managers.
    async fn store_again(&self, listed: &ObjectMeta) -> Result<Done, AttemptError> {
        let live = self.api(listed, &self.crd.storage_version).get(name_of(listed)).await?.metadata;
        if live.resource_version != listed.resource_version && self.handover.cleared(entries(&live)).is_none() {
            return Ok(Done { next: Stage::after_storing(&live), ..Done::default() });
        }
        self.store(&live).await
    }

    async fn store(&self, object: &ObjectMeta) -> Result<Done, AttemptError> {
        let cleared = self.handover.cleared(entries(object));
        let wanted = cleared.as_deref().unwrap_or(entries(object));
        let elsewhere = || wanted.iter().map(version_of).filter(|version| *version != self.crd.storage_version);
        // To track fields, the apiserver converts the object to each manager's version. If that fails, it lets the
        // write succeed and erases every entry: https://github.com/kubernetes/kubernetes/issues/136919
        if self.options.dry_run || elsewhere().next().is_some() {
            let tried = self.patch(object, cleared.as_deref(), true).await?;
            if is_erased(wanted, &tried) {
                for version in elsewhere() {
                    // A read says what is wrong.
                    self.api(object, version).get(name_of(object)).await?;
                }
                return Err(AttemptError::WouldLoseManagers);
            }
        }
        let mut next = Stage::after_storing(object);
        if !self.options.dry_run {
            let written = self.patch(object, cleared.as_deref(), false).await?;
            // The object may have been listed at another version.
            next = Stage::after_storing(&written);
            self.mend_managers(wanted, written).await?;
        }
        Ok(Done { next, cleared_managers: cleared.is_some(), refreshed: false })
    }

    /// Each write starts from what the last one stored, which admission and defaults may have changed.
    async fn refresh(
        &self,
        refresher: &Arc<Refresher>,
        listed: &ObjectMeta,
        done: &mut Done,
    ) -> Result<(), AttemptError> {
        let mut object = self.read_whole(listed).await?;
        for _ in 0..=MAX_KEPT_DATA_WRITES {
            let (refresher, value) = (Arc::clone(refresher), object);
            let metadata = metadata_of(&value)?;
            // A large object takes long enough to starve the other tasks of a thread.
            let next = tokio::task::spawn_blocking(move || refresher.next_write(&value));
            let next = next.await.expect("conversion does not panic").map_err(AttemptError::KeptData)?;
            let Some(write) = next else { return Ok(()) };
            let written = self.send(&metadata, &write.to, &write.operations).await?;
            done.refreshed = true;
            object = if self.options.dry_run {
                write.result
            } else {
                self.mend_managers(entries(&metadata), written).await?;
                self.read_whole(listed).await?
            };
        }
        Err(AttemptError::KeptData(Failure::plain(
            "its kept data does not stay as it is written; check the mutating webhooks of its kind, and that the \
             webhook servers run this release",
        )))
    }

    /// As text first, because serde_json misreads one key that any user may store.
    async fn read_whole(&self, listed: &ObjectMeta) -> Result<Value, AttemptError> {
        let get = Request::new(self.api(listed, &self.crd.storage_version).resource_url())
            .get(name_of(listed), &GetParams::default());
        let text: RawJson = self.client.request(get.map_err(kube::Error::BuildRequest)?).await?;
        text.to_value()
            .ok_or_else(|| AttemptError::KeptData(Failure::plain("it is nested over 128 levels deep; flatten it")))
    }

    async fn send(&self, object: &ObjectMeta, to: &Endpoint, operations: &[Value]) -> Result<ObjectMeta, AttemptError> {
        // Unlike a failed `test`, another `resourceVersion` is answered as a conflict.
        let lock = json!({"op": "add", "path": "/metadata/resourceVersion", "value": object.resource_version});
        let operations: Value = operations.iter().cloned().chain([lock]).collect();
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let (name, params) = (name_of(object), self.params(self.options.dry_run));
        let stored = self.api(object, &self.crd.storage_version);
        let written = match to {
            Endpoint::Object => stored.patch(name, &params, &patch).await?,
            Endpoint::Version(version) => self.api(object, version).patch(name, &params, &patch).await?,
            Endpoint::Status => stored.patch_status(name, &params, &patch).await.map_err(|error| {
                if has_code(&error, 403) { AttemptError::StatusForbidden(error) } else { AttemptError::Request(error) }
            })?,
        };
        Ok(written.metadata)
    }

    /// Undoes what the write did to `managedFields`. Besides erasing them, the apiserver makes the writer the owner of
    /// values that come out of annotations and of the storage version's defaults, and an applier that set one would then meet a conflict.
    async fn mend_managers(&self, wanted: &[ManagedFieldsEntry], mut object: ObjectMeta) -> Result<(), AttemptError> {
        let ours = |entry: &ManagedFieldsEntry| {
            entry.manager.as_ref() == Some(&self.options.field_manager) && entry.operation.as_deref() == Some("Update")
        };
        let is_borrowed = !OWN_MANAGERS.contains(&self.options.field_manager.as_str()) && wanted.iter().any(ours);
        for attempt in 0..=OUTAGE_RETRIES {
            let mended: Vec<_> = if is_erased(wanted, &object) {
                wanted.to_vec()
            } else {
                entries(&object).iter().filter(|entry| is_borrowed || !ours(entry)).cloned().collect()
            };
            if mended == entries(&object) || mended.is_empty() {
                return Ok(());
            }
            if attempt > 0 {
                sleep(FIRST_PAUSE * 2u32.pow(attempt - 1)).await;
            }
            let mut result = self.patch(&object, Some(&mended), false).await;
            if result.as_ref().is_err_and(|error| has_code(error, 409)) {
                result =
                    self.api(&object, &self.crd.storage_version).get(name_of(&object)).await.map(|live| live.metadata);
            }
            match result {
                Ok(now) if now.uid == object.uid => object = now,
                Err(error) if !is_gone(&error, &self.crd.plural) => {}
                _ => return Ok(()),
            }
        }
        if is_erased(wanted, &object) { Err(AttemptError::LostManagers) } else { Ok(()) }
    }

    async fn patch(
        &self,
        object: &ObjectMeta,
        managers: Option<&[ManagedFieldsEntry]>,
        dry_run: bool,
    ) -> kube::Result<ObjectMeta> {
        let mut patch = json!({"metadata": {"resourceVersion": object.resource_version}});
        if let Some(managers) = managers {
            patch["metadata"]["managedFields"] = json!(managers);
        }
        let api = self.api(object, &self.crd.storage_version);
        Ok(api.patch(name_of(object), &self.params(dry_run), &Patch::Merge(patch)).await?.metadata)
    }

    fn params(&self, dry_run: bool) -> PatchParams {
        PatchParams { dry_run, field_manager: Some(self.options.field_manager.clone()), ..PatchParams::default() }
    }

    fn api(&self, object: &ObjectMeta, version: &str) -> Objects {
        self.crd.objects(self.client, version, object.namespace.as_deref())
    }
}

pub(crate) fn name_of(object: &ObjectMeta) -> &str {
    object.name.as_deref().unwrap_or_default()
}

fn metadata_of(object: &Value) -> kube::Result<ObjectMeta> {
    serde_json::from_value(object["metadata"].clone()).map_err(kube::Error::SerdeError)
}

fn entries(object: &ObjectMeta) -> &[ManagedFieldsEntry] {
    object.managed_fields.as_deref().unwrap_or_default()
}

fn is_erased(wanted: &[ManagedFieldsEntry], written: &ObjectMeta) -> bool {
    entries(written).is_empty() && wanted.iter().any(owns_something)
}
