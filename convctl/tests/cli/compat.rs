//! `compat`, in a Git repository of its own.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Project, Run, items};
use crate::sketch::{self, yaml};

fn git(project: &Project, arguments: &str) {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).current_dir(project.path(""));
    Run::of(git.args(["-c", "user.name=test", "-c", "user.email=test@example.test"]).args(arguments.split(' ')))
        .exits(0);
}

fn committed(project: Project) -> Project {
    for command in ["init --quiet", "add --all", "commit --quiet --message=base"] {
        git(&project, command);
    }
    project
}

fn compat(project: &Project, flags: &str) -> Run {
    Run::of(
        project
            .command(&format!("compat --fuzz 60 --base HEAD {flags}"))
            .env("PATH", std::env::var_os("PATH").unwrap_or_default()),
    )
}

/// `Class version path` for each change.
fn changes(project: &Project, flags: &str) -> Vec<String> {
    let run = compat(project, &format!("-o json {flags}"));
    let report = run.json();
    run.exits(i32::from(report["breaking"] != 0));
    let brief = |it: &Value| {
        ["class", "version", "path"].map(|key| it[key].as_str().unwrap_or_default()).join(" ").trim().to_owned()
    };
    items(&report["changes"]).map(brief).collect()
}

/// Each is the sketches of v1 and v2, and the rules between them.
fn from_to(base: [&str; 3], head: [&str; 3]) -> Project {
    let build = |[v1, v2, rules]: [&str; 3]| {
        sketch::project(
            &[v1, v2],
            &format!("{{preservation: Annotations, spokes: [{{version: v1, rules: [{rules}]}}]}}"),
        )
    };
    let (project, head) = (committed(build(base)), build(head));
    project.write("crd.yaml", head.read("crd.yaml")).write("config.yaml", head.read("config.yaml"));
    project
}

