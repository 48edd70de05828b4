//! The budgets for compiling a whole config and for converting one object.

use conversion_engine::{Allowance, Code, PRESERVED_PREFIX, RawJson, analyze_wired, plan_for_live};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, widget};

fn patterns(count: usize, pattern: &str) -> Pair {
    let fields = |prefix: &str| (0..count).map(|n| (format!("{prefix}{n}"), "string")).collect::<Value>();
    let rule = |n: usize| {
        let block = json!({"hubPath": format!("spec.a{n}"), "pattern": pattern, "spokeFields": {"x": format!("spec.b{n}")}, "joinTemplate": "{{.x}}"});
        json!({"strategy": "ScalarToFields", "scalarToFields": block})
    };
    Pair::of(&json!({"hub": fields("a"), "spoke": fields("b"), "rules": (0..count).map(rule).collect::<Value>()}))
        .preserving()
}

#[test]
fn a_config_over_its_budget_is_refused_unless_it_is_wired() {
    assert!(patterns(40, r"^(?P<x>\pL{1,150})$").analyze().plan.is_some());
    let pair = patterns(100, r"^(?P<x>(?:[a-z]{1,900}-){1,20})$");
    assert_eq!(pair.analyze().errors().map(|error| error.code).collect::<Vec<_>>(), [Code::OverBudget]);

    let wired = analyze_wired(&pair.rules, &pair.schemas);
    assert!(wired.plan.is_some() && wired.findings.iter().any(|finding| finding.code == Code::OverBudget));
    assert!(plan_for_live(&pair.rules, &pair.schemas, &pair.schemas).is_some());
}

/// Each item costs about a million units, which is within the limit for one evaluation.
fn costly_items() -> Pair {
    let block = json!({"hubPaths": ["a"], "spokePaths": ["b"], "hubToSpoke": "{'b': lists.range(100000).exists(i, true) ? self.a : ''}", "spokeToHub": "{'a': self.b}"});
    let rules = json!([{"strategy": "CEL", "cel": block, "acknowledgeLossy": true}]);
    let each = json!({"strategy": "ForEach", "forEach": {"hubItemsPath": "spec.l", "spokeItemsPath": "spec.l", "rules": rules}, "acknowledgeLossy": true});
    Pair::of(&json!({"hub": {"l": [{"a": "string"}]}, "spoke": {"l": [{"b": "string"}]}, "rules": [each]}))
}

fn with_items(count: usize) -> Value {
    widget(HUB, &json!({"l": vec![json!({"a": "x"}); count]}))
}

#[test]
fn expressions_share_the_budget_of_their_object() {
    let plan = costly_items().plan();
    assert_eq!(plan.convert_value(&with_items(2), SPOKE).unwrap()["spec"]["l"][1]["b"], "x");
    assert!(plan.convert_value(&with_items(50), SPOKE).unwrap_err().to_string().contains("units of work"));
}

#[test]
fn with_preservation_an_object_over_its_budget_gives_a_view_that_cannot_be_written() {
    let plan = costly_items().preserving().plan();
    let view = plan.convert_value(&with_items(50), SPOKE).unwrap();
    assert!(view["metadata"]["annotations"][format!("{PRESERVED_PREFIX}incomplete")].is_string());
    assert!(plan.convert_value(&view, HUB).is_err());
}

#[test]
fn a_smaller_allowance_gives_the_same_result_or_none() {
    let (plan, text) = (costly_items().plan(), with_items(1).to_string());
    let within = |mut allowance: Allowance| {
        let (mut out, object) = (Vec::new(), serde_json::from_str::<RawJson<&str>>(&text).unwrap());
        let is_done = plan.convert_within(object, SPOKE, &mut out, &mut allowance).is_some();
        assert_eq!(is_done, !out.is_empty());
        is_done.then_some(out)
    };
    let mut whole = Vec::new();
    plan.convert(&text, SPOKE, &mut whole).unwrap();
    assert_eq!(within(Allowance { work: 2_000_000, ..Allowance::OBJECT }), Some(whole));
    assert_eq!(within(Allowance { work: 200_000, ..Allowance::OBJECT }), None);
    assert_eq!(within(Allowance { bytes: 256 << 10, ..Allowance::OBJECT }), None);
}

#[test]
fn the_values_that_rules_open_are_bounded() {
    let each = json!({"strategy": "ForEach", "forEach": {"hubItemsPath": "spec.l", "spokeItemsPath": "spec.l", "rules": [
        {"strategy": "FieldRename", "fieldRename": {"hubPath": "a", "spokePath": "b"}},
    ]}});
    let plan =
        Pair::of(&json!({"hub": {"l": [{"a": "string"}]}, "spoke": {"l": [{"b": "string"}]}, "rules": [each]})).plan();
    let convert = |items: usize| plan.convert(&with_items(items).to_string(), SPOKE, &mut Vec::new()).map(drop);
    assert!(convert(20_000).is_ok());
    assert!(convert(300_000).unwrap_err().to_string().contains("over 16 MiB"));
}

#[test]
fn each_distinct_pattern_of_a_schema_counts_toward_the_budget() {
    let is_over = |distinct: usize| {
        let field =
            |n: usize| json!({"$type": "string", "$pattern": format!("^(?:[a-z]{{1,900}}-){{1,20}}{}$", n % distinct)});
        let fields: Value = (0..100).map(|n| (format!("a{n}"), field(n))).collect();
        Pair::of(&json!({"hub": fields, "spoke": fields}))
            .analyze()
            .errors()
            .any(|error| error.code == Code::OverBudget)
    };
    assert!(!is_over(1) && is_over(100));
}
