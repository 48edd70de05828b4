//! The engine through its public interface. One binary, so that it links once.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail the test, like the tests themselves")]

mod apiserver;
mod budgets;
mod cases;
mod cel;
mod claims;
mod converter;
mod declarations;
mod edits;
mod examples;
mod fixture;
mod kept;
mod language;
mod laws;
mod layers;
mod limits;
mod plans;
mod preservation;
mod reference;
