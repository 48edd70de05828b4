//! The changes to a CRD or an XRD that break a version's clients or stored objects.

use std::collections::BTreeSet;

use conversion_engine::{Path, pointer_segment, same_value};
use serde_json::{Value, json};

use super::change::{Change, Class};
use super::{State, patterns};
use crate::compare::quote;
use crate::input::TargetFile;
use crate::output::examples;

/// Keywords that change neither what is accepted nor what is stored.
const NOTES: [&str; 4] = ["description", "title", "example", "externalDocs"];
const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn of_removed(file: &TargetFile) -> impl Iterator<Item = Change> {
    file.target.schemas.versions.iter().filter(|it| it.served).map(|version| {
        let location = file.document.location(&file.pointer_to(&version.name));
        let message = format!("the {} is gone, and its objects would go with it", file.target.kind);
        Change::new(file, Class::ServedVersionRemoved, &version.name, location, message)
    })
}

pub(super) fn compare(old: &State<'_>, new: &State<'_>) -> Vec<Change> {
    let mut walk = Walk { file: new.file, version: "", changes: Vec::new() };
    let [before, after] = [old, new].map(|state| &state.file.document.value);
    for pointer in ["/spec/scope", "/spec/names/kind", "/spec/claimNames/kind", "/spec/claimNames/plural"] {
        if let Some(was) = before.pointer(pointer).filter(|was| after.pointer(pointer) != Some(was)) {
            let message =
                format!("{} was {was}, and is {}", pointer[1..].replace('/', "."), quote(after.pointer(pointer)));
            walk.add(Class::SchemaTightened, &Path::default(), pointer, message);
        }
    }
    let root = Path::default();
    for was in old.versions.iter() {
        let (pointer, target) = (new.file.pointer_to(&was.name), &old.file.target);
        let is_stored = target.schemas.storage_version == was.name || target.stored_versions.contains(&was.name);
        let now = new.versions.get(&was.name).ok();
        walk.version = &was.name;
        if was.served && !now.is_some_and(|it| it.served) {
            walk.add(Class::ServedVersionRemoved, &root, &pointer, "it is no longer served".to_owned());
        }
        if now.is_none() && is_stored {
            let message = "it is gone, but objects are stored in it; migrate them first, and see `convctl retire`";
            walk.add(Class::SchemaTightened, &root, &pointer, message.to_owned());
        }
        let entries = before.pointer(&old.file.pointer_to(&was.name)).zip(after.pointer(&pointer));
        if let Some((before, after)) = entries.filter(|_| now.is_some() && (was.served || is_stored)) {
            walk.endpoints(before, after, &pointer);
            let [before, after] = [before, after].map(|version| &version["schema"]["openAPIV3Schema"]);
            walk.node(before, after, &root, &format!("{pointer}/schema/openAPIV3Schema"));
        }
    }
    for now in new.versions.iter().filter(|it| it.served && !old.versions.get(&it.name).is_ok_and(|was| was.served)) {
        walk.version = &now.name;
        let (class, message) = match &new.config {
            Some((_, operand)) if !operand.rules.has_version(&now.name) => {
                (Class::InvalidConfig, "it is newly served and has no rules; add it to the config as a spoke")
            }
            _ => (Class::NewVersion, "it is newly served"),
        };
        walk.add(class, &root, &new.file.pointer_to(&now.name), message.to_owned());
    }
    let [was, now] = [old, new].map(|state| &state.file.target.schemas.storage_version);
    if was != now {
        walk.version = now;
        let message = format!("objects are now stored in it, and not in {was}");
        walk.add(Class::StorageChanged, &root, &new.file.pointer_to(now), message);
    }
    walk.changes
}

struct Walk<'w> {
    file: &'w TargetFile,
    version: &'w str,
    changes: Vec<Change>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

/// The items of one list that another lacks.
fn missing<'v>(from: &'v Value, other: &Value) -> Vec<&'v Value> {
    items(from).iter().filter(|item| !items(other).iter().any(|it| same_value(it, item))).collect()
}

fn kind_of(node: &Value) -> &str {
    let is_either = node["x-kubernetes-int-or-string"] == true;
    node["type"].as_str().unwrap_or(if is_either { "an integer or a string" } else { "anything" })
}

