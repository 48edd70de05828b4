//! `--explain`: what became of each value of one object.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use conversion_engine::{Analysis, Destination, Path, Plan, Rules, Side, SpokeReport, UnconvertibleValue, same_value};
use serde::Serialize;
use serde_json::Value;

use crate::commands::analyze::fields::rule_name;
use crate::compare::{Field, Step, differences, leaves_of, quote, values_at};
use crate::output::{line, table};
use crate::versions::{Version, Versions};
use crate::views::without_kept_data;

/// One spoke's part of the route.
#[derive(Serialize)]
pub struct Hop {
    from: String,
    to: String,
    values: Vec<Row>,
}

#[derive(Default, Serialize)]
struct Row {
    /// Absent for a value that only the result has.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Placed>,
    becomes: Vec<Placed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    /// Why it is kept in an annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    preserved: Option<String>,
    /// Why it does not come back.
    #[serde(skip_serializing_if = "Option::is_none")]
    lost: Option<String>,
    /// It comes from the object's preserved annotations.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restored: bool,
}

#[derive(Serialize)]
struct Placed {
    field: Field,
    value: Value,
}

pub struct Explainer<'e> {
    pub plan: &'e Plan,
    pub rules: &'e Rules,
    pub analysis: &'e Analysis,
    pub versions: &'e Versions,
}

impl Explainer<'_> {
    /// Each field of the object, with each field of the result that its value goes into.
    pub fn moves(&self, object: Value, from: &Version, to: &Version) -> Result<Vec<[Field; 2]>> {
        let mut moves: Vec<_> = leaves(&object).into_iter().map(|(field, _)| [field.clone(), field]).collect();
        for hop in self.route(object, from, to)? {
            let rows = hop.values.into_iter().filter_map(|row| Some((row.source?.field, row.becomes)));
            let next = rows.collect::<BTreeMap<_, _>>();
            let onward = |[first, last]: &[Field; 2]| -> Vec<[Field; 2]> {
                let inside = next.range(last.clone()..).take_while(|(field, _)| field.0.starts_with(&last.0));
                inside.flat_map(|(_, becomes)| becomes).map(|it| [first.clone(), it.field.clone()]).collect()
            };
            moves = moves.iter().flat_map(onward).collect();
        }
        Ok(moves)
    }

    pub fn route(&self, mut object: Value, from: &Version, to: &Version) -> Result<Vec<Hop>> {
        let mut hops = Vec::new();
        for ends in self.plan.route(&from.name, &to.name).unwrap_or_default().windows(2) {
            let (from, to) = (self.versions.get(ends[0])?, self.versions.get(ends[1])?);
            let mut spokes = self.rules.spokes.iter().zip(&self.analysis.spokes);
            let joining = spokes
                .find(|(spoke, _)| ends.contains(&self.rules.counterpart(spoke)) && ends.contains(&&*spoke.version));
            let report = joining.context("no spoke joins two versions of the route")?.1;
            let trace = self.plan.trace(&object, &to.api_version)?;
            let (source, shown) = (without_kept_data(object), without_kept_data(trace.object.clone()));
            let conversion = Conversion {
                report,
                side: if report.version == from.name { Side::Spoke } else { Side::Hub },
                unaided: without_kept_data(self.plan.convert_value(&source, &to.api_version)?),
                back: self.plan.convert_value(&shown, &from.api_version).ok(),
                restored: self.plan.convert_value(&trace.object, &from.api_version).ok(),
                faults: trace.faults,
                to: &to.name,
                shown,
            };
            hops.push(Hop { from: from.name.clone(), to: to.name.clone(), values: conversion.rows(&source) });
            object = trace.object;
        }
        Ok(hops)
    }
}

struct Conversion<'c> {
    report: &'c SpokeReport,
    side: Side,
    to: &'c str,
    shown: Value,
    /// What the result would show if the object had brought no kept data.
    unaided: Value,
    /// What comes back from the result without its kept data, and with it.
    back: Option<Value>,
    restored: Option<Value>,
    faults: Vec<UnconvertibleValue>,
}

/// The scalars and empty containers of an object, but for its identity.
fn leaves(object: &Value) -> Vec<(Field, &Value)> {
    let is_converted = |Field(steps): &Field| {
        let key = |at: usize| if let Some(Step::Key(key)) = steps.get(at) { key.as_str() } else { "" };
        match key(0) {
            "apiVersion" | "kind" => false,
            "metadata" => ["labels", "annotations"].contains(&key(1)) && steps.len() > 2,
            _ => true,
        }
    };
    leaves_of(object).into_iter().filter(|(field, _)| is_converted(field)).collect()
}

