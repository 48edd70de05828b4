//! The engine as an operator embeds it. `.ci/run` repeats these tests with serde_json's `preserve_order` and
//! `arbitrary_precision` turned on.

use conversion_engine::language::Duration;
use conversion_engine::{Code, ConvertErrorKind, Converter, RawJson, ReviewError, Rule, Rules, SetupError, same_value};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fixture::{HUB, SPOKE, schema, yaml};

fn setup() -> (Value, Rules) {
    let setup = yaml(include_str!("converter/setup.yaml"));
    let version = |name: &str, side: &str| {
        // The spoke is stored, so that entries get the stamps that say what they rely on.
        json!({"name": name, "served": true, "storage": side == "spoke", "schema": {"openAPIV3Schema": schema(&setup[side])}})
    };
    let crd = json!({"spec": {"versions": [version("v1", "spoke"), version("v2", "hub")]}});
    (crd, Rules::deserialize(&setup["rules"]).unwrap())
}

fn converter() -> Converter {
    let (crd, rules) = setup();
    Converter::new(&crd, &rules).unwrap()
}

fn review(object: &str, to: &str) -> Vec<u8> {
    format!(r#"{{"request":{{"uid":"1","desiredAPIVersion":"{to}","objects":[{object}]}}}}"#).into_bytes()
}

#[derive(Deserialize)]
struct Reply {
    response: Response,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    converted_objects: [RawJson; 1],
}

/// Stored annotations hold digests of rules, schemas and values, so these bytes may not change.
#[test]
fn a_review_is_answered_with_the_recorded_bytes_there_and_back() {
    let (converter, mut object, mut replies) =
        (converter(), include_str!("converter/object.json").to_owned(), String::new());
    for to in [SPOKE, HUB] {
        let reply = String::from_utf8(converter.answer(&review(&object, to)).unwrap().body).unwrap();
        serde_json::from_str::<Reply>(&reply).expect(&reply).response.converted_objects[0]
            .get()
            .clone_into(&mut object);
        replies.extend([&reply, "\n"]);
    }
    assert_eq!(replies, include_str!("converter/replies.jsonl"));
}

#[test]
fn an_object_that_cannot_be_converted_gives_a_failure_and_an_error_to_match_on() {
    let (crd, mut rules) = setup();
    let mut duration =
        Rule::from(Duration::builder().hub_path("spec.timeout").spoke_path("spec.timeoutSeconds").build());
    (duration.preserve, duration.acknowledge_lossy) = (Some(false), true);
    rules.spokes[0].rules = vec![duration];
    rules.spokes[0].rules.extend(setup().1.spokes[0].rules.drain(..4));
    let converter = Converter::new(&crd, &rules).unwrap();
    let large = format!(r#"{{"apiVersion":"{HUB}","spec":{{"tuning":{{"z":"{}"}}}}}}"#, "x".repeat(300_000));
    for (object, kind, path) in [
        ("7", ConvertErrorKind::NotAnObject, None),
        (r#"{"apiVersion":"example.test/v9"}"#, ConvertErrorKind::UnknownVersion, None),
        (
            r#"{"apiVersion":"example.test/v2","spec":{"timeout":"soon"}}"#,
            ConvertErrorKind::Value,
            Some("spec.timeout"),
        ),
        (&large, ConvertErrorKind::TooLarge, None),
    ] {
        let answer = converter.answer(&review(object, SPOKE)).unwrap();
        let Some(ReviewError::Object(error)) = answer.error else { panic!("{kind:?}: {:?}", answer.error) };
        assert_eq!((error.kind(), error.path()), (kind, path));
        let reply: Value = serde_json::from_slice(&answer.body).unwrap();
        assert_eq!(reply["response"]["result"], json!({"status": "Failure", "message": error.to_string()}));
    }
    assert!(converter.answer(b"{}").is_err());
}

/// Only `arbitrary_precision` can read these at all.
#[test]
fn a_number_past_the_range_of_a_float_costs_no_more_than_another() {
    for text in ["1e99999999999999999999", "1e-999999999"] {
        assert!(serde_json::from_str(text).ok().is_none_or(|number| !same_value(&number, &json!(0.5))));
        let object = format!(r#"{{"apiVersion":"{HUB}","spec":{{"weight":{text}}}}}"#);
        assert!(converter().answer(&review(&object, SPOKE)).unwrap().error.is_none());
    }
}

#[test]
fn rules_that_do_not_fit_give_their_findings() {
    let (mut crd, mut rules) = setup();
    assert!(converter().warnings().iter().any(|warning| warning.code == Code::KeptInStorage));
    rules.hub_version = "v3".to_owned();
    let Err(SetupError::InvalidRules(errors)) = Converter::new(&crd, &rules) else { panic!("v3 was accepted") };
    assert_eq!(errors[0].code, Code::UnknownVersion);
    crd["spec"]["versions"][1] = json!({});
    assert_eq!(Converter::new(&crd, &rules).unwrap_err().to_string(), "spec.versions[1] has no name");
}
