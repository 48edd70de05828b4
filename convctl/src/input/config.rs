//! A config, read from a file and checked as the cluster would check it.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use conversion_api::validation::{Problem, validate_config};
use conversion_api::{Config, Target, TargetKind, packaged};
use conversion_engine::{Analysis, Code, Finding, Plan, Rules, Severity};
use serde_json::Value;

use super::shape::{self, Gravity, ShapeError};
use super::{TargetFile, objects_of_kind};
use crate::diagnostic::{self, Diagnostic};
use crate::findings::FileFinding;
use crate::output;
use crate::yaml::{self, Document, Source};

#[derive(Debug)]
pub struct ConfigFile {
    pub document: Document,
    pub kind: TargetKind,
    /// As the apiserver would store it, or why it cannot be read.
    config: Result<Config, String>,
    shape_errors: Vec<ShapeError>,
}

/// All that is wrong with a config.
#[derive(Debug)]
pub struct Checked<'c> {
    file: &'c ConfigFile,
    /// In the order of the file.
    pub diagnostics: Vec<Diagnostic>,
    /// Absent without a target, or if the rules cannot be read.
    pub analysis: Option<Analysis>,
}

impl ConfigFile {
    /// Reads the file's first config that is for one of `targets`, or else its first.
    pub fn read(path: &Path, targets: &[&str]) -> Result<Self> {
        let mut configs = objects_of_kind(path, &TargetKind::ALL.map(TargetKind::config_kind))?;
        let is_wanted = |config: &Document| targets.contains(&target_name(config));
        if configs.iter().any(is_wanted) {
            configs.retain(is_wanted);
        }
        if let [first, _, ..] = configs.as_slice() {
            let (file, count, name) = (&first.source.name, configs.len(), first.name());
            output::warn(format_args!(
                "{file} holds {count} configs, and only the first, `{name}`, is read; to choose another, pass a file \
                 with only its target"
            ));
        }
        Ok(Self::new(configs.swap_remove(0)))
    }

    /// The config that a target has in its annotation, if any. Its findings are shown in a text made for them.
    pub fn packaged_in(file: &TargetFile) -> Option<Result<Self>> {
        let read = |manifest: Result<Value, String>| {
            let mut manifest = manifest.map_err(|why| anyhow!("{}: {why}", file.document.place()))?;
            // If it is printed and applied, the operator must not take it for the one that it makes.
            manifest["metadata"] = serde_json::json!({"name": file.target.name});
            let text = yaml::to_text(&manifest)?;
            let source = Source::from_bytes(format!("the rules in {}", file.document.source.name), text.as_bytes())?;
            Ok(Self::new(source.documents()?.remove(0)))
        };
        packaged::manifest(&file.target).map(read)
    }

