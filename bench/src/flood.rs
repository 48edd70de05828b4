//! One replica with default flags under abuse, while a well-behaved client goes on sending small reviews.

use std::{cell::Cell, collections::BTreeMap, sync::LazyLock};

use anyhow::{Result, ensure};
use conversion_testbed::http::Connection;
use conversion_workloads::{ITEMS_IN_4_KB, Rules, Workload};
use futures::future::try_join_all;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    runtime::{Builder, Runtime},
};

use crate::{
    Bench,
    load::{Load, Review},
    server::Server,
    table,
};

const ITEMS_IN_20_KB: usize = 170;
/// More than a listener keeps open.
const HOARDED_CONNECTIONS: usize = 3000;
/// The most of a body that the server holds without counting it.
const STALLED_BYTES: usize = 32 << 10;
/// The chart's limit for a replica.
const MEMORY_LIMIT_MIB: f64 = 256.0;

/// Moves and checks the large reviews, or that work would count as the small ones' latency.
static ASIDE: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can start"));

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let workload = Workload::new("flood", Rules::Preserving);
    bench.install("bench", std::slice::from_ref(&workload)).await?;
    let server = bench.ours("bench", 1).await?;
    let small = Review::of_read(&workload, ITEMS_IN_4_KB, 1);
    let columns = ["Meanwhile", "Outcome", "Small reviews' p50, µs", "p99, µs", "Peak memory so far, MiB"];
    table::start("Floods", &columns);

    let rest = async {
        tokio::time::sleep(bench.turn()).await;
        Ok("-".to_owned())
    };
    observe(&server, &small, "Nothing", rest).await?;
    for (clients, objects) in [(1, 5000), (8, 5000), (1, 3000), (8, 3000), (64, 150)] {
        let large = Review::of_read(&workload, ITEMS_IN_20_KB, objects);
        let label = format!("{clients} × 3 reviews of {objects} objects, {} MB", large.body.len() / 1_000_000);
        observe(&server, &small, &label, flood(&server, &large, clients)).await?;
    }
    observe(&server, &small, "Slow and idle clients", Box::pin(hoard(&server, &small))).await
}

/// Runs `abuse`, and fails unless every small review beside it is answered rightly.
async fn observe(
    server: &Server,
    small: &Review,
    label: &str,
    abuse: impl Future<Output = Result<String>>,
) -> Result<()> {
    let (mut load, is_over) = (Load::new(server, small.clone(), 1).await?, Cell::new(false));
    let abuse = async {
        let outcome = abuse.await;
        is_over.set(true);
        outcome
    };
    let (cost, outcome) = tokio::try_join!(load.run(|_| !is_over.get()), abuse)?;
    let peak = server.usage.peak_mib()?;
    table::row(&format!("{label} | {outcome}"), [cost.p50, cost.p99, peak].map(Some));
    ensure!(peak < MEMORY_LIMIT_MIB, "a pod would have been killed");
    Ok(())
}

/// Returns how many reviews got each HTTP status.
async fn flood(server: &Server, review: &Review, clients: usize) -> Result<String> {
    let client = async || {
        let mut statuses = Vec::new();
        for _ in 0..3 {
            // A connection each: hyper's client can stall on one where a refusal overtook its request.
            let (stream, review) = (server.handshake().await?, review.clone());
            let exchange = ASIDE.spawn(async move {
                let reply = Connection::over(stream).await?.post(&review.path, review.body.clone()).await?;
                let status = reply.status;
                if !matches!(status, 413 | 429) {
                    review.check(&reply.ok()?)?;
                }
                anyhow::Ok(status)
            });
            statuses.push(exchange.await??);
        }
        anyhow::Ok(statuses)
    };
    let mut counts = BTreeMap::<u16, u32>::new();
    for status in try_join_all((0..clients).map(|_| client())).await?.concat() {
        *counts.entry(status).or_default() += 1;
    }
    ensure!(counts.keys().any(|status| *status != 429), "every review was told to try again");
    Ok(counts.iter().map(|(status, count)| format!("{count} × {status}")).collect::<Vec<_>>().join(", "))
}

/// Opens connections that say nothing, and then ones that stall in a body. A newcomer must still be answered.
async fn hoard(server: &Server, small: &Review) -> Result<String> {
    let (path, body) = (&small.path, " ".repeat(STALLED_BYTES));
    let request = format!("POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Length: 3000000\r\n\r\n{body}");
    let (mut silent, mut stalled) = (Vec::new(), Vec::new());
    for _ in 0..HOARDED_CONNECTIONS {
        silent.push(TcpStream::connect(server.address).await?);
    }
    for _ in 0..HOARDED_CONNECTIONS {
        let mut stream = server.handshake().await?;
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        stalled.push(stream);
    }
    small.check(&small.send(&mut server.connect().await?).await?)?;
    Ok(format!("{} connections; a new client is answered", silent.len() + stalled.len()))
}
