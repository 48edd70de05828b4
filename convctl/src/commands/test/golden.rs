//! Recorded conversions. `DIR/<version>/<sample's file>` holds what each object of that file becomes at that version.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::report::{Issue, IssueType, PathReport, SampleReport};

use crate::compare::{differences, quote};
use crate::samples::manifests_under;
use crate::views::without_kept_data;
use crate::{output, yaml};

/// Marks the files that may be replaced or removed, and names their format.
const HEADER: &str = "# Recorded by `convctl test --record` (format 1). Do not edit.\n";

pub fn record(directory: &Path, samples: &[SampleReport]) -> Result<()> {
    let mut files: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    for sample in samples {
        for path in sample.paths.iter().filter(|path| is_recorded(path)) {
            files.entry(file_of(directory, &sample.file, path)?).or_default().push(yaml::to_text(&recording(path))?);
        }
    }
    for file in files.keys() {
        let shown = file.display();
        ensure!(
            !file.exists() || is_ours(file),
            "{shown} is not a recording, so it stays; record into another directory"
        );
    }
    for (file, documents) in &files {
        let write = || {
            fs::create_dir_all(file.parent().unwrap_or(directory))?;
            fs::write(file, HEADER.to_owned() + &documents.join("---\n"))
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    for stale in recordings_except(directory, |file| files.contains_key(file))? {
        fs::remove_file(&stale).with_context(|| format!("cannot remove {}", stale.display()))?;
        output::tell(format_args!("removed {}, which no sample gives any more", stale.display()));
    }
    output::tell(format_args!("recorded {} in {}", output::count(files.len(), "file"), directory.display()));
    Ok(())
}

/// Adds an issue to each path whose result is not the recorded one.
pub fn compare(directory: &Path, samples: &mut [SampleReport]) -> Result<()> {
    ensure!(directory.is_dir(), "{} is not a directory; create it with --record", directory.display());
    let mut files: BTreeMap<PathBuf, Vec<&mut PathReport>> = BTreeMap::new();
    for SampleReport { file, paths, .. } in samples {
        for path in paths.iter_mut().filter(|path| is_recorded(path)) {
            files.entry(file_of(directory, file, path)?).or_default().push(path);
        }
    }
    for (file, paths) in &mut files {
        let recorded = if file.exists() { yaml::read_objects(file)? } else { Vec::new() };
        // An earlier release recorded nothing for a version that is not served.

        if paths.iter().filter(|path| path.is_served).count() == recorded.len() && !recorded.is_empty() {
            paths.retain(|path| path.is_served);
        }
        let (expected, shown) = (paths.len(), file.display());
        for (position, path) in paths.iter_mut().enumerate() {
            if recorded.len() != expected {
                let found = output::count(recorded.len(), "object");
                let detail = format!("{shown} has {found}, not {expected}; run --record");
                let mismatch =
                    Issue::new(IssueType::GoldenMismatch, "(recording)".to_owned(), &path.from, &path.to, detail);
                path.push(Issue { is_notice: !path.is_served, ..mismatch });
                continue;
            }
            for difference in differences(&without_kept_data(recorded[position].value.clone()), &recording(path)) {
                let (before, after) = (quote(difference.before), quote(difference.after));
                let detail = format!("recorded {before}, now {after}; if that is meant, run --record");
                path.add(IssueType::GoldenMismatch, difference.field.to_string(), detail);
            }
        }
    }
    for stale in recordings_except(directory, |file| files.contains_key(file))? {
        output::warn(format_args!("no sample gives {} any more; run --record to remove it", stale.display()));
    }
    Ok(())
}

fn is_recorded(path: &PathReport) -> bool {
    path.from != path.to
}

/// A refusal is recorded too, without its wording, which may change between releases. Kept data is left out: no client
/// sees it, and any change of a schema changes its stamp.
fn recording(path: &PathReport) -> Value {
    path.converted.clone().map_or_else(|| json!({"refused": true}), without_kept_data)
}

fn file_of(directory: &Path, sample: &str, path: &PathReport) -> Result<PathBuf> {
    let version = &path.to;
    ensure!(conversion_api::validation::is_object_name(version), "`{version}` cannot be the name of a version");
    let is_json = Path::new(sample).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    Ok(directory.join(version).join(if is_json { format!("{sample}.yaml") } else { sample.to_owned() }))
}

fn is_ours(file: &Path) -> bool {
    yaml::Source::read(file).is_ok_and(|source| source.text.starts_with(HEADER))
}

fn recordings_except(directory: &Path, is_current: impl Fn(&PathBuf) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = if directory.exists() { manifests_under(directory, &|_| true)? } else { Vec::new() };
    files.retain(|file| !is_current(file) && is_ours(file));
    Ok(files)
}
