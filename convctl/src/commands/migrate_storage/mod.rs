//! `convctl migrate-storage`: the operator's migration, run from here with the user's own rights.

mod report;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use conversion_api::Reason;
use conversion_api::migration::{DEFAULT_OBJECTS_PER_SECOND, DEFAULT_SETTLE_SECONDS};
use conversion_api::validation::is_object_name;
use conversion_migration::{DependentKinds, Error, Event, Options, Outcome, check, migrate};
use indicatif::{ProgressBar, ProgressStyle};
use report::{Object, Report, sum};

use crate::Verdict;
use crate::cluster::{self, Access, TargetName, parse_duration};
use crate::output::{self, ReportFormat, line};

const MAX_CONCURRENCY: isize = 256;

#[derive(Debug, Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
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
    /// Also rewrite, in objects of any kind, the ownerReferences that name another version of the target
    #[arg(long)]
    owner_references: bool,
    /// How many objects to write at once, up to 256
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    concurrency: isize,
    /// The most objects to write in a second
    #[arg(long, value_name = "N", default_value_t = DEFAULT_OBJECTS_PER_SECOND.into())]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    objects_per_second: u32,
    /// How long to wait first, so that no apiserver still stores the earlier version [default: 75s]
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

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (target, options) = (flags.target.reference()?, flags.options()?);
    // A listing that starts again meets objects a second time.
    let mut objects = BTreeMap::new();
    let mut refreshed = 0;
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
            refreshed += usize::from(matches!(outcome, Outcome::Rewritten { refreshed: true, .. }));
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
    let report = Report::new(&target, options, run?, objects.into_values().collect(), refreshed)?;
    output::print(&match flags.output {
        ReportFormat::Table => report.table()?,
        ReportFormat::Json => output::json(&report)?,
    })?;
    Ok(Verdict::passed_if(report.is_clean()))
}

impl Flags {
    fn options(&self) -> Result<Options> {
        let namespace = self.namespace.clone().filter(|namespace| !namespace.is_empty());
        if let Some(name) = &namespace {
            ensure!(is_object_name(name), "--namespace: `{name}` cannot be a namespace; see `kubectl get namespaces`");
        }
        ensure!(self.concurrency <= MAX_CONCURRENCY, "--concurrency may be at most {MAX_CONCURRENCY}");
        Ok(Options {
            namespace,
            dry_run: self.dry_run,
            concurrency: self.concurrency.max(1).unsigned_abs(),
            objects_per_second: self.objects_per_second,
            field_manager: self.field_manager.clone(),
            prune_stored_versions: self.prune_stored_versions,
            settle: self.settle.unwrap_or(Duration::from_secs(DEFAULT_SETTLE_SECONDS.into())),
            owner_references: self.owner_references.then_some(DependentKinds::All),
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
    match error.condition_reason() {
        Reason::MissingRights => anyhow!("{error}; ask for a role with these rules"),
        Reason::RequestFailed => anyhow!("{error}; {REPEAT}"),
        _ => anyhow!(error),
    }
}
