//! A kind with several versions: abstract fields, each version's form of them, and the route between the versions.
//!
//! Schemas and rules both follow from this, so the model knows what a view must be without running a rule.

mod change;
mod draw;
mod leaf;
mod rules;
mod schema;

pub use change::Change;
pub(crate) use leaf::{DEFAULT, FIXED, Leaf};

/// An index into [`VERSIONS`].
pub type Version = usize;
pub const VERSIONS: [&str; 4] = ["v1", "v2", "v3", "v4"];
/// The field that identifies the items of a list that has a key.
pub(crate) const KEY: &str = "name";
/// The model's own mark on each item of a keyless list. No version shows it.
pub(crate) const IDENTITY: &str = "identity";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    /// `spec` and `status`.
    pub(crate) sections: Vec<Field>,
    pub(crate) states: [State; 4],
    pub(crate) hub: Version,
    /// The version that each spoke's rules are written against.
    pub(crate) against: [Version; 4],
    pub storage: Version,
    /// As the CRD's `status.storedVersions`.
    pub(crate) stored: [bool; 4],
    pub is_guarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Future,
    Served,
    Unserved,
    Retired,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    /// Unique in its world, and not the start of another's name.
    pub name: String,
    pub kind: Kind,
    /// `None` where a version lacks the field.
    pub forms: [Option<Form>; 4],
    pub defaults: [bool; 4],
    pub style: Style,
    /// Its values repeat, so that items come to look alike. Other fields never hold the same value twice.
    pub has_few_values: bool,
    /// A version has lost it. It is not added again, since the apiserver would itself bring old values back.
    pub was_removed: bool,
    pub children: Vec<Field>,
}

/// Each kind of field has two spellings. The model holds the plain one, which is never the poorer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Plain,
    Other,
}

/// Unless it says otherwise, the other form of a container has another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Leaf(Leaf),
    Object,
    /// An atomic object, or a list of one.
    Singleton,
    Map,
    KeyedList,
    /// A keyed list, or a map by that key.
    ListOrMap,
    /// An atomic list whose key is in the config's `listKeys`.
    ListWithConfiguredKey,
    KeylessList,
}

/// Which of several rules says the same thing about a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    Simplest,
    Cel,
    JsonPatch,
    Include,
    Switch,
    Delete,
    Constant,
    DefaultValue,
    Fill,
    Omit,
}

impl Kind {
    pub fn has_key(self) -> bool {
        matches!(self, Self::KeyedList | Self::ListOrMap | Self::ListWithConfiguredKey)
    }

    /// Whether server-side apply takes the container as one value.
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Singleton | Self::ListWithConfiguredKey | Self::KeylessList)
    }
}

impl Style {
    pub(crate) fn makes_up_values(self) -> bool {
        matches!(self, Self::Constant | Self::DefaultValue | Self::Fill | Self::Omit)
    }
}

impl Field {
    pub fn key(&self, form: Form) -> String {
        let keeps_name = matches!(self.kind, Kind::Leaf(leaf) if leaf.keeps_name());
        if form == Form::Plain || keeps_name { self.name.clone() } else { format!("{}Alt", self.name) }
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.kind, Kind::Leaf(_))
    }

    pub fn is_at(&self, version: Version) -> bool {
        self.forms[version].is_some()
    }

    /// It and all that is inside it.
    pub fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::all)).collect()
    }

    pub fn for_all(&mut self, change: &mut impl FnMut(&mut Self)) {
        change(self);
        self.children.iter_mut().for_each(|child| child.for_all(change));
    }
}

impl World {
    /// The versions that the CRD has.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        (0..VERSIONS.len()).filter(|&version| matches!(self.states[version], State::Served | State::Unserved))
    }

    pub fn served(&self) -> impl Iterator<Item = Version> {
        (0..VERSIONS.len()).filter(|&version| self.states[version] == State::Served)
    }

    pub(crate) fn fields(&self) -> Vec<&Field> {
        self.sections.iter().flat_map(Field::all).collect()
    }

    /// From a section down to the field. Empty if there is no such field.
    pub(crate) fn lineage(&self, name: &str) -> Vec<&Field> {
        let mut lineage = Vec::new();
        let mut level = &self.sections;
        while let Some(field) = level.iter().find(|field| field.all().iter().any(|inner| inner.name == name)) {
            lineage.push(field);
            level = &field.children;
        }
        lineage
    }

    pub(crate) fn change_field(&mut self, name: &str, mut change: impl FnMut(&mut Field)) {
        for section in &mut self.sections {
            section.for_all(&mut |field| {
                if field.name == name {
                    change(field);
                }
            });
        }
    }

    /// Whether rules join these versions without passing through any other.
    pub(crate) fn joins(&self, is_member: impl Fn(Version) -> bool) -> bool {
        let is_top =
            |&version: &Version| is_member(version) && (version == self.hub || !is_member(self.against[version]));
        self.versions().filter(is_top).count() <= 1
    }

    /// Whether the CRD and the config are valid, and the laws say what each version must show.
    pub(crate) fn is_sound(&self) -> bool {
        let exists = |version| self.versions().any(|known| known == version);
        let reaches_hub = |start| {
            let route = std::iter::successors(Some(start), |&version| Some(self.against[version]));
            route.take(VERSIONS.len()).take_while(|&version| exists(version)).any(|version| version == self.hub)
        };
        self.served().count() >= 2
            && self.states[self.storage] == State::Served
            && self.versions().all(reaches_hub)
            && self.sections.iter().all(|section| self.is_sound_field(section, true))
    }

    fn is_sound_field(&self, field: &Field, is_parent_uniform: bool) -> bool {
        let has = |form| self.versions().any(|version| field.forms[version] == Some(form));
        let is_uniform = is_parent_uniform && !(has(Form::Plain) && has(Form::Other));
        // Only its path can tie a field together across a version that lacks it.
        let is_one_field = is_uniform || self.joins(|version| field.is_at(version));
        let suits_kind = match field.kind {
            Kind::Leaf(leaf) => {
                (!leaf.is_lossy() || self.joins(|version| field.forms[version] == Some(Form::Plain)))
                    && (!leaf.is_in_metadata() && leaf != Leaf::Fixed || field.forms.iter().all(Option::is_some))
            }
            // Between two versions that both have the list, it would be one more list without keys.
            Kind::Singleton if field.forms.iter().filter(|form| **form == Some(Form::Other)).count() > 1 => false,
            // An object without properties would take any field.
            kind => self.versions().all(|version| {
                let has_child = field.children.iter().any(|child| child.is_at(version));
                has_child == field.is_at(version) || !has_child && kind.has_key()
            }),
        };
        is_one_field && suits_kind && field.children.iter().all(|child| self.is_sound_field(child, is_uniform))
    }
}
