//! The spans of a review. With tracing off, or for a review that is not sampled, callers hold `None` and do nothing.
//!
//! Ended spans wait in a bounded queue that another thread sends, and are dropped when it is full. They hold names of
//! targets, versions and rules, and nothing of an object.

mod export;

use std::time::{Duration, SystemTime};

use anyhow::Result;
use http::{HeaderMap, HeaderName};
use opentelemetry::{
    Context, KeyValue,
    propagation::{Extractor, TextMapPropagator},
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};

pub use self::export::TracingFlags;
use crate::metrics::{Direction, Verdict};

const SCOPE: &str = "declarative-conversion-operator/webhook-server";
/// Later objects get a span only by failing. A list of thousands would otherwise fill the queue on its own.
const MAX_OBJECT_SPANS: usize = 32;
/// How long the last spans may delay the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// `None` if tracing is off.
    pub fn start(flags: &TracingFlags, server: &str) -> Result<Option<Self>> {
        Ok(flags.provider(server)?.map(|provider| Self { tracer: provider.tracer(SCOPE), provider }))
    }

    /// Begins a review's span, under the caller's if the headers name one. `None` if it is not sampled.
    pub fn review(&self, headers: &HeaderMap, target: &str) -> Option<Box<ReviewTrace>> {
        let caller = TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers));
        let span = self.tracer.span_builder("ConversionReview").with_kind(SpanKind::Server);
        let mut span = span.start_with_context(&self.tracer, &caller);
        if !span.is_recording() {
            return None;
        }
        // The path is a client's text, and no real name is longer.
        let target = KeyValue::new("target", format!("{target:.253}"));
        span.set_attribute(target.clone());
        Some(Box::new(ReviewTrace { tracer: self.tracer.clone(), context: caller.with_span(span), target }))
    }

    /// Sends the spans that still wait.
    pub async fn flush(self) {
        // It blocks, while the connection to the collector needs the runtime's threads.
        let flushing = tokio::task::spawn_blocking(move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT));
        if let Ok(Err(error)) = flushing.await {
            tracing::warn!(%error, "the last spans were not sent");
        }
    }
}

/// One sampled review. Its span ends when this is dropped, also if the caller hangs up.
pub struct ReviewTrace {
    tracer: SdkTracer,
    context: Context,
    target: KeyValue,
}

impl ReviewTrace {
    pub fn record_request(&self, objects: usize, revision: Option<&str>) {
        let span = self.context.span();
        span.set_attribute(KeyValue::new("objects", i64::try_from(objects).unwrap_or(i64::MAX)));
        span.set_attributes(revision.map(|revision| KeyValue::new("revision", revision.to_owned())));
    }

    /// Adds the span of the object at `index`, which was handled from `started` until now.
    pub fn record_object(&self, index: usize, started: SystemTime, direction: Direction<'_>, failure: Option<String>) {
        if index >= MAX_OBJECT_SPANS && failure.is_none() {
            return;
        }
        let attributes = [
            self.target.clone(),
            KeyValue::new("from_version", direction.from.to_owned()),
            KeyValue::new("to_version", direction.to.to_owned()),
        ];
        let span = self.tracer.span_builder("Convert").with_start_time(started).with_attributes(attributes);
        let mut span = span.start_with_context(&self.tracer, &self.context);
        if let Some(failure) = failure {
            span.set_status(Status::error(failure));
        }
    }

    pub fn record_verdict(&self, verdict: Verdict) {
        let span = self.context.span();
        span.set_attribute(KeyValue::new("result", verdict.label()));
        if !matches!(verdict, Verdict::Success) {
            span.set_status(Status::error(verdict.label()));
        }
    }
}

struct Headers<'h>(&'h HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}
