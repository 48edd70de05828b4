//! With preservation on every round trip is exact, so these are the checks that tell right rules from wrong ones.

use serde_json::{Value, json};

use crate::project::{CONFIG, LOOM, Project, items, loom};
use crate::sketch::{project, yaml};

const TEST: &str = "test -s samples -o json";

fn preserving(specs: [&str; 2], spoke: &str) -> Project {
    project(&specs, &format!("{{preservation: Annotations, spokes: [{{version: v1, {spoke}}}]}}"))
}

fn renamed(spoke: &str) -> Project {
    preserving(["{colour: string, size: integer}", "{color: string, size: integer}"], spoke)
}

#[test]
fn a_config_without_rules_says_what_it_hides() {
    let project = renamed("");
    let run = project.run("analyze");
    run.exits(0).prints("spec.color").prints("spec.colour");
    assert!(!run.stdout.contains("lossless\n"), "{}", run.stdout);
    let hidden = project.run("analyze -o json").json()["spokes"][0]["hidden"].take();
    assert_eq!(hidden, json!({"hub": ["spec.color"], "spoke": ["spec.colour"]}));
    project.run("test --strict --fuzz 5").exits(0).prints("v1 does not show 1 field of v2: spec.color");
    project.run("test --fuzz 5 --fail-on notice").exits(1);
}

#[test]
fn hidden_must_list_exactly_what_is_hidden() {
    for command in ["validate", "analyze", "test --fuzz 5"] {
        renamed("hidden: {hub: [spec.color], spoke: [spec.colour]}").run(command).exits(0);
        renamed("hidden: {}, rules: [renames: {spec.color: spec.colour}]").run(command).exits(0);
        for (hidden, code) in [
            ("{hub: [spec.color]}", "UnlistedHiddenField"),
            ("{hub: [spec.color, spec.size], spoke: [spec.colour]}", "NothingHidden"),
        ] {
            let run = renamed(&format!("hidden: {hidden}")).run(command);
            assert!(run.code != Some(0) && format!("{run:?}").contains(code), "{run:?}");
        }
    }
}

#[test]
fn a_field_that_only_a_condition_reads_is_hidden() {
    let spoke =
        "hidden: {}, rules: [{when: {hub: self.spec.secure}, fill: {paths: [spec.port], existsOn: Spoke, value: 443}}]";
    preserving(["{port: integer}", "{port: integer, secure: boolean}"], spoke)
        .run("validate")
        .exits(1)
        .prints("spec.secure");
}

fn with_cel(to_spoke: &str) -> Project {
    let cel = json!({
        "hubPaths": ["spec.color"], "spokePaths": ["spec.colour"],
        "hubToSpoke": to_spoke, "spokeToHub": "{?'spec.color': self.?spec.?colour}",
    });
    let project = renamed(&format!("rules: [cel: {cel}]"));
    project.sample("v2", &json!({"color": "red", "size": 3}));
    project
}

#[test]
fn a_cel_rule_that_writes_a_key_it_does_not_claim_or_always_fails_is_a_failure() {
    with_cel("{'spec.colour': self.spec.color}").run(TEST).exits(0);
    let mistyped = with_cel("{'spec.col' + 'or': self.spec.color}").run(TEST);
    assert!(mistyped.exits(1).listed("issues").iter().any(|it| it.starts_with("unclaimed-key")), "{mistyped:?}");
    let failing = with_cel("{'spec.colour': string(int(self.spec.color))}").run(TEST);
    assert_eq!(failing.exits(1).listed("issues"), ["failing-rule spec.color"]);
}

