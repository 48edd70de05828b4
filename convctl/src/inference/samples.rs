//! Lets real objects speak for or against proposed rules, and propose rules for the annotations and labels that they have.

use std::collections::BTreeSet;
use std::sync::Arc;

use conversion_engine::language::{EnumRemap, ListJoin, Row};
use conversion_engine::schema::Kind;
use conversion_engine::{Path, Plan, Preservation, Rule, Rules, Schemas, Spoke, Strategy, analyze, same_value};
use serde_json::Value;

use super::bridge::Bridge;
use super::chain::SpokeDraft;
use super::names::Words;
use super::proposal::{Proposal, Remark, Standing, settle_holders};
use crate::compare::{Field, Step, children, differences};
use crate::samples::Sample;
use crate::versions::{Version, Versions};
use crate::views::without_kept_data;

/// Of a key's words and those of a field's path.
const MIN_LIKENESS: f64 = 0.5;

/// What the samples say of one rule.
#[derive(Default)]
struct Evidence {
    /// An object whose twin at the other version has the value that the rule gives.
    confirmed_by: Option<String>,
    /// One whose twin has another.
    contradicted_by: Option<String>,
    /// One that the rule cannot convert, or makes invalid.
    refused_by: Option<String>,
    /// One whose text the rule could parse.
    parsed_in: Option<String>,
}

struct SampleCheck<'w> {
    samples: &'w [Sample],
    schemas: Schemas,
    /// The spoke's counterpart, and the spoke.
    ends: [&'w Version; 2],
}

pub fn weigh(draft: &mut SpokeDraft<'_>, samples: &[Sample], schemas: &Schemas, versions: &Versions) {
    let [Ok(hub), Ok(spoke)] = [draft.against, draft.version].map(|name| versions.get(name)) else { return };
    let mut schemas = Schemas { storage_version: hub.name.clone(), ..schemas.clone() };
    schemas.versions.retain(|version| version.name == hub.name || version.name == spoke.name);
    let check = SampleCheck { samples, schemas, ends: [hub, spoke] };
    for side in [0, 1] {
        let proposals = check.slots_for(side, &draft.inferred.unmatched[side]);
        draft.inferred.rules.extend(proposals);
    }
    check.weigh_all(&mut draft.inferred.rules, &|rules| rules);
    settle_holders(&mut draft.inferred.rules);
}

