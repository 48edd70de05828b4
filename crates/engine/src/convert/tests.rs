//! Neither setting items aside nor renaming their fields in place changes any result.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::budget::Allowance;
use crate::compile::analyze;
use crate::document::{RawJson, parse_resource};
use crate::plan::Plan;
use crate::schema::{Schemas, VersionSchema};
use crate::side::Side;

const VERSIONS: [&str; 3] = ["v1", "v2", "v3"];
const ITEM_KEYS: [&str; 8] = ["name", "port", "target", "wait", "seconds", "onlyOld", "onlyNew", "foreign"];

fn object(properties: Value) -> Value {
    Value::from_iter([("type", json!("object")), ("properties", properties)])
}

fn rule(strategy: &str, parameters: Value) -> Value {
    let mut rule = json!({"strategy": strategy, "acknowledgeLossy": true});
    rule[strategy[..1].to_lowercase() + &strategy[1..]] = parameters;
    rule
}

/// The list is `spec.ports` in the hub, v2, and there or at `spec.net.ports` in the others.
fn plan(rng: &mut Rng) -> Plan {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let mut maybe = |schema: &Value, key: &str, value: Value| {
        let mut schema = schema.clone();
        if rng.u8(..3) == 0 {
            schema[key] = value;
        }
        schema
    };
    let hub_item = json!({"name": text, "target": maybe(&number, "nullable", json!(true)), "wait": text,
        "onlyNew": maybe(&text, "default", json!("new"))});
    let spoke_item =
        json!({"name": text, "port": maybe(&number, "default", json!(80)), "seconds": number, "onlyOld": text});
    let [hub_list, spoke_list] = [hub_item, spoke_item].map(|item| json!({"type": "array", "items": object(item)}));
    let hub = json!({"ports": hub_list, "timeout": text, "zone": maybe(&text, "default", json!("z")), "count": number});
    let (mut spoke, is_moved) = (json!({"timeoutSeconds": number, "legacy": text}), rng.bool());
    if is_moved {
        spoke["net"] = object(json!({"ports": spoke_list, "mode": text}));
    } else {
        spoke["ports"] = spoke_list;
    }

    let mut inside = vec![rule("FieldRename", json!({"hubPath": "target", "spokePath": "port"}))];
    inside.extend(rng.bool().then(|| rule("Duration", json!({"hubPath": "wait", "spokePath": "seconds"}))));
    inside.extend(
        (rng.u8(..6) == 0).then(|| rule("Fill", json!({"paths": ["onlyNew"], "existsOn": "Hub", "value": "filled"}))),
    );
    let spoke_path = if is_moved { "spec.net.ports" } else { "spec.ports" };
    let mut timeout = rule("Duration", json!({"hubPath": "spec.timeout", "spokePath": "spec.timeoutSeconds"}));
    if rng.u8(..5) == 0 {
        let is_long = |path: &str| format!("size(object.{path}) > 2");
        timeout["when"] = json!({"hub": is_long("spec.ports"), "spoke": is_long(spoke_path)});
    }
    let each = rule("ForEach", json!({"hubItemsPath": "spec.ports", "spokeItemsPath": spoke_path, "rules": inside}));
    let count = rng.usize(2..=VERSIONS.len());
    let spokes: Vec<_> =
        ["v1", "v3"][..count - 1].iter().map(|name| json!({"version": name, "rules": [each, timeout]})).collect();
    let rules = json!({"hubVersion": "v2", "preservation": "Annotations", "spokes": spokes});
    let version = |name: &&str| VersionSchema {
        name: (*name).to_owned(),
        served: true,
        schema: object(json!({"spec": object(if *name == "v2" { hub.clone() } else { spoke.clone() })})),
    };
    let versions = VERSIONS[..count].iter().map(version).collect();
    let schemas = Schemas { storage_version: VERSIONS[rng.usize(..count)].to_owned(), versions };
    let analysis = analyze(&serde_json::from_value(rules).unwrap(), &schemas);
    analysis.plan.unwrap_or_else(|| panic!("{:#?}", analysis.findings))
}

