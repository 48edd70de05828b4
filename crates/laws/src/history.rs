//! One object's life: a world, and the writes and changes that follow.

use fastrand::Rng;

use crate::{
    Action, Change, Version, World,
    world::{Field, Kind, Leaf},
};

/// The histories of this many consecutive seeds share a world and its changes, and differ in their writes.
pub const SEEDS_PER_WORLD: u64 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    pub world: World,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Write(Write),
    Change(Change),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub(crate) client: Client,
    pub(crate) version: Version,
    /// A write to a field under `status` goes to `/status`.
    pub(crate) field: String,
    pub(crate) action: Action,
    /// Its place in the history as drawn, which keeps its values apart from other writes'.
    pub(crate) serial: u32,
    pub(crate) seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Update,
    /// An update by way of Go types with `omitempty`.
    TypedUpdate,
    MergePatch,
    JsonPatch,
    ClientSideApply,
    /// One of two managers.
    ServerSideApply(usize),
    /// An update that leaves out the preserved annotations.
    Replace,
    /// An update with the preserved annotations of an earlier read.
    Replay,
}

impl Client {
    /// In the proportions in which they are drawn.
    pub(crate) const DRAWN: [Self; 16] = [
        Self::Update,
        Self::Update,
        Self::TypedUpdate,
        Self::TypedUpdate,
        Self::MergePatch,
        Self::MergePatch,
        Self::JsonPatch,
        Self::ClientSideApply,
        Self::ServerSideApply(0),
        Self::ServerSideApply(0),
        Self::ServerSideApply(0),
        Self::ServerSideApply(0),
        Self::ServerSideApply(1),
        Self::ServerSideApply(1),
        Self::Replace,
        Self::Replay,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Update => "update",
            Self::TypedUpdate => "typed client's update",
            Self::MergePatch => "merge patch",
            Self::JsonPatch => "JSON patch",
            Self::ClientSideApply => "client-side apply",
            Self::ServerSideApply(_) => "server-side apply",
            Self::Replace => "update without the annotations",
            Self::Replay => "update with earlier annotations",
        }
    }
}

impl History {
    pub fn draw(seed: u64) -> Self {
        // Consecutive seeds would start a generator off alike.
        let mut shared = Rng::with_seed(seed / SEEDS_PER_WORLD).fork();
        let mut rng = Rng::with_seed(!seed).fork();
        let first = World::draw(&mut shared);
        let (mut world, mut steps) = (first.clone(), Vec::new());
        let mut writers = Writers::draw(&world, &mut rng);
        for changes_left in (0..=shared.usize(..=4)).rev() {
            for _ in 0..rng.usize(1..=6) + if steps.is_empty() { 3 } else { 0 } {
                steps.push(Step::Write(writers.write(&world, &mut rng)));
            }
            for change in if changes_left > 0 { Change::draw(&world, &mut shared) } else { Vec::new() } {
                world = world.after(&change).expect("a drawn change is possible");
                steps.push(Step::Change(change));
            }
        }
        Self { world: first, steps }
    }
}

/// Faults need several writes to meet, so the clients of one history favour one field.
struct Writers {
    favourite: String,
    applier_versions: [Version; 2],
    written: u32,
}

impl Writers {
    fn draw(world: &World, rng: &mut Rng) -> Self {
        let mut top_level: Vec<_> = world.sections.iter().flat_map(|section| &section.children[1..]).collect();
        let has_keyless_list = |field: &&Field| field.all().iter().any(|inner| inner.kind == Kind::KeylessList);
        if top_level.iter().any(has_keyless_list) && rng.bool() {
            top_level.retain(has_keyless_list);
        }
        let favourite = top_level[rng.usize(..top_level.len())].name.clone();
        Self { favourite, applier_versions: [(); 2].map(|()| any_version(world, rng)), written: 0 }
    }

    fn write(&mut self, world: &World, rng: &mut Rng) -> Write {
        use Action::{AddItem, Annotate, Empty, Label, Nothing, Remove, RemoveItem, Set, SwapItems};
        let client = Client::DRAWN[rng.usize(..Client::DRAWN.len())];
        let mut version = any_version(world, rng);
        if let Client::ServerSideApply(applier) = client {
            let usual = &mut self.applier_versions[applier];
            if rng.u8(..12) == 0 || !world.served().any(|served| served == *usual) {
                *usual = version;
            }
            version = *usual;
        }
        let favourite = world.lineage(&self.favourite);
        let mut fields: Vec<&Field> = if rng.u8(..3) > 0 { favourite[1].all() } else { world.fields() };
        fields.retain(|field| field.is_at(version) && field.kind != Kind::Leaf(Leaf::Fixed));
        let lists: Vec<_> = fields.iter().copied().filter(|field| field.kind == Kind::KeylessList).collect();
        fields.extend(lists.repeat(2));
        let field = match self.written {
            0 => &world.sections[0],
            1 => favourite[0],
            2 => favourite[1],
            _ => rng.choice(fields).unwrap_or(favourite[0]),
        };
        let actions: &[Action] = match field.kind {
            _ if self.written < 3 => &[Set],
            _ if rng.u8(..6) == 0 => &[Nothing, Nothing, Label, Annotate],
            _ if world.sections.contains(field) => &[Set],
            Kind::Leaf(Leaf::Set | Leaf::Words | Leaf::Durations | Leaf::Pools | Leaf::Tags) => {
                &[Set, AddItem, AddItem, RemoveItem, SwapItems, Empty, Remove]
            }
            Kind::Leaf(_) | Kind::Object | Kind::Singleton => &[Set, Set, Remove],
            _ => &[AddItem, AddItem, AddItem, RemoveItem, RemoveItem, RemoveItem, SwapItems, SwapItems, Empty, Remove],
        };
        self.written += 1;
        let action = actions[rng.usize(..actions.len())];
        Write { client, version, field: field.name.clone(), action, serial: self.written, seed: rng.u64(..) }
    }
}

fn any_version(world: &World, rng: &mut Rng) -> Version {
    rng.choice(world.served().collect::<Vec<_>>()).expect("a world serves two versions")
}
