//! What is kept, for whom, and what happens at the limits.

use conversion_engine::schema::Schema;
use conversion_engine::{Code, PRESERVED_PREFIX, Plan, analyze};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, plan, preserved, versions, visible, widget, yaml};

fn preserving(description: &str) -> Plan {
    Pair::of(&yaml(description)).preserving().plan()
}

fn down(plan: &Plan, spec: &str) -> Value {
    plan.convert_value(&widget(HUB, &yaml(spec)), SPOKE).unwrap()
}

fn up(plan: &Plan, view: &Value) -> Value {
    plan.convert_value(view, HUB).unwrap()
}

fn discarded(plan: &Plan, view: &Value) -> u32 {
    plan.convert(&view.to_string(), HUB, &mut Vec::new()).unwrap().discarded
}

const NEWER: &str = "{hub: {a: string, new: any, n: integer}, spoke: {a: string}, hubStatus: {ready: boolean}}";

#[test]
fn a_key_that_the_json_library_reserves_is_kept_like_any_other() {
    let plan = preserving(NEWER);
    for inner in [json!("1"), json!({"b": 2})] {
        let object = widget(HUB, &json!({"new": {"$serde_json::private::RawValue": inner}}));
        let view = plan.convert_value(&object, SPOKE).unwrap();
        assert_eq!((&view["spec"], up(&plan, &view)), (&json!({}), object));
    }
}

#[test]
fn annotations_that_are_no_map_are_named_as_the_fault() {
    let object = widget(HUB, &json!({"n": 1, "$annotations": 5}));
    let error = preserving(NEWER).convert_value(&object, SPOKE).unwrap_err().to_string();
    assert!(error.contains("metadata.annotations cannot take preserved fields"), "{error}");
}

#[test]
fn an_object_with_nothing_to_keep_gets_no_annotation() {
    assert_eq!(down(&preserving(NEWER), "{a: x}"), widget(SPOKE, &json!({"a": "x"})));
}

#[test]
fn each_leaf_has_an_annotation_named_for_its_place() {
    let plan = preserving(NEWER);
    let names = |spec: &str| preserved(&down(&plan, spec)).into_iter().map(|(key, _)| key).collect::<Vec<_>>();
    assert_eq!(names("{n: 1, new: {x: 1, y: [1, 2]}}").len(), 3);
    assert_eq!(names("{n: 1, new: {x: 1, y: [1, 2]}}"), names("{n: 2, new: {x: 3, y: []}}"));
}

/// These annotations are in users' clusters. They must always open, and new ones must be spelled the same, so that an
/// update between replicas of two releases changes none. A stamp may only grow.
#[test]
fn the_stored_format_stays_as_it_is() {
    let stored = yaml(include_str!("cases/format-1.yaml"));
    let mut pair = Pair::of(&stored).preserving();
    pair.schemas.storage_version = "v1".into();
    let stamp = |view: &Value| {
        let mut annotations = view["metadata"]["annotations"].as_object().unwrap().iter();
        annotations.find(|(key, _)| key.contains("/under-")).unwrap().1.as_str().unwrap().to_owned()
    };
    let written = pair.plan().convert_value(&stored["object"], SPOKE).unwrap();
    let mut released = written.clone();
    released["metadata"]["annotations"] = stored["annotations"].clone();
    assert_eq!(preserved(&written), preserved(&released));
    assert!(stamp(&written).starts_with(stamp(&released).trim_end_matches('}')), "{}", stamp(&written));
    assert_eq!(stamp(&written), stored["stamp"]);
    assert_eq!(up(&pair.plan(), &released), stored["object"]);
}

