//! Where no webhook can hold a law. Each case allows certain values to be otherwise, and nothing more.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    restore::restore_spelling,
    view::{counterpart, exact_look, flatten, held_by, items, look, remove_fields, set},
};
use crate::{
    stand_in::Manager,
    world::{DEFAULT, Field, Form, Kind, Leaf, Version},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Case {
    EditedItem,
    IdenticalItems,
    UnseenWrites,
    DroppedAnnotations,
    HeldAsOneUnit,
    MovedApplier,
    ManagersAtSeveralVersions,
    OneSidedDefault,
    /// Not a limit of webhooks: the applier's version shows no empty object where the twin has one with hidden fields.
    EmptiedObject,
    /// Not a limit of webhooks: law 1 leaves open what becomes of a field that the change itself concerns.
    ChangedField,
}

impl Case {
    pub const ALL: [Self; 10] = [
        Self::EditedItem,
        Self::IdenticalItems,
        Self::UnseenWrites,
        Self::DroppedAnnotations,
        Self::HeldAsOneUnit,
        Self::MovedApplier,
        Self::ManagersAtSeveralVersions,
        Self::OneSidedDefault,
        Self::EmptiedObject,
        Self::ChangedField,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::EditedItem => "an edited item of a keyless list lost hidden fields",
            Self::IdenticalItems => "identical items lost hidden fields when their number changed",
            Self::UnseenWrites => "hidden data came back after writes at the stored version",
            Self::DroppedAnnotations => "a write dropped or replayed the annotations",
            Self::HeldAsOneUnit => "apply left a field that another version holds as one unit with others",
            Self::MovedApplier => "an applier moved to another version, and gave up or left fields",
            Self::ManagersAtSeveralVersions => "apply did as it does with several versions that are all the same",
            Self::OneSidedDefault => "a default or made-up value showed at some versions only",
            Self::EmptiedObject => {
                "an object that apply left with only hidden fields went from the view, or apply was refused"
            }
            Self::ChangedField => "a field that was removed, retyped or given a value by a new rule lost its own",
        }
    }
}

/// One value of the model's object may be this one instead, or absent.
#[derive(Debug)]
pub(crate) struct Allowance {
    pub case: Case,
    pointer: String,
    value: Option<Value>,
}

impl Allowance {
    pub fn take(&self, object: &mut Value) {
        put(object, &self.pointer, self.value.clone());
    }

    /// Takes back what a wider allowance has done at this place.
    pub fn undone(&self, original: &Value) -> Self {
        Self { case: self.case, pointer: self.pointer.clone(), value: original.pointer(&self.pointer).cloned() }
    }
}

fn put(object: &mut Value, pointer: &str, value: Option<Value>) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    if value.is_some() && object.pointer(parent).is_none() {
        put(object, parent, Some(Value::Object(serde_json::Map::new())));
    }
    match (object.pointer_mut(parent), value) {
        (Some(Value::Array(items)), Some(value)) => {
            key.parse()
                .ok()
                .and_then(|index: usize| items.get_mut(index))
                .into_iter()
                .for_each(|item| *item = value.clone());
        }
        (Some(parent @ Value::Object(_)), value) => set(parent, key, value),
        _ => {}
    }
}

/// A field in two states of the object, and its pointer in the newer.
struct Place<'p> {
    field: &'p Field,
    pointer: String,
    old: Option<&'p Value>,
    new: Option<&'p Value>,
}

fn places<'p>(fields: &'p [Field], pointer: &str, old: &'p Value, new: &'p Value) -> Vec<Place<'p>> {
    let mut found = Vec::new();
    for field in fields {
        let (pointer, old, new) = (format!("{pointer}/{}", field.name), old.get(&field.name), new.get(&field.name));
        match (field.kind, old, new) {
            (Kind::Leaf(_), ..) => {}
            (Kind::Object, Some(old), None) => found.extend(places(&field.children, &pointer, old, &Value::Null)),
            (_, _, Some(new)) => {
                for (step, item) in items(field, new) {
                    let before = old.and_then(|old| counterpart(field, &step, item, old)).unwrap_or(&Value::Null);
                    found.extend(places(&field.children, &format!("{pointer}{step}"), before, item));
                }
            }
            _ => {}
        }
        found.push(Place { field, pointer, old, new });
    }
    found
}

