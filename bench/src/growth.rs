//! Whether ten times the input costs about ten times as much. Each size gets a process of its own.

use anyhow::Result;
use conversion_workloads::{ITEMS_IN_4_KB, ITEMS_IN_100_KB, Rules, Workload};

use crate::{
    Bench,
    load::{Load, Review, alternate},
    server::Server,
    table::{self, compared, median},
};

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let columns = ["", "CPU, ms", "At ten times", "Ratio", "Memory, MiB", "At ten times", "Ratio"];
    table::start("Growth: CPU, and peak memory above an idle replica's", &columns);
    bench.install("idle", &[]).await?;
    let idle = bench.ours("idle", 0).await?.usage.peak_mib()?;
    let sizes = [ITEMS_IN_100_KB, 10 * ITEMS_IN_100_KB].map(|items| (Rules::Renames(2), items));
    reviews(bench, "size", "A review of a 100 KB object", sizes, idle).await?;
    let rules = [50, 500].map(|count| (Rules::Renames(count), ITEMS_IN_4_KB));
    reviews(bench, "rules", "A review under 50 rules", rules, idle).await?;
    starts(bench, idle).await
}

async fn reviews(bench: &Bench<'_>, name: &str, label: &str, cases: [(Rules, usize); 2], idle: f64) -> Result<()> {
    let mut sides: Vec<(Server, Review)> = Vec::new();
    for (side, (rules, items)) in cases.into_iter().enumerate() {
        let workload = Workload::new(format!("{name}-{side}"), rules);
        bench.install(&workload.name, std::slice::from_ref(&workload)).await?;
        sides.push((bench.ours(&workload.name, 1).await?, Review::of_read(&workload, items, 1)));
    }
    let mut loads = Vec::new();
    for (server, review) in &sides {
        loads.push(Load::new(server, review.clone(), 1).await?);
    }
    let cpu = compared(alternate(bench, loads).await?.iter().map(|cost| cost.cpu_per_object / 1000.0));
    let memory = sides.iter().map(|(server, _)| Ok(server.usage.peak_mib()? - idle)).collect::<Result<Vec<_>>>()?;
    table::row(label, cpu.into_iter().chain(compared(memory)));
    Ok(())
}

async fn starts(bench: &Bench<'_>, idle: f64) -> Result<()> {
    let (mut cpu, mut memory) = ([0.0; 2], [0.0; 2]);
    for (side, count) in [20, 200].into_iter().enumerate() {
        let workloads: Vec<_> =
            (0..count).map(|number| Workload::new(format!("many-{number}"), Rules::Strategies)).collect();
        bench.install("many", &workloads).await?;
        let mut starts = Vec::new();
        for _ in 0..bench.options.rounds {
            let server = bench.ours("many", count).await?;
            starts.push((server.usage.cpu()?.as_secs_f64() * 1000.0, server.usage.peak_mib()? - idle));
        }
        cpu[side] = median(starts.iter().map(|start| start.0));
        memory[side] = median(starts.iter().map(|start| start.1));
    }
    table::row("A start with 20 configs", compared(cpu).into_iter().chain(compared(memory)));
    Ok(())
}
