//! Reads all that can hold a version. Anything that cannot be read is an error: a guess could lose data.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use conversion_api::{Config, Target, TargetKind, TargetRef, assignment};
use conversion_engine::RawJson;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kept::{KeptData, Removal, has_entries_of, has_kept_data};
use crate::cluster::{Cluster, Collection, Failure};

pub struct Observed {
    pub version: String,
    pub target: Target,
    /// The CRDs that hold the objects: the target itself, or those of an XRD that exist.
    pub crds: Vec<Target>,
    pub config: Option<Config>,
    /// Those that have an entry at the version, by name.
    pub managers: Vec<FieldManager>,
    /// How many objects keep values in annotations that only the version can show.
    pub preserving: usize,
    /// `None` if it could not be judged, or preservation is off.
    pub kept: Option<KeptData>,
    /// The version that each Composition of an XRD composes, by its name.
    pub compositions: BTreeMap<String, String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldManager {
    pub name: String,
    pub objects: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_write_time: Option<Timestamp>,
    /// One of its objects.
    pub example: String,
}

#[derive(Default)]
struct Tally {
    managers: BTreeMap<String, FieldManager>,
    preserving: usize,
    kept: KeptData,
}

pub async fn observe(cluster: &Cluster, reference: &TargetRef, version: &str) -> Result<Observed> {
    let target = cluster.target(reference).await?;
    if let Some(xrd) = &target.generated_by {
        bail!("Crossplane makes this CRD, and would undo any change to it; pass --xrd {xrd}");
    }
    let mut crds = Vec::from_iter((target.kind == TargetKind::Crd).then(|| target.clone()));
    for name in &target.generated_crds {
        crds.extend(cluster.find_target(&TargetRef { kind: TargetKind::Crd, name: name.clone() }).await?);
    }
    let configs = cluster.configs(target.kind).await?;
    let config = assignment::owner(configs.iter().filter(|it| it.target == *reference), target.managed_by()).cloned();
    // These are the wired rules, or else the check of conversion holds the version.
    let rules = config.as_ref().and_then(|config| config.rules.as_ref().ok());
    let group = target.name.split_once('.').unwrap_or_default().1;
    let removal = rules.and_then(|rules| Removal::of(version, group, rules, &target.schemas));
    let mut tally = Tally::default();
    for crd in &crds {
        tally.count_objects(cluster, crd, version, removal.as_ref()).await?;
    }
    Ok(Observed {
        version: version.to_owned(),
        compositions: compositions(cluster, &target).await?,
        managers: tally.managers.into_values().collect(),
        preserving: tally.preserving,
        kept: removal.map(|_| tally.kept),
        target,
        crds,
        config,
    })
}

#[derive(Deserialize)]
struct Head {
    metadata: Value,
}

impl Tally {
    async fn count_objects(
        &mut self,
        cluster: &Cluster,
        crd: &Target,
        version: &str,
        removal: Option<&Removal>,
    ) -> Result<()> {
        // At the storage version, objects that are stored in it need no webhook.
        let served = crd.schemas.versions.iter().filter(|it| it.served);
        let Some(listed_at) = served.min_by_key(|it| it.name != crd.schemas.storage_version) else {
            bail!("the CRD {} serves no version, so its objects cannot be checked; serve one", crd.name);
        };
        let objects = Collection::defined_by(&crd.name, &listed_at.name);
        let mut pages = cluster.pages(if removal.is_some() { objects } else { objects.metadata_only() });
        while let Some(page) = pages.next::<RawJson>().await? {
            for text in page {
                // Of an object that is nested too deep to judge, the metadata still counts.
                let whole = text.to_value();
                let removal = removal.filter(|_| whole.is_some());
                let object = match whole {
                    Some(whole) => whole,
                    None => serde_json::from_str(text.get()).map(|Head { metadata }| json!({"metadata": metadata}))?,
                };
                let metadata = ObjectMeta::deserialize(&object["metadata"])?;
                self.count_managers(&metadata, version);
                self.preserving += usize::from(match removal.filter(|_| has_kept_data(&object)) {
                    Some(removal) => removal.judge(&name_of(&metadata), &object, &mut self.kept),
                    None => has_entries_of(&object, version),
                });
            }
        }
        Ok(())
    }

    fn count_managers(&mut self, object: &ObjectMeta, version: &str) {
        let is_at_version = |api_version: &String| api_version.rsplit('/').next() == Some(version);
        let entries = object.managed_fields.iter().flatten();
        let mut counted = BTreeSet::new();
        for entry in entries.filter(|entry| entry.api_version.as_ref().is_some_and(is_at_version)) {
            let name = entry.manager.clone().unwrap_or_default();
            let manager = self.managers.entry(name.clone()).or_insert_with(|| FieldManager {
                name: name.clone(),
                example: name_of(object),
                ..FieldManager::default()
            });
            manager.objects += usize::from(counted.insert(name));
            manager.last_write_time = manager.last_write_time.max(entry.time.as_ref().map(|time| time.0));
        }
    }
}

fn name_of(object: &ObjectMeta) -> String {
    object.namespace.iter().chain(&object.name).map(String::as_str).collect::<Vec<_>>().join("/")
}

async fn compositions(cluster: &Cluster, xrd: &Target) -> Result<BTreeMap<String, String>> {
    let mut found = BTreeMap::new();
    if xrd.kind != TargetKind::Xrd {
        return Ok(found);
    }
    let definition = cluster.find_definition(&xrd.reference()).await?.unwrap_or_default();
    let (group, kind) =
        (definition["spec"]["group"].as_str().unwrap_or_default(), &definition["spec"]["names"]["kind"]);
    let mut pages = cluster.pages(Collection::defined_by("compositions.apiextensions.crossplane.io", "v1"));
    while let Some(page) = Failure::absent_as_none(pages.next_values().await)?.flatten() {
        for composition in page {
            let composes = &composition["spec"]["compositeTypeRef"];
            let version = composes["apiVersion"].as_str().and_then(|it| it.strip_prefix(group)?.strip_prefix('/'));
            let name = composition["metadata"]["name"].as_str().filter(|_| composes["kind"] == *kind);
            found.extend(name.zip(version).map(|(name, version)| (name.to_owned(), version.to_owned())));
        }
    }
    Ok(found)
}
