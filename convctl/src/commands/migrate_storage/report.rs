//! What a run did. Its serialised form is the JSON report.

use std::fmt::Write;

use anyhow::{Context, Result};
use conversion_api::TargetRef;
use conversion_api::migration::{CrdProgress, OwnerReferenceProgress};
use conversion_migration::{Options, Outcome};
use serde::Serialize;

use crate::output::{count, line, object_name, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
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
    kept_data_rewritten: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_references: Option<OwnerReferenceProgress>,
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
pub struct Object {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub claim: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gone: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

pub fn sum(crds: &[CrdProgress], counter: fn(&CrdProgress) -> i64) -> i64 {
    crds.iter().map(counter).sum()
}

impl Object {
    pub fn new(claim: bool, namespace: Option<&str>, name: &str, outcome: &Outcome) -> Self {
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
    pub fn new(
        target: &TargetRef,
        options: Options,
        run: conversion_migration::Report,
        objects: Vec<Object>,
        kept_data_rewritten: usize,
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
            kept_data_rewritten,
            owner_references: run.owner_references,
            pruned: run.pruned,
            prune_error: run.prune_error.map(|error| error.to_string()),
            warnings,
        })
    }

    pub fn is_clean(&self) -> bool {
        self.failed == 0 && self.prune_error.is_none()
    }

    pub fn table(&self) -> Result<String> {
        let definition = |it: &Definition| [it.crd.clone(), it.storage_version.clone(), it.stored_versions.join(",")];
        let definitions = [&self.main].into_iter().chain(&self.claim).map(definition);
        let mut text = table(["CRD", "STORAGE", "STORED VERSIONS"], definitions);
        let own = self.objects.iter().map(|it| (&it.namespace, &it.name, it.error.clone().unwrap_or_default()));
        let dependents = self.owner_references.iter().flat_map(|it| &it.failed_objects);
        let failures = own.chain(dependents.map(|it| (&it.namespace, &it.name, it.message.clone())));
        let failures: Vec<_> =
            failures.map(|(namespace, name, why)| [object_name(namespace.as_deref(), name), why]).collect();
        if !failures.is_empty() {
            write!(text, "\n{}", table(["FAILED", "WHY"], failures))?;
        }
        text.push('\n');
        self.warnings.iter().try_for_each(|warning| writeln!(text, "WARNING: {}", line(warning)))?;
        self.prune_error.iter().try_for_each(|error| writeln!(text, "ERROR: {}", line(error)))?;
        let done = if self.dry_run { "would be rewritten" } else { "rewritten" };
        if self.kept_data_rewritten > 0 {
            let objects = count(self.kept_data_rewritten, "object");
            writeln!(text, "KEPT DATA: that of {objects} {done} for the present versions and rules")?;
        }
        if let Some(progress) = &self.owner_references {
            writeln!(text, "OWNER REFERENCES: those of {} {done}", count(progress.rewritten.try_into()?, "object"))?;
        }
        let objects = count(self.succeeded.try_into()?, "object");
        let Self { managers_cleared, gone, failed, .. } = self;
        writeln!(
            text,
            "SUMMARY: {objects} {done}, {managers_cleared} with old managers cleared, {gone} gone, {failed} failed"
        )?;
        Ok(text)
    }
}
