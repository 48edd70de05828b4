//! Maps whose keys the rule knows.

use std::collections::{BTreeMap, HashSet};

use serde_json::Map;

use super::{Fitting, Lower};
use crate::compile::{Depth, Field, Lowering};
use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Code, Note, suggest};
use crate::kind::Kind;
use crate::language::{FieldsToMap, MapKeyRename, MapToFields, NestedRules, UnknownKey};
use crate::plan::step::{Action, Function, Placement};
use crate::side::{Pair, Side};

impl Lower for FieldsToMap {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        lower_collected(
            cx,
            Side::Spoke,
            &self.spoke_map_path,
            &self.hub_paths,
            &self.key_names,
            self.on_unknown_spoke_key,
        )
    }
}

impl Lower for MapToFields {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        lower_collected(cx, Side::Hub, &self.hub_map_path, &self.spoke_paths, &self.key_names, self.on_unknown_hub_key)
    }
}

fn lower_collected(
    cx: &mut Lowering<'_>,
    side: Side,
    map_path: &str,
    paths: &[String],
    key_names: &BTreeMap<String, String>,
    unknown: UnknownKey,
) -> Option<()> {
    let map = cx.claim(side, &format!("{}MapPath", side.name()), map_path);
    let claim = |(index, path): (usize, &String)| {
        cx.claim(side.other(), &format!("{}Paths/{index}", side.other().name()), path)
    };
    let fields: Vec<Option<Field>> = paths.iter().enumerate().map(claim).collect();
    let (map, fields) = (map?, fields.into_iter().collect::<Option<Vec<_>>>()?);
    cx.expect_kind(&map, &[Kind::Object])?;
    for stray in key_names.keys().filter(|path| !paths.contains(path)) {
        let remedy = suggest(stray, paths.iter().map(String::as_str));
        cx.report(
            "keyNames",
            Note::strict(Code::InvalidParameter, format!("`{stray}` is not one of the rule's fields"), remedy),
        );
    }
    let mut keys: Vec<String> = Vec::new();
    for (text, field) in paths.iter().zip(&fields) {
        let key = key_names.get(text).filter(|key| !key.is_empty()).or(field.path.last()).cloned().unwrap_or_default();
        if keys.contains(&key) {
            return cx.refuse(
                &field.parameter,
                Code::InvalidParameter,
                format!("two fields have the key `{key}`"),
                "give each a key of its own in `keyNames`",
            );
        }
        if let Some(entry) = map.child(&key) {
            compare(cx, &Pair::oriented(side, entry, field.clone()));
        } else {
            cx.inexact(field.side, format!("{} is dropped, as {} has no field `{key}`", field.full, map.full));
        }
        keys.push(key);
    }

    let (map_paths, field_paths) =
        (vec![map.path.clone()], fields.iter().map(|field| field.path.clone()).collect::<Vec<_>>());
    let (entries, fitting) =
        (keys.iter().cloned().zip(field_paths.clone()).collect::<Vec<_>>(), Fitting::new(cx, &map));
    let collect: Function = Box::new(move |source| {
        let mut collected = Map::new();
        for (key, path) in &entries {
            if let Some(value) = source.find(path) {
                collected.insert(key.clone(), value.to_value()?);
            }
        }
        Ok(vec![fitting.node((!collected.is_empty()).then(|| collected.into()))?])
    });
    let placement = Placement::Set;
    cx.step(
        side.other(),
        Action::Compute { reads: field_paths.clone(), writes: map_paths.clone(), function: collect, placement },
    );

    let (path, fittings) = (map.path.clone(), fields.iter().map(|field| Fitting::new(cx, field)).collect::<Vec<_>>());
    let spread: Function = Box::new(move |source| {
        let Some(map) = source.find(&path).filter(|map| !map.is_null()) else { return Ok(Vec::new()) };
        let mut map = map.clone().into_object()?;
        let values = keys
            .iter()
            .zip(&fittings)
            .map(|(key, fitting)| fitting.node(map.remove(key).map(|value| value.to_value()).transpose()?));
        let values = values.collect::<Result<_, _>>()?;
        match map.fields.first() {
            Some((key, _)) if unknown == UnknownKey::Error => {
                Err(ValueError::new("the map has a key that no field stands for").showing(key))
            }
            _ => Ok(values),
        }
    });
    cx.step(side, Action::Compute { reads: map_paths, writes: field_paths, function: spread, placement });
    if unknown == UnknownKey::Drop {
        cx.lossy(side, "keys that no field stands for are dropped");
    } else if map.schema.nullable {
        cx.inexact(side, format!("a null {} comes back absent", map.full));
    }
    Some(())
}

/// Reports how a field and its entry differ inside. The map is built and spread as a whole, and fitting it would
/// silently prune what is newer than the rules, so such a value is also carried, only for that to refuse it.
fn compare(cx: &mut Lowering<'_>, values: &Pair<Field>) {
    for (from, carry) in cx.contents(values, &NestedRules::default(), Depth::Deep).into_sides() {
        if values[from].schema.has_newly_declared() {
            cx.convey(values, from, carry, Some(Box::new(|_| Ok(None))));
        }
    }
}

impl Lower for MapKeyRename {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        if let Some(fixed) =
            [&fields.hub, &fields.spoke].into_iter().find(|field| field.schema.other_fields().is_none())
        {
            let message = format!("{} is not a map", fixed.full);
            return cx.refuse(
                &fixed.parameter,
                Code::TypeMismatch,
                message,
                "name a map, or use FieldRename for declared fields",
            );
        }
        let renames = Pair::new(self.renames.clone(), self.inverse());
        if renames.hub.is_empty()
            || renames.hub.len() != renames.spoke.len()
            || renames.hub.contains_key("")
            || renames.spoke.contains_key("")
        {
            let remedy = "give at least one rename, no empty key, and each spoke key once";
            return cx.refuse("renames", Code::InvalidParameter, "the renames cannot be undone", remedy);
        }
        for (from, carry) in cx.contents(&fields, &NestedRules::default(), Depth::Deep).into_sides() {
            let (renames, reserved) = (renames[from].clone(), renames[from].values().cloned().collect::<HashSet<_>>());
            cx.convey(
                &fields,
                from,
                carry,
                Some(Box::new(move |map| {
                    let mut map = map.into_object()?;
                    for (key, _) in &mut map.fields {
                        if let Some(renamed) = renames.get(&**key) {
                            *key = renamed.clone().into();
                        } else if reserved.contains(&**key) {
                            return Err(
                                ValueError::new("a key already has the name that another is renamed to").showing(key)
                            );
                        }
                    }
                    Ok(Some(Node::Object(map)))
                })),
            );
        }
        Some(())
    }
}
