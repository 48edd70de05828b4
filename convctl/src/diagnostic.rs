//! A finding with its place in the config's file, shown as a compiler would show it.

use std::fmt;
use std::io::IsTerminal;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use conversion_engine::{Code, Finding, Severity};
use serde::Serialize;

use crate::findings::{self, FileFinding};
use crate::yaml::{Document, Source, Span};

/// A config in JSON may be all on one line, and the renderer would go through that line for each finding.
const MAX_QUOTED_LINE_BYTES: usize = 2000;

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub code: Code,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoke: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<usize>,
    /// The field of the converted objects that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
    pub line: usize,
    pub column: usize,
    #[serde(skip)]
    span: Span,
}

impl Diagnostic {
    pub fn error(source: &Source, span: Span, code: Code, message: String, remedy: impl Into<String>) -> Self {
        let (line, column) = source.position(span.start);
        let (severity, remedy) = (Severity::Error, remedy.into());
        Self { code, severity, spoke: None, rule: None, path: None, message, remedy, line, column, span }
    }

    pub fn of_finding(config: &Document, finding: &Finding) -> Self {
        let Finding { code, severity, spoke, rule, at, path, message, remedy, .. } = finding.clone();
        let span = config.locate(&format!("/spec{at}"));
        Self { severity, spoke, rule, path, ..Self::error(&config.source, span, code, message, remedy) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn in_file(&self, source: &Source) -> FileFinding {
        let level = if self.is_error() { findings::Level::Error } else { findings::Level::Warning };
        let separator = if self.remedy.is_empty() { "" } else { "; " };
        let message = format!("{}{separator}{}", self.message, self.remedy);
        FileFinding::new(source.location(self.span.start), level, self.code.as_str(), message)
    }

    fn render(&self, source: &Source, renderer: &Renderer) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        // Only titles are cleared of control characters by the renderer, and a remedy may quote the user's text.
        let remedy = crate::output::line(&self.remedy);
        let group = level
            .primary_title(&self.message)
            .id(self.code.as_str())
            .element(self.place(source))
            .elements((!remedy.is_empty()).then(|| Level::HELP.message(remedy)));
        renderer.render(&[group]) + "\n\n"
    }

    /// Only the finding's own line: given the whole file, the renderer would index all of it for each finding.
    fn place<'s>(&self, source: &'s Source) -> Element<'s> {
        let start = source.text[..self.span.start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = source.text[start..].lines().next().unwrap_or_default();
        if line.len() > MAX_QUOTED_LINE_BYTES {
            return Origin::path(&source.name).line(self.line).char_column(self.column).into();
        }
        let marked = self.span.start - start..(self.span.end - start).min(line.len());
        let snippet = Snippet::source(line).line_start(self.line).path(&source.name);
        snippet.annotation(AnnotationKind::Primary.span(marked)).into()
    }
}

/// On one line, as in a config's status.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.spoke, self.rule) {
            (Some(spoke), Some(rule)) => write!(f, "spoke {spoke}, rule {rule}: ")?,
            (Some(spoke), None) => write!(f, "spoke {spoke}: ")?,
            (None, _) => {}
        }
        let separator = if self.remedy.is_empty() { "" } else { "; " };
        write!(f, "{}{separator}{} [{}]", self.message, self.remedy, self.code)
    }
}

/// Each diagnostic with its line of `source`, in colour if `destination` is a terminal that wants it.
pub fn render<'d>(
    diagnostics: impl IntoIterator<Item = &'d Diagnostic>,
    source: &Source,
    destination: &impl IsTerminal,
) -> String {
    let colour = destination.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    diagnostics.into_iter().map(|diagnostic| diagnostic.render(source, &renderer)).collect()
}

/// A remedy for a mistyped word: the likeliest candidate, or else all of them.
pub fn choose_from<'c>(typed: &str, candidates: impl IntoIterator<Item = &'c str> + Clone) -> String {
    match conversion_engine::closest_match(typed, candidates.clone()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None => format!("use one of {}", candidates.into_iter().collect::<Vec<_>>().join(", ")),
    }
}
