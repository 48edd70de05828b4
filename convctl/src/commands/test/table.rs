//! The report for a person to read.

use std::fmt::Write;

use anyhow::Result;

use super::report::{Fuzzing, Issue, Report, SampleReport};
use crate::output::{count, line, table};
use crate::yaml;

pub fn render(report: &Report) -> Result<String> {
    let Report { meta, samples, .. } = report;
    let mut text =
        format!("{} {}, config {}, hub {}\n", meta.resource_kind, meta.resource, meta.config, meta.hub_version);
    if let Some(Fuzzing { objects, seed }) = meta.fuzz {
        writeln!(text, "{} of each version, from seed {seed}", count(objects as usize, "generated object"))?;
    }
    meta.sampled.iter().try_for_each(|sampled| writeln!(text, "{sampled}"))?;
    write!(text, "\n{}", table(["SAMPLE", "FROM", "TO", "RESULT", "NOTE"], samples.iter().flat_map(rows)))?;
    text += &section("ISSUES", samples, |sample| sample.paths.iter().flat_map(|path| &path.issues).collect())?;
    text += &section("WARNINGS", samples, |sample| sample.all_warnings().collect())?;
    text += &section("NOTICES", samples, |sample| sample.all_notices().collect())?;
    if !report.rule_coverage.is_empty() {
        let rows =
            report.rule_coverage.iter().map(|rule| [rule.rule_id.clone(), count(rule.matched_samples, "object")]);
        write!(text, "\n{}", table(["RULE", "ACTED ON"], rows))?;
    }
    report.warnings.iter().try_for_each(|warning| writeln!(text, "\nWARNING: {}", line(warning)))?;
    report.notices.iter().try_for_each(|notice| writeln!(text, "\nNOTICE: {}", line(notice)))?;
    writeln!(text, "\n{}", report.summary)?;
    Ok(text)
}

fn rows(sample: &SampleReport) -> impl Iterator<Item = [String; 5]> {
    sample.paths.iter().map(|path| {
        let note = match path.unconvertible {
            0 => String::new(),
            values => format!("unconvertible values preserved: {values}"),
        };
        [sample.file.clone(), path.from.clone(), path.to.clone(), path.result.to_string(), note]
    })
}

fn section(title: &str, samples: &[SampleReport], issues: fn(&SampleReport) -> Vec<&Issue>) -> Result<String> {
    let mut text = String::new();
    for sample in samples {
        for (position, issue) in issues(sample).into_iter().enumerate() {
            if position == 0 {
                writeln!(text, "{}", sample.file)?;
            }
            writeln!(text, "  {}", line(&issue.to_string()))?;
            if let Some(object) = &issue.object {
                yaml::to_text(object)?.lines().try_for_each(|line| writeln!(text, "      {line}"))?;
            }
        }
    }
    Ok(if text.is_empty() { text } else { format!("\n{title}\n{text}") })
}
