//! Admission of the two config kinds. The verdicts are the reconciler's, from the same functions.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use conversion_api::assignment::{assign, owner, selects};
use conversion_api::config::DriftPolicy;
use conversion_api::validation::{ConfigVerdict, validate_wired_config};
use conversion_api::watch::{fetch_config, fetch_target};
use conversion_api::{Config, ConversionRevision, ConversionWebhookServer, Revision, Target, TargetKind};
use conversion_engine::Code;
use kube::core::DynamicObject;
use serde_json::json;

use super::Verdict;
use super::routes::{Request, changes_no_spec};
use crate::conditions::enumerate;
use crate::context::Context;

pub async fn validate(context: Arc<Context>, kind: TargetKind, request: Request) -> Result<Verdict> {
    if changes_no_spec(&request) {
        return Ok(Verdict::default());
    }
    if let Some(message) = context.settings.switched_off(kind) {
        return Ok(Verdict { errors: vec![message], ..Verdict::default() });
    }
    let observed = observe(&context, kind, &request).await?;
    Ok(context.analysing(|| decide(&observed)).await)
}

/// All that the verdict on a config depends on.
struct Observed {
    config: Config,
    old: Option<Config>,
    target: Option<Target>,
    /// The revision that the target is wired to.
    wired: Option<ConversionRevision>,
    rivals: Vec<Config>,
    servers: Vec<Arc<ConversionWebhookServer>>,
}

async fn observe(context: &Context, kind: TargetKind, request: &Request) -> Result<Observed> {
    let config = decode(kind, request.object.as_ref())?;
    // One that cannot be read is checked as a new config would be.
    let old = decode(kind, request.old_object.as_ref()).ok();
    let target = fetch_target(&context.client, &config.target).await?;
    let rivals = rivals(context, &config).await?;
    let wired = context.revisions.wired(target.as_ref(), old.as_ref()).await?;
    Ok(Observed { config, old, target, wired, rivals, servers: context.caches.servers.all() })
}

/// Stamps the look-up labels, so that `kubectl get -l` finds a config before it is first reconciled.
pub fn label(context: &Context, kind: TargetKind, request: &Request) -> Result<Verdict> {
    let config = decode(kind, request.object.as_ref())?;
    let servers = context.caches.servers.all();
    let server = assign(&config, servers.iter().map(Arc::as_ref)).ok().map(ConversionWebhookServer::name);
    let mut labels = config.metadata.labels.clone().unwrap_or_default();
    for (key, value) in config.lookup_labels(server) {
        match value {
            Some(value) => labels.insert(key.to_owned(), value),
            None => labels.remove(key),
        };
    }
    Ok(Verdict { patch: vec![json!({"op": "add", "path": "/metadata/labels", "value": labels})], ..Verdict::default() })
}

fn decode(kind: TargetKind, object: Option<&DynamicObject>) -> Result<Config> {
    let object = object.context("the request holds no object")?;
    Ok(Config::from_json(kind, &serde_json::to_string(object)?)?)
}

/// The other configs of the same target. Each is read again, so that one deleted a moment ago refuses nothing.
async fn rivals(context: &Context, config: &Config) -> Result<Vec<Config>> {
    let mut rivals = Vec::new();
    let is_rival = |other: &Config| other.target == config.target && other.name() != config.name();
    for cached in context.caches.configs(config.target.kind).filter(is_rival) {
        rivals.extend(fetch_config(&context.client, config.target.kind, cached.name()).await?);
    }
    // A user's own config replaces the packaged one.
    rivals.retain(|rival| is_rival(rival) && !rival.is_deleting() && (config.is_packaged() || !rival.is_packaged()));
    Ok(rivals)
}

fn decide(Observed { config, old, target, wired, rivals, servers }: &Observed) -> Verdict {
    let wired = wired.as_ref().and_then(|stored| Revision::from_stored(stored).ok());
    let (old, target, wired) = (old.as_ref(), target.as_ref(), wired.as_ref());
    let mut verdict = Verdict::default();
    let incumbent = owner(rivals.iter().chain(old.and(Some(config))), target.and_then(Target::managed_by));
    if let Some(incumbent) = incumbent.filter(|incumbent| *incumbent != config) {
        let (target, other) = (&config.target, incumbent.kind_and_name());
        verdict.errors.push(format!("{target} already has {other}; put the rules there, or delete it first"));
    }

    let checked = validate_wired_config(config, target, wired);
    sort_errors(&mut verdict, config, old, target, wired, &checked);
    if target.is_none() {
        verdict.warnings.push(format!("{} does not exist; the config waits for it", config.target));
    }

    let wiring = target.and_then(Target::wiring);
    match assign(config, servers.iter().map(Arc::as_ref)) {
        Err(unassigned) => verdict.warnings.push(unassigned.to_string()),
        Ok(server) if !selects(server, config) => {
            verdict.warnings.push(format!("the cacheSelector of server {} does not match this config", server.name()));
        }
        Ok(server) => {
            let from = wiring.map(|wiring| wiring.service.server()).filter(|from| *from != server.name());
            verdict.warnings.extend(
                from.map(|from| format!("{} will move from server {from} to {}", config.target, server.name())),
            );
        }
    }
    if let (Some(target), Some(wiring), Ok(rules)) = (target, wiring, &config.rules)
        && checked.errors().is_empty()
        && !wiring.route.revision().and(wired).is_some_and(|wired| wired.converts_like(&Revision::new(target, rules)))
    {
        verdict.warnings.push(format!(
            "{} will be rewired to these rules, which restarts the watches on its objects",
            config.target
        ));
    }
    if let Some(analysis) = &checked.analysis {
        let lossy =
            analysis.spokes.iter().filter(|spoke| !(spoke.lossless.hub_to_spoke && spoke.lossless.spoke_to_hub));
        let lossy = lossy.filter(|_| analysis.plan.is_some());
        verdict.warnings.extend(
            lossy.map(|spoke| {
                format!("converting to or from {} can lose data; see status.spokeStatuses", spoke.version)
            }),
        );
    }
    verdict.warnings.extend(checked.warnings());
    verdict
}

/// Sorts what is wrong with a config into what refuses the write and what only warns.
fn sort_errors(
    verdict: &mut Verdict,
    config: &Config,
    old: Option<&Config>,
    target: Option<&Target>,
    wired: Option<&Revision>,
    checked: &ConfigVerdict,
) {
    let mut errors: Vec<_> = checked.problems.iter().map(ToString::to_string).collect();
    for finding in checked.findings().iter().filter(|finding| finding.is_error()) {
        // Objects may be applied in any order, so the version may be on its way.
        if finding.code == Code::UnknownVersion {
            verdict.warnings.push(format!("the config waits for a version: {finding}"));
        } else {
            errors.push(finding.to_string());
        }
    }
    let is_wired = target.and_then(Target::wiring).is_some();
    if is_wired && config.serving.drift_policy == DriftPolicy::FailClosed && !errors.is_empty() {
        let target = &config.target;
        verdict.warnings.push(format!("under FailClosed, every conversion of {target} fails until the rules fit"));
    }
    // A config that has drifted must still be able to change its driftPolicy or its server.
    if let Some(old) = old.filter(|old| !errors.is_empty() && old.rules == config.rules) {
        let earlier = validate_wired_config(old, target, wired).errors();
        let kept: Vec<_> = errors.extract_if(.., |error| earlier.contains(error)).collect();
        if !kept.is_empty() {
            verdict.warnings.push(format!("the config is still not valid: {}", enumerate(&kept, "; ")));
        }
    }
    verdict.errors.extend(errors);
}
