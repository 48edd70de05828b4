//! The ConversionReview protocol. Objects are borrowed from the request's bytes, and converted into one buffer.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error as _, SeqAccess, Visitor},
};

use crate::document::RawJson;

const MAX_OBJECTS: usize = 200_000;
/// A reply may be twice its request, and this much more. Rules that add fields could otherwise blow it up.
const REPLY_ALLOWANCE: usize = 16 << 20;
const V1: &str = "apiextensions.k8s.io/v1";
const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";

/// The converted objects would take more than twice the request, and 16 MiB besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the converted objects are too large for one reply; list in pages")]
pub struct ReplyTooLarge;

impl From<ReplyTooLarge> for String {
    fn from(error: ReplyTooLarge) -> Self {
        error.to_string()
    }
}

/// A request of the apiserver's. [`Converter::answer`](super::Converter::answer) reads and answers one in a single call.
/// A server that counts or limits each object uses this type instead, as `webhook-server` does.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'b> {
    #[serde(borrow, default)]
    api_version: Cow<'b, str>,
    #[serde(borrow)]
    request: Request<'b>,
    #[serde(skip)]
    size: usize,
}

#[derive(Deserialize)]
struct Request<'b> {
    #[serde(borrow, default)]
    uid: Cow<'b, str>,
    #[serde(borrow, default, rename = "desiredAPIVersion")]
    desired_api_version: Cow<'b, str>,
    #[serde(borrow)]
    objects: Option<Objects<'b>>,
}

impl<'b> Review<'b> {
    /// Reads a ConversionReview of v1 or v1beta1, with up to 200,000 objects.
    pub fn parse(body: &'b [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body).map(|review| Self { size: body.len(), ..review })
    }

    /// The objects to convert, in order.
    pub fn objects(&self) -> &[RawJson<&'b str>] {
        self.request.objects.as_ref().map_or(&[], |objects| &objects.0)
    }

    /// The group and version to convert them to.
    pub fn desired_api_version(&self) -> &str {
        &self.request.desired_api_version
    }

    /// A `Success`, for which `convert` appends each object. The first error is the message for [`Self::refusal`].
    pub fn reply<E: From<ReplyTooLarge>>(
        &self,
        mut convert: impl FnMut(usize, RawJson<&str>, &mut Vec<u8>) -> Result<(), E>,
    ) -> Result<Vec<u8>, E> {
        let mut json = self.open_reply(self.size + self.size / 8 + 256);
        json.extend_from_slice(br#""result":{"status":"Success"},"convertedObjects":["#);
        for (index, object) in self.objects().iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            convert(index, *object, &mut json)?;
            if json.len() > 2 * self.size + REPLY_ALLOWANCE {
                return Err(ReplyTooLarge.into());
            }
        }
        json.extend_from_slice(b"]}}");
        Ok(json)
    }

    /// A `Failure`. It goes out as HTTP 200, the only way in which the apiserver shows `message` to the user.
    pub fn refusal(&self, message: &str) -> Vec<u8> {
        let mut json = self.open_reply(256 + message.len());
        json.extend_from_slice(br#""result":{"status":"Failure","message":"#);
        push_string(&mut json, message);
        json.extend_from_slice(b"}}}");
        json
    }

    /// The reply up to the comma after `response.uid`, in the version of the request.
    fn open_reply(&self, capacity: usize) -> Vec<u8> {
        let mut json = Vec::with_capacity(capacity);
        json.extend_from_slice(br#"{"apiVersion":"#);
        push_string(&mut json, if self.api_version == V1BETA1 { V1BETA1 } else { V1 });
        json.extend_from_slice(br#","kind":"ConversionReview","response":{"uid":"#);
        push_string(&mut json, &self.request.uid);
        json.push(b',');
        json
    }
}

fn push_string(json: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(json, text).expect("writing a string to memory does not fail");
}

/// A bounded list: a body of nothing but `{},` would take several times its own size to index.
struct Objects<'b>(Vec<RawJson<&'b str>>);

impl<'de: 'b, 'b> Deserialize<'de> for Objects<'b> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de: 'b, 'b> Visitor<'de> for Objects<'b> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(object) = items.next_element()? {
            if self.0.len() == MAX_OBJECTS {
                return Err(A::Error::custom(format_args!("more than {MAX_OBJECTS} objects")));
            }
            self.0.push(object);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_objects_is_bounded() {
        let review = |count| format!(r#"{{"request":{{"objects":[{}]}}}}"#, vec!["{}"; count].join(","));
        assert!(Review::parse(review(MAX_OBJECTS).as_bytes()).is_ok());
        let error = Review::parse(review(MAX_OBJECTS + 1).as_bytes()).err().unwrap();
        assert!(error.to_string().starts_with("more than 200000 objects"), "{error}");
    }
}
