//! What a client changes in an object, and what that means at each version. It shares no code with the engine.

use fastrand::Rng;
use serde_json::{Value, json};

use super::kind::{APPLIED, FIELDS, Field, ID, LISTS, List, PORTS, Version};

const MOST_ITEMS: usize = 4;

/// A field's new value at each version. Null removes it.
pub struct Change {
    field: &'static Field,
    values: [Value; 3],
}

pub enum Edit {
    Set(Change),
    SetInItem { list: &'static List, id: String, change: Change },
    Prepend { list: &'static List, id: String, fields: Vec<Change> },
    Remove { list: &'static List, id: String },
    Reverse(&'static List),
}

impl Edit {
    /// The field or list that it changes.
    pub fn path(&self, version: Version) -> &'static str {
        match self {
            Self::Set(change) => change.field.paths[version],
            Self::SetInItem { list, .. }
            | Self::Prepend { list, .. }
            | Self::Remove { list, .. }
            | Self::Reverse(list) => list.paths[version],
        }
    }

    pub fn is_of_status(&self, version: Version) -> bool {
        self.path(version).starts_with("status.")
    }

    pub fn apply(&self, object: &mut Value, version: Version) {
        let path = self.path(version);
        let mut items = items(object, path).to_vec();
        match self {
            Self::Set(change) => return change.apply(object, version),
            Self::SetInItem { id, change, .. } => {
                items.iter_mut().filter(|item| item[ID] == *id).for_each(|item| change.apply(item, version));
            }
            Self::Prepend { id, fields, .. } => {
                items.insert(0, json!({ID: id}));
                for change in fields {
                    change.apply(&mut items[0], version);
                }
            }
            Self::Remove { id, .. } => items.retain(|item| item[ID] != *id),
            Self::Reverse(_) => items.reverse(),
        }
        put(object, path, if items.is_empty() { Value::Null } else { items.into() });
    }
}

impl Change {
    fn apply(&self, object: &mut Value, version: Version) {
        if self.field.is_at(version) {
            put(object, self.field.paths[version], self.values[version].clone());
        }
    }
}

pub fn get<'o>(object: &'o Value, path: &str) -> &'o Value {
    path.split('.').fold(object, |parent, key| &parent[key])
}

/// Creates the path's parents.
pub fn slot<'o>(object: &'o mut Value, path: &str) -> &'o mut Value {
    path.split('.').fold(object, |parent, key| &mut parent[key])
}

fn put(object: &mut Value, path: &str, value: Value) {
    if value.is_null() {
        let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = parents.split_terminator('.').try_fold(object, |parent, key| parent.get_mut(key));
        parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(key));
    } else {
        *slot(object, path) = value;
    }
}

/// Even with one version, the apiserver refuses an apply that empties an object which another manager made.
fn is_last_of_its_object(view: &Value, path: &str) -> bool {
    let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
    get(view, parent).as_object().is_some_and(|fields| fields.keys().eq([key]))
}

fn items<'o>(object: &'o Value, path: &str) -> &'o [Value] {
    get(object, path).as_array().map_or(&[], Vec::as_slice)
}

fn ids<'o>(object: &'o Value, list: &List, version: Version) -> impl Iterator<Item = &'o str> + use<'o> {
    items(object, list.paths[version]).iter().filter_map(|item| item[ID].as_str())
}

/// The field manager that applies at a version. The id of its item of [`PORTS`] starts with this too.
pub fn applier(version: Version) -> String {
    format!("applier-{}", super::kind::VERSIONS[version])
}

pub fn applied_item(view: &Value, version: Version) -> Option<&str> {
    ids(view, &PORTS, version).find(|id| id.starts_with(&applier(version)))
}

/// Draws edits. No value or id is drawn twice, so an old one that comes back is never taken for right.
pub struct Editor {
    pub rng: Rng,
    serial: u64,
}

impl Editor {
    pub fn new(rng: Rng) -> Self {
        // From a minute up, `<n>s` is not how a duration is printed, so its spelling must be preserved.
        Self { rng, serial: 60 }
    }

