//! What writing blocks and writing flow collections share: the order of entries, scalars, aliases and comments.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use conversion_engine::same_value;
use serde_json::Value;

use super::Change;
use super::flow::Spacing;
use super::layout::{Entry, Form, Layout, Node, Quoting, indentation};
use super::origins::Origins;
use super::spelling;
use crate::compare::{Field, Step, children};
use crate::yaml::Span;

pub struct Writer<'w> {
    pub layout: &'w Layout<'w>,
    pub origins: &'w Origins<'w>,
    pub old: &'w Value,
    pub newline: &'w str,
    /// How far the document indents a mapping under a key, and a list.
    pub steps: [usize; 2],
    /// The new value of each anchor.
    anchors: HashMap<usize, &'w Value>,
    /// Where the comments start that have not been written.
    unwritten: BTreeSet<usize>,
    /// Each new field that starts a line, with the comments that go above it because their own entry is gone.
    adopted: BTreeMap<Field, Vec<&'w str>>,
}

/// One entry of a new collection.
pub enum Child<'c> {
    Own(Field, &'c Value),
    Merge(&'c Entry),
}

/// How far a piece of old text is moved: from one column to another.
#[derive(Clone, Copy, Default)]
pub struct Shift(pub usize, pub usize);

impl Shift {
    pub fn of(self, column: usize) -> usize {
        (column + self.1).saturating_sub(self.0)
    }
}

pub fn write(layout: &Layout<'_>, old: &Value, change: &Change, newline: &str) -> String {
    let entries = layout.entries();
    let step = |is_mapping: bool| {
        let blocks = entries.iter().map(|(_, it)| it).filter(|it| !it.is_item() && it.value.is_block());
        let mut steps = blocks.filter_map(|outer| Some((outer, outer.value.entries().first()?)));
        steps.find(|(_, inner)| inner.is_item() != is_mapping).map(|(outer, inner)| inner.column - outer.column)
    };
    let steps = [step(true).unwrap_or(2), step(false).or(step(true)).unwrap_or(2)];
    let origins = Origins::of(entries, old, change);
    let anchors =
        origins.all().filter_map(|(field, it)| Some((it.value.anchor?, field.find(&change.value)?))).collect();
    let unwritten = layout.comments.iter().map(|comment| comment.start).collect();
    let mut writer =
        Writer { layout, origins: &origins, old, newline, steps, anchors, unwritten, adopted: BTreeMap::new() };
    let text = writer.document(&change.value);
    if writer.unwritten.is_empty() {
        return text;
    }
    writer.adopt_comments(change);
    writer.document(&change.value)
}

impl<'w> Writer<'w> {
    fn document(&mut self, value: &'w Value) -> String {
        let (root, field, entries) = (&self.layout.root, Field::default(), self.layout.root.entries());
        let above = self.comments_above(&field, 0);
        let (start, body) = match entries.first().filter(|_| root.is_block()) {
            Some(first) => (first.lead.start, self.block(&field, value, Some(root), first.column)),
            None => (root.span.start, self.flow(&field, value, Some(root), Shift::default(), &Spacing::on_one_line())),
        };
        let [before, after] =
            [0..start, root.span.end..self.layout.text.len()].map(|it| self.copy(it, Shift::default()));
        above + &before + &body + &after
    }

    /// A comment goes where its entry's value has gone, or else to the next entry that is still there.
    fn adopt_comments(&mut self, change: &Change) {
        for comment in self.layout.comments.iter().filter(|comment| self.unwritten.contains(&comment.start)) {
            let owner = self.origins.around(comment.start);
            let start = owner.map_or(comment.start, |(_, entry)| entry.name.start);
            let moved = change.moves.iter().find(|[from, _]| owner.is_some_and(|(field, _)| field == from));
            let nearest =
                self.origins.all().min_by_key(|(_, it)| (it.name.start < start, it.name.start.abs_diff(start)));
            let mut field = moved.map(|[_, to]| to).or(nearest.map(|(field, _)| field)).cloned().unwrap_or_default();
            while !self.adopted.contains_key(&field) && field.0.pop().is_some() {}
            self.adopted.entry(field).or_default().push(self.layout.text[comment.clone()].trim_end());
        }
    }

    /// Whole lines, for a field that starts a line.
    pub fn comments_above(&mut self, field: &Field, column: usize) -> String {
        let comments = self.adopted.entry(field.clone()).or_default().iter();
        comments.flat_map(|comment| [&" ".repeat(column), *comment, self.newline].map(str::to_owned)).collect()
    }

    /// Old text, with each line that starts in it moved.
    pub fn copy(&mut self, span: Span, shift: Shift) -> String {
        let written: Vec<usize> = self.unwritten.range(span.clone()).copied().collect();
        for start in written {
            self.unwritten.remove(&start);
        }
        let (text, mut copy) = (self.layout.text, String::new());
        let mut starts_a_line = text[..span.start].ends_with('\n');
        for line in text[span].split_inclusive('\n') {
            if starts_a_line && shift.0 != shift.1 && !matches!(line, "\n" | "\r\n") {
                let content = line.trim_start_matches(' ');
                copy.extend([&" ".repeat(shift.of(line.len() - content.len())), content]);
            } else {
                copy.push_str(line);
            }
            starts_a_line = true;
        }
        copy
    }

    /// Those that stay keep their order, one that is renamed keeps its place, and the others come last.
    pub fn children(&self, field: &Field, value: &'w Value, old: Option<&'w Node>) -> Vec<Child<'w>> {
        let own = children(value).into_iter().map(|(step, inner)| (field.then(step), inner));
        if value.is_array() {
            return own.map(|(field, inner)| Child::Own(field, inner)).collect();
        }
        let merges = || old.into_iter().flat_map(Node::entries).filter(|entry| entry.is_merge);
        let is_inherited = |(field, inner): &(Field, &Value)| {
            let Some(Step::Key(key)) = field.0.last() else { return false };
            let nodes =
                merges().flat_map(|it| [&it.value].into_iter().chain(it.value.entries().iter().map(|it| &it.value)));
            let inherited = nodes.filter_map(|node| self.aliased(node)).find_map(|mapping| mapping.get(key));
            inherited.is_some_and(|it| same_value(it, inner)) && self.origins.continued(field).is_none()
        };
        let place = |field: &Field| {
            let is_here = |offset: &usize| old.is_some_and(|node| node.span.contains(offset));
            let own = self.origins.continued(field).map(|(_, entry)| entry.name.start).filter(is_here);
            let first = own.or_else(|| self.origins.offsets(field).filter(is_here).min());
            (first.unwrap_or(usize::MAX), self.origins.offsets(field).min().unwrap_or(usize::MAX))
        };
        let mut placed: Vec<_> = own
            .filter(|it| !is_inherited(it))
            .map(|(field, inner)| (place(&field), Child::Own(field, inner)))
            .collect();
        placed.extend(merges().map(|entry| ((entry.name.start, 0), Child::Merge(entry))));
        placed.sort_by_key(|(place, _)| *place);
        placed.into_iter().map(|(_, child)| child).collect()
    }

    fn aliased(&self, node: &Node) -> Option<&'w Value> {
        if let Form::Alias(anchor) = node.form { self.anchors.get(&anchor).copied() } else { None }
    }

    /// Whether the text of the entry that a field continues says its new value.
    pub fn is_unchanged(&self, field: &Field, value: &Value) -> bool {
        self.origins.continued(field).is_some_and(|(old, entry)| {
            [old.find(self.old), self.aliased(&entry.value)].into_iter().flatten().any(|it| same_value(it, value))
        })
    }

    /// With its colon. Empty for an item.
    pub fn key(&mut self, field: &Field, quoting: Quoting, is_in_flow: bool) -> String {
        let Some(step @ Step::Key(key)) = field.0.last() else { return String::new() };
        match self.origins.continued(field).map(|(_, entry)| entry).filter(|entry| !entry.is_item()) {
            Some(entry) if entry.step == *step && (entry.is_flow || !is_in_flow) => {
                self.copy(entry.name.start..entry.properties.start, Shift::default())
            }
            entry => {
                let own = entry.map(|it| it.key_quoting);
                spelling::scalar(&key.as_str().into(), own.unwrap_or(quoting), is_in_flow) + ":"
            }
        }
    }

    /// The quotes that a scalar's source has, if that is a text.
    pub fn quoting(&self, field: &Field) -> Option<Quoting> {
        let (old, entry) = self.origins.source(field)?;
        let Form::Scalar(quoting) = entry.value.form else { return None };
        old.find(self.old)?.is_string().then_some(quoting)
    }

    /// The old text of a scalar that has only moved, if it can stand in its new place.
    pub fn moved_scalar(&mut self, field: &Field, value: &Value, column: usize, is_in_flow: bool) -> Option<String> {
        let (old, entry) = self.origins.source(field)?;
        let (Form::Scalar(quoting), span) = (&entry.value.form, entry.value.span.clone()) else { return None };
        let text = &self.layout.text[span.clone()];
        let fits = match quoting {
            Quoting::Plain => !text.is_empty() && (!is_in_flow || spelling::fits_in_flow(text)),
            Quoting::Block => !is_in_flow,
            Quoting::Single | Quoting::Double => true,
        };
        let has_tag = self.layout.text[entry.properties.clone()].contains('!');
        (fits && !has_tag && same_value(old.find(self.old)?, value))
            .then(|| self.copy(span, Shift(entry.column, column)))
    }

    /// An anchor, with the space before it. A tag may not suit a new value, and is left out.
    pub fn anchor(&self, entry: Option<&Entry>) -> String {
        let text = entry.map_or("", |entry| &self.layout.text[entry.properties.clone()]);
        let anchor = text.split_whitespace().find(|word| word.starts_with('&'));
        anchor
            .map(|anchor| format!("{}{anchor}", &text[..indentation(text).max(1)].replace('&', " ")))
            .unwrap_or_default()
    }
}