impl Conversion<'_> {
    fn rows(&self, source: &Value) -> Vec<Row> {
        let mut reached = Vec::new();
        let mut rows: Vec<Row> =
            leaves(source).into_iter().map(|(field, value)| self.row(&field, value, &mut reached)).collect();
        let reached: HashSet<String> = reached.iter().map(Field::to_string).collect();
        let from_kept_data: Vec<Field> =
            differences(&self.unaided, &self.shown).into_iter().map(|it| it.field).collect();
        for (field, value) in leaves(&self.shown) {
            let restored = from_kept_data.iter().any(|outer| field.0.starts_with(&outer.0));
            let is_reached =
                (1..=field.0.len()).any(|length| reached.contains(&Field(field.0[..length].to_vec()).to_string()));
            if restored || !is_reached && value.as_object().is_none() {
                rows.push(Row { becomes: vec![placed(&field, value)], restored, ..Row::default() });
            }
        }
        rows
    }

    fn row(&self, field: &Field, value: &Value, reached: &mut Vec<Field>) -> Row {
        let path = self.path_of(field);
        let destinations = self.report.destinations(self.side, &path);
        let found: Vec<_> = destinations.iter().map(|it| (it, self.arrivals(field, &path, value, it))).collect();
        let arrived = found.iter().find(|(_, arrivals)| !arrivals.is_empty());
        let destination = arrived.map(|(destination, _)| *destination).or(destinations.first());
        let arrivals = arrived.map_or(&[][..], |(_, arrivals)| arrivals);
        reached.extend(arrivals.iter().map(|(field, _)| field.clone()));

        let returns = |object: &Option<Value>| {
            object.as_ref().and_then(|it| field.find(it)).is_some_and(|it| same_value(it, value))
        };
        let why = (!returns(&self.back)).then(|| {
            let (text, general) = (field.to_string(), path.to_string());
            let fault =
                self.faults.iter().find(|fault| [&text, &general].iter().any(|own| own.starts_with(&fault.path)));
            match (fault, self.back.as_ref().and_then(|back| field.find(back))) {
                (Some(fault), _) if arrivals.is_empty() => format!("the rule cannot convert it: {}", fault.reason),
                (_, None) if arrivals.is_empty() => format!("{} does not show it", self.to),
                (_, other) => format!("the rules alone would make it {}", quote(other)),
            }
        });
        let (preserved, lost) = if returns(&self.restored) { (why, None) } else { (None, why) };
        Row {
            source: Some(placed(field, value)),
            becomes: arrivals.iter().map(|(field, value)| placed(field, value)).collect(),
            rule: destination.and_then(|it| rule_name(&self.report.version, it)),
            preserved,
            lost,
            restored: false,
        }
    }

    /// A key stands for itself unless the rules are about all keys of its map.
    fn path_of(&self, field: &Field) -> Path {
        field.0.iter().fold(Path::default(), |path, step| match step {
            Step::Key(key)
                if self.report.mentions(self.side, &path.child(key))
                    || !self.report.mentions(self.side, &path.each()) =>
            {
                path.child(key)
            }
            _ => path.each(),
        })
    }

    /// Where the value is in the result: in the item at its own position if there is one, or else in one that has it.
    fn arrivals(&self, field: &Field, path: &Path, value: &Value, destination: &Destination) -> Vec<(Field, &Value)> {
        let find = |to: &Path| {
            let mut positions =
                field.0.iter().zip(path.iter()).filter(|(_, key)| Path::is_each(key)).map(|(step, _)| step.clone());
            let step = |key: &String| {
                if Path::is_each(key) { positions.next().unwrap_or(Step::Index(0)) } else { Step::Key(key.clone()) }
            };
            let same_place = Field(to.iter().map(step).collect());
            let there = same_place.find(&self.shown).map(|found| (same_place, found));
            let is_changed = destination.rule.is_some() || destination.paths.len() > 1;
            there
                .clone()
                .filter(|(_, found)| *found == value)
                .or_else(|| {
                    values_at(&self.shown, to).into_iter().find(|(_, found)| *found == value && there.is_none())
                })
                .or(there.filter(|_| is_changed))
        };
        destination.paths.iter().filter_map(find).collect()
    }
}

fn placed(field: &Field, value: &Value) -> Placed {
    Placed { field: field.clone(), value: value.clone() }
}

/// Comments, so that what is printed is still a manifest.
pub fn as_comments(hops: &[Hop]) -> String {
    let shown = |Placed { field, value }: &Placed| format!("{field}: {}", quote(Some(value)));
    let cells = |row: &Row| {
        let how = match (&row.rule, &row.source) {
            (Some(rule), _) => rule,
            (None, None) if row.restored => "restored from an annotation",
            (None, None) => "made up by a rule",
            (None, Some(_)) if row.becomes.is_empty() => "no rule",
            (None, Some(_)) => "copied",
        };
        let fates = [("preserved", &row.preserved), ("lost", &row.lost)].into_iter();
        let fate: String =
            fates.filter_map(|(word, why)| Some(format!("; {word}, because {}", why.as_ref()?))).collect();
        let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
        let becomes = row.becomes.iter().map(shown).collect::<Vec<_>>().join(", ");
        [or_dash(row.source.iter().map(shown).collect()), or_dash(becomes), format!("{how}{fate}")]
    };
    let tables = hops.iter().map(|hop| table([&hop.from, &hop.to, "HOW"], hop.values.iter().map(cells)) + "\n");
    // YAML also ends a comment at these.
    let comment =
        |text: &str| format!("# {}", line(text).replace(['\u{2028}', '\u{2029}'], " ")).trim_end().to_owned() + "\n";
    tables.collect::<String>().lines().map(comment).collect()
}