#[test]
fn a_schema_change_is_breaking_only_if_it_refuses_or_alters_what_was_there() {
    let tighter = [
        "[{type: string}, {type: integer}]",
        "[{type: string}, {x-kubernetes-int-or-string: true}]",
        "[{type: string}, {type: string, enum: [a]}]",
        "[{type: string, enum: [a, b]}, {type: string, enum: [a]}]",
        "[{type: string}, {type: string, default: a}]",
        "[{type: string, default: a}, {type: string}]",
        "[{type: string, maxLength: 9}, {type: string, maxLength: 8}]",
        "[{type: string}, {type: string, minLength: 1}]",
        "[{type: string}, {type: string, format: uuid}]",
        "[{type: string, pattern: '^a+$'}, {type: string, pattern: '^a$'}]",
        "[{type: string, nullable: true}, {type: string}]",
        "[{type: string}, {type: string, x-kubernetes-validations: [rule: self != '']}]",
        "[{type: number, minimum: 0}, {type: number, minimum: 0, exclusiveMinimum: true}]",
        "[{type: integer}, {type: integer, maximum: 9}]",
        "[{type: integer, multipleOf: 2}, {type: integer, multipleOf: 4}]",
        "[{type: array}, {type: array, x-kubernetes-list-type: set}]",
        "[{type: array}, {type: array, maxItems: 3}]",
        "[{type: object}, {type: object, x-kubernetes-map-type: atomic}]",
        "[{type: object}, {type: object, minProperties: 1}]",
        "[{type: object}, {type: object, oneOf: [required: [a]]}]",
        "[{type: object, x-kubernetes-preserve-unknown-fields: true}, {type: object}]",
        "[{type: object, additionalProperties: {type: string}}, {type: object}]",
    ];
    let harmless = [
        "[{type: string}, {type: string, description: New., minLength: 0}]",
        "[{type: string, maxLength: 8, format: uuid}, {type: string, maxLength: 9}]",
        "[{type: string, pattern: '^a$'}, {type: string, pattern: '^[ab]+$'}]",
        "[{type: string, enum: [a, b]}, {type: string, enum: [b, a]}]",
        "[{type: string, x-kubernetes-validations: [rule: self != '']}, {type: string, x-kubernetes-validations: [{rule: self  != '', message: m}]}]",
        "[{type: integer, minimum: 1, format: int32}, {type: integer, minimum: 0, exclusiveMinimum: true, format: int64}]",
        "[{type: integer, multipleOf: 4}, {type: integer, multipleOf: 2}]",
        "[{type: array}, {type: array, x-kubernetes-list-type: atomic}]",
        "[{type: object}, {type: object, properties: {a: {type: object, required: [b]}, c: {type: string, default: d}}, required: [c]}]",
    ];
    let others = [
        ("gone", "[{type: object, properties: {a: {type: string}}}, {type: object}]"),
        ("items", "[{type: array, items: {type: object}}, {type: array, items: {type: object, required: [a]}}]"),
        ("wider", "[{type: string, enum: [a]}, {type: string, enum: [a, b]}]"),
    ];
    let named = |prefix: &str, pairs: &[&'static str]| {
        pairs.iter().zip(10..).map(|(it, n)| (format!("{prefix}{n}"), *it)).collect::<Vec<_>>()
    };
    let all =
        [named("t", &tighter), named("h", &harmless), others.map(|(key, it)| (key.to_owned(), it)).into()].concat();
    let [base, head] = [0, 1].map(|side| {
        Project::with(
            &[json!({}), all.iter().map(|(key, it)| (key.clone(), yaml(it)[side].take())).collect()],
            json!({}),
        )
    });
    let project = Project::empty();
    project.write("crd.yaml", base.read("crd.yaml"));
    let project = committed(project);
    project.write("crd.yaml", head.read("crd.yaml"));

    let paths = ["gone.a".to_owned(), "items[].a".to_owned()]
        .into_iter()
        .chain(named("t", &tighter).into_iter().map(|it| it.0));
    let expected: Vec<_> = paths
        .map(|it| format!("SchemaTightened v2 spec.{it}"))
        .chain(["SchemaLoosened v2 spec.wider".to_owned()])
        .collect();
    assert_eq!(changes(&project, ""), expected);
    assert_eq!(changes(&project, "--crd crd.yaml"), expected);
    compat(&project, "").exits(1).prints(r#"which refuses "aa""#);
    compat(&project, "--allow SchemaTightened:spec.gone").exits(1).prints("allowed   SchemaTightened  v2 spec.gone.a");
    compat(&project, "--allow SchemaTightened:spec").exits(0);
    compat(&project, "--allow SchemaTightend").exits(2).tells("did you mean `SchemaTightened`?");
}

#[test]
fn a_change_to_the_versions_or_the_scope_has_its_class() {
    let v3 = "  versions:\n    - {name: v3, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}\n";
    for (old, new, expected) in [
        ("served: true", "served: false", &["ServedVersionRemoved v1"][..]),
        (
            "name: v2",
            "name: v3",
            &["ServedVersionRemoved v2", "SchemaTightened v2", "StorageChanged v3", "NewVersion v3"],
        ),
        ("  versions:\n", v3, &["NewVersion v3"]),
        ("Namespaced", "Cluster", &["SchemaTightened"]),
        ("kind: CustomResourceDefinition", "kind: Gone", &["ServedVersionRemoved v1", "ServedVersionRemoved v2"]),
    ] {
        let project = Project::looms();
        project.write("config.yaml", "");
        assert_eq!(changes(committed(project).edit("crd.yaml", old, new), ""), expected, "{new}");
    }
}

const V1: &str = "{a: integer, b: integer, old: string}";
const V2: &str = "{c: integer, d: integer, new: string}";
const BASE: [&str; 3] = [V1, V2, "renames: {spec.c: spec.a, spec.d: spec.b}"];

#[test]
fn rules_that_are_reordered_or_respelled_are_no_change() {
    let rules = "{fieldRename: {hubPath: spec.d, spokePath: spec.b}, reason: Why.}, \
        {strategy: FieldRename, fieldRename: {hubPath: spec.c, spokePath: spec.a}}";
    assert_eq!(changes(&from_to(BASE, [V1, V2, rules]), ""), [""; 0]);

    let project = from_to(BASE, [V1, V2, "include: {ruleSet: all}"]);
    project.edit(
        "config.yaml",
        r#""spokes""#,
        r#""ruleSets": [{"name": "all", "rules": [{"renames": {"spec.c": "spec.a", "spec.d": "spec.b"}}]}], "spokes""#,
    );
    assert_eq!(changes(&project, ""), [""; 0]);

    let grown = V2.replace("new:", "newer: {$type: string, $default: x}, new:");
    assert_eq!(changes(&from_to(BASE, [V1, &grown, BASE[2]]), ""), [""; 0]);
}

#[test]
fn a_value_that_a_client_would_see_differently_is_shown_with_a_smallest_object() {
    let project = from_to(BASE, [V1, V2, "renames: {spec.c: spec.b, spec.d: spec.a}"]);
    let values = ["v1 spec.a", "v1 spec.b", "v2 spec.c", "v2 spec.d"].map(|it| format!("ValueChanged {it}"));
    assert_eq!(changes(&project, "")[..4], values);
    let report = compat(&project, "-o json").json();
    assert_eq!(report["changes"][0]["object"]["spec"].as_object().map(serde_json::Map::len), Some(1));
    assert_eq!(report["changes"][4]["class"], "MappingChanged");
    compat(&project, "--allow ValueChanged:spec.a,ValueChanged:spec.b --allow ValueChanged:spec.c")
        .exits(1)
        .prints("1 breaking");
    compat(&project, "--allow ValueChanged").exits(0);
    compat(&project, "-o github").exits(1).prints("::error file=config.yaml,line=1,").prints("title=ValueChanged::");
}

#[test]
fn a_change_of_rules_or_coverage_has_its_class() {
    let one = "renames: {spec.c: spec.a}";
    let found = changes(&from_to(BASE, [V1, V2, one]), "-c config.yaml --crd crd.yaml");
    assert_eq!(found[..3], ["RuleRemoved v1 spec.b", "CoverageLost v2 spec.d", "CoverageLost v1 spec.b"]);
    assert_eq!(
        changes(&from_to([V1, V2, one], BASE), "-c config.yaml"),
        ["CoverageGained v2 spec.d", "CoverageGained v1 spec.b"]
    );

    let scaled = format!("{{{one}}}, numericScale: {{hubPath: spec.d, spokePath: spec.b, factor: 1}}");
    assert_eq!(changes(&from_to(BASE, [V1, V2, &scaled]), ""), ["StrategyChanged v1 spec.b"]);

    let project = from_to(BASE, BASE);
    project.edit(
        "config.yaml",
        r#""preservation":"Annotations""#,
        r#""unmappedFieldPolicy":"Warn","unmappedFieldReason":"r""#,
    );
    let found = changes(&project, "");
    assert!(found.contains(&"LosslessToLossy v1".to_owned()), "{found:?}");
    assert!(found.contains(&"PreservedDataLost v1 spec.old".to_owned()), "{found:?}");

    let project = from_to(BASE, [V1, V2, "renames: {spec.a: spec.c, spec.b: spec.d}"]);
    project.edit("config.yaml", r#""version":"v1""#, r#""version":"v2""#).edit(
        "config.yaml",
        r#""hubVersion":"v2""#,
        r#""hubVersion":"v1""#,
    );
    assert_eq!(changes(&project, ""), ["HubChanged"]);
}

#[test]
fn preserved_data_whose_field_is_gone_is_lost() {
    let found = changes(&from_to(BASE, [&V1.replace("old", "older"), V2, BASE[2]]), "");
    assert_eq!(found, ["SchemaTightened v1 spec.old", "PreservedDataLost v1 spec.old"]);
}

#[test]
fn two_revisions_are_compared_from_any_directory_whatever_the_working_tree_holds() {
    let project = committed(Project::looms());
    project.edit("crd.yaml", "note: {type: string}", "note: {type: string, maxLength: 3}");
    git(&project, "mv crd.yaml samples/moved.yaml");
    git(&project, "commit --quiet --all --message=head");
    project.write("samples/moved.yaml", "kind: CustomResourceDefinition\nspec: [");
    compat(&project, "").exits(2).tells("samples/moved.yaml:");
    compat(&project, "--base HEAD~1 --head HEAD")
        .exits(1)
        .prints("v2 spec.note: maxLength was absent, and is 3 (samples/moved.yaml:40)");
    compat(&project, "--base=--output=x").exits(2).tells("cannot find the revision");
    compat(&project, "--head HEAD --crd absent.yaml").exits(2).tells("neither revision has a CRD");

    let mut below = project.command("compat --base HEAD --head HEAD -c ../config.yaml --crd moved.yaml");
    below.current_dir(project.path("samples")).env("PATH", std::env::var_os("PATH").unwrap_or_default());
    Run::of(&mut below).exits(0).prints("1 target");
}

#[test]
fn a_head_whose_rules_do_not_compile_cannot_pass() {
    let project = committed(Project::looms());
    compat(project.edit("config.yaml", "hubVersion: v2", "hubVersion: v9"), "").exits(2).tells("run `convctl lint`");
}