#[test]
fn a_value_that_cannot_be_converted_is_hidden_counted_and_returned() {
    let plan = preserving(
        "{hub: {n: string, k: string}, spoke: {k: string, n: {$type: integer, $default: 3}}, rules: [{strategy: TypeCoerce, typeCoerce: {path: spec.n}}]}",
    );
    let object = widget(HUB, &json!({"n": "many", "k": "x"}));
    let mut view = plan.trace(&object, SPOKE).unwrap();
    assert_eq!((view.unconvertible, view.object["spec"].get("n")), (1, None));
    assert_eq!(up(&plan, &view.object), object);

    view.object["spec"]["n"] = 3.into();
    assert_eq!(up(&plan, &view.object)["spec"], object["spec"], "the apiserver's default is no edit");
    view.object["spec"]["n"] = 4.into();
    assert_eq!(up(&plan, &view.object)["spec"], json!({"n": "4", "k": "x"}));
}

#[test]
fn a_rule_that_opts_out_leaves_no_trace() {
    let description = "
      hub: {token: string, users: [{name: string, password: string}], n: string}
      spoke: {n: integer}
      rules:
        - {strategy: Delete, delete: {path: spec.token, existsOn: Hub}, preserve: false, acknowledgeLossy: true}
        - {strategy: TypeCoerce, typeCoerce: {path: spec.n}, preserve: false}
    ";
    let pair = Pair::of(&yaml(description)).preserving();
    assert!(!pair.analyze().spokes[0].lossless.hub_to_spoke);
    let view = down(&pair.plan(), "{token: hunter2, n: '007', users: [{name: a}]}");
    assert!(!view.to_string().contains("hunter2"));
    assert_eq!(up(&pair.plan(), &view)["spec"], yaml("{n: '7', users: [{name: a}]}"));
    assert!(pair.plan().convert_value(&widget(HUB, &json!({"n": "many"})), SPOKE).is_err());

    let unacknowledged = Pair::of(&yaml(&description.replace(", acknowledgeLossy: true", ""))).preserving().analyze();
    assert_eq!(unacknowledged.errors().map(|error| error.code).collect::<Vec<_>>(), [Code::UnacknowledgedLoss]);
}

