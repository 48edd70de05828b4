//! Runs the built `convctl` on files in a scratch directory.

mod against;
mod checks;
mod clusters;
mod convert;
mod cookbook;
mod diff;
mod files;
mod findings;
mod fuzz;
mod golden;
mod help;
mod init;
mod learn;
mod manifests;
mod plan;
mod project;
mod rehub;
mod round_trips;
mod sketch;
mod suggest;
mod tutorial;
mod usage;
mod webhook;
