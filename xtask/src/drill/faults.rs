//! What is done to the cluster. Up to three faults come at once, and the next when the cluster has recovered.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Cluster, OPERATOR_NAMESPACE, Object, Operator, Replica};
use fastrand::Rng;
use futures::future::{OptionFuture, try_join_all};
use serde_json::{Value, json};
use tokio::{sync::RwLock, time::sleep};

use super::{
    Options,
    fleet::{REPLICAS, SERVER, install, wait_for_fleet, wired_path},
    journal::{Disturbance, Journal},
    kind::{self, VERSIONS, Version},
    schedule::{self, Fault},
    standalone,
};

const FIRST_STORAGE: Version = 1;

pub struct Faults<'c> {
    cluster: &'c Cluster,
    /// Held for writing while requests are bound to fail.
    pub outage: RwLock<()>,
    rng: RefCell<Rng>,
    is_standalone: bool,
    /// While one runs.
    operator: RefCell<Option<Operator>>,
    /// The ConversionWebhookServer, or the Deployment of a standalone one.
    server: Object,
    crd: Object,
    configs: Vec<Value>,
    /// An index into `configs`.
    in_force: Cell<usize>,
    storage: Cell<Version>,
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
        Ok(Self {
            cluster,
            outage: RwLock::default(),
            rng: rng.into(),
            is_standalone,
            operator: operator.into(),
            server,
            crd,
            configs,
            in_force: Cell::new(0),
            storage: Cell::new(FIRST_STORAGE),
        })
    }

    pub async fn inject_until(&self, end: Duration, journal: &Journal) -> Result<()> {
        // Its own generator, so that the order does not depend on which of two faults draws first.
        let mut rng = self.rng.borrow_mut().fork();
        let mut groups = std::iter::repeat_with(|| schedule::round(!self.is_standalone, &mut rng)).flatten();
        while let Some(group) = groups.next().filter(|_| journal.now() < end) {
            let outage =
                OptionFuture::from(group.iter().any(|fault| fault.is_outage()).then(|| self.outage.write())).await;
            journal.say(&format!("{group:?}"));
            journal.entries().faults.extend(group.iter().map(|fault| format!("{fault:?}")));
            journal.entries().overlapping += if group.len() > 1 { group.len() } else { 0 };
            let injecting = group.iter().map(async |fault| {
                self.pause(500).await;
                self.inject(*fault, journal).await
            });
            try_join_all(injecting).await.with_context(|| format!("no recovery from {group:?}"))?;
            drop(outage);
            self.pause(3000).await;
        }
        Ok(())
    }

    async fn inject(&self, fault: Fault, journal: &Journal) -> Result<()> {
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
                self.start_operator().await?;
            }
            Fault::KillOperator => journal.during(Disturbance::CrdChanged, self.interrupt_rule_change()).await?,
            Fault::RestartApiserver => {
                self.restart_apiserver(0, journal).await?;
                // Every watcher is backing off. A new pod in the endpoints shows that they have all caught up,
                // without which the next replica to stop would be sent connections for longer than it drains.
                // It takes two: the EndpointSlice controller makes one write before it finds its cache out of date.
                for replicas in [REPLICAS + 1, REPLICAS + 2, REPLICAS] {
                    self.server.patch(&json!({"spec": {"replicas": replicas}})).await?;
                    wait_for_fleet(self.cluster, replicas).await?;
                }
            }
            Fault::RestartSecondApiserver => self.restart_apiserver(1, journal).await?,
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
                let mark = json!({"rollout": self.rng.borrow_mut().u64(..).to_string()});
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

    async fn start_operator(&self) -> Result<()> {
        self.operator.replace(Some(Operator::start(self.cluster, &[]).await?));
        Ok(())
    }

    async fn restart_apiserver(&self, index: usize, journal: &Journal) -> Result<()> {
        journal.during(Disturbance::ApiserverDown(index), self.cluster.restart(&self.cluster.apiservers()[index])).await
    }

    async fn stop_replica(&self) -> Result<()> {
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

    async fn change_rules(&self) -> Result<()> {
        let wired = self.apply_other_rules().await?;
        self.wait_for_rewiring(&wired).await
    }

    async fn interrupt_rule_change(&self) -> Result<()> {
        let wired = self.apply_other_rules().await?;
        self.pause(300).await;
        self.operator.take().context("no operator runs")?.process.kill().await?;
        self.pause(3000).await;
        self.start_operator().await?;
        self.wait_for_rewiring(&wired).await
    }

    /// Returns the path that was wired until then.
    async fn apply_other_rules(&self) -> Result<Value> {
        let wired = wired_path(&self.crd.get().await?).clone();
        self.in_force.update(|present| self.any_other(present, self.configs.len()));
        self.apply(self.config()).await?;
        Ok(wired)
    }

    async fn change_storage(&self) -> Result<()> {
        let wired = wired_path(&self.crd.get().await?).clone();
        self.storage.update(|present| self.any_other(present, VERSIONS.len()));
        self.apply(&kind::crd(self.storage.get())).await?;
        self.wait_for_rewiring(&wired).await
    }

    /// A standalone server learns of either change from the packaged CRD.
    async fn apply(&self, changed: &Value) -> Result<Object> {
        if self.is_standalone {
            standalone::apply_crd(self.cluster, self.config(), self.storage.get()).await
        } else {
            self.cluster.apply(changed).await
        }
    }

    async fn wait_for_rewiring(&self, from: &Value) -> Result<()> {
        if self.is_standalone {
            return Ok(());
        }
        self.crd.wait_for("another revision", |live| wired_path(live) != from).await?;
        Object::of(self.cluster.client(), self.config())?.wait_for_condition("Ready", "True").await.map(drop)
    }

    async fn any_replica(&self) -> Result<Replica> {
        let mut replicas = self.cluster.replicas(SERVER, REPLICAS).await?;
        Ok(replicas.remove(self.rng.borrow_mut().usize(..REPLICAS)))
    }

    fn any_other(&self, present: usize, count: usize) -> usize {
        (present + self.rng.borrow_mut().usize(1..count)) % count
    }

    fn config(&self) -> &Value {
        &self.configs[self.in_force.get()]
    }

    fn pod(&self, replica: &Replica) -> Object {
        self.cluster.object("v1", "Pod", &format!("{}/{}", replica.namespace, replica.name))
    }

    async fn pause(&self, most_milliseconds: u64) {
        let length = Duration::from_millis(self.rng.borrow_mut().u64(..most_milliseconds));
        sleep(length).await;
    }
}
