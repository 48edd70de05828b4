//! Reading from a cluster. Every request has a deadline, every list is paged, and every failure has a remedy.

mod access;
mod error;
mod fleet;

use std::time::Duration;

pub use access::{Access, context_names, parse_duration, parse_timeout};
use anyhow::{Context, Result, bail};
use clap::Args;
use conversion_api::validation::is_object_name;
use conversion_api::{Config, ConversionRevision, Revision, RevisionId, Target, TargetKind, TargetRef};
use conversion_engine::RawJson;
use error::Right;
pub use error::{RequestError, innermost};
pub use fleet::{Fleet, LiveFlags, Member};
use kube::Client;
use kube::api::{ApiResource, DynamicObject, GetParams, ListParams, Patch, PatchParams, Resource};
use kube::core::{ObjectList, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

const PAGE_SIZE: u32 = 200;

/// Only commands that use a cluster pay for a runtime.
pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    // A migration converts on the blocking threads.
    tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(conversion_engine::STACK_BYTES)
        .enable_all()
        .build()?
        .block_on(command)
}

/// A target in the cluster.
#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct TargetName {
    /// The name of the CustomResourceDefinition in the cluster
    #[arg(long, value_name = "NAME")]
    crd: Option<String>,
    /// The name of the Crossplane CompositeResourceDefinition in the cluster
    #[arg(short, long, value_name = "NAME")]
    xrd: Option<String>,
}

impl TargetName {
    pub fn reference(&self) -> Result<TargetRef> {
        let crd = self.crd.clone().map(|name| (TargetKind::Crd, name));
        let (kind, name) = crd.or_else(|| Some((TargetKind::Xrd, self.xrd.clone()?))).context("pass --crd or --xrd")?;
        reference(kind, &name)
    }
}

/// The target that a user has named.
pub fn reference(kind: TargetKind, name: &str) -> Result<TargetRef> {
    let is_file = [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension));
    if is_file || !is_object_name(name) {
        bail!("`{name}` is not the name of a {kind}; pass its name in the cluster, <plural>.<group>, and not a file");
    }
    Ok(TargetRef { kind, name: name.to_owned() })
}

/// The objects of a kind, in one namespace or in all.
#[derive(Clone, Debug)]
pub struct Collection {
    resource: ApiResource,
    namespace: Option<String>,
    labels: Option<String>,
    metadata_only: bool,
}

impl Collection {
    pub fn of(resource: ApiResource) -> Self {
        Self { resource, namespace: None, labels: None, metadata_only: false }
    }

    /// The objects that the CRD of this name defines, at one version.
    pub fn defined_by(crd: &str, version: &str) -> Self {
        let (plural, group) = crd.split_once('.').unwrap_or((crd, ""));
        Self::of(ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: format!("{group}/{version}"),
            kind: String::new(),
            plural: plural.to_owned(),
        })
    }

    /// The objects of a CRD at its storage version, where most need no webhook, or else at any that it serves.
    pub fn stored_by(crd: &Target) -> Option<Self> {
        let served = crd.schemas.versions.iter().filter(|it| it.served);
        Some(Self::defined_by(&crd.name, &served.min_by_key(|it| it.name != crd.schemas.storage_version)?.name))
    }

    pub fn within(self, namespace: &str) -> Self {
        self.within_any(Some(namespace))
    }

    /// The namespace of an object, which a cluster-scoped one lacks.
    pub fn within_any(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    pub fn labelled(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    fn request(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.resource, self.namespace.as_deref()))
    }

    fn right(&self, verb: &'static str) -> Right {
        let ApiResource { plural, group, .. } = &self.resource;
        let resource = if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") };
        Right { verb, resource, namespace: self.namespace.clone() }
    }
}

pub struct Cluster {
    client: Client,
    config: kube::Config,
    timeout: Duration,
}

/// A list that is read one page at a time.
pub struct Pages<'c> {
    cluster: &'c Cluster,
    collection: Collection,
    /// Of the next page, if there is one.
    next: Option<ListParams>,
}

impl Pages<'_> {
    pub async fn next<T: Clone + DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, RequestError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let (request, client) = (self.collection.request(), &self.cluster.client);
        let list = if self.collection.metadata_only { request.list_metadata(&params) } else { request.list(&params) };
        let page = async { client.request(list.map_err(kube::Error::BuildRequest)?).await };
        let page: ObjectList<T> = self.cluster.ask(&self.collection.right("list"), page).await?;
        self.next = page.metadata.continue_.filter(|token| !token.is_empty()).map(|it| params.continue_token(&it));
        Ok(Some(page.items))
    }

    /// For users' objects, in which any key is data.
    pub async fn next_values(&mut self) -> Result<Option<Vec<Value>>, RequestError> {
        let page = self.next::<RawJson>().await?;
        let unreadable = || RequestError::too_deep(&self.collection.resource.plural);
        page.map(|page| page.iter().map(|text| text.to_value().ok_or_else(unreadable)).collect()).transpose()
    }
}

impl Cluster {
    /// For code that makes its own requests. It gives up on a connection that stays silent for the timeout.
    pub fn client(&self) -> Result<Client> {
        let mut config = self.config.clone();
        (config.read_timeout, config.reset_reader_on_write) = (Some(self.timeout), true);
        Ok(Client::try_from(config)?)
    }

