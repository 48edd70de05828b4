//! Reads everything that a decision about one target depends on. What it may write to is read live.

use std::collections::BTreeMap;
use std::sync::Arc;

use conversion_api::validation::is_object_name;
use conversion_api::watch::{self, FetchError};
use conversion_api::{
    Config, ConversionRevision, ConversionWebhookServer, RevisionId, ServiceRef, Target, TargetKind, TargetRef, Wiring,
    assignment, names, revision,
};
use conversion_pki::Serving;

use super::server_readiness;
use crate::context::Context;
use crate::secrets;
use crate::writes::{RequestError, has_finalizer};

pub struct Observed {
    pub reference: TargetRef,
    pub target: Option<Target>,
    /// For an XRD, those of its CRDs that exist.
    pub generated: Vec<Target>,
    /// The configs that name the target, except those that have been let go.
    pub claimants: Vec<Config>,
    pub servers: Vec<Arc<ConversionWebhookServer>>,
    /// The roots to trust, by the host of each Service that the target is, was or may be wired to.
    pub bundles: BTreeMap<String, Vec<u8>>,
    /// The target's stored revisions, newest first.
    pub revisions: Vec<RevisionId>,
    /// The revision that the target is wired to, or last was.
    pub wired_revision: Option<ConversionRevision>,
}

impl Observed {
    /// The target, unless it is Crossplane's to write.
    pub fn writable(&self) -> Option<&Target> {
        self.target.as_ref().filter(|target| target.generated_by.is_none())
    }

    pub fn wiring(&self) -> Option<&Wiring> {
        self.writable()?.wiring()
    }

    pub fn servers(&self) -> impl Iterator<Item = &ConversionWebhookServer> {
        self.servers.iter().map(Arc::as_ref)
    }
}

pub async fn observe(context: &Context, reference: TargetRef) -> anyhow::Result<Observed> {
    let target = watch::fetch_target(&context.client, &reference).await?;
    let mut generated = Vec::new();
    for name in target.iter().flat_map(|target| &target.generated_crds) {
        let crd =
            watch::fetch_target(&context.client, &TargetRef { kind: TargetKind::Crd, name: name.clone() }).await?;
        generated.extend(crd);
    }
    target.iter().chain(&generated).for_each(|target| context.usage.note(target));
    let mut stored = context.caches.revisions.filter(|stored| revision::target_of(stored).as_ref() == Some(&reference));
    stored.sort_by(|a, b| b.creation_timestamp.cmp(&a.creation_timestamp));
    let mut observed = Observed {
        claimants: claimants(context, &reference).await?,
        servers: context.caches.servers.all(),
        revisions: stored.iter().filter_map(|stored| RevisionId::parse(stored.name.as_ref()?)).collect(),
        bundles: BTreeMap::new(),
        wired_revision: None,
        reference,
        target,
        generated,
    };
    observed.bundles = bundles(context, &observed).await?;
    let owner = assignment::owner(&observed.claimants, observed.writable().and_then(Target::managed_by));
    observed.wired_revision = context.revisions.wired(observed.writable(), owner).await?;
    Ok(observed)
}

async fn claimants(context: &Context, target: &TargetRef) -> Result<Vec<Config>, FetchError> {
    let mut claimants = Vec::new();
    for cached in context.caches.claimants(target) {
        claimants.extend(watch::fetch_config(&context.client, target.kind, cached.name()).await?);
    }
    let is_held = |config: &Config| !config.is_deleting() || has_finalizer(&config.metadata, target.kind.finalizer());
    claimants.retain(|config| config.target == *target && is_held(config));
    Ok(claimants)
}

async fn bundles(context: &Context, observed: &Observed) -> Result<BTreeMap<String, Vec<u8>>, RequestError> {
    let policy = &context.settings.policy;
    let assigned = observed.claimants.iter().filter_map(|config| assignment::assign(config, observed.servers()).ok());
    let recorded = observed.claimants.iter().filter_map(|config| Some(config.status.wiring.as_ref()?.service.clone()));
    // A server that is not ready may be in a namespace that cannot be read. That must not keep the target's present
    // wiring from being restored or given a new root, nor its config from being deleted.
    let destinations = assigned.filter_map(|server| server_readiness(server, &policy.operator_namespace).ok());
    let services = destinations.chain(recorded).chain(observed.wiring().map(|wiring| wiring.service.clone()));
    // A target's wiring is anyone's text, and a Secret is read only on behalf of a server that exists.
    let is_readable = |service: &ServiceRef| {
        observed.servers().any(|server| server.name() == service.server())
            && is_object_name(&service.namespace)
            && policy.allows_namespace(&service.namespace)
    };
    let services: BTreeMap<_, _> = services.filter(is_readable).map(|service| (service.host(), service)).collect();

    let mut bundles = BTreeMap::new();
    for (host, service) in services {
        let secret =
            secrets::load(&context.client, &service.namespace, &names::serving_secret(service.server())).await?;
        bundles.extend(secret.as_ref().and_then(Serving::from_secret).map(|serving| (host, serving.bundle())));
    }
    Ok(bundles)
}
