//! Answers a review with a plan, and counts and traces what happened.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Instant, SystemTime},
};

use conversion_engine::{ConvertError, Plan, Review};

use crate::{
    effort::{Effort, Stop},
    metrics::{Direction, TargetMetrics, Verdict},
    traces::ReviewTrace,
};

/// A reply, and what to count it as.
pub struct Answer<'p> {
    pub json: Vec<u8>,
    pub verdict: Verdict,
    /// Of the last object handled.
    pub direction: Direction<'p>,
}

/// Where a review's objects are counted.
pub struct Records<'r> {
    pub target: &'r str,
    pub metrics: &'r TargetMetrics,
    pub trace: Option<&'r ReviewTrace>,
    /// How many objects are counted already. A review that is set apart starts over.
    pub counted: &'r mut usize,
}

/// Converts every object, or fails the whole review at the first that cannot be converted. `cover` is asked for
/// the memory of the reply so far.
pub fn convert<'p>(
    review: &Review<'_>,
    plan: &'p Plan,
    effort: &mut Effort<'_>,
    records: Records<'_>,
    cover: impl FnMut(usize) -> Result<(), Stop>,
) -> Result<Answer<'p>, Stop> {
    catch_unwind(AssertUnwindSafe(|| convert_objects(review, plan, effort, records, cover))).unwrap_or_else(|_| {
        let message = "the webhook server hit an internal error; please report it with the pod's log";
        Ok(refuse(review, Verdict::Panic, message))
    })
}

fn convert_objects<'p>(
    review: &Review<'_>,
    plan: &'p Plan,
    effort: &mut Effort<'_>,
    Records { target, metrics, trace, counted }: Records<'_>,
    mut cover: impl FnMut(usize) -> Result<(), Stop>,
) -> Result<Answer<'p>, Stop> {
    let desired = review.desired_api_version();
    let (mut direction, mut stopped) = (Direction::UNKNOWN, None);
    let reply = review.reply(|index, object, json| {
        let (began, traced) = (Instant::now(), trace.map(|trace| (trace, SystemTime::now())));
        let converted = effort.convert(plan, object, desired, json);
        let converted = converted.and_then(|converted| cover(json.len()).map(|()| converted)).map_err(|stop| {
            stopped = Some(stop);
            String::new()
        })?;
        let known = |version: &str| plan.spokes().chain([plan.hub()]).find(|known| *known == version);
        direction = match &converted {
            Ok(outcome) => Direction::new(outcome.from, outcome.to),
            Err(error) => {
                Direction::new(error.from.as_deref().and_then(known), desired.rsplit('/').next().and_then(known))
            }
        };
        if index >= *counted {
            *counted = index + 1;
            metrics.record_object(direction, converted.as_ref().ok(), began.elapsed());
            if let Some((trace, started)) = traced {
                trace.record_object(index, started, direction, converted.as_ref().err().map(ConvertError::summary));
            }
        }
        converted.map(drop).map_err(|error| {
            if metrics.may_log() {
                tracing::warn!(object = target, error = %error.summary(), "a conversion failed");
            }
            error.to_string()
        })
    });
    let failure = |message: &str| Answer { direction, ..refuse(review, Verdict::Error, message) };
    match (stopped, reply) {
        (Some(Stop::TooLarge), _) => {
            Ok(failure("converting these objects at once takes too much memory; list in pages"))
        }
        (Some(stop), _) => Err(stop),
        (None, Ok(json)) => Ok(Answer { json, verdict: Verdict::Success, direction }),
        (None, Err(message)) => Ok(failure(&message)),
    }
}

