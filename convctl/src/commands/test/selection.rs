//! Which of a cluster's objects `--live` tests.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use conversion_api::Target;
use conversion_api::validation::is_object_name;
use serde::Serialize;
use serde_json::Value;

use super::samples::live_label;
use crate::cluster::{Cluster, Collection, RequestError};
use crate::output;

#[derive(Debug, Args)]
#[group(id = "selection")]
pub struct Flags {
    /// With --live, test only the objects of this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// With --live, test at most this many objects; 0 is all
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_samples: usize,
    /// Which objects --max-samples takes
    #[arg(long, value_name = "STRATEGY", default_value = "first")]
    sample_strategy: Strategy,
}

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    First,
    Random,
    Newest,
}

/// Not every object was tested.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sampled {
    tested: usize,
    of: usize,
    strategy: Strategy,
}

/// The objects of a target at one version. An XRD's claims follow its composites.
pub struct Selection {
    crds: Vec<String>,
    namespace: Option<String>,
    /// Their labels, if it is not all.
    chosen: Option<HashSet<String>>,
    pub sampled: Option<Sampled>,
}

impl Flags {
    pub fn is_used(&self) -> bool {
        self.namespace.is_some() || self.max_samples > 0
    }

    /// `version` must be served.
    pub async fn select(&self, cluster: &Cluster, target: &Target, version: &str) -> Result<Selection> {
        ensure!(self.namespace.as_deref().is_none_or(is_object_name), "--namespace is not the name of a namespace");
        let claims = target.generated_crds.iter().filter(|name| **name != target.name);
        let crds = [&target.name].into_iter().chain(claims).cloned().collect();
        let mut selection = Selection { crds, namespace: self.namespace.clone(), chosen: None, sampled: None };
        let mut all = Vec::new();
        if self.max_samples > 0 {
            let mut note = |objects: Vec<Value>| {
                let created = |it: &Value| it["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
                all.extend(objects.iter().map(|it| (Reverse(created(it)), live_label(it))));
                Ok(())
            };
            selection.pages(cluster, version, Collection::metadata_only, &mut note).await?;
        }
        if all.len() > self.max_samples {
            match self.sample_strategy {
                Strategy::First => {}
                Strategy::Random => fastrand::shuffle(&mut all),
                Strategy::Newest => all.sort(),
            }
            selection.sampled =
                Some(Sampled { tested: self.max_samples, of: all.len(), strategy: self.sample_strategy });
            selection.chosen = Some(all.into_iter().take(self.max_samples).map(|(_, label)| label).collect());
        }
        Ok(selection)
    }
}

impl Selection {
    /// Returns whether the cluster serves the version.
    pub async fn each_page(
        &self,
        cluster: &Cluster,
        version: &str,
        visit: &mut dyn FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<bool> {
        self.pages(cluster, version, |whole| whole, visit).await
    }

    async fn pages(
        &self,
        cluster: &Cluster,
        version: &str,
        narrow: fn(Collection) -> Collection,
        visit: &mut dyn FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<bool> {
        let (mut is_served, mut left) = (false, self.chosen.as_ref().map_or(usize::MAX, HashSet::len));
        for (position, crd) in self.crds.iter().enumerate() {
            let mut pages =
                cluster.pages(narrow(Collection::defined_by(crd, version).within_any(self.namespace.as_deref())));
            let mut page = match RequestError::absent_as_none(pages.next_values().await) {
                Err(error) if position > 0 && error.is_forbidden() => {
                    output::warn(format_args!("claims are not tested: {error}"));
                    continue;
                }
                first => first?.flatten(),
            };
            is_served |= page.is_some();
            while let Some(mut objects) = page.take().filter(|_| left > 0) {
                objects.retain(|it| self.chosen.as_ref().is_none_or(|chosen| chosen.contains(&live_label(it))));
                left = left.saturating_sub(objects.len());
                visit(objects)?;
                page = pages.next_values().await?;
            }
        }
        Ok(is_served)
    }
}

impl fmt::Display for Sampled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let strategy = format!("{:?}", self.strategy).to_lowercase();
        write!(f, "sampled {} of {} objects, by --sample-strategy {strategy}", self.tested, self.of)
    }
}
