//! What a case does and expects. A step's verb names a version, unless it says otherwise here.
//!
//! | Verb | Does |
//! |---|---|
//! | `create`, `apply` | Sends `spec` and `metadata`. An apply is forced, by the manager in `as`. |
//! | `patch` | A merge patch, or with `ops` a JSON patch. With `status`, it goes to `/status`. |
//! | `update` | Reads, merges as `patch` would, and sends a PUT. |
//! | `kubectl` | A client-side apply: of the manifest or, with `exported`, of the object as it is read. |
//! | `change` | Merges its value into the [setup](super::setup). |
//! | `reads` | Expects `spec`, `status`, or a spec in `oneOf`. |
//! | `lists` | Expects the `names`. |
//! | `owns` | Expects the named manager to own exactly the `fields` of `spec`. |
//! | `warns`, `quiet` | Expects one of the config's warnings, or none, to have this text. |
//!
//! `name` picks an object, `only` the converters for which the step runs, and `times` repeats it. `refused` is part of
//! the error that it must meet, and `keeps` lists JSON pointers into the stored object that it must leave as they are.
//! `{filler: N}` stands for a text of that length.

use anyhow::{Context, Result, bail, ensure};
use e2e::{Shell, eventually};
use hyper::{Method, Request, header};
use serde_json::{Value, json};

use super::{items, merge, setup::Lockers, text};

const VERBS: [&str; 11] =
    ["create", "apply", "patch", "update", "kubectl", "change", "reads", "lists", "owns", "warns", "quiet"];
const OPTIONS: [&str; 14] = [
    "spec", "metadata", "status", "as", "ops", "exported", "oneOf", "names", "fields", "name", "only", "times",
    "refused", "keeps",
];