#[test]
fn a_value_that_a_rule_cannot_convert_is_named_with_its_rule_its_cause_and_a_smallest_object() {
    let rule = "rules: [duration: {hubPath: spec.seconds, spokePath: spec.rest}]";
    let project = preserving(["{rest: string, size: integer}", "{seconds: integer, size: integer}"], rule);
    project.sample("v1", &json!({"rest": "long", "size": 3}));
    project.write("samples/rested.yaml", loom("v1", &json!({"rest": "1m0s"})).to_string());
    let report = project.run(TEST).exits(0).json();
    let notice = &report["samples"][0]["paths"][1]["notices"][0];
    assert_eq!((&notice["field"], &notice["rule"]), (&json!("spec.rest"), &json!("rule 0 of spoke v1 (Duration)")));
    assert!(notice["detail"].as_str().unwrap().contains("not a duration"), "{notice}");
    assert_eq!(notice["object"]["spec"].as_object().unwrap().keys().collect::<Vec<_>>(), ["rest"]);
    project.run("test --fuzz 200").exits(0).prints("not a duration");
    project.run("test -s samples --fail-on notice").exits(1);
}

#[test]
fn the_validation_rules_at_the_top_of_an_xrds_schema_count() {
    let project = Project::empty();
    let rule = "x-kubernetes-validations: [{rule: self.spec.width < 100, message: too wide}]";
    project.write("xrd.yaml", include_str!("fixtures/xrd.yaml"));
    project.edit("xrd.yaml", "{width: {type: integer}}}}}", &format!("{{width: {{type: integer}}}}}}}}, {rule}}}"));
    project.write("config.yaml", &project.convctl("init -x xrd.yaml").stdout);
    for (width, is_broken) in [(99, false), (100, true)] {
        let head = "apiVersion: weaving.test/v1\nkind: XLoom\nmetadata: {name: wide}";
        project.write("samples/loom.yaml", format!("{head}\nspec: {{width: '{width}'}}\n"));
        let run = project.convctl("test -c config.yaml -x xrd.yaml -s samples");
        assert_eq!(run.stdout.contains("too wide"), is_broken, "{}", run.stdout);
    }
}

#[test]
fn results_are_checked_against_the_validation_rules_of_their_version() {
    let hub = "{low: integer, high: integer, $x-kubernetes-validations: [{rule: self.low <= self.high, message: low is above high}]}";
    let specs = ["{range: {from: integer, to: integer}}", &format!("{{range: {hub}}}")];
    let swapped =
        preserving(specs, "rules: [renames: {spec.range.low: spec.range.to, spec.range.high: spec.range.from}]");
    swapped.sample("v1", &json!({"range": {"from": 1, "to": 2}}));
    swapped.run("test -s samples --fail-on notice").exits(1).prints("low is above high");
    swapped.sample("v1", &json!({"range": {"from": 2, "to": 1}})).run("test -s samples --fail-on notice").exits(0);
}

#[test]
fn an_accepted_finding_passes_strict_and_one_that_matches_nothing_does_not() {
    let specs = [
        "{size: integer, ends: integer}",
        "{size: {$type: integer, $minimum: 1}, ends: {$type: integer, $minimum: 1}}",
    ];
    let validate = |paths: &str| {
        let accept = format!("accept: [{{code: RejectedValue, paths: {paths}, reason: never worked}}]");
        project(&specs, &format!("{{spokes: [{{version: v1}}], {accept}}}")).run("validate --strict")
    };
    validate("[spec.size, spec.ends]").exits(0);
    validate("[spec.size]").exits(1).prints("spec.ends");
    validate("[spec.size, spec.ends, spec.reed]").exits(1).prints("NothingAccepted");
}

#[test]
fn every_config_is_validated_and_a_repeated_flag_or_a_misspelt_kind_is_named() {
    let project = Project::looms();
    let broken = CONFIG.replace("looms", "reeds").replace("hubVersion: v2", "hubVersion: v1");
    project.write("both.yaml", format!("{CONFIG}---\n{broken}")).convctl("validate -c both.yaml").exits(1);

    let run = project.run("convert --sample samples/loom.yaml --to v1 --to v2 -o json");
    assert_eq!(run.exits(0).tells("--to").json()["apiVersion"], "weaving.test/v2");

    project.write("all.yaml", format!("{LOOM}---\n{}", LOOM.replace("kind: Loom", "kind: Lomm")));
    project.run("convert --all --sample all.yaml --to v2").exits(0).tells("Lomm");
}