pub fn refuse(review: &Review<'_>, verdict: Verdict, message: &str) -> Answer<'static> {
    Answer { json: review.refusal(message), verdict, direction: Direction::UNKNOWN }
}

#[cfg(test)]
pub mod tests {
    use conversion_api::{Config, Target, TargetKind};
    use serde_json::{Value, json};

    use super::*;

    /// Widgets, whose `spec.size` in v1 is `spec.capacity` in v2.
    pub fn target() -> Target {
        target_with("size")
    }

    pub fn target_with(spoke_field: &str) -> Target {
        let version = |name: &str, field: &str| {
            let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
            json!({"name": name, "served": true, "storage": name == "v2", "schema": schema})
        };
        let crd = json!({
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.test", "generation": 1},
            "spec": {"versions": [version("v1", spoke_field), version("v2", "capacity")]},
        });
        Target::from_value(&crd).unwrap()
    }

    pub fn config(spoke_path: &str) -> Config {
        let rule =
            json!({"strategy": "FieldRename", "fieldRename": {"hubPath": "spec.capacity", "spokePath": spoke_path}});
        let spokes = json!([{"version": "v1", "rules": [rule]}]);
        let spec = json!({"targetCRD": {"name": "widgets.example.test"}, "hubVersion": "v2", "spokes": spokes});
        let config = json!({"metadata": {"name": "widgets", "uid": spoke_path, "generation": 1}, "spec": spec});
        Config::from_json(TargetKind::Crd, &config.to_string()).unwrap()
    }

    fn answer(body: &str) -> Vec<u8> {
        let plan = conversion_engine::analyze(&config("spec.size").rules.unwrap(), &target().schemas).plan.unwrap();
        let records = Records { target: "widgets", metrics: &TargetMetrics::default(), trace: None, counted: &mut 0 };
        convert(&Review::parse(body.as_bytes()).unwrap(), &plan, &mut Effort::inline(), records, |_| Ok(()))
            .unwrap()
            .json
    }

    fn respond(objects: &Value) -> Value {
        let request = json!({"uid": "a\"b", "desiredAPIVersion": "example.test/v2", "objects": objects});
        let body = json!({"request": request, "response": {"uid": "", "convertedObjects": null}}).to_string();
        let mut reply: Value = serde_json::from_slice(&answer(&body)).unwrap();
        assert_eq!(
            (&reply["apiVersion"], &reply["response"]["uid"]),
            (&json!("apiextensions.k8s.io/v1"), &json!("a\"b"))
        );
        reply["response"].take()
    }

    fn widget(version: &str, name: &str, spec: &Value) -> Value {
        json!({"apiVersion": format!("example.test/{version}"), "kind": "Widget", "metadata": {"name": name}, "spec": spec})
    }

    #[test]
    fn a_batch_may_mix_versions_and_keeps_its_order() {
        let current = widget("v2", "b", &json!({"capacity": 2}));
        let response = respond(&json!([widget("v1", "a", &json!({"size": 1})), current]));
        assert_eq!(response["result"], json!({"status": "Success"}));
        assert_eq!(response["convertedObjects"], json!([widget("v2", "a", &json!({"capacity": 1})), current]));
    }

    #[test]
    fn no_key_of_an_object_fails_the_review() {
        let spec = json!({"$serde_json::private::RawValue": "1"});
        let objects = [widget("v1", "a", &spec)];
        let body = json!({"request": {"desiredAPIVersion": "example.test/v2", "objects": objects}}).to_string();
        assert!(String::from_utf8(answer(&body)).unwrap().contains(&widget("v2", "a", &spec).to_string()));
    }

    #[test]
    fn no_objects_convert_to_no_objects() {
        assert_eq!(respond(&json!([]))["convertedObjects"], json!([]));
        assert_eq!(respond(&Value::Null)["convertedObjects"], json!([]));
    }

    #[test]
    fn one_bad_object_fails_the_review_and_is_named() {
        let response = respond(&json!([widget("v1", "good", &json!({})), widget("v9", "odd-one", &json!({}))]));
        assert_eq!(response["result"]["status"], "Failure");
        assert!(response["result"]["message"].as_str().unwrap().contains("odd-one"), "{response}");
        assert_eq!(response.get("convertedObjects"), None);
        for not_an_object in [json!(null), json!(7), json!([]), json!({})] {
            assert_eq!(respond(&json!([not_an_object]))["result"]["status"], "Failure", "{not_an_object}");
        }
    }
}
