//! Routing, the text that goes in and out, errors, and plans under changed schemas.

use conversion_engine::{Analysis, Code, analyze, plan_for_live};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, plan, versions, widget, yaml};

const RENAME: &str = "{hub: {a: string, k: any}, spoke: {b: string, k: any}, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}}]}";

fn convert(description: &str, text: &str, to: &str) -> Result<String, String> {
    let mut out = b"kept ".to_vec();
    let result = Pair::of(&yaml(description)).plan().convert(text, to, &mut out).map(drop);
    let written = String::from_utf8(out).unwrap().strip_prefix("kept ").unwrap().to_owned();
    assert!(result.is_ok() || written.is_empty());
    result.map(|()| written).map_err(|error| error.to_string())
}

#[test]
fn untouched_bytes_are_copied() {
    let odd = r#"[1.10, 123456789012345678901234567890, 1E400, "\u00e9"]"#;
    let object = |version: &str, field: &str| {
        format!(r#"{{"apiVersion":"{version}","metadata":{{}},"spec":{{"k":{odd},"{field}":"\u003c"}}}}"#)
    };
    assert_eq!(convert(RENAME, &object(HUB, "a"), SPOKE), Ok(object(SPOKE, "b")));
}

#[test]
fn the_order_and_spelling_of_keys_does_not_matter() {
    let converted =
        convert(RENAME, &format!(r#" {{ "spec" : {{ "\u0061" : "x" }} , "apiVersion" : "{HUB}" }} "#), SPOKE);
    assert_eq!(converted, Ok(format!(r#"{{"apiVersion":"{SPOKE}","spec":{{"b":"x"}},"metadata":{{}}}}"#)));
}

#[test]
fn an_object_already_at_the_version_is_returned_even_if_unknown() {
    let object = r#"{"apiVersion":"example.test/v9","metadata":{"name":"w"}}"#;
    assert_eq!(convert(RENAME, object, "example.test/v9"), Ok(object.to_owned()));
    assert!(convert(RENAME, object, HUB).unwrap_err().contains("no rules for this version; add it as a spoke (v9)"));
    assert!(convert(RENAME, "[]", HUB).unwrap_err().contains("not a JSON object"));
    assert!(convert(RENAME, "{}", HUB).unwrap_err().contains("no apiVersion"));
}

#[test]
fn a_refusal_names_object_field_and_rule_and_its_summary_no_value() {
    let plan = Pair::of(&yaml("
      hub: {l: [{n: string}]}
      spoke: {l: [{n: integer}]}
      rules: [{strategy: ForEach, forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: TypeCoerce, typeCoerce: {path: n}}]}}]
    ")).plan();
    let error = plan.convert_value(&widget(HUB, &json!({"l": [{"n": "1"}, {"n": "secret"}]})), SPOKE).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot convert Widget shop/w from v2 to v1: spec.l[1].n: the text is not a number (\"secret\"); \
         correct the value, or change a rule nested in rule 0 of spoke v1 (TypeCoerce)"
    );
    assert_eq!(error.summary(), "a rule nested in rule 0 of spoke v1 (TypeCoerce): the text is not a number");
}

fn chain(storage: &str) -> Analysis {
    let [v1, v2, v3] =
        ["{spec: {one: string}}", "{spec: {two: string}}", "{spec: {three: string, new: string}}"].map(yaml);
    let mut schemas = versions(&[("v1", &v1), ("v2", &v2), ("v3", &v3), ("v4", &v1)]);
    schemas.storage_version = storage.into();
    let rules = yaml(
        "
      hubVersion: v3
      spokes:
        - version: v1
          against: v2
          rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.two, spokePath: spec.one}}]
        - version: v2
          rules:
            - &delete {strategy: Delete, delete: {path: spec.new, existsOn: Hub}, acknowledgeLossy: true}
            - {strategy: FieldRename, fieldRename: {hubPath: spec.three, spokePath: spec.two}}
        - version: v4
          rules: [*delete, {strategy: FieldRename, fieldRename: {hubPath: spec.three, spokePath: spec.one}}]
    ",
    );
    analyze(&serde_json::from_value(rules).unwrap(), &schemas)
}

#[test]
fn spokes_reach_each_other_along_chains_and_through_the_hub() {
    let analysis = chain("v3");
    assert!(!analysis.spokes[0].lossless.hub_to_spoke, "v1 is reached through v2, which drops a field");
    let plan = plan(analysis);
    assert_eq!(plan.route("v1", "v4").unwrap(), ["v1", "v2", "v3", "v4"]);
    assert_eq!(plan.route("v2", "v1").unwrap(), ["v2", "v1"]);
    let trace = plan.trace(&widget(SPOKE, &json!({"one": "x"})), "example.test/v4").unwrap();
    assert_eq!(trace.object, widget("example.test/v4", &json!({"one": "x"})));
    assert!(
        trace.acted.into_iter().eq([("v1", 0), ("v2", 1), ("v4", 1)].map(|(spoke, rule)| (spoke.to_owned(), rule)))
    );
}

#[test]
fn storing_a_lossy_spoke_is_valid_but_flagged() {
    assert_eq!(chain("v3").lossy_storage(), None);
    let flipped = chain("v1");
    assert!(flipped.lossy_storage().unwrap().message.contains("converting v3 to v2 loses data"));
    assert!(flipped.plan.is_some());
}

/// `RENAME`, after `v1` has gained a field that no rule mentions.
fn ahead(pair: &Pair, pointer: &str, field: &Value) -> conversion_engine::Plan {
    let mut live = pair.schemas.clone();
    live.versions[1].schema.pointer_mut(pointer).unwrap()["properties"]["late"] = field.clone();
    plan_for_live(&pair.rules, &pair.schemas, &live).unwrap()
}

#[test]
fn a_newly_declared_field_is_refused_or_preserved_on_the_way_to_storage() {
    let pair = Pair::of(&yaml(&RENAME.replace("k: any", "l: [{x: string}]")));
    let text = json!({"type": "string"});
    for (pointer, spec) in [
        ("/properties/spec", json!({"b": "x", "late": "y"})),
        ("/properties/spec/properties/l/items", json!({"l": [{"late": "y"}]})),
    ] {
        let (plan, object) = (ahead(&pair, pointer, &text), widget(SPOKE, &spec));
        assert!(plan.convert_value(&object, HUB).unwrap_err().to_string().contains("late: the field was added"));
        assert_eq!(plan.convert_value(&widget(SPOKE, &json!({"b": "x"})), HUB).unwrap()["spec"], json!({"a": "x"}));

        let plan = ahead(&pair.clone().preserving(), pointer, &text);
        assert_eq!(plan.convert_value(&plan.convert_value(&object, HUB).unwrap(), SPOKE).unwrap(), object);
    }
}

#[test]
fn a_rule_that_reshapes_a_value_does_not_silently_drop_a_newly_declared_field() {
    let unwrap = "{strategy: ScalarToObject, scalarToObject: {hubPath: spec.a, spokePath: spec.b, key: k}}";
    let wrap = "{strategy: ObjectToScalar, objectToScalar: {hubPath: spec.a, spokePath: spec.b, key: k}}";
    let spread = "{strategy: FieldsToMap, fieldsToMap: {hubPaths: [spec.a], spokeMapPath: spec.b}}";
    let collect = "{strategy: MapToFields, mapToFields: {hubMapPath: spec.a, spokePaths: [spec.b]}}";
    let reference = "{strategy: Reference, reference: {hubPath: spec.a, spokePath: spec.b}}";
    for (rule, hub, spoke, old, new) in [
        (unwrap, "string", "{k: stringNEW}", "{k: x}", "{k: x, namespace: y}"),
        (unwrap, "{x: string}", "{k: {x: stringNEW}}", "{k: {x: x}}", "{k: {namespace: y}}"),
        (wrap, "{k: {x: string}}", "{x: stringNEW}", "{x: x}", "{namespace: y}"),
        (spread, "{x: string}", "{'*': {x: stringNEW}}", "{a: {x: x}}", "{a: {namespace: y}}"),
        (collect, "{'*': {x: string}}", "{x: stringNEW}", "{x: x}", "{namespace: y}"),
        (reference, "{name: string}", "{name: stringNEW}", "{name: x}", "{namespace: y}"),
    ] {
        let description = format!("{{hub: {{a: {hub}}}, spoke: {{b: {spoke}}}, rules: [{rule}]}}");
        let [pair, live] = ["", ", namespace: string"].map(|field| Pair::of(&yaml(&description.replace("NEW", field))));
        let [old, new] = [old, new].map(|value| widget(SPOKE, &json!({"b": yaml(value)})));

        let plan = plan_for_live(&pair.rules, &pair.schemas, &live.schemas).unwrap();
        let refusal = plan.convert_value(&new, HUB).expect_err(&description).to_string();
        assert!(refusal.contains("namespace: the field was added"), "{description}: {refusal}");
        assert_eq!(plan.convert_value(&old, HUB).unwrap(), pair.plan().convert_value(&old, HUB).unwrap());

        let plan = plan_for_live(&pair.clone().preserving().rules, &pair.schemas, &live.schemas).unwrap();
        assert_eq!(plan.convert_value(&plan.convert_value(&new, HUB).unwrap(), SPOKE).unwrap(), new, "{description}");
    }
}

#[test]
fn a_wrapped_value_is_copied_to_the_byte() {
    let rule = "{strategy: ScalarToObject, scalarToObject: {hubPath: spec.a, spokePath: spec.b, key: k}}";
    let description = format!("{{hub: {{a: any}}, spoke: {{b: {{k: any}}}}, rules: [{rule}]}}");
    let odd = "[1.10, 123456789012345678901234567890]";
    let object = |version: &str, spec: String| format!(r#"{{"apiVersion":"{version}","metadata":{{}},"spec":{spec}}}"#);
    let (bare, wrapped) =
        (object(HUB, format!(r#"{{"a":{odd}}}"#)), object(SPOKE, format!(r#"{{"b":{{"k":{odd}}}}}"#)));
    assert_eq!(convert(&description, &bare, SPOKE).unwrap(), wrapped);
    assert_eq!(convert(&description, &wrapped, HUB).unwrap(), bare);
}

#[test]
fn rules_that_no_longer_fit_keep_their_old_plan() {
    let pair = Pair::of(&yaml(RENAME));
    let live = Pair::of(&yaml(&RENAME.replace("spoke: {b:", "spoke: {renamed:"))).schemas;
    assert!(analyze(&pair.rules, &live).errors().any(|error| error.code == Code::UnknownPath));
    let plan = plan_for_live(&pair.rules, &pair.schemas, &live).unwrap();
    assert_eq!(plan.convert_value(&widget(SPOKE, &json!({"b": "x"})), HUB).unwrap()["spec"], json!({"a": "x"}));
    assert!(plan_for_live(&pair.rules, &live, &live).is_none());
}

#[test]
fn descriptions_go_but_a_field_of_that_name_stays() {
    let [old, new] =
        ["{description: {$type: string, $description: old}}", "{description: {$type: string, $description: new}}"]
            .map(yaml);
    let schemas = versions(&[("v1", &old), ("v2", &new)]);
    assert!(!schemas.versions_differ());
    assert_eq!(
        schemas.without_descriptions().versions[0].schema["properties"],
        json!({"description": {"type": "string"}})
    );
}
