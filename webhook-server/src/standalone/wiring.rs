//! Points a CRD at these pods, if it is theirs to point. Of any two servers, at most one goes on writing a CRD.

use anyhow::{Context, Result};
use conversion_api::{
    Route, ServiceRef, Target, TargetKind, Wiring,
    names::{HAND_OVER_ANNOTATION, MANAGED_BY_ANNOTATION, RULES_ANNOTATION, STANDALONE_MANAGER, TARGET_ANNOTATIONS},
    packaged,
    wiring::Conversion,
};
use conversion_pki::{Certificate, Serving};
use k8s_openapi::ByteString;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rules::Crd;

fn bundle(crd: &Crd) -> Vec<u8> {
    ByteString::deserialize(&crd.client_config()["caBundle"]).unwrap_or_default().0
}

fn is_handed_over(target: &Target, ServiceRef { name, namespace, .. }: &ServiceRef) -> bool {
    target.annotation(HAND_OVER_ANNOTATION) == Some(&format!("{namespace}/{name}"))
}

fn is_ours(crd: &Crd, service: &ServiceRef, serving: &Serving) -> bool {
    let Some(target) = crd.target.as_ref().filter(|target| target.generated_by.is_none()) else { return false };
    // A chart's crds/ folder cannot know the release's namespace.
    let is_misplaced = crd.client_config()["service"]["name"] == service.name && {
        let (bundle, own) = (bundle(crd), Certificate::read_all(&serving.bundle()));
        bundle.is_empty() || own.iter().any(|root| root.is_in(&bundle))
    };
    let is_unwired = target.conversion == Conversion::None
        && target.annotation(RULES_ANNOTATION).is_some()
        && target.annotation(MANAGED_BY_ANNOTATION).is_none();
    let is_called = crd.points_at(service) || is_misplaced || is_unwired;
    target.ca_injector().is_none() && (is_called || is_handed_over(target, service) && crd.revision.is_some())
}

fn why_left_alone(target: &Target, service: &ServiceRef) -> Option<String> {
    let ServiceRef { name, namespace, .. } = service;
    if let Some(injector) = target.ca_injector() {
        Some(format!(
            "the controller of its annotation {injector} writes its caBundle; remove that, or mount the certificate"
        ))
    } else if is_handed_over(target, service) {
        Some("it is not taken over until it has valid rules; add them with `convctl package --standalone`".to_owned())
    } else {
        (target.conversion != Conversion::None).then(|| {
            format!("it is left to another webhook; to change that, annotate it with {HAND_OVER_ANNOTATION}={namespace}/{name}")
        })
    }
}

/// The `caBundle` of each CRD that is ours.
pub fn claimed(crds: &[Crd], service: &ServiceRef, serving: &Serving) -> Vec<Vec<u8>> {
    crds.iter().filter(|crd| is_ours(crd, service, serving)).map(bundle).collect()
}

/// Returns a complaint if the CRD is left to another webhook. Fails if the CRD has changed since it was read.
pub async fn sync(client: &Client, crd: &Crd, service: &ServiceRef, serving: &Serving) -> Result<Option<String>> {
    let Some(target) = &crd.target else { return Ok(None) };
    if !is_ours(crd, service, serving) {
        return Ok(why_left_alone(target, service));
    }
    // Every change of the path closes the kind's watches, so it does not follow rules that are not served.
    let stamp = crd.stamp().filter(|stamp| packaged::is_current(stamp, target) || crd.revision.is_none());
    let wiring = Wiring {
        service: service.clone(),
        route: stamp.or_else(|| packaged::stamp(target)).map_or(Route::Newest, Route::Revision),
        ca_bundle: serving.bundle(),
        review_versions: Vec::deserialize(&crd.conversion["webhook"]["conversionReviewVersions"])
            .unwrap_or_else(|_| vec!["v1".to_owned()]),
    };
    let mut conversion = wiring.to_conversion(&crd.name);
    if conversion == crd.conversion && !is_handed_over(target, service) {
        return Ok(None);
    }
    tracing::info!(object = crd.name, path = wiring.route.path(&crd.name), "wiring");
    conversion["webhook"]["clientConfig"]["url"] = Value::Null;
    // A hand-over counts once. If the operator has not let go and takes the CRD back, that is the end of it.
    let marks =
        [HAND_OVER_ANNOTATION].into_iter().chain(TARGET_ANNOTATIONS).filter(|_| is_handed_over(target, service));
    let annotations: Value = marks.map(|key| (key, Value::Null)).collect();
    let metadata = json!({"resourceVersion": target.metadata.resource_version, "annotations": annotations});
    let params = PatchParams { field_manager: Some(STANDALONE_MANAGER.to_owned()), ..PatchParams::default() };
    let crds = Api::<DynamicObject>::all_with(client.clone(), &TargetKind::Crd.resources()[0]);
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"conversion": conversion}}));
    crds.patch_metadata(&crd.name, &params, &patch).await.with_context(|| format!("cannot wire {}", crd.name))?;
    Ok(None)
}
