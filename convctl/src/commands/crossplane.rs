//! `convctl crossplane status`: an XRD's versions, its CRDs, its Compositions and its config.

use std::fmt::Write;

use anyhow::Result;
use clap::{Args, Subcommand};
use conversion_api::TargetKind;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use crate::Verdict;
use crate::cluster::{self, Access};
use crate::lifecycle::crossplane::{Composition, Crossplane, Member};
use crate::lifecycle::{Commands, Observed, VersionRow};
use crate::output::{ReportFormat, count, examples, table, yes_or_no};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show an XRD's versions, CRDs and Compositions, and its config's conditions
    Status(Flags),
}

#[derive(Debug, Args)]
pub struct Flags {
    /// The name of the CompositeResourceDefinition in the cluster
    name: String,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'r> {
    resource: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<&'r str>,
    versions: Vec<VersionRow<'r>>,
    #[serde(rename = "generatedCRDs")]
    generated_crds: Vec<Crd<'r>>,
    compositions: Vec<CompositionRow<'r>>,
    not_synced: Vec<String>,
    /// What mends those that are so because of a version.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<&'r str>,
    conditions: &'r [Condition],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Crd<'r> {
    name: &'r str,
    stored_versions: &'r [String],
    /// Whether it has the XRD's wiring.
    propagated: bool,
}

#[derive(Serialize)]
struct CompositionRow<'r> {
    name: &'r str,
    version: &'r str,
    default: bool,
    enforced: bool,
    /// How many composites use it.
    composites: usize,
}

pub fn run(Command::Status(flags): &Command) -> Result<Verdict> {
    let xrd = cluster::reference(TargetKind::Xrd, &flags.name)?;
    let (observed, crossplane) = cluster::block_on(async {
        let cluster = flags.access.connect().await?;
        let observed = Observed::read(&cluster, &xrd).await?;
        let crossplane = Crossplane::read(&cluster, &observed).await?;
        Ok((observed, crossplane))
    })?;
    let report = Report::of(&observed, &crossplane, &flags.access);
    flags.output.print(&report, || report.table())?;
    Ok(Verdict::Passed)
}

impl<'r> Report<'r> {
    fn of(observed: &'r Observed, crossplane: &'r Crossplane, access: &Access) -> Self {
        let xrd = &observed.target;
        let crd = |name: &'r String| {
            let live = observed.crds().iter().find(|crd| crd.name == *name);
            let propagated = xrd.wiring().zip(live).is_some_and(|(wiring, live)| wiring.is_carried_by(live));
            Crd { name, stored_versions: live.map_or(&[], |live| &live.stored_versions), propagated }
        };
        let composition = |Composition { name, version, .. }: &'r Composition| {
            let uses = |it: &&Member| !it.is_claim && crossplane.used_by(it).is_some_and(|used| used.name == *name);
            let [default, enforced] = [&crossplane.default, &crossplane.enforced].map(|it| it.as_ref() == Some(name));
            CompositionRow {
                name,
                version,
                default,
                enforced,
                composites: crossplane.members.iter().filter(uses).count(),
            }
        };
        let retarget = || Commands { access, target: xrd, manifest: None }.retarget(observed.storage());
        Self {
            resource: &xrd.name,
            package: xrd.package(),
            versions: VersionRow::all(observed),
            generated_crds: xrd.generated_crds.iter().map(crd).collect(),
            compositions: crossplane.compositions.iter().map(composition).collect(),
            not_synced: crossplane.unsynced().map(ToString::to_string).collect(),
            remedy: (!crossplane.left_behind(observed.storage()).is_empty()).then(retarget),
            config: observed.config.as_ref().map(conversion_api::Config::name),
            conditions: observed.config.as_ref().map_or(&[], |config| &config.status.conditions),
        }
    }

    fn table(&self) -> Result<String> {
        let package = self.package.map(|revision| format!(", of ConfigurationRevision {revision}")).unwrap_or_default();
        let mut text = format!("XRD {}{package}\n\n{}", self.resource, VersionRow::tables(&self.versions));
        let crd = |it: &Crd<'_>| [it.name.to_owned(), it.stored_versions.join(","), yes_or_no(it.propagated)];
        write!(text, "\n{}", table(["CRD", "STORED VERSIONS", "HAS THE WIRING"], self.generated_crds.iter().map(crd)))?;
        let composition = |it: &CompositionRow<'_>| {
            let role = [(it.enforced, "enforced"), (it.default, "default")].into_iter().find(|(has, _)| *has);
            [
                it.name.to_owned(),
                it.version.to_owned(),
                it.composites.to_string(),
                role.map_or("", |it| it.1).to_owned(),
            ]
        };
        write!(
            text,
            "\n{}",
            table(["COMPOSITION", "FOR", "COMPOSITES", "ROLE"], self.compositions.iter().map(composition))
        )?;
        match self.config {
            Some(name) => {
                let condition = |it: &Condition| [&it.type_, &it.status, &it.reason, &it.message].map(String::clone);
                let title = format!("CONDITION OF {name}");
                write!(
                    text,
                    "\n{}",
                    table([&title, "STATUS", "REASON", "MESSAGE"], self.conditions.iter().map(condition))
                )?;
            }
            None => writeln!(text, "\nIt has no XRDConversionConfig.")?,
        }
        if !self.not_synced.is_empty() {
            writeln!(
                text,
                "\n{} not Synced, such as {}.",
                count(self.not_synced.len(), "object"),
                examples(&self.not_synced)
            )?;
        }
        self.remedy.iter().try_for_each(|command| writeln!(text, "  -> {command}"))?;
        Ok(text)
    }
}
