//! One replica with default flags under abuse, while a well-behaved client goes on sending small reviews.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::http::Connection;
use conversion_workloads::{ITEMS_IN_4_KB, Rules, Workload};
use futures::future::try_join_all;
use tokio::{
    runtime::{Builder, Runtime},
    time::{sleep, timeout},
};

use crate::{
    Bench,
    costly::Kind,
    load::{Load, PATIENCE, Review},
    server::{MEMORY_LIMIT_MIB, Server},
    stalls, table,
};

const ITEMS_IN_20_KB: usize = 170;
/// Of an object that needs the engine's full allowance of memory.
const MANY_ITEMS: usize = 80_000;
/// As the apiserver waits after a 429.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Moves and checks the large reviews, or that work would count as the small ones' latency.
static ASIDE: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(1)
        .enable_all()
        .build()
        .expect("a thread can start")
});

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let workload = Workload::new("flood", Rules::Preserving);
    bench.install("bench", std::slice::from_ref(&workload)).await?;
    let (cel, tenants) = (Kind::cel_per_item("cel"), ["a", "b", "c", "d"].map(Kind::ports));
    for kind in tenants.iter().chain([&cel]) {
        kind.install(bench, "bench").await?;
    }
    let server = bench.ours("bench", tenants.len() + 2).await?;
    let small = Review::of_read(&workload, ITEMS_IN_4_KB, 1);
    let columns = ["Meanwhile", "Outcome", "Small reviews' p50, µs", "p99, µs", "Peak memory so far, MiB"];
    table::start("Floods", &columns);

    let rest = async {
        sleep(bench.turn()).await;
        Ok("-".to_owned())
    };
    observe(&server, &small, "Nothing", rest).await?;
    observe(&server, &small, "Costly configs arrive", Box::pin(costly_configs(bench, &server))).await?;
    for (clients, objects) in [(1, 5000), (8, 5000), (1, 3000), (8, 3000), (8, 1200), (64, 150)] {
        let large = Review::of_read(&workload, ITEMS_IN_20_KB, objects);
        let label = format!("{clients} × 3 reviews of {objects} objects, {} MB", large.body.len() / 1_000_000);
        observe(&server, &small, &label, flood(&server, &large, clients)).await?;
    }

    let over_budget = cel.read_of_numbers(20, 3000);
    observe(&server, &small, "200 clients send CEL that is over budget", leave(bench, &server, &over_budget)).await?;
    println!("| They have left | At rest after {:.1} s | | | |", until_at_rest(&server).await?.as_secs_f64());
    let clash = tenants[0].read_after_clash(&server, 300).await?;
    observe(&server, &small, "8 × 3 reviews with 300 clashes", flood(&server, &clash, 8)).await?;
    let heavy = tenants.each_ref().map(|tenant| tenant.write_of_items(MANY_ITEMS));
    let all_heavy = async || Ok(try_join_all(heavy.iter().map(|review| answered(&server, review))).await?.join("; "));
    observe(&server, &small, &format!("Four targets get an object of {MANY_ITEMS} items"), all_heavy()).await?;

    let large = Review::of_read(&workload, ITEMS_IN_20_KB, 3000);
    let unread = async {
        let _unread = stalls::before_a_reply(&server, &large).await?;
        answered(&server, &large).await
    };
    observe(&server, &small, "A 61 MB reply is left unread, and another is asked for", Box::pin(unread)).await?;
    observe(&server, &small, "New connections during a review", Box::pin(crowd(&server, &heavy[0]))).await?;
    let everything = async {
        let _stalled = (stalls::silent(&server).await?, stalls::in_a_body(&server, &small).await?);
        let _unread = stalls::before_http2_replies(&server, &Review::of_read(&workload, ITEMS_IN_4_KB, 7)).await?;
        small.check(&small.send(&mut server.connect().await?).await?)?;
        let (large, heavy) = tokio::try_join!(answered(&server, &large), all_heavy())?;
        Ok(format!("{large}; {heavy}"))
    };
    let label = format!(
        "{} silent and as many stalled connections, {} × {} unread HTTP/2 replies, then 61 MB and those four objects",
        stalls::CONNECTIONS,
        stalls::HTTP2_CONNECTIONS,
        stalls::HTTP2_STREAMS
    );
    observe(&server, &small, &label, Box::pin(everything)).await?;
    ensure!(server.usage.peak_mib()? < MEMORY_LIMIT_MIB, "a pod would have been killed");
    Ok(())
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
    Ok(())
}

