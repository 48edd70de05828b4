//! One string that the other version has in parts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Lower, on_value};
use crate::budget;
use crate::compile::{Field, Lowering};
use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Code, suggest};
use crate::kind::Kind;
use crate::language::{FieldsToScalar, Joined, ScalarToFields};
use crate::plan::step::{Action, Function, Placement};
use crate::side::Side;
use crate::values::pattern::Pattern;
use crate::values::scalar;
use crate::values::scalar::Fraction;
use crate::values::template::Template;

pub(super) const SCALARS: [Kind; 4] = [Kind::String, Kind::Integer, Kind::Number, Kind::Boolean];

impl Lower for ScalarToFields {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        cx.unverifiable(self.lossless_override);
        lower_parts(cx, Side::Hub, &self.hub_path, &self.spoke_fields, &self.pattern, &self.join_template)
    }
}

impl Lower for FieldsToScalar {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        cx.unverifiable(self.lossless_override);
        lower_parts(cx, Side::Spoke, &self.spoke_path, &self.hub_fields, &self.pattern, &self.join_template)
    }
}

fn lower_parts(
    cx: &mut Lowering<'_>,
    side: Side,
    path: &str,
    parts: &BTreeMap<String, String>,
    pattern: &str,
    template: &str,
) -> Option<()> {
    let whole = cx.claim(side, &format!("{}Path", side.name()), path);
    let whole = whole.filter(|whole| cx.expect_kind(whole, &[Kind::String, Kind::IntOrString]).is_some());
    let pattern = Pattern::compile(pattern).map_err(|error| {
        cx.refuse::<()>(
            "pattern",
            Code::InvalidParameter,
            format!("the pattern is not valid: {error}"),
            "write it in RE2 syntax",
        )
    });
    let template = Template::compile(template).map_err(|error| {
        cx.refuse::<()>(
            "joinTemplate",
            Code::InvalidParameter,
            format!("the template is not valid: {error}"),
            "write it as a Go template, such as {{.name}}",
        )
    });
    let mut by_path: Vec<(&String, &String)> = parts.iter().collect();
    by_path.sort_by_key(|(_, path)| *path);
    let parameter = format!("{}Fields", side.other().name());
    let claim = |(name, path): (&String, &String)| {
        let field = cx.claim(side.other(), &parameter, path)?;
        cx.expect_kind(&field, &SCALARS)?;
        let pattern = pattern.as_ref().ok()?;
        let group = pattern.group(name).or_else(|| {
            let remedy = if pattern.group_names().next().is_none() {
                format!("name a group, as in `(?P<{name}>...)`")
            } else {
                suggest(name, pattern.group_names())
            };
            cx.refuse(&parameter, Code::InvalidParameter, format!("the pattern has no group `{name}`"), remedy)
        })?;
        Some((name.clone(), group, field))
    };
    let parts: Vec<Option<(String, usize, Field)>> = by_path.into_iter().map(claim).collect();
    let (whole, parts, pattern, template) =
        (whole?, parts.into_iter().collect::<Option<Vec<_>>>()?, Arc::new(pattern.ok()?), template.ok()?);
    let (whole_paths, part_paths) =
        (vec![whole.path.clone()], parts.iter().map(|part| part.2.path.clone()).collect::<Vec<_>>());

    let groups: Vec<(usize, Kind)> = parts.iter().map(|(_, group, field)| (*group, field.schema.kind)).collect();
    let join_pattern = pattern.clone();
    let split: Function = Box::new(move |source| {
        let Some(found) = source.find(&whole.path).filter(|found| !found.is_null()) else { return Ok(Vec::new()) };
        let text = found.expect_str()?;
        pattern.charge_for(&text)?;
        let captures = pattern
            .captures(&text)
            .ok_or_else(|| ValueError::new("the text does not match the pattern").showing(&text))?;
        let part = |(group, kind): &(usize, Kind)| {
            let value =
                captures.get(*group).copied().flatten().map(|part| scalar::coerce(part.into(), *kind, Fraction::Error));
            Ok(value.transpose()?.as_ref().map(Node::from_value))
        };
        groups.iter().map(part).collect()
    });
    let placement = Placement::Set;
    cx.step(
        side,
        Action::Compute { reads: whole_paths.clone(), writes: part_paths.clone(), function: split, placement },
    );

    let join: Function = Box::new(move |source| {
        let mut values = Map::new();
        for (name, _, field) in &parts {
            if let Some(value) = source.find(&field.path).filter(|value| !value.is_null()) {
                values.insert(name.clone(), value.to_value()?);
            }
        }
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let text = template.render(&values).or_else(|error| {
            let absent = parts.iter().filter(|(name, ..)| !values.contains_key(name));
            let absent: Vec<_> = absent.map(|(name, group, _)| (name.as_str(), *group)).collect();
            join_without(&absent, values, &template, &join_pattern).ok_or(error)
        })?;
        Ok(vec![Some(Node::string(&text))])
    });
    cx.step(side.other(), Action::Compute { reads: part_paths, writes: whole_paths, function: join, placement });
    Some(())
}

