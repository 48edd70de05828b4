//! `package`, and reading rules from a target.

use serde_json::{Value, json};

use crate::project::{CONFIG, CRD, Project, items};

const RULES: &str = "conversion.terasky.com/rules";
const SERVER: &str = "--standalone --name looms --namespace mill --image example.test/hook:1";

#[test]
fn every_command_reads_the_rules_of_a_packaged_target() {
    let project = Project::looms();
    project.edit("config.yaml", "      rules:", "      hidden: {hub: [spec.note]}\n      rules:");
    let (converted, packaged) = (project.run("convert --sample samples/loom.yaml --to v2"), project.run("package"));
    project.write("crd.yaml", &packaged.exits(0).stdout).write("config.yaml", "");
    for command in
        ["validate", "analyze", "test -s samples", "suggest", "rehub --to v1", "plan --to v2", "generate samples"]
    {
        project.convctl(&format!("{command} --crd crd.yaml")).exits(0);
    }
    assert_eq!(project.convctl("convert --crd crd.yaml --sample samples/loom.yaml --to v2").stdout, converted.stdout);
    assert_eq!(project.convctl("package --crd crd.yaml").stdout, packaged.stdout);
    project.convctl("lint").exits(0).prints("1 config");
    project.convctl("convert --to v2 --in-place .").exits(0).prints("converted 1 object");

    project.edit("crd.yaml", "spec.widthCm", "spec.widthMm");
    project
        .convctl("validate --crd crd.yaml")
        .exits(1)
        .prints("the rules in crd.yaml")
        .prints("did you mean `widthCm`");
    project.write("crd.yaml", CRD).convctl("validate --crd crd.yaml").exits(2).tells("pass --config FILE");
    project.edit("crd.yaml", "metadata:\n", &format!("metadata:\n  annotations: {{{RULES}: '[]'}}\n"));
    project.convctl("validate --crd crd.yaml").exits(2).tells("is no JSON object");
}

#[test]
fn a_packaged_target_fails_until_it_is_wired_and_its_path_changes_with_its_rules_and_schemas() {
    let project = Project::looms();
    let service = |flags: &str| {
        let mut crd = project.run(&format!("package -o json {flags}")).exits(0).json();
        let rules: Value = serde_json::from_str(crd["metadata"]["annotations"][RULES].as_str().unwrap()).unwrap();
        assert_eq!((&rules["hubVersion"], rules.get("targetCRD")), (&json!("v2"), None));
        assert_eq!(crd["spec"]["conversion"]["strategy"], "Webhook");
        let client = crd["spec"]["conversion"]["webhook"]["clientConfig"].take();
        assert_eq!(client.get("caBundle"), None);
        client["service"].clone()
    };
    assert_eq!(service("")["name"], "packaged-conversion-rules-are-not-served-yet");
    let flags = "--standalone --name looms --namespace mill --only crds";
    let first = service(flags);
    assert_eq!([&first["name"], &first["namespace"]], ["looms", "mill"]);
    project.edit("crd.yaml", "note: {type: string}", "note: {type: string, description: A note.}");
    assert_eq!(service(flags), first);
    project.edit("crd.yaml", "description: A note.", "maxLength: 9");
    let second = service(flags);
    project.edit("config.yaml", "  hubVersion", "  preservation: Annotations\n  hubVersion");
    assert!(first["path"] != second["path"] && second["path"] != service(flags)["path"]);
}

#[test]
fn a_server_has_rights_only_on_its_own_objects() {
    let project = Project::looms();
    project.write("more.yaml", format!("{CRD}---\n{CONFIG}").replace("looms", "frames"));
    let rules = |flags: &str| -> Vec<Value> {
        let list =
            project.run(&format!("package -c more.yaml --crd more.yaml -o json {SERVER} {flags}")).exits(0).json();
        let rules = items(&list["items"]).flat_map(|it| items(&it["rules"]));
        rules.map(|it| json!([it["resources"][0], it["resourceNames"], it["verbs"]])).collect()
    };
    let crds = ["frames.weaving.test", "looms.weaving.test"];
    assert_eq!(rules("--certificate-secret mine"), [json!(["customresourcedefinitions", crds, ["get", "watch"]])]);
    assert_eq!(
        rules(""),
        [
            json!(["secrets", ["looms"], ["get", "watch", "create", "update", "patch"]]),
            json!(["customresourcedefinitions", crds, ["get", "watch", "patch"]]),
            json!(["events", null, ["create"]]),
        ]
    );
}

#[test]
fn what_cannot_be_served_or_stored_is_refused() {
    let injected = "metadata:\n  annotations: {cert-manager.io/inject-ca-from: a/b}\n";
    let long = format!("acknowledgeLossy: true\n          reason: {}", "why ".repeat(70_000));
    for (file, old, new, flags, said) in [
        ("config.yaml", "spec.width\n", "spec.wide\n", "", "UnknownPath"),
        ("config.yaml", "name: looms.weaving", "name: frames.weaving", "", "no file has frames.weaving.test"),
        ("config.yaml", "acknowledgeLossy: true", &long, "", "of the 256 that Kubernetes allows"),
        ("config.yaml", "  hubVersion", "  preservation: Guarded\n  hubVersion", SERVER, "use Annotations"),
        ("crd.yaml", "metadata:\n", injected, SERVER, "would overwrite the caBundle"),
        ("crd.yaml", "", "", "--name looms", "need --standalone"),
        ("crd.yaml", "", "", "--standalone --name looms --namespace mill", "pass --image"),
        ("crd.yaml", "", "", "--standalone --name a-webhook-server --namespace mill", "choose another --name"),
    ] {
        Project::looms().edit(file, old, new).run(&format!("package {flags}")).exits(2).tells(said);
    }
    let project = Project::looms();
    assert_eq!(project.run("package").stderr, "");
    project.edit("crd.yaml", "note: {", &format!("note: {{description: {}, ", "long ".repeat(53_000)));
    project.run("package").exits(0).tells("kubectl apply --server-side");
}

#[test]
fn rules_that_are_packaged_are_compared_with_the_config_beside_them() {
    let project = Project::looms();
    project.edit("config.yaml", "      rules:", "      hidden: {hub: [spec.note]}\n      rules:");
    project.write("shipped.yaml", &project.run(&format!("package {SERVER} --only crds")).exits(0).stdout);
    let diff = "diff -c config.yaml --crd shipped.yaml";
    project.convctl("lint").exits(0);
    project.convctl(diff).exits(0);
    project.convctl("package --crd shipped.yaml").exits(2).tells("is packaged for a standalone server");
    let rehubbed = project.convctl("rehub --to v1 --crd shipped.yaml");
    assert!(!rehubbed.exits(0).stdout.contains("packaged"), "{}", rehubbed.stdout);

    project.edit("config.yaml", "  hubVersion", "  preservation: Annotations\n  hubVersion");
    project.convctl("lint").exits(1).prints("StalePackagedRules");
    project.convctl(diff).exits(1);
}
