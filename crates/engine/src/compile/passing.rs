//! Lets a field that two versions share pass through the versions between them that lack it.
//!
//! Those versions are compiled as though they had the field, so it is one value on any route. It is hidden only when
//! an object is to stay at one of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::plan::{Hop, Passing, Plan, Version};
use crate::schema::{Schema, Schemas};

/// What is copied of a shared field's schema: how to hold it, and nothing that constrains or defaults it.
const SHAPE_KEYWORDS: [&str; 8] = [
    "type",
    "nullable",
    "x-kubernetes-int-or-string",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-map-type",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
];

/// `lower` compiles the rules against other schemas.
pub(super) fn let_shared_fields_pass(
    plan: &mut Plan,
    schemas: &Schemas,
    lower: impl Fn(&Schemas) -> Option<Vec<Version>>,
) {
    if plan.versions.len() < 3 {
        return;
    }
    let mut widening = Widening { plan, schemas: schemas.clone(), keepers: BTreeMap::new() };
    for (from, to) in (0..plan.versions.len()).flat_map(|to| (0..to).map(move |from| (from, to))) {
        let route = plan.hops(from, to);
        if route.len() > 1 {
            widening.walk(&route, &Path::default(), [from, to].map(|end| &plan.versions[end].schema));
        }
    }
    let Widening { schemas, keepers, .. } = widening;
    let Some(mut versions) = (!keepers.is_empty()).then(|| lower(&schemas)).flatten() else { return };
    for ((version, path), (_, _, keeper)) in keepers {
        // For server-side apply it is left behind, whichever neighbour the object comes from.
        for hop in plan.all_hops().filter(|hop| plan.position_of(*hop, hop.from.other()) == version) {
            if let Some((_, directions)) = &mut versions[hop.spoke].link {
                directions[hop.from].reliance.at(&path).is_left_behind = true;
            }
        }
        versions[version].passing.push(Passing { path, keeper });
    }
    for version in &mut versions {
        version.passing.sort_by_key(|field| &plan.versions[field.keeper].name);
    }
    plan.versions = versions;
}

struct Widening<'p> {
    plan: &'p Plan,
    schemas: Schemas,
    /// For each version and passing field, the best neighbour to keep it: whether that really has the field, its name
    /// and its position.
    keepers: BTreeMap<(usize, Path), (bool, &'p str, usize)>,
}

impl Widening<'_> {
    /// `ends` are the schemas at `path` of the two versions that the route joins.
    fn walk(&mut self, route: &[Hop], path: &Path, [first, last]: [&Arc<Schema>; 2]) {
        let named =
            first.properties.iter().filter_map(|(key, own)| Some((key.as_str(), [own, last.properties.get(key)?])));
        let each = [(&first.items, &last.items), (&first.values, &last.values)];
        let each = each.into_iter().filter_map(|(own, other)| Some((EACH, [own.as_ref()?, other.as_ref()?])));
        for (key, ends) in named.chain(each).filter(|(_, [own, other])| own.kind == other.kind) {
            let path = path.child(key);
            if !path.is_in_envelope() && self.carry(route, &path, ends[0].kind) {
                self.walk(route, &path, ends);
            }
        }
    }

    /// Gives the field to each version on the way that lacks it. Returns whether it gets through as it is.
    fn carry(&mut self, route: &[Hop], path: &Path, kind: Kind) -> bool {
        let plan = self.plan;
        let middles = || route.windows(2).map(|pair| (plan.position_of(pair[1], pair[1].from), pair));
        let declared = |version: usize| plan.versions[version].schema.at(path);
        let directions = route.iter().flat_map(|hop| [*hop, Hop { from: hop.from.other(), ..*hop }]);
        let is_named =
            directions.filter_map(|hop| plan.direction(hop).reliance.find(path)).any(|reliance| reliance.is_claimed);
        // Hiding every value of a map would hide the fields that a version names in its place.
        let takes_named = |version: usize| {
            let map = path.split_last().filter(|(key, _)| *key == EACH);
            map.and_then(|(_, map)| plan.versions[version].schema.at(map)).is_some_and(|map| !map.properties.is_empty())
        };
        let fits = |(version, _)| {
            declared(version).map_or_else(|| !is_named && !takes_named(version), |schema| schema.kind == kind)
        };
        if !middles().all(fits) {
            return false;
        }
        let source = &plan.end(route[0], route[0].from).name;
        for (version, pair) in middles().filter(|(version, _)| declared(*version).is_none()) {
            if self.declare(&plan.versions[version].name, path, source).is_none() {
                return false;
            }
            let neighbours = [plan.position_of(pair[0], pair[0].from), plan.position_of(pair[1], pair[1].from.other())];
            for candidate in neighbours.map(|at| (declared(at).is_some(), plan.versions[at].name.as_str(), at)) {
                let keeper = self.keepers.entry((version, path.clone())).or_insert(candidate);
                *keeper = candidate.max(*keeper);
            }
        }
        true
    }

    /// Declares in one version the field that `source` has, but nothing inside it.
    fn declare(&mut self, version: &str, path: &Path, source: &str) -> Option<()> {
        if self.schemas.node_mut(version, path).is_some() {
            return Some(());
        }
        let original = self.schemas.node_mut(source, path)?;
        let shape = SHAPE_KEYWORDS.iter().filter_map(|key| Some(((*key).to_owned(), original.get(key)?.clone())));
        let shape = Value::Object(shape.collect());
        let (key, parent) = path.split_last()?;
        let parent = self.schemas.node_mut(version, parent)?;
        match key.as_str() {
            EACH if parent["type"] == "array" => parent["items"] = shape,
            EACH => parent["additionalProperties"] = shape,
            key => {
                let fields = parent.as_object_mut()?.entry("properties").or_insert_with(|| Map::new().into());
                fields.as_object_mut()?.insert(key.to_owned(), shape);
            }
        }
        Some(())
    }
}
