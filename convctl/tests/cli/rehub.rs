use conversion_engine::schema::Schema;
use serde_json::{Value, json};

use crate::project::{Project, items};
use crate::sketch::{brief, project, yaml};

/// Returns the new config's `spec`, having seen it convert generated objects of every version as the old one does.
fn rehub(project: &Project, hub: &str) -> Value {
    let run = project.run(&format!("rehub --to {hub}"));
    project.write("new.yaml", &run.exits(0).stdout);
    let versions = yaml(&project.read("crd.yaml"))["spec"]["versions"].clone();
    let name = |version: &Value| version["name"].as_str().unwrap_or_default().to_owned();
    let objects = items(&versions).flat_map(|version| {
        let schema = Schema::parse_root(&version["schema"]["openAPIV3Schema"]);
        (0..20).map(move |seed| {
            let mut object = conversion_sampler::generate(&schema, seed);
            (object["apiVersion"], object["kind"]) = (json!(format!("weaving.test/{}", name(version))), json!("Loom"));
            object
        })
    });
    project.write(
        "objects.json",
        json!({"apiVersion": "v1", "kind": "List", "items": objects.collect::<Value>()}).to_string(),
    );
    let convert = |objects: &str, config: &str, to: &str| {
        let arguments = format!("convert --all --sample {objects} --to {to} -o json --crd crd.yaml -c {config}");
        project.convctl(&arguments).exits(0).json()
    };
    // What the old config preserved in stored objects must come back under the new one.
    project.write("stored.json", convert("objects.json", "config.yaml", "v1").to_string());
    let conversions = items(&versions).map(|version| ("objects.json", name(version)));
    for (objects, to) in conversions.chain([("stored.json", "v3".to_owned())]) {
        let [old, new] = ["config.yaml", "new.yaml"].map(|config| convert(objects, config, &to));
        for (old, new) in items(&old["items"]).zip(items(&new["items"])) {
            assert_eq!(without_kept_data(old), without_kept_data(new), "{objects} to {to}");
        }
    }
    let spec = yaml(&run.stdout)["spec"].clone();
    assert_eq!(spec["hubVersion"], hub);
    spec
}

/// Kept data names the versions that it was hidden between, and those do change.
fn without_kept_data(object: &Value) -> Value {
    let mut object = object.clone();
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with(conversion_engine::PRESERVED_PREFIX));
    object["metadata"]["annotations"] = annotations.into();
    object
}

fn links(spec: &Value) -> Value {
    items(&spec["spokes"]).map(|spoke| json!([spoke["version"], spoke["against"]])).collect()
}

const VERSIONS: [&str; 3] = [
    "{kind: {$type: string, $enum: [p, t]}, width: integer, maker: string}",
    "{kind: {$type: string, $enum: [Plain, Twill]}, width: integer, owner: string}",
    "{weave: {$type: string, $enum: [Plain, Twill]}, reed: {width: integer}, weaver: string}",
];
const MOVES: &str = "
spokes:
  - version: v1
    rules:
      - {strategy: EnumRemap, enumRemap: {path: spec.kind, mapping: [{hub: Plain, spoke: p}, {hub: Twill, spoke: t}]}}
      - {strategy: FieldRename, fieldRename: {hubPath: spec.owner, spokePath: spec.maker}}
  - version: v3
    rules:
      - {strategy: FieldRename, fieldRename: {hubPath: spec.kind, spokePath: spec.weave}}
      - {strategy: FieldRename, fieldRename: {hubPath: spec.width, spokePath: spec.reed.width}}
      - {strategy: FieldRename, fieldRename: {hubPath: spec.owner, spokePath: spec.weaver}}
";

#[test]
fn other_spokes_follow_plain_moves_to_the_new_hub() {
    let spec = rehub(&project(&VERSIONS, MOVES), "v3");
    assert_eq!(links(&spec), json!([["v2", null], ["v1", null]]));
    let expected = "
        - EnumRemap: {hubPath: spec.weave, spokePath: spec.kind, mapping: [{hub: Plain, spoke: p}, {hub: Twill, spoke: t}]}
        - FieldRename: {hubPath: spec.weaver, spokePath: spec.maker}
        - FieldRename: {hubPath: spec.reed.width, spokePath: spec.width}";
    assert_eq!(brief(&spec["spokes"][1]["rules"]), brief(&yaml(expected)));
}

#[test]
fn rules_compose_whichever_side_changes_values_and_with_preservation() {
    assert_eq!(links(&rehub(&project(&VERSIONS, MOVES), "v1")), json!([["v2", null], ["v3", null]]));
    let preserving = project(&VERSIONS, &format!("preservation: Annotations{MOVES}"));
    assert_eq!(links(&rehub(&preserving, "v3")), json!([["v2", null], ["v1", null]]));
}

