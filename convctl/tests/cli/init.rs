use serde_json::{Value, json};

use crate::project::{CRD, Project, items, loom};
use crate::sketch::{brief, project, with_guesses, yaml};

/// Replaces the project's config by the one that `init` prints, which must be valid, and returns its `spec`.
fn init(project: &Project, flags: &str) -> Value {
    let run = project.convctl(&format!("init --crd crd.yaml {flags}"));
    project.write("config.yaml", &run.exits(0).stdout).run("validate").exits(0);
    yaml(&run.stdout)["spec"].clone()
}

#[test]
fn infers_the_rules_of_each_case_and_marks_the_guesses() {
    let mut wrong = Vec::new();
    for case in items(&yaml(include_str!("fixtures/inference.yaml"))) {
        let project = project(&[&case["spoke"].to_string(), &case["hub"].to_string()], "{}");
        for (index, spec) in items(&case["samples"]).enumerate() {
            project.write(&format!("samples/{index}.yaml"), loom("v1", spec).to_string());
        }
        let written = init(&project, if case["samples"].is_null() { "" } else { "--samples samples" });
        let text = project.read("config.yaml");
        let all = with_guesses(&text);
        project.write("config.yaml", all.to_string()).run("validate").exits(0);
        let inferred = (brief(&all["spec"]["spokes"][0]["rules"]), text.matches("# GUESS").count() as u64);
        let guesses = case["guesses"].as_u64().unwrap_or(0);
        let is_all_written = written["spokes"][0]["rules"] == all["spec"]["spokes"][0]["rules"];
        if inferred != (brief(&case["rules"]), guesses) || is_all_written != (guesses == 0) {
            wrong.push(format!("{}:\n{text}", case["name"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_config_loses_nothing_and_names_the_fields_that_it_could_not_pair() {
    let project =
        project(&["{room: string, shafts: [{lift: integer}]}", "{owner: string, shafts: [{kg: number}]}"], "{}");
    let spec = init(&project, "");
    assert_eq!(spec["preservation"], "Annotations");
    let hidden = json!({"hub": ["spec.owner", "spec.shafts[].kg"], "spoke": ["spec.room", "spec.shafts[].lift"]});
    assert_eq!(spec["spokes"][0]["hidden"], hidden);
    project.run("test --fuzz 50").exits(0);
}

#[test]
fn repeated_rules_become_a_set() {
    let spec = |kind: &str| {
        let shape = format!("{{a: {kind}, b: {kind}}}");
        format!("{{left: {shape}, right: {shape}, spares: [{{part: {shape}}}], odd: {{a: {kind}}}}}")
    };
    let project = project(&[&spec("string"), &spec("integer")], "{}");
    let spec = init(&project, "");
    let include = json!({"Include": {"ruleSet": "left", "at": ["spec.left", "spec.right", "spec.spares[].part"]}});
    assert_eq!(brief(&spec["spokes"][0]["rules"]), json!([include, {"TypeCoerce": {"path": "spec.odd.a"}}]));
    assert_eq!(brief(&spec["ruleSets"][0]["rules"]), yaml("[TypeCoerce: {path: a}, TypeCoerce: {path: b}]"));
    project.sample("v1", &json!({"spares": [{"part": {"b": "7"}}]}));
    let converted = project.run("convert --sample samples/loom.yaml --to v2 -o json").json();
    assert_eq!(converted["spec"], json!({"spares": [{"part": {"b": 7}}]}));
}

#[test]
fn a_chain_states_each_change_once_unless_that_would_hide_a_field() {
    let chain = project(&["{a: string, b: string}", "{a: integer, b: string}", "{a: integer, b: integer}"], "{}");
    let spec = init(&chain, "--hub v3");
    assert_eq!((&spec["spokes"][1]["version"], &spec["spokes"][1]["against"]), (&json!("v1"), &json!("v2")));
    assert_eq!(brief(&spec["spokes"][1]["rules"]), yaml("[TypeCoerce: {path: spec.a}]"));

    let gap = project(&["{b: string, skipped: boolean}", "{b: string}", "{b: integer, skipped: boolean}"], "{}");
    assert_eq!(init(&gap, "--hub v3")["spokes"][1].get("against"), None);
}

#[test]
fn spokes_that_share_a_field_which_the_hub_lacks_are_chained() {
    let routes =
        |spec: &Value| items(&spec["spokes"]).map(|it| json!([it["version"], it["against"]])).collect::<Value>();
    let grown = ["{size: integer}", "{size: integer, zone: string}", "{size: integer, zone: string, tier: string}"];
    let returned = ["{size: integer, zone: string}", "{size: integer}", "{size: integer, zone: string}"];
    for (specs, hub, sharer) in [(grown, "v1", "v2"), (returned, "v2", "v1")] {
        let project = project(&specs, "{}");
        let spec = init(&project, &format!("--hub {hub}"));
        assert_eq!(routes(&spec), json!([[sharer, null], ["v3", sharer]]));
        project.sample("v3", &json!({"zone": "eu"}));
        let converted = project.run(&format!("convert --sample samples/loom.yaml --to {sharer} -o json")).json();
        assert_eq!(converted["spec"], json!({"zone": "eu"}));
    }
    let apart = project(&["{size: integer}", "{size: integer, zone: string}", "{size: integer, tier: string}"], "{}");
    assert_eq!(routes(&init(&apart, "--hub v1")), json!([["v2", null], ["v3", null]]));
}

#[test]
fn an_xrd_gets_its_own_kind_of_config() {
    let project = Project::empty();
    project.write("xrd.yaml", include_str!("fixtures/xrd.yaml"));
    let run = project.convctl("init -x xrd.yaml");
    run.exits(0).prints("kind: XRDConversionConfig").prints("hubVersion: v2").prints("typeCoerce: {path: spec.width}");
    project.write("config.yaml", &run.stdout).convctl("validate -c config.yaml -x xrd.yaml").exits(0);
}

#[test]
fn says_what_is_missing_or_ambiguous() {
    project(&["{a: string}"], "{}").convctl("init --crd crd.yaml").exits(2).tells("add the new one");
    let project = Project::looms();
    project.convctl("init").exits(2).tells("--crd");
    project.convctl("init --crd crd.yaml --hub v9").exits(2).tells("no version `v9`");
    project.write("crd.yaml", format!("{CRD}\n---\n{}", CRD.replace("looms", "reeds")));
    project.convctl("init --crd crd.yaml").exits(2).tells("looms.weaving.test, reeds.weaving.test").tells("--target");
    project.convctl("init --crd crd.yaml --target reeds.weaving.test").exits(0).prints("name: reeds.weaving.test");
}

fn random_sketch(rng: &mut fastrand::Rng, depth: u32) -> Value {
    match rng.u32(..if depth == 0 { 6 } else { 12 }) {
        0 | 1 => json!("string"),
        2 => json!(rng.choice(["integer", "number", "boolean"])),
        3 => json!({"$type": "string", "$enum": rng.choice([["On", "Off"], ["on", "idle"], ["1", "2"]])}),
        4 => json!({"$type": "integer", "$nullable": rng.bool()}),
        5 => json!({"$type": rng.choice(["object", ""]), "$x-kubernetes-preserve-unknown-fields": true}),
        6 | 7 => json!([random_sketch(rng, depth - 1)]),
        8 => json!({"$values": random_sketch(rng, depth - 1)}),
        _ => random_object(rng, depth - 1),
    }
}

fn random_object(rng: &mut fastrand::Rng, depth: u32) -> Value {
    let names =
        ["name", "reed", "reeds", "reedSize", "size", "idle", "idleSeconds", "idleHours", "apiVersion", "group"];
    (0..5).map(|_| (names[rng.usize(..names.len())], random_sketch(rng, depth))).collect()
}

#[test]
fn the_config_is_valid_whatever_the_schemas() {
    for seed in 0..25 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let specs = [(); 3].map(|()| random_object(&mut rng, 3).to_string());
        init(&project(&specs.each_ref().map(String::as_str), "{}"), "");
    }
}
