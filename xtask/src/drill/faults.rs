//! What is done to the cluster. Faults come one after another, and each is over when the cluster has recovered.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Cluster, OPERATOR_NAMESPACE, Object, Operator, Replica};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Options,
    fleet::{REPLICAS, SERVER, install, wait_for_fleet, wired_path},
    journal::{Disturbance, Journal},
    kind::{self, VERSIONS, Version},
    standalone,
};

const FIRST_STORAGE: Version = 1;

#[derive(Clone, Copy, Debug)]
enum Fault {
    StopReplica,
    KillReplica,
    StopOperator,
    KillOperator,
    RestartApiserver,
    RotateLeaf,
    RotateRoot,
    ChangeRules,
    ChangeStorage,
    RollOut,
}

impl Fault {
    const ALL: [Self; 10] = [
        Self::StopReplica,
        Self::KillReplica,
        Self::StopOperator,
        Self::KillOperator,
        Self::RestartApiserver,
        Self::RotateLeaf,
        Self::RotateRoot,
        Self::ChangeRules,
        Self::ChangeStorage,
        Self::RollOut,
    ];
}

pub struct Faults<'c> {
    cluster: &'c Cluster,
    rng: Rng,
    is_standalone: bool,
    /// While one runs.
    operator: Option<Operator>,
    /// The ConversionWebhookServer, or the Deployment of a standalone one.
    server: Object,
    crd: Object,
    /// The first is in force.
    configs: Vec<Value>,
    storage: Version,
}

impl<'c> Faults<'c> {
    /// Starts a server, and waits until the kind converts.
    pub async fn install(cluster: &'c Cluster, options: &Options, rng: Rng) -> Result<Self> {
        let (configs, is_standalone) = (kind::configs(options.preservation)?, options.standalone);
        let (operator, (server, crd)) = if is_standalone {
            (None, standalone::install(cluster, &configs[0], FIRST_STORAGE).await?)
        } else {
            (Some(Operator::start(cluster, &[]).await?), install(cluster, &configs[0], FIRST_STORAGE).await?)
        };
        Ok(Self { cluster, rng, is_standalone, operator, server, crd, configs, storage: FIRST_STORAGE })
    }

    /// Each round has every kind of fault once, in an order that the seed gives.
    pub async fn inject_until(&mut self, end: Duration, journal: &Journal) -> Result<()> {
        let mut round = Vec::new();
        while journal.now() < end {
            if round.is_empty() {
                round.extend(Fault::ALL);
                round.retain(|fault| {
                    !(self.is_standalone && matches!(fault, Fault::StopOperator | Fault::KillOperator))
                });
                self.rng.shuffle(&mut round);
            }
            let fault = round.remove(0);
            journal.say(&format!("{fault:?}"));
            journal.entries().faults.push(format!("{fault:?}"));
            self.inject(fault, journal).await.with_context(|| format!("no recovery from {fault:?}"))?;
            self.pause(3000).await;
        }
        Ok(())
    }

    async fn inject(&mut self, fault: Fault, journal: &Journal) -> Result<()> {
        match fault {
            Fault::StopReplica => self.stop_replica().await?,
            Fault::KillReplica => {
                let replica = self.any_replica().await?;
                journal.during(Disturbance::ReplicaDead, self.cluster.kill_replica(&replica)).await?;
            }
            // The replica that replaces the stopped one has to start without an operator.
            Fault::StopOperator => {
                let mut operator = self.operator.take().context("no operator runs")?;
                operator.process.terminate();
                let status = operator.process.exited().await?;
                ensure!(status.success(), "the operator stopped with {status}");
                self.stop_replica().await?;
                wait_for_fleet(self.cluster, REPLICAS).await?;
                self.operator = Some(Operator::start(self.cluster, &[]).await?);
            }
            Fault::KillOperator => journal.during(Disturbance::CrdChanged, self.interrupt_rule_change()).await?,
            Fault::RestartApiserver => {
                journal.during(Disturbance::ApiserverDown, self.cluster.restart_apiserver()).await?;
                // Every watcher is backing off. A new pod in the endpoints shows that they have all caught up,
                // without which the next replica to stop would be sent connections for longer than it drains.
                for replicas in [REPLICAS + 1, REPLICAS] {
                    self.server.patch(&json!({"spec": {"replicas": replicas}})).await?;
                    wait_for_fleet(self.cluster, replicas).await?;
                }
            }
            // A root that no leaf needs any longer then leaves the CRD.
            Fault::RotateLeaf | Fault::RotateRoot if self.is_standalone => {
                let key = if matches!(fault, Fault::RotateLeaf) { "tls.key" } else { "root.key" };
                let secret = standalone::secret(self.cluster);
                journal.during(Disturbance::CrdChanged, standalone::reissue(&secret, key)).await?;
            }
            Fault::RotateLeaf => self.reissue("tls").await?,
            Fault::RotateRoot => journal.during(Disturbance::CrdChanged, self.reissue("ca")).await?,
            Fault::ChangeRules => journal.during(Disturbance::CrdChanged, self.change_rules()).await?,
            Fault::ChangeStorage => journal.during(Disturbance::CrdChanged, self.change_storage()).await?,
            Fault::RollOut => {
                let old = self.cluster.replicas(SERVER, REPLICAS).await?;
                let mark = json!({"rollout": self.rng.u64(..).to_string()});
                let spec = if self.is_standalone {
                    json!({"template": {"metadata": {"annotations": mark}}})
                } else {
                    json!({"podAnnotations": mark})
                };
                self.server.patch(&json!({"spec": spec})).await?;
                self.pause(2000).await;
                journal.during(Disturbance::CrdChanged, self.change_rules()).await?;
                for replica in old {
                    self.pod(&replica).wait_until_gone().await?;
                }
            }
        }
        wait_for_fleet(self.cluster, REPLICAS).await
    }