impl SampleCheck<'_> {
    /// `nest` puts rules inside those that these stand in.
    fn weigh_all(&self, proposals: &mut Vec<Proposal>, nest: &dyn Fn(Vec<Rule>) -> Vec<Rule>) {
        let Some(without) = (!proposals.is_empty()).then(|| self.plan(nest(Vec::new()))).flatten() else { return };
        proposals.retain_mut(|proposal| {
            let bare = Proposal { rules: Vec::new(), ..proposal.clone() }.rule();
            self.weigh_all(&mut proposal.rules, &|rules| nest(Vec::from_iter(bare.with_nested(rules))));
            let with = (!proposal.only_holds_rules()).then(|| self.plan(nest(vec![proposal.rule()]))).flatten();
            let evidence = with.map(|with| self.evidence([&without, &with], proposal.strategy())).unwrap_or_default();
            let (standing, remark) = match evidence {
                Evidence { contradicted_by: Some(_), confirmed_by: None, .. } => return false,
                Evidence { contradicted_by: Some(file), .. } => {
                    (Standing::UnsureField, format!("the twin of {file} disagrees"))
                }
                Evidence { confirmed_by: Some(file), .. } => (Standing::Sure, format!("{file} and its twin agree")),
                Evidence { refused_by: Some(file), .. } => {
                    (proposal.standing.max(Standing::UnsureValue), format!("it fails on {file}, or makes it invalid"))
                }
                Evidence { parsed_in: Some(file), .. } if proposal.standing == Standing::UnsureValue => {
                    (Standing::Sure, format!("it can read the text in {file}"))
                }
                _ => return true,
            };
            (proposal.standing, proposal.remark) = (standing, Remark(remark));
            true
        });
    }

    fn plan(&self, rules: Vec<Rule>) -> Option<Plan> {
        let [hub, spoke] = self.ends.map(|version| version.name.clone());
        let spokes = vec![Spoke { version: spoke, rules, ..Spoke::default() }];
        let rules = Rules { hub_version: hub, spokes, preservation: Preservation::Annotations, ..Rules::default() };
        analyze(&rules, &self.schemas).plan
    }

    /// `plans` are without the rule, and with it.
    fn evidence(&self, plans: [&Plan; 2], strategy: Strategy) -> Evidence {
        let (mut evidence, mut verdicts) = (Evidence::default(), Vec::new());
        for (from, to) in [(self.ends[0], self.ends[1]), (self.ends[1], self.ends[0])] {
            for sample in self.samples.iter().filter(|sample| sample.version == from.name) {
                let [Ok(without), Ok(with)] = plans.map(|plan| plan.trace(&sample.object, &to.api_version)) else {
                    continue;
                };
                let has_failed = with.faults.len() > without.faults.len();
                let [without, with] = [without, with].map(|trace| without_kept_data(trace.object));
                let mut written = Vec::new();
                for difference in differences(&without, &with) {
                    difference
                        .after
                        .into_iter()
                        .for_each(|value| leaves(difference.field.clone(), value, &mut written));
                }
                let is_refused = to
                    .schema
                    .validate(&with)
                    .iter()
                    .any(|it| written.iter().any(|(field, _)| field.to_string() == it.path));
                let label = || Some(sample.label.clone());
                if has_failed || is_refused {
                    evidence.refused_by = label();
                } else if parses(strategy, &written) {
                    evidence.parsed_in = label();
                }
                for twin in self.samples.iter().filter(|twin| twin.version == to.name && twin.is_twin_of(sample)) {
                    let compared: Vec<_> =
                        written.iter().filter_map(|(field, value)| Some((*value, field.find(&twin.object)?))).collect();
                    if !compared.is_empty() {
                        verdicts.push((sample, compared.iter().all(|(ours, theirs)| same_value(ours, theirs))));
                    }
                }
            }
        }
        // One direction is enough, since the other may respell the value.
        for (sample, _) in &verdicts {
            let agrees = verdicts.iter().any(|(other, agrees)| *agrees && other.is_twin_of(sample));
            *if agrees { &mut evidence.confirmed_by } else { &mut evidence.contradicted_by } =
                Some(sample.label.clone());
        }
        evidence
    }

    /// For each field of one side that has no counterpart, a label or an annotation with a like name at the other.
    fn slots_for(&self, side: usize, unmatched: &[Path]) -> Vec<Proposal> {
        let keys_at = |version: &Version| -> BTreeSet<Path> {
            let own = self.samples.iter().filter(|sample| sample.version == version.name);
            let maps =
                own.flat_map(|sample| ["annotations", "labels"].map(|map| (map, &sample.object["metadata"][map])));
            maps.flat_map(|(map, entries)| {
                entries.as_object().into_iter().flatten().map(move |(key, _)| Path::from_iter(["metadata", map, key]))
            })
            .collect()
        };
        let (own, slots) = (keys_at(self.ends[side]), keys_at(self.ends[1 - side]));
        let schema = Arc::new(self.ends[side].schema.clone());
        let mut pending: Vec<Path> =
            unmatched.iter().filter(|path| !path.iter().any(|key| Path::is_each(key))).cloned().collect();
        let mut candidates = Vec::new();
        while let Some(path) = pending.pop() {
            let Some(field) = schema.at(&path) else { continue };
            pending.extend(field.properties.keys().map(|key| path.child(key)));
            let Some(template) = slot_rule(field.kind, field.items.as_ref().map(|item| item.kind), side) else {
                continue;
            };
            for slot in slots.difference(&own) {
                let key = Words::of(slot[2].rsplit('/').next());
                let likeness = key.likeness(&Words::of(path.last())).max(key.likeness(&Words::of(&path[1..])));
                candidates.extend((likeness >= MIN_LIKENESS).then(|| (likeness, path.clone(), slot, template.clone())));
            }
        }
        candidates.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
        let mut proposals: Vec<Proposal> = Vec::new();
        for (_, path, slot, template) in candidates {
            let paths = if side == 0 { [path, slot.clone()] } else { [slot.clone(), path] };
            if proposals.iter().all(|known| known.paths[0] != paths[0] && known.paths[1] != paths[1]) {
                proposals.push(Proposal::new(
                    template,
                    paths,
                    Standing::UnsureField,
                    "samples have this key, and the names are alike",
                ));
            }
        }
        proposals
    }
}

/// The rule between a field on `side` and a label or an annotation.
fn slot_rule(kind: Kind, item: Option<Kind>, side: usize) -> Option<Rule> {
    let row = |flag: bool| Row::builder().hub(flag).spoke(flag.to_string()).build();
    let on_hub: Rule = match (kind, item) {
        (Kind::String, _) => Bridge::rename().template,
        (Kind::Boolean, _) => EnumRemap::builder().path(".").mapping(vec![row(true), row(false)]).build().into(),
        (Kind::Integer | Kind::Number, _) => Bridge::coercion().template,
        (Kind::Array, Some(item)) if item.is_scalar() => {
            ListJoin::builder().hub_path(".").spoke_path(".").separator(",").build().into()
        }
        _ => return None,
    };
    if side == 0 { Some(on_hub) } else { on_hub.mirrored(&str::to_owned) }
}

fn leaves<'v>(field: Field, value: &'v Value, found: &mut Vec<(Field, &'v Value)>) {
    match value {
        Value::Object(_) | Value::Array(_) => {
            for (step, inner) in children(value) {
                leaves(field.then(step), inner, found);
            }
        }
        _ => found.push((field, value)),
    }
}

/// Whether what a rule wrote shows that the text had the form that the rule assumes. Any number can be printed.
fn parses(strategy: Strategy, written: &[(Field, &Value)]) -> bool {
    match strategy {
        Strategy::Duration | Strategy::Quantity | Strategy::TypeCoerce => {
            written.iter().any(|(_, value)| !value.is_string())
        }
        Strategy::EmbeddedDocument => written.len() > 1,
        Strategy::ListJoin | Strategy::ListSplit => {
            written.iter().any(|(field, _)| field.0.last() == Some(&Step::Index(1)))
        }
        _ => false,
    }
}
