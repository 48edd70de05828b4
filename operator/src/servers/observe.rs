//! Reads everything that a decision about one server depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use conversion_api::server::CertificateSource;
use conversion_api::validation::{Problem, validate_server};
use conversion_api::{Config, ConversionWebhookServer, ServiceRef, assignment, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;

use super::adoption;
use super::manifests::Slots;
use super::owned::{OwnedKind, Slot, is_owned_by};
use super::usage::Callers;
use crate::context::Context;
use crate::endpoints::ready_slices;
use crate::secrets;
use crate::writes::RequestError;

pub struct Observed {
    pub server: ConversionWebhookServer,
    pub problems: Vec<Problem>,
    pub service: ServiceRef,
    pub slots: Slots,
    pub rival_defaults: Vec<String>,
    pub assigned: Vec<Arc<Config>>,
    pub callers: Callers,
    /// What is in the slots of the server's namespace, whoever owns it. Secrets are apart.
    pub objects: BTreeMap<Slot, DynamicObject>,
    pub secrets: BTreeMap<Slot, Option<Secret>>,
    /// The names of the Service's ports that have a ready endpoint.
    pub ready_ports: BTreeSet<String>,
    /// What is in the slots of namespaces that the server and its callers have left.
    pub leftovers: BTreeMap<Slot, DynamicObject>,
}

impl Observed {
    /// Whether the spec says soundly where things are. If not, nothing there is read or written.
    pub fn is_placed(&self) -> bool {
        let misplaces =
            |field: &str| matches!(field, "spec" | "metadata.name" | "spec.namespace" | "spec.certificate.secretName");
        !self.problems.iter().any(|problem| misplaces(&problem.field))
    }

    /// The object in a slot, if it is the server's own.
    pub fn owned(&self, slot: &Slot) -> Option<&DynamicObject> {
        self.objects.get(slot).filter(|object| is_owned_by(&object.metadata, &self.server))
    }

    /// Whether someone else's object is in a slot.
    pub fn is_taken(&self, slot: &Slot) -> bool {
        self.objects.contains_key(slot) && self.owned(slot).is_none()
    }

    /// Whether the garbage collector is removing or orphaning the objects. Writing them would undo its work.
    pub fn is_being_collected(&self) -> bool {
        let mut finalizers = self.server.metadata.finalizers.iter().flatten();
        finalizers.any(|finalizer| matches!(finalizer.as_str(), "foregroundDeletion" | "orphan"))
    }

    pub fn secret(&self, slot: &Slot) -> Option<&Secret> {
        self.secrets.get(slot)?.as_ref()
    }

    /// The Secret that the certificate comes from.
    pub fn source_secret(&self) -> Slot {
        match self.server.certificate_source() {
            CertificateSource::Secret(name) => Slot::new(OwnedKind::Secret, &self.service.namespace, name.to_owned()),
            _ => self.slots.issued_secret.clone(),
        }
    }

    pub fn root_secret(&self, operator_namespace: &str) -> Slot {
        Slot::new(OwnedKind::Secret, operator_namespace, names::root_secret(self.server.name()))
    }
}

/// What concerns a server outside its namespace. [`objects`] adds the rest.
pub async fn dependents(
    context: &Context,
    server: ConversionWebhookServer,
    now: Timestamp,
) -> anyhow::Result<Observed> {
    let policy = &context.settings.policy;
    let others = context.caches.servers.filter(|other| other.name() != server.name());
    let servers = || others.iter().map(Arc::as_ref).chain([&server]);
    let mut assigned = context.caches.all_configs();
    assigned.retain(|config| assignment::assign(config, servers()).is_ok_and(|chosen| chosen.name() == server.name()));
    let service = server.service_ref(&policy.operator_namespace);
    Ok(Observed {
        problems: validate_server(&server, policy),
        slots: Slots::new(server.name(), &service.namespace),
        rival_defaults: assignment::rival_defaults(&server, servers()).into_iter().map(str::to_owned).collect(),
        callers: context.usage.callers(context, &server, now).await?,
        objects: BTreeMap::new(),
        secrets: BTreeMap::new(),
        ready_ports: BTreeSet::new(),
        leftovers: BTreeMap::new(),
        assigned,
        service,
        server,
    })
}

pub async fn objects(context: &Context, observed: &mut Observed) -> Result<(), RequestError> {
    if !observed.is_placed() {
        return Ok(());
    }
    let slots = &observed.slots;
    observed.objects = get_all(context, slots.workload().into_iter().chain([&slots.certificate])).await?;
    observed.secrets = secrets(context, observed).await?;
    observed.ready_ports = ready_ports(context, &observed.service).await?;
    let mut abandoned = former_namespaces(context, observed);
    abandoned.retain(|namespace| observed.callers.services().all(|service| service.namespace != *namespace));
    for namespace in abandoned {
        let slots = Slots::new(observed.server.name(), &namespace);
        observed.leftovers.extend(get_all(context, slots.workload().into_iter().chain(slots.certificates())).await?);
    }
    Ok(())
}

/// What a decision about the certificate alone needs.
pub async fn certificate(context: &Context, observed: &mut Observed) -> Result<(), RequestError> {
    if observed.is_placed() {
        observed.objects = get_all(context, [&observed.slots.certificate].into_iter()).await?;
        observed.secrets = secrets(context, observed).await?;
    }
    Ok(())
}

async fn get_all(
    context: &Context,
    slots: impl Iterator<Item = &Slot>,
) -> Result<BTreeMap<Slot, DynamicObject>, RequestError> {
    let mut found = BTreeMap::new();
    for slot in slots {
        found.extend(slot.get(&context.client).await?.map(|object| (slot.clone(), object)));
    }
    Ok(found)
}

async fn secrets(context: &Context, observed: &Observed) -> Result<BTreeMap<Slot, Option<Secret>>, RequestError> {
    let mut slots = BTreeSet::from([observed.source_secret(), observed.slots.serving_secret.clone()]);
    if observed.server.certificate_source() == CertificateSource::BuiltIn {
        slots.insert(observed.root_secret(&context.settings.policy.operator_namespace));
    }
    if adoption::may_run_terasky_pods(observed) {
        slots.insert(observed.slots.issued_secret.clone());
    }
    let mut secrets = BTreeMap::new();
    for slot in slots {
        let secret = secrets::load(&context.client, slot.namespace.as_deref().unwrap_or_default(), &slot.name).await?;
        secrets.insert(slot, secret);
    }
    Ok(secrets)
}

async fn ready_ports(context: &Context, service: &ServiceRef) -> Result<BTreeSet<String>, RequestError> {
    let slices = ready_slices(&context.client, service).await?;
    let ports = slices.into_iter().flat_map(|slice| slice.ports.unwrap_or_default());
    Ok(ports.filter_map(|port| port.name).collect())
}

/// The namespaces, besides the one in its spec, where the server has objects.
pub fn former_namespaces(context: &Context, observed: &Observed) -> BTreeSet<String> {
    let owned =
        context.caches.owned.iter().flat_map(|cache| cache.filter(|object| is_owned_by(object, &observed.server)));
    let mut namespaces: BTreeSet<_> = owned.filter_map(|object| object.namespace.clone()).collect();
    namespaces.remove(&observed.service.namespace);
    namespaces.retain(|namespace| context.settings.policy.allows_namespace(namespace));
    namespaces
}
