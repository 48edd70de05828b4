//! One command on several clusters, where one that fails hides nothing of the others.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use serde::Serialize;

use super::{Access, Cluster};
use crate::output;

#[derive(Debug, Args)]
pub struct LiveFlags {
    #[command(flatten)]
    access: Access,
    /// With --live, use each of these contexts in turn; repeatable
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with = "context")]
    contexts: Vec<String>,
    /// With --live, use each kubeconfig in this directory in turn
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "kubeconfig")]
    kubeconfig_dir: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Fleet<R> {
    pub clusters: Vec<Member<R>>,
}

/// It has either an error or a report.
#[derive(Debug, Serialize)]
pub struct Member<R> {
    pub label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<R>,
}

impl LiveFlags {
    /// For a run without `--live`.
    pub fn ensure_unused(&self) -> Result<()> {
        ensure!(
            self.contexts.is_empty() && self.kubeconfig_dir.is_none(),
            "--contexts and --kubeconfig-dir need --live"
        );
        if self.access.kubeconfig.is_some() || self.access.context.is_some() {
            output::warn("ignoring --kubeconfig and --context, which need --live");
        }
        Ok(())
    }

    /// For what is done with one cluster at most.
    pub fn single(&self) -> Result<&Access> {
        ensure!(
            self.contexts.is_empty() && self.kubeconfig_dir.is_none(),
            "a reference is of one cluster; choose it with --context"
        );
        Ok(&self.access)
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Does `work` on each cluster in turn. If there is only one, its failure is the command's.
    pub fn on_each<R>(&self, work: &impl AsyncFn(&Cluster) -> Result<R>) -> Result<Fleet<R>> {
        let selected = self.select()?;
        super::block_on(async {
            let mut clusters = Vec::new();
            for (label, access) in &selected {
                let (report, error) = match async { work(&access.connect().await?).await }.await {
                    Ok(report) => (Some(report), None),
                    Err(error) if selected.len() == 1 => return Err(error),
                    Err(error) => (None, Some(format!("{error:#}"))),
                };
                clusters.push(Member { label: label.clone(), error, report });
            }
            Ok(Fleet { clusters })
        })
    }

    fn select(&self) -> Result<Vec<(String, Access)>> {
        let files: Vec<Option<PathBuf>> = match &self.kubeconfig_dir {
            Some(directory) => kubeconfigs_in(directory)?.into_iter().map(Some).collect(),
            None => vec![self.access.kubeconfig.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from)],
        };
        let mut contexts = Vec::new();
        for context in self.contexts.iter().map(|context| context.trim()).filter(|context| !context.is_empty()) {
            contexts.extend((!contexts.contains(&Some(context))).then_some(Some(context)));
        }
        if contexts.is_empty() {
            contexts.push(self.access.context.as_deref());
        }
        let cluster = |file: &Option<PathBuf>, context: Option<&str>| {
            let name = file.as_ref().and_then(|file| file.file_name()).map(|name| name.to_string_lossy());
            let mut access = self.access.clone();
            access.kubeconfig = file.as_ref().map(|file| file.display().to_string()).or(access.kubeconfig);
            access.context = context.map(str::to_owned);
            (name.as_deref().into_iter().chain(context).collect::<Vec<_>>().join(":"), access)
        };
        Ok(files.iter().flat_map(|file| contexts.iter().map(|context| cluster(file, *context))).collect())
    }
}

fn kubeconfigs_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries: Result<Vec<_>, _> = fs::read_dir(directory).and_then(Iterator::collect);
    let entries = entries.with_context(|| format!("cannot read the directory {}", directory.display()))?;
    let is_kubeconfig = |entry: &&fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_markdown = Path::new(&name).extension().is_some_and(|extension| extension == "md");
        !(name.starts_with('.') || name.starts_with("readme") || is_markdown || entry.path().is_dir())
    };
    let mut files: Vec<PathBuf> = entries.iter().filter(is_kubeconfig).map(fs::DirEntry::path).collect();
    ensure!(!files.is_empty(), "{} holds no kubeconfig", directory.display());
    files.sort();
    Ok(files)
}

impl<R> Fleet<R> {
    /// The report, if there is a single cluster.
    pub fn only(&self) -> Option<&R> {
        if let [member] = self.clusters.as_slice() { member.report.as_ref() } else { None }
    }

    /// How many clusters have no report, or one that does not pass.
    pub fn failed(&self, passes: impl Fn(&R) -> bool) -> usize {
        self.clusters.iter().filter(|member| !member.report.as_ref().is_some_and(&passes)).count()
    }

    pub fn summary(&self, failed: usize) -> String {
        format!("FLEET: {} clusters, {failed} failed", self.clusters.len())
    }

    /// A section for each cluster, and then the summary.
    pub fn table(&self, failed: usize, render: impl Fn(&R) -> Result<String>) -> Result<String> {
        let mut text = String::new();
        for Member { label, error, report } in &self.clusters {
            let body = report.as_ref().map(&render).transpose()?;
            let body =
                body.unwrap_or_else(|| format!("ERROR: {}\n", output::line(error.as_deref().unwrap_or_default())));
            writeln!(text, "=== {} ===\n{body}", output::line(label))?;
        }
        Ok(text + &self.summary(failed) + "\n")
    }
}
