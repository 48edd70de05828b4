//! Rules that travel in their target's own annotation, so that schemas and rules change in one write.

use conversion_engine::Preservation;
use serde_json::{Map, Value, json};

use crate::config::DriftPolicy;
use crate::{Config, RevisionId, Route, ServiceRef, Target, TargetKind, names};

/// Where a packaged target points until the operator wires it. There is no such Service, so conversions fail instead of
/// dropping fields, and the apiserver's error has this name in it.
const WAITING_SERVICE: &str = "packaged-conversion-rules-are-not-served-yet";
const HALF_A_STAMP: usize = 16;

/// The annotation's text for a config's `spec`.
pub fn annotation(kind: TargetKind, spec: &Value) -> String {
    let mut spec = spec.clone();
    spec.as_object_mut().map(|fields| fields.remove(&format!("target{kind}")));
    spec.to_string()
}

/// The config that a target's annotation stands for, if it has one, or why that cannot be read.
pub fn manifest(target: &Target) -> Option<Result<Value, String>> {
    let read = serde_json::from_str::<Map<String, Value>>(target.annotation(names::RULES_ANNOTATION)?);
    let manifest = |mut spec: Map<String, Value>| {
        spec.insert(format!("target{}", target.kind), json!({"name": target.name}));
        json!({
            "apiVersion": target.kind.config_resource().api_version,
            "kind": target.kind.config_kind(),
            "metadata": {"name": config_name(&target.name), "labels": {names::PACKAGED_LABEL: "true"}},
            "spec": spec,
        })
    };
    let explain = |error| {
        let key = names::RULES_ANNOTATION;
        format!(
            "the annotation {key} of {} is no JSON object: {error}; write it with `convctl package`",
            target.reference()
        )
    };
    Some(read.map(manifest).map_err(explain))
}

/// As [`manifest`], decoded.
pub fn config(target: &Target) -> Option<Result<Config, String>> {
    let decode =
        |manifest: Value| Config::from_json(target.kind, &manifest.to_string()).map_err(|error| error.to_string());
    Some(manifest(target)?.and_then(decode))
}

/// Why a standalone server cannot serve this config, if it cannot.
pub fn needs_operator(config: &Config) -> Option<&'static str> {
    if config.rules.as_ref().is_ok_and(|rules| rules.preservation == Preservation::Guarded) {
        return Some("only the operator can serve `preservation: Guarded`; use Annotations");
    }
    (config.serving.drift_policy == DriftPolicy::FailClosed)
        .then_some("only the operator can serve `driftPolicy: FailClosed`; leave it out")
}

/// Not the target's own name, which `convctl init` gives to a user's config.
fn config_name(target: &str) -> String {
    // A long name may be cut just after a dot.
    format!("packaged.{}", names::label_value(target).replace(".-", "-"))
}

/// What a standalone server's path has in place of a revision. It changes with the rules, so that the apiserver drops its
/// caches, and with the schemas, so that a replica knows when it is behind.
pub fn stamp(target: &Target) -> Option<RevisionId> {
    let schemas = names::sha256_hex(json!(target.schemas).to_string().as_bytes());
    RevisionId::parse(&(stamp_of_rules(target)? + &schemas[..HALF_A_STAMP]))
}

/// Whether a stamp is for the rules that the target has now. The apiserver may respell a schema, so that half is not checked.
pub fn is_current(stamp: &RevisionId, target: &Target) -> bool {
    stamp_of_rules(target).is_some_and(|half| stamp.as_str().starts_with(&half))
}

fn stamp_of_rules(target: &Target) -> Option<String> {
    Some(names::sha256_hex(target.annotation(names::RULES_ANNOTATION)?.as_bytes())[..HALF_A_STAMP].to_owned())
}

pub fn waiting_service() -> ServiceRef {
    ServiceRef { name: WAITING_SERVICE.to_owned(), namespace: "default".to_owned(), port: 443 }
}

/// Whether the target calls a webhook that is neither the operator's nor the one it was packaged with for the operator.
pub fn is_served_elsewhere(target: &Target) -> bool {
    let waiting = format!("{}{}", waiting_service().endpoint(), Route::Newest.path(&target.name));
    matches!(&target.conversion, crate::wiring::Conversion::Foreign(webhook) if *webhook != waiting)
}

/// The config in the annotation of a CRD that is wired to a standalone server, if it can be read.
pub fn standalone_config(target: &Target) -> Option<Config> {
    let path = Route::Newest.path(&target.name);
    let has_our_path =
        matches!(&target.conversion, crate::wiring::Conversion::Foreign(webhook) if webhook.contains(&path));
    config(target).filter(|_| has_our_path && is_served_elsewhere(target))?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::validation::is_object_name;

    #[test]
    fn a_config_has_a_valid_name_wherever_a_long_target_has_its_dots() {
        for length in 40..60 {
            let name = config_name(&format!("{}.platform.example.pottery.test", "a".repeat(length)));
            assert!(is_object_name(&name), "{name}");
        }
    }
}