    pub fn unique(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}-{}", self.serial)
    }

    /// The whole spec of a new object.
    pub fn creation(&mut self, version: Version) -> Vec<Edit> {
        let mut edits: Vec<Edit> = self.fill(&FIELDS, version).into_iter().map(Edit::Set).collect();
        edits.extend(LISTS.into_iter().chain(LISTS).map(|list| self.new_item(list, version)));
        edits.retain(|edit| !edit.is_of_status(version));
        edits
    }

    /// One edit of `view` that leaves the appliers' fields alone.
    pub fn update(&mut self, view: &Value, version: Version) -> Edit {
        if self.rng.bool() {
            return Edit::Set(self.change_one(&FIELDS, version));
        }
        let list = LISTS[self.rng.usize(..LISTS.len())];
        let ours: Vec<&str> = ids(view, list, version).filter(|id| id.starts_with("item")).collect();
        let Some(id) = self.rng.choice(&ours).map(ToString::to_string) else { return self.new_item(list, version) };
        match self.rng.u8(..6) {
            0 | 1 if ours.len() < MOST_ITEMS => self.new_item(list, version),
            0..=2 => Edit::Remove { list, id },
            3 | 4 if list.is_keyed => Edit::SetInItem { list, id, change: self.change_one(list.fields, version) },
            _ => Edit::Reverse(list),
        }
    }

    /// All that an applier now wants. What it no longer wants is left out of its manifest, and must go.
    pub fn application(&mut self, view: &Value, version: Version) -> Vec<Edit> {
        let mut edits = Vec::new();
        for field in APPLIED[version] {
            let must_stay = is_last_of_its_object(view, field.paths[version]);
            edits.push(Edit::Set(if must_stay { self.set(field, version) } else { self.change(field, version) }));
        }
        let present = applied_item(view, version).map(str::to_owned);
        edits.extend(present.clone().map(|id| Edit::Remove { list: &PORTS, id }));
        // As with an object, an apply cannot empty a list that another manager made.
        let is_last_item = present.is_some() && ids(view, &PORTS, version).count() == 1;
        if self.rng.u8(..4) > 0 || is_last_item {
            let id = present.filter(|_| self.rng.bool()).unwrap_or_else(|| self.unique(&applier(version)));
            let visible = PORTS.fields.iter().filter(|field| field.is_at(version));
            edits.push(Edit::Prepend {
                list: &PORTS,
                id,
                fields: visible.map(|field| self.change(field, version)).collect(),
            });
        }
        edits
    }

    fn new_item(&mut self, list: &'static List, version: Version) -> Edit {
        Edit::Prepend { list, id: self.unique("item"), fields: self.fill(list.fields, version) }
    }

    fn fill(&mut self, fields: &'static [Field], version: Version) -> Vec<Change> {
        fields.iter().filter(|field| field.is_at(version)).map(|field| self.set(field, version)).collect()
    }

    fn change_one(&mut self, fields: &'static [Field], version: Version) -> Change {
        let visible: Vec<&Field> = fields.iter().filter(|field| field.is_at(version)).collect();
        let field = visible[self.rng.usize(..visible.len())];
        self.change(field, version)
    }

    fn change(&mut self, field: &'static Field, version: Version) -> Change {
        if self.rng.u8(..4) == 0 { Change { field, values: Default::default() } } else { self.set(field, version) }
    }

    fn set(&mut self, field: &'static Field, version: Version) -> Change {
        let mut text = self.unique("value");
        let seconds = self.serial;
        if field.is_seconds_at(version) {
            let hours = if seconds < 3600 { String::new() } else { format!("{}h", seconds / 3600) };
            text = format!("{hours}{}m{}s", seconds / 60 % 60, seconds % 60);
        } else if field.is_duration {
            text = format!("{seconds}s");
        }
        Change {
            field,
            values: std::array::from_fn(|at| if field.is_seconds_at(at) { json!(seconds) } else { json!(text) }),
        }
    }
}
