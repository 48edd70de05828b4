//! Reads the cluster: the caches, and the few whole objects that one target's entry is made from.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use conversion_api::{
    Config, ConversionRevision, ConversionWebhookServer, RevisionId, Route, Target, TargetKind, TargetRef,
    assignment::{assign, owner},
    names::MANAGED_BY_ANNOTATION,
    watch::{self, Cache, Change, FetchError},
};
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Api, Client};

use super::{Loader, Scope};
use crate::registry::Entry;

pub(super) type Changes = SelectAll<BoxStream<'static, Affected>>;

pub(super) enum Affected {
    Targets(Vec<String>),
    EveryConfig,
}

pub(super) struct Caches {
    servers: Cache<ConversionWebhookServer>,
    configs: Vec<Cache<Config>>,
    /// In the order of [`Scope::kinds`].
    targets: Vec<(TargetKind, Cache<ObjectMeta>)>,
}

/// What the caches say about one target. Two are equal if they lead to the same entry.
pub(super) struct Inputs {
    target: Option<(TargetKind, Arc<ObjectMeta>)>,
    config: Option<Arc<Config>>,
    /// `None` if it is assigned to no server.
    is_assigned_here: Option<bool>,
}

impl Inputs {
    fn is_assigned(&self) -> bool {
        self.is_assigned_here == Some(true)
    }

    /// Metadata does not say which server a target points at, only that it is wired to one of ours. A config's status
    /// does say, and spares reading every other server's targets. Where it is wrong, a request brings on a look-up.
    ///
    /// The status follows a moment after the first wiring. A running replica goes by the assignment meanwhile, or every
    /// pod of every server would read each new target.
    pub fn may_be_served(&self, server: &str, is_starting: bool) -> bool {
        let is_managed = self.target.as_ref().is_some_and(|(_, metadata)| managed_by(metadata).is_some());
        let may_point_here = is_managed && (is_starting || self.is_assigned_here != Some(false));
        let reported = self.config.as_ref().and_then(|config| config.status.wiring.as_ref());
        self.is_assigned() || reported.map_or(may_point_here, |wiring| wiring.service.server() == server)
    }
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        let key = |inputs: &Self| {
            let target = inputs.target.as_ref().map(|(_, metadata)| spec_version(metadata));
            (target, inputs.config.as_ref().map(|config| spec_version(&config.metadata)), inputs.is_assigned())
        };
        key(self) == key(other)
    }
}

fn spec_version(metadata: &ObjectMeta) -> (Option<String>, Option<i64>) {
    (metadata.uid.clone(), metadata.generation)
}

fn managed_by(metadata: &ObjectMeta) -> Option<&str> {
    metadata.annotations.as_ref()?.get(MANAGED_BY_ANNOTATION).map(String::as_str)
}

impl Caches {
    pub fn watch(client: &Client, scope: &Scope) -> (Self, Changes) {
        let (servers, server_changes) = watch::servers(client);
        let mut caches = Self { servers, configs: Vec::new(), targets: Vec::new() };
        let mut changes = Changes::new();
        let moves_configs = |change: &Change<ConversionWebhookServer>| {
            let [old, new] =
                [&change.old, &change.new].map(|server| server.as_ref().map(|server| spec_version(&server.metadata)));
            std::future::ready(old != new)
        };
        changes.push(server_changes.filter(moves_configs).map(|_| Affected::EveryConfig).boxed());
        for &kind in &scope.kinds {
            let (configs, config_changes) = watch::configs(client, kind, &scope.selector);
            let targets_of = |change: Change<Config>| change.both().map(|config| config.target.name.clone()).collect();
            changes.push(config_changes.map(targets_of).map(Affected::Targets).boxed());
            caches.configs.push(configs);

            let (targets, target_changes) = watch::targets(client, kind);
            changes.push(target_changes.map(|change| Affected::Targets(vec![change.key])).boxed());
            caches.targets.push((kind, targets));
        }
        (caches, changes)
    }

    pub async fn synced(&self) {
        self.servers.synced().await;
        for configs in &self.configs {
            configs.synced().await;
        }
        for (_, targets) in &self.targets {
            targets.synced().await;
        }
    }

    pub fn knows(&self, target: &str) -> bool {
        self.targets.iter().any(|(_, targets)| targets.get(target).is_some())
    }

    pub fn configured_targets(&self) -> Vec<String> {
        self.configs.iter().flat_map(Cache::all).map(|config| config.target.name.clone()).collect()
    }

    pub fn managed_targets(&self) -> impl Iterator<Item = String> {
        let managed =
            self.targets.iter().flat_map(|(_, targets)| targets.filter(|target| managed_by(target).is_some()));
        managed.filter_map(|target| target.name.clone())
    }

