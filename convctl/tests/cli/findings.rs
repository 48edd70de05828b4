use serde_json::{Value, json};

use crate::project::{Project, Run, items, rules};

/// `line code: remedy` of each finding.
fn findings(run: &Run) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    items(&run.json()["findings"])
        .map(|it| format!("{} {}: {}", it["line"], text(&it["code"]), text(&it["remedy"])))
        .collect()
}

#[test]
fn a_valid_config_is_reported_with_and_without_its_schema() {
    let project = Project::looms();
    project.edit("config.yaml", "- version: v1\n", "- version: v1\n      hidden: {hub: [spec.note]}\n");
    let report = |schema: bool| json!({"config": "looms", "structurallyValid": true, "schemaValidated": schema});
    assert_eq!(project.run("validate -o json").exits(0).json(), report(true));
    assert_eq!(project.convctl("validate -c config.yaml -o json").exits(0).json(), report(false));
    assert_eq!(project.run("validate").stdout, "config: looms\nstructurally valid: true\nschema validated: true\n");
    let expected = json!({
        "resourceKind": "CRD", "resource": "looms.weaving.test", "config": "looms", "hubVersion": "v2", "lossless": false,
        "spokes": [{
            "version": "v1", "losslessHubToSpoke": false, "losslessSpokeToHub": true, "rulesEvaluated": 3,
            "hidden": {"hub": ["spec.note"]},
        }],
    });
    assert_eq!(project.run("analyze -o json").exits(0).json(), expected);
}

#[test]
fn a_finding_shows_its_line_code_and_remedy_without_colour_in_a_pipe() {
    let project = Project::looms();
    project.edit("config.yaml", "spec.widthCm", "spec.widhtCm");
    for command in ["validate", "analyze"] {
        let run = project.run(command);
        run.exits(1).prints("error[UnknownPath]").prints("--> config.yaml:14:13").prints("did you mean `");
        run.prints("14 |             hubPath: spec.widhtCm\n   |             ^^^^^^^^^^^^^^^^^^^^^\n");
        assert!(!run.stdout.contains('\x1b'));
        project.run(&format!("{command} -o json")).exits(1);
    }
    project.run("test -s samples").exits(2).tells("error[UnknownPath]");
    project.run("convert --sample samples/loom.yaml --to v2").exits(2).tells("error[UnknownPath]");
}

#[test]
fn a_finding_on_a_very_long_line_gives_its_place_without_the_line() {
    let project = Project::looms();
    project.edit("config.yaml", "spec.widthCm", &format!("spec.widhtCm # {}", "long ".repeat(500)));
    let run = project.run("validate");
    run.exits(1).prints("--> config.yaml:14:13").prints("did you mean `");
    assert!(!run.stdout.contains("long"), "{}", run.stdout);
}

#[test]
fn a_finding_about_an_absent_key_points_at_its_nearest_ancestor() {
    let project = Project::looms();
    project.edit("config.yaml", "          acknowledgeLossy: true\n", "");
    let found = findings(project.run("validate -o json").exits(1));
    assert!(matches!(&found[..], [only] if only.starts_with("25 UnacknowledgedLoss")), "{found:?}");
}

#[test]
fn a_file_without_a_configs_keys_and_types_exits_2_and_says_what_was_meant() {
    for (old, new, place, remedy) in [
        ("hubVersion", "hubVerison", "8:3", "did you mean `hubVersion`?"),
        ("spokePath: spec.width", "spokPath: spec.width", "15:13", "did you mean `spokePath`?"),
        (
            "            spokePath: spec.width",
            "          spokePath: spec.width",
            "15:11",
            "indent it under `fieldRename`",
        ),
        (
            "          acknowledgeLossy",
            "            acknowledgeLossy",
            "29:13",
            "indent it like the name of the rule's block",
        ),
        ("hubVersion: v2", "hubVersion: v2\n  hubVersion: v2", "9:3", "keep one"),
        ("path: spec.note", "path: no", "27:13", "put it in quotes"),
    ] {
        let run = Project::looms().edit("config.yaml", old, new).run("validate");
        run.exits(2).tells(&format!("config.yaml:{place}")).tells(remedy);
    }
}

#[test]
fn every_fault_is_shown_at_once_in_the_order_of_the_file() {
    let project = Project::looms();
    project.edit("config.yaml", "spec.widthCm", "spec.widhtCm").edit(
        "config.yaml",
        "Lossy: true",
        "Lossy: true\n          reasn: old",
    );
    let run = project.run("validate");
    assert!(run.exits(2).tells("UnknownPath").stderr.find("UnknownPath") < run.stderr.find("did you mean `reason`?"));
}

#[test]
fn what_the_apiserver_would_reject_is_an_error() {
    for (old, new, expected) in [
        ("existsOn: Hub", "existsOn: hub", "28 MalformedRule: did you mean `Hub`?"),
        ("strategy: Delete", "strategy: Delte", "25 MalformedRule: did you mean `Delete`?"),
        ("  hubVersion: v2\n", "", "5 InvalidConfig: add it here; it is required"),
        ("v1alpha1", "v1", "1 InvalidConfig: set it to that"),
        ("  name: looms\n", "  labels: {}\n", "3 InvalidConfig: set `metadata.name`"),
        ("name: looms.weaving", "name: reeds.weaving", "7 InvalidConfig: correct the name, or pass the other file"),
    ] {
        assert_eq!(
            findings(Project::looms().edit("config.yaml", old, new).run("validate -o json").exits(1)),
            [expected]
        );
    }
}

#[test]
fn nested_rules_get_the_same_help() {
    let check = |old: &str, new: &str, flags: &str, code: i32| {
        findings(Project::looms().edit("config.yaml", old, new).run(&format!("validate -o json {flags}")).exits(code))
    };
    assert_eq!(check("hubPath: dye", "hubPaht: dye", "", 1), ["23 UnknownKey: did you mean `hubPath`?"]);
    let strategy =
        check("  - strategy: FieldRename\n                f", "  - strategy: FieldRenam\n                f", "", 1);
    assert_eq!(strategy, ["21 MalformedRule: did you mean `FieldRename`?"]);
    // The apiserver stores a nested key that means nothing, so a working config may have one.
    for (flags, code) in [("", 0), ("--strict", 1)] {
        let found = check("spokePath: color", "spokePath: color\n                reasn: old", flags, code);
        assert_eq!(found, ["25 UnknownKey: did you mean `reason`?"]);
    }
}

#[test]
fn strict_makes_errors_of_warnings() {
    let width = |maximum: u32| json!({"width": {"type": "integer", "maximum": maximum}});
    let project = Project::with(&[width(10), width(20)], rules(&json!([])));
    project.sample("v1", &json!({"width": 5}));
    project.run("analyze").exits(0).prints("warning[RejectedValue]");
    project.run("analyze --strict").exits(1).prints("error[RejectedValue]");
    project.run("test -s samples --fail-on warn").exits(0);
    project.run("test -s samples --strict").exits(1).tells("error[RejectedValue]");
}

#[test]
fn analyze_cannot_run_without_the_hub() {
    let project = Project::looms();
    project.edit("config.yaml", "hubVersion: v2", "hubVersion: v9");
    project.run("analyze").exits(2).tells("error[UnknownVersion]");
    project.run("validate").exits(1);
}
