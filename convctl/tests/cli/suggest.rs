use serde_json::json;

use crate::project::{Project, items};
use crate::sketch::{brief, project, yaml};

#[test]
fn proposes_rules_only_for_fields_that_no_rule_has_taken() {
    let project = project(
        &["{colour: string, colors: string, ends: string, sett: string}", "{color: string, ends: integer, sett: integer}"],
        "spokes:
          - version: v1
            rules:
              - {strategy: FieldRename, fieldRename: {hubPath: spec.color, spokePath: spec.colors}}
              - {strategy: JSONPatch, jsonPatch: {hubToSpoke: [{op: remove, path: /spec/sett}], losslessOverride: true}}",
    );
    let suggested = project.run("suggest -o json").exits(0).json();
    assert_eq!(suggested["spokes"][0]["version"], "v1");
    assert_eq!(brief(&suggested["spokes"][0]["rules"]), yaml("[TypeCoerce: {path: spec.ends}]"));
    let text = project.run("suggest").stdout;
    assert!(text.starts_with('#'));
    assert_eq!(brief(&yaml(&text)["spokes"][0]["rules"]), brief(&suggested["spokes"][0]["rules"]));
}

#[test]
fn a_spoke_is_compared_with_the_version_that_it_is_written_against() {
    let project =
        project(&["{a: string}", "{a: integer}", "{a: string}"], "spokes: [{version: v1}, {version: v3, against: v1}]");
    let rule = json!({"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.a"}});
    assert_eq!(project.run("suggest -o json").json(), json!({"spokes": [{"version": "v1", "rules": [rule]}]}));
}

#[test]
fn a_served_version_that_the_config_lacks_is_drafted_as_a_spoke() {
    let fields = ["{a: string}", "{a: string}", "{a: integer, b: boolean}", "{a: integer, b: boolean}"];
    let project = project(&fields, "spokes: [{version: v1}]");
    let rule = json!({"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.a"}});
    let spokes = json!([{"version": "v3", "rules": [rule]}, {"version": "v4", "against": "v3", "rules": []}]);
    assert_eq!(project.run("suggest -o json").json()["spokes"], spokes);
    assert_eq!(yaml(&project.run("suggest").stdout)["spokes"][1], json!({"version": "v4", "against": "v3"}));

    let mut crd = yaml(&project.read("crd.yaml"));
    crd["spec"]["versions"][2]["served"] = false.into();
    project.write("crd.yaml", crd.to_string());
    assert_eq!(project.run("suggest -o json").json()["spokes"], json!([{"version": "v4", "rules": [rule]}]));
}

#[test]
fn a_version_is_drafted_also_where_its_absence_is_an_error() {
    let rule = json!({"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.a"}});
    for (config, is_stored) in
        [("spokes: [{version: v1}]", true), ("{strict: true, spokes: [{version: v1}]}", false), ("spokes: []", false)]
    {
        let project = project(&["{a: string}", "{a: string}", "{a: integer}"], config);
        let mut crd = yaml(&project.read("crd.yaml"));
        crd["spec"]["versions"][1]["storage"] = (!is_stored).into();
        crd["spec"]["versions"][2]["storage"] = is_stored.into();
        project.write("crd.yaml", crd.to_string());
        let suggested = project.run("suggest -o json").exits(0).json();
        assert_eq!(items(&suggested["spokes"]).last(), Some(&json!({"version": "v3", "rules": [rule]})), "{config}");
        project
            .edit("config.yaml", r#""hubVersion":"v2""#, r#""hubVersion":"v9""#)
            .run("suggest")
            .exits(2)
            .tells("`v9`");
    }
}

#[test]
fn a_complete_config_gets_a_comment_or_null() {
    let project = Project::looms();
    assert_eq!(project.run("suggest").exits(0).stdout, "# There is no rule to suggest.\n");
    assert_eq!(project.run("suggest -o json").json(), json!({"spokes": null}));
}
