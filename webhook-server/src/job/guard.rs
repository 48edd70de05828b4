//! Answers the preservation guard on a thread of its own, within the memory budget.

use std::sync::Arc;

use conversion_serving::Reservation;
use tokio_util::sync::CancellationToken;

use super::{Call, Reply, json, malformed, unanswered};
use crate::{
    effort::{LIGHT, Stop},
    guard::{MAX_PARSED_BYTES, Request},
};

const KIND: &str = "an AdmissionReview";

pub struct GuardJob {
    pub call: Call,
    pub body: Vec<u8>,
    pub reservation: Reservation,
}

impl GuardJob {
    pub async fn run(self) -> Reply {
        let share = Arc::clone(self.call.share());
        let answered = share.set_apart(self.body.len(), self.call.started, move |abandoned| self.answer(abandoned));
        answered.await.flatten().unwrap_or_else(unanswered)
    }

    fn answer(self, abandoned: &CancellationToken) -> Result<Reply, Stop> {
        let Self { call, body, mut reservation } = self;
        let request = match Request::parse(&body) {
            Ok(request) => request,
            Err(error) => return Ok(malformed(KIND, &error)),
        };
        // The newest rules may never be wired, and must not decide what is kept.
        let plan = call.entry.as_ref().and_then(|entry| entry.plan(entry.wired.as_ref().unwrap_or(&call.route)));
        let (plan, memory) = request.size_up(plan.map(Arc::as_ref));
        let apart = call.apart(body.len(), abandoned);
        if memory > MAX_PARSED_BYTES {
            return Err(Stop::TooLarge);
        }
        // Two large updates of one target would leave no memory for the others.
        let turn = (memory > MAX_PARSED_BYTES / 4).then(|| apart.share.turn_for_full_allowance());
        let parsed = apart.reserve(memory)?;
        let answer = if plan.is_none_or(|plan| request.fits(plan, LIGHT)) {
            request.answer(plan)
        } else {
            apart.with_full_allowance(turn, || request.answer(plan))?
        };
        drop(parsed);
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => return Ok(malformed(KIND, &error)),
        };
        call.budget.cover_reply(&mut reservation, body.len(), answer.json.len())?;
        call.metrics().record_guarded(answer.is_repair, answer.dropped);
        Ok(json(reservation.until_sent(answer.json)))
    }
}
