//! Results go to standard output; everything else goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;

use crate::yaml;

/// How a command prints a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}

impl ReportFormat {
    pub fn print(self, report: &impl Serialize, table: impl FnOnce() -> Result<String>) -> Result<()> {
        print(&if self == Self::Table { table()? } else { json(report)? })
    }
}

/// How a command prints an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ObjectFormat {
    Yaml,
    Json,
}

impl ObjectFormat {
    /// With sorted keys.
    pub fn render(self, object: &impl Serialize) -> Result<String> {
        let object = serde_json::to_value(object)?;
        match self {
            Self::Yaml => yaml::to_text(&object),
            Self::Json => json(&object),
        }
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A reader that has seen enough, such as `head`, does not change the exit code.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}

/// Left-aligned columns under a header.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        [header.map(str::to_owned)].into_iter().chain(rows).map(|row| row.map(|cell| line(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default());
    let render = |row: &[String; N]| {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(render).collect()
}

/// Someone else's text on one line, with nothing that a terminal would act on.
pub fn line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `text` as one argument of a POSIX shell's command.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// `1 error`, `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many are left out.
pub fn examples(all: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST: usize = 3;
    let mut all = all.into_iter();
    let named: Vec<String> = all.by_ref().take(MOST).map(|it| it.to_string()).collect();
    match all.count() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// `<namespace>/<name>`, or the name alone.
pub fn object_name(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

pub fn yes_or_no(is_so: bool) -> String {
    if is_so { "yes" } else { "no" }.to_owned()
}
