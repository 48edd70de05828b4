//! `convctl migrate-storage`: the operator's migration, run from here with the user's own rights.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use conversion_api::TargetRef;
use conversion_api::migration::{CrdProgress, DEFAULT_OBJECTS_PER_SECOND, DEFAULT_SETTLE_SECONDS};
use conversion_api::validation::is_object_name;
use conversion_migration::{Error, Event, Options, Outcome, check, migrate};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::Verdict;
use crate::cluster::{self, Access, TargetName, parse_duration};
use crate::output::{self, ReportFormat, count, line, table};

const MAX_CONCURRENCY: isize = 256;

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    target: TargetName,
    /// Rewrite only the objects of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Have the apiserver try each write, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// If every object succeeds, trim status.storedVersions to the storage version
    #[arg(long)]
    prune_stored_versions: bool,
    /// How many objects to write at once, up to 256
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    concurrency: isize,
    /// The most objects to write in a second
    #[arg(long, value_name = "N", default_value_t = DEFAULT_OBJECTS_PER_SECOND.into())]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    objects_per_second: u32,
    /// How long to wait first, so that no apiserver still stores the earlier version [default: 45s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    settle: Option<Duration>,
    /// The name to write under
    #[arg(long, value_name = "NAME", default_value = "convctl", value_parser = NonEmptyStringValueParser::new())]
    field_manager: String,
    #[command(flatten)]
    access: Access,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    resource_kind: String,
    resource: String,
    #[serde(flatten)]
    main: Definition,
    /// The CRD of an XRD's claims.
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<Definition>,
    dry_run: bool,
    field_manager: String,
    objects: Vec<Object>,
    succeeded: i64,
    gone: i64,
    failed: i64,
    managers_cleared: i64,
    pruned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    prune_error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    crd: String,
    group: String,
    kind: String,
    plural: String,
    storage_version: String,
    /// As they are after the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stored_versions: Vec<String>,
    namespaced: bool,
}

#[derive(Serialize)]
struct Object {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    claim: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gone: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (target, options) = (flags.target.reference()?, flags.options()?);
    // A listing that starts again meets objects a second time.
    let mut objects = BTreeMap::new();
    let bar = if flags.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} objects, {eta} left")?);
    let observe = |event: Event<'_>| match event {
        Event::Settling(_) if flags.quiet => {}
        Event::Settling(wait) => {
            output::tell(format_args!("waiting {wait:?}, until every apiserver stores the new version; see --settle"));
        }
        Event::Progress(crds) => {
            bar.set_length(sum(crds, |crd| crd.total).unsigned_abs());
            bar.set_position(sum(crds, |crd| crd.rewritten + crd.gone + crd.failed).unsigned_abs());
        }
        Event::Object { crd, namespace, name, outcome } => {
            bar.inc(1);
            let object = Object::new(crd != target.name, namespace, name, outcome);
            let key = (object.claim, object.namespace.clone(), object.name.clone());
            objects.remove(&key);
            // The table names only failures, so its memory does not grow with the objects.
            if object.error.is_some() || flags.output == ReportFormat::Json {
                objects.insert(key, object);
            }
        }
    };
    let run = cluster::block_on(async {
        let cluster = flags.access.connect().await?;
        // Asked here first, for the remedies that go with not reaching the cluster.
        cluster.target(&target).await?;
        let client = cluster.client()?;
        if !options.dry_run {
            // The report has them too, but by then it is too late to interrupt.
            check(&client, &target, &options).await.map_err(explain)?.warnings.iter().for_each(output::warn);
        }
        migrate(&client, &target, &options, Vec::new(), observe).await.map_err(explain)
    });
    bar.finish_and_clear();
    let report = Report::new(&target, options, run?, objects.into_values().collect())?;
    output::print(&match flags.output {
        ReportFormat::Table => report.table()?,
        ReportFormat::Json => output::json(&report)?,
    })?;
    Ok(Verdict::passed_if(report.failed == 0 && report.prune_error.is_none()))
}

