//! Writes mappings and lists in brackets, as all of JSON is.

use serde_json::Value;

use super::layout::{Entry, Form, Node, Quoting};
use super::spelling;
use super::writer::{Child, Shift, Writer};
use crate::compare::{Field, children};

/// How a collection is spaced. A new one follows the one around it.
#[derive(Clone)]
pub struct Spacing {
    /// Inside the brackets, after a comma and after a colon, where those are not at the end of a line.
    pads: [&'static str; 3],
    /// If each entry has a line: its indentation, and how much further a collection inside would be indented.
    lines: Option<(String, String)>,
    /// Of new keys and texts.
    quoting: Quoting,
}

impl Spacing {
    pub fn on_one_line() -> Self {
        Self { pads: ["", " ", " "], lines: None, quoting: Quoting::Plain }
    }

    fn further_in(&self) -> Self {
        Self { lines: self.lines.clone().map(|(indent, step)| (indent + &step, step)), ..self.clone() }
    }
}

impl<'w> Writer<'w> {
    fn spacing_of(&self, old: &Node, shift: Shift, outer: &Spacing) -> Spacing {
        let (text, entries) = (self.layout.text, old.entries());
        let Some(first) = entries.first() else { return outer.further_in() };
        let pad = |is_spaced: bool| if is_spaced { " " } else { "" };
        let mut spacing = Spacing { lines: None, ..outer.clone() };
        spacing.pads[0] = pad(&text[first.lead.clone()] == " ");
        spacing.pads[1] = entries.get(1).map_or(outer.pads[1], |second| pad(!second.lead.is_empty()));
        if !first.is_item() {
            spacing.pads[2] =
                pad(first.properties.start < first.value.span.start || first.key_quoting == Quoting::Plain);
            spacing.quoting = if first.key_quoting == Quoting::Double { Quoting::Double } else { Quoting::Plain };
        }
        if text[first.lead.clone()].contains('\n') {
            let blank = if text[first.lead.clone()].ends_with('\t') { "\t" } else { " " };
            let step = first.column.saturating_sub(shift.0).max(1);
            spacing.lines = Some((blank.repeat(shift.of(first.column)), blank.repeat(step)));
        }
        spacing
    }

