//! A document's nodes with their places in the file, built from the parser's events within stated limits.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, Tag};

use super::scalar;

const MAX_DEPTH: usize = 200;
const MAX_ALIASED_MIB: usize = 8;
const NO_SEPARATOR: &str = "a second object seems to start here; put a line `---` before it";

/// A range of bytes in the file.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
}

type Parsed<T> = Result<T, SyntaxError>;

fn refuse<T>(span: &Span, message: impl Into<String>) -> Parsed<T> {
    Err(SyntaxError { span: span.clone(), message: message.into() })
}

/// An alias shares its anchor's node, so nothing is expanded until the limits have been checked.
#[derive(Debug)]
pub struct Node {
    pub span: Span,
    content: Content,
    /// About its length as text, and its levels of nesting, with aliases expanded.
    bytes: usize,
    levels: usize,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    Sequence(Vec<Arc<Node>>),
    Mapping(BTreeMap<String, Entry>),
}

#[derive(Clone, Debug)]
struct Entry {
    key: Span,
    value: Arc<Node>,
}

impl Node {
    fn new(span: Span, content: Content) -> Self {
        let add = |(bytes, levels): (usize, usize), (key, node): (usize, &Arc<Self>)| {
            (bytes + key + node.bytes, levels.max(node.levels + 1))
        };
        let (bytes, levels) = match &content {
            Content::Scalar(_) => (span.len() + 2, 0),
            Content::Sequence(items) => items.iter().map(|item| (0, item)).fold((2, 1), add),
            Content::Mapping(entries) => entries.iter().map(|(key, entry)| (key.len(), &entry.value)).fold((2, 1), add),
        };
        Self { span, content, bytes, levels }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Sequence(items) => items.iter().map(|item| item.to_value()).collect(),
            Content::Mapping(entries) => entries.iter().map(|(key, entry)| (key, entry.value.to_value())).collect(),
        }
    }

    /// The node under a key or an index, and where its entry starts.
    pub fn child(&self, segment: &str) -> Option<(usize, &Arc<Self>)> {
        match &self.content {
            Content::Scalar(_) => None,
            Content::Sequence(items) => items.get(segment.parse::<usize>().ok()?).map(|item| (item.span.start, item)),
            Content::Mapping(entries) => entries.get(segment).map(|entry| (entry.key.start, &entry.value)),
        }
    }
}

#[derive(Debug)]
pub struct Tree {
    pub root: Arc<Node>,
    /// From the root's first byte to the document's end.
    pub span: Span,
    /// Keys that repeat an earlier one of their mapping. The last value is the one that counts.
    pub repeated_keys: Vec<(String, Span)>,
}

pub fn parse(text: &str) -> Parsed<Vec<Tree>> {
    let options = granit_parser::options! { emit_comments: false };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut builder = Builder { parser, anchors: HashMap::new(), aliased_bytes: 0, repeated_keys: Vec::new() };
    let mut trees = Vec::new();
    loop {
        match builder.next()?.0 {
            Event::StreamEnd { .. } => return Ok(trees),
            Event::DocumentStart { .. } => trees.push(builder.document()?),
            _ => {}
        }
    }
}

struct Builder<'t> {
    parser: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Arc<Node>>,
    aliased_bytes: usize,
    repeated_keys: Vec<(String, Span)>,
}

