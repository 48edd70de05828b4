//! `convctl test`: sends supplied, live or generated objects to every other version and back, and reports what changed.

mod accepted;
mod against;
mod change;
mod failures;
mod fuzz;
mod golden;
mod junit;
mod leaves;
mod live;
mod loss;
mod pairs;
mod partial;
mod report;
mod rules;
mod samples;
mod selection;
mod table;
mod trip;

use std::path::PathBuf;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use change::Accepted;
use clap::{Args, ValueEnum, ValueHint};
use pairs::Pairs;
use report::{Fuzzing, Meta, PathReport, Report, SampleReport};
use selection::Sampled;
use trip::Tester;

use crate::cluster::{Fleet, LiveFlags, Member};
use crate::findings::{CiFormat, FileFinding, Level};
use crate::hidden::HiddenFields;
use crate::input::{ConfigFile, Inputs, TargetFile};
use crate::reference::NO_REFERENCE;
use crate::versions::Versions;
use crate::workers::Workers;
use crate::{Verdict, diagnostic, output};

const MAX_FUZZ: i64 = 1_000_000;

#[derive(Debug, Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    #[command(flatten)]
    inputs: Inputs,
    /// Test the objects in this directory's .yaml, .yml and .json files, or in one file
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    samples: Option<PathBuf>,
    /// Test the objects in the cluster, and compare what they show today with what the files would make of them
    #[arg(long)]
    live: bool,
    /// With --live, let the stored values at or under this path change, at one version or at all; repeatable
    #[arg(long, value_name = "[VERSION:]PATH", value_parser = Accepted::parse)]
    accept_change: Vec<Accepted>,
    #[command(flatten)]
    clusters: LiveFlags,
    #[command(flatten)]
    selection: selection::Flags,
    /// With --live, fail unless each CRD that Crossplane has made from the XRD carries its wiring
    #[arg(long)]
    verify_propagation: bool,
    /// Test this many generated objects of each version
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_FUZZ))]
    fuzz: Option<u32>,
    /// Generate other objects than the usual ones
    #[arg(long, value_name = "S", default_value_t = 0, requires = "fuzz")]
    seed: u64,
    /// Save each sample's conversions in this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(requires = "samples", conflicts_with_all = ["golden", "version_pair"])]
    record: Option<PathBuf>,
    /// Fail if a sample converts otherwise than recorded in this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(requires = "samples", conflicts_with = "version_pair")]
    golden: Option<PathBuf>,
    /// Test only conversions to a version (v1), or from one to another (v1:v2); repeatable
    #[arg(long, value_name = "[FROM:]TO", value_delimiter = ',')]
    version_pair: Vec<String>,
    /// Leave out the path from each version to itself
    #[arg(long)]
    skip_identity: bool,
    /// Make an error of a result that its version's schema or validations reject
    #[arg(long)]
    validate_output: bool,
    /// Save each object that fails in this directory, as a sample
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    record_failures: Option<PathBuf>,
    /// What makes the exit code 1
    #[arg(long, value_name = "LEVEL", default_value = "loss")]
    fail_on: FailOn,
    /// As --fail-on warn, and fail on what `validate --strict` rejects
    #[arg(long)]
    strict: bool,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Write the report to this file, and print only its summary
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output_file: Option<PathBuf>,
    /// How many objects to test at once; 0 or less is one for each CPU
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    concurrency: isize,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    against: against::Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum FailOn {
    /// Nothing
    None,
    /// As loss, and also a warning or a rule that acted on no object
    Warn,
    /// An unacknowledged loss, a change to stored data, a refused conversion, a result that does not fit or a rule that
    /// never works
    Loss,
    /// As warn, and also a notice: a value that no rule could convert, a broken validation, or a field that `hidden` lacks
    Notice,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Junit,
    Github,
    Sarif,
    Markdown,
}

impl Format {
    /// For the formats that list findings.
    fn render(self, title: &str, findings: &[FileFinding]) -> Result<String> {
        let format = match self {
            Self::Github => CiFormat::Github,
            Self::Sarif => CiFormat::Sarif,
            _ => CiFormat::Markdown,
        };
        format.render(title, findings)
    }
}

