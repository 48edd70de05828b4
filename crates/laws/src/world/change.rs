//! What an operator does to the CRD and the config between clients' writes.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Field, Form, Kind, Leaf, State, Style, VERSIONS, Version, World, draw::draw_style};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    AddField {
        field: String,
        version: Version,
    },
    RemoveField {
        field: String,
        version: Version,
    },
    /// Between integer and string.
    Retype {
        field: String,
        version: Version,
    },
    AddDefault {
        field: String,
        versions: [bool; 4],
    },
    NewRules {
        field: String,
        style: Style,
    },
    Route {
        hub: Version,
        against: [Version; 4],
    },
    Store {
        version: Version,
    },
    Migrate,
    AddVersion {
        version: Version,
        against: Version,
    },
    Unserve {
        version: Version,
    },
    /// Of a version that is not served and that no rules are written against, after a migration.
    Retire {
        version: Version,
    },
}

impl Change {
    pub const NAMES: [&str; 11] = [
        "add a field",
        "remove a field",
        "retype a field",
        "add a default",
        "new rules",
        "another hub or route",
        "another stored version",
        "migrate",
        "add a version",
        "stop serving a version",
        "retire a version",
    ];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::AddField { .. } => 0,
            Self::RemoveField { .. } => 1,
            Self::Retype { .. } => 2,
            Self::AddDefault { .. } => 3,
            Self::NewRules { .. } => 4,
            Self::Route { .. } => 5,
            Self::Store { .. } => 6,
            Self::Migrate => 7,
            Self::AddVersion { .. } => 8,
            Self::Unserve { .. } => 9,
            Self::Retire { .. } => 10,
        }]
    }

    /// Whether every object is migrated first.
    pub fn migrates_first(&self) -> bool {
        matches!(self, Self::Migrate | Self::Retire { .. })
    }

    /// Whether every object is migrated afterwards. No webhook sees a read at the stored version, so only a
    /// migration can show there what was kept of a field that it gains.
    pub fn migrates_afterwards(&self, before: &World) -> bool {
        let Self::AddField { field, version } = self else { return false };
        let is_known = |field: &&Field| before.versions().any(|other| field.is_at(other));
        before.stored[*version] && before.lineage(field).last().is_some_and(is_known)
    }

    /// The fields whose values the change may take away: one that is removed or retyped, and any that a new rule
    /// gives a value of its own.
    pub(crate) fn concerns(&self, before: &World, after: &World) -> Vec<String> {
        let (old, new) = (before.made_up_values(), after.made_up_values());
        let mut fields: Vec<_> = new.difference(&old).map(|(field, ..)| field.clone()).collect();
        if let Self::RemoveField { field, .. } | Self::Retype { field, .. } = self {
            fields.push(field.clone());
        }
        fields
    }

    /// The steps of one change, each of which is possible in its turn.
    pub(crate) fn draw(world: &World, rng: &mut Rng) -> Vec<Self> {
        loop {
            let kind = rng.u8(..12);
            for _ in 0..20 {
                let steps = Self::propose(kind, world, rng);
                if steps.iter().try_fold(world.clone(), |world, step| world.after(step)).is_some() {
                    return steps;
                }
            }
        }
    }

    fn propose(kind: u8, world: &World, rng: &mut Rng) -> Vec<Self> {
        let fields = world.fields();
        let chosen = fields[rng.usize(..fields.len())];
        let (field, version) = (chosen.name.clone(), rng.usize(..VERSIONS.len()));
        let (hub, against) = world.draw_route(rng);
        match kind {
            0 | 1 => vec![Self::AddField { field, version }],
            2 => vec![Self::RemoveField { field, version }],
            3 => vec![Self::Retype { field, version }],
            4 => {
                let is_shared = rng.bool();
                vec![Self::AddDefault { field, versions: std::array::from_fn(|other| is_shared || other == version) }]
            }
            5 => vec![Self::NewRules { style: draw_style(chosen.kind, world.lineage(&field).len() == 2, rng), field }],
            6 | 7 => vec![Self::Route { hub, against }],
            8 => vec![Self::Store { version }],
            9 => vec![Self::Migrate],
            10 => vec![Self::AddVersion { version, against: rng.usize(..VERSIONS.len()) }],
            _ => {
                let route = ((hub, against) != (world.hub, world.against)).then_some(Self::Route { hub, against });
                route.into_iter().chain([Self::Unserve { version }, Self::Retire { version }]).collect()
            }
        }
    }
}

