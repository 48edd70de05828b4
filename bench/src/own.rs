//! What a review of the user's own object costs.

use std::fs;

use anyhow::{Context, Result, bail};
use conversion_testbed::documents;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    Bench,
    load::{Load, Review, alternate},
    server_manifest,
    table::{self, compared},
};

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let mut objects = Vec::new();
    for file in &bench.options.files {
        objects.extend(documents(&fs::read_to_string(file).with_context(|| file.display().to_string())?)?);
    }
    let mut take = |kind: &str| {
        let found = objects.extract_if(.., |object: &mut Value| object["kind"] == kind).next();
        found.with_context(|| format!("no file of --files has a {kind}"))
    };
    let (crd, mut config) = (take("CustomResourceDefinition")?, take("CRDConversionConfig")?);
    let [first, second] = &objects[..] else { bail!("--files needs one object at two versions") };
    config["spec"]["webhookServerRef"] = json!({"name": "bench"});
    for manifest in [&server_manifest("bench"), &crd, &config] {
        bench.cluster.apply(manifest).await?;
    }
    let (servers, target) = (bench.contenders("bench", 1).await?, crd["metadata"]["name"].as_str().unwrap_or_default());

    table::start(
        "Your own object: server CPU for each, in µs",
        &["To, objects in a review", "Ours", "Peer's", "Ratio"],
    );
    for (count, (from, to)) in
        [1, 500].into_iter().flat_map(|count| [(count, (first, second)), (count, (second, first))])
    {
        let review = Review::at(target, from, to.clone(), count);
        let loads = try_join_all(servers.iter().map(|server| Load::new(server, review.clone(), 1))).await?;
        let costs = alternate(bench, loads).await?;
        let label = format!("{}, {count}", to["apiVersion"].as_str().unwrap_or_default());
        table::row(&label, compared(costs.iter().map(|cost| cost.cpu_per_object)));
    }
    Ok(())
}
