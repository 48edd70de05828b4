//! The admission webhook of `preservation: Guarded`. Conversion cannot see the old object, so it cannot tell a dropped
//! or forged annotation from a true one, or an edited list item from a new one.

use conversion_engine::{Dropped, Plan, RawJson, carry_over};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    #[serde(default)]
    sub_resource: String,
    #[serde(borrow)]
    object: Option<RawJson<&'a str>>,
    #[serde(borrow)]
    old_object: Option<RawJson<&'a str>>,
}

#[derive(Deserialize)]
struct Head {
    metadata: Value,
}

#[derive(Default)]
pub struct Answer {
    pub json: Vec<u8>,
    /// The client had dropped or changed preserved annotations.
    pub is_repair: bool,
    pub dropped: Dropped,
}

/// Answers an AdmissionReview. It never refuses. Without a plan, it only puts the old annotations back.
pub fn answer(body: &[u8], plan: Option<&Plan>) -> serde_json::Result<Answer> {
    let Review { request } = serde_json::from_slice(body)?;
    let (mut answer, mut response) = (Answer::default(), json!({"uid": request.uid, "allowed": true}));
    if let Some((old, new)) = request.old_object.zip(request.object) {
        let whole = plan.and_then(|plan| Some((Some(plan), parse(old)?, parse(new)?)));
        let (plan, old, new) = whole.map_or_else(|| Ok::<_, serde_json::Error>((None, head(old)?, head(new)?)), Ok)?;
        let mut guarded = new.clone();
        if old["metadata"]["deletionTimestamp"].is_null() {
            carry_over(&old, &mut guarded);
            answer.is_repair = guarded["metadata"] != new["metadata"];
            if let Some(plan) = plan {
                (guarded, answer.dropped) = plan.guard_counting(&old, &new, request.sub_resource == "status");
            }
        }
        let patch = patch(&new["metadata"], &guarded["metadata"]);
        if !patch.is_empty() {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(ByteString(serde_json::to_vec(&patch)?));
        }
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Answer { json: serde_json::to_vec(&review)?, ..answer })
}

/// `None` for an object that is nested too deep.
fn parse(object: RawJson<&str>) -> Option<Value> {
    serde_json::from_str(object.get()).ok()
}

fn head(object: RawJson<&str>) -> serde_json::Result<Value> {
    serde_json::from_str(object.get()).map(|Head { metadata }| json!({"metadata": metadata}))
}

fn patch(sent: &Value, wanted: &Value) -> Vec<Value> {
    let changed = ["annotations", "labels", "managedFields"].into_iter().filter(|key| sent[key] != wanted[key]);
    let operation = |key: &str| match &wanted[key] {
        Value::Null => json!({"op": "remove", "path": format!("/metadata/{key}")}),
        value => json!({"op": "add", "path": format!("/metadata/{key}"), "value": value}),
    };
    changed.map(operation).collect()
}

#[cfg(test)]
mod tests {
    use conversion_engine::PRESERVED_PREFIX;

    use super::*;

    fn patched(new: &Value, old: &Value) -> Option<Value> {
        let review = json!({"request": {"uid": "u", "object": {"metadata": new}, "oldObject": {"metadata": old}}});
        let reply: Value = serde_json::from_slice(&answer(review.to_string().as_bytes(), None).unwrap().json).unwrap();
        assert_eq!((&reply["response"]["uid"], &reply["response"]["allowed"]), (&json!("u"), &json!(true)));
        let patch = ByteString::deserialize(reply["response"].get("patch")?).unwrap();
        Some(serde_json::from_slice::<Value>(&patch.0).unwrap()[0]["value"].take())
    }

    #[test]
    fn only_preserved_annotations_are_put_back_as_they_were() {
        let [kept, forged] = ["kept", "forged"].map(|name| format!("{PRESERVED_PREFIX}{name}"));
        let old = json!({"annotations": {&kept: "true", "mine": "old", "removed": "old"}});
        let new = json!({"annotations": {&kept: "edited", &forged: "new", "mine": "new"}});
        assert_eq!(patched(&new, &old), Some(json!({&kept: "true", "mine": "new"})));
        assert_eq!(patched(&json!({}), &old), Some(json!({&kept: "true"})));
        assert_eq!(patched(&old, &old), None);
    }

    #[test]
    fn an_object_that_is_being_deleted_is_left_alone() {
        let old =
            json!({"annotations": {format!("{PRESERVED_PREFIX}a"): "1"}, "deletionTimestamp": "2026-01-01T00:00:00Z"});
        assert_eq!(patched(&json!({}), &old), None);
    }
}
