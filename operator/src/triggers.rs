//! Starts the watches, and turns each change into the keys that it may affect.

use std::sync::Arc;

use conversion_api::assignment::assign;
use conversion_api::watch::{self, Change, MigrationRef};
use conversion_api::{Config, ConversionRevision, ConversionWebhookServer, TargetKind, TargetRef, names, revision};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::core::{ApiResource, Selector};

use crate::admission::{preservation, unwired};
use crate::configs;
use crate::context::{Caches, Context};
use crate::servers::{self, OwnedKind};

pub enum Trigger {
    Server(Change<ConversionWebhookServer>),
    Config(Change<Config>),
    Target(TargetKind, Change<ObjectMeta>),
    Revision(Change<ObjectMeta>),
    Owned(Change<ObjectMeta>),
    Guard(Change<ObjectMeta>),
    Policy(Change<ObjectMeta>),
    Migration(Change<MigrationRef>),
}

/// The caches, which fill only while the stream is given to [`run`].
pub fn watch(client: &Client) -> (Caches, BoxStream<'static, Trigger>) {
    let everything = Selector::default();
    let mut streams = Vec::new();
    let (servers, changes) = watch::servers(client);
    streams.push(changes.map(Trigger::Server).boxed());
    let (revisions, changes) =
        watch::metadata(client, vec![ApiResource::erase::<ConversionRevision>(&())], &everything);
    streams.push(changes.map(Trigger::Revision).boxed());
    let [(crd_configs, crds), (xrd_configs, xrds)] = [TargetKind::Crd, TargetKind::Xrd].map(|kind| {
        let (configs, changes) = watch::configs(client, kind, &everything);
        streams.push(changes.map(Trigger::Config).boxed());
        let (targets, changes) = watch::targets(client, kind);
        streams.push(changes.map(move |change| Trigger::Target(kind, change)).boxed());
        (configs, targets)
    });
    let (migrations, changes) = watch::migrations(client);
    streams.push(changes.map(Trigger::Migration).boxed());
    let ours = Selector::from_iter([(names::MANAGED_BY_LABEL, names::FIELD_MANAGER)]);
    let (guards, changes) =
        watch::metadata(client, vec![ApiResource::erase::<MutatingWebhookConfiguration>(&())], &ours);
    streams.push(changes.map(Trigger::Guard).boxed());
    let policies = unwired::resources().map(|resource| {
        let (cache, changes) = watch::metadata(client, vec![resource], &ours);
        streams.push(changes.map(Trigger::Policy).boxed());
        cache
    });
    let mut watch_owned = |resource: ApiResource| {
        let (cache, changes) = watch::metadata(client, vec![resource], &ours);
        streams.push(changes.map(Trigger::Owned).boxed());
        cache
    };
    // An EndpointSlice inherits its Service's labels.
    watch_owned(ApiResource::erase::<EndpointSlice>(&()));
    let owned = OwnedKind::WATCHED.map(|kind| watch_owned(kind.resource())).into();
    (
        Caches { servers, crd_configs, xrd_configs, crds, xrds, revisions, migrations, owned, guards, policies },
        stream::select_all(streams).boxed(),
    )
}

pub async fn run(context: &Context, mut triggers: BoxStream<'static, Trigger>) {
    while let Some(trigger) = triggers.next().await {
        match trigger {
            Trigger::Server(change) => server_changed(context, &change),
            Trigger::Config(change) => config_changed(context, &change),
            Trigger::Target(kind, change) => target_changed(context, kind, &change),
            Trigger::Revision(change) => context.queue_targets(change.both().filter_map(revision::target_of)),
            Trigger::Guard(change) => {
                let targets = context.caches.all_configs().into_iter().map(|config| config.target.clone());
                context.queue_targets(targets.filter(|target| preservation::name(target) == change.key));
            }
            Trigger::Policy(change) => context.queue_targets(change.both().filter_map(unwired::target_of)),
            Trigger::Migration(change) => {
                change.both().for_each(|migration| context.migration_queue.add(migration.target.clone()));
            }
            Trigger::Owned(change) => {
                let servers = change.both().filter_map(|metadata| metadata.labels.as_ref()?.get(names::INSTANCE_LABEL));
                servers.for_each(|server| context.server_queue.add(server.clone()));
            }
        }
    }
}

fn server_changed(context: &Context, change: &Change<ConversionWebhookServer>) {
    context.server_queue.add(change.key.clone());
    let namespace = &context.settings.policy.operator_namespace;
    let as_configs_see_it = |server: &Arc<ConversionWebhookServer>| {
        let format = server.status.as_ref().and_then(|status| status.revision_format);
        (server.metadata.uid.clone(), server.metadata.generation, configs::server_readiness(server, namespace), format)
    };
    if change.old.as_ref().map(as_configs_see_it) == change.new.as_ref().map(as_configs_see_it) {
        return;
    }
    context.queue_all_servers();
    let others = context.caches.servers.filter(|server| server.name() != change.key);
    let affected = context.caches.all_configs().into_iter().filter(|config| {
        let [before, after] = [&change.old, &change.new].map(|server| {
            assign(config, others.iter().chain(server).map(Arc::as_ref)).map(ConversionWebhookServer::name)
        });
        before != after || after == Ok(&change.key)
    });
    context.queue_targets(affected.map(|config| config.target.clone()));
}

fn config_changed(context: &Context, change: &Change<Config>) {
    context.queue_targets(change.both().map(|config| config.target.clone()));
    change.both().for_each(|config| context.queue_migrations(&config.target));
    if change.old.as_ref().map(|old| &old.target) == change.new.as_ref().map(|new| &new.target) {
        queue_servers_of(context, change.both());
    } else {
        // A target counts as a caller once a config names it, and it may point at any server.
        context.queue_all_servers();
    }
}

fn target_changed(context: &Context, kind: TargetKind, change: &Change<ObjectMeta>) {
    let changed = TargetRef { kind, name: change.key.clone() };
    let left = change.old.as_ref().and_then(|old| context.usage.servers_of(&changed, old));
    let mut affected: Vec<_> = [changed].into_iter().chain(change.both().find_map(servers::generating_xrd)).collect();
    let has_rules =
        |target: &ObjectMeta| target.annotations.as_ref().is_some_and(|all| all.contains_key(names::RULES_ANNOTATION));
    let mut claimants = Vec::new();
    affected.retain(|target| {
        context.queue_migrations(target);
        let (own, cached) = (context.caches.claimants(target), context.caches.targets(target.kind).get(&target.name));
        let is_ours = !own.is_empty()
            || change.both().chain(cached.as_deref()).any(servers::is_marked_wired)
            || context.settings.packaged_rules && change.both().any(has_rules);
        claimants.extend(own);
        is_ours
    });
    match left {
        _ if affected.is_empty() => {}
        // Where it points now is not in its metadata. A server that it arrives at has nothing to hurry over.
        Some(left) if !claimants.is_empty() => {
            context.queue_servers(left);
            queue_servers_of(context, claimants.iter().map(Arc::as_ref));
        }
        _ => context.queue_all_servers(),
    }
    context.queue_targets(affected);
}

fn queue_servers_of<'c>(context: &Context, configs: impl Iterator<Item = &'c Config>) {
    let servers = context.caches.servers.all();
    let assigned = configs.filter_map(|config| assign(config, servers.iter().map(Arc::as_ref)).ok());
    context.queue_servers(assigned.map(|server| server.name().to_owned()));
}
