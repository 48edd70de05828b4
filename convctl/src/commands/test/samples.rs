//! The objects that a user supplies.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::pairs::Pairs;
use super::report::{Issue, IssueType, PathReport, SampleReport};
use super::trip::{Tester, admit};
use crate::input::TargetFile;
use crate::versions::{Version, version_of};
use crate::yaml;

pub struct Sample {
    /// Its file's path below the directory of samples, or its name in the cluster.
    label: String,
    version: String,
    object: Value,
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
        for document in yaml::read_objects(&file)?.into_iter().filter(|document| target.defines(&document.value)) {
            document.warn_of_repeated_keys();
            let version = version_of(&document.value)
                .with_context(|| format!("{}: the object has no apiVersion; add one", document.place()))?;
            samples.push(Sample { label: label.clone(), version: version.to_owned(), object: document.value });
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

pub fn live_label(object: &Value) -> String {
    let parts = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
    format!("cluster:{}", parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
}

impl Sample {
    pub fn live(version: &str, object: Value) -> Self {
        Self { label: live_label(&object), version: version.to_owned(), object }
    }

    pub fn test(&self, tester: &Tester<'_>, pairs: &Pairs<'_>) -> SampleReport {
        let mut report = SampleReport::new(self.label.clone(), &self.version);
        if let Some(from) = pairs.version(&self.version) {
            let mut object = self.object.clone();
            report.warnings = Self::admit(from, &mut object);
            report.paths = pairs.destinations(from).iter().map(|to| tester.round_trip(&object, from, to)).collect();
        } else {
            let mut path = PathReport::new(&self.version, tester.plan.hub());
            let detail = format!("{} is not a served version with rules; correct the apiVersion", self.version);
            path.add(IssueType::Error, "(sample)", detail);
            report.paths.push(path);
        }
        for issue in report.paths.iter_mut().flat_map(|path| &mut path.issues) {
            issue.sample = Some(self.label.clone());
        }
        SampleReport::count_rules(&mut report.matches, &report.paths);
        report
    }

    /// Returns what the apiserver would drop from the sample, or reject it for.
    fn admit(version: &Version, object: &mut Value) -> Vec<Issue> {
        let name = &version.name;
        let dropped = admit(version, object).into_iter();
        let dropped = dropped.map(|field| (field.to_string(), format!("{name} does not declare it, so it is dropped")));
        let violations = version.schema.validate(object).into_iter();
        let rejected = violations.map(|fault| (fault.path, format!("in {name} it {}", fault.message)));
        dropped
            .chain(rejected)
            .map(|(field, detail)| Issue::new(IssueType::InvalidSample, field, name, name, detail))
            .collect()
    }
}
