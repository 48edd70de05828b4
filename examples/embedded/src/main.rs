//! The conversion webhook of an operator built on kube-rs and axum. `docs/guides/embedding.md` walks through it.
//!
//! It serves plain HTTP on loopback, so that you can try it with curl. The apiserver calls only HTTPS, so in an operator
//! add the route to the TLS server that already has your admission webhooks.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use conversion_engine::language::FieldRename;
use conversion_engine::{Converter, Preservation, ReviewError, Rules, STACK_BYTES, Spoke};
use kube::CustomResourceExt;
use kube::core::crd::merge_crds;

/// A list of many objects comes as one review.
const MAX_REVIEW_BYTES: usize = 64 << 20;

mod v1 {
    #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    #[kube(group = "example.com", version = "v1", kind = "Backup", namespaced)]
    #[serde(rename_all = "camelCase")]
    pub struct BackupSpec {
        keep_days: i32,
    }
}

mod v2 {
    #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    #[kube(group = "example.com", version = "v2", kind = "Backup", namespaced)]
    #[serde(rename_all = "camelCase")]
    pub struct BackupSpec {
        retention_days: i32,
        encrypted: Option<bool>,
    }
}

fn converter() -> Result<Converter> {
    let crd = merge_crds(vec![v1::Backup::crd(), v2::Backup::crd()], "v2")?;
    let rename = FieldRename::builder().hub_path("spec.retentionDays").spoke_path("spec.keepDays").build();
    let rules = Rules {
        hub_version: "v2".to_owned(),
        spokes: vec![Spoke { version: "v1".to_owned(), rules: vec![rename.into()], ..Spoke::default() }],
        // v1 has no `encrypted`, so an annotation keeps it.
        preservation: Preservation::Annotations,
        ..Rules::default()
    };
    Ok(Converter::new(&crd, &rules)?)
}

async fn convert(State(converter): State<Arc<Converter>>, request: Bytes) -> Response {
    // A large review takes long enough to hold up other requests.
    match tokio::task::block_in_place(|| converter.answer(&request)) {
        Ok(answer) => {
            if let Some(ReviewError::Object(error)) = &answer.error {
                // Unlike the error's own text, the summary holds nothing of the object.
                eprintln!("a conversion failed: {}", error.summary());
            }
            ([(CONTENT_TYPE, "application/json")], answer.body).into_response()
        }
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

fn main() -> Result<()> {
    let converter = Arc::new(converter()?);
    for warning in converter.warnings() {
        eprintln!("{warning}");
    }
    let routes = Router::new().route("/convert", post(convert)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
        Ok(axum::serve(listener, routes.with_state(converter)).await?)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn converted(object: &Value, version: &str) -> Value {
        let review = json!({"request": {"desiredAPIVersion": format!("example.com/{version}"), "objects": [object]}});
        let response = convert(State(Arc::new(converter().unwrap())), review.to_string().into()).await;
        let body = axum::body::to_bytes(response.into_body(), MAX_REVIEW_BYTES).await.unwrap();
        serde_json::from_slice::<Value>(&body).unwrap()["response"]["convertedObjects"][0].take()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_backup_comes_back_from_v1_with_the_field_that_v1_lacks() {
        let spec = json!({"retentionDays": 7, "encrypted": true});
        let backup = json!({"apiVersion": "example.com/v2", "kind": "Backup", "metadata": {"name": "a"}, "spec": spec});
        let old = converted(&backup, "v1").await;
        assert_eq!(old["spec"], json!({"keepDays": 7}));
        assert_eq!(converted(&old, "v2").await, backup);
    }
}
