//! Whether the data that objects keep in annotations still needs a version.

use conversion_engine::{ConvertError, Plan, Rules, Schemas, analyze_wired};
use serde_json::Value;

use crate::compare::differences;
use crate::versions::{Version, Versions};
use crate::views::{Views, kept_annotations, without_kept_data};

#[derive(Debug, Default)]
pub struct KeptData {
    /// Objects that would show something else without the version, until they are migrated.
    pub unmigrated: Option<Affected>,
    /// Objects that would even after a migration.
    pub stranded: Option<Affected>,
}

#[derive(Debug)]
pub struct Affected {
    pub objects: usize,
    /// The first of them, and where it would differ.
    pub example: String,
    pub version: String,
    pub field: String,
}

/// The target's conversion with the version, and without it.
pub struct Removal {
    version: String,
    storage: String,
    versions: Versions,
    present: Plan,
    future: Future,
}

enum Future {
    Rules(Plan),
    /// The storage version is the last one, so nothing opens annotations any more.
    NoConversion,
    /// Other rules are written against the version. Only the storage version's view is known until they are not.
    Undecided,
}

/// A version, and a field there.
type Place = (String, String);

impl Removal {
    /// `None` if nothing is kept, or nothing can be said yet: other checks then hold the version.
    pub fn of(version: &str, group: &str, rules: &Rules, schemas: &Schemas) -> Option<Self> {
        if !rules.preservation.is_on() || schemas.storage_version == version || schemas.version(version).is_none() {
            return None;
        }
        let (mut fewer_rules, mut fewer_schemas) = (rules.clone(), schemas.clone());
        fewer_rules.spokes.retain(|spoke| spoke.version != version);
        fewer_schemas.versions.retain(|it| it.name != version);
        let future = if fewer_rules.spokes.len() + usize::from(rules.hub_version != version) == 1 {
            Future::NoConversion
        } else {
            analyze_wired(&fewer_rules, &fewer_schemas).plan.map_or(Future::Undecided, Future::Rules)
        };
        Some(Self {
            version: version.to_owned(),
            storage: schemas.storage_version.clone(),
            versions: Versions::new(group, schemas),
            present: analyze_wired(rules, schemas).plan?,
            future,
        })
    }

    /// Counts an object in `kept`, and returns whether it keeps values that only the version can show.
    pub fn judge(&self, name: &str, object: &Value, kept: &mut KeptData) -> bool {
        let stored = self.versions.get(&self.storage).ok().map(|storage| self.views().read(object, storage));
        let states = stored.map(|stored| stored.and_then(|stored| Ok((self.present.refresh(&stored)?, stored))));
        let Some(Ok((migrated, stored))) = states else {
            // A migration names the object, and says why.
            count(&mut kept.unmigrated, name, (self.storage.clone(), "(kept data)".to_owned()));
            return false;
        };
        if let Some(place) = self.first_difference(&migrated, &stored) {
            match self.first_difference(&migrated, &migrated) {
                Some(place) => count(&mut kept.stranded, name, place),
                None => count(&mut kept.unmigrated, name, place),
            }
        }
        self.hides_values(&migrated).unwrap_or_else(|| has_entries_of(&migrated, &self.version))
    }

    fn views(&self) -> Views<'_> {
        Views { versions: &self.versions, plan: Some(&self.present) }
    }

    /// Where `stored`, once the version is gone, would not show what `migrated` shows with it.
    fn first_difference(&self, migrated: &Value, stored: &Value) -> Option<Place> {
        let plan = if let Future::Rules(plan) = &self.future { Some(plan) } else { None };
        let future = Views { versions: &self.versions, plan };
        let remains = |it: &&Version| it.name == self.storage || plan.is_some() && future.reaches(&it.name);
        self.versions.iter().filter(remains).find_map(|version| {
            let before = self.views().shown(migrated, version).ok()?;
            let field = match future.shown(stored, version) {
                Ok(after) => differences(&before, &after).first()?.field.to_string(),
                Err(_) => "(conversion)".to_owned(),
            };
            Some((version.name.clone(), field))
        })
    }

    /// Whether the version shows anything that the others alone would not keep. `None` if that cannot be worked out.
    fn hides_values(&self, migrated: &Value) -> Option<bool> {
        let left: Result<Value, ConvertError> = match &self.future {
            Future::Rules(plan) => plan.refresh(migrated),
            Future::NoConversion => Ok(without_kept_data(migrated.clone())),
            Future::Undecided => return None,
        };
        let shown = |object: &Value| self.views().shown(object, self.versions.get(&self.version).ok()?).ok();
        Some(
            has_entries_of(migrated, &self.version) && !differences(&shown(migrated)?, &shown(&left.ok()?)?).is_empty(),
        )
    }
}

fn count(affected: &mut Option<Affected>, name: &str, (version, field): Place) {
    affected.get_or_insert_with(|| Affected { objects: 0, example: name.to_owned(), version, field }).objects += 1;
}

pub fn has_entries_of(object: &Value, version: &str) -> bool {
    kept_annotations(object).any(|entry| serde_json::from_str::<Value>(entry).is_ok_and(|it| it["of"] == version))
}
