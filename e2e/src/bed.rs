//! Hands each test a cluster with a running operator.

use std::{
    fmt::Write,
    ops::Deref,
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{LazyLock, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use conversion_testbed::{Cluster, Object, Operator, Product};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::{
    runtime::Runtime,
    sync::{Mutex, OnceCell, RwLock},
};

pub const TERASKY: &str = "terasky.com/v1alpha1";
/// The shared cluster's default server, which has two replicas.
pub const DEFAULT_SERVER: &str = "default";

type SharedBed = OnceCell<Result<RwLock<Bed>>>;

/// Runs a test beside others on the shared cluster. It must leave the operator and the default server alone.
pub fn shared(test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
    block_on(async { shared_bed().await?.read().await.run(test).await })
}

/// Runs a test on the shared cluster while no other does. It may stop the operator or restart the control plane,
/// and must put the default server back as it was. Earlier tests' objects are still there.
pub fn alone(test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
    block_on(async {
        let bed = shared_bed().await?.write().await;
        let outcome = AssertUnwindSafe(bed.run(test)).catch_unwind().await;
        if bed.operator.lock().await.is_none() {
            bed.start_operator(&[]).await?;
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// [`shared`], on a second cluster whose operator has admission on.
pub fn admitting(test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
    static BED: SharedBed = OnceCell::const_new();
    let bed = started(&BED, "admitting", async |bed| bed.start_admitting_operator(&[]).await);
    block_on(async { bed.await?.read().await.run(test).await })
}

/// [`admitting`], on a third cluster in which no test breaks a kind. `convctl retire` waits until it can list them all.
pub fn retiring(test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
    static BED: SharedBed = OnceCell::const_new();
    let bed = started(&BED, "retiring", async |bed| bed.start_admitting_operator(&[]).await);
    block_on(async { bed.await?.read().await.run(test).await })
}

/// Runs a test on a cluster of its own, with no server and, until [`Bed::start_operator`], no operator.
pub fn fresh(name: &str, test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
    block_on(async { Bed::start(name).await?.run(test).await })
}

/// Runs on the one runtime that all tests share, because a cluster's tasks must outlive the test that started it.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime can be created"));
    RUNTIME.block_on(Box::pin(future))
}

/// The binaries, brought up to date once per run.
pub fn product() -> Result<Product> {
    static PRODUCT: OnceLock<Result<Product>> = OnceLock::new();
    PRODUCT.get_or_init(|| Product::build(&["--test=e2e"])).as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}

/// A server with one replica that reloads certificates and drains quickly. The keys of `spec` replace those defaults.
pub fn server_manifest(name: &str, spec: &Value) -> Value {
    let mut merged = json!({"replicas": 1, "extraArgs": ["--cert-reload-interval=200ms", "--drain-period=3s"]});
    for (key, value) in spec.as_object().into_iter().flatten() {
        merged[key] = value.clone();
    }
    json!({"apiVersion": TERASKY, "kind": "ConversionWebhookServer", "metadata": {"name": name}, "spec": merged})
}

async fn shared_bed() -> Result<&'static RwLock<Bed>> {
    static BED: SharedBed = OnceCell::const_new();
    started(&BED, "shared", async |bed| bed.start_operator(&[]).await).await
}

async fn started(
    bed: &'static SharedBed,
    name: &str,
    start_operator: impl AsyncFnOnce(&Bed) -> Result<()>,
) -> Result<&'static RwLock<Bed>> {
    let start = async || {
        let bed = Bed::start(name).await?;
        bed.explain(start_operator(&bed).await).await?;
        let default = bed.ready_server(DEFAULT_SERVER, &json!({"default": true, "replicas": 2})).await;
        bed.explain(default).await?;
        Ok(RwLock::new(bed))
    };
    bed.get_or_init(start).await.as_ref().map_err(|error| anyhow!("the {name} cluster did not start: {error:#}"))
}

/// A [`Cluster`] and its operator.
pub struct Bed {
    operator: Mutex<Option<Operator>>,
    cluster: Cluster,
}

impl Deref for Bed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Bed {
    async fn start(name: &str) -> Result<Self> {
        // A starting control plane keeps two cores busy, and several would starve the tests that are running.
        static STARTING: Mutex<()> = Mutex::const_new(());
        let _turn = STARTING.lock().await;
        Ok(Self { cluster: Cluster::start(name, product()?).await?, operator: Mutex::default() })
    }

    /// Starts the operator with these extra flags, after killing a running one.
    pub async fn start_operator(&self, args: &[&str]) -> Result<()> {
        self.kill_operator().await?;
        *self.operator.lock().await = Some(Operator::start(self, args).await?);
        Ok(())
    }

    /// [`Self::start_operator`] with admission on and registered.
    pub async fn start_admitting_operator(&self, args: &[&str]) -> Result<()> {
        self.kill_operator().await?;
        let mut slot = self.operator.lock().await;
        self.lead_admission_to(&[slot.insert(Operator::start_admitting(self, args).await?)]).await
    }

    /// After an [`alone`] test, the harness starts it again.
    pub async fn kill_operator(&self) -> Result<()> {
        match self.operator.lock().await.take() {
            Some(mut operator) => operator.process.kill().await,
            None => Ok(()),
        }
    }

    pub async fn operator_metrics(&self) -> Result<String> {
        self.operator.lock().await.as_ref().context("no operator runs")?.metrics().await
    }

    pub fn server(&self, name: &str) -> Object {
        self.object(TERASKY, "ConversionWebhookServer", name)
    }

    /// Applies a [`server_manifest`] and waits until the server is ready.
    pub async fn ready_server(&self, name: &str, spec: &Value) -> Result<Object> {
        let server = self.apply(&server_manifest(name, spec)).await?;
        server.wait_for_condition("Ready", "True").await?;
        Ok(server)
    }

    async fn run(&self, test: impl AsyncFnOnce(&Bed) -> Result<()>) -> Result<()> {
        println!("logs are in {}", self.log_dir().display());
        self.explain(test(self).await).await
    }

    /// Adds the usual causes to a failure: a missing permission, or what the operator last logged.
    async fn explain<T>(&self, result: Result<T>) -> Result<T> {
        let Err(error) = result else { return result };
        let mut report = format!("{error:#}\n");
        let mut forbidden: Vec<_> =
            self.api_calls()?.iter().filter(|call| call.status == 403).map(ToString::to_string).collect();
        forbidden.sort();
        forbidden.dedup();
        for call in forbidden {
            writeln!(report, "forbidden: {call}")?;
        }
        if let Some(operator) = self.operator.lock().await.as_ref() {
            write!(report, "the operator's log ends with:\n{}", operator.process.log_tail())?;
        }
        Err(anyhow!(report))
    }
}
