//! Reads the objects that a user supplies in files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::input::TargetFile;
use crate::versions::version_of;
use crate::yaml::{self, Location};

pub struct Sample {
    /// Its file's path below the directory of samples, or its name in the cluster.
    pub label: String,
    pub version: String,
    pub object: Value,
    /// If it is from a file.
    pub location: Option<Location>,
}

impl Sample {
    /// Whether the two have one name, and so are taken for one object.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|sample| &sample.object["metadata"]);
        own["name"].is_string() && own["name"] == other["name"] && own["namespace"] == other["namespace"]
    }
}

/// Every object of the target's kind in a file, or under a directory apart from the `recordings`.
pub fn read(root: &Path, recordings: Option<&Path>, target: &TargetFile) -> Result<Vec<Sample>> {
    let canonical = |path: &Path| fs::canonicalize(path).ok();
    let recordings = recordings.and_then(canonical);
    ensure!(recordings.is_none() || recordings != canonical(root), "keep the recordings in a directory of their own");
    let (base, files) = match root.parent().filter(|_| !root.is_dir()) {
        Some(parent) => (parent, vec![root.to_owned()]),
        None => (root, manifests_under(root, &|directory| recordings.is_none() || canonical(directory) != recordings)?),
    };
    let mut samples = Vec::new();
    for file in files {
        let label = file.strip_prefix(base)?.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let objects = yaml::read_objects(&file)?.into_iter().inspect(|object| target.warn_if_misspelt(object));
        for document in objects.filter(|document| target.defines(&document.value)) {
            document.warn_of_repeated_keys();
            let version = version_of(&document.value)
                .with_context(|| format!("{}: the object has no apiVersion; add one", document.place()))?;
            let (version, location) = (version.to_owned(), Some(document.location("")));
            samples.push(Sample { label: label.clone(), version, object: document.value, location });
        }
    }
    let (kind, group) = (target.object_kind(), target.group());
    ensure!(!samples.is_empty(), "{} holds no {kind} of the group {group}", yaml::file_name(root));
    Ok(samples)
}

/// The YAML and JSON files, in the order of their names. A link to a directory is not followed.
pub fn manifests_under(directory: &Path, enter: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let entries: Result<Vec<_>, _> = fs::read_dir(directory).and_then(Iterator::collect);
    let mut entries = entries.with_context(|| format!("cannot read the directory {}", directory.display()))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.path();
        let has_extension = |wanted: &&str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
        if entry.file_type()?.is_dir() {
            if enter(&path) {
                files.extend(manifests_under(&path, enter)?);
            }
        } else if ["yaml", "yml", "json"].iter().any(has_extension) {
            files.push(path);
        }
    }
    Ok(files)
}
