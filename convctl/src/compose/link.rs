//! The rules from a middle version, as their hub, to a far one: plain moves, and the others.

use std::sync::Arc;

use conversion_engine::language::Block;
use conversion_engine::schema::Schema;
use conversion_engine::{Path, Rule, Schemas, Side, Strategy};

pub(super) struct Link {
    middle: Arc<Schema>,
    far: Arc<Schema>,
    /// From a path of the middle version to one of the far.
    moves: Vec<(Path, Path)>,
    pub others: Vec<Rule>,
}

impl Link {
    pub fn new(schemas: &Schemas, versions: [&str; 2], rules: &[Rule]) -> Option<Self> {
        let [middle, far] =
            versions.map(|version| Some(Arc::new(Schema::parse_root(&schemas.version(version)?.schema))));
        let rules: Vec<Rule> = rules.iter().flat_map(Rule::split_up).collect();
        let others = rules.iter().filter(|rule| plain_move(rule).is_none()).cloned().collect();
        Some(Self { middle: middle?, far: far?, moves: rules.iter().filter_map(plain_move).collect(), others })
    }

    pub fn moved(&self) -> impl Iterator<Item = &Path> {
        self.moves.iter().map(|(from, _)| from)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.far.at(path).is_some()
    }

    /// Where a field of the middle version is in the far one. `None` if a move splits it, or takes its place.
    pub fn place_of<'p>(&'p self, path: &'p Path) -> Option<&'p Path> {
        let moved = self.moves.iter().find(|(from, _)| from == path).map(|(_, to)| to);
        moved
            .or_else(|| (!self.moves.iter().any(|(from, to)| from.overlaps(path) || to.overlaps(path))).then_some(path))
    }

    /// Whether another link's rule only drops a field of the middle version that the far one lacks too.
    pub fn also_drops(&self, rule: &Rule) -> bool {
        let Some(Block::Delete(delete)) = rule.block() else { return false };
        let dropped = Path::parse(&delete.path).ok().filter(|_| delete.exists_on == Side::Hub);
        dropped.is_some_and(|path| self.place_of(&path).is_some_and(|place| !self.has(place)))
    }

    /// A rule that has the middle version as its hub, with the far one in its place. Adds the rule's paths in the middle
    /// version to `used`.
    pub fn rewrite(&self, rule: &Rule, used: &mut Vec<Path>) -> Option<Rule> {
        use Strategy::{BranchMap, CEL, Fill, Include, ItemMetadata, JSONPatch, ListItem, Omit, OmitEmpty, Switch};
        // These name fields in expressions or in rules that they splice in, or share them with other rules.
        if rule.when.is_some()
            || matches!(
                rule.strategy,
                BranchMap | CEL | Fill | Include | ItemMetadata | JSONPatch | ListItem | Omit | OmitEmpty | Switch
            )
        {
            return None;
        }
        rule.with_paths(|side, path| if side == Side::Hub { self.follow(path, used) } else { Some(path.to_owned()) })
    }

    /// Where a path of the middle version is in the far one. `None` if the field does not stay the same.
    fn follow(&self, text: &str, used: &mut Vec<Path>) -> Option<String> {
        let path = Path::parse(text).ok()?;
        let place = self.place_of(&path).filter(|place| self.middle.at(&path) == self.far.at(place))?;
        let followed = if *place == path { text.to_owned() } else { place.to_string() };
        used.push(path);
        Some(followed)
    }
}

/// A literal is written only where its section, `spec` or `status`, exists; so a move must stay in its own.
fn plain_move(rule: &Rule) -> Option<(Path, Path)> {
    let Block::FieldRename(rename) = rule.block()? else { return None };
    let (old, new) = (Path::parse(&rename.hub_path).ok()?, Path::parse(&rename.spoke_path).ok()?);
    let is_plain = rename.rules.is_empty() && rule.when.is_none() && rule.preserve.is_none();
    (is_plain && old.first() == new.first()).then_some((old, new))
}
