//! All that can hold a version. Each part is `None` until it has been read, and a check of it is then unknown.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use conversion_api::{Config, Target, TargetKind, TargetRef, assignment, packaged};
use conversion_engine::Rules;
use conversion_migration::{DependentKinds, Dependents, Owners, find_dependents};
use serde_json::Value;

use super::crossplane::Crossplane;
use super::kept::Removal;
use super::usage::Usage;
use crate::cluster::{Cluster, RequestError};
use crate::diagnostic::choose_from;

pub struct Observed {
    pub target: Target,
    /// The CRD or the XRD, whole.
    pub definition: Value,
    pub config: Option<Config>,
    /// The CRDs that hold the objects: the target itself, or those of an XRD that exist.
    pub crds: Option<Vec<Target>>,
    pub usage: Option<Usage>,
    pub crossplane: Option<Crossplane>,
    /// The objects that have one of the target's as an owner.
    pub dependents: Option<Dependents>,
    /// What could not be read of Compositions and dependents. Any other failure is an error: a guess could lose data.
    pub unseen: BTreeSet<RequestError>,
}

impl Observed {
    /// With nothing known of a cluster.
    pub fn new(target: Target, definition: Value, config: Option<Config>) -> Self {
        let unseen = BTreeSet::new();
        Self { target, definition, config, crds: None, usage: None, crossplane: None, dependents: None, unseen }
    }

    /// The target, its CRDs and its config.
    pub async fn read(cluster: &Cluster, reference: &TargetRef) -> Result<Self> {
        let (target, definition) = cluster.target_and_definition(reference).await?;
        if let Some(xrd) = &target.generated_by {
            bail!("Crossplane makes this CRD, and would undo any change to it; pass --xrd {xrd}");
        }
        let configs = cluster.configs(target.kind).await?;
        let config =
            assignment::owner(configs.iter().filter(|it| it.target == *reference), target.managed_by()).cloned();
        let config = config.or_else(|| packaged::standalone_config(&target));
        Ok(Self::new(target, definition, config).with_crds(cluster).await?)
    }

    /// For a target that was read from the cluster.
    pub async fn with_crds(self, cluster: &Cluster) -> Result<Self, RequestError> {
        let mut crds = Vec::from_iter((self.target.kind == TargetKind::Crd).then(|| self.target.clone()));
        for name in &self.target.generated_crds {
            crds.extend(cluster.find_target(&TargetRef { kind: TargetKind::Crd, name: name.clone() }).await?);
        }
        Ok(Self { crds: Some(crds), ..self })
    }

    /// Reads up to `most` objects. With a version that is `retiring`, it tries each without that version.
    pub async fn read_usage(&mut self, cluster: &Cluster, retiring: Option<&str>, most: Option<usize>) -> Result<()> {
        // These are the wired rules, or else the check of conversion holds the version.
        let removal = retiring.zip(self.rules());
        let removal =
            removal.and_then(|(version, (_, rules))| Removal::of(version, self.group(), rules, &self.target.schemas));
        self.usage = Some(Usage::read(cluster, self.crds(), (retiring, removal.as_ref()), most).await?);
        Ok(())
    }

    /// What holds a version from outside the target's own objects, as far as the user may see.
    pub async fn read_references(&mut self, cluster: &Cluster) -> Result<()> {
        match Crossplane::read(cluster, self).await {
            Err(failure) if failure.is_forbidden() => _ = self.unseen.insert(failure),
            result => self.crossplane = Some(result?),
        }
        self.unseen.extend(self.crossplane.as_ref().and_then(|crossplane| crossplane.unseen.clone()));
        let owners = Owners { group: self.group().to_owned(), kinds: self.kinds().map(str::to_owned).collect() };
        let dependents = find_dependents(&cluster.client()?, &owners, (&DependentKinds::All, None), |_| true).await;
        self.unseen.extend(RequestError::of_unsearched(&dependents.unsearched));
        self.dependents = Some(dependents);
        Ok(())
    }

    pub fn crds(&self) -> &[Target] {
        self.crds.as_deref().unwrap_or_default()
    }

    /// The config, if there is one and its rules can be read.
    pub fn rules(&self) -> Option<(&Config, &Rules)> {
        self.config.as_ref().and_then(|config| Some((config, config.rules.as_ref().ok()?)))
    }

    pub fn group(&self) -> &str {
        self.definition["spec"]["group"].as_str().unwrap_or_default()
    }

    /// The kind of its objects and, for an XRD that offers one, of its claims.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        ["names", "claimNames"].into_iter().filter_map(|names| self.definition["spec"][names]["kind"].as_str())
    }

    pub fn storage(&self) -> &str {
        &self.target.schemas.storage_version
    }

    pub fn versions(&self) -> impl Iterator<Item = &str> + Clone {
        self.target.schemas.versions.iter().map(|version| version.name.as_str())
    }

    pub fn require_version(&self, version: &str) -> Result<()> {
        let (target, known) = (self.target.reference(), || self.versions());
        ensure!(
            known().any(|it| it == version),
            "{target} has no version `{version}`; {}",
            choose_from(version, known())
        );
        Ok(())
    }

    pub fn is_served(&self, version: &str) -> bool {
        self.target.schemas.version(version).is_some_and(|it| it.served)
    }

    pub fn is_deprecated(&self, version: &str) -> bool {
        let mut versions = self.definition["spec"]["versions"].as_array().into_iter().flatten();
        versions.any(|it| it["name"] == version && it["deprecated"] == true)
    }

    pub fn has_rules_for(&self, version: &str) -> bool {
        self.rules().is_some_and(|(_, rules)| rules.has_version(version))
    }

    /// The CRDs whose `storedVersions` has this version.
    pub fn crds_that_store(&self, version: &str) -> Vec<&str> {
        let listing = self.crds().iter().filter(|crd| crd.stored_versions.iter().any(|it| it == version));
        listing.map(|crd| crd.name.as_str()).collect()
    }

    /// Whether the CRDs have the target's versions, as they do at once unless Crossplane makes them.
    pub fn are_crds_current(&self) -> bool {
        let outline = |target: &Target| {
            let versions = target.schemas.versions.iter().map(|it| (it.name.clone(), it.served));
            (target.schemas.storage_version.clone(), versions.collect::<Vec<_>>())
        };
        self.crds().len() >= self.target.generated_crds.len()
            && self.crds().iter().all(|crd| outline(crd) == outline(&self.target))
    }
}
