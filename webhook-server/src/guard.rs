//! The admission webhook of `preservation: Guarded`. Conversion cannot see the old object, so it cannot tell a dropped
//! or forged annotation from a true one, or an edited list item from a new one.

use conversion_engine::{Allowance, Dropped, Plan, RawJson, carry_over};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

/// An update that would take more is guarded as if there were no plan.
pub const MAX_PARSED_BYTES: usize = 64 << 20;
/// The apiserver sends 36. The reply repeats it, in several copies.
const MAX_UID_BYTES: usize = 256;
/// How many parsed copies of the old and the new object exist at once.
const COPIES: usize = 4;
/// The first node of a `BTreeMap`, and a value with its key and the spare room beside them.
const MAP_BYTES: usize = 640;
const VALUE_BYTES: usize = 128;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    uid: String,
    #[serde(default)]
    sub_resource: String,
    #[serde(borrow)]
    object: Option<RawJson<&'a str>>,
    #[serde(borrow)]
    old_object: Option<RawJson<&'a str>>,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    annotations: Option<RawJson<&'a str>>,
    #[serde(borrow)]
    labels: Option<RawJson<&'a str>>,
    #[serde(borrow)]
    deletion_timestamp: Option<RawJson<&'a str>>,
}

#[derive(Default)]
pub struct Answer {
    pub json: Vec<u8>,
    /// The client had dropped or changed preserved annotations.
    pub is_repair: bool,
    pub dropped: Dropped,
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> serde_json::Result<Self> {
        let Review { request } = serde_json::from_slice(body)?;
        if request.uid.len() > MAX_UID_BYTES {
            return Err(serde::de::Error::custom(format_args!("request.uid is longer than {MAX_UID_BYTES} bytes")));
        }
        Ok(request)
    }

    fn objects(&self) -> impl Iterator<Item = RawJson<&'a str>> {
        self.old_object.into_iter().chain(self.object)
    }

    /// The plan, unless the objects are too large for it, and the memory that parsing for the answer takes.
    pub fn size_up<'p>(&self, plan: Option<&'p Plan>) -> (Option<&'p Plan>, usize) {
        let whole = COPIES * self.objects().map(|object| parsed_size(object.get())).sum::<usize>();
        if whole <= MAX_PARSED_BYTES {
            return (plan, whole);
        }
        let heads = self.objects().filter_map(|object| head_text(object).ok());
        (None, COPIES * heads.map(|head| parsed_size(&head)).sum::<usize>())
    }

    /// Whether both objects reach every version within the allowance. The guard takes them there too, and rules can
    /// make much of a small object.
    pub fn fits(&self, plan: &Plan, mut allowance: Allowance) -> bool {
        self.objects().all(|object| {
            let mut versions = plan.spokes().chain([plan.hub()]);
            versions.all(|version| plan.convert_within(object, version, &mut Vec::new(), &mut allowance).is_some())
        })
    }

    /// The AdmissionReview in reply. It never refuses. Without a plan, it only puts the old annotations back.
    pub fn answer(&self, plan: Option<&Plan>) -> serde_json::Result<Answer> {
        let (mut answer, mut response) = (Answer::default(), json!({"uid": self.uid, "allowed": true}));
        if let Some((old, new)) = self.old_object.zip(self.object) {
            let whole = plan.and_then(|plan| Some((Some(plan), old.to_value()?, new.to_value()?)));
            let (plan, old, new) =
                whole.map_or_else(|| Ok::<_, serde_json::Error>((None, head(old)?, head(new)?)), Ok)?;
            let mut guarded = json!({"metadata": new["metadata"]});
            if old["metadata"]["deletionTimestamp"].is_null() {
                carry_over(&old, &mut guarded);
                answer.is_repair = guarded["metadata"] != new["metadata"];
                if let Some(plan) = plan {
                    (guarded, answer.dropped) = plan.guard_counting(&old, &new, self.sub_resource == "status");
                    answer.is_repair &= guarded["metadata"] != new["metadata"];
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
}

/// About the memory of this JSON as a `Value`, which can be a hundred times its length.
fn parsed_size(json: &str) -> usize {
    let (mut size, mut is_in_string, mut bytes) = (json.len(), false, json.bytes().peekable());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' if bytes.peek() != Some(&b'}') => size += MAP_BYTES,
            b'[' | b',' => size += VALUE_BYTES,
            _ => {}
        }
    }
    size
}

fn head(object: RawJson<&str>) -> serde_json::Result<Value> {
    serde_json::from_str(&head_text(object)?)
}

/// The object with no more than what is needed to put annotations and labels back.
fn head_text(object: RawJson<&str>) -> serde_json::Result<String> {
    let Head { metadata: Metadata { annotations, labels, deletion_timestamp } } = serde_json::from_str(object.get())?;
    let fields = [annotations, labels, deletion_timestamp];
    let [annotations, labels, deleted] = fields.each_ref().map(|field| field.as_ref().map_or("null", RawJson::get));
    Ok(format!(r#"{{"metadata":{{"annotations":{annotations},"labels":{labels},"deletionTimestamp":{deleted}}}}}"#))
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
    use crate::review::tests::{config, target};

    fn patched(new: &Value, old: &Value) -> Option<Value> {
        let review = json!({"request": {"uid": "u", "object": {"metadata": new}, "oldObject": {"metadata": old}}});
        let answer = Request::parse(review.to_string().as_bytes()).unwrap().answer(None).unwrap();
        let reply: Value = serde_json::from_slice(&answer.json).unwrap();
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
    fn objects_that_are_too_large_once_parsed_are_guarded_without_the_plan() {
        let plan = conversion_engine::analyze(&config("spec.size").rules.unwrap(), &target().schemas).plan.unwrap();
        let size_up = |spec: Value| {
            let object = json!({"metadata": {}, "spec": spec});
            let body = json!({"request": {"uid": "u", "object": object, "oldObject": object}}).to_string();
            let (plan, memory) = Request::parse(body.as_bytes()).unwrap().size_up(Some(&plan));
            (plan.is_some(), memory >> 20)
        };
        let items = json!(vec![json!({"a": 0}); 20_000]);
        assert_eq!(size_up(items.to_string().into()), (true, 1));
        assert_eq!(size_up(items), (false, 0));
    }

    #[test]
    fn a_uid_that_would_fill_the_reply_is_refused() {
        let parses =
            |bytes| Request::parse(json!({"request": {"uid": "u".repeat(bytes)}}).to_string().as_bytes()).is_ok();
        assert_eq!([MAX_UID_BYTES, MAX_UID_BYTES + 1].map(parses), [true, false]);
    }

    #[test]
    fn an_object_that_is_being_deleted_is_left_alone() {
        let old =
            json!({"annotations": {format!("{PRESERVED_PREFIX}a"): "1"}, "deletionTimestamp": "2026-01-01T00:00:00Z"});
        assert_eq!(patched(&json!({}), &old), None);
    }
}
