//! Differences between two fields of one type that conversion copies across, and that bite later.

use serde_json::Value;

use super::facts::SpokeFacts;
use crate::finding::{Code, Note};
use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::schema::{Bound, ListType, Schema, Schemas, VersionSchema, quote_values};
use crate::side::{Pair, Side};

pub(super) fn compare(
    from: Side,
    source: &Schema,
    target: &Schema,
    paths: &Pair<Path>,
    facts: &SpokeFacts,
) -> Vec<Note> {
    let (to, versions) = (from.other(), &facts.versions);
    let mut notes = Vec::new();
    if from == Side::Hub && source.default != target.default {
        let default = |schema: &Schema| schema.default.as_ref().map_or_else(|| "nothing".to_owned(), Value::to_string);
        let message = format!(
            "{} defaults to {} in {} and to {} in {}, so what leaving it out means depends on the version",
            paths[from],
            default(source),
            versions[from],
            default(target),
            versions[to]
        );
        notes.push(Note::strict(Code::DifferingDefault, message, "give both versions one default").about(&paths[from]));
    }
    let is_field = paths[to].last().is_some_and(|key| key != EACH);
    let rejections = if facts.omits_empty[to] && is_field {
        rejections(&without_empty(source, target), target)
    } else {
        rejections(source, target)
    };
    if !rejections.is_empty() {
        let message = format!(
            "{} of {} allows what {} rejects: {}",
            paths[from],
            versions[from],
            versions[to],
            rejections.join("; ")
        );
        let remedy = format!(
            "align the schemas or map the values, or such an object may be refused when written as {}",
            versions[to]
        );
        notes.push(Note::strict(Code::RejectedValue, message, remedy).about(&paths[from]));
    }
    if !target.one_of.is_empty() && target.one_of != source.one_of {
        let message =
            format!("{} of {} may allow what the oneOf of {} rejects", paths[from], versions[from], versions[to]);
        notes.push(Note::warning(Code::RejectedValue, message, "give both versions one oneOf").about(&paths[from]));
    }
    notes.into_iter().map(|note| note.beside(&paths[to])).collect()
}

/// The values of `source` that are left once the zero value, which `target` may reject, is left out.
fn without_empty(source: &Schema, target: &Schema) -> Schema {
    let mut rest = source.clone();
    if let Some(zero) = target.rejected_zero() {
        rest.enumeration.retain(|value| *value != zero);
        rest.min_size = rest.min_size.max(Some(1));
        let is_from_zero = rest.kind == Kind::Integer && rest.minimum.is_some_and(|min| min.value.abs() < f64::EPSILON);
        rest.minimum = rest.minimum.map(|min| if is_from_zero { Bound { value: 1.0, exclusive: false } } else { min });
    }
    rest
}

/// `schemas` are whole objects', whose `metadata` is otherwise taken to be the same in every version.
pub(super) fn compare_names(schemas: &Schemas) -> Option<Note> {
    let name = |version: &VersionSchema| Schema::parse(&version.schema["properties"]["metadata"]["properties"]["name"]);
    let names: Vec<_> = schemas.versions.iter().map(|version| (&version.name, name(version))).collect();
    let mut pairs = names.iter().flat_map(|from| names.iter().map(move |to| (from, to)));
    pairs.find_map(|((from, source), (to, target))| {
        let rejected = rejections(source, target).into_iter().next()?;
        let message = format!("metadata.name of {from} allows what {to} rejects: {rejected}");
        Some(Note::warning(Code::RejectedValue, message, "constrain the name alike in every version"))
    })
}

fn rejections(source: &Schema, target: &Schema) -> Vec<String> {
    if !source.enumeration.is_empty() {
        let rejected: Vec<Value> =
            source.enumeration.iter().filter(|value| !target.validate(value).is_empty()).cloned().collect();
        return if rejected.is_empty() { Vec::new() } else { vec![format!("the values {}", quote_values(&rejected))] };
    }
    let tighter = |own: Option<Bound>, other: Option<Bound>, sign: f64| {
        let rank = |bound: Bound| (bound.value * sign, bound.exclusive);
        other.filter(|other| own.is_none_or(|own| rank(*other) > rank(own))).map(|bound| bound.value)
    };
    let new = |own: &Option<String>, other: &Option<String>| other.clone().filter(|_| own != other);
    let checked_format =
        new(&source.format, &target.format).filter(|format| !matches!(format.as_str(), "int64" | "float" | "double"));
    let must_be_unique = target.list_type != ListType::Atomic && target.list_type != source.list_type;
    [
        (!target.enumeration.is_empty()).then(|| format!("values other than {}", quote_values(&target.enumeration))),
        tighter(source.minimum, target.minimum, 1.0).map(|bound| format!("values under the minimum of {bound}")),
        tighter(source.maximum, target.maximum, -1.0).map(|bound| format!("values over the maximum of {bound}")),
        target.min_size.filter(|min| *min > source.min_size.unwrap_or(0)).map(|min| format!("a size under {min}")),
        target
            .max_size
            .filter(|max| *max < source.max_size.unwrap_or(u64::MAX))
            .map(|max| format!("a size over {max}")),
        new(&source.pattern, &target.pattern).map(|pattern| format!("text that does not match {pattern}")),
        checked_format.map(|format| format!("values that are not {format}")),
        target
            .multiple_of
            .filter(|step| source.multiple_of.is_none_or(|own| own % step != 0.0))
            .map(|step| format!("values that are no multiple of {step}")),
        must_be_unique.then(|| "repeated items or keys".to_owned()),
    ]
    .into_iter()
    .flatten()
    .collect()
}
