//! `convctl learn`. `LEARNED_WORLDS` sets how many random configs are learned back, and `LEARNED_SEED` the first seed.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::{Project, Run, items, loom};
use crate::sketch::{brief, project, yaml};
use crate::webhook::Webhook;

/// Replaces the project's config by what is learned.
fn learn(project: &Project, flags: &str) -> (Run, Value) {
    let run = project.convctl(&format!("learn --crd crd.yaml {flags}"));
    assert_ne!(run.code, Some(2), "{}", run.stderr);
    project.write("config.yaml", &run.stdout).run("validate").exits(0);
    let spec = yaml(&run.stdout)["spec"].take();
    (run, spec)
}

/// The fields of both versions, and the rules between them.
#[derive(Default)]
struct World {
    sides: [serde_json::Map<String, Value>; 2],
    rules: Vec<Value>,
}

impl World {
    /// Each change has names of its own, which say nothing about it.
    fn draw(rng: &mut Rng, changes: &Value, picks: &[usize], depth: usize, used: &mut BTreeSet<usize>) -> Self {
        let mut world = Self::default();
        for &pick in picks {
            let mut text = changes[pick].to_string();
            for mark in ["AA", "BB", "CC", "DD"] {
                text = text.replace(mark, &(0..6).map(|_| rng.lowercase()).collect::<String>());
            }
            if depth > 0 && text.contains("metadata.") {
                continue;
            }
            used.insert(pick);
            let mut change = yaml(&text.replace("~.", if depth == 0 { "spec." } else { "" }));
            let holder =
                change["rules"][0].as_object_mut().unwrap().values_mut().find_map(|block| block.get_mut("rules"));
            if let Some(nested) = holder.filter(|_| text.contains("INSIDE")) {
                let picks: Vec<usize> =
                    (0..2).filter(|_| depth < 2).map(|_| rng.usize(..items(changes).count())).collect();
                let inner = Self::draw(rng, changes, &picks, depth + 1, used);
                nested.as_array_mut().unwrap().extend(inner.rules);
                for (side, fields) in ["hub", "spoke"].into_iter().zip(inner.sides) {
                    let fields: String = fields.iter().flat_map(|(key, value)| [format!("{key:?}:{value},")]).collect();
                    change[side] = yaml(&change[side].to_string().replace(r#""INSIDE":null,"#, &fields));
                }
            }
            for (side, fields) in ["hub", "spoke"].into_iter().zip(&mut world.sides) {
                fields.extend(change[side].as_object().unwrap().clone());
            }
            world.rules.extend(items(&change["rules"]).cloned());
        }
        world
    }
}

#[test]
fn random_rules_are_learned_back_from_their_conversions() {
    let (changes, mut used, mut wrong) = (yaml(include_str!("fixtures/changes.yaml")), BTreeSet::new(), Vec::new());
    let setting = |name: &str, default: usize| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, all) = (setting("LEARNED_SEED", 0), items(&changes).count());
    let seeds = first..first + setting("LEARNED_WORLDS", all.div_ceil(4));
    for seed in seeds.clone() {
        let picks: Vec<usize> = (0..4).map(|index| (seed * 4 + index) % all).collect();
        let world = World::draw(&mut Rng::with_seed(seed as u64), &changes, &picks, 0, &mut used);
        let [hub, spoke] = world.sides.map(|fields| Value::from(fields).to_string());
        let config = json!({"preservation": "Annotations", "spokes": [{"version": "v1", "rules": world.rules}]});
        let project = project(&[&spoke, &hub], &config.to_string());
        let flags = Webhook::by_rules(&project).flags();
        let (learned, _) = learn(&project, &format!("--hub v{} --quiet {flags}", 2 - (seed + seed * 4 / all) % 2));
        let compared = project.run(&format!("test --fuzz 100 --seed 7 --ignore-spelling {flags}"));
        if (learned.code, compared.code) != (Some(0), Some(0)) {
            wrong.push(format!("seed {seed}: {config}\n{}{}{}", learned.stdout, learned.stderr, compared.stdout));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(used.len() == all || seeds.len() * 4 < all);
}

fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.get_mut("spec")?.as_object_mut()?.remove(key)
}

const SPECS: [&str; 2] = ["{a: string, b: integer, c: string}", "{x: string, y: integer, z: string}"];

/// As Go would: `a` must be a URL, zeros are left out, and the whole object is copied into an annotation.
fn hand_written(mut object: Value, to: &str) -> Result<Value, String> {
    let (copy, mut spec) = (object.to_string(), json!({}));
    let [old, new] = if to == "v2" { [["a", "b", "c"], ["x", "y", "z"]] } else { [["x", "y", "z"], ["a", "b", "c"]] };
    if let Some(url) = take(&mut object, old[0]) {
        spec[new[0]] = url.as_str().filter(|it| it.starts_with("https://")).ok_or("not a URL")?.into();
    }
    if let Some(number) = take(&mut object, old[1]).and_then(|it| it.as_i64()) {
        // Halves go to the even side.
        let half = |number: i64| (number + (number & 2) / 2).div_euclid(2);
        let scaled =
            if to == "v2" { number.checked_mul(2).ok_or("too large")? } else { half(number.min(i64::MAX - 1)) };
        (scaled != 0).then(|| spec[new[1]] = scaled.into());
    }
    if let Some(text) = take(&mut object, old[2]) {
        spec[new[2]] = text.as_str().unwrap().chars().rev().collect::<String>().into();
    }
    (object["spec"], object["metadata"]["annotations"]["old.test/copy"]) = (spec, copy.into());
    Ok(object)
}

#[test]
fn what_no_rule_explains_is_listed_and_the_rest_is_learned() {
    let (project, flags) = (project(&SPECS, "{}"), Webhook::of(hand_written).flags());
    let (run, spec) = learn(&project, &flags);
    let expected = "[FieldRename: {hubPath: spec.x, spokePath: spec.a}, NumericScale: {hubPath: spec.y, spokePath: spec.b, factor: 2}]";
    assert_eq!(brief(&spec["spokes"][0]["rules"]), yaml(expected), "{}", run.stderr);
    assert_eq!(spec["spokes"][0]["hidden"], json!({"hub": ["spec.z"], "spoke": ["spec.c"]}));
    run.exits(1)
        .prints("# Seen in ")
        .tells("tracing values")
        .tells("old.test/copy")
        .tells("spec.z (v1 -> v2)")
        .tells("c: a\n");
    assert_eq!(learn(&project, &flags).0.stdout, run.stdout);
    learn(&project, &format!("--ignore spec.z --ignore spec.c {flags}")).0.exits(0);
}

#[test]
fn a_rule_that_a_rare_object_contradicts_is_not_written() {
    let webhook = Webhook::of(|mut object, to| {
        let (old, new) = if to == "v2" { ("b", "y") } else { ("y", "b") };
        if let Some(it) = take(&mut object, old) {
            object["spec"][new] = it.as_i64().unwrap().max(1).into();
        }
        Ok(object)
    });
    let (run, spec) = learn(&project(&SPECS, "{}"), &webhook.flags());
    run.exits(1).tells("spec.y (v1 -> v2)");
    assert_eq!(spec["spokes"][0].get("rules"), None);
}

#[test]
fn given_rules_and_settings_are_kept() {
    let cel = "{reason: mine, cel: {hubPaths: [spec.z], spokePaths: [spec.c],
        hubToSpoke: \"{'spec.c': self.spec.z.reverse()}\", spokeToHub: \"{'spec.z': self.spec.c.reverse()}\"}}";
    let project = project(&SPECS, &format!("{{preservation: Guarded, spokes: [{{version: v1, rules: [{cel}]}}]}}"));
    let (run, spec) = learn(&project, &format!("-c config.yaml {}", Webhook::of(hand_written).flags()));
    assert_eq!((&spec["spokes"][0]["rules"][0], &spec["preservation"]), (&yaml(cel), &json!("Guarded")));
    run.exits(0).prints("hidden: {}");
}

#[test]
fn a_chain_of_versions_states_each_change_once() {
    let specs = [
        "{a: string, b: string, c: string}",
        "{x: string, y: integer, z: string}",
        "{x: string, y: integer, w: string}",
    ];
    let config = "{preservation: Annotations, spokes: [
        {version: v1, rules: [renames: {spec.x: spec.a, spec.z: spec.c}, typeCoerce: {hubPath: spec.y, spokePath: spec.b}]},
        {version: v3, rules: [renames: {spec.z: spec.w}]}]}";
    let project = project(&specs, config);
    let flags = Webhook::by_rules(&project).flags();
    let (run, spec) = learn(&project, &format!("--hub v1 {flags}"));
    assert_eq!((run.code, &spec["spokes"][1]["against"]), (Some(0), &json!("v2")), "{}", run.stderr);
    assert_eq!(brief(&spec["spokes"][1]["rules"]), yaml("[FieldRename: {hubPath: spec.z, spokePath: spec.w}]"));
}

#[test]
fn pairs_give_the_rules_that_they_leave_no_doubt_about() {
    let project = project(
        &["{a: string, b: string, c: string, d: string}", "{w: string, x: integer, y: string, z: string}"],
        "{}",
    );
    for (name, a, b, x) in [("one", "oak", "1m", 60), ("two", "elm", "90s", 90)] {
        for (version, spec) in [
            ("v1", json!({"a": a, "b": b, "c": name, "d": name})),
            ("v2", json!({"w": a, "x": x, "y": name, "z": name})),
        ] {
            let mut object = loom(version, &spec);
            object["metadata"]["name"] = format!("loom-{x}").into();
            project.write(&format!("pairs/{name}-{version}.yaml"), object.to_string());
        }
    }
    let (run, spec) = learn(&project, "--against-pairs pairs");
    let expected =
        "[Duration: {hubPath: spec.x, spokePath: spec.b}, FieldRename: {hubPath: spec.w, spokePath: spec.a}]";
    assert_eq!(brief(&spec["spokes"][0]["rules"]), yaml(expected));
    run.exits(1).tells("spec.y (v1 -> v2)");
}
