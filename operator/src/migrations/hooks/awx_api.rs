//! The few calls that a hook makes to AWX. The token goes to the allowed origin and nowhere else: no redirect or link is
//! followed, and nothing that the server sends is repeated.

use std::error::Error;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::policy::AllowedTemplate;
use super::{Halt, during, unavailable};
use crate::conditions::Cause;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4 << 20;
const JOBS_PER_PAGE: usize = 25;

pub struct Awx {
    http: reqwest::Client,
    root: Url,
    authorization: HeaderValue,
    template: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("{request} {cause}")]
pub struct AwxError {
    request: String,
    cause: AnswerError,
}

#[derive(Debug, thiserror::Error)]
enum AnswerError {
    #[error("was answered {0}{hint}", hint = hint(*.0))]
    Status(StatusCode),
    #[error("failed: {0}")]
    Transport(String),
    #[error("was answered with more than {MAX_ANSWER_BYTES} bytes")]
    TooLarge,
    #[error("was answered with something other than AWX's JSON; check the URL")]
    Unreadable,
}

#[derive(Deserialize)]
pub struct Template {
    pub ask_variables_on_launch: bool,
    #[serde(default)]
    pub job_slice_count: i64,
}

#[derive(Deserialize)]
struct Job {
    id: i64,
    status: String,
    /// JSON, as text. The API cannot filter by it, and some servers leave it out of lists.
    extra_vars: Option<String>,
}

#[derive(Deserialize)]
struct Variables {
    extra_vars: String,
}

#[derive(Deserialize)]
struct Jobs {
    results: Vec<Job>,
}

impl Awx {
    pub async fn connect(client: &Client, template: &AllowedTemplate) -> Result<Self, Cause> {
        let AllowedTemplate { secret_namespace, secret_name, token_key, .. } = template;
        let what = format!("Secret {secret_namespace}/{secret_name}");
        let secret = Api::<Secret>::namespaced(client.clone(), secret_namespace).get_opt(secret_name).await;
        let secret = secret.map_err(during(format!("get {what}")))?;
        let data =
            secret.ok_or_else(|| unavailable(format!("{what} does not exist; create it")))?.data.unwrap_or_default();
        let token = data.get(token_key).map(|token| token.0.trim_ascii()).filter(|token| !token.is_empty());
        let authorization = token.and_then(|token| HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok());
        let mut authorization =
            authorization.ok_or_else(|| unavailable(format!("{what} has no token under {token_key:?}")))?;
        authorization.set_sensitive(true);

        // It fails only if there is a provider already.
        #[expect(deprecated, reason = "ring is the provider that the workspace builds")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut http = reqwest::Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        if let Some(pem) = data.get("ca.crt") {
            let roots = Certificate::from_pem_bundle(&pem.0).ok().filter(|roots| !roots.is_empty());
            http = http.tls_certs_only(roots.ok_or_else(|| unavailable(format!("ca.crt of {what} is not PEM")))?);
        } else if template.api_root.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let http =
            http.build().map_err(|error| unavailable(format!("cannot set up TLS for AWX: {}", root_cause(&error))))?;
        Ok(Self { http, root: template.api_root.clone(), authorization, template: template.id })
    }

    pub async fn template(&self) -> Result<Template, AwxError> {
        self.call(Method::GET, &format!("job_templates/{}/", self.template), None).await
    }

    /// The id of the template's newest job, or 0.
    pub async fn newest_job(&self) -> Result<i64, AwxError> {
        Ok(self.jobs("order_by=-id&page_size=1").await?.first().map_or(0, |job| job.id))
    }

    /// The first of the template's jobs after the one with the id `after` whose variables hold `mark`.
    pub async fn find_job(&self, mut after: i64, mark: &str) -> Result<Option<i64>, AwxError> {
        loop {
            let jobs = self.jobs(&format!("id__gt={after}&order_by=id&page_size={JOBS_PER_PAGE}")).await?;
            let Some(last) = jobs.last().map(|job| job.id).filter(|last| *last > after) else { return Ok(None) };
            for job in jobs {
                let variables = match job.extra_vars {
                    Some(listed) => listed,
                    None => self.call::<Variables>(Method::GET, &format!("jobs/{}/", job.id), None).await?.extra_vars,
                };
                if variables.contains(mark) {
                    return Ok(Some(job.id));
                }
            }
            after = last;
        }
    }

    pub async fn launch(&self, variables: &Value) -> Result<i64, AwxError> {
        let path = format!("job_templates/{}/launch/", self.template);
        Ok(self.call::<Job>(Method::POST, &path, Some(json!({"extra_vars": variables}))).await?.id)
    }

    /// `None` if the job does not exist.
    pub async fn job_status(&self, id: i64) -> Result<Option<String>, AwxError> {
        match self.call::<Job>(Method::GET, &format!("jobs/{id}/"), None).await {
            // A proxy answers 404 for everything while AWX is away.
            Err(AwxError { cause: AnswerError::Status(StatusCode::NOT_FOUND), .. }) => {
                self.template().await.map(|_| None)
            }
            job => Ok(Some(job?.status)),
        }
    }

    pub async fn cancel(&self, id: i64) -> Result<(), AwxError> {
        match self.call(Method::POST, &format!("jobs/{id}/cancel/"), Some(json!({}))).await {
            // The answer has no body.
            Err(AwxError { cause: AnswerError::Unreadable, .. }) => Ok(()),
            result => result,
        }
    }

    async fn jobs(&self, query: &str) -> Result<Vec<Job>, AwxError> {
        Ok(self
            .call::<Jobs>(Method::GET, &format!("job_templates/{}/jobs/?{query}", self.template), None)
            .await?
            .results)
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T, AwxError> {
        let url = format!("{}{path}", self.root);
        let mut request = self.http.request(method.clone(), &url).header(AUTHORIZATION, self.authorization.clone());
        if let Some(body) = body {
            request = request.json(&body);
        }
        let exchange = async {
            let transport = |error: reqwest::Error| AnswerError::Transport(root_cause(&error));
            let mut response = request.send().await.map_err(transport)?;
            if !response.status().is_success() {
                return Err(AnswerError::Status(response.status()));
            }
            let mut answer = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(transport)? {
                if answer.len() + chunk.len() > MAX_ANSWER_BYTES {
                    return Err(AnswerError::TooLarge);
                }
                answer.extend_from_slice(&chunk);
            }
            serde_json::from_slice(&answer).map_err(|_| AnswerError::Unreadable)
        };
        exchange.await.map_err(|cause| AwxError { request: format!("{method} {url}"), cause })
    }
}

impl AwxError {
    /// Whether the request is known to have had no effect.
    pub fn is_refusal(&self) -> bool {
        matches!(self.cause, AnswerError::Status(status) if matches!(status.as_u16(), 400 | 401 | 403 | 404 | 405))
    }
}

impl From<AwxError> for Cause {
    fn from(error: AwxError) -> Self {
        unavailable(error.to_string())
    }
}

impl From<AwxError> for Halt {
    fn from(error: AwxError) -> Self {
        Cause::from(error).into()
    }
}

fn hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..400 => "; redirects are not followed, so give the URL that it leads to",
        400 => "; the template may need a password, an inventory or a survey's answer",
        401 => "; check the token",
        403 => "; the token needs the write scope, and its user the template's Execute role",
        404 => "; check the template's id, and on Ansible Automation Platform 2.5 end the URL with /api/controller/v2/",
        _ => "",
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