/// Sends a review, checks the answer if it gets one, and returns the status.
async fn exchange(server: &Server, review: &Review) -> Result<u16> {
    // A connection each: hyper's client can stall on one where a refusal overtook its request.
    let (stream, review) = (server.handshake().await?, review.clone());
    let exchange = ASIDE.spawn(async move {
        let reply = Connection::over(stream).await?.post(&review.path, review.body.clone()).await?;
        let status = reply.status;
        if !matches!(status, 413 | 429) {
            // Or the other clients would leave their replies unread meanwhile.
            tokio::task::spawn_blocking(move || review.check(&reply.ok()?)).await??;
        }
        Ok(status)
    });
    exchange.await?
}

/// Sends a review again after each 429, and fails unless it is answered.
async fn answered(server: &Server, review: &Review) -> Result<String> {
    let started = Instant::now();
    while exchange(server, review).await? != 200 {
        ensure!(started.elapsed() < PATIENCE, "a review at {} was never answered", review.path);
        sleep(RETRY_AFTER).await;
    }
    Ok(format!("200 after {:.1} s", started.elapsed().as_secs_f64()))
}

/// Returns how many reviews got each HTTP status.
async fn flood(server: &Server, review: &Review, clients: usize) -> Result<String> {
    let client = async || {
        let mut statuses = Vec::new();
        for _ in 0..3 {
            statuses.push(exchange(server, review).await?);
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

async fn costly_configs(bench: &Bench<'_>, server: &Server) -> Result<String> {
    for kind in [Kind::patterns(40), Kind::misspelt(2000), Kind::enum_rows(20_000)] {
        kind.install(bench, "bench").await?;
        server.wait_until_tried(&kind.target()).await?;
    }
    Ok("40 patterns, 2000 misspelt rules, 20000 enum rows".to_owned())
}

/// Clients that hang up after three turns.
async fn leave(bench: &Bench<'_>, server: &Server, review: &Review) -> Result<String> {
    let client = async |_| {
        let mut connection = server.connect().await?;
        let reply = timeout(3 * bench.turn(), connection.post(&review.path, review.body.clone())).await;
        anyhow::Ok(reply.ok().transpose()?.map(|reply| reply.status))
    };
    let statuses = try_join_all((0..200).map(client)).await?;
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    Ok(format!("{} × 200, {} × 429, {} hang up", count(Some(200)), count(Some(429)), count(None)))
}

/// How long the replica goes on using CPU.
async fn until_at_rest(server: &Server) -> Result<Duration> {
    let started = Instant::now();
    loop {
        let (waited, before) = (started.elapsed(), server.usage.cpu()?);
        sleep(RETRY_AFTER / 2).await;
        if server.usage.cpu()? == before {
            return Ok(waited);
        }
        ensure!(waited < PATIENCE, "the work goes on without its requests");
    }
}

/// Opens more connections than the replica keeps, after a slow review has been sent.
async fn crowd(server: &Server, review: &Review) -> Result<String> {
    let mut stream = stalls::sent(server, review).await?;
    let (silent, ()) = tokio::try_join!(stalls::silent(server), async {
        stalls::expect_ok(&mut stream).await.context("the review was cut off")
    })?;
    Ok(format!("{} connections; 200", silent.len()))
}
