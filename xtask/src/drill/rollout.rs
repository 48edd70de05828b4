//! The steps from one release to another, in Helm's order, with a halt while pods of both serve.

use std::time::Duration;

use anyhow::{Result, ensure};
use conversion_testbed::{Cluster, OPERATOR_NAMESPACE, Object, Operator, Product, Replica, eventually};
use futures::future::try_join_all;
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    client::Client,
    fleet::{self, REPLICAS, SERVER, wait_for_fleet, wired_path},
    journal::{Disturbance, Journal},
    kind::{CRD_NAME, VERSIONS, Version},
};

/// How many reviews each release must answer while both serve.
const FEWEST_REVIEWS: u64 = 100;
const READS_AT_ONCE: usize = 12;
const PAUSE: Duration = Duration::from_millis(500);

pub struct Release {
    pub tag: &'static str,
    pub product: Product,
}

impl Release {
    fn image(&self) -> String {
        format!("example.test/webhook-server:{}", self.tag)
    }

    async fn start_operator(&self, cluster: &Cluster) -> Result<Operator> {
        let image = format!("--default-webhook-server-image={}", self.image());
        let operator = Operator::start_release(cluster, &self.product, &[&image]).await?;
        cluster.lead_admission_to(&[&operator]).await?;
        Ok(operator)
    }
}

pub struct Rollout<'c> {
    cluster: &'c Cluster,
    journal: &'c Journal,
    operator: Operator,
    server: Object,
    crd: Object,
    config: Object,
    deployment: Object,
    reader: Client<'c>,
    /// The pods that are being replaced.
    leaving: Vec<Replica>,
    stage_length: Duration,
}

impl<'c> Rollout<'c> {
    /// Installs a release, with its own CRDs, and waits until the kind converts.
    pub async fn install(
        cluster: &'c Cluster,
        journal: &'c Journal,
        release: &Release,
        config: &Value,
        storage: Version,
        stage_length: Duration,
    ) -> Result<Self> {
        cluster.run_hook_of(&release.product, "pre-upgrade").await?;
        cluster.tag_image(release.tag, Some(&release.product.webhook_server));
        let operator = release.start_operator(cluster).await?;
        let (server, crd) = fleet::install(cluster, config, storage).await?;
        journal.say(&format!("the {} release serves {}", release.tag, wired_path(&crd.get().await?)));
        Ok(Self {
            cluster,
            journal,
            operator,
            server,
            crd,
            config: Object::of(cluster.client(), config)?,
            deployment: cluster.object(
                "apps/v1",
                "Deployment",
                &format!("{OPERATOR_NAMESPACE}/{SERVER}-webhook-server"),
            ),
            reader: Client::new(cluster, "default", journal).await?,
            leaving: Vec::new(),
            stage_length,
        })
    }

    pub async fn stay(&self) {
        sleep(self.stage_length).await;
    }

    pub async fn apply_crds(&self, release: &Release) -> Result<()> {
        self.journal.say(&format!("applying the {} release's CRDs", release.tag));
        self.cluster.run_hook_of(&release.product, "pre-upgrade").await.map(drop)
    }

    /// Replaces the operator, lets it add one pod of its release, and has the pods of both serve.
    pub async fn start(&mut self, release: &Release) -> Result<()> {
        self.journal.say(&format!("starting the {} release's operator", release.tag));
        self.leaving = self.cluster.replicas(SERVER, REPLICAS).await?;
        self.journal.during(Disturbance::CrdChanged, self.add_one_pod(release)).await?;
        let mut coming = self.cluster.replicas(SERVER, REPLICAS + 1).await?;
        coming.retain(|replica| !is_among(replica, &self.leaving));

        // The apiserver keeps its connections, and so finds the new pod only once the old ones have closed theirs.
        for replica in &self.leaving {
            self.pod(replica).delete().await?;
            self.pod(replica).wait_until_gone().await?;
            wait_for_fleet(self.cluster, REPLICAS + 1).await?;
        }
        self.leaving = self.cluster.replicas(SERVER, REPLICAS + 1).await?;
        self.leaving.retain(|replica| !is_among(replica, &coming));
        self.serve_side_by_side(&coming).await
    }

