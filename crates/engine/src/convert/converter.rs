//! The whole of a conversion webhook but for HTTP: a CRD and rules in, and reviews answered.

use serde::Serialize;

use super::{ConvertError, ReplyTooLarge, Review};
use crate::compile::analyze;
use crate::finding::Finding;
use crate::language::Rules;
use crate::plan::Plan;
use crate::schema::{Schemas, UnnamedVersion};

/// Answers the ConversionReviews of one CRD. It is immutable, so threads can share one.
#[derive(Debug)]
pub struct Converter {
    plan: Plan,
    warnings: Vec<Finding>,
}

/// Why there is no [`Converter`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The CRD cannot be serialised as JSON.
    #[error("cannot read the CRD: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// A version of the CRD has no name.
    #[error(transparent)]
    UnnamedVersion(#[from] UnnamedVersion),
    /// The rules do not fit the CRD. These are the findings that are errors, each with its code and its remedy.
    #[error("the rules do not fit the CRD:{}", .0.iter().map(|error| ["\n  ", &error.to_string()].concat()).collect::<String>())]
    InvalidRules(Vec<Finding>),
}

/// The reply to one review.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// Send it as `application/json` with the status 200, even after an error: only then does the user see the message.
    pub body: Vec<u8>,
    /// Why the reply is a `Failure`, if it is one.
    pub error: Option<ReviewError>,
}

/// Why a review was answered with a `Failure`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// The first object that cannot be converted.
    #[error(transparent)]
    Object(#[from] ConvertError),
    /// The reply would be too large.
    #[error(transparent)]
    TooLarge(#[from] ReplyTooLarge),
}

impl Converter {
    /// Checks `rules` against a CustomResourceDefinition, which may be k8s-openapi's type or a `serde_json::Value`.
    pub fn new(crd: &impl Serialize, rules: &Rules) -> Result<Self, SetupError> {
        let analysis = analyze(rules, &Schemas::of_crd(&serde_json::to_value(crd)?)?);
        let (errors, warnings) = analysis.findings.into_iter().partition(Finding::is_error);
        analysis.plan.map(|plan| Self { plan, warnings }).ok_or(SetupError::InvalidRules(errors))
    }

    /// Answers the body of a request. The error is for a body that is not a ConversionReview, which deserves a 400.
    pub fn answer(&self, request: &[u8]) -> Result<Answer, serde_json::Error> {
        let review = Review::parse(request)?;
        let reply: Result<_, ReviewError> = review.reply(|_, object, out| {
            self.plan.convert_for_apiserver(object, review.desired_api_version(), out)?;
            Ok(())
        });
        Ok(match reply {
            Ok(body) => Answer { body, error: None },
            Err(error) => Answer { body: review.refusal(&error.to_string()), error: Some(error) },
        })
    }

    /// What may surprise the author of the rules. Log these once.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// For converting single objects, as in a test.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}
