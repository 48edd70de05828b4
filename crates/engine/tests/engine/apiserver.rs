//! Nothing that we give the apiserver is refused or pruned by it. The end-to-end tests ask a real one.

use conversion_engine::schema::Schema;
use conversion_engine::{Code, PRESERVED_PREFIX, Plan, plan_for_live};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, visible, widget, yaml};

fn pair(description: &str) -> Pair {
    Pair::of(&yaml(description))
}

/// To the spoke, through the apiserver's pruning, and back.
fn round_trip(pair: &Pair, plan: &Plan, object: &Value) -> Value {
    let mut view = plan.convert_value(object, SPOKE).unwrap();
    Schema::parse_root(&pair.schemas.versions[1].schema).prune(&mut view);
    plan.convert_value(&view, HUB).unwrap()
}

#[test]
fn what_the_apiserver_would_prune_is_kept_and_is_not_called_lossless() {
    for (hub, spoke, value) in [
        ("{x: {'[]': {}, $open: true}}", "{}", "[{a: 1}]"),
        ("{x: {$open: true}}", "{x: {$additionalProperties: true}}", "{db: {host: h}}"),
        (
            "{x: {$open: true}}",
            "{x: {$open: true, $x-kubernetes-embedded-resource: true}}",
            "{apiVersion: v1, kind: Pod, metadata: {name: p, colour: red, labels: {}}}",
        ),
    ] {
        let pair = pair(&format!(
            "{{hub: {hub}, spoke: {spoke}, config: {{unmappedFieldPolicy: Warn, unmappedFieldReason: unused}}}}"
        ));
        assert!(!pair.analyze().spokes[0].lossless.hub_to_spoke, "{spoke}");
        let object = widget(HUB, &json!({"x": yaml(value)}));
        assert_eq!(round_trip(&pair, &pair.clone().preserving().plan(), &object), object);
    }
}

#[test]
fn a_value_of_another_type_comes_back_over_the_default_that_took_its_place() {
    for (default, value) in [
        ("{$type: boolean, $default: true}", "{a: {b: 1}, c: 2}"),
        ("{'[]': string, $default: []}", "{a: 1}"),
        ("{'*': string, $default: {a: b}}", "[{a: 1}]"),
        ("{$type: string, $default: yew}", "65"),
    ] {
        let pair = pair(&format!("{{hub: {{x: any}}, spoke: {{x: {default}}}}}")).preserving();
        let (plan, object) = (pair.plan(), widget(HUB, &json!({"x": yaml(value)})));
        let mut stored = plan.convert_value(&object, SPOKE).unwrap();
        assert!(Schema::parse_root(&pair.schemas.versions[1].schema).apply_defaults(&mut stored));
        assert_eq!(visible(&plan.convert_value(&stored, HUB).unwrap()), object, "{default}");
    }
}

#[test]
fn an_empty_map_elsewhere_is_not_taken_for_a_clash_with_a_kept_value() {
    let other = "{x: {'*': {kind: {$type: integer, $default: 1}}}}";
    let pair = pair(&format!(
        "{{hub: {{a: {{x: intOrString}}, b: {other}}}, spoke: {{a: {{x: {{$type: string, $default: yew}}}}, b: {other}}}}}"
    ))
    .preserving();
    let (plan, object) = (pair.plan(), widget(HUB, &yaml("{a: {x: 65}, b: {x: {}}}")));
    let mut stored = plan.convert_value(&object, SPOKE).unwrap();
    Schema::parse_root(&pair.schemas.versions[1].schema).apply_defaults(&mut stored);
    assert_eq!(visible(&plan.convert_value(&stored, HUB).unwrap()), object);
}

const TO_METADATA: &str = "{hub: {a: string, b: string}, spoke: {}, rules: [
    {strategy: ToAnnotation, toAnnotation: {hubPath: spec.a, key: a, serialization: String, restoreOnReverse: true}},
    {strategy: ToLabel, toLabel: {hubPath: spec.b, key: b, serialization: String, restoreOnReverse: true}}]}";

#[test]
fn a_value_that_is_no_valid_label_or_annotation_is_one_that_cannot_be_converted() {
    let (plain, preserving) = (pair(TO_METADATA).plan(), pair(TO_METADATA).preserving().plan());
    let (large, unlike_a_label) = (widget(HUB, &json!({"a": "x".repeat(300_000)})), widget(HUB, &json!({"b": "a b"})));
    assert!(plain.convert_value(&large, SPOKE).unwrap_err().to_string().contains("over 256 KiB"));
    assert!(plain.convert_value(&unlike_a_label, SPOKE).unwrap_err().to_string().contains("label"));

    let view = preserving.convert_value(&large, SPOKE).unwrap();
    let keys: Vec<_> = view["metadata"]["annotations"].as_object().unwrap().keys().collect();
    assert_eq!(keys, [&format!("{PRESERVED_PREFIX}incomplete")]);
    assert_eq!(round_trip(&pair(TO_METADATA), &preserving, &unlike_a_label), unlike_a_label);
}

