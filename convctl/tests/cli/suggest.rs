use serde_json::json;

use crate::project::Project;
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
fn a_complete_config_gets_a_comment_or_null() {
    let project = Project::looms();
    assert_eq!(project.run("suggest").exits(0).stdout, "# There is no rule to suggest.\n");
    assert_eq!(project.run("suggest -o json").json(), json!({"spokes": null}));
}
