//! Writes mappings and lists that have an entry on each line.

use serde_json::Value;

use super::flow::Spacing;
use super::layout::{Entry, Form, Node, Quoting};
use super::spelling;
use super::writer::{Child, Shift, Writer};
use crate::compare::{Field, Step, children};

impl<'w> Writer<'w> {
    /// Whole lines. `old` is the collection that this one continues.
    pub fn block(&mut self, field: &Field, value: &'w Value, old: Option<&'w Node>, column: usize) -> String {
        let children = self.children(field, value, old).into_iter();
        let write = |child| match child {
            Child::Own(field, value) => self.block_entry(&field, value, column),
            Child::Merge(entry) => {
                let shift = Shift(entry.column, column);
                self.lead(entry, shift) + &" ".repeat(column) + &self.copy(entry.name.start..entry.end, shift)
            }
        };
        children.map(write).collect()
    }

    fn lead(&mut self, entry: &Entry, shift: Shift) -> String {
        self.copy(entry.lead.clone(), shift)
    }

    fn block_entry(&mut self, field: &Field, value: &'w Value, column: usize) -> String {
        let is_item = matches!(field.0.last(), Some(Step::Index(_)));
        let continued = self.origins.continued(field).map(|(_, entry)| entry);
        // The spaces and commas around an entry of a flow collection are of no use here.
        let entry = continued.filter(|entry| !entry.is_flow);
        let shift = Shift(continued.map_or(column, |entry| entry.column), column);
        let above =
            entry.map(|entry| self.lead(entry, shift)).unwrap_or_default() + &self.comments_above(field, column);
        let head = " ".repeat(column) + &if is_item { "-".to_owned() } else { self.key(field, Quoting::Plain, false) };
        let same_kind = entry.filter(|entry| entry.is_item() == is_item || !entry.value.is_block());
        if let Some(entry) = same_kind.filter(|_| self.is_unchanged(field, value)) {
            return above + &head + &self.copy(entry.properties.start..entry.end, shift);
        }
        let head = head + &self.anchor(continued);
        let old = continued.map(|entry| &entry.value);
        let is_flow = old.is_some_and(|old| old.collection().is_some_and(|it| it.is_flow && !it.entries.is_empty()));
        let is_alias = old.is_some_and(|old| matches!(old.form, Form::Alias(_))) && self.is_unchanged(field, value);
        if is_flow || is_alias || children(value).is_empty() {
            return above + &head + &self.inline(field, value, entry, shift);
        }

        let old =
            old.filter(|old| old.is_block() && old.collection().is_some_and(|it| it.is_mapping == value.is_object()));
        let step = if is_item { 2 } else { self.steps[usize::from(value.is_array())] };
        let first = old.filter(|_| same_kind.is_some()).and_then(|old| old.entries().first());
        let inner = first.map_or(column + step, |first| shift.of(first.column));
        let mut body = self.block(field, value, old, inner);
        if let Some(entry) = entry.filter(|entry| entry.value.is_block()) {
            body += &self.copy(entry.value.span.end..entry.end, shift);
        }
        let has_own_line = same_kind.is_some_and(|entry| entry.value.is_block() && !entry.is_compact());
        if is_item && !has_own_line && head.ends_with('-') {
            // The comments of the first entry go above the dash.
            let is_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
            let (comments, lines) =
                body.split_at(body.split_inclusive('\n').take_while(is_comment).map(str::len).sum());
            return above + comments + &head + lines.get(head.len()..).unwrap_or_default();
        }
        above + &head + &self.rest(entry, shift) + &body
    }

    /// The end of an entry's first line.
    fn rest(&mut self, entry: Option<&Entry>, shift: Shift) -> String {
        let rest = entry.filter(|entry| !entry.rest.is_empty()).map(|entry| self.copy(entry.rest.clone(), shift));
        rest.unwrap_or_else(|| self.newline.to_owned())
    }

    /// All that follows the key, of a value that is no block of entries.
    fn inline(&mut self, field: &Field, value: &'w Value, entry: Option<&'w Entry>, shift: Shift) -> String {
        let column = shift.1;
        let old = self.origins.continued(field).map(|(_, entry)| &entry.value);
        let text = match old.filter(|old| !old.is_block() && !old.span.is_empty()) {
            Some(old) if old.collection().is_some() || matches!(old.form, Form::Alias(_)) => {
                if self.is_unchanged(field, value) { Some(self.copy(old.span.clone(), shift)) } else { None }
            }
            _ => None,
        };
        let text = text.or_else(|| self.moved_scalar(field, value, column, false)).unwrap_or_else(|| {
            let (quoting, indent) = (self.quoting(field).unwrap_or(Quoting::Plain), " ".repeat(column + self.steps[0]));
            match spelling::literal(value).filter(|_| matches!(quoting, Quoting::Plain | Quoting::Block)) {
                Some((header, lines)) => lines.fold(header.to_owned(), |text, line| {
                    text + self.newline + if line.is_empty() { "" } else { &indent } + line
                }),
                None if children(value).is_empty() => spelling::scalar(value, quoting, false),
                None => self.flow(field, value, old, shift, &Spacing::on_one_line()),
            }
        });
        if text.starts_with(['|', '>']) {
            // A comment after it would be part of its text.
            return format!(" {text}{}", self.newline);
        }
        let gap = entry.filter(|it| !it.value.is_block() && !it.value.span.is_empty());
        let gap = gap.map_or_else(|| " ".to_owned(), |it| self.copy(it.properties.end..it.value.span.start, shift));
        gap + &text + &self.rest(entry, shift)
    }
}
