//! Writes a spoke's rules straight against the version beyond its counterpart, so that the counterpart can go.
//!
//! Two sets of rules compose where, for each field, at least one of them does no more than move it. The result is kept
//! only if it also converts generated objects as the two did in turn.

mod link;

use conversion_engine::language::FieldRename;
use conversion_engine::{Path, Plan, Rule, Rules, Schemas, Spoke, analyze};
use link::Link;
use serde_json::Value;

use crate::versions::{Version, Versions};
use crate::views::Views;

const OBJECTS_PER_VERSION: u64 = 100;

/// The rules with as few spokes as possible against the spoke `middle`, and the versions of those that are left.
pub fn bypass(rules: &Rules, schemas: &Schemas, middle: &str) -> (Rules, Vec<String>) {
    let (mut result, mut left, plan) = (rules.clone(), Vec::new(), analyze(rules, schemas).plan);
    let Some(middle) = rules.spokes.iter().find(|spoke| spoke.version == middle) else { return (result, left) };
    for (index, spoke) in rules.spokes.iter().enumerate().filter(|(_, it)| rules.counterpart(it) == middle.version) {
        let draft = compose(schemas, rules.counterpart(middle), middle, spoke).map(|composed| {
            let mut draft = result.clone();
            draft.spokes[index] = Spoke {
                version: spoke.version.clone(),
                against: middle.against.clone(),
                hidden: None,
                rules: composed,
            };
            if spoke.hidden.is_some() {
                draft.spokes[index].hidden = analyze(&draft, schemas).spokes.get(index).map(|it| it.hidden.clone());
            }
            draft
        });
        let is_alike = |draft: &Rules| {
            plan.as_ref()
                .zip(analyze(draft, schemas).plan)
                .is_some_and(|(old, new)| convert_alike([old, &new], schemas))
        };
        match draft.filter(is_alike) {
            Some(draft) => result = draft,
            None => left.push(spoke.version.clone()),
        }
    }
    (result, left)
}

fn mirror(rule: &Rule) -> Option<Rule> {
    rule.mirrored(&str::to_owned)
}

fn compose(schemas: &Schemas, hub: &str, middle: &Spoke, spoke: &Spoke) -> Option<Vec<Rule>> {
    let turned = middle.rules.iter().map(mirror).collect::<Option<Vec<_>>>()?;
    let to_hub = Link::new(schemas, [&middle.version, hub], &turned)?;
    let to_spoke = Link::new(schemas, [&middle.version, &spoke.version], &spoke.rules)?;
    let (mut rules, mut by_spoke, mut by_hub) = (Vec::new(), Vec::new(), Vec::new());
    for rule in to_spoke.others.iter().filter(|rule| !to_hub.also_drops(rule)) {
        rules.push(to_hub.rewrite(rule, &mut by_spoke)?);
    }
    for rule in to_hub.others.iter().filter(|rule| !to_spoke.also_drops(rule)) {
        rules.push(mirror(&to_spoke.rewrite(rule, &mut by_hub)?)?);
    }
    if by_spoke.iter().any(|path| by_hub.iter().any(|other| other.overlaps(path))) {
        return None;
    }
    let mut moved: Vec<&Path> = to_hub.moved().chain(to_spoke.moved()).collect();
    moved.retain(|path| !by_spoke.contains(path) && !by_hub.contains(path));
    moved.sort();
    moved.dedup();
    for path in moved {
        let (at_hub, at_spoke) = (to_hub.place_of(path)?, to_spoke.place_of(path)?);
        if at_hub != at_spoke && to_hub.has(at_hub) && to_spoke.has(at_spoke) {
            rules.push(
                FieldRename::builder().hub_path(at_hub.to_string()).spoke_path(at_spoke.to_string()).build().into(),
            );
        }
    }
    Some(rules)
}

/// Whether each version shows the same under both plans, of objects as they are written and as the first stores them.
fn convert_alike(plans: [&Plan; 2], schemas: &Schemas) -> bool {
    let versions = Versions::new("generated.test", schemas);
    let [old, new] = plans.map(|plan| Views { versions: &versions, plan: Some(plan) });
    let reached: Vec<&Version> = versions.iter().filter(|version| old.reaches(&version.name)).collect();
    let is_alike = |object: &Value| reached.iter().all(|at| old.shown(object, at).ok() == new.shown(object, at).ok());
    let storage = versions.get(&schemas.storage_version).ok();
    reached.iter().all(|version| {
        (0..OBJECTS_PER_VERSION).all(|seed| {
            let mut object = conversion_sampler::generate(&version.schema, seed);
            object["apiVersion"] = version.api_version.as_str().into();
            is_alike(&object)
                && storage.and_then(|storage| old.read(&object, storage).ok()).is_none_or(|it| is_alike(&it))
        })
    })
}
