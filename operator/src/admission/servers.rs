//! Admission of ConversionWebhookServers, and the guard on deleting one or its namespace.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use conversion_api::assignment::{assign, rival_defaults, selects};
use conversion_api::validation::{ServerPolicy, validate_server};
use conversion_api::watch::{fetch_config, fetch_server};
use conversion_api::{Config, ConversionWebhookServer};
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::core::admission::Operation;

use super::Verdict;
use super::routes::{Request, changes_no_spec};
use crate::conditions::enumerate;
use crate::context::Context;
use crate::servers::{Callers, still_needed};

pub async fn validate(context: Arc<Context>, request: Request) -> Result<Verdict> {
    if changes_no_spec(&request) {
        return Ok(Verdict::default());
    }
    let old = request.old_object.as_ref().map(decode).transpose()?;
    if request.operation == Operation::Delete {
        return guard_deletion(&context, &old.context("the request holds no object")?).await;
    }
    let server = decode(request.object.as_ref().context("the request holds no object")?)?;

    let mut others = Vec::new();
    for other in context.caches.servers.filter(|other| other.name() != server.name()) {
        // Moving the default is two writes in quick succession, and the cache may not have the first yet.
        if server.is_default() && other.is_default() {
            others.extend(fetch_server(&context.client, other.name()).await?.map(Arc::new));
        } else {
            others.push(other);
        }
    }

    let observed = Observed { server, old, others, configs: context.caches.all_configs() };
    Ok(decide(&observed, &context.settings.policy))
}

/// All that the verdict on a server depends on.
struct Observed {
    server: ConversionWebhookServer,
    old: Option<ConversionWebhookServer>,
    others: Vec<Arc<ConversionWebhookServer>>,
    configs: Vec<Arc<Config>>,
}

fn decide(Observed { server, old, others, configs }: &Observed, policy: &ServerPolicy) -> Verdict {
    let errors = validate_server(server, policy).iter().map(ToString::to_string).collect();
    let mut verdict = Verdict { errors, ..Verdict::default() };
    let rivals = rival_defaults(server, others.iter().map(Arc::as_ref));
    if !rivals.is_empty() {
        let message = format!("spec.default: it is already set on {}; clear it there first", enumerate(&rivals, ", "));
        // A conflict that got past admission must not keep either server from being edited.
        let is_new_claim = !old.as_ref().is_some_and(ConversionWebhookServer::is_default);
        if is_new_claim { &mut verdict.errors } else { &mut verdict.warnings }.push(message);
    }
    // The schema fills in 2 for a user who gave no count.
    if let (Some(replicas), Some(_)) = (server.spec.replicas.filter(|count| *count != 2), &server.spec.autoscaling) {
        verdict.warnings.push(format!("spec.replicas ({replicas}) is ignored while spec.autoscaling is set"));
    }
    verdict.warnings.extend(consequences(server, old.as_ref(), others, configs, &policy.operator_namespace));
    verdict
}

fn decode(object: &DynamicObject) -> Result<ConversionWebhookServer> {
    Ok(ConversionWebhookServer::from_json(&serde_json::to_string(object)?)?)
}

/// What the change does to configs, a line for each effect.
fn consequences(
    server: &ConversionWebhookServer,
    old: Option<&ConversionWebhookServer>,
    others: &[Arc<ConversionWebhookServer>],
    configs: &[Arc<Config>],
    operator_namespace: &str,
) -> Vec<String> {
    let is_moving =
        old.is_some_and(|old| old.service_ref(operator_namespace) != server.service_ref(operator_namespace));
    let mut effects = std::collections::BTreeMap::<String, Vec<String>>::new();
    for config in configs {
        let [before, after] =
            [old, Some(server)].map(|version| assign(config, others.iter().map(Arc::as_ref).chain(version)).ok());
        let is_here = after.is_some_and(|after| after.name() == server.name());
        let effect = match (before, after) {
            (Some(before), Some(after)) if before.name() != after.name() => {
                format!("will move to server {}", after.name())
            }
            (Some(_), None) => "will have no server, and keep their wiring until they do".to_owned(),
            (before, _)
                if is_here && !selects(server, config) && before.is_none_or(|before| selects(before, config)) =>
            {
                "do not match spec.cacheSelector, so their rules will not be wired".to_owned()
            }
            _ if is_here && server.spec.replicas == Some(0) && server.spec.autoscaling.is_none() => {
                "will have no pod, so their conversions will fail".to_owned()
            }
            _ if is_here && is_moving => "will be rewired to the new namespace or port".to_owned(),
            _ => continue,
        };
        effects.entry(effect).or_default().push(config.kind_and_name());
    }
    effects
        .into_iter()
        .map(|(effect, configs)| format!("these configs {effect}: {}", enumerate(&configs, ", ")))
        .collect()
}

/// Nothing can hold the pods of a namespace that is being deleted, so that is refused while deleting a server there is.
pub async fn guard_namespace(context: Arc<Context>, request: Request) -> Result<Verdict> {
    let runs_there = |server: &ConversionWebhookServer| {
        let called = server.status.iter().flat_map(|status| &status.called_services).map(|called| &called.service);
        let own = server.service_ref(&context.settings.policy.operator_namespace);
        called.chain([&own]).any(|service| service.namespace == request.name)
    };
    let mut errors = Vec::new();
    for server in context.caches.servers.filter(runs_there) {
        let needs = guard_deletion(&context, &server).await?.errors;
        errors.extend(
            needs.iter().map(|why| format!("ConversionWebhookServer {} runs here, and is {why}", server.name())),
        );
    }
    Ok(Verdict { errors, ..Verdict::default() })
}

/// The finalizer holds the server too, but cannot keep a foreground deletion from taking its pods.
async fn guard_deletion(context: &Context, server: &ConversionWebhookServer) -> Result<Verdict> {
    if server.allows_force_delete() {
        return Ok(Verdict::default());
    }
    let servers = context.caches.servers.all();
    let is_assigned = |config: &Config| {
        assign(config, servers.iter().map(Arc::as_ref)).is_ok_and(|chosen| chosen.name() == server.name())
    };
    let mut assigned = Vec::new();
    for cached in context.caches.all_configs().into_iter().filter(|config| is_assigned(config)) {
        // One that was deleted or moved a moment ago refuses nothing. One confirmed dependent settles the answer.
        let is_settled = !assigned.is_empty();
        if is_settled
            || fetch_config(&context.client, cached.target.kind, cached.name())
                .await?
                .is_some_and(|live| is_assigned(&live))
        {
            assigned.push(cached);
        }
    }
    // On a replica that does not lead, this may have to read every wired target.
    let callers = if assigned.is_empty() {
        context.usage.callers(context, server, Timestamp::now()).await?
    } else {
        Callers::default()
    };
    Ok(Verdict { errors: still_needed(&assigned, &callers).into_iter().collect(), ..Verdict::default() })
}
