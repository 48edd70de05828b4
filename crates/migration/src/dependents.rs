//! Finds the objects, of any kind, whose `ownerReferences` name a target's kinds. Only their metadata is read.
//!
//! The garbage collector looks an owner up at the version that the reference names. Once that is not served, it never
//! collects the dependent, or deletes it though its owner lives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, OwnerReference};
use kube::api::ListParams;
use kube::core::{ApiResource, GroupVersionKind};
use kube::{Api, Client};
use tokio::time::timeout;

use crate::Failure;
use crate::crd::{Objects, storage_hash};
use crate::failure::has_code;

const PAGE_SIZE: u32 = 500;
const KINDS_AT_ONCE: usize = 8;
/// One API that is down must not hold up the search of all others.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where to look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DependentKinds {
    All,
    /// Each is `<plural>.<group>`, or only the plural in the core group.
    Only(Vec<String>),
}

/// The kinds of one target.
#[derive(Clone, Debug)]
pub struct Owners {
    pub group: String,
    pub kinds: Vec<String>,
}

impl Owners {
    /// The version that a reference names, if it is to one of these.
    pub(crate) fn version_in<'r>(&self, reference: &'r OwnerReference) -> Option<&'r str> {
        let version = reference.api_version.strip_prefix(&self.group)?.strip_prefix('/')?;
        self.kinds.contains(&reference.kind).then_some(version)
    }
}

#[derive(Debug)]
pub(crate) struct Kind {
    /// As in [`DependentKinds::Only`].
    pub name: String,
    /// At its storage version if that is served, so that neither a read nor a write converts.
    pub resource: ApiResource,
    namespaced: bool,
}

