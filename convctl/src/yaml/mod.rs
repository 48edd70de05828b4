//! Files of YAML or JSON, read as `kubectl` reads them, keeping the place of every value.

pub mod edit;
mod scalar;
mod tree;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde_json::Value;
use tree::Node;
pub use tree::{Span, SyntaxError};

use crate::output;

const MAX_FILE_MIB: usize = 64;

static STDIN: LazyLock<Result<String>> = LazyLock::new(|| decode(io::stdin()));

/// The text of a file, with `\n` ending its lines.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// `-` is standard input, which several flags may name.
    pub fn read(path: &Path) -> Result<Arc<Self>> {
        let name = file_name(path);
        let text = if path == Path::new("-") {
            STDIN.as_ref().cloned().map_err(|error| anyhow!("{error}"))
        } else {
            File::open(path).map_err(Into::into).and_then(decode)
        };
        Self::decoded(name, text)
    }

    pub fn from_bytes(name: String, bytes: &[u8]) -> Result<Arc<Self>> {
        Self::decoded(name, decode(bytes))
    }

    fn decoded(name: String, text: Result<String>) -> Result<Arc<Self>> {
        let text = text.with_context(|| format!("cannot read {name}"))?;
        Ok(Self::verbatim(name, text.replace("\r\n", "\n")))
    }

    /// With the line ends that it has.
    fn verbatim(name: String, text: String) -> Arc<Self> {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Arc::new(Self { name, text, line_starts })
    }

    /// Every document that is not empty.
    pub fn documents(self: &Arc<Self>) -> Result<Vec<Document>> {
        self.parse().map_err(|error| anyhow!("{}: {}", self.location(error.span.start), self.explain(&error)))
    }

    /// As [`Self::documents`], for a caller that goes on after an error.
    pub fn parse(self: &Arc<Self>) -> Result<Vec<Document>, SyntaxError> {
        let documents = tree::parse(&self.text)?.into_iter().map(|tree| Document {
            value: tree.root.to_value(),
            source: self.clone(),
            span: tree.span,
            repeated_keys: tree.repeated_keys,
            root: tree.root,
        });
        Ok(documents.filter(|document| !document.value.is_null()).collect())
    }

    pub fn explain(&self, SyntaxError { span, message }: &SyntaxError) -> String {
        // YAML copied from a web page often has one, and no editor shows it.
        let invisible = self.text.find('\u{a0}').filter(|at| *at <= span.start).map(|at| self.position(at).0);
        let hint =
            invisible.map(|line| format!("; line {line} has a no-break space, which YAML does not take for a space"));
        format!("{message}{}", hint.unwrap_or_default())
    }

    /// The line and column of a byte, from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|start| *start <= offset);
        (line, self.text[self.line_starts[line - 1]..offset].chars().count() + 1)
    }

    pub fn location(&self, offset: usize) -> Location {
        let (line, column) = self.position(offset);
        Location { file: self.name.clone(), line, column }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl Location {
    pub fn start_of(file: String) -> Self {
        Self { file, line: 1, column: 1 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The start of a file that [`Source::read`] refuses, to tell what it is about.
pub fn read_roughly(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take((MAX_FILE_MIB << 20) as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// What messages call a file.
pub fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

fn decode(bytes: impl Read) -> Result<String> {
    let (mut text, limit) = (String::new(), MAX_FILE_MIB << 20);
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    decoder.take(limit as u64 + 1).read_to_string(&mut text)?;
    ensure!(text.len() <= limit, "it is larger than the limit of {MAX_FILE_MIB} MiB; split it");
    Ok(text)
}

/// One document of a file, or one item of a `List`.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    pub source: Arc<Source>,
    pub span: Span,
    /// Keys that repeat an earlier one of their mapping. The last value is the one in `value`.
    pub repeated_keys: Vec<(String, Span)>,
    root: Arc<Node>,
}

impl Document {
    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Whether this is a `List`, or a typed list such as the apiserver returns.
    pub fn is_list(&self) -> bool {
        self.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && self.value["items"].is_array()
    }

    /// The items of a list, or else the document itself.
    pub fn into_objects(self) -> Vec<Self> {
        let Some((_, items)) = self.root.child("items").filter(|_| self.is_list()) else { return vec![self] };
        let items = (0..).map_while(|index: usize| items.child(&index.to_string()));
        let object = |(_, item): (usize, &Arc<Node>)| Self {
            value: item.to_value(),
            source: self.source.clone(),
            span: item.span.clone(),
            repeated_keys: self
                .repeated_keys
                .iter()
                .filter(|(_, key)| item.span.contains(&key.start))
                .cloned()
                .collect(),
            root: item.clone(),
        };
        items.map(object).collect()
    }

    /// The first line of the entry at a JSON pointer, or of its nearest ancestor that the file has.
    pub fn locate(&self, pointer: &str) -> Span {
        let (mut start, mut node) = (self.root.span.start, &self.root);
        for segment in pointer.split('/').skip(1) {
            let Some(child) = node.child(&segment.replace("~1", "/").replace("~0", "~")) else { break };
            (start, node) = child;
        }
        let rest = &self.source.text[start..];
        // An alias's node lies before it.
        let entry = node.span.end.checked_sub(start).and_then(|length| rest.get(..length)).unwrap_or(rest);
        start..start + entry.lines().next().unwrap_or_default().trim_end().len()
    }

    /// As [`Self::locate`].
    pub fn location(&self, pointer: &str) -> Location {
        self.source.location(self.locate(pointer).start)
    }

    /// `file:line:column`.
    pub fn place(&self) -> String {
        self.source.location(self.span.start).to_string()
    }

    pub fn warn_of_repeated_keys(&self) {
        for (key, span) in &self.repeated_keys {
            output::warn(format_args!(
                "{}: `{key}` is repeated; its last value counts",
                self.source.location(span.start)
            ));
        }
    }
}

/// Every object in a file, those inside a `List` included.
pub fn read_objects(path: &Path) -> Result<Vec<Document>> {
    Ok(Source::read(path)?.documents()?.into_iter().flat_map(Document::into_objects).collect())
}

/// One YAML document, which `kubectl` reads back as the same value.
pub fn to_text(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