    async fn stop_replica(&mut self) -> Result<()> {
        let replica = self.any_replica().await?;
        self.pod(&replica).delete().await?;
        self.pod(&replica).wait_until_gone().await
    }

    /// Deletes one of the built-in issuer's Secrets, and waits until the pods are given another leaf.
    async fn reissue(&self, suffix: &str) -> Result<()> {
        let secret = |suffix| {
            self.cluster.object("v1", "Secret", &format!("{OPERATOR_NAMESPACE}/{SERVER}-webhook-server-{suffix}"))
        };
        let leaf = secret("serving").get().await?["data"]["tls.crt"].take();
        secret(suffix).delete().await?;
        secret("serving").wait_for("another leaf", |live| live["data"]["tls.crt"] != leaf).await.map(drop)
    }

    async fn change_rules(&mut self) -> Result<()> {
        let wired = self.apply_other_rules().await?;
        self.wait_for_rewiring(&wired).await
    }

    async fn interrupt_rule_change(&mut self) -> Result<()> {
        let wired = self.apply_other_rules().await?;
        self.pause(300).await;
        self.operator.take().context("no operator runs")?.process.kill().await?;
        self.pause(3000).await;
        self.operator = Some(Operator::start(self.cluster, &[]).await?);
        self.wait_for_rewiring(&wired).await
    }

    /// Returns the path that was wired until then.
    async fn apply_other_rules(&mut self) -> Result<Value> {
        let wired = wired_path(&self.crd.get().await?).clone();
        let other = self.rng.usize(1..self.configs.len());
        self.configs.swap(0, other);
        self.apply(&self.configs[0]).await?;
        Ok(wired)
    }

    async fn change_storage(&mut self) -> Result<()> {
        let wired = wired_path(&self.crd.get().await?).clone();
        self.storage = (self.storage + self.rng.usize(1..VERSIONS.len())) % VERSIONS.len();
        self.apply(&kind::crd(self.storage)).await?;
        self.wait_for_rewiring(&wired).await
    }

    /// A standalone server learns of either change from the packaged CRD.
    async fn apply(&self, changed: &Value) -> Result<Object> {
        if self.is_standalone {
            standalone::apply_crd(self.cluster, &self.configs[0], self.storage).await
        } else {
            self.cluster.apply(changed).await
        }
    }

    async fn wait_for_rewiring(&self, from: &Value) -> Result<()> {
        if self.is_standalone {
            return Ok(());
        }
        self.crd.wait_for("another revision", |live| wired_path(live) != from).await?;
        Object::of(self.cluster.client(), &self.configs[0])?.wait_for_condition("Ready", "True").await.map(drop)
    }

    async fn any_replica(&mut self) -> Result<Replica> {
        Ok(self.cluster.replicas(SERVER, REPLICAS).await?.remove(self.rng.usize(..REPLICAS)))
    }

    fn pod(&self, replica: &Replica) -> Object {
        self.cluster.object("v1", "Pod", &format!("{}/{}", replica.namespace, replica.name))
    }

    async fn pause(&mut self, most_milliseconds: u64) {
        sleep(Duration::from_millis(self.rng.u64(..most_milliseconds))).await;
    }
}