    async fn add_one_pod(&mut self, release: &Release) -> Result<()> {
        // The first new pod cannot start until the Deployment is paused, so no old one goes.
        self.cluster.tag_image(release.tag, None);
        self.operator.process.terminate();
        self.operator.process.exited().await?;
        self.operator = release.start_operator(self.cluster).await?;
        let has_new_pod = |live: &Value| {
            live["spec"]["template"]["spec"]["containers"][0]["image"] == release.image()
                && live["status"]["replicas"] == REPLICAS + 1
        };
        self.deployment.wait_for("a pod of the other release", has_new_pod).await?;
        self.deployment.patch(&json!({"spec": {"paused": true}})).await?;
        let has_noticed = |live: &Value| live["status"]["observedGeneration"] == live["metadata"]["generation"];
        self.deployment.wait_for("the pause", has_noticed).await?;
        self.cluster.tag_image(release.tag, Some(&release.product.webhook_server));
        wait_for_fleet(self.cluster, REPLICAS + 1).await
    }

    async fn serve_side_by_side(&self, coming: &[Replica]) -> Result<()> {
        let before = [reviews(&self.leaving).await?, reviews(coming).await?];
        let end = Instant::now() + self.stage_length;
        let answered = eventually("both releases to answer", async || {
            // The apiserver reuses the connection that it used last. Reads at once make it open and take others.
            let versions = (0..VERSIONS.len()).cycle().take(READS_AT_ONCE);
            let lists = versions.map(|version| self.reader.parcels(version).list(&ListParams::default().limit(1)));
            try_join_all(lists.map(async |list| self.reader.read(list?).await)).await?;
            sleep(PAUSE).await;
            let answered = [reviews(&self.leaving).await? - before[0], reviews(coming).await? - before[1]];
            let is_enough = answered.iter().all(|count| *count >= FEWEST_REVIEWS) && Instant::now() >= end;
            ensure!(is_enough, "they have answered {answered:?}");
            Ok(answered)
        })
        .await?;
        self.journal
            .say(&format!("side by side, the old pods answered {} reviews and the new {}", answered[0], answered[1]));
        Ok(())
    }

    /// Lets the old pods go, and waits until the operator has nothing left to do.
    pub async fn finish(&self) -> Result<()> {
        let finishing = async {
            self.deployment.patch(&json!({"spec": {"paused": null}})).await?;
            for replica in &self.leaving {
                self.pod(replica).wait_until_gone().await?;
            }
            wait_for_fleet(self.cluster, REPLICAS).await?;
            self.server.wait_for_condition("Ready", "True").await?;
            let is_applied = |live: &Value| {
                live["status"]["phase"] == "Applied"
                    && live["status"]["lastAppliedPlanHash"] == live["status"]["schemaHash"]
            };
            self.config.wait_for("the release's own revision", is_applied).await?;
            self.crd.get().await
        };
        let crd = self.journal.during(Disturbance::CrdChanged, finishing).await?;
        self.journal.say(&format!("the old pods are gone, and the new serve {}", wired_path(&crd)));
        self.stay().await;
        Ok(())
    }

    fn pod(&self, replica: &Replica) -> Object {
        self.cluster.object("v1", "Pod", &format!("{}/{}", replica.namespace, replica.name))
    }
}

fn is_among(replica: &Replica, others: &[Replica]) -> bool {
    others.iter().any(|other| other.name == replica.name)
}

/// How many reviews of the drill's kind these pods have answered.
async fn reviews(replicas: &[Replica]) -> Result<u64> {
    let series = format!(r#"dco_webhook_conversion_review_requests_total{{target="{CRD_NAME}",result="success"}} "#);
    let mut total = 0;
    for replica in replicas {
        let metrics = replica.metrics().await?;
        total += metrics.lines().find_map(|line| line.strip_prefix(&series)).map_or(Ok(0), str::parse)?;
    }
    Ok(total)
}
