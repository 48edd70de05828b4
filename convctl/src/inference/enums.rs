//! Pairs the values of two enums.

use conversion_engine::language::{EnumRemap, Row, Unmapped};
use conversion_engine::schema::{Kind, Schema};
use serde_json::Value;

use super::Both;
use super::names::{Words, letters, spelling_likeness};

const MIN_LIKENESS: f64 = 0.6;
/// Each value is compared with each.
const MAX_VALUES: usize = 500;

/// An EnumRemap, if some value seems to be spelled differently in the two versions.
pub(super) fn remap(schemas: Both<&Schema>) -> Option<EnumRemap> {
    let [hub, spoke] = schemas.map(values);
    if hub.len().max(spoke.len()) > MAX_VALUES {
        return None;
    }
    let mut candidates: Vec<(f64, Both<usize>)> = (0..hub.len())
        .flat_map(|one| (0..spoke.len()).map(move |other| [one, other]))
        .map(|row| (likeness(&hub[row[0]], &spoke[row[1]]), row))
        .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
        .collect();
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut rows: Vec<Both<usize>> = Vec::new();
    for (_, row) in candidates {
        if rows.iter().all(|chosen| chosen[0] != row[0] && chosen[1] != row[1]) {
            rows.push(row);
        }
    }
    if rows.iter().all(|row| hub[row[0]] == spoke[row[1]]) {
        return None;
    }
    rows.sort_unstable();
    let mapping = rows.iter().map(|row| Row::builder().hub(hub[row[0]].clone()).spoke(spoke[row[1]].clone()).build());
    let policy = |values: &[Value]| if values.len() > rows.len() { Unmapped::Drop } else { Unmapped::Error };
    let remap = EnumRemap::builder().path(".").mapping(mapping.collect());
    Some(remap.on_unmapped_hub_value(policy(&hub)).on_unmapped_spoke_value(policy(&spoke)).build())
}

/// Whether every value is paired, with one that differs at most in case and punctuation or that plainly is a boolean.
pub(super) fn only_respells(remap: &EnumRemap) -> bool {
    let is_respelt = |row: &Row| match (row.hub.as_str(), row.spoke.as_str()) {
        (Some(hub), Some(spoke)) => letters(hub) == letters(spoke),
        _ => true,
    };
    remap.mapping.iter().all(is_respelt)
        && [remap.on_unmapped_hub_value, remap.on_unmapped_spoke_value].contains(&Unmapped::Error)
}

fn values(schema: &Schema) -> Vec<Value> {
    match schema.kind {
        Kind::Boolean if schema.enumeration.is_empty() => vec![true.into(), false.into()],
        kind => {
            let is_of_kind = |value: &&Value| Kind::of(value).is_some_and(|own| kind.holds(own));
            schema.enumeration.iter().filter(is_of_kind).cloned().collect()
        }
    }
}

fn likeness(one: &Value, other: &Value) -> f64 {
    match (one, other) {
        // Above any other spelling, so that `a` and `A` in both versions stay themselves.
        _ if one == other => 2.0,
        (Value::Bool(flag), Value::String(text)) | (Value::String(text), Value::Bool(flag)) => {
            let words = if *flag { ["true", "enabled", "on", "yes"] } else { ["false", "disabled", "off", "no"] };
            f64::from(words.contains(&text.to_lowercase().as_str()))
        }
        (Value::String(one), Value::String(other)) => {
            let [one_words, other_words] = [one, other].map(|text| Words::of([text]));
            let digits = |text: &str| text.replace(|c: char| !c.is_ascii_digit(), "");
            // TLS12 is not TLS13, however alike they look.
            if one_words.opposes(&other_words) || digits(one) != digits(other) {
                return 0.0;
            }
            let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
            let abbreviates = !short.is_empty() && long.to_lowercase().starts_with(&short.to_lowercase());
            let floor = if abbreviates { MIN_LIKENESS } else { 0.0 };
            spelling_likeness(one, other).max(one_words.likeness(&other_words)).max(floor)
        }
        _ => 0.0,
    }
}
