//! The ways of converting one object, from the best to the last resort.

use super::journey::Arrival;
use super::{ConvertError, Failure, Fault, Journey, Log, Outcome, Plan, Use, reply, version_of};
use crate::budget::{self, Allowance, Shortage};
use crate::document::{Node, RawJson};
use crate::preservation::Layout;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub text: RawJson<&'a str>,
    pub desired_api_version: &'a str,
    pub usage: Use,
}

/// Why an attempt gave nothing.
enum Setback {
    /// A rule, or the object itself, is at fault.
    Refused(Box<Failure>),
    /// The object as a whole is over a limit.
    TooLarge(Fault),
}

impl Request<'_> {
    fn error(&self, setback: Setback) -> ConvertError {
        let failure = match setback {
            Setback::Refused(failure) => failure,
            Setback::TooLarge(fault) => fault.into(),
        };
        ConvertError::new(self.text, version_of(self.desired_api_version), failure)
    }

    /// Appends the object, unless the apiserver would refuse it.
    fn write(&self, mut object: Node<'_>, out: &mut Vec<u8>) -> Result<(), Setback> {
        if let Some(root) = object.as_object() {
            *root.slot("apiVersion") = Node::string(self.desired_api_version);
            let metadata = root.slot("metadata");
            if metadata.is_null() {
                *metadata = Node::implied_object();
            }
        }
        let start = out.len();
        object.write(out);
        reply::check(&mut object, &out[start..]).map_err(Setback::TooLarge)
    }
}

impl Plan {
    pub(super) fn convert_text(
        &self,
        request: Request<'_>,
        out: &mut Vec<u8>,
        log: Option<&mut Log>,
    ) -> Result<Outcome<'_>, ConvertError> {
        let (start, mut allowance) = (out.len(), Allowance::OBJECT);
        let (result, shortage) = budget::within(&mut allowance, || self.convert_whole(request, out, log));
        let setback = match (result, shortage) {
            (_, Some(shortage)) => Setback::TooLarge(shortage.into()),
            (Err(setback), None) => setback,
            (Ok(outcome), None) => return Ok(outcome),
        };
        out.truncate(start);
        let is_view = self.preserving.is_some() && version_of(request.desired_api_version) != self.storage;
        if is_view && matches!(setback, Setback::TooLarge(_)) {
            let mut allowance = Allowance { work: Allowance::OBJECT.work / 2, ..Allowance::OBJECT };
            match budget::within(&mut allowance, || self.convert_in_part(request, out)) {
                (Some(outcome), None | Some(Shortage::Work)) => return Ok(outcome),
                _ => out.truncate(start),
            }
        }
        Err(request.error(setback))
    }

    /// `None` if the allowance is too small, or only the last resort is left.
    pub(super) fn try_text(
        &self,
        request: Request<'_>,
        out: &mut Vec<u8>,
        allowance: &mut Allowance,
    ) -> Option<Result<Outcome<'_>, ConvertError>> {
        let start = out.len();
        match budget::within(allowance, || self.convert_whole(request, out, None)) {
            (Ok(outcome), None) => Some(Ok(outcome)),
            (Err(refused @ Setback::Refused(_)), None) => Some(Err(request.error(refused))),
            _ => {
                out.truncate(start);
                None
            }
        }
    }

    fn convert_whole(
        &self,
        request: Request<'_>,
        out: &mut Vec<u8>,
        mut log: Option<&mut Log>,
    ) -> Result<Outcome<'_>, Setback> {
        let Request { text, usage, .. } = request;
        let (to, mut outcome, mut layout) =
            (version_of(request.desired_api_version), Outcome::default(), Layout::Leaves);
        let (bytes, refused) = (budget::bytes_left(), |fault: Fault| Setback::Refused(fault.into()));
        loop {
            budget::start_over(bytes);
            let (mut object, ends) = self.read(text, to, &mut outcome).map_err(refused)?;
            let in_place = || self.position(to).filter(|_| usage == Use::Refresh).map(|own| (own, own));
            let Some(ends) = ends.or_else(in_place) else { return request.write(object, out).map(|()| outcome) };
            if let Some(log) = &mut log {
                log.faults.clear();
            }
            let mut journey = Journey::new(self, text.get().len(), log.as_deref_mut());
            journey.outcome = outcome;
            let arrival =
                journey.travel(&mut object, ends, layout, usage == Use::Apiserver).map_err(Setback::Refused)?;
            layout = match (arrival, layout) {
                (Arrival::Overflowing, Layout::Leaves) => Layout::Subtrees,
                (Arrival::Overflowing, Layout::Subtrees) => Layout::Bare,
                (Arrival::Overflowing, Layout::Bare) | (Arrival::Whole, _) => {
                    if arrival == Arrival::Overflowing {
                        journey.give_up_preserving(&mut object).map_err(refused)?;
                    }
                    return request.write(object, out).map(|()| journey.outcome.named_by(outcome));
                }
            };
        }
    }

    /// A view that is marked incomplete. It has what the rules give while there is work left, and no kept data.
    fn convert_in_part(&self, request: Request<'_>, out: &mut Vec<u8>) -> Option<Outcome<'_>> {
        let mut outcome = Outcome::default();
        let (mut object, ends) = self.read(request.text, version_of(request.desired_api_version), &mut outcome).ok()?;
        let mut journey = Journey::new(self, request.text.get().len(), None);
        journey.outcome = outcome;
        journey.travel_without_kept_data(&mut object, ends?).ok()?;
        reply::leave_out_deepest(&mut object);
        journey.give_up_preserving(&mut object).ok()?;
        request.write(object, out).ok().map(|()| journey.outcome.named_by(outcome))
    }
}
