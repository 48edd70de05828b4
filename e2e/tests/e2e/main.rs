//! End-to-end tests. They are one binary so that they link once and share clusters.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail the test, like the tests themselves")]

mod admission;
mod admission_setup;
mod adoption;
mod assignment;
mod backup;
mod certificates;
mod chart;
mod configs;
mod convctl;
mod conversion;
mod crossplane;
mod crossplane_life;
mod guarded;
mod handover;
mod hooks;
mod kept;
mod kept_data;
mod laws;
mod lifecycle;
mod migration;
mod observability;
mod operator;
mod owners;
mod packaged;
mod preservation;
mod replacing;
mod replica;
mod revisions;
mod schemas;
mod servers;
mod testbed;
mod unwired;
