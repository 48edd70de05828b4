//! What a target's objects say of its versions: who has written at each, and whether kept data needs one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use conversion_api::Target;
use conversion_engine::RawJson;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kept::{KeptData, Removal, has_entries_of};
use crate::cluster::{Cluster, Collection};
use crate::output::object_name;
use crate::views::has_kept_data;

#[derive(Default)]
pub struct Usage {
    /// By version, and then by name.
    managers: BTreeMap<String, BTreeMap<String, FieldManager>>,
    pub objects: usize,
    /// Whether objects were left unread.
    pub is_sampled: bool,
    /// How many objects keep values in annotations that only the retiring version can show.
    pub preserving: usize,
    /// `None` if it could not be judged, or preservation is off.
    pub(super) kept: Option<KeptData>,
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

impl FieldManager {
    /// Its name, its objects, its last write and an example.
    pub fn cells(&self) -> [String; 4] {
        let last = self.last_write_time.map(|time| time.to_string()).unwrap_or_default();
        [self.name.clone(), self.objects.to_string(), last, self.example.clone()]
    }
}

#[derive(Deserialize)]
struct Head {
    metadata: Value,
}

impl Usage {
    pub(super) async fn read(
        cluster: &Cluster,
        crds: &[Target],
        (retiring, removal): (Option<&str>, Option<&Removal>),
        most: Option<usize>,
    ) -> Result<Self> {
        let mut usage = Self::default();
        let mut kept = KeptData::default();
        'crds: for crd in crds {
            let objects = Collection::stored_by(crd).with_context(|| {
                format!("the CRD {} serves no version, so its objects cannot be checked; serve one", crd.name)
            })?;
            let mut pages = cluster.pages(if removal.is_some() { objects } else { objects.metadata_only() });
            while let Some(page) = pages.next::<RawJson>().await? {
                for text in page {
                    usage.is_sampled = most == Some(usage.objects);
                    if usage.is_sampled {
                        break 'crds;
                    }
                    usage.count(&text, (retiring, removal), &mut kept)?;
                }
            }
        }
        Ok(Self { kept: removal.map(|_| kept), ..usage })
    }

    /// Those that have an entry at a version, by name.
    pub fn managers_at(&self, version: &str) -> Vec<&FieldManager> {
        self.managers.get(version).into_iter().flat_map(BTreeMap::values).collect()
    }

    fn count(
        &mut self,
        text: &RawJson,
        (retiring, removal): (Option<&str>, Option<&Removal>),
        kept: &mut KeptData,
    ) -> Result<()> {
        // Of an object that is nested too deep to judge, the metadata still counts.
        let whole = text.to_value();
        let removal = removal.filter(|_| whole.is_some());
        let object = match whole {
            Some(whole) => whole,
            None => serde_json::from_str(text.get()).map(|Head { metadata }| json!({"metadata": metadata}))?,
        };
        let metadata = ObjectMeta::deserialize(&object["metadata"])?;
        let name = object_name(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default());
        self.objects += 1;
        self.count_managers(&name, &metadata);
        self.preserving += usize::from(match removal.filter(|_| has_kept_data(&object)) {
            Some(removal) => removal.judge(&name, &object, kept),
            None => retiring.is_some_and(|version| has_entries_of(&object, version)),
        });
        Ok(())
    }

    fn count_managers(&mut self, example: &str, object: &ObjectMeta) {
        let mut counted = BTreeSet::new();
        for entry in object.managed_fields.iter().flatten() {
            let version = entry.api_version.as_deref().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
            let name = entry.manager.clone().unwrap_or_default();
            let manager =
                self.managers.entry(version.to_owned()).or_default().entry(name.clone()).or_insert_with(|| {
                    FieldManager { name: name.clone(), example: example.to_owned(), ..FieldManager::default() }
                });
            manager.objects += usize::from(counted.insert((version, name)));
            manager.last_write_time = manager.last_write_time.max(entry.time.as_ref().map(|time| time.0));
        }
    }
}
