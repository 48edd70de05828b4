//! A stand-in for AWX: one job template, behind TLS and a token, with the routes and answers of AWX's API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use hyper::{Request, header};
use serde_json::{Value, json};

use crate::Bed;
use crate::stand_in::{Answer, StandIn};

pub struct Awx {
    pub server: StandIn,
    state: Arc<Mutex<AwxState>>,
}

#[derive(Default)]
pub struct AwxState {
    pub prompts_for_variables: bool,
    /// A launch makes no job, and is answered as by a proxy that cannot tell.
    pub loses_launches: bool,
    /// A launch makes its job, and is never answered.
    pub swallows_launches: bool,
    /// Oldest first. A job's id is its position, from 1.
    pub jobs: Vec<Value>,
    /// The path of every request.
    pub requests: Vec<String>,
}

impl Awx {
    pub const TOKEN: &str = "s3cret-awx-token";
    pub const TEMPLATE: u32 = 7;

    /// Under `/moved/` it redirects to itself, and under `/huge/` it answers with 5 MiB.
    pub async fn start(bed: &Bed) -> Result<Self> {
        let state = Arc::new(Mutex::new(AwxState::default()));
        let shared = Arc::clone(&state);
        let server =
            bed.stand_in(move |request| shared.lock().expect("no panic under this lock").answer(request)).await?;
        Ok(Self { server, state })
    }

    pub fn state(&self) -> MutexGuard<'_, AwxState> {
        self.state.lock().expect("no panic under this lock")
    }
}

impl AwxState {
    /// Starts a job of the template.
    pub fn add_job(&mut self, variables: &Value) -> Value {
        let job =
            json!({"id": self.jobs.len() + 1, "type": "job", "status": "running", "extra_vars": variables.to_string()});
        self.jobs.push(job.clone());
        job
    }

    fn answer(&mut self, request: &Request<Value>) -> Answer {
        let path = request.uri().path();
        self.requests.push(path.to_owned());
        if request.headers().get(header::AUTHORIZATION).is_none_or(|sent| *sent != format!("Bearer {}", Awx::TOKEN)) {
            return Some((401, json!({"detail": "Authentication credentials were not provided."})));
        }
        let not_found = (404, json!({"detail": "Not found."}));
        let position =
            |id: &str| id.parse::<usize>().ok()?.checked_sub(1).filter(|position| *position < self.jobs.len());
        let segments: Vec<_> = path.split('/').skip(1).collect();
        Some(match (request.method().as_str(), segments.as_slice()) {
            (_, ["moved", ..]) => (307, Value::Null),
            (_, ["huge", ..]) => (200, json!("x".repeat(5 << 20))),
            (_, ["api", "v2", "job_templates", id, ..]) if *id != Awx::TEMPLATE.to_string() => not_found,
            ("GET", ["api", "v2", "job_templates", _, ""]) => (
                200,
                json!({"id": Awx::TEMPLATE, "ask_variables_on_launch": self.prompts_for_variables, "job_slice_count": 1}),
            ),
            ("GET", ["api", "v2", "job_templates", _, "jobs", ""]) => {
                (200, self.list(request.uri().query().unwrap_or_default()))
            }
            ("POST", ["api", "v2", "job_templates", _, "launch", ""]) if self.loses_launches => (502, Value::Null),
            ("POST", ["api", "v2", "job_templates", _, "launch", ""]) => {
                let mut job = self.add_job(&request.body()["extra_vars"]);
                (job["job"], job["ignored_fields"]) = (job["id"].clone(), json!({}));
                return (!self.swallows_launches).then_some((201, job));
            }
            ("GET", ["api", "v2", "jobs", id, ""]) => {
                position(id).map_or(not_found, |job| (200, self.jobs[job].clone()))
            }
            ("POST", ["api", "v2", "jobs", id, "cancel", ""]) => position(id).map_or(not_found, |job| {
                self.jobs[job]["status"] = json!("canceled");
                (202, Value::Null)
            }),
            _ => not_found,
        })
    }

    fn list(&self, query: &str) -> Value {
        let query: HashMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let number = |key: &str| query.get(key).and_then(|text| text.parse::<usize>().ok());
        let mut jobs: Vec<_> = self.jobs.iter().skip(number("id__gt").unwrap_or_default()).cloned().collect();
        // Some servers leave the variables out of lists.
        for job in jobs.iter_mut().skip(1).step_by(2) {
            job["extra_vars"].take();
        }
        if query.get("order_by") == Some(&"-id") {
            jobs.reverse();
        }
        let count = jobs.len();
        jobs.truncate(number("page_size").unwrap_or(25));
        json!({"count": count, "next": null, "previous": null, "results": jobs})
    }
}
