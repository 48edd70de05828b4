//! Draws a world.

use fastrand::Rng;

use super::{Field, Form, Kind, Leaf, State, Style, VERSIONS, Version, World};

const CONTAINERS: [Kind; 10] = [
    Kind::Object,
    Kind::Object,
    Kind::Singleton,
    Kind::Map,
    Kind::KeyedList,
    Kind::ListOrMap,
    Kind::ListWithConfiguredKey,
    Kind::KeylessList,
    Kind::KeylessList,
    Kind::KeylessList,
];
const DEEPEST_CONTAINER: usize = 2;

impl World {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let count = rng.usize(2..=VERSIONS.len());
        let storage = rng.usize(..count);
        let section = |name: &str| Field {
            children: vec![Field::new(format!("{name}Fixed"), Kind::Leaf(Leaf::Fixed))],
            ..Field::new(name.to_owned(), Kind::Object)
        };
        let mut world = Self {
            sections: vec![section("spec"), section("status")],
            states: std::array::from_fn(|version| if version < count { State::Served } else { State::Future }),
            hub: 0,
            against: [0; 4],
            storage,
            stored: std::array::from_fn(|version| version == storage),
            is_guarded: rng.bool(),
        };
        (world.hub, world.against) = world.draw_route(rng);
        let mut drawing = Drawing { rng, named: 0 };
        for (section, count) in [(0, drawing.rng.usize(2..=5)), (1, drawing.rng.usize(1..=2))] {
            let wanted = world.sections[section].children.len() + count;
            while world.sections[section].children.len() < wanted {
                let ancestors = [&world.sections[section]];
                let kind = drawing.kind(&ancestors);
                let field = drawing.field(kind, &ancestors);
                world.sections[section].children.push(field);
                if !world.is_sound() {
                    world.sections[section].children.pop();
                }
            }
        }
        world
    }

    /// A star, a chain in the versions' order, or any tree.
    pub(super) fn draw_route(&self, rng: &mut Rng) -> (Version, [Version; 4]) {
        let mut versions: Vec<Version> = self.versions().collect();
        let position = rng.usize(..versions.len());
        let hub = versions[position];
        let mut against = [hub; 4];
        match rng.u8(..3) {
            0 => {}
            1 => {
                versions[..=position].windows(2).for_each(|pair| against[pair[0]] = pair[1]);
                versions[position..].windows(2).for_each(|pair| against[pair[1]] = pair[0]);
            }
            _ => {
                versions.swap(0, position);
                rng.shuffle(&mut versions[1..]);
                (1..versions.len()).for_each(|index| against[versions[index]] = versions[rng.usize(..index)]);
            }
        }
        (hub, against)
    }
}

impl Field {
    fn new(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            forms: [Some(Form::Plain); 4],
            defaults: [false; 4],
            style: Style::Simplest,
            has_few_values: false,
            was_removed: false,
            children: Vec::new(),
        }
    }
}

pub(super) fn draw_style(kind: Kind, is_top_level: bool, rng: &mut Rng) -> Style {
    use Style::{Cel, Constant, DefaultValue, Delete, Fill, Include, JsonPatch, Omit, Simplest, Switch};
    let styles: &[Style] = match kind {
        Kind::Leaf(Leaf::Text) if is_top_level => {
            &[Simplest, Cel, JsonPatch, Delete, Constant, DefaultValue, Fill, Omit]
        }
        Kind::Leaf(Leaf::Text | Leaf::Image) => &[Simplest, Simplest, Simplest, Cel, Delete, Include],
        Kind::Leaf(leaf) if leaf.is_in_metadata() => &[Simplest],
        _ => &[Simplest, Simplest, Simplest, Simplest, Delete, Include, Switch],
    };
    styles[rng.usize(..styles.len())]
}

struct Drawing<'r> {
    rng: &'r mut Rng,
    named: u32,
}

impl Drawing<'_> {
    fn field(&mut self, kind: Kind, ancestors: &[&Field]) -> Field {
        let rng = &mut *self.rng;
        self.named += 1;
        let label = if let Kind::Leaf(leaf) = kind { format!("{leaf:?}") } else { format!("{kind:?}") };
        let mut field = Field::new(format!("{}{}{:03}", label[..1].to_lowercase(), &label[1..], self.named), kind);
        let parent = ancestors[ancestors.len() - 1];
        let is_leaf = matches!(kind, Kind::Leaf(_));
        let is_first = parent.children.is_empty();
        let is_everywhere = is_first || rng.u8(..10) < if kind == Kind::Leaf(Leaf::Text) { 2 } else { 7 };
        let is_respelled = rng.u8(..10) < if is_leaf && kind != Kind::Leaf(Leaf::Text) { 8 } else { 3 };
        for version in 0..VERSIONS.len() {
            let form = if is_respelled && rng.bool() { Form::Other } else { Form::Plain };
            field.forms[version] = (parent.is_at(version) && (is_everywhere || rng.bool())).then_some(form);
        }
        field.style = draw_style(kind, ancestors.len() == 1, rng);
        field.has_few_values = is_everywhere && rng.u8(..4) > 0;
        if kind == Kind::Leaf(Leaf::Text) && rng.u8(..8) == 0 {
            let is_shared = rng.bool();
            field.defaults = std::array::from_fn(|_| is_shared || rng.bool());
        }
        // The items of such a list often look alike at one version, and differ at the next.
        let has_only_text = kind == Kind::KeylessList && rng.bool();
        for _ in 0..if is_leaf { 0 } else { rng.usize(2..=4) } {
            let lineage = [ancestors, &[&field]].concat();
            let kind = if has_only_text { Kind::Leaf(Leaf::Text) } else { self.kind(&lineage) };
            let child = self.field(kind, &lineage);
            field.children.push(child);
        }
        field
    }

    fn kind(&mut self, ancestors: &[&Field]) -> Kind {
        loop {
            let kind = match self.rng.usize(..10) {
                roll if ancestors.len() <= DEEPEST_CONTAINER && roll < 8 - 3 * ancestors.len() => {
                    CONTAINERS[self.rng.usize(..CONTAINERS.len())]
                }
                roll if roll < 7 => Kind::Leaf(Leaf::Text),
                _ if ancestors.len() > 1 && self.rng.u8(..4) == 0 => Kind::Leaf(Leaf::Flag),
                _ => Kind::Leaf(Leaf::DRAWN[self.rng.usize(..Leaf::DRAWN.len())]),
            };
            let fits = match kind {
                Kind::Leaf(leaf) if leaf.is_in_metadata() => ancestors.len() == 1 && ancestors[0].name == "spec",
                // The model leaves this list's order open, so it cannot be part of what an item looks like.
                Kind::ListOrMap => !ancestors.iter().any(|ancestor| ancestor.kind.is_atomic()),
                _ => true,
            };
            if fits {
                return kind;
            }
        }
    }
}
