//! `lint`, and the formats for CI.

use std::fs::File;

use serde_json::{Value, json};

use crate::project::{CONFIG, CRD, Project, Run, items};

fn clean() -> Project {
    let project = Project::looms();
    project.edit("config.yaml", "      rules:", "      hidden: {hub: [spec.note]}\n      rules:");
    project
}

/// `code file:line` for each finding.
fn found(project: &Project, arguments: &str, code: i32) -> Vec<String> {
    let report = project.convctl(&format!("lint -o json {arguments}")).exits(code).json();
    items(&report["findings"])
        .map(|it| format!("{} {}:{}", it["code"], it["file"], it["line"]).replace('"', ""))
        .collect()
}

#[test]
fn configs_are_paired_with_their_targets_and_other_files_are_passed_over() {
    let project = clean();
    project.write("chart/templates/config.yaml", CONFIG.replace("name: looms\n", "name: \"{{ .Release.Name }}\"\n"));
    project
        .write("loose.yaml", format!("{{{{ if .on }}}}\n{CONFIG}{{{{ end }}}}"))
        .write("broken.yaml", "a: [")
        .write("data.json", [0xff, 0]);
    project
        .write(".gitignore", "out/\n")
        .write("out/config.yaml", CONFIG)
        .write("vendor/x/config.yaml", CONFIG)
        .write("copy/crd.yaml", CRD);
    project.write("prod/kustomization.yaml", "patches: [path: strict.yaml]").write("prod/strict.yaml", CONFIG);
    project.convctl("lint --exclude vendor").exits(0).prints("lint: 1 config and 1 target in ");
    assert_eq!(
        found(&project, "", 1),
        [
            "Template chart/templates/config.yaml:1",
            "Template loose.yaml:1",
            "DuplicateConfig vendor/x/config.yaml:7",
            "UndeclaredHiddenFields vendor/x/config.yaml:10"
        ]
    );
    assert_eq!(found(&project, "config.yaml", 1), ["MissingTarget config.yaml:7"]);
    assert_eq!(found(&project, "config.yaml --schema-dir copy --concurrency 1", 0), [""; 0]);
    project.convctl("lint absent").exits(2).tells("there is no absent");
}

#[test]
fn each_copy_of_a_target_is_checked_and_each_fault_has_its_place() {
    let project = clean();
    project.write("stale/crd.yaml", CRD.replace("widthCm", "breadth"));
    project.convctl("lint").exits(1).prints("no field spec.widthCm (with the CRD in stale/crd.yaml)");
    project.write("stale/crd.yaml", CRD.replace("  scope:", "\tscope: ["));
    assert_eq!(found(&project, "", 1), ["UnreadableFile stale/crd.yaml:6"]);
    project.write("stale/crd.yaml", "").edit("config.yaml", "hubVersion", "hubVerson");
    assert_eq!(found(&project, "", 1), ["UnknownKey config.yaml:8"]);
    assert_eq!(found(&project, "--fail-on none", 0).len(), 1);
}

#[test]
fn a_broken_config_is_not_taken_for_a_template_or_for_data() {
    let broken = CONFIG.replace("  hubVersion", " hubVersion");
    for content in [
        format!("# Not {{{{ this }}}}.\n{broken}").into_bytes(),
        broken.replace("name: looms\n", "name: \"{{.a}}\"\n").into_bytes(),
        [CONFIG.as_bytes(), b"# gr\xf6\xdfe\n"].concat(),
    ] {
        assert!(
            found(Project::empty().write("config.yaml", content), "", 1)[0].starts_with("UnreadableFile config.yaml")
        );
    }
    Project::empty().convctl("lint -").exits(2).tells("standard input is empty");
}

#[test]
fn a_warning_fails_only_when_asked() {
    let project = clean();
    project.edit("crd.yaml", "width: {type: integer}", "width: {type: integer, maximum: 9}");
    assert_eq!(found(&project, "", 0), found(&project, "--fail-on warn", 1));
    found(&project, "--strict", 1);
}

