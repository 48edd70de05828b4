//! `convctl versions`: what each version of a target is used for or, with no target, the `survey` of every CRD.

mod survey;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args, ValueHint};
use conversion_api::validation::is_object_name;
use conversion_api::{TargetKind, TargetRef};
use serde::Serialize;

use crate::Verdict;
use crate::cluster::{self, Access, RequestError};
use crate::input::{ConfigFile, TargetFile};
use crate::lifecycle::{Commands, Observed, Retirement, State, Topic, VersionRow};
use crate::output::{ReportFormat, count, line};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("target")))]
pub struct Flags {
    /// The CustomResourceDefinition: its file, or its name in the cluster
    #[arg(long, value_name = "FILE|NAME", group = "target", value_hint = ValueHint::FilePath)]
    crd: Option<String>,
    /// The Crossplane CompositeResourceDefinition: its file, or its name in the cluster
    #[arg(short, long, value_name = "FILE|NAME", group = "target", value_hint = ValueHint::FilePath)]
    xrd: Option<String>,
    /// The config to take the hub and the rules from [default: the one in the cluster]
    #[arg(short, long, value_name = "FILE", requires = "target", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Exit 1 unless this version can stop being served
    #[arg(long, value_name = "VERSION", requires = "target")]
    check_unserve: Option<String>,
    /// The most objects of a target to read; 0 for all
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_samples: usize,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'r> {
    resource_kind: String,
    resource: &'r str,
    versions: Vec<VersionRow<'r>>,
    objects: usize,
    sampled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_unserve: Option<Unserving<'r>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    unseen: &'r BTreeSet<RequestError>,
}

#[derive(Serialize)]
struct Unserving<'r> {
    version: &'r str,
    /// Why it must stay served.
    obstacles: Vec<String>,
}

impl Flags {
    fn most(&self) -> Option<usize> {
        (self.max_samples > 0).then_some(self.max_samples)
    }

    fn target(&self) -> Result<Option<TargetRef>> {
        let given =
            self.crd.as_ref().map(|it| (TargetKind::Crd, it)).or(self.xrd.as_ref().map(|it| (TargetKind::Xrd, it)));
        let Some((kind, text)) = given else { return Ok(None) };
        let named = cluster::reference(kind, text).ok().filter(|_| is_object_name(text) && !Path::new(text).is_file());
        named.map_or_else(|| Ok(TargetFile::read(kind, Path::new(text))?.target.reference()), Ok).map(Some)
    }
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let Some(target) = flags.target()? else { return survey::run(flags) };
    let config = flags.config.as_deref().map(|path| ConfigFile::read(path, &[&target.name])).transpose()?;
    let observed = cluster::block_on(async {
        let cluster = flags.access.connect().await?;
        let mut observed = Observed::read(&cluster, &target).await?;
        if let Some(config) = &config {
            observed.config = Some(config.of_target(&observed.target)?);
        }
        observed.read_usage(&cluster, None, flags.most()).await?;
        if let Some(version) = &flags.check_unserve {
            observed.require_version(version)?;
            observed.read_references(&cluster).await?;
        }
        Ok(observed)
    })?;
    let (objects, sampled) = observed.usage.as_ref().map(|usage| (usage.objects, usage.is_sampled)).unwrap_or_default();
    let report = Report {
        resource_kind: target.kind.to_string(),
        resource: &target.name,
        versions: VersionRow::all(&observed),
        check_unserve: flags.check_unserve.as_deref().map(|version| Unserving::of(&observed, version, sampled, flags)),
        unseen: &observed.unseen,
        objects,
        sampled,
    };
    flags.output.print(&report, || report.table())?;
    Ok(Verdict::passed_if(report.check_unserve.is_none_or(|check| check.obstacles.is_empty())))
}

impl<'r> Unserving<'r> {
    fn of(observed: &Observed, version: &'r str, is_sampled: bool, flags: &Flags) -> Self {
        let commands = Commands { access: &flags.access, target: &observed.target, manifest: None };
        let counts = |topic: Topic| {
            topic < Topic::Served && ![Topic::Conversion, Topic::Deprecated].contains(&topic)
                || topic == Topic::FieldManagers
        };
        let checks = Retirement::new(observed, version, None, commands).checks().into_iter();
        let held = checks.filter(|check| check.state == State::Holds && counts(check.topic)).map(|check| check.detail);
        let unread = is_sampled.then(|| "not every object was read; leave --max-samples out".to_owned());
        Self { version, obstacles: held.chain(unread).collect() }
    }
}

impl Report<'_> {
    fn table(&self) -> Result<String> {
        let of = if self.sampled { "a sample of " } else { "" };
        let mut text = format!("{} {}: {of}{}.\n\n", self.resource_kind, self.resource, count(self.objects, "object"));
        text += &VersionRow::tables(&self.versions);
        for failure in self.unseen {
            writeln!(text, "\nNot seen: {}.", line(&failure.to_string()))?;
        }
        match &self.check_unserve {
            Some(Unserving { version, obstacles }) if obstacles.is_empty() => {
                writeln!(text, "\nNothing is stored or written at {version}. Only an audit log shows who reads it.")?;
            }
            Some(Unserving { version, obstacles }) => {
                writeln!(text, "\n{version} must stay served:")?;
                obstacles.iter().try_for_each(|why| writeln!(text, "- {}", line(why)))?;
            }
            None => {}
        }
        Ok(text)
    }
}
