//! Where a text that holds YAML becomes an object, its lines are already what is wanted, comments and all.

use serde_json::Value;

use super::Change;
use super::layout::{Form, Layout, Quoting};
use crate::compare::leaves_of;
use crate::yaml::Source;

/// The document without the `|` of each such text, its value then, and the change that is left. `None` if there is none.
pub fn embedded_documents(layout: &Layout<'_>, change: &Change) -> Option<(String, Value, Change)> {
    let (mut text, mut unfolded) = (layout.text.to_owned(), Vec::new());
    for (field, entry) in layout.entries().into_iter().rev() {
        let (is_block, start) = (matches!(entry.value.form, Form::Scalar(Quoting::Block)), entry.value.span.start);
        let mut moves = change.moves.iter().filter(|[from, _]| is_block && *from == field);
        if let Some(fields) = moves.find(|[_, to]| to.find(&change.value).is_some_and(Value::is_object)) {
            let header = text[start..].find(char::is_whitespace)?;
            text.replace_range(entry.properties.end..start + header, "");
            unfolded.push(fields);
        }
    }
    unfolded.first()?;
    let [document] = &Source::verbatim(String::new(), text.clone()).parse().ok()?[..] else { return None };
    let mut moves = change.moves.clone();
    for [from, to] in unfolded {
        let inside = leaves_of(from.find(&document.value).filter(|it| it.is_object())?);
        moves.extend(inside.into_iter().map(|(inner, _)| [inner.inside(&from.0), inner.inside(&to.0)]));
    }
    moves.retain(|[_, to]| to.find(&change.value).is_some());
    Some((text, document.value.clone(), Change { value: change.value.clone(), moves }))
}
