use serde_json::{Value, json};

use crate::project::{Project, items};
use crate::sketch::{project, yaml};

const RULES: &str =
    "spokes: [{version: v1, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.b, spokePath: spec.a}}]}]";

/// A project whose hub is v2, with these keys set on v1 and on v2.
fn with_versions(keys: &Value) -> Project {
    let project = project(&["{a: string}", "{b: string}"], RULES);
    let mut crd = yaml(&project.read("crd.yaml"));
    for (index, keys) in items(keys).enumerate() {
        for (key, value) in keys.as_object().into_iter().flatten() {
            crd["spec"]["versions"][index][key] = value.clone();
        }
    }
    project.write("crd.yaml", crd.to_string());
    project
}

fn open_steps(project: &Project, flags: &str) -> Vec<String> {
    let report = project.run(&format!("plan --to v2 -o json {flags}")).exits(0).json();
    assert!(
        items(&report["steps"])
            .all(|step| ["command", "gate", "check"].iter().all(|key| step[key].as_str() > Some("")))
    );
    let open = items(&report["steps"]).filter(|step| step["status"] != "DONE").take(3);
    open.map(|step| ["status", "name"].map(|key| step[key].as_str().unwrap_or_default()).join(" ")).collect()
}

#[test]
fn one_step_at_most_is_ready_and_none_after_one_that_only_a_cluster_could_tell_of() {
    let stored = with_versions(&json!([{"storage": true}, {"storage": false}]));
    assert_eq!(open_steps(&stored, ""), ["READY storage", "BLOCKED storedVersions", "BLOCKED deprecated"]);
    stored.run("plan --to v2").prints("kubectl patch crd/looms.weaving.test");
    stored.run("plan --to v2 --package-managed").prints("${EDITOR:-vi} crd.yaml");

    let moved = with_versions(&json!([{"storage": false, "deprecated": true}, {"storage": true}]));
    assert_eq!(open_steps(&moved, ""), ["UNKNOWN storedVersions", "UNKNOWN ownerReferences", "BLOCKED served"]);
    assert_eq!(open_steps(&moved, "--assume-verified"), ["READY served", "BLOCKED fieldManagers", "BLOCKED removal"]);
}

#[test]
fn a_plan_begins_with_conversion_and_needs_a_version_that_exists() {
    let project = with_versions(&json!([{"storage": true}, {"storage": false}]));
    project.convctl("plan --to v2 --crd crd.yaml").exits(0).prints("READY storage: nothing converts v1");
    project.run("plan --to v22").exits(1).tells("did you mean `v2`?");
}

#[test]
fn a_step_keeps_its_place_behind_what_it_needs_and_patches_follow_earlier_removals() {
    let unserved = with_versions(&json!([{"storage": true}, {"storage": false, "served": false}]));
    unserved
        .run("plan --to v2")
        .prints("READY storage: serve v2")
        .prints("BLOCKED storage: make v2 the storage version");

    let three = project(&["{a: string}"; 3], "spokes: [{version: v1}, {version: v3}]");
    let mut crd = yaml(&three.read("crd.yaml"));
    crd["spec"]["versions"][0]["deprecated"] = json!(true);
    let report = three.write("crd.yaml", crd.to_string()).run("plan --to v3 -o json").exits(0).json();
    let last: Vec<_> =
        items(&report["steps"]).filter(|step| ["removal", "tidying"].iter().any(|it| step["name"] == *it)).collect();
    assert!(last[0]["command"].to_string().contains("/spec/versions/1"), "{last:#?}");
    assert!(last[1]["command"].to_string().contains("/spec/versions/0") && last[2]["name"] == "tidying", "{last:#?}");
}
