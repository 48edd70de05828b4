//! Spells a new scalar or key with the quotes of the one that it replaces, where those can hold it.

use serde_json::Value;

use super::layout::Quoting;
use crate::yaml;

pub fn fits_in_flow(plain: &str) -> bool {
    !plain.is_empty() && !plain.contains([',', '[', ']', '{', '}', '\n', '?'])
}

/// On one line.
pub fn scalar(value: &Value, quoting: Quoting, is_in_flow: bool) -> String {
    let Value::String(text) = value else { return value.to_string() };
    let is_plain = || {
        yaml::to_text(value).is_ok_and(|it| it.strip_suffix('\n') == Some(text))
            && yaml::scalar::plain(text).as_ref() == Ok(value)
            && (!is_in_flow || fits_in_flow(text))
    };
    match quoting {
        Quoting::Single if !text.contains(needs_escape) => format!("'{}'", text.replace('\'', "''")),
        Quoting::Plain | Quoting::Block if !text.contains(needs_escape) && is_plain() => text.clone(),
        _ => {
            let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
            value.to_string().chars().map(escape).collect()
        }
    }
}

/// The header and the lines of a literal block, for a text of several lines that one can hold.
pub fn literal(value: &Value) -> Option<(&'static str, impl Iterator<Item = &str>)> {
    let text = value.as_str().filter(|text| text.contains('\n') && !text.starts_with([' ', '\n']))?;
    let (header, lines) = text.strip_suffix('\n').map_or(("|-", text), |lines| ("|", lines));
    let fits = !lines.ends_with(['\n', ' ']) && !lines.contains(|c| c != '\n' && needs_escape(c));
    fits.then(|| (header, lines.split('\n')))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
