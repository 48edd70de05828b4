//! The model's object, kept as a CRD with one version would keep it.

use serde_json::{Value, json};

use crate::{
    stand_in::{FieldManager, Manager, Path, Versions, compare, managed_fields},
    world::{VERSIONS, Version},
};

#[derive(Clone, Debug)]
pub struct Twin {
    /// `spec` and `status`, with every field in its plain form.
    pub object: Value,
    /// The `api_version` of each is the version that it last wrote at, which the twin takes no notice of.
    pub(crate) managers: Vec<Manager>,
}

struct OneVersion<'s>(&'s Value);

impl Versions for OneVersion<'_> {
    fn schema(&self, _: &str) -> &Value {
        self.0
    }

    fn convert(&self, object: &Value, _: &str) -> Result<Value, String> {
        Ok(object.clone())
    }
}

impl Twin {
    pub(crate) fn new() -> Self {
        Self { object: json!({}), managers: Vec::new() }
    }

    /// Its `managedFields`, for a real twin of this `apiVersion`.
    pub fn managed_fields(&self, api_version: &str) -> Value {
        let at_twin = |manager: &Manager| Manager {
            name: if manager.is_update {
                format!("{}-{}", manager.name, manager.api_version)
            } else {
                manager.name.clone()
            },
            api_version: api_version.to_owned(),
            ..manager.clone()
        };
        managed_fields(&self.managers.iter().map(at_twin).collect::<Vec<_>>())
    }

    fn manager<'v>(
        &self,
        versions: &'v OneVersion<'_>,
        name: &str,
        version: Version,
        is_update: bool,
    ) -> FieldManager<'v> {
        let (name, api_version) = (name.to_owned(), VERSIONS[version].to_owned());
        let writer = Manager { is_update, name, api_version, is_status: false, fields: [].into() };
        FieldManager { versions, managers: self.managers.clone(), writer, ignored: &[], order: 0 }
    }

    pub(crate) fn update(&mut self, schema: &Value, name: &str, version: Version, new: Value) {
        let managers = self.manager(&OneVersion(schema), name, version, true).update(&self.object, &new);
        (self.object, self.managers) = (new, managers.expect("one version needs no conversion"));
    }

    pub(crate) fn apply(&mut self, schema: &Value, name: &str, version: Version, manifest: &Value) {
        let applied = self.manager(&OneVersion(schema), name, version, false).apply(&self.object, manifest);
        (self.object, self.managers) = applied.expect("one version needs no conversion");
    }

    /// A change that no client made. What it adds has no owner.
    pub(crate) fn replace(&mut self, schema: &Value, new: Value) {
        if new != self.object {
            let removed = compare(&self.object, &new, schema).removed;
            self.release(|_, path| removed.contains(path));
            self.object = new;
        }
    }

    /// The managers at other versions no longer own what is not in `visible`. Whether any of them did.
    pub(crate) fn disown_hidden(&mut self, schema: &Value, version: Version, visible: &Value) -> bool {
        let before = self.managers.clone();
        let hidden = compare(&self.object, visible, schema);
        self.release(|at, path| {
            at != VERSIONS[version] && (hidden.removed.contains(path) || hidden.changed.contains(path))
        });
        self.managers != before
    }

    /// The managers at this version no longer own this field, or without one, anything.
    pub(crate) fn disown(&mut self, version: Version, field: Option<&str>) {
        self.release(|at, path| {
            at == VERSIONS[version] && field.is_none_or(|name| path.contains(&format!("f:{name}")))
        });
    }

    fn release(&mut self, is_released: impl Fn(&str, &Path) -> bool) {
        for manager in &mut self.managers {
            manager.fields.retain(|path| !is_released(&manager.api_version, path));
        }
        self.managers.retain(|manager| !manager.fields.is_empty());
    }
}
