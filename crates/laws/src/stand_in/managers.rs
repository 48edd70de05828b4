//! The apiserver's field manager: who owns what after an update, and what a server-side apply removes.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use serde_json::{Value, json};

use super::fields::{
    Comparison, Path, Set, compare, field_set, from_fields_v1, merge, to_fields_v1, with_named_parents, without,
};

/// The versions of a kind, as the field manager sees them.
pub(crate) trait Versions {
    fn schema(&self, api_version: &str) -> &Value;
    /// The version whose owners get their fields back together with those of this one.
    fn group<'a>(&self, api_version: &'a str) -> &'a str {
        api_version
    }
    /// Without pruning.
    fn convert(&self, object: &Value, api_version: &str) -> Result<Value, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manager {
    pub(crate) is_update: bool,
    pub(crate) name: String,
    pub(crate) api_version: String,
    pub(crate) is_status: bool,
    pub(crate) fields: Set,
}

impl Manager {
    /// An applier is the same manager at any version.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.is_update, &self.name, self.is_status) == (other.is_update, &other.name, other.is_status)
            && (!self.is_update || self.api_version == other.api_version)
    }

    pub fn fields_v1(&self) -> Value {
        to_fields_v1(&self.fields)
    }

    pub(crate) fn owns_under(&self, key: &str) -> bool {
        self.fields.iter().flatten().any(|step| step.strip_prefix("f:") == Some(key))
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = if self.is_update { "Update" } else { "Apply" };
        write!(out, "{} {operation} {}{}", self.name, self.api_version, if self.is_status { " status" } else { "" })
    }
}

/// An object's `managedFields`, in a fixed order and without their times.
pub fn managers_of(object: &Value) -> Vec<Manager> {
    let read = |entry: &Value| Manager {
        is_update: entry["operation"] == "Update",
        name: entry["manager"].as_str().unwrap_or_default().to_owned(),
        api_version: entry["apiVersion"].as_str().unwrap_or_default().to_owned(),
        is_status: entry["subresource"] == "status",
        fields: from_fields_v1(&entry["fieldsV1"]),
    };
    let mut managers: Vec<_> = object["metadata"]["managedFields"].as_array().into_iter().flatten().map(read).collect();
    managers.sort();
    managers
}

pub(crate) fn managed_fields(managers: &[Manager]) -> Value {
    let write = |manager: &Manager| {
        let mut entry = json!({
            "manager": manager.name,
            "operation": if manager.is_update { "Update" } else { "Apply" },
            "apiVersion": manager.api_version,
            "time": "2026-01-01T00:00:00Z",
            "fieldsType": "FieldsV1",
            "fieldsV1": manager.fields_v1(),
        });
        if manager.is_status {
            entry["subresource"] = "status".into();
        }
        entry
    };
    managers.iter().map(write).collect()
}

/// One write.
pub(crate) struct FieldManager<'v> {
    pub versions: &'v dyn Versions,
    pub managers: Vec<Manager>,
    /// With no fields yet.
    pub writer: Manager,
    /// Top-level fields that this endpoint does not write. They are ignored only at the request's version.
    pub ignored: &'v [&'v str],
    /// Which order an apply visits the other managers' versions in. The apiserver's is random.
    pub order: usize,
}