impl Flags {
    fn options(&self) -> Result<Options> {
        let namespace = self.namespace.clone().filter(|namespace| !namespace.is_empty());
        ensure!(namespace.as_deref().is_none_or(is_object_name), "--namespace cannot be the name of a namespace");
        ensure!(self.concurrency <= MAX_CONCURRENCY, "--concurrency may be at most {MAX_CONCURRENCY}");
        Ok(Options {
            namespace,
            dry_run: self.dry_run,
            concurrency: self.concurrency.max(1).unsigned_abs(),
            objects_per_second: self.objects_per_second,
            field_manager: self.field_manager.clone(),
            prune_stored_versions: self.prune_stored_versions,
            settle: self.settle.unwrap_or(Duration::from_secs(DEFAULT_SETTLE_SECONDS.into())),
            ..Options::default()
        })
    }
}

fn explain(error: Error) -> anyhow::Error {
    const REPEAT: &str = "storedVersions was not trimmed, and it is safe to run this again";
    if let Error::Objects { action, failure } = &error {
        // Its own text leaves out the apiserver's words, which this user may see.
        return anyhow!("cannot {action}: {}; {REPEAT}", line(&failure.message));
    }
    match error.reason() {
        "MissingRights" => anyhow!("{error}; ask for a role with these rules"),
        "RequestFailed" => anyhow!("{error}; {REPEAT}"),
        _ => anyhow!(error),
    }
}

fn sum(crds: &[CrdProgress], counter: fn(&CrdProgress) -> i64) -> i64 {
    crds.iter().map(counter).sum()
}

impl Object {
    fn new(claim: bool, namespace: Option<&str>, name: &str, outcome: &Outcome) -> Self {
        let error = if let Outcome::Failed(failure) = outcome { Some(failure.message.clone()) } else { None };
        Self {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            claim,
            gone: *outcome == Outcome::Gone,
            error,
        }
    }
}

impl Report {
    fn new(
        target: &TargetRef,
        options: Options,
        run: conversion_migration::Report,
        objects: Vec<Object>,
    ) -> Result<Self> {
        let (failed, mut warnings) = (run.failed(), run.warnings);
        if options.prune_stored_versions && (options.dry_run || failed > 0) {
            let why = if options.dry_run { "this is a dry run" } else { "an object failed" };
            warnings.push(format!("storedVersions was not trimmed, because {why}"));
        }
        let mut definitions = run.crds.into_iter().map(|crd| Definition {
            crd: crd.name,
            group: crd.group,
            kind: crd.kind,
            plural: crd.plural,
            stored_versions: if run.pruned { vec![crd.storage_version.clone()] } else { crd.stored_versions },
            storage_version: crd.storage_version,
            namespaced: crd.namespaced,
        });
        Ok(Self {
            resource_kind: target.kind.to_string(),
            resource: target.name.clone(),
            main: definitions.next().context("the target has no CRD")?,
            claim: definitions.next(),
            dry_run: options.dry_run,
            field_manager: options.field_manager,
            objects,
            succeeded: sum(&run.progress, |crd| crd.rewritten),
            gone: sum(&run.progress, |crd| crd.gone),
            failed,
            managers_cleared: sum(&run.progress, |crd| crd.managers_cleared),
            pruned: run.pruned,
            prune_error: run.prune_error.map(|error| error.to_string()),
            warnings,
        })
    }

    fn table(&self) -> Result<String> {
        let definition = |it: &Definition| [it.crd.clone(), it.storage_version.clone(), it.stored_versions.join(",")];
        let definitions = [&self.main].into_iter().chain(&self.claim).map(definition);
        let mut text = table(["CRD", "STORAGE", "STORED VERSIONS"], definitions);
        if !self.objects.is_empty() {
            let failure = |it: &Object| {
                let path: Vec<&str> = it.namespace.iter().chain([&it.name]).map(String::as_str).collect();
                [path.join("/"), it.error.clone().unwrap_or_default()]
            };
            write!(text, "\n{}", table(["FAILED", "WHY"], self.objects.iter().map(failure)))?;
        }
        text.push('\n');
        self.warnings.iter().try_for_each(|warning| writeln!(text, "WARNING: {}", line(warning)))?;
        self.prune_error.iter().try_for_each(|error| writeln!(text, "ERROR: {}", line(error)))?;
        let done = if self.dry_run { "would be rewritten" } else { "rewritten" };
        let objects = count(self.succeeded.try_into()?, "object");
        let Self { managers_cleared, gone, failed, .. } = self;
        writeln!(
            text,
            "SUMMARY: {objects} {done}, {managers_cleared} with old managers cleared, {gone} gone, {failed} failed"
        )?;
        Ok(text)
    }
}
