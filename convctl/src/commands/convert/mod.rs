//! `convctl convert`: one object, or every object of the target's kind in a stream or a tree of manifests.

mod explain;
mod in_place;
mod kinds;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};
use conversion_engine::{PRESERVED_PREFIX, Plan};
use serde_json::{Value, json};

use crate::Verdict;
use crate::compare::{differences, quote};
use crate::input::{NO_TARGET, TargetFile, TargetFlags};
use crate::output::{self, ObjectFormat};
use crate::versions::{Version, Versions, version_of};
use crate::yaml::{self, Document, Source};

#[derive(Debug, Args)]
pub struct Flags {
    /// The CRDConversionConfig or XRDConversionConfig [default: the target's own rules; with --in-place, those in the paths]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
    /// The file to convert [default: standard input]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    sample: Option<PathBuf>,
    /// The version to convert to
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// The object's version [default: from its apiVersion]
    #[arg(long, value_name = "VERSION", conflicts_with = "all")]
    from: Option<String>,
    /// Convert every object of the target's kind, and pass the other documents through
    #[arg(long)]
    all: bool,
    /// Fill in the schemas' defaults before and after converting, as the apiserver does
    #[arg(long)]
    defaults: bool,
    /// Also say what became of each value, by which rule, and what was preserved and why
    #[arg(long, conflicts_with = "all")]
    explain: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
    #[command(flatten)]
    tree: in_place::Flags,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    if flags.tree.in_place {
        return in_place::run(flags);
    }
    flags.tree.ensure_unused()?;
    let (config, target) = flags.target.load(flags.config.as_deref())?;
    let target = target.context(NO_TARGET)?;
    let checked = config.check(Some(&target.target), false)?;
    let versions = Versions::of(&target);
    let (plan, to) = (checked.plan()?, versions.get(&flags.to).context("--to")?);
    let converter = Converter { flags, target: &target, versions: &versions, plan, to };

    ensure!(flags.sample.is_some() || !io::stdin().is_terminal(), "pass --sample FILE, or pipe the object in");
    let source = Source::read(flags.sample.as_deref().unwrap_or(Path::new("-")))?;
    let documents = source.documents()?;
    for object in documents.iter().filter(|_| flags.all).cloned().flat_map(Document::into_objects) {
        target.warn_if_misspelt(&object);
    }
    output::print(&match (flags.all, flags.output) {
        (false, format) if flags.explain => {
            let document = only_object(documents, &source, &target)?;
            let (result, (rules, analysis)) = (converter.object(&document)?, checked.analysed()?);
            let (object, from) = converter.as_read(document.value, &|_| ())?;
            let hops = explain::Explainer { plan, rules, analysis, versions: &versions }.route(object, from, to)?;
            match format {
                ObjectFormat::Yaml => explain::as_comments(&hops) + &format.render(&result)?,
                ObjectFormat::Json => output::json(&json!({"object": result, "explanation": hops}))?,
            }
        }
        (false, format) => format.render(&converter.object(&only_object(documents, &source, &target)?)?)?,
        (true, ObjectFormat::Yaml) => converter.stream(documents, &source)?,
        (true, ObjectFormat::Json) => {
            let items = converter.items(documents.into_iter().flat_map(Document::into_objects))?;
            output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?
        }
    })?;
    Ok(Verdict::Passed)
}

/// The file's only object or, among others, its only one of the target's kind.
fn only_object(documents: Vec<Document>, source: &Source, target: &TargetFile) -> Result<Document> {
    let mut objects: Vec<Document> = documents.into_iter().flat_map(Document::into_objects).collect();
    if objects.len() > 1 {
        objects.retain(|object| target.defines(&object.value));
    }
    let (file, kind) = (&source.name, target.object_kind());
    match objects.len() {
        0 => bail!("{file} holds no {kind}"),
        1 => {
            // Pipelines written for the TeraSky `convctl` may pass an object with any kind, or none.
            if objects[0].value["kind"].is_string() && !target.defines(&objects[0].value) {
                let (place, group) = (objects[0].place(), target.group());
                output::warn(format_args!(
                    "{place}: this is not a {kind} of the group {group}, but is converted as one"
                ));
            }
            Ok(objects.remove(0))
        }
        count => bail!("{file} holds {count} objects of kind {kind}; pass --all to convert each"),
    }
}

struct Converter<'c> {
    flags: &'c Flags,
    target: &'c TargetFile,
    versions: &'c Versions,
    plan: &'c Plan,
    to: &'c Version,
}

