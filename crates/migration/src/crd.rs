//! The CRDs whose objects are rewritten: reading them, noticing that they change, and trimming `storedVersions`.

use std::time::Duration;

use conversion_api::migration::CrdProgress;
use conversion_api::validation::is_object_name;
use conversion_api::watch::{FetchError, fetch_target};
use conversion_api::{Target, TargetKind, TargetRef};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, Patch, PatchParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind, PartialObjectMeta};
use kube::{Api, Client, Resource};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use crate::Error;
use crate::failure::has_code;

const POLL: Duration = Duration::from_millis(250);
const DISCOVERY_POLLS: usize = 240;
const TRIM_ATTEMPTS: usize = 5;

/// Only metadata travels through it, in either direction.
pub(crate) type Objects = Api<PartialObjectMeta<DynamicObject>>;

#[derive(Clone, Debug)]
pub struct Crd {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub storage_version: String,
    pub stored_versions: Vec<String>,
    pub served_versions: Vec<String>,
    /// Served or not.
    pub versions: Vec<String>,
    /// Whether the storage version has one.
    pub(crate) has_status_subresource: bool,
    pub(crate) target: Target,
}

/// The CRDs that hold a target's objects: itself or, for an XRD, the composite's and then the claim's.
pub async fn crds(client: &Client, target: &TargetRef) -> Result<Vec<Crd>, Error> {
    let not_found = || Error::TargetNotFound(target.clone());
    if target.kind == TargetKind::Crd {
        return Ok(vec![Crd::fetch(client, &target.name).await?.ok_or_else(not_found)?]);
    }
    let mut crds = Vec::new();
    for name in fetch_target(client, target).await?.ok_or_else(not_found)?.generated_crds {
        let problem = "has not been made by Crossplane yet".to_owned();
        crds.push(Crd::fetch(client, &name).await?.ok_or(Error::TargetNotReady { crd: name, problem })?);
    }
    Ok(crds)
}

fn definition_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("apiextensions.k8s.io", "v1", TargetKind::Crd.kind()))
}

fn definitions(client: &Client) -> Objects {
    Api::all_with(client.clone(), &definition_resource())
}

impl Crd {
    async fn fetch(client: &Client, name: &str) -> Result<Option<Self>, Error> {
        if !is_object_name(name) {
            return Ok(None);
        }
        let found = Api::<DynamicObject>::all_with(client.clone(), &definition_resource()).get_opt(name).await;
        let Some(object) = found.map_err(Error::during(format!("get CRD {name}")))? else { return Ok(None) };
        let object = json!(object);
        let reference = TargetRef { kind: TargetKind::Crd, name: name.to_owned() };
        let target = Target::from_value(&object).map_err(|error| FetchError::Target(reference, error))?;
        let text = |pointer| object.pointer(pointer).and_then(|text| text.as_str()).unwrap_or_default().to_owned();
        let versions = || target.schemas.versions.iter();
        let mut listed = object["spec"]["versions"].as_array().into_iter().flatten();
        Ok(Some(Self {
            has_status_subresource: listed.any(|it| it["storage"] == true && it["subresources"]["status"].is_object()),
            name: name.to_owned(),
            group: text("/spec/group"),
            kind: text("/spec/names/kind"),
            plural: text("/spec/names/plural"),
            namespaced: text("/spec/scope") == "Namespaced",
            storage_version: target.schemas.storage_version.clone(),
            stored_versions: target.stored_versions.clone(),
            served_versions: versions().filter(|version| version.served).map(|version| version.name.clone()).collect(),
            versions: versions().map(|version| version.name.clone()).collect(),
            target,
        }))
    }

