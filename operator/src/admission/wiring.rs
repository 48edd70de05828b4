//! Keeps a target's wiring through someone else's write.
//!
//! A full update from a file without `spec.conversion` resets it to `None`. The reconciler would put it back, but an
//! object written in between would be relabelled and pruned, and lose its fields for good.

use std::sync::Arc;

use conversion_api::Config;
use conversion_api::assignment::owner;
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_ANNOTATION, RELEASE, TARGET_ANNOTATIONS};
use kube::ResourceExt;
use serde_json::json;

use super::Verdict;
use super::routes::Request;

pub fn keep(configs: &[Arc<Config>], request: &Request) -> Verdict {
    let mut verdict = Verdict::default();
    let (Some(new), Some(old)) = (&request.object, &request.old_object) else { return verdict };
    let is_ours = request.options.as_ref().is_some_and(|options| options.0["fieldManager"] == FIELD_MANAGER);
    let conversion = &old.data["spec"]["conversion"];
    let is_wired = old.annotations().contains_key(MANAGED_BY_ANNOTATION) && conversion["strategy"] == "Webhook";
    // Without a config, unwiring by hand is the only way to do it.
    let claimants = configs
        .iter()
        .filter(|config| config.target.name == request.name && config.target.kind.kind() == request.kind.kind);
    let config = owner(claimants.map(Arc::as_ref), old.annotations().get(MANAGED_BY_ANNOTATION).map(String::as_str));
    let Some(config) = config.filter(|config| is_wired && !is_ours && !config.releases_target()) else {
        return verdict;
    };

    if new.data["spec"]["conversion"] != *conversion {
        verdict.patch.push(json!({"op": "add", "path": "/spec/conversion", "value": conversion}));
        verdict.warnings.push(format!(
            "spec.conversion was kept as {} has wired it; to change it, annotate that config with {RELEASE}=true",
            config.kind_and_name(),
        ));
    }
    let mut annotations = new.annotations().clone();
    let marks = old.annotations().iter().filter(|(key, _)| TARGET_ANNOTATIONS.contains(&key.as_str()));
    annotations.extend(marks.map(|(key, value)| (key.clone(), value.clone())));
    if annotations != *new.annotations() {
        verdict.patch.push(json!({"op": "add", "path": "/metadata/annotations", "value": annotations}));
    }
    verdict
}
