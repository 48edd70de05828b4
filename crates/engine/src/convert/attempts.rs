//! The ways of converting one object, from the best to the last resort.

use super::run::Arrival;
use super::{ConvertError, ConvertErrorKind};
use crate::budget::{self, Allowance, Shortage};
use crate::document::{Node, RawJson, parse_resource};
use crate::error::{RuleError, ValueError};
use crate::plan::{Conversion, Log, Outcome, Plan, reply, version_of};
use crate::preservation::Layout;

pub(super) const NOT_AN_OBJECT: &str = "it is not a JSON object";

/// What a conversion is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Conversion,
    Apiserver,
    Refresh,
}

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub text: RawJson<&'a str>,
    pub desired_api_version: &'a str,
    pub usage: Use,
}

/// Why an attempt gave nothing.
enum AttemptError {
    /// A rule, or the object itself, is wrong.
    Refused(ConvertErrorKind, Box<RuleError>),
    /// The object as a whole is over a limit.
    TooLarge(ValueError),
}

fn refused<E: Into<Box<RuleError>>>(kind: ConvertErrorKind) -> impl Fn(E) -> AttemptError {
    move |cause| AttemptError::Refused(kind, cause.into())
}

impl Request<'_> {
    fn error(&self, error: AttemptError) -> ConvertError {
        let (kind, cause) = match error {
            AttemptError::Refused(kind, cause) => (kind, cause),
            AttemptError::TooLarge(error) => (ConvertErrorKind::TooLarge, error.into()),
        };
        ConvertError::new(self.text, version_of(self.desired_api_version), kind, cause)
    }

    /// Appends the object, unless the apiserver would refuse it.
    fn write(&self, mut object: Node<'_>, out: &mut Vec<u8>) -> Result<(), AttemptError> {
        if let Some(root) = object.as_object() {
            *root.slot("apiVersion") = Node::string(self.desired_api_version);
            let metadata = root.slot("metadata");
            if metadata.is_null() {
                *metadata = Node::implied_object();
            }
        }
        let start = out.len();
        object.write_from(self.text.get(), out);
        reply::check(&mut object, &out[start..]).map_err(AttemptError::TooLarge)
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
        let error = match (result, shortage) {
            (_, Some(shortage)) => AttemptError::TooLarge(shortage.into()),
            (Err(error), None) => error,
            (Ok(outcome), None) => return Ok(outcome),
        };
        out.truncate(start);
        let is_view = self.preserving.is_some() && version_of(request.desired_api_version) != self.storage;
        if is_view && matches!(error, AttemptError::TooLarge(_)) {
            let mut allowance = Allowance { work: Allowance::OBJECT.work / 2, ..Allowance::OBJECT };
            match budget::within(&mut allowance, || self.convert_in_part(request, out)) {
                (Some(outcome), None | Some(Shortage::Work)) => return Ok(outcome),
                _ => out.truncate(start),
            }
        }
        Err(request.error(error))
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
            (Err(refused @ AttemptError::Refused(..)), None) => Some(Err(request.error(refused))),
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
    ) -> Result<Outcome<'_>, AttemptError> {
        let Request { text, usage, .. } = request;
        let (to, mut outcome, mut layout) =
            (version_of(request.desired_api_version), Outcome::default(), Layout::Leaves);
        let bytes = budget::bytes_left();
        loop {
            budget::start_over(bytes);
            let (mut object, ends) = self.read(text, to, &mut outcome)?;
            let in_place = || self.position(to).filter(|_| usage == Use::Refresh).map(|own| (own, own));
            let Some(ends) = ends.or_else(in_place) else { return request.write(object, out).map(|()| outcome) };
            if let Some(log) = &mut log {
                **log = Log::default();
            }
            let mut conversion = Conversion::new(self, text.get().len(), log.as_deref_mut());
            conversion.outcome = outcome;
            let arrival = conversion
                .run_to(&mut object, ends, layout, usage == Use::Apiserver)
                .map_err(refused(ConvertErrorKind::Value))?;
            layout = match (arrival, layout) {
                (Arrival::Overflowing, Layout::Leaves) => Layout::Subtrees,
                (Arrival::Overflowing, Layout::Subtrees) => Layout::Bare,
                (Arrival::Overflowing, Layout::Bare) | (Arrival::Whole, _) => {
                    if arrival == Arrival::Overflowing {
                        conversion.give_up_preserving(&mut object).map_err(refused(ConvertErrorKind::TooLarge))?;
                    }
                    return request.write(object, out).map(|()| conversion.outcome.named_by(outcome));
                }
            };
        }
    }

    /// Parses an object, and finds the two ends of its route unless it is already at `to`.
    fn read<'p, 'a>(
        &'p self,
        text: RawJson<&'a str>,
        to: &str,
        outcome: &mut Outcome<'p>,
    ) -> Result<(Node<'a>, Option<(usize, usize)>), AttemptError> {
        let malformed = |reason: &'static str| refused(ConvertErrorKind::NotAnObject)(ValueError::new(reason));
        let mut object = parse_resource(text, |api_version| {
            let hops = self.hops(self.position(version_of(api_version))?, self.position(to)?);
            Some(&self.direction(*hops.first()?).shape)
        })
        .ok_or_else(|| malformed(NOT_AN_OBJECT))?;
        let api_version = object.find(&["apiVersion"]).and_then(|found| found.as_str());
        let from = version_of(api_version.as_deref().ok_or_else(|| malformed("it has no apiVersion"))?);
        let name = |version: &str| self.position(version).map(|position| self.versions[position].name.as_str());
        (outcome.from, outcome.to) = (name(from), name(to));
        let known = |version: &str| {
            let error =
                || ValueError::new("the config has no rules for this version; add it as a spoke").showing(version);
            self.position(version).ok_or_else(error).map_err(refused(ConvertErrorKind::UnknownVersion))
        };
        let ends = if from == to { None } else { Some((known(from)?, known(to)?)) };
        Ok((object, ends))
    }

    /// A view that is marked incomplete. It has what the rules give while there is work left, and no kept data.
    fn convert_in_part(&self, request: Request<'_>, out: &mut Vec<u8>) -> Option<Outcome<'_>> {
        let mut outcome = Outcome::default();
        let (mut object, ends) = self.read(request.text, version_of(request.desired_api_version), &mut outcome).ok()?;
        let mut conversion = Conversion::new(self, request.text.get().len(), None);
        conversion.outcome = outcome;
        conversion.run_without_kept_data(&mut object, ends?).ok()?;
        reply::leave_out_deepest(&mut object);
        conversion.give_up_preserving(&mut object).ok()?;
        request.write(object, out).ok().map(|()| conversion.outcome.named_by(outcome))
    }
}
