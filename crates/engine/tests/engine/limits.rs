//! Past each stated limit there is a refusal that names it, and not a hang or a crash.

use conversion_engine::Code;
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, widget, yaml};

fn pair(rule: &Value) -> Pair {
    Pair::of(&json!({"hub": {"a": "any"}, "spoke": {"b": "any"}, "rules": [rule]}))
}

fn cel(expression: &str) -> Pair {
    let block = json!({"hubPaths": ["spec.a"], "spokePaths": ["spec.b"], "hubToSpoke": format!("{{'spec.b': {expression}}}"), "spokeToHub": "{}"});
    pair(&json!({"strategy": "CEL", "cel": block, "acknowledgeLossy": true}))
}

fn refusal(pair: &Pair, a: &Value) -> String {
    pair.plan().convert_value(&widget(HUB, &json!({"a": a})), SPOKE).unwrap_err().to_string()
}

fn is_refused(pair: &Pair, code: Code) -> bool {
    pair.analyze().errors().any(|error| error.code == code)
}

#[test]
fn cel_work_is_bounded() {
    let list = json!((0..3_000).collect::<Vec<_>>());
    let text = json!("x".repeat(100_000));
    let doubling = (0..28).fold("[self.spec.a]".to_owned(), |inner, _| format!("{inner}.map(s, s + s)"));
    for (expression, input) in [
        ("self.spec.a.map(x, self.spec.a.map(y, x))", &list),
        ("self.spec.a.all(x, self.spec.a.all(y, true)) || true", &list),
        ("self.spec.a.map(x, self.spec.a)", &list),
        ("self.spec.a.replace('x', self.spec.a)", &text),
        (&doubling, &text),
    ] {
        assert!(refusal(&cel(expression), input).contains("costs more than the limit"), "{expression}");
    }
    let modest = cel("self.spec.a.filter(x, x % 2 == 0).map(x, x * 2).size()").plan();
    assert_eq!(modest.convert_value(&widget(HUB, &json!({"a": list})), SPOKE).unwrap()["spec"]["b"], 1_500);
}

#[test]
fn cel_size_and_nesting_are_bounded() {
    let parentheses = |depth: usize| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert!(cel(&parentheses(25)).analyze().plan.is_some());
    let chains = [("1+", 5_000), ("1+", 300), ("1 in ", 3_000), ("self.", 2_000), ("- ", 5_000)];
    for source in
        chains.map(|(link, count)| format!("{}self", link.repeat(count))).into_iter().chain([parentheses(500)])
    {
        assert!(is_refused(&cel(&source), Code::LimitExceeded), "{}", &source[..10]);
    }
}

#[test]
fn template_work_is_bounded() {
    let levels: Vec<String> = (0..40)
        .map(|n| format!("{{{{define \"t{n}\"}}}}{{{{template \"t{0}\"}}}}{{{{template \"t{0}\"}}}}{{{{end}}}}", n + 1))
        .collect();
    for template in [
        "{{range 1000}}{{range 1000}}{{end}}{{end}}".to_owned(),
        "{{$s := .a}}{{range 60}}{{$s = print $s $s}}{{end}}".to_owned(),
        format!("{}{{{{define \"t40\"}}}}{{{{end}}}}{{{{template \"t0\"}}}}", levels.concat()),
    ] {
        let block = json!({"hubFields": {"a": "spec.a"}, "spokePath": "spec.b", "pattern": "(?P<a>.*)", "joinTemplate": template});
        let pair = pair(&json!({"strategy": "FieldsToScalar", "fieldsToScalar": block, "acknowledgeLossy": true}));
        assert!(refusal(&pair, &json!("x")).contains("past a limit"), "{template}");
    }
}

#[test]
fn a_patch_cannot_double_an_object_without_end() {
    let copies: Vec<Value> =
        (0..60).map(|n| json!({"op": "copy", "from": "/spec/a", "path": format!("/spec/a/{n}")})).collect();
    let rule = json!({"strategy": "JSONPatch", "jsonPatch": {"hubToSpoke": copies}, "acknowledgeLossy": true});
    let pair = Pair::of(&json!({"hub": {"a": "any"}, "spoke": {"a": "any"}, "rules": [rule]}));
    assert!(refusal(&pair, &json!({"x": "x".repeat(100_000)})).contains("4 MiB"));
}