impl Walk<'_> {
    fn add(&mut self, class: Class, path: &Path, pointer: &str, message: String) {
        let location = self.file.document.location(pointer);
        self.changes.push(Change::new(self.file, class, self.version, location, message).at(Some(path.clone())));
    }

    fn endpoints(&mut self, old: &Value, new: &Value, pointer: &str) {
        let root = Path::default();
        for name in keys(&old["subresources"]).filter(|name| new["subresources"].get(name).is_none()) {
            self.add(Class::SchemaTightened, &root, pointer, format!("the {name} subresource is gone"));
        }
        if old["subresources"].get("status").is_none() && new["subresources"].get("status").is_some() {
            let message = "status has become a subresource, so a write of the object no longer sets it".to_owned();
            self.add(Class::SchemaTightened, &root.child("status"), pointer, message);
        }
        for field in missing(&old["selectableFields"], &new["selectableFields"]) {
            self.add(
                Class::SchemaTightened,
                &root,
                pointer,
                format!("{} can no longer be selected by", field["jsonPath"]),
            );
        }
    }

    fn node(&mut self, old: &Value, new: &Value, path: &Path, pointer: &str) {
        if old == new {
            return;
        }
        if kind_of(old) != kind_of(new) {
            let message = format!("its type was {}, and is {}", kind_of(old), kind_of(new));
            return self.add(Class::SchemaTightened, path, &format!("{pointer}/type"), message);
        }
        let keywords: BTreeSet<&str> = keys(old).chain(keys(new)).filter(|key| !NOTES.contains(key)).collect();
        for keyword in keywords.into_iter().filter(|key| !same_value(&old[key], &new[key])) {
            let at = format!("{pointer}/{keyword}");
            match keyword {
                "properties" => self.fields(old, new, path, &at),
                "items" | "additionalProperties" if old[keyword].is_object() && new[keyword].is_object() => {
                    self.node(&old[keyword], &new[keyword], &path.each(), &at);
                }
                "required" => {
                    let names = missing(&new[keyword], &old[keyword]).into_iter().filter_map(Value::as_str);
                    for name in names.filter(|name| new["properties"][name].get("default").is_none()) {
                        self.add(Class::SchemaTightened, &path.child(name), &at, "it is newly required".to_owned());
                    }
                }
                _ => {
                    for (class, message) in judge(keyword, old, new) {
                        self.add(class, path, &at, message);
                    }
                }
            }
        }
    }

    fn fields(&mut self, old: &Value, new: &Value, path: &Path, pointer: &str) {
        let [before, after] = [old, new].map(|node| &node["properties"]);
        let is_standard = |key: &str| path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&key);
        for key in keys(before).chain(keys(after)).collect::<BTreeSet<_>>() {
            let (path, at) = (path.child(key), format!("{pointer}/{}", pointer_segment(key)));
            match (before.get(key), after.get(key)) {
                (Some(before), Some(after)) => self.node(before, after, &path, &at),
                _ if is_standard(key) => {}
                (Some(_), None) if new[OPEN] == true || new["additionalProperties"].is_object() => {
                    self.add(Class::SchemaLoosened, &path, &at, "it is no longer declared, but still kept".to_owned());
                }
                (Some(_), None) => self.add(Class::SchemaTightened, &path, &at, "it is gone".to_owned()),
                (None, Some(after)) if old[OPEN] == true && after.get("type").is_some() => {
                    let message = format!("it could hold anything, and must now be {}", kind_of(after));
                    self.add(Class::SchemaTightened, &path, &at, message);
                }
                (None, _) => {}
            }
        }
    }
}

/// What a keyword means where it is left out.
fn unsaid(keyword: &str) -> Value {
    match keyword {
        "x-kubernetes-list-type" => json!("atomic"),
        "x-kubernetes-map-type" => json!("granular"),
        "minLength" | "minItems" | "minProperties" => json!(0),
        "nullable" | "uniqueItems" | OPEN | "x-kubernetes-embedded-resource" | "x-kubernetes-int-or-string" => {
            json!(false)
        }
        _ => Value::Null,
    }
}

