//! A CRD or an XRD, read from a file.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use conversion_api::{Target, TargetKind};
use serde_json::Value;

use crate::output;
use crate::yaml::Document;

#[derive(Debug)]
pub struct TargetFile {
    pub document: Document,
    pub target: Target,
}

impl TargetFile {
    /// The first of its kind in a file.
    pub fn read(kind: TargetKind, path: &Path) -> Result<Self> {
        let mut targets = super::objects_of_kind(path, &[kind.kind()])?;
        if let [first, _, ..] = targets.as_slice() {
            output::warn(format_args!(
                "{} holds {} {kind}s, and only the first, {}, is read",
                first.source.name,
                targets.len(),
                first.name()
            ));
        }
        Self::new(targets.swap_remove(0))
    }

    /// Warns of slips.
    pub fn new(document: Document) -> Result<Self> {
        let file = Self::unchecked(document)?;
        file.document.warn_of_repeated_keys();
        file.warn_of_versions();
        Ok(file)
    }

    pub fn unchecked(document: Document) -> Result<Self> {
        let read = || {
            ensure!(
                document.value["apiVersion"] != "apiextensions.k8s.io/v1beta1",
                "Kubernetes no longer serves apiextensions.k8s.io/v1beta1; rewrite it as apiextensions.k8s.io/v1"
            );
            let target = Target::from_value(&document.value)?;
            ensure!(!target.schemas.versions.is_empty(), "spec.versions is missing or empty");
            ensure!(document.value["spec"]["group"].is_string(), "spec.group is missing");
            ensure!(document.value["spec"]["names"]["kind"].is_string(), "spec.names.kind is missing");
            let mut names = HashSet::new();
            if let Some(twin) = target.schemas.versions.iter().find(|version| !names.insert(&version.name)) {
                bail!("spec.versions lists {} twice; rename or remove one", twin.name);
            }
            Ok(target)
        };
        let target = read().with_context(|| document.place())?;
        Ok(Self { document, target })
    }

    /// Slips in adding a version that the cluster would refuse, and that make a check of the rules say little.
    fn warn_of_versions(&self) {
        let warn = |message: String| output::warn(format_args!("{}: {message}", self.document.place()));
        let listed = self.document.value["spec"]["versions"].as_array().map_or(&[][..], Vec::as_slice);
        let flag = if self.target.kind == TargetKind::Crd { "storage" } else { "referenceable" };
        let stored = listed.iter().filter(|version| version[flag] == true).count();
        if stored != 1 {
            warn(format!("{stored} versions have `{flag}: true`; set it on exactly one"));
        }
        for (text, version) in listed.iter().zip(&self.target.schemas.versions) {
            if !text["schema"]["openAPIV3Schema"].is_object() {
                warn(format!("{} has no schema.openAPIV3Schema; check the spelling and the indentation", version.name));
            }
        }
    }

    pub fn group(&self) -> &str {
        self.document.value["spec"]["group"].as_str().unwrap_or_default()
    }

    /// The kind of the objects that it defines.
    pub fn object_kind(&self) -> &str {
        self.document.value["spec"]["names"]["kind"].as_str().unwrap_or_default()
    }

    /// That kind, and an XRD's claim.
    pub fn object_kinds(&self) -> impl Iterator<Item = &str> {
        [self.object_kind()].into_iter().chain(self.document.value["spec"]["claimNames"]["kind"].as_str())
    }

    /// To a version's entry, or past the last if there is none.
    pub fn pointer_to(&self, version: &str) -> String {
        format!("/spec/versions/{}", self.target.schemas.versions.iter().take_while(|it| it.name != version).count())
    }

    /// Warns of an object that is passed over, but that a slip in its kind or group may have kept from being one of ours.
    pub fn warn_if_misspelt(&self, object: &Document) {
        const MOST_SLIPS: usize = 2;
        let text = |key: &str| object.value[key].as_str().unwrap_or_default();
        let (kind, group) = (text("kind"), text("apiVersion").split_once('/').map_or("", |(group, _)| group));
        let is_near = |typed: &str, meant: &str| {
            typed.len() <= 256
                && strsim::damerau_levenshtein(&typed.to_lowercase(), &meant.to_lowercase()) <= MOST_SLIPS
        };
        let is_slip = |meant: &&str| {
            group == self.group() && is_near(kind, meant) || kind == *meant && is_near(group, self.group())
        };
        if let Some(meant) = self.object_kinds().find(is_slip).filter(|_| !self.defines(&object.value)) {
            let (place, typed) = (object.place(), output::line(&format!("{kind} of {group}")));
            output::warn(format_args!("{place}: {typed} is passed over; did you mean {meant} of {}?", self.group()));
        }
    }

    /// Whether an object is of the kind that this defines, or an XRD's claim. One without an `apiVersion` may be.
    pub fn defines(&self, object: &Value) -> bool {
        let in_group = |api_version: &str| api_version.split_once('/').is_some_and(|(group, _)| group == self.group());
        object["kind"].as_str().is_some_and(|kind| self.object_kinds().any(|own| own == kind))
            && object["apiVersion"].as_str().is_none_or(|api_version| api_version.is_empty() || in_group(api_version))
    }
}
