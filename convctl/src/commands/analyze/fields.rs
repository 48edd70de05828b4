//! `--fields`: where each field of each version goes.

use std::collections::BTreeSet;

use conversion_engine::schema::Schema;
use conversion_engine::{Analysis, Destination, Path, Rules, Side, SpokeReport};
use serde::Serialize;

use crate::output::table;
use crate::versions::Versions;

/// An object with more fields than this, all of which go the same way, gets one row.
const MOST_LISTED: usize = 20;

#[derive(Serialize)]
pub struct Direction {
    from: String,
    to: String,
    fields: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    field: String,
    /// How many fields inside it the row stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    fields_inside: Option<usize>,
    /// Empty for a hidden field.
    becomes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
}

/// A rule as `--fields` and `--explain` name it.
pub fn rule_name(spoke: &str, destination: &Destination) -> Option<String> {
    let (index, strategy) = destination.rule?;
    Some(format!("{spoke} rule {index}, {strategy}"))
}

pub fn of(rules: &Rules, analysis: &Analysis, versions: &Versions) -> Vec<Direction> {
    let mut directions = Vec::new();
    for (spoke, report) in rules.spokes.iter().zip(&analysis.spokes) {
        let [Ok(hub), Ok(own)] = [rules.counterpart(spoke), &spoke.version].map(|name| versions.get(name)) else {
            continue;
        };
        let [of_hub, of_spoke] = [(Side::Hub, hub), (Side::Spoke, own)].map(|(side, version)| {
            let mut found = Vec::new();
            for (key, field) in version
                .schema
                .properties
                .iter()
                .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
            {
                collect(report, side, &Path::from_iter([key]), field, &mut found);
            }
            found
        });
        for (side, from, to, fields, opposite) in
            [(Side::Hub, hub, own, &of_hub, &of_spoke), (Side::Spoke, own, hub, &of_spoke, &of_hub)]
        {
            // No schema lists the labels and annotations that rules use.
            let written =
                opposite.iter().flat_map(|(path, _)| report.destinations(side.other(), path)).flat_map(|it| it.paths);
            let named = report.hidden.on(side).iter().filter_map(|text| Path::parse(text).ok());
            let slots: BTreeSet<_> =
                written.chain(named).filter(|path| path.starts_with(&["metadata".to_owned()])).collect();
            let all = slots.into_iter().map(|slot| (slot, None)).chain(fields.iter().cloned());
            let fields = all.flat_map(|(path, inside)| rows(report, side, &path, inside)).collect();
            directions.push(Direction { from: from.name.clone(), to: to.name.clone(), fields });
        }
    }
    directions
}

fn inner<'s>(path: &Path, schema: &'s Schema) -> Vec<(Path, &'s Schema)> {
    let named = schema.properties.iter().map(|(key, field)| (path.child(key), &**field));
    named.chain(schema.items.iter().chain(&schema.values).map(|each| (path.each(), &**each))).collect()
}

fn count_fields(schema: &Schema) -> usize {
    schema.properties.len()
        + schema
            .properties
            .values()
            .chain(&schema.items)
            .chain(&schema.values)
            .map(|it| count_fields(it))
            .sum::<usize>()
}

fn collect(report: &SpokeReport, side: Side, path: &Path, schema: &Schema, found: &mut Vec<(Path, Option<usize>)>) {
    let (inner, count) = (inner(path, schema), count_fields(schema));
    if (1..=MOST_LISTED).contains(&count) || inner.iter().any(|(path, _)| report.mentions(side, path)) {
        for (path, schema) in &inner {
            collect(report, side, path, schema, found);
        }
    } else {
        found.push((path.clone(), (count > 0).then_some(count)));
    }
}

fn rows(report: &SpokeReport, side: Side, path: &Path, fields_inside: Option<usize>) -> Vec<Row> {
    let row = |destination: Destination| {
        let condition = if destination.is_conditional { ", under a condition" } else { "" };
        Row {
            field: path.to_string(),
            fields_inside,
            rule: rule_name(&report.version, &destination).map(|name| name + condition),
            becomes: destination.paths.iter().map(Path::to_string).collect(),
        }
    };
    report.destinations(side, path).into_iter().map(row).collect()
}

impl Direction {
    pub fn table(&self) -> String {
        let cells = |Row { field, fields_inside, becomes, rule }: &Row| {
            let inside = fields_inside.map(|size| format!(" and its {size} fields")).unwrap_or_default();
            let unruled = if becomes.is_empty() { "none" } else { "none: copied" };
            let becomes = if becomes.is_empty() { "(hidden)".to_owned() } else { becomes.join(", ") };
            [format!("{field}{inside}"), becomes, rule.clone().unwrap_or_else(|| unruled.to_owned())]
        };
        table([&format!("FIELD OF {}", self.from), &format!("IN {}", self.to), "RULE"], self.fields.iter().map(cells))
    }
}