impl World {
    /// Each field that a rule makes up, with the versions that the rule leads from and to.
    fn made_up_values(&self) -> BTreeSet<(String, Version, Version)> {
        let mut found = BTreeSet::new();
        for field in self.fields() {
            for spoke in self.versions().filter(|&version| version != self.hub) {
                let hub = self.against[spoke];
                let is_one_field = self.joins(|version| field.is_at(version));
                let ends = match (field.style, field.forms[hub], field.forms[spoke]) {
                    (Style::Constant | Style::DefaultValue, Some(_), None) if is_one_field => (spoke, hub),
                    (Style::Constant | Style::DefaultValue, None, Some(_)) if is_one_field => (hub, spoke),
                    (Style::Fill, Some(one), Some(other)) if one == other => (hub, spoke),
                    (Style::Omit, Some(one), Some(other)) if one == other => (spoke, hub),
                    _ => continue,
                };
                found.insert((field.name.clone(), ends.0, ends.1));
            }
        }
        found
    }

    /// Whether no version has the field any more. What is still kept of it would show again in one that gained it,
    /// and the model has forgotten that.
    fn has_lost(&self, field: &Field) -> bool {
        let was_retired = (0..VERSIONS.len()).any(|old| self.states[old] == State::Retired && field.is_at(old));
        (field.was_removed || was_retired) && !self.versions().any(|version| field.is_at(version))
    }

    /// `None` if the change is not possible here.
    pub fn after(&self, change: &Change) -> Option<Self> {
        let mut next = self.clone();
        let is_served = |version: &Version| self.states[*version] == State::Served;
        let find = |name: &str| self.lineage(name).pop().filter(|field| !self.sections.contains(field));
        match change {
            Change::AddField { field, version } if is_served(version) => {
                let found = find(field).filter(|found| !found.is_at(*version))?;
                found.all().iter().all(|inner| !inner.was_removed && !self.has_lost(inner)).then_some(())?;
                next.change_field(field, |field| field.for_all(&mut |inner| inner.forms[*version] = Some(Form::Plain)));
            }
            Change::RemoveField { field, version } if is_served(version) => {
                find(field).filter(|found| found.is_at(*version))?;
                next.change_field(field, |field| {
                    field.for_all(&mut |inner| (inner.forms[*version], inner.was_removed) = (None, true));
                });
            }
            // Stored objects would keep the old type, which no webhook can help.
            Change::Retype { field, version } if is_served(version) && !self.stored[*version] => {
                let found = find(field).filter(|found| found.kind == Kind::Leaf(Leaf::Number) && !found.was_removed)?;
                let form = if found.forms[*version]? == Form::Plain { Form::Other } else { Form::Plain };
                next.change_field(field, |field| (field.forms[*version], field.was_removed) = (Some(form), true));
            }
            Change::AddDefault { field, versions } => {
                find(field).filter(|found| found.kind == Kind::Leaf(Leaf::Text) && found.defaults == [false; 4])?;
                next.change_field(field, |field| field.defaults = *versions);
            }
            Change::NewRules { field, style } => {
                next.change_field(field, |field| field.style = *style);
                (next.config() != self.config()).then_some(())?;
            }
            Change::Route { hub, against } => (next.hub, next.against) = (*hub, *against),
            Change::Store { version } => (next.storage, next.stored[*version]) = (*version, true),
            Change::Migrate => {}
            Change::AddVersion { version, against } if self.states[*version] == State::Future => {
                (next.states[*version], next.against[*version]) = (State::Served, *against);
                let is_gone = |field: &&Field| self.has_lost(field);
                (!self.fields().into_iter().filter(is_gone).any(|field| field.is_at(*version))).then_some(())?;
            }
            Change::Unserve { version } if is_served(version) => next.states[*version] = State::Unserved,
            Change::Retire { version } if self.states[*version] == State::Unserved => {
                next.states[*version] = State::Retired;
            }
            _ => return None,
        }
        let has_effect = next != *self || *change == Change::Migrate;
        if change.migrates_first() || change.migrates_afterwards(self) {
            next.stored = std::array::from_fn(|version| version == next.storage);
        }
        (has_effect && next.is_sound()).then_some(next)
    }
}