impl<'t> Builder<'t> {
    fn next(&mut self) -> Parsed<(Event<'t>, Span)> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.byte_range().unwrap_or_default())),
            Some(Err(error)) => {
                let at = error.marker().byte_offset().unwrap_or_default();
                match error.kind() {
                    granit_parser::ErrorKind::RecursionLimitExceeded => too_deep(&(at..at)),
                    granit_parser::ErrorKind::ExpectedDocumentStart => refuse(&(at..at), NO_SEPARATOR),
                    _ => refuse(&(at..at), error.info()),
                }
            }
            None => refuse(&(0..0), "the file ends in the middle of a document"),
        }
    }

    fn document(&mut self) -> Parsed<Tree> {
        let (event, span) = self.next()?;
        let root = self.node(event, span, 0)?;
        // `cat a.yaml b.yaml` gives one document, in which the last object would hide the others.
        let repeat = |key: &str| self.repeated_keys.iter().find(|(_, at)| Some(at.start) == root.child(key).unzip().0);
        if let (Some((_, one)), Some((_, other))) = (repeat("apiVersion"), repeat("kind")) {
            return refuse(if one.start < other.start { one } else { other }, NO_SEPARATOR);
        }
        let end = self.next()?.1.start.max(root.span.end);
        Ok(Tree { span: root.span.start..end, root, repeated_keys: std::mem::take(&mut self.repeated_keys) })
    }

    fn node(&mut self, event: Event<'t>, span: Span, depth: usize) -> Parsed<Arc<Node>> {
        if depth > MAX_DEPTH {
            return too_deep(&span);
        }
        let anchor = event.anchor_id();
        let (content, end) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &span, depth),
            Event::Scalar { value, style, tag, .. } => match resolve(&value, style, tag.as_deref()) {
                Ok(value) => (Content::Scalar(value), span.end),
                Err(message) => return refuse(&span, message),
            },
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            _ => return refuse(&span, "expected a value"),
        };
        let node = Arc::new(Node::new(span.start..end, content));
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: &Span, depth: usize) -> Parsed<Arc<Node>> {
        let Some(node) = self.anchors.get(&anchor) else { return refuse(span, "this alias is inside its own anchor") };
        self.aliased_bytes += node.bytes;
        if self.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return refuse(span, format!("aliases expand past the limit of {MAX_ALIASED_MIB} MiB"));
        }
        if depth + node.levels > MAX_DEPTH { too_deep(span) } else { Ok(node.clone()) }
    }

    fn sequence(&mut self, depth: usize) -> Parsed<(Content, usize)> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, span) => return Ok((Content::Sequence(items), span.end)),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Parsed<(Content, usize)> {
        let (mut entries, mut merged) = (BTreeMap::new(), Vec::new());
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok((Content::Mapping(entries), span.end));
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node(event, span.clone(), depth)?;
            let (event, value_span) = self.next()?;
            let value = self.node(event, value_span, depth)?;
            if is_merge {
                let inherited = inherited_entries(&value, &span)?;
                merged.extend(inherited.values().map(|entry| entry.key.start));
                merged.sort_unstable();
                entries.extend(inherited);
                continue;
            }
            let name = match &key.content {
                Content::Scalar(Value::String(name)) => name.clone(),
                Content::Scalar(other) if !other.is_null() => other.to_string(),
                Content::Scalar(_) => return refuse(&span, "a key cannot be null; quote it"),
                _ => {
                    return refuse(
                        &span,
                        "a key cannot be a list or an object; if this is a template, render it first",
                    );
                }
            };
            let replaced = entries.insert(name.clone(), Entry { key: span.clone(), value });
            if replaced.is_some_and(|earlier| merged.binary_search(&earlier.key.start).is_err()) {
                self.repeated_keys.push((name, span));
            }
        }
    }
}

fn too_deep<T>(span: &Span) -> Parsed<T> {
    refuse(span, format!("values are nested past the limit of {MAX_DEPTH} levels"))
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::plain(text),
        Some(Some(tag)) => scalar::tagged(&tag, text),
        _ => Ok(text.into()),
    }
}

/// What a `<<` key brings in. Of several mappings, the first to have a key wins.
fn inherited_entries(merged: &Arc<Node>, span: &Span) -> Parsed<BTreeMap<String, Entry>> {
    let sources = match &merged.content {
        Content::Sequence(items) => items.as_slice(),
        _ => std::slice::from_ref(merged),
    };
    let mut inherited = BTreeMap::new();
    for source in sources.iter().rev() {
        let Content::Mapping(entries) = &source.content else {
            return refuse(span, "`<<` takes an object, or a list of objects");
        };
        inherited.extend(entries.clone());
    }
    Ok(inherited)
}