#[test]
fn a_result_is_never_nested_deeper_than_go_reads() {
    let pair = pair(
        "{hub: {a: any}, spoke: {b: {c: {d: any}}}, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b.c.d}}]}",
    );
    let convert = |plan: Plan, depth: usize| {
        let (deep, mut out) = ("[".repeat(depth) + &"]".repeat(depth), Vec::new());
        let object = format!(r#"{{"apiVersion":"{HUB}","metadata":{{}},"spec":{{"a":{deep}}}}}"#);
        plan.convert(&object, SPOKE, &mut out).map(|outcome| outcome.incomplete)
    };
    assert_eq!(convert(pair.plan(), 9_993).ok(), Some(false));
    assert!(convert(pair.plan(), 9_994).unwrap_err().to_string().contains("levels deep"));
    assert_eq!(convert(pair.preserving().plan(), 9_994).ok(), Some(true));
}

#[test]
fn a_rule_that_writes_all_annotations_adds_to_those_of_the_user() {
    let pair = pair(
        r#"{hub: {a: string}, spoke: {}, rules: [{strategy: CEL, acknowledgeLossy: true, cel: {
        hubPaths: [spec.a], spokePaths: [metadata.annotations],
        hubToSpoke: "{'metadata.annotations': {'a': self.spec.a}}", spokeToHub: "{'spec.a': self.metadata.annotations.a}"}}]}"#,
    );
    let (plan, object) = (pair.plan(), widget(HUB, &json!({"a": "x", "$annotations": {"own": "y"}})));
    assert_eq!(plan.convert_value(&object, SPOKE).unwrap()["metadata"]["annotations"], json!({"a": "x", "own": "y"}));
    assert_eq!(round_trip(&pair, &plan, &object)["metadata"]["annotations"]["own"], "y");
}

#[test]
fn what_is_kept_of_a_reference_goes_when_it_names_another_object() {
    let plan = pair(
        "{hub: {to: {apiVersion: string, kind: string, name: string, namespace: string, uid: string}},
          spoke: {to: {group: string, kind: string, name: string}},
          rules: [{strategy: Reference, reference: {hubPath: spec.to, spokePath: spec.to, versions: {apps: v1}}}]}",
    )
    .preserving()
    .plan();
    let to = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "namespace": "other", "uid": "u-1"});
    let view = plan.convert_value(&widget(HUB, &json!({"to": to})), SPOKE).unwrap();
    assert_eq!(plan.convert_value(&view, HUB).unwrap()["spec"]["to"], to);
    for key in ["name", "kind"] {
        let mut edited = view.clone();
        edited["spec"]["to"][key] = "b".into();
        let read = visible(&plan.convert_value(&edited, HUB).unwrap())["spec"]["to"].take();
        assert_eq!((&read[key], &read["namespace"], &read["uid"]), (&json!("b"), &json!("shop"), &Value::Null));
    }
}

#[test]
fn a_patch_or_an_expression_does_not_silently_drop_a_newly_declared_field() {
    let cel = r#"{strategy: CEL, acknowledgeLossy: true, cel: {hubPaths: [spec.a], spokePaths: [spec.b],
        hubToSpoke: "{'spec.b': self.spec.a}", spokeToHub: "{'spec.a': self.spec.b}"}}"#;
    let patch = "{strategy: JSONPatch, acknowledgeLossy: true, jsonPatch: {
        hubToSpoke: [{op: move, from: /spec/a, path: /spec/b}], spokeToHub: [{op: move, from: /spec/b, path: /spec/a}]}}";
    for rule in [cel, patch] {
        let [checked, live] = ["", ", late: string"].map(|late| {
            pair(&format!("{{hub: {{a: {{x: string}}}}, spoke: {{b: {{x: string{late}}}}}, rules: [{rule}]}}"))
        });
        let object = widget(SPOKE, &json!({"b": {"x": "x", "late": "y"}}));
        let plan = plan_for_live(&checked.rules, &checked.schemas, &live.schemas).unwrap();
        assert!(plan.convert_value(&object, HUB).expect_err(rule).to_string().contains("late: the field was added"));

        let plan = plan_for_live(&checked.clone().preserving().rules, &checked.schemas, &live.schemas).unwrap();
        let mut stored = plan.convert_value(&object, HUB).unwrap();
        Schema::parse_root(&live.schemas.versions[0].schema).prune(&mut stored);
        assert_eq!(plan.convert_value(&stored, SPOKE).unwrap(), object, "{rule}");
    }
}

