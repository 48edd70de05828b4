//! What holds of every valid case, on seeded random objects.

use std::collections::BTreeSet;

use conversion_engine::schema::Schema;
use conversion_engine::{Plan, Rule, RuleReport, Strategy, analyze, same_value};
use conversion_sampler::Sampler;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::cases;
use crate::fixture::{HUB, Pair, SPOKE, preserved, visible, widget};

const OBJECTS: u64 = 60;

fn valid_cases() -> impl Iterator<Item = (Value, Pair)> {
    cases::all().into_iter().filter(|case| case.get("errors").is_none()).map(|case| (case.clone(), Pair::of(&case)))
}

fn schema(pair: &Pair, api_version: &str) -> Schema {
    Schema::parse_root(&pair.schemas.version(api_version.rsplit('/').next().unwrap()).unwrap().schema)
}

/// Objects of both versions, each with the version to convert it to. They draw on the values in the case's rows.
fn objects(case: &Value, pair: &Pair) -> Vec<(Value, &'static str)> {
    let mut objects = Vec::new();
    for (column, own_rows, from, to) in [(0, "down", HUB, SPOKE), (1, "up", SPOKE, HUB)] {
        let rows = |key: &str| case[key].as_array().into_iter().flatten();
        let specs = rows("both").map(|row| &row[column]).chain(rows(own_rows).map(|row| &row[0]));
        let mut sampler = Sampler::default();
        // Rules such as FromLabel read what no schema describes.
        let mut metadata = vec![json!({"name": "w", "namespace": "shop"})];
        metadata.extend(rows("both").map(|row| widget(from, &row[column])["metadata"].take()));
        for (field, value) in specs.filter_map(Value::as_object).flatten() {
            sampler.favour(field, [value.clone()]);
        }
        let schema = schema(pair, from);
        for seed in 0..OBJECTS {
            let mut object = sampler.generate(&schema, seed);
            (object["apiVersion"], object["kind"]) = (from.into(), "Widget".into());
            object["metadata"] = metadata[usize::try_from(seed).unwrap() % metadata.len()].clone();
            schema.prune(&mut object);
            objects.push((object, to));
        }
    }
    objects
}

/// What a law has really been tried on. A law that passes over too much fails.
#[derive(Default)]
struct Tested {
    /// Those that a rule acted on.
    objects: usize,
    strategies: BTreeSet<Strategy>,
}

impl Tested {
    fn add(&mut self, pair: &Pair, plan: &Plan, object: &Value, to: &str) {
        let acted = plan.trace(object, to).map(|trace| trace.acted).unwrap_or_default();
        self.objects += usize::from(!acted.is_empty());
        self.strategies.extend(acted.into_iter().map(|(_, index)| pair.rules.spokes[0].rules[index].strategy));
    }

    #[track_caller]
    fn require(&self, objects: usize, excused: &[Strategy]) {
        let untested: Vec<_> =
            Strategy::ALL.iter().copied().filter(|it| !self.strategies.contains(it) && !excused.contains(it)).collect();
        assert!(self.objects >= objects && untested.is_empty(), "{} objects, and none for {untested:?}", self.objects);
    }
}

fn round_trip(plan: &Plan, object: &Value, via: &str) -> Option<Value> {
    let there = plan.convert_value(object, via).ok()?;
    Some(
        plan.convert_value(&there, object["apiVersion"].as_str().unwrap())
            .unwrap_or_else(|error| panic!("{error}: {object}")),
    )
}

/// A rule cannot always spell the difference between an empty container and none.
fn without_empties(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => fields.retain(|_, field| {
            *field = without_empties(field.take());
            *field != json!({}) && *field != json!([])
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_empties(item.take())),
        _ => {}
    }
    value
}

#[test]
fn every_strategy_has_a_valid_case() {
    let text: String = valid_cases().map(|(_, pair)| json!(pair.rules).to_string()).collect();
    let missing: BTreeSet<_> =
        Strategy::ALL.iter().filter(|name| !text.contains(&format!("\"strategy\":\"{name}\""))).collect();
    assert_eq!(missing, BTreeSet::new());
}

