//! Reading the cluster: caches that follow our kinds, metadata-only caches of other kinds, and single reads.
//!
//! Each watch is a [`Cache`] and a stream of [`Change`]s. The cache moves only while the stream is polled, and already
//! holds a change when the stream yields it. Streams never end or fail: they log, back off and retry. An API that is
//! not installed counts as empty until it appears, and an object that cannot be decoded is left out.

mod fetch;
mod named;
mod source;
mod undecoded;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta, Selector};
use kube::runtime::watcher::Event;
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub use fetch::{FetchError, fetch_config, fetch_server, fetch_target, is_absent};
pub use named::watch_by_name;
pub use source::{count_failures, failures};

use crate::migration::MigrationSpec;
use crate::{Config, ConversionWebhookServer, StorageMigration, TargetKind, TargetRef};
use source::Source;
use undecoded::Undecoded;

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