    /// The same cluster, without the retries that would hide why a pod does not answer.
    pub fn without_retries(&self, timeout: Duration) -> Result<Self> {
        let mut config = self.config.clone();
        config.default_retry = false;
        Ok(Self { client: Client::try_from(config.clone())?, config, timeout: timeout.min(self.timeout) })
    }

    async fn ask<T>(&self, right: &Right, request: impl Future<Output = kube::Result<T>>) -> Result<T, RequestError> {
        match tokio::time::timeout(self.timeout, request).await {
            Ok(answer) => answer.map_err(|error| RequestError::of(right, &error, &self.config.cluster_url.to_string())),
            Err(_) => Err(RequestError::timed_out(right, self.timeout)),
        }
    }

    pub fn pages(&self, collection: Collection) -> Pages<'_> {
        let first = ListParams { label_selector: collection.labels.clone(), ..ListParams::default().limit(PAGE_SIZE) };
        Pages { cluster: self, collection, next: Some(first) }
    }

    /// Any one of the objects.
    pub async fn first<T: Clone + DeserializeOwned>(&self, collection: Collection) -> Result<Option<T>, RequestError> {
        let mut pages = Pages { cluster: self, collection, next: Some(ListParams::default().limit(1)) };
        Ok(pages.next().await?.into_iter().flatten().next())
    }

    pub async fn list<T: Clone + DeserializeOwned>(&self, collection: Collection) -> Result<Vec<T>, RequestError> {
        let (mut pages, mut all) = (self.pages(collection), Vec::new());
        while let Some(page) = pages.next().await? {
            all.extend(page);
        }
        Ok(all)
    }

    /// `None` if the object, or its whole kind, does not exist.
    pub async fn find<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<T>, RequestError> {
        // The name is a user's text, and becomes part of the request's path.
        if !is_object_name(name) {
            return Ok(None);
        }
        let get = collection.request().get(name, &GetParams::default());
        let object = async { self.client.request(get.map_err(kube::Error::BuildRequest)?).await };
        RequestError::absent_as_none(self.ask(&collection.right("get"), object).await)
    }

    /// Sends the operations of a JSON patch.
    pub async fn patch(
        &self,
        collection: &Collection,
        name: &str,
        manager: &str,
        operations: &[Value],
    ) -> Result<(), RequestError> {
        let params = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        let patched = async {
            let patch = Patch::<()>::Json(serde_json::from_value(operations.into()).map_err(kube::Error::SerdeError)?);
            let request = collection.request().patch_metadata(name, &params, &patch);
            self.client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await
        };
        self.ask(&collection.right("patch"), patched).await.map(drop)
    }

    /// The JSON that a pod answers at `path`, through the apiserver.
    pub async fn ask_pod<T: DeserializeOwned>(
        &self,
        namespace: &str,
        port: &str,
        path: &str,
    ) -> Result<T, RequestError> {
        let right = Right { verb: "get", resource: "pods/proxy".to_owned(), namespace: Some(namespace.to_owned()) };
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let get = pods.get_subresource(&format!("proxy{path}"), port);
        self.ask(&right, async { self.client.request(get.map_err(kube::Error::BuildRequest)?).await }).await
    }

    /// The CRD or the XRD, whole.
    pub async fn find_definition(&self, target: &TargetRef) -> Result<Option<Value>, RequestError> {
        for resource in target.kind.resources() {
            if let Some(object) = self.find(&Collection::of(resource), &target.name).await? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    pub async fn find_target(&self, target: &TargetRef) -> Result<Option<Target>, RequestError> {
        let read = |object| Target::from_value(&object).map_err(|error| RequestError::unreadable(target, error));
        self.find_definition(target).await?.map(read).transpose()
    }

    pub async fn target(&self, target: &TargetRef) -> Result<Target> {
        Ok(self.target_and_definition(target).await?.0)
    }

    pub async fn target_and_definition(&self, target: &TargetRef) -> Result<(Target, Value)> {
        let definition = self.find_definition(target).await?.with_context(|| {
            let short = target.kind.to_string().to_lowercase();
            format!("the cluster has no {target}; check the context, and the name against `kubectl get {short}`")
        })?;
        Ok((Target::from_value(&definition).map_err(|error| RequestError::unreadable(target, error))?, definition))
    }

    pub async fn find_revision(&self, id: &RevisionId) -> Result<Option<Revision>, RequestError> {
        let revisions = Collection::of(ApiResource::erase::<ConversionRevision>(&()));
        let stored: Option<ConversionRevision> = self.find(&revisions, id.as_str()).await?;
        let unreadable = |error| RequestError::unreadable(format!("ConversionRevision {id}"), error);
        stored.map(|stored| Revision::from_stored(&stored).map_err(unreadable)).transpose()
    }

    pub async fn find_config(&self, kind: TargetKind, name: &str) -> Result<Option<Config>, RequestError> {
        let json: Option<RawJson> = self.find(&Collection::of(kind.config_resource()), name).await?;
        json.map(|json| read_config(kind, &json)).transpose()
    }

    /// There are none if their kind is not installed.
    pub async fn configs(&self, kind: TargetKind) -> Result<Vec<Config>, RequestError> {
        let listed = self.list::<RawJson>(Collection::of(kind.config_resource())).await;
        RequestError::absent_as_none(listed)?.iter().flatten().map(|json| read_config(kind, json)).collect()
    }
}

fn read_config(kind: TargetKind, json: &RawJson) -> Result<Config, RequestError> {
    Config::from_json(kind, json.get())
        .map_err(|error| RequestError::unreadable(format!("a {}", kind.config_kind()), error))
}
