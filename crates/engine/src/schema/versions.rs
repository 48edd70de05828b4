//! The schemas of all of a target's versions, as its CRD or XRD spells them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::path::EACH;

/// Our own keyword, never stored: see [`Schemas::marked_against`].
pub(crate) const NEWLY_DECLARED: &str = "x-conversion-newly-declared";
/// Likewise, for a config's `listKeys`.
pub(crate) const LIST_KEYS: &str = "x-conversion-list-keys";

/// All the versions of one CRD or XRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schemas {
    /// The version in which objects are stored.
    pub storage_version: String,
    /// In the order of `spec.versions`.
    pub versions: Vec<VersionSchema>,
}

/// One version of a CRD or XRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionSchema {
    /// Such as `v1beta1`.
    pub name: String,
    /// Whether clients can ask for it.
    pub served: bool,
    /// The version's `openAPIV3Schema`.
    pub schema: Value,
}

/// The version at this position of `spec.versions` has no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.versions[{0}] has no name")]
pub struct UnnamedVersion(pub usize);

impl Schemas {
    /// Reads the versions of a CustomResourceDefinition, without descriptions.
    pub fn of_crd(crd: &Value) -> Result<Self, UnnamedVersion> {
        Self::of_definition(crd, "storage", Value::clone)
    }

    /// [`Self::of_crd`] for a kind from which CRDs are made, such as an XRD. The version that has `storage_flag` set is
    /// stored, and `generate` turns a declared schema into the CRD's.
    pub fn of_definition(
        definition: &Value,
        storage_flag: &str,
        generate: impl Fn(&Value) -> Value,
    ) -> Result<Self, UnnamedVersion> {
        let mut schemas = Self { storage_version: String::new(), versions: Vec::new() };
        for (index, version) in definition["spec"]["versions"].as_array().into_iter().flatten().enumerate() {
            let name = version["name"].as_str().ok_or(UnnamedVersion(index))?.to_owned();
            if version[storage_flag] == true {
                schemas.storage_version.clone_from(&name);
            }
            let schema = generate(&version["schema"]["openAPIV3Schema"]);
            schemas.versions.push(VersionSchema { name, served: version["served"] == true, schema });
        }
        Ok(schemas.without_descriptions())
    }

    /// The version of this name.
    pub fn version(&self, name: &str) -> Option<&VersionSchema> {
        self.versions.iter().find(|version| version.name == name)
    }

    /// Drops the text that only documents. A field that is itself named `description` stays.
    #[must_use]
    pub fn without_descriptions(mut self) -> Self {
        self.versions.iter_mut().for_each(|version| strip_descriptions(&mut version.schema));
        self
    }

    /// Whether relabelling an object, as `strategy: None` does, could change what it means.
    pub fn versions_differ(&self) -> bool {
        self.clone().without_descriptions().versions.windows(2).any(|pair| pair[0].schema != pair[1].schema)
    }

    /// The node at a path of one version's schema, in which `[]` enters a list's items or a map's values.
    pub(crate) fn node_mut(&mut self, version: &str, path: &[String]) -> Option<&mut Value> {
        let root = &mut self.versions.iter_mut().find(|known| known.name == version)?.schema;
        path.iter()
            .try_fold(root, |node, key| match key.as_str() {
                EACH if node["type"] == "array" => node.get_mut("items"),
                EACH => node.get_mut("additionalProperties"),
                key => node.get_mut("properties")?.get_mut(key),
            })
            .filter(|node| node.is_object())
    }

    /// These schemas, with each field that `checked` lacks marked as newly declared.
    pub(crate) fn marked_against(&self, checked: &Self) -> Self {
        let mut marked = self.clone();
        for version in &mut marked.versions {
            if let Some(old) = checked.version(&version.name) {
                add_marked_fields(&version.schema.clone(), &old.schema, &mut version.schema);
            }
        }
        marked
    }

    /// These schemas, plus the fields that only `live` has, marked as newly declared.
    pub(crate) fn extended_by(&self, live: &Self) -> Self {
        let mut extended = Self { storage_version: live.storage_version.clone(), ..self.clone() };
        for version in &mut extended.versions {
            if let Some(new) = live.version(&version.name) {
                add_marked_fields(&new.schema, &version.schema.clone(), &mut version.schema);
            }
        }
        extended
    }
}

/// Writes into `target` each field that `new` has and `old` lacks. `target` has the structure of either.
fn add_marked_fields(new: &Value, old: &Value, target: &mut Value) {
    if new["type"] != old["type"] || !target.is_object() {
        return;
    }
    for (name, field) in new["properties"].as_object().into_iter().flatten().filter(|(_, field)| field.is_object()) {
        if !target["properties"].is_object() {
            target["properties"] = Value::Object(serde_json::Map::new());
        }
        let slot = &mut target["properties"][name];
        if let Some(known) = old["properties"].get(name) {
            add_marked_fields(field, known, slot);
        } else {
            *slot = field.clone();
            slot[NEWLY_DECLARED] = true.into();
        }
    }
    for inner in ["items", "additionalProperties"] {
        if let (Some(new), Some(old), Some(target)) = (new.get(inner), old.get(inner), target.get_mut(inner)) {
            add_marked_fields(new, old, target);
        }
    }
}

fn strip_descriptions(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "description" | "title" | "example" | "externalDocs"));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(strip_descriptions),
            ("oneOf" | "anyOf" | "allOf", Value::Array(branches)) => branches.iter_mut().for_each(strip_descriptions),
            ("items" | "additionalProperties" | "not", inner) => strip_descriptions(inner),
            _ => {}
        }
    }
}
