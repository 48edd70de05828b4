//! Asks a webhook as the apiserver would, and believes only a well-formed answer.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use conversion_engine::RawJson;
use serde_json::{Value, json};

use super::Answer;
use super::transport::{Failure, Transport};
use crate::compare::quote;
use crate::output::line;

const OBJECTS_PER_REVIEW: usize = 16;

pub struct Webhook {
    transport: Transport,
    timeout: Duration,
    pause: Duration,
    next_turn: Instant,
    sent: u64,
}

impl Webhook {
    pub fn new(transport: Transport, timeout: Duration, rate: u32) -> Self {
        Self { transport, timeout, pause: Duration::from_secs(1) / rate, next_turn: Instant::now(), sent: 0 }
    }

    pub fn convert(&mut self, objects: &[Value], api_version: &str) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for batch in objects.chunks(OBJECTS_PER_REVIEW) {
            match self.review(batch, api_version)? {
                Ok(converted) => answers.extend(converted.into_iter().map(Ok)),
                Err(refusal) if batch.len() == 1 => answers.push(Err(refusal)),
                // One object fails the whole review.
                Err(_) => {
                    for alone in batch.chunks(1) {
                        answers.extend(self.convert(alone, api_version)?);
                    }
                }
            }
        }
        Ok(answers)
    }

    fn review(&mut self, objects: &[Value], api_version: &str) -> Result<Result<Vec<Value>, String>> {
        let (uid, reply) = self.send(objects, api_version);
        let reply = match reply {
            Ok(reply) => reply,
            // A Go server drops the request that it panics on, and goes on serving.
            Err(Failure::Dropped(cause)) if self.send(&[], api_version).1.is_ok() => return Ok(Err(cause)),
            Err(Failure::Dropped(cause) | Failure::Fatal(cause)) => bail!("{}: {cause}", self.transport.name),
        };
        read_reply(&reply, &uid, objects, api_version).map_err(|cause| {
            anyhow!("{}: {cause}; check that it is a conversion webhook for this kind", self.transport.name)
        })
    }

    fn send(&mut self, objects: &[Value], api_version: &str) -> (String, Result<Vec<u8>, Failure>) {
        thread::sleep(self.next_turn.saturating_duration_since(Instant::now()));
        (self.next_turn, self.sent) = (Instant::now() + self.pause, self.sent + 1);
        let uid = format!("00000000-0000-4000-8000-{:012}", self.sent);
        let review = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "ConversionReview",
            "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects},
        });
        (uid, self.transport.exchange(review.to_string().into_bytes(), self.timeout))
    }
}

fn read_reply(reply: &[u8], uid: &str, sent: &[Value], api_version: &str) -> Result<Result<Vec<Value>, String>> {
    let mut review = serde_json::from_slice::<RawJson>(reply).ok().and_then(|it| it.to_value()).with_context(|| {
        format!("its answer is not JSON: {}", quote(Some(&String::from_utf8_lossy(reply).trim().into())))
    })?;
    let response = review.get_mut("response").filter(|it| it.is_object()).context("its answer has no `response`")?;
    ensure!(response["uid"] == uid, "its answer has the uid {}, and not the request's", quote(response.get("uid")));
    match response["result"]["status"].as_str() {
        Some("Success") => {}
        Some(_) => return Ok(Err(line(response["result"]["message"].as_str().unwrap_or("it gave no reason")))),
        None => bail!("its answer has no `result.status`"),
    }
    let Value::Array(converted) = response["convertedObjects"].take() else { bail!("its answer has no objects") };
    ensure!(converted.len() == sent.len(), "it answered {} objects with {}", sent.len(), converted.len());
    for (before, after) in sent.iter().zip(&converted) {
        ensure!(after["apiVersion"] == api_version, "it gave {} for {api_version}", quote(after.get("apiVersion")));
        for pointer in ["/kind", "/metadata/name"] {
            let [before, after] = [before, after].map(|object| object.pointer(pointer));
            ensure!(before.is_none() || before == after, "it turned {} into {}", quote(before), quote(after));
        }
    }
    Ok(Ok(converted))
}
