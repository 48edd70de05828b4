//! Reads files as they are at a Git revision, with no checkout.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::tree::{Exclusions, Inventory, may_hold_manifests, tidy};
use crate::output::line;
use crate::workers::Workers;
use crate::yaml::Source;

/// Of the files at or under `paths`, which are relative to the working directory. No revision is the working tree.
pub fn inventory(
    revision: Option<&str>,
    paths: &[PathBuf],
    exclusions: &Exclusions,
    workers: &Workers,
) -> Result<Inventory> {
    let is_excluded = exclusions.matcher()?;
    let is_named = |path: &Path| paths.iter().any(|it| tidy(it) == path);
    let is_wanted = |path: &Path| (may_hold_manifests(path) || is_named(path)) && !is_excluded(path, false);
    let Some(revision) = revision else {
        let listing =
            git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"], paths, Stdio::null())?;
        let mut files: Vec<PathBuf> = records(&listing).map(PathBuf::from).collect();
        files.retain(|path| is_wanted(path) && path.is_file() && !path.is_symlink());
        files.sort();
        files.dedup();
        return Inventory::of_files(&files, workers);
    };
    let tree = git(&["rev-parse", "--verify", "--end-of-options"], &[format!("{revision}^{{tree}}")], Stdio::null())
        .with_context(|| {
            format!("cannot find the revision `{}`; in a shallow clone, fetch it first", line(revision))
        })?;
    let listing = git(&["ls-tree", "-r", "-z", String::from_utf8(tree)?.trim(), "--"], paths, Stdio::null())?;
    let (mut files, mut requests) = (Vec::new(), tempfile::tempfile()?);
    for (about, path) in records(&listing).filter_map(|record| record.split_once('\t')) {
        if let ["100644" | "100755", _, id] = about.split(' ').collect::<Vec<_>>()[..]
            && is_wanted(Path::new(path))
        {
            writeln!(requests, "{id}")?;
            files.push(PathBuf::from(path));
        }
    }
    requests.rewind()?;
    let batch = git(&["cat-file", "--batch=%(objectsize)"], &[""; 0], requests.into())?;
    let (mut rest, mut contents) = (&batch[..], HashMap::new());
    for path in &files {
        let content =
            next_blob(&mut rest).with_context(|| format!("Git lacks {} at {revision}; fetch it", path.display()))?;
        contents.insert(path.as_path(), content);
    }
    Inventory::of(&files, &|path| Source::from_bytes(path.display().to_string(), contents[path]), workers)
}

/// Each is its size on a line, its bytes, and a line break.
fn next_blob<'b>(batch: &mut &'b [u8]) -> Option<&'b [u8]> {
    let (size, rest) = batch.split_at(batch.iter().position(|byte| *byte == b'\n')? + 1);
    let (content, rest) = rest.split_at_checked(str::from_utf8(size).ok()?.trim().parse().ok()?)?;
    *batch = rest.get(1..)?;
    Some(content)
}

fn records(listing: &[u8]) -> impl Iterator<Item = &str> {
    listing.split(|byte| *byte == 0).filter_map(|record| str::from_utf8(record).ok())
}

fn git(command: &[&str], operands: &[impl AsRef<OsStr>], input: Stdio) -> Result<Vec<u8>> {
    let output = Command::new("git").arg("--literal-pathspecs").args(command).args(operands).stdin(input).output();
    let output = output.context("cannot run git; install it")?;
    ensure!(output.status.success(), "git {}: {}", command[0], line(String::from_utf8_lossy(&output.stderr).trim()));
    Ok(output.stdout)
}
