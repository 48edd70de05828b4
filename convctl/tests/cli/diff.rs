use serde_json::{Value, json};

use crate::project::{Project, Run};
use crate::sketch::{project, yaml};

const VERSIONS: [&str; 3] = [
    "{kg: number, note: string, cones: [{a: string, b: string}]}",
    "{grams: number, note: string, cones: [{a: integer, b: integer}]}",
    "{grams: number, note: string, cones: [{a: integer, b: integer}]}",
];
const CONFIG: &str = "
ruleSets: [{name: spare, rules: [{strategy: TypeCoerce, typeCoerce: {path: a}}]}]
spokes:
  - version: v1
    rules:
      - {strategy: NumericScale, numericScale: {hubPath: spec.grams, spokePath: spec.kg, factor: 1000}}
      - strategy: ForEach
        forEach:
          hubItemsPath: spec.cones
          spokeItemsPath: spec.cones
          rules: [{strategy: TypeCoerce, typeCoerce: {path: a}}, {strategy: TypeCoerce, typeCoerce: {path: b}}]
  - version: v3
    rules:
      - {strategy: Fill, fill: {paths: [spec.note], existsOn: Hub, value: first}, acknowledgeLossy: true}
      - {strategy: Fill, fill: {paths: [spec.note], existsOn: Hub, value: second}, acknowledgeLossy: true}
";

fn edited(edit: impl FnOnce(&mut Value)) -> Project {
    let project = project(&VERSIONS, CONFIG);
    let mut config = yaml(&project.read("config.yaml"));
    edit(&mut config["spec"]);
    project.write("new.yaml", config.to_string());
    project
}

fn diff(project: &Project, flags: &str) -> Run {
    project.convctl(&format!("diff -c config.yaml -c new.yaml --crd crd.yaml {flags}"))
}

fn reverse(list: &mut Value) {
    list.as_array_mut().into_iter().for_each(|items| items.reverse());
}

#[test]
fn order_notes_and_spelled_out_defaults_are_no_difference() {
    let project = edited(|spec| {
        let rules = &mut spec["spokes"][0]["rules"];
        (rules[0]["reason"], rules[0]["numericScale"]["factor"]) = (json!("metric"), json!(1000.0));
        rules[1]["forEach"]["rules"][0]["typeCoerce"]["onFractionalInteger"] = json!("Error");
        reverse(&mut rules[1]["forEach"]["rules"]);
        reverse(rules);
        reverse(&mut spec["spokes"]);
    });
    let expected =
        "{resourceKind: CRD, resource: looms.weaving.test, from: config.yaml, to: new.yaml, hasDeltas: false}";
    assert_eq!(diff(&project, "").exits(0).json(), yaml(expected));
    diff(&project, "-o table").exits(0).prints("no differences");
}

#[test]
fn a_changed_parameter_is_a_rule_removed_and_one_added() {
    let project = edited(|spec| spec["spokes"][0]["rules"][0]["numericScale"]["factor"] = json!(100));
    let claim = |factor: u32| {
        let block = json!({"hubPath": "spec.grams", "spokePath": "spec.kg", "factor": factor});
        let rule = json!({"strategy": "NumericScale", "numericScale": block});
        json!([{"strategy": "NumericScale", "hubPaths": ["spec.grams"], "spokePaths": ["spec.kg"], "rule": rule}])
    };
    let expected = json!([{"version": "v1", "ruleClaimsAdded": claim(100), "ruleClaimsRemoved": claim(1000)}]);
    assert_eq!(diff(&project, "").exits(1).json()["spokes"], expected);
    diff(&project, "-o table").exits(1).prints("spoke v1\n  - rule {\"numericScale\":{\"factor\":1000,");
}

#[test]
fn a_removed_rule_shows_what_it_leaves_uncovered() {
    let project = edited(|spec| spec["spokes"][0]["rules"] = json!([spec["spokes"][0]["rules"][1]]));
    let spoke = diff(&project, "").exits(1).json()["spokes"][0].clone();
    assert_eq!(
        (&spoke["uncoveredHubAdded"], &spoke["uncoveredSpokeAdded"]),
        (&json!(["spec.grams"]), &json!(["spec.kg"]))
    );
    assert_eq!(spoke["losslessChanges"], json!([{"direction": "hubToSpoke", "from": true, "to": false}]));
    assert_eq!(spoke["errorsAdded"].as_array().map(Vec::len), Some(2));
    assert_eq!((spoke.get("warningsAdded"), spoke.get("warningsRemoved")), (None, None));
}

#[test]
fn the_order_of_fills_is_a_difference() {
    let report = diff(&edited(|spec| reverse(&mut spec["spokes"][1]["rules"])), "").exits(1).json();
    assert_eq!(report["spokes"], json!([{"version": "v3", "rulesReordered": true}]));
}

#[test]
fn the_hub_links_sets_and_policies_are_compared() {
    let project = edited(|spec| {
        (spec["hubVersion"], spec["preservation"]) = (json!("v3"), json!("Annotations"));
        spec["spokes"][1] = json!({"version": "v2"});
        spec["ruleSets"][0]["rules"][0]["typeCoerce"]["path"] = json!("b");
    });
    let report = diff(&project, "").exits(1).json();
    assert_eq!(report["hubVersionChange"], json!({"from": "v2", "to": "v3"}));
    assert_eq!(report["settingChanges"], json!([{"setting": "preservation", "from": "None", "to": "Annotations"}]));
    assert_eq!((&report["spokesAdded"], &report["spokesRemoved"]), (&json!(["v2"]), &json!(["v3"])));
    assert_eq!(report["spokes"][0]["againstChange"], json!({"from": "v2", "to": "v3"}));
    assert_eq!(report["ruleSets"][0]["rulesAdded"][0]["typeCoerce"]["path"], "b");
}

#[test]
fn list_keys_are_compared() {
    let keys = json!([{"path": "spec.cones", "keys": ["a"]}]);
    let report = diff(&edited(|spec| spec["listKeys"] = keys.clone()), "").exits(1).json();
    assert_eq!(report["settingChanges"], json!([{"setting": "listKeys", "from": [], "to": keys}]));
}

#[test]
fn needs_two_configs_that_can_be_analysed() {
    let project = edited(|spec| spec["hubVersion"] = json!("v9"));
    diff(&project, "").exits(2).tells("no version `v9`");
    project.run("diff").exits(2).tells("--config twice");
}