#[test]
fn versions_that_differ_need_rules_or_a_webhook() {
    let project = Project::empty();
    project.write("crd.yaml", CRD);
    assert_eq!(found(&project, "", 1), ["MissingConversion crd.yaml:10"]);
    let patch =
        "kind: CustomResourceDefinition\nmetadata: {name: looms.weaving.test}\nspec: {conversion: {strategy: Webhook}}";
    assert_eq!(found(project.write("patch.yaml", patch), "", 0), [""; 0]);
    let webhook = "  conversion: {strategy: Webhook, webhook: {clientConfig: {url: 'https://hook.test'}}}\n  scope:";
    for crd in [CRD.replace("  scope:", webhook), CRD.replacen("served: true", "served: false", 1)] {
        assert_eq!(found(project.write("crd.yaml", crd), "crd.yaml", 0), [""; 0]);
    }
    let alike = Project::with(
        &[json!({"a": {"type": "string"}}), json!({"a": {"type": "string", "description": "An a."}})],
        json!({}),
    );
    assert_eq!(found(&alike, "crd.yaml", 0), [""; 0]);
}

#[test]
fn rendered_output_is_read_from_standard_input() {
    let project = Project::empty();
    let stream =
        File::open(project.write("stream", format!("---\n# Source: a\n{CRD}---\n{CONFIG}")).path("stream")).unwrap();
    Run::of(project.command("lint -").stdin(stream))
        .exits(1)
        .prints("standard input:53:7: error[UndeclaredHiddenFields]");
}

const FILE: &str = "a,b: 100%.yaml";

