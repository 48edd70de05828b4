//! `patch-preview` and `generate kyverno`.

use serde_json::json;

use crate::project::Project;
use crate::sketch::{project, yaml};

const PREVIEW: &str = "patch-preview --service-name main-webhook-server --service-namespace mill";

#[test]
fn the_preview_is_the_object_that_wires_the_target() {
    let project = project(&["{a: string}", "{a: string}"], "spokes: [{version: v1}]");
    let expected = "
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata:
          name: looms.weaving.test
          annotations: {conversion.terasky.com/managed-by: looms, conversion.terasky.com/plan-hash: ''}
        spec:
          conversion:
            strategy: Webhook
            webhook:
              conversionReviewVersions: [v1]
              clientConfig:
                caBundle: LS1QRU0tLQ==
                service: {name: main-webhook-server, namespace: mill, path: /convert/looms.weaving.test, port: 443}";
    assert_eq!(yaml(&project.convctl(&format!("{PREVIEW} -c config.yaml --ca-bundle --PEM--")).stdout), yaml(expected));
    assert_eq!(yaml(&project.run(&format!("{PREVIEW} --ca-bundle LS1QRU0tLQ==")).stdout), yaml(expected));
    let run = project.run(&format!("{PREVIEW} --ca-bundle x --path /other --port 8443 --plan-hash sha256:0a"));
    run.exits(0).prints("path: /other").prints("port: 8443").prints("sha256:0a").tells("holds no certificate");
}

#[test]
fn a_config_that_does_not_fit_the_schemas_gets_no_preview() {
    let project = project(&["{a: string}", "{b: string}"], "spokes: [{version: v1}]");
    assert_eq!(project.run(&format!("{PREVIEW} --ca-bundle x")).exits(2).tells("UncoveredField").stdout, "");
}

fn with_xrd() -> Project {
    let project = Project::empty();
    project.write("xrd.yaml", include_str!("fixtures/xrd.yaml"));
    project
}

#[test]
fn the_policies_match_compositions_and_the_served_versions() {
    let project = with_xrd();
    let policies = project.convctl("generate kyverno -x xrd.yaml --to v2 -o json").exits(0).json();
    assert_eq!(policies[0]["metadata"]["name"], "label-compositions-xlooms");
    assert_eq!(policies[0]["spec"]["matchConstraints"]["resourceRules"][0]["resources"], json!(["compositions"]));
    assert_eq!(policies[1]["metadata"]["name"], "set-composition-version-selector-xlooms");
    let rule = "{apiGroups: [weaving.test], apiVersions: [v1, v2], resources: [xlooms], operations: [CREATE, UPDATE]}";
    assert_eq!(policies[1]["spec"]["matchConstraints"]["resourceRules"], json!([yaml(rule)]));
    let text = project.convctl("generate kyverno -x xrd.yaml --to v2").stdout;
    assert_eq!(
        text.split("\n---\n").map(|document| yaml(&format!("{document}\n"))).collect::<serde_json::Value>(),
        policies
    );
}

#[test]
fn the_migration_can_be_narrowed_and_use_another_label() {
    let project = with_xrd();
    let policies =
        project.convctl("generate kyverno -x xrd.yaml --to v2 --from v1 --label-key mill.test/api -o json").json();
    let expression = policies[1]["spec"]["mutations"][0]["jsonPatch"]["expression"].to_string().replace("\\\"", "'");
    assert!(expression.contains("matchLabels['mill.test/api'] == 'v1'"), "{expression}");
    assert!(expression.contains("matchLabels/mill.test~1api', value: 'v2'"), "{expression}");
    project.convctl("generate kyverno -x xrd.yaml --to v2 --from v0").exits(2).tells("no version `v0`");
}

#[test]
fn an_empty_flag_means_its_default() {
    let project = with_xrd();
    let usual = project.convctl("generate kyverno -x xrd.yaml --to v2");
    let empty = project.convctl("generate kyverno -x xrd.yaml --to v2 --from= --label-key= --migrate-policy-name=");
    assert_eq!(empty.exits(0).prints("xrd-api-version").stdout, usual.stdout);
    project.convctl("generate").exits(0).prints("kyverno");
}

#[test]
fn a_legacy_xrd_gets_a_warning() {
    let project = with_xrd();
    project.edit("xrd.yaml", "crossplane.io/v2", "crossplane.io/v1");
    project.convctl("generate kyverno -x xrd.yaml --to v2").exits(0).tells("legacy scope");
}
