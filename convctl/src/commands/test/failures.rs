//! What is done with the issues of a report: they are listed with file and line, or their objects are saved.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::report::{Issue, Outcome, Report, SampleReport};
use crate::findings::{FileFinding, Level};
use crate::yaml::{self, Document};

const MAX_NAME_CHARS: usize = 100;

/// An issue is shown at its sample if that is a file, or else at its rule.
pub fn findings(report: &Report, config: &Document) -> Vec<FileFinding> {
    let (mut found, whole) = (Vec::new(), config.location("/spec/spokes"));
    for sample in &report.samples {
        let issues = sample.paths.iter().flat_map(|path| &path.issues);
        let issues =
            issues.map(|it| (if it.kind.outcome() >= Outcome::Fail { Level::Error } else { Level::Notice }, it));
        let others = sample
            .all_warnings()
            .map(|it| (Level::Warning, it))
            .chain(sample.all_notices().map(|it| (Level::Notice, it)));
        for (level, issue) in issues.chain(others) {
            let at_rule =
                || issue.used.as_ref().map_or(whole.clone(), |used| config.location(&format!("/spec{}", used.at)));
            let Issue { field, from, to, detail, kind, .. } = issue;
            let example = issue.object.as_ref().map(|object| format!("; as with {object}")).unwrap_or_default();
            let message = format!("{}: {field} ({from} -> {to}): {detail}{example}", sample.file);
            found.push(FileFinding::new(
                sample.location.clone().unwrap_or_else(at_rule),
                level,
                &kind.to_string(),
                message,
            ));
        }
    }
    for rule in report.rule_coverage.iter().filter(|rule| rule.matched_samples == 0) {
        let level = if rule.is_served { Level::Warning } else { Level::Notice };
        found.push(FileFinding::new(
            whole.clone(),
            level,
            "unused-rule",
            format!("{} acted on no object", rule.rule_id),
        ));
    }
    for (level, texts) in [(Level::Warning, &report.warnings), (Level::Notice, &report.notices)] {
        found.extend(texts.iter().map(|text| FileFinding::new(whole.clone(), level, "run", text)));
    }
    found
}

/// A file for each object that failed, which `--samples` can read.
pub fn record(directory: &Path, samples: &[SampleReport]) -> Result<()> {
    let mut names = BTreeSet::new();
    for sample in samples {
        let failures =
            sample.paths.iter().flat_map(|path| &path.issues).filter(|it| it.kind.outcome() >= Outcome::Fail);
        let objects = failures.filter_map(|issue| sample.object.as_ref().or(issue.object.as_ref()));
        for text in objects.map(yaml::to_text).collect::<Result<BTreeSet<_>>>()? {
            let label = sample.file.trim_end_matches(".yaml").chars().take(MAX_NAME_CHARS);
            let stem: String = label.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
            let mut candidates = (1..=usize::MAX).map(|number| format!("{stem}-{number}.yaml"));
            let is_free = |name: &String| !fs::read_to_string(directory.join(name)).is_ok_and(|other| other != text);
            let path =
                directory.join(candidates.find(|name| is_free(name) && names.insert(name.clone())).unwrap_or_default());
            fs::create_dir_all(directory)
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