impl Converter<'_> {
    /// The file's own text, with only the documents that change written anew.
    fn stream(&self, documents: Vec<Document>, source: &Source) -> Result<String> {
        let (mut text, mut copied) = (String::new(), 0);
        for document in documents {
            let (span, is_list, mut value) = (document.span.clone(), document.is_list(), document.value.clone());
            let objects = document.into_objects();
            if !objects.iter().any(|object| self.changes(object)) {
                continue;
            }
            let mut converted = self.items(objects)?;
            if is_list {
                value["items"] = converted.into();
                // A typed list, unlike a `List`, has the version of its items.
                if value["kind"] != "List" {
                    value["apiVersion"] = self.to.api_version.as_str().into();
                }
            } else {
                value = converted.remove(0);
            }
            text.push_str(source.text[copied..span.start].trim_end_matches(' '));
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&yaml::to_text(&value)?);
            copied = span.end;
        }
        Ok(text + &source.text[copied..])
    }

    fn changes(&self, object: &Document) -> bool {
        self.target.defines(&object.value) && (self.flags.defaults || version_of(&object.value) != Some(&self.to.name))
    }

    fn items(&self, objects: impl IntoIterator<Item = Document>) -> Result<Vec<Value>> {
        objects.into_iter().map(|item| if self.changes(&item) { self.object(&item) } else { Ok(item.value) }).collect()
    }

    fn object(&self, document: &Document) -> Result<Value> {
        document.warn_of_repeated_keys();
        let warn = |message: String| output::warn(format_args!("{}: {message}", document.place()));
        self.convert(document.value.clone(), &warn).with_context(|| document.place())
    }

    /// The object as the apiserver would hold it, and its version.
    fn as_read(&self, mut object: Value, warn: &dyn Fn(String)) -> Result<(Value, &Version)> {
        ensure!(object.is_object(), "this is not a Kubernetes object");
        let from = self.flags.from.as_deref().or_else(|| version_of(&object));
        let from = self.versions.get(from.context("the object has no apiVersion; add one, or pass --from")?)?;
        object["apiVersion"] = from.api_version.as_str().into();
        self.prune(from, &mut object, warn);
        Ok((object, from))
    }

    fn prune(&self, version: &Version, object: &mut Value, warn: &dyn Fn(String)) {
        for field in version.prune(object) {
            warn(format!("dropped {field}, which {} does not declare", version.name));
        }
        if self.flags.defaults {
            version.schema.apply_defaults(object);
        }
    }

    fn convert(&self, object: Value, warn: &dyn Fn(String)) -> Result<Value> {
        let (object, from) = self.as_read(object, warn)?;
        let mut trace = self.plan.trace(&object, &self.to.api_version)?;
        self.prune(self.to, &mut trace.object, warn);
        for (field, fault) in self.to.wrong_types(&trace.object) {
            warn(format!("in {}, {field} {fault}", self.to.name));
        }
        if trace.unconvertible > 0 && !self.flags.tree.in_place {
            let values = output::count(trace.unconvertible as usize, "value");
            warn(format!("kept {values} in annotations only, because the rules cannot convert them"));
        }
        for fault in &trace.faults {
            warn(output::line(&format!("{} cannot convert {}: {}", fault.rule, fault.path, fault.reason)));
        }
        for key in &trace.unclaimed {
            warn(output::line(&format!(
                "{} gives {}, which is not one of its paths and is dropped",
                key.rule, key.path
            )));
        }
        if !self.flags.tree.in_place {
            refusals([from, self.to], object.clone(), trace.object.clone()).into_iter().for_each(warn);
        }
        self.changed_meanings(from, object, trace.object.clone()).into_iter().for_each(warn);
        Ok(trace.object)
    }

    /// Where applying `converted` would not give what applying `original` gives, because of a default left out.
    fn changed_meanings(&self, from: &Version, mut original: Value, mut converted: Value) -> Vec<String> {
        if !from.schema.apply_defaults(&mut original) {
            return Vec::new();
        }
        let mut meant = match self.plan.convert_value(&original, &self.to.api_version) {
            Ok(meant) => meant,
            Err(error) => return vec![format!("with the defaults of {}, {error}", from.name)],
        };
        for object in [&mut meant, &mut converted] {
            self.to.schema.prune(object);
            self.to.schema.apply_defaults(object);
            if let Some(metadata) = object["metadata"].as_object_mut()
                && let Some(annotations) = metadata.entry("annotations").or_insert(json!({})).as_object_mut()
            {
                annotations.retain(|key, _| !key.starts_with(PRESERVED_PREFIX));
            }
        }
        let changes = differences(&meant, &converted).into_iter().map(|change| {
            let (field, meant, now) = (change.field, quote(change.before), quote(change.after));
            format!(
                "{field} was {meant} by the defaults of {}, and will be {now}; set it, or pass --defaults",
                from.name
            )
        });
        changes.collect()
    }
}

/// Why the apiserver would refuse `converted`, unless it would refuse the `original` too.
fn refusals([from, to]: [&Version; 2], original: Value, converted: Value) -> Vec<String> {
    let faults = |version: &Version, mut object: Value| {
        version.schema.prune(&mut object);
        version.schema.apply_defaults(&mut object);
        version.schema.validate(&object)
    };
    let faults = if faults(from, original).is_empty() { faults(to, converted) } else { Vec::new() };
    faults.iter().map(|fault| format!("{} will refuse it: {fault}", to.name)).collect()
}
