//! Tells the generator which values the rules look for, where a schema only says "string".

use conversion_engine::language::{Block, EnumRemap, TypeCoerce, When};
use conversion_engine::{Path, Rule, Rules, Side, Strategy};
use conversion_sampler::{Sampler, texts};
use serde_json::Value;

pub fn sampler_for(rules: &Rules) -> Sampler {
    let mut sampler = Sampler::default();
    let of_sets = rules.rule_sets.iter().flat_map(|set| &set.rules);
    for rule in of_sets.chain(rules.spokes.iter().flat_map(|spoke| &spoke.rules)) {
        add_hints(rule, &mut sampler);
    }
    sampler
}

pub fn deleted_slots(rules: &Rules) -> Vec<Path> {
    let deletes = rules.spokes.iter().flat_map(|spoke| &spoke.rules).filter(|rule| rule.strategy == Strategy::Delete);
    let paths = deletes
        .flat_map(|rule| Side::BOTH.map(|side| rule.paths(side)).concat())
        .filter_map(|text| Path::parse(&text).ok());
    paths.filter(|path| matches!(&path[..], [first, map, _] if first == "metadata" && ["labels", "annotations"].contains(&&**map))).collect()
}

fn add_hints(rule: &Rule, sampler: &mut Sampler) {
    let Some(block) = rule.block() else { return };
    let mut paths = Side::BOTH.map(|side| rule.paths(side)).concat();
    // One `path` that stands for both sides is one hint.
    if matches!(
        block,
        Block::EnumRemap(EnumRemap { path: Some(_), .. }) | Block::TypeCoerce(TypeCoerce { path: Some(_), .. })
    ) {
        paths.dedup();
    }
    for path in paths {
        favour(&path, values_for(block), sampler);
    }
    for nested in rule.nested() {
        add_hints(&nested, sampler);
    }
    let inner_conditions: Vec<&When> = match block {
        Block::ForEach(each) => each.filter.iter().collect(),
        Block::Switch(switch) => switch.cases.iter().filter_map(|case| case.when.as_ref()).collect(),
        _ => Vec::new(),
    };
    for condition in inner_conditions.into_iter().chain(&rule.when) {
        if let (Some(path), Some(value)) = (&condition.path, &condition.equals) {
            favour(path, vec![value.clone()], sampler);
        }
    }
}

fn favour(path: &str, values: Vec<Value>, sampler: &mut Sampler) {
    if let Some(field) = Path::parse(path).ok().and_then(|path| path.last().cloned()) {
        sampler.favour(&field, values);
    }
}

/// Values of the fields that the block names, or keys of its maps.
fn values_for(block: Block<'_>) -> Vec<Value> {
    let spellings = |texts: &[&str]| texts.iter().copied().map(Value::from).collect();
    match block {
        Block::Duration(_) => spellings(texts::DURATIONS),
        Block::Quantity(_) => spellings(texts::QUANTITIES),
        Block::TypeCoerce(_) => spellings(texts::SCALARS),
        Block::Constant(constant) => vec![constant.value.clone()],
        Block::DefaultValue(default) => vec![default.default.clone()],
        Block::EnumRemap(remap) => remap.mapping.iter().flat_map(|row| [row.hub.clone(), row.spoke.clone()]).collect(),
        Block::MapKeyRename(rename) => {
            rename.renames.iter().flat_map(|(hub, spoke)| [hub.as_str().into(), spoke.as_str().into()]).collect()
        }
        _ => Vec::new(),
    }
}
