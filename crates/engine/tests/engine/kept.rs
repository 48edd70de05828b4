//! What is dropped and counted, what analysis warns of, and what the guard follows.

use conversion_engine::{Code, DropCause, Dropped, PRESERVED_PREFIX, Plan, analyze};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, plan, preserved, versions, visible, widget, yaml};

const ROUTES: &str = "{hub: {l: [{host: string, port: integer, tls: boolean, tag: string}]}, spoke: {l: [{host: string, port: integer, tls: boolean}]}";

fn pair(description: &str) -> Pair {
    Pair::of(&yaml(description)).preserving()
}

fn view(plan: &Plan, spec: &str) -> Value {
    plan.convert_value(&widget(HUB, &yaml(spec)), SPOKE).unwrap()
}

fn with_spec(object: &Value, spec: &str) -> Value {
    let mut object = object.clone();
    object["spec"] = yaml(spec);
    object
}

fn causes(dropped: Dropped) -> Vec<(&'static str, u32)> {
    DropCause::ALL
        .into_iter()
        .map(|cause| (cause.as_str(), dropped.of(cause)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// The spec at the hub, and what was dropped on the way.
fn opened(plan: &Plan, view: &Value) -> (Value, Vec<(&'static str, u32)>) {
    let mut trace = plan.trace(view, HUB).unwrap();
    (trace.object["spec"].take(), causes(trace.dropped))
}

fn codes(description: &str) -> Vec<Code> {
    pair(description).analyze().findings.iter().map(|finding| finding.code).collect()
}

#[test]
fn an_item_that_cannot_be_told_is_counted_and_one_that_is_removed_is_not() {
    let plan = pair(&format!("{ROUTES}}}")).plan();
    let view = view(&plan, "{l: [{host: a, tag: x}, {host: b, tag: y}]}");
    assert_eq!(opened(&plan, &with_spec(&view, "{l: [{host: b}]}")), (yaml("{l: [{host: b, tag: y}]}"), vec![]));
    assert_eq!(
        opened(&plan, &with_spec(&view, "{l: [{host: a, port: 1}, {host: b}]}")),
        (yaml("{l: [{host: a, port: 1}, {host: b, tag: y}]}"), vec![("unknown_item", 1)])
    );
}

#[test]
fn items_that_only_zeros_tell_apart_keep_their_own_data() {
    let plan = pair(&format!("{ROUTES}}}")).plan();
    let view = view(&plan, "{l: [{host: a, tls: false, tag: x}, {host: a, tag: y}]}");
    let swapped = with_spec(&view, "{l: [{host: a}, {host: a, tls: false}]}");
    assert_eq!(opened(&plan, &swapped).0, yaml("{l: [{host: a, tag: y}, {host: a, tls: false, tag: x}]}"));
    assert_eq!(
        opened(&plan, &with_spec(&view, "{l: [{host: a}]}")),
        (yaml("{l: [{host: a}]}"), vec![("unknown_item", 2)])
    );
}

#[test]
fn each_other_cause_is_counted_under_its_name() {
    let before = pair("{hub: {a: string, n: integer}, spoke: {a: string}}").plan();
    let stored = view(&before, "{a: x, n: 1}");
    let under = |description: &str| opened(&pair(description).plan(), &stored).1;
    assert_eq!(under("{hub: {a: string, n: string}, spoke: {a: string}}"), [("schema", 1)]);
    let remap = "{strategy: EnumRemap, enumRemap: {hubPath: spec.n, spokePath: spec.a, mapping: [{hub: 2, spoke: x}]}}";
    assert_eq!(
        under(&format!("{{hub: {{a: string, n: integer}}, spoke: {{a: string}}, rules: [{remap}]}}")),
        [("rules", 1)]
    );

    let (key, entry) = preserved(&stored).remove(0);
    let edited = |pointer: &str, value: String| {
        let mut edited = stored.clone();
        *edited.pointer_mut(pointer).unwrap() = value.into();
        opened(&before, &edited).1
    };
    let annotation = format!("/metadata/annotations/{}", key.replace('/', "~1"));
    assert_eq!(edited("/metadata/name", "other".into()), [("other_object", 1)]);
    assert_eq!(edited(&annotation, "{".into()), [("corrupt", 1)]);
    let retired = entry.replace(r#""of":"v2""#, r#""of":"v0""#);
    assert_eq!(edited(&annotation, retired.replace(r#""n"]"#, r#""gone"]"#)), [("retired_version", 1)]);
    assert_eq!(edited(&annotation, retired), [], "a version with the same field takes it over");
}

#[test]
fn a_kept_value_wins_over_a_new_fill() {
    let stored = view(&pair("{hub: {a: string, n: integer}, spoke: {a: string}}").plan(), "{a: x, n: 1}");
    let fill = "{strategy: Fill, fill: {paths: [spec.n], existsOn: Hub, value: 2}}";
    let filling = pair(&format!("{{hub: {{a: string, n: integer}}, spoke: {{a: string}}, rules: [{fill}]}}")).plan();
    assert_eq!(opened(&filling, &stored), (yaml("{a: x, n: 1}"), vec![]));
}

#[test]
fn an_edit_is_not_taken_for_a_change_of_schema_nor_that_for_an_edit() {
    let stored =
        view(&pair(&format!("{ROUTES}}}")).plan(), "{l: [{host: a, port: 1, tag: x}, {host: b, port: 2, tag: y}]}");
    let portless = pair("{hub: {l: [{host: string, tag: string}]}, spoke: {l: [{host: string}]}}").plan();
    let pruned = with_spec(&stored, "{l: [{host: a}, {host: b}]}");
    assert_eq!(opened(&portless, &pruned), (yaml("{l: [{host: a, tag: x}, {host: b, tag: y}]}"), vec![]));
    let unrelated =
        "{hub: {l: [{host: string, port: integer, tag: string}]}, spoke: {l: [{host: string, port: integer}]}}";
    assert_eq!(
        opened(&pair(unrelated).plan(), &pruned),
        (yaml("{l: [{host: a}, {host: b}]}"), vec![("unknown_item", 2)])
    );
}

#[test]
fn a_clash_in_every_item_of_a_long_list_is_settled_within_the_limit() {
    let plan = pair("
      hub: {l: {'[]': {id: integer, mode: string, port: integer}, $keys: [id]}, pad: string}
      spoke: {l: [{id: integer, mode: string, port: integer}], pad: string}
      rules:
        - strategy: ForEach
          forEach:
            hubItemsPath: spec.l
            spokeItemsPath: spec.l
            rules: [{strategy: FieldRename, fieldRename: {hubPath: port, spokePath: port}, when: {path: mode, equals: tls}}]
    ").plan();
    // So large that only the fewest tries are allowed.
    let spec = |item: fn(u32) -> Value| json!({"l": (0..300).map(item).collect::<Value>(), "pad": "x".repeat(600_000)});
    let mut view = plan.convert_value(&widget(HUB, &spec(|id| json!({"id": id, "port": 1}))), SPOKE).unwrap();
    view["spec"] = spec(|id| if id % 2 == 0 { json!({"id": id, "mode": "tls"}) } else { json!({"id": id}) });
    let (found, dropped) = opened(&plan, &view);
    let expected = spec(|id| if id % 2 == 0 { json!({"id": id, "mode": "tls"}) } else { json!({"id": id, "port": 1}) });
    assert_eq!((&found["l"], dropped), (&expected["l"], vec![]));
}

#[test]
fn list_keys_keep_an_edited_item_s_fields_and_end_the_warning() {
    assert_eq!(codes(&format!("{ROUTES}}}")), [Code::KeylessList]);
    let keyed = |keys: &str| format!("{ROUTES}, config: {{listKeys: [{keys}]}}}}");
    assert_eq!(codes(&keyed("{path: spec.l, keys: [hots]}")), [Code::UnknownPath, Code::KeylessList]);
    for keys in ["{path: spec.l, keys: [host]}", "{path: spec.l, keys: [host], version: v1}"] {
        assert_eq!(codes(&keyed(keys)), []);
        let plan = pair(&keyed(keys)).plan();
        let view = view(&plan, "{l: [{host: a, tag: x}, {host: b, tag: y}]}");
        let edited = with_spec(&view, "{l: [{host: c}, {host: a, port: 1}]}");
        assert_eq!(opened(&plan, &edited), (yaml("{l: [{host: c}, {host: a, port: 1, tag: x}]}"), vec![]));
    }
}

#[test]
fn folded_fields_and_a_poorer_stored_version_are_warned_of() {
    let singleton = "{strategy: ObjectToSingletonArray, objectToSingletonArray: {hubPath: spec.o, spokePath: spec.o}}";
    let folded =
        |fields: &str| codes(&format!("{{hub: {{o: {fields}}}, spoke: {{o: [{fields}]}}, rules: [{singleton}]}}"));
    assert_eq!((folded("{a: string, b: string}"), folded("{a: string}")), (vec![Code::FoldedFields], vec![]));

    let mut pair = pair("{hub: {a: string, n: integer}, spoke: {a: string}}");
    assert_eq!(pair.analyze().findings, []);
    pair.schemas.storage_version = "v1".into();
    assert_eq!(pair.analyze().findings.iter().map(|finding| finding.code).collect::<Vec<_>>(), [Code::KeptInStorage]);
}

#[test]
fn the_guard_follows_an_item_that_is_edited_in_place_and_no_other() {
    let plan = pair(&format!("{ROUTES}}}")).plan();
    let old = view(&plan, "{l: [{host: a, port: 1, tag: x}, {host: b, port: 2, tag: y}]}");
    let tags = |spec: &str| {
        let (spec, _) = opened(&plan, &plan.guard(&old, &visible(&with_spec(&old, spec)), false));
        spec["l"].as_array().unwrap().iter().map(|item| item["tag"].as_str().unwrap_or("-")).collect::<String>()
    };
    assert_eq!(tags("{l: [{host: a, port: 9}, {host: b, port: 2}]}"), "xy");
    assert_eq!(tags("{l: [{host: a, port: 8}, {host: b, port: 9}]}"), "xy");
    assert_eq!(tags("{l: [{host: c, port: 9}, {host: b, port: 2}]}"), "-y");
    assert_eq!(tags("{l: [{host: b, port: 2}, {host: a, port: 9}]}"), "y-");
    assert_eq!(tags("{l: [{host: b, port: 8}, {host: a, port: 9}]}"), "--");
}

#[test]
fn a_block_that_the_hub_lacks_is_one_block_at_the_versions_around_it() {
    let [v1, v2, v3] = [
        "{spec: {a: string}}",
        "{spec: {a: string, tls: {ca: string, old: string}}}",
        "{spec: {a: string, tls: {ca: string, new: string}}}",
    ]
    .map(yaml);
    let rules = yaml("{hubVersion: v1, preservation: Annotations, spokes: [{version: v2}, {version: v3}]}");
    let plan =
        plan(analyze(&serde_json::from_value(rules).unwrap(), &versions(&[("v1", &v1), ("v2", &v2), ("v3", &v3)])));
    let through_storage = |object: &Value, to: &str| {
        let stored = plan.convert_value(object, SPOKE).unwrap();
        assert_eq!((&stored["spec"], plan.refresh(&stored).unwrap()), (&yaml("{a: x}"), stored.clone()));
        plan.convert_value(&stored, to).unwrap()
    };
    let middle = through_storage(&widget("example.test/v3", &yaml("{a: x, tls: {ca: one, new: n}}")), HUB);
    assert_eq!(middle["spec"], yaml("{a: x, tls: {ca: one}}"));
    let newest = through_storage(&with_spec(&middle, "{a: x, tls: {ca: two, old: o}}"), "example.test/v3");
    assert_eq!(newest["spec"], yaml("{a: x, tls: {ca: two, new: n}}"));
    assert_eq!(through_storage(&newest, HUB)["spec"], yaml("{a: x, tls: {ca: two, old: o}}"));
    assert_eq!(through_storage(&with_spec(&middle, "{a: x}"), "example.test/v3")["spec"], yaml("{a: x}"));
}

fn keyed_by(keys: &str) -> Plan {
    pair(&format!("{ROUTES}, config: {{listKeys: [{{path: spec.l, keys: [{keys}]}}]}}}}")).plan()
}

#[test]
fn other_list_keys_change_nothing() {
    let spec = "{l: [{host: a, port: 1, tag: x}, {host: b, port: 2, tag: y}]}";
    for keys in ["host, port", "port"] {
        assert_eq!(opened(&keyed_by(keys), &view(&keyed_by("host"), spec)), (yaml(spec), vec![]), "{keys}");
    }
}

#[test]
fn a_list_key_that_is_zero_may_be_left_out() {
    let plan = keyed_by("port");
    let view = view(&plan, "{l: [{host: a, port: 0, tag: x}, {host: b, port: 2, tag: y}]}");
    let typed = with_spec(&view, "{l: [{host: c}, {host: b, port: 2}]}");
    assert_eq!(opened(&plan, &typed), (yaml("{l: [{host: c, tag: x}, {host: b, port: 2, tag: y}]}"), vec![]));
}

#[test]
fn an_item_whose_keys_two_items_now_have_is_counted() {
    let plan = keyed_by("host");
    let twice = with_spec(&view(&plan, "{l: [{host: a, tag: x}]}"), "{l: [{host: a, port: 1}, {host: a, port: 2}]}");
    assert_eq!(opened(&plan, &twice), (twice["spec"].clone(), vec![("unknown_item", 1)]));
}

#[test]
fn many_items_set_to_their_default_are_not_taken_for_a_new_default() {
    let mode = "mode: {$type: string, $default: x}";
    let plan = pair(&format!("{{hub: {{l: [{{{mode}, tag: integer}}]}}, spoke: {{l: [{{{mode}}}]}}}}")).plan();
    let items: Value = (0..14).map(|tag| json!({"mode": format!("m{tag}"), "tag": tag})).collect();
    let mut view = view(&plan, &json!({"l": items}).to_string());
    view["spec"]["l"] = (0..14).map(|at| json!({"mode": if at == 13 { "m0" } else { "x" }})).collect();
    assert_eq!(opened(&plan, &view).0["l"][13], json!({"mode": "m0", "tag": 0}));
}

#[test]
fn edited_annotations_with_a_wild_anchor_or_very_many_versions_are_corrupt() {
    let plan = pair("{hub: {a: string, n: integer}, spoke: {a: string}}").plan();
    let causes = |entries: Vec<Value>| {
        let mut object = widget(SPOKE, &yaml("{a: x}"));
        for (name, entry) in entries.iter().enumerate() {
            object["metadata"]["annotations"][format!("{PRESERVED_PREFIX}{name}")] = entry.to_string().into();
        }
        opened(&plan, &object).1
    };
    let entry = |hidden_in: u32, key: &str, anchor: u64| json!({"v": 1, "of": "v2", "in": format!("x{hidden_in}"), "path": ["spec", key], "anchor": anchor, "do": "unset"});
    assert_eq!(causes(vec![entry(0, "gone", u64::MAX)]), [("corrupt", 1)]);
    assert_eq!(causes((0..130).map(|version| entry(version, "n", 1)).collect()), [("corrupt", 2)]);
}

#[test]
fn the_guard_counts_what_it_takes_off_for_another_reason_than_the_edit() {
    let old = view(&pair("{hub: {a: string, n: integer}, spoke: {a: string}}").plan(), "{a: x, n: 1}");
    let without_field = pair("{hub: {a: string}, spoke: {a: string}}").plan();
    let (guarded, dropped) = without_field.guard_counting(&old, &with_spec(&old, "{a: y}"), false);
    assert_eq!((preserved(&guarded), causes(dropped)), (vec![], vec![("schema", 1)]));
}

#[test]
fn a_map_that_passes_through_a_version_leaves_it_the_keys_that_it_names() {
    let [map, named] = ["{spec: {m: {'*': string}}}", "{spec: {m: {a: string}}}"].map(yaml);
    let rules = yaml("{hubVersion: v2, preservation: Annotations, spokes: [{version: v1}, {version: v3}]}");
    let schemas = versions(&[("v2", &named), ("v1", &map), ("v3", &map)]);
    let plan = plan(analyze(&serde_json::from_value(rules).unwrap(), &schemas));
    let stored = plan.convert_value(&widget(SPOKE, &yaml("{m: {a: x, b: y}}")), HUB).unwrap();
    assert_eq!(stored["spec"], yaml("{m: {a: x}}"));
    assert_eq!(plan.convert_value(&stored, SPOKE).unwrap()["spec"], yaml("{m: {a: x, b: y}}"));
}