#[test]
fn a_patch_cannot_nest_an_object_without_end() {
    let patch = |operations: Vec<Value>| {
        let rule = json!({"strategy": "JSONPatch", "jsonPatch": {"hubToSpoke": operations}, "acknowledgeLossy": true});
        Pair::of(&json!({"hub": {"a": "any"}, "spoke": {"a": "any"}, "rules": [rule]}))
    };
    let copy = |keys: usize| json!({"op": "copy", "from": "/spec/a", "path": format!("/spec/a{}", "/k".repeat(keys))});
    assert!(is_refused(&patch(vec![copy(100_000)]), Code::LimitExceeded));
    let deepening = [1, 2, 4, 8, 16, 32, 64].into_iter().chain([100; 500]).map(copy).collect();
    assert!(refusal(&patch(deepening), &json!({})).contains("more than 256 levels"));
}

#[test]
fn embedded_aliases_cannot_explode() {
    let bomb: Vec<String> =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]", vec![format!("*a{}", n - 1); 9].join(", "))).collect();
    let rules = "[{strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.a, spokePath: spec.b}, acknowledgeLossy: true}]";
    let pair = Pair::of(&yaml(&format!("{{hub: {{a: string}}, spoke: {{b: any}}, rules: {rules}}}")));
    assert!(refusal(&pair, &json!(format!("a0: &a0 x\n{}", bomb.join("\n")))).contains("not YAML"));
}

#[test]
fn rule_sets_cannot_multiply_without_end() {
    let include = |n: usize| json!({"strategy": "Include", "include": {"ruleSet": n.to_string()}});
    let sets: Vec<Value> = (0..30)
        .map(|n| json!({"name": n.to_string(), "rules": if n < 29 { vec![include(n + 1); 2] } else { vec![] }}))
        .collect();
    let pair = Pair::of(&json!({"hub": {}, "spoke": {}, "rules": [include(0)], "config": {"ruleSets": sets}}));
    assert!(is_refused(&pair, Code::LimitExceeded));
}

#[test]
fn rule_sets_cannot_reach_ever_deeper_or_wider() {
    let says = |sets: &[Value], limit: &str| {
        let rule = json!({"strategy": "Include", "include": {"ruleSet": "0", "at": ["spec.a"]}});
        let sets: Vec<Value> =
            (0..).zip(sets).map(|(n, rules)| json!({"name": n.to_string(), "rules": rules})).collect();
        let pair = json!({"hub": {"a": "any"}, "spoke": {"a": "any"}, "rules": [rule], "config": {"ruleSets": sets}});
        let analysis = Pair::of(&pair).analyze();
        assert!(analysis.errors().any(|error| error.message.contains(limit)), "{:?}", analysis.errors().next());
    };
    let include =
        |n: usize, at: &[String]| json!([{"strategy": "Include", "include": {"ruleSet": n.to_string(), "at": at}}]);

    let deep = (1..30).map(|n| include(n, &[format!("k{}", "[]".repeat(60))]));
    says(&deep.chain([json!([])]).collect::<Vec<_>>(), "more than 128 keys");

    let keys: Vec<String> = (0..1_000).map(|n| format!("{n}{}", "k".repeat(1_000))).collect();
    says(&[include(1, &keys), include(2, &keys), json!([])], "over 16 MiB");
}

#[test]
fn nesting_of_rules_and_schemas_is_bounded() {
    let nested = (0..40).fold(json!([]), |rules, _| json!([{"strategy": "FieldRename", "fieldRename": {"hubPath": "a", "spokePath": "a", "rules": rules}}]));
    assert!(is_refused(&pair(&nested[0]), Code::LimitExceeded));
    let deep = (0..70).fold(json!("string"), |inner, _| json!({"a": inner}));
    assert!(is_refused(&Pair::of(&json!({"hub": deep, "spoke": deep})), Code::LimitExceeded));
}

#[test]
fn a_value_of_any_depth_is_copied_or_preserved() {
    let deep = format!("{}{}", r#"{"k":["#.repeat(4_000), "]}".repeat(4_000));
    let plan = Pair::of(&yaml("{hub: {kept: any, hidden: any}, spoke: {kept: any}}")).preserving().plan();
    let object = format!(r#"{{"apiVersion":"{HUB}","metadata":{{}},"spec":{{"kept":{deep},"hidden":{deep}}}}}"#);
    let (mut view, mut back) = (Vec::new(), Vec::new());
    plan.convert(&object, SPOKE, &mut view).unwrap();
    plan.convert(std::str::from_utf8(&view).unwrap(), HUB, &mut back).unwrap();
    assert_eq!(String::from_utf8(back).unwrap().matches(&deep).count(), 2);
}