    pub(crate) fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }

    pub(crate) fn objects(&self, client: &Client, version: &str, namespace: Option<&str>) -> Objects {
        self.api(client, version, namespace)
    }

    fn api<K>(&self, client: &Client, version: &str, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let kind = GroupVersionKind::gvk(&self.group, version, &self.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &self.plural);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        }
    }

    /// The versions, other than the storage version, that objects may be stored in.
    pub(crate) fn earlier_versions(&self) -> impl Iterator<Item = &String> {
        self.stored_versions.iter().filter(|version| **version != self.storage_version)
    }

    pub(crate) fn fresh_progress(&self) -> CrdProgress {
        CrdProgress {
            name: self.name.clone(),
            uid: self.target.metadata.uid.clone().unwrap_or_default(),
            generation: self.target.metadata.generation.unwrap_or_default(),
            storage_version: self.storage_version.clone(),
            served_versions: self.served_versions.clone(),
            ..CrdProgress::default()
        }
    }

    /// Brings `progress` up to this generation, if what it has done still counts. One change of the spec, such as a new
    /// `caBundle`, cannot move storage away and back. Two can.
    pub(crate) fn carry_over(&self, progress: &mut CrdProgress) -> Result<(), Error> {
        let now = self.fresh_progress();
        let is_same = (&now.uid, &now.storage_version, &now.served_versions)
            == (&progress.uid, &progress.storage_version, &progress.served_versions);
        if !is_same || ![now.generation, now.generation - 1].contains(&progress.generation) {
            return Err(Error::TargetChanged(self.name.clone()));
        }
        progress.generation = now.generation;
        Ok(())
    }

    /// Ends when the spec may have changed. Without the right to watch, that is every second.
    pub(crate) fn changed(&self, client: &Client) -> impl Future<Output = ()> + use<> {
        let (api, seen) = (definitions(client), self.target.metadata.clone());
        let by_name = WatchParams::default().fields(&format!("metadata.name={}", self.name));
        // The watch may begin with an older state.
        let is_news = move |now: &ObjectMeta| now.uid != seen.uid || now.generation > seen.generation;
        async move {
            let follow = async {
                let mut events = api.watch(&by_name, "0").await?.boxed();
                while let Some(event) = events.try_next().await? {
                    match event {
                        WatchEvent::Added(crd) | WatchEvent::Modified(crd) if !is_news(&crd.metadata) => {}
                        WatchEvent::Bookmark(_) => {}
                        WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                        _ => break,
                    }
                }
                Ok(())
            };
            if follow.await.is_err() {
                sleep(POLL * 4).await;
            }
        }
    }

    /// Waits until the apiserver that answers us says, in discovery, that it stores this CRD's storage version.
    pub(crate) async fn await_storage_version(&self, client: &Client) -> Result<(), Error> {
        let api_version = self.api_version(&self.storage_version);
        let hash = storage_hash(&self.group, &self.storage_version, &self.kind);
        for _ in 0..DISCOVERY_POLLS {
            let resources = match client.list_api_group_resources(&api_version).await {
                Err(error) if has_code(&error, 404) => Vec::new(),
                listed => listed.map_err(Error::during(format!("discover {api_version}")))?.resources,
            };
            let resource = resources.into_iter().find(|resource| resource.name == self.plural);
            if resource.is_some_and(|resource| resource.storage_version_hash.is_none_or(|stored| hash == stored)) {
                return Ok(());
            }
            sleep(POLL).await;
        }
        let problem = format!("is not yet stored as {} by the apiserver", self.storage_version);
        Err(Error::TargetNotReady { crd: self.name.clone(), problem })
    }
}

/// What discovery gives as the `storageVersionHash` of a kind that is stored in this version.
pub(crate) fn storage_hash(group: &str, version: &str, kind: &str) -> String {
    let hash = json!(ByteString(Sha256::digest(format!("{group}/{version}/{kind}"))[..8].to_vec()));
    hash.as_str().unwrap_or_default().to_owned()
}

/// Leaves only the storage version in `storedVersions`, provided that storage has not moved since `progress` began.
pub(crate) async fn trim(client: &Client, progress: &mut CrdProgress, field_manager: &str) -> Result<(), Error> {
    let name = progress.name.clone();
    let params = PatchParams { field_manager: Some(field_manager.to_owned()), ..PatchParams::default() };
    let mut attempts = 1..TRIM_ATTEMPTS;
    loop {
        let crd = Crd::fetch(client, &name).await?.ok_or_else(|| Error::TargetChanged(name.clone()))?;
        crd.carry_over(progress)?;
        if crd.earlier_versions().next().is_none() {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"resourceVersion": crd.target.metadata.resource_version},
            "status": {"storedVersions": [crd.storage_version]},
        });
        match definitions(client).patch_status(&name, &params, &Patch::Merge(patch)).await {
            Err(error) if has_code(&error, 409) && attempts.next().is_some() => {}
            result => return result.map(drop).map_err(Error::during(format!("trim storedVersions of {name}"))),
        }
    }
}
