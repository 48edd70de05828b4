//! Sends reviews as the apiserver does, over TLS on kept-alive HTTP/1.1 connections, and checks every answer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use conversion_testbed::http::Connection;
use conversion_workloads::{Version, Workload};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    Bench,
    server::{OURS, Server},
    table::median,
};

const PRESERVED: &str = "preserved.conversion.terasky.com/";
/// When the apiserver would give up.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A review of one object, some number of times, and what it must become.
#[derive(Clone)]
pub struct Review {
    pub path: String,
    pub body: Bytes,
    objects: usize,
    expected: Value,
}

#[derive(Deserialize)]
struct Reply<'r> {
    #[serde(borrow)]
    response: Response<'r>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'r> {
    uid: &'r str,
    result: Value,
    #[serde(default)]
    converted_objects: Vec<&'r RawValue>,
}

impl Review {
    pub fn new(workload: &Workload, object: &Value, expected: Value, objects: usize) -> Self {
        Self::at(&workload.target(), object, expected, objects)
    }

    pub fn at(target: &str, object: &Value, expected: Value, objects: usize) -> Self {
        let (desired, list) = (&expected["apiVersion"], vec![object.to_string(); objects].join(","));
        let request = format!(r#"{{"uid":"bench","desiredAPIVersion":{desired},"objects":[{list}]}}"#);
        let body =
            format!(r#"{{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{request}}}"#);
        Self { path: format!("/convert/{target}"), body: body.into(), objects, expected }
    }

    /// What a read at the old version causes.
    pub fn of_read(workload: &Workload, items: usize, objects: usize) -> Self {
        Self::new(workload, &workload.object(Version::V2, items), workload.object(Version::V1, items), objects)
    }

    pub async fn send(&self, connection: &mut Connection) -> Result<String> {
        tokio::time::timeout(PATIENCE, connection.post(&self.path, self.body.clone())).await??.ok()
    }

    /// Checks a reply in full, and returns its first object.
    pub fn check(&self, reply: &str) -> Result<Value> {
        self.check_without(reply, |metadata| {
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.retain(|key, _| !key.starts_with(PRESERVED));
            }
            metadata.retain(|key, value| key != "annotations" || *value != json!({}));
        })
    }

    /// Another server has its own annotations for what a version cannot hold. Go's types also write
    /// `creationTimestamp: null`, which the apiserver ignores.
    fn check_of_peer(&self, reply: &str) -> Result<Value> {
        let expected = &self.expected["metadata"];
        self.check_without(reply, |metadata| {
            metadata.retain(|key, value| !value.is_null() && (key != "annotations" || expected.get(key).is_some()));
        })
    }

    fn check_without(&self, reply: &str, remove_unseen: impl Fn(&mut Map<String, Value>)) -> Result<Value> {
        let Response { uid, result, converted_objects: objects } = serde_json::from_str::<Reply<'_>>(reply)?.response;
        ensure!(uid == "bench" && result["status"] == "Success", "{result}");
        ensure!(objects.len() == self.objects && objects.iter().all(|object| object.get() == objects[0].get()));
        let first: Value = serde_json::from_str(objects[0].get())?;
        let mut visible = first.clone();
        visible["metadata"].as_object_mut().map(remove_unseen);
        ensure!(visible == self.expected, "wrong answer: {}", json!({"got": visible, "expected": self.expected}));
        Ok(first)
    }
}

/// One server under one kind of review.
pub struct Load<'s> {
    server: &'s Server,
    review: Review,
    connections: Vec<Connection>,
    /// Checked once. Every later reply must be the same text.
    reply: String,
}

/// In microseconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_per_object: f64,
    pub p50: f64,
    pub p99: f64,
}

impl<'s> Load<'s> {
    pub async fn new(server: &'s Server, review: Review, connections: usize) -> Result<Self> {
        let mut connections = try_join_all((0..connections).map(|_| server.connect())).await?;
        let reply = review.send(&mut connections[0]).await?;
        let checked = if server.label == OURS { review.check(&reply) } else { review.check_of_peer(&reply) };
        checked.with_context(|| format!("{} at {}", server.label, review.path))?;
        Ok(Self { server, review, connections, reply })
    }

    /// Keeps every connection busy while `goes_on`, which is given the number of reviews that it has sent.
    pub async fn run(&mut self, goes_on: impl Fn(usize) -> bool) -> Result<Cost> {
        let (review, reply, cpu_before) = (&self.review, &self.reply, self.server.usage.cpu()?);
        let drive = async |connection: &mut Connection| {
            let mut latencies = Vec::new();
            while latencies.is_empty() || goes_on(latencies.len()) {
                let sent = Instant::now();
                let answer = review.send(connection).await?;
                latencies.push(sent.elapsed());
                ensure!(answer == *reply, "the answer at {} changed", review.path);
            }
            Ok(latencies)
        };
        let mut latencies = try_join_all(self.connections.iter_mut().map(drive)).await?.concat();
        let cpu = self.server.usage.cpu()?.saturating_sub(cpu_before);
        latencies.sort_unstable();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let percentile = |percent: usize| micros(latencies[(latencies.len() - 1) * percent / 100]);
        let objects = f64::from(u32::try_from(latencies.len() * review.objects)?);
        Ok(Cost { cpu_per_object: micros(cpu) / objects, p50: percentile(50), p99: percentile(99) })
    }
}

/// Gives the loads turns, so that a change in the machine's mood falls on all. Returns each one's medians.
pub async fn alternate(bench: &Bench<'_>, mut loads: Vec<Load<'_>>) -> Result<Vec<Cost>> {
    let mut turns = vec![Vec::new(); loads.len()];
    for _ in 0..bench.options.rounds {
        for (load, turns) in loads.iter_mut().zip(&mut turns) {
            let end = Instant::now() + bench.turn();
            turns.push(load.run(|_| Instant::now() < end).await?);
        }
    }
    let medians = |turns: Vec<Cost>| Cost {
        cpu_per_object: median(turns.iter().map(|cost| cost.cpu_per_object)),
        p50: median(turns.iter().map(|cost| cost.p50)),
        p99: median(turns.iter().map(|cost| cost.p99)),
    };
    Ok(turns.into_iter().map(medians).collect())
}
