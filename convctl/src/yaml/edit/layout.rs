//! Which text of a document belongs to which entry. An entry is a mapping's key with its value, or a list's item.

use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, StructureStyle};

use crate::compare::{Field, Step};
use crate::yaml::{Span, scalar};

pub struct Layout<'t> {
    pub text: &'t str,
    pub root: Node,
    pub comments: Vec<Span>,
}

pub struct Node {
    /// Without its anchor and tag.
    pub span: Span,
    pub anchor: Option<usize>,
    pub form: Form,
}

pub enum Form {
    Scalar(Quoting),
    Alias(usize),
    Collection(Collection),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    Single,
    Double,
    /// After `|` or `>`.
    Block,
}

pub struct Collection {
    pub is_mapping: bool,
    pub is_flow: bool,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub step: Step,
    /// `<<`, which brings in the entries of other mappings.
    pub is_merge: bool,
    pub is_flow: bool,
    /// Blank lines and comments before it. In a flow collection, also its indentation.
    pub lead: Span,
    /// In a flow collection, the indentation of its line.
    pub column: usize,
    /// The key or the dash. Empty for an item of a flow sequence.
    pub name: Span,
    pub key_quoting: Quoting,
    /// From after the colon or the dash to the end of any anchor and tag.
    pub properties: Span,
    pub value: Node,
    /// The comment beside it. In a block, also the line's end, and any comments that are indented under it.
    pub rest: Span,
    /// In a flow collection, the comma after it.
    pub comma: Option<usize>,
    pub end: usize,
}

impl Node {
    pub fn collection(&self) -> Option<&Collection> {
        if let Form::Collection(collection) = &self.form { Some(collection) } else { None }
    }

    pub fn entries(&self) -> &[Entry] {
        self.collection().map_or(&[], |collection| &collection.entries)
    }

    pub fn is_block(&self) -> bool {
        self.collection().is_some_and(|collection| !collection.is_flow)
    }
}

impl Entry {
    pub fn is_item(&self) -> bool {
        matches!(self.step, Step::Index(_))
    }

    /// Whether its value is a block that starts on the line of its dash.
    pub fn is_compact(&self) -> bool {
        self.value.is_block() && self.rest.is_empty()
    }
}

impl<'t> Layout<'t> {
    /// `text` is one document in whole lines. `None` if it has syntax that manifests do not use.
    pub fn of(text: &'t str) -> Option<Self> {
        let mut reader = Reader { text, parser: Parser::new_from_str(text), comments: Vec::new() };
        let (event, span) =
            std::iter::from_fn(|| reader.next()).find(|it| matches!(it.0, Event::MappingStart { .. }))?;
        let is_flow = matches!(event, Event::MappingStart { style: StructureStyle::Flow, .. });
        let from = if is_flow { span.start } else { line_start(text, span.start) };
        let root = reader.node(&event, &span, from, from)?;
        while reader.next().is_some() {}
        Some(Self { text, root, comments: reader.comments })
    }

    /// Every entry with its field, in the order of the text.
    pub fn entries(&self) -> Vec<(Field, &Entry)> {
        fn collect<'n>(node: &'n Node, field: &Field, found: &mut Vec<(Field, &'n Entry)>) {
            for entry in node.entries().iter().filter(|entry| !entry.is_merge) {
                let field = field.then(entry.step.clone());
                found.push((field.clone(), entry));
                collect(&entry.value, &field, found);
            }
        }
        let mut found = Vec::new();
        collect(&self.root, &Field::default(), &mut found);
        found
    }
}

pub fn comments(text: &str) -> Vec<Span> {
    let mut reader = Reader { text, parser: Parser::new_from_str(text), comments: Vec::new() };
    while text.contains('#') && reader.next().is_some() {}
    reader.comments
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Just after the line's break.
pub fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline + 1)
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