/// The keys of the objects that a write at this version has left with nothing but hidden fields.
pub(crate) fn emptied_objects(sections: &[Field], version: Version, old: &Value, new: &Value) -> BTreeSet<String> {
    let has_values = |value: &Value| flatten(value).values().any(|node| !node.is_object() && !node.is_array());
    let is_emptied = |place: &Place<'_>| {
        let shows = |value: &Value| has_values(&held_by(&place.field.children, &[version], value));
        place.field.kind == Kind::Object
            && place.old.is_some_and(shows)
            && place.new.is_some_and(|new| new.as_object().is_some_and(|fields| !fields.is_empty()) && !shows(new))
    };
    let emptied = places(sections, "", old, new).into_iter().filter(is_emptied);
    emptied.flat_map(|place| [Form::Plain, Form::Other].map(|form| place.field.key(form))).collect()
}

/// Whether a field in the list has a default that this version lacks, and versions spell it or a parent differently.
fn has_renamed_default(sections: &[Field], list: &Field, version: Version) -> bool {
    let is_foreign = |field: &&Field| !field.defaults[version] && field.defaults.contains(&true);
    let is_renamed = |field: &Field| field.forms.contains(&Some(Form::Other));
    list.all().into_iter().filter(is_foreign).any(|field| {
        let holds_it = |outer: &&Field| outer.all().iter().any(|inner| inner.name == field.name);
        sections.iter().flat_map(Field::all).filter(holds_it).any(is_renamed)
    })
}

/// Whether just one value has changed, or at least half of them have not. Only then must the guard follow the item.
fn is_slight_edit(looks: &[Value; 2]) -> bool {
    let [old, new] = looks.each_ref().map(|look| {
        let mut nodes = flatten(look);
        nodes.retain(|_, node| !node.is_object() && !node.is_array());
        nodes
    });
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = paths.iter().filter(|path| old.get(**path) != new.get(**path)).count();
    changed == 1 || changed * 2 <= paths.len()
}

/// The allowances for one step, which took the model from `old` to `new`.
pub(crate) struct Allowances<'a> {
    pub sections: &'a [Field],
    pub old: &'a Value,
    pub new: &'a Value,
    pub found: Vec<Allowance>,
}