#[test]
fn a_lossless_verdict_means_that_the_round_trip_is_exact() {
    let mut tested = Tested::default();
    for (case, pair) in valid_cases().filter(|(_, pair)| pair.analyze().lossless()) {
        let plan = pair.plan();
        let mut converted = 0;
        for (object, via) in objects(&case, &pair) {
            let Some(back) = round_trip(&plan, &object, via) else { continue };
            converted += 1;
            tested.add(&pair, &plan, &object, via);
            let (back, object) = (without_empties(back), without_empties(object));
            assert!(same_value(&back, &object), "{}: {object} came back as {back}", case["name"]);
        }
        assert!(converted > OBJECTS / 2, "{}: only {converted} objects could be converted", case["name"]);
    }
    // No case has these without a loss.
    tested.require(1_200, &{
        use Strategy::*;
        [
            ScalarToObject,
            ObjectToSingletonArray,
            MapToFields,
            DefaultValue,
            Constant,
            Delete,
            JSONPatch,
            ScalarToFields,
            FieldsToScalar,
            ArrayToMapByKey,
            MapToArrayByKey,
            ListSplit,
            Quantity,
            Duration,
            CEL,
            Switch,
            Fill,
            Omit,
            ListItem,
            EmbeddedDocument,
            Reference,
            OmitEmpty,
            ItemMetadata,
        ]
    });
}

#[test]
fn with_preservation_every_object_converts_and_comes_back_exactly() {
    let mut tested = Tested::default();
    for (case, pair) in valid_cases() {
        let pair = pair.preserving();
        assert!(pair.analyze().lossless(), "{}", case["name"]);
        let plan = pair.plan();
        for (object, via) in objects(&case, &pair) {
            tested.add(&pair, &plan, &object, via);
            let back =
                round_trip(&plan, &object, via).unwrap_or_else(|| panic!("{}: {object} was refused", case["name"]));
            assert!(same_value(&back, &object), "{}: {object} came back as {back}", case["name"]);
        }
    }
    tested.require(3_500, &[]);
}

#[test]
fn an_edit_of_the_view_always_wins() {
    let mut tested = Tested::default();
    for (case, pair) in valid_cases() {
        let pair = pair.preserving();
        let (plan, objects) = (pair.plan(), objects(&case, &pair));
        for (index, (object, via)) in objects.iter().enumerate() {
            tested.add(&pair, &plan, object, via);
            // The client puts another object's spec under this one's annotations.
            let mut view = plan.convert_value(object, via).unwrap();
            let donor = &objects[(index + usize::try_from(OBJECTS).unwrap()) % objects.len()].0;
            view["spec"] = donor.get("spec").cloned().unwrap_or(json!({}));
            let stored = plan.convert_value(&view, object["apiVersion"].as_str().unwrap()).unwrap();
            let again = plan.convert_value(&stored, via).unwrap();
            assert!(same_value(&visible(&again), &visible(&view)), "{}: {view} came back as {again}", case["name"]);
            assert_eq!(
                preserved(&plan.convert_value(&again, object["apiVersion"].as_str().unwrap()).unwrap()),
                preserved(&stored),
                "{}: {view}",
                case["name"]
            );
        }
    }
    tested.require(3_500, &[]);
}

#[test]
fn the_output_has_nothing_that_the_apiserver_would_prune() {
    let mut tested = Tested::default();
    for (case, pair) in valid_cases().flat_map(|(case, pair)| [(case.clone(), pair.clone().preserving()), (case, pair)])
    {
        // Without preservation, a value of another type is copied as it is, and analysis says so.
        if pair
            .analyze()
            .warnings()
            .any(|warning| warning.message.contains("no rule converts it") && warning.message.contains("untyped"))
        {
            continue;
        }
        let plan = pair.plan();
        for (object, to) in objects(&case, &pair) {
            let Ok(converted) = plan.convert_value(&object, to) else { continue };
            tested.add(&pair, &plan, &object, to);
            let mut pruned = converted.clone();
            schema(&pair, to).prune(&mut pruned);
            assert_eq!(pruned, converted, "{}: from {object}", case["name"]);
        }
    }
    tested.require(7_000, &[]);
}