#[test]
fn a_version_in_the_middle_is_bypassed_unless_that_would_change_a_result() {
    // The way through v3 drops a field that the two ends share.
    let narrowing = ["{l: [{a: string, b: string}]}", "{l: [{a: string, b: string}]}", "{l: [{a: string}]}"];
    let through = project(&narrowing, "spokes: [{version: v3}, {version: v1, against: v3}]");
    through.run("validate").exits(0);
    through.run("rehub --to v2 --without v3").exits(2).tells("do not compose");

    let versions = ["{a: string, extra: string}", "{b: string, extra: string}", "{c: string}"];
    let plain = "{preservation: Annotations, spokes: [
        {version: v3, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.b, spokePath: spec.c}}]},
        {version: v1, against: v3, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.c, spokePath: spec.a}}]}]}";
    let spec = project(&versions, plain).run("rehub --to v2 --without v3 -o json").exits(0).json()["spec"].take();
    assert_eq!(links(&spec), json!([["v3", null], ["v1", null]]));
    assert_eq!(brief(&spec["spokes"][1]["rules"]), yaml("- FieldRename: {hubPath: spec.b, spokePath: spec.a}"));
}

#[test]
fn a_spoke_whose_rules_cannot_follow_a_move_stays_against_the_old_hub() {
    let moved =
        "{version: v3, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a.x, spokePath: spec.moved}}]}";
    for rule in [
        "{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}}",
        "{strategy: CEL, acknowledgeLossy: true, cel: {hubPaths: [spec.a], spokePaths: [spec.b],
          hubToSpoke: '{\"spec.b\": object.spec.a}', spokeToHub: '{\"spec.a\": object.spec.b}'}}",
    ] {
        let versions =
            ["{b: {x: string, z: string}}", "{a: {x: string, z: string}}", "{a: {z: string}, moved: string}"];
        let project = project(&versions, &format!("{{spokes: [{{version: v1, rules: [{rule}]}}, {moved}]}}"));
        assert_eq!(links(&rehub(&project, "v3")), json!([["v2", null], ["v1", "v2"]]));
    }
}

#[test]
fn a_chain_is_turned_round_with_its_factors_and_the_sets_that_it_includes() {
    let spoke = "{cone: {kg: {$type: integer, $minimum: 0, $maximum: 99}}, old: string}";
    let project = project(
        &[spoke, "{cone: {grams: {$type: integer, $minimum: 0, $maximum: 99000}}}", spoke, "{cone: {kg: integer}}"],
        "
        preservation: Annotations
        ruleSets:
          - {name: cone, rules: [{strategy: Include, include: {ruleSet: weight}}]}
          - {name: weight, rules: [{strategy: NumericScale, numericScale: {hubPath: grams, spokePath: kg, factor: 1000}}]}
        spokes:
          - {version: v1, rules: [{strategy: Include, include: {ruleSet: weight, at: [spec.cone]}}]}
          - {version: v3, rules: [{strategy: Include, include: {ruleSet: cone, at: [spec.cone]}}]}
          - {version: v4, against: v3}",
    );
    let spec = rehub(&project, "v4");
    assert_eq!(links(&spec), json!([["v2", "v3"], ["v3", null], ["v1", "v2"]]));
    let sets: Value = items(&spec["ruleSets"]).map(|set| json!([set["name"], brief(&set["rules"])])).collect();
    let expected = "
        - [cone, [Include: {ruleSet: weight-mirrored}]]
        - [weight, [NumericScale: {hubPath: grams, spokePath: kg, factor: 1000}]]
        - [weight-mirrored, [NumericScale: {hubPath: kg, spokePath: grams, factor: 0.001}]]";
    assert_eq!(sets, yaml(expected));
}

#[test]
fn an_exported_config_comes_out_ready_to_apply() {
    let project = project(&VERSIONS, &format!("driftPolicy: FailClosed{MOVES}"));
    let mut config = yaml(&project.read("config.yaml"));
    config["status"] = json!({"phase": "Applied"});
    config["metadata"] = json!({"name": "looms", "resourceVersion": "7", "labels": {"team": "mill"}});
    let draft = project.write("config.yaml", config.to_string()).run("rehub --to v3 -o json").exits(0).json();
    assert_eq!(draft["metadata"], json!({"name": "looms", "labels": {"team": "mill"}}));
    assert_eq!((draft.get("status"), &draft["spec"]["driftPolicy"]), (None, &json!("FailClosed")));
}

#[test]
fn refuses_a_version_that_is_no_spoke_and_a_result_with_errors() {
    let project = project(&["{a: string}", "{b: string}"], "spokes: [{version: v1}]");
    project.run("rehub --to v2").exits(2).tells("is the hub already");
    project.run("rehub --to v11").exits(2).tells("did you mean `v1`?");
    assert_eq!(project.run("rehub --to v1").exits(2).tells("--allow-invalid").tells("spec.a").stdout, "");
    project.run("rehub --to v1 --allow-invalid").exits(0).prints("hubVersion: v1").tells("UncoveredField");
}

#[test]
fn a_metadata_rule_that_does_not_carry_its_field_back_is_refused() {
    let config = |back: bool| {
        let block = format!("{{hubPath: spec.note, key: note, serialization: String, restoreOnReverse: {back}}}");
        format!(
            "spokes: [{{version: v1, rules: [{{strategy: ToAnnotation, toAnnotation: {block}, acknowledgeLossy: true}}]}}, {{version: v3}}]"
        )
    };
    let versions = ["{width: integer}", "{width: integer, note: string}", "{width: integer, note: string}"];
    project(&versions, &config(false)).run("rehub --to v1").exits(2).tells("set `restoreOnReverse`");
    rehub(&project(&versions, &config(true)), "v1");
}
