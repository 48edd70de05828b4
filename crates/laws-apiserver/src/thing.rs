//! One history's object, in the apiserver and in the stand-in.

use std::{rc::Rc, vec};

use anyhow::{Context, Result, anyhow, bail};
use conversion_laws::{
    Breach, Change, Counts, Exchange, History, Kind, Request, Run, StandIn, Step, VERSIONS, Verb, Write, explain,
    managers_of, search,
};
use http::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::installation::{Installation, PLURAL};

pub struct Thing {
    seed: u64,
    steps: vec::IntoIter<Step>,
    run: Run,
}

impl Thing {
    pub fn new(seed: u64, kind: Rc<Kind>) -> Self {
        Self { seed, steps: History::draw(seed).steps.into_iter(), run: Run::new(kind, &format!("thing-{seed}")) }
    }

    pub fn describe(&self) -> String {
        format!("seed {}", self.seed)
    }

    pub fn counts(self) -> Counts {
        Counts { histories: 1, ..self.run.counts }
    }

    fn explain(&self, breach: &Breach) -> anyhow::Error {
        let (_, breaches) = search(self.seed..self.seed + 1, 1);
        let in_process = breaches.first().map_or("the history holds".to_owned(), |&seed| explain(seed));
        anyhow!("{}: {}\nIn process: {in_process}", breach.summary, breach.details.join("; "))
    }

    pub async fn write_until_change(&mut self, installation: &Installation<'_>) -> Result<()> {
        while let Some(Step::Write(write)) = self.steps.next() {
            self.write(installation, &write).await?;
        }
        Ok(())
    }

    async fn write(&mut self, installation: &Installation<'_>, write: &Write) -> Result<()> {
        let Some(Exchange { request, twin }) =
            self.run.clone().write(write, 0).map_err(|breach| self.explain(&breach))?
        else {
            return self.run.write(write, 0).map(drop).map_err(|breach| self.explain(&breach));
        };
        if let Some((before, manifest, after)) = twin {
            installation.twin.check_apply(request.manager, &before, &manifest, &after).await?;
        }
        let reply = send(installation, &self.run.name, &request).await.with_context(|| format!("{request:?}"))?;
        self.run.stand_in.uid = text(&reply["metadata"]["uid"]);
        let real = self.read(installation).await?;
        let mut differences = Vec::new();
        // The apiserver visits the managers' versions in an order of its own choosing.
        for order in 0..StandIn::ORDERS {
            let mut run = self.run.clone();
            run.write(write, order).map_err(|breach| self.explain(&breach))?;
            differences = differences_from(&run, &real)?;
            if differences.is_empty() {
                run.stand_in.resource_version = text(&reply["metadata"]["resourceVersion"]);
                self.run = run;
                return Ok(());
            }
        }
        let before = json!(self.run.stand_in.stored);
        bail!("the apiserver and the stand-in differ after {request:?}\nto {before}\n{}", differences.join("\n"))
    }

    /// Takes the stand-in through a change that the cluster has been through, and compares the two.
    ///
    /// A migration is the product's own, so the model judges what that has stored.
    pub async fn change(&mut self, installation: &Installation<'_>, change: &Change, next: Rc<Kind>) -> Result<()> {
        let mut run = self.run.clone();
        run.change(change, next.clone()).map_err(|breach| self.explain(&breach))?;
        let Some(stored) = run.stand_in.stored.clone() else {
            self.run = run;
            return Ok(());
        };
        let clears_managers = matches!(change, Change::Unserve { .. });
        if clears_managers {
            let patch = json!({"metadata": {"managedFields": stored["metadata"]["managedFields"]}});
            installation.thing(next.world.storage, &run.name).patch(&patch).await?;
        }
        if clears_managers || change.migrates_first() || change.migrates_afterwards(&self.run.kind.world) {
            let stored =
                installation.cluster.stored(&installation.group, PLURAL, &format!("default/{}", run.name)).await?;
            self.run.change_as_stored(change, next, stored).map_err(|breach| self.explain(&breach))?;
        } else {
            self.run = run;
        }
        let real = self.read(installation).await?;
        let differences = differences_from(&self.run, &real)?;
        if !differences.is_empty() {
            bail!("the apiserver and the stand-in differ\n{}", differences.join("\n"));
        }
        self.run.stand_in.resource_version = text(&real[0]["metadata"]["resourceVersion"]);
        Ok(())
    }

    /// At each served version.
    async fn read(&self, installation: &Installation<'_>) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for version in self.run.kind.world.served() {
            objects.push(installation.thing(version, &self.run.name).get().await?);
        }
        Ok(objects)
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

async fn send(installation: &Installation<'_>, name: &str, request: &Request) -> Result<Value> {
    let (method, content_type) = match request.verb {
        Verb::Create => (Method::POST, "application/json"),
        Verb::Update => (Method::PUT, "application/json"),
        Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Verb::JsonPatch => (Method::PATCH, "application/json-patch+json"),
        Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
    };
    let collection = format!("/apis/{}/{}/namespaces/default/{PLURAL}", installation.group, VERSIONS[request.version]);
    let path = match (request.verb, request.is_status) {
        (Verb::Create, _) => collection,
        (_, false) => format!("{collection}/{name}"),
        (_, true) => format!("{collection}/{name}/status"),
    };
    let force = if request.verb == Verb::Apply { "&force=true" } else { "" };
    let head = http::Request::builder().method(method).uri(format!("{path}?fieldManager={}{force}", request.manager));
    let request = head.header(CONTENT_TYPE, content_type).body(serde_json::to_vec(&request.body)?)?;
    Ok(installation.client().request(request).await?)
}

/// For each version that differs, the patch that would make the stand-in's object the real one.
fn differences_from(run: &Run, real: &[Value]) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    for (version, real) in run.kind.world.served().zip(real) {
        let expected = run.read(version).map_err(|breach| anyhow!("{breach:?}"))?;
        let patch = json_patch::diff(&comparable(&expected), &comparable(real));
        if !patch.is_empty() {
            differences.push(format!("at {}: {patch}", VERSIONS[version]));
        }
    }
    Ok(differences)
}

fn comparable(object: &Value) -> Value {
    let mut comparable = object.clone();
    let metadata = &mut comparable["metadata"];
    (metadata["resourceVersion"], metadata["creationTimestamp"]) = (Value::Null, Value::Null);
    metadata["managedFields"] =
        managers_of(object).iter().map(|manager| (manager.to_string(), manager.fields_v1())).collect();
    comparable
}