    /// Every config in a file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        Ok(objects_of_kind(path, &TargetKind::ALL.map(TargetKind::config_kind))?.into_iter().map(Self::new).collect())
    }

    pub(super) fn new(document: Document) -> Self {
        let kind = kind_of(&document);
        let schema = shape::schema_of(kind);
        let mut stored = document.value.clone();
        schema.prune(&mut stored);
        schema.apply_defaults(&mut stored);
        let config = Config::from_json(kind, &stored.to_string()).map_err(|error| error.to_string());
        Self { shape_errors: shape::check(&document, &schema), document, kind, config }
    }

    pub fn name(&self) -> &str {
        self.document.name()
    }

    pub fn target_name(&self) -> &str {
        target_name(&self.document)
    }

    /// Finds every fault, against the target's schemas if there is one. `strict` is as `spec.strict: true`. Fails,
    /// having shown them all, if the file does not even have a config's keys and types.
    pub fn check(&self, target: Option<&Target>, strict: bool) -> Result<Checked<'_>> {
        let checked = self.inspect(target, strict);
        checked.ensure_readable()?;
        Ok(checked)
    }

    /// As [`Self::check`], but it shows nothing and does not fail.
    pub fn inspect(&self, target: Option<&Target>, strict: bool) -> Checked<'_> {
        let own = self.shape_errors.iter().filter(|error| error.gravity != Gravity::Nested);
        let diagnostics = own.map(|error| error.diagnostic.clone()).collect();
        let mut checked = Checked { file: self, diagnostics, analysis: None };
        match &self.config {
            Ok(config) if config.rules.is_ok() || checked.is_valid() => {
                checked.validate(config.clone(), target, strict);
            }
            Err(error) if checked.is_valid() => checked.diagnostics.push(self.invalid("", error.clone(), "")),
            // The shape_errors say why it cannot be read, and better than a decoder does.
            _ => {}
        }
        checked.diagnostics.extend(self.identity_faults(target));
        checked.diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        checked
    }

    /// The config as the apiserver would store it, which must be for this target.
    pub fn of_target(&self, target: &Target) -> Result<Config> {
        let (file, named) = (&self.document.source.name, self.target_name());
        ensure!(
            self.kind == target.kind && named == target.name,
            "the config in {file} is for {named}; pass that of {}",
            target.name
        );
        Ok(self.check(Some(target), false)?.config()?.clone())
    }

    fn invalid(&self, pointer: &str, message: String, remedy: &str) -> Diagnostic {
        Diagnostic::error(&self.document.source, self.document.locate(pointer), Code::InvalidConfig, message, remedy)
    }

    fn identity_faults(&self, target: Option<&Target>) -> Vec<Diagnostic> {
        let (mut faults, value) = (Vec::new(), &self.document.value);
        let api_version = self.kind.config_resource().api_version;
        if value["apiVersion"] != api_version {
            faults.push(self.invalid("/apiVersion", format!("`apiVersion` must be {api_version}"), "set it to that"));
        }
        if self.name().is_empty() && !value["metadata"]["generateName"].is_string() {
            faults.push(self.invalid("/metadata", "the config has no name".to_owned(), "set `metadata.name`"));
        }
        let named = self.target_name();
        if let Some(target) = target.filter(|target| !named.is_empty() && target.name != named) {
            let message = format!("the config is for {named}, but the {} given is {}", self.kind, target.name);
            let pointer = format!("/spec/target{}/name", self.kind);
            faults.push(self.invalid(&pointer, message, "correct the name, or pass the other file"));
        }
        faults
    }

    fn locate_problem(&self, Problem { field, message }: &Problem, severity: Severity) -> Diagnostic {
        let (message, remedy) = message.split_once("; ").unwrap_or((message, ""));
        let mut diagnostic = self.invalid(&format!("/{}", field.replace('.', "/")), message.to_owned(), remedy);
        diagnostic.severity = severity;
        diagnostic
    }

    /// The engine sees that a nested rule is misspelt; the shape errors know where, and what was meant.
    fn locate_finding(&self, finding: &Finding) -> Vec<Diagnostic> {
        let found = Diagnostic::of_finding(&self.document, finding);
        let at = format!("/spec{}", finding.at);
        let explains = |error: &&ShapeError| match (error.gravity, finding.code) {
            (Gravity::Nested, Code::UnknownKey) => error.pointer == at,
            (Gravity::Nested, Code::MalformedRule) => {
                let rest = error.pointer.strip_prefix(&at).filter(|rest| rest.is_empty() || rest.starts_with('/'));
                rest.is_some_and(|rest| !rest.contains("/rules/"))
            }
            _ => false,
        };
        let explained = self.shape_errors.iter().filter(explains).map(|error| {
            let mut diagnostic = error.diagnostic.clone();
            (diagnostic.severity, diagnostic.spoke, diagnostic.rule) =
                (found.severity, found.spoke.clone(), found.rule);
            diagnostic
        });
        let explained: Vec<Diagnostic> = explained.collect();
        if explained.is_empty() { vec![found] } else { explained }
    }
}