impl Allowances<'_> {
    /// Allows `other` in place of `value`, as a whole or in any of its parts.
    fn allow(&mut self, case: Case, pointer: &str, value: Option<&Value>, other: Option<&Value>) {
        if value == other {
            return;
        }
        self.found.push(Allowance { case, pointer: pointer.to_owned(), value: other.cloned() });
        match (value, other) {
            (Some(Value::Array(items)), Some(Value::Array(others))) if items.len() == others.len() => {
                for (index, (item, other)) in items.iter().zip(others).enumerate() {
                    self.allow(case, &format!("{pointer}/{index}"), Some(item), Some(other));
                }
            }
            (_, Some(Value::Array(others)))
                if matches!(case, Case::MovedApplier | Case::DroppedAnnotations)
                    && others.iter().all(Value::is_string) =>
            {
                for choice in 1..1_u32 << others.len().min(5) {
                    let some = others.iter().zip(0..5).filter(|(_, nth)| choice >> nth & 1 == 1);
                    let value = Some(some.map(|(item, _)| item.clone()).collect());
                    self.found.push(Allowance { case, pointer: pointer.to_owned(), value });
                }
            }
            (Some(Value::Array(items)), None) => {
                for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                    self.allow(case, &format!("{pointer}/{index}"), Some(item), None);
                }
            }
            _ => {
                let keys =
                    [value, other].into_iter().flatten().filter_map(Value::as_object).flat_map(|fields| fields.keys());
                for key in keys.collect::<BTreeSet<_>>() {
                    let [value, other] = [value, other].map(|side| side.and_then(|side| side.get(key)));
                    self.allow(case, &format!("{pointer}/{key}"), value, other);
                }
            }
        }
    }

    /// Items of keyless lists that a write at this version leaves no way to recognise.
    pub fn keyless_items(&mut self, version: Version, can_follow_edits: bool) {
        for Place { field, pointer, old, new } in places(self.sections, "", self.old, self.new) {
            let (Kind::KeylessList, Some(old), Some(new)) = (field.kind, old, new) else { continue };
            let alike = |list: &Value, item: &Value| {
                let wanted = look(field, version, item);
                items(field, list).into_iter().filter(|(_, other)| look(field, version, other) == wanted).count()
            };
            let has_changed_in_number = |item: &Value| {
                let (before, now) = (alike(old, item), alike(new, item));
                before != now && before.max(now) > 1
            };
            for (step, item) in items(field, new) {
                let Some(before) = counterpart(field, &step, item, old) else { continue };
                let looks = [before, item].map(|item| look(field, version, item));
                // Another version's default is known for one only at the same path.
                let seems_edited = has_renamed_default(self.sections, field, version);
                let is_edited = looks[0] != looks[1] || seems_edited;
                let case = match (is_edited, has_changed_in_number(before) || has_changed_in_number(item)) {
                    (true, _) if !can_follow_edits || seems_edited || !is_slight_edit(&looks) => Case::EditedItem,
                    (_, true) => Case::IdenticalItems,
                    _ => continue,
                };
                let visible = held_by(&field.children, &[version], item);
                self.allow(case, &format!("{pointer}{step}"), Some(item), Some(&visible));
            }
        }
    }

    /// All that this version cannot show may be lost.
    pub fn lost_annotations(&mut self, version: Version) {
        let visible = held_by(self.sections, &[version], self.new);
        self.allow(Case::DroppedAnnotations, "", Some(self.new), Some(&visible));
    }

    /// What this version could not show of an earlier state may be back, wherever the object looks as it did then.
    pub fn earlier_annotations(&mut self, case: Case, version: Version, earlier: &Value) {
        self.earlier_fields(case, version, self.sections, "", [self.new, earlier]);
    }

    fn earlier_fields(&mut self, case: Case, version: Version, fields: &[Field], pointer: &str, states: [&Value; 2]) {
        for field in fields {
            let pointer = format!("{pointer}/{}", field.name);
            let [now, Some(then)] = states.map(|state| state.get(&field.name)) else { continue };
            match (field.forms[version], field.kind, now) {
                (None, ..) => self.allow(case, &pointer, now, Some(then)),
                (Some(Form::Other), Kind::Leaf(leaf), Some(now)) => {
                    let mut respelled = now.clone();
                    restore_spelling(leaf, then, &mut respelled);
                    self.allow(case, &pointer, Some(now), Some(&respelled));
                }
                (Some(Form::Other), Kind::Leaf(leaf), None) if leaf.respell(then).is_none() => {
                    self.allow(case, &pointer, None, Some(then));
                }
                (_, Kind::Leaf(_), _) | (.., None) => {}
                (_, kind, Some(now)) => {
                    for (step, item) in items(field, now) {
                        let mut olds: Vec<_> = counterpart(field, &step, item, then).into_iter().collect();
                        if kind == Kind::KeylessList {
                            olds = items(field, then).into_iter().map(|(_, old)| old).collect();
                            olds.retain(|old| look(field, version, old) == look(field, version, item));
                        }
                        for old in olds {
                            self.earlier_fields(
                                case,
                                version,
                                &field.children,
                                &format!("{pointer}{step}"),
                                [item, old],
                            );
                        }
                    }
                }
            }
        }
    }

    /// What an apply removed may stay, if it is one unit with something that stays. `others` are the managers at
    /// versions other than the applier's.
    pub fn units(&mut self, version: Version, others: &[Manager]) {
        for Place { field, pointer, old, new } in places(self.sections, "", self.old, self.new) {
            let Some(old) = old else { continue };
            let is_owned = || {
                let keys = [Form::Plain, Form::Other].map(|form| field.key(form));
                others.iter().any(|manager| keys.iter().any(|key| manager.owns_under(key)))
            };
            match (field.kind, new.filter(|new| *new != DEFAULT)) {
                // To an applier that sees the joined text, its parts are one field, which goes whole.
                (Kind::Leaf(Leaf::Image), Some(part))
                    if field.forms[version] == Some(Form::Other)
                        && (part.get("repository").is_none() || part["tag"] == DEFAULT) =>
                {
                    self.found.push(Allowance { case: Case::HeldAsOneUnit, pointer: pointer.clone(), value: None });
                    self.allow(Case::HeldAsOneUnit, &pointer, new, Some(old));
                }
                (Kind::Leaf(Leaf::Image), _) if !others.is_empty() && (new.is_some() || is_owned()) => {
                    let mut whole = old.clone();
                    if let Some(new) = new {
                        let mut applied = new.clone();
                        remove_fields(&mut applied, &|_, value| value == DEFAULT);
                        json_patch::merge(&mut whole, &applied);
                    }
                    self.allow(Case::HeldAsOneUnit, &pointer, new, Some(&whole));
                }
                (kind, None) => {
                    let is_unit = kind.is_atomic() || matches!(kind, Kind::Leaf(leaf) if leaf.is_lossy());
                    if is_unit && is_owned() || field.style.makes_up_values() && !others.is_empty() {
                        self.found.push(Allowance { case: Case::HeldAsOneUnit, pointer, value: Some(old.clone()) });
                    }
                }
                _ => {}
            }
        }
    }

    /// What the applier's new version cannot show may stay, and the fields of rules that cannot take a partial object
    /// may be lost.
    pub fn moved_applier(&mut self, version: Version) {
        self.earlier_annotations(Case::MovedApplier, version, self.old);
        for Place { field, pointer, new, .. } in places(self.sections, "", self.old, self.new) {
            if field.kind == Kind::Leaf(Leaf::Image) {
                self.allow(Case::MovedApplier, &pointer, new, None);
            }
        }
    }

    /// Items that only their zeros told apart, and that writes at the stored version have both respelled and moved.
    pub fn respelled_and_moved(&mut self, version: Version, earlier: &Value) {
        for Place { field, pointer, old, new } in places(self.sections, "", earlier, self.new) {
            let (Kind::KeylessList, Some(old), Some(new)) = (field.kind, old, new) else { continue };
            for (step, item) in items(field, new) {
                let is_alike =
                    |(_, other): &(String, &Value)| look(field, version, other) == look(field, version, item);
                let [before, now] =
                    [old, new].map(|list| items(field, list).into_iter().filter(is_alike).collect::<Vec<_>>());
                let spellings: BTreeSet<_> =
                    before.iter().map(|(_, item)| exact_look(field, version, item).to_string()).collect();
                if spellings.len() > 1 && !before.iter().map(|(step, _)| step).eq(now.iter().map(|(step, _)| step)) {
                    let visible = held_by(&field.children, &[version], item);
                    self.allow(Case::IdenticalItems, &format!("{pointer}{step}"), Some(item), Some(&visible));
                }
            }
        }
    }

    /// A list that was edited at the stored version, and whose items' schema then changes, has nothing left by which
    /// to know any of them.
    pub fn edited_and_reshaped(&mut self, version: Version, earlier: &Value, name: &str) {
        for Place { field, pointer, old, new } in places(self.sections, "", earlier, self.new) {
            let (Kind::KeylessList, Some(old), Some(new)) = (field.kind, old, new) else { continue };
            let looks =
                |list| items(field, list).iter().map(|(_, item)| look(field, version, item)).collect::<Vec<_>>();
            if looks(old) != looks(new) && field.all().iter().any(|inner| inner.name == name) {
                for (step, item) in items(field, new) {
                    let visible = held_by(&field.children, &[version], item);
                    self.allow(Case::EditedItem, &format!("{pointer}{step}"), Some(item), Some(&visible));
                }
            }
        }
    }

    pub fn lost_field(&mut self, case: Case, name: &str) {
        for Place { field, pointer, new, .. } in places(self.sections, "", self.old, self.new) {
            if field.name == name {
                self.allow(case, &pointer, new, None);
            }
        }
    }
}
