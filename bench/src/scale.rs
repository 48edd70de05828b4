//! The operator with many configs over ten servers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Object, Operator, eventually};
use conversion_workloads::{Rules, Workload};
use futures::{StreamExt, TryStreamExt};
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::time::{interval, timeout};

use crate::{Bench, server::Usage, server_manifest, table, wait::promptly};

const SERVERS: usize = 10;
const CONFIGS: [usize; 2] = [10, 1000];
const EDITS: u32 = 10;
/// Long enough for all that an edit sets off. The edits together span one round of the operator's own polling.
const EDIT_INTERVAL: Duration = Duration::from_secs(3);
/// The operator counts as settled once it has made no pass for this long.
const QUIET: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_mins(20);

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let operator = Operator::start(&bench.cluster, &[]).await?;
    let usage = Usage::of(&operator.process)?;
    let server = |number: usize| format!("server-{}", number % SERVERS);
    for number in 0..SERVERS {
        bench.cluster.apply(&server_manifest(&server(number))).await?.wait_for_condition("Ready", "True").await?;
    }
    let workload = |number: usize| Workload::new(format!("kind-{number}"), Rules::Strategies);

    let columns = [
        "Configs",
        "Seconds until all are Applied",
        "Operator's CPU for that, s",
        "Its requests for each config",
        "Its peak memory, MiB",
        "A replica's seconds to ready",
        "Its memory, MiB",
        "One edit: seconds",
        "Operator's CPU, ms",
        "Replica's CPU, ms",
        "Operator's requests",
    ];
    table::start(&format!("Scale, over {SERVERS} servers"), &columns);
    let mut present = 0;
    for count in CONFIGS {
        let new = std::mem::replace(&mut present, count)..count;
        bench.apply_all(new.clone().map(|number| workload(number).crd())).await?;
        let (added, requests_before) = (u32::try_from(new.len())?, requests(bench)?);
        let (started, cpu_before) = (Instant::now(), usage.cpu()?);
        let configs = bench.apply_all(new.map(|number| workload(number).config(&server(number))));
        timeout(DEADLINE, async { tokio::try_join!(configs, all_applied(bench, count)) }).await??;
        let mut figures = vec![started.elapsed().as_secs_f64(), usage.cpu()?.saturating_sub(cpu_before).as_secs_f64()];
        settle(&operator).await?;
        figures.push((requests(bench)? - requests_before) / f64::from(added));

        let replica = bench.ours(&server(0), count / SERVERS).await?;
        figures.extend([usage.peak_mib()?, replica.time_to_ready.as_secs_f64(), replica.usage.resident_mib()?]);
        let config = Object::of(bench.cluster.client(), &workload(0).config(&server(0)))?;
        figures.extend(edits(bench, &config, [&usage, &replica.usage]).await?);
        table::row(&count.to_string(), figures.into_iter().map(Some));
    }
    Ok(())
}

/// How many the operator has made so far.
fn requests(bench: &Bench<'_>) -> Result<f64> {
    let calls = bench.cluster.api_calls()?;
    Ok(u32::try_from(calls.iter().filter(|call| call.user == Operator::USER && call.verb != "watch").count())?.into())
}

/// Follows a watch: polling a list of this size would be a load of its own.
async fn all_applied(bench: &Bench<'_>, count: usize) -> Result<()> {
    let kind = kube::core::GroupVersionKind::gvk("terasky.com", "v1alpha1", "CRDConversionConfig");
    let configs =
        Api::<kube::api::DynamicObject>::all_with(bench.cluster.client(), &kube::api::ApiResource::from_gvk(&kind));
    let mut changes = watcher(configs, watcher::Config::default()).default_backoff().applied_objects().boxed();
    let mut applied = std::collections::HashSet::new();
    while applied.len() < count {
        let config =
            changes.try_next().await.ok().flatten().filter(|config| config.data["status"]["phase"] == "Applied");
        applied.extend(config.map(|config| config.metadata.name));
    }
    Ok(())
}

/// The mean cost of a change to one config's rules: seconds until it is wired, each process's CPU, and requests. What
/// is spent in as long a time without changes is taken off.
async fn edits(bench: &Bench<'_>, config: &Object, processes: [&Usage; 2]) -> Result<Vec<f64>> {
    let totals = || {
        let [operator, replica] = [processes[0].cpu()?, processes[1].cpu()?].map(|cpu| cpu.as_secs_f64() * 1e3);
        anyhow::Ok([operator, replica, requests(bench)?])
    };
    let (mut beat, mut waited) = (interval(EDIT_INTERVAL), Duration::ZERO);
    beat.tick().await;
    let before = totals()?;
    for _ in 0..EDITS {
        waited += edit(config).await?;
        beat.tick().await;
    }
    let between = totals()?;
    for _ in 0..EDITS {
        beat.tick().await;
    }
    let after = totals()?;
    let spent = [0, 1, 2].map(|figure| (between[figure] - before[figure]) - (after[figure] - between[figure]));
    Ok([waited.as_secs_f64()].into_iter().chain(spent).map(|total| total / f64::from(EDITS)).collect())
}

/// Reorders the rules, and returns the time until the target is wired to them.
async fn edit(config: &Object) -> Result<Duration> {
    let mut live = config.get().await?;
    let mut spokes = live["spec"]["spokes"].take();
    spokes[0]["rules"].as_array_mut().context("the config has no rules")?.rotate_left(1);
    let started = Instant::now();
    config.patch(&json!({"spec": {"spokes": spokes}})).await?;
    let is_rewired = async || {
        ensure!(config.get().await?["status"]["wiring"] != live["status"]["wiring"]);
        Ok(())
    };
    timeout(DEADLINE, promptly(is_rewired)).await?;
    Ok(started.elapsed())
}

async fn settle(operator: &Operator) -> Result<()> {
    let passes = async || {
        let metrics = operator.metrics().await?;
        let counts = metrics.lines().filter(|line| line.starts_with("controller_runtime_reconcile_total"));
        Ok::<_, anyhow::Error>(counts.map(str::to_owned).collect::<std::collections::BTreeSet<_>>())
    };
    eventually("the operator to settle", async || {
        let before = passes().await?;
        tokio::time::sleep(QUIET).await;
        ensure!(passes().await? == before, "it is still making passes");
        Ok(())
    })
    .await
}