impl Checked<'_> {
    fn validate(&mut self, mut config: Config, target: Option<&Target>, strict: bool) {
        if let Ok(rules) = &mut config.rules {
            rules.strict |= strict;
        }
        let file = self.file;
        let verdict = validate_config(&config, target.filter(|target| target.name == config.target.name));
        self.diagnostics.extend(verdict.problems.iter().map(|problem| file.locate_problem(problem, Severity::Error)));
        self.diagnostics.extend(verdict.cautions.iter().map(|caution| file.locate_problem(caution, Severity::Warning)));
        self.diagnostics.extend(verdict.findings().iter().flat_map(|finding| file.locate_finding(finding)));
        // In a cluster these stay warnings, so that a schema that gains a field does not stop conversion.
        let is_strict = config.rules.as_ref().is_ok_and(|rules| rules.strict);
        for diagnostic in &mut self.diagnostics {
            if matches!(diagnostic.code, Code::UnlistedHiddenField | Code::NothingHidden)
                || is_strict && diagnostic.code == Code::NothingAccepted
            {
                diagnostic.severity = Severity::Error;
            }
        }
        self.analysis = verdict.analysis;
    }

    pub fn is_readable(&self) -> bool {
        self.file.shape_errors.iter().all(|error| error.gravity != Gravity::Unreadable)
    }

    pub fn ensure_readable(&self) -> Result<()> {
        if self.is_readable() { Ok(()) } else { Err(self.refusal()) }
    }

    pub fn file_findings(&self) -> impl Iterator<Item = FileFinding> {
        self.diagnostics.iter().map(|diagnostic| diagnostic.in_file(&self.file.document.source))
    }

    pub fn document(&self) -> &Document {
        &self.file.document
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error())
    }

    pub fn is_valid(&self) -> bool {
        self.errors().next().is_none()
    }

    /// The compiled rules. Fails, having shown the errors, if there are any.
    pub fn plan(&self) -> Result<&Plan> {
        if !self.is_valid() {
            return Err(self.refusal());
        }
        self.analysis.as_ref().and_then(|analysis| analysis.plan.as_ref()).context(super::NO_TARGET)
    }

    pub fn config(&self) -> Result<&Config> {
        self.file.config.as_ref().map_err(|_| self.refusal())
    }

    /// The rules and their analysis. They may have errors, but none that kept the spokes from being analysed.
    pub fn analysed(&self) -> Result<(&Rules, &Analysis)> {
        self.if_analysed().ok_or_else(|| self.refusal())
    }

    pub fn if_analysed(&self) -> Option<(&Rules, &Analysis)> {
        let analysis = self.analysis.as_ref().filter(|analysis| !analysis.is_fatal());
        self.rules().zip(analysis)
    }

    /// If they can be read.
    pub fn rules(&self) -> Option<&Rules> {
        self.file.config.as_ref().ok()?.rules.as_ref().ok()
    }

    /// Shows the errors on standard error, and returns the error that ends the command.
    pub fn refusal(&self) -> anyhow::Error {
        let source = &self.file.document.source;
        output::tell(diagnostic::render(self.errors(), source, &io::stderr()).trim_end_matches('\n').to_owned() + "\n");
        anyhow!("the config in {} has {}", source.name, output::count(self.errors().count(), "error"))
    }

    /// For a command whose standard output is not a report.
    pub fn tell_warnings(&self) {
        if !self.diagnostics.is_empty() {
            output::tell(diagnostic::render(&self.diagnostics, &self.file.document.source, &io::stderr()).trim_end());
        }
    }

    /// Every diagnostic and then their numbers, for standard output.
    pub fn render(&self) -> String {
        if self.diagnostics.is_empty() {
            return String::new();
        }
        let errors = self.errors().count();
        let shown = diagnostic::render(&self.diagnostics, &self.file.document.source, &io::stdout());
        let warnings = output::count(self.diagnostics.len() - errors, "warning");
        format!("\n{shown}{}, {warnings}\n", output::count(errors, "error"))
    }
}

fn kind_of(config: &Document) -> TargetKind {
    if config.value["kind"] == TargetKind::Xrd.config_kind() { TargetKind::Xrd } else { TargetKind::Crd }
}

fn target_name(config: &Document) -> &str {
    config.value["spec"][format!("target{}", kind_of(config))]["name"].as_str().unwrap_or_default()
}