fn junk(rng: &mut Rng, keys: &[String], depth: usize) -> Value {
    let scalars = [
        json!(null),
        json!(true),
        json!(-1),
        json!(1e308),
        json!(u64::MAX),
        json!(""),
        json!("\u{0}é[,"),
        json!("1e-400"),
    ];
    match if depth == 0 { 0 } else { rng.u8(0..4) } {
        0 => scalars[rng.usize(..scalars.len())].clone(),
        1 => (0..rng.usize(0..3)).map(|_| junk(rng, keys, depth - 1)).collect(),
        _ => {
            (0..rng.usize(0..5)).map(|_| (keys[rng.usize(..keys.len())].clone(), junk(rng, keys, depth - 1))).collect()
        }
    }
}

#[test]
fn any_json_is_converted_or_refused() {
    let mut tested = Tested::default();
    let mut rng = Rng::with_seed(7);
    for (case, pair) in valid_cases().flat_map(|(case, pair)| [(case.clone(), pair.clone().preserving()), (case, pair)])
    {
        let names = format!("{} {} annotations labels", case["hub"], case["spoke"]);
        let keys: Vec<String> =
            names.split(|c: char| !c.is_alphabetic()).filter(|key| !key.is_empty()).map(str::to_owned).collect();
        let plan = pair.plan();
        for (from, to) in [(HUB, SPOKE), (SPOKE, HUB)].repeat(40) {
            let object =
                json!({"apiVersion": from, "metadata": junk(&mut rng, &keys, 2), "spec": junk(&mut rng, &keys, 4)});
            tested.add(&pair, &plan, &object, to);
            match plan.convert_value(&object, to) {
                Ok(converted) => assert_eq!(converted["apiVersion"], to),
                Err(error) => assert!(error.to_string().starts_with("cannot convert"), "{error}"),
            }
        }
    }
    tested.require(700, &[Strategy::FieldsToScalar, Strategy::ItemMetadata]);
}

#[test]
fn mirrored_rules_convert_the_same_way() {
    let mut tested = Tested::default();
    for (case, pair) in valid_cases() {
        if pair.rules.spokes[0].rules.iter().any(|rule| rule.mirrored(&str::to_owned).is_none()) {
            let is_lossy = |rule: &RuleReport| !(rule.lossless.spoke_to_hub && rule.lossless.hub_to_spoke);
            assert!(pair.analyze().spokes[0].rules.iter().any(is_lossy), "{}", case["name"]);
            continue;
        }
        let mirror =
            |rules: &mut Vec<Rule>| rules.iter_mut().for_each(|rule| *rule = rule.mirrored(&str::to_owned).unwrap());
        let mut rules = pair.rules.clone();
        (rules.hub_version, rules.spokes[0].version) = ("v1".into(), "v2".into());
        mirror(&mut rules.spokes[0].rules);
        rules.rule_sets.iter_mut().for_each(|set| mirror(&mut set.rules));
        let (plan, Some(mirrored)) = (pair.plan(), analyze(&rules, &pair.schemas).plan) else {
            // FromLabel cannot read JSON.
            assert_eq!(case["name"], "a string as JSON is never a label");
            continue;
        };

        for (object, to) in objects(&case, &pair) {
            tested.add(&pair, &plan, &object, to);
            assert_eq!(
                mirrored.convert_value(&object, to).ok(),
                plan.convert_value(&object, to).ok(),
                "{}: {object}",
                case["name"]
            );
        }
    }
    tested.require(3_000, &[]);
}
