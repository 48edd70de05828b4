//! `convctl lint`: finds every config and target in a tree, pairs them, and checks each pair.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, ValueHint};
use conversion_api::names::RULES_ANNOTATION;
use conversion_api::wiring::Conversion;
use conversion_engine::{Code, Severity, closest_match};
use serde::Serialize;
use serde_json::Value;

use crate::findings::{self, FileFinding, Format, Level};
use crate::hidden::HiddenFields;
use crate::input::tree::{ByTarget, Exclusions, Inventory};
use crate::input::{ConfigFile, TargetFile};
use crate::output::{self, count};
use crate::versions::{Version, Versions};
use crate::workers::Workers;
use crate::yaml::{Location, Source};
use crate::{Verdict, diagnostic, leaves};

#[derive(Debug, Args)]
pub struct Flags {
    /// Files and directories; - is standard input
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath, default_value = ".")]
    paths: Vec<PathBuf>,
    /// Also look here for the targets of the configs; repeatable
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    schema_dir: Vec<PathBuf>,
    #[command(flatten)]
    exclusions: Exclusions,
    /// What makes the exit code 1
    #[arg(long, value_name = "LEVEL", default_value = "loss")]
    fail_on: FailOn,
    /// Make errors of the warnings about data that would be lost or rejected
    #[arg(long)]
    strict: bool,
    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// How many files to check at once; 0 or less is one for each CPU
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    concurrency: isize,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FailOn {
    /// Nothing
    None,
    /// An error or a warning
    Warn,
    /// An error
    Loss,
}

#[derive(Default, Serialize)]
struct Report {
    files: usize,
    configs: usize,
    targets: usize,
    findings: Vec<FileFinding>,
    /// The findings for a person, with the lines that they are about.
    #[serde(skip)]
    text: String,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let workers = Workers::new(flags.concurrency.try_into().unwrap_or_default(), true);
    let files = flags.exclusions.walk(&flags.paths)?;
    if files.iter().any(|path| path == Path::new("-")) {
        // The command before the pipe has failed.
        ensure!(
            !Source::read(Path::new("-"))?.text.trim().is_empty(),
            "standard input is empty; check what is piped in"
        );
    }
    let inventory = Inventory::of_files(&files, &workers)?;
    let elsewhere = Inventory::of_files(&flags.exclusions.walk(&flags.schema_dir)?, &workers)?;
    let (configs, mut targets) = (inventory.configs_by_target(), ByTarget::new());
    for file in inventory.targets.iter().chain(&elsewhere.targets) {
        let copies: &mut Vec<&TargetFile> = targets.entry((file.target.kind, &file.target.name)).or_default();
        copies.extend(copies.iter().all(|it| it.target.schemas != file.target.schemas).then_some(file));
    }

    let mut report =
        Report { files: files.len(), configs: inventory.configs.len(), targets: targets.len(), ..Report::default() };
    for (location, why) in &inventory.unreadable {
        report.error(location.clone(), "UnreadableFile", why);
    }
    for location in &inventory.templates {
        let message =
            "it is a template, so its config or target is not checked; render it, and pipe that to `convctl lint -`";
        report.add(FileFinding::new(location.clone(), Level::Notice, "Template", message));
    }
    let check = |index: usize| Report::of_config(&inventory.configs[index], &configs, &targets, flags.strict);
    for Report { findings, text, .. } in workers.map("configs", 0..inventory.configs.len(), check)? {
        report.findings.extend(findings);
        report.text += &text;
    }
    let mut converted: BTreeSet<&str> = configs.keys().map(|(_, name)| *name).collect();
    converted.extend(inventory.patched_webhooks.iter().map(String::as_str));
    converted.extend(
        inventory.targets.iter().filter(|it| it.target.conversion != Conversion::None).map(|it| &*it.target.name),
    );
    for file in inventory.targets.iter().filter(|it| !converted.contains(&*it.target.name)) {
        report.check_unconverted(file);
    }
    for file in &inventory.targets {
        if let Some(configs) = configs.get(&(file.target.kind, file.target.name.as_str())) {
            report.check_packaged(file, configs);
        }
        report.check_packaged_schemas(file, &inventory.targets);
    }

    report.print(flags.output)?;
    let has = |level: Level| report.findings.iter().any(|it| it.level <= level);
    Ok(Verdict::passed_if(match flags.fail_on {
        FailOn::None => true,
        FailOn::Warn => !has(Level::Warning),
        FailOn::Loss => !has(Level::Error),
    }))
}

impl Report {
    fn error(&mut self, location: Location, code: &str, message: &str) {
        self.add(FileFinding::new(location, Level::Error, code, message));
    }

    fn add(&mut self, finding: FileFinding) {
        self.text.extend([&finding.to_string(), "\n\n"]);
        self.findings.push(finding);
    }

