use serde_json::json;

use crate::project::{LOOM, Project, loom, preserving, rules};

const AT_V2: &str = "\
apiVersion: weaving.test/v2
kind: Loom
metadata:
  name: floor
spec:
  threads:
  - dye: indigo
  widthCm: 90
";

#[test]
fn an_object_is_converted_from_a_file_or_standard_input() {
    let project = Project::looms();
    assert_eq!(project.run("convert --sample samples/loom.yaml --to v2").exits(0).stdout, AT_V2);
    assert_eq!(project.pipe(LOOM, "convert --to v2").stdout, AT_V2);
    let unversioned = LOOM.replace("apiVersion: weaving.test/v1\n", "");
    assert_eq!(project.pipe(&unversioned, "convert --sample - --from v1 --to v2").stdout, AT_V2);
    project.pipe(&unversioned, "convert --to v2").exits(2).tells("pass --from");
}

#[test]
fn what_cannot_be_converted_exits_2_and_prints_nothing() {
    let project = Project::looms();
    for (input, flags, said) in [
        (LOOM.to_owned(), "--to v3", "no version `v3`; it has v1, v2"),
        (String::new(), "--to v2", "standard input holds no Loom"),
        ("[1]".to_owned(), "--to v2", "not a Kubernetes object"),
        (format!("{LOOM}---\n{LOOM}"), "--to v2", "pass --all"),
        (
            format!("{LOOM}---\n{}", LOOM.replace("v1", "v7")),
            "--to v2 --all",
            "input:10:1: the target has no version `v7`",
        ),
    ] {
        assert_eq!(project.pipe(&input, &format!("convert {flags}")).exits(2).tells(said).stdout, "");
    }
}

#[test]
fn an_undeclared_field_is_dropped_and_named() {
    let run = Project::looms().pipe(&LOOM.replace("color", "colour"), "convert --to v2 -o json");
    assert_eq!(run.exits(0).tells("dropped spec.threads[0].colour").json()["spec"]["threads"], json!([{}]));
}

#[test]
fn an_object_of_another_kind_is_named() {
    for (old, new) in [("Loom", "Reed"), ("weaving.test", "apps")] {
        let run = Project::looms().pipe(&LOOM.replace(old, new), "convert --to v2");
        run.exits(0).tells("this is not a Loom of the group weaving.test");
    }
}

#[test]
fn a_typed_list_takes_the_version_of_its_items() {
    for (kind, before, after) in [("LoomList", "weaving.test/v1", "weaving.test/v2"), ("List", "v1", "v1")] {
        let list = json!({"apiVersion": before, "kind": kind, "items": [loom("v1", &json!({}))]});
        let run = Project::looms().pipe(&list.to_string(), "convert --all --to v2");
        assert_eq!(run.stdout.lines().next(), Some(format!("apiVersion: {after}").as_str()));
    }
}

#[test]
fn a_value_of_the_wrong_type_is_named() {
    let run = Project::looms().pipe(&LOOM.replace("90", "wide"), "convert --to v2");
    run.exits(0).tells("in v2, spec.widthCm must be an integer, but is \"wide\"");
}

#[test]
fn a_refusal_names_the_object_and_the_field() {
    let duration = json!([{"strategy": "Duration", "duration": {"hubPath": "spec.seconds", "spokePath": "spec.rest"}, "acknowledgeLossy": true}]);
    let fields = [json!({"rest": {"type": "string"}}), json!({"seconds": {"type": "integer"}})];
    let run = Project::with(&fields, rules(&duration))
        .pipe(&loom("v1", &json!({"rest": "a while"})).to_string(), "convert --to v2");
    run.exits(2).tells("cannot convert Loom floor from v1 to v2: spec.rest");
}

#[test]
fn defaults_are_filled_in_on_request_and_otherwise_named_if_they_matter() {
    let fields =
        |speed: u32| json!({"speed": {"type": "integer", "default": speed}, "reed": {"type": "integer", "default": 8}});
    let project = Project::with(&[fields(1), fields(2)], rules(&json!([])));
    let input = loom("v1", &json!({})).to_string();

    let plain = project.pipe(&input, "convert --to v2 -o json");
    assert_eq!(plain.tells("spec.speed was 1 by the defaults of v1, and will be 2").json()["spec"], json!({}));
    assert!(!plain.stderr.contains("reed"));

    let defaulted = project.pipe(&input, "convert --to v2 -o json --defaults");
    assert_eq!((defaulted.json()["spec"].take(), defaulted.stderr), (json!({"speed": 1, "reed": 8}), String::new()));
}

#[test]
fn a_preserved_field_survives_two_conversions() {
    let project = Project::with(&[json!({}), json!({"note": {"type": "string"}})], preserving(&json!([])));
    let original = loom("v2", &json!({"note": "oil it"}));
    let there = project.pipe(&original.to_string(), "convert --to v1");
    assert_eq!(project.pipe(&there.prints("spec: {}").stdout, "convert --to v2 -o json").json(), original);
}

#[test]
fn all_rewrites_only_the_documents_that_change() {
    let project = Project::looms();
    let other = "# Keep me.\nkind: Loom   # of another group\napiVersion: other.test/v1\n";
    let current = "{apiVersion: weaving.test/v2, kind: Loom} # already\n";
    let stream =
        |first: &str, second: &str| format!("# Größe\n{first}---\n{other}---\n{current}---{second}...\n---\n{other}");
    let input = stream(LOOM, &format!(" {}\n", loom("v1", &json!({"width": 90, "threads": [{"color": "indigo"}]}))));
    assert_eq!(project.pipe(&input, "convert --all --to v2").exits(0).stdout, stream(AT_V2, &format!("\n{AT_V2}")));

    let list = project.pipe(&input, "convert --all --to v1 -o json");
    assert_eq!(list.json()["items"].as_array().map(Vec::len), Some(5));
    let back = project.pipe(&list.stdout, "convert --all --to v2");
    back.exits(0).prints("kind: List").prints("widthCm: 90").prints("other.test/v1");
}