impl FieldManager<'_> {
    pub fn update(mut self, live: &Value, new: &Value) -> Result<Vec<Manager>, String> {
        self.writer.fields = self.take_over(live, new)?.changed;
        if let Some(earlier) = self.take_earlier() {
            self.writer.fields.extend(earlier.fields);
        }
        Ok(self.finish())
    }

    /// A forced apply.
    pub fn apply(mut self, live: &Value, applied: &Value) -> Result<(Value, Vec<Manager>), String> {
        let schema = self.versions.schema(&self.writer.api_version);
        let mut new = merge(live, applied, schema);
        self.writer.fields = self.written(field_set(applied, schema));
        if let Some(earlier) = self.take_earlier() {
            new = self.prune(&new, &earlier).map_err(|error| format!("failed to prune fields: {error}"))?;
        }
        self.take_over(live, &new)?;
        Ok((new, self.finish()))
    }

    fn take_earlier(&mut self) -> Option<Manager> {
        let position = self.managers.iter().position(|manager| manager.is(&self.writer))?;
        Some(self.managers.remove(position))
    }

    fn written(&self, mut set: Set) -> Set {
        set.retain(|path| !self.ignored.contains(&&path[0][2..]));
        set
    }

    /// Takes from each manager what changed at its version, and returns what changed at the writer's.
    fn take_over(&mut self, live: &Value, new: &Value) -> Result<Comparison, String> {
        let own = self.writer.api_version.clone();
        let Comparison { changed, removed } = compare(live, new, self.versions.schema(&own));
        let filtered = Comparison { changed: self.written(changed), removed: self.written(removed) };
        let mut comparisons = BTreeMap::from([(own.clone(), filtered)]);
        for manager in &mut self.managers {
            let version = &manager.api_version;
            let comparison = match comparisons.entry(version.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let (live, new) = (self.versions.convert(live, version)?, self.versions.convert(new, version)?);
                    slot.insert(compare(&live, &new, self.versions.schema(version)))
                }
            };
            manager.fields.retain(|path| !comparison.changed.contains(path) && !comparison.removed.contains(path));
        }
        Ok(comparisons.remove(&own).unwrap_or_default())
    }

    /// Removes what the applier sent last time, unless it is there again once each version's owners have had theirs back.
    fn prune(&self, merged: &Value, earlier: &Manager) -> Result<Value, String> {
        let versions = self.versions;
        let members = |object: &Value, schema| with_named_parents(&field_set(object, schema), schema);
        let schema = versions.schema(&earlier.api_version);
        let whole = versions.convert(merged, &earlier.api_version)?;
        let last = with_named_parents(&earlier.fields, schema);
        let (mut merged, mut pruned) = (whole.clone(), without(&whole, schema, &last, &mut Path::new()));
        for (version, owned) in self.owned_by_version(&earlier.api_version) {
            let schema = versions.schema(version);
            (merged, pruned) = (versions.convert(&merged, version)?, versions.convert(&pruned, version)?);
            let staying = &members(&pruned, schema) | &with_named_parents(&owned, schema);
            pruned = without(&merged, schema, &(&members(&merged, schema) - &staying), &mut Path::new());
        }
        let staying = members(&versions.convert(&pruned, &earlier.api_version)?, schema);
        let dropped = &(&members(&whole, schema) - &staying) & &last;
        versions.convert(&without(&whole, schema, &dropped, &mut Path::new()), &self.writer.api_version)
    }

    fn owned_by_version(&self, first: &str) -> Vec<(&str, Set)> {
        let mut owned = BTreeMap::<&str, Set>::new();
        for manager in self.managers.iter().chain([&self.writer]) {
            owned.entry(self.versions.group(&manager.api_version)).or_default().extend(manager.fields.iter().cloned());
        }
        let (mut ordered, mut rest): (Vec<_>, Vec<_>) = owned.into_iter().partition(|(version, _)| *version == first);
        let mut order = self.order;
        while !rest.is_empty() {
            let count = rest.len();
            ordered.push(rest.remove(order % count));
            order /= count;
        }
        ordered
    }

    fn finish(mut self) -> Vec<Manager> {
        let is_ownable = |path: &Path| match path[0].as_str() {
            "f:metadata" => path.get(1).is_some_and(|step| step == "f:labels" || step == "f:annotations"),
            top => top != "f:apiVersion" && top != "f:kind",
        };
        self.writer.fields.retain(is_ownable);
        self.managers.push(self.writer);
        self.managers.retain(|manager| !manager.fields.is_empty());
        self.managers.sort();
        self.managers
    }
}