fn with_hostile_text() -> Project {
    let project = clean();
    let config = project.read("config.yaml").replace("hubVersion: v2", r#"hubVersion: "v\n::error::x|``[a](b){0}<b>""#);
    project.write("config.yaml", "").write(FILE, config);
    project
}

#[test]
fn users_text_stays_text_in_each_format() {
    let project = with_hostile_text();
    let run = Run::of(
        project
            .command("lint -o github")
            .env("GITHUB_STEP_SUMMARY", project.write("summary", "earlier\n").path("summary")),
    );
    let commands: Vec<&str> = run.exits(1).stdout.lines().filter(|line| line.starts_with("::")).collect();
    assert!(commands.iter().all(|it| it.starts_with("::error file=a%2Cb%3A 100%25.yaml,line=")), "{commands:?}");
    run.prints("v%0A::error::x");

    let markdown = project.convctl("lint -o markdown");
    markdown.exits(1).prints("| ` a,b: 100%.yaml:8 ` | ``` ").prints(r"v ::error::x\|``[a](b){0}<b>");
    assert_eq!(project.read("summary"), format!("earlier\n{}\n", markdown.stdout));

    let sarif = project.convctl("lint -o sarif").exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    let place =
        json!({"artifactLocation": {"uri": "a%2Cb%3A%20100%25.yaml"}, "region": {"startLine": 8, "startColumn": 3}});
    assert_eq!((&result["level"], &result["locations"][0]["physicalLocation"]), (&json!("error"), &place));
    assert!(result["message"]["text"].as_str().unwrap().contains("[a] (b){{0}}"));
}

#[test]
fn the_other_checks_have_the_formats_too_and_keep_their_exit_codes() {
    let project = Project::looms();
    project.edit("config.yaml", "spec.width\n", "spec.wide\n");
    for command in ["validate", "analyze"] {
        project
            .run(&format!("{command} -o github"))
            .exits(1)
            .prints("::error file=config.yaml,line=15,col=13,title=UnknownPath::");
    }
    project.run("test --fuzz 1 -o sarif").exits(2).prints("UnknownPath");
    project.edit("config.yaml", "hubVersion", "hubVerson").run("validate -o sarif").exits(2).prints("UnknownKey");

    let project = Project::looms();
    project.write("samples/odd.yaml", "# Odd.\napiVersion: weaving.test/v7\nkind: Loom\n");
    project
        .run("test -s samples -o github")
        .exits(1)
        .prints("::error file=samples/odd.yaml,line=2,col=1,title=error::");
    let [one, other] =
        [1, 2].map(|threads| project.run(&format!("test -s samples --fuzz 20 -o markdown --concurrency {threads}")));
    assert_eq!(one.exits(1).prints("| error | error | ` samples/odd.yaml:2 ` |").stdout, other.stdout);

    project.write("other.yaml", CONFIG.replace("  hubVersion", "  strict: true\n  hubVersion"));
    project
        .convctl("diff -c config.yaml -c other.yaml --crd crd.yaml -o markdown")
        .exits(1)
        .prints("```text\n")
        .prints("~ strict");
    assert_eq!(project.convctl("version -o json").json(), json!({"version": env!("CARGO_PKG_VERSION")}));
}

#[test]
fn a_rejected_result_can_be_made_an_error_and_saved_as_a_sample() {
    let project = Project::looms();
    project.edit("crd.yaml", "widthCm: {type: integer}", "widthCm: {type: integer, maximum: 9}");
    project.run("test -s samples --record-failures failed").exits(0);
    assert!(!project.path("failed").exists());
    let run = project.run("test -s samples --fuzz 30 --validate-output --record-failures failed -o json");
    assert!(run.exits(1).listed("issues").contains(&"error spec.widthCm".to_owned()));
    let again = project.run("test -s failed --validate-output -o json").exits(1).json();
    assert_eq!(items(&again["samples"]).map(|it| &it["file"]).collect::<Vec<_>>(), ["fuzz-v1-1.yaml", "loom-1.yaml"]);
    assert_eq!(again["summary"]["errors"], 2);
    project.run("test -s samples --max-samples 3").exits(2).tells("need --live");
}

#[test]
fn the_schema_for_editors_describes_nested_rules_and_refuses_unknown_keys() {
    let project = Project::looms();
    project.convctl("init --crd crd.yaml").prints("# yaml-language-server: $schema=conversion-config.schema.json\n");
    let schema = project.convctl("generate schema").exits(0).json();
    let (rule, reference) = (&schema["definitions"]["rule"], json!({"$ref": "#/definitions/rule"}));
    let each = &rule["properties"]["forEach"];
    assert_eq!(each["properties"]["rules"]["items"], reference);
    assert_eq!(
        schema["properties"]["spec"]["properties"]["spokes"]["items"]["properties"]["rules"]["items"],
        reference
    );
    assert_eq!([&rule["additionalProperties"], &each["additionalProperties"]], [&Value::Bool(false); 2]);
    assert!(each["properties"]["hubItemsPath"]["description"].is_string());
    assert!(rule["properties"]["listItem"]["properties"]["match"].get("additionalProperties").is_none());
}

#[test]
fn under_the_name_of_a_plugin_the_help_says_kubectl() {
    let project = Project::empty();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_convctl"), project.path("kubectl-conversion")).unwrap();
    let mut plugin = std::process::Command::new(project.path("kubectl-conversion"));
    Run::of(plugin.args(["lint", "--help"])).exits(0).prints("Usage: kubectl conversion lint");
}

#[test]
fn a_served_version_without_rules_is_an_error() {
    let project = Project::with(&[json!({}), json!({}), json!({})], crate::project::rules(&json!([])));
    assert!(found(&project, "", 1).contains(&"VersionWithoutRules config.yaml:1".to_owned()));
    project.run("test --fuzz 1").exits(0).prints("v3 is served and has no rules");
    project.run("package").exits(0).tells("v3 is served but is neither the hub nor a spoke");
    project.run("package --strict").exits(2);
}

#[test]
fn a_packaged_target_must_have_the_schemas_of_its_source() {
    let project = clean();
    project.write("chart/looms.yaml", &project.run("package").exits(0).stdout);
    assert_eq!(found(&project, "", 0), [""; 0]);
    project.edit("crd.yaml", "served: true", "served: false");
    assert!(found(&project, "", 1)[0].starts_with("StalePackagedSchemas chart/looms.yaml"));
}