impl Kind {
    pub fn api(&self, client: &Client, namespace: Option<&str>) -> Objects {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

#[derive(Debug)]
pub struct Dependent {
    pub(crate) kind: Arc<Kind>,
    pub namespace: Option<String>,
    pub name: String,
    /// The owners' versions that its references name.
    pub versions: BTreeSet<String>,
}

impl Dependent {
    /// Such as `configmaps`, or `deployments.apps`.
    pub fn resource(&self) -> &str {
        &self.kind.name
    }
}

/// A kind, or a whole API, that could not be searched.
#[derive(Debug)]
pub struct Unsearched {
    pub name: String,
    pub hindrance: Hindrance,
    pub failure: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    Forbidden,
    /// A whole API is down, so its kinds are not known. The garbage collector does not know them either.
    Undiscovered,
    /// A kind may well have dependents, and its list failed.
    Failed,
}

#[derive(Debug, Default)]
pub struct Dependents {
    pub found: Vec<Dependent>,
    pub unsearched: Vec<Unsearched>,
}

/// The dependents that name one of the owners at a version that `is_wanted`. With a namespace, only those in it.
pub async fn find_dependents(
    client: &Client,
    owners: &Owners,
    (wanted, namespace): (&DependentKinds, Option<&str>),
    is_wanted: impl Fn(&str) -> bool + Sync,
) -> Dependents {
    let (mut kinds, unsearched) = discover(client, wanted).await;
    kinds.retain(|kind| kind.namespaced || namespace.is_none());
    let searches: Vec<_> =
        kinds.into_iter().map(|kind| search(client, owners, (kind, namespace), &is_wanted)).collect();
    let mut dependents = Dependents { found: Vec::new(), unsearched };
    for of_kind in stream::iter(searches).buffered(KINDS_AT_ONCE).collect::<Vec<_>>().await {
        dependents.found.extend(of_kind.found);
        dependents.unsearched.extend(of_kind.unsearched);
    }
    dependents
}

async fn ask<T>(name: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Unsearched> {
    let (hindrance, failure) = match timeout(PATIENCE, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) if has_code(&error, 403) => (Hindrance::Forbidden, Failure::of(&error)),
        Ok(Err(error)) if has_code(&error, 404) => (Hindrance::Undiscovered, Failure::of(&error)),
        Ok(Err(error)) => (Hindrance::Failed, Failure::of(&error)),
        Err(_) => (Hindrance::Failed, Failure::plain(format!("no answer in {PATIENCE:?}"))),
    };
    Err(Unsearched { name: name.to_owned(), hindrance, failure })
}

async fn search(
    client: &Client,
    owners: &Owners,
    (kind, namespace): (Kind, Option<&str>),
    is_wanted: &(impl Fn(&str) -> bool + Sync),
) -> Dependents {
    let (api, kind) = (kind.api(client, namespace), Arc::new(kind));
    let (mut params, mut found) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
    loop {
        let page = match ask(&kind.name, api.list(&params)).await {
            Ok(page) => page,
            Err(unsearched) => return Dependents { found, unsearched: vec![unsearched] },
        };
        for object in page.items.into_iter().map(|object| object.metadata) {
            let versions = object.owner_references.iter().flatten().filter_map(|it| owners.version_in(it));
            let versions: BTreeSet<_> = versions.filter(|version| is_wanted(version)).map(str::to_owned).collect();
            if let Some(name) = object.name.filter(|_| !versions.is_empty()) {
                found.push(Dependent { kind: Arc::clone(&kind), namespace: object.namespace, name, versions });
            }
        }
        let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else {
            return Dependents { found, unsearched: Vec::new() };
        };
        params = params.continue_token(&token);
    }
}

async fn discover(client: &Client, wanted: &DependentKinds) -> (Vec<Kind>, Vec<Unsearched>) {
    let wants = |holds: &dyn Fn(&str) -> bool| match wanted {
        DependentKinds::All => true,
        DependentKinds::Only(names) => names.iter().any(|name| holds(name)),
    };
    let (mut api_versions, mut unsearched) = (vec!["v1".to_owned()], Vec::new());
    match ask("the list of APIs", client.list_api_groups()).await {
        Ok(listed) => {
            let groups = listed.groups.into_iter();
            let groups =
                groups.filter(|group| wants(&|name| name.split_once('.').is_some_and(|it| it.1 == group.name)));
            api_versions.extend(groups.flat_map(|group| group.versions).map(|version| version.group_version));
        }
        Err(failure) => unsearched.push(failure),
    }
    let lists: Vec<_> = api_versions.iter().map(|api_version| resources_of(client, api_version)).collect();
    let mut kinds = BTreeMap::new();
    for list in stream::iter(lists).buffered(KINDS_AT_ONCE).collect::<Vec<_>>().await {
        let Ok(list) = list.map_err(|it| unsearched.push(Unsearched { hindrance: Hindrance::Undiscovered, ..it }))
        else {
            continue;
        };
        let (group, version) = list.group_version.split_once('/').unwrap_or(("", &list.group_version));
        for listed in list.resources {
            let name = if group.is_empty() { listed.name.clone() } else { format!("{}.{group}", listed.name) };
            let is_collected = ["list", "watch", "delete"].iter().all(|verb| listed.verbs.iter().any(|it| it == verb));
            // The garbage collector passes over Events.
            if !is_collected || ["events", "events.events.k8s.io"].contains(&name.as_str()) || !wants(&|it| it == name)
            {
                continue;
            }
            let is_stored = listed.storage_version_hash == Some(storage_hash(group, version, &listed.kind));
            if is_stored || !kinds.contains_key(&name) {
                let kind = GroupVersionKind::gvk(group, version, &listed.kind);
                let resource = ApiResource::from_gvk_with_plural(&kind, &listed.name);
                kinds.insert(name.clone(), Kind { name, resource, namespaced: listed.namespaced });
            }
        }
    }
    (kinds.into_values().collect(), unsearched)
}

async fn resources_of(client: &Client, api_version: &str) -> Result<APIResourceList, Unsearched> {
    if api_version.contains('/') {
        ask(api_version, client.list_api_group_resources(api_version)).await
    } else {
        ask(api_version, client.list_core_api_resources(api_version)).await
    }
}