    pub fn inputs(&self, name: &str, server: &str) -> Inputs {
        let target = self.targets.iter().find_map(|(kind, targets)| Some((*kind, targets.get(name)?)));
        let claimants: Vec<_> =
            self.configs.iter().flat_map(|configs| configs.filter(|config| config.target.name == name)).collect();
        let owner =
            owner(claimants.iter().map(Arc::as_ref), target.as_ref().and_then(|(_, metadata)| managed_by(metadata)));
        let config =
            claimants.iter().find(|config| owner.is_some_and(|owner| std::ptr::eq(owner, config.as_ref()))).cloned();
        let servers = self.servers.all();
        let assigned = config.as_ref().and_then(|config| assign(config, servers.iter().map(Arc::as_ref)).ok());
        Inputs { is_assigned_here: assigned.map(|assigned| assigned.name() == server), target, config }
    }
}

/// All that one target's entry is made from.
#[derive(Default)]
pub struct Observed {
    pub target: Option<Target>,
    pub config: Option<Arc<Config>>,
    pub is_assigned: bool,
    /// The routes by which the target, and the CRDs that Crossplane made from it, point at this server.
    pub routes: Vec<Route>,
    /// Whether those CRDs have yet to catch up with their XRD.
    pub is_propagating: bool,
    /// The revisions that the routes or a request name, and that the entry does not hold yet.
    pub stored: BTreeMap<RevisionId, ConversionRevision>,
}

impl Loader {
    pub(super) async fn observe(
        &self,
        name: &str,
        inputs: &Inputs,
        previous: Option<&Entry>,
        asked: Option<&RevisionId>,
    ) -> Result<Observed> {
        let mut observed =
            Observed { config: inputs.config.clone(), is_assigned: inputs.is_assigned(), ..Observed::default() };
        let Some(target) = self.fetch_definition(name, inputs.target.as_ref().map(|(kind, _)| *kind)).await? else {
            return Ok(observed);
        };
        observed.routes.extend(self.route_here(&target));
        for crd in &target.generated_crds {
            if let Some(generated) = self.fetch_target(TargetKind::Crd, crd).await? {
                observed.routes.extend(self.route_here(&generated));
                observed.is_propagating |= self.route_here(&generated) != self.route_here(&target);
            }
        }

        // A path without a revision has nothing stored, so a config outside the selector must be read after all.
        if let (None, Some(config)) = (&observed.config, target.managed_by())
            && observed.routes.contains(&Route::Newest)
        {
            let config = readable(watch::fetch_config(&self.client, target.kind, config).await)?;
            observed.config = config.filter(|config| config.target.name == name).map(Arc::new);
        }

        // An apiserver that lags behind a rewiring asks for the revision before the wired one.
        let asked = asked.filter(|_| !observed.routes.is_empty());
        for id in observed.routes.iter().filter_map(Route::revision).chain(asked) {
            if observed.stored.contains_key(id) || previous.is_some_and(|entry| entry.revisions.contains_key(id)) {
                continue;
            }
            match Api::<ConversionRevision>::all(self.client.clone()).get(id.as_str()).await {
                Ok(stored) => drop(observed.stored.insert(id.clone(), stored)),
                Err(error) if watch::is_absent(&error) || matches!(error, kube::Error::SerdeError(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Observed { target: Some(target), ..observed })
    }

    /// The XRD of this name, or else the CRD unless Crossplane made it.
    async fn fetch_definition(&self, name: &str, cached_as: Option<TargetKind>) -> Result<Option<Target>> {
        let others = self.scope.kinds.iter().copied().filter(|kind| Some(*kind) != cached_as);
        for kind in cached_as.into_iter().chain(others) {
            if let Some(target) = self.fetch_target(kind, name).await?.filter(|target| target.generated_by.is_none()) {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    async fn fetch_target(&self, kind: TargetKind, name: &str) -> Result<Option<Target>> {
        readable(watch::fetch_target(&self.client, &TargetRef { kind, name: name.to_owned() }).await)
    }

    /// The Service's namespace and port play no part: a server that is moving has two of each.
    fn route_here(&self, target: &Target) -> Option<Route> {
        target.wiring().filter(|wiring| wiring.service.server() == self.scope.server).map(|wiring| wiring.route.clone())
    }
}

/// An object that cannot be decoded counts as missing. Asking again would not help, and would hold up readiness.
fn readable<T>(fetched: Result<Option<T>, FetchError>) -> Result<Option<T>> {
    match fetched {
        Ok(object) => Ok(object),
        Err(error @ FetchError::Get(..)) => Err(error.into()),
        Err(error) => {
            tracing::error!(%error, "ignoring an object");
            Ok(None)
        }
    }
}
