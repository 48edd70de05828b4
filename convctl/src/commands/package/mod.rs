//! `convctl package`: a target with its rules in its annotation, and all that serves them.

mod standalone;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};
use conversion_api::wiring::Conversion;
use conversion_api::{Config, Route, Target, TargetKind, Wiring, names, packaged};
use serde_json::{Value, json};

use crate::input::{ConfigFile, TargetFile, objects_of_kind};
use crate::output::{self, ObjectFormat};
use crate::{Verdict, yaml};

/// The apiserver's limit on all of an object's annotations together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// For the annotations that the operator, Helm and the like add.
const SPARE_BYTES: usize = 2 << 10;

#[derive(Debug, Args)]
pub struct Flags {
    /// The configs; repeatable [default: the rules that each target already has]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Vec<PathBuf>,
    /// The CustomResourceDefinitions; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, required_unless_present = "xrd")]
    crd: Vec<PathBuf>,
    /// The Crossplane CompositeResourceDefinitions; repeatable
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    xrd: Vec<PathBuf>,
    #[command(flatten)]
    standalone: standalone::Flags,
    /// Make errors of the warnings about data that would be lost or rejected
    #[arg(long)]
    strict: bool,
    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let server = flags.standalone.server()?;
    ensure!(
        server.is_none() || flags.xrd.is_empty(),
        "a standalone server serves only CRDs; an XRD needs the operator"
    );
    let (mut objects, mut packaged_crds) = (Vec::new(), Vec::new());
    for (file, config) in flags.pairs()? {
        let Some(config) = config else {
            output::warn(format_args!("{} has no config, and is printed as it is", file.target.name));
            objects.push(file.document.value);
            continue;
        };
        let checked = config.check(Some(&file.target), flags.strict)?;
        checked.plan()?;
        checked.tell_warnings();
        ensure!(
            server.is_some() || !has_own_server(&file.target),
            "{} is packaged for a standalone server; pass --standalone with its --name and --namespace, or remove \
             spec.conversion to package it for the operator",
            file.target.name
        );
        let mut object = with_rules(&file, &config);
        let target = Target::from_value(&object)?;
        if let Some(wiring) = wiring(&target, checked.config()?, server.as_ref())? {
            object["spec"]["conversion"] = wiring.to_conversion(&target.name);
            // The pods, or whatever issues their certificate, write it. An empty one would undo that at each apply.
            object["spec"]["conversion"]["webhook"]["clientConfig"].as_object_mut().map(|it| it.remove("caBundle"));
        }
        check_size(&object, &target)?;
        if let Some(injector) =
            target.ca_injector().filter(|_| !server.as_ref().is_some_and(standalone::Server::only_reads))
        {
            bail!(
                "{} has the annotation {injector}, whose controller would overwrite the caBundle; remove it, or pass --standalone with --certificate-secret",
                target.name
            );
        }
        objects.push(object);
        packaged_crds.push(target.name);
    }
    ensure!(!packaged_crds.is_empty(), "there are no rules to package; pass --config FILE");
    if let Some(server) = &server {
        objects.retain(|_| flags.standalone.prints_crds());
        objects.extend(server.objects(&packaged_crds).into_iter().filter(|_| flags.standalone.prints_server()));
    }
    output::print(&match flags.output {
        ObjectFormat::Yaml => objects.iter().map(yaml::to_text).collect::<Result<Vec<_>>>()?.join("---\n"),
        ObjectFormat::Json if objects.len() == 1 => output::json(&objects[0])?,
        ObjectFormat::Json => output::json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
    })?;
    Ok(Verdict::Passed)
}

impl Flags {
    fn pairs(&self) -> Result<Vec<(TargetFile, Option<ConfigFile>)>> {
        let mut configs = Vec::new();
        for path in &self.config {
            configs.extend(ConfigFile::read_all(path)?);
        }
        let (mut pairs, mut seen) = (Vec::new(), BTreeSet::new());
        for (kind, path) in
            self.crd.iter().map(|it| (TargetKind::Crd, it)).chain(self.xrd.iter().map(|it| (TargetKind::Xrd, it)))
        {
            for document in objects_of_kind(path, &[kind.kind()])? {
                let file = TargetFile::new(document)?;
                ensure!(
                    seen.insert(file.target.name.clone()),
                    "{}: {} is given twice",
                    file.document.place(),
                    file.target.name
                );
                let given = configs.iter().position(|it| it.kind == kind && it.target_name() == file.target.name);
                let config = given.map(|index| Ok(configs.remove(index))).or_else(|| ConfigFile::packaged_in(&file));
                pairs.push((file, config.transpose()?));
            }
        }
        if let Some(config) = configs.first() {
            let (place, name, flag) =
                (config.document.place(), config.target_name(), config.kind.to_string().to_lowercase());
            ensure!(!seen.contains(name), "{place}: {name} has another config already; pass one");
            bail!("{place}: no file has {name}; pass it with --{flag}");
        }
        Ok(pairs)
    }
}

fn has_own_server(target: &Target) -> bool {
    target.annotation(names::RULES_ANNOTATION).is_some() && packaged::is_served_elsewhere(target)
}

/// Without what a cluster has added, if the file is from one.
fn with_rules(file: &TargetFile, config: &ConfigFile) -> Value {
    let mut object = file.document.value.clone();
    object["metadata"]["annotations"][names::RULES_ANNOTATION] =
        packaged::annotation(config.kind, &config.document.value["spec"]).into();
    let added = [
        ("", &["status"][..]),
        ("/metadata", &["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"]),
        ("/metadata/annotations", &[LAST_APPLIED]),
        ("/metadata/annotations", &names::TARGET_ANNOTATIONS),
    ];
    for (pointer, keys) in added {
        if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    object
}

/// `None` for a target with one version, which has nothing to convert and no webhook.
fn wiring(target: &Target, config: &Config, server: Option<&standalone::Server>) -> Result<Option<Wiring>> {
    let (service, route) = match server {
        Some(server) => {
            if let Some(why) = packaged::needs_operator(config) {
                bail!("{}: {why}", target.name);
            }
            (server.service.clone(), Route::Revision(packaged::stamp(target).context("the target has its rules")?))
        }
        None if target.schemas.versions.len() == 1 && target.conversion == Conversion::None => return Ok(None),
        None => (packaged::waiting_service(), Route::Newest),
    };
    Ok(Some(Wiring { service, route, ca_bundle: Vec::new(), review_versions: config.review_versions() }))
}

fn check_size(object: &Value, target: &Target) -> Result<()> {
    let annotations = target.metadata.annotations.iter().flatten().map(|(key, value)| key.len() + value.len());
    let (bytes, name) = (annotations.sum::<usize>() + SPARE_BYTES, &target.name);
    ensure!(
        bytes <= MAX_ANNOTATION_BYTES,
        "with the rules, the annotations of {name} take {} KiB of the {} that Kubernetes allows; share repeated rules in \
         ruleSets, or ship the config as an object of its own",
        bytes.div_ceil(1024),
        MAX_ANNOTATION_BYTES >> 10
    );
    // Go writes each of these as six characters.
    let copy = object.to_string();
    if bytes + copy.len() + 5 * copy.matches(['<', '>', '&']).count() > MAX_ANNOTATION_BYTES {
        output::warn(format_args!(
            "{name} has no room for the copy that `kubectl apply` keeps; it needs `kubectl apply --server-side`"
        ));
    }
    Ok(())
}