#[test]
fn an_opted_out_field_is_taken_out_of_a_hidden_item() {
    let plan = preserving("
      hub: {users: {'[]': {name: string, password: string, admin: boolean}, $keys: [name, password]}}
      spoke: {users: [{name: string}]}
      rules:
        - strategy: ForEach
          acknowledgeLossy: true
          forEach:
            hubItemsPath: spec.users
            spokeItemsPath: spec.users
            filter: {hub: '!has(self.admin)'}
            rules: [{strategy: Delete, delete: {path: password, existsOn: Hub}, preserve: false, acknowledgeLossy: true}]
    ");
    let view = down(&plan, "{users: [{name: a, password: hunter2, admin: true}, {name: b, password: hunter2}]}");
    assert!(!view.to_string().contains("hunter2"));
    assert_eq!(up(&plan, &view)["spec"], yaml("{users: [{name: a, admin: true}, {name: b}]}"));
}

#[test]
fn copied_annotations_give_another_object_nothing() {
    let plan = preserving(NEWER);
    let mut object = widget(HUB, &yaml("{a: x, n: 1, $status: {ready: true}}"));
    object["metadata"]["uid"] = "first".into();
    let view = plan.convert_value(&object, SPOKE).unwrap();
    let copy = |pointer: &str, value: &str| {
        let mut copy = view.clone();
        *copy.pointer_mut(pointer).unwrap() = value.into();
        let converted = up(&plan, &copy);
        assert_eq!(preserved(&converted), []);
        (converted["spec"]["n"].clone(), converted["status"]["ready"].clone())
    };
    assert_eq!(copy("/metadata/name", "other"), (Value::Null, Value::Null));
    assert_eq!(copy("/kind", "Claim"), (Value::Null, Value::Null));
    assert_eq!(copy("/metadata/uid", "restored"), (json!(1), Value::Null));
    assert_eq!(copy("/metadata/uid", ""), (json!(1), json!(true)));
}

#[test]
fn an_edited_annotation_can_set_only_hidden_fields_of_the_right_type() {
    let plan = preserving(NEWER);
    let view = down(&plan, "{n: 1}");
    let (key, entry) = preserved(&view).remove(0);
    let tampered = |from: &[&str], to: &[&str]| {
        let mut view = view.clone();
        view["metadata"]["annotations"][&key] =
            from.iter().zip(to).fold(entry.clone(), |entry, (from, to)| entry.replace(from, to)).into();
        (up(&plan, &view), discarded(&plan, &view))
    };
    let untouched = widget(HUB, &json!({}));
    assert_eq!(tampered(&[r#""set":1"#], &[r#""set":"one""#]), (untouched.clone(), 1));
    assert_eq!(tampered(&[r#""n"]"#], &[r#""undeclared"]"#]), (untouched.clone(), 1));
    assert_eq!(tampered(&["{"], &["["]), (untouched.clone(), 1));
    assert_eq!(
        tampered(&[r#""spec","n""#, r#""set":1"#], &[r#""metadata","name""#, r#""set":"x""#]),
        (untouched.clone(), 1)
    );
    assert_eq!(tampered(&[r#""n"]"#, r#""set":1"#], &[r#""a"]"#, r#""set":"visible""#]), (untouched, 0));
}

#[test]
fn a_later_format_is_carried_untouched() {
    let view = widget(SPOKE, &json!({"a": "x", "$annotations": {format!("{PRESERVED_PREFIX}later"): r#"{"v":2}"#}}));
    assert_eq!(preserved(&up(&preserving(NEWER), &view)), preserved(&view));
}

#[test]
fn too_many_leaves_are_kept_as_one() {
    let plan = preserving(NEWER);
    let object = widget(HUB, &json!({"new": (0..5_000).map(|key| (key.to_string(), json!(1))).collect::<Value>()}));
    let view = plan.convert_value(&object, SPOKE).unwrap();
    assert_eq!((preserved(&view).len(), up(&plan, &view)), (1, object));
}

#[test]
fn what_does_not_fit_is_readable_but_never_stored() {
    let mut pair = Pair::of(&yaml(NEWER)).preserving();
    let object = widget(HUB, &json!({"a": "x", "new": "x".repeat(300_000)}));
    let view = pair.plan().convert_value(&object, SPOKE).unwrap();
    assert!(preserved(&view).into_iter().map(|(key, _)| key).eq([format!("{PRESERVED_PREFIX}incomplete")]));
    let (mut copied, mut stored) = (view.clone(), view.clone());
    (copied["metadata"]["name"], stored["apiVersion"]) = ("other".into(), HUB.into());
    assert_eq!(preserved(&up(&pair.plan(), &copied)), []);
    assert_eq!(preserved(&pair.plan().convert_value(&stored, SPOKE).unwrap()), []);
    assert!(pair.plan().convert_value(&view, HUB).unwrap_err().to_string().contains("incomplete"));

    pair.schemas.storage_version = "v1".into();
    assert!(pair.plan().convert_value(&object, SPOKE).unwrap_err().to_string().contains("256 KiB"));
}

#[test]
fn identical_items_keep_their_own_data_until_one_goes() {
    let plan = preserving("{hub: {l: [{a: integer, tag: string}]}, spoke: {l: [{a: integer}]}}");
    let mut view = down(&plan, "{l: [{a: 1, tag: first}, {a: 1, tag: second}, {a: 2, tag: third}]}");
    assert_eq!(up(&plan, &view)["spec"]["l"][1]["tag"], "second");
    view["spec"]["l"].as_array_mut().unwrap().remove(0);
    assert_eq!(up(&plan, &view)["spec"], yaml("{l: [{a: 1}, {a: 2, tag: third}]}"));
}

#[test]
fn items_are_known_by_a_required_name_by_a_map_key_and_as_the_only_one() {
    let plan = preserving("
      hub: {named: [{name: string, a: integer, tag: string, $required: [name]}], keyed: [{id: string, a: integer, tag: string}], one: [{a: integer, tag: string}]}
      spoke: {named: [{name: string, a: integer}], keyed: {'*': {a: integer}}, one: {a: integer}}
      rules:
        - {strategy: ArrayToMapByKey, arrayToMapByKey: {hubPath: spec.keyed, spokePath: spec.keyed, keyField: id}}
        - {strategy: SingletonArrayToObject, singletonArrayToObject: {hubPath: spec.one, spokePath: spec.one}}
    ");
    let spec = |a: u8| {
        format!(
            "{{named: [{{name: x, a: {a}, tag: t}}], keyed: [{{id: z, a: {a}, tag: t}}, {{id: b}}], one: [{{a: {a}, tag: t}}, {{a: 9}}]}}"
        )
    };
    let mut view = down(&plan, &spec(1));
    for pointer in ["/spec/named/0/a", "/spec/keyed/z/a", "/spec/one/a"] {
        *view.pointer_mut(pointer).unwrap() = 2.into();
    }
    assert_eq!(up(&plan, &view), widget(HUB, &yaml(&spec(2))));

    view["spec"].as_object_mut().unwrap().remove("one");
    assert_eq!(up(&plan, &view)["spec"].get("one"), None, "the second item must not take the place of the first");
}

#[test]
fn a_default_that_the_apiserver_adds_to_an_item_is_no_edit() {
    let pair = Pair::of(&yaml("
      hub: {l: [{a: integer, proto: string, tag: string}]}
      spoke: {l: [{a: integer, protocol: {$type: string, $default: TCP}}]}
      rules:
        - strategy: ForEach
          forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: FieldRename, fieldRename: {hubPath: proto, spokePath: protocol}}]}
    ")).preserving();
    let mut view = down(&pair.plan(), "{l: [{a: 1, tag: t}]}");
    assert!(Schema::parse_root(&pair.schemas.versions[1].schema).apply_defaults(&mut view));
    assert_eq!(up(&pair.plan(), &view)["spec"], yaml("{l: [{a: 1, proto: TCP, tag: t}]}"));
}

#[test]
fn a_hidden_value_never_brings_back_what_the_client_cleared() {
    let plan = preserving("
      hub: {legacy: integer, scaler: {max: integer}, other: string}
      spoke: {scaler: {max: integer}}
      rules: [{strategy: Fill, fill: {paths: [spec.scaler.max], existsOn: Spoke, from: spec.legacy, createParents: true}}]
    ");
    let mut view = down(&plan, "{legacy: 4, other: kept}");
    assert_eq!(view["spec"], yaml("{scaler: {max: 4}}"));
    view["spec"] = json!({});
    assert_eq!(up(&plan, &view), widget(HUB, &yaml("{other: kept}")));
}

#[test]
fn a_parent_that_the_client_never_saw_outlives_its_visible_fields() {
    let plan = preserving(
        "
      hub: {tls: {port: integer, ca: string}, auth: {user: string, realm: string, $required: [user]}}
      spoke: {tlsPort: integer, user: string}
      rules:
        - {strategy: FieldRename, fieldRename: {hubPath: spec.tls.port, spokePath: spec.tlsPort}}
        - {strategy: FieldRename, fieldRename: {hubPath: spec.auth.user, spokePath: spec.user}}
    ",
    );
    let mut view = down(&plan, "{tls: {port: 1, ca: pem}, auth: {user: u, realm: r}}");
    view["spec"] = json!({});
    assert_eq!(up(&plan, &view)["spec"], yaml("{tls: {ca: pem}}"));
}

fn three_versions(hub: &str, spokes: &str) -> Plan {
    let [v1, v2, v3] = [
        "{spec: {a: string, old: string, l: [{k: string, p: {$type: string, $default: d}}]}}",
        "{spec: {a: string, mid: string, l: [{k: string, p: string}]}}",
        "{spec: {a: string, mid: string, new: string, l: [{k: string, p: string, tag: string}]}}",
    ]
    .map(yaml);
    let rules = yaml(&format!("{{hubVersion: {hub}, preservation: Annotations, spokes: {spokes}}}"));
    plan(analyze(&serde_json::from_value(rules).unwrap(), &versions(&[("v1", &v1), ("v2", &v2), ("v3", &v3)])))
}

#[test]
fn a_third_version_s_data_is_carried_through_any_route() {
    let plan = three_versions("v3", "[{version: v2}, {version: v1, against: v2}]");
    let object = widget("example.test/v3", &yaml("{a: x, mid: m, new: n, l: [{k: one, tag: t}]}"));
    let mut stored = plan.convert_value(&object, SPOKE).unwrap();
    (stored["spec"]["old"], stored["spec"]["l"][0]["p"]) = ("o".into(), "d".into());
    let newest = plan.convert_value(&up(&plan, &stored), "example.test/v3").unwrap();
    assert_eq!(newest["spec"], yaml("{a: x, mid: m, new: n, l: [{k: one, p: d, tag: t}]}"));
    assert_eq!(plan.convert_value(&newest, SPOKE).unwrap()["spec"], stored["spec"]);
}

#[test]
fn what_was_stored_under_another_hub_still_opens() {
    let stored = down(&three_versions("v2", "[{version: v1}, {version: v3}]"), "{a: x, mid: m}");
    let rehubbed = three_versions("v3", "[{version: v1}, {version: v2}]");
    for version in [HUB, "example.test/v3"] {
        let read = rehubbed.convert_value(&stored, version).unwrap();
        assert_eq!(visible(&read)["spec"], yaml("{a: x, mid: m}"), "{version}");
        let rewritten = rehubbed.convert_value(&read, SPOKE).unwrap();
        assert_eq!(up(&rehubbed, &rewritten)["spec"], yaml("{a: x, mid: m}"), "{version}");
    }
}

#[test]
fn what_was_stored_under_other_rules_or_schemas_still_opens() {
    let hub = "hub: {size: string, mode: string, l: [{a: string, old: string}]}";
    let remap = |turbo: &str| {
        format!(
            "{{strategy: EnumRemap, enumRemap: {{path: spec.mode, mapping: [{{hub: Turbo, spoke: {turbo}}}, {{hub: Fast, spoke: fast}}]}}}}"
        )
    };
    let spec = "{size: 10Gi, mode: Turbo, l: [{a: x, old: y}, {a: z}]}";
    let stored = down(&preserving(&format!("{{{hub}, spoke: {{mode: string}}, rules: [{}]}}", remap("fast"))), spec);

    let rename = "{strategy: FieldRename, fieldRename: {hubPath: spec.size, spokePath: spec.capacity}}";
    let later = preserving(&format!(
        "{{{hub}, spoke: {{mode: string, capacity: string}}, rules: [{}, {rename}]}}",
        remap("turbo")
    ));
    let read = up(&later, &stored);
    assert_eq!(read["spec"], yaml(spec));
    let rewritten = later.convert_value(&read, SPOKE).unwrap();
    assert_eq!(rewritten["spec"], yaml("{capacity: 10Gi, mode: turbo}"));
    assert_eq!(up(&later, &rewritten), widget(HUB, &yaml(spec)));

    let mut edited = stored.clone();
    edited["spec"]["capacity"] = "1Gi".into();
    assert_eq!(up(&later, &edited)["spec"]["size"], "1Gi");

    let spoke = "spoke: {mode: string, size: {$type: string, $default: 1Gi}}";
    let narrower =
        preserving(&format!("{{{}, {spoke}, rules: [{}]}}", hub.replace(", old: string", ""), remap("fast")));
    let mut defaulted = stored;
    defaulted["spec"]["size"] = "1Gi".into();
    assert_eq!(up(&narrower, &defaulted)["spec"], yaml("{size: 10Gi, mode: Turbo, l: [{a: x}, {a: z}]}"));
}

/// A client owns each annotation whose value its update changes.
#[test]
fn other_rules_change_the_value_of_no_annotation() {
    let view = |more: &str| {
        let plan = preserving(&format!("{{hub: {{a: string, n: integer{more}}}, spoke: {{a: string{more}}}}}"));
        down(&plan, "{a: x, n: 1}")["metadata"]["annotations"].take()
    };
    let (before, after) = (view(""), view(", added: string"));
    let kept: Vec<_> = before.as_object().unwrap().iter().filter(|(key, _)| after.get(key).is_some()).collect();
    assert!(before != after && kept.len() == 1 && after[kept[0].0] == *kept[0].1, "{before} became {after}");
}

#[test]
fn an_item_that_is_shown_as_a_scalar_keeps_its_hidden_fields() {
    let plan = preserving(
        r#"
      hub: {l: [{host: string, weight: integer}], env: [{name: string, value: string, note: string, $required: [name]}]}
      spoke: {l: [string], zone: string}
      rules:
        - strategy: ForEach
          forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: FieldRename, fieldRename: {hubPath: host, spokePath: "."}}]}
        - {strategy: ListItem, listItem: {hubPath: spec.env, spokePath: spec.zone, listOn: Hub, match: {name: TZ}, valueKey: value}}
    "#,
    );
    let mut view = down(
        &plan,
        "{l: [{host: a, weight: 1}, {weight: 0}, {host: b, weight: 2}], env: [{name: TZ, value: UTC, note: n}, {name: X}]}",
    );
    view["spec"] = yaml("{l: [b, z, a], zone: CET}");
    let expected = "{l: [{host: b, weight: 2}, {weight: 0}, {host: z}, {host: a, weight: 1}], env: [{name: TZ, value: CET, note: n}, {name: X}]}";
    assert_eq!(up(&plan, &view)["spec"], yaml(expected));
}

#[test]
fn an_edit_that_clashes_with_one_field_of_many_items_spares_the_others() {
    let plan = preserving("
      hub: {l: {'[]': {id: integer, mode: string, port: integer, h: integer}, $keys: [id]}}
      spoke: {l: [{id: integer, mode: string, port: integer}]}
      rules:
        - strategy: ForEach
          forEach:
            hubItemsPath: spec.l
            spokeItemsPath: spec.l
            rules: [{strategy: FieldRename, fieldRename: {hubPath: port, spokePath: port}, when: {path: mode, equals: tls}}]
    ");
    let items = |make: fn(u32) -> Value| json!({"l": (0..150).map(make).collect::<Value>()});
    let mut view = plan.convert_value(&widget(HUB, &items(|id| json!({"id": id, "port": 1, "h": id}))), SPOKE).unwrap();
    view["spec"] = items(|id| json!({"id": id, "mode": "tls"}));
    assert_eq!(up(&plan, &view)["spec"], items(|id| json!({"id": id, "mode": "tls", "h": id})));
}

#[test]
fn going_from_one_field_s_default_to_another_s_is_an_edit() {
    let protocol = |default: &str| format!("{{protocol: {{$type: string, $default: {default}}}}}");
    let shared = format!("a: {}, b: {}", protocol("TCP"), protocol("UDP"));
    let plan = preserving(&format!(
        "{{hub: {{{shared}, l: [{{protocol: string, tag: string}}]}}, spoke: {{{shared}, l: [{{protocol: string}}]}}}}"
    ));
    let mut view = down(&plan, "{l: [{protocol: TCP, tag: t}]}");
    view["spec"]["l"][0]["protocol"] = "UDP".into();
    assert_eq!(up(&plan, &view)["spec"], yaml("{l: [{protocol: UDP}]}"));
}

#[test]
fn a_spoke_that_would_preserve_what_another_opts_out_is_flagged() {
    let opted_out = "{version: v2, rules: [{strategy: Delete, delete: {path: spec.new, existsOn: Hub}, preserve: false, acknowledgeLossy: true}]}";
    let [old, new] = ["{spec: {}}", "{spec: {new: string}}"].map(yaml);
    let flagged = |other: &str| {
        let rules = yaml(&format!("{{hubVersion: v3, preservation: Annotations, spokes: [{opted_out}, {other}]}}"));
        let analysis =
            analyze(&serde_json::from_value(rules).unwrap(), &versions(&[("v3", &new), ("v2", &old), ("v1", &old)]));
        analysis.findings.iter().any(|finding| finding.code == Code::PreservedElsewhere)
    };
    assert!(flagged("{version: v1}"));
    assert!(!flagged("{version: v1, against: v2}") && !flagged(&opted_out.replace("v2", "v1")));
}
