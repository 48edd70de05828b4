//! Whether ten times the input costs about ten times as much. Each size gets a process of its own.

use std::{fs, process::Command, time::Instant};

use anyhow::{Result, ensure};
use conversion_workloads::{ITEMS_IN_4_KB, ITEMS_IN_100_KB, Rules, Workload};

use crate::{
    Bench,
    costly::Kind,
    load::{Load, Review, alternate},
    server::{MEMORY_LIMIT_MIB, Server},
    table::{self, compared, median},
};

const MOST_GROWTH: f64 = 12.0;
/// Two idle replicas differ by about this much.
const LEAST_MIB: f64 = 1.0;

struct Rows {
    idle_mib: f64,
    missed: Vec<String>,
}

impl Rows {
    fn add(&mut self, label: &str, cpu_ms: [f64; 2], peak_mib: [f64; 2]) {
        let memory = peak_mib.map(|peak| (peak - self.idle_mib).max(LEAST_MIB));
        table::row(label, compared(cpu_ms).into_iter().chain(compared(memory)));
        let is_steep = [cpu_ms, memory].iter().any(|[once, tenfold]| *tenfold > once * MOST_GROWTH);
        if is_steep || peak_mib.iter().any(|peak| *peak >= MEMORY_LIMIT_MIB) {
            self.missed.push(label.to_owned());
        }
    }
}

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let configs = [
        ("Checking 4 patterns", [4, 40].map(Kind::patterns)),
        ("Checking 200 misspelt rules", [200, 2000].map(Kind::misspelt)),
        ("Checking 2,000 enum rows", [2000, 20_000].map(Kind::enum_rows)),
    ];
    // First, because a replica that ends would count among this process's children too.
    let checks = configs.iter().map(|(_, [once, tenfold])| Ok([validate(bench, once)?, validate(bench, tenfold)?]));
    let checks = checks.collect::<Result<Vec<_>>>()?;

    let columns = ["", "CPU, ms", "At ten times", "Ratio", "Memory, MiB", "At ten times", "Ratio"];
    table::start("Growth: CPU, and peak memory above an idle replica's", &columns);
    bench.install("idle", &[]).await?;
    let mut rows = Rows { idle_mib: bench.ours("idle", 0).await?.usage.peak_mib()?, missed: Vec::new() };
    let sizes = [ITEMS_IN_100_KB, 10 * ITEMS_IN_100_KB].map(|items| (Rules::Renames(2), items));
    reviews(bench, &mut rows, "A review of a 100 KB object", workloads(bench, "size", sizes).await?).await?;
    let rules = [50, 500].map(|count| (Rules::Renames(count), ITEMS_IN_4_KB));
    reviews(bench, &mut rows, "A review under 50 rules", workloads(bench, "rules", rules).await?).await?;

    let (mut cel, mut clashes) = (Vec::new(), Vec::new());
    for scale in [1, 10] {
        let kind = Kind::cel_per_item(&format!("cel-{scale}"));
        // Both sizes are within the budget and the room in annotations. `flood` has an object that is not.
        cel.push((replica(bench, &kind, true).await?, kind.read_of_numbers(5 * scale, 15)));
        let kind = Kind::ports(&format!("clash-{scale}"));
        let server = replica(bench, &kind, true).await?;
        let review = kind.read_after_clash(&server, 30 * scale).await?;
        clashes.push((server, review));
    }
    reviews(bench, &mut rows, "A review with costly CEL in 5 items", cel).await?;
    reviews(bench, &mut rows, "A review after an edit that clashes with 30 kept values", clashes).await?;

    for ((label, kinds), checks) in configs.iter().zip(checks) {
        let mut peaks = [0.0; 2];
        for (side, kind) in kinds.iter().enumerate() {
            peaks[side] = replica(bench, kind, checks[side].is_valid).await?.usage.peak_mib()?;
        }
        rows.add(label, checks.map(|check| check.cpu_ms), peaks);
    }
    starts(bench, &mut rows).await?;
    ensure!(rows.missed.is_empty(), "grew over {MOST_GROWTH} times, or past the memory limit: {:?}", rows.missed);
    Ok(())
}

async fn replica(bench: &Bench<'_>, kind: &Kind, is_valid: bool) -> Result<Server> {
    kind.install(bench, &kind.name).await?;
    bench.ours(&kind.name, is_valid.into()).await
}

async fn workloads(bench: &Bench<'_>, name: &str, cases: [(Rules, usize); 2]) -> Result<Vec<(Server, Review)>> {
    let mut sides = Vec::new();
    for (side, (rules, items)) in cases.into_iter().enumerate() {
        let workload = Workload::new(format!("{name}-{side}"), rules);
        bench.install(&workload.name, std::slice::from_ref(&workload)).await?;
        sides.push((bench.ours(&workload.name, 1).await?, Review::of_read(&workload, items, 1)));
    }
    Ok(sides)
}

async fn reviews(bench: &Bench<'_>, rows: &mut Rows, label: &str, sides: Vec<(Server, Review)>) -> Result<()> {
    let mut loads = Vec::new();
    for (server, review) in &sides {
        loads.push(Load::new(server, review.clone(), 1).await?);
    }
    let costs = alternate(bench, loads).await?;
    let peaks = [sides[0].0.usage.peak_mib()?, sides[1].0.usage.peak_mib()?];
    rows.add(label, [0, 1].map(|side| costs[side].cpu_per_object / 1000.0), peaks);
    Ok(())
}

struct Check {
    cpu_ms: f64,
    is_valid: bool,
}

/// Runs `convctl validate` for a turn.
fn validate(bench: &Bench<'_>, kind: &Kind) -> Result<Check> {
    let [config, crd] = ["config.json", "crd.json"].map(|name| bench.cluster.scratch_dir().join(name));
    fs::write(&config, kind.config("bench").to_string())?;
    fs::write(&crd, kind.crd().to_string())?;
    let mut command = Command::new(&bench.cluster.product().convctl);
    command.args(["validate", "-o", "json", "-c"]).arg(config).arg("--crd").arg(crd);
    let (before, end, mut runs) = (children_cpu_ms()?, Instant::now() + bench.turn(), 0.0);
    loop {
        let output = command.output()?;
        ensure!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
        runs += 1.0;
        if Instant::now() >= end {
            return Ok(Check { cpu_ms: (children_cpu_ms()? - before) / runs, is_valid: output.status.success() });
        }
    }
}

fn children_cpu_ms() -> Result<f64> {
    let stat = procfs::process::Process::myself()?.stat()?;
    Ok(f64::from(u32::try_from((stat.cutime + stat.cstime).cast_unsigned() * 1000 / procfs::ticks_per_second())?))
}

async fn starts(bench: &Bench<'_>, rows: &mut Rows) -> Result<()> {
    let (mut cpu, mut peaks) = ([0.0; 2], [0.0; 2]);
    for (side, count) in [20, 200].into_iter().enumerate() {
        let workloads: Vec<_> =
            (0..count).map(|number| Workload::new(format!("many-{number}"), Rules::Strategies)).collect();
        bench.install("many", &workloads).await?;
        let mut starts = Vec::new();
        for _ in 0..bench.options.rounds {
            let server = bench.ours("many", count).await?;
            starts.push((server.usage.cpu()?.as_secs_f64() * 1000.0, server.usage.peak_mib()?));
        }
        cpu[side] = median(starts.iter().map(|start| start.0));
        peaks[side] = median(starts.iter().map(|start| start.1));
    }
    rows.add("A start with 20 configs", cpu, peaks);
    Ok(())
}
