//! The table of cases in `cases/`: schemas and rules, with the findings, verdict and conversions that they must give.

use conversion_engine::{Analysis, Plan, Severity};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, widget, yaml};

pub fn all() -> Vec<Value> {
    let files = [
        include_str!("cases/coverage.yaml"),
        include_str!("cases/structure.yaml"),
        include_str!("cases/values.yaml"),
        include_str!("cases/expressions.yaml"),
        include_str!("cases/composition.yaml"),
        include_str!("cases/short_forms.yaml"),
        include_str!("cases/metadata.yaml"),
        include_str!("cases/unions.yaml"),
    ];
    files.into_iter().flat_map(|file| yaml(file).as_array().unwrap().clone()).collect()
}

fn rows<'c>(case: &'c Value, key: &str) -> impl Iterator<Item = &'c Value> + use<'c> {
    case[key].as_array().into_iter().flatten()
}

fn check_analysis(case: &Value, analysis: &Analysis, wrong: &mut Vec<String>) {
    for (key, severity) in [("errors", Severity::Error), ("warnings", Severity::Warning)] {
        let found = analysis.findings.iter().filter(|finding| finding.severity == severity);
        let mut codes: Vec<&str> = found.clone().map(|finding| finding.code.as_str()).collect();
        codes.sort_unstable();
        codes.dedup();
        let is_checked = key == "errors" || case.get("errors").is_none() || case.get(key).is_some();
        if is_checked && !codes.iter().eq(rows(case, key).map(|code| code.as_str().unwrap()).collect::<Vec<_>>().iter())
        {
            wrong.push(format!("{key} are {:#?}", found.map(ToString::to_string).collect::<Vec<_>>()));
        }
    }
    for text in rows(case, "says").map(|text| text.as_str().unwrap()) {
        if !analysis.findings.iter().any(|finding| format!("{finding} at {}", finding.at).contains(text)) {
            wrong.push(format!("no finding says {text:?}: {:#?}", analysis.findings));
        }
    }
    if let Some(expected) = case.get("lossless") {
        let verdict = analysis.spokes[0].lossless;
        if json!([verdict.hub_to_spoke, verdict.spoke_to_hub]) != *expected {
            wrong.push(format!("the verdict is {verdict:?}"));
        }
    }
}

fn check_conversions(case: &Value, plan: &Plan, wrong: &mut Vec<String>) {
    let down = rows(case, "both").map(|row| (&row[0], &row[1])).chain(rows(case, "down").map(|row| (&row[0], &row[1])));
    let up = rows(case, "both").map(|row| (&row[1], &row[0])).chain(rows(case, "up").map(|row| (&row[0], &row[1])));
    for (from, to, (input, expected)) in down.map(|row| (HUB, SPOKE, row)).chain(up.map(|row| (SPOKE, HUB, row))) {
        match (plan.convert_value(&widget(from, input), to), expected) {
            (Err(error), Value::String(reason)) if error.to_string().contains(reason) => {}
            (Ok(object), Value::Object(_)) if object == widget(to, expected) => {}
            (Ok(object), _) => wrong.push(format!("{input} to {to} gave {object}, not {expected}")),
            (Err(error), _) => wrong.push(format!("{input} to {to} failed: {error}")),
        }
    }
}

/// `errors` and `warnings` list codes; `says` is text of some finding; `lossless` is down, then up. Rows of `both`
/// are a hub's spec and a spoke's. Rows of `down` and `up` are an input and its result, or the text of its refusal.
#[test]
fn every_case_gives_its_findings_and_conversions() {
    let mut failures = Vec::new();
    for case in all() {
        let mut wrong = Vec::new();
        let analysis = Pair::of(&case).analyze();
        check_analysis(&case, &analysis, &mut wrong);
        if let Some(plan) = &analysis.plan {
            check_conversions(&case, plan, &mut wrong);
        }
        failures.extend(wrong.into_iter().map(|problem| format!("{}: {problem}", case["name"])));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
