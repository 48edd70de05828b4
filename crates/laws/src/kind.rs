//! A world as a cluster would have it: a CRD, a config, and the engine's plan for them.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use conversion_engine::{Plan, Rules, Schemas, VersionSchema, analyze};
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    VERSIONS, Version, World,
    stand_in::{copy, with_metadata},
};

pub struct Kind {
    pub world: World,
    group: String,
    plan: Plan,
    /// By `apiVersion`, with `metadata` declared.
    pub(crate) schemas: BTreeMap<String, Value>,
    pub(crate) twin_schema: Value,
    /// How many kept values the engine has reported as dropped.
    pub(crate) dropped: Cell<u64>,
}

impl Kind {
    pub const NAME: &str = "Thing";

    fn compile(world: &World, group: &str) -> Result<Self, String> {
        let version = |version: Version| VersionSchema {
            name: VERSIONS[version].to_owned(),
            served: world.served().any(|served| served == version),
            schema: world.schema(version),
        };
        let versions: Vec<_> = world.versions().map(version).collect();
        let declared = |version: &VersionSchema| (format!("{group}/{}", version.name), with_metadata(&version.schema));
        let schemas = versions.iter().map(declared).collect();
        let rules: Rules = serde_json::from_value(world.config()).map_err(|error| error.to_string())?;
        let analysis = analyze(&rules, &Schemas { storage_version: VERSIONS[world.storage].to_owned(), versions });
        let errors: Vec<_> = analysis.errors().map(ToString::to_string).collect();
        let plan = analysis.plan.ok_or_else(|| errors.join("; "))?;
        Ok(Self {
            world: world.clone(),
            group: group.to_owned(),
            plan,
            schemas,
            dropped: Cell::new(0),
            twin_schema: with_metadata(&world.twin_schema()),
        })
    }

    pub fn api_version(&self, version: Version) -> String {
        format!("{}/{}", self.group, VERSIONS[version])
    }

    /// A conversion, of whose metadata the apiserver takes only the labels and the annotations.
    pub(crate) fn call_webhook(&self, object: &Value, api_version: &str) -> Result<Value, String> {
        if object["apiVersion"] == api_version {
            return Ok(object.clone());
        }
        let mut reply = Vec::new();
        let text = to_raw_value(object).map_err(|error| error.to_string())?;
        let outcome =
            self.plan.convert_for_apiserver(&*text, api_version, &mut reply).map_err(|error| error.to_string())?;
        self.dropped.update(|count| count + u64::from(outcome.dropped.total()));
        let mut converted: Value = serde_json::from_slice(&reply).map_err(|error| error.to_string())?;
        let mut metadata = object.get("metadata").filter(|metadata| metadata.is_object()).cloned().unwrap_or(json!({}));
        for key in ["labels", "annotations"] {
            copy(&converted["metadata"], &mut metadata, key);
        }
        if let Some(metadata) = metadata.as_object_mut() {
            metadata.retain(|_, value| !value.is_null());
        }
        converted["metadata"] = metadata;
        Ok(converted)
    }

    pub(crate) fn guard(&self, old: &Value, new: &Value, is_status: bool) -> Value {
        let (guarded, dropped) = self.plan.guard_counting(old, new, is_status);
        self.dropped.update(|count| count + u64::from(dropped.total()));
        guarded
    }

    pub(crate) fn refresh(&self, object: &Value) -> Result<Value, String> {
        self.plan.refresh(object).map_err(|error| error.to_string())
    }
}

/// Compiles each world once, for the histories that share it.
pub struct Kinds {
    group: String,
    compiled: HashMap<World, Rc<Kind>>,
}

impl Kinds {
    pub fn new(group: &str) -> Self {
        Self { group: group.to_owned(), compiled: HashMap::new() }
    }

    pub fn of(&mut self, world: &World) -> Result<Rc<Kind>, String> {
        if let Some(kind) = self.compiled.get(world) {
            return Ok(kind.clone());
        }
        let kind = Rc::new(Kind::compile(world, &self.group)?);
        self.compiled.insert(world.clone(), kind.clone());
        Ok(kind)
    }
}
