//! Converts generated objects under both revisions, and finds what a client would see differently.

use std::collections::BTreeMap;

use anyhow::Result;
use conversion_engine::{Path, Rules};
use conversion_sampler::shrink;
use serde_json::Value;

use super::State;
use super::change::{Change, Class};
use crate::compare::{Field, differences, leaves_of, quote};
use crate::generated::Generator;
use crate::output::line;
use crate::versions::Version;
use crate::views::{Views, without_kept_data};
use crate::workers::Workers;

/// For each target. The other changes show the smallest object that was met.
const MAX_SHRUNK: usize = 30;
const BATCH: usize = 512;

pub(super) struct Comparison<'c> {
    pub old: &'c State<'c>,
    pub new: &'c State<'c>,
    /// A value may appear at these fields.
    pub gained: &'c [&'c Change],
    pub workers: &'c Workers,
}

/// From one version to another. Each pair is of the base and of the head.
struct Route<'r> {
    views: [Views<'r>; 2],
    from: [&'r Version; 2],
    to: [&'r Version; 2],
    gained: &'r [&'r Change],
}

/// A class, a version, and a field of that version.
type Subject = (Class, String, Path);

impl Comparison<'_> {
    pub fn run(&self, objects: usize, seed: u64) -> Result<Vec<Change>> {
        let Self { old, new, .. } = self;
        if old.config.is_none() && new.config.is_none() {
            return Ok(Vec::new());
        }
        let (Some(before), Some(after)) = (old.views(), new.views()) else {
            return Ok(vec![self.obstacle()]);
        };
        let is_used = |it: &&Version| it.served || it.name == old.file.target.schemas.storage_version;
        let in_both =
            old.versions.iter().filter(is_used).filter(|it| before.reaches(&it.name) && after.reaches(&it.name));
        let versions: Vec<[&Version; 2]> =
            in_both.filter_map(|it| Some([it, new.versions.get(&it.name).ok()?])).collect();
        let ends = versions.iter().flat_map(|from| versions.iter().map(move |to| (*from, *to)));
        let route = |(from, to)| Route { views: [before, after], from, to, gained: self.gained };
        let routes: Vec<Route<'_>> = ends.filter(|(from, to)| from[0].name != to[0].name).map(route).collect();

        // Each favours the values that one revision's rules look for.
        let no_rules = Rules::default();
        let generators =
            [old, new].map(|it| Generator::new(it.rules().unwrap_or(&no_rules), old.file.object_kind(), seed));
        let mut smallest = BTreeMap::<Subject, (usize, &Route<'_>, Value)>::new();
        for (route, start) in
            routes.iter().flat_map(|route| (0..objects).step_by(BATCH).map(move |start| (route, start)))
        {
            let try_one = |index: usize| {
                let object = generators[index % 2].whole(route.from[0], index);
                (route.differences(&object), object)
            };
            for (found, object) in self.workers.map("objects", start..objects.min(start + BATCH), try_one)? {
                let size = if found.is_empty() { 0 } else { object.to_string().len() };
                for subject in found
                    .into_keys()
                    .filter(|it| smallest.get(it).is_none_or(|known| size < known.0))
                    .collect::<Vec<_>>()
                {
                    smallest.insert(subject, (size, route, object.clone()));
                }
            }
        }
        let smallest = Vec::from_iter(smallest);
        self.workers.map("changes", 0..smallest.len(), |index| {
            let (subject @ (class, version, path), (_, route, object)) = &smallest[index];
            let shows_it = |object: &Value| route.differences(object).contains_key(subject);
            let object = if index < MAX_SHRUNK {
                shrink(&route.from[0].schema, object.clone(), shows_it)
            } else {
                object.clone()
            };
            let message = route.differences(&object).remove(subject).unwrap_or_default();
            let spoke =
                if new.rules().is_some_and(|it| it.hub_version == route.from[0].name) { route.to } else { route.from };
            let change = Change::new(new.file, *class, version, new.location_of(&spoke[0].name), message);
            Change { object: Some(object), ..change.at(Some(path.clone())) }
        })
    }

    fn obstacle(&self) -> Change {
        let Self { old, new, .. } = self;
        let message = match &new.config {
            Some((file, _)) if new.views().is_none() => return Change::of_invalid(file, new),
            _ if old.has_webhook || new.has_webhook => {
                "another webhook converts at one revision; compare with `convctl test --against`"
            }
            _ => "the config had errors at the base, so its conversions were not compared",
        };
        Change::new(new.file, Class::NotCompared, "", new.location_of(""), message.to_owned())
    }
}

impl Route<'_> {
    /// What differs for an object of `from`, each in words.
    fn differences(&self, object: &Value) -> BTreeMap<Subject, String> {
        let (Self { views: [base, head], from, to, .. }, mut found) = (self, BTreeMap::new());
        let refused = |version: &Version, error: &dyn ToString| {
            let message = format!("an object that converted to it is now refused: {}", line(&error.to_string()));
            ((Class::ValueChanged, version.name.clone(), Path::default()), message)
        };
        let object = with_defaults(object.clone(), *from);
        // What could not be converted has nothing to lose.
        let Ok(there) = base.read(&object, to[0]) else { return found };
        match head.shown(&object, to[1]) {
            Ok(now) => {
                for (field, change) in self.visible(&without_kept_data(there.clone()), &now, *to) {
                    let subject = (Class::ValueChanged, to[0].name.clone(), field.in_schema(&to[0].schema));
                    found.entry(subject).or_insert_with(|| format!("from an object of {}, {change}", from[0].name));
                }
            }
            Err(error) => found.extend([refused(to[0], &error)]),
        }

        // The base's result may be stored, or with a client, when the head takes over.
        let there = with_defaults(there, *to);
        let Ok(back) = base.shown(&there, from[0]) else { return found };
        let unaided = base.shown(&without_kept_data(there.clone()), from[0]).unwrap_or_default();
        match head.shown(&there, from[1]) {
            Ok(now) => {
                let mut changed = self.visible(&back, &now, *from);
                // A field that has left the schema takes its kept value with it.
                let kept = leaves_of(&back)
                    .into_iter()
                    .filter(|(it, _)| it.find(&unaided).is_none() && it.find(&now).is_none());
                changed.extend(
                    kept.map(|(field, value)| (field, format!("it was {}, and is absent", quote(Some(value))))),
                );
                for (field, change) in changed {
                    let (class, how) = match field.find(&back) {
                        Some(value) if field.find(&unaided) != Some(value) => {
                            (Class::PreservedDataLost, "with what the base preserved in")
                        }
                        _ => (Class::ValueChanged, "from what the base converted to"),
                    };
                    let subject = (class, from[0].name.clone(), field.in_schema(&from[0].schema));
                    found.entry(subject).or_insert_with(|| format!("{how} {}, {change}", to[0].name));
                }
            }
            Err(error) => found.extend([refused(from[0], &error)]),
        }
        found
    }

    /// The differences at fields that the version has in both revisions.
    fn visible(&self, before: &Value, after: &Value, [old, new]: [&Version; 2]) -> Vec<(Field, String)> {
        if before == after {
            return Vec::new();
        }
        let (mut was, mut now) = (before.clone(), after.clone());
        new.schema.prune(&mut was);
        old.schema.prune(&mut now);
        let mut fields = Vec::new();
        for difference in differences(&was, &now) {
            match (difference.before, difference.after) {
                (Some(only @ Value::Object(_)), None) | (None, Some(only @ Value::Object(_))) => {
                    fields.extend(leaves_of(only).into_iter().map(|(inner, _)| inner.inside(&difference.field.0)));
                }
                _ => fields.push(difference.field),
            }
        }
        let is_emptied = |field: &Field| {
            [(&was, before), (&now, after)].iter().any(|(pruned, whole)| {
                field.find(pruned).and_then(Value::as_object).is_some_and(serde_json::Map::is_empty)
                    && field.find(pruned) != field.find(whole)
            })
        };
        let is_gained = |field: &Field| {
            let gained = self.gained.iter().filter(|it| it.version == old.name).filter_map(|it| it.path.as_ref());
            field.find(&was).is_none() && gained.into_iter().any(|path| field.in_schema(&old.schema).overlaps(path))
        };
        fields.retain(|field| !is_emptied(field) && !is_gained(field));
        let describe =
            |field: &Field| format!("it was {}, and is {}", quote(field.find(&was)), quote(field.find(&now)));
        fields.into_iter().map(|field| (field.clone(), describe(&field))).collect()
    }
}

/// A changed default is a change of the schema, and would otherwise show again at every other version.
fn with_defaults(mut object: Value, [old, new]: [&Version; 2]) -> Value {
    old.schema.apply_defaults(&mut object);
    new.schema.apply_defaults(&mut object);
    old.admit(&mut object);
    object
}