/// What stays the same from one source of objects to the next.
struct Run<'r> {
    flags: &'r Flags,
    config: &'r ConfigFile,
    target: &'r TargetFile,
    tester: Tester<'r>,
    /// About the config and the schemas, whatever the objects.
    notices: Vec<String>,
    pairs: Pairs<'r>,
    workers: Workers,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let is_offline = flags.samples.is_some() || flags.fuzz.is_some();
    let has_objects = flags.live || is_offline || flags.against.reference.has_pairs();
    ensure!(has_objects, "there is nothing to test; pass --samples DIR, --fuzz N or --live");
    ensure!(!(flags.live && is_offline), "--live cannot be used with --samples or --fuzz");
    ensure!(flags.live || flags.accept_change.is_empty(), "--accept-change needs --live");
    let needs_cluster = flags.selection.is_used() || flags.verify_propagation;
    ensure!(flags.live || !needs_cluster, "--namespace, --max-samples and --verify-propagation need --live");
    let started = Instant::now();
    let (config, target) = flags.inputs.load()?;
    let checked = config.inspect(Some(&target.target), false);
    if !checked.is_valid() && matches!(flags.output, Format::Github | Format::Sarif | Format::Markdown) {
        // The next step of a pipeline expects a report.
        let text =
            flags.output.render(&format!("test: {}", config.name()), &checked.file_findings().collect::<Vec<_>>())?;
        flags.write(&text, "The config has errors.")?;
    }
    checked.ensure_readable()?;
    let versions = Versions::of(&target);
    flags.accept_change.iter().try_for_each(|accepted| accepted.check(&versions))?;
    let tester = Tester::new(&checked, &versions)?;
    let pairs = Pairs::select(&flags.version_pair, flags.skip_identity, &versions, tester.plan)?;
    let workers = Workers::new(flags.concurrency.try_into().unwrap_or_default(), flags.quiet);
    let mut notices = HiddenFields::undeclared(tester.rules, checked.analysed()?.1);
    for version in versions.iter().filter(|version| version.served && !tester.rules.has_version(&version.name)) {
        notices.push(format!(
            "{} is served and has no rules, so converting it will fail; add it as a spoke",
            version.name
        ));
    }
    for version in pairs.tested.iter().filter(|version| !version.validations().unusable().is_empty()) {
        let (name, paths) = (&version.name, output::examples(version.validations().unusable()));
        notices
            .push(format!("some validations of {name} cannot be run here, so only the apiserver checks them: {paths}"));
    }
    let run = Run { flags, config: &config, target: &target, tester, notices, pairs, workers };

    let reference = flags.against.reference.open(&target, flags.clusters.access())?;
    ensure!(
        reference.is_some() || !flags.against.is_ignoring(),
        "--ignore and --ignore-spelling need a reference; {NO_REFERENCE}"
    );
    let passed = if let Some(reference) = &reference {
        against::compare(&run, reference)?
    } else if flags.live {
        run.test_clusters()?
    } else {
        flags.clusters.ensure_unused()?;
        run.conclude(&run.report(started, run.test_offline()?, None)?)?
    };
    let is_strict = flags.strict && flags.fail_on != FailOn::None;
    Ok(Verdict::passed_if((!is_strict || is_strictly_valid(&config, &target)?) && passed))
}

