//! `convctl test` on supplied samples.

use serde_json::{Value, json};

use crate::project::{LOOM, Project, items, loom, preserving, rules};

const TEST: &str = "test -s samples -o json";

fn object(fields: &Value) -> Value {
    json!({"type": "object", "properties": fields})
}

#[test]
fn the_json_report_has_every_path_and_counts_only_rules_that_acted() {
    let project = Project::looms();
    project.write("samples/more/a.YML", loom("v2", &json!({"note": "oil it"})).to_string());
    project.write("samples/other.yaml", "{apiVersion: v1, kind: Secret}").write("samples/README.md", "{");
    let mut report = project.run(TEST).exits(0).json();
    assert!(report["meta"]["generatedAt"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(report["meta"]["servedVersions"], json!(["v1", "v2"]));
    let summary =
        json!({"samples": 2, "pathsTested": 4, "pass": 3, "acknowledgedLoss": 1, "unacknowledgedLoss": 0, "errors": 0});
    assert_eq!(report["summary"], summary);
    assert_eq!(report["samples"][0]["paths"][0]["rulesMatched"], json!(["(identity)"]));
    report["samples"][1]["paths"][0]["timingMicros"] = json!(0);
    let expected = json!({
        "from": "v2", "to": "v1", "result": "loss", "timingMicros": 0, "fieldsConverted": 2, "rulesMatched": ["v1:rule[2]:Delete"],
        "issues": [{
            "field": "spec.note", "from": "v2", "to": "v1", "type": "acknowledged-loss",
            "detail": "was \"oil it\", came back absent", "sample": "more/a.YML",
        }],
    });
    assert_eq!(report["samples"][1]["paths"][0], expected);
    assert!(items(&report["ruleCoverage"]).map(|rule| &rule["matchedSamples"]).eq(&[1, 1, 1]));
    project.run("test -s samples --strict").exits(0);
}

#[test]
fn fail_on_sets_the_threshold() {
    let project = Project::looms();
    let codes = || {
        ["", "--fail-on warn", "--strict", "--fail-on none --strict"]
            .map(|flags| project.run(&format!("{TEST} {flags}")).code.unwrap())
    };
    assert_eq!(codes(), [0, 1, 1, 0], "the Delete rule acts on no sample");
    project.sample("v1", &json!({"threads": 7}));
    assert_eq!(codes(), [1, 1, 1, 0]);
    assert_eq!(project.run(TEST).listed("issues"), ["invalid-result spec.threads"]);
}

#[test]
fn version_pairs_have_a_direction() {
    let project = Project::looms();
    project.write("samples/new.yaml", loom("v2", &json!({})).to_string());
    let paths = |flags: &str| project.run(&format!("{TEST} {flags}")).json()["summary"]["pathsTested"].take();
    let flags = ["--version-pair v1", "--version-pair v1:v2", "--version-pair v1:v2,v2:v1 --version-pair v2:v2"];
    assert_eq!(flags.map(paths), [2, 1, 3]);
    project.run("test -s samples --version-pair v1:v7").exits(2).tells("no version `v7`");
    project.run("test -s samples --version-pair v1:v1 --skip-identity").exits(2).tells("no conversion to test");
}

#[test]
fn samples_may_be_piped_in_and_an_unserved_version_is_tested() {
    let project = Project::looms();
    assert_eq!(project.pipe(LOOM, "test -s - -o json").exits(0).json()["summary"]["pass"], 2);
    project.edit("crd.yaml", "served: true", "served: false");
    assert_eq!(project.run(TEST).exits(0).json()["summary"]["pathsTested"], 2);
    project.sample("v1", &json!({"width": "wide"})).run(TEST).exits(1);
}

#[test]
fn unusable_samples_are_named() {
    let project = Project::looms();
    assert_eq!(project.sample("v7", &json!({})).run(TEST).exits(1).listed("issues"), ["error (sample)"]);
    project
        .write("samples/loom.yaml", "kind: Loom")
        .run(TEST)
        .exits(2)
        .tells("loom.yaml:1:1: the object has no apiVersion");
    project.write("samples/loom.yaml", "").run(TEST).exits(2).tells("samples holds no Loom");
    project.write("samples/loom.yaml", LOOM.replace("width", "widht"));
    project.run("test -s samples").exits(0).prints("invalid-sample: spec.widht");
}

#[test]
fn an_acknowledgement_covers_only_its_own_field() {
    let text = json!({"type": "string"});
    let threads = |item: Value| json!({"threads": {"type": "array", "items": object(&item)}});
    let delete =
        json!({"strategy": "Delete", "delete": {"path": "spun.by", "existsOn": "Hub"}, "acknowledgeLossy": true});
    let each = json!({"hubItemsPath": "spec.threads", "spokeItemsPath": "spec.threads", "rules": [delete]});
    let mut config = rules(&json!([{"strategy": "ForEach", "forEach": each, "acknowledgeLossy": true}]));
    config["unmappedFieldPolicy"] = json!("Warn");
    config["unmappedFieldReason"] = json!("to be tested");
    let hub = threads(json!({"dye": text, "lot": text, "spun": object(&json!({"by": text}))}));
    let project = Project::with(&[threads(json!({"dye": text})), hub], config);
    project.sample("v2", &json!({"threads": [{"spun": {}}, {"lot": "7", "spun": {"by": "hand"}}]}));
    let expected = ["unacknowledged-loss spec.threads[1].lot", "acknowledged-loss spec.threads[1].spun"];
    assert_eq!(project.run(TEST).exits(1).listed("issues"), expected);
}

#[test]
fn a_loss_acknowledged_under_the_hubs_name_is_acknowledged_from_another_spoke() {
    let field = |name: &str| json!({name: {"type": "string"}});
    let project = Project::with(
        &[json!({}), field("note"), field("remark")],
        json!({"spokes": [
            {"version": "v1", "rules": [{"strategy": "Delete", "delete": {"path": "spec.note", "existsOn": "Hub"}, "acknowledgeLossy": true}]},
            {"version": "v3", "rules": [{"strategy": "FieldRename", "fieldRename": {"hubPath": "spec.note", "spokePath": "spec.remark"}}]},
        ]}),
    );
    let run = project.sample("v3", &json!({"remark": "oil it"})).run(TEST);
    assert_eq!(run.exits(0).listed("issues"), ["acknowledged-loss spec.remark"]);
}

#[test]
fn a_result_of_the_wrong_type_fails_and_one_out_of_bounds_warns() {
    let project = |expression: &str| {
        let cel = json!({"hubPaths": ["spec.a"], "spokePaths": ["spec.b"], "hubToSpoke": expression, "spokeToHub": "{'spec.a': 50}"});
        let fields = [json!({"b": {"type": "integer", "maximum": 10}}), json!({"a": {"type": "integer"}})];
        let project =
            Project::with(&fields, rules(&json!([{"strategy": "CEL", "cel": cel, "acknowledgeLossy": true}])));
        project.sample("v2", &json!({"a": 50}));
        project
    };
    assert_eq!(project("{'spec.b': 'wide'}").run(TEST).exits(1).listed("issues"), ["invalid-result spec.b"]);
    let too_large = project("{'spec.b': 50}");
    assert_eq!(too_large.run(TEST).exits(0).listed("warnings"), ["rejected-result spec.b"]);
    too_large.run("test -s samples --fail-on warn").exits(1);
}

#[test]
fn the_other_versions_defaults_may_add_a_field_but_not_change_one() {
    let (plain, defaulted) = (json!({"type": "integer"}), json!({"type": "integer", "default": 8}));
    let project =
        Project::with(&[json!({"reed": plain}), json!({"reed": defaulted, "new": defaulted})], preserving(&json!([])));
    let run = project.sample("v1", &json!({})).run(TEST);
    assert_eq!(
        (run.exits(0).listed("issues"), run.listed("warnings")),
        (vec![], vec!["added-default spec.reed".to_owned()])
    );

    let cel = json!({
        "hubPaths": ["spec.reed"], "spokePaths": ["spec.reed"], "spokeToHub": "{}",
        "hubToSpoke": "{'spec.reed': has(object.spec.reed) ? 8 : 5}",
    });
    let rules = rules(&json!([{"strategy": "CEL", "cel": cel, "acknowledgeLossy": true}]));
    let project =
        Project::with(&[json!({"reed": plain, "width": plain}), json!({"reed": defaulted, "width": plain})], rules);
    let run = project.sample("v1", &json!({"reed": 5, "width": 1})).run("test -s samples");
    run.prints("acknowledged-loss: spec.reed (v1 -> v2): was 5, came back 8 by the defaults of v2");
}

#[test]
fn a_value_that_is_only_preserved_is_counted_and_passes() {
    let duration = json!([{"strategy": "Duration", "duration": {"hubPath": "spec.seconds", "spokePath": "spec.rest"}}]);
    let fields = [json!({"rest": {"type": "string"}}), json!({"seconds": {"type": "integer"}})];
    let project = Project::with(&fields, preserving(&duration));
    project.write("samples/rested.yaml", loom("v1", &json!({"rest": "1m0s"})).to_string());
    let report = project.sample("v1", &json!({"rest": "a while"})).run(TEST).exits(0).json();
    assert_eq!(
        (&report["samples"][0]["paths"][1]["unconvertible"], &report["summary"]["pass"]),
        (&json!(1), &json!(4))
    );
}

#[test]
fn junit_has_a_case_for_each_path_and_keeps_text_as_text() {
    let project = Project::looms();
    project.sample("v7", &json!({})).write("samples/wide.yaml", LOOM.replace("90", "wide"));
    project.write("samples/a&b.yaml", loom("v2", &json!({"note": "</system-out>\u{1}"})).to_string());
    let run = project.run("test -s samples -o junit --output-file report.xml --skip-identity");
    run.exits(1).prints("report.xml").prints("SUMMARY: 3 samples, 3 paths");
    let xml = project.read("report.xml");
    for part in [
        r#"<testsuites name="CRD conversion test: looms.weaving.test" tests="3" failures="1" errors="1" time=""#,
        r#"  <testsuite name="CRD/looms.weaving.test" tests="3""#,
        r#"    <testcase name="a&amp;b.yaml: v2→v1" classname="looms.v2" time=""#,
        r"<system-out>acknowledged-loss: spec.note (v2 -&gt; v1): was &quot;&lt;/system-out&gt;\u0001&quot;",
        r#"<error message="conversion error">error: (sample) (v7 -&gt; v2): "#,
        r#"<failure message="unacknowledged loss">invalid-result: spec.widthCm (v1 -&gt; v2): "#,
    ] {
        assert!(xml.contains(part), "no {part} in {xml}");
    }
}