impl Lockers<'_> {
    /// Goes on after a step has failed, since later ones may show more, or tidy up.
    pub async fn run(&mut self, steps: &Value) -> Result<()> {
        ensure!(!items(steps).is_empty(), "there are no steps");
        let mut failures = Vec::new();
        for (index, step) in items(steps).iter().enumerate() {
            if step.get("only").is_some_and(|only| !items(only).contains(&self.setup["under"])) {
                continue;
            }
            for _ in 0..step["times"].as_u64().unwrap_or(1) {
                let Err(error) = self.check(&filled(step)).await else { continue };
                failures.push(format!("step {}, {step}: {:.900}", index + 1, format!("{error:#}")));
                if failures.len() == 1 {
                    failures
                        .push(format!("  stored: {:.3000}", self.stored(step).await.unwrap_or_default().to_string()));
                }
                break;
            }
        }
        ensure!(failures.is_empty(), "\n  {}", failures.join("\n  "));
        Ok(())
    }

    async fn stored(&self, step: &Value) -> Result<Value> {
        self.bed.stored(&self.group(), "lockers", &format!("default/{}", name(step))).await
    }

    async fn check(&mut self, step: &Value) -> Result<()> {
        let before = if step.get("keeps").is_some() { self.stored(step).await? } else { Value::Null };
        match (self.perform(step).await, step["refused"].as_str()) {
            (outcome, None) => outcome?,
            (Ok(()), Some(_)) => bail!("it was not refused"),
            (Err(error), Some(reason)) => ensure!(format!("{error:#}").contains(reason), "{error:#}"),
        }
        for pointer in items(&step["keeps"]).iter().map(text) {
            let was = before.pointer(pointer).with_context(|| format!("nothing was stored at {pointer}"))?;
            let is = self.stored(step).await?.pointer(pointer).cloned().unwrap_or_default();
            ensure!(is == *was, "the stored {pointer} went from {was} to {is}");
        }
        Ok(())
    }

    async fn perform(&mut self, step: &Value) -> Result<()> {
        let keys = step.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let verbs: Vec<_> = keys.filter(|key| !OPTIONS.contains(key)).collect();
        let &[verb] = verbs.as_slice() else { bail!("a step has one of {VERBS:?}, not {verbs:?}") };
        let (version, name) = (text(&step[verb]), name(step));
        let locker = self.locker(version, name);
        let mut parts = step.clone();
        parts.as_object_mut().unwrap().retain(|key, _| ["spec", "metadata", "status"].contains(&key.as_str()));
        let merged = |mut object: Value| {
            merge(&mut object, &parts);
            object
        };
        let path = locker.path() + if step.get("status").is_some() { "/status" } else { "" };
        match verb {
            "create" => locker.create(&merged(self.manifest(version, name))).await.map(drop),
            "apply" => {
                let manager = step["as"].as_str().unwrap_or("pipeline");
                locker.apply_as(manager, &merged(self.manifest(version, name))).await.map(drop)
            }
            "patch" => match step.get("ops") {
                Some(ops) => self.send(Method::PATCH, &path, "application/json-patch+json", ops).await,
                None => self.send(Method::PATCH, &path, "application/merge-patch+json", &parts).await,
            },
            "update" => self.send(Method::PUT, &path, "application/json", &merged(locker.get().await?)).await,
            "kubectl" => {
                let mut file = self.manifest(version, name);
                if step["exported"] == true {
                    let live = locker.get().await?;
                    let annotations = &live["metadata"]["annotations"];
                    merge(&mut file, &json!({"metadata": {"annotations": annotations}, "spec": live["spec"]}));
                }
                self.apply_with_kubectl(&merged(file)).await
            }
            "change" => self.change(&step[verb]).await,
            "reads" => expect_parts(&locker.get().await?, step),
            "lists" => {
                let names: Value = locker.siblings().await?.iter().map(|it| it["metadata"]["name"].clone()).collect();
                ensure!(names == step["names"], "it lists {names}");
                Ok(())
            }
            "owns" => {
                let live = self.stored(step).await?;
                let entries = items(&live["metadata"]["managedFields"]).iter().filter(|it| it["manager"] == step[verb]);
                let owned = entries.filter_map(|entry| entry["fieldsV1"]["f:spec"].as_object()).flatten();
                let owned: Value = owned.filter_map(|(key, _)| key.strip_prefix("f:")).collect();
                ensure!(owned == step["fields"], "it owns {owned}");
                Ok(())
            }
            "warns" | "quiet" => {
                let warnings = warnings(&self.live_config().get().await?["status"]);
                let is_given = warnings.iter().any(|warning| warning.contains(text(&step[verb])));
                ensure!(is_given == (verb == "warns"), "the warnings are {warnings:?}");
                Ok(())
            }
            _ => bail!("a step has one of {VERBS:?}"),
        }
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<()> {
        let request = Request::builder().method(method).uri(format!("{path}?fieldManager=controller"));
        let request = request.header(header::CONTENT_TYPE, content_type).body(serde_json::to_vec(body)?)?;
        Ok(self.bed.client().request::<Value>(request).await.map(drop)?)
    }

    async fn apply_with_kubectl(&self, manifest: &Value) -> Result<()> {
        let home = format!("{}-{}", self.group(), self.stored(&json!({})).await?["metadata"]["generation"]);
        let shell = Shell::new(self.bed, &home)?;
        shell.write("locker.json", manifest)?;
        eventually("kubectl to find the kind", async || {
            shell.run("kubectl get -f locker.json").await?.exits(0).map(drop)
        })
        .await?;
        shell.run("kubectl apply --validate=false --openapi-patch=false -f locker.json").await?.exits(0).map(drop)
    }
}

fn name(step: &Value) -> &str {
    step["name"].as_str().unwrap_or("it")
}

fn expect_parts(live: &Value, step: &Value) -> Result<()> {
    let expected: Vec<_> = ["spec", "status", "oneOf"].into_iter().filter(|part| step.get(part).is_some()).collect();
    ensure!(!expected.is_empty(), "the step expects nothing");
    for part in expected {
        match part {
            "oneOf" => ensure!(items(&step[part]).contains(&live["spec"]), "its spec is {}", live["spec"]),
            _ => ensure!(live[part] == step[part], "its {part} is {}", live[part]),
        }
    }
    Ok(())
}

/// Of a config, its spokes and their rules.
fn warnings(status: &Value) -> Vec<String> {
    let inner = items(&status["spokeStatuses"]).iter().chain(items(&status["ruleResults"])).flat_map(warnings);
    items(&status["warnings"]).iter().map(|warning| text(warning).to_owned()).chain(inner).collect()
}

fn filled(value: &Value) -> Value {
    match (value.as_object(), value["filler"].as_u64()) {
        (_, Some(length)) => "x".repeat(length.try_into().unwrap()).into(),
        (Some(fields), _) => fields.iter().map(|(key, field)| (key.clone(), filled(field))).collect(),
        _ => value.clone(),
    }
}
