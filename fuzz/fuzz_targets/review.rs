//! The body of a ConversionReview. The first two bytes of an input choose the plan that answers it.

#![no_main]

use conversion_engine::Review;
use conversion_fuzz::{
    cases::{VALID, other_version},
    laws::convert,
    seed,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    (0..=u8::MAX).zip(VALID.iter()).flat_map(|(number, (case, _))| {
        case.objects.iter().zip([0, 1].into_iter().cycle()).map(move |(object, preserving)| {
            let request = json!({"uid": "u\"1", "desiredAPIVersion": other_version(object), "objects": [object]});
            let review =
                json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
            [&[number, preserving][..], review.to_string().as_bytes()].concat()
        })
    })
}

fn check(data: &[u8]) -> Option<()> {
    let ([number, preserving], body) = data.split_first_chunk::<2>()?;
    let plan = &VALID[usize::from(*number) % VALID.len()].1[usize::from(preserving % 2)];
    let review = Review::parse(body).ok()?;
    let to = review.desired_api_version();
    let reply =
        review.reply(|_, object, out| plan.convert_raw(object, to, out).map(drop).map_err(|error| error.to_string()));
    let reply = reply.unwrap_or_else(|message| review.refusal(&message));
    serde_json::from_str::<IgnoredAny>(str::from_utf8(&reply).expect("the reply is UTF-8")).expect("the reply is JSON");

    // A `Value` refuses some JSON, such as very deep nesting or 1e999.
    let (sent, reply) = (serde_json::from_slice::<Value>(body).ok()?, serde_json::from_slice::<Value>(&reply).ok()?);
    let (request, response) = (sent.get("request")?.as_object()?, &reply["response"]);
    assert_eq!(&response["uid"], request.get("uid").unwrap_or(&json!("")));
    if response["result"]["status"] != "Success" {
        assert!(response["result"]["status"] == "Failure" && response["result"]["message"].is_string());
        return Some(());
    }
    let (objects, converted) =
        (sent["request"]["objects"].as_array()?, response["convertedObjects"].as_array().unwrap());
    assert_eq!(objects.len(), converted.len());
    for (object, converted) in objects.iter().zip(converted) {
        conversion_fuzz::laws::assert_identity(object, converted, to);
        convert(plan, converted, object["apiVersion"].as_str()?);
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(init: seed("review", seeds()), |data: &[u8]| {
    check(data);
});
