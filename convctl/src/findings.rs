//! Findings with a file and a line, in the formats that CI systems read. Users' text stays text in each.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};
use std::io::Write;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use crate::output::{self, count, line};
use crate::yaml::Location;

/// GitHub takes 1 MiB of summary for a step, and 64 KiB for a comment.
const MAX_ROWS: usize = 200;
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Debug, Serialize)]
pub struct FileFinding {
    #[serde(flatten)]
    pub location: Location,
    #[serde(rename = "severity")]
    pub level: Level,
    pub code: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Notice,
}

/// How a command prints a report that has findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Github,
    Sarif,
    Markdown,
}

#[derive(Clone, Copy, Debug)]
pub enum CiFormat {
    Github,
    Sarif,
    Markdown,
}

impl Format {
    pub fn for_ci(self) -> Option<CiFormat> {
        match self {
            Self::Table | Self::Json => None,
            Self::Github => Some(CiFormat::Github),
            Self::Sarif => Some(CiFormat::Sarif),
            Self::Markdown => Some(CiFormat::Markdown),
        }
    }
}

impl FileFinding {
    pub fn new(location: Location, level: Level, code: &str, message: impl Into<String>) -> Self {
        Self { location, level, code: code.to_owned(), message: message.into() }
    }
}

impl fmt::Display for FileFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&line(&format!("{}: {}[{}]: {}", self.location, self.level, self.code, self.message)))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Notice => "notice",
        })
    }
}

/// `1 error, 0 warnings, 2 notices`.
pub fn totals(findings: &[FileFinding]) -> String {
    let of = |level: Level| count(findings.iter().filter(|it| it.level == level).count(), &level.to_string());
    [Level::Error, Level::Warning, Level::Notice].map(of).join(", ")
}

impl CiFormat {
    /// `Github` also appends to the job's summary.
    pub fn render(self, title: &str, findings: &[FileFinding]) -> Result<String> {
        match self {
            Self::Github => {
                if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
                    let (file, table) =
                        (fs::File::options().append(true).create(true).open(path), markdown(title, findings)?);
                    file.and_then(|mut file| writeln!(file, "{table}"))
                        .context("cannot append to $GITHUB_STEP_SUMMARY")?;
                }
                let summary = format!("convctl {}: {}\n", line(title).replace("##[", "## ["), totals(findings));
                Ok(findings.iter().map(workflow_command).chain([summary]).collect())
            }
            Self::Sarif => sarif(title, findings),
            Self::Markdown => markdown(title, findings),
        }
    }

    pub fn print(self, title: &str, findings: &[FileFinding]) -> Result<()> {
        output::print(&self.render(title, findings)?)
    }
}

fn workflow_command(FileFinding { location, level, code, message }: &FileFinding) -> String {
    let data = |text: &str| line(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"));
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let (file, title) = (property(&location.file), property(code));
    format!("::{level} file={file},line={},col={},title={title}::{}\n", location.line, location.column, data(message))
}

fn sarif(title: &str, findings: &[FileFinding]) -> Result<String> {
    // Braces mark a placeholder, and brackets before a parenthesis a link.
    let text = |text: &str| json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")});
    let result = |FileFinding { location, level, code, message }: &FileFinding| {
        let uri = utf8_percent_encode(&location.file, ESCAPED_IN_URI).to_string();
        let region = json!({"startLine": location.line, "startColumn": location.column});
        json!({
            "ruleId": code,
            "level": if *level == Level::Notice { "note".to_owned() } else { level.to_string() },
            "message": text(message),
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        })
    };
    let codes: BTreeSet<&String> = findings.iter().map(|it| &it.code).collect();
    let rules: Vec<_> = codes.into_iter().map(|code| json!({"id": code})).collect();
    let run = json!({
        "tool": {"driver": {"name": "convctl", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "automationDetails": {"description": text(title)},
        "columnKind": "unicodeCodePoints",
        "results": findings.iter().map(result).collect::<Vec<_>>(),
    });
    output::json(&json!({"version": "2.1.0", "runs": [run]}))
}

fn markdown(title: &str, findings: &[FileFinding]) -> Result<String> {
    let mut text = format!("### convctl {}\n\n{}.\n", code_span(title), totals(findings));
    if !findings.is_empty() {
        text += "\n| Level | Code | Place | Message |\n|---|---|---|---|\n";
    }
    let mut gravest_first: Vec<&FileFinding> = findings.iter().collect();
    gravest_first.sort_by_key(|it| it.level);
    for FileFinding { location, level, code, message } in gravest_first.into_iter().take(MAX_ROWS) {
        let [place, message] =
            [&format!("{}:{}", location.file, location.line), message].map(|it| code_span(it).replace('|', r"\|"));
        writeln!(text, "| {level} | {code} | {place} | {message} |")?;
    }
    if let rest @ 1.. = findings.len().saturating_sub(MAX_ROWS) {
        writeln!(text, "\nAnd {rest} more, which `-o json` lists.")?;
    }
    Ok(text)
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

/// Only in code does Markdown make nothing of links, mentions and HTML.
fn code_span(text: &str) -> String {
    let fence = fence(text, 1);
    format!("{fence} {} {fence}", line(text))
}

pub fn code_block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{text}{fence}\n")
}
