//! Gives documents new values, and changes no more of their text than that takes.
//!
//! [`layout`] finds the text of each entry, [`origins`] decides which old entry each new one continues, and [`block`]
//! and [`flow`] write the new ones from those pieces. The result is read again before anyone gets it.

mod block;
mod flow;
mod layout;
mod origins;
mod spelling;
mod unfold;
mod writer;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Source;
use crate::compare::{Field, differences};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What one document is to become.
pub struct Change {
    pub value: Value,
    /// Each old field, and a new one that its value has gone into.
    pub moves: Vec<[Field; 2]>,
}

/// `changes` has an entry for each document that is not empty.
pub fn rewrite(original: &str, changes: &[Option<Change>]) -> Result<String> {
    let text = original.strip_prefix(BYTE_ORDER_MARK).unwrap_or(original);
    let newline = if text.split_inclusive('\n').next().is_some_and(|it| it.ends_with("\r\n")) { "\r\n" } else { "\n" };
    // Every line then has an end, and can be moved.
    let added = if text.ends_with('\n') { "" } else { newline };
    let source = Source::verbatim(String::new(), format!("{text}{added}"));
    let documents = source.documents()?;
    let (mut result, mut copied) = (String::new(), 0);
    for (document, change) in documents.iter().zip(changes) {
        let Some(change) = change else { continue };
        let start = layout::line_start(&source.text, document.span.start);
        let end =
            source.text[document.span.end..].find(|c| c != '\r' && c != '\n').map_or(source.text.len(), |breaks| {
                let end = document.span.end + breaks;
                if source.text[..end].ends_with('\n') { end } else { layout::line_end(&source.text, end) }
            });
        let text = &source.text[start..end];
        let layout = layout::Layout::of(text).with_context(|| {
            let line = source.position(start).0;
            format!("the document at line {line} has YAML that cannot be edited, such as a `?` key or a lone CR; respell that")
        })?;
        result += &source.text[copied..start];
        let unfolded = unfold::embedded_documents(&layout, change);
        result +=
            &match unfolded.as_ref().and_then(|(text, old, change)| Some((layout::Layout::of(text)?, old, change))) {
                Some((layout, old, change)) => writer::write(&layout, old, change, newline),
                None => writer::write(&layout, &document.value, change, newline),
            };
        copied = end;
    }
    result += &source.text[copied..];
    if !added.is_empty() {
        result.truncate(result.strip_suffix("\r\n").or(result.strip_suffix('\n')).unwrap_or(&result).len());
    }
    verify(text, &result, changes)?;
    Ok(original[..original.len() - text.len()].to_owned() + &result)
}

fn verify(before: &str, after: &str, changes: &[Option<Change>]) -> Result<()> {
    const REMEDY: &str =
        "if it has an anchor, an alias or `<<` there, write the value out; otherwise convert it by hand";
    let read = |text: &str| Source::from_bytes(String::new(), text.as_bytes())?.documents();
    let Ok(edited) = read(after) else { bail!("it would no longer be YAML; {REMEDY}") };
    ensure!(edited.len() == changes.len(), "it would have other documents; convert it by hand");
    let unchanged = if changes.iter().any(Option::is_none) { read(before)? } else { Vec::new() };
    for (index, (document, change)) in edited.iter().zip(changes).enumerate() {
        let wanted = change.as_ref().map_or_else(|| &unchanged[index].value, |change| &change.value);
        if let Some(difference) = differences(wanted, &document.value).first() {
            bail!("{} would get a wrong value; {REMEDY}", difference.field);
        }
    }
    let [before, after] = [before, after].map(|text| {
        let mut comments: Vec<&str> = layout::comments(text).into_iter().map(|span| text[span].trim_end()).collect();
        comments.sort_unstable();
        comments
    });
    let mut after = after.into_iter();
    ensure!(
        before.into_iter().all(|comment| after.any(|it| it == comment)),
        "a comment would be lost; convert it by hand"
    );
    Ok(())
}
