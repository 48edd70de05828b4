//! What a review costs.

use std::time::Instant;

use anyhow::Result;
use conversion_workloads::{ITEMS_IN_4_KB, ITEMS_IN_100_KB, Rules, Version, Workload};
use futures::future::try_join_all;

use crate::{
    Bench,
    load::{Load, Review, alternate},
    table::{self, compared},
};

/// A cache of this many objects warms up with one review for each, in series.
const WARM_UP: usize = 50_000;

pub async fn against_peer(bench: &Bench<'_>) -> Result<()> {
    let workloads = [("renames", Rules::Renames(2)), ("strategies", Rules::Strategies), ("cel", Rules::Cel)]
        .map(|(name, rules)| Workload::new(name, rules));
    bench.install("bench", &workloads).await?;
    let servers = bench.contenders("bench", workloads.len()).await?;

    let columns =
        ["Rules, object, objects in a review, connections", "Our CPU", "Peer's", "Ratio", "Our p99", "Peer's", "Ratio"];
    table::start("Reviews: server CPU for each object, and latency, in µs", &columns);
    let small = [(1, 1), (1, 25), (500, 1)]
        .into_iter()
        .flat_map(|shape| workloads.iter().map(move |workload| (workload, ITEMS_IN_4_KB, shape)));
    let large = [(1, 1), (1, 25), (500, 1)].map(|shape| (&workloads[0], ITEMS_IN_100_KB, shape));
    for (workload, items, (objects, connections)) in small.chain(large) {
        let review = Review::of_read(workload, items, objects);
        let label =
            format!("{}, {} KB, {objects}, {connections}", workload.name, (review.body.len() / objects + 500) / 1000);
        let loads = servers.iter().map(|server| Load::new(server, review.clone(), connections));
        let costs = alternate(bench, try_join_all(loads).await?).await?;
        let cpu = compared(costs.iter().map(|cost| cost.cpu_per_object));
        table::row(&label, cpu.into_iter().chain(compared(costs.iter().map(|cost| cost.p99))));
    }

    table::start("A cache's warm-up, in seconds", &["", "Ours", "Peer's", "Ratio"]);
    let mut seconds = Vec::new();
    for server in &servers {
        let mut load = Load::new(server, Review::of_read(&workloads[0], ITEMS_IN_4_KB, 1), 1).await?;
        let started = Instant::now();
        load.run(|sent| sent < WARM_UP).await?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    table::row(&format!("{WARM_UP} reviews of one object, in series"), compared(seconds));
    Ok(())
}

pub async fn preservation(bench: &Bench<'_>) -> Result<()> {
    let workloads = [Workload::new("dropping", Rules::Dropping), Workload::new("preserving", Rules::Preserving)];
    let [dropping, preserving] = &workloads;
    bench.install("bench", &workloads[..1]).await?;
    bench.install("preserving", &workloads[1..]).await?;
    let (servers, server) = (bench.contenders("bench", 1).await?, bench.ours("preserving", 1).await?);
    let read = Review::of_read(preserving, ITEMS_IN_4_KB, 1);
    let view = read.check(&read.send(&mut server.connect().await?).await?)?;
    let mut truncated = dropping.object(Version::V2, ITEMS_IN_4_KB);
    truncated["spec"] = Workload::new("", Rules::Renames(2)).object(Version::V2, ITEMS_IN_4_KB)["spec"].take();

    table::start(
        "Preservation of five fields: server CPU for each 4 KB object, in µs",
        &["", "Dropped", "Preserved", "Ratio", "Dropped by the peer", "Times our preserving"],
    );
    for objects in [1, 500] {
        let reads = workloads.each_ref().map(|workload| Review::of_read(workload, ITEMS_IN_4_KB, objects));
        let writes = [
            Review::new(dropping, &dropping.object(Version::V1, ITEMS_IN_4_KB), truncated.clone(), objects),
            Review::new(preserving, &view, preserving.object(Version::V2, ITEMS_IN_4_KB), objects),
        ];
        for (what, [dropped, preserved]) in [("Hiding", reads), ("Restoring", writes)] {
            let mut loads = vec![Load::new(&server, preserved, 1).await?];
            loads.extend(try_join_all(servers.iter().map(|server| Load::new(server, dropped.clone(), 1))).await?);
            let cpu: Vec<_> = alternate(bench, loads).await?.iter().map(|cost| cost.cpu_per_object).collect();
            let [_, peer, times] = compared([cpu[0]].into_iter().chain(cpu.get(2).copied()));
            table::row(
                &format!("{what}, reviews of {objects}"),
                compared([cpu[1], cpu[0]]).into_iter().chain([peer, times]),
            );
        }
    }
    Ok(())
}
