//! The HTTPS port: from a request's path and body to a plan and a reply.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use conversion_api::{RevisionId, Route, names::GUARD_PATH_PREFIX};
use conversion_serving::{Budget, Refusal, Reservation};
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE},
};
use http_body_util::Full;
use hyper::body::Incoming;

use crate::{
    guard,
    loader::Loader,
    metrics::{Direction, TargetMetrics, Verdict},
    protocol::Review,
    registry::{Entry, Registry},
    traces::{ReviewTrace, Traces},
};

type Reply = Response<Full<Bytes>>;

pub struct Endpoint {
    pub registry: Arc<Registry>,
    pub loader: Arc<Loader>,
    pub budget: Budget,
    pub traces: Option<Traces>,
}

impl Endpoint {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        if let Some(target) = head.uri.path().strip_prefix(GUARD_PATH_PREFIX).filter(|_| head.method == Method::POST) {
            return self.guard(target, body).await;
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
        let call = Call { entry: self.entry(target, &route).await, route, started, trace };
        let (body, reservation) = match self.budget.read(body).await {
            Ok(read) => read,
            Err(refusal) => {
                let verdict = if refusal == Refusal::Busy { Verdict::Overloaded } else { Verdict::BadRequest };
                self.record(&call, Direction::UNKNOWN, verdict);
                return refusal.reply();
            }
        };
        let pace = call.entry.as_ref().map(|entry| Arc::clone(&entry.pace)).unwrap_or_default();
        let target = target.to_owned();
        let answered = pace.run(body.len(), move || self.answer(&target, &call, &body, reservation)).await;
        answered.unwrap_or_else(|_| text(StatusCode::INTERNAL_SERVER_ERROR, "the review was abandoned"))
    }

    async fn guard(&self, target: &str, body: Incoming) -> Reply {
        let (body, reservation) = match self.budget.read(body).await {
            Ok(read) => read,
            Err(refusal) => return refusal.reply(),
        };
        let entry = self.registry.get(target);
        // The newest rules may never be wired, and must not decide what is kept.
        let plan = entry
            .as_ref()
            .and_then(|entry| entry.plan(entry.wired.as_ref().unwrap_or(&Route::Newest)))
            .map(Arc::as_ref);
        match tokio::task::block_in_place(|| guard::answer(&body, plan)) {
            Ok(answer) => {
                self.metrics(entry.as_deref()).record_guarded(answer.is_repair, answer.dropped);
                reply(StatusCode::OK, "application/json", reservation.until_sent(answer.json))
            }
            Err(error) => text(
                StatusCode::BAD_REQUEST,
                &format!("the body is not an AdmissionReview: {:.300}", error.to_string()),
            ),
        }
    }

    async fn entry(&self, target: &str, route: &Route) -> Option<Arc<Entry>> {
        let entry = self.registry.get(target);
        if *route == Route::Closed || entry.as_ref().is_some_and(|entry| entry.plan(route).is_some()) {
            return entry;
        }
        // Boxed, or every request's future would be as large as this rare one.
        Box::pin(self.loader.look_up(target, route.revision())).await;
        self.registry.get(target)
    }

    fn answer(&self, target: &str, call: &Call, body: &[u8], reservation: Reservation) -> Reply {
        let review = match Review::parse(body) {
            Ok(review) => review,
            Err(error) => {
                self.record(call, Direction::UNKNOWN, Verdict::BadRequest);
                return text(
                    StatusCode::BAD_REQUEST,
                    &format!("the body is not a ConversionReview: {:.300}", error.to_string()),
                );
            }
        };
        let plan = call.entry.as_ref().and_then(|entry| entry.plan(&call.route));
        if let Some(trace) = &call.trace {
            let revision = call.route.revision().filter(|_| plan.is_some());
            trace.record_request(review.objects().len(), revision.map(RevisionId::as_str));
        }
        let answer = match plan {
            Some(plan) => review.convert(target, plan, self.metrics(call.entry.as_deref()), call.trace.as_deref()),
            None if call.route == Route::Closed => review.refuse(Verdict::Error, &call.why_no_plan(target)),
            None => review.refuse(Verdict::NotRegistered, &call.why_no_plan(target)),
        };
        self.record(call, answer.direction, answer.verdict);
        reply(StatusCode::OK, "application/json", reservation.until_sent(answer.json))
    }

    fn record(&self, call: &Call, direction: Direction<'_>, verdict: Verdict) {
        self.metrics(call.entry.as_deref()).record_review(direction, verdict, call.started.elapsed());
        if let Some(trace) = &call.trace {
            trace.record_verdict(verdict);
        }
    }

    fn metrics<'a>(&'a self, entry: Option<&'a Entry>) -> &'a TargetMetrics {
        entry.map_or(&self.registry.unknown, |entry| &entry.metrics)
    }
}

/// What a request asked for, and what the registry had for it.
struct Call {
    route: Route,
    entry: Option<Arc<Entry>>,
    started: Instant,
    trace: Option<Box<ReviewTrace>>,
}

impl Call {
    fn why_no_plan(&self, target: &str) -> String {
        match (&self.route, self.entry.as_ref().map(|entry| &entry.failure)) {
            (Route::Closed, _) => format!(
                "conversion of {target} is closed: its rules no longer fit and its driftPolicy is FailClosed; \
                 fix the config or the schemas"
            ),
            (_, None) => format!("this server does not serve {target}; check the status of its conversion config"),
            (_, Some(Some(failure))) => format!("no rules are loaded for {target}: {}", failure.message),
            (Route::Revision(id), Some(None)) => format!("revision {id} is not one that {target} is wired to here"),
            (Route::Newest, Some(None)) => format!("no rules are loaded for {target}; it has no conversion config"),
        }
    }
}

fn text(status: StatusCode, message: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{message}\n").into())
}

fn reply(status: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
