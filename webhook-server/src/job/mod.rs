//! The work on a request whose body has arrived, up to its reply.

mod guard;
mod review;

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use conversion_api::Route;
use conversion_serving::{Budget, Refusal};
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use tokio_util::sync::CancellationToken;

pub use self::{guard::GuardJob, review::ReviewJob};
use crate::{
    effort::{Apart, Stop},
    metrics::{Direction, TargetMetrics, Verdict},
    registry::{Entry, Registry},
    thread_share::{DEADLINE, ThreadShare},
    traces::ReviewTrace,
};

pub type Reply = Response<Full<Bytes>>;

/// What a request asked for, and what the replica has for it.
pub struct Call {
    pub target: String,
    pub route: Route,
    pub entry: Option<Arc<Entry>>,
    pub started: Instant,
    pub trace: Option<Box<ReviewTrace>>,
    pub registry: Arc<Registry>,
    pub budget: Arc<Budget>,
}

impl Call {
    /// Whether its entry has all that its route needs.
    pub fn is_loaded(&self) -> bool {
        self.route == Route::Closed || self.entry.as_ref().is_some_and(|entry| entry.plan(&self.route).is_some())
    }

    pub fn reload_entry(&mut self) {
        self.entry = self.registry.get(&self.target);
    }

    pub fn record(&self, direction: Direction<'_>, verdict: Verdict) {
        self.metrics().record_review(direction, verdict, self.started.elapsed());
        if let Some(trace) = &self.trace {
            trace.record_verdict(verdict);
        }
    }

    fn metrics(&self) -> &TargetMetrics {
        self.entry.as_ref().map_or(&self.registry.unknown, |entry| &entry.metrics)
    }

    fn share(&self) -> &Arc<ThreadShare> {
        self.entry.as_ref().map_or(&self.registry.unknown_share, |entry| &entry.share)
    }

    fn apart<'c>(&'c self, body_bytes: usize, abandoned: &'c CancellationToken) -> Apart<'c> {
        Apart { budget: &self.budget, share: self.share(), body_bytes, abandoned }
    }
}

pub fn unanswered(stop: Stop) -> Reply {
    match stop {
        Stop::Busy | Stop::NeedsThread => Refusal::Busy.reply(),
        Stop::TooLarge => text(StatusCode::PAYLOAD_TOO_LARGE, "the objects take too much memory; make them smaller"),
        Stop::Abandoned => {
            text(StatusCode::SERVICE_UNAVAILABLE, &format!("the review was not done within {} s", DEADLINE.as_secs()))
        }
        Stop::Crashed => text(StatusCode::INTERNAL_SERVER_ERROR, "the review was abandoned"),
    }
}

fn malformed(kind: &str, error: &serde_json::Error) -> Reply {
    text(StatusCode::BAD_REQUEST, &format!("the body is not {kind}: {:.300}", error.to_string()))
}

pub fn text(status: StatusCode, message: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{message}\n").into())
}

fn json(body: Bytes) -> Reply {
    reply(StatusCode::OK, "application/json", body)
}

fn reply(status: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

#[cfg(test)]
mod tests;