#[test]
fn a_pattern_that_cannot_be_run_is_a_finding() {
    let schema = "{a: {$type: string, $pattern: '((a{1000}){1000}){1000}'}}";
    let analysis = pair(&format!("{{hub: {schema}, spoke: {schema}}}")).analyze();
    assert!(analysis.plan.is_some() && analysis.findings.iter().any(|finding| finding.code == Code::UnusablePattern));
}

#[test]
fn an_embedded_resource_is_made_what_the_apiserver_would_hold() {
    let embedded = "{t: [{$open: true, $x-kubernetes-embedded-resource: true}]}";
    let open = pair(&format!("{{hub: {{t: [{{$open: true}}]}}, spoke: {embedded}}}"));
    for malformed in [
        "{kind: 5}",
        "{metadata: x}",
        "{metadata: {creationTimestamp: yesterday}}",
        "{metadata: {creationTimestamp: '0000-01-01T00:00:00+01:00'}}",
        "{metadata: {generation: 1e19}}",
    ] {
        let (object, plan) = (widget(HUB, &json!({"t": [yaml(malformed)]})), open.clone().preserving().plan());
        let view = plan.convert_value(&object, SPOKE).unwrap();
        assert!([json!({}), json!({"metadata": {}})].contains(&view["spec"]["t"][0]), "{view}");
        assert_eq!(plan.convert_value(&view, HUB).unwrap(), object);
        assert!(open.plan().convert_value(&object, SPOKE).unwrap_err().to_string().contains("malformed"));
    }

    let renaming = pair(
        "{hub: {n: string, t: {$open: true, $x-kubernetes-embedded-resource: true}}, spoke: {t: {$open: true, $x-kubernetes-embedded-resource: true}},
          rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.n, spokePath: spec.t.metadata.name}}]}",
    );
    assert!(!renaming.analyze().spokes[0].lossless.hub_to_spoke);
    let object = widget(HUB, &json!({"n": "", "t": {"kind": "Pod"}}));
    assert_eq!(round_trip(&renaming, &renaming.clone().preserving().plan(), &object), object);
}

#[test]
fn an_integer_that_the_apiserver_rounds_is_no_edit() {
    let rule = "{strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.a, spokePath: spec.b}}";
    let plan =
        pair(&format!("{{hub: {{a: string}}, spoke: {{b: {{$open: true}}}}, rules: [{rule}]}}")).preserving().plan();
    let object = widget(HUB, &json!({"a": "id: 18446744073709551615 # keep"}));
    let mut view = plan.convert_value(&object, SPOKE).unwrap();
    view["spec"]["b"]["id"] = view["spec"]["b"]["id"].as_f64().into();
    assert_eq!(plan.convert_value(&view, HUB).unwrap(), object);
}

#[test]
fn a_constraint_of_only_one_version_is_a_finding() {
    let with = |keyword: &str| pair(&format!("{{hub: {{a: integer}}, spoke: {{a: {{$type: integer, {keyword}}}}}}}"));
    let mut named = with("");
    named.schemas.versions[1].schema["properties"]["metadata"] =
        yaml("{properties: {name: {type: string, maxLength: 3}}}");
    for (pair, says) in
        [(with("$multipleOf: 2"), "multiple"), (with("$oneOf: [{minimum: 1}]"), "oneOf"), (named, "name")]
    {
        let findings = pair.analyze().findings;
        assert!(findings.iter().any(|it| it.code == Code::RejectedValue && it.message.contains(says)), "{findings:?}");
    }
}

#[test]
fn the_apiservers_oversights_are_followed() {
    let mut list = json!([{"a": 1}]);
    Schema::parse(&json!({"type": "string", "format": "byte"})).prune(&mut list);
    assert_eq!(list, json!([{}]));
    let passes = |schema: &str, value: Value| Schema::parse(&yaml(schema)).validate(&value).is_empty();
    assert!(passes("{type: number, enum: [0]}", json!(0.5)) && !passes("{type: number, enum: [1]}", json!(0.5)));
    assert!(!passes("{type: number, multipleOf: 3}", json!(1e21)));
}
