//! The HTTPS port: from a request's path and body to a plan and a reply.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use conversion_api::{Route, names::GUARD_PATH_PREFIX};
use conversion_serving::{Budget, Refusal};
use http::{HeaderValue, Method, Request, StatusCode, header::ALLOW};
use hyper::body::Incoming;

use crate::{
    job::{Call, GuardJob, Reply, ReviewJob, text, unanswered},
    metrics::{Direction, Verdict},
    registry::Registry,
    source::Source,
    traces::Traces,
};

pub struct Endpoint {
    pub registry: Arc<Registry>,
    pub source: Source,
    /// Zero leaves only the deadline of a review that is set apart.
    pub timeout: Duration,
    pub budget: Arc<Budget>,
    pub traces: Option<Traces>,
}

impl Endpoint {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        if self.timeout.is_zero() {
            return self.answer(request).await;
        }
        let answered = tokio::time::timeout(self.timeout, Box::pin(self.answer(request))).await;
        answered.unwrap_or_else(|_| {
            text(StatusCode::SERVICE_UNAVAILABLE, "the review was not done within --request-timeout")
        })
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        if let Some(target) = head.uri.path().strip_prefix(GUARD_PATH_PREFIX).filter(|_| head.method == Method::POST) {
            return self.guard(target, body, started).await;
        }
        let Some((target, route)) = Route::parse(head.uri.path()) else {
            return text(StatusCode::NOT_FOUND, "conversions are served at /convert/<target>");
        };
        if head.method != Method::POST {
            let mut reply = text(StatusCode::METHOD_NOT_ALLOWED, "POST a ConversionReview");
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            return reply;
        }

        let trace = self.traces.as_ref().and_then(|traces| traces.review(&head.headers, target));
        let mut call = Call { trace, ..self.call(target, route, started) };
        // The body comes before any look-up, so that the connection is not taken for one that stalls.
        let (body, reservation) = match call.budget.read(body).await {
            Ok(read) => read,
            Err(refusal) => {
                let verdict = if refusal == Refusal::Busy { Verdict::Overloaded } else { Verdict::BadRequest };
                call.record(Direction::UNKNOWN, verdict);
                return refusal.reply();
            }
        };
        match self.source.resolve(&mut call, body).await {
            Ok(body) => ReviewJob::new(call, body, reservation).run().await,
            Err(stop) => {
                call.record(Direction::UNKNOWN, Verdict::Overloaded);
                unanswered(stop)
            }
        }
    }

    async fn guard(&self, target: &str, body: Incoming, started: Instant) -> Reply {
        match self.budget.read(body).await {
            Ok((body, reservation)) => {
                GuardJob { call: self.call(target, Route::Newest, started), body, reservation }.run().await
            }
            Err(refusal) => refusal.reply(),
        }
    }

    fn call(&self, target: &str, route: Route, started: Instant) -> Call {
        let (registry, budget) = (Arc::clone(&self.registry), Arc::clone(&self.budget));
        Call { target: target.to_owned(), route, entry: registry.get(target), started, trace: None, registry, budget }
    }
}