#[test]
fn golden_files_outlive_a_schema_change_that_no_user_sees() {
    let project = renamed("");
    project.sample("v1", &json!({"colour": "red"})).run("test -s samples --record golden").exits(0);
    project.edit("crd.yaml", r#""color":{"type":"string"}"#, r#""color":{"type":"string"},"tint":{"type":"string"}"#);
    project.run("test -s samples --golden golden").exits(0);
    project.edit(
        "config.yaml",
        r#""version":"v1""#,
        r#""version":"v1","rules":[{"renames":{"spec.tint":"spec.colour"}}]"#,
    );
    project.run("test -s samples --golden golden").exits(1);
}

#[test]
fn diff_sees_an_order_of_includes_that_changes_the_result() {
    let config = |order: [&str; 2]| {
        let set = |name: &str| json!({"name": name, "rules": [{"fill": {"paths": ["spec.a"], "existsOn": "Spoke", "value": name}}]});
        let rules = order.map(|name| json!({"include": {"ruleSet": name}}));
        let config = json!({"preservation": "Annotations", "ruleSets": [set("x"), set("z")], "spokes": [{"version": "v1", "rules": rules}]});
        project(&["{a: string}", "{a: string}"], &config.to_string())
    };
    let project = config(["x", "z"]);
    project.write("other.yaml", config(["z", "x"]).read("config.yaml"));
    project.convctl("diff -c config.yaml -c other.yaml --crd crd.yaml").exits(1);
    project.convctl("diff -c config.yaml -c config.yaml --crd crd.yaml").exits(0);
}

fn mixed() -> Project {
    let rules = "rules: [renames: {spec.color: spec.colour}, duration: {hubPath: spec.seconds, spokePath: spec.rest}]";
    preserving(
        [
            "{colour: string, rest: string, size: integer, room: string}",
            "{color: string, seconds: integer, size: integer}",
        ],
        rules,
    )
}

#[test]
fn analyze_shows_where_each_field_goes() {
    let report = mixed().run("analyze --fields -o json").exits(0).json();
    let expected = "{from: v1, to: v2, fields: [
        {field: spec.colour, becomes: [spec.color], rule: 'v1 rule 0, Renames'},
        {field: spec.rest, becomes: [spec.seconds], rule: 'v1 rule 1, Duration'},
        {field: spec.room, becomes: []},
        {field: spec.size, becomes: [spec.size]}]}";
    assert_eq!(report["fields"][1], yaml(expected));
    mixed().run("analyze --fields").prints("spec.room    (hidden)      none");
}

#[test]
fn convert_explains_each_value_and_why_it_is_preserved() {
    let project = mixed();
    project.sample("v1", &json!({"colour": "red", "rest": "1m", "size": 3, "room": "east"}));
    let run = project.run("convert --sample samples/loom.yaml --to v2 --explain");
    run.prints(r#"spec.colour: "red"  spec.color: "red"  v1 rule 0, Renames"#)
        .prints(r#"v1 rule 1, Duration; preserved, because the rules alone would make it "1m0s""#)
        .prints("no rule; preserved, because v2 does not show it")
        .prints("spec.size: 3       copied");
    assert_eq!(yaml(&run.stdout)["spec"], json!({"color": "red", "seconds": 60, "size": 3}));
}

#[test]
fn rehub_carries_hidden_over_to_the_new_hub() {
    let project = renamed("hidden: {hub: [spec.color], spoke: [spec.colour]}");
    let rehubbed = yaml(&project.run("rehub --to v1").exits(0).stdout);
    let hidden: Vec<&Value> = items(&rehubbed["spec"]["spokes"]).map(|spoke| &spoke["hidden"]).collect();
    assert_eq!(hidden, [&json!({"hub": ["spec.colour"], "spoke": ["spec.color"]})]);
}
