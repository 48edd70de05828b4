//! Converts objects with a plan: one at a time, or all those of a ConversionReview.

mod attempts;
mod converter;
mod error;
mod guard;
mod object;
mod ownership;
mod review;
mod run;
#[cfg(test)]
mod tests;

pub use converter::{Answer, Converter, ReviewError, SetupError};
pub use error::{ConvertError, ConvertErrorKind};
pub use review::{ReplyTooLarge, Review};
