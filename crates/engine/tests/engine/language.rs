//! Rules as typed data.

use conversion_engine::language::{
    Block, Constant, Delete, EnumRemap, FieldRename, ForEach, FromLabel, Row, Unmapped, When,
};
use conversion_engine::{Rule, Side, Strategy};
use serde_json::json;

use crate::cases;
use crate::fixture::{Pair, yaml};

fn rule(text: &str) -> Rule {
    serde_json::from_value(yaml(text)).unwrap()
}

#[test]
fn a_built_rule_is_the_rule_that_a_user_would_write() {
    let row = Row::builder().hub("on").spoke(true).build();
    let remap = EnumRemap::builder().path("mode").mapping(vec![row]).on_unmapped_hub_value(Unmapped::Drop).build();
    let each = ForEach::builder().hub_items_path("a").spoke_items_path("b").rules(vec![Rule::from(remap)]);
    let mut built = Rule::from(each.filter(When::builder().hub("self.up").build()).build());
    built.acknowledge_lossy = true;
    let written = yaml(
        "{strategy: ForEach, acknowledgeLossy: true, forEach: {hubItemsPath: a, spokeItemsPath: b, filter: {hub: self.up},
          rules: [{strategy: EnumRemap, enumRemap: {path: mode, mapping: [{hub: 'on', spoke: true}], onUnmappedHubValue: Drop}}]}}",
    );
    assert_eq!(built.short_form(), written);
    assert_eq!(
        Rule::from(FromLabel::builder().spoke_path("a").key("k").build()),
        rule("{strategy: FromLabel, fromLabel: {spokePath: a, key: k}}")
    );
}

#[test]
fn mirroring_twice_keeps_the_paths_and_once_exchanges_them() {
    let (mut mirrored_strategies, sorted) = (Vec::new(), |mut paths: Vec<String>| {
        paths.sort();
        paths
    });
    for case in cases::all().iter().filter(|case| case.get("errors").is_none()) {
        let pair = Pair::of(case);
        for (rule, report) in pair.rules.spokes[0].rules.iter().zip(&pair.analyze().spokes[0].rules) {
            // Analysis lists more for rules that splice others in, and one path on both sides for a dropped field.
            for (side, listed) in [(Side::Hub, &report.hub_paths), (Side::Spoke, &report.spoke_paths)] {
                let named = rule.paths(side);
                assert!(
                    rule.strategy == Strategy::Include || named.iter().all(|path| listed.contains(path)),
                    "{rule:?}"
                );
            }
            let Some(mirrored) = rule.mirrored(&str::to_owned) else { continue };
            let back = mirrored.mirrored(&str::to_owned).unwrap();
            for side in Side::BOTH {
                assert_eq!(sorted(mirrored.paths(side.other())), sorted(rule.paths(side)), "{rule:?}");
                assert_eq!(back.paths(side), rule.paths(side), "{rule:?}");
            }
            mirrored_strategies.push(rule.strategy);
        }
    }
    assert_eq!(Strategy::ALL.iter().find(|strategy| !mirrored_strategies.contains(strategy)), None);
}

#[test]
fn a_shared_path_splits_when_one_side_moves_and_a_path_in_an_expression_cannot_move() {
    let on_hub = |side, path: &str| Some(if side == Side::Hub { "moved" } else { path }.to_owned());
    let coerce = rule("{strategy: TypeCoerce, typeCoerce: {path: a}}");
    assert_eq!(
        coerce.with_paths(on_hub),
        Some(rule("{strategy: TypeCoerce, typeCoerce: {hubPath: moved, spokePath: a}}"))
    );
    assert_eq!(
        coerce.with_paths(|_, _| Some("b".to_owned())),
        Some(rule("{strategy: TypeCoerce, typeCoerce: {path: b}}"))
    );
    assert_eq!(coerce.with_paths(|_, _| None), None);
    let cel = rule("{strategy: CEL, cel: {hubPaths: [a], spokePaths: [b], hubToSpoke: '{}', spokeToHub: '{}'}}");
    let map = rule("{strategy: FieldsToMap, fieldsToMap: {hubPaths: [a], spokeMapPath: b}}");
    assert_eq!((cel.with_paths(on_hub), map.with_paths(on_hub)), (None, None));
}

#[test]
fn the_canonical_form_ignores_remarks_spelling_and_the_order_of_independent_rules() {
    let holding =
        |rules: Vec<Rule>| Rule::from(FieldRename::builder().hub_path("a").spoke_path("b").rules(rules).build());
    let constant = |value| Rule::from(Constant::builder().path("c").exists_on(Side::Hub).value(value).build());
    let delete = Rule::from(Delete::builder().path("d").exists_on(Side::Hub).build());
    let mut remarked = delete.clone();
    remarked.reason = Some("gone".to_owned());
    let plain = holding(vec![constant(json!(1)), delete.clone()]).canonical(&[]);
    assert_eq!(holding(vec![remarked, constant(json!(1.0))]).canonical(&[]), plain);
    assert_ne!(holding(vec![constant(json!(2)), delete]).canonical(&[]), plain);

    let fill = |value: u8| rule(&format!("{{strategy: Fill, fill: {{paths: [a], existsOn: Hub, value: {value}}}}}"));
    assert_ne!(Rule::canonical_list(&[fill(1), fill(2)], &[]), Rule::canonical_list(&[fill(2), fill(1)], &[]));
}

#[test]
fn nested_rules_and_their_sets_are_found_and_a_misspelt_key_is_kept() {
    let text = "{strategy: Switch, switch: {cases: [
        {when: {path: a, equals: 1}, rules: [{strategy: Include, include: {ruleSet: one, att: [b]}}]},
        {rules: [{strategy: FieldRename, fieldRename: {hubPath: a, spokePath: b, rules: [{strategy: Include, include: {ruleSet: two}}]}}]}]}}";
    let switch = rule(text);
    assert_eq!(switch.included_sets(), ["one", "two"]);
    assert!(matches!(switch.nested()[1].block(), Some(Block::FieldRename(_))));
    assert_eq!(switch.with_nested(Vec::new()), None);
    assert_eq!(switch.short_form(), yaml(text));
}