/// For a keyword that differs, and that holds no schema of a field. One that is not known counts as tighter.
fn judge(keyword: &str, old: &Value, new: &Value) -> Vec<(Class, String)> {
    let unsaid = unsaid(keyword);
    let [was, now] = [old, new].map(|node| node.get(keyword).unwrap_or(&unsaid));
    let changed = format!("{keyword} was {}, and is {}", quote(old.get(keyword)), quote(new.get(keyword)));
    let tighter_if = |is_tighter: bool| Vec::from_iter(is_tighter.then(|| (Class::SchemaTightened, changed.clone())));
    let numbers = was.as_f64().zip(now.as_f64());
    match keyword {
        _ if same_value(was, now) => Vec::new(),
        "default" | "x-kubernetes-list-map-keys" => tighter_if(true),
        "nullable" if *now == true => vec![(Class::SchemaLoosened, "it may now be null".to_owned())],
        OPEN => tighter_if(*now != true),
        "additionalProperties" => tighter_if(!was.is_null() && *now != true && new[OPEN] != true),
        "uniqueItems" => tighter_if(*now == true),
        "enum" if !was.is_null() => {
            let [gone, added] = [[was, now], [now, was]].map(|[one, other]| missing(one, other));
            let gone = (!gone.is_empty() && !now.is_null()).then(|| format!("it may no longer be {}", examples(gone)));
            let added = if now.is_null() {
                vec!["anything".to_owned()]
            } else {
                added.iter().map(ToString::to_string).collect()
            };
            let added =
                (!added.is_empty()).then(|| format!("it may now be {}, which clients may not expect", examples(added)));
            let classes = [Class::SchemaTightened, Class::SchemaLoosened].into_iter().zip([gone, added]);
            classes.filter_map(|(class, message)| Some((class, message?))).collect()
        }
        _ if now.is_null() => Vec::new(),
        "minimum" | "exclusiveMinimum" => tighter_if(is_tighter_bound(["minimum", "exclusiveMinimum"], 1.0, old, new)),
        "maximum" | "exclusiveMaximum" => tighter_if(is_tighter_bound(["maximum", "exclusiveMaximum"], -1.0, old, new)),
        "minLength" | "minItems" | "minProperties" => tighter_if(numbers.is_none_or(|(was, now)| now > was)),
        "maxLength" | "maxItems" | "maxProperties" => tighter_if(numbers.is_none_or(|(was, now)| now < was)),
        "multipleOf" => tighter_if(numbers.is_none_or(|(was, now)| (was / now).fract() != 0.0)),
        "format" => tighter_if(*now != "int64" && *now != "double"),
        "pattern" => {
            match patterns::newly_refused(was.as_str().unwrap_or_default(), now.as_str().unwrap_or_default()) {
                Ok(None) => Vec::new(),
                Ok(Some(text)) => {
                    vec![(Class::SchemaTightened, format!("{changed}, which refuses {}", Value::from(text)))]
                }
                Err(_) => tighter_if(true),
            }
        }
        "x-kubernetes-validations" => {
            let rules = |list: &Value| -> Value {
                items(list)
                    .iter()
                    .map(|it| it["rule"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
                    .collect()
            };
            let added =
                |rule: &Value| (Class::SchemaTightened, format!("it must now meet the rule {}", quote(Some(rule))));
            missing(&rules(now), &rules(was)).into_iter().map(added).collect()
        }
        "anyOf" if new["x-kubernetes-int-or-string"] == true => Vec::new(),
        "anyOf" if !was.is_null() => tighter_if(!missing(was, now).is_empty()),
        "allOf" => tighter_if(!missing(now, was).is_empty()),
        "oneOf" if !was.is_null() && missing(was, now).is_empty() => {
            let has_more = !missing(now, was).is_empty();
            Vec::from_iter(has_more.then(|| (Class::SchemaLoosened, "oneOf has more branches".to_owned())))
        }
        _ => tighter_if(true),
    }
}

/// `direction` is 1 for a lower bound, and -1 for an upper one.
fn is_tighter_bound([bound, exclusive]: [&str; 2], direction: f64, old: &Value, new: &Value) -> bool {
    let [was, now] = [old, new].map(|node| {
        let (value, is_exclusive) = (node[bound].as_f64()? * direction, node[exclusive] == true);
        let is_whole = node["type"] == "integer";
        Some(if is_whole && is_exclusive { (value.floor() + 1.0, false) } else { (value, is_exclusive) })
    });
    now > was
}
