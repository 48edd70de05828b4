//! Answers a ConversionReview where it was read if that is cheap, and otherwise on a thread of its own.

use std::{mem::take, sync::Arc};

use conversion_api::{RevisionId, Route};
use conversion_engine::Review;
use conversion_serving::Reservation;

use super::{Call, Reply, json, malformed, unanswered};
use crate::{
    effort::{Effort, Stop},
    metrics::{Direction, Verdict},
    review::{self, Records},
};

pub struct ReviewJob {
    call: Arc<Call>,
    body: Vec<u8>,
    reservation: Reservation,
    counted_objects: usize,
    is_traced: bool,
    is_recorded: bool,
}

impl ReviewJob {
    pub fn new(call: Call, body: Vec<u8>, reservation: Reservation) -> Self {
        Self { call: Arc::new(call), body, reservation, counted_objects: 0, is_traced: false, is_recorded: false }
    }

    pub async fn run(mut self) -> Reply {
        let (call, bytes) = (Arc::clone(&self.call), self.body.len());
        if call.share().may_try_inline(bytes) {
            match self.answer(&mut Effort::inline()) {
                Err(Stop::NeedsThread) => call.share().record_costly(),
                answered => return answered.unwrap_or_else(unanswered),
            }
        }
        let answered = call.share().set_apart(bytes, call.started, move |abandoned| {
            let call = Arc::clone(&self.call);
            self.answer(&mut Effort::Apart(call.apart(bytes, abandoned)))
        });
        // Boxed, or every request's future would be as large as this rarer one.
        Box::pin(answered).await.flatten().unwrap_or_else(unanswered)
    }

    fn answer(&mut self, effort: &mut Effort<'_>) -> Result<Reply, Stop> {
        let (call, bytes) = (&self.call, self.body.len());
        let review = match Review::parse(&self.body) {
            Ok(review) => review,
            Err(error) => {
                self.is_recorded = true;
                call.record(Direction::UNKNOWN, Verdict::BadRequest);
                return Ok(malformed("a ConversionReview", &error));
            }
        };
        let plan = call.entry.as_ref().and_then(|entry| entry.plan(&call.route));
        // Once: a review that starts over has been here before.
        if let Some(trace) = call.trace.as_ref().filter(|_| !std::mem::replace(&mut self.is_traced, true)) {
            let revision = call.route.revision().filter(|_| plan.is_some());
            trace.record_request(review.objects().len(), revision.map(RevisionId::as_str));
        }
        let answer = match plan {
            Some(plan) => {
                let (metrics, trace) = (call.metrics(), call.trace.as_deref());
                let records = Records { target: &call.target, metrics, trace, counted: &mut self.counted_objects };
                let cover = |reply| Ok(call.budget.cover_reply(&mut self.reservation, bytes, reply)?);
                review::convert(&review, plan, effort, records, cover)?
            }
            None if call.route == Route::Closed => review::refuse(&review, Verdict::Error, &why_no_plan(call)),
            None => review::refuse(&review, Verdict::NotRegistered, &why_no_plan(call)),
        };
        self.is_recorded = true;
        call.metrics().record_batch(review.objects().len());
        call.record(answer.direction, answer.verdict);
        Ok(json(take(&mut self.reservation).until_sent(answer.json)))
    }
}

impl Drop for ReviewJob {
    /// Counts a review that found no room, or that its client or the deadline did not wait for.
    fn drop(&mut self) {
        if !self.is_recorded {
            self.call.record(Direction::UNKNOWN, Verdict::Overloaded);
        }
    }
}

fn why_no_plan(Call { target, route, entry, .. }: &Call) -> String {
    match (route, entry.as_ref().map(|entry| &entry.failure)) {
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