impl Run<'_> {
    fn test_offline(&self) -> Result<Vec<SampleReport>> {
        let Self { flags, target, tester, pairs, workers, .. } = self;
        let mut reports = Vec::new();
        if let Some(directory) = &flags.samples {
            let read = crate::samples::read(directory, flags.record.as_deref().or(flags.golden.as_deref()), target)?;
            reports = workers.map("samples", 0..read.len(), |index| read[index].test(tester, pairs))?;
            samples::add_smallest_objects(&read, &mut reports, tester);
        }
        if let Some(directory) = &flags.record {
            golden::record(directory, &reports)?;
        }
        if let Some(directory) = &flags.golden {
            golden::compare(directory, &mut reports)?;
        }
        let fuzzer = fuzz::Fuzzer::new(tester, target.object_kind(), flags.seed, flags.validate_output);
        if let Some(objects) = flags.fuzz {
            for from in &pairs.tested {
                reports.extend(fuzzer.test(from, &pairs.destinations(from), objects as usize, workers)?);
            }
        }
        rules::fail_those_that_never_work(&mut reports, &tester.accepted, |used| {
            flags.fuzz.is_some() && fuzzer.works_on_the_way_back(used)
        });
        Ok(reports)
    }

    /// Writes the report, and returns whether every cluster passed.
    fn test_clusters(&self) -> Result<bool> {
        let on_one = async |cluster: &_| {
            let started = Instant::now();
            let live::Tested { reports: mut samples, warnings, sampled } = live::test(self, cluster).await?;
            rules::fail_those_that_never_work(&mut samples, &self.tester.accepted, |_| false);
            Ok(Report { warnings, ..self.report(started, samples, sampled)? })
        };
        let fleet = self.flags.clusters.on_each(&on_one)?;
        if let Some(report) = fleet.only() {
            return self.conclude(report);
        }
        let failed = fleet.failed(|report| self.passes(report));
        let text = match self.flags.output {
            Format::Table => fleet.table(failed, table::render)?,
            Format::Json => output::json(&fleet)?,
            Format::Junit => junit::render_fleet(&fleet),
            other => other.render(&format!("test: {}", fleet.summary(failed)), &self.findings_of(&fleet))?,
        };
        self.flags.write(&text, &fleet.summary(failed))?;
        Ok(failed == 0)
    }

    fn findings_of(&self, fleet: &Fleet<Report>) -> Vec<FileFinding> {
        let (config, mut all) = (&self.config.document, Vec::new());
        for Member { label, error, report } in &fleet.clusters {
            let own = |level, code, text: String| FileFinding::new(config.location(""), level, code, text);
            let found = error.iter().map(|error| own(Level::Error, "cluster-error", error.clone()));
            let found = found
                .chain(report.iter().filter_map(|it| Some(own(Level::Notice, "run", it.meta.sampled?.to_string()))));
            let found = found.chain(report.iter().flat_map(|report| failures::findings(report, config)));
            all.extend(found.map(|it| FileFinding { message: format!("{label}: {}", it.message), ..it }));
        }
        all
    }

    fn title(&self, sampled: Option<Sampled>) -> String {
        format!("test: {}{}", self.target.target.name, sampled.map(|it| format!(", {it}")).unwrap_or_default())
    }

    fn report(&self, started: Instant, mut samples: Vec<SampleReport>, part: Option<Sampled>) -> Result<Report> {
        if self.flags.validate_output {
            samples.iter_mut().flat_map(|sample| &mut sample.paths).for_each(PathReport::fail_on_rejected_results);
        }
        if let Some(directory) = &self.flags.record_failures {
            failures::record(directory, &samples)?;
        }
        ensure!(samples.iter().any(|sample| !sample.paths.is_empty()), "the flags leave no conversion to test");
        let meta = Meta {
            resource_kind: self.config.kind.to_string(),
            resource: self.target.target.name.clone(),
            config: self.config.name().to_owned(),
            hub_version: self.tester.plan.hub().to_owned(),
            served_versions: self.pairs.served().iter().map(|version| version.name.clone()).collect(),
            generated_at: format!("{:.0}", jiff::Timestamp::now()),
            duration_ms: started.elapsed().as_millis(),
            fuzz: self.flags.fuzz.map(|objects| Fuzzing { objects, seed: self.flags.seed }),
            sampled: part,
        };
        Ok(Report {
            notices: self.notices.clone(),
            ..Report::new(meta, samples, self.tester.rules_between(&self.pairs))
        })
    }

    fn passes(&self, report: &Report) -> bool {
        match self.flags.fail_on {
            FailOn::None => true,
            FailOn::Loss if !self.flags.strict => !report.has_failures(),
            FailOn::Loss | FailOn::Warn => !report.has_failures() && !report.has_warnings(),
            FailOn::Notice => !report.has_failures() && !report.has_warnings() && !report.has_notices(),
        }
    }

    /// Writes the report, and returns whether it passes.
    fn conclude(&self, report: &Report) -> Result<bool> {
        let text = match self.flags.output {
            Format::Table => table::render(report)?,
            Format::Json => output::json(report)?,
            Format::Junit => junit::render(report),
            other => {
                other.render(&self.title(report.meta.sampled), &failures::findings(report, &self.config.document))?
            }
        };
        self.flags.write(&text, &report.summary.to_string())?;
        Ok(self.passes(report))
    }
}

impl Flags {
    fn write(&self, text: &str, summary: &str) -> Result<()> {
        let Some(file) = &self.output_file else { return output::print(text) };
        fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))?;
        output::print(&format!("The report is in {}.\n{summary}\n", file.display()))
    }
}

/// Shows on standard error what is not.
fn is_strictly_valid(config: &ConfigFile, target: &TargetFile) -> Result<bool> {
    let checked = config.check(Some(&target.target), true)?;
    if !checked.is_valid() {
        output::tell(diagnostic::render(checked.errors(), &config.document.source, &io::stderr()).trim_end());
    }
    Ok(checked.is_valid())
}