    /// From bracket to bracket. `old` is the value that this one continues, and `shift` that of the line it starts on.
    pub fn flow(
        &mut self,
        field: &Field,
        value: &'w Value,
        old: Option<&'w Node>,
        shift: Shift,
        outer: &Spacing,
    ) -> String {
        let old = old.filter(|old| old.collection().is_some_and(|it| it.is_flow && it.is_mapping == value.is_object()));
        let spacing = old.map_or_else(|| outer.further_in(), |old| self.spacing_of(old, shift, outer));
        let (entries, children) = (old.map_or(&[][..], Node::entries), self.children(field, value, old));
        let [open, close] = if value.is_object() { ["{", "}"] } else { ["[", "]"] };
        let (mut text, count, mut is_after_comment) = (open.to_owned(), children.len(), false);
        let new_line = |column: usize| self.newline.to_owned() + &" ".repeat(column);
        let [inner_line, outer_line] = [shift.1 + 2, shift.1 + usize::from(!field.0.is_empty())].map(new_line);
        let mut add = |text: &mut String, piece: String, line: &str, ends_in_comment: bool| {
            if std::mem::replace(&mut is_after_comment, ends_in_comment) && !piece.starts_with(['\r', '\n']) {
                text.push_str(line);
            }
            text.push_str(&piece);
        };
        for (position, child) in children.into_iter().enumerate() {
            let entry = match &child {
                Child::Own(field, _) => self.origins.continued(field).map(|(_, it)| it).filter(|it| it.is_flow),
                Child::Merge(entry) => Some(*entry),
            };
            let own = entry.and_then(|entry| entries.iter().position(|it| std::ptr::eq(it, entry)));
            let column = spacing.lines.as_ref().map_or(shift.1, |(indent, _)| indent.len());
            let its_shift = if own.is_some() { shift } else { Shift(entry.map_or(column, |it| it.column), column) };
            let has_line =
                |entry: &&Entry| spacing.lines.is_some() && self.layout.text[entry.lead.clone()].contains("\n ");
            let keeps_lead = entry.filter(|it| own.is_some_and(|own| (own == 0) == (position == 0)) || has_line(it));
            let mut piece = match (keeps_lead, &spacing.lines) {
                (Some(entry), _) => self.copy(entry.lead.clone(), its_shift),
                (None, Some((indent, _))) => format!("{}{indent}", self.newline),
                (None, None) => spacing.pads[position.min(1)].to_owned(),
            };
            let body = match child {
                Child::Merge(entry) => self.copy(entry.name.start..entry.value.span.end, its_shift),
                Child::Own(field, value) => {
                    if let Some(newline) = piece.rfind('\n') {
                        piece.insert_str(newline + 1, &self.comments_above(&field, column));
                    }
                    let old_column = entry.map_or(its_shift.0, |entry| entry.column);
                    self.flow_entry(&field, value, Shift(old_column, its_shift.of(old_column)), &spacing)
                }
            };
            piece += &body;
            if position + 1 < count || entries.last().is_some_and(|last| last.comma.is_some()) {
                let before_comma = entry.filter(|_| own.is_some()).and_then(|it| Some(it.value.span.end..it.comma?));
                piece += &(before_comma.map(|span| self.copy(span, its_shift)).unwrap_or_default() + ",");
            }
            let beside = entry.filter(|it| !it.rest.is_empty() && (own.is_some() || spacing.lines.is_some()));
            piece.extend(beside.map(|entry| self.copy(entry.rest.clone(), its_shift)));
            add(&mut text, piece, &inner_line, beside.is_some());
        }
        let end = match (old.zip(entries.last()), &spacing.lines) {
            (Some((old, last)), _) => self.copy(last.end..old.span.end - 1, shift),
            (None, Some((indent, step))) => format!("{}{}", self.newline, &indent[step.len().min(indent.len())..]),
            (None, None) => spacing.pads[0].to_owned(),
        };
        add(&mut text, end + close, &outer_line, false);
        text
    }

    fn flow_entry(&mut self, field: &Field, value: &'w Value, shift: Shift, spacing: &Spacing) -> String {
        let (key, entry) = (self.key(field, spacing.quoting, true), self.origins.continued(field).map(|(_, it)| it));
        let same_kind = entry.filter(|it| it.is_flow && it.is_item() == key.is_empty());
        if let Some(entry) = same_kind.filter(|_| self.is_unchanged(field, value)) {
            return key + &self.copy(entry.properties.start..entry.value.span.end, shift);
        }
        let anchor = self.anchor(entry);
        let gap = match same_kind.filter(|it| !it.value.span.is_empty() && it.properties.is_empty()) {
            Some(entry) => self.copy(entry.properties.end..entry.value.span.start, shift),
            None if !anchor.is_empty() => " ".to_owned(),
            None => if key.is_empty() { "" } else { spacing.pads[2] }.to_owned(),
        };
        let old = entry.map(|entry| &entry.value);
        let is_whole =
            |old: &&Node| matches!(old.form, Form::Alias(_)) || old.collection().is_some_and(|it| it.is_flow);
        let text = match old.filter(is_whole).filter(|_| self.is_unchanged(field, value)) {
            Some(old) => self.copy(old.span.clone(), shift),
            None if !children(value).is_empty() => self.flow(field, value, old, shift, spacing),
            None => self
                .moved_scalar(field, value, shift.1, true)
                .unwrap_or_else(|| spelling::scalar(value, self.quoting(field).unwrap_or(spacing.quoting), true)),
        };
        [key.as_str(), if key.is_empty() { anchor.trim_start() } else { &anchor }, &gap, &text].concat()
    }
}