/// Splitting leaves an optional group's field absent, so joining must manage without it. The parts that are
/// `absent` count as empty, provided that splitting the result leaves them absent again.
fn join_without(
    absent: &[(&str, usize)],
    mut values: Map<String, Value>,
    template: &Template,
    pattern: &Pattern,
) -> Option<String> {
    values.extend(absent.iter().map(|(name, _)| ((*name).to_owned(), "".into())));
    let text = template.render(&values).ok()?;
    pattern.charge_for(&text).ok()?;
    let captures = pattern.captures(&text)?;
    absent.iter().all(|(_, group)| captures.get(*group).is_none_or(Option::is_none)).then_some(text)
}

impl<const LIST_ON_HUB: bool> Lower for Joined<LIST_ON_HUB> {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let side = Side::hub_if(LIST_ON_HUB);
        let (item, text) = (fields[side].each(), &fields[side.other()]);
        cx.expect_kind(&fields[side], &[Kind::Array])?;
        cx.expect_kind(&item, &SCALARS).and(cx.expect_kind(text, &[Kind::String]))?;
        let (kind, separator) = (item.schema.kind, self.separator.clone());
        cx.transform(&fields, side, on_value(move |list| Ok(Some(join_items(list, &separator)?.into()))));
        let separator = self.separator.clone();
        cx.transform(&fields, text.side, on_value(move |text| split_items(&text, &separator, kind).map(Some)));
        if kind != Kind::String {
            cx.inexact(text.side, format!("the spelling of {} is not kept: \"007\" comes back as \"7\"", text.full));
        }
        Some(())
    }
}

pub(super) fn join_items(list: Value, separator: &str) -> Result<String, ValueError> {
    let Value::Array(items) = list else { return Err(ValueError::new("expected a list")) };
    let parts = items.into_iter().map(scalar::text).collect::<Result<Vec<_>, _>>()?;
    budget::hold(parts.len().saturating_mul(separator.len()))?;
    let joined = parts.join(separator);
    if split(&joined, separator) != parts {
        return Err(ValueError::new("an item is empty or holds the separator, so the text would not split back")
            .showing(joined));
    }
    Ok(joined)
}

pub(super) fn split_items(text: &Value, separator: &str, kind: Kind) -> Result<Value, ValueError> {
    let text = text.as_str().ok_or_else(|| ValueError::new("expected a string"))?;
    budget::borrowing(|| budget::hold(text.matches(separator).count() * budget::VALUE_BYTES))?;
    split(text, separator).into_iter().map(|part| scalar::coerce(part.into(), kind, Fraction::Error)).collect()
}

fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    match (text, separator) {
        ("", _) => Vec::new(),
        (_, "") => text.split_inclusive(|_: char| true).collect(),
        _ => text.split(separator).collect(),
    }
}
