//! The model's object, kept as a CRD with one version would keep it.

use serde_json::{Value, json};

use crate::{
    stand_in::{Comparison, FieldManager, Manager, Path, Versions, compare, managed_fields},
    world::{VERSIONS, Version},
};

#[derive(Clone, Debug)]
pub struct Twin {
    /// `spec` and `status`, with every field in its plain form.
    pub object: Value,
    /// The `api_version` of each is the version that it last wrote at, which the twin takes no notice of.
    pub(crate) managers: Vec<Manager>,
}

/// A schema, and whether the managers' versions are told apart, as on a CRD with several that are all the same.
struct OneVersion<'s>(&'s Value, bool);

impl Versions for OneVersion<'_> {
    fn schema(&self, _: &str) -> &Value {
        self.0
    }

    fn group<'a>(&self, api_version: &'a str) -> &'a str {
        if self.1 { api_version } else { "" }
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
        let managers = self.manager(&OneVersion(schema, false), name, version, true).update(&self.object, &new);
        (self.object, self.managers) = (new, managers.expect("one version needs no conversion"));
    }

    /// With an `order`, it applies as on a CRD whose versions are all the same, and visits them in that order.
    pub(crate) fn apply(
        &mut self,
        schema: &Value,
        name: &str,
        version: Version,
        manifest: &Value,
        order: Option<usize>,
    ) {
        let versions = OneVersion(schema, order.is_some());
        let manager =
            FieldManager { order: order.unwrap_or_default(), ..self.manager(&versions, name, version, false) };
        let applied = manager.apply(&self.object, manifest);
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

    /// To the apiserver a write has changed more than it meant to, and each manager that sees that has lost its claim.
    pub(crate) fn disown_changed(&mut self, schema: &Value, shown_at: impl Fn(Version) -> Option<[Value; 2]>) {
        for (version, name) in VERSIONS.iter().enumerate() {
            let Some([meant, stored]) = shown_at(version) else { continue };
            let changed = compare(&meant, &stored, schema).changed;
            self.release(|at, path| at == *name && changed.contains(path));
        }
    }

    /// A manager keeps an atomic value whose change its version does not show. `shown_at` gives that version's part
    /// of the object before and after.
    pub(crate) fn keep_unseen(
        &mut self,
        schema: &Value,
        before: &Self,
        writer: &str,
        shown_at: impl Fn(Version) -> [Value; 2],
    ) {
        let changed = compare(&before.object, &self.object, schema).changed;
        for earlier in before.managers.iter().filter(|manager| manager.name != writer || manager.is_update) {
            let Some(version) = VERSIONS.iter().position(|name| *name == earlier.api_version) else { continue };
            if earlier.fields.is_disjoint(&changed) {
                continue;
            }
            let [old, new] = shown_at(version);
            let fields = &(&earlier.fields & &changed) - &compare(&old, &new, schema).changed;
            match self.managers.iter_mut().find(|manager| manager.is(earlier)) {
                Some(manager) => manager.fields.extend(fields),
                None => self.managers.extend((!fields.is_empty()).then(|| Manager { fields, ..earlier.clone() })),
            }
        }
    }

    /// A field that a version joins into one value is taken whole from the managers there by a write to any part.
    pub(crate) fn disown_joined(&mut self, schema: &Value, old: &Value, writer: &str, joined: &[(Version, &str)]) {
        let Comparison { changed, removed } = compare(old, &self.object, schema);
        for (version, name) in joined {
            let step = format!("f:{name}");
            let wholes = changed.iter().chain(&removed).filter_map(|path| path.split_last().map(|(_, whole)| whole));
            let wholes: Vec<_> = wholes.filter(|whole| whole.last() == Some(&step)).collect();
            let others = self.managers.iter_mut().filter(|manager| manager.api_version == VERSIONS[*version]);
            for manager in others.filter(|manager| format!("{} {}", manager.name, manager.api_version) != writer) {
                manager.fields.retain(|path| !wholes.iter().any(|whole| path.starts_with(whole)));
            }
        }
        self.managers.retain(|manager| !manager.fields.is_empty());
    }

    pub(crate) fn remove_managers(&mut self, version: Version) {
        self.release(|at, _| at == VERSIONS[version]);
    }

    /// A version has lost a field. Its managers' paths now lead nowhere, but still go through the field's parents.
    pub(crate) fn strand(&mut self, version: Version, field: &str) {
        let step = format!("f:{field}");
        let stranded = |path: &Path| match path.iter().position(|own| *own == step) {
            Some(depth) => [&path[..depth], &[format!("{step}Gone")]].concat(),
            None => path.clone(),
        };
        for manager in self.managers.iter_mut().filter(|manager| manager.api_version == VERSIONS[version]) {
            manager.fields = manager.fields.iter().map(stranded).collect();
        }
    }

    fn release(&mut self, is_released: impl Fn(&str, &Path) -> bool) {
        for manager in &mut self.managers {
            manager.fields.retain(|path| !is_released(&manager.api_version, path));
        }
        self.managers.retain(|manager| !manager.fields.is_empty());
    }
}
