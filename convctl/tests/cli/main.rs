//! Runs the built `convctl` on files in a scratch directory.

mod checks;
mod clusters;
mod convert;
mod diff;
mod files;
mod findings;
mod fuzz;
mod golden;
mod init;
mod manifests;
mod plan;
mod project;
mod rehub;
mod round_trips;
mod sketch;
mod suggest;
mod tutorial;
mod usage;
