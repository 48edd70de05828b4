//! Follows each `help:` line as a new user would. `fixtures/help.yaml` has the cases.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use conversion_engine::Code;
use serde_json::{Value, json};

use crate::project::{Project, Run, items};
use crate::sketch::yaml;

fn run(project: &Project, case: &Value, command: &str) -> (Run, String) {
    let object = |properties: &Value| json!({"type": "object", "properties": properties});
    let spec = |side: &str| {
        case.get(format!("{side}Spec")).cloned().unwrap_or_else(|| object(case.get(side).unwrap_or(&json!({}))))
    };
    let extra =
        case["extraVersions"].as_object().into_iter().flatten().map(|(name, fields)| (name.as_str(), object(fields)));
    let version = |(name, spec): (&str, Value)| {
        let (served, storage) =
            (!items(&case["unserved"]).any(|it| it == name), name == case["storage"].as_str().unwrap_or("v2"));
        json!({"name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": object(&json!({"spec": spec}))}})
    };
    let versions: Value = [("v1", spec("spoke")), ("v2", spec("hub"))].into_iter().chain(extra).map(version).collect();
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.org"},
        "spec": {"group": "example.org", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions},
    });
    let spokes = json!([{"version": "v1", "rules": case.get("rules").unwrap_or(&json!([]))}]);
    let mut spec = json!({"targetCRD": {"name": "widgets.example.org"}, "hubVersion": "v2", "spokes": spokes});
    spec.as_object_mut().unwrap().extend(case["config"].as_object().cloned().unwrap_or_default());
    let config = json!({"apiVersion": "terasky.com/v1alpha1", "kind": "CRDConversionConfig", "metadata": {"name": "w"}, "spec": spec});
    let run = project.write("crd.yaml", crd.to_string()).write("config.yaml", format!("{config:#}")).run(command);
    let text = format!("{}{}", run.stdout, run.stderr);
    (run, text)
}

#[test]
fn following_a_help_line_clears_its_finding() {
    let (cases, project, mut wrong) = (yaml(include_str!("fixtures/help.yaml")), Project::empty(), Vec::new());
    for case in items(&cases) {
        let (mark, help) = (format!("[{}]", case["code"].as_str().unwrap()), case["help"].as_str().unwrap());
        let (_, text) = run(&project, case, "analyze");
        let mut helps =
            text.split(&mark).skip(1).filter_map(|finding| finding.split("= help: ").nth(1)?.lines().next());
        if !helps.any(|line| line.contains(help)) || items(&case["followed"]).next().is_none() {
            wrong.push(format!("no {mark} with `{help}`, or no way to follow it, in:\n{text}"));
        }
        for change in items(&case["followed"]) {
            let mut followed = case.clone();
            followed.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            let (run, text) = run(&project, &followed, "analyze");
            if run.code != Some(0) || text.contains(&mark) {
                wrong.push(format!("following `{help}` with {change} gives:\n{text}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    // That one needs an XRD.
    let without_case: Vec<_> =
        Code::ALL.iter().filter(|code| !items(&cases).any(|it| it["code"] == code.as_str())).collect();
    assert_eq!(without_case, [&Code::ReservedField]);
}
