//! Running a tool to its end.

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The command's standard output. If it fails, the error holds all that it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program} failed ({}): {stderr}{stdout}", output.status);
    Ok(stdout.into_owned())
}