struct Reader<'t> {
    text: &'t str,
    parser: Parser<'t, StrInput<'t>>,
    comments: Vec<Span>,
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Option<(Event<'t>, Span)> {
        loop {
            let (event, span): (_, granit_parser::Span) = self.parser.next()?.ok()?;
            let span = span.byte_range()?;
            match event {
                Event::Comment { .. } => self.comments.push(span),
                Event::StreamEnd { .. } => return None,
                _ => return Some((event, span)),
            }
        }
    }

    /// The next byte that is no space, line break or comment.
    fn skip(&self, mut at: usize) -> usize {
        loop {
            at = self.text.len() - self.text[at..].trim_start_matches([' ', '\t', '\r', '\n']).len();
            if !self.text[at..].starts_with('#') {
                return at;
            }
            at = line_end(self.text, at);
        }
    }

    fn after(&self, at: usize, mark: char) -> Option<usize> {
        self.text[at..].starts_with(mark).then_some(at + 1)
    }

    /// The end of the anchor and the tag on this line.
    fn properties(&self, mut at: usize) -> usize {
        loop {
            let start = at + indentation(&self.text[at..]);
            if !self.text[start..].starts_with(['&', '!']) {
                return at;
            }
            let is_end = |c: char| c.is_ascii_whitespace() || ",[]{}".contains(c);
            at = self.text[start..].find(is_end).map_or(self.text.len(), |length| start + length);
        }
    }

    /// `from` is after the node's properties, and `lead` is where a block's first entry has its comments.
    fn node(&mut self, event: &Event<'t>, span: &Span, from: usize, lead: usize) -> Option<Node> {
        let start = self.skip(from);
        let (span, form) = match event {
            Event::Alias { anchor_id, .. } => (start..span.end, Form::Alias(*anchor_id)),
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } => {
                (from..from, Form::Scalar(Quoting::Plain))
            }
            Event::Scalar { style, .. } => {
                let content = self.text.get(start..span.end)?.trim_end_matches([' ', '\r', '\n']);
                let end = match quoting(*style) {
                    // Spaces at the end of its last line are text.
                    Quoting::Block => line_end(self.text, start + content.len()),
                    _ => start + content.len(),
                };
                (start..self.text[..end].trim_end_matches(['\r', '\n']).len(), Form::Scalar(quoting(*style)))
            }
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                let (is_mapping, is_flow) =
                    (matches!(event, Event::MappingStart { .. }), matches!(style, StructureStyle::Flow));
                let [open, close] = if is_mapping { ['{', '}'] } else { ['[', ']'] };
                let mut collection = Collection { is_mapping, is_flow, entries: Vec::new() };
                let end = self.entries(&mut collection, if is_flow { self.after(start, open)? } else { lead })?;
                (start..if is_flow { self.after(self.skip(end), close)? } else { end }, Form::Collection(collection))
            }
            _ => return None,
        };
        Some(Node { span, anchor: event.anchor_id().filter(|_| !matches!(form, Form::Alias(_))), form })
    }

    /// Returns where the last one ends.
    fn entries(&mut self, collection: &mut Collection, mut from: usize) -> Option<usize> {
        let (text, is_flow) = (self.text, collection.is_flow);
        loop {
            let (mut event, mut span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                return Some(from);
            }
            let (start, mut step) = (self.skip(from), Step::Index(collection.entries.len()));
            let (mut key_quoting, mut is_merge) = (Quoting::Plain, false);
            let (name, named) = if collection.is_mapping {
                let (key, style) = event.scalar().filter(|_| !text[start..].starts_with("? "))?;
                key_quoting = quoting(style);
                is_merge = key == "<<" && key_quoting == Quoting::Plain;
                let read = scalar::plain(key).ok().filter(|it| key_quoting == Quoting::Plain && !it.is_string());
                step = Step::Key(read.map_or_else(|| key.to_owned(), |it| it.to_string()));
                let name = start..span.end;
                (event, span) = self.next()?;
                (name.clone(), self.after(self.skip(name.end), ':')?)
            } else {
                let end = if is_flow { start } else { self.after(start, '-')? };
                (start..end, end)
            };
            let properties = named..self.properties(named);
            let header_end = line_end(text, properties.end);
            let is_on_this_line = self.skip(properties.end) < header_end;
            let value =
                self.node(&event, &span, properties.end, if is_on_this_line { properties.end } else { header_end })?;

            let line = line_start(text, start);
            let column = if is_flow { indentation(&text[line..]) } else { start - line };
            let lead = from..if is_flow { start } else { line.max(from) };
            let comma = Some(self.skip(value.span.end)).filter(|at| is_flow && text[*at..].starts_with(','));
            let (rest, end) = if is_flow {
                let rest = self.comment_beside(comma.map_or(value.span.end, |at| at + 1));
                (rest.clone(), rest.end)
            } else if value.is_block() {
                let rest = properties.end..if is_on_this_line { properties.end } else { header_end };
                (rest, self.comments_under(value.span.end, column))
            } else {
                let end = self.comments_under(line_end(text, value.span.end), column);
                (value.span.end..end, end)
            };
            from = end;
            let entry =
                Entry { step, is_merge, is_flow, lead, column, name, key_quoting, properties, value, rest, comma, end };
            collection.entries.push(entry);
        }
    }

    fn comment_beside(&self, at: usize) -> Span {
        let after = &self.text[at..];
        let has_comment = after[indentation(after)..].starts_with('#');
        at..at + if has_comment { after.find(['\r', '\n']).unwrap_or(after.len()) } else { 0 }
    }

    fn comments_under(&self, mut end: usize, column: usize) -> usize {
        let mut at = end;
        for line in self.text[end..].split_inclusive('\n') {
            at += line.len();
            match line.trim_start() {
                "" => {}
                comment if comment.starts_with('#') && indentation(line) > column => end = at,
                _ => break,
            }
        }
        end
    }
}

fn quoting(style: ScalarStyle) -> Quoting {
    match style {
        ScalarStyle::Plain { .. } => Quoting::Plain,
        ScalarStyle::SingleQuoted { .. } => Quoting::Single,
        ScalarStyle::DoubleQuoted { .. } => Quoting::Double,
        _ => Quoting::Block,
    }
}
