//! Reading the cluster: caches that follow our kinds, metadata-only caches of other kinds, and single reads.
//!
//! Each watch is a [`Cache`] and a stream of [`Change`]s. The cache moves only while the stream is polled, and already
//! holds a change when the stream yields it. Streams never end or fail: they log, back off and retry. An API that is
//! not installed counts as empty until it appears, and an object that cannot be decoded is left out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use conversion_engine::RawJson;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta, Selector};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use tokio::sync::watch;

use crate::config::ConfigError;
use crate::migration::MigrationSpec;
pub use crate::named_watch::watch_by_name;
use crate::target::TargetError;
use crate::validation::is_object_name;
use crate::{Config, ConversionWebhookServer, StorageMigration, Target, TargetKind, TargetRef};

/// Even its metadata can be as large as a CRD, of which `kubectl apply` keeps a copy in an annotation.
const PAGE_SIZE: u32 = 50;
const ABSENT_API_POLL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// By kind, over all watches of this process.
static FAILURES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

type Objects<T> = BTreeMap<String, Arc<T>>;

/// The watched objects by name, or by `namespace/name` if they have a namespace.
#[derive(Debug)]
pub struct Cache<T>(watch::Receiver<Option<Objects<T>>>);

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Cache<T> {
    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        self.0.borrow().as_ref()?.get(key).cloned()
    }

    /// In the order of their keys.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.filter(|_| true)
    }

    pub fn filter(&self, keep: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.0.borrow().iter().flat_map(BTreeMap::values).filter(|object| keep(object)).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.0.borrow().as_ref().map_or(0, BTreeMap::len)
    }

    /// Whether a complete listing has arrived. It may be empty, and so yield no change.
    pub fn is_synced(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Waits until [`Self::is_synced`].
    pub async fn synced(&self) {
        if self.0.clone().wait_for(Option::is_some).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// An object that appeared, changed or went.
#[derive(Debug)]
pub struct Change<T> {
    pub key: String,
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T> Change<T> {
    /// The object before and after, where it existed.
    pub fn both(&self) -> impl Iterator<Item = &T> {
        self.old.iter().chain(&self.new).map(Arc::as_ref)
    }
}

pub type Watch<T> = (Cache<T>, BoxStream<'static, Change<T>>);

pub fn servers(client: &Client) -> Watch<ConversionWebhookServer> {
    let resources = vec![ApiResource::erase::<ConversionWebhookServer>(&())];
    follow(client, resources, &Selector::default(), |object: Undecoded| {
        ConversionWebhookServer::from_json(object.json.get()).map_err(|error| error.to_string())
    })
}

/// The configs of one kind that match `selector`.
pub fn configs(client: &Client, kind: TargetKind, selector: &Selector) -> Watch<Config> {
    follow(client, vec![kind.config_resource()], selector, move |object: Undecoded| {
        Config::from_json(kind, object.json.get()).map_err(|error| error.to_string())
    })
}

/// As much of a StorageMigration as says when to look at it. A change of its status is no change of this.
#[derive(Debug, PartialEq)]
pub struct MigrationRef {
    pub name: String,
    pub target: TargetRef,
    uid: Option<String>,
    generation: Option<i64>,
}

pub fn migrations(client: &Client) -> Watch<MigrationRef> {
    #[derive(Deserialize)]
    struct Outline {
        spec: MigrationSpec,
    }
    follow(client, vec![ApiResource::erase::<StorageMigration>(&())], &Selector::default(), |object: Undecoded| {
        let Outline { spec } = serde_json::from_str(object.json.get()).map_err(|error| error.to_string())?;
        let ObjectMeta { name, uid, generation, .. } = object.metadata;
        Ok(MigrationRef {
            name: name.unwrap_or_default(),
            target: spec.target().ok_or("it has no target")?,
            uid,
            generation,
        })
    })
}

/// The metadata of every CRD or XRD. Use [`fetch_target`] for the few that matter: a cluster can have a thousand
/// large ones.
pub fn targets(client: &Client, kind: TargetKind) -> Watch<ObjectMeta> {
    metadata(client, kind.resources(), &Selector::default())
}

/// The metadata of the objects that match `selector`, through the first of `versions` that is served. Managed fields
/// and other programs' annotations, which can be as large as the object, are dropped.
pub fn metadata(client: &Client, versions: Vec<ApiResource>, selector: &Selector) -> Watch<ObjectMeta> {
    follow(client, versions, selector, |object: PartialObjectMeta<DynamicObject>| {
        let mut metadata = ObjectMeta { managed_fields: None, ..object.metadata };
        if let Some(annotations) = &mut metadata.annotations {
            annotations.retain(|key, _| key.starts_with("conversion.terasky.com/"));
        }
        Ok(metadata)
    })
}

/// How many lists and watches have failed so far, for each kind that is watched.
pub fn failures() -> BTreeMap<String, u64> {
    FAILURES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Adds to [`failures`]. A watch begins by adding none, so that its first failure shows as a rise.
pub fn count_failures(kind: &str, failures: u64) {
    *FAILURES.lock().unwrap_or_else(PoisonError::into_inner).entry(kind.to_owned()).or_default() += failures;
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot get {0}: {1}")]
    Get(String, Box<kube::Error>),
    #[error("cannot read {0}: {1}")]
    Json(String, serde_json::Error),
    #[error("cannot read {0}: {1}")]
    Target(TargetRef, TargetError),
    #[error(transparent)]
    Config(#[from] ConfigError),
}

/// The live target, or `None` if it or its whole API does not exist.
pub async fn fetch_target(client: &Client, target: &TargetRef) -> Result<Option<Target>, FetchError> {
    for resource in target.kind.resources() {
        if let Some(json) = fetch(client, &resource, &target.name).await? {
            let object =
                serde_json::from_str(json.get()).map_err(|error| FetchError::Json(target.to_string(), error))?;
            return Target::from_value(&object).map(Some).map_err(|error| FetchError::Target(target.clone(), error));
        }
    }
    Ok(None)
}

pub async fn fetch_config(client: &Client, kind: TargetKind, name: &str) -> Result<Option<Config>, FetchError> {
    let json = fetch(client, &kind.config_resource(), name).await?;
    Ok(json.map(|json| Config::from_json(kind, json.get())).transpose()?)
}

pub async fn fetch_server(client: &Client, name: &str) -> Result<Option<ConversionWebhookServer>, FetchError> {
    let json = fetch(client, &ApiResource::erase::<ConversionWebhookServer>(&()), name).await?;
    let server = json.map(|json| ConversionWebhookServer::from_json(json.get())).transpose();
    server.map_err(|error| FetchError::Json(format!("ConversionWebhookServer {name}"), error))
}

async fn fetch(client: &Client, resource: &ApiResource, name: &str) -> Result<Option<RawJson>, FetchError> {
    // The name is a user's text, and becomes part of the request's path.
    if !is_object_name(name) {
        return Ok(None);
    }
    match Api::<Undecoded>::all_with(client.clone(), resource).get(name).await {
        Ok(object) => Ok(Some(object.json)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(FetchError::Get(format!("{} {name}", resource.kind), Box::new(error))),
    }
}

/// Whether the object, or its whole API, does not exist. The latter is a bare 404 with no `NotFound` reason.
pub fn is_absent(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

fn follow<K, T>(
    client: &Client,
    versions: Vec<ApiResource>,
    selector: &Selector,
    decode: impl Fn(K) -> Result<T, String> + Send + 'static,
) -> Watch<T>
where
    K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
    T: PartialEq + Send + Sync + 'static,
{
    let (cache, reader) = watch::channel(None);
    let mut listing = Objects::new();
    let decode = move |object: K| {
        let key = key_of(object.meta());
        let decoded = decode(object).inspect_err(|error| tracing::error!(object = key, error, "ignoring an object"));
        (key, decoded.ok().map(Arc::new))
    };
    let events = Source::new(client, versions, selector).into_stream();
    let changes = events.flat_map(move |event: Event<K>| {
        let mut changes = Vec::new();
        cache.send_modify(|objects| match event {
            Event::Init => listing.clear(),
            Event::InitApply(object) => {
                let (key, object) = decode(object);
                listing.extend(object.map(|object| (key, object)));
            }
            Event::InitDone => changes = replace_all(objects.get_or_insert_default(), std::mem::take(&mut listing)),
            Event::Apply(object) => {
                let (key, object) = decode(object);
                changes.extend(replace(objects.get_or_insert_default(), key, object));
            }
            Event::Delete(object) => {
                changes.extend(replace(objects.get_or_insert_default(), key_of(object.meta()), None));
            }
        });
        stream::iter(changes)
    });
    (Cache(reader), changes.boxed())
}

fn key_of(metadata: &ObjectMeta) -> String {
    let name = metadata.name.as_deref().unwrap_or_default();
    metadata.namespace.as_ref().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

fn replace<T: PartialEq>(objects: &mut Objects<T>, key: String, new: Option<Arc<T>>) -> Option<Change<T>> {
    let old = match &new {
        Some(new) => objects.insert(key.clone(), Arc::clone(new)),
        None => objects.remove(&key),
    };
    (old != new).then_some(Change { key, old, new })
}

fn replace_all<T: PartialEq>(objects: &mut Objects<T>, listed: Objects<T>) -> Vec<Change<T>> {
    let gone: Vec<_> = objects.keys().filter(|key| !listed.contains_key(*key)).map(|key| (key.clone(), None)).collect();
    let present = listed.into_iter().map(|(key, object)| (key, Some(object)));
    gone.into_iter().chain(present).filter_map(|(key, object)| replace(objects, key, object)).collect()
}

/// The events of a watcher that outlasts errors, and the coming and going of its API.
struct Source<K> {
    client: Client,
    versions: Vec<ApiResource>,
    config: watcher::Config,
    current: usize,
    events: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    retry: Duration,
    absent: bool,
}

impl<K> Source<K>
where
    K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    fn new(client: &Client, versions: Vec<ApiResource>, selector: &Selector) -> Self {
        count_failures(&versions[0].kind, 0);
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        if !selector.selects_all() {
            config = config.labels_from(selector);
        }
        Self { client: client.clone(), versions, config, current: 0, events: None, retry: FIRST_RETRY, absent: false }
    }

    fn into_stream(self) -> BoxStream<'static, Event<K>> {
        let step = |mut source: Self| async move { Some((stream::iter(source.next().await), source)) }.boxed();
        stream::unfold(self, step).flatten().boxed()
    }

    async fn next(&mut self) -> Vec<Event<K>> {
        if self.absent && self.current == 0 && self.events.is_none() {
            tokio::time::sleep(ABSENT_API_POLL).await;
        }
        let resource = &self.versions[self.current];
        let start = || watcher::watcher(Api::all_with(self.client.clone(), resource), self.config.clone()).boxed();
        match self.events.get_or_insert_with(start).next().await {
            Some(Ok(Event::Init)) => return vec![Event::Init],
            Some(Ok(event)) => {
                (self.retry, self.absent) = (FIRST_RETRY, false);
                return vec![event];
            }
            Some(Err(watcher::Error::InitialListFailed(error))) if is_absent(&error) => return self.try_next_version(),
            // Only a listing can tell which version is served now, and what became of the objects.
            Some(Err(watcher::Error::WatchStartFailed(error))) if is_absent(&error) => {
                (self.events, self.current) = (None, 0);
            }
            Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => {}
            Some(Err(error)) => {
                tracing::warn!(kind = resource.kind, %error, "a watch failed and will be retried");
                count_failures(&resource.kind, 1);
            }
            None => self.events = None,
        }
        tokio::time::sleep(self.retry).await;
        self.retry = LONGEST_RETRY.min(self.retry * 2);
        Vec::new()
    }

    fn try_next_version(&mut self) -> Vec<Event<K>> {
        self.events = None;
        self.current = (self.current + 1) % self.versions.len();
        if self.current != 0 || std::mem::replace(&mut self.absent, true) {
            return Vec::new();
        }
        tracing::info!(kind = self.versions[0].kind, "this API is not installed; watching starts when it is");
        vec![Event::Init, Event::InitDone]
    }
}

/// An object whose JSON is kept as text, so that no content of one object can fail the list that it is in.
#[derive(Clone, Debug)]
struct Undecoded {
    metadata: ObjectMeta,
    json: RawJson,
}

impl<'de> Deserialize<'de> for Undecoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: ObjectMeta,
        }
        let json: RawJson = RawJson::deserialize(deserializer)?;
        let Outline { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { metadata, json })
    }
}

impl Resource for Undecoded {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
