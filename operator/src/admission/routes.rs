//! The AdmissionReview protocol, and which check each path leads to.

use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use conversion_api::{ConversionWebhookServer, TargetKind};
use conversion_serving::Budget;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use kube::core::{ApiResource, DynamicObject};
use tokio::sync::Semaphore;

use super::{Verdict, configs, servers, wiring};
use crate::conditions::{enumerate, shorten};
use crate::context::Context;

pub const KEEP_WIRING: &str = "/keep-wiring";
pub const KEEP_NAMESPACE: &str = "/keep-namespace";

/// An update holds two objects, and etcd allows each 1.5 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;
/// The apiserver cuts warnings short once they pass 4,096 characters in all.
const MAX_WARNINGS: usize = 8;
const MAX_WARNING_BYTES: usize = 500;

static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(MAX_BODY_BYTES));
/// Parsed, a request takes many times its size, so large ones wait their turn.
static PARSED_BYTES: Semaphore = Semaphore::const_new(MAX_BODY_BYTES);

pub type Request = AdmissionRequest<DynamicObject>;

/// As Kubebuilder names them, such as `/validate-terasky-com-v1alpha1-crdconversionconfig`.
pub fn path(verb: &str, resource: &ApiResource) -> String {
    format!("/{verb}-{}-{}-{}", resource.group.replace('.', "-"), resource.version, resource.kind.to_lowercase())
}

pub fn routes(context: Arc<Context>) -> Router {
    let servers = path("validate", &ApiResource::erase::<ConversionWebhookServer>(&()));
    let mut routes = Router::new()
        .route(&servers, reviewed_by(servers::validate))
        .route(KEEP_NAMESPACE, reviewed_by(servers::guard_namespace))
        .route(
            KEEP_WIRING,
            reviewed_by(async |context: Arc<Context>, request| {
                let mut configs = context.caches.all_configs();
                configs.retain(|config| context.settings.guards_xrd_wiring || config.target.kind == TargetKind::Crd);
                Ok(wiring::keep(&configs, &request))
            }),
        );
    for kind in TargetKind::ALL {
        let validate = reviewed_by(move |context, request| configs::validate(context, kind, request));
        let label = reviewed_by(move |context, request| async move { configs::label(&context, kind, &request) });
        routes = routes
            .route(&path("validate", &kind.config_resource()), validate)
            .route(&path("mutate", &kind.config_resource()), label);
    }
    routes.with_state(context)
}

pub fn changes_no_spec(request: &Request) -> bool {
    let [new, old] =
        [&request.object, &request.old_object].map(|object| object.as_ref().map(|object| &object.data["spec"]));
    request.operation == Operation::Update && new == old
}

/// A check that cannot be made answers HTTP 500, which leaves the decision to the registration's `failurePolicy`.
fn reviewed_by<F>(
    check: impl Fn(Arc<Context>, Request) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter<Arc<Context>>
where
    F: Future<Output = anyhow::Result<Verdict>> + Send,
{
    post(move |State(context), body: Body| async move {
        let (body, _reservation) = match BUDGET.read(body).await {
            Ok(read) => read,
            Err(refusal) => return refusal.reply().into_response(),
        };
        let _parsed = PARSED_BYTES.acquire_many(body.len().try_into().unwrap_or(u32::MAX)).await;
        let review = serde_json::from_slice::<AdmissionReview<DynamicObject>>(&body).ok();
        let Some(request) = review.and_then(|review| TryInto::<Request>::try_into(review).ok()) else {
            return (StatusCode::BAD_REQUEST, "the body is not an AdmissionReview with a request").into_response();
        };
        let response = AdmissionResponse::from(&request);
        match check(context, request).await.and_then(|verdict| respond(response, verdict)) {
            Ok(response) => Json(response.into_review()).into_response(),
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "cannot judge an admission request");
                (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response()
            }
        }
    })
}

fn respond(mut response: AdmissionResponse, verdict: Verdict) -> anyhow::Result<AdmissionResponse> {
    if !verdict.errors.is_empty() {
        return Ok(response.deny(enumerate(&verdict.errors, "\n")));
    }
    // The apiserver drops a warning that holds a control character.
    let warnings = verdict.warnings.iter().take(MAX_WARNINGS);
    let warnings = warnings.map(|warning| shorten(warning.replace(char::is_control, " "), MAX_WARNING_BYTES));
    let rest = verdict.warnings.len().saturating_sub(MAX_WARNINGS);
    response.warnings =
        Some(warnings.chain((rest > 0).then(|| format!("and {rest} more warnings; see the status"))).collect());
    if verdict.patch.is_empty() {
        return Ok(response);
    }
    Ok(response.with_patch(serde_json::from_value(verdict.patch.into())?)?)
}
