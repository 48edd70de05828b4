//! Makes and keeps a config for a target that carries its own rules.

use conversion_api::{Config, Reason, packaged};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::Value;

use super::observe::Observed;
use crate::context::Context;
use crate::events::Notice;
use crate::writes::RequestError;

/// Not the operator's usual one, whose applies of labels would take the spec away.
const MANAGER: &str = "declarative-conversion-operator-packaged";

#[derive(Debug, PartialEq)]
enum Step {
    Apply(Value),
    Delete(String),
    Complain(String),
}

fn decide(observed: &Observed) -> Option<Step> {
    let mut live = observed.claimants.iter().filter(|config| !config.is_deleting());
    let own = live.clone().find(|config| config.is_packaged());
    let target = observed.writable().filter(|_| live.all(Config::is_packaged));
    let Some((target, manifest)) = target.and_then(|target| Some((target, packaged::manifest(target)?))) else {
        return own.map(|config| Step::Delete(config.name().to_owned()));
    };
    // A standalone server, or whatever else its owner has pointed it at, keeps it.
    if own.is_none() && packaged::is_served_elsewhere(target) {
        return None;
    }
    let wanted = packaged::config(target).and_then(Result::ok);
    let is_current = own.zip(wanted).is_some_and(|(own, wanted)| {
        (&own.rules, own.server_ref(), own.review_versions(), own.serving.drift_policy)
            == (&wanted.rules, wanted.server_ref(), wanted.review_versions(), wanted.serving.drift_policy)
    });
    (!is_current).then(|| manifest.map_or_else(Step::Complain, Step::Apply))
}

/// The config's own change then brings on the pass that wires it.
pub async fn sync(context: &Context, observed: &Observed) -> Result<(), RequestError> {
    let kind = observed.reference.kind;
    let configs = Api::<DynamicObject>::all_with(context.client.clone(), &kind.config_resource());
    let failed = RequestError::during(format!("keep the packaged config of {}", observed.reference));
    let complaint = match decide(observed) {
        None => return Ok(()),
        Some(Step::Delete(name)) => {
            return configs.delete_opt(&name, &DeleteParams::default()).await.map(drop).map_err(failed);
        }
        Some(Step::Complain(message)) => message,
        Some(Step::Apply(manifest)) => {
            let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
            match configs.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&manifest)).await {
                Ok(_) => return Ok(()),
                // The apiserver answers 500 to an apply with an unknown key. The earlier config goes on serving.
                Err(kube::Error::Api(status))
                    if matches!(status.code, 400 | 403 | 422) || status.message.contains("typed patch object") =>
                {
                    format!("the packaged rules were refused: {}", status.message)
                }
                Err(error) => return Err(failed(error)),
            }
        }
    };
    if let Some(target) = &observed.target
        && let Some(resource) = target.resource()
    {
        let notice = Notice { warning: true, reason: Reason::Invalid, note: complaint };
        notice.record(&context.client, &resource, &target.metadata).await;
    }
    Ok(())
}