/// One plan, with and without the short cut.
fn plans(seed: u64) -> [Plan; 2] {
    let (quick, mut general) = (plan(&mut Rng::with_seed(seed)), plan(&mut Rng::with_seed(seed)));
    for (_, directions) in general.versions.iter_mut().filter_map(|version| version.link.as_mut()) {
        for side in Side::BOTH {
            directions[side].reversible_lists.clear();
        }
    }
    [quick, general]
}

fn any_value(rng: &mut Rng) -> Value {
    json!([null, 80, 90, "90s", "a", {}, []])[rng.usize(..7)].clone()
}

/// Mostly what a client would write, and now and then what no apiserver would let through.
fn edit(object: &mut Value, rng: &mut Rng) {
    let is_hub = object["apiVersion"] == "test/v2";
    let spec = &mut object["spec"];
    let (key, value) = match rng.u8(..8) {
        0 => (["net", "ports", "zone", "legacy"][rng.usize(..4)], any_value(rng)),
        1 | 2 if is_hub => ("timeout", json!(format!("{}s", rng.u8(..)))),
        3 if is_hub => ("count", json!(rng.u8(..))),
        1..4 => ("legacy", json!("old")),
        _ => {
            let item = |_| match rng.u8(..14) {
                0 => any_value(rng),
                1 => json!({"name": "odd", ITEM_KEYS[rng.usize(..ITEM_KEYS.len())]: any_value(rng)}),
                2 => json!({if is_hub { "target" } else { "port" }: any_value(rng)}),
                name => json!({"name": name.to_string(), if is_hub { "target" } else { "port" }: rng.u8(79..82)}),
            };
            let list: Value = (0..4).map(item).collect::<Vec<_>>()[..rng.usize(..=4)].into();
            if !is_hub && rng.bool() { ("net", json!({"ports": list})) } else { ("ports", list) }
        }
    };
    spec[key] = value;
}

#[test]
fn any_history_converts_to_the_same_bytes_as_it_does_the_general_way() {
    let mut set_aside = 0;
    for seed in 0..300 {
        let [quick, general] = plans(seed);
        let (mut rng, metadata) = (Rng::with_seed(!seed), json!({"name": "n", "uid": "u"}));
        let mut object = json!({"apiVersion": "test/v2", "kind": "Gate", "metadata": metadata, "spec": {}});
        for _ in 0..30 {
            edit(&mut object, &mut rng);
            let to = format!("test/{}", VERSIONS[rng.usize(..quick.versions.len())]);
            let text = RawJson::of_value(&object);
            let [result, expected] = [&quick, &general].map(|plan| {
                let mut out = Vec::new();
                let outcome = plan.convert_for_apiserver(text.borrowed(), &to, &mut out);
                (format!("{outcome:?}"), String::from_utf8(out).unwrap())
            });
            assert_eq!(result, expected, "seed {seed}: {object} to {to}");
            // A trace takes every step, and renames nothing in place.
            let traced = general.trace(&object, &to).map(|trace| trace.object);
            assert_eq!(quick.convert_value(&object, &to).ok(), traced.ok(), "seed {seed}: {object} to {to}");

            if object["apiVersion"] == "test/v2" && to != "test/v2" {
                let direction = quick.direction(quick.hops(0, 1)[0]);
                let mut node = parse_resource(text.borrowed(), |_| Some(&direction.shape)).unwrap();
                set_aside += direction.reversible_lists.iter().filter(|list| list.holds_in(&mut node)).count();
            }
            object = serde_json::from_str(&result.1).unwrap_or(object);
        }
    }
    assert!(set_aside > 200, "only {set_aside} lists were set aside");
}

#[test]
fn an_object_whose_way_back_is_over_the_budget_is_refused_all_the_same() {
    let spec = json!({"ports": vec![json!({"target": 80}); 500]});
    let object = RawJson::of_value(&json!({"apiVersion": "test/v2", "metadata": {"name": "n"}, "spec": spec}));
    for seed in 0..20 {
        let least = plans(seed).map(|plan| {
            let fails = |bytes: &usize| {
                let mut allowance = Allowance { bytes: *bytes, ..Allowance::OBJECT };
                plan.convert_within(object.borrowed(), "test/v1", &mut Vec::new(), &mut allowance).is_none()
            };
            (0..1 << 20).step_by(256).collect::<Vec<_>>().partition_point(fails)
        });
        assert_eq!(least[0], least[1], "seed {seed}");
    }
}