    fn of_config(
        config: &ConfigFile,
        configs: &ByTarget<'_, ConfigFile>,
        targets: &ByTarget<'_, TargetFile>,
        strict: bool,
    ) -> Self {
        let (mut report, kind, name) = (Self::default(), config.kind, config.target_name());
        let at_name = || config.document.location(&format!("/spec/target{kind}/name"));
        let first = configs[&(kind, name)][0];
        if !std::ptr::eq(first, config) && !name.is_empty() {
            let other = first.document.location("");
            let message = format!("{name} already has the config at {other}; keep one, or pass --exclude for a copy");
            report.error(at_name(), "DuplicateConfig", &message);
        }
        let copies = targets.get(&(kind, name)).map_or(&[][..], Vec::as_slice);
        if copies.is_empty() && !name.is_empty() {
            let known = targets.keys().filter(|it| it.0 == kind).map(|it| it.1);
            let remedy = closest_match(name, known)
                .map_or("add its file, or pass --schema-dir".to_owned(), |meant| format!("did you mean {meant}?"));
            report.error(at_name(), "MissingTarget", &format!("no file has the {kind} {name}; {remedy}"));
        }
        let mut seen = BTreeSet::new();
        for target in copies.iter().copied().map(Some).chain(copies.is_empty().then_some(None)) {
            let mut checked = config.inspect(target.map(|it| &it.target), strict);
            let is_valid = checked.is_valid();
            // A cluster only warns, because the version and its rules may be applied in any order.
            for diagnostic in checked.diagnostics.iter_mut().filter(|it| it.code == Code::VersionWithoutRules) {
                diagnostic.severity = Severity::Error;
            }
            checked.diagnostics.retain(|it| seen.insert((it.line, it.message.clone())));
            if let Some(target) = target.filter(|_| copies.len() > 1) {
                for diagnostic in &mut checked.diagnostics {
                    diagnostic.message =
                        format!("{} (with the {kind} in {})", diagnostic.message, target.document.source.name);
                }
            }
            report.text += &diagnostic::render(&checked.diagnostics, &config.document.source, &io::stdout());
            report.findings.extend(checked.file_findings());
            for FileFinding { location, code, message, .. } in
                HiddenFields::findings(&checked).into_iter().filter(|_| is_valid)
            {
                if seen.insert((location.line, message.clone())) {
                    report.error(location, &code, &message);
                }
            }
        }
        report
    }

    fn check_packaged(&mut self, file: &TargetFile, configs: &[&ConfigFile]) {
        let is_from = |manifest: &Value| configs.iter().any(|it| it.document.value["spec"] == manifest["spec"]);
        if conversion_api::packaged::manifest(&file.target).is_some_and(|it| !it.as_ref().is_ok_and(is_from)) {
            let message = format!(
                "the rules packaged in {} are not those of the config at {}; run `convctl package` again or, if the config \
                 is meant to replace them, read the target through --schema-dir",
                file.target.name,
                configs[0].document.location("")
            );
            self.error(file.document.location("/metadata/annotations"), "StalePackagedRules", &message);
        }
    }

    fn check_packaged_schemas(&mut self, file: &TargetFile, all: &[TargetFile]) {
        let is_packaged = |file: &TargetFile| file.target.annotation(RULES_ANNOTATION).is_some();
        let is_source = |it: &&TargetFile| it.target.reference() == file.target.reference() && !is_packaged(it);
        let mut sources = all.iter().take_while(|_| is_packaged(file)).filter(is_source).peekable();
        if let Some(source) = sources.peek().copied()
            && sources.all(|it| it.target.schemas != file.target.schemas)
        {
            let (name, source) = (&file.target.name, source.document.location(""));
            let message =
                format!("the packaged {name} has other versions or schemas than {source}; run `convctl package` again");
            self.error(file.document.location("/spec/versions"), "StalePackagedSchemas", &message);
        }
    }

    /// With no webhook the apiserver only relabels an object, and drops what the other version does not declare.
    fn check_unconverted(&mut self, file: &TargetFile) {
        let (versions, storage) = (Versions::of(file), &file.target.schemas.storage_version);
        let Ok(stored) = versions.get(storage) else { return };
        let fields = |version: &Version| -> BTreeSet<_> {
            leaves::of(&version.schema).into_iter().map(|(path, schema)| (path, schema.kind.to_string())).collect()
        };
        for (index, version) in versions.iter().enumerate().filter(|(_, it)| it.served && it.name != *storage) {
            let differing: BTreeSet<_> =
                (&fields(version) ^ &fields(stored)).into_iter().map(|(path, _)| path).collect();
            if !differing.is_empty() {
                let (name, kind, fields) =
                    (&file.target.name, file.target.kind.to_string().to_lowercase(), output::examples(differing));
                let message = format!(
                    "{} and {storage} of {name} differ in {fields}, and neither rules nor a webhook convert them; \
                     draft a config with `convctl init --{kind} FILE`",
                    version.name
                );
                self.error(
                    file.document.location(&format!("/spec/versions/{index}/name")),
                    "MissingConversion",
                    &message,
                );
            }
        }
    }

    fn print(&self, format: Format) -> Result<()> {
        let read =
            [(self.configs, "config"), (self.targets, "target"), (self.files, "file")].map(|(n, noun)| count(n, noun));
        let title = format!("lint: {} and {} in {}", read[0], read[1], read[2]);
        match format.for_ci() {
            Some(format) => format.print(&title, &self.findings),
            None if format == Format::Json => output::print(&output::json(self)?),
            None => output::print(&format!("{}{title}: {}\n", self.text, findings::totals(&self.findings))),
        }
    }
}
