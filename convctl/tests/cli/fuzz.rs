//! `convctl test --fuzz`.

use serde_json::{Value, json};

use crate::project::{Project, items, preserving, rules};

fn numbers_as_text(config: fn(&Value) -> Value) -> Project {
    let fields = |kind: &str| json!({"width": {"type": kind}, "tags": {"type": "array", "items": {"type": "string"}}});
    let coerce = json!([{"strategy": "TypeCoerce", "typeCoerce": {"path": "spec.width"}}]);
    Project::with(&[fields("string"), fields("integer")], config(&coerce))
}

#[test]
fn sound_rules_pass_and_each_of_them_acts() {
    let report = Project::looms().run("test --fuzz 100 --seed 7 --strict -o json").exits(0).json();
    assert_eq!(report["meta"]["fuzz"], json!({"objects": 100, "seed": 7}));
    assert_eq!(items(&report["ruleCoverage"]).filter(|rule| rule["matchedSamples"].as_u64() > Some(10)).count(), 3);
}

#[test]
fn each_failure_is_listed_once_with_a_smallest_object_that_reproduces_it() {
    let project = numbers_as_text(rules);
    let report = project.run("test --fuzz 300 -o json").exits(1).json();
    let issues = &report["samples"][0]["paths"][0]["issues"];
    let lost: Vec<_> = items(issues).filter(|issue| issue["type"] == "unacknowledged-loss").collect();
    assert_eq!(lost.len(), 1, "{issues}");
    assert!(lost[0]["occurrences"].as_u64() > Some(1));
    assert!(items(issues).any(|issue| issue["type"] == "error" && issue["object"]["spec"] == json!({"width": "a"})));
    for issue in items(issues) {
        assert_eq!(issue["object"]["spec"].as_object().map(serde_json::Map::len), Some(1));
        project.write("samples/found.json", issue["object"].to_string()).run("test -s samples").exits(1);
    }
    project.run("test --fuzz 300").prints("      spec:\n        width: a\n");
}

#[test]
fn with_preservation_the_same_rules_lose_nothing() {
    numbers_as_text(preserving).run("test --fuzz 300").exits(0).prints("unconvertible values preserved");
}

#[test]
fn the_report_depends_on_the_seed_and_not_on_the_threads() {
    let project = numbers_as_text(rules);
    let issues = |flags: &str| {
        project.run(&format!("test --fuzz 600 -o json {flags}")).json()["samples"][0]["paths"][0]["issues"].take()
    };
    let usual = issues("--concurrency 1");
    assert_eq!(usual, issues("--concurrency 4"));
    assert_ne!(usual, issues("--seed 1"));
}

#[test]
fn a_value_that_only_a_rule_names_is_generated() {
    let fields = |name: &str| json!({"mode": {"type": "string"}, name: {"type": "boolean"}});
    let rename = json!([{
        "strategy": "FieldRename", "fieldRename": {"hubPath": "spec.new", "spokePath": "spec.old"},
        "when": {"path": "spec.mode", "equals": "jacquard"},
    }]);
    let report =
        Project::with(&[fields("old"), fields("new")], preserving(&rename)).run("test --fuzz 50 -o json").json();
    assert!(report["ruleCoverage"][0]["matchedSamples"].as_u64() > Some(0));
}

#[test]
fn what_the_other_version_would_reject_is_one_warning() {
    let widths = |maximum: u32| json!({"widths": {"type": "array", "items": {"type": "integer", "maximum": maximum}}});
    let run = Project::with(&[widths(10), widths(20)], rules(&json!([]))).run("test --fuzz 200 -o json");
    let warnings = run.exits(0).listed("warnings");
    assert!(matches!(&warnings[..], [only] if only.starts_with("rejected-result spec.widths[")), "{warnings:?}");
}

/// `v1` joins the two parts of `spec.yarn` with this expression. The keywords of `yarn` replace those of its schema.
fn joined(config: fn(&Value) -> Value, join: &str, yarn: &Value) -> Project {
    let mut parts = json!({"type": "object", "required": ["fibre", "ply"], "properties": {
        "fibre": {"type": "string", "enum": ["wool"]}, "ply": {"type": "string", "enum": ["2"]},
    }});
    parts
        .as_object_mut()
        .into_iter()
        .for_each(|keywords| keywords.extend(yarn.as_object().cloned().unwrap_or_default()));
    let fields = |yarn| json!({"yarn": yarn, "tags": {"type": "array", "items": {"type": "string"}}});
    let cel = json!({
        "hubPaths": ["spec.yarn.fibre", "spec.yarn.ply"], "spokePaths": ["spec.yarn"],
        "hubToSpoke": format!(r#"{{"spec.yarn": {join}}}"#),
        "spokeToHub": r#"{"spec.yarn.fibre": "wool", "spec.yarn.ply": "2"}"#,
    });
    let rule = json!([{"strategy": "CEL", "acknowledgeLossy": true, "cel": cel}]);
    Project::with(&[fields(json!({"type": "string"})), fields(parts)], config(&rule))
}

const NEEDS_BOTH: &str = "self.spec.yarn.fibre + '/' + self.spec.yarn.ply";

/// The findings of this type on the way from `v2` to `v1`.
fn partials(project: &Project, kind: &str) -> Vec<Value> {
    let report = project.run("test --fuzz 40 --version-pair v2:v1 -o json").json();
    let path = &report["samples"][0]["paths"][0];
    items(&path["issues"]).chain(items(&path["warnings"])).filter(|issue| issue["type"] == kind).cloned().collect()
}

#[test]
fn a_rule_that_cannot_take_a_part_of_an_object_is_named_with_a_smallest_part() {
    for (project, kind, code) in [
        (joined(rules, NEEDS_BOTH, &json!({})), "refused-partial", 1),
        (joined(preserving, NEEDS_BOTH, &json!({})), "unconverted-partial", 0),
    ] {
        let found = partials(&project, kind);
        let [issue] = &found[..] else { panic!("{found:#?}") };
        let text = format!("{} {}", issue["field"], issue["detail"]);
        assert!(text.contains("rule 0 of spoke v1") && text.contains("spec.yarn"), "{text}");
        let spec = &issue["object"]["spec"];
        assert!([json!({"yarn": {"fibre": "wool"}}), json!({"yarn": {"ply": "2"}})].contains(spec), "{spec}");
        project.run("test --fuzz 40 --version-pair v2:v1").exits(code).prints(kind);
        project.run("test --fuzz 40 --version-pair v2:v1 --fail-on warn").exits(1);
    }
}

#[test]
fn no_part_is_blamed_that_apply_never_makes_or_that_the_rule_can_take() {
    let lenient = "self.spec.yarn.?fibre.orValue('') + '/' + self.spec.yarn.?ply.orValue('')";
    let text = |value: &str| json!({"type": "string", "default": value});
    for (join, yarn) in [
        (lenient, json!({})),
        (NEEDS_BOTH, json!({"x-kubernetes-map-type": "atomic"})),
        (NEEDS_BOTH, json!({"properties": {"fibre": text("wool"), "ply": text("2")}})),
    ] {
        assert_eq!(partials(&joined(rules, join, &yarn), "refused-partial"), Vec::<Value>::new(), "{join} {yarn}");
        assert_eq!(
            partials(&joined(preserving, join, &yarn), "unconverted-partial"),
            Vec::<Value>::new(),
            "{join} {yarn}"
        );
    }
}
