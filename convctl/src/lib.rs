//! The command line for writing and testing conversion rules, and for retiring versions.
//!
//! `input` reads files into a config and a target, `cluster` reads the same from a cluster, each module of `commands`
//! does one job with them, and `output` and `diagnostic` print the result.

mod agreement;
mod cli;
mod cluster;
mod commands;
mod compare;
mod compose;
mod diagnostic;
mod findings;
mod generated;
mod hidden;
mod inference;
mod input;
mod learning;
mod leaves;
mod lifecycle;
mod output;
mod reference;
mod samples;
mod versions;
mod views;
mod workers;
mod yaml;

use std::process::ExitCode;

/// How a command that ran to its end turned out. One that could not run returns an error instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Passed,
    FoundProblems,
}

impl Verdict {
    fn passed_if(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::FoundProblems }
    }
}

/// Runs the command that the process's arguments name: 0 if it passed, 1 if it found problems, 2 if it could not run.
pub fn run() -> ExitCode {
    match cli::run() {
        Ok(Verdict::Passed) => ExitCode::SUCCESS,
        Ok(Verdict::FoundProblems) => ExitCode::from(1),
        Err(error) => {
            output::tell(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}
